import pytest
from troubled_programs import CENTRED_SCHOOLS, NO_PRIOR, NORMAL, SCHOOLS, TWO_PEAKS

import stanchion as st

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")

FUNNEL_BESIDE_MODES = """parameters { real x; real<lower=0> spread; vector[8] effect; }
model { spread ~ normal(0, 1); effect ~ normal(0, spread);
        target += log_mix(0.3, normal_lpdf(x | 0, 1), normal_lpdf(x | 30, 1)); }"""
FIXED = {"draws": 100, "warmup": 100}


@pytest.mark.parametrize(
    ("code", "options", "reasons"),
    [
        (NORMAL, {}, ["Pooled pilots, from a maximum"]),
        (TWO_PEAKS, {}, ["Pooled pilots, from a maximum"] * 2),
        (NORMAL, {"warmup": 200}, ["Stan's adaptation, as the options ask, from a maximum"]),
        (NORMAL, {"survey": False}, ["the survey was turned off"]),
        (NORMAL, {"inits": {"x": 1}}, ["inits were given"]),
        (NO_PRIOR, FIXED, ["may be improper"]),
        ("generated quantities { real x = normal_rng(0, 1); }", {}, ["there are no parameters"]),
        (CENTRED_SCHOOLS, {"data": SCHOOLS, **FIXED}, ["no finite maximum"]),
        (FUNNEL_BESIDE_MODES, FIXED, ["a group of chains that stayed apart"] * 2),
        (NORMAL.replace("real", "vector[501]"), {"draws": 20}, ["more than 500 dimensions"]),
    ],
)
def test_each_way_to_start_is_recorded_with_its_reason(code, options, reasons):
    fit = st.Model.from_code(code, "embedded").sample(seed=1, **options)
    assert len(fit.plans) == len(reasons)
    assert all(reason in plan for reason, plan in zip(reasons, fit.plans, strict=True)), fit.plans


def test_a_longer_fit_keeps_its_plans_and_leaves_the_first_as_it_was(tmp_path):
    fit = st.Model.from_code(TWO_PEAKS, "embedded").sample(seed=1)
    once = fit.extend(100)
    assert st.load(once.save(tmp_path / "fit.nc")).plans == fit.plans
    assert (fit.extend(100)["x"] == once["x"]).all()
    assert (once.extend(100)["x"][:, -100:] != once["x"][:, -100:]).all()


def test_a_lone_group_of_chains_does_not_pass_for_a_maximum():
    fit = st.Model.from_code(FUNNEL_BESIDE_MODES.replace("0.3", "1e-7"), "embedded").sample(
        seed=1, draws=200, warmup=150
    )
    assert "a group of chains" in fit.plans[0]
    assert fit._posterior.peak is None
