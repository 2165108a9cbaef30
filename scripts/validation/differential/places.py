"""The places in a program that stanli evaluates in different ways."""

from typing import Any

from differential.case import Case
from differential.signatures import Kind

DENSITY, BRANCH, DATA = "density", "branch", "transformed data"
GENERATED, GENERATED_BRANCH = "generated", "generated branch"
PLACES = (DENSITY, BRANCH, DATA, GENERATED, GENERATED_BRANCH)
ALWAYS = "if (c > -10) "  # True at every point, but stanli must compile a branch on a parameter.


def placed(family: str, name: str, place: str, before: str, statements: str, **fields: Any) -> Case:
    """A case that runs `before` and then `statements`, which set the real `result`."""
    body = f"{before}{ALWAYS if place in (BRANCH, GENERATED_BRANCH) else ''}{{ {statements} }}"
    if place in (DENSITY, BRANCH):
        return Case(family, f"{name}, {place}", model=f"real result = 0; {body} target += result;", **fields)
    block = "transformed_data" if place == DATA else "generated"
    text = f"real result@ = 0; {{ {body.replace('result', 'result@')} }}"
    return Case(family, f"{name}, {place}", **{block: text}, **fields)


def digest(kind: Kind, value: str) -> tuple[str, str]:
    """An expression that turns a value into one real, which shows its elements, order and shape; and its functions."""
    if kind.is_scalar:
        return value, ""
    if kind == Kind("matrix"):
        needed, body = "", "for (i in 1:rows(x)) for (j in 1:cols(x)) total += (1 + 0.3 * i + 0.07 * j * j) * x[i, j];"
    else:
        element, needed = digest(kind.inner if kind.array_rank else Kind("real"), "x[i]")
        body = f"for (i in 1:size(x)) total += (1 + {0.3 + 0.11 * kind.array_rank:.2f} * i) * {element};"
    definition = f"real digest_{kind.word}({kind} x) {{ real total = 0.5; {body} return total; }}\n"
    return f"digest_{kind.word}({value})", needed + definition
