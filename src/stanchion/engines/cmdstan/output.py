"""Reading CmdStan's CSV files, once, straight into the array that will hold the draws."""

import struct
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

import numpy as np
import orjson

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError

BATCH_BYTES = 1 << 19


def _whole(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Up to the first line that has no end yet. If the file has grown since, the rest of it would pass for a line."""
    return takewhile(lambda line: line.endswith(b"\n"), lines)


def _header(file: BinaryIO) -> bytes:
    return next((line for line in _whole(file) if not line.startswith(b"#")), b"")


def read_header(path: Path) -> list[str]:
    """The column names, or none if their line is not yet whole."""
    with path.open("rb") as file:
        header = _header(file).decode(errors="replace").strip()
    return header.split(",") if header else []


class Reader:
    """Reads a file's rows in turn, also while CmdStan is still writing it. `comments` are those after the header."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.comments: list[bytes] = []
        self.position = self.rows = 0

    @property
    def has_a_batch(self) -> bool:
        return self.path.stat().st_size - self.position > BATCH_BYTES

    def batches(self) -> Iterator[Array]:
        """The numbers of the whole rows that have not been read yet."""
        with self.path.open("rb", buffering=BATCH_BYTES) as file:
            file.seek(self.position)
            if not self.position:
                if not _header(file):
                    return
                self.position = file.tell()
            while lines := list(_whole(file.readlines(BATCH_BYTES))):
                self.position += sum(map(len, lines))
                file.seek(self.position)
                self.comments += [line for line in lines if line.startswith(b"#")]
                if rows := [line for line in lines if line[0] not in b"#\r\n"]:
                    yield _parse(rows)

    def fill(self, *targets: tuple[Array, int], finished: bool = True) -> None:
        """Go on filling each (row, column) target from the file's columns, starting at the one given."""
        for batch in self.batches():
            for target, first in targets:
                target[self.rows : self.rows + len(batch)] = batch[:, first : first + target.shape[1]]
            self.rows += len(batch)
        if finished and self.rows != (wanted := len(targets[0][0])):
            raise ComputationError(
                f"CmdStan wrote {self.rows:,} of {wanted:,} draws. Is the disk that holds {self.path} full?"
            )


def _parse(rows: list[bytes]) -> Array:
    text = b",".join(rows)
    if b"n" in text:  # JSON cannot spell nan or inf; otherwise its parser is thrice as quick as numpy's.
        return np.loadtxt(rows, delimiter=",", ndmin=2)
    numbers = orjson.loads(b"[%b]" % text)
    return np.frombuffer(struct.pack(f"{len(numbers)}d", *numbers)).reshape(len(rows), -1)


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
