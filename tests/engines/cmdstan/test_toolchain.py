"""Finding, installing and building, each in a scratch cache."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from engines.processes import children, running_chains, wait_until
from support import COIN

import stanchion as st
from stanchion.core.errors import ToolchainError
from stanchion.engines.cmdstan import cache
from stanchion.engines.cmdstan.building import is_built
from stanchion.engines.cmdstan.install import install_cmdstan
from stanchion.engines.cmdstan.toolchain import (
    INSTALLED_MARKER,
    Toolchain,
    find_toolchain,
    our_prefix,
    require_toolchain,
)
from stanchion.language.source import Source

PROGRAM = 'parameters { real x; }\nmodel {\n#include "prior (1).stan"\n}'
BUILD = "import sys, stanchion; print(stanchion.Model(sys.argv[1], 'cmdstan').executable)"


def fake_cmdstan(folder, version="2.39.0"):
    (folder / "bin").mkdir(parents=True)
    (folder / "make").mkdir()
    (folder / "bin" / "stanc").touch()
    (folder / "makefile").write_text(f"CMDSTAN_VERSION := {version}\n")
    return folder


@pytest.fixture
def bare_machine(tmp_path_factory, monkeypatch):
    """A home with no CmdStan."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("STANCHION_CACHE", str(home / "cache"))
    for name in ("CMDSTAN", "CONDA_PREFIX", "CXX", "MAKE"):
        monkeypatch.delenv(name, raising=False)
    return home


def test_the_build_cache_through_its_faults(tmp_path, monkeypatch):
    """One story, because each build is slow."""
    folder = tmp_path / "my models; $(touch oops) モデル"
    folder.mkdir()
    (path := folder / "a+b (1).stan").write_text(PROGRAM)
    (prior := folder / "prior (1).stan").write_text("x ~ normal(3, 1);")
    monkeypatch.setenv("CMDSTAN", str(require_toolchain().cmdstan))
    monkeypatch.setenv("STANCHION_CACHE", str(folder / "cache"))
    monkeypatch.setenv("TMPDIR", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()

    def start():
        return subprocess.Popen([sys.executable, "-c", BUILD, path], stdout=subprocess.PIPE, text=True)

    with start() as doomed:
        wait_until(lambda: list(scratch.glob("*/model.hpp")))
        makes = children(doomed.pid)
        doomed.kill()
        for make in makes:
            os.killpg(make, signal.SIGKILL)
    assert not is_built(Source.from_file(path), require_toolchain())

    def built(_):
        return (found := st.Model(path, "cmdstan").executable), found.stat().st_mtime_ns

    others = [start(), start()]
    with ThreadPoolExecutor(2) as threads:
        ((executable, stamp),) = set(threads.map(built, range(2)))
    assert [other.communicate()[0].strip() for other in others] == [str(executable)] * 2
    path.touch()
    assert built(0) == (executable, stamp)
    assert cache.builds_folder().stat().st_mode & 0o777 == 0o700

    os.truncate(executable, 1000)
    model = st.Model(path, "cmdstan")
    assert model.sample(seed=1)["x"].mean() == pytest.approx(3, abs=0.2)

    before = prior.stat()
    prior.write_text("x ~ normal(7, 1);")
    os.utime(prior, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not is_built(Source.from_file(path), require_toolchain())

    with ThreadPoolExecutor(1) as thread:  # With chains still queued.
        running = thread.submit(model.sample, seed=1, chains=24, draws=5000, survey=False)
        wait_until(lambda: running_chains(os.getpid()))
        assert cache.clear_cache() > 1e6
        assert running.result()["x"].shape == (24, 5000)
    assert not list(tmp_path.rglob("oops"))


def test_other_options_or_another_cmdstan_mean_another_build(tmp_path, monkeypatch):
    one, two = Toolchain(fake_cmdstan(tmp_path / "one")), Toolchain(fake_cmdstan(tmp_path / "two"))
    identities = [one.identity(), two.identity()]
    (one.cmdstan / "make" / "local").write_text("STAN_THREADS=true\n")
    identities.append(one.identity())
    monkeypatch.setenv("CXXFLAGS", "-march=native")
    identities.append(one.identity())
    (one.cmdstan / "makefile").write_text("CMDSTAN_VERSION := 2.40.0\n")
    assert len({*identities, one.identity(), one.identity()}) == 5


def test_the_least_recently_used_builds_go_first(bare_machine):
    for age in range(4):
        (cache.private(cache.builds_folder() / str(age)) / "model").write_bytes(bytes(100_000))
        os.utime(cache.builds_folder() / str(age), (1000 - age, 1000 - age))
    cache.trim_builds(250_000)
    assert sorted(entry.name for entry in cache.builds_folder().iterdir()) == ["0", "1"]


def test_without_cmdstan_the_embedded_engine_serves(bare_machine):
    assert st.Model.builtin("beta_binomial").sample(COIN).engine == "embedded"
    with pytest.raises(ToolchainError, match=r"not installed.*install-cmdstan"):
        st.Model.builtin("beta_binomial", "cmdstan")


def test_where_cmdstan_is_looked_for(bare_machine, monkeypatch):
    for version in ("2.38.0", "2.100.0", "2.20.0"):
        fake_cmdstan(bare_machine / ".cmdstan" / f"cmdstan-{version}", version)
    assert find_toolchain().version == "2.100.0"
    monkeypatch.setenv("CONDA_PREFIX", str(bare_machine / "conda"))
    conda = fake_cmdstan(bare_machine / "conda" / "bin" / "cmdstan")
    ours = fake_cmdstan(our_prefix() / "bin" / "cmdstan")
    assert find_toolchain().cmdstan == conda
    (our_prefix() / INSTALLED_MARKER).touch()
    assert find_toolchain().cmdstan == ours
    monkeypatch.setenv("CMDSTAN", str(bare_machine / ".cmdstan" / "cmdstan-2.20.0"))
    with pytest.raises(ToolchainError, match=r"\$CMDSTAN is .* older than 2.37"):
        find_toolchain()
    monkeypatch.setenv("CMDSTAN", str(bare_machine / "nowhere"))
    with pytest.raises(ToolchainError, match=r"\$CMDSTAN is .*nowhere.* no CmdStan makefile.*install-cmdstan"):
        st.Model.builtin("beta_binomial")


@pytest.mark.parametrize(("present", "missing"), [("g++", "needs make"), ("make", "needs the C.. compiler")])
def test_a_missing_tool_is_named_with_the_fix(bare_machine, monkeypatch, present, missing):
    fake_cmdstan(bare_machine / ".cmdstan" / "cmdstan-2.39.0")
    (bare_machine / present).touch(0o700)
    monkeypatch.setenv("PATH", str(bare_machine))
    with pytest.raises(ToolchainError, match=f"{missing}.*install-cmdstan"):
        st.Model.builtin("beta_binomial")


def test_a_cache_that_cannot_be_made_is_named(bare_machine):
    fake_cmdstan(bare_machine / ".cmdstan" / "cmdstan-2.39.0")
    (bare_machine / "cache").touch()
    with pytest.raises(ToolchainError, match="STANCHION_CACHE"):
        st.Model.builtin("beta_binomial")


# Root may write anywhere, so it gives that up once it has imported all that a build needs.
IN_READ_ONLY_CACHE = """
import os, filelock, stanchion.model, stanchion.engines.cmdstan.building
if os.getuid() == 0:
    os.setuid(os.stat(os.environ["STANCHION_CACHE"]).st_uid)
stanchion.Model.from_code("parameters { real x; }", "cmdstan")
"""


@pytest.mark.parametrize("has_builds", [False, True])
def test_a_read_only_cache_says_so(has_builds):
    with cache.scratch_folder() as name:
        (folder := Path(name)).chmod(0o755)
        (kept := folder / "cache").mkdir()
        if has_builds:
            (kept / "builds").mkdir()
        for path in [*kept.iterdir(), kept]:
            os.chown(path, os.getuid() or 65534, -1)
            path.chmod(0o500)
        variables = {"STANCHION_CACHE": str(kept), "CMDSTAN": str(fake_cmdstan(folder / "cmdstan"))}
        command = [sys.executable, "-c", IN_READ_ONLY_CACHE]
        said = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True).stderr
    assert f"ToolchainError: The cache {kept} is read-only" in said


def test_an_interrupted_install_is_not_taken_for_whole_and_an_unreachable_channel_is_named(bare_machine):
    remains = fake_cmdstan(our_prefix() / "bin" / "cmdstan")
    assert find_toolchain() is None
    with pytest.raises(ToolchainError, match=r"Could not fetch CmdStan.*Check the network"):
        install_cmdstan(lambda line: None, channel=(bare_machine / "no-channel").as_uri())
    assert not remains.exists() and find_toolchain() is None


def test_installing_again_fetches_nothing(tmp_path):
    said = []
    assert install_cmdstan(said.append, channel=(tmp_path / "no-channel").as_uri()) == require_toolchain()
    assert "is ready" in said[0]
