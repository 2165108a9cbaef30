"""How much a program loops, worked out from its text and data."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stanchion.language import tree
from stanchion.language.dependencies import SimpleStatement, identifiers_of
from stanchion.language.evaluation import evaluate, evaluate_size
from stanchion.language.program import DATA, PARAMETERS, TRANSFORMED_DATA, Function, Program
from stanchion.language.queries import measured, uses
from stanchion.language.tree import Expression, find

DEEPEST_CALL = 4


class Repetition(NamedTuple):
    """How often the statement on a line is run."""

    iterations: int = 0
    line: int = 0


class _CallFrame(NamedTuple):
    """The values known in a function or outside all, what depends on parameters there, and how often it is run."""

    known: dict[str, Any]
    varying: set[str]
    times: int = 1
    depth: int = 0


def longest_loop(program: Program, constants: Mapping[str, Any], branching: bool = False) -> Repetition:
    """The statement run most often for each draw; with `branching`, among those that test a parameter.

    A range that cannot be evaluated counts as one iteration, so the count errs on the low side.
    """
    statements = [s for s in program.statements if s.block not in (DATA, TRANSFORMED_DATA)]
    if not program.functions and not any(statement.around.is_nested for statement in statements):
        return Repetition()
    varying = identifiers_of(program.descendants(program.names(PARAMETERS))) if branching else set()
    frame = _CallFrame(dict(constants), varying)
    for name in program.names(TRANSFORMED_DATA):
        _declare(program.variables[name].node, frame.known)
    return max(_repetitions(program, statements, frame, branching), default=Repetition())


def _repetitions(
    program: Program, statements: Sequence[SimpleStatement], frame: _CallFrame, branching: bool
) -> Iterator[Repetition]:
    for statement in statements:
        _declare(statement.node, frame.known)
        known = dict(frame.known) if statement.around.loops else frame.known
        times = frame.times
        for loop in statement.around.loops:
            times *= _iterations(loop, known, branching)
        if (statement.around.is_nested or times > 1) and (not branching or _tests(statement, frame.varying)):
            yield Repetition(times, statement.line)
        if frame.depth == DEEPEST_CALL:
            continue
        for function, arguments in _own_calls(program, statement):
            pairs = list(zip(function.arguments, arguments, strict=True))
            values = {name.identifier: value for name, given in pairs if (value := _value(given, known)) is not None}
            varying = {name.identifier for name, given in pairs if _uses_any(given, frame.varying)}
            for inner in function.statements:
                if _uses_any(inner.node, varying):
                    varying |= identifiers_of(inner.assigned)
            callee = _CallFrame(values, varying, times, frame.depth + 1)
            yield from _repetitions(program, function.statements, callee, branching)


def _own_calls(program: Program, statement: SimpleStatement) -> Iterator[tuple[Function, tuple[Expression, ...]]]:
    """The user's functions that a statement may call, with their arguments."""
    calls = find(tree.Call, statement.node)
    for tilde in find(tree.Tilde, statement.node):
        calls += [tree.Call(tilde.distribution + end, (tilde.left, *tilde.arguments)) for end in ("_lpdf", "_lpmf")]
    for call in calls:
        name, arguments = call.function, call.arguments
        match arguments:
            case (tree.Name(partial_sum), sliced, _, *shared) if name.startswith("reduce_sum"):
                name, arguments = partial_sum, (sliced, tree.Number("1"), tree.Call("size", (sliced,)), *shared)
        for function in program.functions.get(name.replace("_lup", "_lp"), ()):
            if len(function.arguments) == len(arguments):
                yield function, arguments


def _declare(node: tree.Statement, known: dict[str, Any]) -> None:
    """Record an integer's first value, or an array's shape, for the ranges that use them."""
    if not isinstance(node, tree.Declaration):
        return
    shape = [_value(size, known) for size in node.type.sizes]
    for declarator in node.declarators:
        if shape and all(isinstance(size, int | np.integer | np.ndarray) and 0 <= size < 2**31 for size in shape):
            known[declarator.name.identifier] = np.broadcast_to(np.nan, shape[:2])
        elif not shape and node.type.kind == "int" and declarator.value:
            known[declarator.name.identifier] = _value(declarator.value, known)


def _value(expression: Expression, known: Mapping[str, Any]) -> Any:
    """As `evaluate`, but taking `rows` of a vector to be its length, which is what a range means by it."""
    name = measured(expression)
    if name and isinstance(expression, tree.Call) and (shape := np.shape(known.get(name.identifier, 0))):
        return {"cols": shape[-1], "num_elements": int(np.prod(shape))}.get(expression.function, shape[0])
    return evaluate(expression, known)


def _iterations(loop: tree.Loop, known: dict[str, Any], with_while: bool) -> int:
    match loop:
        case tree.While(tree.Binary("<" | "<=", tree.Name() | tree.Number(), limit)) if with_while:
            return max(1, evaluate_size(limit, known) or 1)
        case tree.ForEach(_, container) if np.ndim(elements := _value(container, known)):
            return len(elements)
        case tree.For(variable, first, last):
            ends = [_value(first, known), _value(last, known)]
            if all(np.ndim(end) == 0 and np.asarray(end).dtype.kind == "i" for end in ends):
                low, high = map(int, ends)
                known[variable.identifier] = (low + high) // 2  # Inner ranges are taken at the middle of outer ones.
                return max(0, high - low + 1)
    return 1


def _uses_any(node: tree.Node, names: set[str]) -> bool:
    return bool(names) and any(name.identifier in names for name, _ in uses(node))


def _tests(statement: SimpleStatement, varying: set[str]) -> bool:
    """Whether a condition around it, or in it, uses one of these."""
    choices = find(tree.Conditional, statement.node)
    return bool(varying & statement.around.tested) or any(_uses_any(choice.condition, varying) for choice in choices)
