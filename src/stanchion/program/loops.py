"""How much a program loops, worked out from its text and data."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stanchion.program.expressions import evaluate, evaluate_size
from stanchion.program.program import PARAMETERS, TRANSFORMED_DATA, Program
from stanchion.program.syntax import Statement, split


class Loop(NamedTuple):
    iterations: int = 0
    line: int = 0


def longest_loop(program: Program, constants: Mapping[str, Any], branching: bool = False) -> Loop:
    """The statement run most often for each draw; with `branching`, among those that test a parameter.

    A range that cannot be evaluated counts as one iteration, so the count errs on the low side.
    """
    loops = [
        Loop(_repetitions(statement, constants), statement.line)
        for statement in program.statements
        if statement.controls
        and statement.block != TRANSFORMED_DATA
        and (not branching or _tests_a_parameter(program, statement))
    ]
    return max(loops, default=Loop())


def _repetitions(statement: Statement, constants: Mapping[str, Any]) -> int:
    known, count = dict(constants), 1
    for header in (control.header for control in statement.controls if control.keyword == "for"):
        ends = split(header[2:], ":")
        if len(ends) == 1:
            items = evaluate(ends[0], known)
            count *= len(items) if np.ndim(items) else 1
        elif (low := evaluate_size(ends[0], known)) is not None and (high := evaluate_size(ends[1], known)) is not None:
            count *= max(0, high - low + 1)
            known[header[0]] = (low + high) // 2  # Inner ranges are taken at the middle of outer ones.
    return count


def _tests_a_parameter(program: Program, statement: Statement) -> bool:
    tests = [control.header for control in statement.controls if control.keyword != "for"]
    if "?" in statement.tokens:
        before = statement.tokens[: statement.tokens.index("?")]
        tests.append(before[before.index("=") + 1 :] if "=" in before else before)
    tested = program.ancestors(key for test in tests for key in program.mentioned(statement.block, test))
    return not tested.isdisjoint(program.names(PARAMETERS))
