import numpy as np
import pytest

from stanchion.samplers.autocorrelation import autocorrelation_times, longest_stay


def test_longest_stay_does_not_run_across_chains():
    assert longest_stay(np.array([[1, 2, 2, 2], [2, 2, 3, 4]])[..., None]) == 3


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_gauge_follows_the_autocorrelation_time(correlation):
    points = np.random.default_rng(1).standard_normal((32, 4000, 1))
    for draw in range(1, 4000):
        points[:, draw] = correlation * points[:, draw - 1] + np.sqrt(1 - correlation**2) * points[:, draw]
    (time,) = autocorrelation_times(points, (16,))
    assert time == pytest.approx((1 + correlation) / (1 - correlation), rel=0.4)
