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
from stanchion.diagnostics.findings import Diagnosis, Finding
from stanchion.engines.protocol import Engine, Plan, StanDensity
from stanchion.inference.context import context_of, gradient_cost
from stanchion.inference.groups import separate_groups
from stanchion.inference.modes import assemble, weigh
from stanchion.inference.peaks import LARGEST_DIMENSION, Peak, with_mass
from stanchion.inference.request import Request
from stanchion.inference.result import JUDGED_WEIGHT, Result
from stanchion.inference.starts import Terrain, scales_of
from stanchion.inference.survey import MOST_PEAKS, Survey, survey
from stanchion.inference.warmup import ChainNumbers, Tuning, Warmup
from stanchion.program.layout import as_initial_values
from stanchion.program.program import PARAMETERS

PILOT_CHAINS = 4
SETTLING = 10
MOST_SCOUTS = 3


class Sampler:
    def __init__(self, engine: Engine, request: Request, monitor: Monitor, unused_chain: int = 1) -> None:
        self.engine, self.request, self.monitor = engine, request, monitor
        self.numbers = ChainNumbers(unused_chain)
        self.rng = np.random.default_rng([engine.seed, unused_chain])
        self.context = context_of(engine.program, engine.data)
        self.gradients = 0
        self._no_density = ""

    @cached_property
    def density(self) -> StanDensity | None:
        """None if there are no parameters, or the density cannot be evaluated point by point."""
        try:
            density = self.engine.density() if self.engine.program.names(PARAMETERS) else None
        except UnsupportedError as error:
            self._no_density = str(error).partition(": ")[2].partition(". CmdStan can")[0]
            return None
        return density if density and density.dim else None

    @cached_property
    def warmup(self) -> Warmup:
        assert self.density
        cost = gradient_cost(self.engine.program, self.engine.data)
        return Warmup(self.density, self.numbers, self.rng, cost, self.request.max_depth)

    def plain(self) -> Result:
        return self._result([self.run(self.request.plan(0))], [])

    def surveyed(self) -> Result:
        self.monitor.stage("Surveying")
        if not (density := self.density):
            evidence = f"No search for other modes was made: the survey cannot run ({self._no_density})."
            notes = (Finding("search", None, evidence, "Try chains from widely different inits."),)
            return self.plain().updated(evidence=Diagnosis(notes=notes if self._no_density else ()))
        terrain = Terrain(density, scales_of(self.engine.program, self.engine.data), self.rng)
        inits = self.request.inits
        found = survey(terrain, None if inits is None else np.array([density.unconstrain(v) for v in inits[:8]]))
        self.monitor.stage("Warming up")
        if len(found.peaks) > 1:
            result = self.at_peaks(found.peaks)
        elif inits is not None:
            result = self.plain()
        elif found.peaks and not found.unbounded:
            result = self.at_peaks(found.peaks)
        else:
            result = self._without_peak(terrain, found)
        return self._recording(result, terrain, found)

    def _recording(self, result: Result, terrain: Terrain, found: Survey) -> Result:
        findings, notes = list(result.evidence.findings), []
        if found.optima >= MOST_PEAKS and len(result.modes) > MOST_PEAKS // 2:
            evidence = f"The survey stopped at {MOST_PEAKS} modes, and there are probably more."
            findings.append(
                Finding("missed_modes", None, evidence, "Remove the symmetry or periodicity that makes them.")
            )
        if not found.complete:
            evidence = "The search for modes was cut short by the clock, so this seed may not repeat these draws."
            notes.append(Finding("search", None, evidence, "The density is very slow far from its mode."))
        search = {
            "width": terrain.scales.width, "starts": found.starts, "optima": found.optima,
            "finite_maximum": bool(found.peaks) and not found.unbounded, "complete": found.complete,
        }  # fmt: skip
        peak = result.modes[0].peak if result.modes else result.peak if search["finite_maximum"] else None
        peak = peak or (found.peaks[0] if search["finite_maximum"] else None)
        locations = result.locations if result.modes else self._locations([peak] if peak else [])
        return result.updated(
            search=search, peak=peak, locations=locations, evidence=Diagnosis(tuple(findings), tuple(notes))
        )

    def _without_peak(self, terrain: Terrain, found: Survey) -> Result:
        """Warm up from Stan's usual starts, then look along lines through the typical set for other modes."""
        density, chains = terrain.density, max(self.request.chains, PILOT_CHAINS)
        candidates = np.vstack([self.rng.uniform(-2, 2, (chains, density.dim)), found.usable])
        for _ in range(25):
            usable = candidates[np.isfinite(density.gradient(candidates)[1]).all(axis=1)]
            if len(usable) >= chains:
                break
            candidates = np.vstack([usable, self.rng.uniform(-2, 2, (chains, density.dim))])
        if not len(usable):
            return self.plain()  # Stan then says why it cannot start.
        tuning = self.warmup.from_points(np.resize(usable, (chains, density.dim)))
        peaks = self._scouted(terrain, tuning, found.peaks) if density.dim <= LARGEST_DIMENSION else []
        if len(peaks) > 1:
            return self.at_peaks(with_mass(peaks))
        return self._result([self.run(self._plan(tuning))], [])

    def _scouted(self, terrain: Terrain, tuning: Tuning, known: Sequence[Peak]) -> list[Peak]:
        """Group the warm chains with scouts sent to every distant bump that is about as high."""
        assert tuning.last
        points, heights = tuning.last.points, tuning.last.statistic("lp")
        spread = points.std(axis=1).mean(axis=0) + 1e-12
        with np.errstate(all="ignore"):
            bumps, levels = terrain.bumps(tuning.points[0], spread, 400)
        bumps = np.vstack([*(peak.point for peak in known), bumps[levels > heights[0].min() - 15]])
        bumps = bumps[(np.abs(bumps - points.mean(axis=(0, 1))) > 8 * spread).any(axis=1)]
        # A valley on the way tells another mode from the neck of a funnel.
        middles = terrain.density.log_density((bumps + tuning.points[0]) / 2)
        for bump in bumps[middles < np.minimum(heights[0].min(), terrain.density.log_density(bumps)) - 3][:MOST_SCOUTS]:
            if not (np.abs(bump - points.mean(axis=1)) < 4 * spread).all(axis=1).any():
                scout = self.warmup.from_points(np.tile(bump, (2, 1))).last
                assert scout
                points, heights = (
                    np.vstack([points, scout.points]),
                    np.vstack([heights, scout.statistic("lp")]),
                )
        return separate_groups(points, heights)

    def at_peaks(self, peaks: Sequence[Peak]) -> Result:
        chains = max(self.request.chains, PILOT_CHAINS)
        plans = []
        for peak in peaks:
            if self.request.wants_stan_warmup:
                plans.append(self._plan(self.warmup.unadapted(peak, chains)))
            else:
                plans.append(self._plan(self.warmup.around(peak, chains)))
        return self.run_all(plans, peaks)

    def _plan(self, tuning: Tuning) -> Plan:
        template = replace(self.request.plan(0), inits=None)
        if self.request.wants_stan_warmup:
            return tuning.plan(template)
        return tuning.plan(replace(template, warmup=SETTLING, adapt=False, target_accept=tuning.acceptance))

    def run(self, plan: Plan) -> Run:
        self.monitor.stage("Sampling", plan.chains * plan.iterations)
        run = self.engine.sample(replace(plan, first_chain=self.numbers.take(plan.chains)))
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
        # A mode too light for one draw is dropped, and so is one that turned out to be part of another.
        kept = [mode for mode in modes if mode.inside.any() and mode.weight * mode.inside.size >= 0.5] or modes[:1]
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
            locations=self._locations([mode.peak for mode in kept]),
        )

    def _locations(self, peaks: Sequence[Peak]) -> list[dict[str, Array]]:
        density = self.density
        return [{n: x[0] for n, x in density.constrain(peak.point[None]).items()} for peak in peaks if density]

    def values_at(self, run: Run, chain: int, draw: int) -> dict[str, Any]:
        return as_initial_values(self.engine.program, {name: run.draws[name][chain, draw] for name in run.parameters})

    def points_of(self, run: Run, most: int) -> Array:
        """Up to `most` evenly spaced draws of each chain, ending with its last, on the unconstrained scale."""
        assert self.density
        chosen = np.arange(run.length - 1, -1, -max(1, run.length // most))[::-1]
        if run.unconstrained is not None:
            return run.unconstrained[:, chosen]
        return np.array(
            [[self.density.unconstrain(self.values_at(run, c, d)) for d in chosen] for c in range(run.chains)]
        )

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
