"""What the user asked `sample` for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stanchion.core.arguments import number, whole_number
from stanchion.core.errors import InputError
from stanchion.engines.protocol import Plan

DEFAULT_DRAWS = DEFAULT_WARMUP = 1000
DEFAULT_ACCEPT = 0.8
MOST_CHAINS, MOST_ITERATIONS, DEEPEST_TREE = 1024, 2_000_000_000, 30


@dataclass
class Request:
    """None means that the choice is ours. Whatever is given is honoured exactly, also by repairs."""

    chains: int = 4
    draws: int | None = None
    warmup: int | None = None
    thin: int = 1
    target_accept: float | None = None
    max_depth: int = 10
    save_warmup: bool = False
    target_ess: float | None = None
    survey: bool = True
    inits: Sequence[Mapping[str, Any]] | None = None

    def __post_init__(self) -> None:
        self.chains = whole_number("chains", self.chains, 1, MOST_CHAINS)
        self.thin = whole_number("thin", self.thin, 1, MOST_ITERATIONS // 2 // DEFAULT_DRAWS)
        self.max_depth = whole_number("max_depth", self.max_depth, 1, DEEPEST_TREE)
        if self.draws is not None:
            self.draws = whole_number("draws", self.draws, 1)
            whole_number("draws times thin", self.draws * self.thin, 1, MOST_ITERATIONS // 2)
        if self.warmup is not None:
            self.warmup = whole_number("warmup", self.warmup, 0, MOST_ITERATIONS // 2)
        if self.target_accept is not None:
            number("target_accept", self.target_accept, "between 0 and 1")
        if self.target_ess is not None:
            number("target_ess", self.target_ess, "positive")
            if self.draws is not None:
                raise InputError("Give draws or target_ess, not both: each decides how long the chains are.")

    @property
    def wants_stan_warmup(self) -> bool:
        """These settings mean something only to Stan's own adaptation."""
        return self.warmup is not None or self.target_accept is not None or self.inits is not None

    def plan(self) -> Plan:
        """The run that plain Stan would make."""
        return Plan(
            self.chains,
            DEFAULT_WARMUP if self.warmup is None else self.warmup,
            self.draws or DEFAULT_DRAWS,
            self.thin,
            float(self.target_accept or DEFAULT_ACCEPT),
            self.max_depth,
            self.save_warmup,
            inits=self.inits,
        )
