"""Compiled programs, kept by content. One process builds while the others that want the same program wait."""

import contextlib
import hashlib
import os
import re
import shutil
import sys
from pathlib import Path

from stanchion.core.errors import ToolchainError
from stanchion.core.monitor import TICK_SECONDS, Monitor
from stanchion.core.parallel import cores
from stanchion.engines.cmdstan.cache import builds_folder, private, scratch_folder, trim_builds
from stanchion.engines.cmdstan.processes import run_one
from stanchion.engines.cmdstan.toolchain import EXECUTABLE_SUFFIX, REMEDY, Toolchain
from stanchion.language.messages import compile_error
from stanchion.language.source import Source


def _entry(source: Source, toolchain: Toolchain) -> Path:
    key = hashlib.sha256(f"{toolchain.identity()}\0{source.text}".encode()).hexdigest()[:32]
    return private(builds_folder()) / key


def is_built(source: Source, toolchain: Toolchain) -> bool:
    return _whole(_entry(source, toolchain)) is not None


def executable(source: Source, toolchain: Toolchain, monitor: Monitor) -> Path:
    """The program's executable, built if the cache does not hold a whole one."""
    entry = _entry(source, toolchain)
    if found := _whole(entry):
        return found
    from filelock import FileLock, Timeout

    monitor.stage("Compiling")
    lock = FileLock(private(entry) / "lock")
    while not lock.is_locked:
        with contextlib.suppress(Timeout):
            lock.acquire(timeout=TICK_SECONDS)
        monitor.tick()
    try:
        if found := _whole(entry):
            return found
        with scratch_folder() as folder:
            built = build(source, toolchain, Path(folder), monitor)
            private(builds_folder())
            partial = Path(shutil.copy(built, private(entry) / "partial"))
        # The name records the size, so that a file cut short later is not taken for whole.
        found = partial.replace(entry / f"model-{partial.stat().st_size}{EXECUTABLE_SUFFIX}")
    except OSError as error:
        raise ToolchainError(f"Cannot build {source.name}: {error}.") from None
    finally:
        lock.release()
    trim_builds()
    return found


def _whole(entry: Path) -> Path | None:
    with contextlib.suppress(FileNotFoundError):
        for file in entry.glob("model-*"):
            if file.stem == f"model-{file.stat().st_size}":
                os.utime(entry)  # Marks it as recently used.
                return file
    return None


def build(source: Source, toolchain: Toolchain, folder: Path, monitor: Monitor) -> Path:
    """Compile in `folder` under a fixed name, so that nothing the user wrote reaches make or its shell."""
    environment = toolchain.build_environment()
    (folder / "model.stan").write_text(source.text, encoding="utf-8")
    target = folder / f"model{EXECUTABLE_SUFFIX}"
    command = [toolchain.make(environment), "--silent", target.as_posix()]
    if toolchain.is_ours and sys.platform == "linux":  # GCC can then generate the code on every core.
        environment["CXXFLAGS_PROGRAM"] = f"-flto={cores()} --param=lto-min-partition=1000"
    outcome = run_one(command, monitor, cwd=toolchain.cmdstan, env=environment | {"TMPDIR": str(folder)})
    if re.search(r"(Syntax|Semantic) error", outcome.output):
        raise compile_error(source, outcome.output)
    if outcome.status:
        lines = outcome.output.strip().splitlines()
        reason = "\n".join(line[:300] for line in ([x for x in lines if "error" in x.lower()] or lines)[:3])
        reason = f"make was killed by {outcome.killed_by}" if outcome.killed_by else reason
        raise ToolchainError(f"The CmdStan in {toolchain.cmdstan} could not build {source.name}:\n{reason}\n{REMEDY}.")
    return target
