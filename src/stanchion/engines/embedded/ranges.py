"""The headers of `for` loops that stanli and CmdStan would run differently."""

from stanchion.engines.embedded.compiler import is_valid
from stanchion.engines.embedded.refusals import refusal
from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import TRANSFORMED_DATA, Program
from stanchion.language.queries import outside_brackets
from stanchion.language.rewriting import Edit, edited, inserted
from stanchion.language.variation import values_read


def with_plain_ranges(program: Program) -> Program:
    blocks = [block for block in program.blocks.values() if block.name != TRANSFORMED_DATA]
    over_calls = [loop for loop in tree.find(tree.ForEach, *blocks) if program.calls_own(loop.container)]
    program = edited(program, [edit for loop in over_calls for edit in _counted(program, loop)])
    moving = [loop for loop in tree.find(tree.For, *program.blocks.values()) if _has_moving_end(loop)]
    return edited(program, [edit for loop in moving for edit in _tested_each_time(loop)])


def _with_header(loop: tree.For | tree.ForEach, opening: str, closing: str) -> list[Edit]:
    return [((loop.span[0], loop.body.span[0]), opening), inserted(loop.span[1], closing)]


def _counted(program: Program, loop: tree.ForEach) -> list[Edit]:
    """In a region, stanli crashes on a loop over the result of one of the program's functions."""
    container, counter = printed(loop.container), f"stanchion_place_{loop.span[0]}"
    for kind in ("int", "real"):
        element = f"{kind} {loop.variable.identifier} = ({container})[{counter}];"
        edits = _with_header(loop, f"for ({counter} in 1:size({container})) {{ {element} ", " }")
        if is_valid(edited(program, edits).source.text):
            return edits
    place = program.source.place(program.source.line_at(loop.span[0]))
    raise refusal(program, f"it cannot loop over the containers that a function returns ({place})")


def _has_moving_end(loop: tree.For) -> bool:
    if any(call.function.endswith(("_rng", "_lp", "_jacobian")) for call in tree.find(tree.Call, loop.high)):
        return True
    if not (read := values_read(loop.high)):
        return False
    targets = outside_brackets(*(assignment.left for assignment in tree.find(tree.Assignment, loop.body)))
    return any(isinstance(name, tree.Name) and name.key in read for name in targets)


def _tested_each_time(loop: tree.For) -> list[Edit]:
    """CmdStan works out the end before each iteration, and stanli only once."""
    counter = f"stanchion_next_{loop.span[0]}"
    test = f"int {counter} = {printed(loop.low)}; while ({counter} <= ({printed(loop.high)}))"
    return _with_header(loop, f"{{ {test} {{ int {loop.variable.identifier} = {counter}; {counter} += 1; ", " } }")
