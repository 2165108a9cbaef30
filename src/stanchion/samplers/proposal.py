"""Fitting the independence proposal to warm-up draws.

Candidates are fitted by expectation-maximisation (EM) to three quarters of the draws. The one with the
highest likelihood on the other quarter wins, and the proposal in use is always a candidate.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from stanchion.core.arrays import Array
from stanchion.samplers.kernels import State
from stanchion.samplers.mixture import StudentMixture, Students, log_sum_exp
from stanchion.samplers.transforms import MarginalTransform, Shears, fit_marginal_transform, fit_shears

DOFS = np.array([1, 2, 3, 4.5, 7, 12, 25, 100, 400])
FEW_DRAWS_DOF = 5.0
MOST_COMPONENTS = 16
# The share of proposals spread evenly over the components, so that a light mode is never forgotten.
EVEN_SHARE = 0.05
# A richer proposal costs more at every step, so it must gain this much log likelihood per draw.
LEAST_GAIN = 0.02
# A proposal covers the peaks if target / proposal differs between them by less than this many nats.
COVERED = 2.0


class FittedProposal(NamedTuple):
    """A picture of the target: a mixture, once ridges are straightened and marginals normalised.

    As a proposal it works in the straightened coordinates, where the chains run.
    """

    shears: Shears
    mixture: StudentMixture
    marginals: MarginalTransform | None = None

    def normalised(self, straight: Array) -> tuple[Array, Array | float]:
        return (straight, 0.0) if self.marginals is None else self.marginals.normalise(straight)

    def draw(self, rng: Generator, count: int) -> Array:
        points = self.mixture.draw(rng, count)
        return points if self.marginals is None else self.marginals.restore(points)

    def log_density(self, points: Array) -> Array:
        normal, log_jacobian = self.normalised(points)
        return self.mixture.log_density(normal) + log_jacobian

    def log_likelihoods(self, points: Array) -> Array:
        """The log density at points in the target's own coordinates."""
        return self.log_density(self.shears.straighten(points))


def improved(
    current: FittedProposal, points: Array, effective: float, peaks: State, struggling: bool
) -> tuple[FittedProposal, float]:
    """Improve `current` from points, in chain order, that are worth `effective` independent draws.

    Costlier forms are tried only if the sampler is `struggling`. Also return the gain in log likelihood.
    """
    dim = points.shape[1]
    held_out, training = np.split(points, [len(points) // 4])
    worth = min(1.0, effective / len(points))
    normal, _ = current.normalised(current.shears.straighten(training))
    refitted = refit(current.mixture, normal, worth)
    candidates = [(current, 0.0), (current._replace(mixture=refitted), 0.0)]
    room = min(MOST_COMPONENTS, int(effective / (10 * dim + dim**2 / 2))) - current.mixture.size
    if struggling and room > 0:
        split = refit(_split(refitted, normal, room), normal, worth, iterations=8)
        candidates.append((current._replace(mixture=split), LEAST_GAIN))

    shears = fit_shears(training, effective)
    straight = shears.straighten(training)
    starts = []
    if shears.rows or current.shears.rows or current.marginals or current.mixture.size > 1:
        starts.append((FittedProposal(shears, current.mixture), 0.0))
    if struggling and (marginals := fit_marginal_transform(straight, effective)):
        starts.append((FittedProposal(shears, current.mixture, marginals), 0.0 if current.marginals else LEAST_GAIN))
    for start, handicap in starts:
        normal, _ = start.normalised(straight)
        fresh = start._replace(mixture=refit(_single(normal, current.mixture), normal, worth))
        # A fresh start knows only the draws, which may have missed a light mode.
        if np.ptp(peaks.log_densities - fresh.log_likelihoods(peaks.points)) < COVERED:
            candidates.append((fresh, handicap))

    scores = [candidate.log_likelihoods(held_out).mean() - handicap for candidate, handicap in candidates]
    best = int(np.argmax(np.nan_to_num(scores, nan=-np.inf)))
    return candidates[best][0], float(scores[best] - scores[0])


def refit(anchor: StudentMixture, points: Array, worth: float, iterations: int = 3) -> StudentMixture:
    """EM from `anchor`, which also counts as a few draws so that no component can collapse."""
    dim, prior = anchor.dim, (anchor.dim + 2) / worth
    whitened = anchor.whitened(points)
    mixture, dofs = anchor, anchor.dofs
    dealer = np.arange(len(points)) * (5**0.5 - 1) / 2 % 1
    for iteration in range(iterations):
        squares = mixture.squares(points)
        terms = mixture.body.log_density(squares) + mixture.log_constants
        shares = np.exp(terms - log_sum_exp(terms))
        if iteration in (0, iterations - 1):
            # Points are dealt out by their shares, since the likeliest owner alone would cut off the tails.
            owners = np.sum(np.cumsum(shares[:-1], axis=0) < dealer, axis=0)
            dofs = np.array([_best_dof(row[owners == k], dim, worth) for k, row in enumerate(squares)])
        pulls = shares * (dofs[:, None] + dim) / (dofs[:, None] + squares)
        totals = pulls.sum(axis=1)[:, None, None] + prior
        shifts = pulls[:, None] @ whitened / totals
        scatter = ((whitened * pulls[:, :, None]).mT @ whitened + prior * np.eye(dim)) / totals
        values, vectors = np.linalg.eigh(scatter - shifts.mT @ shifts)
        roots = np.sqrt(np.maximum(values, 1e-12 * values[:, -1:]))
        mixture = StudentMixture(
            weights=(1 - EVEN_SHARE) * shares.mean(axis=1) + EVEN_SHARE / anchor.size,
            means=anchor.means + (shifts @ anchor.factors.mT)[:, 0],
            factors=anchor.factors @ (vectors * roots[:, None]),
            dofs=dofs,
        )
    return mixture


def _best_dof(squares: Array, dim: int, worth: float) -> float:
    """The likeliest degrees of freedom, each tried at the scale that suits it."""
    if len(squares) * worth < 30:
        return FEW_DRAWS_DOF + dim
    squares = squares[:: len(squares) // 1000 + 1] + 1e-12
    scales = np.full(len(DOFS), np.median(squares) / dim)
    for _ in range(3):
        pulls = 1 / (DOFS[:, None] + squares / scales[:, None])
        scales = pulls @ squares / pulls.sum(axis=1) / dim
    return float(DOFS[Students(DOFS, dim, np.sqrt(scales)).log_density(squares).mean(axis=1).argmax()])


def _single(points: Array, like: StudentMixture) -> StudentMixture:
    """One component with the moments of the points."""
    centre = points.mean(axis=0)
    floor = 1e-6 * like.factors[like.weights.argmax()].T
    rows = np.vstack([(points - centre) / np.sqrt(len(points)), floor])
    return StudentMixture(np.ones(1), centre[None], np.linalg.qr(rows, mode="r").T[None], like.dofs[:1])


def _split(mixture: StudentMixture, points: Array, most: int) -> StudentMixture:
    """Halve the heaviest components, each along the direction in which it is least symmetric."""
    owners = mixture.log_terms(points).argmax(axis=0)
    whitened = mixture.whitened(points)
    parts = mixture.weights, mixture.means, mixture.factors, mixture.dofs
    weights, means, factors, dofs = map(list, parts)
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
        dofs.append(dofs[k])
        means.append(means[k] + 0.6 * reach)
        means[k] = means[k] - 0.6 * reach
    return StudentMixture(*map(np.array, (weights, means, factors, dofs)))
