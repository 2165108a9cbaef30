"""Calls of every built-in function and distribution, with a seeded choice among their signatures."""

import re
from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Any

from differential.arguments import Argument, disturbed
from differential.case import Case
from differential.domains import distribution_of, domains
from differential.places import PLACES, Snippet, digest
from differential.signatures import Kind, Signature, signatures

SIGNATURES_EACH = 3
# The signatures of these differ in meaning, so all are tried.
IRREGULAR = re.compile(r"gp_\w+|multi_normal\w*_rng|append_(row|col)|to_matrix|rep_matrix|quad_form\w*|log_sum_exp")
REAL_IN_CPP = ("falling_factorial", "rising_factorial")
OPERATORS = {
    "add": "{} + {}", "subtract": "{} - {}", "multiply": "{} * {}", "divide": "{} / {}", "modulus": "{} % {}",
    "elt_multiply": "{} .* {}", "elt_divide": "{} ./ {}", "mdivide_left": "{} \\ {}", "mdivide_right": "{} / {}",
    "minus": "-{}", "plus": "+{}", "transpose": "{}'", "logical_negation": "!{}", "logical_and": "{} && {}",
    "logical_or": "{} || {}", "logical_eq": "{} == {}", "logical_neq": "{} != {}", "logical_lt": "{} < {}",
    "logical_lte": "{} <= {}", "logical_gt": "{} > {}", "logical_gte": "{} >= {}",
}  # fmt: skip


def cases() -> Iterator[Case]:
    """Those of one distribution stay together, since they share much of what C++ compiles."""
    for function, choices in signatures().items():
        chosen = _chosen(choices, Random(function))
        # These come in threes, and are the slowest to build.
        for signature in chosen[::2] if function.endswith("cdf") and len(chosen) > 2 else chosen:
            yield from _calls(signature)
        if function.endswith(("_lpdf", "_lpmf")):
            yield from _statements(choices)
    for function, form in OPERATORS.items():
        for signature in signatures()[function]:
            if not any(kind.array_rank for kind in signature.arguments):
                yield from _calls(signature, form)


def _chosen(choices: list[Signature], random: Random) -> list[Signature]:
    """The plainest scalar form, the plainest vectorised one, and others at random."""
    plain = [choice for choice in choices if all(kind.element != "row_vector" for kind in choice.arguments)] or choices
    scalar = max(plain, key=lambda choice: sum(kind.is_scalar + (kind == Kind("real")) for kind in choice.arguments))
    vector = max(plain, key=lambda choice: sum(kind in (Kind("vector"), Kind("int", 1)) for kind in choice.arguments))
    ranked = list(dict.fromkeys([scalar, vector, *random.sample(choices, len(choices))]))
    return ranked if IRREGULAR.fullmatch(scalar.function) else ranked[:SIGNATURES_EACH]


def _arguments(signature: Signature, random: Random, share_of_data: float) -> list[Argument]:
    """Integers are always data, and some real argument is a parameter unless all are to be data."""
    pairs = list(zip(signature.arguments, domains(signature.function, len(signature.arguments)), strict=True))
    reals = [place for place, (kind, domain) in enumerate(pairs) if kind.element != "int" and not domain.must_be_data]
    parameters = {position for position in reals if random.random() >= share_of_data}
    if reals and not parameters and share_of_data < 1:
        parameters = {random.choice(reals)}
    return [Argument(position, *pair, position not in parameters) for position, pair in enumerate(pairs)]


def _name(function: str, arguments: list[Argument]) -> str:
    return f"{function}({', '.join(f'{"data " * each.is_data}{each.kind}' for each in arguments)})"


def _variants(name: str, arguments: list[Argument], count: int, random: Random) -> Iterator[tuple[str, dict[str, Any]]]:
    """A name and data for valid arguments, and then for `count` disturbed ones."""
    ways = ["outside", "edge", "edge"] if arguments else []
    if any(not argument.kind.is_scalar for argument in arguments):
        ways += ["short", "empty", "single"]
    if any(argument.kind.element == "matrix" for argument in arguments):
        ways += ["wide", "wide"]
    for how in ["", *random.sample(ways, min(count, len(ways)))]:
        changed = disturbed(arguments, how, random) if how else arguments
        edges = [f"{argument.edge} at {argument.position + 1}" for argument in changed if argument.edge is not None]
        data = {name: entry for argument in changed for name, entry in argument.data().items()}
        yield f"{name}, {' '.join([how, *edges])}" if how else name, data


def _has_only_integers(signature: Signature) -> bool:
    return {kind.element for kind in signature.arguments} == {"int"}


def _declarations(arguments: list[Argument]) -> str:
    return "".join(argument.declaration() for argument in arguments)


def _calls(signature: Signature, form: str = "") -> Iterator[Case]:
    function, random = signature.function, Random(f"{signature} {form}")
    arguments = _arguments(signature, random, 0 if signature.arguments[:1] == (Kind("real"),) else 0.35)
    names = [argument.name for argument in arguments]
    is_random = function.endswith("_rng")
    family = "random numbers" if is_random else "distributions" if distribution_of(function) else "functions"
    bar = " | " if family == "distributions" and names[1:] else ", " * bool(names[1:])
    call = form.format(*names) if form else f"{function}({bar.join([*names[:1], ', '.join(names[1:])])})"
    result = signature.result
    if result.array_rank and (result.element == "real" or function in REAL_IN_CPP) and _has_only_integers(signature):
        # In C++, some of these have another type than stanc says, so they cannot be passed on as they are.
        result = Kind(("vector", "matrix")[result.array_rank - 1])
        call = f"to_{result.element}({call})"
    value, functions = digest(result, "drawn" if is_random else call)
    drawing = f"{_sized(result, arguments)} drawn = {call}; " if is_random else ""
    for number, (name, data) in enumerate(_variants(_name(form or function, arguments), arguments, 3, random)):
        base = Case("operators" if form else family, name, functions, data, subject="" if form else function)
        snippet = Snippet(base, _declarations(arguments), f"{drawing}result = {value};")
        if is_random:
            yield from snippet.drawn()
        elif function.endswith("_jacobian"):
            yield from snippet.with_jacobian()
        else:
            yield from snippet.valued(random.sample(PLACES[1:], 2) if number else PLACES[1:])


def _sized(drawn: Kind, arguments: list[Argument]) -> str:
    size = next((argument.sizes[-1] for argument in arguments if argument.sizes), "3")
    if drawn.element in ("int", "real"):
        return f"array[{size}] " * drawn.array_rank + drawn.element
    return "array[2] " * drawn.array_rank + (
        f"vector[{size}]" if drawn.element == "vector" else f"matrix[{size}, {size}]"
    )


def _statements(choices: list[Signature]) -> Iterator[Case]:
    """Which terms `~` leaves out depends on which arguments are data."""
    function = choices[0].function
    distribution, random = function[: -len("_lpdf")], Random(f"~ {function}")
    usual = min(
        choices, key=lambda choice: [choice.arguments[0].is_scalar, *(not k.is_scalar for k in choice.arguments)]
    )
    for number, signature in enumerate([usual, *_chosen(choices, random)[:2]]):
        arguments = _arguments(signature, random, 0.4 if number else 0)
        if not number and len(arguments) > 1:
            arguments[0] = replace(arguments[0], is_data=True)
        variate, others = arguments[0].name, ", ".join(argument.name for argument in arguments[1:])
        tilde = f"{variate} ~ {distribution}({others});"
        term = f"target += {function.replace('_lp', '_lup')}({variate} | {others});"
        for name, data in _variants(f"~ {_name(distribution, arguments)}", arguments, 3, random):
            base = Case("distribution statements", name, data=data, subject=function)
            yield from Snippet(base, _declarations(arguments), tilde).added(unnormalised=term)
        if f"{distribution}_lccdf" in signatures():
            yield from _truncations(distribution, arguments, 1 if number else 2, random)


def _truncations(distribution: str, arguments: list[Argument], count: int, random: Random) -> Iterator[Case]:
    variate = arguments[0]
    is_discrete = variate.kind.element == "int"
    centre, spread, integers, *_ = variate.domain
    bounds = [
        Argument(
            8 + end,
            Kind("int" if is_discrete else "real"),
            variate.domain._replace(
                centre=centre + sign * 1.45 * spread, spread=spread / 10, integers=(extreme(integers),)
            ),
            is_discrete or random.random() < 0.5,
        )
        for end, (sign, extreme) in enumerate([(-1, min), (1, max)])
    ]
    low, high = bounds
    others = ", ".join(argument.name for argument in arguments[1:])
    forms = [(f"{low.name}, ", [low]), (f", {high.name}", [high]), (f"{low.name}, {high.name}", bounds)]
    for ends, used in random.sample(forms, count):
        statement = f"{variate.name} ~ {distribution}({others}) T[{ends}];"
        for name, data in _variants(f"{_name(distribution, arguments)} T[{ends}]", arguments + used, 2, random):
            yield from Snippet(Case("truncations", name, data=data), _declarations(arguments + used), statement).added()
