"""Summaries of the data that a fit relied on, such as the mean on which a predictor was centred.

New data would silently change such a summary, and with it the meaning of the fitted parameters. A summary is
anything that mixes rows: a reduction such as `mean(x)`, a function that takes one, a total kept over a loop, an
origin such as `t - t[1]`, or a scale such as `n / N`. Whatever is computed row by row is none.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from stanchion.program.expressions import evaluate
from stanchion.program.program import (
    DATA,
    GENERATED,
    MODEL,
    PARAMETERS,
    TARGET,
    Program,
    is_measured,
)
from stanchion.program.syntax import Control, Expression, Function, Statement, bracketed, calls, spelled, split, targets

SCALINGS = {
    "mean", "sd", "variance", "min", "max", "quantile", "norm1", "norm2", "rank", "sort_indices_asc",
    "sort_indices_desc", "qr_thin_Q", "qr_thin_R", "qr_Q", "qr_R", "qr", "qr_thin", "svd", "svd_U", "svd_V",
    "singular_values", "columns_dot_self", "crossprod",
}  # fmt: skip
REDUCTIONS = SCALINGS | {"sum", "prod", "dot_self", "dot_product", "log_sum_exp"}
WINDOWS = {"row", "segment", "head", "tail", "block", "sub_row", "sub_col"}


class Summary(NamedTuple):
    """`expression` gives its value, and `kind` is shared by those that do the same to the same data."""

    expression: Expression
    kind: tuple[str, frozenset[str]] | None
    statement: Statement


def changed_summaries(
    program: Program, old: Mapping[str, Any], new: Mapping[str, Any], changed: Collection[str], rows: Collection[str]
) -> dict[str, str]:
    """Each variable that holds or uses a changed summary on which the fit relied, with the summary and its place."""
    finder = _Finder(program, changed, rows)
    summaries = [summary for statement in program.statements for summary in finder.summaries(statement)]
    fitted = [s for s in summaries if program.assigned(s.statement) & program.fitted]
    # Generated quantities cannot see the model's own variables, so they work the same summary out again.
    repeatable = {s.kind for s in fitted if s.kind and not _is_prior(program, s.statement)}
    repeated = [s for s in summaries if s.statement.block == GENERATED and s.kind in repeatable]
    before, after = program.constants(old), program.constants(new)
    return {
        key: f"{spelled(expression)} ({program.source.place(statement.line)})"
        for expression, _, statement in reversed(fitted + repeated)
        if _differ(evaluate(expression, before), evaluate(expression, after))
        for key in program.assigned(statement) - {TARGET}
    }


def _differ(was: Any, now: Any) -> bool:
    return was is None or now is None or np.shape(was) != np.shape(now) or not np.allclose(was, now, 1e-12, 0)


def _is_prior(program: Program, statement: Statement) -> bool:
    lefts = [left for left, _, _, found in program.distributed if found is statement]
    return any(
        len(left) == 1 and program.is_in(left[0], PARAMETERS) and not program.types[left[0]].sizes for left in lefts
    )


class _Finder:
    def __init__(self, program: Program, changed: Collection[str], rows: Collection[str]) -> None:
        self.program = program
        self.arrays = {name for name in changed if program.types[name].sizes}
        # Where parameters have every size of a variable, its rows are still along the first.
        sizes = [[spelled(size) for size in program.types[name].sizes] for name in self.arrays]
        self.literal_rows = {*rows, *(own[0] for own in sizes if set(own).isdisjoint(rows))}
        self.counts = {token for size in self.literal_rows for token in size.split() if program.is_in(token, DATA)}
        self.resized = self.counts.intersection(changed)
        self.affected = program.descendants(self.arrays)
        self.random = program.descendants(program.names(PARAMETERS))

    def _counts_rows(self, statement: Statement | None, size: Expression) -> bool:
        keys = {self.program.key(statement, token) if statement else token for token in size}
        measures_rows = any(
            is_measured(size, i) and size[i - 2] != "cols" and size[i] in self.affected for i in range(len(size))
        )
        derived = (key for key in keys if key in self.program.types and not self.program.types[key].sizes)
        return spelled(size) in self.literal_rows or measures_rows or any(map(self._is_count, derived))

    def _is_count(self, key: str) -> bool:
        """Whether an integer is the number of rows, or is worked out from it alone."""
        origins = self.program.ancestors([key])
        return bool(origins & self.counts) and origins.isdisjoint(self.arrays)

    def _row_axis(self, key: str) -> int | None:
        sizes = self.program.types[key].sizes if key in self.program.types else ()
        return next((axis for axis, size in enumerate(sizes) if self._counts_rows(None, size)), None)

    def _row_loop(self, statement: Statement) -> Control | None:
        for control in (control for control in statement.controls if control.is_loop):
            ends = split(control.header[2:], ":") if control.keyword == "for" else [control.header]
            over_values = len(ends) == 1 and self.program.read_by(statement, ends[0]) & self.affected
            if over_values or any(self._counts_rows(statement, end) for end in ends):
                return control
        return None

    def _row_index(self, statement: Statement, tokens: Expression, position: int) -> Expression | None:
        """The index into the rows of the changed values at this position: (":",) for all, None for no such values."""
        key = self.program.key(statement, tokens[position])
        if key not in self.affected or (axis := self._row_axis(key)) is None or is_measured(tokens, position):
            return None
        if position > 1 and tokens[position - 2] in WINDOWS and tokens[position - 1] == "(":
            return tuple(token for part in split(bracketed(tokens, position - 1))[1:] for token in part)
        indices = split(bracketed(tokens, position + 1)) if tokens[position + 1 : position + 2] == ("[",) else []
        return (indices[axis] if axis < len(indices) else ()) or (":",)

    def _spanned(self, statement: Statement, tokens: Expression) -> set[str]:
        """The changed values of which these tokens take many rows, other than a window that moves with a loop."""
        found = set()
        for position, token in enumerate(tokens):
            index = self._row_index(statement, tokens, position) if token[0].isalpha() else None
            if (
                index
                and statement.loop_variables.isdisjoint(index)
                and (":" in index or tokens[position - 2] in WINDOWS)
            ):
                found.add(self.program.key(statement, token))
        return found

    def _summary(self, statement: Statement, expression: Expression, how: str, keys: set[str]) -> Summary:
        origins = frozenset(self.program.ancestors(keys) & (self.arrays | self.resized))
        return Summary(expression, (how, origins) if self.random.isdisjoint(keys) else None, statement)

    def summaries(self, statement: Statement) -> Iterator[Summary]:
        if statement.block not in (DATA, PARAMETERS):
            yield from self._calls(statement)
            yield from self._products(statement)
            yield from self._origins_and_scales(statement)
            yield from self._totals(statement)

    def _calls(self, statement: Statement) -> Iterator[Summary]:
        for function, inside in calls(statement.tokens):
            arguments, call = split(inside), (function, "(", *inside, ")")
            if function in self.program.functions:
                taken = [arguments[i] for i in _summarised(self.program, function) if i < len(arguments)]
                if keys := {key for argument in taken for key in self._spanned(statement, argument)}:
                    yield self._summary(statement, call, function, keys)
            elif _reduces(function, arguments, REDUCTIONS) and self._spanned(statement, inside):
                yield self._summary(statement, call, function, self.program.read_by(statement, inside))

    def _products(self, statement: Statement) -> Iterator[Summary]:
        """X' * x adds over rows."""
        tokens = statement.tokens
        for position, token in enumerate(tokens):
            key = self.program.key(statement, token) if tokens[position + 1 : position + 3] == ("'", "*") else None
            if key in self.affected and self._row_axis(key) == 0:
                yield self._summary(statement, (token, "'", "*", "..."), "product", {key})

    def _origins_and_scales(self, statement: Statement) -> Iterator[Summary]:
        tokens, indexing = statement.tokens, 0
        left = tokens[: tokens.index("=")] if "=" in tokens and not statement.type else ()
        if left[1:2] == ("[",) and statement.loop_variables.isdisjoint(left) and ":" not in left and "," not in left:
            return  # One row is set from others, as the first and last of a series are.
        for position, token in enumerate(tokens):
            indexing += (token == "[") - (token == "]")
            before = next((t for t in reversed(tokens[max(0, position - 3) : position]) if t != "("), "")
            if indexing or before not in ("-", "/", "./") or not token[0].isalpha():
                continue
            index = self._row_index(statement, tokens, position)
            if index and len(index) == 1 and (index[0].isdigit() or index[0] in self.counts):
                inside = bracketed(tokens, position + 1)
                yield self._summary(
                    statement, (token, "[", *inside, "]"), "origin", {self.program.key(statement, token)}
                )
            elif token in self.resized and before != "-":
                yield self._summary(statement, (token,), "scale", {token})

    def _totals(self, statement: Statement) -> Iterator[Summary]:
        """Variables without rows that are computed from rows, and outlive any loop over them."""
        program = self.program
        sources = {key for key in program.inputs(statement) & self.affected if self._row_axis(key) is not None}
        loop = self._row_loop(statement)
        for key in program.assigned(statement) - self.random - {TARGET} if sources else ():
            if self._row_axis(key) is not None or (loop and not self._is_read_outside(key, loop)):
                continue
            accumulates = "+=" in statement.tokens or statement.tokens.count(key.partition("@")[0]) > 1
            if statement.block not in (MODEL, GENERATED) or (loop and accumulates):
                yield self._summary(statement, (key.partition("@")[0],), "total", sources)

    def _is_read_outside(self, key: str, loop: Control) -> bool:
        program = self.program
        others = (s for s in program.statements if loop not in s.controls and key in program.inputs(s))
        return any(
            s.tokens[:2] != (key.partition("@")[0], "=") or s.tokens.count(s.tokens[0]) > 1
            for s in others
            if self._row_loop(s) is None or not self._is_reset_in(key, s)
        )

    def _is_reset_in(self, key: str, reader: Statement) -> bool:
        """Whether the loop around a statement gives the variable a fresh value for each row."""
        loop, name = self._row_loop(reader), key.partition("@")[0]
        return any(
            loop in s.controls and s.tokens[:2] == (name, "=") and s.tokens.count(name) == 1
            for s in self.program.statements
        )


def _reduces(function: str, arguments: list[Expression], among: Collection[str]) -> bool:
    return function in among and (len(arguments) == 1 or function not in ("min", "max", "log_sum_exp"))


def _summarised(program: Program, name: str, callers: tuple[str, ...] = ()) -> set[int]:
    """The positions of the arguments that a user's function, such as `standardise`, summarises."""
    if name in callers:
        return set()
    return {
        position
        for function in program.functions[name]
        for position, parameter in enumerate(function.parameters)
        if _summarises(program, function, parameter, (*callers, name))
    }


def _summarises(program: Program, function: Function, parameter: str, callers: tuple[str, ...]) -> bool:
    derived = {parameter}
    divided = {a for s in function.statements for a, b in zip(s.tokens, s.tokens[1:], strict=False) if b in ("/", "/=")}
    for statement in function.statements:
        tokens = statement.tokens
        for called, inside in calls(tokens):
            arguments = split(inside)
            if called in program.functions:
                arguments = [arguments[i] for i in _summarised(program, called, callers) if i < len(arguments)]
            elif not _reduces(called, arguments, REDUCTIONS if "/" in tokens else SCALINGS):
                continue
            if any(_takes_whole(argument, derived) for argument in arguments):
                return True
        if tokens[1:2] == ("+=",) and parameter in tokens and (tokens[0] in divided or "/" in tokens[2:]):
            return bool(statement.controls) and derived.issuperset(set(tokens) & set(function.parameters))
        if _takes_whole(tokens, derived) and set(tokens) & set(function.parameters) <= derived:
            derived |= {name for name, value in statement.declared.items() if value}
            derived |= set(targets(tokens)) if "=" in tokens and not statement.type else set()
    return False


def _takes_whole(tokens: Expression, names: set[str]) -> bool:
    """Whether one of the variables appears with all its rows."""
    return any(
        token in names
        and not is_measured(tokens, position)
        and tokens[position - 2 : position] != ("row", "(")
        and (tokens[position + 1 : position + 2] != ("[",) or tokens[position + 2 : position + 3] in ((":",), (",",)))
        for position, token in enumerate(tokens)
    )
