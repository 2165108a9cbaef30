"""Everything besides sampling that a user waits for."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from cases import cases_in, table
from contenders import activated_environment
from simulated import SETS, write_cases

import stanchion as st
from stanchion.core.run import Run
from stanchion.core.settings import Settings
from stanchion.nuts.posterior import Posterior

COIN = {"successes": 9, "trials": 10, "prior_alpha": 2, "prior_beta": 2}
OUR_SUMMARY = f"import stanchion as st; print(st.Model.builtin('beta_binomial', 'embedded').sample({COIN}).summary())"
PEER_SUMMARY = f"""import arviz, cmdstanpy
fit = cmdstanpy.CmdStanModel(stan_file="coin.stan").sample({COIN}, show_progress=False)
print(arviz.summary(arviz.from_cmdstanpy(fit), var_names="pi"))"""
WIDE = """parameters { real mu; } model { mu ~ std_normal(); }
generated quantities { array[100000] real wide = normal_rng(rep_vector(mu, 100000), 1); }"""
WIDE_DRAWS = 100
MEASURED = """import time
from memory import peak_bytes as peak
{setup}
before, started = peak(), time.perf_counter()
array = {call}
print([time.perf_counter() - started, (peak() - before) / array.nbytes])"""


def seconds(call: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def python(folder: Path, *arguments: str, **variables: str) -> str:
    command = [sys.executable, *arguments]
    environment = os.environ | variables | {"PYTHONPATH": str(Path(__file__).parent)}
    return subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True, text=True).stdout


def row(task: str, ours: float, peer: str, theirs: float) -> list[object]:
    return [task, f"{ours:.3f}", peer, f"{theirs:.3f}", f"{theirs / ours:.1f}"]


def alone(task: str, ours: float) -> list[object]:
    return [task, f"{ours:.3f}", "", "", ""]


def starting(folder: Path) -> list[list[object]]:
    (folder / "coin.stan").write_text(st.Model.builtin("beta_binomial", "embedded").code)
    activated = activated_environment()
    # conda-forge turns precompiled headers off. GCC would find ours all the same, unless the header is found elsewhere.
    header = folder / "plain" / "stan" / "model" / "model_header.hpp"
    header.parent.mkdir(parents=True)
    header.write_text(Path(activated["CMDSTAN"], "stan/src/stan/model", header.name).read_text())
    flags = f"-I {folder / 'plain'} {activated.get('CXXFLAGS', '')}"
    as_packaged = activated | {"MAKEFLAGS": "PRECOMPILED_HEADERS=false", "CXXFLAGS": flags}
    build = "import cmdstanpy; cmdstanpy.CmdStanModel(stan_file='coin.stan', force_compile=True)"
    ours = seconds(lambda: python(folder, "-c", OUR_SUMMARY))
    compiling = seconds(lambda: python(folder, "-c", PEER_SUMMARY, **as_packaged), 1)
    cached = seconds(lambda: python(folder, "-c", PEER_SUMMARY, **activated))
    caches = (str(folder / f"cache{number}") for number in range(3))
    our_build = "import stanchion as st; st.Model('coin.stan', 'cmdstan')"
    first = seconds(
        lambda: python(folder, "-c", our_build, STANCHION_CACHE=next(caches), CMDSTAN=activated["CMDSTAN"]), 3
    )
    settings = [word for name, value in COIN.items() for word in ("--set", f"{name}={value}")]
    command = ["-m", "stanchion", "sample", "beta_binomial", "--engine", "embedded", *settings]
    return [
        alone("`python -c 'import stanchion'`", seconds(lambda: python(folder, "-c", "import stanchion"))),
        alone("`stanchion --help`", seconds(lambda: python(folder, "-m", "stanchion", "--help"))),
        row("New process to printed summary", ours, "CmdStanPy and ArviZ, compiling", compiling),
        row("New process to printed summary", ours, "CmdStanPy and ArviZ, cached", cached),
        row("The same by `stanchion sample`", seconds(lambda: python(folder, *command)), "The same", cached),
        row(
            "First CmdStan build",
            first,
            "conda-forge's default",
            seconds(lambda: python(folder, "-c", build, **as_packaged), 3),
        ),
    ]


def summarising() -> list[object]:
    import arviz

    draws = {"x": np.random.default_rng(1).normal(size=(4, 1000, 2000))}
    run = Run(draws, {}, ("x",), Settings(sampler="none", seed=0, warmup=0, thin=1))
    tree = arviz.from_dict({"posterior": draws})
    ours = seconds(lambda: st.Fit(Posterior.of(run)).summary(), 3)
    theirs = seconds(lambda: arviz.summary(tree, round_to="none"), 3)
    ours_table, their_table = st.Fit(Posterior.of(run)).summary(), arviz.summary(tree, round_to="none")
    for column in ("mean", "sd", "mcse_mean", "ess_bulk", "r_hat"):
        np.testing.assert_allclose(ours_table[column], their_table[column].astype(float), rtol=1e-6, atol=1e-12)
    return row("Summary of 2,000 variables", ours, "ArviZ", theirs)


def wide_output(folder: Path) -> list[list[object]]:
    (folder / "wide.stan").write_text(WIDE)
    activated = activated_environment()
    setup = "import cmdstanpy; model = cmdstanpy.CmdStanModel(stan_file='wide.stan')"
    call = f"model.sample(seed=1, iter_sampling={WIDE_DRAWS}, show_progress=False).stan_variable('wide')"
    theirs, _ = json.loads(python(folder, "-c", MEASURED.format(setup=setup, call=call), **activated))
    rows = []
    for engine in ("embedded", "cmdstan"):
        setup = f"import cmdstanpy, stanchion; model = stanchion.Model('wide.stan', '{engine}')"
        call = f"model.sample(seed=1, draws={WIDE_DRAWS})['wide']"
        ours, memory = json.loads(python(folder, "-c", MEASURED.format(setup=setup, call=call)))
        task = f"100,000 columns, 4 x {WIDE_DRAWS} draws, {engine}; memory {memory:.1f} times the draws"
        rows.append(row(task, ours, "CmdStanPy", theirs))
    return rows


def cross_checking(folder: Path) -> list[object]:
    """The slowest of the simulated cases that have up to 10 parameters."""
    times = {}
    for case in (case for kind in SETS for case in cases_in(write_cases(kind, folder / kind))):
        model = st.Model(case / "model.stan", "embedded")
        if model.density(case / "data.json").dim <= 10:
            times[case.name] = seconds(partial(st.crosscheck, model.sample(case / "data.json", seed=1), seed=1), 3)
    slowest = max(times, key=times.get)
    return alone(f"Cross-check, slowest of {len(times)} small models (`{slowest}`)", times[slowest])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = [*starting(Path(folder)), summarising(), *wide_output(Path(folder))]
        rows.append(cross_checking(Path(folder)))
    print(table(["Task", "Seconds", "Peer", "Peer, seconds", "Times as fast"], rows))
