"""The user's own proposal, with the Hastings term worked out from its density."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.random import Generator

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, unknown_name
from stanchion.samplers.adaptive import PROPOSALS
from stanchion.samplers.layout import UNNAMED, Layout, numbers

# Called as proposal(rng, current), and as proposal_density(proposed, current).
type ProposalFunction = Callable[[Generator, Any], Any]
type ProposalDensity = Callable[[Any, Any], Any] | Literal["symmetric"]


class OwnProposal:
    """The user's proposal and its log density, as a `Proposer`."""

    def __init__(
        self, draw: ProposalFunction, density: ProposalDensity | None, layout: Layout, vectorized: bool
    ) -> None:
        if not callable(density) and density != "symmetric":
            raise InputError(
                "A proposal of your own needs proposal_density: a function (proposed, current) that returns "
                'log q(proposed | current), or "symmetric".'
            )
        self.draw, self.density, self.layout, self.vectorized = draw, density, layout, vectorized

    def __call__(self, rng: Generator, points: Array) -> tuple[Array, Array | float]:
        if self.vectorized:
            proposed = self._propose(rng, points, len(points))
        else:
            proposed = np.array([self._propose(rng, point, None) for point in points])
        if np.isnan(proposed).any():
            start = self.layout.describe(points[np.isnan(proposed).any(axis=1).argmax()])
            raise InputError(f"The proposal returned NaN from {start}.")
        if not callable(self.density):
            return proposed, 0.0
        # A point out of bounds is rejected anyway, and the proposal need not be defined there.
        inside = self.layout.inside(proposed).all(axis=1)
        tried = np.where(inside[:, None], proposed, points)
        forward, backward = self._log_q(self.density, tried, points), self._log_q(self.density, points, tried)
        wrong = inside & ~(np.isfinite(forward) & (backward < np.inf))
        if wrong.any():
            row = wrong.argmax()
            raise InputError(
                f"The proposal moved from {self.layout.describe(points[row])} to "
                f"{self.layout.describe(tried[row])}, but proposal_density is {forward[row]:g} for that move "
                f"and {backward[row]:g} for the way back."
            )
        return proposed, np.where(inside, backward - forward, 0)

    def _propose(self, rng: Generator, points: Array, count: int | None) -> Array:
        value = self.draw(rng, self.layout.argument(points))
        return self.layout.pack(value if self.layout.named else {UNNAMED: value}, count, "The proposal")

    def _log_q(self, density: Callable[[Any, Any], Any], to: Array, start: Array) -> Array:
        given = self.layout.argument
        if self.vectorized:
            log_q = numbers(density(given(to), given(start)), "proposal_density")
        else:
            rows = [density(given(y), given(x)) for y, x in zip(to, start, strict=True)]
            log_q = numbers(rows, "proposal_density")
        if log_q.size != len(to):
            raise InputError(f"proposal_density must return one number for each point, not {log_q.size / len(to):g}.")
        return log_q.ravel()


def chosen_proposal(
    proposal: str | ProposalFunction,
    density: ProposalDensity | None,
    layout: Layout,
    vectorized: bool = False,
) -> str | OwnProposal:
    """The name of a built-in proposal, or the user's own made ready for a kernel."""
    if isinstance(proposal, OwnProposal):
        return proposal
    if callable(proposal):
        return OwnProposal(proposal, density, layout, vectorized)
    if proposal not in PROPOSALS:
        raise unknown_name("proposal", proposal, PROPOSALS)
    if density is not None:
        raise InputError("proposal_density needs a function for proposal.")
    return proposal
