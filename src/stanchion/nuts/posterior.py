"""All that sampling leaves behind, and how far it can be trusted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.run import Run
from stanchion.diagnostics import mixing
from stanchion.diagnostics.columns import Columns
from stanchion.diagnostics.convergence import Convergence, convergence, ess_mean
from stanchion.diagnostics.diagnosis import Context, checked_columns, diagnose
from stanchion.diagnostics.findings import Diagnosis, Finding, ranked
from stanchion.diagnostics.mixtures import Strata
from stanchion.nuts.modes.label_switching import mirror_images
from stanchion.nuts.modes.peaks import Peak
from stanchion.nuts.modes.weights import Mode

# A mode lighter than this, or with fewer draws than this in each chain, is judged only through the whole.
JUDGED_WEIGHT, JUDGED_LENGTH = 0.01, 100


@dataclass(frozen=True, eq=False)
class Result:
    """The draws, and their history.

    Attributes:
        modes: Each mode's own run, if `run` was assembled from several.
        peak: The survey's heaviest maximum, and `locations` the parameters at each mode, heaviest first.
        search: How wide the survey was, or None if there was none.
        evidence: What was seen on the way that these draws do not show.
        non_centred: Effects that were sampled in units of their scale.
        unused_chain: The first chain number whose random stream is still fresh.
    """

    run: Run
    context: Context = field(default_factory=Context)
    modes: Sequence[Mode] = ()
    peak: Peak | None = None
    locations: Sequence[Mapping[str, Array]] = ()
    search: Mapping[str, Any] | None = None
    repairs: tuple[str, ...] = ()
    evidence: Diagnosis = field(default_factory=Diagnosis)
    non_centred: tuple[str, ...] = ()
    unused_chain: int = 1

    @property
    def runs(self) -> list[Run]:
        """The runs that were actually sampled."""
        return [mode.run for mode in self.modes] or [self.run]

    @cached_property
    def strata(self) -> Strata | None:
        if not self.modes:
            return None
        weights, errors = np.array([(mode.weight, mode.relative_error) for mode in self.modes]).T
        return Strata(self.run.stats["mode"] - 1, weights, errors)

    @cached_property
    def columns(self) -> Columns:
        return checked_columns(self.run, self.context)

    def ess_mean(self, values: Array) -> Array:
        """The ESS for the mean of any (chain, draw, ...) function of the draws, the weights' error included."""
        return self.strata.ess_mean(values) if self.strata else ess_mean(values)

    def convergence(self, columns: Columns) -> Convergence:
        """With several modes, R-hat is the worst within any one of them."""
        if not self.strata:
            return columns.convergence
        r_hat = np.full(columns.values.shape[2], np.nan)
        for run in self._judged:
            r_hat = np.fmax(r_hat, convergence(Columns({n: run.draws[n] for n in columns.spans}).values).r_hat)
        return Convergence(r_hat, *self.strata.ess_bulk_and_tail(columns.values))

    @cached_property
    def measured(self) -> Convergence:
        return self.convergence(self.columns)

    @property
    def smallest_ess(self) -> float:
        """NaN if no column has one."""
        return float(np.fmin.reduce(np.concatenate([self.measured.ess_bulk, self.measured.ess_tail, [np.nan]])))

    @cached_property
    def _judged(self) -> list[Run]:
        runs = [mode.restricted for mode in self.modes if mode.weight >= JUDGED_WEIGHT and mode.inside.any()]
        return [run for run in runs if run.length >= min(JUDGED_LENGTH, self.run.length)] or runs[:1]

    @property
    def _undrawn(self) -> tuple[Finding, ...]:
        weight = sum(mode.weight for row, mode in enumerate(self.modes, 1) if row not in self.run.stats["mode"])
        evidence = f"Modes of weight {weight:.1g} are too light for one draw, so means and their errors leave them out."
        return (Finding("missed_modes", None, evidence, "See fit.modes, and extend the fit."),) if weight else ()

    @cached_property
    def diagnosis(self) -> Diagnosis:
        if self.modes:
            parts = [diagnose(run, checked_columns(run, self.context), self.context, 0) for run in self._judged]
            whole = Diagnosis(tuple(mixing.slow_mixing(self.columns, self.measured)), self._undrawn)
            parts += [whole, mirror_images([mode for mode in self.modes if mode.inside.any()])]
        else:
            parts = [diagnose(self.run, self.columns, self.context)]
        parts.append(self.evidence)
        return Diagnosis(
            ranked(f for part in parts for f in part.findings),
            ranked(n for part in parts for n in part.notes),
        )

    def with_findings(self, *findings: Finding) -> "Result":
        return self.updated(evidence=Diagnosis(self.evidence.findings + findings, self.evidence.notes))

    def updated(self, **changes: Any) -> "Result":
        """Change the history alone, keeping what has been measured on the draws."""
        result = replace(self, **changes)
        result.__dict__.update({key: vars(self)[key] for key in ("columns", "measured") if key in vars(self)})
        return result
