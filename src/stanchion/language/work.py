"""The most work that each block can do, worked out from the program's tree and its data. It errs on the high side.

The order of statements is ignored: an integer may hold any value that is ever assigned to it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

from stanchion.language import tree
from stanchion.language.extents import Extent, combined, extent_of, hull
from stanchion.language.program import FUNCTIONS, Program
from stanchion.language.queries import SIZE_FUNCTIONS, header, unindexed

# Past these, the search gives up. Recursion reaches the first.
DEEPEST_SEARCH = 40
MOST_CALLS = 1000
# These sum a series whose length goes by the values of their arguments. At extreme ones a call takes 20 ms or more.
OPEN_ENDED = {"lmgamma", "log_modified_bessel_first_kind", "modified_bessel_first_kind", "modified_bessel_second_kind"}
OPEN_ENDED |= {
    f"{family}_{ending}"
    for family in ("beta", "beta_proportion", "beta_binomial", "beta_neg_binomial", "neg_binomial", "neg_binomial_2")
    for ending in ("cdf", "lcdf", "lccdf")
}
# Factorising a matrix of n rows costs about as much as handling n**3 / this many elements.
FLOPS_PER_ELEMENT = 50
# stanli copies what is handed to a function, even to `size`. Copying this many elements costs as much as handling one.
COPIES_PER_ELEMENT = 150
# The nodes that go through all the elements of their operands.
HANDLING = (tree.Call, tree.Binary, tree.Unary, tree.Tilde, tree.Increment, tree.Message, tree.Declarator)


class Work(NamedTuple):
    """How many statements are run, with how many operations, on how many elements of vectors, matrices and arrays."""

    statements: float = 0
    operations: float = 0
    elements: float = 0

    def plus(self, other: "Work", times: float = 1) -> "Work":
        return Work(*(own + times * more for own, more in zip(self, other, strict=True)))


def most_work(program: Program, constants: Mapping[str, Any]) -> Mapping[str, Work] | None:
    """The work of one run of each block, with the functions that it calls. None if there is no telling."""
    given = [name for name in program.variables if name in constants]
    return _most_work(program, tuple((n, extent_of(constants[n], program.types[n].array_rank)) for n in given))


@lru_cache(maxsize=64)
def _most_work(program: Program, given: tuple[tuple[str, Extent], ...]) -> Mapping[str, Work] | None:
    main, functions = _outline(program)
    scope = _Scope(_Search(functions), main, dict(given))
    try:
        return {block: scope.work(steps) for block, steps in main.steps.items()}
    except _UnboundedError:
        return None


class _UnboundedError(Exception):
    pass


class _Step(NamedTuple):
    """A statement without those inside it, and the loops around it."""

    node: tree.Node
    loops: tuple[tree.Loop, ...]
    in_branch: bool = False

    @property
    def fills(self) -> bool:
        """Whether it always sets its variable: the whole of it, or each element in a loop."""
        assert isinstance(self.node, tree.Assignment)
        indices = [index for part in tree.find(tree.Indexed, self.node.left) for index in part.indices]
        return not self.in_branch and self.node.operator == "=" and all(isinstance(i, tree.Name) for i in indices)


class _Body:
    """The steps of some blocks or of a function, and by key those that declare or assign each variable."""

    def __init__(self, parts: Mapping[str, tree.Compound]) -> None:
        self.steps = {name: list(_steps(part)) for name, part in parts.items()}
        self.declared: dict[str, tree.Type | tree.For | tree.ForEach] = {}
        self.assigned: dict[str, list[_Step]] = defaultdict(list)
        for step in (step for steps in self.steps.values() for step in steps):
            match step.node:
                case tree.Declaration(declared, declarators):
                    for declarator in declarators:
                        self.declared[declarator.name.key] = declared
                        if declarator.value:
                            assignment = tree.Assignment(declarator.name, "=", declarator.value)
                            self.assigned[declarator.name.key].append(_Step(assignment, step.loops))
                case (tree.For(variable) | tree.ForEach(variable)) as loop:
                    self.declared[variable.key] = loop
                case tree.Assignment(left):
                    for name in tree.find(tree.Name, unindexed(left)):
                        self.assigned[name.key].append(step)


type _Functions = Mapping[str, list[tuple[tree.FunctionDefinition, _Body]]]


def _steps(body: tree.Compound) -> Iterator[_Step]:
    pending = [_Step(body, ())]
    while pending:
        node, loops, in_branch = step = pending.pop()
        if not isinstance(node, tree.Compound | tree.Profile) or not tree.children(node):  # An empty loop runs too.
            yield step
        if isinstance(node, tree.While | tree.For | tree.ForEach):
            loops = (*loops, node)
        in_branch |= isinstance(node, tree.If)
        pending += [_Step(inner, loops, in_branch) for inner in reversed(tree.inner_statements(node))]


@lru_cache(maxsize=64)
def _outline(program: Program) -> tuple[_Body, _Functions]:
    functions = defaultdict(list)
    for node in program.blocks[FUNCTIONS].body.statements if FUNCTIONS in program.blocks else ():
        if isinstance(node, tree.FunctionDefinition) and node.body:
            functions[node.name].append((node, _Body({FUNCTIONS: node.body})))
    return _Body({name: block.body for name, block in program.blocks.items() if name != FUNCTIONS}), dict(functions)


class _Search:
    """Follows calls of the user's functions."""

    def __init__(self, functions: _Functions) -> None:
        self.functions, self.depth = functions, 0
        self._followed: dict[tuple[_Body, tuple[Extent, ...]], tuple[Extent, Work]] = {}

    @contextmanager
    def deeper(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > DEEPEST_SEARCH or len(self._followed) > MOST_CALLS:
            raise _UnboundedError
        yield
        self.depth -= 1

    def calls(self, name: str, arguments: Sequence[Extent]) -> list[tuple[Extent, Work]]:
        """The result and the work of each overload that may be meant."""
        if name in OPEN_ENDED:
            raise _UnboundedError
        overloads = self.functions.get(name.replace("_lupdf", "_lpdf").replace("_lupmf", "_lpmf"), ())
        return [
            self._call(*overload, arguments) for overload in overloads if len(overload[0].arguments) == len(arguments)
        ]

    def _call(self, function: tree.FunctionDefinition, body: _Body, given: Sequence[Extent]) -> tuple[Extent, Work]:
        arguments = {
            argument.name.key: extent.with_rank(argument.type.array_rank, argument.type.kind)
            for argument, extent in zip(function.arguments, given, strict=True)
        }
        if (key := (body, tuple(arguments.values()))) not in self._followed:
            with self.deeper():
                scope, steps = _Scope(self, body, arguments), body.steps[FUNCTIONS]
                returned = [scope.extent(n.value) for n, *_ in steps if isinstance(n, tree.Jump) and n.value]
                result = hull(returned).with_rank(function.returns.array_rank, function.returns.kind)
                self._followed[key] = result, scope.work(steps)
        return self._followed[key]


class _Scope:
    """The blocks, or one call of a function. The data or the arguments are `known` from the start."""

    def __init__(self, search: _Search, body: _Body, known: dict[str, Extent]) -> None:
        self.search, self.body, self.known = search, body, dict(known)
        self.variables = body.declared.keys() | known.keys()

    def work(self, steps: Sequence[_Step]) -> Work:
        total = Work()
        for node, loops, _ in steps:
            if isinstance(node, tree.While):
                raise _UnboundedError
            spent = [Work(statements=1)]
            parts: Sequence[tree.Node] = header(node)
            for part in parts or [node]:
                self.extent(part, spent)
            total = total.plus(Work(*map(sum, zip(*spent, strict=True))), self._times(loops))
        if not sum(total) < math.inf:
            raise _UnboundedError
        return total

    def _times(self, loops: Sequence[tree.Loop]) -> float:
        times = 1.0
        for loop in loops:
            if isinstance(loop, tree.While):
                raise _UnboundedError
            if isinstance(loop, tree.For):
                variable = self._variable(loop.variable.key)
                times *= max(1, variable.high - variable.low + 1)
            else:
                times *= max(1, self.extent(loop.container).length)
        return times

    def extent(self, root: tree.Node, spent: list[Work] | None = None) -> Extent:
        """How large its value can be. The work of computing it is added to `spent`."""
        costs = [] if spent is None else spent

        def combine(node: tree.Node, operands: list[Extent]) -> Extent:
            if isinstance(node, tree.Name):
                return self._variable(node.key)
            if isinstance(node, HANDLING):
                copied = sum(operand.size for operand in operands) if isinstance(node, tree.Call | tree.Tilde) else 0
                costs.append(Work(operations=1, elements=copied / COPIES_PER_ELEMENT))
            if isinstance(node, tree.Call | tree.Tilde) and (called := self._calls(node, operands)):
                costs.extend(work for _, work in called)
                return hull([result for result, _ in called])
            result = combined(node, operands)
            if isinstance(node, tree.Assignment):
                costs.append(_handling(operands[-1]))
            elif isinstance(node, HANDLING) and getattr(node, "function", "") not in SIZE_FUNCTIONS:
                costs.extend(_handling(extent) for extent in (result, *operands) if extent.shape)
            return result

        return tree.fold(root, combine)

    def _calls(self, node: tree.Call | tree.Tilde, operands: list[Extent]) -> list[tuple[Extent, Work]]:
        if isinstance(node, tree.Tilde):
            endings = ["_lpdf", "_lpmf"] + (["_lcdf", "_lccdf"] if node.truncation else [])
            operands = [hull([operands[0], operands.pop()]), *operands[1:]] if node.truncation else operands
            return [call for ending in endings for call in self.search.calls(node.distribution + ending, operands)]
        match node:
            case tree.Call("reduce_sum" | "reduce_sum_static", (tree.Name(partial_sum), *_)):
                _, sliced, _, *shared = operands
                ends = Extent(1, sliced.length)
                return self.search.calls(partial_sum, [sliced, ends, ends, *shared])
            case tree.Call(_, (tree.Name(key=key), *_)) if key not in self.variables:
                raise _UnboundedError  # A solver calls the function that it is handed for as long as it likes.
        return self.search.calls(node.function, operands)

    def _variable(self, key: str) -> Extent:
        if key not in self.known:
            with self.search.deeper():
                self.known[key] = self._worked_out(key)
        return self.known[key]

    def _worked_out(self, key: str) -> Extent:
        match declared := self.body.declared.get(key):
            case tree.For(_, low, high):
                return Extent(self.extent(low).low, self.extent(high).high)
            case tree.ForEach(_, container):
                whole = self.extent(container)
                shape = whole.shape[1:] if whole.array_rank else ()
                return whole._replace(shape=shape, array_rank=max(0, whole.array_rank - 1))
            case tree.Type():
                shape = tuple(max(0, self.extent(size).high) for size in declared.sizes)
                # This stands while its values are worked out, so one that feeds on itself has no bounds.
                self.known[key] = unknown = Extent(shape=shape, array_rank=declared.array_rank)
                if declared.kind != "int":
                    return unknown
                least, most = self._values(key)
                return unknown._replace(low=least, high=most)
        return Extent()  # A function that is handed to another.

    def _values(self, key: str) -> tuple[float, float]:
        """The range of an integer that is set, and perhaps then counts up or down."""
        starts, fall, rise = [], 0.0, 0.0
        steps = self.body.assigned.get(key, [])
        for node, loops, _ in steps:
            match node:
                case tree.Assignment(left, "=", tree.Binary("+" | "-" as sign, same, change)) if same == left:
                    pass
                case tree.Assignment(_, "+=" | "-=" as sign, change):
                    pass
                case _:
                    assert isinstance(node, tree.Assignment)
                    starts.append(self.extent(node.value) if node.operator == "=" else Extent())
                    continue
            step, times = self.extent(tree.Unary(sign[0], change)), self._times(loops)
            fall += times * step.low if step.low < 0 else 0
            rise += times * step.high if step.high > 0 else 0
        start = hull(starts)
        # One that is left unset holds the lowest integer.
        return start.low + fall if any(step.fills for step in steps) else -math.inf, start.high + rise


def _handling(extent: Extent) -> Work:
    side = min(extent.shape[-2:]) if len(extent.shape) >= 2 + extent.array_rank else 0
    return Work(elements=extent.size + side * side * side / FLOPS_PER_ELEMENT)
