"""Which summaries of the rows keep the fit's values when the rows are new.

The fit's: all that the posterior relied on, any of the data that goes into a value for each row, and any that
generated quantities work out again. The new rows': the others, such as `mean(y_rep)`, which are what is predicted.
Where the program does not show which is meant, a summary is ambiguous.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import product
from typing import NamedTuple

from stanchion.language.program import DATA, GENERATED, PARAMETERS, TRANSFORMED_PARAMETERS, Program
from stanchion.language.rows.axes import has_rows
from stanchion.language.rows.changes import Changes
from stanchion.language.rows.statements import trace_rows
from stanchion.language.rows.values import COUNT, DRAWN_AFRESH, LEFT_BY_LOOP, ONE_ROW, TOTAL, Place, Value


class Signature(NamedTuple):
    """What a summary does to which data, which is the same wherever it is written."""

    operation: str
    origins: frozenset[str] = frozenset()
    steps: frozenset[str] = frozenset()


COUNTING = Signature(COUNT)
# These grow with the number of rows, so one over the fit's rows is no match for one over the new.
TOTALS = {"sum", "dot_product", "*", "log_sum_exp", "softmax", "log_softmax", TOTAL}


class Summaries:
    """The summaries in a program that the `changes` would alter, as `frozen`, `ambiguous`, or neither."""

    def __init__(self, program: Program, changes: Changes) -> None:
        self.program, self.changes, self.flow = program, changes, trace_rows(program, changes)
        self._all = self.flow.summaries
        self._parameters = set(program.names(PARAMETERS))
        self._varying = self._parameters | {DRAWN_AFRESH} | (changes.settings - program.fitted)
        outputs = [self.flow.values[name] for name in program.names(TRANSFORMED_PARAMETERS, GENERATED)]
        used = self._known(self.flow.declared, *outputs)
        self._in_estimates = self._known(*(value for value in outputs if value.origins & self._parameters))
        row_wise = [
            value for name, value in self.flow.values.items() if name in program.variables and has_rows(value.axes)
        ]
        self._applied = {place for value in row_wise for place in value.applied}
        self._summed = {place for value in outputs if not has_rows(value.axes) for place in value.applied}
        self._in_rows = self._known(*(value for value in outputs if has_rows(value.axes)))
        self.frozen: set[Place] = set()
        self.ambiguous: set[Place] = set()
        # A number of rows follows the summaries that it is combined with, so those are settled first.
        for place in sorted(used, key=lambda place: self._all[place].operation == COUNT):
            is_the_fits = self._is_the_fits(place)
            if is_the_fits is None or (is_the_fits and self._all[place].operation == LEFT_BY_LOOP):
                self.ambiguous.add(place)
            elif is_the_fits:
                self.frozen.add(place)

    def _known(self, *values: Value) -> set[Place]:
        return {place for value in values for place in value.summaries if place in self._all}

    def _is_of_data(self, place: Place) -> bool:
        return self._all[place].origins.isdisjoint(self._varying)

    def _companions(self, place: Place) -> list[Place]:
        found = self.flow.companions.get(place, ())
        return [other for other in found if other in self._all and self._all[other].operation != COUNT]

    def _signatures(self, place: Place) -> set[Signature]:
        parts = [self._all[part] for part in (place, *self._all[place].within) if part in self._all]
        return {
            COUNTING if s.operation == COUNT else Signature(s.operation + s.row, s.origins - {COUNT}, s.steps)
            for s in parts
        }

    def _is_total(self, place: Place) -> bool:
        """Not one that is divided by the number of rows."""
        found = self.flow.companions.get(place, set()) & self._all.keys()
        return self._all[place].operation in TOTALS and all(self._all[other].operation != COUNT for other in found)

    @cached_property
    def _scalings(self) -> set[Place]:
        """Those that the posterior applied to its rows."""
        return self._known(self.flow.posterior) & self.flow.posterior.applied

    @cached_property
    def _relied_on(self) -> set[Signature]:
        return {signature for place in self._scalings for signature in self._signatures(place)}

    def _is_the_fits(self, place: Place) -> bool | None:
        """None if it could be either."""
        summary = self._all[place]
        if DRAWN_AFRESH in summary.origins:
            return False
        if place in self.flow.declared.summaries:
            return True
        if summary.operation == COUNT:
            return place in self._scalings or self._is_the_fits_count(place)
        is_repeated = not self._signatures(place).isdisjoint(self._relied_on - {COUNTING})
        if not summary.is_of_rows:  # `mean(q)` may be a centre, and `sum(q)` a dose.
            return None if is_repeated else False
        is_similar = any(
            (ours.operation, ours.origins) == (theirs.operation, theirs.origins)
            for ours, theirs in product(self._signatures(place), self._relied_on - {COUNTING})
        )
        if not self._is_of_data(place):
            if is_repeated:  # Shares that added up to 1 in the fit may be meant to do so again.
                return None if self._is_total(place) else True
            return None if is_similar else False
        if place in self._scalings or self._was_fitted(place):
            return True
        is_related = any(s.origins & summary.origins and s.origins.isdisjoint(self._varying) for s in self._relied_on)
        if place in self._applied:
            return is_related or self._scales_as_in_the_fit(place)
        # In `mean(y_rep) > mean(y)` the new y is meant, and in `mean(z_rep) * sd(y)` the fit's.
        if any(not self._is_of_data(other) and not self._is_the_fits(other) for other in self._companions(place)):
            return None if is_similar else False
        if is_repeated:
            return True
        # `sum(x) / N` may stand for the fit's `mean(x)`, or be about the new rows. A last row starts a forecast.
        return None if is_related and place in self._in_estimates and summary.operation != ONE_ROW else False

    def _scales_as_in_the_fit(self, place: Place) -> bool | None:
        """For one that the posterior had no use for. Weights `w / sum(w)` must suit the rows that they average."""
        if place not in self._summed or not self._parameters:
            return True
        return None if place in self._in_rows else False

    def _was_fitted(self, place: Place) -> bool:
        return place in self.flow.posterior.summaries and place not in self.flow.observed

    def _is_the_fits_count(self, place: Place) -> bool | None:
        companions = self._companions(place)
        if any(other not in self.frozen for other in companions):
            return False
        if self._was_fitted(place):
            return True
        counts = [other for other in self._scalings if COUNTING in self._signatures(other)]
        if place in self._applied:
            return bool(companions or counts) or self._scales_as_in_the_fit(place)
        if companions:
            return True if counts else None
        scales_rows = any(self._all[other].operation == COUNT and not self._companions(other) for other in counts)
        return None if scales_rows else False

    def unsettled(self, name: str) -> Place | None:
        """An ambiguous summary that a variable depends on or, if it has rows, one that is over the new rows."""
        value = self.flow.values[name]
        places = self._known(value) & self.ambiguous
        live = {place for place in self._known(value) - self.frozen if self._all[place].is_of_rows}
        if has_rows(value.axes):
            places |= {place for place in live & value.applied if self._all[place].operation not in (ONE_ROW, COUNT)}
        # In `dot_product(w, mu) / W`, a total that the fit relied on would be set against one of the new rows.
        totals = {place for place in live if self._all[place].operation in TOTALS}
        kept = filter(self._is_total, self._known(value) & self.frozen)
        places |= {place for place in kept if totals.intersection(self._companions(place))}
        return min(places, default=None)

    def is_as_fitted(self, name: str) -> bool:
        """Whether the new data leave a variable as it was, once the frozen summaries keep their values."""
        value = self.flow.values[name]
        return not value.is_new and value.summaries <= self.frozen

    def checkable(self, names: Iterable[str]) -> set[str]:
        """The variables, among these and those they rest on, whose rows can be compared with the fit's."""
        values, found = self.flow.values, list(names)
        for name in found:
            if not values[name].is_checkable:
                found += {doubt.variable for doubt in values[name].doubts} - {"", *found}
        return {name for name in found if values[name].is_checkable and not self.program.is_in(name, DATA)}
