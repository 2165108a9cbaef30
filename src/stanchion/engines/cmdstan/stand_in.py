"""stanli's density in the place of CmdStan's, which needs a process for each batch.

It keeps a sample of the points at which it was asked, so that one process can then show whether it answered as
CmdStan would have. Draws alone would not do: a fault may hide a mode, where there are then no draws.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, ProgramError, UnsupportedError
from stanchion.core.run import Run
from stanchion.core.streams import fixed_stream
from stanchion.engines.cmdstan.density import LogProb
from stanchion.engines.cmdstan.executable import Executable
from stanchion.engines.embedded.checked import CheckedDensity, StrictDensity
from stanchion.engines.equivalence import density_difference
from stanchion.language.rewriting import density_only

DRAWS_PER_RUN = 8
# Points to compare besides the draws: as many as cover this many coordinates and rows of data, within these limits.
COMPARED_WORK, FEWEST_POINTS, MOST_POINTS = 10_000, 48, 160
# CmdStan stops at a point that it rejects, so each of these costs a process.
MOST_REJECTED = 3
# This far out on a log or logit scale, values round onto their bounds or overflow.
FARTHEST_CONSTRAINED = 30.0
MOST_BATCHES, MOST_VALUES = 200, 1_000_000
# Within this depth of the highest point, and the dimension more, a point might be a draw.
TYPICAL_DEPTH = 10.0
# Far out, sums lose digits and solvers their precision. Errors of these sizes move no maximum and no weight.
TOLERANCE, SHARE_OF_DEPTH = 0.01, 1e-3


class _Asked(NamedTuple):
    """Points with the answers given. Those of lowest `rank` are compared."""

    points: Array
    log_densities: Array
    ranks: Array


class StandIn(CheckedDensity):
    traces_loading = False  # CmdStan takes over, so nobody would read the line.

    def __init__(self, executable: Executable, fast_math: bool) -> None:
        problem = executable.problem
        super().__init__(problem.variant(density_only(problem.program)), executable.monitor, fast_math)
        self._compiled = LogProb(executable, self.dim)
        self._most = int(np.clip(COMPARED_WORK // (1 + self.dim + problem.data.size), FEWEST_POINTS, MOST_POINTS))
        self._asked: list[_Asked] = []
        self._draws: list[Array] = []
        self._values_kept, self._ranking, self._keeping = 0, fixed_stream(), threading.Lock()
        self.failure: str | None = None

    def log_density(self, points: Array) -> Array:
        with self.watched():
            log_densities = super().log_density(points)
        self.keep(points, log_densities)
        return log_densities

    def gradient(self, points: Array) -> tuple[Array, Array]:
        with self.watched():
            log_densities, gradients = super().gradient(points)
        if not self._asked:  # The later steps of an ascent matter only through where it ends.
            self.keep(points, log_densities)
        return log_densities, gradients

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Record it if stanli fails, since CmdStan may not."""
        try:
            yield
        except (UnsupportedError, ProgramError) as error:
            self.failure = f"it gave an error ({(getattr(error, 'reason', '') or str(error)).rstrip('.')})"
            raise

    def keep_decisive(self, points: Array) -> None:
        """Ends of ascents and of pilots, which are compared before all other points."""
        with self.watched():
            self.keep(points, super().log_density(points), decisive=True)

    def keep_draws(self, run: Run) -> None:
        """Raises if stanli wrongly rejects one of CmdStan's draws, since no later stage is ready for that."""
        draws = []
        for row in np.unique(np.linspace(0, run.chains * run.length - 1, DRAWS_PER_RUN).astype(int)):
            with suppress(InputError):  # It has been rounded onto a bound.
                point = self.unconstrain({n: x[divmod(row, run.length)] for n, x in run.parameter_draws.items()})
                draws += [point] if np.isfinite(point).all() else []
        self._draws += draws
        accepted = np.isfinite(self.log_density(np.reshape(draws, (len(draws), self.dim))))
        if not accepted.all() and (difference := self.difference()):
            self.failure = difference
            raise UnsupportedError(difference)

    def keep(self, points: Array, log_densities: Array, decisive: bool = False) -> None:
        if self.budget.out_of_time or not np.size(points):  # Out of time, some were not evaluated.
            return
        with self._keeping:
            # A large batch should not crowd out the small ones.
            ranks = self._ranking.random(len(points)) * (0.01 if decisive else len(points) ** 0.5)
            self._asked.append(_Asked(np.array(points, dtype=float), log_densities.copy(), ranks))
            self._values_kept += np.size(points)
            if len(self._asked) > MOST_BATCHES or self._values_kept > MOST_VALUES:
                self._asked, self._values_kept = [self._chosen()], 0

    def _chosen(self) -> _Asked:
        """The highest point first, and those that were rejected last."""
        points, log_densities, ranks = map(np.concatenate, zip(*self._asked, strict=True))
        highest = points[(top := log_densities.argmax())]
        free = np.isin(highest, np.concatenate([x.ravel() for x in self.constrain(highest[None]).values()]))
        with np.errstate(invalid="ignore"):
            meaningful = (np.abs(points - highest) < np.where(free, np.inf, FARTHEST_CONSTRAINED)).all(axis=1)
        order = np.lexsort([ranks, np.arange(len(points)) != top])
        order = order[meaningful[order]]
        accepted = np.isfinite(log_densities[order])
        rejected = order[~accepted]
        # A false rejection that matters is nearer than the overflows are.
        rejected = rejected[np.argsort(np.abs(points[rejected] - highest).max(axis=1), kind="stable")]
        spread = np.unique(len(rejected) * np.arange(MOST_REJECTED) // MOST_REJECTED)[: len(rejected)]
        rows = np.concatenate([order[accepted][: self._most], rejected[spread]])
        return _Asked(points[rows], log_densities[rows], ranks[rows])

    def difference(self) -> str | None:
        """How stanli's answers so far differ from CmdStan's, if they do."""
        if not self._asked:
            return None
        with self._keeping:
            points, given, _ = self._chosen()
        draws = np.reshape(self._draws, (-1, self.dim))
        try:
            log_densities, gradients = self._compiled.gradient(np.vstack([draws, points]))
            right = log_densities[len(draws) :]
            if len(draws):
                rows, change = np.arange(len(draws)), None
            else:  # Points of a search may lie on a kink, where gradients need not agree.
                rows, change = np.flatnonzero(given > given.max(initial=-np.inf) - TYPICAL_DEPTH - self.dim), _unchanged
            typical = np.vstack([draws, points])[rows]
            compiled = _Evaluated(self._compiled, typical, log_densities[rows], gradients[rows])
            at_draws = density_difference(compiled, self, typical, change) if len(rows) else None
            return at_draws or _far_difference(given, right) or self._compiled.bounds_difference(self)
        except (InputError, UnsupportedError, ProgramError) as error:
            return self.failure or f"only CmdStan gave an error ({str(error).rstrip('.')})"


class StrictStandIn(StandIn, StrictDensity):
    """For work in which no chain of CmdStan's would meet an index out of range, and stop at it."""


def _unchanged(points: Array) -> tuple[Array, Array]:
    return points, np.zeros(len(points))


class _Evaluated:
    """A density that need not be asked again about these points."""

    def __init__(self, density: LogProb, points: Array, log_densities: Array, gradients: Array) -> None:
        self.density, self.dim, self.points, self.answer = density, density.dim, points, (log_densities, gradients)

    def gradient(self, points: Array) -> tuple[Array, Array]:
        return self.answer if np.array_equal(points, self.points) else self.density.gradient(points)


def _far_difference(given: Array, right: Array) -> str | None:
    """Compare how far each point lies below the first, which is the highest."""
    kept = np.isfinite(given)
    if disputed := int((kept != np.isfinite(right)).sum()):
        return f"only one of them rejects {disputed} of {len(given)} points of the search"
    depths, right_depths = given[kept][:1] - given[kept], right[kept][:1] - right[kept]
    errors = np.abs(depths - right_depths)
    if (wrong := errors > TOLERANCE + SHARE_OF_DEPTH * np.abs(depths)).any():
        return f"their log densities are {errors[wrong].min():.3g} or more apart at {wrong.sum()} points of the search"
    return None
