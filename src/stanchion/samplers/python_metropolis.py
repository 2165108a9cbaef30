"""Metropolis and Metropolis-Hastings on a log density written in Python."""

from collections.abc import Collection
from typing import Any

import numpy as np

from stanchion.core.errors import InputError
from stanchion.core.run import Run
from stanchion.samplers.layout import Bounds, Init
from stanchion.samplers.metropolis import CHAINS, extend_density, sample_density
from stanchion.samplers.own_proposal import ProposalDensity, ProposalFunction, chosen_proposal
from stanchion.samplers.python_density import LogDensityFunction, PythonDensity, Target

# One call of a vectorised density costs about the same for this many points as for one.
VECTORIZED_CHAINS = 64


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
        self.layout = self.density.layout
        self.target = Target(log_density, init, vectorized, bounds)
        self.proposal = chosen_proposal(proposal, proposal_density, self.layout, vectorized)

    def sample(self, *, chains: int | None = None, search: bool | None = None, **options: Any) -> Run:
        """Take the options of `sample_density`. A proposal of the user's own turns the search off."""
        layout = self.layout
        if layout.discrete and (search or options.get("tempering")):
            raise InputError("Tempering and the search for modes need continuous variables.")
        return sample_density(
            self.density,
            chains=layout.chains(chains, VECTORIZED_CHAINS if self.target.vectorized else CHAINS),
            search=(isinstance(self.proposal, str) or bool(options.get("tempering"))) if search is None else search,
            proposal=self.proposal,
            starts=self.density.starts,
            magnitudes=[np.abs(self.density.starts).max()],
            **options,
        )

    def extend(self, run: Run, draws: int) -> Run:
        """The next `draws` draws of each chain of `run`."""
        return extend_density(run, self.density, draws, proposal=self.proposal)
