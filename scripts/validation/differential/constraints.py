"""Every constrained type: as a parameter, which is transformed, and as a derived variable, which is checked."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from differential.case import Case, Twin

INFINITY = np.inf
# The values for a scalar, and for the elements of a container.
BOUNDS = {
    "lower": {"finite": (-0.4, [-0.4, 0.3, -2]), "infinite": (-INFINITY, [-0.4, -INFINITY, -2])},
    "upper": {"finite": (1.7, [1.7, 0.9, 5]), "infinite": (INFINITY, [INFINITY, INFINITY, 5])},
    "offset": {"finite": (0.6, [0.6, -1, 2])},
    "multiplier": {"finite": (2.5, [2.5, 0.3, 1])},
}
VARYING = {"lower": "-1 - exp({})", "upper": "2 + square({})", "offset": "2 * {}", "multiplier": "exp({})"}
KEYWORDS = (("lower",), ("upper",), ("lower", "upper"), ("offset",), ("multiplier",), ("offset", "multiplier"))
# Each type, with how to make a value of it from three numbers.
BOUNDED = {
    "real{}": "",
    "vector{}[3]": "{0}",
    "row_vector{}[3]": "({0})'",
    "matrix{}[3, 2]": "append_col({0}, reverse({0}))",
    "array[3] real{}": "to_array_1d({0})",
    "array[2] vector{}[3]": "{{{0}, reverse({0})}}",
}
STRUCTURED = """
    simplex[#] unit_vector[#] sum_to_zero_vector[#] ordered[#] positive_ordered[#] cov_matrix[#] corr_matrix[#]
    cholesky_factor_cov[#] cholesky_factor_cov[4,#] cholesky_factor_corr[#] sum_to_zero_matrix[#,2]
    sum_to_zero_matrix[2,#] row_stochastic_matrix[2,#] column_stochastic_matrix[#,2]
""".split()  # noqa: SIM905
# Each holds at some of the points, or at all of them.
CHECKED = {
    "real<lower=-0.5>": "a",
    "real<upper=b>": "a",
    "real<lower=da>": "log(a)",
    "real<lower=negative_infinity(), upper=positive_infinity()>": "log(a)",
    "real<offset=a, multiplier=b>": "c",
    "vector<lower=-1.2, upper=1.4>[3]": "u",
    "vector<lower=v - 1.5>[3]": "u",
    "row_vector<upper=1 + dv'>[3]": "u'",
    "matrix<lower=-1.4>[3, 3]": "M",
    "array[2] real<upper={1.0, da}>": "{a, b}",
    "array[2] vector<lower=-1.3>[3]": "{u, v}",
    "simplex[3]": "softmax(u) * (1 + 1e-7 * fmax(a, 0))",
    "simplex[2]": "[a, 1 - a]'",
    "array[2] simplex[2]": "{[0.5, 0.5]', [a, 1 - a]'}",
    "unit_vector[3]": "u / sqrt(dot_self(u)) * (1 + 1e-6 * fmax(a, 0))",
    "sum_to_zero_vector[3]": "u - mean(u) + fmax(a, 0)",
    "sum_to_zero_matrix[2, 2]": "[[a, -a], [-a, abs(a)]]",
    "ordered[2]": "[fmin(a, b), b]'",
    "positive_ordered[2]": "[a, 1]'",
    "cov_matrix[2]": "[[1, a], [a, 1]]",
    "array[1] cov_matrix[2]": "{[[2, a], [abs(a), 2]]}",
    "corr_matrix[2]": "[[1, b / 2], [b / 2, 1 + fmax(a, 0)]]",
    "cholesky_factor_cov[2]": "[[a, 0], [b, 1]]",
    "cholesky_factor_cov[3, 2]": "[[1, fmax(a, 0)], [b, 1], [c, c]]",
    "cholesky_factor_corr[2]": "[[1, 0], [sin(2 * a), cos(2 * a)]]",
    "row_stochastic_matrix[1, 2]": "[[a, 1 - a]]",
    "column_stochastic_matrix[1, 1]": "[[1 + fmax(a, 0)]]",
}
# Bounds that are invalid at some of the points or at all, with the function that applies the same transform.
INVALID = {
    "lower_upper_bound": ("lower={}, upper={}", ["a, b", "a, a", "log(a), 2", "positive_infinity(), b"]),
    "offset_multiplier": (
        "offset={}, multiplier={}",
        ["a, b", "a, 0", "log(a), 1", "negative_infinity(), 1", "log(fmax(a, 0)), 1", "a, positive_infinity()"],
    ),
}


def cases() -> Iterator[Case]:
    for (declared, shaped), keywords in product(BOUNDED.items(), KEYWORDS):
        for source, is_whole in product(("finite", "infinite", "varying"), (False, True) if shaped else (False,)):
            if source != "infinite" or keywords[0] in ("lower", "upper"):
                yield _bounded(declared, shaped if is_whole else "", keywords, source)
    for declared in STRUCTURED:
        for sized in (*(declared.replace("#", size) for size in "421"), f"array[2] {declared.replace('#', '3')}"):
            yield _parameter(sized, sized)
    for declared in ("vector<lower=0>[0]", "array[0] simplex[3]", "ordered[0]", "array[2, 0] real<upper=1>"):
        yield Case("constraints", declared, parameters=f"real y@; {declared} x@;", model="y@ ~ normal(1, 2);")
    for declared, value in CHECKED.items():
        yield from _checked(declared, value)
    for function, (form, choices) in INVALID.items():
        for bounds in choices:
            yield _invalid(function, form.format(*bounds.rsplit(", ", 1)), bounds)


def _parameter(name: str, declared: str, before: str = "", data: dict | None = None) -> Case:
    is_nested = declared.startswith("array") and "real" not in declared
    numbers = "append_row(to_vector(x@[1]), to_vector(x@[2]))" if is_nested else "to_vector(x@)"
    numbers = "[x@]'" if declared.startswith("real") else numbers
    model = f"target += sum(sin(cumulative_sum({numbers})));"
    return Case("constraints", name, data=data or {}, parameters=f"{before}{declared} x@;", model=model)


def _bounded(declared: str, shaped: str, keywords: tuple[str, ...], source: str) -> Case:
    """With `shaped`, the first bound has a value for each element."""
    data, bounds = {}, []
    for keyword in keywords:
        is_whole = bool(shaped) and (keyword == keywords[0] or source == "infinite")
        if source == "varying":
            value = VARYING[keyword].format("earlier@" if is_whole else "earlier@[1]")
        else:
            value = f"{keyword}@"
            data[value] = ("vector[3]" if is_whole else "real", BOUNDS[keyword][source][is_whole])
        bounds.append(f"{keyword}={shaped.format(value) if is_whole else value}")
    declared = declared.format(f"<{', '.join(bounds)}>")
    return _parameter(
        f"{declared}, {source}{' for each element' * bool(shaped)}",
        declared,
        "vector[3] earlier@; " * (source == "varying"),
        data,
    )


def _checked(declared: str, value: str) -> Iterator[Case]:
    text, name = f"{declared} x@ = {value};", f"{declared} = {value}"
    straight = Case("constraints", f"{name}, straight", transformed_parameters=text, model="target += a;")
    yield straight
    yield Case("constraints", f"{name}, generated", generated=text, twin=Twin(straight, "outputs"))


def _invalid(function: str, constraint: str, bounds: str) -> Case:
    """CmdStan finds points only for parameters that are valid, so it gets the transform as a call."""
    name = f"real<{constraint}>, invalid"
    call = f"real x@ = {function}_jacobian(c, {bounds});"
    twin = Twin(Case("constraints", name, transformed_parameters=call, model="target += sin(x@);"), "density")
    parameters = f"real a, b; real<{constraint}> c; vector[3] u, v, w; matrix[3, 3] M;"
    return Case("constraints", name, parameters=parameters, model="target += sin(c);", twin=twin)
