"""Only in a region can stanli give a distribution an empty array of integers, such as one group of a ragged array."""

from collections.abc import Iterator
from functools import partial

from stanchion.engines.embedded.lowering.regions import UNDECIDED, declared_apart
from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import TRANSFORMED_DATA, Program
from stanchion.language.queries import has_effect, surely_evaluated
from stanchion.language.rewriting import edited
from stanchion.language.tree import Expression, Statement

DISCRETE_SUFFIXES = ("_lpmf", "_lupmf", "_cdf", "_lcdf", "_lccdf")


def with_empty_groups_in_regions(program: Program) -> Program:
    """The same program. An empty group adds nothing, but may not be skipped: Stan still checks its arguments."""
    edits = []
    for node in (statement.node for statement in program.all_statements if statement.block != TRANSFORMED_DATA):
        if not any(_variates(program, node)):
            continue
        guarded = partial(_guarded, program)
        text = declared_apart(node, guarded) if isinstance(node, tree.Declaration) else guarded(node)
        edits.append((node.span, text))
    return edited(program, edits)


def _guarded(program: Program, statement: Statement) -> str:
    text = printed(statement)
    if not (is_empty := " || ".join(f"size({printed(variate)}) == 0" for variate in _variates(program, statement))):
        return text
    return f"{{ if ({is_empty}) {{ if ({printed(UNDECIDED)}) {text} else {text} }} else {text} }}"


def _variates(program: Program, statement: Statement) -> Iterator[Expression]:
    """Those that are sure to be evaluated, and may be evaluated once more."""
    for node in tree.walk(statement, into=surely_evaluated):
        match node:
            case tree.Tilde(variate, distribution):
                pass
            case tree.Call(function, (variate, *_)) if function.endswith(DISCRETE_SUFFIXES):
                distribution = function.rpartition("_")[0]
            case _:
                continue
        is_own = not program.functions.keys().isdisjoint({f"{distribution}_lpmf", f"{distribution}_lpdf"})
        if not (is_own or has_effect(variate)):
            yield variate
