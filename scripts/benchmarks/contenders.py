"""One whole default call of each sampler: from the program's and the data's paths to arrays of draws."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import stanchion as st
from stanchion.engines.cmdstan.cache import private, toolchain_folder
from stanchion.engines.cmdstan.toolchain import require_toolchain
from stanchion.engines.embedded.tape import stanli

type Contender = Callable[[Path, int], Mapping[str, Any] | st.Fit]


def stanchion(engine: str, case: Path, seed: int) -> st.Fit:
    return st.Model(case / "model.stan", engine).sample(case / "data.json", seed=seed, progress=False)


def activated_environment() -> dict[str, str]:
    """What CmdStanPy needs in order to use the same CmdStan and compiler."""
    toolchain = require_toolchain()
    return toolchain.build_environment() | {"CMDSTAN": str(toolchain.cmdstan)}


@cache
def built_by_cmdstanpy(program: Path) -> Path:
    """A copy of the program, since CmdStanPy builds beside the source."""
    import cmdstanpy

    logging.getLogger("cmdstanpy").disabled = True
    text = program.read_bytes()
    copy = private(private(toolchain_folder()) / "benchmark") / f"m{hashlib.sha256(text).hexdigest()[:16]}.stan"
    if not copy.exists():
        copy.write_bytes(text)
    before = dict(os.environ)
    os.environ.update(activated_environment())
    cmdstanpy.CmdStanModel(stan_file=copy)
    os.environ.clear()
    os.environ.update(before | {"CMDSTAN": str(require_toolchain().cmdstan)})
    return copy


def cmdstanpy_default(case: Path, seed: int) -> Mapping[str, Any]:
    import cmdstanpy

    model = cmdstanpy.CmdStanModel(stan_file=built_by_cmdstanpy(case / "model.stan"))
    fit = model.sample(str(case / "data.json"), seed=seed, show_progress=False)
    return {name: x.reshape(fit.chains, -1, *x.shape[1:]) for name, x in fit.stan_variables().items()}


@cache
def _translated(program: Path) -> str:
    """The peers' build cache: Stanchion keeps stanli's translation of a program too."""
    return stanli.stan_to_mir(program.read_text())


def stanli_default(case: Path, seed: int) -> Mapping[str, Any]:
    fit = stanli.Model(mir=_translated(case / "model.stan"), data=case / "data.json").sample(seed=seed, refresh=0)
    return {name: fit.draws(name) for name in fit.variables}


def nutpie_on_stanli(adaptation: str, case: Path, seed: int) -> Mapping[str, Any]:
    import nutpie
    from nutpie.compile_stan import CompiledStanModel

    library = nutpie._lib.StanLibrary(stanli._runtime_lib_path())
    manifest = {"build_id": stanli.build_id(), "mir": _translated(case / "model.stan"), "name": "model"}
    data = f'{{"__stanli": {json.dumps(manifest)}, {(case / "data.json").read_text().lstrip()[1:]}'
    native = nutpie._lib.StanModel(library, {}, {}, {}, seed, data, None)
    model = CompiledStanModel(dims={}, _coords={}, code="", data={}, library=library, model=native)
    trace = nutpie.sample(model, chains=4, seed=seed, progress_bar=False, adaptation=adaptation)
    return {name: np.asarray(values) for name, values in trace.posterior.data_vars.items()}


OURS: dict[str, Contender] = {"Embedded": partial(stanchion, "embedded"), "CmdStan": partial(stanchion, "cmdstan")}
PEERS: dict[str, Contender] = {
    "CmdStanPy": cmdstanpy_default,
    "stanli": stanli_default,
    "nutpie": partial(nutpie_on_stanli, "diag"),
    "nutpie low-rank": partial(nutpie_on_stanli, "low_rank"),
}
