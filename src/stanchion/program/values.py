"""One user value, converted to and checked against one declared type."""

import numbers
import sys
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import orjson

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, LimitError, listing
from stanchion.core.limits import DATA_VALUES
from stanchion.program.expressions import evaluate, evaluate_size
from stanchion.program.syntax import Type, spelled

LARGEST_INT = 2**31 - 1
# CmdStan's JSON writes these as strings.
NON_FINITE = {"NaN", "Inf", "+Inf", "-Inf", "Infinity", "+Infinity", "-Infinity", "inf", "+inf", "-inf"}


def is_missing(cell: object) -> bool:
    pandas = sys.modules.get("pandas")
    return cell is None or (pandas is not None and cell is pandas.NA) or (isinstance(cell, float) and cell != cell)


def as_array(name: str, value: Any) -> Array:
    """The value as a rectangular array of whatever it holds."""
    if isinstance(value, Iterator):
        value = list(value)
    if isinstance(value, Mapping | set | frozenset):
        raise InputError(f"{name} is a {type(value).__name__}, which has no order of elements. Give a list.")
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(float), np.nan)
    if (size := len(value) if isinstance(value, range) else getattr(value, "size", 0)) > DATA_VALUES:
        raise LimitError(f"{name} has {size:,} values; the limit for all data is {DATA_VALUES:,}.")
    try:
        array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
        # Among text, numpy turns numbers to text too, which would hide the value at fault.
        return np.asarray(value, dtype=object) if array.dtype.kind in "US" else array
    except ValueError:
        raise InputError(f"{name} is ragged: its rows have different lengths.") from None


def as_numbers(name: str, value: Any, declared: Type) -> Array:
    """The value as a float or complex array, or as the integer array that it already is."""
    array = as_array(name, value)
    if array.dtype.kind in "mM":
        raise InputError(f"{name} holds dates or times, but is declared as numbers. Convert it, to days say.")
    if array.dtype == object:
        if array.size and np.ndim(array.flat[0]):  # A Series of lists or arrays.
            return as_numbers(name, array.tolist(), declared)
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

    def refuse(wrong: Array, complaint: str) -> None:
        if wrong.any():
            position, others = int(wrong.argmax()), int(wrong.sum()) - 1
            rest = f" So {'is 1 other value' if others == 1 else f'are {others:,} other values'}." if others else ""
            raise InputError(f"{element(name, position, array.shape)} is {array.flat[position]}, {complaint}.{rest}")

    if array.dtype.kind in "fc" and (declared.kind == "int" or not allow_nan) and np.isnan(array).any():
        gaps = np.flatnonzero(np.isnan(array).reshape(len(np.atleast_1d(array)), -1).any(axis=1)) + 1
        where = f" in row{'s' * (len(gaps) > 1)} {listing(gaps)} (counting from 1)" if array.ndim else ""
        way_out = "" if declared.kind == "int" else ", or pass allow_nan=True if the program handles NaN"
        raise InputError(f"{name} is missing (NaN, None or NA){where}. Drop or fill what is missing{way_out}.")
    if declared.kind == "int":
        if array.dtype.kind == "f":
            refuse(array != np.round(array), "but an int is declared")
        refuse((array > LARGEST_INT) | (array < -LARGEST_INT - 1), "outside the range of Stan's 32-bit int")
    array = array.astype(np.int64 if declared.kind == "int" else complex if declared.is_complex else float, "C")
    for side, beyond in (("lower", np.less), ("upper", np.greater)):
        bound = evaluate(declared.bounds[side], known) if side in declared.bounds else None
        if bound is not None and np.shape(bound) == array.shape[array.ndim - np.ndim(bound) :]:
            text = spelled(declared.bounds[side])
            shown = f"{side}={text}" + ("" if np.ndim(bound) or text == str(bound) else f" ({bound})")
            from_zero = declared.kind == "int" and shown == "lower=1" and array.size and array.min() == 0
            refuse(beyond(array, bound), f"beyond its bound {shown}" + "; Stan counts from 1" * bool(from_zero))
    array.flags.writeable = False
    return array


def _shaped(name: str, array: Array, declared: Type, known: Mapping[str, Any]) -> Array:
    sizes = [evaluate_size(size, known) for size in declared.sizes]
    # JSON cannot give an empty array its width, and R writes a number and a list of one alike.
    if array.size == 0 and (0 in sizes or None in sizes) and array.ndim <= len(sizes):
        given = array.shape + (0,) * len(sizes)
        array = array.reshape(
            [g if 0 not in sizes or s is None else max(s, 0) for g, s in zip(given, sizes, strict=False)]
        )
    elif array.size == 1 and array.ndim + len(sizes) == 1:
        array = array.reshape((1,) * len(sizes))
    if array.ndim == len(sizes) and all(size in (None, given) for size, given in zip(sizes, array.shape, strict=True)):
        return array
    wanted = ", ".join(
        spelled(text) if size is None else str(size) for size, text in zip(sizes, declared.sizes, strict=True)
    )
    wanted = f"[{', '.join(map(spelled, declared.sizes))}], which is ({wanted}{',' * (len(sizes) == 1)})"
    hint = " It looks transposed." if array.ndim > 1 and list(array.shape) == sizes[::-1] else ""
    raise InputError(f"{name} has shape {array.shape}, but is declared as {wanted if sizes else 'one number'}.{hint}")


def _checked_tuple(name: str, value: Any, declared: Type, known: Mapping[str, Any], allow_nan: bool) -> Any:
    is_sequence = isinstance(value, list | tuple | np.ndarray)
    if declared.sizes:
        size = evaluate_size(declared.sizes[0], known)
        if not is_sequence or size not in (None, len(value)):
            raise InputError(f"{name} must be a list of {spelled(declared.sizes[0])} tuples.")
        inner = Type("tuple", declared.sizes[1:], declared.array_rank - 1, members=declared.members)
        return [checked(f"{name}[{i}]", item, inner, known, allow_nan) for i, item in enumerate(value, 1)]
    keys = [str(number) for number in range(1, len(declared.members) + 1)]
    given = {str(key): item for key, item in (enumerate(value, 1) if is_sequence else getattr(value, "items", tuple)())}
    if given.keys() != set(keys):
        raise InputError(f"{name} must be a tuple of {len(keys)} values.")
    return {
        key: checked(f"{name}.{key}", given[key], member, known, allow_nan)
        for key, member in zip(keys, declared.members, strict=True)
    }


def stan_json(values: Mapping[str, Any]) -> bytes:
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
