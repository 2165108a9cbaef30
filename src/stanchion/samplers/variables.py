"""Named variables laid end to end in one vector, and the maps that remove their bounds.

A value above a is a + exp(u), one below b is b - exp(u), and one between is a + (b - a) / (1 + exp(-u)).
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from stanchion.core.arrays import Array, element_names
from stanchion.core.errors import InputError, listing, require_known

# A number, an array, a mapping of names to those, or a list of such mappings with one for each chain.
type Init = Any
# (lower, upper) for an array, or a mapping of names to such pairs. None is no bound.
type Bounds = Mapping[str, Sequence[Any]] | Sequence[Any] | None
type Values = dict[str, Any]

UNNAMED = "x"


def real_array(value: object, what: str) -> Array:
    """Return `value` as an array of real numbers, or refuse it."""
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O" and not any(item is None for item in array.flat):
            array = array.astype(float)
    except (TypeError, ValueError):
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be a number or an array of numbers, not {value!r:.60}.")
    return array


class Variables:
    """The shapes, bounds and starting points that `init`, `bounds` and `discrete` describe."""

    def __init__(self, init: Init, bounds: Bounds = None, discrete: Collection[str] = ()) -> None:
        several = isinstance(init, list | tuple) and len(init) > 0 and isinstance(init[0], Mapping)
        self.named = several or isinstance(init, Mapping)
        sets = list(init) if several else [init if self.named else {UNNAMED: init}]
        first = {name: real_array(value, f"The initial value of {name}") for name, value in sets[0].items()}
        if not first or not all(isinstance(name, str) and value.size for name, value in first.items()):
            raise InputError("init must give at least one value for each variable, under a name that is text.")
        if not self.named and first[UNNAMED].ndim > 1:
            raise InputError(
                f"init has shape {first[UNNAMED].shape}, but must be one point of shape (dim,). "
                "Use a dict for a matrix parameter, or a list of dicts for one start in each chain."
            )
        self.shapes = {name: value.shape for name, value in first.items()}
        ends = np.cumsum([value.size for value in first.values()]).tolist()
        self.columns = {name: slice(end - first[name].size, end) for name, end in zip(first, ends, strict=True)}
        self.dim = ends[-1]
        self.discrete = frozenset([discrete] if isinstance(discrete, str) else discrete)
        require_known("variable", self.discrete, self.shapes)
        # Variables that are handed out as integers.
        self.whole = set(self.discrete)
        self.integer_init = {name for name, value in first.items() if value.dtype.kind != "f"}
        self.lower, self.upper = np.full(self.dim, -np.inf), np.full(self.dim, np.inf)
        self._set_bounds(bounds)
        self.starts = np.array([self.pack(values, None, "init") for values in sets])
        self._check_starts()

    def columns_of(self, names: Iterable[str]) -> Array:
        return np.array([column for name in names for column in range(self.dim)[self.columns[name]]], dtype=int)

    def chains(self, chains: int | None, usual: int) -> int:
        """The number of chains: as asked, or else one for each of several starts, or else `usual`."""
        if len(self.starts) > 1 and chains not in (None, len(self.starts)):
            raise InputError(f"init gives {len(self.starts)} starts, but there are {chains} chains.")
        if chains is not None:
            return chains
        return len(self.starts) if len(self.starts) > 1 else usual

    def unpack(self, points: Array) -> Values:
        """Copy one (dim,) point, or (n, dim) points, into named values."""
        batch = points.shape[:-1]
        values = {}
        for name, columns in self.columns.items():
            value = points[..., columns].astype(int if name in self.whole else float)
            values[name] = value.reshape(batch + self.shapes[name])[()]
        return values

    def argument(self, points: Array) -> Any:
        """The points in the form of `init`, for the user's functions."""
        if self.named or self.whole or not self.shapes[UNNAMED]:
            values = self.unpack(points)
            return values if self.named else values[UNNAMED]
        return points.copy()

    def pack(self, values: Any, count: int | None, source: str) -> Array:
        """Join named values into one point, or into `count` points."""
        if not isinstance(values, Mapping) or values.keys() != self.shapes.keys():
            raise InputError(f"{source} must give a dict with exactly the keys {listing(self.shapes)}.")
        return np.concatenate([self.flat(name, values[name], count, source) for name in self.shapes], axis=-1)

    def flat(self, name: str, value: object, count: int | None, source: str) -> Array:
        """Check the shape of one variable's value, and flatten it."""
        batch = () if count is None else (count,)
        array = real_array(value, f"The value of {name} from {source}")
        if array.shape != batch + self.shapes[name]:
            each = "" if count is None else ", with a row for each chain"
            raise InputError(f"{source} gave {name} the shape {array.shape}, not {batch + self.shapes[name]}{each}.")
        return array.reshape(*batch, -1).astype(float)

    def inside(self, points: Array) -> Array:
        """Which elements are finite and within bounds. A discrete variable may equal its bound."""
        inside = (points > self.lower) & (points < self.upper)
        for name in self.discrete:
            columns = self.columns[name]
            part = points[..., columns]
            inside[..., columns] = (part >= self.lower[columns]) & (part <= self.upper[columns]) & (part % 1 == 0)
        return inside

    def elements(self) -> list[str]:
        return [element for name, shape in self.shapes.items() for element in element_names(name, shape)]

    def describe(self, point: Array) -> str:
        return listing(f"{name} = {value:.6g}" for name, value in zip(self.elements(), point, strict=True))

    def _set_bounds(self, bounds: Bounds) -> None:
        if bounds is None:
            return
        if not isinstance(bounds, Mapping):
            if self.named:
                raise InputError("With named variables, bounds must be a dict such as {'sd': (0, None)}.")
            bounds = {UNNAMED: bounds}
        require_known("variable", bounds, self.shapes)
        for name in bounds:
            columns, shape = self.columns[name], self.shapes[name]
            try:
                pairs: Array = np.array(bounds[name], dtype=object)
                if pairs.shape[-1:] != (2,):
                    raise ValueError
                pairs = np.broadcast_to(pairs, (*shape, 2)).reshape(-1, 2)
                pairs = np.where(np.equal(pairs, np.array(None)), [-np.inf, np.inf], pairs).astype(float)
            except (TypeError, ValueError):
                raise InputError(
                    f"The bounds of {name} must be one (lower, upper) pair, or a pair for each element."
                ) from None
            if not np.all(pairs[:, 0] < pairs[:, 1]):
                raise InputError(f"The lower bound of {name} must be less than its upper bound.")
            self.lower[columns], self.upper[columns] = pairs.T

    def _check_starts(self) -> None:
        with np.errstate(invalid="ignore"):
            outside = np.argwhere(~self.inside(self.starts))
        if outside.size:
            row, column = outside[0]
            counted = column in self.columns_of(self.discrete)
            rule = "a whole number from {:g} to {:g}" if counted else "strictly between {:g} and {:g}"
            raise InputError(
                f"The start {self.elements()[column]} = {self.starts[row, column]:g} is outside the "
                f"support: it must be {rule.format(self.lower[column], self.upper[column])}."
            )


class BoundsTransform:
    """The map from all of R^n onto a box."""

    def __init__(self, lower: Array, upper: Array) -> None:
        low, high = np.isfinite(lower), np.isfinite(upper)
        self.bounded = bool((low | high).any())
        self._half, self._both = np.flatnonzero(low ^ high), np.flatnonzero(low & high)
        self._edge, self._side = np.where(low, lower, upper)[self._half], np.where(low, 1, -1)[self._half]
        self._lower, self._upper = lower[self._both], upper[self._both]

    def constrain(self, free: Array) -> tuple[Array, Array]:
        """The bounded points, and the log Jacobian of each."""
        points, log_jacobian = free.copy(), np.zeros(len(free))
        if self._half.size:
            part = free[:, self._half]
            points[:, self._half] = self._edge + self._side * np.exp(part)
            log_jacobian += part.sum(axis=1)
        if self._both.size:
            part, width = free[:, self._both], self._upper - self._lower
            log_share = -np.logaddexp(0, np.abs(part))
            # Measured from the nearer bound, so that both ends keep full precision.
            gap = width * np.exp(log_share)
            points[:, self._both] = np.where(part > 0, self._upper - gap, self._lower + gap)
            log_jacobian += np.sum(np.log(width) + 2 * log_share + np.abs(part), axis=1)
        return points, log_jacobian

    def unconstrain(self, points: Array) -> Array:
        free = points.copy()
        free[:, self._half] = np.log(self._side * (points[:, self._half] - self._edge))
        part = points[:, self._both]
        free[:, self._both] = np.log(part - self._lower) - np.log(self._upper - part)
        return free
