"""Finding CmdStan, and the environment in which its make and compiler work."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from stanchion.core.errors import ToolchainError
from stanchion.engines.cmdstan.cache import private, scratch_folder, toolchain_folder

OLDEST_VERSION = (2, 37)
INSTALLED_MARKER = "stanchion-installed"
EXECUTABLE_SUFFIX = ".exe" if os.name == "nt" else ""
IN_PREFIX = Path("Library/bin/cmdstan" if os.name == "nt" else "bin/cmdstan")
COMPILER_VARIABLES = (
    "CXX", "CC", "CXXFLAGS", "CPPFLAGS", "CFLAGS", "LDFLAGS", "STANCFLAGS", "STAN_THREADS", "MAKEFLAGS",
    "STAN_NO_RANGE_CHECKS", "STAN_CPP_OPTIMS", "STAN_OPENCL", "STAN_MPI", "O",
)  # fmt: skip
REMEDY = "Run `stanchion install-cmdstan` for a CmdStan with its own make and compiler"


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path

    @property
    def version(self) -> str:
        found = re.search(r"^CMDSTAN_VERSION := (\S+)", (self.cmdstan / "makefile").read_text(), re.MULTILINE)
        return found[1] if found else "0"

    @property
    def prefix(self) -> Path | None:
        """The conda environment that holds this CmdStan, if one does."""
        return next(
            (p for p in self.cmdstan.parents[:3] if (p / "conda-meta").is_dir() and p / IN_PREFIX == self.cmdstan),
            None,
        )

    @property
    def is_ours(self) -> bool:
        return self.prefix is not None and self.prefix.parent.name.startswith(("toolchain", "stanchion-toolchain"))

    @property
    def local_settings(self) -> str:
        local = self.cmdstan / "make" / "local"
        return local.read_text() if local.exists() else ""

    def fault(self) -> str | None:
        """Why this folder is no usable CmdStan."""
        if not (self.cmdstan / "makefile").is_file():
            return "has no CmdStan makefile"
        if not (self.cmdstan / "bin" / f"stanc{EXECUTABLE_SUFFIX}").is_file():
            return "has no bin/stanc (run `make build` there)"
        if tuple(map(int, re.findall(r"\d+", self.version)[:2])) < OLDEST_VERSION:
            return f"is CmdStan {self.version}, older than {'.'.join(map(str, OLDEST_VERSION))}"
        return None

    def identity(self) -> str:
        """All that can make this toolchain build a different executable from the same program."""
        flags = [] if self.is_ours else [os.environ.get(name) for name in COMPILER_VARIABLES]
        packages = sorted(os.listdir(self.prefix / "conda-meta")) if self.prefix else []  # noqa: PTH208
        relevant = [name for name in packages if name.startswith(("cmdstan", "tbb", "gxx", "clang"))]
        return json.dumps([str(self.cmdstan), self.version, self.local_settings, flags, relevant])

    def build_environment(self) -> dict[str, str]:
        """The variables for make. This process's own are left as they are."""
        environment = dict(os.environ)
        if self.is_ours:  # Other flags would silently rule out the precompiled header.
            environment = {k: v for k, v in environment.items() if k not in COMPILER_VARIABLES and "CONDA" not in k}
        if self.prefix and environment.get("CONDA_PREFIX") != str(self.prefix):
            environment = _activated(self.prefix, environment)
        return environment

    def make(self, environment: dict[str, str]) -> str:
        """The make program, once it and a compiler are known to be there."""
        path = environment.get("PATH", "")
        names = [environment["MAKE"]] if "MAKE" in environment else ["make", "mingw32-make"]
        make = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
        chosen = re.findall(r"^CXX\s*:?=\s*(\S+)", self.local_settings, re.MULTILINE)
        usual = "clang++" if sys.platform == "darwin" else "g++"
        compiler = next(iter(chosen + environment.get("CXX", "").split()), usual)
        if not make or not ("$" in compiler or shutil.which(compiler, path=path)):
            missing = f"the C++ compiler {compiler}" if make else "make"
            raise ToolchainError(
                f"The CmdStan in {self.cmdstan} needs {missing}, which is not on the PATH. "
                f'{REMEDY}, or use engine="embedded".'
            )
        return make


def _activated(prefix: Path, environment: dict[str, str]) -> dict[str, str]:
    from rattler.shell import ActivationVariables, Shell, activate

    windows = os.name == "nt"
    path = environment.get("PATH", "").split(os.pathsep)
    script = activate(prefix, ActivationVariables(None, path), Shell.cmd_exe if windows else Shell.bash).script
    report = "import json, os; print(); print(json.dumps(dict(os.environ)))"
    with scratch_folder() as folder:
        file = Path(folder, "activate.bat")
        run = f'"{sys.executable}" -I -c "{report}"' if windows else '"$1" -I -c "$2"'
        file.write_text(f"{script}\n{run}\n")
        bash = shutil.which("bash", path=os.pathsep.join([*path, os.defpath])) or "bash"
        command = ["cmd", "/c", str(file)] if windows else [bash, str(file), sys.executable, report]
        environment = environment | {"PATH": os.pathsep.join([*path, os.defpath])}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode:
        raise ToolchainError(f"Cannot activate {prefix}: {result.stderr.strip()[-300:]}. {REMEDY}.")
    return json.loads(result.stdout.splitlines()[-1])


def our_prefix() -> Path:
    return toolchain_folder() / "cmdstan-2.39"


def find_toolchain() -> Toolchain | None:
    """The CmdStan to use: $CMDSTAN, the one installed here, a conda environment's, or ~/.cmdstan's newest."""
    if chosen := os.environ.get("CMDSTAN"):
        toolchain = Toolchain(Path(chosen).expanduser().absolute())
        if fault := toolchain.fault():
            raise ToolchainError(f"$CMDSTAN is {chosen}, which {fault}. Correct or unset it. {REMEDY}.")
        return toolchain
    folders = [Path(prefix) / IN_PREFIX for prefix in (os.environ.get("CONDA_PREFIX"), sys.prefix) if prefix]
    if (our_prefix() / INSTALLED_MARKER).exists():
        private(toolchain_folder())
        folders.insert(0, our_prefix() / IN_PREFIX)
    by_version = Path.home().glob(".cmdstan/cmdstan-*")
    folders += sorted(by_version, key=lambda folder: list(map(int, re.findall(r"\d+", folder.name))), reverse=True)
    return next((toolchain for toolchain in map(Toolchain, folders) if not toolchain.fault()), None)


def require_toolchain() -> Toolchain:
    if toolchain := find_toolchain():
        return toolchain
    raise ToolchainError(f'CmdStan is not installed. {REMEDY}, or use engine="embedded".')
