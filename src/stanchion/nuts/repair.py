"""Choosing the next remedy for a posterior that fails its diagnosis, within a budget."""

import math
from dataclasses import replace

import numpy as np

from stanchion.core.arrays import without_index
from stanchion.core.errors import ComputationError, InputError, LimitError
from stanchion.core.settings import StanSettings
from stanchion.diagnostics.findings import Diagnosis
from stanchion.diagnostics.mixing import LARGEST_R_HAT, SMALLEST_ESS, slow_mixing
from stanchion.nuts.posterior import Posterior
from stanchion.nuts.remedies import AsWritten, Lengthen, Regroup, Remedy, Reparameterise, Rerun
from stanchion.nuts.request import DEFAULT_DRAWS, Request
from stanchion.nuts.runner import Runner

MOST_REPAIRS, MOST_ESS_STEPS = 7, 12
MOST_DRAWS = 16 * DEFAULT_DRAWS
# Gradients allowed in all, as multiples of the first run's: the larger for cheap runs, the smaller for dear.
CHEAP_RUN_MULTIPLE, DEAR_RUN_MULTIPLE, CHEAP_GRADIENTS = 100, 3, 5_000_000
CAREFUL_ACCEPTANCES = (0.95, 0.99)
STAN_WARMUPS = (1000, 2000)
# Past the first R-hat the chains may be in different modes, and past the second more draws will not help.
APART_R_HAT, HOPELESS_R_HAT = 1.2, 1.5
ROUGH = {"divergences", "funnel", "stuck"}
UNMIXED = {"trend", "disagreement", "slow_mixing"}


class Repair:
    """What has been tried for one fit, and what may still be. `runner` has just made the first run."""

    def __init__(self, runner: Runner, request: Request) -> None:
        self.request = request
        self.tried: list[Remedy] = []
        self.repairs_left, self.ess_steps = MOST_REPAIRS if request.survey else 0, 0
        self.is_proved = False
        self._use(runner)

    def _use(self, runner: Runner) -> None:
        """A reparameterised program has a first run of its own, from which the budget is set afresh."""
        self.runner, first = runner, runner.budget.spent
        runner.budget.evaluations = min(CHEAP_RUN_MULTIPLE * first, max(DEAR_RUN_MULTIPLE * first, CHEAP_GRADIENTS))

    def choose_remedy(self, posterior: Posterior, diagnosis: Diagnosis) -> Remedy | None:
        """The first that applies. The user's `target_ess` is pursued last, and outside the budget."""
        if not self.is_proved:
            self.is_proved = True
            if as_written := AsWritten.if_needed(self.runner, posterior, self.request):
                return as_written
        if reparameterise := self._reparameterise(posterior, diagnosis):
            return reparameterise
        if self.repairs_left and not diagnosis.ok and "improper" not in diagnosis.kinds and posterior.parameters:
            for choose in (self._regroup, self._rerun, self._lengthen):
                if remedy := choose(posterior, diagnosis):
                    return remedy
        self.repairs_left = 0
        return self._reach_ess(posterior, diagnosis)

    def apply(self, remedy: Remedy, posterior: Posterior) -> Posterior:
        """The posterior after the remedy or, if that fails or does not help, the one before."""
        if isinstance(remedy, AsWritten):  # Its run counts as the first.
            runner, posterior = remedy.apply(self.runner, posterior, self.request)
            self._use(runner)
            return posterior
        self.tried.append(remedy)
        if isinstance(remedy, Reparameterise):
            runner, posterior = remedy.apply(self.runner, posterior, self.request) or (self.runner, posterior)
            self._use(runner)
            return posterior
        if not self.repairs_left:  # This is for `target_ess`. The user asked for it, so a failure is an error.
            self.ess_steps += 1
            return remedy.apply(self.runner, posterior, self.request)
        try:
            later = remedy.apply(self.runner, posterior, self.request)
        except (ComputationError, InputError) as error:  # The draws in hand are worth more than the error.
            posterior.history.repairs += (f"A repair failed, and the run before it was kept: {error}",)
        except LimitError:  # Chains that have no room to grow stay as they are, unless it was the time limit.
            self.runner.monitor.tick()
            if not isinstance(remedy, Lengthen):
                raise
        else:
            if later is not posterior:
                self.repairs_left -= 1
            return later
        self.repairs_left = 0
        return posterior

    def _tried[Kind](self, kind: type[Kind]) -> list[Kind]:
        return [remedy for remedy in self.tried if isinstance(remedy, kind)]

    def _reparameterise(self, posterior: Posterior, diagnosis: Diagnosis) -> Reparameterise | None:
        request = self.request
        if self.tried or not request.survey or (request.draws is not None and request.warmup is not None):
            return None
        # Chains that never reach the neck show no funnel, but their energy still follows its scale.
        kind = "funnel" if "funnel" in diagnosis.kinds else "energy"
        signs = tuple(finding for finding in diagnosis.findings if finding.kind == kind)
        scales = {without_index(str(finding.variable)) for finding in signs}
        effects = tuple(dict.fromkeys(funnel.effect for funnel in posterior.hints.funnels if funnel.scale in scales))
        return Reparameterise(effects, signs) if effects else None

    def _regroup(self, posterior: Posterior, diagnosis: Diagnosis) -> Regroup | None:
        if self._tried(Regroup) or not self.runner.density or posterior.modes:
            return None
        return Regroup() if (posterior.convergence.r_hat > APART_R_HAT).any() else None

    def _rerun(self, posterior: Posterior, diagnosis: Diagnosis) -> Rerun | None:
        request, settings, kinds, length = self.request, posterior.settings, diagnosis.kinds, posterior.length
        assert isinstance(settings, StanSettings)
        warmed_longer = any(not rerun.pooled for rerun in self._tried(Rerun))
        higher = [acceptance for acceptance in CAREFUL_ACCEPTANCES if acceptance > settings.target_accept]
        rough = bool(kinds & ROUGH and higher) and request.target_accept is None
        efficiency = posterior.smallest_ess / (posterior.chains * length)
        untuned = bool(kinds & UNMIXED) and not warmed_longer and ("tree_depth" in kinds or efficiency < 0.025)
        if request.warmup is not None or not (rough or untuned):
            return None
        draws = request.draws or (max(length, min(2 * length, 4 * DEFAULT_DRAWS)) if rough else DEFAULT_DRAWS)
        # Smaller steps take about twice as many gradients.
        if _gradients(posterior, draws * request.thin) * (2 if rough else 1) > self.runner.budget.left:
            return None
        # A second rerun takes Stan's warm-up as an independent attempt, unless that would lose a dense metric.
        fresh = bool(self._tried(Rerun)) and settings.metric != "dense"
        pooled = bool(self.runner.density) and rough and not fresh and not request.wants_stan_warmup and length >= 100
        plan = replace(
            request.plan(),
            draws=draws,
            target_accept=higher[0] if rough else settings.target_accept,
            warmup=STAN_WARMUPS[1] if warmed_longer or settings.warmup >= STAN_WARMUPS[0] else STAN_WARMUPS[0],
            inits=None if posterior.modes else request.inits,
        )
        cause = next(finding for finding in diagnosis.findings if finding.kind in (ROUGH if rough else UNMIXED))
        return Rerun(plan, cause, rough, pooled)

    def _lengthen(self, posterior: Posterior, diagnosis: Diagnosis) -> Lengthen | None:
        if self.request.draws is not None or not diagnosis.kinds & UNMIXED:
            return None
        length, ess = posterior.length, posterior.smallest_ess
        r_hat = float(np.fmax.reduce(posterior.convergence.r_hat, initial=1))
        shortfall = np.fmax(SMALLEST_ESS / ess, (r_hat - 1) / (LARGEST_R_HAT - 1))
        affordable = int(self.runner.budget.left / _gradients(posterior, self.request.thin))
        more = min(_rounded(length * (min(1.4 * shortfall, 4) - 1)), MOST_DRAWS - length, affordable)
        if more < length / 4 or r_hat > HOPELESS_R_HAT:
            return None
        return Lengthen(more, f"R-hat was {r_hat:.3f}, ESS {ess:,.0f}. Continued to {length + more:,} draws.")

    def _reach_ess(self, posterior: Posterior, diagnosis: Diagnosis) -> Lengthen | None:
        """Continue until every checked variable has the wanted bulk and tail ESS. If it cannot, that is a finding."""
        wanted = self.request.target_ess
        if wanted is None or not (reached := posterior.smallest_ess) < wanted:
            return None
        hopeless = (posterior.convergence.r_hat > HOPELESS_R_HAT).any() or "improper" in diagnosis.kinds
        if hopeless or self.ess_steps == MOST_ESS_STEPS:
            posterior.history.findings += tuple(slow_mixing(posterior.columns, posterior.convergence, wanted))
            return None
        # An ESS under 100 is too rough to plan far ahead by.
        more = _rounded(posterior.length * (min(1.1 * wanted / reached, 1e6 if reached > 100 else 4) - 1))
        total = posterior.length + more
        return Lengthen(more, f"ESS was {reached:,.0f}, short of {wanted:,.0f}. Continued to {total:,} draws a chain.")


def _gradients(posterior: Posterior, iterations: int) -> float:
    """What so many more iterations of every chain would take."""
    return sum(run.stats["n_steps"].mean() * run.chains * iterations for run in posterior.runs)


def _rounded(draws: float) -> int:
    return 100 * math.ceil(max(draws, 1) / 100)
