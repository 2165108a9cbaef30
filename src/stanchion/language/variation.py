"""Which values can change from one evaluation to the next, through calls of the program's own functions too."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from stanchion.language import tree
from stanchion.language.dependencies import TARGET, SimpleStatement, reachable
from stanchion.language.program import DATA, DENSITY_SUFFIXES, PARAMETERS, TRANSFORMED_DATA, Function, Program
from stanchion.language.queries import header
from stanchion.language.tree import Node, find

# Stands among the keys of variables for whatever has to be run to be known.
RUN = "(run)"


class Variation:
    """What depends on parameters, random numbers, the target or a `while` loop. It errs on the side of too much."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def varies(self, *expressions: Node) -> bool:
        return bool(expressions) and not self._varying.isdisjoint(self._inputs(*expressions))

    def integer_arguments(self, statement: Node) -> list[Node]:
        """The integers that it gives to the program's own functions."""
        bindings = [binding for node in tree.walk(statement) for binding in self._bindings(node)]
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
        bodies = [(None, [s for s in program.statements if s.block not in (DATA, TRANSFORMED_DATA)])]
        for name, statements in [*bodies, *((n, f.statements) for n, fs in program.functions.items() for f in fs)]:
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
                for argument, given in self._bindings(node):
                    flows(self._inputs(*given), argument.key)
        return reachable(consequences, [RUN, TARGET, *program.names(PARAMETERS)])

    def _inputs(self, *nodes: Node) -> set[str]:
        return self._program.reads(*nodes) | self._calls(*nodes)

    def _calls(self, *nodes: Node) -> set[str]:
        names = [call.function for call in find(tree.Call, *nodes)]
        return {RUN if name.endswith("_rng") else _result(name) for name in names}

    def _bindings(self, node: Node) -> Iterator[tuple[tree.Name, tuple[Node, ...]]]:
        """The arguments of the functions that `node` may call, each with what it may be given."""
        if isinstance(node, tree.Tilde):
            names, given = [node.distribution + suffix for suffix in DENSITY_SUFFIXES], (node.left, *node.arguments)
        elif isinstance(node, tree.Call):
            names, given = [node.function], node.arguments
        else:
            return
        for function in self._named(*names):
            if len(function.arguments) == len(given):
                yield from zip(function.arguments, [(value,) for value in given], strict=True)
        # A function that is passed to another may be given any of the other arguments.
        for function in self._named(*(value.identifier for value in given if isinstance(value, tree.Name))):
            yield from ((argument, given) for argument in function.arguments if argument.key not in self._integers)

    @cached_property
    def _integers(self) -> set[str]:
        arguments = find(tree.Argument, *self._program.blocks.values())
        return {argument.name.key for argument in arguments if argument.type.kind == "int"}

    def _named(self, *names: str) -> list[Function]:
        return [f for name in {_defined(name) for name in names} for f in self._program.functions.get(name, ())]


def _defined(name: str) -> str:
    return name.replace("_lupdf", "_lpdf").replace("_lupmf", "_lpmf")


def _result(function: str) -> str:
    return f"{_defined(function)}()"


def _has_effect(statement: SimpleStatement) -> bool:
    return isinstance(statement.node, tree.Message) or TARGET in statement.assigned | statement.inputs
