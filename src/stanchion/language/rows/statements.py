"""What each statement does with the rows. `trace_rows` runs a whole program."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from stanchion.core.errors import LimitError
from stanchion.language import tree
from stanchion.language.program import DATA, FUNCTIONS, PARAMETERS, Program
from stanchion.language.queries import header, unindexed
from stanchion.language.rows import axes
from stanchion.language.rows.axes import has_rows, marked
from stanchion.language.rows.changes import Changes
from stanchion.language.rows.expressions import Expressions, Selection, Step
from stanchion.language.rows.values import COUNT, LEFT_BY_LOOP, ONE_ROW, TOTAL, Doubt, Flow, Frame, Place, Value, joined

# Each call of a function is followed afresh, so calls that branch at every level could take for ever.
MOST_STEPS = 2_000_000


def trace_rows(program: Program, changes: Changes) -> Flow:
    statements = _Statements(program, changes)
    pending: list[Step[Any]] = [statements.run_blocks()]
    result = None
    for _ in range(MOST_STEPS):
        try:
            pending.append(pending[-1].send(result))
            result = None
        except StopIteration as finished:
            pending.pop()
            result = finished.value
            if not pending:
                return statements.flow
    raise LimitError(f"{program.source.name} is too intricate to follow new rows through. Declare separate data.")


class _Statements(Expressions):
    def __init__(self, program: Program, changes: Changes) -> None:
        super().__init__(program, changes)
        self.definitions = tree.find(
            tree.FunctionDefinition, *[b for b in program.blocks.values() if b.name == FUNCTIONS]
        )
        self.callers: list[str] = []

    def run_blocks(self) -> Step[None]:
        for name, block in self.program.blocks.items():
            if name != FUNCTIONS:
                self.block = name
                yield self._run(block.body)

    def _run(self, node: tree.Node) -> Step[None]:
        frame = self.frame
        frame.holder = ""
        match node:
            case tree.Declaration():
                yield self._declare(node)
            case tree.Assignment():
                yield self._assign(node)
            case tree.Increment(_, added):
                self._add_to_posterior((yield self.value_of(added)))
            case tree.Tilde(left, distribution, arguments):
                suffix = "_lpmf" if f"{distribution}_lpmf" in self.program.functions else "_lpdf"
                values = yield self.values_of([left, *arguments])
                self._add_to_posterior((yield self.call(node, distribution + suffix, values)))
            case tree.CallStatement(call):
                yield self.value_of(call)
            case tree.Jump("return", result):
                if result:
                    frame.returned.append(self._controlled((yield self.value_of(result))))
            case tree.Jump():
                loop = frame.loops[-1].span
                frame.headers[loop] = joined(frame.headers[loop], frame.control, axes="")
            case tree.If():
                yield self._branch(node)
            case tree.For() | tree.ForEach() | tree.While():
                yield self._loop(node)
            case tree.Compound() | tree.Profile():
                for child in tree.children(node):
                    yield self._run(child)

    def _add_to_posterior(self, value: Value) -> None:
        self.flow.posterior = joined(self.flow.posterior, self._controlled(value), axes="")

    def _controlled(self, value: Value) -> Value:
        """A value that is given within loops and branches depends on them too."""
        if (control := self.frame.control) == Value():
            return value
        return replace(self.combined(value, control, axes=value.axes), position=value.position)

    def _store(self, key: str, value: Value) -> None:
        self.frame.values[key] = value
        if value.differs:
            self.frame.differing.add(key)

    def _declare(self, node: tree.Declaration) -> Step[None]:
        declared = node.type
        sizes: list[Value] = yield self.values_of(declared.sizes)
        are_rows = list(map(self.is_rows, declared.sizes, sizes))
        shape = "".join(map(marked, axes.of_type(declared), are_rows))
        # The sizes of groups may be summaries, such as max(group). Nothing else is taken from a size.
        parts = [
            size.as_size() if is_rows else replace(size, origins=frozenset(), bare=frozenset())
            for size, is_rows in zip(sizes, are_rows, strict=True)
        ]
        empty = replace(joined(*parts, axes=shape), is_count=False)
        if self.block == PARAMETERS:
            bounds = yield self.values_of([bound.value for bound in declared.constraints])
            self.flow.declared = joined(self.flow.declared, empty, *bounds)
        for declarator in node.declarators:
            key = self.frame.holder = declarator.name.key
            self.frame.types[key] = declared
            if self.block == PARAMETERS or (self.block == DATA and not self.frame.site):
                self._store(key, self._given(key, shape))
            elif declarator.value:
                value = self._fitted_to(shape, declarator.value, (yield self.value_of(declarator.value)))
                self._store(key, self._controlled(joined(value, empty, axes=value.axes) if shape else value))
            else:
                self._store(key, self._controlled(empty))

    def _given(self, name: str, shape: str) -> Value:
        """Data or a parameter."""
        if name in self.changes.counts or name in self.changes.sizes:
            is_changed = name in self.changes.changed
            return Value(origins=frozenset({COUNT}), is_new=is_changed, is_count=is_changed)
        return Value(shape, frozenset({name}), name in self.changes.changed)

    def _fitted_to(self, shape: str, node: tree.Node, value: Value) -> Value:
        """A function that we do not know has summarised the rows, if its result goes where there are none."""
        if value.axes == "U" and not has_rows(shape) and value.differs and not value.row_loops:
            return self.summary(node, getattr(node, "function", ONE_ROW), replace(value, axes=shape))
        return replace(value, axes=axes.broadcast(shape, value.axes) if len(shape) == len(value.axes) else shape)

    def _assign(self, node: tree.Assignment) -> Step[None]:
        if not isinstance(name := unindexed(node.left), tree.Name):  # The members of a tuple are not told apart.
            value = self._controlled((yield self.value_of(node.value)))
            for member in tree.find(tree.Name, node.left):
                if (was := self.frame.values.get(member.key)) and not was.position:
                    self._store(member.key, self.combined(was, value, axes=was.axes))
            return
        key = self.frame.holder = name.key
        value = yield self.value_of(node.value)
        indices: list[tree.Node] = []
        left = node.left
        while isinstance(left, tree.Indexed):
            indices[:0] = left.indices
            left = left.base
        selections: list[Selection] = yield self.selections(indices)
        old = self.frame.values.get(key, Value())
        value = self._controlled(self._fitted_to(old.axes, node.value, value) if not indices else value)
        shape = old.axes if indices else value.axes
        own = [part for part in tree.find(tree.Indexed, node) if unindexed(part) == name]
        self.frame.series[key] |= {Doubt(part.span, is_order=True) for part in (node, *own)}
        parts = [value] if node.operator == "=" and self._overwrites(key, indices) else [old, value]
        around = self._loops_around(key)
        other_rows = value.row_loops - around
        for axis, selection in enumerate(selections[: len(shape)]):
            if (by := selection.by) is None:
                continue
            # Whatever its declared size, an axis that is filled in step with the rows runs over them.
            if by.loops & value.row_loops and by.origins <= {COUNT} | _scalars(self.program, by.origins):
                shape = shape[:axis] + shape[axis].upper() + shape[axis + 1 :]
            parts.append(self.index_into(node, shape[axis], selection, value))
            if shape[axis].isupper():
                other_rows -= by.loops
                if not self._takes_every_row(by):
                    parts.append(value.doubting(node, is_order=True))
                if not by.loops:
                    self._release(key, value, node)
        stored = self.combined(*parts, Value(axes=shape), axes=shape) if len(parts) > 1 else value
        if stored.is_random:  # A simulated series may start from given rows, and build on itself.
            stored = replace(stored, doubts=stored.doubts - self.frame.series[key])
        if has_rows(shape):
            stored = replace(stored, loops=frozenset(), row_loops=stored.row_loops & around)
        self._store(key, stored.doubting(node, is_order=False) if has_rows(shape) and other_rows else stored)

    def _takes_every_row(self, index: Value) -> bool:
        loop = next((loop for loop in self.frame.loops if loop.span == index.position), None)
        if isinstance(loop, tree.For):
            return loop.low == tree.Number("1") and not isinstance(loop.high, tree.Binary)
        return bool(index.position)

    def _loops_around(self, key: str) -> set[tree.Span]:
        """The open loops within which a variable is declared."""
        declared_at = self.frame.types[key].span if key in self.frame.types else (0, 0)
        return {loop.span for loop in self.frame.loops if loop.span < declared_at}

    def _overwrites(self, key: str, indices: Sequence[tree.Node]) -> bool:
        """Whether these indices, with the loops around them, reach every element."""
        sizes = self.frame.types[key].sizes if key in self.frame.types else ()
        ranges = {(loop.variable, loop.low, loop.high) for loop in self.frame.loops if isinstance(loop, tree.For)}
        return all((index, tree.Number("1"), size) in ranges for index, size in zip(indices, sizes, strict=False))

    def _release(self, key: str, value: Value, within: tree.Node | None = None) -> None:
        """A row that starts a series, or that sets one row of another variable, is no origin of the fit's."""
        for place in value.summaries:
            found = self.flow.summaries.get(place)
            is_inside = not within or within.span[0] <= place.span[0] < within.span[1]
            if found and found.operation == ONE_ROW and found.holder == key and is_inside:
                del self.flow.summaries[place]

    def _branch(self, node: tree.If) -> Step[None]:
        frame = self.frame
        condition = frame.headers[node.span] = yield self.value_of(node.condition)
        control, before = frame.control, dict(frame.values)
        frame.control = joined(control, condition, axes="")
        yield self._run(node.then)
        taken, frame.values = frame.values, before
        if node.otherwise:
            yield self._run(node.otherwise)
        frame.values, frame.control = _either(frame.values, taken), control

    def _loop(self, node: tree.Loop) -> Step[None]:
        frame, this = self.frame, frozenset({node.span})
        control, entry = frame.control, dict(frame.values)
        frame.loops.append(node)
        frame.headers.setdefault(node.span, Value())
        while True:
            start, decided_by = dict(frame.values), frame.headers[node.span]
            runs = yield self._open(node)
            frame.headers[node.span] = decided_by = joined(decided_by, runs, axes="")
            frame.control = joined(control, decided_by, axes="")
            yield self._run(node.body)
            end = frame.values
            carried = {key: self._carried(node, value) for key, value in end.items() if key in entry}
            frame.values = _either(start, carried)
            if frame.values == start and frame.headers[node.span] == decided_by:
                break
        frame.loops.pop()
        frame.control = control
        frame.values = {key: self._left(node, key, entry[key], end[key]) for key in entry}
        frame.returned[:] = [replace(v, loops=v.loops - this, row_loops=v.row_loops - this) for v in frame.returned]

    def _open(self, node: tree.Loop) -> Step[Value]:
        """Set the loop's variable, and return what decides how often it runs."""
        this = frozenset({node.span})
        ends: list[Value] = yield self.values_of(header(node))
        runs = joined(*ends, Value(loops=this), axes="")
        if isinstance(node, tree.While):
            is_over_rows = runs.is_count or COUNT in runs.origins
        elif isinstance(node, tree.For):
            is_over_rows = any(map(self.is_rows, header(node), ends))
        else:
            is_over_rows = ends[0].axes[:1].isupper() or ends[0].axes == "vH"
        if is_over_rows:
            runs = replace(runs.as_size(), row_loops=runs.row_loops | this)
        if isinstance(node, tree.ForEach):
            shape = ends[0].axes[1:] if ends[0].axes[:1] in "aA" else ""
            self.frame.values[node.variable.key] = joined(ends[0], runs, axes=shape)
        elif isinstance(node, tree.For):
            variable = Value(loops=this, row_loops=this & runs.row_loops, position=node.span if is_over_rows else None)
            self.frame.values[node.variable.key] = variable.doubting(node, is_order=True) if is_over_rows else variable
        return runs

    @staticmethod
    def _carried(loop: tree.Loop, value: Value) -> Value:
        is_from_earlier_row = loop.span in value.row_loops and not has_rows(value.axes)
        return value.doubting(loop, is_order=True) if is_from_earlier_row else value

    def _left(self, loop: tree.Loop, key: str, before: Value, after: Value) -> Value:
        """What a variable holds once the loop has ended."""
        if loop.span not in after.loops and loop.span not in after.row_loops:
            return after
        this = {loop.span}
        value = replace(after, loops=after.loops - this, row_loops=after.row_loops - this, position=None)
        if loop.span not in after.row_loops or has_rows(value.axes) or not value.differs:
            return value
        self._release(key, before)
        if value.row_loops:
            return value
        return self.summary(loop, TOTAL if _builds_on_itself(loop, key) else LEFT_BY_LOOP, value, key)

    def own_call(self, call: tree.Node, function: str, arguments: Sequence[Value]) -> Step[Value]:
        overloads = _overloads(self.definitions, function, arguments)
        shape = axes.of_type(overloads[0].returns) if overloads else "u"
        given = self.combined(*arguments, axes=shape)
        if not (given.differs or any(has_rows(value.axes) for value in arguments)):
            if function.endswith(("_lp", "_jacobian")):
                self._add_to_posterior(given)
            return given
        if len(overloads) != 1 or function in self.callers:
            spans_rows = any(has_rows(value.axes) for value in arguments)
            value, inner = (replace(given, axes="U").doubting(call, False) if spans_rows else given), None
            value = value if shape else replace(value, axes="")
        else:
            value = inner = yield self._enter(call, overloads[0], arguments)
        is_of_data = self.is_fixed(given) and not given.row_loops and not function.endswith("_rng")
        spans = any(has_rows(v.axes) and v.differs for v in arguments) and given.origins.isdisjoint(
            self.changes.settings
        )
        if not (is_of_data and spans and value.differs) or value.is_row_wise:
            return value
        # However it gets there, a function that leaves no rows of the data is one summary.
        whole = self.summary(call, COUNT if value.is_count else function, replace(given, axes=value.axes))
        place = Place(self.frame.site, call.span)
        self.flow.summaries[place] = self.flow.summaries[place]._replace(
            within=inner.summaries if inner else frozenset()
        )
        return whole

    def _enter(self, call: tree.Node, definition: tree.FunctionDefinition, arguments: Sequence[Value]) -> Step[Value]:
        assert definition.body
        caller, site = self.frame, (*self.frame.site, call.span)
        self.frame = self.flow.frames[site] = Frame(site, definition)
        self.callers.append(definition.name)
        for argument, value in zip(definition.arguments, arguments, strict=True):
            shape = axes.of_type(argument.type)
            self._store(argument.name.key, value if has_rows(value.axes) else replace(value, axes=shape))
        yield self._run(definition.body)
        returned, self.frame = self.frame.returned, caller
        self.callers.pop()
        # Which of them is returned depends on the conditions of all.
        value, shape = self.combined(*returned), axes.of_type(definition.returns)
        return value if has_rows(value.axes) and shape else replace(value, axes=shape)


def _either(one: dict[str, Value], other: dict[str, Value]) -> dict[str, Value]:
    """The variables of `one`, where they may instead have their values in `other`."""
    return {key: v if other.get(key, v) == v else joined(v, other[key]) for key, v in one.items()}


def _scalars(program: Program, names: frozenset[str]) -> set[str]:
    return {name for name in names if name in program.sizes and not program.sizes[name]}


def _builds_on_itself(loop: tree.Loop, key: str) -> bool:
    """Whether a loop reads the variable that it sets, as a sum or a running maximum does."""
    assignments = tree.find(tree.Assignment, loop)
    targets = [name for node in assignments if node.operator == "=" and (name := unindexed(node.left))]
    return any(name.key == key and not any(name is t for t in targets) for name in tree.find(tree.Name, loop))


def _overloads(
    definitions: Sequence[tree.FunctionDefinition], function: str, arguments: Sequence[Value]
) -> list[tree.FunctionDefinition]:
    """The definitions that a call may mean."""
    found = [d for d in definitions if d.name == function and d.body and len(d.arguments) == len(arguments)]
    shapes = [value.axes.lower() for value in arguments]
    return [d for d in found if [axes.of_type(argument.type) for argument in d.arguments] == shapes] or found
