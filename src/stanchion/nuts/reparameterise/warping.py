"""Running NUTS in a warp's coordinates. Only the metric and the step size are in them: points never are."""

from dataclasses import replace

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.run import Run
from stanchion.data.layout import owner
from stanchion.engines.protocol import ChainError, Engine, Plan, StanDensity, Trace
from stanchion.language.program import PARAMETERS
from stanchion.nuts.reparameterise.rewriting import LOG_JACOBIAN, PREFIX, warped
from stanchion.nuts.reparameterise.warp import Warp


class Warping:
    """An engine, and its variant for each warp that a plan names."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._variants: dict[Warp | None, Engine] = {None: engine}

    def _variant(self, warp: Warp | None) -> Engine:
        if warp and warp not in self._variants:
            self._variants[warp] = self.engine.variant(*warped(self.engine.program, self.engine.data, warp))
        return self._variants[warp]

    def density(self, warp: Warp | None = None) -> StanDensity:
        """The density in the sampler's coordinates."""
        return self._variant(warp).density()

    def pilot(self, plan: Plan) -> Trace:
        trace = self.density(plan.warp).pilot(self._inward(plan))
        if not plan.warp:
            return trace
        trace.statistic("lp")[:] -= plan.warp.log_jacobian(trace.points)
        return trace._replace(unconstrained=plan.warp.outward(trace.points))

    def sample(self, plan: Plan) -> Run:
        if not plan.warp:
            return self.engine.sample(plan)
        try:
            return self._outward(self._variant(plan.warp).sample(self._inward(plan)), plan.warp)
        except ChainError as error:
            error.run = error.run and self._outward(error.run, plan.warp)
            raise

    def _inward(self, plan: Plan) -> Plan:
        if not plan.warp:
            return plan
        starts = np.array([*map(self.density().unconstrain, plan.inits)]) if plan.inits else plan.starts
        assert starts is not None
        return replace(plan, starts=plan.warp.inward(starts), inits=None, warp=None)

    def _outward(self, run: Run, warp: Warp) -> Run:
        program = self.engine.program
        order = {name: position for position, name in enumerate(program.outputs)}
        names = sorted((name for name in run.draws if not name.startswith(PREFIX)), key=lambda n: order[owner(n)])
        parameters = tuple(name for name in names if program.is_in(owner(name), PARAMETERS))

        def own(draws: dict[str, Array], stats: dict[str, Array]) -> tuple[dict[str, Array], dict[str, Array]]:
            if not draws:
                return draws, stats
            kept = {name: draws[name] for name in names}
            # Views would hold on to the columns of the free variables too.
            if sum(x.size for x in draws.values()) > 1.2 * sum(x.size for x in kept.values()):
                kept = {name: x.copy() for name, x in kept.items()}
            return kept, stats | {"lp": stats["lp"] - draws[LOG_JACOBIAN]}

        adaptation = {key: warp.outward(x) if key == "position" else x for key, x in run.adaptation.items()}
        return Run(
            *own(dict(run.draws), dict(run.stats)),
            parameters,
            {**run.settings, "recentred": ", ".join(name for name in parameters if name not in run.parameters)},
            adaptation | warp.as_adaptation(),
            *own(dict(run.warmup_draws), dict(run.warmup_stats)),
            None if run.unconstrained is None else warp.outward(run.unconstrained),
        )
