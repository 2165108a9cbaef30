"""The keys of the manifest that is written today. Read "Format" in docs/saving.md before changing one."""

import json

import h5py
import numpy as np
import pytest
from fits import embedded
from troubled_programs import NEAL, TWO_PEAKS

import stanchion as st

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")

GROUPS = """data { int J; vector[J] y; int N; array[N] int<lower=1, upper=J> site; }
parameters { real level; real<lower=0> spread; vector[J] z; }
model { level ~ normal(0, 5); spread ~ normal(0, 2); z ~ std_normal(); y ~ normal(level + spread * z, 0.3); }"""
GROUP_DATA = {"y": np.linspace(-2, 2, 16), "site": list("abcdefghijklmnop")}
FITS = {
    "recentred": lambda: embedded(GROUPS).sample(GROUP_DATA, seed=1),
    "with a note": lambda: embedded(NEAL).sample(seed=1),
    "multimodal": lambda: embedded(TWO_PEAKS).sample(seed=1),
    "metropolis": lambda: embedded(TWO_PEAKS).metropolis(seed=1),
    "gibbs": lambda: st.gibbs(
        {"x": lambda rng, _: rng.normal()},
        {"x": 0.0, "y": 0.0},
        log_density=lambda values: -(values["x"] ** 2 + values["y"] ** 2) / 2,
        seed=1,
        chains=2,
        draws=100,
    ),
}

RUN = "adaptation draws parameters settings stats unconstrained warmup_draws warmup_stats"
PEAK = "log_density misfit point root"
NUTS_SETTINGS = "engine engine_version max_depth metric sampler seed target_accept thin warmup"
NUTS_STATS = "acceptance_rate diverging energy lp n_steps reached_max_treedepth step_size tree_depth"
ANY_FIT = {
    "": "calls evidence job locations modes non_centred peak plans repairs run search unused_chain versions",
    "/evidence": "findings notes",
    "/run": RUN,
    "/versions": "arviz cmdstanpy numpy pandas platform python scipy stanchion stanli xarray",
}
STAN_PROGRAM = ANY_FIT | {
    "/job": "data engine factors labels omitted seed source",
    "/job/labels": "coords dims",
    "/job/source": "name origins text",
}
NUTS = STAN_PROGRAM | {
    "/calls": "chains max_depth save_warmup survey thin",
    "/peak": PEAK,
    "/search": "complete finite_maximum optima starts width",
}
KEYS = {
    "recentred": NUTS | {
        "/job/factors": "J",
        "/job/factors/J": "coded dim labels sorted_here",
        "/run/adaptation": "inverse_metric position step_size "
        "warp_anchors warp_centre warp_moved warp_shares warp_shift warp_stretch",
        "/run/settings": f"{NUTS_SETTINGS} recentred",
        "/run/stats": NUTS_STATS,
    },
    "with a note": NUTS | {
        "/evidence/notes": "advice evidence kind variable",
        "/run/adaptation": "inverse_metric position step_size",
        "/run/settings": NUTS_SETTINGS,
        "/run/stats": NUTS_STATS,
    },
    "multimodal": NUTS | {
        "/modes": "inside peak relative_error run weight",
        "/modes/peak": PEAK,
        "/modes/run": RUN,
        "/modes/run/adaptation": "inverse_metric position step_size",
        "/modes/run/settings": NUTS_SETTINGS,
        "/modes/run/stats": NUTS_STATS,
        "/run/settings": NUTS_SETTINGS,
        "/run/stats": f"{NUTS_STATS} mode",
    },
    "metropolis": STAN_PROGRAM | {
        "/run/adaptation": "dofs factors lp means mix points scale segment weights",
        "/run/settings": "chains evaluations peaks proposal sampler seed steps stopped tempering thin warmup",
        "/run/stats": "acceptance_rate lp",
    },
    "gibbs": ANY_FIT | {
        "/run/adaptation": "axes continuous_scales fractional lp points segment",
        "/run/settings": "chains sampler seed steps stopped thin warmup",
        "/run/stats": "acceptance_rate lp",
    },
}  # fmt: skip
# The keys of these are the user's own names.
BY_NAME = ("/draws", "/locations", "/data", "/dims", "/coords")


def keys_under(value, path=""):
    """Each key with the path to it. The entries of a list share its path."""
    if isinstance(value, list):
        for entry in value:
            yield from keys_under(entry, path)
    elif isinstance(value, dict) and "$array" in value:
        assert value.keys() == {"$array", "shape", "type", "crc32"}
    elif isinstance(value, dict) and not path.endswith(BY_NAME):
        for key, entry in value.items():
            yield path, key
            yield from keys_under(entry, f"{path}/{key}")


@pytest.mark.parametrize("name", FITS)
def test_the_manifest_has_exactly_these_keys(name, tmp_path):
    with h5py.File(FITS[name]().save(tmp_path / "fit.nc")) as file:
        assert file.attrs["stanchion_format"] == 2
        manifest = json.loads(file["stanchion/manifest"][...].tobytes())
    assert set(keys_under(manifest)) == {(path, key) for path, keys in KEYS[name].items() for key in keys.split()}
