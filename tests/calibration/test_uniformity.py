import numpy as np
import pytest
from scipy import stats

from stanchion.calibration.uniformity import CUTS, DRAWS, band, smallest_shift, uniformity


def ranks(seed, shift=0.0, factor=1.0, shape=(200, 1)):
    rng = np.random.default_rng(seed)
    return rng.binomial(DRAWS, stats.norm.cdf((rng.standard_normal(shape) - shift) / factor))


@pytest.mark.parametrize("shape", [(5, 1), (200, 1), (50, 20)])
def test_p_values_of_uniform_ranks_are_valid(shape):
    smallest = np.array([uniformity(ranks(seed, shape=shape)).p_values.min() for seed in range(400)])
    assert 0.02 < np.mean(smallest < 0.1) < 0.13


@pytest.mark.parametrize(
    ("shift", "factor", "fault"),
    [(0.6, 1, "too high"), (-0.6, 1, "too low"), (0, 0.6, "too narrow"), (0, 1.7, "too wide")],
)
def test_each_fault_is_named(shift, factor, fault):
    found = uniformity(ranks(1, shift, factor))
    assert found.p_values[0] < 1e-4 and found.faults == [fault]


def test_a_gap_in_the_ranks_is_the_wrong_shape_and_leaves_the_band():
    gapped = np.arange(2000)[:, None] % 100
    gapped[(gapped >= 40) & (gapped < 50)] += 10
    assert uniformity(gapped).faults == ["the wrong shape"] and uniformity(gapped).p_values[0] < 0.01
    assert (np.sum(gapped < CUTS, axis=0) < band(2000, 1)[0]).any()


def test_the_stated_bias_is_caught_about_nine_times_in_ten():
    caught = [uniformity(ranks(seed, smallest_shift(200, 1))).p_values[0] < 0.01 for seed in range(300)]
    assert 0.83 < np.mean(caught) < 0.97
