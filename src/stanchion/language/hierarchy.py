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
from stanchion.language.queries import identifiers, is_whole_number, leading_name, left_edge, unindexed
from stanchion.language.rewriting import declaration, edited, inserted, reads_target
from stanchion.language.tree import Expression

# The last two arguments of each are its location and scale.
LOCATION_SCALE = {"normal", "student_t", "cauchy", "logistic", "double_exponential", "gumbel"}
LARGEST_EXPRESSION = 200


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
    found = []
    for effect, _, location, scale, statement in _priors(program):
        origins = program.ancestors(program.reads(scale))
        scales = [name for name in program.names(PARAMETERS) if name in origins and name != effect]
        if scales and "multiplier" not in program.types[effect].bounds:
            location, scale = (_self_contained(program, statement, part) for part in (location, scale))
            found.append(Hierarchy(effect, location, scale, scales, statement))
    return found


def _self_contained(program: Program, statement: SimpleStatement, expression: Expression) -> Expression:
    """Rewrite an expression for use in the parameters block: `u[j]` in a loop as `u`, and locals by definition."""

    def vectorised(node: tree.Node) -> tree.Node:
        match node:
            case tree.Indexed(base, (tree.Name(index),)) if index in statement.loop_variables:
                return base
        return node

    expression = followed = tree.rewritten(expression, vectorised)
    # In a loop, what comes after the statement comes before its next turn.
    end = statement.around.loops[0].span[1] if statement.around.loops else statement.node.span[0]
    for earlier in reversed(program.statements_in(TRANSFORMED_PARAMETERS, MODEL)):
        if earlier.node.span[0] >= end or earlier.assigned.isdisjoint(program.reads(followed)):
            continue
        definitions = _definitions(earlier)
        if not definitions or len(tree.find(tree.Node, followed)) > LARGEST_EXPRESSION:
            return expression
        for key, value in reversed(definitions.items()):
            followed = _substituted(followed, key, value)
    return followed


def _definitions(statement: SimpleStatement) -> dict[str, Expression]:
    """The value that a statement gives to each variable, if it runs just once and sets the whole of it."""
    if statement.around.is_nested:
        return {}
    match statement.node:
        case tree.Assignment(tree.Name() as name, operator, value):
            return {name.key: value if operator == "=" else tree.Binary(operator[:-1], name, value)}
    return {declarator.name.key: declarator.value for declarator in statement.declarators if declarator.value}


def _substituted(expression: Expression, key: str, value: Expression) -> Expression:
    if not isinstance(value, tree.Name | tree.Number):
        value = tree.Parenthesised(value)
    return tree.rewritten(expression, lambda node: value if isinstance(node, tree.Name) and node.key == key else node)


def prior_scales(program: Program, constants: Mapping[str, Any]) -> dict[str, float]:
    """The standard deviation of each parameter's fixed normal prior."""
    return {
        name: float(value)
        for name, distribution, _, scale, _ in _priors(program)
        if distribution == "normal" and (value := evaluate(scale, constants)) is not None and not np.ndim(value)
    }


def non_centred_declaration(program: Program, hierarchy: Hierarchy) -> str | None:
    """The effect's declaration with an offset and a multiplier, if Stan allows one and it keeps the posterior."""
    declared = program.types[hierarchy.effect]
    visible = set(program.names(DATA, TRANSFORMED_DATA, PARAMETERS)) - {hierarchy.effect}
    needed = identifiers(hierarchy.location, hierarchy.scale)
    if declared.bounds or declared.kind not in tree.PLAIN_KINDS or not needed <= visible:
        return None
    # The multiplier's Jacobian is in `target()` from the start.
    if reads_target(program) or _may_cut_off(program, hierarchy):
        return None
    affine = tree.Bound("offset", hierarchy.location), tree.Bound("multiplier", hierarchy.scale)
    return declaration(replace(declared, constraints=affine), hierarchy.effect)


def _may_cut_off(program: Program, hierarchy: Hierarchy) -> bool:
    """Whether parameters decide if the prior is used. A multiplier must be positive where it is not, too."""
    if program.ancestors(hierarchy.statement.around.reads).isdisjoint(program.names(PARAMETERS)):
        return False
    match unindexed(hierarchy.scale):
        case tree.Name(name):
            return not isinstance(program.types[name].bounds.get("lower"), tree.Number)
        case tree.Call("exp") | tree.Parenthesised(tree.Call("exp")):
            return False
    return True


def non_centred(program: Program, effects: Iterable[str]) -> Program:
    """With these effects sampled in units of their scale, wherever that can be declared. It is still to be checked."""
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
    caveat = " That changes the value of target()." if reads_target(program) else ""
    return (
        f"The non-centred spelling is a parameter `{effect}_raw` with location 0 and scale 1, and the "
        f"transformed parameter `{effect} = {location} + ({scale}) * {effect}_raw`.{caveat}"
    )


def scale_element(hierarchy: Hierarchy, scale: str) -> int | None:
    """The 1-based index of the one element of `scale` that the hierarchy uses, if it names one."""
    match hierarchy.scale:
        case tree.Indexed(tree.Name(name), (tree.Number() as index,)) if name == scale and is_whole_number(index):
            return int(index.text)
    return None
