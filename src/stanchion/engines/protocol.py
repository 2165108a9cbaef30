"""What both engines offer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.budget import Budget
from stanchion.core.density import Density
from stanchion.core.errors import ComputationError
from stanchion.core.run import Run
from stanchion.core.settings import StanSettings
from stanchion.data.layout import variable_of
from stanchion.data.problem import Problem
from stanchion.engines.bfgs import Known
from stanchion.language.program import PARAMETERS

# Stan's seven sampler columns in Stan's order, under ArviZ's names.
STATISTICS = {
    "lp": float, "acceptance_rate": float, "step_size": float, "tree_depth": int,
    "n_steps": int, "diverging": bool, "energy": float,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Plan:
    """One run of NUTS. `draws` counts the draws kept in each chain, after thinning.

    Attributes:
        first_chain: Chains share the problem's seed and differ by number, so each run needs fresh numbers.
        starts: A point for each chain on the unconstrained scale.
        inits: Or values for some or all parameters, for each chain. With neither, Stan draws them.
        inverse_metric: (chain, dim) if diagonal, (chain, dim, dim) if dense.
        step_size: One for each chain.
        adapt: Whether Stan adapts during warm-up. If not, warm-up only lets the chains settle.
    """

    chains: int
    warmup: int
    draws: int
    thin: int = 1
    target_accept: float = 0.8
    max_depth: int = 10
    save_warmup: bool = False
    first_chain: int = 1
    starts: Array | None = None
    inits: Sequence[Mapping[str, Any]] | None = None
    inverse_metric: Array | None = None
    step_size: Array | None = None
    adapt: bool = True
    keep_unconstrained: bool = False

    @property
    def adapts(self) -> bool:
        return self.adapt and self.warmup > 0

    @property
    def iterations(self) -> int:
        return self.warmup + self.draws * self.thin

    @property
    def saved_warmup(self) -> int:
        return -(-self.warmup // self.thin) if self.save_warmup else 0

    @property
    def is_dense(self) -> bool:
        return self.inverse_metric is not None and self.inverse_metric.ndim == 3


@dataclass(frozen=True, eq=False)
class NutsAdaptation:
    """Each chain's step size and inverse metric, and its last `position` if the engine can resume from that."""

    step_size: Array
    inverse_metric: Array
    position: Array | None = None


class Trace(NamedTuple):
    """A run as Stan gives it. Each table is (chain, stored draw, column), saved warm-up first."""

    statistics: Array
    unconstrained: Array | None
    step_size: Array
    inverse_metric: Array

    @property
    def points(self) -> Array:
        """The unconstrained draws, of a run that kept them."""
        assert self.unconstrained is not None
        return self.unconstrained

    @property
    def log_densities(self) -> Array:
        return self.statistic("lp")

    def statistic(self, name: str) -> Array:
        return self.statistics[:, :, list(STATISTICS).index(name)]


class StanDensity(Density, Protocol):
    """A program's density on Stan's unconstrained scale. Once `budget` is out of time, points count as rejected."""

    in_process: bool
    budget: Budget

    def gradient(self, points: Array) -> tuple[Array, Array]:
        """Log densities (n,) and gradients (n, dim). A rejected point gives -inf and NaN."""

    def unconstrain(self, values: Mapping[str, Any]) -> Array:
        """The point for these parameter values. Any that are left out are drawn."""


class RecordingDensity(StanDensity, Protocol):
    """stanli's density of a program that CmdStan has compiled too."""

    def difference(self) -> str | None:
        """How the answers given so far differ from CmdStan's, if they do."""


class BothDensities(NamedTuple):
    """If the engines' bounds differ, then `compiled` cannot constrain a point rightly either."""

    embedded: RecordingDensity
    compiled: StanDensity
    bounds_difference: str | None


class Engine(Protocol):
    """A problem, ready to run. It takes about `build_seconds` to make a `variant` ready."""

    problem: Problem
    build_seconds: float

    def sample(self, plan: Plan) -> Run: ...

    def generate(self, parameters: Mapping[str, Array], seed: int) -> dict[str, Array]:
        """All derived variables as (draw, *shape), for parameters given likewise, from one random stream."""

    def density(self) -> StanDensity:
        """Raises UnsupportedError if the density cannot be evaluated point by point, as `pilot` and `maximise` need."""

    def pilot(self, plan: Plan) -> Trace:
        """Run NUTS for its unconstrained draws alone."""

    def maximise(self, starts: Array, iterations: int, known: Known | None = None) -> Array:
        """Where a quasi-Newton ascent stops from each start, converged or not. It may drop `known` ones."""

    def variant(self, problem: Problem) -> "Engine":
        """The same engine on another problem. It is closed with this one."""

    def close(self) -> None: ...


class KilledError(ComputationError):
    """A process was ended by a signal, which says nothing about the posterior."""


class ChainError(ComputationError):
    """Some chains failed. `run` holds those that finished, and `Model.sample` adds them as `fit`."""

    run: Run | None = None
    fit: Any = None


def as_run(
    problem: Problem,
    plan: Plan,
    trace: Trace,
    variables: Mapping[str, Array],
    engine_version: str,
    rejections: int | None = None,
    position: Array | None = None,
) -> Run:
    """Name the parts of a finished run, and part its saved warm-up from its draws."""
    stats: dict[str, Array] = {name: trace.statistic(name).astype(kind) for name, kind in STATISTICS.items()}
    stats["reached_max_treedepth"] = stats["tree_depth"] >= plan.max_depth
    simulated = not trace.inverse_metric.size
    if simulated:
        stats = {"lp": np.zeros_like(stats["lp"])}
    warm = plan.saved_warmup
    return Run(
        draws={name: values[:, warm:] for name, values in variables.items()},
        stats={name: values[:, warm:] for name, values in stats.items()},
        parameters=tuple(name for name in variables if problem.program.is_in(variable_of(name), PARAMETERS)),
        settings=StanSettings(
            sampler="simulation" if simulated else "nuts",
            seed=problem.seed,
            warmup=plan.warmup,
            thin=plan.thin,
            engine=problem.engine,
            target_accept=plan.target_accept,
            max_depth=plan.max_depth,
            metric="dense" if plan.is_dense else "diagonal",
            engine_version=engine_version,
            rejections=rejections,
        ),
        adaptation=NutsAdaptation(trace.step_size, trace.inverse_metric, position),
        warmup_draws={name: values[:, :warm] for name, values in variables.items() if warm},
        warmup_stats={name: values[:, :warm] for name, values in stats.items() if warm},
        unconstrained=trace.points[:, warm:] if plan.keep_unconstrained else None,
    )
