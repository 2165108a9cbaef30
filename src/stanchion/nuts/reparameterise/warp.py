"""A change of variables that lets a hierarchy's overall parameters move without dragging its effects along.

On the unconstrained scale, let h be a few overall parameters (the anchors) and w the effects. The sampler
moves h and u, where

    w = (centre + shift @ d + u) * exp(stretch @ d)

and d is each anchor's departure from its centre. Any coefficients leave the posterior as it is, since the
Jacobian is added. Good ones make u nearly independent of h: they centre each effect as far as its own data
determine it. For a scale s with centre c, d = log(1 - k + k (s / c)^2) / 2k, where k is the share of an effect's
precision that its data supply at c. That is how a normal effect behaves: it is left non-centred as s falls to 0
and is fully centred as s grows, so neither end is a funnel.
"""

from dataclasses import dataclass

import numpy as np

from stanchion.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Warp:
    """`centre` is (dim,), and `shift` and `stretch` are (dim, anchor). Points are (..., dim).

    Attributes:
        anchors: The anchors' coordinates, and `shares` the k of each. It is 1 for a location, which makes d linear.
        moved: Whether each coordinate is an effect's.
    """

    centre: Array
    anchors: Array
    shares: Array
    moved: Array
    shift: Array
    stretch: Array

    def departures(self, points: Array) -> Array:
        offsets = points[..., self.anchors] - self.centre[self.anchors]
        with np.errstate(divide="ignore"):
            return np.logaddexp(np.log1p(-self.shares), np.log(self.shares) + 2 * offsets) / (2 * self.shares)

    def log_jacobian(self, points: Array) -> Array:
        return self.departures(points) @ self.stretch.sum(axis=0)

    def inward(self, points: Array) -> Array:
        """From the program's own coordinates to the sampler's."""
        departures = self.departures(points)
        return points * np.exp(-departures @ self.stretch.T) - self.moved * self.centre - departures @ self.shift.T

    def outward(self, points: Array) -> Array:
        departures = self.departures(points)
        return (self.moved * self.centre + departures @ self.shift.T + points) * np.exp(departures @ self.stretch.T)
