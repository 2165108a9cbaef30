from dataclasses import replace

import pytest
from support import errors_off
from troubled_programs import CENTRED_SCHOOLS, NORMAL, SCHOOLS, SMALL_SPREAD, STUBBORN_SCHOOLS, TWO_PEAKS

import stanchion as st
from stanchion.core.monitor import Monitor
from stanchion.engines.selection import open_engine
from stanchion.nuts.diagnosis import diagnose
from stanchion.nuts.history import History
from stanchion.nuts.modes.weights import weigh
from stanchion.nuts.repair import Repair
from stanchion.nuts.request import Request
from stanchion.nuts.runner import ModePlan, Runner

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")

SLOW = "parameters { vector[30] x; } model { x ~ normal(0, 1); }"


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


def test_target_ess_decides_the_length():
    fit = embedded(NORMAL, target_ess=9000)
    assert 9000 <= fit.summary()[["ess_bulk", "ess_tail"]].min(axis=None) < 18000
