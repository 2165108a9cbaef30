"""Finding the statement that a program fails at, by running it with more or fewer of its statements.

Statements are ranked so that each comes after all that it may depend on. The shortest run of them that still fails
then ends at the culprit, and not at a statement that only feeds it a bad value.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from stanchion.language import tree
from stanchion.language.dependencies import TARGET, direct_inputs, reachable
from stanchion.language.program import DATA, DENSITY_SUFFIXES, FUNCTIONS, PARAMETERS, Program
from stanchion.language.queries import header
from stanchion.language.rewriting import Edit, edited
from stanchion.language.tree import Node, children, find

LOOPS = (tree.While, tree.For, tree.ForEach)


class Step(NamedTuple):
    """A simple statement, or the head of a loop or a branch. `around` holds it, outermost first."""

    node: tree.Statement
    around: tuple[Node, ...]

    @property
    def parts(self) -> Sequence[Node]:
        return header(self.node) or [self.node]

    @property
    def calls(self) -> list[tuple[str, Node]]:
        """Each call with its function's name. A `~` statement calls its distribution under every suffix."""
        tildes = find(tree.Tilde, *self.parts)
        found: list[tuple[str, Node]] = [(call.function, call) for call in find(tree.Call, *self.parts)]
        return found + [(tilde.distribution + suffix, tilde) for tilde in tildes for suffix in DENSITY_SUFFIXES]


def culprits(program: Program, fails: Callable[[Program], bool], blocks: Collection[str]) -> list[Step]:
    """The step of these blocks at which the program `fails`, then those within the functions that it calls."""
    bisection, found = _Bisection(program), []
    scopes: list[Node] = [block for name, block in program.blocks.items() if name in blocks and name != FUNCTIONS]
    searched = set()
    while scopes and (step := bisection.shortest_failure(scopes, fails)):
        found.append(step)
        searched |= {scope.span for scope in scopes}
        scopes = [function for function in _called(program, step) if function.span not in searched]
        # A function that has been cut short gives other values, on which a loop around it may never end.
        if len(find(tree.While, *program.blocks.values())) > len(find(tree.While, *scopes)):
            break
    return found


def _called(program: Program, step: Step) -> list[tree.FunctionDefinition]:
    names = {name for name, _ in step.calls} | {name.identifier for name in find(tree.Name, *step.parts)}
    names |= {name.replace("_lup", "_lp") for name in names}
    return [f for f in find(tree.FunctionDefinition, *program.blocks.values()) if f.name in names and f.body]


def _steps(scope: Node) -> Iterator[Step]:
    """In the order of the text."""
    pending: list[tuple[Node, tuple[Node, ...]]] = [(scope, ())]
    while pending:
        node, around = pending.pop()
        holds_only = isinstance(node, tree.Compound | tree.Profile | tree.FunctionDefinition | tree.Skip)
        if isinstance(node, tree.Statement) and not holds_only:
            yield Step(node, around)
        pending += [(inner, (*around, node)) for inner in children(node)[::-1] if isinstance(inner, tree.Statement)]


class _Bisection:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._simple = {statement.node.span: statement for statement in program.all_statements}
        self._inputs = direct_inputs(program.all_statements)
        self._settled: list[Edit] = []  # The cuts of earlier searches.

    def shortest_failure(self, scopes: Sequence[Node], fails: Callable[[Program], bool]) -> Step | None:
        """None if the failure needs nothing in `scopes`."""
        steps = self._ranked([step for scope in scopes for step in _steps(scope)])

        def fails_with(count: int) -> bool:
            return fails(edited(self._program, self._settled + self._cuts(steps, count)))

        count = bisect_left(range(len(steps)), True, key=fails_with)
        self._settled += self._cuts(steps, count)
        return steps[count - 1] if count else None

    def _ranked(self, steps: Sequence[Step]) -> list[Step]:
        """Text order, except within a loop, where a later statement may feed an earlier one."""
        ranks: dict[tree.Span, tuple[int, int, bool]] = {}
        jumps: dict[int, set[str]] = defaultdict(set)  # What decides whether each loop gets this far.
        for step in steps:
            outermost = next((node for node in step.around if isinstance(node, LOOPS)), step.node)
            start = outermost.span[0]
            keys = self._program.reads(*step.parts, *(part for node in step.around for part in header(node)))
            if isinstance(step.node, tree.Jump):
                jumps[start] |= keys
            assigned = self._assigned(step)
            needs = len(reachable(self._inputs, (keys | jumps[start] | assigned) - {TARGET})) + (TARGET in assigned)
            # Among statements that feed each other, `i += 1` is less likely to fail than `x[i]`.
            ranks[step.node.span] = start, needs, bool(step.calls or find(tree.Indexed, *step.parts))
        return sorted(steps, key=lambda step: ranks[step.node.span])

    def _assigned(self, step: Step) -> set[str]:
        return self._simple[step.node.span].assigned if step.node.span in self._simple else set()

    def _cuts(self, steps: Sequence[Step], count: int) -> list[Edit]:
        """Remove all but the first `count` steps, and whatever cannot stand without those removed."""
        unwanted = {step.node.span for step in steps[count:]}
        edits: list[Edit] = []
        removed: list[Step] = []
        loops: list[tree.While] = []
        undeclared: set[str] = set()
        for step in sorted(steps, key=lambda step: step.node.span[0]):
            if edits and step.node.span[0] < edits[-1][0][1]:
                removed.append(step)
            elif step.node.span in unwanted or any(name.key in undeclared for name in find(tree.Name, *step.parts)):
                removed.append(step)
                undeclared |= {declarator.name.key for declarator in find(tree.Declarator, step.node)}
                edits.append((step.node.span, self._stand_in(step, undeclared)))
            elif isinstance(step.node, tree.While):
                loops.append(step.node)
        for number, loop in enumerate(loops):
            if self._may_not_end(loop, removed):
                edits.append(((loop.span[0], loop.span[0] + len("while")), f"for (stanchion_once_{number} in 1:1) if"))
        return edits

    def _may_not_end(self, loop: tree.While, removed: Sequence[Step]) -> bool:
        leaving = [step for step in find(tree.If, loop) if find(tree.Jump, step)]
        steering = reachable(self._inputs, self._program.reads(loop.condition, *(step.condition for step in leaving)))
        earlier = [step for step in removed if step.node.span[0] < loop.span[1]]
        return any(isinstance(step.node, tree.Jump) or self._assigned(step) & steering for step in earlier)

    def _stand_in(self, step: Step, undeclared: set[str]) -> str:
        """It does nothing, but seems to use the same variables, or the compiler would drop what computes them."""
        scope = step.around[0]
        if isinstance(scope, tree.ProgramBlock) and scope.name in (DATA, PARAMETERS):
            return ""
        used = {
            name.identifier
            for name in find(tree.Name, step.node)
            if name.key not in undeclared and name.declared_at is not None and name.declared_at < step.node.span[0]
        }
        text = f"if (is_nan(0)) reject({', '.join(sorted(used))});" if used else ""
        if isinstance(scope, tree.FunctionDefinition) and any(
            j.keyword == "return" for j in find(tree.Jump, step.node)
        ):
            is_last = scope.body is not None and scope.body.statements[-1] is step.node
            text += _any_return(scope.returns) if is_last or isinstance(step.node, tree.Jump) else ""
        return f"{{ {text} }}"


def _any_return(result: tree.UnsizedType) -> str:
    if result.kind == "void":
        return "return;"
    values = {"vector": "[1]'", "row_vector": "[1]", "matrix": "[[1]]", "int": "1"}
    return f"return {'{' * result.array_rank}{values.get(result.kind, '1.0')}{'}' * result.array_rank};"
