"""Programs that stanli computes wrongly as they stand, against their densities worked out by hand."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import stanchion as st
from stanchion.core.errors import UnsupportedError
from stanchion.core.monitor import Monitor
from stanchion.data.binding import bind
from stanchion.data.problem import Problem
from stanchion.engines.embedded import fusion
from stanchion.engines.embedded.engine import EmbeddedEngine
from stanchion.engines.embedded.lowering.shown import LACKED
from stanchion.engines.embedded.native import Handle
from stanchion.engines.embedded.tape import stanli
from stanchion.language.program import read_program
from stanchion.language.source import Source
from stanchion.language.vectorising import vectorised

POINTS = np.random.default_rng(1).uniform(-2, 2, (12, 3))
STEPS = np.arange(1, 41)
FUNCTIONS = """
    void early_lp(real x) { if (x < 0) { target += -x^2; return; } target += -3 * x; }
    real first_over(real x) { int k = 0; while (k < 5) { k += 1; if (k * x > 1) return k * x; } return -1; }
    real checked(real x) { if (x < 0) reject("negative"); return x; }
    real own_lpdf(real y, real scale) { return normal_lupdf(y | 0, scale); }
    void scaled_lp(real y, real scale) { y ~ normal(0, scale); }
    vector unreached(real x, int k) {
        real y = x; if (x > 0) { if (k == 2) return [0]'; y += 0; } return [x, y]';
    }
    real shifted_lpdf(real y, real m) { return logistic_lpdf(y | m, 1); }
    real shifted_lcdf(real y, real m) { return logistic_lcdf(y | m, 1); }
    real shifted_lccdf(real y, real m) { return logistic_lccdf(y | m, 1); }
    int twice(vector x) { return 2 * rows(x); }
    vector both(real x) { return [x, 2 * x]'; }"""
SERIES = "vector[40] x = linspaced_vector(40, 1, 40) * v[1] / 40;"


def series(v):
    return STEPS * v[0] / 40


def code(model):
    known = "transformed data { array[2] real scales = {2, 3}; }"
    return f"functions {{ {FUNCTIONS} }} {known} parameters {{ vector[3] v; }} model {{ {model} }}"


def log_densities(model):
    """As NUTS sees them, which is with `fast_math`."""
    program = read_program(Source.from_text(code(model), "model.stan", ()))
    return EmbeddedEngine(Problem(program, bind(program, {}), 1, "embedded"), Monitor()).density().log_density(POINTS)


def is_same(found, exact):
    """Up to a constant."""
    wanted = np.array([exact(point) for point in POINTS], dtype=float)
    kept = np.isfinite(wanted)
    return (kept == np.isfinite(found)).all() and np.ptp(found[kept] - wanted[kept]) < 1e-8


MISCOMPILED = {
    "an early return": ("early_lp(v[1]);", lambda v: -(v[0] ** 2) if v[0] < 0 else -3 * v[0]),
    "a return in a while": (
        "target += first_over(v[1]);",
        lambda v: next((k * v[0] for k in range(1, 6) if k * v[0] > 1), -1),
    ),
    "continue, then break": (
        "for (i in 1:3) { if (v[i] < 0) continue; target += v[i]; break; }",
        lambda v: next((x for x in v if x >= 0), 0),
    ),
    "an unused value that rejects": (
        "real unused = normal_lpdf(0 | 0, v[1]); target += v[2];",
        lambda v: v[1] if v[0] > 0 else -np.inf,
    ),
    "vectorised truncation": (
        "exp(v[2:3]) ~ normal(v[1], 1) T[0, ];",
        lambda v: stats.norm.logpdf(np.exp(v[1:]), v[0]).sum() - 2 * stats.norm.logsf(0, v[0]),
    ),
    "one value stored by a loop": (
        "vector[12] m; for (t in 2:11) m[t] = v[1]; target += -dot_self(m[2:11]);",
        lambda v: -10 * v[0] ** 2,
    ),
    "a vector that a loop's densities share": (
        f"{SERIES} for (t in 1:40) 0.1 * t ~ normal(x, 1);",
        lambda v: stats.norm.logpdf(0.1 * STEPS[:, None], series(v)).sum(),
    ),
    "a growing slice in a branching loop": (
        f"{SERIES} for (t in 1:40) if (v[2] > -1) target += mean(x[1:t]');",
        lambda v: (np.cumsum(series(v)) / STEPS).sum() * (v[1] > -1),
    ),
}
OTHERS = {
    "a rejection in an unused call": ("real x = checked(v[1]);", lambda v: 0 if v[0] >= 0 else -np.inf),
    "a normalised call in a branch": (
        "if (v[1] > 0) target += own_lpdf(v[2] | 2);",
        lambda v: stats.norm.logpdf(v[1], 0, 2) * (v[0] > 0),
    ),
    "an unnormalised call in a branch": ("if (v[1] > 0) v[2] ~ own(2);", lambda v: -(v[1] ** 2) / 8 * (v[0] > 0)),
    "a function's statement in a long branching loop": (
        "for (t in 1:40) if (v[1] > 0) scaled_lp(v[2], 2);",
        lambda v: -5 * v[1] ** 2 * (v[0] > 0),
    ),
    "data chosen by a parameter": (
        "v[2] ~ normal(0, {1.0, 2.0}[v[1] > 0 ? 1 : 2]);",
        lambda v: -((v[1] / (1 if v[0] > 0 else 2)) ** 2) / 2,
    ),
    "a container that is never returned early": ("target += sum(unreached(v[1], 1));", lambda v: 2 * v[0]),
    "a truncated distribution of one's own in a branch": (
        "if (v[1] > 0) exp(v[2]) ~ shifted(v[3]) T[0, ];",
        lambda v: (stats.logistic.logpdf(np.exp(v[1]), v[2]) - stats.logistic.logsf(0, v[2])) * (v[0] > 0),
    ),
    "an integer scale that a parameter chooses": (
        "v[2] ~ normal(0, v[1] > 0 ? 1 : 3);",
        lambda v: stats.norm.logpdf(v[1], 0, 1 if v[0] > 0 else 3),
    ),
    "a loop over data in a branch": (
        "if (v[1] > 0) for (scale in scales) v[2] ~ normal(0, scale);",
        lambda v: -(v[1] ** 2) * (1 / 8 + 1 / 18) * (v[0] > 0),
    ),
    "a loop over a call whose argument it sets": (
        "real x = v[1]; for (part in both(x)) { x = 0; target += part; }",
        lambda v: 3 * v[0],
    ),
    "a size that a function measures": ("vector[twice(v)] x = append_row(v, v); target += x;", lambda v: 2 * v.sum()),
    "a loop over a call in a branch": (
        "if (v[1] > 0) for (x in both(v[2])) target += x;",
        lambda v: 3 * v[1] * (v[0] > 0),
    ),
}


@pytest.mark.parametrize("name", [*MISCOMPILED, *OTHERS])
def test_the_density_is_that_of_the_program_as_written(name):
    model, exact = (MISCOMPILED | OTHERS)[name]
    assert is_same(log_densities(model), exact)


@pytest.mark.parametrize("name", [name for name in MISCOMPILED if name != "a return in a while"])
def test_stanli_alone_gets_it_wrong(name, monkeypatch):
    """The control. On a return in a while, it may never end."""
    model, exact = MISCOMPILED[name]
    monkeypatch.setattr(
        "stanchion.engines.embedded.native.translate", lambda text, _: stanli.stan_to_mir(text, fast_math=True).encode()
    )
    found = np.empty(len(POINTS))
    Handle(code(model), b"{}", 1, True).evaluate(POINTS, found, None, range(len(POINTS)), np.inf)
    assert not is_same(found, exact)


@pytest.mark.parametrize(
    "statement",
    [
        "target += mean(v[1:(v[1] > 0 ? 1 : 2)]);",
        "int k = v[1] > 0 ? 1 : 2; for (t in 1:40) target += mean(to_vector(v[1:k]));",
        "int k = v[1] > 0 ? 1 : 2; for (t in 1:40) target += mean(rep_vector(v[2], k)');",
    ],
)
def test_a_size_that_depends_on_parameters_is_refused_with_its_line(statement):
    text = f"parameters {{ vector[3] v; }}\nmodel {{\n  for (i in 1:3) {{ if (v[i] > 9) break; }}\n  {statement}\n}}"
    with pytest.raises(UnsupportedError, match=r"size (depends on parameters|that is not fixed).*line 4\)"):
        st.Model.from_code(text, "embedded").sample(seed=1)


def test_arguments_of_one_name_are_kept_apart_or_refused():
    text = """functions { real inner(real p) { return p^2; } real middle(real p) { return inner(p); }
      real outer(real p, int depth, real a) { real x = 0; if (a > -99) x = %s; return x; } }
    parameters { real a; } model { a ~ std_normal(); } generated quantities { real r = outer(1.5, 2, a); }"""
    assert (st.Model.from_code(text % "middle(2 * p)", "embedded").sample(seed=1)["r"] == 9).all()
    with pytest.raises(UnsupportedError, match=r"`inner\(p\)` in a recursive function .*line 2"):
        st.Model.from_code(text % "depth == 1 ? inner(p) : outer(2 * p, depth - 1, a)", "embedded").sample(seed=1)


def test_a_density_that_keeps_its_constants_is_refused_only_where_a_parameter_can_skip_it():
    term = "v ~ multi_student_t(4, rep_vector(0, 3), identity_matrix(3));"
    assert is_same(log_densities(term), stats.multivariate_t(np.zeros(3), df=4).logpdf)
    with pytest.raises(UnsupportedError, match="where a parameter can skip it"):
        log_densities(f"if (v[1] > 0) {term}")


def test_a_program_that_prints_is_fused_as_its_silent_form_may_be(capsys):
    text = """transformed data { print("once"); } parameters { real a; }
    model { vector[12] m; for (t in 2:11) m[t] = a - 2; target += -dot_self(m[2:11]) - 10 * a^2; }"""
    row = st.Model.from_code(text, "embedded").sample(seed=1).summary().loc["a"]
    assert abs(row["mean"] - 1) < 4 * row["mcse_mean"]
    assert capsys.readouterr().out.count("once") == 1


LONG_SUM = """data { int N; array[N] int g, k; vector[N] x; matrix[N, 2] Z; } parameters { vector[3] v; }
model { vector[N] m; for (n in 1:N) m[n] = %s; target += -dot_self(m) / N; }"""
ROWS = np.random.default_rng(2)
G, K, X, Z = ROWS.integers(1, 4, 600), ROWS.integers(1, 9, 600), ROWS.normal(size=600), ROWS.normal(size=(600, 2))


def test_a_vectorised_loop_is_used_only_if_it_agrees(monkeypatch):
    value = "v[1] + v[2] * x[n] - v[g[n]] * Z[n, 2] * x[n] + v[3] / (2 + x[n] * x[n]) + k[n] / 2.0"
    model, verdicts = st.Model.from_code(LONG_SUM % value, "embedded"), []
    agrees = fusion._Evaluator.agrees
    monkeypatch.setattr(fusion._Evaluator, "agrees", lambda *given: verdicts.append(agrees(*given)) or verdicts[-1])

    def exact(v):
        return -np.mean((v[0] + v[1] * X - v[G - 1] * Z[:, 1] * X + v[2] / (2 + X * X) + K / 2) ** 2)

    wrong = read_program(Source.from_text(LONG_SUM % "v[1] + x[n]", "model.stan", ()))
    assert vectorised(model._program) is not model._program
    for proposal, is_kept in ((vectorised, True), (lambda _: wrong, False)):
        monkeypatch.setattr(fusion, "vectorised", proposal)
        verdicts.clear()
        fit = model.sample({"g": G, "k": K, "x": X, "Z": Z}, seed=1)
        assert fit.stats["lp"][0, :20] == pytest.approx([exact(v) for v in fit["v"][0, :20]])
        assert verdicts[0] == is_kept


def test_a_division_of_integers_is_never_vectorised():
    text = LONG_SUM % "v[1] + v[2] * x[n] - v[g[n]] * Z[n, 2] * x[n] + v[3] * ((k[n] + 1) / 2)"
    program = read_program(Source.from_text(text, "model.stan", ()))
    assert vectorised(program) is program


def test_points_that_are_all_rejected_prove_nothing(monkeypatch):
    model = """if (abs(v[1] - 5) > 1) reject("far");
    vector[40] x = rep_vector(v[2], 40); for (t in 1:40) 0.1 * t ~ normal(x, 1);"""
    points = POINTS * [0.1, 1, 1] + [5, 0, 0]
    found = st.Model.from_code(code(model), "embedded").density().log_density(points)
    assert found == pytest.approx(-20 * ((0.1 * STEPS - points[:, 1:2]) ** 2).sum(axis=1))
    monkeypatch.setattr(fusion, "_repeats_itself", lambda _: False)
    assert st.Model.from_code(code(model), "embedded").density().log_density(points) != pytest.approx(found)


def test_a_growing_slice_in_generated_quantities_is_not_padded():
    text = """transformed data { vector[3] x = [1, 2, 6]'; } parameters { real a; } model { a ~ std_normal(); }
    generated quantities { real total = a;
      for (n in 1:36) { int k = 0; while (k < 3) { k += 1; total += mean(x[1:k]'); } } }"""
    fit = st.Model.from_code(text, "embedded").sample(seed=1)
    assert fit["total"] - fit["a"] == pytest.approx(36 * (1 + 1.5 + 3))


def test_a_long_zero_inflated_replicate_has_the_right_mean():
    """Unrolled, it would take some 5 GB."""
    text = """parameters { real a; } model { a ~ std_normal(); } generated quantities { real average;
    { vector[10000] y; for (n in 1:10000) if (bernoulli_rng(0.3)) y[n] = 0; else y[n] = poisson_rng(2);
    average = mean(y); } }"""
    draws = st.Model.from_code(text, "embedded").sample(seed=1)["average"]
    assert abs(draws.mean() - 1.4) < 4 * np.sqrt((0.7 * 6 - 1.4**2) / 10000 / draws.size)


def test_the_manual_lists_exactly_the_functions_that_are_lacked():
    page = (Path(__file__).parents[3] / "docs" / "engines.md").read_text()
    assert set(re.findall(r"`(\w+)`", page.partition("</summary>")[2].partition("</details>")[0])) == LACKED
