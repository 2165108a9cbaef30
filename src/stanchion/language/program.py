"""A Stan program: its blocks and variables, and what its statements say about them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from stanchion.language import tree
from stanchion.language.dependencies import (
    TARGET,
    Graph,
    SimpleStatement,
    direct_inputs,
    reachable,
    reads,
    simple_statements,
)
from stanchion.language.evaluation import evaluate, evaluate_size
from stanchion.language.parser import parse
from stanchion.language.printer import printed
from stanchion.language.queries import header
from stanchion.language.source import Source
from stanchion.language.tree import find

FUNCTIONS, DATA, TRANSFORMED_DATA = "functions", "data", "transformed data"
PARAMETERS, TRANSFORMED_PARAMETERS = "parameters", "transformed parameters"
MODEL, GENERATED = "model", "generated quantities"
DENSITY_BLOCKS = (FUNCTIONS, TRANSFORMED_PARAMETERS, MODEL)
DENSITY_SUFFIXES = ("_lpdf", "_lupdf", "_lpmf", "_lupmf")


class Function(NamedTuple):
    arguments: list[tree.Name]
    statements: list[SimpleStatement]


class Distributed(NamedTuple):
    """`left ~ distribution(arguments)`, however it was spelt."""

    left: tree.Expression
    distribution: str
    arguments: tuple[tree.Expression, ...]
    statement: SimpleStatement


@dataclass(frozen=True, eq=False)
class Program:
    """The text is parsed when first needed. By then Stan has checked it, so a mistake gets Stan's own message."""

    source: Source

    def __reduce__(self) -> tuple[Any, ...]:
        return read_program, (self.source,)

    @cached_property
    def blocks(self) -> dict[str, tree.ProgramBlock]:
        return {block.name: block for block in parse(self.source).blocks}

    @cached_property
    def statements(self) -> list[SimpleStatement]:
        """All but those of functions, in the order of the text."""
        blocks = [block for block in self.blocks.values() if block.name != FUNCTIONS]
        return [statement for block in blocks for statement in self._flattened(block.name, block.body)]

    @cached_property
    def functions(self) -> dict[str, list[Function]]:
        """The overloads of each function that the program defines."""
        found = defaultdict(list)
        for node in self._top_level(FUNCTIONS):
            if isinstance(node, tree.FunctionDefinition) and node.body:
                arguments = [argument.name for argument in node.arguments]
                found[node.name].append(Function(arguments, self._flattened(FUNCTIONS, node.body)))
        return dict(found)

    @property
    def all_statements(self) -> list[SimpleStatement]:
        """Those of functions too, which come last."""
        return self.statements + [s for overloads in self.functions.values() for f in overloads for s in f.statements]

    def _top_level(self, block: str) -> tuple[tree.Statement, ...]:
        return self.blocks[block].body.statements if block in self.blocks else ()

    def _flattened(self, block: str, body: tree.Compound) -> list[SimpleStatement]:
        return list(simple_statements(self.source, block, body, self._data_types))

    @cached_property
    def _data_types(self) -> dict[str, tree.Type]:
        return _declared_types(self._top_level(DATA))

    @cached_property
    def types(self) -> dict[str, tree.Type]:
        """The type of every variable, local ones included, by key."""
        return _declared_types(statement.node for statement in self.statements)

    @cached_property
    def variables(self) -> dict[str, SimpleStatement]:
        """The declaration of each variable of a block, as opposed to a local one."""
        return {d.name.key: s for s in self.statements for d in s.declarators if d.name.declared_at is None}

    @cached_property
    def sizes(self) -> dict[str, list[str]]:
        """The sizes of every variable as text, by which axes are matched and labels are kept."""
        return {key: [printed(size) for size in declared.sizes] for key, declared in self.types.items()}

    def names(self, *blocks: str) -> list[str]:
        return [name for name, declaration in self.variables.items() if declaration.block in blocks]

    def is_in(self, name: str, *blocks: str) -> bool:
        return name in self.variables and self.variables[name].block in blocks

    @property
    def outputs(self) -> list[str]:
        return self.names(PARAMETERS, TRANSFORMED_PARAMETERS, GENERATED)

    def statements_in(self, *blocks: str) -> list[SimpleStatement]:
        return [statement for statement in self.statements if statement.block in blocks]

    @cached_property
    def prints(self) -> list[SimpleStatement]:
        return [s for s in self.all_statements if isinstance(s.node, tree.Message) and s.node.keyword == "print"]

    def callee(self, node: tree.Node) -> str | None:
        """The function of the program's own that this call or `~` statement names, or that this name passes on."""
        match node:
            case tree.Tilde(_, distribution):
                names = [distribution + suffix for suffix in DENSITY_SUFFIXES]
            case tree.Call(name) | tree.Name(name):
                names = [name.replace("_lupdf", "_lpdf").replace("_lupmf", "_lpmf")]
            case _:
                return None
        return next((name for name in names if name in self.functions), None)

    def calls_own(self, node: tree.Node) -> bool:
        return any(map(self.callee, find(tree.Call, node)))

    def functions_holding(self, is_sought: Callable[[tree.Node], bool]) -> set[str]:
        """The program's own functions that hold such a node, or call one that does."""
        holding, callers = set(), defaultdict(set)
        for definition in self._top_level(FUNCTIONS):
            assert isinstance(definition, tree.FunctionDefinition)
            for node in find(tree.Node, definition):
                if is_sought(node):
                    holding.add(definition.name)
                if callee := self.callee(node):
                    callers[callee].add(definition.name)
        return reachable(callers, holding)

    def functions_called(self, *nodes: tree.Node) -> set[str]:
        """Those of its own that these very nodes call, directly or not."""
        callees: dict[str, set[str]] = defaultdict(set)
        for definition in find(tree.FunctionDefinition, *self._top_level(FUNCTIONS)):
            callees[definition.name] |= {name for node in find(tree.Node, definition) if (name := self.callee(node))}
        return reachable(callees, [name for node in nodes if (name := self.callee(node))])

    @property
    def density_blocks(self) -> list[tree.ProgramBlock]:
        """Those whose statements may run in each evaluation of the density."""
        return [block for name, block in self.blocks.items() if name in DENSITY_BLOCKS]

    @property
    def draw_blocks(self) -> list[tree.ProgramBlock]:
        """Those, and generated quantities."""
        return [block for name, block in self.blocks.items() if name in (*DENSITY_BLOCKS, GENERATED)]

    def reads(self, *nodes: tree.Node) -> set[str]:
        return reads(self._data_types, *nodes)

    @cached_property
    def _direct_inputs(self) -> Graph:
        return direct_inputs(self.statements)

    @cached_property
    def _direct_outputs(self) -> Graph:
        graph = defaultdict(set)
        for key, inputs in self._direct_inputs.items():
            if not self.is_in(key, DATA, PARAMETERS):
                for source in inputs:
                    graph[source].add(key)
        return dict(graph)

    def ancestors(self, keys: Iterable[str]) -> set[str]:
        """These variables and all that their values may depend on."""
        return reachable(self._direct_inputs, keys)

    def descendants(self, keys: Iterable[str]) -> set[str]:
        """These variables and all that is computed from them."""
        return reachable(self._direct_outputs, keys)

    @cached_property
    def fitted(self) -> set[str]:
        """All that the posterior depends on."""
        return self.ancestors([TARGET, *self.names(PARAMETERS)])

    @cached_property
    def distributed(self) -> list[Distributed]:
        return [found for statement in self.statements_in(MODEL) for found in _distributed(statement)]

    @cached_property
    def observed(self) -> list[str]:
        """The data that the model gives a distribution to, directly or through transformed data."""
        found: list[str] = []
        for left, _, _, statement in self.distributed:
            names = find(tree.Name, left)
            # A loop variable, as in `for (v in y) v ~ ...`, stands for what it runs over.
            loops = [loop for loop in statement.around.loops if not isinstance(loop, tree.While)]
            names += [name for loop in loops if loop.variable in names for name in find(tree.Name, *header(loop))]
            first = next((name.identifier for name in names if name.identifier in self.variables), "")
            if self.is_in(first, DATA):
                found.append(first)
            elif self.is_in(first, TRANSFORMED_DATA):
                origins = self.ancestors([first])
                found += [name for name in self.names(DATA) if name in origins and self.types[name].sizes]
        return list(dict.fromkeys(found))

    @property
    def has_random_data(self) -> bool:
        """Whether transformed data draw random numbers."""
        return any(statement.calls("_rng") for statement in self.statements_in(TRANSFORMED_DATA))

    @cached_property
    def literals(self) -> list[float]:
        """The numbers written in the program's simple statements, generated quantities aside."""
        nodes = [statement.node for statement in self.statements if statement.block != GENERATED]
        texts = {number.text for number in find(tree.Number, *nodes)}
        # The `.1` of `pair.1` counts too. These numbers choose starting points, so a seed's draws depend on it.
        texts |= {f".{projection.member}" for projection in find(tree.Projection, *nodes)}
        numbers = {float(text) for text in texts if not text.endswith("i")}
        return sorted(number for number in numbers if 0 < number < math.inf)

    @cached_property
    def _constant_definitions(self) -> dict[str, tree.Expression]:
        reassigned = {key for s in self.statements if isinstance(s.node, tree.Assignment) for key in s.assigned}
        return {
            key: declarator.value
            for statement in self.statements_in(TRANSFORMED_DATA)
            for declarator in statement.declarators
            if declarator.value and (key := declarator.name.key) in self.variables and key not in reassigned
            if self.types[key].kind in ("int", "real") and not self.types[key].sizes
        }

    def constants(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """The data, with those scalars of transformed data that can be worked out without Stan."""
        known = dict(data)
        for name, definition in self._constant_definitions.items():
            if (value := evaluate(definition, known)) is not None:
                known[name] = value if self.types[name].kind == "int" else value * 1.0
        return known

    def shape(self, name: str, constants: Mapping[str, Any]) -> tuple[int | None, ...]:
        return tuple(evaluate_size(size, constants) for size in self.types[name].sizes)

    def width(self, names: Iterable[str], constants: Mapping[str, Any]) -> int:
        """How many numbers these variables hold, at least."""
        return sum(math.prod(max(size or 0, 0) for size in self.shape(name, constants)) for name in names)


def _declared_types(statements: Iterable[tree.Statement]) -> dict[str, tree.Type]:
    declarations = [node for node in statements if isinstance(node, tree.Declaration)]
    return {declarator.name.key: node.type for node in declarations for declarator in node.declarators}


def _distributed(statement: SimpleStatement) -> Iterator[Distributed]:
    for tilde in find(tree.Tilde, statement.node):
        yield Distributed(tilde.left, tilde.distribution, tilde.arguments, statement)
    for call in find(tree.Call, statement.node):
        if call.function.endswith(DENSITY_SUFFIXES) and call.arguments:
            yield Distributed(call.arguments[0], call.function.rpartition("_")[0], call.arguments[1:], statement)


@lru_cache(maxsize=64)
def read_program(source: Source) -> Program:
    """The one Program for a source, so that what has been worked out about it is shared."""
    return Program(source)
