"""stanli's traps."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import COIN, COUNTY_MODEL, county_table

import stanchion as st
from stanchion.core.errors import InputError, UnsupportedError

NORMAL = "parameters { real m; } model { m ~ std_normal(); }\n"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (
            NORMAL + "generated quantities { array[2] int k = multinomial_rng([0.5, 0.5]', 3); }",
            "multinomial_rng.*line 2",
        ),
        (
            NORMAL + "generated quantities { real k; if (m > 2) k = multinomial_rng([0.5, 0.5]', 3)[1]; }",
            "multinomial_rng",
        ),
        ("generated quantities { array[2] int k = multinomial_rng([0.5, 0.5]', 3); }", "multinomial_rng"),
        (NORMAL + "generated quantities { tuple(real, int) t = (m, 1); }", "tuples"),
        ("parameters { tuple(real, real) t; }", "tuples"),
        ("parameters { complex z; }", "complex numbers"),
        ("parameters { real m; } transformed parameters { jacobian += m; }", "jacobian"),
        ("parameters { row_stochastic_matrix[2, 2] P; }", "stochastic matrices"),
        ("parameters { matrix[2, 2] M; } model { target += trace(M); }", "trace"),
        ("parameters { real m; } model { m ~ std_normal(); if (m > 3) target += determinant([[m]]); }", "determinant"),
        ('parameters { real m; } model { if (m > 3) fatal_error("no"); }', "fatal_error"),
        ("parameters { real m; } model { for (i in 1:2000) for (j in 1:2000) m ~ normal(i, j); }", "4,000,000 times"),
    ],
)
def test_what_it_cannot_run_in_full_is_refused_with_the_way_out(code, cause):
    with pytest.raises(UnsupportedError, match=f"{cause}.*stanchion install-cmdstan") as caught:
        st.Model.from_code(code, "embedded").sample(seed=1)
    assert len(str(caught.value)) < 300 and "((" not in str(caught.value)


def test_a_quadratic_gradient_is_refused_even_inside_a_function():
    code = """
    functions { real total(vector y, matrix X, vector b) { real sum = 0; for (n in 1:rows(y)) { real m = X[n] * b;
        if (m > 0) sum += normal_lpdf(y[n] | m, 1); else sum += normal_lpdf(y[n] | m, 2); } return sum; } }
    data { int N; matrix[N, 3] X; vector[N] y; } parameters { vector[3] b; }
    model { target += total(y, X, b); }"""
    with pytest.raises(UnsupportedError, match=r"branches on a parameter.*install-cmdstan"):
        st.Model.from_code(code, "embedded").sample({"X": np.ones((5000, 3)), "y": np.ones(5000)}, timeout=10)


@pytest.mark.parametrize(
    ("declared", "given", "complaint"),
    [
        ("matrix[size({1, 2}), size({1, 2, 3})]", np.ones((3, 2)), r"shape \(3, 2\).*\(2, 3\)"),
        ("simplex[2]", [0.5, 0.6], "not a valid simplex"),
        ("cov_matrix[2]", [[1, 2], [2, 1]], "not positive definite"),
        ("real<lower=tgamma(3)>", 0, "greater than or equal to 2"),
    ],
)
def test_data_are_checked_where_only_stan_can(declared, given, complaint):
    with pytest.raises(InputError, match=complaint):
        st.Model.from_code(f"data {{ {declared} v; }} {NORMAL}", "embedded").sample({"v": given})


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_models_and_fits_can_be_copied(duplicate):
    model = st.Model.builtin("beta_binomial", "embedded")
    fit = duplicate(duplicate(model).sample(COIN, seed=1))
    assert (fit.extend(10)["pi"] == model.sample(COIN, seed=1).extend(10)["pi"]).all()


def test_one_density_serves_many_threads():
    density = st.Model.from_code(COUNTY_MODEL, "embedded").density(county_table())
    points = np.random.default_rng(1).normal(size=(8, 500, density.dim))
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(density.log_density, points)), list(map(density.log_density, points)))


THREADS = r"""
import sys, warnings
from concurrent.futures import ThreadPoolExecutor
warnings.simplefilter("ignore")
if sys.argv[1] == "stanli first":
    import stanli
elif sys.argv[1] == "main first":
    import stanchion.model

CODE = '''
functions { void say(real x) { print("function"); } }
transformed data { print("loading"); }
parameters { vector[2] m; corr_matrix[2] C; }
model { m ~ multi_student_t(5, [0, 0], C); target += skew_normal_lcdf(m[1] | 0, 1, 2); C ~ lkj_corr(2); }
generated quantities { real z = normal_rng(m[1], 1); print("draw"); say(z); }
'''

def work(chains):
    import stanchion as st
    fit = st.Model.from_code(CODE, "embedded").sample(seed=1, chains=chains, draws=5).extend(1)
    return fit["m"].tolist(), fit.predict()["z"].tolist()

with ThreadPoolExecutor(1) as pool:
    first = pool.submit(work, 1).result()
with ThreadPoolExecutor(3) as pool:
    others = list(pool.map(work, [1, 2, 2]))
assert first == others[0] == work(1) and others[1] == others[2] == work(2)
"""


@pytest.mark.parametrize("order", ["stanli first", "main first", "worker first"])
def test_any_thread_may_use_it_whoever_imported_it(order):
    result = subprocess.run([sys.executable, "-c", THREADS, order], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.count("draw") == 6 * 9
