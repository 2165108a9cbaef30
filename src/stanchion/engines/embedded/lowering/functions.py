"""Built-in functions and indices: those that stanli gets wrong are rewritten, and those not shown right are refused."""

from functools import cached_property

from stanchion.engines.embedded.compiler import is_valid
from stanchion.engines.embedded.lowering.shown import LACKED, SHOWN_RIGHT
from stanchion.engines.embedded.lowering.size_checks import KERNELS
from stanchion.engines.embedded.refusals import unsupported
from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import FUNCTIONS, Program
from stanchion.language.queries import has_effect, surely_evaluated, unindexed
from stanchion.language.rewriting import Edit, edited, enclosed, inserted
from stanchion.language.shapes import SCALAR, Shapes
from stanchion.language.tree import Call, Expression, Node, find

RESCALING = ("offset_multiplier_constrain", "offset_multiplier_unconstrain", "offset_multiplier_jacobian")
DRAWS = ("multi_normal_rng", "multi_normal_cholesky_rng")
# For a length scale in each dimension, of which stanli would use only the first.
SCALED_KERNEL = (
    "matrix stanchion_{name}(array[] vector x, real sigma, array[] real scales) {{ "
    "array[size(x)] vector[size(scales)] scaled; vector[size(scales)] by = exp(log(to_vector(scales))); "
    "for (n in 1:size(x)) scaled[n] = x[n] ./ by; return {name}(scaled, sigma, 1.0); }}"
)
# For an array of means, which stanli would take for one long mean.
EACH_DRAW = (
    "array[] vector stanchion_{name}(array[] {kind} means, matrix spread) {{ "
    "array[size(means)] vector[rows(spread)] drawn; "
    "for (n in 1:size(means)) drawn[n] = {name}(to_vector(means[n]), spread); return drawn; }}"
)
DEFINITIONS = {f"stanchion_{name}": SCALED_KERNEL.format(name=name) for name in KERNELS} | {
    f"stanchion_{name}": " ".join(EACH_DRAW.format(name=name, kind=kind) for kind in ("vector", "row_vector"))
    for name in DRAWS
}


def mended(program: Program) -> Program:
    """The same program, which may call the `DEFINITIONS`. Raises UnsupportedError."""
    refuse_unshown(program)
    mender = _Mender(program)
    return edited(program, [edit for node in find(Node, *program.blocks.values()) for edit in mender.edits(node)])


def refuse_unshown(program: Program) -> None:
    """A function that stanli lacks may stand where the data never lead. It refuses such a call if it meets it."""
    blocks = [block for block in program.blocks.values() if block.name != FUNCTIONS]
    definitions = find(tree.FunctionDefinition, *program.blocks.values())
    used = program.functions_called(*find(Node, *blocks)) if definitions else set()
    for node in find(Node, *blocks, *(definition for definition in definitions if definition.name in used)):
        if not isinstance(node, Call | tree.Tilde) or program.callee(node) or (name := _name(node)) in SHOWN_RIGHT:
            continue
        if name not in LACKED or any(sure is node for sure in tree.walk(*blocks, into=_sure_to_run)):
            raise unsupported(program, node)


def _name(node: Call | tree.Tilde) -> str:
    if isinstance(node, Call):
        return node.function.replace("_lupdf", "_lpdf").replace("_lupmf", "_lpmf")
    mass = f"{node.distribution}_lpmf"
    return mass if mass in SHOWN_RIGHT or mass in LACKED else f"{node.distribution}_lpdf"


def _sure_to_run(node: Node) -> list[Node]:
    return [] if isinstance(node, tree.If | tree.While | tree.For | tree.ForEach) else surely_evaluated(node)


class _Mender:
    """Edits only put text around an argument, or replace a name, so that they can be nested."""

    def __init__(self, program: Program) -> None:
        self.program, self.shapes = program, Shapes(program)

    def edits(self, node: Node) -> list[Edit]:
        match node:
            case tree.Assignment(tree.Indexed() as left, "=", value) if self._may_overlap(left, value):
                # In a region, stanli reads a stretch of a variable in place, even while it overwrites it.
                return enclosed(value.span, " {", "}[1]")
            case tree.Indexed(tree.Name() as base, (tree.Slice(tree.Expression(), None) as part, _, *_)):
                # Its interpreter cannot read an open slice of an array that starts just past the end.
                is_read = (shape := self.shapes.of(base)) and shape.outer and base.span not in self._destinations
                return [inserted(part.span[1], f"size({base.identifier})")] if is_read else []
            case tree.Binary("/", left, right) if self._is_matrix(right) and self._is_scalar(left):
                return [((left.span[1], right.span[0]), " ./ ")]  # The interpreter would solve a linear system.
            case Call() if not self.program.callee(node):
                return self._of_call(node)
        return []

    @cached_property
    def _destinations(self) -> set[tree.Span]:
        lefts = [assignment.left for assignment in find(tree.Assignment, *self.program.blocks.values())]
        return {name.span for name in find(tree.Name, *lefts)}

    def _of_call(self, call: Call) -> list[Edit]:
        def renamed(name: str) -> Edit:
            return (call.span[0], call.span[0] + len(call.function)), name

        match call.function, call.arguments:
            case "student_t_lccdf", (y, _, mu, _) if not all(map(self._is_scalar, call.arguments)):
                # The interpreter would look only at the first element of each.
                return [renamed("student_t_lcdf"), *self._negated(y), *self._negated(mu)]
            case function, (_, _, scales) if function in KERNELS and not self._is_scalar(scales):
                return [renamed(f"stanchion_{function}")]
            case function, (means, _) if function in DRAWS and self._is_array(means):
                return [renamed(f"stanchion_{function}")]
            case "lower_upper_bound_constrain", (_, low, high) if not (has_effect(low) or has_effect(high)):
                # It would accept bounds in the wrong order. They now give NaN, unless they are arrays.
                edits = enclosed(high.span, " (", f") + 0 * log(fmin(({printed(high)}) - ({printed(low)}), 1))")
                return edits if self._is_valid_with(edits) else []
            case function, (_, _, multiplier) if function in RESCALING:
                return enclosed(multiplier.span, " exp(log(", "))")  # It would accept a negative one.
        return []

    def _negated(self, value: Expression) -> list[Edit]:
        return enclosed(value.span, " -(" if self._is_scalar(value) else " -to_vector(", ")")

    def _is_scalar(self, argument: Expression) -> bool:
        shape = self.shapes.of(argument)
        return shape == SCALAR if shape else self._is_valid_with(enclosed(argument.span, " is_nan(", ")"))

    def _is_matrix(self, value: Expression) -> bool:
        return (shape := self.shapes.of(value)) is not None and shape.kind == "matrix"

    def _is_array(self, vectors: Expression) -> bool:
        shape = self.shapes.of(vectors)
        return bool(shape.outer) if shape else not self._is_valid_with(enclosed(vectors.span, "to_vector(", ")"))

    def _is_valid_with(self, edits: list[Edit]) -> bool:
        """Only stanc knows the type of every expression."""
        return is_valid(edited(self.program, edits).source.text)

    def _may_overlap(self, left: tree.Indexed, value: Expression) -> bool:
        """Arithmetic makes a copy, and parts that are picked by single indices are either the same or apart."""
        passed_on = tree.walk(value, into=lambda node: [] if isinstance(node, tree.Binary) else tree.children(node))
        if not any(isinstance(node, tree.Name) and node == unindexed(left) for node in passed_on):
            return False
        indexings = tree.walk(left, into=lambda node: [node.base] if isinstance(node, tree.Indexed) else [])
        indices = [index for node in indexings if isinstance(node, tree.Indexed) for index in node.indices]
        return self.shapes.of(value) != SCALAR and any(self.shapes.of(index) != SCALAR for index in indices)
