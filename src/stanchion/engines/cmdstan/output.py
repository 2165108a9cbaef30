"""Reading CmdStan's CSV files, once, straight into the array that will hold the draws."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import orjson

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError

BATCH_BYTES = 1 << 18


def read_header(path: Path) -> list[str]:
    """The column names, or none if their line is not yet whole."""
    with path.open(errors="replace") as file:
        line = next((line for line in file if not line.startswith("#")), "")
    return line.rstrip().split(",") if line.endswith("\n") and line.strip() else []


def read_rows(path: Path, comments: list[bytes] | None = None) -> Iterator[Array]:
    """Yield the numbers in batches of rows, and collect the comments that follow the header."""
    with path.open("rb") as file:
        next((line for line in file if not line.startswith(b"#")), None)
        while lines := file.readlines(BATCH_BYTES):
            if comments is not None:
                comments += [line for line in lines if line.startswith(b"#")]
            if rows := [line for line in lines if line.endswith(b"\n") and line[0] not in b"#\r\n"]:
                yield _parse(rows)


def _parse(rows: list[bytes]) -> Array:
    text = b",".join(rows)
    if b"n" in text:  # JSON cannot spell nan or inf; otherwise its parser is thrice as quick as numpy's.
        return np.loadtxt(rows, delimiter=",", ndmin=2)
    numbers = orjson.loads(b"[%b]" % text)
    return np.fromiter(numbers, float, len(numbers)).reshape(len(rows), -1)


def read_into(path: Path, *targets: tuple[Array, int]) -> list[bytes]:
    """Fill each (row, column) target from the file's columns, starting at the one given. Return the comments."""
    comments: list[bytes] = []
    filled, wanted = 0, len(targets[0][0])
    for batch in read_rows(path, comments):
        for target, first in targets:
            target[filled : filled + len(batch)] = batch[:, first : first + target.shape[1]]
        filled += len(batch)
    if filled != wanted:
        raise ComputationError(f"CmdStan wrote {filled:,} of {wanted:,} draws. Is the disk that holds {path} full?")
    return comments


def adaptation(comments: list[bytes]) -> tuple[float, Array]:
    """The step size and the inverse metric (one row if diagonal) that a chain reports after warm-up."""
    step = next((float(line.partition(b"=")[2]) for line in comments if line.startswith(b"# Step size")), np.nan)
    start = next((i + 1 for i, line in enumerate(comments) if b"inverse mass matrix" in line), len(comments))
    rows = []
    for line in comments[start:]:
        if not line[1:].strip():
            break
        rows.append(line[1:])
    return step, _parse(rows) if rows else np.empty((1, 0))


def adapted(path: Path) -> tuple[float, Array] | None:
    """The same at full precision, from the file that CmdStan fills in only if it adapted."""
    if not (content := path.read_bytes().strip()):
        return None
    saved = orjson.loads(content)
    return saved["stepsize"], np.atleast_2d(saved["inv_metric"])
