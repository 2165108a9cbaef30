"""Guards around the branches and loops that stanli cannot decide while it loads.

It compiles each into a *region*, a small program of its own, and errs in four ways at a region's edge:

- It goes on using the constant that a variable held before the region assigned it.
- It loses what an `_lp` function adds, unless the region itself has a `target +=`.
- It crashes on a region's local variable if the same declaration was met outside a region before.
- It refuses a region that has no effect.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from stanchion.language import tree
from stanchion.language.dependencies import SimpleStatement
from stanchion.language.jumps import ZERO, declared
from stanchion.language.printer import printed
from stanchion.language.program import DATA, PARAMETERS, TRANSFORMED_DATA, TRANSFORMED_PARAMETERS, Program
from stanchion.language.queries import header, measured
from stanchion.language.tree import Assignment, Compound, If, Name, Node, Statement, find, inner_statements, walk
from stanchion.language.variation import Variation

# stanli does not evaluate a function that may reject until it runs, so to test this one makes a region.
UNDECIDED = tree.Call("stanchion_undecided", ())
# Transformed parameters cannot have `target +=`, but stanli takes a call of this for one.
NO_JACOBIAN = tree.Call("stanchion_nothing_jacobian", ())
DEFINITIONS = {
    UNDECIDED.function: f'int {UNDECIDED.function}() {{ if (0) reject(""); return 1; }}',
    NO_JACOBIAN.function: f"real {NO_JACOBIAN.function}() {{ return 0; }}",
}

type Control = If | tree.Loop


class Contents(NamedTuple):
    """What is inside a statement. `assigned` leaves out what is declared there too."""

    assigned: set[str]
    declares: bool
    has_region: bool


def settled_regions(program: Program) -> dict[str, "Regions"]:
    """Those of each block. Once stanli has forgotten a variable's value, a test of it makes a further region."""
    forgotten: set[str] = set()
    while True:
        variation = Variation(program, forgotten)
        found = {name: Regions(program, block, variation) for name, block in program.blocks.items()}
        exposed = {key for regions in found.values() if regions.spans for key in regions.exposed}
        if exposed <= forgotten:
            return found
        forgotten = forgotten | exposed


class Regions:
    """Those of one block. The program must have no two local variables of one name."""

    def __init__(self, program: Program, block: tree.ProgramBlock, variation: Variation) -> None:
        self.program, self.block = program, block
        is_evaluated = block.name not in (DATA, TRANSFORMED_DATA, PARAMETERS)
        statements = walk(block.body, into=inner_statements) if is_evaluated else ()
        self.spans = {s.span for s in statements if isinstance(s, tree.While) or variation.varies(*header(s))}

    def guarded(self) -> Compound:
        """The block's body."""
        if not self.spans:
            return self.block.body
        return tree.rewritten(self.block.body, self._guard, inner_statements)

    def _guard(self, node: Node) -> Node:
        if isinstance(node, Assignment) and (forgetting := self._forgetting(node)):
            node = Compound((node, *forgetting), span=node.span)
        elif isinstance(node, Compound):
            statements = [part for statement in node.statements for part in self._with_sequel(statement)]
            node = replace(node, statements=tuple(statements)) if len(statements) > len(node.statements) else node
        elif isinstance(node, If | tree.While | tree.For | tree.ForEach) and node.span in self.spans:
            node = self._guarded_region(node)
        if isinstance(node, Statement) and node.span in self._needing_outcome:
            node = Compound((declared(tree.Type("real"), _outcome(node.span)), node))
        return node

    def _with_sequel(self, statement: Statement) -> list[Statement]:
        return [statement, *self._forgetting(statement)] if isinstance(statement, tree.Declaration) else [statement]

    def _forgetting(self, statement: Assignment | tree.Declaration) -> list[Statement]:
        """What makes stanli forget the constants that a statement may have left in exposed variables."""
        given: list[tuple[Node, Node | None]] = []
        if isinstance(statement, tree.Declaration):
            given = [(d.name, d.value) for d in statement.declarators if d.value or statement.type.sizes]
        elif statement.operator == "=":
            given = [(statement.left, statement.value)]
        copies = [
            Assignment(name, "=", name)
            for name, value in given
            if isinstance(name, Name) and name.key in self.exposed and not self._uses_parameter(value)
        ]
        return [If(UNDECIDED, Compound(tuple(copies))), *copies] if copies else []

    def _uses_parameter(self, value: Node | None) -> bool:
        """Whether it is sure to, whatever the data."""

        def into(node: Node) -> list[Node]:
            match node:
                case tree.Binary("&&" | "||") | tree.Conditional():
                    return []
                case tree.Call(function) if function in self.program.functions or measured(node):
                    return []
            return tree.children(node)

        nodes = walk(value, into=into) if value else ()
        return any(isinstance(node, Name) and self.program.is_in(node.key, PARAMETERS) for node in nodes)

    def _guarded_region(self, region: Control) -> Control:
        opening = self._openings.get(region.span)
        if not isinstance(region, If):
            return replace(region, body=Compound((opening, region.body))) if opening else region
        if region.span in self._in_loops and self._contents[region.span].declares:
            # Where it can, a condition that is known to be false goes first, so that its branch is never compiled.
            tests = (UNDECIDED, region.condition) if region.otherwise else (region.condition, UNDECIDED)
            region = replace(region, condition=tree.Binary("&&", *tests))
        return replace(region, then=Compound((opening, region.then))) if opening else region

    @cached_property
    def _openings(self) -> dict[tree.Span, Statement]:
        """A statement that does nothing, for each region whose effect stanli might not see."""
        openings: dict[tree.Span, Statement] = {}
        for outermost in self._outermost:
            outcome = _outcome(outermost.span)
            for region in (node for node in walk(outermost, into=inner_statements) if node.span in self.spans):
                if not calls_lp(region):
                    if not self._surely_acts(region):
                        openings[region.span] = Assignment(outcome, "=", ZERO)
                elif self.block.name == TRANSFORMED_PARAMETERS:
                    openings[region.span] = Assignment(outcome, "=", NO_JACOBIAN)
                else:
                    openings[region.span] = tree.Increment("target", ZERO)
        return openings

    @cached_property
    def _needing_outcome(self) -> set[tree.Span]:
        assigning = [opening for opening in self._openings.values() if isinstance(opening, Assignment)]
        outcomes = {opening.left for opening in assigning}
        return {statement.span for statement in self._outermost if _outcome(statement.span) in outcomes}

    def _surely_acts(self, region: Node) -> bool:
        def into(node: Node) -> list[Node]:
            return inner_statements(node) if node is region or isinstance(node, Compound) else []

        lasting = self._contents[region.span].assigned - self._integers
        direct = [self._simple[node.span] for node in walk(region, into=into) if node.span in self._simple]
        return any(statement.assigned & lasting for statement in direct)

    @cached_property
    def _simple(self) -> dict[tree.Span, SimpleStatement]:
        return {s.node.span: s for s in self.program.all_statements if s.block == self.block.name}

    @cached_property
    def _outermost(self) -> list[Statement]:
        """The block's own statements, or those of each function."""
        found: list[Statement] = []
        for statement in self.block.body.statements:
            if not isinstance(statement, tree.FunctionDefinition):
                found.append(statement)
            elif statement.body:
                found += statement.body.statements
        return found

    @cached_property
    def _in_loops(self) -> set[tree.Span]:
        def outside_loops(node: Node) -> list[Node]:
            return [] if isinstance(node, tree.For | tree.ForEach) else inner_statements(node)

        return self.spans - {node.span for node in walk(self.block.body, into=outside_loops)}

    @cached_property
    def _contents(self) -> dict[tree.Span, Contents]:
        found: dict[tree.Span, Contents] = {}

        def gathered(node: Node, inner: list[Contents]) -> Contents:
            if simple := self._simple.get(node.span):
                contents = Contents(simple.assigned, bool(simple.declared), False)
            else:
                own = {
                    key
                    for s in inner_statements(node)
                    if s.span in self._simple
                    for key in self._simple[s.span].declared
                }
                contents = Contents(
                    set().union(*(part.assigned for part in inner)) - own,
                    isinstance(node, tree.ForEach) or any(part.declares for part in inner),
                    node.span in self.spans or any(part.has_region for part in inner),
                )
            found[node.span] = contents
            return contents

        for statement in self._outermost:
            tree.fold(statement, gathered, inner_statements)
        return found

    @cached_property
    def exposed(self) -> set[str]:
        """The variables that a region may assign. For a draw's output, it takes in the statements around it."""
        assigned = {key for contents in self._contents.values() if contents.has_region for key in contents.assigned}
        # One that is declared empty takes its size from its first value, which a copy of itself would spoil.
        return assigned - self._integers - {key for key, kind in self._types.items() if ZERO in kind.sizes}

    @cached_property
    def _integers(self) -> set[str]:
        """stanli does keep track of what regions do to these."""
        return {key for key, kind in self._types.items() if kind.kind == "int" and not kind.sizes}

    @cached_property
    def _types(self) -> dict[str, tree.Type]:
        declarations = [s.node for s in self._simple.values() if isinstance(s.node, tree.Declaration)]
        return {declarator.name.key: node.type for node in declarations for declarator in node.declarators}


def maybe_in_regions(program: Program) -> set[tree.Span]:
    """All that may come to stand in one, the bodies of the functions that are called there included."""
    variation, blocks = Variation(program), program.draw_blocks

    def is_decided_late(node: Node) -> bool:
        match node:
            case tree.While():
                return True
            case tree.Conditional(test) | tree.Binary("&&" | "||", test):
                return variation.varies(test)
        return isinstance(node, If | tree.For) and variation.varies(*header(node))

    def is_region(node: Node) -> bool:
        """A jump that is decided late draws in the loop or function that it leaves."""
        if not isinstance(node, tree.For | tree.ForEach | tree.FunctionDefinition):
            return is_decided_late(node)
        branches = [branch for branch in find(If, node) if find(tree.Jump, branch)]
        return any(map(is_decided_late, [node, *branches]))

    inside = find(Node, *filter(is_region, find(Node, *blocks)))
    definitions = find(tree.FunctionDefinition, *blocks)
    called = program.functions_called(*inside)
    return {node.span for node in [*inside, *find(Node, *(f for f in definitions if f.name in called))]}


def in_region(statement: Statement) -> str:
    """Text to stand in the statement's place."""
    if not isinstance(statement, tree.Declaration):
        return printed(Compound((If(UNDECIDED, statement),)))
    return declared_apart(statement, lambda assignment: printed(If(UNDECIDED, assignment)))


def declared_apart(declaration: tree.Declaration, guarded: Callable[[Assignment], str]) -> str:
    """Each value is given in a `guarded` assignment of its own, so that the variable stays in scope."""
    parts = []
    for declarator in declaration.declarators:
        parts.append(printed(declared(declaration.type, declarator.name)))
        if declarator.value:
            parts.append(guarded(Assignment(declarator.name, "=", declarator.value)))
    return " ".join(parts)


def _outcome(outermost: tree.Span) -> Name:
    return Name(f"stanchion_outcome_{outermost[0]}")


def calls_lp(node: Node) -> bool:
    return any(call.function.endswith(("_lp", "_jacobian")) for call in find(tree.Call, node))
