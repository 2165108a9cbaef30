"""Every random stream that the user's seed fixes is handed out here.

numpy's streams are told apart by the numbers that follow the seed, and Stan's by chain number.
"""

import secrets
from enum import IntEnum

import numpy as np
from numpy.random import Generator

from stanchion.core.arguments import whole_number
from stanchion.core.limits import LARGEST_SEED

# Sampling counts Stan's chain numbers up from 1, and never reaches these.
FIRST_CHAIN_AFTER_FAILURE = 2**20
FIRST_SIMULATED_CHAIN = 2**30


class CalibrationStream(IntEnum):
    """The streams of one simulation."""

    SIMULATOR = 1
    THINNING = 2
    TIES = 3


def settled_seed(seed: int | None) -> int:
    """Check the user's seed, or draw one so that the run can still be repeated."""
    return secrets.randbelow(LARGEST_SEED + 1) if seed is None else whole_number("seed", seed, 0, LARGEST_SEED)


def stream(seed: int | None, number: int = 0) -> Generator:
    """One of a seed's streams. Each continuation of a run takes a number that no earlier part had."""
    return np.random.default_rng([settled_seed(seed), int(number)])


def fixed_stream() -> Generator:
    """The same numbers every time, for probes and jitter in results that take no seed."""
    return stream(0)


def method_seed(seed: int, method: str) -> int:
    """A seed for one method of the cross-check, so that it shares no stream with the fit or another method."""
    return int(np.random.SeedSequence([seed, *method.encode()]).generate_state(1)[0])


def batch_seeds(seed: int | None, count: int) -> list[int]:
    """Distinct seeds for many fits, of which the first ones do not depend on `count`."""
    start, half_step = np.random.SeedSequence(settled_seed(seed)).generate_state(2).tolist()
    return [(start + (2 * half_step + 1) * number) % (LARGEST_SEED + 1) for number in range(count)]


def prediction_seed(fit_seed: int, seed: int | None) -> int:
    """The user's seed, or else one that follows from the fit's."""
    return (fit_seed + 1) % (LARGEST_SEED + 1) if seed is None else settled_seed(seed)


def first_simulated_chain(seed: int, chains: int) -> int:
    """For simulating again under the fit's own seed, which must stay because transformed data depend on it."""
    return FIRST_SIMULATED_CHAIN + seed * chains % (FIRST_SIMULATED_CHAIN // 2)


class ChainNumbers:
    """Hands out Stan's chain numbers, so that no two runs under one seed share a stream."""

    def __init__(self, unused: int = 1) -> None:
        self.unused = unused

    def take(self, count: int) -> int:
        """The first of `count` fresh numbers."""
        self.unused += count
        return self.unused - count
