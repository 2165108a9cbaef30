"""Metropolis and quadrature on any density, within the budget."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanchion.checking.budget import Budget, exploration, least_evaluations
from stanchion.checking.densities import unconstrained
from stanchion.checking.methods import Evidence, UnavailableError, laws, sampled, sound
from stanchion.core.arrays import Array
from stanchion.core.density import Density
from stanchion.core.errors import LimitError
from stanchion.core.monitor import Monitor
from stanchion.core.run import Run
from stanchion.core.settings import KernelSettings, MetropolisSettings
from stanchion.diagnostics.convergence import Columns
from stanchion.diagnostics.diagnosis import Hints
from stanchion.nuts.posterior import Posterior
from stanchion.samplers import sample_reference
from stanchion.samplers.meter import DeadlineError, Meter

METROPOLIS, QUADRATURE, EXACT, HANDWRITTEN = "Metropolis", "quadrature", "exact", "your density"
# The effective sample size that Metropolis aims at, with little room in the budget and with plenty.
ESS_RANGE = (6000, 10_000)
COMPARED_POINTS = 24
MOST_HINTS = 16
# The usual cost of quadrature in one and two dimensions.
QUADRATURE_EVALUATIONS = {1: 15_000, 2: 90_000}
# The least with which Metropolis has been seen to converge, for each squared dimension.
EVALUATIONS_PER_SQUARE = 8


@dataclass(frozen=True, eq=False)
class Subject:
    """A density with what its methods need.

    Attributes:
        cost: A guess at the microseconds of one evaluation.
        magnitudes: Sizes at which modes might lie.
        unconstrain: Maps values of the parameters to a point.
    """

    density: Density
    cost: float
    magnitudes: Sequence[float]
    unconstrain: Callable[[Mapping[str, Any]], Array]


@dataclass(frozen=True, eq=False)
class References:
    """Runs methods for the check of `posterior`, and adds what they find to `evidence`."""

    posterior: Posterior
    evidence: Evidence
    budget: Budget
    seed: int
    monitor: Monitor

    @property
    def parameters(self) -> dict[str, Array]:
        run = self.posterior
        return {name: run.draws[name] for name in run.parameters}

    def stream(self, name: str) -> int:
        """A seed of its own for each method."""
        return int(np.random.SeedSequence([self.seed, *name.encode()]).generate_state(1)[0])

    def points(self, subject: Subject) -> Array:
        """Draws from all over the fit, on the subject's scale."""
        run = self.posterior
        rows = np.linspace(0, run.chains * run.length - 1, COMPARED_POINTS).astype(int)
        rows = np.unique(np.r_[rows, self.mode_rows()])
        return unconstrained(subject.unconstrain, self.parameters, rows, subject.density.dim)

    def hints(self, subject: Subject) -> Array:
        """A draw from each of the fit's modes, so that no method disagrees by missing what the fit has found."""
        return unconstrained(subject.unconstrain, self.parameters, self.mode_rows(), subject.density.dim)

    def mode_rows(self) -> Array:
        run = self.posterior
        if "mode" in run.stats:
            return np.unique(run.stats["mode"], return_index=True)[1][:MOST_HINTS]
        rows = [run.chains * run.length - 1]
        if isinstance(run.settings, MetropolisSettings) and (peaks := min(run.settings.peaks, MOST_HINTS)) > 1:
            draws = Columns(self.parameters).pooled
            draws = draws / np.maximum(draws.std(axis=0), np.finfo(float).tiny)
            distance = np.full(len(draws), np.inf)
            while len(rows) < peaks:  # Each is the draw farthest from those before.
                distance = np.minimum(distance, np.linalg.norm(draws - draws[rows[-1]], axis=1))
                rows.append(int(distance.argmax()))
        return np.array(rows)

    def metropolis(self, name: str, subject: Subject, share: float = 0.9) -> None:
        """`share` is the part of the time left that it may take."""
        dim = subject.density.dim
        affordable = self.budget.evaluations(subject.cost, dim)
        if (needed := EVALUATIONS_PER_SQUARE * dim**2) > max(affordable, least_evaluations(dim)):
            raise UnavailableError(
                f"{dim:,} parameters need at least {needed:,} evaluations, and a budget of {self.budget.seconds:g} s "
                f"allows about {affordable:,}."
            )
        self.monitor.stage(f"Checking with {name}")
        extra = exploration(affordable)
        run = sample_reference(
            subject.density,
            seed=self.stream(name),
            magnitudes=subject.magnitudes,
            ess=float(np.clip(affordable / 20, *ESS_RANGE)),
            evaluations=max(affordable - extra, least_evaluations(dim)),
            exploration=extra,
            starts=self.hints(subject),
            deadline=self.budget.deadline(share),
        )
        self.add(name, run)

    def add(self, name: str, run: Run) -> None:
        labels = self.posterior.labels
        self.evidence.methods[name] = sound(Posterior.of(run, hints=Hints(labels.element_names)), labels)
        if isinstance(run.settings, KernelSettings) and run.settings.stopped == "deadline":
            self.evidence.notes.append(f"The time limit cut the run of {name} short, so it may differ next time.")

    def quadrature(self, subject: Subject) -> None:
        if (dim := subject.density.dim) not in QUADRATURE_EVALUATIONS:
            raise UnavailableError(f"It needs one or two parameters, and there are {dim:,}.")
        affordable = self.budget.evaluations(subject.cost, 0)
        if affordable < QUADRATURE_EVALUATIONS[dim] / 2:
            raise UnavailableError(
                f"It needs about {QUADRATURE_EVALUATIONS[dim]:,} evaluations, and a budget of "
                f"{self.budget.seconds:g} s allows about {affordable:,}."
            )
        from stanchion.exact.quadrature import quadrature

        self.monitor.stage("Checking with quadrature")
        own = sampled(self.posterior, self.parameters, self.posterior.labels)
        try:
            integral = quadrature(
                Meter(subject.density, self.budget.deadline(0.4)),
                hints=np.clip(self.points(subject)[::6].tolist() + self.hints(subject).tolist(), -1e99, 1e99),
                magnitudes=subject.magnitudes,
                max_evaluations=3 * affordable,
            )
            marginals = {name: integral.marginals[name] for name in self.parameters if self.parameters[name].size}
            self.evidence.methods[QUADRATURE] = laws(self.posterior, marginals, (n for n in own if own[n].constant))
        except DeadlineError:
            raise LimitError("It ran out of time.") from None
