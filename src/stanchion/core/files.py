"""Reading users' text files, and writing files so that a failure loses nothing."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stanchion.core.errors import InputError, LimitError
from stanchion.core.limits import DATA_FILE_BYTES

type PathLike = str | os.PathLike[str]

# With every code page allowed, a few accented letters are too little evidence to choose by.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp932")
PIECE_BYTES = 1 << 20


def read_text(path: PathLike, most_bytes: int = DATA_FILE_BYTES) -> str:
    """Decode a file however it was saved, with "\\n" line ends and no byte-order mark."""
    import chardet

    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"A path is needed, not {path!r:.60}.")
    path = Path(path).expanduser()
    try:
        with path.open("rb") as file:
            size, raw = os.fstat(file.fileno()).st_size, bytearray()
            while size <= most_bytes and (piece := file.read(PIECE_BYTES)):  # A pipe does not tell its size.
                raw += piece
                size = max(size, len(raw))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if size > most_bytes:
        raise LimitError(f"{path} is larger than the limit of {most_bytes / 1e6:,.0f} MB.")
    found = chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=ENCODINGS, no_match_encoding="utf-8")
    try:
        text = raw.decode(found["encoding"] or "utf-8")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in an encoding that can be read. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is written in full."""
    target = Path(path).expanduser().resolve()
    scratch = target.with_name(f".{target.name[:100]}.{secrets.token_hex(6)}.partial")
    try:
        scratch.touch()
        if target.is_file():
            shutil.copymode(target, scratch)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(f"Cannot write {path}: {reason}. Any earlier file there is unchanged.") from None
    finally:
        if scratch.exists():
            scratch.unlink()
