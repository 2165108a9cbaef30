"""What the user asked `sample` for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from stanchion.core.errors import InputError, unknown_name, whole_number
from stanchion.engines.protocol import Plan
from stanchion.program.data import Data
from stanchion.program.program import PARAMETERS, Program
from stanchion.program.supplied import loaded
from stanchion.program.values import checked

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
        self.thin = whole_number("thin", self.thin, 1, MOST_ITERATIONS // DEFAULT_DRAWS)
        self.max_depth = whole_number("max_depth", self.max_depth, 1, DEEPEST_TREE)
        if self.draws is not None:
            self.draws = whole_number("draws", self.draws, 1)
        if self.warmup is not None:
            self.warmup = whole_number("warmup", self.warmup, 0, MOST_ITERATIONS // 2)
        if self.target_accept is not None and not (isinstance(self.target_accept, Real) and 0 < self.target_accept < 1):
            raise InputError(f"target_accept must lie between 0 and 1, not {self.target_accept!r}.")
        if self.target_ess is not None:
            if not (isinstance(self.target_ess, Real) and 0 < self.target_ess < float("inf")):
                raise InputError(f"target_ess must be a positive number, not {self.target_ess!r}.")
            if self.draws is not None:
                raise InputError("Give draws or target_ess, not both: each decides how long the chains are.")

    @property
    def wants_stan_warmup(self) -> bool:
        """These settings mean something only to Stan's own adaptation."""
        return self.warmup is not None or self.target_accept is not None or self.inits is not None

    def plan(self, first_chain: int) -> Plan:
        """The run that plain Stan would make."""
        return Plan(
            self.chains,
            DEFAULT_WARMUP if self.warmup is None else self.warmup,
            self.draws or DEFAULT_DRAWS,
            self.thin,
            self.target_accept or DEFAULT_ACCEPT,
            self.max_depth,
            self.save_warmup,
            first_chain,
            inits=self.inits,
        )


def checked_inits(program: Program, data: Data, inits: Any, chains: int) -> list[dict[str, Any]] | None:
    """One mapping of initial values for each chain, from one for all or a list of them."""
    if inits is None:
        return None
    sets = list(inits) if isinstance(inits, list | tuple) else [inits] * chains
    if len(sets) != chains:
        raise InputError(f"inits has {len(sets)} sets of values for {chains} chains. Give one, or one for each.")
    constants, parameters = program.constants(data.values), program.names(PARAMETERS)
    result = []
    for given in sets:
        if isinstance(given, Real):
            raise InputError("inits must map parameter names to values, such as {'mu': 0.0}.")
        given = loaded(given)
        for name in given:
            if name not in parameters:
                raise unknown_name("parameter", name, parameters)
        values: dict[str, Any] = {}
        for name in (name for name in parameters if name in given):
            values[name] = checked(name, given[name], program.variables[name].type, constants | values)
        result.append(values)
    return result
