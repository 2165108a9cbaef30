"""Normal data with unknown variance: a mean, or the coefficients of a linear regression.

    variance ~ InverseGamma(a, b)
    coefficients ~ Normal(m, variance P^-1)
    y ~ Normal(X coefficients, variance)

The posterior has the same form, with P + X'X and a + n/2. Data are kept as the triangular factor of
[X y], and the prior joins them as extra rows, so no sum of squares is ever formed and large offsets
cost no precision.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, special, stats

from stanchion.core.arguments import matched, number, numbers, whole_number
from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, InputError
from stanchion.exact.conjugate.family import JointFamily, plain, require_data
from stanchion.exact.distributions import sd_distribution


class _UnknownVariance(JointFamily):
    _LOCATION: ClassVar[str]

    def __init__(self, mean: Array, root: Array, variance_shape: float, variance_scale: float) -> None:
        self._vector_shape = mean.shape
        self._centre, self._root = mean.reshape(-1), root  # root' root = P
        self.variance_shape = number("prior_variance_shape", variance_shape, "positive")
        self.variance_scale = number("prior_variance_scale", variance_scale, "positive")
        self._n = 0
        self._data = np.zeros((mean.size + 1, mean.size + 1))

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {self._LOCATION} around {self._shaped(self._centre)}, variance "
            f"InverseGamma(shape={self.variance_shape:.10g}, scale={self.variance_scale:.7g})>"
        )

    def _added(self, rows: Array, n: int) -> Self:
        if not n:
            return self
        prior, data = self.prior, _triangle([self._data, rows])
        centre, root, squares = _solved(_triangle([prior._rows, data]))
        return self._updated(
            _n=self._n + n,
            _data=data,
            _centre=centre,
            _root=root,
            variance_shape=prior.variance_shape + (self._n + n) / 2,
            variance_scale=prior.variance_scale + squares / 2,
        )

    @property
    def _rows(self) -> Array:
        return np.column_stack([self._root, self._root @ self._centre])

    def _shaped(self, vector: Array) -> Any:
        return plain(vector.reshape(self._vector_shape).copy())

    def _point(self, location: Array, variance: float) -> dict[str, Any]:
        return {self._LOCATION: self._shaped(location), "sd": float(variance**0.5), "variance": float(variance)}

    def _student(self, centre: Any, relative_variance: Any) -> Any:
        scale = np.sqrt(relative_variance * self.variance_scale / self.variance_shape)
        return stats.t(2 * self.variance_shape, centre, scale)

    @property
    def marginals(self) -> dict[str, Any]:
        leverages = _leverages(self._root, np.eye(len(self._centre)))
        return {
            self._LOCATION: self._student(self._shaped(self._centre), self._shaped(leverages)),
            "sd": sd_distribution(self.variance_shape, self.variance_scale),
            "variance": stats.invgamma(self.variance_shape, scale=self.variance_scale),
        }

    @property
    def _log_normaliser(self) -> float:
        log_root = np.log(np.abs(np.diag(self._root))).sum()
        return log_root + self.variance_shape * np.log(self.variance_scale) - special.gammaln(self.variance_shape)

    @property
    def log_evidence(self) -> float:
        return float(self.prior._log_normaliser - self._log_normaliser - self._n * np.log(2 * np.pi) / 2)

    def mle(self) -> dict[str, Any]:
        require_data(self._n)
        if not self._identified:
            raise ComputationError(
                "There is no single maximum-likelihood estimate: the predictors are collinear or outnumber the rows."
            )
        location, _, squares = _solved(self._data)
        return self._point(location, squares / self._n)

    @property
    def _identified(self) -> bool:
        root = self._data[:-1, :-1]
        return bool((np.abs(np.diag(root)) > 1e-12 * np.linalg.norm(root, axis=0)).all())

    def as_prior(self) -> Self:
        return self._updated(_n=0, _data=np.zeros_like(self._data), _prior=None)

    def _likelihoods(self) -> dict[str, Any]:
        if not self._identified or self._n <= len(self._centre):
            return {}
        location, root, squares = _solved(self._data)
        if not squares:
            return {}
        scales = np.sqrt(_leverages(root, np.eye(len(root))) * squares / (self._n - 1))
        found = {
            self._LOCATION: stats.t(self._n - 1, self._shaped(location), self._shaped(scales)),
            "sd": sd_distribution((self._n - 1) / 2, squares / 2),
        }
        if self._n > 2:
            found["variance"] = stats.invgamma(self._n / 2 - 1, scale=squares / 2)
        return found

    @classmethod
    def _pooled_mode(cls, families: Sequence[Self], shares: Array) -> dict[str, Any]:
        rows = [np.sqrt(share) * family._rows for family, share in zip(families, shares, strict=True)]
        location, _, squares = _solved(_triangle([*rows, np.zeros((1, rows[0].shape[1]))]))
        shape, scale = shares @ [(family.variance_shape, family.variance_scale) for family in families]
        return families[0]._point(location, (scale + squares / 2) / (shape + 1 + len(location) / 2))

    def _log_density(self, point: dict[str, Any]) -> float:
        offset, variance = self._root @ (point[self._LOCATION] - self._centre), point["variance"]
        kernel = (self.variance_shape + 1) * np.log(variance) + (self.variance_scale + offset @ offset / 2) / variance
        return float(self._log_normaliser - kernel - len(offset) * np.log(2 * np.pi * variance) / 2)


class NormalInverseGamma(_UnknownVariance):
    """Normal values with unknown mean and variance.

    The variance is InverseGamma(prior_variance_shape, prior_variance_scale). The mean is normal around
    `prior_mean` with variance / `prior_count`: the prior is worth that many observations.
    """

    _LOCATION = "mean"

    def __init__(
        self, prior_mean: float, prior_count: float, prior_variance_shape: float, prior_variance_scale: float
    ) -> None:
        root = np.sqrt([[number("prior_count", prior_count, "positive")]])
        super().__init__(np.array(number("prior_mean", prior_mean)), root, prior_variance_shape, prior_variance_scale)

    def update(
        self,
        values: ArrayLike | None = None,
        *,
        mean: float | None = None,
        sd: float | None = None,
        n: int | None = None,
    ) -> Self:
        """Add `values`, or their `mean`, sample `sd` (with divisor n - 1) and number `n`."""
        if values is not None and mean is None and sd is None and n is None:
            y = numbers("values", values).reshape(-1)
            return self._added(np.column_stack([np.ones_like(y), y]), y.size)
        if values is not None or mean is None or sd is None or n is None:
            raise InputError("Give either the values, or their mean, sd and n.")
        n = whole_number("n", n, 1)
        rows = np.array([[1, number("mean", mean)], [0, number("sd", sd, "non-negative")]])
        return self._added(rows * np.sqrt([[float(n)], [n - 1.0]]), n)

    @property
    def count(self) -> float:
        """The number of observations that the mean's distribution is worth."""
        return float(self._root[0, 0] ** 2)

    @property
    def distribution(self) -> Any:
        """The joint posterior of (mean, variance)."""
        return stats.normal_inverse_gamma(self._centre[0], self.count, self.variance_shape, self.variance_scale)

    def predictive(self) -> Any:
        """The next value."""
        return self._student(self._centre[0], 1 + 1 / self.count)


class LinearRegression(_UnknownVariance):
    """Linear regression with unknown noise variance.

    The variance is InverseGamma(prior_variance_shape, prior_variance_scale). The coefficients are normal
    around `prior_mean` with precision `prior_relative_precision` / variance; give that as one number, one
    for each coefficient, or a matrix.
    """

    _LOCATION = "coefficients"

    def __init__(
        self,
        prior_mean: ArrayLike,
        prior_relative_precision: ArrayLike,
        prior_variance_shape: float,
        prior_variance_scale: float,
    ) -> None:
        mean = np.atleast_1d(numbers("prior_mean", prior_mean))
        if not mean.size:
            raise InputError("prior_mean needs a value for each coefficient.")
        root = _precision_root(prior_relative_precision, mean)
        super().__init__(mean, root, prior_variance_shape, prior_variance_scale)

    def update(self, predictors: ArrayLike, responses: ArrayLike) -> Self:
        """Add a row of predictors for each response. An intercept is a column of ones that you supply."""
        x, y = self._design(predictors), numbers("responses", responses).reshape(-1)
        if len(x) != len(y):
            raise InputError(f"predictors has {len(x)} rows, but responses has {len(y)} values.")
        return self._added(np.column_stack([x, y]), len(y))

    @property
    def relative_precision(self) -> Array:
        """The coefficients' precision matrix, times the variance."""
        return self._root.T @ self._root

    @property
    def distribution(self) -> Any:
        """The joint posterior of the coefficients, with the variance integrated out."""
        inverse = linalg.solve_triangular(self._root, np.eye(len(self._root)))
        shape = inverse @ inverse.T * self.variance_scale / self.variance_shape
        try:
            return stats.multivariate_t(self._centre, shape, df=2 * self.variance_shape)
        except np.linalg.LinAlgError:
            raise ComputationError(
                "The coefficients' covariance is too near singular for scipy's multivariate t. "
                "Centre and scale the predictors, or use .marginal('coefficients')."
            ) from None

    def predictive(self, predictors: ArrayLike) -> Any:
        """The response at each new row of predictors, one at a time."""
        x = self._design(predictors)
        return self._student(x @ self._centre, 1 + _leverages(self._root, x))

    def _design(self, predictors: ArrayLike) -> Array:
        x, width = numbers("predictors", predictors, most_dims=2), len(self._centre)
        if x.ndim < 2 and (width == 1 or x.size in (0, width)):
            x = x.reshape(-1, width)
        if x.ndim < 2 or x.shape[1] != width:
            raise InputError(
                f"predictors needs a column for each of {width} coefficients, any intercept included, "
                f"but has shape {x.shape}."
            )
        return x

    @property
    def _sampling_model(self) -> str:
        return f"LinearRegression with {len(self._centre)} coefficients"


def _precision_root(given: ArrayLike, mean: Array) -> Array:
    name = "prior_relative_precision"
    precision = numbers(name, given, most_dims=2)
    if precision.ndim < 2:
        return np.diag(np.sqrt(matched(name, numbers(name, given, "positive"), "prior_mean", mean)))
    if precision.shape != (len(mean), len(mean)):
        raise InputError(f"{name} has shape {precision.shape}, but prior_mean has {len(mean)} values.")
    try:
        root = np.linalg.cholesky(precision, upper=True)
    except np.linalg.LinAlgError:
        raise InputError(f"{name} must be positive definite.") from None
    sizes = np.sqrt(np.diag(precision))
    if (np.abs(precision - precision.T) > 1e-8 * np.outer(sizes, sizes)).any():
        raise InputError(f"{name} must be symmetric.")
    return root


def _triangle(blocks: list[Array]) -> Array:
    return np.linalg.qr(np.vstack(blocks), mode="r")


def _solved(triangle: Array) -> tuple[Array, Array, float]:
    """From the factor of [X y]: the least-squares fit, the factor of X, and the residual sum of squares."""
    root = triangle[:-1, :-1]
    return linalg.solve_triangular(root, triangle[:-1, -1]), root, float(triangle[-1, -1] ** 2)


def _leverages(root: Array, rows: Array) -> Array:
    return (linalg.solve_triangular(root, rows.T, trans="T") ** 2).sum(axis=0)
