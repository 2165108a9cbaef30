"""Many observations with repeated values, which stanli rolls into vectors and reduces to sufficient statistics."""

import re
from collections.abc import Iterator
from dataclasses import replace
from random import Random

import numpy as np

from differential.arguments import EDGES, INTEGER_EDGES, Argument
from differential.case import Case, Twin
from differential.domains import domains
from differential.signatures import Kind, signatures

FAMILY, COUNT = "repeated observations", 120
_rng = np.random.default_rng(1)
DATA = {
    "rows_group": (f"array[{COUNT}] int", _rng.integers(1, 4, COUNT).tolist()),
    "rows_flag": (f"array[{COUNT}] int", _rng.integers(0, 2, COUNT).tolist()),
    "rows_count": (f"array[{COUNT}] int", _rng.poisson(2, COUNT).tolist()),
    "rows_x": (f"vector[{COUNT}]", _rng.choice([-1, 0.5, 2], COUNT).tolist()),
    "rows_y": (f"vector[{COUNT}]", _rng.gamma(2, 1, COUNT).tolist()),
    "rows_X": (f"matrix[{COUNT}, 3]", _rng.integers(-1, 2, (COUNT, 3)).tolist()),
}
EACH = f"for (i in 1:{COUNT})"
# In these, `x` stands for `rows_x`, and so on.
MODELS = f"""
    y ~ normal(a + b * x, exp(c));
    y + 1e6 ~ normal(1e6 + a + X * u, exp(c));
    y ~ normal(X * u + v[group], exp(w[group]));
    y ~ normal(a * b * x + u[group] .* x, y);
    y ~ lognormal(X * u, exp(c));
    y ~ normal_id_glm(X, a, u, exp(c));
    y ~ normal_id_glm(X, v[group], u, exp(w[group]));
    target += normal_lpdf(y | a + X * u, b);
    target += 0.3 * gamma_lpdf(y | exp(a), exp(u[group]));
    flag ~ bernoulli_logit(30 * (a + X * u));
    flag ~ bernoulli_logit_glm(X, a, u);
    target += poisson_log_glm_lpmf(count | X, v[group], u);
    count ~ neg_binomial_2_log_glm(X, a, u, exp(b));
    target += binomial_logit_glm_lpmf(flag | group, X, a, u);
    target += binomial_logit_lpmf(flag | group, u[group]);
    group ~ categorical_logit_glm(X, u, M);
    group ~ ordered_logistic(b * x, [a, a + 1]');
    {EACH} group[i] ~ categorical_logit(u + v * x[i]);
    {EACH} X[i] ~ multi_normal(u, add_diag(M * M', 1));
    {EACH} target += y[i] * normal_lpdf(x[i] | u[group[i]], exp(a));
    {EACH} target += log_mix(inv_logit(a), normal_lpdf(y[i] | b, 1), normal_lpdf(y[i] | c, 2));
    {EACH} if (flag[i]) y[i] ~ weibull(exp(a), exp(b)); else target += weibull_lccdf(y[i] | exp(a), exp(b));
    {EACH} target += count[i] ? poisson_log_lpmf(count[i] | a) : log_sum_exp(b, poisson_log_lpmf(0 | a));
    {EACH} {{ real m = X[i] * u; y[i] ~ normal(m > 0 ? m : m / 2, 1); }}
    {EACH} {{ vector[3] terms; for (k in 1:3) terms[k] = v[k] + normal_lpdf(y[i] | u[k], 1);\
 target += log_sum_exp(terms); }}
    vector[{COUNT}] m; {EACH} m[i] = a + M[group[i], flag[i] + 1] * x[i]; y ~ student_t(4, m, 1);
    vector[{COUNT}] m = x; {EACH} m[i] += u[group[i]] * m[max(i - 1, 1)] / 2; y ~ normal(m, 2);
    vector[3] totals = v; {EACH} totals[group[i]] += a * x[i]; totals ~ normal(u, 9);
    real m = a; {EACH} {{ y[i] ~ normal(m, 1); m = 0.5 * m + b * (y[i] - m) / 4; }}
    vector[{COUNT}] m = a * x; y ~ normal(m, 1); m[2] = b; y ~ normal(m, 2); target += m[1];
"""


def cases() -> Iterator[Case]:
    for model in MODELS.strip().splitlines():
        text = re.sub(r"\b(group|flag|count|x|y|X)\b", r"rows_\1", model.strip())
        yield Case(FAMILY, model.strip(), data={name: DATA[name] for name in DATA if name in text}, model=text)
    for function, choices in signatures().items():
        scalar = [choice for choice in choices if all(kind.is_scalar for kind in choice.arguments)]
        if function.endswith(("_lpdf", "_lpmf")) and 0 < len(scalar) < len(choices):
            yield from _distributed(function, scalar[0].arguments)


def _distributed(function: str, kinds: tuple[Kind, ...]) -> Iterator[Case]:
    """The first real argument is a parameter of each group, and the others are common to all."""
    distribution, random = function[: -len("_lpdf")], Random(function)
    variate, *others = domains(function, len(kinds))
    grouped = next((place for place, kind in enumerate(kinds) if place and kind.element == "real"), None)
    arguments = [
        Argument(place, Kind("vector") if place == grouped else kind, domain, kind.element == "int")
        for place, (kind, domain) in enumerate(zip(kinds[1:], others, strict=True), 1)
    ]
    name = f"rows_{kinds[0].word}"
    before = "".join(argument.declaration() for argument in arguments)

    def statement(index: str) -> str:
        given = [each.name + f"[rows_group{index}]" * (each.position == grouped) for each in arguments]
        return f"{name}{index} ~ {distribution}({', '.join(given)});"

    is_integer = kinds[0].element == "int"
    usual = variate.integers if is_integer else [variate.centre + variate.spread * x for x in (-1, 0.2, 1.1)]
    values = random.choices(usual, k=COUNT)
    for last in dict.fromkeys([values[-1], *(INTEGER_EDGES if is_integer else EDGES)]):
        data = {key: entry for argument in arguments for key, entry in argument.data().items()}
        data |= {"rows_group": DATA["rows_group"], name: (f"array[{COUNT}] {kinds[0]}", [*values[:-1], last])}
        looped = Case(FAMILY, f"{distribution}, ending in {last}, looped", data=data, subject=function)
        yield (looped := replace(looped, model=f"{before}{EACH} {statement('[i]')}"))
        yield replace(
            looped, name=looped.name.replace("looped", "vectorised"), model=before + statement(""), twin=Twin(looped)
        )
