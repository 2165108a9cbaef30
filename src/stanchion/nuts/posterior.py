"""The one container beneath a fit, whichever sampler made it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError
from stanchion.core.run import Run
from stanchion.data.labels import Labels
from stanchion.data.problem import Problem
from stanchion.data.selection import select
from stanchion.diagnostics.convergence import Columns, Convergence, ess_mean
from stanchion.diagnostics.diagnosis import Hints, checked_columns
from stanchion.diagnostics.findings import Diagnosis, Finding
from stanchion.diagnostics.mixtures import Strata
from stanchion.language.roles import Roles, roles_of
from stanchion.nuts.hints import hints_of
from stanchion.nuts.history import History
from stanchion.nuts.modes.laplace import Peak
from stanchion.nuts.modes.mode import Mode

# A mode lighter than this, or with fewer draws than this in each chain, is judged only through the whole.
JUDGED_WEIGHT, JUDGED_LENGTH = 0.01, 100


@dataclass(eq=False)
class Posterior(Run):
    """Equally weighted draws, with the problem that they answer and how they were made.

    Attributes:
        problem: None for a Python density.
        modes: Each mode's own run, if the draws were assembled from several.
        peak: The Gaussian at the heaviest of `modes` or, without those, at the survey's maximum if it found one.
        symptoms: What `diagnose` found in the draws, kept because it is slow to find. A copy starts without.
    """

    problem: Problem | None = None
    hints: Hints = field(default_factory=Hints)
    history: History = field(default_factory=History)
    modes: Sequence[Mode] = ()
    peak: Peak | None = None
    symptoms: Diagnosis | None = field(default=None, init=False)

    @classmethod
    def of(cls, run: Run, problem: Problem | None = None, **others: Any) -> "Posterior":
        if problem:
            others |= {"problem": problem, "hints": hints_of(problem.as_sampled())}
        posterior = cls(**{own.name: getattr(run, own.name) for own in fields(Run)}, **others)
        # The notes are saved with a fit, so they carry the reason to the diagnosis of a loaded one.
        reasons = [each.generation_failure for each in posterior.runs if each.generation_failure]
        if reasons and (note := Finding("nan", None, reasons[0], "")) not in posterior.history.notes:
            posterior.history.notes += (note,)
        return posterior

    @property
    def labels(self) -> Labels:
        return self.problem.data.labels if self.problem else Labels()

    @property
    def roles(self) -> Roles:
        return roles_of(self.problem.program) if self.problem else Roles([], {})

    def require_kept(self, names: Iterable[str]) -> None:
        """Refuse if the program generates such variables, but the draws hold none of them."""
        if (names := list(names)) and self.draws.keys().isdisjoint(names):
            omitted = self.problem and not set(names).isdisjoint(self.problem.omitted)
            cause = "it was omitted" if omitted else "Metropolis draws only the parameters"
            raise InputError(f"This fit lacks {names[0]}, because {cause}. Use model.sample, and keep it.")

    def as_declared(self) -> "Posterior":
        """With the variables in the order of their declarations, less those omitted."""
        assert self.problem
        if (names := self.problem.in_declared_order(self.draws)) == list(self.draws):
            return self
        return replace(self.keeping(names), modes=[replace(mode, run=mode.run.keeping(names)) for mode in self.modes])

    @property
    def runs(self) -> list[Run]:
        """The runs that were actually sampled: one for each of `peaks`."""
        return [mode.run for mode in self.modes] or [self]

    @property
    def peaks(self) -> list[Peak | None]:
        return [mode.peak for mode in self.modes] or [self.peak]

    @cached_property
    def judged_runs(self) -> list[Run]:
        """The draws of each mode that has enough of them for R-hat."""
        runs = [mode.restricted for mode in self.modes if mode.weight >= JUDGED_WEIGHT and mode.inside.any()]
        return [run for run in runs if run.length >= min(JUDGED_LENGTH, self.length)] or runs[:1]

    @cached_property
    def strata(self) -> Strata | None:
        if not self.modes:
            return None
        weights, errors = np.array([(mode.weight, mode.relative_error) for mode in self.modes]).T
        return Strata(self.stats["mode"] - 1, weights, errors)

    @cached_property
    def columns(self) -> Columns:
        """The elements that the diagnosis checks."""
        return checked_columns(self, self.hints)

    @cached_property
    def convergence(self) -> Convergence:
        return self.convergence_of(self.columns)

    def convergence_of(self, columns: Columns) -> Convergence:
        """With several modes, R-hat is the worst within any one of them."""
        if not self.strata:
            return columns.convergence
        r_hat = np.full(columns.values.shape[2], np.nan)
        for run in self.judged_runs:
            r_hat = np.fmax(r_hat, Columns(select(run.draws, self.labels, columns.spans)).convergence.r_hat)
        return Convergence(r_hat, *self.strata.ess_bulk_and_tail(columns.values))

    def ess_mean(self, values: Array) -> Array:
        """The ESS for the mean of any (chain, draw, ...) function of the draws, the weights' error included."""
        return self.strata.ess_mean(values) if self.strata else ess_mean(values)

    @property
    def smallest_ess(self) -> float:
        """NaN if no column has one."""
        return float(np.fmin.reduce(np.concatenate([self.convergence.ess_bulk, self.convergence.ess_tail, [np.nan]])))
