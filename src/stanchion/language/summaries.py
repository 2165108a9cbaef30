"""Summaries of the data that a fit relied on, such as the mean on which a predictor was centred.

New data would silently change such a summary, and with it the meaning of the fitted parameters. A summary is
anything that mixes rows: a reduction such as `mean(x)`, a function that takes one, a total kept over a loop, an
origin such as `t - t[1]`, or a scale such as `n / N`. Whatever is computed row by row is none.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from stanchion.language.expressions import evaluate
from stanchion.language.program import DATA, GENERATED, MODEL, PARAMETERS, TARGET, Program, is_measured
from stanchion.language.rows import Rows
from stanchion.language.syntax import (
    Control,
    Expression,
    Function,
    Statement,
    bracketed,
    calls,
    spelled,
    split,
    targets,
)

SCALINGS = {
    "mean", "sd", "variance", "min", "max", "quantile", "norm1", "norm2", "rank", "sort_indices_asc",
    "sort_indices_desc", "qr_thin_Q", "qr_thin_R", "qr_Q", "qr_R", "qr", "qr_thin", "svd", "svd_U", "svd_V",
    "singular_values", "columns_dot_self", "crossprod",
}  # fmt: skip
REDUCTIONS = SCALINGS | {"sum", "prod", "dot_self", "dot_product", "log_sum_exp"}
GRIDS = {"linspaced_array", "linspaced_vector", "linspaced_row_vector"}

# An expression, the way in which it summarises, and the keys of what it summarises.
type Found = Iterator[tuple[Expression, str, set[str]]]


class Summary(NamedTuple):
    """`expression` gives its value, and `kind` is shared by those that do the same to the same data."""

    expression: Expression
    kind: tuple[str, frozenset[str]] | None
    statement: Statement


def changed_summaries(
    program: Program, old: Mapping[str, Any], new: Mapping[str, Any], changed: Collection[str], rows: Collection[str]
) -> dict[str, str]:
    """Each variable that holds or uses a changed summary on which the fit relied, with the summary and its place."""
    finder = _Finder(Rows(program, changed, rows))
    statements = [statement for statement in program.statements if statement.block not in (DATA, PARAMETERS)]
    summaries = [summary for statement in statements for summary in finder.summaries(statement)]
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
    def __init__(self, rows: Rows) -> None:
        self.program, self.rows = rows.program, rows
        self.random = self.program.descendants(self.program.names(PARAMETERS))

    def summaries(self, statement: Statement) -> Iterator[Summary]:
        for find in (self._calls, self._products, self._origins, self._scales, self._totals):
            for expression, how, keys in find(statement):
                origins = frozenset(self.program.ancestors(keys) & (self.rows.arrays | self.rows.resized))
                yield Summary(expression, (how, origins) if self.random.isdisjoint(keys) else None, statement)

    def _calls(self, statement: Statement) -> Found:
        for function, inside in calls(statement.tokens):
            arguments, call = split(inside), (function, "(", *inside, ")")
            if function in self.program.functions:
                taken = [arguments[i] for i in _summarised(self.program, function) if i < len(arguments)]
                if keys := {key for argument in taken for key in self.rows.spanned(statement, argument)}:
                    yield call, function, keys
            elif _reduces(function, arguments, REDUCTIONS) and self.rows.spanned(statement, inside):
                yield call, function, self.program.read_by(statement, inside)
            elif function in GRIDS and (counts := self.rows.resized.intersection(arguments[0])):
                yield call, function, counts

    def _products(self, statement: Statement) -> Found:
        """X' * x adds over rows."""
        tokens = statement.tokens
        for token in (token for i, token in enumerate(tokens) if tokens[i + 1 : i + 3] == ("'", "*")):
            if (key := self.program.key(statement, token)) in self.rows.affected and self.rows.axis(key) == 0:
                yield (token, "'", "*", "..."), "product", {key}

    def _origins(self, statement: Statement) -> Found:
        """The first or last row, subtracted from the others or dividing them."""
        tokens = statement.tokens
        left = tokens[: tokens.index("=")] if "=" in tokens and not statement.type else ()
        if left[1:2] == ("[",) and {",", ":", *statement.loop_variables}.isdisjoint(left):
            return  # One row is set from others, as the first and last of a series are.
        for position in (position for position, before in _operands(tokens) if before in ("-", "/", "./")):
            index = self.rows.index(statement, tokens, position)
            if index and len(index) == 1 and (index[0].isdigit() or index[0] in self.rows.counts):
                name = tokens[position]
                yield (name, "[", *bracketed(tokens, position + 1), "]"), "origin", {self.program.key(statement, name)}

    def _scales(self, statement: Statement) -> Found:
        """The number of rows as a divisor, or its middle as in n - (N + 1) / 2.0."""
        tokens = statement.tokens
        for position, before in _operands(tokens):
            is_middle = before == "-" and "/" in tokens[position + 1 : position + 5]
            if tokens[position] in self.rows.resized and (before in ("/", "./") or is_middle):
                yield (tokens[position],), "scale", {tokens[position]}

    def _totals(self, statement: Statement) -> Found:
        """Variables without rows that are computed from rows, and outlive any loop over them."""
        rows, loop = self.rows, self.rows.loop(statement)
        sources = {key for key in self.program.inputs(statement) & rows.affected if rows.axis(key) is not None}
        for key in self.program.assigned(statement) - self.random - {TARGET} if sources else ():
            name = key.partition("@")[0]
            accumulates = loop and ("+=" in statement.tokens or statement.tokens.count(name) > 1)
            is_shared = statement.block not in (MODEL, GENERATED)
            if rows.axis(key) is None and (is_shared or accumulates) and (not loop or self._outlives(key, loop)):
                yield (name,), "total", sources

    def _outlives(self, key: str, loop: Control) -> bool:
        """Whether the value that a loop leaves is read, other than in a loop that sets it afresh for each row."""
        name, statements = key.partition("@")[0], self.program.statements
        resets = [s for s in statements if s.tokens[:2] == (name, "=") and s.tokens.count(name) == 1]
        scratch_in = {loop, *filter(None, map(self.rows.loop, resets))}
        return any(
            key in self.program.inputs(s) for s in statements if s not in resets and scratch_in.isdisjoint(s.controls)
        )


def _operands(tokens: Expression) -> Iterator[tuple[int, str]]:
    """The position of each name outside all indices, and the token before it other than an opening bracket."""
    indexing, before = 0, ""
    for position, token in enumerate(tokens):
        indexing += (token == "[") - (token == "]")
        if token[0].isalpha() and not indexing:
            yield position, before
        before = before if token == "(" else token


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
