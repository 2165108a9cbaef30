"""Draws from the prior of a Stan program: the program without its likelihood, sampled like any other."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import UnsupportedError
from stanchion.core.monitor import Monitor
from stanchion.engines.selection import open_density
from stanchion.language.separation import Separation, linked_parameters, separate, without_terms
from stanchion.nuts.pipeline import Job
from stanchion.nuts.request import Request

PRIOR_DRAWS, PRIOR_VALUES, DEEPEST_TREE = (1000, 4000), 200_000, 6
BIASING = {"improper", "stuck", "funnel", "divergences"}


@dataclass(frozen=True, eq=False)
class Prior:
    job: Job
    separation: Separation
    draws: Mapping[str, Array]

    def is_proper(self, variable: str) -> bool:
        return variable in self.draws and not self.job.program.ancestors([variable]) & self.separation.improper

    def log_likelihood(self, x: Array) -> tuple[Array, Array]:
        """For a program with one scalar parameter, points near `x` and the log likelihood at each."""
        job = self.job
        whole = open_density(job.program, job.data, job.seed)

        def constrained(points: Array) -> Array:
            return next(iter(whole.constrain(points[:, None]).values())).ravel()

        low, high = np.full(len(x), -700.0), np.full(len(x), 700.0)
        direction = 1 if np.diff(constrained(np.array([0.0, 1.0])))[0] > 0 else -1
        for _ in range(60):  # Bisection on a scale that reaches every float.
            middle = (low + high) / 2
            below = direction * constrained(np.sinh(middle)) < direction * x
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        points = np.sinh(low)
        rest = without_terms(job.program) if self.separation.flat else self.separation.program
        with np.errstate(invalid="ignore"):
            heights = whole.log_density(points[:, None])
            return constrained(points), heights - open_density(rest, job.data, job.seed).log_density(points[:, None])


def sample_prior(job: Job, size: int = 1) -> Prior:
    """Draw the `size` parameters, and transformed ones, from their prior; on the embedded engine if it can."""
    separation = separate(job.program)
    prior_job = replace(job, program=separation.program, omitted=())
    # Shallow trees and fewer draws bound the work, since a vague prior can be far harder than its posterior.
    request = Request(draws=int(np.clip(PRIOR_VALUES // size, *PRIOR_DRAWS)), max_depth=DEEPEST_TREE)
    with Monitor(None) as monitor:
        try:
            result = replace(prior_job, engine="embedded").sample(request, monitor)
        except UnsupportedError:
            if job.engine == "embedded":
                raise
            result = prior_job.runnable().sample(request, monitor)
    measured = result.measured
    unmixed = (measured.r_hat > 1.05) | (measured.ess_bulk < 100)
    failed = {name for name, span in result.columns.spans.items() if unmixed[span].any()}
    failed |= {str(f.variable).partition("[")[0] for f in result.diagnosis.findings if f.kind in BIASING}
    # A failure spoils all that share a statement with it, however well they seem to mix.
    program = separation.program
    groups = linked_parameters(program)
    while spoilt := [group for group in groups if group & failed and group - failed]:
        failed = failed.union(*spoilt)
    return Prior(job, separation, {n: x for n, x in result.run.draws.items() if not program.ancestors([n]) & failed})
