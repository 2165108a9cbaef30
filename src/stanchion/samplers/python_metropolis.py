"""Metropolis and Metropolis-Hastings on a log density written in Python."""

from collections.abc import Callable, Collection
from typing import Any, Literal

import numpy as np
from numpy.random import Generator

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError
from stanchion.core.run import Run
from stanchion.samplers.layout import UNNAMED, Bounds, Init, Layout, numbers
from stanchion.samplers.metropolis import CHAINS, extend_density, sample_density
from stanchion.samplers.python_density import LogDensityFunction, PythonDensity

# Called as proposal(rng, current), and as proposal_density(proposed, current).
type ProposalFunction = Callable[[Generator, Any], Any]
type ProposalDensity = Callable[[Any, Any], Any] | Literal["symmetric"]

# One call of a vectorised density costs about the same for this many points as for one.
VECTORIZED_CHAINS = 64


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
                f"proposal_density is {forward[row]:g} for the move from {self.layout.describe(points[row])} to "
                f"{self.layout.describe(tried[row])}, which the proposal made, and {backward[row]:g} for the way back."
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
            raise InputError(
                f"proposal_density must return one number for each point, not {log_q.size / len(to):g}."
            )
        return log_q.ravel()


class PythonMetropolis:
    """A Python log density, and the user's proposal if there is one, ready to sample and to continue."""

    def __init__(
        self,
        log_density: LogDensityFunction,
        init: Init,
        *,
        vectorized: bool = False,
        bounds: Bounds = None,
        discrete: Collection[str] = (),
        proposal: str | ProposalFunction = "auto",
        proposal_density: ProposalDensity | None = None,
    ) -> None:
        self.density = PythonDensity(
            log_density,
            init,
            vectorized=vectorized,
            bounds=bounds,
            discrete=discrete,
            transform=not callable(proposal),
        )
        self.vectorized = vectorized
        self.proposal: str | OwnProposal
        if callable(proposal):
            self.proposal = OwnProposal(proposal, proposal_density, self.density.layout, vectorized)
        elif proposal_density is None:
            self.proposal = proposal
        else:
            raise InputError("proposal_density needs a function for proposal.")

    def sample(self, *, chains: int | None = None, search: bool | None = None, **options: Any) -> Run:
        """Take the options of `sample_density`. With the user's own proposal there is by default no search."""
        layout = self.density.layout
        if layout.discrete and (search or options.get("tempering")):
            raise InputError("Tempering and the search for modes need continuous variables.")
        return sample_density(
            self.density,
            chains=layout.chains(chains, VECTORIZED_CHAINS if self.vectorized else CHAINS),
            search=(isinstance(self.proposal, str) or bool(options.get("tempering")))
            if search is None
            else search,
            proposal=self.proposal,
            starts=self.density.starts,
            magnitudes=[np.abs(self.density.starts).max()],
            **options,
        )

    def extend(self, run: Run, draws: int) -> Run:
        """The next `draws` draws of each chain of `run`."""
        return extend_density(
            run, self.density, draws, None if isinstance(self.proposal, str) else self.proposal
        )
