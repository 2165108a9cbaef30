import numpy as np
import pytest
from markov.chains import WEATHER, birth_death, random_links
from scipy import sparse, stats

from stanchion import MarkovChain
from stanchion.core.errors import LimitError
from stanchion.markov.simulation import Stepper


def misfit(paths, matrix):
    """The chi-square of the transition counts, in standard deviations from its mean."""
    counts = np.zeros(matrix.shape)
    np.add.at(counts, (paths[:, :-1], paths[:, 1:]), 1)
    expected = counts.sum(axis=1, keepdims=True) * matrix
    assert not counts[matrix == 0].any()
    used = expected > 5
    freedom = used.sum() - used.any(axis=1).sum()
    return (((counts - expected)[used] ** 2 / expected[used]).sum() - freedom) / np.sqrt(2 * freedom)


@pytest.mark.parametrize(
    ("size", "links", "walkers", "steps"),
    [(9, 8, 1, 200_000), (600, 8, 1, 200_000), (30, 8, 20, 9000), (9, 8, 500, 400), (200, 300, 70_000, 8)],
)
def test_every_method_draws_from_the_rows(size, links, walkers, steps):
    matrix = random_links(size, links).toarray()
    paths = MarkovChain(matrix).simulate(steps, walkers=walkers, seed=1)
    assert paths.shape == (walkers, steps + 1)
    assert abs(misfit(paths, matrix)) < 4
    bent = matrix**1.2
    assert misfit(paths, bent / bent.sum(axis=1, keepdims=True)) > 4


def test_time_averages_meet_the_stationary_distribution():
    chain, steps = MarkovChain(WEATHER, ["sun", "rain"]), 100_000
    share = chain.time_averages(chain.simulate(steps, "rain", seed=2))["sun"]
    error = np.sqrt(2 / 9 * (1 + 0.4) / (1 - 0.4) / steps)
    assert abs(share - 2 / 3) < 4 * error < abs(share - 0.65)


@pytest.mark.parametrize("steps", [1, 99, 100_003])
def test_pieces_join_up_where_few_states_are_visited(steps):
    size = 3000
    ring = MarkovChain(sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size))
    assert (ring.simulate(steps, 0, walkers=3, seed=0) == np.arange(steps + 1) % size).all()
    matrix = birth_death(200, 0.1, 0.6).toarray()
    assert abs(misfit(MarkovChain(matrix).simulate(100_000 + steps, 199, walkers=2, seed=0), matrix)) < 4


def test_seeds_and_starts():
    chain = MarkovChain(WEATHER, ["sun", "rain"])
    path = chain.simulate(50, "rain", seed=3).tolist()
    assert path[0] == "rain"
    assert path == chain.simulate(50, "rain", seed=3).tolist() != chain.simulate(50, "rain", seed=4).tolist()
    sunny = (chain.simulate(0, {"sun": 0.1, "rain": 0.9}, walkers=5000, seed=3) == "sun").sum()
    assert stats.binomtest(sunny, 5000, 0.1).pvalue > 1e-4


def test_a_short_row_still_ends_at_its_last_possible_state():
    stepper = Stepper(sparse.csr_array([[0.333, 0.333, 0]] * 3), 1000, np.random.default_rng(0))
    assert stepper.ends[1::2].tolist() == [row << stepper.bits for row in (1, 2, 3)]
    assert set(MarkovChain([[0.333, 0.333, 0.333, 0]] * 4).simulate(100_000, 0, seed=0)) == {0, 1, 2}


def test_too_many_steps_are_refused():
    with pytest.raises(LimitError):
        MarkovChain(WEATHER).simulate(10**12)
