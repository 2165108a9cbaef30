"""What each expression does with the rows.

Nothing may recurse over a tree, so a step that needs another's result yields that step, and is sent the result.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import DENSITY_SUFFIXES, GENERATED, PARAMETERS, Program
from stanchion.language.queries import SIZE_FUNCTIONS
from stanchion.language.rows import axes
from stanchion.language.rows.axes import Effect, has_rows, marked
from stanchion.language.rows.changes import Changes
from stanchion.language.rows.values import (
    COUNT,
    DRAWN_AFRESH,
    ONE_ROW,
    Doubt,
    Flow,
    Frame,
    Place,
    Summary,
    Value,
    joined,
)

type Step[T] = Generator[Any, Any, T]


class Selection(NamedTuple):
    """What an index does to its axis. `by` is None if it takes the whole."""

    keeps_axis: bool
    by: Value | None


WHOLE = Selection(True, None)


class Expressions(ABC):
    def __init__(self, program: Program, changes: Changes) -> None:
        self.program, self.changes = program, changes
        self.frame, self.block = Frame(), ""
        self.flow = Flow({(): self.frame})
        self.parameters = frozenset(program.names(PARAMETERS))

    @abstractmethod
    def own_call(self, call: tree.Node, function: str, arguments: Sequence[Value]) -> Step[Value]: ...

    def values_of(self, nodes: Sequence[tree.Node]) -> Step[list[Value]]:
        values = []
        for node in nodes:
            values.append((yield self.value_of(node)))
        return values

    def value_of(self, node: tree.Node) -> Step[Value]:
        # A later pass through a loop may find that this is no summary after all.
        self.flow.summaries.pop(Place(self.frame.site, node.span), None)
        if isinstance(node, tree.Name):
            return self._variable(node)
        if isinstance(node, tree.Indexed):
            base = yield self.value_of(node.base)
            return self._selected(node, base, (yield self.selections(node.indices)))
        operands: list[Value] = yield self.values_of(tree.children(node))
        match node:
            case tree.Parenthesised():
                return operands[0]
            case tree.Transpose():
                return replace(operands[0], axes=axes.transposed(operands[0].axes))
            case tree.Binary("*"):
                return self._result(node, "*", operands, *axes.product(*(value.axes for value in operands)))
            case tree.Binary("/" | "\\" as operator) if operands[operator == "/"].axes and operands[0].axes:
                divisor = operands[operator == "/"].axes
                if has_rows(divisor):
                    return self._result(node, operator, operands, "U", Effect.UNKNOWN)
                return self.combined(*operands, axes=operands[operator != "/"].axes).after(operator)
            case tree.ArrayLiteral():
                return self.combined(*operands, axes="a" + joined(*operands).axes)
            case tree.RowVectorLiteral():
                return self.combined(*operands, axes="v" + row if (row := joined(*operands).axes) else "h")
            case tree.TupleLiteral() | tree.Projection():
                return self.combined(*operands, axes=marked("u", has_rows(joined(*operands).axes)))
            case tree.Call(function):
                called: Value = yield self.call(node, function, operands)
                return called
            case tree.Binary(operator):
                return self.combined(*operands).after(operator)
        return self.combined(*operands)

    def _variable(self, name: tree.Name) -> Value:
        value = self.frame.values.get(name.key, Value())
        if value.is_count:  # Each use of a number of rows is judged by itself: `x / N`, but `sum(y_rep) / N`.
            return self.summary(name, COUNT, Value(origins=value.origins, loops=value.loops, axes=value.axes))
        # The rows of a block's variable can be checked by their values, which settles any doubts about them.
        if value.is_checkable and name.key != self.frame.holder and name.key in self.program.variables:
            return replace(value, doubts=frozenset({Doubt((0, 0), variable=name.key)}))
        return value

    def is_fixed(self, value: Value) -> bool:
        """Whether it is the same in every draw."""
        return not value.is_random and value.origins.isdisjoint(self.parameters)

    def combined(self, *operands: Value, axes: str | None = None) -> Value:
        value = joined(*operands, axes=axes)
        if value.is_count and not self.is_fixed(value):
            value = replace(value, is_count=False)
        if not value.bare:
            return value
        columns = self.changes.columns
        if any(v.is_row_wise or (not v.bare and (v.axes or v.loops) and v.origins & columns) for v in operands):
            return replace(value, applied=value.applied | value.bare, bare=frozenset())
        for place in value.bare:
            self.flow.companions.setdefault(place, set()).update(value.bare - {place})
        return value

    def summary(
        self, node: tree.Node, operation: str, value: Value, variable: str = "", is_of_rows: bool = True
    ) -> Value:
        """Record that `value`, which no longer has rows, is a summary of them."""
        place = Place(self.frame.site, node.span, variable)
        steps = value.steps - {"+", "-"} if operation in ("sd", "variance") else value.steps  # A shift leaves these.
        self.flow.summaries[place] = Summary(
            node, operation, value.origins, self.frame.holder, steps, is_of_rows=is_of_rows
        )
        # A summary of predictions is only as right as the rows that it adds up.
        is_of_predictions = operation != ONE_ROW and not self.is_fixed(value)
        doubts = frozenset(d for d in value.doubts if is_of_predictions and d.variable in self.program.fitted)
        return replace(
            value,
            is_new=not value.origins.isdisjoint(self.changes.settings),
            is_count=operation == COUNT,
            summaries=value.summaries | {place},
            bare=frozenset({place}),
            doubts=doubts,
        )

    def _result(self, node: tree.Node, operation: str, operands: Sequence[Value], shape: str, effect: Effect) -> Value:
        value = self.combined(*operands, axes=shape)
        spanning = [operand for operand in operands if has_rows(operand.axes) and operand.differs]
        if effect is Effect.SUMMARY and not spanning and self._is_of_changed_list(operands, value):
            return self.summary(node, operation, value, is_of_rows=False)
        if effect is Effect.ROW_BY_ROW or not spanning:
            return value if operation in axes.CONVERSIONS else value.after(operation)
        if effect is Effect.SUMMARY and not value.row_loops:
            return self.summary(node, operation, value)
        if effect is Effect.NORMALISES and not value.row_loops:
            return self.combined(value, self.summary(node, operation, replace(value, axes="")))
        # Within a loop over rows, a summary of a window of them goes by their order.
        is_window = effect is Effect.SUMMARY and all(operand.row_loops for operand in spanning)
        return value.doubting(node, is_window or effect is Effect.BY_ORDER)

    def _is_of_changed_list(self, operands: Sequence[Value], result: Value) -> bool:
        lists = {name for name in self.changes.settings if self.program.sizes[name] and name in self.program.fitted}
        return self.is_fixed(result) and not result.row_loops and any(v.axes and v.origins & lists for v in operands)

    def is_rows(self, size: tree.Node, value: Value) -> bool:
        """Whether an axis or a loop of this size runs over the rows."""
        text = printed(size)
        # A total may count some of the rows, but the largest of their codes counts groups.
        operations = {self.flow.summaries[place].operation for place in value.summaries & self.flow.summaries.keys()}
        is_from_rows = bool(operations - {"max"}) and text not in self.changes.parameter_sizes
        return text in self.changes.sizes or value.is_count or is_from_rows or value.origins == {COUNT}

    def selections(self, indices: Sequence[tree.Node]) -> Step[list[Selection]]:
        found = []
        for index in indices:
            values: list[Value] = yield self.values_of(
                [index] if isinstance(index, tree.Expression) else tree.children(index)
            )
            match index:
                case tree.OmittedIndex() | tree.Slice(None | tree.Number("1"), None):
                    found.append(WHOLE)
                case tree.Slice(None | tree.Number("1"), tree.Name() as high) if self.is_rows(high, values[-1]):
                    found.append(WHOLE)
                case tree.Slice():
                    found.append(Selection(True, joined(*values)))
                case _:
                    found.append(Selection(bool(values[0].axes), values[0]))
        return found

    def index_into(self, node: tree.Node, axis: str, selection: Selection, base: Value) -> Value:
        """What a value depends on through one of its indices."""
        if (by := selection.by) is None:
            return Value()
        if axis.islower():
            return by.as_size() if selection.keeps_axis and by.is_count else replace(by, steps=frozenset())
        # It says which rows are meant, and those are among the new ones.
        row = Value(origins=by.origins - {COUNT}, is_new=by.differs, loops=by.loops, row_loops=by.loops)
        return row if by.position or base.is_random or not base.differs else row.doubting(node, is_order=True)

    def _selected(self, node: tree.Node, base: Value, selections: Sequence[Selection]) -> Value:
        given = base.axes if base.axes.lower() != "u" else base.axes.ljust(len(selections), "u")
        shape, parts, takes_one_row = "", [replace(base, axes="")], False
        for axis, selection in zip(given, selections, strict=False):
            parts.append(replace(self.index_into(node, axis, selection, base), axes=""))
            if selection.keeps_axis:
                shape += marked(axis, axis.isupper() or bool(selection.by and has_rows(selection.by.axes)))
            takes_one_row |= axis.isupper() and not selection.keeps_axis
        value = self.combined(*parts, Value(axes=shape + given[len(selections) :]))
        if takes_one_row and value.differs and not value.is_row_wise:
            return self.summary(node, ONE_ROW, replace(value, origins=base.origins))
        return value

    def call(self, node: tree.Node, function: str, arguments: Sequence[Value]) -> Step[Value]:
        if function.endswith(DENSITY_SUFFIXES) and arguments and not arguments[0].is_row_wise:
            self.flow.observed |= arguments[0].bare
        if function in self.program.functions:
            value: Value = yield self.own_call(node, function, arguments)
        else:
            value = self._built_in(node, function, arguments)
        if not function.endswith("_rng"):
            return value
        if self.block == GENERATED:
            return replace(value, origins=value.origins | {DRAWN_AFRESH}, is_count=False)
        value = replace(value, is_count=False)
        return value.doubting(node, is_order=True) if joined(value, self.frame.control).is_row_wise else value

    def _built_in(self, node: tree.Node, function: str, arguments: Sequence[Value]) -> Value:
        if function in SIZE_FUNCTIONS:
            return self._size(node, function, arguments[0])
        if isinstance(node, tree.Call) and function in axes.FILLED:
            return self._filled(node, arguments)
        if isinstance(node, tree.Call) and (selections := _selections_by(node, arguments[1:])):
            return self._selected(node, arguments[0], selections)
        if function in axes.SHAPED:
            arguments = [value.as_size() if value.is_count and not value.axes else value for value in arguments]
        return self._result(node, function, arguments, *axes.called(function, [value.axes for value in arguments]))

    def _size(self, node: tree.Node, function: str, measured: Value) -> Value:
        shape = measured.axes
        counted = {"rows": "AVU", "cols": "HU"}.get(function, "AVHU")
        if function in ("rows", "size") and shape[:1].lower() == "a":
            shape = shape[:1]
        if set(shape).isdisjoint(counted):
            settings = measured.origins & self.changes.settings
            return Value(origins=settings, is_new=bool(settings), loops=measured.loops)
        if measured.row_loops:
            return measured.as_size()
        count = Value("a" if function == "dims" else "", origins=frozenset({COUNT}))
        return self.summary(node, COUNT, count) if measured.differs else count

    def _filled(self, call: tree.Call, arguments: Sequence[Value]) -> Value:
        """`rep_vector(0, N)` and its like."""
        repeats, shape = call.function.startswith("rep_"), axes.FILLED[call.function]
        places = range(1, len(arguments)) if repeats else range(1)
        are_rows = [self.is_rows(call.arguments[place], arguments[place]) for place in places]
        made = "".join(map(marked, shape * len(places), are_rows))
        element = arguments[0].axes if repeats else ""
        if call.function == "rep_matrix" and element:
            made, element = (element + marked("h", any(are_rows)) if element in "vV" else made + element), ""
        parts = [value.as_size() if place in places else value for place, value in enumerate(arguments)]
        value = self.combined(*parts, Value(axes=made), axes=made + element)
        is_uniform = call.function.startswith(("rep_", "zeros_", "ones_"))
        return value if is_uniform or not any(are_rows) else value.doubting(call, is_order=True)


def _selections_by(call: tree.Call, numbers: Sequence[Value]) -> list[Selection]:
    """The indices that a function such as `col` or `head` stands for."""

    def one(place: int) -> Selection:
        return Selection(False, numbers[place])

    def many(*places: int) -> Selection:
        return Selection(True, joined(*(numbers[place] for place in places)))

    match call.function:
        case "row":
            return [one(0)]
        case "col":
            return [WHOLE, one(0)]
        case "head" | "tail" | "segment":
            return [many(*range(len(numbers)))]
        case "sub_col":
            return [many(0, 2), one(1)]
        case "sub_row":
            return [one(0), many(1, 2)]
        case "block":
            return [WHOLE if call.arguments[1] == tree.Number("1") and numbers[2].is_count else many(0, 2), many(1, 3)]
    return []
