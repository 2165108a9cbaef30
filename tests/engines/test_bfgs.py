import numpy as np

import stanchion as st
from stanchion.engines.bfgs import ascend


def test_ascent_reaches_a_far_location_beside_a_log_scale():
    code = """transformed data { vector[20] y = linspaced_vector(20, 220, 280); }
    parameters { real level; real<lower=0> spread; real<lower=0> noise; vector[20] z; }
    model { level ~ normal(0, 500); spread ~ normal(0, 40); noise ~ lognormal(2, 0.2); z ~ std_normal();
            y ~ normal(level + spread * z, noise); }"""
    density = st.Model.from_code(code, "embedded").density()
    ends = ascend(density.gradient, np.random.default_rng(1).uniform(-2, 2, (9, density.dim)), 120)
    assert np.median(np.abs(ends[:, 0] - 250)) < 20


def test_ascent_ends_at_a_kink_and_leaves_rejected_starts_alone():
    def gradient(points):
        allowed = points[:, 0] < 50
        return np.where(allowed, -abs(points - 3).sum(axis=1), -np.inf), np.where(
            allowed[:, None], np.sign(3 - points), np.nan
        )

    ends = ascend(gradient, np.array([[-20.0, 9.0], [60.0, 0.0]]), 120)
    np.testing.assert_allclose(ends, [[3, 3], [60, 0]], atol=0.01)
