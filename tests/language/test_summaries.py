import numpy as np
import pytest

import stanchion as st
from stanchion.core.errors import InputError

PROGRAM = """
functions { real from_first_lpdf(real y, vector w, vector x) { return y - x[1] + mean(w); } }
data { int N; int c; vector[%(size)s] x; vector[%(size)s] y; }
transformed data { %(data)s }
parameters { real b; }
model { %(local)s y ~ normal(b * z, 1); }
generated quantities { %(local)s vector[%(size)s] mu = b * z; }
"""


@pytest.mark.parametrize(
    "parts",
    [
        {"size": "(c + N + c)", "data": "vector[N] z = x / N;"},
        {"size": "max(c, N + c)", "data": "vector[N] z = x / N;"},
        {"local": "real m = 0; for (n in 1:x[1] > 99 ? 1 : N) m += x[n]; vector[N] z = x - m;"},
        {"local": "real m = 0; for (n in 1:c == 0 ? N : to_int(x[1])) m += x[n]; vector[N] z = x - m;"},
        {"data": "vector[N] z; z[linspaced_int_array(N, 1, N)] = x - x[1];"},
        {"data": "vector[N] z = x; z[c == 0 ? 1 : 2] = x[2] - x[1];"},
        {"data": "vector[N] z; for (n in 1:N) z[n] = from_first_lpdf(x[n] | [1, 2]', x);"},
    ],
    ids=lambda parts: " ".join(parts.values()),
)
def test_a_summary_is_found_however_its_rows_are_spelt(parts):
    model = st.Model.from_code(PROGRAM % ({"size": "N", "data": "", "local": ""} | parts), "embedded")
    x, y = np.random.default_rng(1).normal(size=(2, 12))
    fit = model.sample({"N": 12, "c": 0, "x": x, "y": y}, seed=1)
    with pytest.raises(InputError, match=r"would change .*line \d+"):
        fit.predict({"N": 5, "x": x[3:8]})
