"""Variants of a program. Each keeps the original's line numbers, so that messages still point home."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from stanchion.language import tree
from stanchion.language.dependencies import TARGET, SimpleStatement
from stanchion.language.printer import printed
from stanchion.language.program import GENERATED, MODEL, TRANSFORMED_PARAMETERS, Program, read_program

COPY_PREFIX = "stanchion_copy_of_"

# One line of text, to stand in the place of a span of characters.
type Edit = tuple[tree.Span, str]


def edited(program: Program, edits: Iterable[Edit]) -> Program:
    text, pieces, position = program.source.text, [], 0
    for (start, end), replacement in sorted(edits):
        pieces += [text[position:start], replacement, "\n" * text.count("\n", start, end)]
        position = end
    return read_program(replace(program.source, text="".join(pieces) + text[position:])) if pieces else program


def inserted(position: int, text: str) -> Edit:
    return (position, position), text


def appended(block: tree.ProgramBlock, text: str) -> Edit:
    return inserted(block.body.span[1] - 1, text)


def removed(statements: Iterable[SimpleStatement]) -> list[Edit]:
    """Each leaves empty braces, since it may be the whole body of a loop or a branch."""
    return [(statement.node.span, "{}") for statement in statements]


def declaration(declared: tree.Type, *names: str) -> str:
    return f"{printed(declared)} {', '.join(names)};"


def without_bounds(declared: tree.Type) -> tree.Type:
    def loosened(node: tree.Node) -> tree.Node:
        if not isinstance(node, tree.Type):
            return node
        kind = "matrix" if node.kind in tree.SQUARE_KINDS else node.kind
        return replace(node, kind=kind, constraints=(), element_sizes=node.sizes[node.array_rank :])

    return tree.rewritten(declared, loosened)


def silenced(program: Program, spared: Collection[str] = ()) -> Program:
    """Without the print statements, except in the blocks `spared`."""
    return edited(program, removed(statement for statement in program.prints if statement.block not in spared))


def _without(program: Program, *blocks: str) -> Program:
    return edited(program, [(program.blocks[block].span, "") for block in blocks if block in program.blocks])


@lru_cache(maxsize=64)
def density_only(program: Program) -> Program:
    """The same density, with no generated quantities to load and nothing printed."""
    return _without(silenced(program), GENERATED)


def transforms_only(program: Program) -> Program:
    """The same parameters and constraints, with no model."""
    return _without(silenced(program), TRANSFORMED_PARAMETERS, MODEL, GENERATED)


def without_model(program: Program) -> Program:
    """All that computes derived variables from given parameters."""
    return _without(program, MODEL)


def without_generated(program: Program, unwanted: Collection[str]) -> Program:
    """Stop computing the unwanted generated quantities that no wanted one needs."""
    needed = program.ancestors(name for name in program.outputs if name not in unwanted)
    block = program.statements_in(GENERATED)
    # A name that shares a statement with a needed one, or stands in a condition, has to stay.
    pinned = {key for s in block if s.assigned & needed for key in s.assigned}
    pinned |= {key for s in block for key in s.around.reads}
    removable = set(unwanted).intersection(program.names(GENERATED)) - program.ancestors(pinned | needed)
    doomed = program.descendants(removable)
    if any(s.assigned & doomed and s.assigned - doomed for s in block):
        return program
    return edited(program, removed(s for s in block if doomed & (s.assigned | s.inputs)))


def omitting(program: Program, unwanted: Collection[str]) -> Program:
    """Stop storing the unwanted variables, as far as no wanted one needs them."""
    program = without_generated(program, unwanted)
    # Stan stores every transformed parameter. If none is wanted, their block becomes the start of the model.
    names = program.names(TRANSFORMED_PARAMETERS)
    if (
        not names
        or MODEL not in program.blocks
        or not set(names) <= set(unwanted)
        or any(program.types[name].bounds or program.types[name].kind not in tree.PLAIN_KINDS for name in names)
        or any(TARGET in s.assigned for s in program.statements_in(TRANSFORMED_PARAMETERS))
        or any(not s.inputs.isdisjoint(names) for s in program.statements_in(GENERATED))
    ):
        return program
    transformed, model = program.blocks[TRANSFORMED_PARAMETERS], program.blocks[MODEL]
    heading = transformed.span[0], transformed.body.span[0] + 1
    seam = transformed.span[1] - 1, model.body.span[0] + 1
    return edited(program, [(heading, "model {"), (seam, "")])


def copying_transformed(program: Program) -> Program:
    """Copy the transformed parameters to generated quantities, which is all that CmdStan writes for given draws."""
    copies = " ".join(
        f"{printed(without_bounds(program.types[name]))} {COPY_PREFIX}{name} = {name};"
        for name in program.names(TRANSFORMED_PARAMETERS)
    )
    if not copies:
        return program
    if GENERATED in program.blocks:
        return edited(program, [appended(program.blocks[GENERATED], copies)])
    end = max(block.span[1] for block in program.blocks.values())
    return edited(program, [inserted(end, f" {GENERATED} {{ {copies} }}")])


def without_empty_draws(program: Program, constants: Mapping[str, Any]) -> Program:
    """Draw nothing for a variable that has no elements: `normal_rng(empty_vector, 1)` crashes CmdStan."""
    edits = []
    for statement in program.statements_in(GENERATED):
        draws_once = statement.calls("_rng") and not statement.loop_variables
        is_empty = statement.assigned and all(0 in program.shape(key, constants) for key in statement.assigned)
        if not (draws_once and is_empty):
            continue
        if isinstance(node := statement.node, tree.Declaration):
            names = [declarator.name.identifier for declarator in node.declarators]
            edits.append((node.span, declaration(without_bounds(node.type), *names)))
        else:
            edits += removed([statement])
    return edited(program, edits)
