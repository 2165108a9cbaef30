"""Observed sequences of states as one array of codes, and the transitions that they contain."""

import os
from collections.abc import Hashable, Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, unknown_name
from stanchion.core.tables import read_table
from stanchion.markov.readers import read_sequences, refuse_respellings
from stanchion.markov.states import as_index, is_state, positions


@dataclass(frozen=True, eq=False)
class Observations:
    """`codes` are positions in `symbols`, with -1 for a missing value and between two sequences."""

    codes: Array
    symbols: pd.Index

    def history_lengths(self) -> Array:
        """How many observations directly precede each one; -1 where it is missing."""
        times = np.arange(len(self.codes))
        return times - np.maximum.accumulate(np.where(self.codes < 0, times, -1)) - 1

    def contexts(self, ends: Array, order: int) -> Array:
        """Number the runs of `order` symbols that end at `ends`, in lexical order and without gaps."""
        keys, span = np.zeros(len(ends), dtype=np.int64), 1
        for lag in reversed(range(order)):
            if span * len(self.symbols) >= 2**62:
                keys, span = pd.factorize(keys, sort=True)[0], len(ends)
            keys, span = keys * len(self.symbols) + self.codes[ends - lag], span * len(self.symbols)
        return pd.factorize(keys, sort=True)[0]


def observe(
    sequences: Any, states: Iterable[Hashable] | None, column: Hashable | None, by: Hashable | None
) -> Observations:
    known = None if states is None else as_index(states)
    path = sequences if _is_path(sequences) else None
    if path is not None:
        sequences = read_sequences(path, known) if column is None else read_table(path)
    if column is not None or by is not None:
        values, lengths = _from_long_table(sequences, column, by)
    else:
        values, lengths = _flattened(sequences, known)
    try:
        codes, seen = pd.factorize(values)
    except TypeError:
        raise InputError("A state must be text, a number or a tuple, and sequences must not nest further.") from None
    # Whole numbers become floats in any table that has a gap.
    labels = [int(x) if isinstance(x, float) and x.is_integer() else x for x in seen.tolist()]
    if known is None:
        if path is not None:
            refuse_respellings(path, labels)
        known = as_index(labels)
        with suppress(TypeError):  # Labels of mixed types stay in order of appearance.
            known = as_index(sorted(labels))
    codes = np.append(positions(known, pd.Index(labels, tupleize_cols=False)), -1)[codes]
    return Observations(np.insert(codes, np.cumsum(lengths, dtype=np.intp), -1), known)


def _is_path(source: object) -> bool:
    if isinstance(source, str):  # Any other text is a sequence of letters.
        named_like_one = source.lower().endswith((".csv", ".tsv", ".txt", ".dat"))
        return len(source) < 4096 and (named_like_one or (os.sep in source and os.path.isfile(source)))  # noqa: PTH113
    return isinstance(source, os.PathLike)


def _flattened(sequences: Any, known: pd.Index | None) -> tuple[Array, list[int]]:
    if isinstance(sequences, pd.DataFrame):
        if sequences.shape[1] > 1:
            raise InputError(
                "Say which column holds the states with column=, and whose they are with by=. "
                "If each row is a sequence, pass frame.to_numpy()."
            )
        sequences = sequences.to_numpy().ravel()
    if isinstance(sequences, Mapping):
        sequences = list(sequences.values())
    if isinstance(sequences, Set) or not isinstance(sequences, Iterable):
        raise InputError(
            f"sequences must be a list of states, or a list of such lists, not a {type(sequences).__name__}."
        )
    is_array = isinstance(sequences, np.ndarray | pd.Series)
    items = np.asarray(sequences) if is_array else np.fromiter(sequences, dtype=object)
    if items.ndim == 2:
        return items.ravel(), [items.size] if items.shape[1] == 1 else [items.shape[1]] * len(items)
    if items.ndim != 1:
        raise InputError(f"An array of sequences needs a row for each, not shape {items.shape}.")
    if not len(items) or not _is_sequence(items[0]) or (known is not None and is_state(known, items[0])):
        return items, [len(items)]
    if not all(map(_is_sequence, items)):
        raise InputError("sequences mixes single states with sequences of them.")
    lengths = [len(item) for item in items]
    if all(isinstance(item, np.ndarray) and item.ndim == 1 and item.dtype == items[0].dtype for item in items):
        return np.concatenate(list(items)), lengths
    return np.fromiter(chain.from_iterable(items), dtype=object, count=sum(lengths)), lengths


def _is_sequence(item: object) -> bool:
    return isinstance(item, list | tuple | range | np.ndarray | pd.Series)


def _from_long_table(table: Any, column: Hashable | None, by: Hashable | None) -> tuple[Array, list[int]]:
    if column is None or not isinstance(table, pd.DataFrame):
        raise InputError("column= names the column of states in a DataFrame or CSV file, and by= needs it.")

    def find(name: Hashable) -> pd.Series:
        alike = [own for own in table.columns if str(own).casefold() == str(name).casefold()]
        if name not in table.columns and len(alike) != 1:
            raise unknown_name("column", name, table.columns)
        return table[name if name in table.columns else alike[0]]

    values = find(column).to_numpy()
    if by is None:
        return values, [len(values)]
    owners = pd.factorize(find(by))[0]
    if (owners < 0).any():
        raise InputError(f"Data row {owners.argmin() + 1} has no value in column {by!r}.")
    return values[np.argsort(owners, kind="stable")], np.bincount(owners).tolist()
