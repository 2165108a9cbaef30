"""`for (x in f(y))`. In a region, stanli crashes on a loop over the result of one of the program's own functions."""

from stanchion.engines.embedded.compiler import is_valid
from stanchion.engines.embedded.refusals import refusal
from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import TRANSFORMED_DATA, Program
from stanchion.language.rewriting import Edit, edited, inserted


def with_loops_over_calls_counted(program: Program) -> Program:
    blocks = [block for block in program.blocks.values() if block.name != TRANSFORMED_DATA]
    loops = [loop for loop in tree.find(tree.ForEach, *blocks) if program.calls_own(loop.container)]
    return edited(program, [edit for loop in loops for edit in _counted(program, loop)])


def _counted(program: Program, loop: tree.ForEach) -> list[Edit]:
    container, counter = printed(loop.container), f"stanchion_place_{loop.span[0]}"
    for kind in ("int", "real"):
        element = f"{kind} {loop.variable.identifier} = ({container})[{counter}];"
        header = f"for ({counter} in 1:size({container})) {{ {element} "
        edits = [((loop.span[0], loop.body.span[0]), header), inserted(loop.span[1], " }")]
        if is_valid(edited(program, edits).source.text):
            return edits
    place = program.source.place(program.source.line_at(loop.span[0]))
    raise refusal(program, f"it cannot loop over the containers that a function returns ({place})")
