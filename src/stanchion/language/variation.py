"""Which values can change from one evaluation to the next, through calls of the program's own functions too."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from stanchion.language import tree
from stanchion.language.dependencies import TARGET, SimpleStatement, reachable
from stanchion.language.program import (
    DATA,
    FUNCTIONS,
    GENERATED,
    PARAMETERS,
    TRANSFORMED_DATA,
    Program,
)
from stanchion.language.queries import SIZE_FUNCTIONS, header
from stanchion.language.tree import Node, find

# Stands among the keys of variables for whatever has to be run to be known.
RUN = "(run)"
PARAMETER, ITERATION = "(parameter)", "(iteration)"


class Variation:
    """What depends on parameters, random numbers, the target or a `while` loop. It errs on the side of too much."""

    def __init__(self, program: Program, unknown: Collection[str] = ()) -> None:
        """The variables that are `unknown` count as varying too."""
        self._program, self._unknown = program, unknown

    def varies(self, *expressions: Node) -> bool:
        return bool(expressions) and not self._varying.isdisjoint(self._inputs(*expressions))

    def integer_arguments(self, statement: Node) -> list[Node]:
        """The integers that it gives to the program's own functions."""
        bindings = [binding for node in tree.walk(statement) for binding in _bindings(self._program, node)]
        return [value for argument, given in bindings if argument.key in self._integers for value in given]

    @cached_property
    def _varying(self) -> set[str]:
        program = self._program
        consequences: dict[str, set[str]] = defaultdict(set)

        def flows(inputs: set[str], *keys: str) -> None:
            for source in inputs:
                consequences[source].update(keys)

        for name, overloads in program.functions.items():
            if any(_has_effect(statement) for function in overloads for statement in function.statements):
                flows({RUN}, _result(name))
        bodies = [("", [s for s in program.statements if s.block not in (DATA, TRANSFORMED_DATA)])]
        bodies += [(name, f.statements) for name, overloads in program.functions.items() for f in overloads]
        for name, statements in bodies:
            for statement in statements:
                calls = self._calls(statement.node, *statement.around.headers)
                inputs = statement.inputs | calls
                if any(isinstance(loop, tree.While) for loop in statement.around.loops):
                    inputs |= {RUN}
                flows(inputs, *statement.assigned)
                if name:
                    flows(calls, _result(name))
        for block in program.blocks.values():
            for node in tree.walk(block) if block.name != TRANSFORMED_DATA else ():
                if isinstance(node, tree.For | tree.ForEach):
                    flows(self._inputs(*header(node)), node.variable.key)
                for argument, given in _bindings(self._program, node):
                    flows(self._inputs(*given), argument.key)
        return reachable(consequences, [RUN, TARGET, *program.names(PARAMETERS), *self._unknown])

    def _inputs(self, *nodes: Node) -> set[str]:
        return self._program.reads(*nodes) | self._calls(*nodes)

    def _calls(self, *nodes: Node) -> set[str]:
        calls = find(tree.Call, *nodes)
        return {RUN if call.function.endswith("_rng") else _result(self._program.callee(call)) for call in calls}

    @cached_property
    def _integers(self) -> set[str]:
        arguments = find(tree.Argument, *self._program.blocks.values())
        return {argument.name.key for argument in arguments if argument.type.kind == "int"}


class Origins:
    """What the values of each draw are worked out from, given that they are reached.

    A branch or loop around the whole life of a variable does not count, and nor does measuring a container.
    """

    def __init__(self, program: Program) -> None:
        self._program = program

    def has(self, origin: str, expression: Node) -> bool:
        """`origin` is PARAMETER or ITERATION."""
        return not self._descendants[origin].isdisjoint(values_read(expression))

    @cached_property
    def _descendants(self) -> dict[str, set[str]]:
        program = self._program
        consequences: dict[str, set[str]] = defaultdict(set)

        def flows(inputs: set[str], key: str) -> None:
            for source in inputs:
                consequences[source].add(key)

        for statement in program.all_statements:
            if statement.block == TRANSFORMED_DATA:
                continue
            around = statement.around
            for key in statement.assigned - {TARGET}:
                declared_at = int(key.partition("@")[2] or 0)
                flows(values_read(statement.node, *(h for h in around.headers if h.span[0] > declared_at)), key)
                if any(loop.span[0] > declared_at for loop in around.loops):
                    flows({ITERATION}, key)
        for node in find(Node, *program.draw_blocks):
            if isinstance(node, tree.For):  # Its end says how far the counter goes, but not what it is.
                flows(values_read(node.low) | {ITERATION}, node.variable.key)
            elif isinstance(node, tree.ForEach):
                flows(values_read(node.container) | {ITERATION}, node.variable.key)
            for argument, given in _bindings(program, node):
                flows(values_read(*given), argument.key)
        drawn = [key for s in program.all_statements if s.block == GENERATED and s.calls("_rng") for key in s.assigned]
        starts = {PARAMETER: [TARGET, *program.names(PARAMETERS), *drawn], ITERATION: [ITERATION]}
        return {origin: reachable(consequences, keys) for origin, keys in starts.items()}


def values_read(*roots: Node) -> set[str]:
    """The variables whose values matter. Of a container that is measured, only the ends of its slices do."""

    def into(node: Node) -> Sequence[Node]:
        is_measure = isinstance(node, tree.Call) and node.function in SIZE_FUNCTIONS
        return find(tree.Slice, node) if is_measure else tree.children(node)

    nodes = list(tree.walk(*roots, into=into))
    keys = {node.key for node in nodes if isinstance(node, tree.Name)}
    return keys | {TARGET for node in nodes if isinstance(node, tree.GetTarget)}


def _bindings(program: Program, node: Node) -> Iterator[tuple[tree.Name, tuple[Node, ...]]]:
    """The arguments of the functions that `node` may call, each with what it may be given."""
    if not isinstance(node, tree.Tilde | tree.Call):
        return
    given = (node.left, *node.arguments) if isinstance(node, tree.Tilde) else node.arguments
    for function in program.functions.get(program.callee(node) or "", ()):
        if len(function.arguments) == len(given):
            yield from zip(function.arguments, [(value,) for value in given], strict=True)
    # A function that is passed to another may be given any of the other arguments, but no integer that varies.
    passed = {program.callee(value) for value in given if isinstance(value, tree.Name)} - {None}
    for definition in find(tree.FunctionDefinition, program.blocks[FUNCTIONS]) if passed else ():
        if definition.name in passed:
            yield from ((argument.name, given) for argument in definition.arguments if argument.type.kind != "int")


def _result(function: str | None) -> str:
    return f"{function}()"


def _has_effect(statement: SimpleStatement) -> bool:
    return isinstance(statement.node, tree.Message) or TARGET in statement.assigned | statement.inputs
