"""Which predictions may be returned: those that the tree proves right, or that give the fit's own rows their values."""

from collections.abc import Mapping, Sequence

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, InputError
from stanchion.data.layout import variable_of
from stanchion.data.probes import Probe, Rows, rows_of
from stanchion.data.rebinding import NewData
from stanchion.engines.equivalence import output_difference
from stanchion.language.quoting import quoted
from stanchion.language.rows.summaries import Summaries
from stanchion.workflow.predictor import Predictor, at_draws, rejected_draws

CHECKED_DRAWS = 8
# As a share of a variable's spread. A solver of differential equations takes other steps among other rows.
SOLVER_ERROR = 1e-5
WAY_OUT = "Pass it in as data, or declare separate data for the new rows."


class Verification:
    """The checks of one prediction, whose `draws` are (chain, draw, *shape).

    Attributes:
        mismatches: For each variable that failed a numerical check, the fit's value and the one that it got.
        passed: The variables that gave the fit's own rows their values.
    """

    def __init__(self, predictor: Predictor, summaries: Summaries, new: NewData, draws: Mapping[str, Array]) -> None:
        self.predictor, self.summaries, self.values = predictor, summaries, summaries.flow.values
        self.source = summaries.program.source
        self.rows = rows_of(summaries.program, predictor.problem.data, new, summaries.changes)
        self.mismatches: dict[str, str] = {}
        self.passed: set[str] = set()
        self.chosen = _spread_draws(predictor, draws)
        fitted = {part: at_draws(x, self.chosen) for part, x in predictor.run.draws.items() if part in draws}
        fitted = {part: x for part, x in fitted.items() if not self.values[variable_of(part)].is_random}
        for part, values in fitted.items():
            if summaries.is_as_fitted(variable_of(part)):
                self._compare(part, values, at_draws(draws[part], self.chosen))
        checked = summaries.checkable({variable_of(part) for part in draws})
        if checked or summaries.frozen:
            # On the fit's data, the rewritten program must be the fit's. It then supplies what the fit did not keep.
            again = predictor.some_draws(predictor.problem.data.values, self.chosen)
            for part, values in fitted.items():
                self._compare(part, values, again[part])
            for rows in self.rows if checked else ():
                self._check_own_rows(rows, {part: x for part, x in again.items() if variable_of(part) in checked})

    def _check_own_rows(self, rows: Rows, fitted: Mapping[str, Array]) -> None:
        for probes in rows.trials():
            probe, found = self._first_accepted(rows, probes)
            for part, reference in fitted.items():
                name, values = variable_of(part), found[part]
                along = [
                    axis
                    for axis, kind in enumerate(self.values[name].axes, 1)
                    if kind.isupper() and (reference.shape[axis], values.shape[axis]) == (rows.fitted, rows.length)
                ]
                for axis in along:
                    reference, values = np.take(reference, probe.own, axis), np.take(values, probe.places, axis)
                if along:
                    self.passed.add(name)
                    self._compare(part, reference, values, _spread(fitted[part]))

    def _first_accepted(self, rows: Rows, probes: Sequence[Probe]) -> tuple[Probe, dict[str, Array]]:
        reasons = []
        for probe in probes:
            try:
                rows.require_within_bounds(probe)
                return probe, self.predictor.some_draws(probe.values, self.chosen)
            except (InputError, ComputationError) as error:
                reasons.append(error)
        raise InputError(
            "The prediction cannot be checked, because the program does not accept the fit's own rows among the new "
            f"ones. Declare separate data for the new rows. {reasons[0]}"
        )

    def _compare(self, part: str, fitted: Array, found: Array, spread: float | None = None) -> None:
        if fitted.shape == found.shape and fitted.size:
            # Generated quantities may reject some draws for the new rows' sake, or by chance.
            kept = ~(np.isnan(fitted) | np.isnan(found)).reshape(len(found), -1).all(axis=1)
            fitted, found = (fitted[kept], found[kept]) if kept.any() else (fitted, found)
            if np.allclose(fitted, found, 0, SOLVER_ERROR * (_spread(fitted) if spread is None else spread)):
                return
        if difference := output_difference({part: fitted}, {part: found}):
            self.mismatches.setdefault(variable_of(part), difference)

    def fault(self, name: str) -> str | None:
        """Why a variable's prediction cannot be trusted."""
        if place := self.summaries.unsettled(name):
            cause = quoted(self.source, place.span, place.variable.partition("@")[0])
            return f"The program does not show whether {cause} is to be that of the fit's rows or the new. {WAY_OUT}"
        are_in_place = all(rows.are_in_place for rows in self.rows)
        pending = [name]
        for variable in pending:
            if variable in self.mismatches:
                return self._mismatch(variable)
            for doubt in () if variable in self.passed else sorted(self.values[variable].doubts):
                if doubt.variable:
                    pending += [doubt.variable] * (doubt.variable not in pending)
                elif not (doubt.is_order and are_in_place):
                    return (
                        f"Through {quoted(self.source, doubt.span)}, a row's value may depend on its place or "
                        "on the other rows. Keep that value in a variable with no random numbers, so that it can be "
                        "checked, or declare separate data for the new rows."
                    )
        return None

    def _mismatch(self, name: str) -> str:
        pending = [name]
        for variable in pending:
            pending += {doubt.variable for doubt in self.values[variable].doubts} - {"", *pending}
        spans = [doubt.span for variable in pending for doubt in self.values[variable].doubts if not doubt.variable]
        cause = quoted(self.source, max(spans) if spans else self.summaries.program.variables[name].node.span)
        return (
            f"Among them, the fit's own rows do not get the fit's values ({self.mismatches[name]}), because "
            f"{cause} depends on their place or on the other rows. {WAY_OUT}"
        )


def _spread_draws(predictor: Predictor, draws: Mapping[str, Array]) -> Array:
    """A few draws from all over the fit, for which Stan accepted the new data."""
    count = predictor.run.chains * predictor.run.length
    joined = {part: x.reshape(count, *x.shape[2:]) for part, x in draws.items()}
    accepted = np.delete(np.arange(count), rejected_draws(predictor.program, joined))
    return accepted[:: -(-len(accepted) // CHECKED_DRAWS)]


def _spread(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(np.median(np.abs(finite - np.median(finite)))) if finite.size else 0.0
