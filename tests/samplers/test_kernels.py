import numpy as np
import pytest

from samplers.sampler_harness import LIMIT, drift, exact_state, skewed
from stanchion.samplers import tempering
from stanchion.samplers.gibbs import ContinuousBlock, block_kernel
from stanchion.samplers.kernels import Adapting, Cycle, Hastings, Independence, RandomWalk, State
from stanchion.samplers.mixture import StudentMixture
from stanchion.samplers.proposal import FittedProposal
from stanchion.samplers.tempering import Ladder, Tempered
from stanchion.samplers.transforms import MarginalTransform, Shears
from stanchion.samplers.user_functions import CheckedFunction, OwnProposal, Target
from stanchion.samplers.variables import BoundsTransform, Variables

CHAINS = 4000
# Deliberately a poor fit: invariance must not depend on the proposal being good.
MIXTURE = StudentMixture(
    np.array([0.3, 0.7]),
    np.array([[-1.0, 1.0], [0.8, 1.5]]),
    np.array([[[1.0, 0], [0.3, 0.5]], [[0.4, 0.1], [-0.2, 0.6]]]),
    np.array([3.0, 30.0]),
)


MARGINS = MarginalTransform(np.array([[0, 1], [0.2, 1.3], [0.8, 0.5], [0.5, 1.3], [-0.6, 0.25]]))


class Unweighted:
    """The mixture with its Hastings term left out."""

    draw = MIXTURE.draw

    def log_density(self, points):
        return np.zeros(len(points))


class Mapped:
    """A kernel that works in other coordinates."""

    def __init__(self, kernel, there, back):
        self.kernel, self.there, self.back = kernel, there, back

    def step(self, rng, state):
        state, accepted = self.kernel.step(rng, self.there(state))
        return self.back(state), accepted


def drifting(density=lambda y, x: -np.sum((y - x - 0.3) ** 2, axis=1) / 2):
    own = OwnProposal(lambda rng, x: rng.normal(x + 0.3), density, Variables([0, 0]), vectorized=True)
    return Hastings(skewed, own)


def bent():
    shears = Shears(((0, 1, 0.2, 0.1),), np.array([[0.8, -0.6], [0.6, 0.8]]))
    return Mapped(
        RandomWalk(lambda points: skewed(shears.restore(points)), MIXTURE, np.ones(1)),
        lambda state: State(shears.straighten(state.points), state.log_densities),
        lambda state: State(shears.restore(state.points), state.log_densities),
    )


def positive_block():
    target = Target(lambda x: skewed(np.log(x)) - np.log(x).sum(axis=1), [1, 1], vectorized=True, bounds=(0, None))
    variables = Variables(target.init, target.bounds)
    block = ContinuousBlock(variables, np.arange(2), scales=np.full((2, 1), 2.38), axes=np.eye(2))
    return Mapped(
        block_kernel(block, CheckedFunction(target, variables), warming=False),
        lambda state: State(np.exp(state.points), state.log_densities - state.points.sum(axis=1)),
        lambda state: State(np.log(state.points), skewed(np.log(state.points))),
    )


KERNELS = {
    "random walk": lambda: RandomWalk(skewed, MIXTURE, np.array([1.5])),
    "independence": lambda: Independence(skewed, MIXTURE),
    "cycle": lambda: Cycle([Independence(skewed, MIXTURE)] * 2 + [RandomWalk(skewed, MIXTURE, np.ones(1))]),
    "normalised margins": lambda: Independence(skewed, FittedProposal(Shears(), MIXTURE, MARGINS)),
    "own proposal": drifting,
    "bent": bent,
    "bounded block": positive_block,
}


def measured(kernel):
    rng = np.random.default_rng(1)
    return drift(kernel, rng, exact_state(rng, CHAINS))


@pytest.mark.parametrize("name", KERNELS)
def test_kernel_keeps_the_target(name):
    assert measured(KERNELS[name]()) < LIMIT


@pytest.mark.parametrize("kernel", [Independence(skewed, Unweighted()), drifting("symmetric")])
def test_no_hastings_term_fails(kernel):
    assert measured(kernel) > 2 * LIMIT


def test_no_jacobian_fails(monkeypatch):
    constrain = BoundsTransform.constrain
    monkeypatch.setattr(BoundsTransform, "constrain", lambda self, u: (constrain(self, u)[0], np.zeros(len(u))))
    assert measured(positive_block()) > 2 * LIMIT


def test_margins_without_their_jacobian_fail(monkeypatch):
    normalise = MarginalTransform.normalise
    monkeypatch.setattr(MarginalTransform, "normalise", lambda self, x: (normalise(self, x)[0], 0.0))
    assert measured(KERNELS["normalised margins"]()) > 2 * LIMIT


def ladder_drift(with_kernel):
    """The hot rungs cannot be drawn exactly, so the ladder is run until they have settled."""
    rng, chains = np.random.default_rng(2), 1500
    kernel = Ladder(skewed, MIXTURE, np.array([1, 0.3, 0.03, 0]), np.array([1.5, 3, 8, 8]))
    if with_kernel:
        kernel = Tempered(kernel, Independence(skewed, MIXTURE), chains)
    return drift(kernel, rng, exact_state(rng, 4 * chains), rows=chains, steps=200)


@pytest.mark.parametrize("with_kernel", [False, True])
def test_ladder_keeps_the_target(with_kernel):
    assert ladder_drift(with_kernel) < LIMIT


def test_ladder_with_a_wrong_swap_rule_fails(monkeypatch):
    accepts = tempering.accepts
    monkeypatch.setattr(tempering, "accepts", lambda rng, ratio: accepts(rng, ratio / 3))
    assert ladder_drift(False) > 2 * LIMIT


def test_respacing_evens_out_the_swap_rates():
    rng = np.random.default_rng(3)
    powers, scales, state = np.linspace(1, 0, 4), np.ones(4), exact_state(rng, 4 * 100)
    spreads = []
    for _ in range(5):
        ladder = Ladder(skewed, MIXTURE, powers, scales)
        kernel = Adapting(ladder, scales, dim=2)
        with np.errstate(all="ignore"):
            for _ in range(100):
                state, _ = kernel.step(rng, state)
        spreads.append(np.ptp(ladder.swap_rates))
        powers, scales, state = ladder.respaced(state)
    assert spreads[0] > 0.5 and spreads[-1] < 0.15


@pytest.mark.parametrize("start", [1e-3, 1e3])
def test_scale_is_tuned_from_far_off(start):
    rng, scale = np.random.default_rng(4), np.array([start])
    walk, state = RandomWalk(skewed, MIXTURE, scale), exact_state(rng, 64)
    with np.errstate(all="ignore"):
        for kernel in (Adapting(walk, scale, dim=2), Adapting(walk, scale, dim=2), frozen := Adapting(walk)):
            for _ in range(150):
                state, _ = kernel.step(rng, state)
    assert 0.28 < frozen.acceptance < 0.4
