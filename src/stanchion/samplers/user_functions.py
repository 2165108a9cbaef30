"""The log density and the proposal that a user writes in Python, checked and put in the form that kernels take."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError
from stanchion.samplers.variables import UNNAMED, Bounds, BoundsTransform, Init, Variables, real_array

type LogDensityFunction = Callable[[Any], Any]
# Called as proposal(rng, current), and as proposal_density(proposed, current).
type ProposalFunction = Callable[[Generator, Any], Any]
type ProposalDensity = Callable[[Any, Any], Any] | Literal["symmetric"]

# Mass this many nats below the best point seen, and one more for each dimension, is too small to matter.
NEGLIGIBLE = 30.0
BISECTIONS = 10
NUMERICAL_ERRORS = (ArithmeticError, ValueError)


class Target(NamedTuple):
    """A log density with its variables, as the user gave them."""

    log_density: LogDensityFunction | None
    init: Init
    vectorized: bool = False
    bounds: Bounds = None
    discrete: Collection[str] = ()


class CheckedFunction:
    """The user's log density on the user's own scale, with its results checked.

    Samplers probe far into the tails, where plain formulas overflow. A NaN, +inf or arithmetic error is
    taken as zero density only if the way to it from the best point passes through negligible density.
    Otherwise it could hide mass, and is an error.
    """

    def __init__(self, target: Target, variables: Variables) -> None:
        if not callable(target.log_density):
            raise InputError(f"The log density must be a function, not {target.log_density!r:.60}.")
        self.function, self.variables, self.vectorized = target.log_density, variables, target.vectorized
        self._limited = bool(variables.discrete) or bool(
            np.isfinite(np.stack([variables.lower, variables.upper])).any()
        )
        # With as many rows as columns, or only one, a sum over the wrong axis would pass.
        rows = len(variables.starts) + 1
        starts = np.resize(variables.starts, (rows + (rows == variables.dim), variables.dim))
        try:
            with np.errstate(all="ignore"):
                log_densities = self._call(starts)
        except InputError:
            raise
        except NUMERICAL_ERRORS as error:
            raise InputError(f"The log density raised {error!r} at the start.") from error
        for start, log_density in zip(starts, log_densities, strict=True):
            if log_density == -np.inf:
                raise InputError(f"The start {variables.describe(start)} is outside the support.")
            if not np.isfinite(log_density):
                raise self._undefined(start)
        self._best, self._highest = starts[log_densities.argmax()], log_densities.max()

    def __call__(self, points: Array) -> Array:
        if self._limited and not (inside := self.variables.inside(points).all(axis=1)).all():
            log_densities = np.full(len(points), -np.inf)
            if inside.any():
                log_densities[inside] = self(points[inside])
            return log_densities
        log_densities = self._guarded(points)
        top = log_densities.max()
        undefined = None
        if not top < np.inf:
            undefined = ~(log_densities < np.inf)
            log_densities[undefined] = -np.inf
            top = log_densities.max()
        if top > self._highest:
            self._best, self._highest = points[log_densities.argmax()].copy(), top
        if undefined is not None:
            self._require_negligible(points[undefined])
        return log_densities

    def _call(self, points: Array) -> Array:
        if not self.vectorized:
            return np.array([self._one(point) for point in points])
        log_densities = real_array(self.function(self.variables.argument(points)), "The log density")
        if log_densities.shape != (len(points),):
            raise InputError(
                f"The log density returned shape {log_densities.shape} for {len(points)} points, but with "
                f"vectorized=True it must return shape ({len(points)},): one value for each row."
            )
        return log_densities.astype(float)

    def _one(self, point: Array) -> float:
        log_density = self.function(self.variables.argument(point))
        if isinstance(log_density, float):
            return log_density
        log_density = real_array(log_density, "The log density")
        if log_density.size != 1:
            raise InputError(
                f"The log density returned shape {log_density.shape} for one point, but must return one number. "
                "Sum its terms, or pass vectorized=True if it takes many points at once."
            )
        return float(log_density.item())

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
            for name in self.variables.whole:
                middle[:, self.variables.columns[name]] = np.rint(middle[:, self.variables.columns[name]])
            log_densities = self._guarded(middle)
            defined = (log_densities < np.inf)[:, None]
            unsettled = ~(log_densities < self._highest - NEGLIGIBLE - self.variables.dim)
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
            f"The log density {what} at {self.variables.describe(point)}. Declare the support with bounds=, "
            "or return -inf outside it."
        )
        problem.__cause__ = cause
        return problem


class PythonDensity:
    """A `Density` from a function of an array, or of a dict if `init` is one.

    Bounds are transformed away, with their Jacobian. With `transform=False` the points stay on the user's
    scale and those out of bounds are rejected, which a proposal on that scale needs.
    """

    def __init__(self, target: Target, transform: bool = True) -> None:
        self.target = target
        self.variables = variables = Variables(target.init, target.bounds, target.discrete)
        if variables.discrete and transform:
            raise InputError("Discrete variables need a proposal of your own, or st.gibbs.")
        self.dim = variables.dim
        self._function = CheckedFunction(target, variables)
        self._transform = BoundsTransform(variables.lower, variables.upper)
        self._transformed = transform and self._transform.bounded
        self.starts = self._transform.unconstrain(variables.starts) if self._transformed else variables.starts

    def log_density(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            if not self._transformed:
                return self._function(points)
            bounded, log_jacobian = self._transform.constrain(points)
            log_densities = self._function(bounded)
            return np.where(log_densities > -np.inf, log_densities + log_jacobian, log_densities)

    def unconstrain(self, values: Mapping[str, Any]) -> Array:
        point = self.variables.pack(values, None, "A point")
        with np.errstate(all="ignore"):
            return self._transform.unconstrain(point[None])[0] if self._transformed else point

    def constrain(self, points: Array) -> dict[str, Array]:
        with np.errstate(over="ignore"):
            return self.variables.unpack(self._transform.constrain(points)[0] if self._transformed else points)


class OwnProposal:
    """The user's proposal and its log density, as a `Proposer` that works out the Hastings term."""

    def __init__(
        self, draw: ProposalFunction, density: ProposalDensity | None, variables: Variables, vectorized: bool
    ) -> None:
        if not callable(density) and density != "symmetric":
            raise InputError(
                "A proposal of your own needs proposal_density: a function (proposed, current) that returns "
                'log q(proposed | current), or "symmetric".'
            )
        self.draw, self.density, self.variables, self.vectorized = draw, density, variables, vectorized

    def __call__(self, rng: Generator, points: Array) -> tuple[Array, Array | float]:
        if self.vectorized:
            proposed = self._propose(rng, points, len(points))
        else:
            proposed = np.array([self._propose(rng, point, None) for point in points])
        if np.isnan(proposed).any():
            start = self.variables.describe(points[np.isnan(proposed).any(axis=1).argmax()])
            raise InputError(f"The proposal returned NaN from {start}.")
        if not callable(self.density):
            return proposed, 0.0
        # A point out of bounds is rejected anyway, and the proposal need not be defined there.
        inside = self.variables.inside(proposed).all(axis=1)
        tried = np.where(inside[:, None], proposed, points)
        forward, backward = self._log_q(self.density, tried, points), self._log_q(self.density, points, tried)
        wrong = inside & ~(np.isfinite(forward) & (backward < np.inf))
        if wrong.any():
            row = wrong.argmax()
            raise InputError(
                f"The proposal moved from {self.variables.describe(points[row])} to "
                f"{self.variables.describe(tried[row])}, but proposal_density is {forward[row]:g} for that move "
                f"and {backward[row]:g} for the way back."
            )
        return proposed, np.where(inside, backward - forward, 0)

    def _propose(self, rng: Generator, points: Array, count: int | None) -> Array:
        value = self.draw(rng, self.variables.argument(points))
        return self.variables.pack(value if self.variables.named else {UNNAMED: value}, count, "The proposal")

    def _log_q(self, density: Callable[[Any, Any], Any], to: Array, start: Array) -> Array:
        given = self.variables.argument
        if self.vectorized:
            log_q = real_array(density(given(to), given(start)), "proposal_density")
        else:
            rows = [density(given(y), given(x)) for y, x in zip(to, start, strict=True)]
            log_q = real_array(rows, "proposal_density")
        if log_q.size != len(to):
            raise InputError(f"proposal_density must return one number for each point, not {log_q.size / len(to):g}.")
        return log_q.ravel()
