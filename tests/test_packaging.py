"""Installed outside the checkout, the package runs the main job."""

import os
import shutil
import subprocess
import sys

import pytest
from support import COIN, ROOT

JOB = f"""
import stanchion as st
check = st.crosscheck(st.Model.builtin("beta_binomial", "embedded").sample({COIN}, seed=1))
check.report("report.html")
print(st.__file__, check.verdict)
"""


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(route, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("src", "stan"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    if route == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
    else:
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        for step in (("init",), ("add", "."), (*identity, "commit", "-m", "All")):
            run("git", *step, cwd=source)
        package = f"git+{source.as_uri()}"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, package)
    shutil.rmtree(source)
    printed = run(sys.executable, "-c", JOB, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})
    assert printed.split() == [str(site / "stanchion" / "__init__.py"), "agree"]
    assert (site / "bin" / "stanchion").exists()


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, stanchion; print(*sys.modules)"
    assert {"numpy", "pandas", "scipy", "stanli"}.isdisjoint(run(sys.executable, "-c", code).split())
