"""Makes the project's virtual environment. This file must run on whichever Python the machine has."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
FETCHED = ROOT / ".python"
IS_USABLE = "import sys, ensurepip; sys.exit(sys.version_info < (3, 12))"
FETCH = """
import asyncio, sys, rattler
async def fetch():
    virtual = rattler.VirtualPackage.detect()
    await rattler.install(await rattler.solve(["conda-forge"], ["python=3.12"], virtual_packages=virtual), sys.argv[1])
asyncio.run(fetch())
"""


def _run(command: list, failure: str, **options: object) -> None:
    if subprocess.call([str(word) for word in command], **options):
        sys.exit(failure)


def _usable(python: object) -> bool:
    found = shutil.which(str(python))
    return bool(found) and not subprocess.run([found, "-c", IS_USABLE], capture_output=True).returncode


def _recent_python() -> str:
    """A Python 3.12 or later: this one, one on the PATH, one of pyenv's, or else conda-forge's."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    fetched = FETCHED / ("python.exe" if os.name == "nt" else "bin/python")
    named = [f"python3.{minor}" for minor in range(12, 16)]
    for python in [sys.executable, *named, *sorted(pyenv.glob("versions/3.1[2-9]*/bin/python")), fetched]:
        if _usable(python):
            return str(python)
    print("No Python 3.12 or later was found, so one is being fetched from conda-forge.", flush=True)
    with tempfile.TemporaryDirectory() as tools:
        failure = "Could not fetch Python 3.12. Install it, then run this again."
        _run([sys.executable, "-m", "pip", "install", "--quiet", "--target", tools, "py-rattler"], failure)
        shutil.rmtree(FETCHED, ignore_errors=True)
        _run([sys.executable, "-c", FETCH, FETCHED], failure, env={**os.environ, "PYTHONPATH": tools})
    return str(fetched)


def prepare(extra: str = "") -> None:
    """Install the project, with an optional extra, unless that was done for this very pyproject.toml."""
    if not _usable(PYTHON) or not PYTHON.with_name("pip" + PYTHON.suffix).exists():
        _run([_recent_python(), "-m", "venv", "--clear", ENVIRONMENT], f"Could not create {ENVIRONMENT}.")
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()[:16]
    if not any(ENVIRONMENT.glob(f"installed-{digest}-{extra or '*'}")):
        print(f"Installing Stanchion and its libraries in {ENVIRONMENT}", flush=True)
        target = f"{ROOT}[{extra}]" if extra else ROOT
        _run([PYTHON, "-m", "pip", "install", "--quiet", "--editable", target], "pip could not install the libraries.")
        (ENVIRONMENT / f"installed-{digest}-{extra or 'base'}").touch()


def run_in_environment(arguments: list, extra: str = "", **options: object) -> int:
    prepare(extra)
    try:
        return subprocess.call([str(word) for word in (PYTHON, *arguments)], **options)
    except KeyboardInterrupt:
        return 130
