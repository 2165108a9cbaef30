"""A log density written in Python, as a `Density`."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError
from stanchion.samplers.layout import Bounds, Init, Layout, Transform, numbers

type LogDensityFunction = Callable[[Any], Any]

# Mass this many nats below the best point seen, and one more for each dimension, is too small to matter.
NEGLIGIBLE = 30.0
BISECTIONS = 10
NUMERICAL_ERRORS = (ArithmeticError, ValueError)


class Target(NamedTuple):
    """A log density with its variables, as the user gave them."""

    log_density: LogDensityFunction | None
    init: Init
    vectorized: bool
    bounds: Bounds


class CheckedFunction:
    """The user's log density on the user's own scale, with its results checked.

    Samplers probe far into the tails, where plain formulas overflow. A NaN, +inf or arithmetic error is
    taken as zero density only if the way to it from the best point passes through negligible density.
    Otherwise it could hide mass, and is an error.
    """

    def __init__(self, function: LogDensityFunction, layout: Layout, vectorized: bool) -> None:
        if not callable(function):
            raise InputError(f"The log density must be a function, not {function!r:.60}.")
        self.function, self.layout, self.vectorized = function, layout, vectorized
        self._limited = bool(layout.discrete) or bool(np.isfinite(np.stack([layout.lower, layout.upper])).any())
        # With as many rows as columns, or only one, a sum over the wrong axis would pass.
        rows = len(layout.starts) + 1
        starts = np.resize(layout.starts, (rows + (rows == layout.dim), layout.dim))
        try:
            with np.errstate(all="ignore"):
                lp = self._call(starts)
        except InputError:
            raise
        except NUMERICAL_ERRORS as error:
            raise InputError(f"The log density raised {error!r} at the start.") from error
        for start, height in zip(starts, lp, strict=True):
            if height == -np.inf:
                raise InputError(f"The start {layout.describe(start)} is outside the support.")
            if not np.isfinite(height):
                raise self._undefined(start)
        self._best, self._best_lp = starts[lp.argmax()], lp.max()

    def __call__(self, points: Array) -> Array:
        if self._limited and not (inside := self.layout.inside(points).all(axis=1)).all():
            lp = np.full(len(points), -np.inf)
            if inside.any():
                lp[inside] = self(points[inside])
            return lp
        lp = self._guarded(points)
        top = lp.max()
        undefined = None
        if not top < np.inf:
            undefined = ~(lp < np.inf)
            lp[undefined] = -np.inf
            top = lp.max()
        if top > self._best_lp:
            self._best, self._best_lp = points[lp.argmax()].copy(), top
        if undefined is not None:
            self._require_negligible(points[undefined])
        return lp

    def _call(self, points: Array) -> Array:
        if not self.vectorized:
            return np.array([self._one(point) for point in points])
        lp = numbers(self.function(self.layout.argument(points)), "The log density")
        if lp.shape != (len(points),):
            raise InputError(
                f"The log density returned shape {lp.shape} for {len(points)} points, but with "
                f"vectorized=True it must return shape ({len(points)},): one value for each row."
            )
        return lp.astype(float)

    def _one(self, point: Array) -> float:
        lp = self.function(self.layout.argument(point))
        if isinstance(lp, float):
            return lp
        lp = numbers(lp, "The log density")
        if lp.size != 1:
            raise InputError(
                f"The log density returned shape {lp.shape} for one point, but must return one number. "
                "Sum its terms, or pass vectorized=True if it takes many points at once."
            )
        return float(lp.item())

    def _guarded(self, points: Array) -> Array:
        """As `_call`, with NaN at each point that raises a numerical error."""
        try:
            return self._call(points)
        except InputError:
            raise
        except NUMERICAL_ERRORS:
            if len(points) == 1:
                return np.full(1, np.nan)
        parts = np.array_split(points, 2 if self.vectorized else len(points))
        return np.concatenate([self._guarded(part) for part in parts])

    def _require_negligible(self, undefined: Array) -> None:
        near, far = np.broadcast_to(self._best, undefined.shape), undefined
        for _ in range(BISECTIONS):
            # Halfway on a scale that is logarithmic far out, since an overflow may be 1e100 away.
            distance = np.abs(far - near).max(axis=1, keepdims=True)
            middle = near + (far - near) / np.maximum(2, np.sqrt(distance))
            for name in self.layout.whole:
                middle[:, self.layout.columns[name]] = np.rint(middle[:, self.layout.columns[name]])
            lp = self._guarded(middle)
            defined = (lp < np.inf)[:, None]
            unsettled = ~(lp < self._best_lp - NEGLIGIBLE - self.layout.dim)
            near, far = np.where(defined, middle, near)[unsettled], np.where(defined, far, middle)[unsettled]
            if not len(far):
                return
        raise self._undefined(far[0])

    def _undefined(self, point: Array) -> InputError:
        cause = None
        try:
            what = "is +inf" if self._call(point[None])[0] == np.inf else "is NaN"
        except NUMERICAL_ERRORS as error:
            what, cause = f"raised {error!r}", error
        problem = InputError(
            f"The log density {what} at {self.layout.describe(point)}. Declare the support with bounds=, "
            "or return -inf outside it."
        )
        problem.__cause__ = cause
        return problem


class PythonDensity:
    """A `Density` from a function of an array, or of a dict if `init` is one.

    Bounds are transformed away, with their Jacobian. With `transform=False` the points stay on the user's
    scale and those out of bounds are rejected, which a proposal on that scale needs.
    """

    def __init__(
        self,
        log_density: LogDensityFunction,
        init: Init,
        *,
        vectorized: bool = False,
        bounds: Bounds = None,
        discrete: Collection[str] = (),
        transform: bool = True,
    ) -> None:
        self.layout = layout = Layout(init, bounds, discrete)
        if layout.discrete and transform:
            raise InputError("Discrete variables need a proposal of your own, or st.gibbs.")
        self.dim = layout.dim
        self._function = CheckedFunction(log_density, layout, vectorized)
        self._transform = Transform(layout.lower, layout.upper)
        self._transformed = transform and self._transform.bounded
        self.starts = self._transform.unconstrain(layout.starts) if self._transformed else layout.starts

    def log_density(self, points: Array) -> Array:
        if not len(points):
            return np.empty(0)
        with np.errstate(all="ignore"):
            if not self._transformed:
                return self._function(points)
            bounded, log_jacobian = self._transform.constrain(points)
            lp = self._function(bounded)
            return np.where(lp > -np.inf, lp + log_jacobian, lp)

    def unconstrain(self, values: Mapping[str, Any]) -> Array:
        point = self.layout.pack(values, None, "A point")
        with np.errstate(all="ignore"):
            return self._transform.unconstrain(point[None])[0] if self._transformed else point

    def constrain(self, points: Array) -> dict[str, Array]:
        with np.errstate(over="ignore"):
            return self.layout.unpack(self._transform.constrain(points)[0] if self._transformed else points)
