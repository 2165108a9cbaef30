"""Running NUTS in a warp's coordinates. Only the metric and the step size are in them: points never are."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.run import Run
from stanchion.core.settings import StanSettings
from stanchion.data.layout import variable_of
from stanchion.engines.protocol import ChainError, Engine, NutsAdaptation, Plan, StanDensity, Trace
from stanchion.language.program import PARAMETERS
from stanchion.nuts.reparameterise.rewriting import LOG_JACOBIAN, warped
from stanchion.nuts.reparameterise.warp import Warp


@dataclass(frozen=True, eq=False, kw_only=True)
class WarpedAdaptation(NutsAdaptation):
    warp: Warp


class Warping:
    """An engine, and its variant for each warp."""

    def __init__(self, engine: Engine) -> None:
        self.problem = engine.problem
        self._engines: dict[Warp | None, Engine] = {None: engine}

    def _engine(self, warp: Warp | None) -> Engine:
        if warp and warp not in self._engines:
            rewritten = self.problem.variant(*warped(self.problem.program, self.problem.data, warp))
            self._engines[warp] = self._engines[None].variant(rewritten)
        return self._engines[warp]

    def density(self, warp: Warp | None = None) -> StanDensity:
        """The density in the sampler's coordinates."""
        return self._engine(warp).density()

    def pilot(self, plan: Plan, warp: Warp | None) -> Trace:
        if not warp:
            return self._engine(None).pilot(plan)
        trace = self._engine(warp).pilot(self._inward(plan, warp))
        trace.log_densities[:] -= warp.log_jacobian(trace.points)
        return trace._replace(unconstrained=warp.outward(trace.points))

    def sample(self, plan: Plan, warp: Warp | None) -> Run:
        if not warp:
            return self._engine(None).sample(plan)
        try:
            return self._outward(self._engine(warp).sample(self._inward(plan, warp)), warp)
        except ChainError as error:
            if error.run:
                error.run = self._outward(error.run, warp)
            raise

    def _inward(self, plan: Plan, warp: Warp) -> Plan:
        starts = np.array([*map(self.density().unconstrain, plan.inits)]) if plan.inits else plan.starts
        assert starts is not None
        return replace(plan, starts=warp.inward(starts), inits=None)

    def _outward(self, run: Run, warp: Warp) -> Run:
        """The run as the program that was written would have given it."""
        assert isinstance(run.settings, StanSettings)
        names = self.problem.in_declared_order(run.draws)
        parameters = tuple(name for name in names if self.problem.program.is_in(variable_of(name), PARAMETERS))

        def own(draws: Mapping[str, Array], stats: Mapping[str, Array]) -> tuple[dict[str, Array], dict[str, Array]]:
            if not draws:
                return {}, {}
            kept = {name: draws[name] for name in names}
            # Views would hold on to the columns of the free variables too.
            if sum(x.size for x in draws.values()) > 1.2 * sum(x.size for x in kept.values()):
                kept = {name: x.copy() for name, x in kept.items()}
            return kept, {**stats, "lp": stats["lp"] - draws[LOG_JACOBIAN]}

        def outward(points: Array | None) -> Array | None:
            return None if points is None else warp.outward(points)

        tuned = run.adaptation
        return Run(
            *own(run.draws, run.stats),
            parameters,
            replace(run.settings, recentred=", ".join(name for name in parameters if name not in run.parameters)),
            WarpedAdaptation(tuned.step_size, tuned.inverse_metric, outward(tuned.position), warp=warp),
            *own(run.warmup_draws, run.warmup_stats),
            outward(run.unconstrained),
            run.generation_failure,
        )
