import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from stanchion.diagnostics.convergence import convergence, ess_mean, mcse_mean


def varied_columns(seed, chains, length):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(chains, length))
    columns = [lfilter([1], [1, -memory], rng.normal(size=noise.shape)) for memory in (-0.9, -0.3, 0, 0.7, 0.999)]
    columns += [
        noise + np.arange(chains)[:, None],
        noise * np.arange(1, chains + 1)[:, None],
        np.round(noise),
    ]
    columns += [rng.standard_cauchy(noise.shape), np.repeat(noise, 3, axis=1)[:, :length], 1e9 + noise]
    return np.stack(columns, axis=2)


@pytest.mark.parametrize(("chains", "length"), [(4, 1000), (2, 333), (3, 9), (2, 6), (8, 50), (2, 21), (4, 5001)])
def test_equal_to_arviz(chains, length):
    draws = varied_columns(length, chains, length)
    axes = {"chain_axis": 0, "draw_axis": 1}
    ours = convergence(draws)
    np.testing.assert_allclose(ours.r_hat, array_stats.rhat(draws, **axes), rtol=1e-9)
    np.testing.assert_allclose(ours.ess_bulk, array_stats.ess(draws, method="bulk", **axes), rtol=1e-9)
    tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes)
    np.testing.assert_allclose(ours.ess_tail, tail, rtol=1e-9)
    np.testing.assert_allclose(mcse_mean(draws), array_stats.mcse(draws, method="mean", **axes), rtol=1e-6)


def test_undefined_is_nan_and_leaves_other_columns_alone():
    draws = np.random.default_rng(1).normal(size=(4, 100, 4))
    draws[:, :, 0], draws[1, 5, 1], draws[2, 7, 2] = 3.0, np.nan, np.inf
    for statistic in (*convergence(draws), ess_mean(draws)):
        assert np.isnan(statistic).tolist() == [True, True, True, False]
    assert np.isnan(convergence(draws[:, :3, 3]).r_hat)


def test_chains_frozen_at_different_values_have_a_huge_r_hat():
    assert convergence(np.repeat(np.arange(4.0)[:, None], 100, axis=1)).r_hat > 10


def test_ess_does_not_depend_on_units():
    draws = varied_columns(2, 4, 400)[:, :, :5]
    np.testing.assert_allclose(ess_mean(draws * 1e-30), ess_mean(draws), rtol=1e-9)
