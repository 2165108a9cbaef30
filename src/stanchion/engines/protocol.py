"""What both engines offer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.density import Density
from stanchion.core.errors import ComputationError
from stanchion.core.run import Run
from stanchion.data.binding import Data
from stanchion.data.layout import Layout
from stanchion.engines.ascent import Known
from stanchion.language.program import PARAMETERS, Program

# Stan's seven sampler columns in Stan's order, under ArviZ's names.
STATISTICS = {
    "lp": float, "acceptance_rate": float, "step_size": float, "tree_depth": int,
    "n_steps": int, "diverging": bool, "energy": float,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Plan:
    """One run of NUTS. `draws` counts the draws kept in each chain, after thinning.

    Attributes:
        first_chain: Chains share the engine's seed and differ by number, so each run needs fresh numbers.
        starts: A point for each chain on the unconstrained scale.
        inits: Or values for some or all parameters, for each chain. With neither, Stan draws them.
        inverse_metric: (chain, dim) if diagonal, (chain, dim, dim) if dense.
        step_size: One for each chain.
        adapt: Whether Stan adapts during warm-up. If not, warm-up only lets the chains settle.
        warp: The coordinates that the metric and step size are in. Only `Warping` can run such a plan.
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
    warp: Any = None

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

    def statistic(self, name: str) -> Array:
        return self.statistics[:, :, list(STATISTICS).index(name)]


class StanDensity(Density, Protocol):
    """A program's density on Stan's unconstrained scale, with the means to explore it.

    Past `deadline`, a time on the monotonic clock, points count as rejected and starts stay where they are.
    """

    in_process: bool
    deadline: float | None

    def gradient(self, points: Array) -> tuple[Array, Array]:
        """Log densities (n,) and gradients (n, dim). A rejected point gives -inf and NaN."""

    def maximise(self, starts: Array, iterations: int, known: Known | None = None) -> Array:
        """Where a quasi-Newton ascent stops from each start, converged or not. It may drop `known` ones."""

    def unconstrain(self, values: Mapping[str, Any]) -> Array:
        """The point for these parameter values. Any that are left out are drawn."""

    def pilot(self, plan: Plan) -> Trace:
        """Run NUTS for its unconstrained draws alone."""


class Engine(Protocol):
    """A program with its data and seed, ready to run. It takes about `build_seconds` to make a `variant` ready."""

    name: str
    build_seconds: float
    program: Program
    data: Data
    seed: int

    def sample(self, plan: Plan) -> Run: ...

    def generate(self, parameters: Mapping[str, Array], seed: int) -> dict[str, Array]:
        """All derived variables as (draw, *shape), for parameters given likewise, from one random stream."""

    def density(self) -> StanDensity:
        """Raises UnsupportedError if the program's density cannot be evaluated point by point."""

    def variant(self, program: Program, data: Data) -> "Engine":
        """The same engine and seed on another program. It is closed with this one."""

    def close(self) -> None: ...


class KilledError(ComputationError):
    """A process was ended by a signal, which says nothing about the posterior."""


class ChainError(ComputationError):
    """Some chains failed. `run` holds those that finished, and `Model.sample` adds them as `fit`."""

    run: Run | None = None
    fit: Any = None


def as_run(engine: Engine, plan: Plan, trace: Trace, layout: Layout, table: Array, **settings: Any) -> Run:
    """Name the parts of a finished run."""
    variables = layout.unpack(table)
    declared = set(engine.program.names(PARAMETERS))
    stats: dict[str, Array] = {name: trace.statistic(name).astype(kind) for name, kind in STATISTICS.items()}
    stats["reached_max_treedepth"] = stats["tree_depth"] >= plan.max_depth
    simulated = not trace.inverse_metric.size
    if simulated:
        stats = {"lp": np.zeros_like(stats["lp"])}
    warm = plan.saved_warmup
    return Run(
        draws={name: values[:, warm:] for name, values in variables.items()},
        stats={name: values[:, warm:] for name, values in stats.items()},
        parameters=tuple(name for name in variables if name.partition(".")[0] in declared),
        settings={
            "sampler": "simulation" if simulated else "nuts",
            "engine": engine.name,
            "seed": engine.seed,
            "warmup": plan.warmup,
            "thin": plan.thin,
            "target_accept": plan.target_accept,
            "max_depth": plan.max_depth,
            "metric": "dense" if plan.is_dense else "diagonal",
            **settings,
        },
        adaptation={"step_size": trace.step_size, "inverse_metric": trace.inverse_metric}
        | ({} if trace.unconstrained is None else {"position": trace.unconstrained[:, -1].copy()}),
        warmup_draws={name: values[:, :warm] for name, values in variables.items() if warm},
        warmup_stats={name: values[:, :warm] for name, values in stats.items() if warm},
        unconstrained=trace.unconstrained[:, warm:]
        if trace.unconstrained is not None and plan.keep_unconstrained
        else None,
    )
