"""Installing CmdStan, make and a C++ compiler from conda-forge, with no conda on the machine."""

import asyncio
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from stanchion.core.errors import ToolchainError
from stanchion.core.files import replacing
from stanchion.core.monitor import Monitor
from stanchion.engines.cmdstan.building import build
from stanchion.engines.cmdstan.cache import private, scratch_folder, toolchain_folder
from stanchion.engines.cmdstan.processes import run_one
from stanchion.engines.cmdstan.toolchain import (
    IN_PREFIX,
    INSTALLED_MARKER,
    Toolchain,
    find_toolchain,
    our_prefix,
)
from stanchion.language.source import Source

PACKAGES = ["cmdstan=2.39", "make", *([] if os.name == "nt" else ["cxx-compiler"])]
TRIAL_PROGRAM = "parameters { real x; } model { x ~ std_normal(); }"


def install_cmdstan(say: Callable[[str], None] = print, channel: str = "conda-forge") -> Toolchain:
    """Return a working CmdStan, installing one in the cache if there is none."""
    from filelock import FileLock

    if toolchain := _working():
        say(f"CmdStan {toolchain.version} is ready in {toolchain.cmdstan}")
        return toolchain
    prefix, downloads = our_prefix(), toolchain_folder() / "downloads"
    with FileLock(private(toolchain_folder()) / "lock"):
        if toolchain := _working():
            return toolchain
        shutil.rmtree(prefix, ignore_errors=True)  # Whatever is there was interrupted; its downloads are kept.
        say(f"Fetching CmdStan, make and a C++ compiler (about 0.2 GB) into {prefix}")
        # On a thread of its own, since the caller may be inside an event loop already.
        Monitor().wait_for([lambda: asyncio.run(_fetch(channel, prefix, downloads))])
        toolchain = Toolchain(prefix / IN_PREFIX)
        local = toolchain.cmdstan / "make" / "local"
        with replacing(local) as scratch:
            scratch.write_text(local.read_text().replace("PRECOMPILED_HEADERS=false", "PRECOMPILED_HEADERS=true"))
        say("Precompiling Stan's headers and building a test program (under a minute)")
        with scratch_folder() as folder, Monitor(progress=None) as monitor:
            monitor.stage("Compiling")
            trial = build(Source.from_text(TRIAL_PROGRAM, "the test program", ()), toolchain, Path(folder), monitor)
            outcome = run_one([str(trial), "sample", "num_samples=10"], monitor, cwd=folder)
        if outcome.status:
            raise ToolchainError(f"The test program was built but does not run: {outcome.output[-300:]}")
        (prefix / INSTALLED_MARKER).touch()
        shutil.rmtree(downloads, ignore_errors=True)
    say(f"CmdStan {toolchain.version} is ready in {toolchain.cmdstan}")
    return toolchain


def _working() -> Toolchain | None:
    toolchain = find_toolchain()
    try:
        if toolchain:
            toolchain.make(toolchain.build_environment())
    except ToolchainError as error:
        if os.environ.get("CMDSTAN"):
            raise ToolchainError(f"{error} First unset $CMDSTAN, which takes precedence.") from None
        return None
    return toolchain


async def _fetch(channel: str, prefix: Path, downloads: Path) -> None:
    import rattler

    try:
        gateway = rattler.Gateway(cache_dir=downloads / "index")
        virtual = rattler.VirtualPackage.detect()
        records = await rattler.solve([channel], PACKAGES, gateway=gateway, virtual_packages=virtual)
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty())
    except Exception as error:  # rattler's errors share no base class.
        raise ToolchainError(
            f"Could not fetch CmdStan from {channel}: {str(error).strip().splitlines()[0][:200]}. "
            "Check the network, the proxy settings and the free disk space, then run the command again. "
            "The embedded engine works meanwhile."
        ) from None
