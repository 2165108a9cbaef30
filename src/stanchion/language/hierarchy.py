"""Centred hierarchies, whose posteriors can be funnels, and their non-centred spelling."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from stanchion.language import tree
from stanchion.language.dependencies import SimpleStatement
from stanchion.language.evaluation import evaluate
from stanchion.language.printer import printed
from stanchion.language.program import DATA, MODEL, PARAMETERS, TRANSFORMED_DATA, TRANSFORMED_PARAMETERS, Program
from stanchion.language.queries import identifiers, is_whole_number, leading_name, left_edge
from stanchion.language.rewriting import declaration, edited, inserted
from stanchion.language.tree import Expression

# The last two arguments of each are its location and scale.
LOCATION_SCALE = {"normal", "student_t", "cauchy", "logistic", "double_exponential", "gumbel"}
DEEPEST_DEFINITION = 3


class Hierarchy(NamedTuple):
    """`effect ~ distribution(location, scale)`, where the scale depends on the parameters `scales`."""

    effect: str
    location: Expression
    scale: Expression
    scales: list[str]
    statement: SimpleStatement


def _priors(program: Program) -> Iterator[tuple[str, str, Expression, Expression, SimpleStatement]]:
    for left, distribution, arguments, statement in program.distributed:
        match left_edge(left)[-1]:
            case tree.Call("to_vector", (flattened,)):
                left = flattened
        name = leading_name(left)
        if distribution in LOCATION_SCALE and len(arguments) >= 2 and program.is_in(name, PARAMETERS):
            yield name, distribution, arguments[-2], arguments[-1], statement


def centred_hierarchies(program: Program) -> list[Hierarchy]:
    # Namesakes in the model block count as one variable, here and in `_self_contained`. A seed's draws depend on it.
    declared = [declarator.name for statement in program.statements_in(MODEL) for declarator in statement.declarators]
    found = []
    for effect, _, location, scale, statement in _priors(program):
        namesakes = (name for name in declared if name.identifier in identifiers(scale))
        origins = program.ancestors(program.reads(scale, *namesakes))
        scales = [name for name in program.names(PARAMETERS) if name in origins and name != effect]
        if scales and "multiplier" not in program.types[effect].bounds:
            location, scale = (_self_contained(program, statement, part) for part in (location, scale))
            found.append(Hierarchy(effect, location, scale, scales, statement))
    return found


def _self_contained(program: Program, statement: SimpleStatement, expression: Expression) -> Expression:
    """Rewrite an expression for use in the parameters block: `u[j]` in a loop as `u`, and locals by definition."""
    definitions = {
        declarator.name.identifier: declarator.value
        for other in program.statements_in(TRANSFORMED_PARAMETERS, MODEL)
        for declarator in other.declarators
        if declarator.value and not other.around.is_nested
    }

    def vectorised(node: tree.Node) -> tree.Node:
        match node:
            case tree.Indexed(base, (tree.Name(index),)) if index in statement.loop_variables:
                return base
        return node

    def inlined(node: tree.Node) -> tree.Node:
        if isinstance(node, tree.Name) and (value := definitions.get(node.identifier)):
            return value if isinstance(value, tree.Name | tree.Number) else tree.Parenthesised(value)
        return node

    expression = tree.rewritten(expression, vectorised)
    for _ in range(DEEPEST_DEFINITION):
        expression = tree.rewritten(expression, inlined)
    return expression


def prior_scales(program: Program, constants: Mapping[str, Any]) -> dict[str, float]:
    """The standard deviation of each parameter's fixed normal prior."""
    return {
        name: float(value)
        for name, distribution, _, scale, _ in _priors(program)
        if distribution == "normal" and (value := evaluate(scale, constants)) is not None and not np.ndim(value)
    }


def non_centred_declaration(program: Program, hierarchy: Hierarchy) -> str | None:
    """The effect's declaration with an offset and a multiplier, if Stan's scoping allows one."""
    declared = program.types[hierarchy.effect]
    visible = set(program.names(DATA, TRANSFORMED_DATA, PARAMETERS)) - {hierarchy.effect}
    needed = identifiers(hierarchy.location, hierarchy.scale)
    if declared.bounds or declared.kind not in tree.PLAIN_KINDS or not needed <= visible:
        return None
    affine = tree.Bound("offset", hierarchy.location), tree.Bound("multiplier", hierarchy.scale)
    return declaration(replace(declared, constraints=affine), hierarchy.effect)


def non_centred(program: Program, effects: Iterable[str]) -> Program:
    """The same posterior, with these effects sampled in units of their scale wherever that can be declared."""
    for effect in effects:
        hierarchy = next((h for h in centred_hierarchies(program) if h.effect == effect), None)
        if not hierarchy or not (affine := non_centred_declaration(program, hierarchy)):
            continue
        own = program.variables[effect]
        others = [name for name in own.declared if name != effect]
        remainder = declaration(program.types[effect], *others) if others else ""
        needed = {effect} | identifiers(hierarchy.location, hierarchy.scale)
        after = max(program.variables[name].node.span[1] for name in needed)
        program = edited(program, [(own.node.span, remainder), inserted(after, f" {affine}")])
    return program


def non_centring_advice(program: Program, hierarchy: Hierarchy) -> str:
    if affine := non_centred_declaration(program, hierarchy):
        return f"The non-centred spelling is to declare, after {hierarchy.scales[-1]}: `{affine}`"
    effect, location, scale = hierarchy.effect, printed(hierarchy.location), printed(hierarchy.scale)
    return (
        f"The non-centred spelling is a parameter `{effect}_raw` with location 0 and scale 1, and the "
        f"transformed parameter `{effect} = {location} + ({scale}) * {effect}_raw`."
    )


def scale_element(hierarchy: Hierarchy, scale: str) -> int | None:
    """The 1-based index of the one element of `scale` that the hierarchy uses, if it names one."""
    match hierarchy.scale:
        case tree.Indexed(tree.Name(name), (tree.Number() as index,)) if name == scale and is_whole_number(index):
            return int(index.text)
    return None
