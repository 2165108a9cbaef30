"""Learning a warp from pilot draws, and judging whether it pays.

A coordinate's slowness is its variance times that of its gradient: 1 if it is Gaussian and independent of
the rest, and large if the rest pin it far more tightly than the posterior does. Under a warp, an anchor's
gradient gains the terms shift . g + stretch . (g (w - centre) + 1), where g is the effects' gradient, so the
best coefficients solve a least-squares problem. Pilots are too short to solve it for every effect. Instead
the mixed second derivatives give each variable's coefficients up to a factor, and least squares the factors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import StanchionError
from stanchion.engines.warping import Warping
from stanchion.inference.metric import slowness
from stanchion.program.warp import Parameter, Warp, can_anchor, elementwise_parameters

SMALLEST_EFFECT, LARGEST_ANCHOR, MOST_ANCHORS = 5, 12, 16
PROBES = 16
# A warp is sought if some slowness is troubling. If a stubborn one is left, a warp has the wrong form.
HARMLESS_SLOWNESS, TROUBLING_SLOWNESS, STUBBORN_SLOWNESS = 1.5, 3.5, 12.0
# A term is dropped if the slowness is then less than this many times as large.
NEEDED_TERM = 1.15
SMALLEST_GAIN = 1.15


class Proposal(NamedTuple):
    """A warp, with the factor by which it should raise the ESS and the microseconds that it adds to a gradient."""

    warp: Warp
    gain: float
    cost: float


def paying_warp(warping: Warping, draws: Array, leapfrog_cost: float) -> Proposal | None:
    """A warp under which (n, dim) draws like these should come faster, at this many microseconds a step."""
    with np.errstate(all="ignore"):
        proposal = _proposal(warping, draws)
    if not proposal or proposal.gain < SMALLEST_GAIN * (1 + proposal.cost / leapfrog_cost):
        return None
    return proposal if keeps_the_posterior(warping, proposal.warp, draws[:: len(draws) // PROBES]) else None


def keeps_the_posterior(warping: Warping, warp: Warp, points: Array) -> bool:
    """Whether the rewritten program loads, and its density is the original's times the Jacobian."""
    try:
        density = warping.density(warp)
    except StanchionError:
        return False
    if not density.in_process or density.dim != points.shape[1]:
        return False
    own = warping.density().log_density(points)
    gaps = density.log_density(warp.inward(points)) - warp.log_jacobian(points) - own
    return bool((np.abs(gaps) < 1e-6 + 1e-11 * np.abs(own)).all())


def _proposal(warping: Warping, draws: Array) -> Proposal | None:
    program, density = warping.engine.program, warping.density()
    parameters = elementwise_parameters(program, program.constants(warping.engine.data.values), density.dim)
    largest = max((parameter.size for parameter in parameters), default=0)
    effects = [p for p in parameters if p.movable and p.size >= max(SMALLEST_EFFECT, min(largest, LARGEST_ANCHOR + 1))]
    overall, eligible, positive = np.ones(density.dim, bool), np.zeros(density.dim, bool), np.zeros(density.dim, bool)
    for parameter in parameters:
        overall[parameter.coordinates] = parameter not in effects
        eligible[parameter.coordinates] = parameter.size <= LARGEST_ANCHOR and can_anchor(program, parameter)
        positive[parameter.coordinates] = parameter.positive
    if not effects or not (eligible & overall).any():
        return None
    before = slowness(draws, gradients := density.gradient(draws)[1])
    slow = np.flatnonzero(eligible & overall & (before > HARMLESS_SLOWNESS))
    anchors = np.sort(slow[np.argsort(-before[slow], kind="stable")[:MOST_ANCHORS]])
    if not anchors.size or before[overall].max() < TROUBLING_SLOWNESS or not np.isfinite(before).all():
        return None
    pilot = _Pilot(warping, draws, gradients, effects)
    after, coefficients = before.copy(), np.zeros((2, density.dim, len(anchors)))
    for number, anchor in enumerate(anchors):
        coefficients[:, :, number], after[anchor] = pilot.coefficients(anchor, positive[anchor])
    used = coefficients.any(axis=(0, 1))
    if not used.any() or after[overall].max() > STUBBORN_SLOWNESS:
        return None
    moved, cost = np.zeros(density.dim, bool), 0.0
    for effect in effects:
        shifts, stretches = coefficients[:, effect.coordinates].any(axis=1).sum(axis=1)
        if shifts or stretches:
            moved[effect.coordinates] = True
            cost += 0.3 + effect.size * (0.006 + 0.002 * (shifts + stretches) + 0.02 * bool(stretches))
    warp = Warp(draws.mean(axis=0), anchors[used], positive[anchors[used]], moved, *coefficients[:, :, used].copy())
    return Proposal(warp, (before[overall].max() / after[overall].max()) ** 0.7, cost)


@dataclass
class _Pilot:
    warping: Warping
    draws: Array
    gradients: Array
    effects: Sequence[Parameter]

    def __post_init__(self) -> None:
        self.offsets = self.draws - self.draws.mean(axis=0)
        # What a unit of shift, or of stretch, on each coordinate adds to an anchor's gradient at each draw.
        self.responses = np.stack([self.gradients, self.gradients * self.offsets + 1])
        self.strengths = np.square(self.responses).mean(axis=1)
        self.probed = np.linspace(0, len(self.draws) - 1, PROBES).astype(int)

    def coefficients(self, anchor: int, is_scale: bool) -> tuple[Array, float]:
        """The shift and stretch, as (2, dim), that best free this anchor, and the slowness that is left."""
        directions = self._directions(anchor)
        terms = [(kind, effect.coordinates) for effect in self.effects for kind in range(1 + is_scale)]
        features = np.column_stack([self.responses[kind][:, rows] @ directions[kind, rows] for kind, rows in terms])
        if is_scale:
            features *= 2 / (1 + np.exp(-self.offsets[:, [anchor]]))
        features = np.nan_to_num(features, posinf=0, neginf=0)

        def fitted(kept: Array) -> tuple[Array, float]:
            factors = np.linalg.lstsq(features * kept, -self.gradients[:, anchor], rcond=1e-9)[0] * kept
            return factors, float(slowness(self.draws[:, anchor], self.gradients[:, anchor] + features @ factors))

        kept = np.ones(len(terms), bool)
        factors, left = fitted(kept)
        bearable = max(NEEDED_TERM * left, HARMLESS_SLOWNESS)
        for term in np.argsort((features * factors).var(axis=0), kind="stable"):
            kept[term] = False
            if (without := fitted(kept))[1] < bearable:
                factors, left = without
            else:
                kept[term] = True
        coefficients = np.zeros_like(directions)
        for (kind, rows), factor in zip(terms, factors, strict=True):
            coefficients[kind, rows] = factor * directions[kind, rows]
        return coefficients, left

    def _directions(self, anchor: int) -> Array:
        """Each coordinate's best coefficients if it were the only effect, by Stein's identity."""
        nudged, nudge = self.draws[self.probed], 1e-4 * self.draws[:, anchor].std()
        nudged[:, anchor] += nudge
        mixed = (self.warping.density().gradient(nudged)[1] - self.gradients[self.probed]) / nudge
        offsets = self.offsets[self.probed] - self.offsets[self.probed].mean(axis=0)
        directions = np.stack([mixed.mean(axis=0), (mixed * offsets).mean(axis=0)]) / self.strengths
        return np.nan_to_num(directions, posinf=0, neginf=0)
