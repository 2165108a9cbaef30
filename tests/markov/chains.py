"""Chains that several test files use, and exact answers in rational arithmetic."""

from fractions import Fraction

import numpy as np
from scipy import sparse

WEATHER = [[0.8, 0.2], [0.4, 0.6]]
OZ = [[0.5, 0.25, 0.25], [0.5, 0, 0.5], [0.25, 0.25, 0.5]]
FIVE = [
    [0, 1 / 3, 0, 2 / 3, 0],
    [0.5, 0, 0, 0, 0.5],
    [0, 0, 0.5, 0.5, 0],
    [0, 0, 0.5, 0.5, 0],
    [0, 0, 0, 0, 1],
]


def normalised(weights):
    scaled = sparse.diags_array(1 / weights.sum(axis=1)) @ weights
    return sparse.csr_array(scaled) if sparse.issparse(weights) else scaled


def random_links(size, links=8, seed=0, skew=1):
    rng = np.random.default_rng(seed)
    ends = np.repeat(np.arange(size), links), rng.integers(size, size=size * links)
    return normalised(sparse.csr_array((rng.random(size * links) ** skew, ends), shape=(size, size)))


def birth_death(size, up, down):
    up, down = np.broadcast_to(up, size - 1), np.broadcast_to(down, size - 1)
    return sparse.diags_array([down, 1 - np.append(up, 0) - np.append(0, down), up], offsets=[-1, 0, 1]).tocsr()


def ruin(size, up=0.5):
    return birth_death(size, np.append(0, np.full(size - 2, up)), np.append(np.full(size - 2, 1 - up), 0))


def grid(side, dimensions=2):
    links = line = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(side, side))
    for _ in range(dimensions - 1):
        links = sparse.kronsum(links, line, format="csr")
    links.data *= np.random.default_rng(0).uniform(1, 2, links.nnz)
    return normalised(links)


def small_chain(seed):
    """Often reducible, sometimes periodic."""
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 8)
    weights = rng.random((size, size)) * (rng.random((size, size)) < rng.uniform(0, 0.4))
    weights[np.arange(size), rng.integers(size, size=size)] += 0.5
    return normalised(weights)


def exact_stationary(matrix):
    """Solve the balance equations in fractions, with the diagonal that makes each row sum to exactly 1."""
    size = len(matrix)
    rates = np.array([[Fraction(value) for value in row] for row in matrix.tolist()])
    system = np.column_stack([(rates - np.diag(rates.sum(axis=1))).T, [Fraction(0)] * size])
    system[-1] = Fraction(1)
    for k in range(size):
        system[k] = system[k] / system[k, k]
        for other in set(range(size)) - {k}:
            system[other] = system[other] - system[other, k] * system[k]
    return system[:, -1].astype(float)
