"""The user's C++ header, named by USER_HEADER, and the files that it includes."""

import hashlib
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from stanchion.core.errors import ProgramError, ToolchainError
from stanchion.engines.cmdstan.toolchain import Toolchain
from stanchion.language.external import external_functions
from stanchion.language.program import read_program
from stanchion.language.source import Source


def needs_header(source: Source, toolchain: Toolchain) -> bool:
    """Whether the program has external functions, and the environment or make/local names a header for them."""
    if os.environ.get("USER_HEADER") or "USER_HEADER" in toolchain.local_settings:
        with suppress(ProgramError):  # Stan will say what is wrong.
            return bool(external_functions(read_program(source)))
    return False


def chosen_header(toolchain: Toolchain) -> Path | None:
    """The header that the environment names. make would look for a relative one in CmdStan's own folder."""
    if not (name := os.environ.get("USER_HEADER")):
        return None
    path = Path(name).expanduser()
    if found := next((place for place in (path.absolute(), toolchain.cmdstan / path) if place.is_file()), None):
        return found
    raise ToolchainError(f"$USER_HEADER is {name}, which is not a file.")


def with_header(environment: dict[str, str], source: Source, toolchain: Toolchain, folder: Path) -> dict[str, str]:
    """The variables for a build in `folder` that takes the header in, and has the compiler list what it read."""
    flags = "-MMD"
    # Every program is compiled as model.stan, but the header may use the namespace of the program's own name.
    if re.fullmatch(r"[A-Za-z]\w*", stem := Path(source.name).stem, re.ASCII):
        flags += f" -D{stem}_model_namespace=model_model_namespace"
    added = {"CXXFLAGS_PROGRAM": flags}
    if "allow-undefined" not in environment.get("STANCFLAGS", "") + toolchain.local_settings:
        added["STANCFLAGS"] = "--allow-undefined"
    environment = environment | {name: f"{environment.get(name, '')} {more}" for name, more in added.items()}
    if header := chosen_header(toolchain):  # Through a file of ours, because make cannot take every path.
        (folder / "header.hpp").write_bytes(b'#include "%b"\n' % os.fsencode(header.as_posix()))
        environment["USER_HEADER"] = (folder / "header.hpp").as_posix()
    return environment


def headers_read(toolchain: Toolchain, folder: Path) -> list[Path]:
    """The user's files among those that the build in `folder` read."""
    rule = os.fsdecode((folder / "model.d").read_bytes()).replace("\\\n", " ").partition(": ")[2].partition("\n")[0]
    words = (re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in re.findall(r"(?:\\ |\S)+", rule))
    not_theirs = [folder, toolchain.cmdstan / "stan", *([toolchain.prefix / "include"] if toolchain.prefix else [])]
    paths = {toolchain.cmdstan / word for word in words}
    return sorted(path for path in paths if not any(map(path.is_relative_to, not_theirs)))


def edited_since(headers: Iterable[Path], moment: float) -> bool:
    return any(moment < path.stat().st_mtime <= time.time() for path in headers)


def fingerprint(headers: Iterable[Path]) -> str:
    digests = []
    for path in headers:
        with suppress(OSError):  # One that has gone changes the result by its absence.
            digests.append(hashlib.sha256(path.read_bytes()).hexdigest())
    return f"\0{digests}"
