"""Variants of a program. Each keeps the original's line numbers, so that messages still point home."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import lru_cache

from stanchion.program.program import (
    GENERATED,
    MODEL,
    TARGET,
    TRANSFORMED_PARAMETERS,
    Program,
    read_program,
)


def edited(program: Program, edits: Iterable[tuple[tuple[int, int], str]]) -> Program:
    """Put one line of text in the place of each span of characters."""
    text, pieces, position = program.source.text, [], 0
    for (start, end), replacement in sorted(edits):
        pieces += [text[position:start], replacement, "\n" * text.count("\n", start, end)]
        position = end
    return read_program(replace(program.source, text="".join(pieces) + text[position:])) if pieces else program


def silenced(program: Program) -> Program:
    return edited(program, [(span, "{}") for span in program.prints])


def _without(program: Program, *blocks: str) -> Program:
    return silenced(edited(program, [(program.blocks[block], "") for block in blocks if block in program.blocks]))


@lru_cache(maxsize=64)
def density_only(program: Program) -> Program:
    """The same density, with no generated quantities to load and nothing printed."""
    return _without(program, GENERATED)


def transforms_only(program: Program) -> Program:
    """The same parameters and constraints, with no model."""
    return _without(program, TRANSFORMED_PARAMETERS, MODEL, GENERATED)


def omitting(program: Program, unwanted: Collection[str]) -> Program:
    """Stop computing the unwanted generated quantities that no wanted one needs."""
    needed = program.ancestors(name for name in program.outputs if name not in unwanted)
    block = [statement for statement in program.statements if statement.block == GENERATED]
    removable = set(unwanted).intersection(program.names(GENERATED)) - needed
    # A name that shares a declaration with a wanted one, or stands in a condition, has to stay.
    pinned = {key for s in block if not program.assigned(s).isdisjoint(needed) for key in program.assigned(s)}
    pinned |= {key for s in block for c in s.controls for key in program.mentioned(GENERATED, c.header)}
    removable -= program.ancestors(pinned)
    doomed = [s for s in block if removable & program.ancestors(program.assigned(s) | program.inputs(s))]
    return edited(program, [(statement.span, "{}") for statement in doomed])


def recomputing_transformed(program: Program) -> Program:
    """Make the transformed parameters generated quantities, which is all that CmdStan writes for given draws."""
    moved = [statement for statement in program.statements if statement.block == TRANSFORMED_PARAMETERS]
    if not moved or any(TARGET in program.assigned(statement) for statement in moved):
        return program
    text = program.source.text
    start, end = program.blocks[TRANSFORMED_PARAMETERS]
    resumes = text.index("{", program.blocks[GENERATED][0]) + 1 if GENERATED in program.blocks else None
    seam = ((end - 1, resumes), "") if resumes else ((end - 1, len(text)), "}")
    return edited(program, [((start, text.index("{", start)), GENERATED), seam])
