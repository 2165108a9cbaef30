"""Values whose size changes from one iteration of a loop, or one evaluation of the density, to the next.

stanli may keep a long loop whole, and then pads such a value to its largest size. Most functions count the padding.
It unrolls any loop that stands inside another, and each value then has its own size.
"""

from collections.abc import Iterator

from stanchion.engines.embedded.refusals import refusal
from stanchion.language import tree
from stanchion.language.dependencies import reachable
from stanchion.language.extents import SIZED_BY
from stanchion.language.program import DENSITY_SUFFIXES, FUNCTIONS, MODEL, TRANSFORMED_PARAMETERS, Program
from stanchion.language.rewriting import edited, inserted
from stanchion.language.tree import Node
from stanchion.language.variation import ITERATION, PARAMETER, Origins, values_read

# These leave out the padding of a slice that they are given directly, as the built-in densities do.
HEEDFUL = {"sum", "mean", "max", "min", "prod", "log_sum_exp", "dot_product", "dot_self", "size", "num_elements"}
SIZE_ARGUMENTS = SIZED_BY | {
    "identity_matrix": slice(1), "to_matrix": slice(1, 3), "head": slice(1, 2), "tail": slice(1, 2),
    "segment": slice(2, 3), "sub_col": slice(3, 4), "sub_row": slice(3, 4), "block": slice(3, 5),
}  # fmt: skip


def without_padding(program: Program) -> Program:
    """Raises UnsupportedError if a size depends on parameters, unless only a heedful function sees it."""
    blocks = [program.blocks[name] for name in (FUNCTIONS, TRANSFORMED_PARAMETERS, MODEL) if name in program.blocks]
    origins = Origins(program)
    sizes = [size for size in _exposed_sizes(program, blocks) if values_read(size)]
    for size in sizes:
        if origins.has(PARAMETER, size):
            place = program.source.place(program.source.line_at(size.span[0]))
            raise refusal(program, f"it cannot make a container whose size depends on parameters ({place})")
    changing = {size.span for size in sizes if origins.has(ITERATION, size)}
    if not changing:
        return program

    def holds(root: Node, functions: set[str]) -> bool:
        return any(node.span in changing or program.callee(node) in functions for node in tree.walk(root))

    definitions = tree.find(tree.FunctionDefinition, *blocks)
    callers = {
        f.name: {g.name for g in definitions if f.name in map(program.callee, tree.walk(g))} for f in definitions
    }
    holding = reachable(callers, [f.name for f in definitions if holds(f, set())])
    loops = [loop for loop in _outermost_loops(blocks) if holds(loop, holding)]
    opening = [inserted(loop.span[0], f"for (stanchion_once_{loop.span[0]} in 1:1) ") for loop in loops]
    return edited(program, opening)


def _outermost_loops(blocks: list[tree.ProgramBlock]) -> list[Node]:
    def is_loop(node: Node) -> bool:
        return isinstance(node, tree.For | tree.ForEach | tree.While)

    statements = tree.walk(*blocks, into=lambda node: [] if is_loop(node) else tree.inner_statements(node))
    return list(filter(is_loop, statements))


def _exposed_sizes(program: Program, blocks: list[tree.ProgramBlock]) -> Iterator[Node]:
    heeded: set[tree.Span] = set()
    for node in tree.find(Node, *blocks):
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
