"""Summaries of the data that a fit relied on, such as the mean on which a predictor was centred.

New data would silently change such a summary, and with it the meaning of the fitted parameters. A summary is
anything that mixes rows: a reduction such as `mean(x)`, a function that takes one, a total kept over a loop, an
origin such as `t - t[1]`, or a scale such as `n / N`. Whatever is computed row by row is none.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from stanchion.language import tree
from stanchion.language.dependencies import TARGET, SimpleStatement, identifiers_of
from stanchion.language.evaluation import evaluate
from stanchion.language.printer import printed
from stanchion.language.program import DATA, GENERATED, MODEL, PARAMETERS, Function, Program
from stanchion.language.queries import identifiers, is_whole_number, last_operand, left_edge, outside_brackets, uses
from stanchion.language.rows import ChangedRows
from stanchion.language.tree import Expression, Name, find

SCALINGS = {
    "mean", "sd", "variance", "min", "max", "quantile", "norm1", "norm2", "rank", "sort_indices_asc",
    "sort_indices_desc", "qr_thin_Q", "qr_thin_R", "qr_Q", "qr_R", "qr", "qr_thin", "svd", "svd_U", "svd_V",
    "singular_values", "columns_dot_self", "crossprod",
}  # fmt: skip
REDUCTIONS = SCALINGS | {"sum", "prod", "dot_self", "dot_product", "log_sum_exp"}
GRIDS = {"linspaced_array", "linspaced_vector", "linspaced_row_vector"}

# An expression, the way in which it summarises, and the keys of what it summarises.
type Found = Iterator[tuple[Expression, str, set[str]]]


class DataSummary(NamedTuple):
    """`expression` gives its value, and `kind` is shared by those that do the same to the same data."""

    expression: Expression
    kind: tuple[str, frozenset[str]] | None
    statement: SimpleStatement


def changed_summaries(
    program: Program, old: Mapping[str, Any], new: Mapping[str, Any], changed: Collection[str], rows: Collection[str]
) -> dict[str, str]:
    """Each variable that holds or uses a changed summary on which the fit relied, with the summary and its place."""
    finder = _SummaryFinder(ChangedRows(program, changed, rows))
    statements = [statement for statement in program.statements if statement.block not in (DATA, PARAMETERS)]
    summaries = [summary for statement in statements for summary in finder.summaries(statement)]
    fitted = [s for s in summaries if s.statement.assigned & program.fitted]
    # Generated quantities cannot see the model's own variables, so they work the same summary out again.
    repeatable = {s.kind for s in fitted if s.kind and not _is_prior(program, s.statement)}
    repeated = [s for s in summaries if s.statement.block == GENERATED and s.kind in repeatable]
    before, after = program.constants(old), program.constants(new)
    return {
        key: f"{printed(expression)} ({program.source.place(statement.line)})"
        for expression, _, statement in reversed(fitted + repeated)
        if _differ(evaluate(expression, before), evaluate(expression, after))
        for key in statement.assigned - {TARGET}
    }


def _differ(was: Any, now: Any) -> bool:
    return was is None or now is None or np.shape(was) != np.shape(now) or not np.allclose(was, now, 1e-12, 0)


def _is_prior(program: Program, statement: SimpleStatement) -> bool:
    names = [left.key for left, _, _, found in program.distributed if found is statement and isinstance(left, Name)]
    return any(program.is_in(name, PARAMETERS) and not program.types[name].sizes for name in names)


class _SummaryFinder:
    def __init__(self, rows: ChangedRows) -> None:
        self.program, self.rows = rows.program, rows
        self.random = self.program.descendants(self.program.names(PARAMETERS))

    def summaries(self, statement: SimpleStatement) -> Iterator[DataSummary]:
        for search in (self._calls, self._products, self._origins, self._scales, self._totals):
            for expression, how, keys in sorted(search(statement), key=lambda found: found[0].span[0]):
                origins = frozenset(self.program.ancestors(keys) & (self.rows.arrays | self.rows.resized))
                yield DataSummary(expression, (how, origins) if self.random.isdisjoint(keys) else None, statement)

    def _calls(self, statement: SimpleStatement) -> Found:
        for call in find(tree.Call, statement.node):
            if call.function in self.program.functions:
                if keys := self.rows.spanned(statement, *_summarised(self.program, call)):
                    yield call, call.function, keys
            elif _reduces(call, REDUCTIONS) and self.rows.spanned(statement, *call.arguments):
                yield call, call.function, self.program.reads(*call.arguments)
            elif call.function in GRIDS and (counts := self.rows.resized & identifiers(call.arguments[0])):
                yield call, call.function, counts

    def _products(self, statement: SimpleStatement) -> Found:
        """X' * x adds over rows."""
        for left in _left_operands(statement, "*"):
            match left:
                case tree.Transpose(Name(key=key)) if key in self.rows.affected and self.rows.axis(key) == 0:
                    yield tree.Binary("*", left, Name("..."), span=left.span), "product", {key}

    def _origins(self, statement: SimpleStatement) -> Found:
        """The first or last row, subtracted from the others or dividing them."""
        if _sets_one_row(statement):
            return  # It is set from others, as the first and last of a series are.
        for _, name, parent in _subtracted_or_dividing(statement):
            if isinstance(parent, tree.Indexed) and self.rows.has_rows(name.key):
                index = self.rows.index(name, parent)
                if is_whole_number(index) or (isinstance(index, Name) and index.key in self.rows.counts):
                    yield parent, "origin", {name.key}

    def _scales(self, statement: SimpleStatement) -> Found:
        """The number of rows as a divisor, or its middle as in n - (N + 1) / 2.0."""
        for operator, name, _ in _subtracted_or_dividing(statement):
            if name.key in self.rows.resized and (operator != "-" or _is_soon_divided(name, statement)):
                yield name, "scale", {name.key}

    def _totals(self, statement: SimpleStatement) -> Found:
        """Variables without rows that are computed from rows, and outlive any loop over them."""
        if not (sources := set(filter(self.rows.has_rows, statement.inputs))):
            return
        loop, is_shared = self.rows.loop(statement), statement.block not in (MODEL, GENERATED)
        for key in statement.assigned - self.random - {TARGET}:
            name = Name(key.partition("@")[0])
            accumulates = loop and (_operator(statement) == "+=" or find(Name, statement.node).count(name) > 1)
            is_candidate = self.rows.axis(key) is None and (is_shared or accumulates)
            if is_candidate and (not loop or self._outlives(key, name, loop)):
                yield name, "total", sources

    def _outlives(self, key: str, name: Name, loop: tree.Span) -> bool:
        """Whether the value that a loop leaves is read, other than in a loop that sets it afresh for each row."""
        resets = [s for s in self.program.statements if _resets(s, name)]
        scratch_in = {loop, *map(self.rows.loop, resets)}
        readers = [s for s in self.program.statements if key in s.inputs and s not in resets]
        return any(scratch_in.isdisjoint(outer.span for outer in s.around.loops) for s in readers)


def _operator(statement: SimpleStatement) -> str | None:
    if isinstance(statement.node, tree.Increment):
        return "+="
    return statement.node.operator if isinstance(statement.node, tree.Assignment) else None


def _resets(statement: SimpleStatement, name: Name) -> bool:
    match statement.node:
        case tree.Assignment(Name(identifier), "=", value) if identifier == name.identifier:
            return identifier not in identifiers(value)
    return False


def _sets_one_row(statement: SimpleStatement) -> bool:
    match statement.node:
        case tree.Assignment(tree.Indexed() as left, "=") if isinstance(left_edge(left)[-2], tree.Indexed):
            may_be_many = any(mark in printed(left) for mark in ",:")
            return not may_be_many and statement.loop_variables.isdisjoint(identifiers(left))
    return False


def _left_operands(statement: SimpleStatement, operator: str) -> list[Expression]:
    return [last_operand(node.left) for node in find(tree.Binary, statement.node) if node.operator == operator]


def _subtracted_or_dividing(statement: SimpleStatement) -> Iterator[tuple[str, Name, tree.Node]]:
    """Each variable that follows a minus or a division outside all indices, between that sign and its parent."""
    for node in outside_brackets(statement.node):
        if isinstance(node, tree.Unary | tree.Binary) and node.operator in ("-", "/", "./"):
            edge = [node, *left_edge(tree.children(node)[-1])]
            while isinstance(first := edge[-1], tree.Parenthesised):
                edge += left_edge(first.inner)
            if isinstance(first, Name):
                yield node.operator, first, edge[-2]


def _is_soon_divided(name: Name, statement: SimpleStatement) -> bool:
    """Whether a division follows the name with at most one operand between them."""
    operands = [node for node in find(Expression, statement.node) if isinstance(node, Name | tree.Number | tree.Call)]
    following = [node.span[0] for node in operands if node.span > name.span][:2]
    divisors = [node.right.span[0] for node in find(tree.Binary, statement.node) if node.operator == "/"]
    return any(name.span[0] < divisor <= start for divisor in divisors for start in following)


def _reduces(call: tree.Call, among: Collection[str]) -> bool:
    return call.function in among and (len(call.arguments) == 1 or call.function not in ("min", "max", "log_sum_exp"))


def _summarised(program: Program, call: tree.Call, callers: tuple[str, ...] = ()) -> list[Expression]:
    """The arguments that a user's function, such as `standardise`, summarises. With a bar, also the next of each."""
    if call.function in callers:
        return []
    return [
        given
        for function in program.functions[call.function]
        for place, argument in enumerate(function.arguments)
        if _summarises(program, function, argument.identifier, (*callers, call.function))
        for given in call.arguments[place : place + (2 if call.has_bar else 1)]
    ]


def _summarises(program: Program, function: Function, argument: str, callers: tuple[str, ...]) -> bool:
    derived, arguments = {argument}, identifiers(*function.arguments)
    divided = [left for statement in function.statements for left in _left_operands(statement, "/")]
    divided += [a.left for s in function.statements for a in find(tree.Assignment, s.node) if a.operator == "/="]
    for statement in function.statements:
        node, divides = statement.node, bool(_left_operands(statement, "/"))
        for call in find(tree.Call, statement.node):
            if call.function in program.functions:
                if _takes_whole(derived, *_summarised(program, call, callers)):
                    return True
            elif _reduces(call, REDUCTIONS if divides else SCALINGS) and _takes_whole(derived, *call.arguments):
                return True
        uses_no_other = identifiers(node) & arguments <= derived
        match node:
            case tree.Assignment(Name() as total, "+=") | tree.Increment(total) if argument in identifiers(node):
                if divides or total in divided:
                    return statement.around.is_nested and uses_no_other
        if uses_no_other and _takes_whole(derived, node):
            derived |= {declarator.name.identifier for declarator in statement.declarators if declarator.value}
            if _operator(statement) == "=":
                derived |= identifiers_of(statement.assigned)
    return False


def _takes_whole(names: set[str], *nodes: tree.Node) -> bool:
    """Whether one of the variables appears with all its rows."""
    for name, parent in uses(*nodes):
        match parent:
            case tree.Call("row", (first, *_)) if first is name:
                continue
            case tree.Indexed(base, (Expression() | tree.Slice(Expression()), *_)) if base is name:
                continue
        if name.identifier in names:
            return True
    return False
