"""One way to get scalar marginals from any exact answer."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

from stanchion.core.arrays import Array, element_names
from stanchion.core.errors import InputError, listing
from stanchion.exact.distributions import Marginal, MixtureDistribution

_METHODS = ("mean", "std", "pdf", "cdf", "ppf")


def scalar_marginals(
    name: str, exact: object, shape: tuple[int, ...] | None = None, discrete: bool = False
) -> dict[str, Marginal]:
    """Split the exact answer for the variable `name` into a marginal for each element, in `ravel()` order.

    `exact` is a conjugate family, a scipy distribution (scalar, with array parameters, Dirichlet,
    multivariate normal or t), a quadrature result or marginal, or a list of these. If `shape` is given,
    the answer must have that shape, or be one distribution that holds for every element. With `discrete`,
    scipy's frozen discrete distributions are taken too.
    """
    found = elements(name, exact, discrete)
    if shape is not None and found.shape != shape:
        if found.ndim and found.squeeze().shape != tuple(size for size in shape if size != 1):
            raise InputError(f"{name} has shape {shape}, but its exact answer has shape {found.shape}.")
        found = found.reshape(shape) if found.ndim else np.broadcast_to(found, shape)
    return dict(zip(element_names(name, found.shape), found.flat, strict=True))


def elements(name: str, exact: Any, discrete: bool = False) -> Array:
    """The scalar marginals of `exact`, as an array of objects with the variable's shape."""
    if isinstance(getattr(exact, "marginals", None), Mapping):
        return elements(name, _chosen(name, exact))
    if isinstance(exact, MixtureDistribution):
        parts = np.stack([elements(name, part) for part in exact.components], axis=-1)
        return _filled(parts.shape[:-1], lambda index: MixtureDistribution(parts[index], exact.weights))
    if isinstance(exact, np.ndarray):
        return elements(name, exact.tolist(), discrete)
    if isinstance(exact, list | tuple) and exact:
        rows = [elements(name, item, discrete) for item in exact]
        if len({row.shape for row in rows}) > 1:
            raise InputError(f"The exact answers listed for {name} differ in shape.")
        return np.stack(rows)
    if isinstance(exact, stats.rv_continuous) and not isinstance(exact, stats.rv_histogram):
        raise InputError(f"The exact answer for {name} needs its parameters, as in stats.{exact.name}(...).")
    exact = _by_coordinate(exact)
    if hasattr(exact, "icdf") and not isinstance(exact, type | stats.Binomial):
        shape = np.shape(exact.median())
        return _filled(shape, lambda index: _RandomVariable(exact, index))
    counted = discrete and isinstance(getattr(exact, "dist", None), stats.rv_discrete)
    if hasattr(exact, "pmf") and not (counted or isinstance(getattr(exact, "dist", None), stats.rv_continuous)):
        raise InputError(
            f"The exact answer for {name} is discrete, which needs a variable of whole numbers and a frozen "
            "distribution such as stats.poisson(3)."
        )
    if isinstance(exact, type) or not (counted or all(callable(getattr(exact, method, None)) for method in _METHODS)):
        raise InputError(
            f"The exact answer for {name} must be a conjugate family, a frozen scipy distribution such as "
            f"stats.beta(11, 3), or a quadrature marginal, not {exact!r:.60}."
        )
    if not hasattr(exact, "dist"):
        return _filled((), lambda _: exact)
    lower_ends = exact.support()[0]
    if np.isnan(lower_ends).any():
        raise InputError(f"The {exact.dist.name} distribution given for {name} has invalid parameters.")
    shape = np.shape(lower_ends)
    return _filled(shape, lambda index: _element(exact, shape, index) if shape else exact)


def _chosen(name: str, exact: Any) -> Any:
    """The marginal called `name`; a family with one parameter answers to any name."""
    marginals = exact.marginals
    if name in marginals:
        return marginals[name]
    if len(marginals) == 1:
        return next(iter(marginals.values()))
    raise InputError(
        f"The exact answer for {name} has several parameters ({listing(marginals)}). "
        f"Choose one, as in .marginal({next(iter(marginals), name)!r})."
    )


def _by_coordinate(joint: Any) -> Any:
    """Replace a multivariate distribution with a univariate one that has array parameters."""
    match type(joint).__name__:
        case "dirichlet_frozen":
            return dirichlet_marginals(joint.alpha)
        case "multivariate_normal_frozen":
            return stats.norm(joint.mean, np.sqrt(np.diag(joint.cov)))
        case "multivariate_t_frozen":
            return stats.t(joint.df, joint.loc, np.sqrt(np.diag(joint.shape)))
    return joint


def dirichlet_marginals(concentration: Array) -> Any:
    """The beta distribution of each share."""
    # Subtracting from the total would lose the small shares beside a huge one.
    before = np.r_[0, np.cumsum(concentration[:-1])]
    after = np.r_[np.cumsum(concentration[:0:-1])[::-1], 0]
    return stats.beta(concentration, before + after)


def _element(frozen: Any, shape: tuple[int, ...], index: tuple[int, ...]) -> Any:
    positional = [np.broadcast_to(value, shape)[index] for value in frozen.args]
    named = {key: np.broadcast_to(value, shape)[index] for key, value in frozen.kwds.items()}
    return frozen.dist(*positional, **named)


def _filled(shape: tuple[int, ...], make: Any) -> Array:
    filled = np.empty(shape, dtype=object)
    for index in np.ndindex(shape):
        filled[index] = make(index)
    return filled


class _RandomVariable:
    """One element of a random variable of scipy's newer kind, such as `stats.Normal(mu=0, sigma=1)`."""

    def __init__(self, variable: Any, index: tuple[int, ...]) -> None:
        self._variable, self._index = variable, index

    def _at(self, method: Any, x: Any) -> Any:
        values = method(np.reshape(np.asarray(x, dtype=float), np.shape(x) + (1,) * len(self._index)))
        return np.asarray(values).T[self._index[::-1]].T[()]

    def mean(self) -> float:
        return float(np.asarray(self._variable.mean())[self._index])

    def std(self) -> float:
        return float(np.asarray(self._variable.standard_deviation())[self._index])

    def pdf(self, x: Any) -> Any:
        return self._at(self._variable.pdf, x)

    def cdf(self, x: Any) -> Any:
        return self._at(self._variable.cdf, x)

    def ppf(self, q: Any) -> Any:
        return self._at(self._variable.icdf, q)
