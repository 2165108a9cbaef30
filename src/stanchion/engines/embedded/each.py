"""Loops of the form `for (x in container)` that must count their way through it."""

from stanchion.engines.embedded.compiler import is_valid
from stanchion.engines.embedded.constants import is_unnormalised
from stanchion.engines.embedded.refusals import refusal
from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import DATA, TRANSFORMED_DATA, Program
from stanchion.language.rewriting import Edit, edited, inserted
from stanchion.language.shapes import Shapes


def with_loops_over_calls_counted(program: Program) -> Program:
    blocks = [block for block in program.blocks.values() if block.name != TRANSFORMED_DATA]
    loops = [loop for loop in tree.find(tree.ForEach, *blocks) if program.calls_own(loop.container)]
    program = edited(program, [edit for loop in loops for edit in _counted(program, loop)])
    return _with_data_indexed(program)


def _with_data_indexed(program: Program) -> Program:
    """To C++ each element of data is data. stanc calls it a parameter, so a density would keep other constants."""
    if not (loops := tree.find(tree.ForEach, *program.density_blocks)):
        return program
    holding, shapes = program.functions_holding(is_unnormalised), Shapes(program)
    # No body can change these, so an element is the same wherever it is read.
    counters = [loop.variable.key for loop in tree.find(tree.For, *program.density_blocks)]
    lasting = {*program.names(DATA, TRANSFORMED_DATA), *counters}
    edits = []
    for loop in loops:
        is_data = all(name.key in lasting for name in tree.find(tree.Name, loop.container))
        has_term = any(is_unnormalised(node) or program.callee(node) in holding for node in tree.walk(loop.body))
        if not (is_data and has_term and (shape := shapes.of(loop.container))):
            continue
        is_matrix = shape.kind == "matrix" and not shape.outer
        elements = f"{'to_vector' if is_matrix else ''}({printed(loop.container)})"
        counter = f"stanchion_place_{loop.span[0]}"
        edits.append(((loop.span[0], loop.body.span[0]), f"for ({counter} in 1:size({elements})) "))
        uses = [name for name in tree.find(tree.Name, loop.body) if name.key == loop.variable.key]
        edits += [(name.span, f"({elements}[{counter}])") for name in uses]
    # The variable of an outer loop may be the container of an inner one.
    return _with_data_indexed(edited(program, edits)) if edits else program


def _counted(program: Program, loop: tree.ForEach) -> list[Edit]:
    """In a region, stanli crashes on a loop over the result of one of the program's own functions."""
    container, counter = printed(loop.container), f"stanchion_place_{loop.span[0]}"
    for kind in ("int", "real"):
        element = f"{kind} {loop.variable.identifier} = ({container})[{counter}];"
        header = f"for ({counter} in 1:size({container})) {{ {element} "
        edits = [((loop.span[0], loop.body.span[0]), header), inserted(loop.span[1], " }")]
        if is_valid(edited(program, edits).source.text):
            return edits
    place = program.source.place(program.source.line_at(loop.span[0]))
    raise refusal(program, f"it cannot loop over the containers that a function returns ({place})")
