"""The checks of sizes that Stan makes and stanli does not.

It takes a container of one element for a scalar, and its interpreter gives a variable the size of whatever is assigned
to it. A check is written where the declarations show the sizes and leave room for doubt.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

from stanchion.language import tree
from stanchion.language.dependencies import SimpleStatement
from stanchion.language.printer import printed
from stanchion.language.program import FUNCTIONS, GENERATED, TRANSFORMED_DATA, Program
from stanchion.language.queries import surely_evaluated
from stanchion.language.rewriting import Edit, edited
from stanchion.language.shapes import SCALAR, Shape, Shapes, measured_shape
from stanchion.language.tree import Expression, Node

DISCRETE = """
    bernoulli bernoulli_logit beta_binomial beta_neg_binomial binomial binomial_logit discrete_range neg_binomial
    neg_binomial_2 neg_binomial_2_log poisson poisson_log yule_simon
""".split()  # noqa: SIM905
CONTINUOUS = """
    beta beta_proportion cauchy chi_square double_exponential exp_mod_normal exponential frechet gamma gumbel
    inv_chi_square inv_gamma logistic loglogistic lognormal normal pareto pareto_type_2 rayleigh scaled_inv_chi_square
    skew_double_exponential skew_normal student_t uniform von_mises weibull wiener
""".split()  # noqa: SIM905
KERNELS = ("gp_exp_quad_cov", "gp_exponential_cov", "gp_matern32_cov", "gp_matern52_cov")
FIRST, LAST = 0, -1
TRANSFORMS = " ".join(
    f"{transform}_{direction}"
    for transform in ("offset_multiplier", "lower_bound", "upper_bound", "lower_upper_bound")
    for direction in ("constrain", "unconstrain", "jacobian")
)
# Axes that must be of one length, as (argument, axis), and the functions that they are of. Scalars are exempt.
MATCHING = {
    tuple((argument, FIRST) for argument in range(5)): " ".join(DISCRETE + CONTINUOUS),
    ((0, FIRST), (1, FIRST)): "ordered_logistic ordered_probit diag_pre_multiply",
    ((0, FIRST), (1, FIRST), (3, FIRST)): "binomial_logit_glm",
    ((2, LAST), (4, FIRST)): "binomial_logit_glm",
    ((0, FIRST), (2, FIRST)): "multi_gp multi_gp_cholesky",
    ((0, FIRST), (0, LAST)): "lkj_corr lkj_corr_cholesky lkj_cov quad_form_diag",
    ((0, FIRST), (0, LAST), (2, FIRST), (2, LAST)): "wishart wishart_cholesky inv_wishart inv_wishart_cholesky",
    ((0, LAST), (1, FIRST)): "diag_post_multiply quad_form_diag",
    ((0, LAST), (1, FIRST), (1, LAST)): "multi_gp multi_gp_cholesky multi_normal_rng multi_normal_cholesky_rng",
    ((0, LAST), (1, LAST), (2, LAST)): TRANSFORMS,
}
DISTRIBUTION_SUFFIXES = ("lpdf", "lupdf", "lpmf", "lupmf", "cdf", "lcdf", "lccdf")
# Both are read as faults of size. stanli puts off a function that may reject, and could not then size anything by it.
FAULT = 'reject("its containers must match in size");'
FAULT_IN_LOADING = "{ vector[1] stanchion_short; stanchion_short[:] = [0, 0]'; }"
CALL_OF_EXPRESSION = re.compile(r"\w\((?!\w+\))")


def with_size_checks(program: Program) -> Program:
    """This comes last, since a check would otherwise be taken for a branch that needs a guard."""
    shapes = Shapes(program)
    # Braces around a `return` could hide it from stanc, so they go only where one statement must stay one.
    in_braces = {s.span for node in tree.find(tree.Compound, *program.blocks.values()) for s in node.statements}
    edits = [edit for statement in program.all_statements for edit in _checked(program, shapes, statement)]
    return edited(program, [(span, text if span in in_braces else f"{{ {text} }}") for span, text in edits])


def _checked(program: Program, shapes: Shapes, statement: SimpleStatement) -> Iterator[Edit]:
    node, before, after = statement.node, "", ""
    fault = FAULT_IN_LOADING if statement.block == FUNCTIONS else FAULT

    def checks(tests: Iterator[str], fault: str) -> str:
        decided = [test for test in dict.fromkeys(tests) if _is_decided(program, test, fault)]
        return "".join(f" if ({test}) {fault} " for test in decided)

    if len(statement.declarators) < 2:  # A later one may use an earlier one, which a check before them could not see.
        before = checks(_mismatches(program, shapes, node), fault)
        before += checks(_crashes(program, shapes, node), FAULT_IN_LOADING)
    if statement.block in (FUNCTIONS, TRANSFORMED_DATA, GENERATED):
        after = checks(_resizings(shapes, node), fault)
    uses = [(use, called) for use in tree.find(Node, node) if (called := _called(program, use))]
    tests = {use.span: _has_elements(shapes, *called) for use, called in uses}
    sparing = {span: test for span, test in tests.items() if test and _is_decided(program, test, FAULT)}
    if not (before or after or sparing):
        return

    def spared(use: Node) -> Node:
        if use.span not in sparing or not isinstance(use, tree.Call | tree.Tilde):
            return use
        if isinstance(use, tree.Tilde):
            return tree.If(tree.Name(sparing[use.span]), use)
        nothing = tree.Number("1.0" if use.function.endswith("_cdf") else "0.0")
        return tree.Conditional(tree.Name(sparing[use.span]), use, nothing)

    yield node.span, before + printed(tree.rewritten(node, spared)) + after


def _called(program: Program, node: Node) -> tuple[str, tuple[Expression, ...]] | None:
    """The built-in function or distribution that is used here, and its arguments."""
    if not isinstance(node, tree.Call | tree.Tilde) or program.callee(node):
        return None
    if isinstance(node, tree.Tilde):
        return node.distribution, (node.left, *node.arguments)
    stem, _, suffix = node.function.rpartition("_")
    if suffix in DISTRIBUTION_SUFFIXES:
        return stem, node.arguments
    return None if node.function in CONTINUOUS else (node.function, node.arguments)  # Such as the beta function.


def _is_decided(program: Program, test: str, fault: str) -> bool:
    """Whether stanli can decide it while loading, as far as the fault needs that. It cannot measure `x[1]` then."""
    if CALL_OF_EXPRESSION.search(test):
        return False
    return fault is FAULT or _local_integers(program).isdisjoint(re.findall(r"\w+", test))


@lru_cache(maxsize=4)
def _local_integers(program: Program) -> set[str]:
    """In a branch or loop that stanli keeps, it does not know these."""
    blocks = program.blocks.values()
    declarations = [node for node in tree.find(tree.Declaration, *blocks) if node.type.kind == "int"]
    names = [declarator.name for node in declarations for declarator in node.declarators]
    names += [loop.variable for loop in tree.find(Node, *blocks) if isinstance(loop, tree.For | tree.ForEach)]
    return {name.identifier for name in names if name.declared_at is not None}


def _mismatches(program: Program, shapes: Shapes, statement: Node) -> Iterator[str]:
    for node in tree.walk(statement, into=surely_evaluated):
        function, arguments = _called(program, node) or ("", ())
        for axes in _matching_axes(function):
            given = [(shapes.of(arguments[place]), axis) for place, axis in axes if place < len(arguments)]
            lengths = list(dict.fromkeys(shape.sizes[axis] for shape, axis in given if shape and shape.sizes))
            # What is declared with no elements can be given any number.
            yield from (f"({lengths[0]}) != ({other}) && ({lengths[0]}) > 0 && ({other}) > 0" for other in lengths[1:])


def _crashes(program: Program, shapes: Shapes, statement: Node) -> Iterator[str]:
    for node in tree.walk(statement, into=surely_evaluated):
        function, arguments = _called(program, node) or ("", ())
        if function in KERNELS and len(arguments) == 3 and (inputs := shapes.of(arguments[0])) and inputs.inner:
            yield f"({inputs.outer[0]}) > 0 && ({inputs.inner[0]}) == 0"


@cache
def _matching_axes(function: str) -> list[tuple[tuple[int, int], ...]]:
    return [axes for axes, functions in MATCHING.items() if function in functions.split()]


def _resizings(shapes: Shapes, statement: Node) -> Iterator[str]:
    given: list[tuple[tree.Name, Expression | None]] = []
    match statement:
        case tree.Declaration(_, declarators):
            given = [(declarator.name, declarator.value) for declarator in declarators]
        case tree.Assignment(tree.Name() as name, "=", assigned):
            given = [(name, assigned)]
    for name, value in given:
        if not (value and (declared := shapes.of(name)) and declared.sizes) or shapes.of(value) == declared:
            continue
        actual = measured_shape(name.identifier, declared.kind, len(declared.outer))
        is_filled = " && ".join(f"({size}) > 0" for size in declared.sizes)
        for size, wanted in zip(actual.outer[:1] or actual.inner if actual else (), declared.sizes, strict=False):
            if size != wanted:
                yield f"{size} != ({wanted}) && {is_filled}"


def _has_elements(shapes: Shapes, distribution: str, arguments: tuple[Expression, ...]) -> str | None:
    """A test for there being any terms, where stanli would fail if there were none."""
    found: list[Shape | None] = []
    has_one_set_of_cuts = distribution == "ordered_logistic" and (cuts := shapes.of(arguments[2])) and not cuts.outer
    if distribution == "categorical_logit_glm" or has_one_set_of_cuts:
        found = [shapes.of(arguments[0])]
    elif distribution in DISCRETE and shapes.of(arguments[0]) == SCALAR:
        found = list(map(shapes.of, arguments[1:]))
    return next((f"({shape.sizes[0]}) > 0" for shape in found if shape and shape.sizes), None)
