"""The user's cache folder. Anything in it may be deleted at any time, and is then made again."""

import contextlib
import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from stanchion.core.errors import ToolchainError

BUILDS_LIMIT_BYTES = 1_000_000_000
ENTRY_BYTES = 10_000  # Charged for each folder, so that those of failed builds go too.


def cache_folder() -> Path:
    return Path(os.environ.get("STANCHION_CACHE") or platformdirs.user_cache_dir("stanchion")).expanduser().absolute()


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        read_only = isinstance(error, PermissionError) or error.errno == errno.EROFS
        fault = "is read-only" if read_only else f"cannot be written: {error.strerror}"
        cache = cache_folder() if folder.is_relative_to(cache_folder()) else folder
        raise ToolchainError(f"The cache {cache} {fault}. Set STANCHION_CACHE to another folder.") from None


def private(folder: Path) -> Path:
    """Make a folder that only this user can enter: programs are run from it."""
    with writing_to(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if hasattr(os, "getuid") and {status.st_uid, folder.lstat().st_uid} != {os.getuid()}:
            raise ToolchainError(f"{folder} belongs to another user. Set STANCHION_CACHE to a folder of your own.")
        if status.st_mode & 0o077:
            folder.chmod(0o700)
    return folder


def builds_folder() -> Path:
    return cache_folder() / "builds"


def is_plain(path: Path | str) -> bool:
    """Whether make, and the shell it calls, can take this path as it is."""
    return re.fullmatch(r"([A-Za-z]:)?[\w/\\.-]+", str(path), re.ASCII) is not None


def toolchain_folder() -> Path:
    """Compiler flags hold this path unquoted, so it cannot lie under a cache with spaces or symbols."""
    if is_plain(cache_folder()):
        return cache_folder() / "toolchain"
    shared = Path("/var/tmp") if os.name == "posix" else Path(cache_folder().anchor)
    return shared / f"stanchion-toolchain-{os.getuid() if hasattr(os, 'getuid') else 'user'}"


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """A private temporary folder with a plain path."""
    try:
        parent = None if is_plain(tempfile.gettempdir()) or os.name != "posix" else "/tmp"
        return tempfile.TemporaryDirectory(prefix="stanchion-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise ToolchainError(f"Cannot make a temporary folder: {error.strerror}. Set TMPDIR.") from None


def trim_builds(limit: int = BUILDS_LIMIT_BYTES) -> None:
    """Delete the least recently used builds until the rest fit the limit. The newest always stays."""
    found = []
    for entry in builds_folder().glob("*/"):
        try:
            found.append((entry.stat().st_mtime, sum(file.stat().st_size for file in entry.iterdir()), entry))
        except FileNotFoundError:
            continue
    total = 0
    for position, (_, size, entry) in enumerate(sorted(found, reverse=True)):
        total += size + ENTRY_BYTES
        if total > limit and position:
            shutil.rmtree(entry, ignore_errors=True)


def clear_cache(toolchain: bool = False) -> int:
    """Delete compiled programs, and on request the installed CmdStan. Return the bytes freed."""
    freed = 0
    for folder in [builds_folder(), toolchain_folder()] if toolchain else [builds_folder()]:
        with contextlib.suppress(FileNotFoundError):  # A build may be under way.
            freed += sum(file.lstat().st_size for file in folder.rglob("*"))
        shutil.rmtree(folder, ignore_errors=True)
    return freed
