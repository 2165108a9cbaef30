"""What each statement reads and writes, and so which variables depend on which.

Variables go by their keys (`Name.key`), and the log density by TARGET. The order of statements is not taken into
account, so a variable may depend on less than is found here.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from stanchion.language import tree
from stanchion.language.queries import header, identifiers, measured, outside_brackets, uses
from stanchion.language.source import Source
from stanchion.language.tree import Node, children, find, walk

TARGET = "target"

type Graph = Mapping[str, set[str]]


def identifiers_of(keys: Iterable[str]) -> set[str]:
    """The names of these variables, which namesakes share."""
    return {key.partition("@")[0] for key in keys}


def reads(data: Mapping[str, tree.Type], *roots: Node) -> set[str]:
    """The variables that occur. To measure one of the `data` is only to read its declared sizes."""
    keys = set()
    for node in walk(*roots, into=lambda node: () if measured(node) else children(node)):
        if isinstance(node, tree.Name):
            keys.add(node.key)
        elif isinstance(node, tree.GetTarget):
            keys.add(TARGET)
        elif name := measured(node):
            keys |= identifiers(*data[name.key].sizes) if name.key in data else {name.key}
    return keys


@dataclass(frozen=True)
class Surroundings:
    """The loops, branches and profiles around a statement.

    Attributes:
        loops: Outermost first.
        headers: The conditions and ranges.
        reads: What the conditions and ranges read. A loop's variable depends on nothing; its body depends on these.
        tested: The names of the variables whose values the conditions use.
    """

    is_nested: bool = False
    loops: tuple[tree.Loop, ...] = ()
    headers: tuple[tree.Expression, ...] = ()
    reads: frozenset[str] = frozenset()
    tested: frozenset[str] = frozenset()

    def within(self, node: Node, data: Mapping[str, tree.Type]) -> "Surroundings":
        tests = header(node) if isinstance(node, tree.If | tree.While) else []
        return Surroundings(
            is_nested=True,
            loops=(*self.loops, node) if isinstance(node, tree.While | tree.For | tree.ForEach) else self.loops,
            headers=(*self.headers, *header(node)),
            reads=self.reads | reads(data, *header(node)),
            tested=self.tested | {name.identifier for name, _ in uses(*tests)},
        )


@dataclass(frozen=True, eq=False)
class SimpleStatement:
    """A statement that holds no others, in its place. `data` has the types of the program's data."""

    node: tree.Statement
    block: str
    line: int
    around: Surroundings
    data: Mapping[str, tree.Type]

    def calls(self, *suffixes: str) -> bool:
        """Whether it calls a function whose name ends in one of these."""
        return any(call.function.endswith(suffixes) for call in find(tree.Call, self.node))

    @cached_property
    def words(self) -> set[str]:
        """The names of all variables, functions and distributions in it."""
        functions = {call.function for call in find(tree.Call, self.node)}
        return identifiers(self.node) | functions | {tilde.distribution for tilde in find(tree.Tilde, self.node)}

    @property
    def declarators(self) -> tuple[tree.Declarator, ...]:
        return self.node.declarators if isinstance(self.node, tree.Declaration) else ()

    @property
    def declared(self) -> list[str]:
        return [declarator.name.key for declarator in self.declarators]

    @property
    def given_values(self) -> list[tree.Expression]:
        """What stands after each `=` that gives a variable its value."""
        if isinstance(self.node, tree.Assignment) and self.node.operator == "=":
            return [self.node.value]
        return [declarator.value for declarator in self.declarators if declarator.value]

    @property
    def loop_variables(self) -> set[str]:
        return {loop.variable.identifier for loop in self.around.loops if not isinstance(loop, tree.While)}

    @cached_property
    def assigned(self) -> set[str]:
        """What it declares or gives a value to."""
        keys = set(self.declared)
        match self.node:
            case tree.Assignment(left):
                keys = {node.key for node in outside_brackets(left) if isinstance(node, tree.Name)}
            case tree.Increment() | tree.Tilde():
                keys = {TARGET}
            case tree.Message("reject") if self.block in ("transformed parameters", "model"):
                keys = {TARGET}
        if self.block != "generated quantities" and self.calls("_lp", "_jacobian"):
            keys.add(TARGET)
        return keys

    @cached_property
    def inputs(self) -> set[str]:
        """What it reads, its surroundings included. An assignment may keep part of its variable, so reads that too."""
        return (reads(self.data, self.node) | self.around.reads).difference(self.declared)


def simple_statements(
    source: Source, block: str, body: tree.Statement, data: Mapping[str, tree.Type]
) -> Iterator[SimpleStatement]:
    pending: list[tuple[Node, Surroundings]] = [(body, Surroundings())]
    while pending:
        node, around = pending.pop()
        if inner := tree.inner_statements(node):
            if not isinstance(node, tree.Compound):
                around = around.within(node, data)
            pending += [(child, around) for child in reversed(inner)]
        elif isinstance(node, tree.Statement) and not isinstance(node, tree.Compound | tree.Skip):
            yield SimpleStatement(node, block, source.line_at(node.span[0]), around, data)


def direct_inputs(statements: list[SimpleStatement]) -> Graph:
    """For each variable, those that the statements which assign it read."""
    jumps: dict[tree.Span, set[str]] = defaultdict(set)  # What decides whether the rest of each loop is run.
    for statement in statements:
        if isinstance(statement.node, tree.Jump) and statement.around.loops:
            jumps[statement.around.loops[-1].span] |= statement.inputs
    graph: dict[str, set[str]] = defaultdict(set)
    for statement in statements:
        for key in statement.assigned:
            graph[key].update(statement.inputs, *(jumps[loop.span] for loop in statement.around.loops))
    return dict(graph)


def reachable(graph: Graph, starts: Iterable[str]) -> set[str]:
    found = set(starts)
    frontier = list(found)
    while frontier:
        fresh = graph.get(frontier.pop(), set()) - found
        found |= fresh
        frontier += fresh
    return found
