"""Errors name their cause and its line, though stanli gives neither."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import errors_off

import stanchion as st
from stanchion.core.errors import ComputationError, InputError, LimitError, ShapeError, UnsupportedError
from stanchion.core.monitor import Monitor

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")

DATA = {"y": [1, 2, 3], "k": [1, 2, 4], "X": np.ones((3, 2)), "A": np.ones((2, 3))}
PROGRAM = """functions {{ {functions} }}
data {{ int N; vector[N] y; array[N] int k; matrix[N, 2] X; array[2] vector[N] A; }}
transformed data {{ real before = 1;
{data} }}
parameters {{ real a; vector[3] v; }}
transformed parameters {{ real twice = 2 * a;
{transformed} }}
model {{ a ~ std_normal();
{model}
v ~ std_normal(); }}
generated quantities {{ real first = v[1] + y[1];
{generated}
real last = normal_rng(v[3], y[3]); }}"""
BLOCKS = dict.fromkeys(["functions", "data", "transformed", "model", "generated"], "")


def program(**parts):
    """The model, and the line that ends in `//!`, as a message must give it."""
    code = PROGRAM.format(**BLOCKS | {block: text + "\n" for block, text in parts.items()})
    return st.Model.from_code(code, "embedded"), rf"\bline {code[: code.find('//!')].count(chr(10)) + 1}\b"


def message_of(error, values=DATA, options=None, **parts):
    model, line = program(**parts)
    with pytest.raises(error, match=line) as caught:
        model.sample(values, **{"seed": 1, "draws": 200} | (options or {}))
    assert not re.search(r"stanchion_|_local\d|stanli|\(\(|MIR", str(caught.value))
    return str(caught.value)


# Each is right where i is 1, and out of range where i is 4 or 0.
USES = [
    "s = y[i];", "s = k[i];", "s = X[i, 1];", "s = X[1, i];", "s = A[1, i];", "s = A[i][1];", "s = sum(X[i]);",
    "s = sum(X[:, i]);", "s = sum(y[{1, i}]);", "s = sum(y[i:i]);", "w[i] = 1;", "W[i, 1] = 1;", "W[1, i] = 1;",
    "W[i] = [1, 1];",
]  # fmt: skip
PLACES = {
    "data": ("data", "int i = BAD;"),
    "fixed": ("model", "int i = BAD;"),
    "by a parameter": ("model", "int i = 1; if (a > 1) i = BAD;"),
    "in a draw": ("generated", "int i = 1; if (a > 1) i = BAD;"),
    "by chance": ("generated", "int i = bernoulli_rng(0.1) ? BAD : 1;"),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("use", USES)
def test_an_index_out_of_range_is_never_a_rejection(use, place):
    block, choice = PLACES[place]
    ending = "target += 1e-3 * (s + sum(w) + sum(W));" if block == "model" else ""
    for bad in ("4", "0"):
        opening = f"real s = 0; vector[3] w = y; matrix[3, 2] W = X; {choice.replace('BAD', bad)}"
        # Some indices that a parameter decides are refused, whether or not they are in range.
        expected = (ShapeError, UnsupportedError) if place == "by a parameter" else ShapeError
        message_of(expected, **{block: f"{opening}\n{use} //!\n{ending}"})


@pytest.mark.parametrize(
    ("parts", "quoted"),
    [
        ({"model": "for (n in 1:N) {\n real m = y[n];\n m ~ normal(v[k[n]], 1); //!\n}"}, "m ~ normal(v[k[n]], 1)"),
        ({"model": "int i = 1;\n while (y[i] < a + 2) //!\n i += 1;\n target += 0.1 * i;"}, "y[i] < a + 2"),
        ({"model": "int i = 1; if (a > 3) i = 4;\n target += y[i]; //!"}, "target += y[i]"),
        ({"model": "for (n in 1:N) { if (a > 0) continue;\n target += y[n + 1]; //!\n}"}, "target += y[n + 1]"),
        ({"model": 'print("at ", y[N + 1] * a); //!'}, "y[N + 1]"),
        ({"transformed": "vector[2] t;\n for (n in 1:N)\n t[n] = a; //!"}, "t[n] = a"),
        (
            {
                "functions": "void add_lp(vector x, int i) {\n if (x[1] > 0) return;\n target += x[i]; //!\n}",
                "model": "add_lp(v, 3);\n add_lp(v, 4);",
            },
            "target += x[i]",
        ),
    ],
)
def test_the_statement_with_the_index_is_quoted(parts, quoted):
    assert f"an index is out of range in `{quoted}`" in message_of(ShapeError, **parts)


def test_a_guarded_index_is_no_error():
    model, _ = program(model="int i = 1; if (a > 0) i = 4; if (i <= N) target += y[i];")
    positive = model.sample(DATA, seed=1)["a"] > 0
    assert errors_off(positive * 1.0, 1 / (1 + np.e)) < 4 < errors_off(positive * 1.0, 0.5)


def test_a_rejection_that_speaks_of_an_index_stays_a_rejection():
    model, _ = program(model='if (a > 0) reject("index 4 out of bounds for size 3");')
    a = model.sample(DATA, seed=1)["a"]
    assert a.max() <= 0 and errors_off(a, -np.sqrt(2 / np.pi)) < 4 < errors_off(a, -0.6)


@pytest.mark.parametrize(
    "parts",
    [
        {"model": "y ~ normal(X * v, 1); //!"},
        {"model": "y ~ normal(v[1:2], 1); //!"},
        {"model": "{ real m = a; target += m; }\n{ vector[2] m = v; //!\n target += m[1]; }"},
        {"transformed": "vector[2] t = v; //!"},
        {"generated": "array[2] real g = normal_rng(v, 1); //!"},
        {"data": "vector[N - 4] t; //!"},
    ],
)
def test_sizes_that_do_not_match(parts):
    assert "sizes do not match" in message_of(ShapeError, **parts)


def test_the_line_is_found_from_any_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(message_of, ShapeError, model="int i = 1; if (a > 1) i = 4;\n target += y[i]; //!").result()


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ({"generated": "int g = poisson_rng(a); //!"}, "poisson_rng: Rate parameter is -"),
        ({"generated": "int g = categorical_rng(v); //!"}, "not a valid simplex"),
        ({"generated": "real<lower=0> g = a; //!"}, "g is -"),
        ({"generated": 'if (a > 1) reject("too large: ", a); //!'}, "too large: "),
        (
            {"functions": "real f_rng(real s) {\n return normal_rng(0, s); //!\n}", "generated": "real g = f_rng(a);"},
            "normal_rng: Scale parameter is -",
        ),
    ],
)
def test_failed_generated_quantities_give_stans_reason(parts, reason):
    model, line = program(**parts)
    fit = model.sample(DATA, seed=1)
    assert re.search(f"{reason}.*{line}", str(fit.diagnose())) and np.isfinite(fit["twice"]).all()


def test_a_prediction_that_fails_in_every_draw_is_an_error():
    code = "data { real s; } parameters { real a; } model { a ~ std_normal(); }\n"
    model = st.Model.from_code(code + "generated quantities { real g = normal_rng(a, s); }", "embedded")
    with pytest.raises(ComputationError, match=r"normal_rng: Scale parameter is -1.*line 2"):
        model.sample({"s": 1}, seed=1, draws=10).predict({"s": -1})


@pytest.mark.parametrize(
    ("parts", "changes", "error", "cause"),
    [
        ({"model": "y ~ normal(a, 1); //!"}, {"y": [1, -np.inf, 3]}, ComputationError, "y[2] = -inf"),
        (
            {"model": "y ~ normal(X[:, 2] * a, 1); //!"},
            {"X": [[1, 1], [1, 1], [1, np.inf]]},
            ComputationError,
            "X[3, 2] = inf",
        ),
        ({"data": "vector[N] z = log(y - 1);", "model": "z ~ normal(a, 1); //!"}, {}, ComputationError, "not finite"),
        ({"model": "k ~ bernoulli_logit(a); //!"}, {}, ComputationError, "n[2] is 2, but must be"),
        ({"transformed": "real<upper=0> Complexity = exp(a); //!"}, {}, ComputationError, "Complexity is "),
        ({"model": "y ~ normal_id_glm(X, 0, v, 1); //!"}, {}, ShapeError, "Weight vector has dimension = 3"),
        ({"data": "real t = normal_rng(0, -1); //!"}, {}, InputError, "Scale parameter is -1"),
    ],
)
def test_a_failed_start_has_one_message_however_it_was_tried(parts, changes, error, cause):
    ways = [{"chains": chains, "survey": survey} for chains in (1, 4) for survey in (True, False)]
    (message,) = {message_of(error, DATA | changes, options, **parts) for options in ways}
    assert cause in message and cause in message_of(error, DATA | changes, {"inits": {"a": 1}}, **parts)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (
            {"model": "real Complexity = a, Tuple = 1;\n target += trace([[Complexity * Tuple]]); //!"},
            "it does not support `trace([[Complexity * Tuple]])`",
        ),
        (
            {
                "data": "array[3] real x = to_array_1d(y);",
                "model": "target += sum(gp_exp_quad_cov(x, 1.0, exp(a)));",
                "generated": "matrix[3, 3] K = gp_exp_quad_cov(x, x, 1.0, exp(a)); //!",
            },
            "it does not support `gp_exp_quad_cov(x, x, 1.0, exp(a))`",
        ),
        (
            {
                "functions": "real f(real x) {\n if (x > 0) return 1;\n return 2 * trace([[x]]); //!\n}",
                "model": "target += f(a);",
            },
            "it does not support `trace([[x]])`",
        ),
        ({"model": "int n = 1 + (a > 0);\n vector[n] w = v[1:n]; //!\n target += sum(w);"}, "not fixed by the data"),
        (
            {"generated": "real z = log_mix([0.5, 0.5]', v[1:2]); //!"},
            "it does not support",
        ),
        ({"generated": "complex z = a; //!"}, "it lacks complex numbers"),
        ({"generated": "real z = qr(X).1[1, 1]; //!"}, "it does not support `qr(X)`"),
        (
            {"model": "for (n in 1:N + 1) { if (a > 100 || n > N) break;\n target += a * y[n] / 10; //!\n}"},
            "branches that may never be taken",
        ),
    ],
)
def test_a_refusal_cites_what_is_unsupported(parts, cause):
    assert cause in message_of(UnsupportedError, **parts)


HUNGRY = """
import resource
import stanchion as st

model = st.Model.from_code(
    "data { int N; } transformed data { real total = sum(rep_vector(1, N)); } "
    "parameters { real a; } model { a ~ normal(total, 1); }", "embedded")
resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)
try:
    model.sample({"N": 10**9})
except st.StanchionError as error:
    print(type(error).__name__, error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a process to this limit")
def test_running_out_of_memory_is_not_blamed_on_the_data():
    result = subprocess.run([sys.executable, "-c", HUNGRY], capture_output=True, text=True, timeout=60)
    assert result.stdout.startswith("LimitError Out of memory.")
    with pytest.raises(LimitError, match="Out of memory"), Monitor():
        np.empty(2**58, dtype=np.uint8)


def test_a_rare_random_failure_gets_its_own_line_whatever_the_seed():
    model, line = program(generated="real h = normal_rng(0, 1);\n real g = normal_rng(0, h + 2.5); //!")
    diagnoses = [str(model.sample(DATA, seed=seed, draws=500).diagnose()) for seed in range(10)]
    assert all(re.search(f"normal_rng: Scale.*{line}", diagnosis) for diagnosis in diagnoses)
