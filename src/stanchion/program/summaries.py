"""Summaries of the data that a fit relied on, such as the mean on which a predictor was centred.

New data would silently change such a summary, and with it the meaning of the fitted parameters.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from stanchion.core.errors import InputError
from stanchion.program.expressions import evaluate
from stanchion.program.program import GENERATED, PARAMETERS, TARGET, TRANSFORMED_DATA, Program
from stanchion.program.syntax import Expression, Statement, Type, bracketed, calls, spelled, split

REDUCTIONS = {
    "mean", "sd", "variance", "min", "max", "sum", "prod", "quantile", "dot_self", "norm1", "norm2", "crossprod",
    "log_sum_exp", "qr_thin_Q", "qr_thin_R", "qr_Q", "qr_R", "svd_U", "svd_V", "singular_values", "rank",
}  # fmt: skip


def refuse_changed_summaries(
    program: Program, old: Mapping[str, Any], new: Mapping[str, Any], changed: set[str]
) -> None:
    """Raise if predictions would use a summary, of data in `changed`, that the model used too."""
    changed = {name for name in changed if program.variables[name].type.sizes}
    fitted, predicted = (
        program.ancestors([TARGET, *program.names(PARAMETERS)]),
        program.ancestors(program.names(GENERATED) or program.outputs),
    )
    before, after = program.constants(old), program.constants(new)

    def differs(expression: Expression) -> bool:
        was, now = evaluate(expression, before), evaluate(expression, after)
        return was is None or now is None or not np.allclose(was, now, rtol=1e-12, atol=0)

    def refuse(what: str, statement: Statement) -> None:
        raise InputError(
            f"The new data would change {what} ({program.source.place(statement.line)}), which the fit relied on, so "
            "predictions would be wrong. Pass that value in as data, or declare separate data for the new rows."
        )

    relied_on = {
        call for s in program.statements if program.assigned(s) & fitted for call in _reductions(program, s, changed)
    }
    for statement in program.statements:
        for call in _reductions(program, statement, changed) if program.assigned(statement) & predicted else ():
            if call in relied_on and differs(call):
                refuse(spelled(call), statement)
    rows = {token for name in changed for token in program.variables[name].type.sizes[0] if token[0].isalpha()}
    literal_rows = {program.variables[name].type.sizes[0] for name in changed}
    for statement in (s for s in program.statements if s.block == TRANSFORMED_DATA and s.type):
        for name in statement.declared:
            key = program.key(TRANSFORMED_DATA, name)
            assert statement.type
            per_row = _has_rows(program, statement.type, rows) or not literal_rows.isdisjoint(statement.type.sizes)
            is_summary = not per_row and not statement.controls and statement.type.kind != "int"
            if is_summary and key in fitted & predicted and program.ancestors([key]) & changed and differs((name,)):
                refuse(name, statement)


def _has_rows(program: Program, declared: Type, rows: set[str]) -> bool:
    return not rows.isdisjoint(program.ancestors(token for size in declared.sizes for token in size))


def _reductions(program: Program, statement: Statement, changed: set[str]) -> Iterator[Expression]:
    """Calls that boil down all rows of changed data, with no parameter involved."""
    loop_variables = {control.header[0] for control in statement.controls if control.keyword == "for"}
    for function, arguments in calls(statement.tokens):
        if function not in REDUCTIONS and not _is_summarising(program, function):
            continue
        if function in ("min", "max") and len(split(arguments)) > 1:
            continue
        for position, token in enumerate(arguments):
            origins = program.ancestors([program.key(statement.block, token)]) if token[0].isalpha() else set()
            indexed = arguments[position + 1 : position + 2] == ("[",)
            first_index = split(bracketed(arguments, position + 1))[0] if indexed else ()
            one_row = not loop_variables.isdisjoint(first_index) and ":" not in first_index
            if origins & changed and not one_row and origins.isdisjoint(program.names(PARAMETERS)):
                yield (function, "(", *arguments, ")")
                break


def _is_summarising(program: Program, function: str) -> bool:
    """Whether a user's function, such as `standardise`, calls a reduction."""
    body = program.function_bodies.get(function, ())
    return any(called in REDUCTIONS - {"sum", "prod", "log_sum_exp", "min", "max"} for called, _ in calls(body))
