"""One user value, converted to and checked against one declared type."""

import math
import numbers
import sys
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import orjson

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, LimitError, listing
from stanchion.core.limits import DATA_VALUES
from stanchion.language.evaluation import evaluate_bound, evaluate_size
from stanchion.language.printer import printed
from stanchion.language.tree import Type

LARGEST_INT = 2**31 - 1
DEEPEST_ARRAY = 8
# CmdStan's JSON writes these as strings.
NON_FINITE = {"NaN", "Inf", "+Inf", "-Inf", "Infinity", "+Infinity", "-Infinity", "inf", "+inf", "-inf"}


def is_missing(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell
    pandas = sys.modules.get("pandas")
    return (
        cell is None or cell is getattr(pandas, "NA", None) or (isinstance(cell, float | np.floating) and cell != cell)
    )


def as_array(name: str, value: Any) -> Array:
    """The value as a rectangular array of whatever it holds."""
    if isinstance(value, Mapping | set | frozenset):
        raise InputError(f"{name} is a {type(value).__name__}, which has no order of elements. Give a list.")
    if (size := _size(value)) > DATA_VALUES:
        raise LimitError(f"{name} has {size:,} values; the limit for all data is {DATA_VALUES:,}.")
    if isinstance(value, np.ma.MaskedArray):
        return np.where(
            np.ma.getmaskarray(value), np.nan, value.data.astype(object if value.dtype.kind in "OU" else float)
        )
    try:
        array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
        # Among text, numpy turns numbers to text too, which would hide the value at fault.
        return np.asarray(value, dtype=object) if array.dtype.kind in "US" else array
    except ValueError:
        raise InputError(f"{name} is ragged: its rows have different lengths.") from None


def _size(value: Any) -> int:
    """How many values there are if every row is like the first, found without copying them."""
    size = 1
    for _ in range(DEEPEST_ARRAY):
        if isinstance(value, list | tuple | range) and value:
            size, value = size * len(value), value[0]
    return size * math.prod(getattr(value, "shape", ()))


def as_numbers(name: str, value: Any, declared: Type) -> Array:
    """The value as a float or complex array, or as the integer array that it already is."""
    array = as_array(name, value)
    if array.dtype.kind in "mM":
        raise InputError(f"{name} holds dates or times, but is declared as numbers. Convert it, to days say.")
    if array.size and isinstance(array.flat[0], list | tuple | np.ndarray):  # A Series of lists or arrays.
        array = as_array(name, array.tolist())
    if array.dtype == object:
        cells = [_number(name, cell, position, array.shape) for position, cell in enumerate(array.flat)]
        array = np.array(cells).reshape(array.shape)
    if not declared.is_complex:
        if array.dtype.kind not in "biuf":
            raise InputError(f"{name} holds {array.dtype} values, but is declared as {declared.kind}.")
        return array
    if array.dtype.kind != "c" and array.shape[len(declared.sizes) :] == (2,):
        return np.ascontiguousarray(array, dtype=float).view(complex)[..., 0]
    return array.astype(complex)


def _number(name: str, cell: Any, position: int, shape: tuple[int, ...]) -> complex:
    if is_missing(cell):
        return np.nan
    if isinstance(cell, numbers.Real | Decimal | np.bool_) or (isinstance(cell, str) and cell in NON_FINITE):
        return float(min(max(cell, -1e308), 1e308)) if isinstance(cell, int) else float(cell)
    if isinstance(cell, complex):
        return cell
    what = "text" if isinstance(cell, str) else f"a {type(cell).__name__}"
    raise InputError(f"{element(name, position, shape)} is {what} ({str(cell)[:40]!r}), but numbers are declared.")


def element(name: str, position: int, shape: tuple[int, ...]) -> str:
    """Name an element as Stan does, counting from 1."""
    return f"{name}[{','.join(str(i + 1) for i in np.unravel_index(position, shape))}]" if shape else name


def checked(name: str, value: Any, declared: Type, known: Mapping[str, Any], allow_nan: bool = False) -> Any:
    """Return the value in its declared type and shape, or say what is wrong and where."""
    if declared.kind == "tuple":
        return _checked_tuple(name, value, declared, known, allow_nan)
    array = _shaped(name, as_numbers(name, value, declared), declared, known)
    if array.dtype.kind in "fc" and (declared.kind == "int" or not allow_nan):
        _refuse_missing(name, array, declared)
    if declared.kind == "int":
        if array.dtype.kind == "f":
            _refuse(name, array, array != np.round(array), "but an int is declared")
        outside = np.abs(array + 0.5, dtype=float) > LARGEST_INT + 1
        _refuse(name, array, outside, "outside the range of Stan's 32-bit int")
    array = array.astype(np.int64 if declared.kind == "int" else complex if declared.is_complex else float, "C")
    _refuse_out_of_bounds(name, array, declared, known)
    array.flags.writeable = False
    return array


def _refuse(name: str, array: Array, wrong: Array, complaint: str) -> None:
    if wrong.any():
        position, others = int(wrong.argmax()), int(wrong.sum()) - 1
        rest = f" So {'is 1 other value' if others == 1 else f'are {others:,} other values'}." if others else ""
        raise InputError(f"{element(name, position, array.shape)} is {array.flat[position]}, {complaint}.{rest}")


def _refuse_missing(name: str, array: Array, declared: Type) -> None:
    if (missing := np.isnan(array)).any():
        gaps = np.flatnonzero(missing.reshape(len(np.atleast_1d(array)), -1).any(axis=1)) + 1
        where = f" in {'rows' if len(gaps) > 1 else 'row'} {listing(gaps)} (counting from 1)" if array.ndim else ""
        way_out = "" if declared.kind == "int" else ", or pass allow_nan=True if the program handles NaN"
        raise InputError(f"{name} is missing (NaN, None or NA){where}. Drop or fill what is missing{way_out}.")


def _refuse_out_of_bounds(name: str, array: Array, declared: Type, known: Mapping[str, Any]) -> None:
    for side, beyond in (("lower", np.less), ("upper", np.greater)):
        bound = evaluate_bound(declared, side, known)
        if bound is None or np.shape(bound) != array.shape[array.ndim - np.ndim(bound) :]:
            continue
        if (wrong := beyond(array, bound)).any():
            text, there = printed(declared.bounds[side]), np.broadcast_to(bound, array.shape).flat[wrong.argmax()]
            shown = f"{side}={text}" + ("" if text == str(there) else f" ({there})")
            from_zero = declared.kind == "int" and shown == "lower=1" and array.ndim and array.min() == 0
            hint = "; Stan counts from 1" if from_zero else ""
            _refuse(name, array, wrong, f"beyond its bound {shown}{hint}")


def _shaped(name: str, array: Array, declared: Type, known: Mapping[str, Any]) -> Array:
    sizes = [evaluate_size(size, known) for size in declared.sizes]
    if any(size is not None and size < 0 for size in sizes):
        raise InputError(f"{name} is declared as [{printed(*declared.sizes)}], which is negative.")
    # JSON cannot give an empty array its width, and R writes a number and a list of one alike.
    if array.size == 0 and (0 in sizes or None in sizes) and array.ndim <= len(sizes):
        given = array.shape + (0,) * len(sizes)
        shape = [size if size is not None else length for length, size in zip(given, sizes, strict=False)]
        array = array.reshape(shape) if 0 in shape else array
    elif array.size == 1 and array.ndim + len(sizes) == 1:
        array = array.reshape((1,) * len(sizes))
    if array.ndim == len(sizes) and all(size in (None, given) for size, given in zip(sizes, array.shape, strict=True)):
        return array
    wanted = ", ".join(
        printed(text) if size is None else str(size) for size, text in zip(sizes, declared.sizes, strict=True)
    )
    wanted = f"[{printed(*declared.sizes)}], which is ({wanted}{',' if len(sizes) == 1 else ''})"
    hint = " It looks transposed." if array.ndim > 1 and list(array.shape) == sizes[::-1] else ""
    raise InputError(f"{name} has shape {array.shape}, but is declared as {wanted if sizes else 'one number'}.{hint}")


def _checked_tuple(name: str, value: Any, declared: Type, known: Mapping[str, Any], allow_nan: bool) -> Any:
    is_sequence = isinstance(value, list | tuple) or np.ndim(value) > 0
    if declared.sizes:
        size = evaluate_size(declared.sizes[0], known)
        if not is_sequence or size not in (None, len(value)):
            raise InputError(f"{name} must be a list of {printed(declared.sizes[0])} tuples.")
        inner = replace(declared, array_sizes=declared.array_sizes[1:])
        return [checked(f"{name}[{i}]", item, inner, known, allow_nan) for i, item in enumerate(value, 1)]
    keys = [str(number) for number in range(1, len(declared.members) + 1)]
    pairs = enumerate(value, 1) if is_sequence else value.items() if isinstance(value, Mapping) else ()
    given = {str(key): item for key, item in pairs}
    if given.keys() != set(keys):
        raise InputError(f"{name} must be a tuple of {len(keys)} values.")
    return {
        key: checked(f"{name}.{key}", given[key], member, known, allow_nan)
        for key, member in zip(keys, declared.members, strict=True)
    }


def stan_json(values: Mapping[str, Any] | Array) -> bytes:
    """Write values at full precision in CmdStan's JSON format."""
    return orjson.dumps(_plain(values), option=orjson.OPT_SERIALIZE_NUMPY)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    array = np.asarray(value)
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    if not np.isfinite(array).all():  # orjson would write null.
        spelt = np.where(np.isnan(array), "NaN", np.where(array > 0, "Inf", "-Inf"))
        return np.where(np.isfinite(array), array.astype(object), spelt.astype(object)).tolist()
    return np.ascontiguousarray(array) if array.ndim and array.size else [] if array.ndim else array.item()
