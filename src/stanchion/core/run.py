"""The record that every sampler returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stanchion.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Run:
    """Draws from several chains of one sampler.

    Attributes:
        draws: Each variable as (chain, draw, *shape). Integers stay integers.
        stats: Per-draw statistics as (chain, draw), under ArviZ's names: "lp", "acceptance_rate",
            and for NUTS "step_size", "tree_depth", "n_steps", "diverging", "energy" and
            "reached_max_treedepth".
        parameters: The variables that were sampled. The others are derived from them.
        settings: Plain JSON values, always with "sampler", "seed", "warmup" and "thin".
        adaptation: What the sampler needs to continue these chains without a new warm-up.
        unconstrained: The draws as (chain, draw, dim) on the sampler's scale, where they were kept.
    """

    draws: Mapping[str, Array]
    stats: Mapping[str, Array]
    parameters: tuple[str, ...]
    settings: Mapping[str, Any]
    adaptation: Mapping[str, Array] = field(default_factory=dict)
    warmup_draws: Mapping[str, Array] = field(default_factory=dict)
    warmup_stats: Mapping[str, Array] = field(default_factory=dict)
    unconstrained: Array | None = None

    @property
    def chains(self) -> int:
        return self._any_array().shape[0]

    @property
    def length(self) -> int:
        """Stored draws in each chain."""
        return self._any_array().shape[1]

    def _any_array(self) -> Array:
        return next(iter((self.stats or self.draws).values()))

    def followed_by(self, later: "Run") -> "Run":
        """Append a continuation of the same chains, keeping this warm-up and the later state."""

        def joined(first: Mapping[str, Array], second: Mapping[str, Array]) -> dict[str, Array]:
            return {name: np.concatenate([values, second[name]], axis=1) for name, values in first.items()}

        unconstrained = None
        if self.unconstrained is not None and later.unconstrained is not None:
            unconstrained = np.concatenate([self.unconstrained, later.unconstrained], axis=1)
        return Run(
            joined(self.draws, later.draws),
            joined(self.stats, later.stats),
            self.parameters,
            self.settings,
            later.adaptation,
            self.warmup_draws,
            self.warmup_stats,
            unconstrained,
        )
