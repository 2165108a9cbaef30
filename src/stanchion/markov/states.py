"""From the names that users give states to positions, masks and vectors, and back."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, InputError, listing, unknown_name
from stanchion.markov.structure import ClassStructure

SUGGEST_AMONG = 10_000


def as_index(labels: Iterable[Hashable]) -> pd.Index:
    """An index in which a tuple is one label."""
    if isinstance(labels, str | set | frozenset) or not isinstance(labels, Iterable):
        raise InputError(f"states must be a list of names, in order, not a {type(labels).__name__}.")
    if isinstance(labels, pd.Index | pd.Series | np.ndarray | range):
        index = pd.Index(labels).to_flat_index().rename(None)
    else:
        index = pd.Index(list(labels), tupleize_cols=False)
    if index.has_duplicates:
        raise InputError(f"The state {name_at(index, index.duplicated().argmax())!r} is named twice.")
    if index.hasnans:
        raise InputError("A state has no name.")
    return index


def name_at(states: pd.Index, position: int | np.integer[Any]) -> Hashable:
    """A label as a plain Python value, which prints without its numpy type."""
    return states[position : position + 1].tolist()[0]


def is_state(states: pd.Index, value: object) -> bool:
    return pd.api.types.is_hashable(value) and value in states


def _is_one_name(states: pd.Index, given: object) -> bool:
    return is_state(states, given) or isinstance(given, str) or not isinstance(given, Iterable)


def positions(states: pd.Index, names: Any) -> Array:
    """The positions of one state or of several."""
    if _is_one_name(states, names):
        names = [names]
    wanted = names if isinstance(names, pd.Index) else pd.Index(list(names), tupleize_cols=False)
    try:
        found = states.get_indexer(wanted.to_flat_index())
    except TypeError:
        raise InputError("A state must be text, a number or a tuple, not a list.") from None
    if (found < 0).any():
        raise unknown_name("state", name_at(wanted, found.argmin()), states[:SUGGEST_AMONG].tolist())
    return found


def codes(states: pd.Index, paths: Any) -> Array:
    """The position of every state along one path or several."""
    flat = paths.ravel(order="K") if isinstance(paths, np.ndarray) else np.fromiter(paths, dtype=object)
    if not flat.size:
        raise InputError("The path is empty.")
    if isinstance(flat[0], list | np.ndarray):
        return np.concatenate([codes(states, path) for path in flat])
    return positions(states, pd.Index(flat, dtype=flat.dtype if flat.dtype == object else None))


def mask(states: pd.Index, names: Any) -> Array:
    chosen = np.zeros(len(states), dtype=bool)
    chosen[positions(states, names)] = True
    return chosen


def per_state(states: pd.Index, values: Any, what: str, missing: float = 0.0) -> Array:
    """A number for each state, from a mapping or Series by name, or from a list in the order of `states`."""
    where: Array | slice = slice(None)
    if isinstance(values, pd.Series):
        where = positions(states, values.index)
        if values.index.has_duplicates:
            raise InputError(f"{what} names a state twice.")
    elif isinstance(values, Mapping):
        where, values = positions(states, list(values)), list(values.values())
    result = np.full(len(states), missing)
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{what} must hold only numbers.") from None
    if numbers.shape != result[where].shape:
        raise InputError(f"{what} needs one number for each of {len(states):,} states, not shape {numbers.shape}.")
    result[where] = numbers
    refuse_where(states, ~np.isfinite(result) & (result != missing), f"{what} is not a finite number")
    return result


def refuse_where(states: pd.Index, bad: Array, problem: str) -> None:
    if bad.any():
        raise InputError(f"{problem} for state {name_at(states, bad.argmax())!r}.")


def weights(states: pd.Index, values: Any, what: str) -> Array:
    """Nonnegative numbers for the states, not all zero."""
    result = per_state(states, values, what)
    refuse_where(states, result < 0, f"{what} is negative")
    if not result.any():
        raise InputError(f"{what} is zero for every state.")
    return result


def distribution(states: pd.Index, start: Any) -> Array:
    """The distribution that is certain of one state, or that has the given probabilities."""
    if _is_one_name(states, start):
        return mask(states, start).astype(float)
    result = weights(states, start, "start")
    if abs(result.sum() - 1) > 0.0101:
        raise InputError(f"The probabilities in start sum to {result.sum():g}, not 1.")
    return result / result.sum()


def recurrent_class_names(states: pd.Index, classes: ClassStructure) -> pd.Index:
    return states[classes.first_states[classes.closed]]


def require_one_class(states: pd.Index, classes: ClassStructure, what: str = "single stationary distribution") -> None:
    """Refuse `what` if there are several recurrent classes."""
    if (count := classes.closed.sum()) > 1:
        raise ComputationError(
            f"There is no {what}: the chain is reducible, with {count:,} recurrent classes (those of "
            f"{listing(recurrent_class_names(states, classes), 4)}). See stationary_distributions, or limit(start)."
        )
