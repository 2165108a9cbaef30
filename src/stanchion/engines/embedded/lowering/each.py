"""Loops of the form `for (x in container)` that must count their way through it."""

from stanchion.engines.embedded.compiler import is_valid
from stanchion.engines.embedded.lowering.constants import is_unnormalised
from stanchion.engines.embedded.lowering.regions import maybe_in_regions
from stanchion.engines.embedded.refusals import refusal
from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import DATA, TRANSFORMED_DATA, Program
from stanchion.language.queries import has_effect, unindexed
from stanchion.language.rewriting import Edit, edited, inserted
from stanchion.language.shapes import Shapes


def with_data_indexed(program: Program) -> Program:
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
    return with_data_indexed(edited(program, edits)) if edits else program


def with_loops_over_calls_counted(program: Program) -> Program:
    """In a region, stanli crashes on a loop over the result of one of the program's own functions."""
    loops = [loop for loop in tree.find(tree.ForEach, *program.draw_blocks) if program.calls_own(loop.container)]
    inside = maybe_in_regions(program) if loops else set()
    return edited(program, [edit for loop in loops if loop.span in inside for edit in _counted(program, loop)])


def _counted(program: Program, loop: tree.ForEach) -> list[Edit]:
    """This makes the call again for each element, so it must give the same each time."""
    container, counter = printed(loop.container), f"stanchion_place_{loop.span[0]}"
    assigned = [unindexed(assignment.left) for assignment in tree.find(tree.Assignment, loop.body)]
    is_reassigned = any(name in assigned for name in tree.find(tree.Name, loop.container))
    is_steady = not (has_effect(loop.container) or is_reassigned)
    for kind in ("int", "real") if is_steady else ():
        element = f"{kind} {loop.variable.identifier} = ({container})[{counter}];"
        opening = f"for ({counter} in 1:size({container})) {{ {element} "
        edits = [((loop.span[0], loop.body.span[0]), opening), inserted(loop.span[1], " }")]
        if is_valid(edited(program, edits).source.text):
            return edits
    place = program.source.place(program.source.line_at(loop.span[0]))
    raise refusal(program, f"it cannot loop over this call unless its result is first put in a variable ({place})")
