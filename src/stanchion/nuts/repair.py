"""Repairing a run that fails its diagnosis, within a budget. No step merely tries another seed."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stanchion.core.errors import ComputationError, InputError, LimitError
from stanchion.core.run import Run
from stanchion.diagnostics.findings import Finding
from stanchion.diagnostics.mixing import LARGEST_R_HAT, SMALLEST_ESS, slow_mixing
from stanchion.engines.protocol import Plan
from stanchion.nuts.modes.groups import separate_groups
from stanchion.nuts.modes.peaks import with_mass
from stanchion.nuts.posterior import Result
from stanchion.nuts.request import DEFAULT_DRAWS
from stanchion.nuts.runner import LARGEST_DENSE_ADAPTATION, SETTLING, Sampler, succeeding

MOST_STEPS = 7
MOST_DRAWS = 16 * DEFAULT_DRAWS
# Gradients allowed in all, as multiples of the first run's: the larger for cheap runs, the smaller for dear.
CHEAP_RUN_MULTIPLE, DEAR_RUN_MULTIPLE, CHEAP_GRADIENTS = 100, 3, 5_000_000
CAREFUL_ACCEPTANCES = (0.95, 0.99)
STAN_WARMUPS = (1000, 2000)
ROUGH = {"divergences", "funnel", "stuck"}
UNMIXED = {"trend", "disagreement", "slow_mixing"}


class Repair:
    def __init__(self, sampler: Sampler) -> None:
        self.sampler, self.request = sampler, sampler.request
        first = sampler.gradients
        self.budget = min(CHEAP_RUN_MULTIPLE * first, max(DEAR_RUN_MULTIPLE * first, CHEAP_GRADIENTS))
        self.reruns = 0
        self.regrouped = self.warmed_longer = False

    def applied_to(self, result: Result) -> Result:
        """Take steps until the diagnosis is clean, nothing more applies, or the budget is spent."""
        for _ in range(MOST_STEPS):
            if result.diagnosis.ok or "improper" in result.diagnosis.kinds or not result.run.parameters:
                break
            try:
                better = self._regroup(result) or self._rerun(result) or self._lengthen(result)
            except (
                ComputationError,
                InputError,
            ) as error:  # The draws in hand are worth more than the error.
                return _listing(result, f"A repair failed, and the run before it was kept: {error}")
            if not better:
                break
            result = better
        return result

    def _cost(self, result: Result, iterations: int) -> float:
        return sum(run.stats["n_steps"].mean() * run.chains * iterations for run in result.runs)

    def _regroup(self, result: Result) -> Result | None:
        """Chains that stay apart are in modes that the survey missed: weigh those, or drop the negligible."""
        density = self.sampler.density
        if self.regrouped or not density or result.modes or not (result.measured.r_hat > 1.2).any():
            return None
        self.regrouped = True
        points = self.sampler.points_of(result.run, 200)
        heights = density.log_density(np.concatenate(points)).reshape(points.shape[:2])
        groups = separate_groups(points, heights)
        if len(groups) < 2 or "trend" in result.diagnosis.kinds:
            return None
        kept = with_mass(groups)
        if len(kept) == 1 and self.request.inits is not None:
            return None
        step = (
            f"The chains stayed in {len(groups)} separate regions, of which {len(kept)} may hold mass: sampled afresh."
        )
        return _listing(succeeding(result, self.sampler.at_peaks(kept)), step)

    def _rerun(self, result: Result) -> Result | None:
        """Sample again after a longer warm-up and, if the run was rough, in smaller steps and for longer."""
        request, run, kinds = self.request, result.run, result.diagnosis.kinds
        acceptance = next((a for a in CAREFUL_ACCEPTANCES if a > run.settings["target_accept"]), None)
        rough = bool(kinds & ROUGH) and acceptance is not None and request.target_accept is None
        efficiency = result.smallest_ess / (run.chains * run.length)
        untuned = bool(kinds & UNMIXED) and not self.warmed_longer and ("tree_depth" in kinds or efficiency < 0.025)
        if request.warmup is not None or not (rough or untuned):
            return None
        acceptance = acceptance if rough and acceptance else run.settings["target_accept"]
        draws = request.draws or (max(run.length, min(2 * run.length, 4 * DEFAULT_DRAWS)) if rough else DEFAULT_DRAWS)
        if self.sampler.gradients + (1 + rough) * self._cost(result, draws * request.thin) > self.budget:
            return None
        # A second rerun takes Stan's warm-up as an independent attempt, unless that would lose a dense metric.
        fresh = self.reruns and run.settings["metric"] != "dense"
        pooled = self.sampler.density and rough and not fresh and not request.wants_stan_warmup and run.length >= 100
        warmup = STAN_WARMUPS[self.warmed_longer or run.settings["warmup"] >= STAN_WARMUPS[0]]
        self.reruns += 1
        self.warmed_longer |= not pooled
        template = replace(request.plan(0), draws=draws, target_accept=acceptance, warmup=warmup)
        if result.modes:
            template = replace(template, inits=None)
        parts = [mode.restricted for mode in result.modes] or [run]
        plans = [
            self._pooled_plan(part, template) if pooled else self._stan_plan(part, template, rough) for part in parts
        ]
        later = succeeding(result, self.sampler.run_all(plans, [mode.peak for mode in result.modes]))
        later = later.with_findings(*_unanswered(result, later, more_careful=rough))
        how = "the last run as warm-up" if pooled else f"Stan's adaptation for {warmup:,} iterations"
        cause = next(finding for finding in result.diagnosis.findings if finding.kind in (ROUGH if rough else UNMIXED))
        return _listing(
            later,
            f"{cause.evidence} Sampled {draws:,} draws again, with {how} and target acceptance {acceptance:g}.",
        )

    def _pooled_plan(self, run: Run, template: Plan) -> Plan:
        points = self.sampler.points_of(replace(run, unconstrained=None), 250)
        tuning = self.sampler.warmup.from_draws(points, template.target_accept, run.settings["metric"] == "dense")
        return tuning.plan(replace(template, warmup=SETTLING, adapt=False, inits=None))

    def _stan_plan(self, run: Run, template: Plan, rough: bool) -> Plan:
        """Slow mixing without divergences suggests correlations, which a dense metric removes."""
        dim = run.adaptation["inverse_metric"].shape[1]
        if not rough and dim <= LARGEST_DENSE_ADAPTATION:
            template = replace(template, inverse_metric=np.broadcast_to(np.eye(dim), (run.chains, dim, dim)))
        if template.inits:
            return template
        return self.sampler.from_last_draws(replace(run, adaptation={}), template)

    def _lengthen(self, result: Result) -> Result | None:
        run, kinds = result.run, result.diagnosis.kinds
        if self.request.draws is not None or not kinds & UNMIXED:
            return None
        r_hat = float(np.fmax.reduce(result.measured.r_hat, initial=1))
        shortfall = np.fmax(SMALLEST_ESS / result.smallest_ess, (r_hat - 1) / (LARGEST_R_HAT - 1))
        more = min(_rounded(run.length * (min(1.4 * shortfall, 4) - 1)), MOST_DRAWS - run.length)
        more = min(more, int((self.budget - self.sampler.gradients) / self._cost(result, self.request.thin)))
        if more < run.length / 4 or r_hat > 1.5:
            return None
        try:
            longer = self.sampler.extended(result, more)
        except LimitError:  # There is no room for more draws, unless it was the time limit.
            self.sampler.monitor.tick()
            return None
        step = f"R-hat was {r_hat:.3f}, ESS {result.smallest_ess:,.0f}. Continued to {longer.run.length:,} draws."
        return _listing(longer, step)


def _unanswered(earlier: Result, later: Result, more_careful: bool) -> Iterator[Finding]:
    """What a discarded run showed that its replacement does not clear."""
    diverged = any(run.stats["diverging"].any() for run in later.runs)
    if not (more_careful and (later.run.length > earlier.run.length or not diverged)):
        for finding in earlier.diagnosis.findings:
            if finding.kind == "divergences" and finding not in earlier.evidence.findings:
                yield replace(finding, evidence=f"In a discarded run, {finding.evidence}")
    # A rerun can look healthier only because it never found where the earlier chains were held.
    if (earlier.run.stats["lp"] > later.run.stats["lp"].max() + 1).mean() > 0.02:
        evidence = "Chains of a discarded run spent long where the density is higher than at any later draw."
        yield Finding("missed_modes", None, evidence, "There may be a narrow mode or neck. Reparameterise.")


def reach_ess(sampler: Sampler, result: Result, wanted: float) -> Result:
    """Continue the chains until every checked variable has the wanted bulk and tail ESS, or it stops growing."""
    for _ in range(12):
        reached = result.smallest_ess
        if not reached < wanted or (result.measured.r_hat > 1.5).any() or "improper" in result.diagnosis.kinds:
            break
        result = sampler.extended(
            result,
            _rounded(result.run.length * (min(1.1 * wanted / reached, 1e6 if reached > 100 else 4) - 1)),
        )
        result = _listing(
            result,
            f"ESS was {reached:,.0f}, short of {wanted:,.0f}. Continued to {result.run.length:,} draws a chain.",
        )
    if result.smallest_ess < wanted:
        result = result.with_findings(*slow_mixing(result.columns, result.measured, wanted))
    return result


def _rounded(draws: float) -> int:
    return 100 * math.ceil(max(draws, 1) / 100)


def _listing(result: Result, step: str) -> Result:
    return result.updated(repairs=(*result.repairs, step))
