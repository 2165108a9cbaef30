"""The plan stage: how the first run of each mode is to start, and why."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stanchion.core.errors import ComputationError
from stanchion.diagnostics.findings import Finding
from stanchion.nuts.modes.laplace import LARGEST_DIMENSION, Peak
from stanchion.nuts.modes.survey import TRY_INITS, NoSurvey, Survey
from stanchion.nuts.request import Request
from stanchion.nuts.runner import ModePlan, Runner, defeated_by_density
from stanchion.nuts.warmup.pilots import STEP_SEARCH, Pilots
from stanchion.nuts.warmup.scouts import beyond_valleys, random_starts, scouted_modes, warm_modes
from stanchion.nuts.warmup.tuning import Tuning

# Iterations before the first draw of chains that pilots have tuned.
SETTLING = 10
# Stan's first windows are too short to estimate a larger dense metric.
LARGEST_DENSE_ADAPTATION = 30


def warm_up(runner: Runner, survey: Survey | NoSurvey, request: Request) -> list[ModePlan]:
    if isinstance(survey, NoSurvey):
        return [_plain_stan(request, survey.reason)]
    if request.inits is not None and len(survey.peaks) < 2:
        return [_plain_stan(request, "inits were given")]
    runner.monitor.stage("Warming up")
    # Chains run away on a flat density. Stan's own warm-up then gives draws to diagnose, or the reason.
    fallback = _plain_stan(request, "our own warm-up failed") if len(survey.peaks) < 2 else None
    try:
        pilots = Pilots(runner, request)
        plans = plans_at(pilots, survey.peaks) if survey.finite_maximum else _from_random_starts(pilots, survey)
    except ComputationError as error:
        if not (fallback and defeated_by_density(error)):
            raise
        return [fallback]
    return [replace(plan, fallback=fallback) for plan in plans]


def plans_at(pilots: Pilots, peaks: Sequence[Peak], place: str = "a maximum that the survey found") -> list[ModePlan]:
    """A plan for each mode, of which there may be fewer than there are peaks."""
    if len(peaks) == 1 and pilots.request.wants_stan_warmup:
        modes = [(peaks[0], pilots.from_curvature(peaks[0]))]
    else:
        modes = warm_modes(pilots, peaks)
    return [_tuned(pilots.request, tuning, peak, place) for peak, tuning in modes]


def _from_random_starts(pilots: Pilots, survey: Survey) -> list[ModePlan]:
    """With no maximum to start from, warm chains show where the mass is, and scouts whether there is more."""
    request, history = pilots.request, pilots.runner.history
    if not len(starts := random_starts(pilots, survey)):
        return [_plain_stan(request, "no start with a finite gradient was found")]  # Stan then says why.
    tuning = pilots.adapt(pilots.arrive_from(starts))
    places = beyond_valleys(survey, tuning)
    if pilots.density.dim > LARGEST_DIMENSION:
        limit = f"in more than {LARGEST_DIMENSION} dimensions"
        if len(places):
            evidence = f"The density is as high beyond a valley, and modes cannot be weighed {limit}."
            history.findings += (Finding("missed_modes", None, evidence, "Constrain the model to one mode."),)
        else:
            evidence = f"Other modes were looked for only along lines: there is no full search {limit}."
            history.notes += (Finding("search", None, evidence, TRY_INITS),)
        return [_tuned(request, tuning, None, f"random starts, as no maximum is sought {limit}")]
    if peaks := scouted_modes(pilots, survey, tuning, places):
        return plans_at(pilots, peaks, "a group of chains that stayed apart from the others")
    return [_tuned(request, tuning, None, "random starts, as the density rises where it has no finite maximum")]


def _plain_stan(request: Request, reason: str) -> ModePlan:
    return ModePlan(request.plan(), reason=f"Stan's own starts and adaptation, as {reason}.")


def _tuned(request: Request, tuning: Tuning, peak: Peak | None, place: str) -> ModePlan:
    plan, metric = replace(request.plan(), inits=None), tuning.inverse_metric
    if not request.wants_stan_warmup:
        plan = replace(plan, warmup=SETTLING, adapt=False, target_accept=tuning.acceptance)
        return ModePlan(tuning.plan(plan), peak, tuning.warp, f"Pooled pilots, from {place}.")
    if metric.ndim == 2 and len(metric) > LARGEST_DENSE_ADAPTATION and plan.warmup > STEP_SEARCH:
        tuning = replace(tuning, inverse_metric=np.diag(metric))
    return ModePlan(tuning.plan(plan), peak, tuning.warp, f"Stan's adaptation, as the options ask, from {place}.")
