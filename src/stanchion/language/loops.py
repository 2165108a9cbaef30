"""How much a program loops, worked out from its text and data."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stanchion.language.expressions import evaluate, evaluate_size
from stanchion.language.program import DATA, PARAMETERS, TRANSFORMED_DATA, Program, is_measured
from stanchion.language.syntax import Control, Expression, Statement, calls, split, targets

DEEPEST_CALL = 4


class Loop(NamedTuple):
    iterations: int = 0
    line: int = 0


class _Context(NamedTuple):
    """The values known where statements run, the names that depend on parameters, and how often they run."""

    known: dict[str, Any]
    varying: set[str]
    times: int = 1
    depth: int = 0


def longest_loop(program: Program, constants: Mapping[str, Any], branching: bool = False) -> Loop:
    """The statement run most often for each draw; with `branching`, among those that test a parameter.

    A range that cannot be evaluated counts as one iteration, so the count errs on the low side.
    """
    statements = [s for s in program.statements if s.block not in (DATA, TRANSFORMED_DATA)]
    if not program.functions and not any(statement.controls for statement in statements):
        return Loop()
    varying = {key.partition("@")[0] for key in program.descendants(program.names(PARAMETERS))} if branching else set()
    known = dict(constants)
    for name in program.names(TRANSFORMED_DATA):
        _declare(program.variables[name].statement, known)
    return max(_loops(program, statements, _Context(known, varying), branching), default=Loop())


def _loops(program: Program, statements: Sequence[Statement], context: _Context, branching: bool) -> Iterator[Loop]:
    for statement in statements:
        if statement.type:
            _declare(statement, context.known)
        known, times = dict(context.known) if statement.controls else context.known, context.times
        for control in statement.controls:
            times *= _iterations(control, known, branching)
        if (statement.controls or times > 1) and (not branching or _tests(statement, context.varying)):
            yield Loop(times, statement.line)
        for name, arguments in _own_calls(program, statement) if context.depth < DEEPEST_CALL else ():
            for function in (f for f in program.functions[name] if len(f.parameters) == len(arguments)):
                pairs = list(zip(function.parameters, arguments, strict=True))
                values = {p: value for p, argument in pairs if (value := _value(argument, known)) is not None}
                varying = {p for p, argument in pairs if _reads(argument, context.varying)}
                for inner in function.statements:
                    varying |= set(inner.declared or targets(inner.tokens)) if _reads(inner.tokens, varying) else set()
                inner_context = _Context(values, varying, times, context.depth + 1)
                yield from _loops(program, function.statements, inner_context, branching)


def _own_calls(program: Program, statement: Statement) -> Iterator[tuple[str, list[Expression]]]:
    """The user's functions that a statement calls, with their arguments."""
    if not program.functions:
        return
    left, *right = split(statement.tokens, "~")
    for name, inside in calls(statement.tokens):
        arguments = [part for side in split(inside, "|") for part in split(side) if part]
        if name.startswith("reduce_sum") and len(arguments) > 2:
            whole = ("size", "(", *arguments[1], ")")
            name, arguments = arguments[0][0], [arguments[1], ("1",), whole, *arguments[3:]]
        elif right and right[0][:1] == (name,):
            name, arguments = name + ("_lpdf" if f"{name}_lpdf" in program.functions else "_lpmf"), [left, *arguments]
        if (name := name.replace("_lup", "_lp")) in program.functions:
            yield name, arguments


def _declare(statement: Statement, known: dict[str, Any]) -> None:
    """Record an integer's first value, or an array's shape, for the ranges that use them."""
    assert statement.type
    shape = [_value(size, known) for size in statement.type.sizes]
    for name, definition in statement.declared.items():
        if shape and all(isinstance(size, int | np.integer | np.ndarray) and 0 <= size < 2**31 for size in shape):
            known[name] = np.broadcast_to(np.nan, shape[:2])
        elif not shape and statement.type.kind == "int" and definition:
            known[name] = _value(definition, known)


def _value(tokens: Expression, known: Mapping[str, Any]) -> Any:
    """As `evaluate`, but taking `rows` of a vector to be its length, which is what a range means by it."""
    if len(tokens) == 4 and is_measured(tokens, 2) and (shape := np.shape(known.get(tokens[2], 0))):
        return {"cols": shape[-1], "num_elements": int(np.prod(shape))}.get(tokens[0], shape[0])
    return evaluate(tokens, known)


def _iterations(control: Control, known: dict[str, Any], with_while: bool) -> int:
    if control.keyword == "while":
        is_counter = with_while and control.header[1:2] in (("<",), ("<=",))
        return max(1, (is_counter and evaluate_size(control.header[2:], known)) or 1)
    if control.keyword != "for":
        return 1
    ends = [_value(end, known) for end in split(control.header[2:], ":")]
    if len(ends) == 1:
        return len(ends[0]) if np.ndim(ends[0]) else 1
    if any(end is None or np.ndim(end) or np.asarray(end).dtype.kind != "i" for end in ends[:2]):
        return 1
    low, high = map(int, ends[:2])
    known[control.header[0]] = (low + high) // 2  # Inner ranges are taken at the middle of outer ones.
    return max(0, high - low + 1)


def _reads(tokens: Expression, names: set[str]) -> bool:
    return any(token in names and not is_measured(tokens, position) for position, token in enumerate(tokens))


def _tests(statement: Statement, varying: set[str]) -> bool:
    tests = [control.header for control in statement.controls if control.keyword != "for"]
    if "?" in statement.tokens:
        before = statement.tokens[: statement.tokens.index("?")]
        tests.append(before[before.index("=") + 1 :] if "=" in before else before)
    return any(_reads(test, varying) for test in tests)
