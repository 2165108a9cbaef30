"""Draws from the prior of a Stan program: the program without its likelihood, sampled like any other."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from stanchion.core.arrays import Array, without_index
from stanchion.core.errors import UnsupportedError
from stanchion.core.monitor import Monitor
from stanchion.data.problem import Problem
from stanchion.data.selection import width
from stanchion.engines.protocol import StanDensity
from stanchion.engines.selection import on_density, open_density, runnable, without_build
from stanchion.language.separation import WAY_OUT, Separation, linked_parameters, separate
from stanchion.nuts.diagnosis import diagnose
from stanchion.nuts.pipeline import sample
from stanchion.nuts.posterior import Posterior
from stanchion.nuts.proofs import separation_difference
from stanchion.nuts.request import Request

PRIOR_DRAWS, PRIOR_VALUES, DEEPEST_TREE = (1000, 4000), 200_000, 6
BIASING = {"improper", "stuck", "funnel", "divergences"}


class Prior(NamedTuple):
    """`draws` lacks the variables whose sampling failed, and means nothing for those with an improper prior."""

    problem: Problem
    separation: Separation
    draws: Mapping[str, Array]

    def log_likelihood(self, x: Array) -> tuple[Array, Array]:
        """For a program with one scalar parameter, points near `x` and the log likelihood at each."""
        return on_density(runnable(self.problem), Monitor(), partial(self._log_likelihood, x))[0]

    def _log_likelihood(self, x: Array, whole: StanDensity) -> tuple[Array, Array]:
        def constrained(points: Array) -> Array:
            return next(iter(whole.constrain(points[:, None]).values())).ravel()

        low, high = np.full(len(x), -700.0), np.full(len(x), 700.0)
        direction = 1 if np.diff(constrained(np.array([0.0, 1.0])))[0] > 0 else -1
        for _ in range(60):  # Bisection on a scale that reaches every float.
            middle = (low + high) / 2
            below = direction * constrained(np.sinh(middle)) < direction * x
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        points = np.sinh(low)
        prior = open_density(self.problem.variant(self.separation.prior))
        with np.errstate(invalid="ignore"):
            return constrained(points), whole.log_density(points[:, None]) - prior.log_density(points[:, None])


def sample_prior(fitted: Posterior) -> Prior:
    """Draw the parameters, and transformed ones, from their prior, without a build if that can be done."""
    assert fitted.problem
    problem, size = fitted.problem, width(fitted.parameter_draws) or 1
    separation = separate(problem.program)
    prior = problem.variant(separation.program)
    # Shallow trees and fewer draws bound the work, since a vague prior can be far harder than its posterior.
    request = Request(draws=int(np.clip(PRIOR_VALUES // size, *PRIOR_DRAWS)), max_depth=DEEPEST_TREE)
    with Monitor(None) as monitor:
        is_checked = _check(runnable(problem), separation, fitted, monitor)
        posterior = sample(without_build(prior) if is_checked else runnable(prior), request, monitor)
    unmixed = (posterior.convergence.r_hat > 1.05) | (posterior.convergence.ess_bulk < 100)
    failed = {name for name, span in posterior.columns.spans.items() if unmixed[span].any()}
    failed |= {without_index(str(f.variable)) for f in diagnose(posterior).findings if f.kind in BIASING}
    # A failure spoils all that share a statement with it, however well they seem to mix.
    program = separation.program
    groups = linked_parameters(program)
    while spoilt := [group for group in groups if group & failed and group - failed]:
        failed = failed.union(*spoilt)
    return Prior(problem, separation, {n: x for n, x in posterior.draws.items() if not program.ancestors([n]) & failed})


def _check(problem: Problem, separation: Separation, fitted: Posterior, monitor: Monitor) -> bool:
    """Hold the embedded engine's prior against the density of the fit's own engine. False if it cannot be had."""
    if not width(fitted.parameter_draws):
        return True
    try:
        difference, _ = on_density(
            problem, monitor, lambda whole: separation_difference(problem, separation, whole, fitted, monitor)
        )
    except UnsupportedError:
        return False
    if difference:
        raise UnsupportedError(f"The prior and the likelihood do not add up to the program: {difference}. {WAY_OUT}")
    return True
