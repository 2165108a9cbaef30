"""Calls of every built-in function and distribution, with a seeded choice among their signatures."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from random import Random

from differential.arguments import Argument, disturbed
from differential.case import Case
from differential.domains import distribution_of, domains
from differential.places import ALWAYS, BRANCH, DATA, DENSITY, GENERATED, GENERATED_BRANCH, PLACES, digest, placed
from differential.signatures import Kind, Signature, signatures

SIGNATURES_EACH = 3
OPERATORS = {
    "add": "{} + {}", "subtract": "{} - {}", "multiply": "{} * {}", "divide": "{} / {}", "modulus": "{} % {}",
    "elt_multiply": "{} .* {}", "elt_divide": "{} ./ {}", "mdivide_left": "{} \\ {}", "mdivide_right": "{} / {}",
    "minus": "-{}", "plus": "+{}", "transpose": "{}'", "logical_negation": "!{}", "logical_and": "{} && {}",
    "logical_or": "{} || {}", "logical_eq": "{} == {}", "logical_neq": "{} != {}", "logical_lt": "{} < {}",
    "logical_lte": "{} <= {}", "logical_gt": "{} > {}", "logical_gte": "{} >= {}",
}  # fmt: skip


def cases() -> Iterator[Case]:
    for function, choices in signatures().items():
        for number, signature in enumerate(_chosen(choices, Random(function))):
            yield from _calls(signature, everywhere=number == min(1, len(choices) - 1))
        if function.endswith(("_lpdf", "_lpmf")):
            yield from _statements(choices)
    for function, form in OPERATORS.items():
        for signature in signatures()[function]:
            if not any(kind.array_rank for kind in signature.arguments):
                yield from _calls(signature, everywhere=False, form=form)


def _chosen(choices: list[Signature], random: Random) -> list[Signature]:
    """The plainest scalar form, the plainest vectorised one, and others at random."""
    plain = [choice for choice in choices if all(kind.element != "row_vector" for kind in choice.arguments)] or choices
    scalar = max(plain, key=lambda choice: sum(kind.is_scalar + (kind == Kind("real")) for kind in choice.arguments))
    vector = max(plain, key=lambda choice: sum(kind in (Kind("vector"), Kind("int", 1)) for kind in choice.arguments))
    return list(dict.fromkeys([scalar, vector, *random.sample(choices, len(choices))]))[:SIGNATURES_EACH]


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


def _varied(build: Callable[..., Case], arguments: list[Argument], count: int, random: Random) -> Iterator[Case]:
    """The case with valid arguments, and `count` more that share its code."""
    ways = ["outside", "edge", "edge"] if arguments else []
    if any(not argument.kind.is_scalar for argument in arguments):
        ways += ["short", "empty", "single"]
    if any(argument.kind.element == "matrix" for argument in arguments):
        ways += ["wide", "wide"]
    for how in ["", *random.sample(ways, min(count, len(ways)))]:
        changed = disturbed(arguments, how, random) if how else arguments
        case = build(data={name: entry for argument in changed for name, entry in argument.data().items()})
        edges = [f"{argument.edge} at {argument.position + 1}" for argument in changed if argument.edge is not None]
        yield replace(case, name=f"{case.name}, {' '.join([how, *edges])}") if how else case


def _calls(signature: Signature, everywhere: bool, form: str = "") -> Iterator[Case]:
    function, random = signature.function, Random(f"{signature} {form}")
    is_random = function.endswith("_rng")
    family = "random numbers" if is_random else "distributions" if distribution_of(function) else "functions"
    mixed = _arguments(signature, random, 0 if signature.arguments[:1] == (Kind("real"),) else 0.35)
    places = PLACES if everywhere else (DENSITY, DATA, random.choice([BRANCH, GENERATED, GENERATED_BRANCH]))
    for place in (DATA, GENERATED, GENERATED_BRANCH) if is_random else places:
        arguments = _arguments(signature, random, 1) if place == DATA else mixed
        names = [argument.name for argument in arguments]
        bar = " | " if family == "distributions" else ", "
        call = (
            form.format(*names) if form else f"{function}({bar.join([*names[:1], ', '.join(names[1:])]).strip(', ')})"
        )
        value, functions = digest(signature.result, "drawn" if is_random else call)
        drawing = f"{_sized(signature.result, arguments)} drawn = {call}; " if is_random else ""
        before, name = "".join(argument.declaration() for argument in arguments), _name(form or function, arguments)
        if function.endswith("_jacobian"):
            if place == DENSITY:
                block = f"real result@; {{ {before}result@ = {value}; }}"
                build = partial(Case, family, name, functions, transformed_parameters=block, model="target += result@;")
                yield from _varied(build, arguments, 2, random)
            continue
        build = partial(placed, "operators" if form else family, name, place, before, f"{drawing}result = {value};")
        yield from _varied(partial(build, functions=functions), arguments, 2 if place == DENSITY else 1, random)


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
    for number, signature in enumerate([usual, *_chosen(choices, random)]):
        arguments = _arguments(signature, random, 0.4 if number else 0)
        if not number and len(arguments) > 1:
            arguments[0] = replace(arguments[0], is_data=True)
        variate, others = arguments[0].name, ", ".join(argument.name for argument in arguments[1:])
        before, name = "".join(argument.declaration() for argument in arguments), _name(distribution, arguments)
        forms = {
            "~": f"{variate} ~ {distribution}({others});",
            f"~, {BRANCH}": f"if (b > 0) {variate} ~ {distribution}({others});",
            "lupdf": f"target += 2 * {function.replace('_lp', '_lup')}({variate} | {others});",
        }
        for label, statement in forms.items():
            build = partial(Case, "distribution statements", f"{name}, {label}", model=before + statement)
            yield from _varied(build, arguments, 3 if label == "~" else 0, random)
        if number < 3 and f"{distribution}_lccdf" in signatures():
            yield from _truncations(distribution, arguments, random)


def _truncations(distribution: str, arguments: list[Argument], random: Random) -> Iterator[Case]:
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
    for ends, used in {f"{low.name}, ": [low], f", {high.name}": [high], f"{low.name}, {high.name}": bounds}.items():
        before = "".join(argument.declaration() for argument in arguments + used)
        statement = f"{variate.name} ~ {distribution}({others}) T[{ends}];"
        name = f"{_name(distribution, arguments)} T[{ends}]"
        yield from _varied(partial(Case, "truncations", name, model=before + statement), arguments + used, 2, random)
        if used is bounds:
            build = partial(Case, "truncations", f"{name}, {BRANCH}", model=before + ALWAYS + statement)
            yield from _varied(build, arguments + used, 0, random)
