"""Learning a proposal from warm-up draws.

Candidates are fitted by expectation-maximisation (EM) to three quarters of the draws. The one with the
highest likelihood on the other quarter wins, and the proposal in use is always a candidate.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.samplers.bends import Bends, fit_bends
from stanchion.samplers.mixture import Mixture, log_student, log_sum_exp

DOFS = (1.0, 2.0, 3.0, 4.5, 7.0, 12.0, 25.0, 100.0)
MOST_COMPONENTS = 16
# The share of proposals spread evenly over the components, so that a light mode is never forgotten.
EVEN_SHARE = 0.05
# A larger mixture costs more at every step, so it must gain this much log likelihood per draw.
LEAST_GAIN = 0.02


class Shape(NamedTuple):
    """A picture of the target: a mixture in straightened coordinates."""

    bends: Bends
    mixture: Mixture

    def score(self, points: Array) -> float:
        return float(self.mixture.log_density(self.bends.straighten(points)).mean())


def learn(shape: Shape, points: Array, effective: float, modes: int, may_split: bool) -> Shape:
    """Improve `shape` from points, in chain order, that are worth `effective` independent draws."""
    dim = points.shape[1]
    held_out, training = np.split(points, [len(points) // 4])
    worth = min(1.0, effective / len(points))
    straight = shape.bends.straighten(training)
    refitted = Shape(shape.bends, refit(shape.mixture, straight, worth))
    candidates = [(shape, 0.0), (refitted, 0.0)]
    if modes == 1:
        bends = fit_bends(training, effective)
        if bends.rows or shape.bends.rows or shape.mixture.size > 1:
            straightened = bends.straighten(training)
            single = _single(straightened, shape.mixture)
            candidates.append((Shape(bends, refit(single, straightened, worth)), 0.0))
    room = min(MOST_COMPONENTS, int(effective / (10 * dim + dim**2 / 2))) - shape.mixture.size
    if may_split and room > 0:
        split = refit(_split(refitted.mixture, straight, room), straight, worth, iterations=8)
        candidates.append((Shape(shape.bends, split), LEAST_GAIN))
    scores = [candidate.score(held_out) - handicap for candidate, handicap in candidates]
    return candidates[int(np.argmax(np.nan_to_num(scores, nan=-np.inf)))][0]


def refit(anchor: Mixture, points: Array, worth: float, iterations: int = 3) -> Mixture:
    """EM from `anchor`, which also counts as a few draws so that no component can collapse."""
    dim, prior = anchor.dim, (anchor.dim + 2) / worth
    whitened = anchor.whitened(points)
    mixture = anchor
    for _ in range(iterations):
        squares = mixture.squares(points)
        terms = log_student(squares, mixture.dof, dim) + mixture.log_heights
        shares = np.exp(terms - log_sum_exp(terms))
        dof = _best_dof(squares[shares.argmax(axis=0), np.arange(len(points))], dim)
        pulls = shares * (dof + dim) / (dof + squares)
        totals = pulls.sum(axis=1)[:, None, None] + prior
        shifts = pulls[:, None] @ whitened / totals
        scatter = ((whitened * pulls[:, :, None]).mT @ whitened + prior * np.eye(dim)) / totals
        values, vectors = np.linalg.eigh(scatter - shifts.mT @ shifts)
        roots = np.sqrt(np.maximum(values, 1e-12 * values[:, -1:]))
        mixture = replace(
            anchor,
            weights=(1 - EVEN_SHARE) * shares.mean(axis=1) + EVEN_SHARE / anchor.size,
            means=anchor.means + (shifts @ anchor.factors.mT)[:, 0],
            factors=anchor.factors @ (vectors * roots[:, None]),
            dof=dof,
        )
    return mixture


def _best_dof(squares: Array, dim: int) -> float:
    """The likeliest degrees of freedom, each tried at the scale that suits it."""
    squares = squares[:: len(squares) // 1000 + 1] + 1e-12
    dofs = np.array(DOFS)[:, None]
    scales = np.full_like(dofs, np.median(squares) / dim)
    for _ in range(3):
        pulls = 1 / (dofs + squares / scales)
        scales = (pulls @ squares / pulls.sum(axis=1) / dim)[:, None]
    fits = [
        log_student(squares, dof, dim, width).mean()
        for dof, width in zip(DOFS, np.sqrt(scales[:, 0]), strict=True)
    ]
    return DOFS[int(np.argmax(fits))]


def _single(points: Array, like: Mixture) -> Mixture:
    """One component with the moments of the points."""
    centre = points.mean(axis=0)
    floor = 1e-6 * like.factors[like.weights.argmax()].T
    rows = np.vstack([(points - centre) / np.sqrt(len(points)), floor])
    return replace(like, weights=np.ones(1), means=centre[None], factors=np.linalg.qr(rows, mode="r").T[None])


def _split(mixture: Mixture, points: Array, most: int) -> Mixture:
    """Halve the heaviest components, each along the direction in which it is least symmetric."""
    owners = mixture.log_terms(points).argmax(axis=0)
    whitened = mixture.whitened(points)
    weights, means, factors = list(mixture.weights), list(mixture.means), list(mixture.factors)
    for k in np.argsort(-mixture.weights)[:most]:
        own = np.clip(whitened[k, owners == k], -4, 4)
        if len(own) < 10 * mixture.dim:
            continue
        skew = np.sum(own**2, axis=1) @ (own - own.mean(axis=0)) + 1e-12
        direction = skew / np.linalg.norm(skew)
        reach = factors[k] @ direction
        weights[k] /= 2
        factors[k] = factors[k] - 0.2 * np.outer(reach, direction)
        weights.append(weights[k])
        factors.append(factors[k])
        means.append(means[k] + 0.6 * reach)
        means[k] = means[k] - 0.6 * reach
    return replace(mixture, weights=np.array(weights), means=np.array(means), factors=np.array(factors))
