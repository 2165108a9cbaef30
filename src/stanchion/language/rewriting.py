"""Variants of a program. Each keeps the original's line numbers, so that messages still point home."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from stanchion.language.expressions import evaluate_size
from stanchion.language.program import (
    GENERATED,
    MODEL,
    TARGET,
    TRANSFORMED_PARAMETERS,
    Program,
    read_program,
)
from stanchion.language.syntax import SQUARE_KINDS, TOKEN, Type

COPY_PREFIX = "stanchion_copy_of_"
LOCAL_KINDS = ("int", "real", "vector", "row_vector", "matrix")


def edited(program: Program, edits: Iterable[tuple[tuple[int, int], str]]) -> Program:
    """Put one line of text in the place of each span of characters."""
    text, pieces, position = program.source.text, [], 0
    for (start, end), replacement in sorted(edits):
        pieces += [text[position:start], replacement, "\n" * text.count("\n", start, end)]
        position = end
    return read_program(replace(program.source, text="".join(pieces) + text[position:])) if pieces else program


def silenced(program: Program, spared: Collection[str] = ()) -> Program:
    """Without the print statements, except in the blocks `spared`."""
    kept = [range(*program.blocks[block]) for block in spared if block in program.blocks]
    return edited(program, [(span, "{}") for span in program.prints if not any(span[0] in block for block in kept)])


def _without(program: Program, *blocks: str) -> Program:
    return silenced(edited(program, [(program.blocks[block], "") for block in blocks if block in program.blocks]))


@lru_cache(maxsize=64)
def density_only(program: Program) -> Program:
    """The same density, with no generated quantities to load and nothing printed."""
    return _without(program, GENERATED)


def transforms_only(program: Program) -> Program:
    """The same parameters and constraints, with no model."""
    return _without(program, TRANSFORMED_PARAMETERS, MODEL, GENERATED)


def without_model(program: Program) -> Program:
    """All that computes derived variables from given parameters."""
    return edited(program, [(program.blocks[MODEL], "")] if MODEL in program.blocks else [])


def omitting(program: Program, unwanted: Collection[str]) -> Program:
    """Stop storing the unwanted variables, as far as no wanted one needs them."""
    return _with_local_transformed(without_generated(program, unwanted), unwanted)


def without_generated(program: Program, unwanted: Collection[str]) -> Program:
    """Stop computing the unwanted generated quantities that no wanted one needs."""
    needed = program.ancestors(name for name in program.outputs if name not in unwanted)
    block = [statement for statement in program.statements if statement.block == GENERATED]
    # A name that shares a statement with a needed one, or stands in a condition, has to stay.
    pinned = {key for s in block if not program.assigned(s).isdisjoint(needed) for key in program.assigned(s)}
    pinned |= {key for s in block for c in s.controls for key in program.read_by(s, c.header)}
    removable = set(unwanted).intersection(program.names(GENERATED)) - program.ancestors(pinned | needed)
    doomed = program.descendants(removable)
    if any(program.assigned(s) & doomed and program.assigned(s) - doomed for s in block):
        return program
    return edited(program, [(s.span, "{}") for s in block if doomed & (program.assigned(s) | program.inputs(s))])


def _with_local_transformed(program: Program, unwanted: Collection[str]) -> Program:
    """Stan stores every transformed parameter. If none is wanted, their block becomes the start of the model."""
    names = program.names(TRANSFORMED_PARAMETERS)
    types = [program.variables[name].type for name in names]
    blocks = {block: [s for s in program.statements if s.block == block] for block in program.blocks}
    if (
        not names
        or MODEL not in program.blocks
        or not set(names) <= set(unwanted)
        or any(declared.bounds or declared.kind not in LOCAL_KINDS for declared in types)
        or any(TARGET in program.assigned(s) for s in blocks[TRANSFORMED_PARAMETERS])
        or any(not program.inputs(s).isdisjoint(names) for s in blocks.get(GENERATED, ()))
    ):
        return program
    start, end = program.blocks[TRANSFORMED_PARAMETERS]
    opening, resuming = (body_start(program, block) for block in (TRANSFORMED_PARAMETERS, MODEL))
    return edited(program, [((start, opening), "model {"), ((end - 1, resuming), "")])


def body_start(program: Program, block: str) -> int:
    tokens = TOKEN.finditer(program.source.text, program.blocks[block][0])
    return next(token.end() for token in tokens if token[0] == "{")


def copying_transformed(program: Program) -> Program:
    """Copy the transformed parameters to generated quantities, which is all that CmdStan writes for given draws."""
    copies = " ".join(
        f"{type_text(program.variables[name].type)} {COPY_PREFIX}{name} = {name};"
        for name in program.names(TRANSFORMED_PARAMETERS)
    )
    if not copies:
        return program
    if GENERATED in program.blocks:
        end = program.blocks[GENERATED][1] - 1
        return edited(program, [((end, end), copies)])
    end = max(end for _, end in program.blocks.values())
    return edited(program, [((end, end), f" {GENERATED} {{ {copies} }}")])


def without_empty_draws(program: Program, constants: Mapping[str, Any]) -> Program:
    """Draw nothing for a variable that has no elements: `normal_rng(empty_vector, 1)` crashes CmdStan."""
    edits = []
    for statement in (s for s in program.statements if s.block == GENERATED and not s.loop_variables):
        keys = program.assigned(statement) if any(token.endswith("_rng") for token in statement.tokens) else set()
        sizes = [program.types[key].sizes if key in program.types else () for key in keys]
        if sizes and all(any(evaluate_size(size, constants) == 0 for size in own) for own in sizes):
            bare = statement.type and f"{type_text(statement.type)} {', '.join(statement.declared)};"
            edits.append((statement.span, bare or "{}"))
    return edited(program, edits)


def type_text(declared: Type) -> str:
    """A type without its bounds."""
    sizes = [" ".join(size) for size in declared.sizes]
    outer, inner = ", ".join(sizes[: declared.array_rank]), ", ".join(sizes[declared.array_rank :])
    kind = "matrix" if declared.kind in SQUARE_KINDS else declared.kind
    members = f"({', '.join(map(type_text, declared.members))})" if declared.members else ""
    return f"{outer and f'array[{outer}] '}{kind}{members}{inner and f'[{inner}]'}"
