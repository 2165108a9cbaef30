"""The posterior by quadrature: its evidence, marginals and expectations, each with an error estimate."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stanchion.core.arguments import numbers, whole_number
from stanchion.core.arrays import Array, element_names
from stanchion.core.budget import Budget
from stanchion.core.density import Density
from stanchion.core.errors import ComputationError, InputError, unknown_name
from stanchion.exact.quadrature.cdf import Table, tabulate
from stanchion.exact.quadrature.domain import CountedDensity, axes_of, columns, fence_of, out_of_range
from stanchion.exact.quadrature.marginal import QuadratureMarginal
from stanchion.exact.quadrature.modes import find_modes
from stanchion.exact.quadrature.peaks import FARTHEST
from stanchion.exact.quadrature.rule import Rule
from stanchion.exact.quadrature.sweeps import WORST_ERROR, DivergentError, Plane, sweep_line

if TYPE_CHECKING:
    import pandas as pd

type Function = Callable[[dict[str, Array]], ArrayLike]

_SWEEPS = 5
_TAILS = 10.0 ** -np.arange(1, 11, 0.5)
_AVERAGE_TOLERANCE = {1: 1e-7, 2: 3e-4}  # Relative to the function's own spread, by dimension.
_ROUNDING = 1e-13
_OVERFLOWING = 1e250


class QuadratureEstimate(NamedTuple):
    """A number, and an estimate of its absolute error that is usually far too large."""

    value: float
    error: float


def quadrature(
    density: Density,
    *,
    hints: ArrayLike = (),
    magnitudes: ArrayLike = (),
    max_evaluations: int = 3_000_000,
    budget: Budget | None = None,
) -> "Quadrature":
    """Integrate a density of one or two parameters, searching for its modes.

    `hints` are unconstrained points, (n, dim), near which to look. `magnitudes` are sizes, such as those
    of the data, that widen the close search beyond 1e3. Raises ComputationError if the density looks
    improper or the integral does not converge.

    `max_evaluations` limits the integral, and again each expectation that needs one of its own. All of
    them, however late, are also charged to `budget`, and raise OutOfTimeError once its deadline has passed.
    """
    if density.dim not in (1, 2):
        raise InputError(f"Quadrature needs one or two parameters, and this density has {density.dim}.")
    points = numbers("hints", hints, most_dims=2)
    if points.size and points.shape[-1:] != (density.dim,) and (density.dim == 2 or points.ndim == 2):
        raise InputError(f"hints must have shape (n, {density.dim}), not {points.shape}.")
    if np.abs(points).max(initial=0) >= FARTHEST:
        raise InputError(f"hints must be under {FARTHEST:g} in size.")
    with np.errstate(all="ignore"):
        return Quadrature(
            density,
            np.unique(points.reshape(-1, density.dim), axis=0),
            np.abs(numbers("magnitudes", magnitudes)).reshape(-1),
            whole_number("max_evaluations", max_evaluations, 1),
            budget or Budget(),
        )


class Quadrature:
    """A converged integral, made by `quadrature`. It keeps the density, for expectations and marginals."""

    def __init__(self, density: Density, hints: Array, magnitudes: Array, max_evaluations: int, budget: Budget) -> None:
        self._density, self._hints, self._most, self._budget = density, hints, max_evaluations, budget
        self._axes = axes_of(density, magnitudes)
        counted = CountedDensity(density.log_density, budget, max_evaluations, np.full(density.dim, np.inf))
        self._fence = fence_of(counted, self._axes)
        counted.fence = self._fence
        if density.dim == 1:
            self._rules = [sweep_line(counted, self._axes[0], hints)]
        else:
            self._modes = find_modes(counted, self._axes, hints)
            self._plane = Plane(counted, self._axes, self._modes, hints)
            self._rules = _agreeing_sweeps(self._plane)
        # A sweep can miss mass, but cannot invent it.
        self._rule = max(self._rules, key=lambda rule: rule.log_mass - rule.error)
        self._error = max(rule.error + abs(rule.log_mass - self._rule.log_mass) for rule in self._rules)
        self._error += self._lost_mass(self._rule)
        self.log_evidence = QuadratureEstimate(float(self._rule.log_mass), float(self._error))
        self.evaluations = counted.evaluations

    def __repr__(self) -> str:
        value, error = self.log_evidence
        return f"<Quadrature of {', '.join(self.marginals)}: log evidence {value:.8g} ± {error:.1g}>"

    @cached_property
    def _at_nodes(self) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            return self._density.constrain(self._rule.points)

    @cached_property
    def marginals(self) -> dict[str, Any]:
        """Each parameter's marginal; for a container, an array of them."""
        found, column = {}, 0
        for name, values in self._density.constrain(self._rule.typical[:1]).items():
            shape = np.shape(values)[1:]
            parts = np.empty(shape, dtype=object)
            for index, label in zip(np.ndindex(shape), element_names(name, shape), strict=True):
                moment = partial(self._moment, name, index)
                parts[index] = QuadratureMarginal(label, partial(self._table, column), moment)
                column += 1
            found[name] = parts[()]
        return found

    def marginal(self, name: str) -> Any:
        """The marginal of a parameter or an element, as in "sigma" or "beta[2]"."""
        known = self.marginals | self._scalars
        if name not in known:
            raise unknown_name("parameter", name, known)
        return known[name]

    @property
    def _scalars(self) -> dict[str, QuadratureMarginal]:
        return {part.name: part for whole in self.marginals.values() for part in np.ravel(whole)}

    def summary(self, probability: float = 0.95) -> "pd.DataFrame":
        """A row for each scalar that varies: mean, sd, equal-tailed interval, their errors, and notes."""
        import pandas as pd

        values = columns(self._density, self._rule.typical)
        names = ["mean", "sd", "lower", "upper", "mean_error", "sd_error", "cdf_error", "note"]
        rows = {}
        for (name, marginal), column in zip(self._scalars.items(), values.T, strict=True):
            if np.ptp(column) > 8 * np.spacing(np.abs(column).max()):
                estimates = marginal.mean(), marginal.std(), *marginal.interval(probability)
                errors = marginal.mean_error, marginal.std_error, marginal.cdf_error
                rows[name] = *estimates, *errors, " ".join(marginal.notes)
        return pd.DataFrame.from_dict(rows, orient="index", columns=names)

    def expect(self, function: Function) -> QuadratureEstimate:
        """The posterior mean of `function`, which maps named parameters, each (n, *shape), to n numbers.

        Raises ComputationError if it does not exist or does not converge.
        """
        with np.errstate(all="ignore"):
            rule, values = self._rule, _values(function, self._at_nodes, len(self._rule.points))
            finite = np.isfinite(values)
            if rule.weights[np.isnan(values)].sum() > 1e-9:
                raise InputError("The function returned NaN where the posterior has mass.")
            # A typical value is taken out first, so that errors are relative to the spread, not the size.
            centre = float(np.quantile(np.nan_to_num(values), 0.5, weights=rule.weights, method="inverted_cdf"))
            offsets = np.where(finite, values - centre, 0)
            spread = rule.weights @ np.abs(offsets)
            value, error = rule.average(offsets)
            tolerance = max(_AVERAGE_TOLERANCE[self._density.dim], 10 * self._error)
            if not error <= tolerance * spread or np.isinf(values).any():
                typical = np.quantile(np.abs(offsets), 0.75, weights=rule.weights, method="inverted_cdf")
                value, error = self._expect_afresh(function, centre, float(typical or spread or 1))
        return QuadratureEstimate(centre + value, float(error + self._error * spread + np.spacing(abs(centre))))

    def _expect_afresh(self, function: Function, centre: float, spread: float) -> tuple[float, float]:
        """Integrate again, for a function with steps, or one that moves weight into the tails."""

        def offsets_and_tilts(points: Array) -> tuple[Array, Array]:
            offsets = _values(function, self._density.constrain(points), len(points)) - centre
            # Positive, as smooth as the function, and as large.
            return offsets, np.hypot(offsets, spread) + offsets / 2

        def tilted(points: Array) -> Array:
            log_densities = np.array(self._density.log_density(points), dtype=float)
            if (held := np.isfinite(log_densities)).any():
                log_densities[held] += np.log(offsets_and_tilts(points[held])[1])
            return log_densities

        counted = CountedDensity(tilted, self._budget, self._most, self._fence)
        try:
            if self._density.dim == 1:
                rule = sweep_line(counted, self._axes[0], np.r_[self._hints.ravel(), self._rule.outer.centre])
            else:
                modes = replace(self._modes, log_densities=counted(self._modes.points))
                rule = Plane(counted, self._axes, modes, self._plane.crests).sweep(self._rule.axis)
            lost = self._lost_mass(rule)
            offsets, tilts = offsets_and_tilts(rule.points)
            if rule.weights[~(tilts < _OVERFLOWING)].sum() > 1e-6:
                raise DivergentError
        except DivergentError:
            raise ComputationError(
                "The expectation does not exist, or lies too far out in the tails to reach."
            ) from None
        except ComputationError as reason:
            raise ComputationError("The expectation did not converge, and may not exist.") from reason
        value, error = rule.average(np.nan_to_num(offsets / tilts))
        factor = np.exp(rule.log_mass - self._rule.log_mass)
        return float(factor * value), float(factor * (error + rule.error + lost + self._error))

    def _moment(self, name: str, index: tuple[int, ...], centre: float, power: int) -> QuadratureEstimate:
        return self.expect(lambda parameters: (np.moveaxis(parameters[name], 0, -1)[index] - centre) ** power)

    def _table(self, column: int) -> Table:
        with np.errstate(all="ignore"):
            return tabulate(lambda points: columns(self._density, points)[:, column], self._rules, self._error)

    def _lost_mass(self, rule: Rule) -> float:
        """The share of the mass so far out that floating point may have cut it off."""
        lost = _ROUNDING
        for axis in range(self._density.dim):
            order = rule.points[:, axis].argsort()
            for ranks in order, order[::-1]:
                tail = ranks[np.searchsorted(np.cumsum(rule.weights[ranks]), _TAILS)]
                points = rule.points[tail]
                beyond = out_of_range(self._density, points, axis) | (np.abs(points[:, axis]) > self._fence[axis] - 2)
                lost += 3 * _TAILS[beyond].max(initial=0)
        if lost >= WORST_ERROR / 4:
            raise DivergentError(
                "The density looks improper: its mass runs on to where a parameter overflows, rounds onto "
                "its bound or makes the density noisy. Is a prior missing, or too vague?"
            )
        return lost


def _agreeing_sweeps(plane: Plane) -> list[Rule]:
    """Sweep along each axis in turn, each starting from the crests of those before, until two agree."""
    latest = plane.sweep(0)
    for count in range(1, _SWEEPS):
        previous, latest = latest, plane.sweep(count % 2)
        difference = abs(latest.log_mass - previous.log_mass)
        if difference < 1e-5 + latest.error + previous.error:
            return [previous, latest]
    raise ComputationError(
        f"Quadrature did not converge: the two orders of integration differ by {difference:.1g} in log "
        "evidence. Give a point in each mode as a hint."
    )


def _values(function: Function, parameters: dict[str, Array], count: int) -> Array:
    values = np.asarray(function({name: np.array(value) for name, value in parameters.items()}), dtype=float)
    if values.shape != (count,):
        raise InputError(f"The function must return one number for each of {count} points, not shape {values.shape}.")
    return values
