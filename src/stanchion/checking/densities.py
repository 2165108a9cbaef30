"""The densities that a check works on, and their comparison point by point."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.density import Density
from stanchion.core.errors import InputError, UnsupportedError, listing
from stanchion.core.monitor import Monitor
from stanchion.core.run import Run
from stanchion.core.settings import MetropolisSettings
from stanchion.data.labels import Labels
from stanchion.data.problem import Problem
from stanchion.diagnostics.convergence import Columns
from stanchion.engines.cost import gradient_cost
from stanchion.engines.protocol import StanDensity
from stanchion.engines.selection import jacobian_density
from stanchion.nuts.modes.starts import reach_of
from stanchion.samplers.user_functions import CheckedFunction, PythonDensity, Target
from stanchion.samplers.variables import Variables

# Guesses at one evaluation, in microseconds.
PYTHON_COST, VECTORIZED_COST, JACOBIAN_COST = 10.0, 2.0, 3.0
COMPARED_POINTS, MOST_MODES = 24, 16
# In nats. It is far above the noise of an ODE solver, and changes no probability by more than 2%.
TOLERANCE = 0.02
RELATIVE_TOLERANCE = 1e-10
MOST_PROBES = 200
# On a log or logit scale: where rounding onto a bound may begin, and where it is certain.
FAR, FARTHEST = 15.0, 1e3


class ReferenceDensity(NamedTuple):
    """A density, with the `cost` of one evaluation and the `magnitudes` at which modes might lie."""

    density: Density
    cost: float
    magnitudes: Sequence[float]
    unconstrain: Callable[[Mapping[str, Any]], Array]

    @classmethod
    def of_program(cls, problem: Problem, density: StanDensity) -> Self:
        cost = gradient_cost(problem.program, problem.data)
        return cls(density, cost, reach_of(problem).magnitudes, density.unconstrain)

    @classmethod
    def of_function(cls, target: Target) -> Self:
        density, cost = PythonDensity(target), VECTORIZED_COST if target.vectorized else PYTHON_COST
        return cls(density, cost, [np.abs(density.starts).max()], density.unconstrain)

    @classmethod
    def handwritten(cls, problem: Problem, own: Target, monitor: Monitor) -> Self:
        jacobian, cost = jacobian_density(problem, monitor), VECTORIZED_COST if own.vectorized else PYTHON_COST
        return cls(Handwritten(own, jacobian), JACOBIAN_COST + cost, reach_of(problem).magnitudes, jacobian.unconstrain)

    def spread_points(self, run: Run) -> Array:
        """Draws from all over a fit."""
        rows = np.linspace(0, run.chains * run.length - 1, COMPARED_POINTS).astype(int)
        return self._points(run, np.union1d(rows, _mode_rows(run)))

    def mode_points(self, run: Run) -> Array:
        """A draw from each of a fit's modes, so that no method disagrees by missing what the fit has found."""
        return self._points(run, _mode_rows(run))

    def _points(self, run: Run, rows: Array) -> Array:
        """These rows of the pooled draws on the density's scale, without any that has been rounded onto a bound."""
        points = []
        for row in rows:
            with suppress(InputError):
                points.append(self.unconstrain({n: x[divmod(row, run.length)] for n, x in run.parameter_draws.items()}))
        table = np.reshape(points, (len(points), self.density.dim))
        return table[np.isfinite(table).all(axis=1)]


def _mode_rows(run: Run) -> Array:
    if "mode" in run.stats:
        return np.unique(run.stats["mode"], return_index=True)[1][:MOST_MODES]
    rows = [run.chains * run.length - 1]
    if isinstance(run.settings, MetropolisSettings) and (peaks := min(run.settings.peaks, MOST_MODES)) > 1:
        draws = Columns(run.parameter_draws).pooled
        draws = draws / np.maximum(draws.std(axis=0), np.finfo(float).tiny)
        distance = np.full(len(draws), np.inf)
        while len(rows) < peaks:  # Each is the draw farthest from those before.
            distance = np.minimum(distance, np.linalg.norm(draws - draws[rows[-1]], axis=1))
            rows.append(int(distance.argmax()))
    return np.array(rows)


class Handwritten:
    """The user's log density of the declared parameters, on the unconstrained scale of a program's `jacobian`."""

    def __init__(self, own: Target, jacobian: Density) -> None:
        self._variables = Variables(own.init)
        self._function = CheckedFunction(own, self._variables)
        self._jacobian, self.dim, self.constrain = jacobian, jacobian.dim, jacobian.constrain
        probes = self._packed(np.outer([-FARTHEST, FARTHEST, 0.3, 0.7], np.linspace(1, 2, self.dim)))
        # The zeros of a Cholesky factor, and its like, are always there.
        self._edges = np.where(probes[2] != probes[3], [*probes[:2], 0 * probes[2]], np.nan)

    def _packed(self, points: Array) -> Array:
        values = {name: x for name, x in self.constrain(points).items() if name in self._variables.shapes}
        return self._variables.pack(values, len(points), "The program")

    def log_density(self, points: Array) -> Array:
        log_densities, packed = self._jacobian.log_density(points), self._packed(points)
        # Far out, a parameter rounds onto its bound or overflows, and the user's formula need not cope.
        rounded = (np.abs(points).max(axis=1) > FAR) & (packed == self._edges[:, None]).any(axis=(0, 2))
        inside = np.isfinite(log_densities) & np.isfinite(packed).all(axis=1) & ~rounded
        log_densities[~inside] = -np.inf
        if inside.any():
            with np.errstate(all="ignore"):
                log_densities[inside] += self._function(packed[inside])
        return log_densities


def compare_densities(pair: Mapping[str, Density], points: Array, labels: Labels) -> tuple[bool, str, list[str]]:
    """Whether two log densities differ by a constant alone, a sentence that says so, and the elements at fault."""
    (first_name, first), (second_name, second) = pair.items()
    if len(points) < 2:
        raise UnsupportedError("The fit has too few draws inside its bounds at which to compare densities.")

    def gaps(points: Array) -> tuple[Array, float]:
        both = np.array([first.log_density(points), second.log_density(points)])
        with np.errstate(invalid="ignore"):  # A point that both reject gives NaN, and tells nothing.
            gap = both[0] - both[1]
        return gap, TOLERANCE + RELATIVE_TOLERANCE * np.abs(both[np.isfinite(both)]).max(initial=0)

    gap, tolerance = gaps(points)
    points, gap = points[~np.isnan(gap)], gap[~np.isnan(gap)]
    if len(points) < 2:
        raise UnsupportedError("Both densities are zero at the fit's draws.")
    subject = f"The log densities of {first_name} and {second_name}"
    if np.isfinite(gap).all() and np.ptp(gap) <= tolerance:
        return True, f"{subject} agree, up to a constant, at {len(points)} draws.", []
    # Walking between the two points that differ most, one coordinate at a time, shows which ones matter.
    start, end = points[gap.argmin()], points[gap.argmax()]
    ends = np.unique(np.linspace(0, first.dim, min(first.dim, MOST_PROBES) + 1).astype(int))
    path = np.where(np.arange(first.dim) < ends[:, None], end, start)
    with np.errstate(invalid="ignore"):
        jumps = np.nan_to_num(np.abs(np.diff(gaps(path)[0])), posinf=1e300)
    columns = Columns({name: x[None] for name, x in first.constrain(path).items()}, labels.element_names)
    steps = [step for step in np.argsort(-jumps) if jumps[step] > 1e-3 * jumps.max()]
    moved = np.diff(columns.pooled, axis=0) != 0
    suspects = list(dict.fromkeys(columns.names[k] for step in steps for k in np.flatnonzero(moved[step])))
    how = (
        f"differ by more than a constant: by {np.ptp(gap):.2g} across {len(points)} draws"
        if np.isfinite(gap).all()
        else f"differ: one is zero at {np.isinf(gap).sum()} of {len(points)} draws, where the other is not"
    )
    cause = f" The difference depends on {listing(suspects)}." if suspects else ""
    return False, f"{subject} {how}.{cause}", suspects
