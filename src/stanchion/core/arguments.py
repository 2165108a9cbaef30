"""The checks on the numbers that users pass as arguments."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, Literal

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError

type Kind = Literal[
    "finite", "positive", "non-negative", "a count", "between 0 and 1", "from 0 to 1", "at least 0 and below 1"
]

_TESTS: dict[str, Callable[[Any], Any]] = {
    "finite": np.isfinite,
    "positive": lambda x: x > 0,
    "non-negative": lambda x: x >= 0,
    "a count": lambda x: (x >= 0) & (x == np.floor(x)),
    "between 0 and 1": lambda x: (x > 0) & (x < 1),
    "from 0 to 1": lambda x: (x >= 0) & (x <= 1),
    "at least 0 and below 1": lambda x: (x >= 0) & (x < 1),
}
# Only here may False and True stand for 0 and 1.
_TAKE_BOOLEANS = ("a count", "from 0 to 1", "at least 0 and below 1")


def numbers(name: str, given: object, kind: Kind = "finite", most_dims: int = 1) -> Array:
    """Copy the argument `name` into a float array, or refuse it, naming the first bad value."""
    try:
        raw = np.ma.asarray(given)
        if given is None or raw.dtype.kind not in "biufO":
            raise TypeError
        values = np.array(np.ma.filled(raw.astype(float), np.nan))
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be numeric, with nothing missing, not {given!r:.60}.") from None
    if values.ndim > most_dims:
        allowed = ("one number", "a number or a list of numbers", "a table at most")[most_dims]
        raise InputError(f"{name} must be {allowed}, but has shape {values.shape}.")
    for wanted in ("finite", kind):
        if (bad := ~_TESTS[wanted](values)).any():
            index = np.argwhere(bad)[0]
            place = f" at position {', '.join(str(i + 1) for i in index)}" if values.ndim else ""
            raise InputError(f"{name} must be {wanted}, but is {values[tuple(index)]:.15g}{place}.")
    return values


def number(name: str, given: object, kind: Kind = "finite") -> float:
    """Return the argument `name` as one float, or refuse it."""
    if type(given) is float and np.isfinite(given) and _TESTS[kind](given):
        return given  # The usual case, without the cost of a masked array.
    if isinstance(given, bool) and kind not in _TAKE_BOOLEANS:
        raise InputError(f"{name} must be a number, not {given}.")
    return float(numbers(name, given, kind, most_dims=0))


def limit(name: str, given: object) -> float:
    """Return the argument `name` as a positive number, which is infinite if it sets no limit."""
    if given is None or (isinstance(given, float) and given == np.inf):
        return np.inf
    return number(name, given, "positive")


def matched(name: str, values: Array, other: str, like: Array) -> Array:
    """Give `values`, one number or one for each of `like`, the shape of `like`."""
    if values.ndim and values.shape != like.shape:
        raise InputError(f"{name} has {values.size} values, but {other} has {like.size}.")
    return np.broadcast_to(values, like.shape)


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    """Return the argument `name` as an int, or refuse it."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, Integral) and not isinstance(value, bool):
        whole = int(value)
        if whole >= least and (most is None or whole <= most):
            return whole
    allowed = f"of at least {least}" if most is None else f"from {least} to {most:,}"
    raise InputError(f"{name} must be a whole number {allowed}, not {value!r}.")
