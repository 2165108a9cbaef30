"""The distributions that scipy lacks, with the methods of its frozen ones."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from stanchion.core.arrays import Array


class Marginal(Protocol):
    """One continuous scalar. A moment that does not exist is NaN or infinite, as in scipy."""

    def mean(self) -> float: ...

    def std(self) -> float: ...

    def pdf(self, x: ArrayLike, /) -> Any: ...

    def cdf(self, x: ArrayLike, /) -> Any: ...

    def ppf(self, q: ArrayLike, /) -> Any: ...


def quantiles(cdf: Callable[[Array], Array], q: ArrayLike, low: ArrayLike, high: ArrayLike) -> Any:
    """The least x in [low, high] with cdf(x) >= q; NaN where q is not a probability.

    Bisection runs over the floats in their order, so 64 steps are exact at every scale, and for counts.
    """

    def reflect(bits: Array) -> Array:
        return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)

    q, low, high = (np.array(part, dtype=float) for part in np.broadcast_arrays(q, low, high))
    shape = q.shape
    left, right = (reflect(end.reshape(-1).view(np.int64)) for end in (low, high))
    while (left < right).any():
        middle = (left >> 1) + (right >> 1) + (left & right & 1)
        reached = np.reshape((cdf(reflect(middle).view(float).reshape(shape)) >= q) & (q < 1), -1)
        left, right = np.where(reached, left, np.minimum(middle + 1, right)), np.where(reached, middle, right)
    return np.where((q >= 0) & (q <= 1), reflect(right).view(float).reshape(shape), np.nan)[()]


class _RootInverseGamma(type(stats.gengamma)):  # type: ignore[misc]
    def _munp(self, n: int, a: Array, c: Array) -> Array:
        # scipy's formula gives finite numbers for moments that do not exist.
        return np.where(a + n / c > 0, special.poch(a, n / c), np.inf)


_root_inverse_gamma = _RootInverseGamma(a=0.0, name="root_inverse_gamma")


def sd_distribution(variance_shape: float, variance_scale: float) -> Any:
    """The distribution of an sd whose square is inverse-gamma."""
    return _root_inverse_gamma(variance_shape, -2, scale=np.sqrt(variance_scale))


class MixtureDistribution:
    """A weighted sum of frozen distributions, continuous or discrete."""

    def __init__(self, components: Sequence[Any], weights: Array) -> None:
        self.components = [part for part, weight in zip(components, weights, strict=True) if weight > 0]
        self.weights = weights[weights > 0]

    def _each(self, method: str, *arguments: Any) -> Array:
        return np.stack([getattr(part, method)(*arguments) for part in self.components], axis=-1)

    def pdf(self, *x: ArrayLike) -> Any:
        return self._each("pdf", *x) @ self.weights

    def pmf(self, k: ArrayLike) -> Any:
        return self._each("pmf", k) @ self.weights

    def logpdf(self, *x: ArrayLike) -> Any:
        return special.logsumexp(self._each("logpdf", *x), b=self.weights, axis=-1)

    def logpmf(self, k: ArrayLike) -> Any:
        return special.logsumexp(self._each("logpmf", k), b=self.weights, axis=-1)

    def cdf(self, x: ArrayLike) -> Any:
        return np.minimum(self._each("cdf", x) @ self.weights, 1)

    def sf(self, x: ArrayLike) -> Any:
        return np.minimum(self._each("sf", x) @ self.weights, 1)

    def ppf(self, q: ArrayLike) -> Any:
        ends = self._each("ppf", np.clip(np.nan_to_num(q), 0, 1))
        return quantiles(self.cdf, q, ends.min(axis=-1), ends.max(axis=-1))

    def median(self) -> Any:
        return self.ppf(0.5)

    def interval(self, confidence: float) -> tuple[Any, Any]:
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)

    def mean(self) -> Any:
        return self._each("mean") @ self.weights

    def var(self) -> Any:
        with np.errstate(invalid="ignore"):
            offsets = self._each("mean") - np.expand_dims(self.mean(), -1)
        return (self._each("var") + offsets**2) @ self.weights

    def std(self) -> Any:
        return np.sqrt(self.var())

    def rvs(self, size: int | tuple[int, ...] = (), random_state: Any = None) -> Any:
        # As in scipy, this may be a generator or any seed of numpy's, which `core.streams` would refuse.
        rng = np.random.default_rng(random_state)
        draws = np.array([part.rvs(size=size, random_state=rng) for part in self.components])
        chosen = rng.choice(len(draws), size=size, p=self.weights)
        # A joint draw keeps its component: scipy stacks (mean, variance) first, and vectors last.
        if type(self.components[0]).__name__.startswith("normal_inverse_gamma"):
            return tuple(np.take_along_axis(part, chosen[None], 0)[0] for part in draws.swapaxes(0, 1))
        index = chosen.reshape(1, *chosen.shape, *[1] * (draws.ndim - 1 - chosen.ndim))
        return np.take_along_axis(draws, index, 0)[0]
