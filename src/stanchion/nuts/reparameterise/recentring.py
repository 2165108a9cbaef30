"""Learning a warp from pilot draws, and judging whether it pays.

An overall parameter is slow if its effects pin it far more tightly than the posterior does. Under a warp its
gradient gains the terms shift . g + stretch . (g w + 1), where g is the gradient of the effects w, so the
coefficients that best free it solve a least-squares problem. Pilots are too short to solve that for every effect.
Instead the mixed second derivatives give each variable's coefficients up to a factor, and least squares the factors.

Only non-centred effects are warped. A warp would hide the symptoms of a centred funnel and leave its neck.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import StanchionError
from stanchion.engines.equivalence import density_difference
from stanchion.language.hierarchy import centred_hierarchies
from stanchion.nuts.reparameterise.rewriting import Parameter, can_anchor, elementwise_parameters
from stanchion.nuts.reparameterise.warp import Warp
from stanchion.nuts.reparameterise.warping import Warping
from stanchion.nuts.warmup.metric import slowness

SMALLEST_EFFECT, LARGEST_ANCHOR, MOST_ANCHORS = 5, 12, 16
# The free variables are stored beside the effects while sampling.
LARGEST_DIMENSION = 20_000
PROBES = 16
# A warp is sought if some slowness is troubling. If a stubborn one is left, a warp has the wrong form.
HARMLESS_SLOWNESS, TROUBLING_SLOWNESS, STUBBORN_SLOWNESS = 1.5, 3.5, 12.0
# A term is dropped if the slowness is then less than this many times as large.
NEEDED_TERM = 1.15
# On hierarchical regressions the ESS grew about as this power of the fall in the worst slowness.
GAIN_POWER, SMALLEST_GAIN = 0.7, 1.15
# Microseconds that a gradient spends on an effect, and for each element on copying, a term and any stretch.
EFFECT_COST, COPY_COST, TERM_COST, STRETCH_COST = 0.3, 0.006, 0.002, 0.02


class _Proposal(NamedTuple):
    """A warp, with the factor by which it should raise the ESS and the microseconds that it adds to a gradient."""

    warp: Warp
    gain: float
    cost: float


def paying_warp(warping: Warping, draws: Array, leapfrog_cost: float) -> Warp | None:
    """A warp under which (n, dim) draws like these should come faster, at this many microseconds a step."""
    if draws.shape[1] > LARGEST_DIMENSION or centred_hierarchies(warping.problem.program):
        return None
    with np.errstate(all="ignore"):
        proposal = _proposal(warping, draws)
    if not proposal or proposal.gain < SMALLEST_GAIN * (1 + proposal.cost / leapfrog_cost):
        return None
    return proposal.warp if keeps_the_posterior(warping, proposal.warp, draws[:: len(draws) // PROBES]) else None


def keeps_the_posterior(warping: Warping, warp: Warp, points: Array) -> bool:
    """Whether the rewritten program loads, and its density is the original's times the Jacobian."""
    try:
        density = warping.density(warp)
    except StanchionError:
        return False
    return density.in_process and not density_difference(
        warping.density(), density, points, lambda own: (warp.inward(own), warp.log_jacobian(own))
    )


def _proposal(warping: Warping, draws: Array) -> _Proposal | None:
    program, density = warping.problem.program, warping.density()
    parameters = elementwise_parameters(program, warping.problem.constants, density.dim)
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
    pilot = _PilotDraws(warping, draws, gradients, effects)
    after, coefficients = before.copy(), np.zeros((2, density.dim, len(anchors)))
    for number, anchor in enumerate(anchors):
        coefficients[:, :, number], after[anchor] = pilot.coefficients(anchor, positive[anchor])
    used = coefficients.any(axis=(0, 1))
    # Effects that widen with a scale are centred, however the program spells it.
    if not used.any() or after[overall].max() > STUBBORN_SLOWNESS or (coefficients[1].sum(axis=0) > 0).any():
        return None
    warp = _warp(draws.mean(axis=0), anchors[used], positive, effects, *coefficients[:, :, used])
    gain = (before[overall].max() / after[overall].max()) ** GAIN_POWER
    return _Proposal(warp, gain, sum(_cost(warp, effect) for effect in effects))


def _warp(
    centre: Array, anchors: Array, positive: Array, effects: Sequence[Parameter], shift: Array, stretch: Array
) -> Warp:
    """The warp with this shift and stretch about the centre."""
    moved = np.zeros(len(centre), bool)
    for effect in effects:
        moved[effect.coordinates] = shift[effect.coordinates].any() or stretch[effect.coordinates].any()
    # A normal effect's stretch is minus the share of its precision that comes from its data.
    shares = [np.quantile(-own[own != 0], 0.75) if own.any() else 0.5 for own in stretch.T]
    shares = np.where(positive[anchors], np.clip(shares, 0.3, 0.95), 1).tolist()
    shift = np.ascontiguousarray(shift - stretch * centre[:, None])
    return Warp(centre, anchors, np.array(shares), moved, shift, np.ascontiguousarray(stretch))


def _cost(warp: Warp, effect: Parameter) -> float:
    shifts, stretches = (part[effect.coordinates].any(axis=0).sum() for part in (warp.shift, warp.stretch))
    each = COPY_COST + TERM_COST * (shifts + stretches) + (STRETCH_COST if stretches else 0)
    return float(EFFECT_COST + effect.size * each) if shifts or stretches else 0.0


@dataclass
class _PilotDraws:
    warping: Warping
    draws: Array
    gradients: Array
    effects: Sequence[Parameter]

    def __post_init__(self) -> None:
        self.offsets = self.draws - self.draws.mean(axis=0)
        # What a unit of shift, or of stretch about the centre, adds to an anchor's gradient at each draw.
        self.responses = np.stack([self.gradients, self.gradients * self.offsets + 1])
        self.strengths = np.square(self.responses).mean(axis=1)
        self.probed = np.linspace(0, len(self.draws) - 1, PROBES).astype(int)

    def coefficients(self, anchor: int, is_scale: bool) -> tuple[Array, float]:
        """The shift and stretch, as (2, dim), that best free this anchor, and the slowness that is left."""
        directions = self._directions(anchor)
        terms = [(kind, effect.coordinates) for effect in self.effects for kind in range(2 if is_scale else 1)]
        features = np.column_stack([self.responses[kind][:, rows] @ directions[kind, rows] for kind, rows in terms])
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
