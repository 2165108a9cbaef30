import numpy as np
import pytest

import stanchion as st
from stanchion.engines.protocol import Trace
from stanchion.nuts.modes.laplace import Peak
from stanchion.nuts.warmup import plans
from stanchion.nuts.warmup.scouts import distinct_modes
from stanchion.nuts.warmup.tuning import Tuning


@pytest.mark.parametrize(("landings", "modes"), [((0, 0), 1), ((0, 30), 2), ((100, 200), 2)])
def test_maxima_whose_chains_leave_for_one_place_are_one_mode(landings, modes):
    rng = np.random.default_rng(1)
    peaks = [Peak(np.full(3, at), 0.0, np.eye(3)) for at in (100.0, 200.0)]
    traces = [Trace(np.zeros((4, 40, 7)), rng.normal(at, 1, (4, 40, 3)), None, None) for at in landings]
    kept = distinct_modes([(peak, Tuning(None, None, 1.0, trace=t)) for peak, t in zip(peaks, traces, strict=True)])
    assert [peak.point.mean() for peak, _ in kept] == pytest.approx(landings[:modes], abs=0.3)


@pytest.mark.filterwarnings("ignore::stanchion.FitWarning")
@pytest.mark.parametrize("seed", range(4))
def test_both_signs_of_a_factor_are_found_even_if_every_chain_starts_with_one(seed, monkeypatch):
    code = """data { matrix[60, 4] y; }
    parameters { row_vector[4] loading; vector[60] factor; vector[4] level; real<lower=0> noise; }
    model { factor ~ std_normal(); loading ~ normal(0, 2000); level ~ normal(0, 1000); noise ~ lognormal(3, 1);
            for (k in 1:4) y[, k] ~ normal(level[k] + loading[k] * factor, noise); }"""
    rng = np.random.default_rng(1)
    factor, loading = rng.normal(size=60), np.array([30, 24, -18, 36])
    start = np.concatenate([loading, factor, np.full(4, 100), [2.7]])
    monkeypatch.setattr(plans, "random_starts", lambda *_: start + rng.normal(0, 0.1, (4, len(start))))
    data = {"y": 100 + np.outer(factor, loading) + rng.normal(0, 15, (60, 4))}
    fit = st.Model.from_code(code, "embedded").sample(data, seed=seed)
    assert (fit["loading"][..., 0] > 0).mean() == pytest.approx(0.5, abs=0.1)
