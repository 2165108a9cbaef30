"""How a run was made. Users see these fields, less those that are None, as `fit.settings`."""

from dataclasses import dataclass
from typing import Any, Literal

SAMPLER_TITLES = {"nuts": "NUTS", "metropolis": "Metropolis", "gibbs": "Gibbs"}

type Stopped = Literal["finished", "budget", "deadline"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    sampler: str
    seed: int
    warmup: int
    thin: int

    @property
    def title(self) -> str:
        """The sampler's name in a sentence."""
        return SAMPLER_TITLES.get(self.sampler, self.sampler)

    def as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class StanSettings(Settings):
    """Of a run by one of the engines: "nuts", or "simulation" for a program without parameters.

    Attributes:
        rejections: Proposals that the program rejected, where the engine counts them.
        recentred: The names of the effects that were recentred.
    """

    engine: str
    target_accept: float
    max_depth: int
    metric: Literal["dense", "diagonal"]
    engine_version: str
    rejections: int | None = None
    recentred: str | None = None


@dataclass(frozen=True, kw_only=True)
class KernelSettings(Settings):
    """Of a run by one of the numpy samplers, which take `steps` steps of their kernel in each iteration."""

    chains: int
    steps: int
    stopped: Stopped


@dataclass(frozen=True, kw_only=True)
class MetropolisSettings(KernelSettings):
    """`peaks` counts the maxima that the chains started around."""

    proposal: str
    tempering: bool
    peaks: int
    evaluations: int
