from dataclasses import replace

import numpy as np
import pytest
from support import COIN, errors_off
from troubled_programs import CENTRED_SCHOOLS, NORMAL, SCHOOLS, SMALL_SPREAD, STUBBORN_SCHOOLS, TWO_PEAKS

import stanchion as st
from stanchion.core.monitor import Monitor
from stanchion.diagnostics.findings import Finding
from stanchion.engines.selection import open_engine
from stanchion.nuts.diagnosis import diagnose
from stanchion.nuts.history import History
from stanchion.nuts.modes.weights import weigh
from stanchion.nuts.repair import Repair
from stanchion.nuts.request import Request
from stanchion.nuts.runner import ModePlan, Runner

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")

SLOW = "parameters { vector[30] x; } model { x ~ normal(0, 1); }"
AB_TEST = """parameters { vector<lower=0, upper=1>[2] p; }
model { p ~ beta(2, 18); {120, 145} ~ binomial(1000, p); }"""


def embedded(code, data=None, **options):
    return st.Model.from_code(code, "embedded").sample(data, seed=1, **options)


def test_a_funnel_is_repaired_and_explained(engine):
    model = st.Model.from_code(CENTRED_SCHOOLS, engine)
    fit = model.sample(SCHOOLS, seed=1)
    assert errors_off(fit["spread"] < 1, SMALL_SPREAD) < 4
    assert fit.diagnose().ok
    assert fit.variables == ["effect", "centre", "spread"]
    assert "non-centred" in fit.repairs[0]
    assert "offset=centre, multiplier=spread" in str(fit.diagnose())
    assert errors_off(fit.extend(3000)["spread"] < 1, SMALL_SPREAD) < 4
    assert not model.sample(SCHOOLS, seed=1, survey=False).diagnose().ok


def test_a_funnel_written_as_a_loop_over_a_local_is_repaired():
    loop = "real at = centre; for (j in 1:J) effect[j] ~ normal(at, spread);"
    fit = embedded(CENTRED_SCHOOLS.replace("effect ~ normal(centre, spread);", loop), SCHOOLS)
    assert errors_off(fit["spread"] < 1, SMALL_SPREAD) < 4
    assert fit.diagnose().ok


def test_a_funnel_that_cannot_be_rewritten_gets_careful_runs_and_is_not_called_ok():
    fit = embedded(STUBBORN_SCHOOLS, SCHOOLS)
    assert fit.settings["target_accept"] > 0.9
    assert fit.draws > 1000
    assert "funnel" in fit.diagnose().kinds


def test_given_run_lengths_turn_repair_off():
    fit = embedded(CENTRED_SCHOOLS, SCHOOLS, warmup=500, draws=500)
    assert (fit.repairs, fit.draws, fit.diagnose().ok) == ((), 500, False)


def test_slow_chains_are_continued_until_they_pass():
    fit = embedded(SLOW, warmup=200, max_depth=1)
    summary = fit.summary()
    assert any("Continued" in step for step in fit.repairs)
    assert summary["r_hat"].max() <= 1.01
    assert summary[["ess_bulk", "ess_tail"]].min(axis=None) >= 400
    assert errors_off(fit["x"], 0) < 4


def test_chains_in_modes_that_the_survey_missed_are_weighed():
    problem, request = embedded(TWO_PEAKS)._posterior.problem, Request()
    with open_engine(problem, Monitor()) as opened:
        runner = Runner(problem, opened, Monitor(), History())
        split = weigh(
            runner, runner.run([ModePlan(replace(request.plan(), inits=[{"x": x} for x in (0, 0, 900, 900)]))])
        )
        repair = Repair(runner, request)
        repaired = repair.apply(repair.choose_remedy(split, diagnose(split)), split)
    assert (split.draws["x"] < 10).mean() == 0.5
    assert (repaired.draws["x"] < 10).mean() == pytest.approx(0.2, abs=0.01)


def test_divergences_of_a_discarded_run_stay_unless_a_longer_one_clears_them():
    wall = "parameters { real x; } model { x ~ normal(0, 1); if (x > 2.9) target += negative_infinity(); }"
    fit = embedded(wall, draws=1000)
    assert fit.repairs
    assert "divergences" in fit.diagnose().kinds


def test_the_findings_of_a_discarded_run_survive_extension():
    history = History(
        findings=(Finding("divergences", "x", "In a discarded run, some diverged.", ""),), unused_chain=99
    )
    marked = st.Fit(replace(embedded(NORMAL)._posterior, history=history))
    assert not marked.extend(100).diagnose().ok


def test_target_ess_decides_the_length():
    fit = embedded(NORMAL, target_ess=9000)
    assert 9000 <= fit.summary()[["ess_bulk", "ess_tail"]].min(axis=None) < 18000


def test_extend_continues_the_chains_with_fresh_randomness(engine):
    fit = st.Model.builtin("beta_binomial", engine).sample(COIN, seed=1, warmup=300)
    longer = fit.extend(1000).extend(1000)
    assert (fit.draws, longer.draws) == (1000, 3000)
    np.testing.assert_array_equal(longer["pi"][:, :1000], fit["pi"])
    np.testing.assert_allclose(longer.stats["step_size"][:, -1], fit.stats["step_size"][:, -1], rtol=1e-12)
    thirds = longer["pi"].reshape(12, 1000)
    assert np.abs(np.corrcoef(thirds) - np.eye(12)).max() < 0.2
    assert errors_off(longer["pi"], 11 / 14) < 4


@pytest.mark.parametrize("options", [{}, {"warmup": 200}])
def test_extend_keeps_the_metric_of_a_narrow_ridge(engine, options):
    ridge = "parameters { real a; real b; } model { a ~ normal(0, 1); b ~ normal(a, 1e-4); }"
    longer = st.Model.from_code(ridge, engine).sample(seed=1, **options).extend(500)
    steps = longer.stats["n_steps"]
    assert steps[:, -500:].mean() == pytest.approx(steps[:, :-500].mean(), rel=0.15)


def test_expect_reaches_a_requested_error():
    fit = embedded(AB_TEST)
    rough = fit.expect(lambda d: d["p"][..., 1] > d["p"][..., 0])
    fine = fit.expect(lambda d: d["p"][..., 1] > d["p"][..., 0], mcse=0.0005)
    assert rough.mcse > 0.002
    assert fine.mcse <= 0.0005
    assert abs(fine.value - 0.9494) < 4 * fine.mcse
    assert fit.draws == 1000
    assert fit.expect(lambda d: d["p"][..., 0] > 0.9).mcse > 0
    np.testing.assert_allclose(fit.expect(lambda d: d["p"]).value, [122 / 1020, 147 / 1020], atol=1e-3)
    with pytest.raises(st.StanchionError, match="one for each chain and draw"):
        fit.expect(lambda d: d["p"][0])
