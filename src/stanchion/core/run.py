"""The record that every sampler returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.settings import Settings


@dataclass(eq=False)
class Run:
    """Draws from several chains of one sampler.

    Attributes:
        draws: Each variable as (chain, draw, *shape). Integers stay integers.
        stats: Per-draw statistics as (chain, draw), under ArviZ's names: "lp", "acceptance_rate",
            and for NUTS "step_size", "tree_depth", "n_steps", "diverging", "energy" and
            "reached_max_treedepth".
        parameters: The variables that were sampled. The others are derived from them.
        adaptation: The sampler's own record of what it needs to continue these chains without a new warm-up.
        unconstrained: The draws as (chain, draw, dim) on the sampler's scale, where they were kept.
        generation_failure: Stan's reason, with its line, for a draw whose generated quantities failed and are NaN.
    """

    draws: Mapping[str, Array]
    stats: Mapping[str, Array]
    parameters: tuple[str, ...]
    settings: Settings
    adaptation: Any = None
    warmup_draws: Mapping[str, Array] = field(default_factory=dict)
    warmup_stats: Mapping[str, Array] = field(default_factory=dict)
    unconstrained: Array | None = None
    generation_failure: str = ""

    @property
    def chains(self) -> int:
        return self._any_array().shape[0]

    @property
    def length(self) -> int:
        """Stored draws in each chain."""
        return self._any_array().shape[1]

    def _any_array(self) -> Array:
        return next(iter((self.stats or self.draws).values()))

    @property
    def parameter_draws(self) -> dict[str, Array]:
        return {name: self.draws[name] for name in self.parameters}

    def keeping(self, names: Sequence[str]) -> Self:
        """With only these variables, in this order."""
        return replace(
            self,
            draws={name: self.draws[name] for name in names},
            warmup_draws={name: self.warmup_draws[name] for name in names if self.warmup_draws},
            parameters=tuple(name for name in names if name in self.parameters),
        )

    def followed_by(self, later: "Run") -> Self:
        """Append a continuation of the same chains, keeping this warm-up and the later state."""

        def joined(first: Mapping[str, Array], second: Mapping[str, Array]) -> dict[str, Array]:
            return {name: np.concatenate([values, second[name]], axis=1) for name, values in first.items()}

        unconstrained = None
        if self.unconstrained is not None and later.unconstrained is not None:
            unconstrained = np.concatenate([self.unconstrained, later.unconstrained], axis=1)
        return replace(
            self,
            draws=joined(self.draws, later.draws),
            stats=joined(self.stats, later.stats),
            adaptation=later.adaptation,
            unconstrained=unconstrained,
            generation_failure=self.generation_failure or later.generation_failure,
        )
