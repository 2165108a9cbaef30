"""Values whose size changes from one iteration of a loop, or one evaluation of the density, to the next.

stanli may keep a long loop whole, and then pads such a value to its largest size. Most functions count the padding.
"""

from collections.abc import Iterator

from stanchion.engines.embedded.lowering.constants import is_truth
from stanchion.engines.embedded.refusals import refusal
from stanchion.language import tree
from stanchion.language.extents import SIZED_BY
from stanchion.language.program import DENSITY_SUFFIXES, Program
from stanchion.language.tree import Node
from stanchion.language.variation import ITERATION, PARAMETER, Origins, values_read

# These leave out the padding of a slice that they are given directly, as the built-in densities do.
HEEDFUL = {"sum", "mean", "max", "min", "prod", "log_sum_exp", "dot_product", "dot_self", "size", "num_elements"}
SIZE_ARGUMENTS = SIZED_BY | {
    "identity_matrix": slice(1), "to_matrix": slice(1, 3), "head": slice(1, 2), "tail": slice(1, 2),
    "segment": slice(2, 3), "sub_col": slice(3, 4), "sub_row": slice(3, 4), "block": slice(3, 5),
}  # fmt: skip


def changing_sizes(program: Program) -> set[tree.Span]:
    """The sizes for which a loop must be unrolled. stanli then refuses those that depend on parameters."""
    origins = Origins(program)
    sizes = [size for size in _exposed_sizes(program) if values_read(size)]
    return {size.span for size in sizes if origins.has(ITERATION, size) or origins.has(PARAMETER, size)}


def refuse_chosen_slices(program: Program) -> None:
    """It pads, even outside a loop, a slice whose end is chosen on the spot by a test of parameters."""
    origins = Origins(program)
    for part in tree.find(tree.Slice, *program.density_blocks):
        tests = [choice.condition for choice in tree.find(tree.Conditional, part)]
        if any(origins.has(PARAMETER, test) for test in [*tests, *filter(is_truth, tree.walk(part))]):
            place = program.source.place(program.source.line_at(part.span[0]))
            raise refusal(program, f"it cannot make a container whose size depends on parameters ({place})")


def _exposed_sizes(program: Program) -> Iterator[Node]:
    heeded: set[tree.Span] = set()
    for node in tree.find(Node, *program.draw_blocks):
        match node:
            case tree.Type():
                yield from node.sizes
            case tree.Slice() if node.span not in heeded:
                yield from tree.children(node)
            case tree.Tilde(truncation=None) if not program.callee(node):
                heeded |= _plain_slices(node.left, *node.arguments)
            case tree.Call(function, arguments) if not program.callee(node):
                if function in HEEDFUL or function.endswith(DENSITY_SUFFIXES):
                    heeded |= _plain_slices(*arguments)
                for name, chosen in SIZE_ARGUMENTS.items():
                    if function == name or (name.endswith("_") and function.startswith(name)):
                        yield from arguments[chosen]


def _plain_slices(*arguments: Node) -> set[tree.Span]:
    """Those of the form `x[1:n]`. Outside a loop that it keeps whole, stanli refuses an `n` that it does not know."""
    spans = set()
    for argument in arguments:
        match argument:
            case tree.Indexed(tree.Name(), (tree.Slice(None | tree.Number(), tree.Name()) as part,)):
                spans.add(part.span)
    return spans
