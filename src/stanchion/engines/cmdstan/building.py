"""Compiled programs, kept by content. One process builds while the others that want the same program wait."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import sys
import time
from pathlib import Path

from stanchion.core.errors import LimitError, ToolchainError
from stanchion.core.monitor import TICK_SECONDS, Monitor
from stanchion.core.parallel import cores
from stanchion.engines.cmdstan import headers
from stanchion.engines.cmdstan.cache import builds_folder, private, scratch_folder, trim_builds, writing_to
from stanchion.engines.cmdstan.processes import KILLED_FOR_MEMORY, Outcome, run_one
from stanchion.engines.cmdstan.promotion import promoted
from stanchion.engines.cmdstan.toolchain import EXECUTABLE_SUFFIX, REMEDY, Toolchain
from stanchion.language.messages import compile_error
from stanchion.language.source import Source

# make and the compiler's driver survive the killing of the compiler proper, and only report it.
COMPILER_KILLED = re.compile(r"Killed signal terminated|: Killed\b|\] Killed\b|signal 9\b")
HEADER_LIST = "headers.json"
MOST_BUILDS = 2


def _entry(source: Source, toolchain: Toolchain, header_content: str = "") -> Path:
    """A program with a header has one entry that lists the files read, and another for each content of those."""
    identity = toolchain.identity()
    if headers.needs_header(source, toolchain):
        identity += f"\0{headers.chosen_header(toolchain)}{header_content}"
    return private(builds_folder()) / hashlib.sha256(f"{identity}\0{promoted(source).text}".encode()).hexdigest()[:32]


def _cached(source: Source, toolchain: Toolchain) -> Path | None:
    entry = _entry(source, toolchain)
    with contextlib.suppress(OSError, ValueError):
        listed = map(Path, json.loads((entry / HEADER_LIST).read_text()))
        entry = _entry(source, toolchain, headers.fingerprint(listed))
    return _whole(entry)


def is_built(source: Source, toolchain: Toolchain) -> bool:
    return _cached(source, toolchain) is not None


def executable(source: Source, toolchain: Toolchain, monitor: Monitor) -> Path:
    """The program's executable, built if the cache does not hold a whole one."""
    if found := _cached(source, toolchain):
        return found
    from filelock import FileLock, Timeout

    monitor.stage("Compiling")
    entry = private(_entry(source, toolchain))
    lock = FileLock(entry / "lock")
    while not lock.is_locked:
        with writing_to(entry), contextlib.suppress(Timeout):
            lock.acquire(timeout=TICK_SECONDS)
        monitor.tick()
    try:
        for _ in range(MOST_BUILDS):
            if not _cached(source, toolchain):
                _add_build(source, toolchain, monitor)
        if not (found := _cached(source, toolchain)):
            raise ToolchainError(f"Cannot build {source.name}: its headers, or the cache, changed during each build.")
    except OSError as error:
        raise ToolchainError(f"Cannot build {source.name}: {error}.") from None
    finally:
        lock.release()
    trim_builds()
    return found


def _add_build(source: Source, toolchain: Toolchain, monitor: Monitor) -> None:
    """Adds nothing if a header was edited meanwhile, since the compiler may have read either version."""
    started = time.time()
    with scratch_folder() as folder:
        built, entry = build(source, toolchain, Path(folder), monitor), _entry(source, toolchain)
        if headers.needs_header(source, toolchain):
            read = headers.headers_read(toolchain, Path(folder))
            with writing_to(entry):
                (private(entry) / HEADER_LIST).write_text(json.dumps([*map(str, read)]))
            entry = _entry(source, toolchain, headers.fingerprint(read))
            if headers.edited_since(read, started):
                return
        with writing_to(entry):
            partial = Path(shutil.copy(built, private(entry) / "partial"))
            # The name records the size, so that a file cut short later is not taken for whole.
            partial.replace(entry / f"model-{partial.stat().st_size}{EXECUTABLE_SUFFIX}")


def _whole(entry: Path) -> Path | None:
    with contextlib.suppress(FileNotFoundError):
        for file in entry.glob("model-*"):
            if file.stem == f"model-{file.stat().st_size}":
                with contextlib.suppress(OSError):  # A cache that is read-only still serves what it has.
                    os.utime(entry)  # Marks it as recently used.
                return file
    return None


def build(source: Source, toolchain: Toolchain, folder: Path, monitor: Monitor) -> Path:
    """Compile in `folder` under a fixed name, so that nothing the user wrote reaches make or its shell."""
    environment = toolchain.build_environment()
    (folder / "model.stan").write_text(promoted(source).text, encoding="utf-8")
    target = folder / f"model{EXECUTABLE_SUFFIX}"
    command = [toolchain.make(environment), "--silent", target.as_posix()]
    if toolchain.is_ours and sys.platform == "linux":  # GCC can then generate the code on every core.
        environment["CXXFLAGS_PROGRAM"] = f"-flto={cores()} --param=lto-min-partition=1000"
    if has_header := headers.needs_header(source, toolchain):
        environment = headers.with_header(environment, source, toolchain, folder)
    outcome = run_one(command, monitor, cwd=toolchain.cmdstan, env=environment | {"TMPDIR": str(folder)})
    if re.search(r"(Syntax|Semantic) error", outcome.output):
        raise compile_error(source, outcome.output)
    if outcome.status:
        raise _failure(source, toolchain, outcome, "Check the C++ in USER_HEADER" if has_header else REMEDY)
    return target


def _failure(source: Source, toolchain: Toolchain, outcome: Outcome, remedy: str) -> LimitError | ToolchainError:
    if outcome.ran_out_of_memory:
        return LimitError(f"Out of memory while compiling {source.name}. The compiler needs about 2 GB.")
    if outcome.killed_by == "SIGKILL" or COMPILER_KILLED.search(outcome.output):
        return ToolchainError(f"The compiler of {source.name} was killed{KILLED_FOR_MEMORY}. It needs about 2 GB.")
    lines = outcome.output.strip().splitlines()
    reason = "\n".join(line[:300] for line in ([x for x in lines if "error" in x.lower()] or lines)[:3])
    reason = f"make was killed by {outcome.killed_by}" if outcome.killed_by else reason
    return ToolchainError(f"The CmdStan in {toolchain.cmdstan} could not build {source.name}:\n{reason}\n{remedy}.")
