"""Making runs on one engine: the first one, more careful ones, and continuations."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import UnsupportedError
from stanchion.core.limits import require_room_for_draws
from stanchion.core.monitor import Monitor
from stanchion.core.run import Run
from stanchion.core.streams import ChainNumbers
from stanchion.data.layout import as_initial_values
from stanchion.diagnostics.findings import Diagnosis, Finding
from stanchion.engines.cost import gradient_cost
from stanchion.engines.protocol import Engine, Plan, StanDensity
from stanchion.language.program import PARAMETERS
from stanchion.nuts.diagnosis import context_of
from stanchion.nuts.modes.groups import warm_modes
from stanchion.nuts.modes.peaks import Peak
from stanchion.nuts.modes.weights import assemble, weigh
from stanchion.nuts.posterior import JUDGED_WEIGHT, Result
from stanchion.nuts.reparameterise.warp import Warp
from stanchion.nuts.reparameterise.warping import Warping
from stanchion.nuts.request import Request
from stanchion.nuts.warmup.pilots import STEP_SEARCH, Warmup
from stanchion.nuts.warmup.tuning import Tuning

PILOT_CHAINS = 4
SETTLING = 10
LIGHTEST_MODE = 1e-6
# Stan's first windows are too short to estimate a larger dense metric.
LARGEST_DENSE_ADAPTATION = 30


class Sampler:
    def __init__(self, engine: Engine, request: Request, monitor: Monitor, unused_chain: int = 1) -> None:
        self.engine, self.request, self.monitor = engine, request, monitor
        self.warping = Warping(engine)
        self.numbers = ChainNumbers(unused_chain)
        self.rng = np.random.default_rng([engine.seed, unused_chain])
        self.context = context_of(engine.program, engine.data)
        self.gradients = 0
        self.pilot_chains = max(request.chains, PILOT_CHAINS)
        self.why_no_density = ""

    @cached_property
    def density(self) -> StanDensity | None:
        """None if there are no parameters, or the density cannot be evaluated point by point."""
        try:
            density = self.engine.density() if self.engine.program.names(PARAMETERS) else None
        except UnsupportedError as error:
            self.why_no_density = str(error).partition(": ")[2].partition(". CmdStan can")[0]
            return None
        return density if density and density.dim else None

    @cached_property
    def warmup(self) -> Warmup:
        assert self.density
        cost = gradient_cost(self.engine.program, self.engine.data)
        return Warmup(self.warping, self.request, self.numbers, self.rng, cost)

    def plain(self) -> Result:
        return self._result([self.run(self.request.plan(0))], [])

    def at_peaks(self, peaks: Sequence[Peak]) -> Result:
        if len(peaks) == 1 and self.request.wants_stan_warmup:
            return self.run_all([self.plan(self.warmup.unadapted(peaks[0], self.pilot_chains))], peaks)
        peaks, tunings = zip(*warm_modes(self.warmup, peaks, self.pilot_chains), strict=True)
        return self.run_all([self.plan(tuning) for tuning in tunings], peaks)

    def plan(self, tuning: Tuning) -> Plan:
        template = replace(self.request.plan(0), inits=None)
        if not self.request.wants_stan_warmup:
            return tuning.plan(replace(template, warmup=SETTLING, adapt=False, target_accept=tuning.acceptance))
        metric = tuning.inverse_metric
        if metric.ndim == 2 and len(metric) > LARGEST_DENSE_ADAPTATION and template.warmup > STEP_SEARCH:
            tuning = replace(tuning, inverse_metric=np.diag(metric))
        return tuning.plan(template)

    def run(self, plan: Plan) -> Run:
        self.monitor.stage("Sampling", plan.chains * plan.iterations)
        run = self.warping.sample(replace(plan, first_chain=self.numbers.take(plan.chains)))
        if "n_steps" in run.stats:
            self.gradients += int(run.stats["n_steps"].mean() * plan.chains * plan.iterations)
        return run

    def run_all(self, plans: Sequence[Plan], peaks: Sequence[Peak]) -> Result:
        return self._result([self.run(replace(plan, keep_unconstrained=len(plans) > 1)) for plan in plans], peaks)

    def _result(self, runs: Sequence[Run], peaks: Sequence[Peak]) -> Result:
        if len(runs) == 1:
            return Result(runs[0], self.context, peak=next(iter(peaks), None), unused_chain=self.numbers.unused)
        assert self.density
        with np.errstate(all="ignore"):
            modes = weigh(self.density, runs, peaks, self.rng)
        findings = tuple(
            Finding(
                "missed_modes",
                None,
                f"A mode with about {mode.weight:.0%} of the mass could not be sampled: its chains left it.",
                "Reparameterise so that the modes have similar widths.",
            )
            for mode in modes
            if mode.weight > JUDGED_WEIGHT and not mode.inside.any()
        )
        kept = [mode for mode in modes if mode.inside.any() and mode.weight > LIGHTEST_MODE] or modes[:1]
        base = Result(
            kept[0].run,
            self.context,
            peak=kept[0].peak,
            evidence=Diagnosis(findings),
            unused_chain=self.numbers.unused,
        )
        if len(kept) == 1:
            return base
        total = sum(mode.weight for mode in kept)
        kept = [replace(mode, weight=mode.weight / total) for mode in kept]
        return replace(
            base,
            run=assemble(kept, self.rng),
            modes=kept,
            locations=self.locations([mode.peak for mode in kept]),
        )

    def locations(self, peaks: Sequence[Peak]) -> list[dict[str, Array]]:
        density = self.density
        return [{n: x[0] for n, x in density.constrain(peak.point[None]).items()} for peak in peaks if density]

    def values_at(self, run: Run, chain: int, draw: int) -> dict[str, Any]:
        return as_initial_values(self.engine.program, {name: run.draws[name][chain, draw] for name in run.parameters})

    def points_of(self, run: Run, most: int) -> Array:
        """Up to `most` evenly spaced draws of each chain, ending with its last, on the unconstrained scale."""
        assert self.density
        chosen = list(range(run.length - 1, -1, -max(1, run.length // most)))[::-1]
        if run.unconstrained is not None:
            return run.unconstrained[:, chosen]
        points = [self.density.unconstrain(self.values_at(run, c, d)) for c in range(run.chains) for d in chosen]
        return np.reshape(points, (run.chains, len(chosen), -1))

    def from_last_draws(self, run: Run, plan: Plan) -> Plan:
        if "position" in run.adaptation and self.engine.name == "embedded":
            return replace(plan, starts=run.adaptation["position"], inits=None)
        return replace(
            plan,
            inits=[self.values_at(run, chain, -1) for chain in range(run.chains)] if run.parameters else None,
        )

    def extended(self, result: Result, draws: int) -> Result:
        """Continue every chain from where it stopped, with the step size and metric that it had."""
        runs = []
        width = sum(values[0, 0].size for values in result.run.draws.values())
        require_room_for_draws(result.run.chains, result.run.length + draws, width * (1 + len(result.modes)))
        for run in result.runs:
            settings = run.settings
            plan = Plan(
                run.chains, 0, draws, settings["thin"], settings["target_accept"], settings["max_depth"],
                adapt=False, keep_unconstrained=bool(result.modes),
            )  # fmt: skip
            if settings["sampler"] == "nuts":
                plan = replace(
                    plan,
                    inverse_metric=run.adaptation["inverse_metric"],
                    step_size=run.adaptation["step_size"],
                    warp=Warp.of_adaptation(run.adaptation),
                )
            later = self.run(self.from_last_draws(run, plan))
            runs.append(run.followed_by(replace(later, draws={name: later.draws[name] for name in run.draws})))
        return succeeding(result, self._result(runs, [mode.peak for mode in result.modes]))


def succeeding(earlier: Result, later: Result) -> Result:
    """A later result, with the history of the one that it replaces."""
    return later.updated(
        peak=later.peak if earlier.modes or later.modes else earlier.peak,
        locations=later.locations or earlier.locations[:1],
        search=earlier.search,
        repairs=earlier.repairs,
        non_centred=earlier.non_centred,
        evidence=Diagnosis(later.evidence.findings + earlier.evidence.findings, earlier.evidence.notes),
    )
