import itertools
from dataclasses import replace

import numpy as np
import pytest
from support import errors_off
from troubled_programs import CENTRED_SCHOOLS, NORMAL, SCHOOLS, SMALL_SPREAD, STUBBORN_SCHOOLS, TWO_PEAKS

import stanchion as st
from stanchion.core.errors import ComputationError, LimitError
from stanchion.core.monitor import Monitor
from stanchion.engines.embedded.engine import EmbeddedEngine
from stanchion.engines.protocol import KilledError
from stanchion.engines.selection import open_engine
from stanchion.nuts.diagnosis import diagnose
from stanchion.nuts.history import History
from stanchion.nuts.modes.weights import weigh
from stanchion.nuts.repair import Repair
from stanchion.nuts.request import Request
from stanchion.nuts.runner import ModePlan, Runner

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")

SLOW = "parameters { vector[30] x; } model { x ~ normal(0, 1); }"
# No search finds the narrow mode.
HIDDEN_PLACE = [37, -61, 83]
HIDDEN_MODE = """data { real weight; } parameters { vector[3] x; }
model { target += log_mix(weight, normal_lpdf(x | [37, -61, 83]', 0.01), normal_lpdf(x | 0, 1)); }"""


@pytest.fixture
def upset(monkeypatch):
    """`upset(n, change)` passes the plan of the nth run, pilots aside, through `change`."""
    sample, changes, numbers = EmbeddedEngine.sample, {}, itertools.count(1)

    def upset_sample(engine, plan):
        change = changes.get(next(numbers))
        return sample(engine, change(plan) if change else plan)

    monkeypatch.setattr(EmbeddedEngine, "sample", upset_sample)
    return changes.__setitem__


def raising(error):
    def change(plan):
        raise error

    return change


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


def test_chains_in_a_negligible_mode_are_dropped_and_the_surveys_maximum_stays(upset):
    upset(1, lambda plan: replace(plan, starts=np.vstack([plan.starts[:2], HIDDEN_PLACE, HIDDEN_PLACE])))
    fit = embedded(HIDDEN_MODE, {"weight": 1e-12}, warmup=200)
    assert "2 separate regions, of which 1 may hold mass" in fit.repairs[0]
    assert fit.diagnose().ok
    assert np.abs(fit["x"]).max() < 10
    np.testing.assert_array_equal(fit._posterior.peak.point, fit._posterior.history.locations[0]["x"])


def test_each_of_several_modes_is_sampled_again_and_keeps_its_weight():
    wall = "model { y ~ normal(0, 1); if (y > 2.5) target += negative_infinity();"
    fit = embedded(TWO_PEAKS.replace("real x;", "real x; real y;").replace("model {", wall), draws=400)
    assert "Sampled 400 draws again" in fit.repairs[0]
    assert (fit["x"] < 10).mean() == pytest.approx(0.2, abs=0.02)


def crawling(plan):
    return replace(plan, max_depth=1, step_size=plan.step_size / 1000)


@pytest.mark.parametrize("change", [crawling, raising(KilledError("Killed."))])
def test_a_non_centred_run_that_is_worse_or_fails_gives_way_to_careful_runs(upset, change):
    upset(2, change)
    fit = embedded(CENTRED_SCHOOLS, SCHOOLS, draws=1000)
    assert "Sampled 1,000 draws again" in fit.repairs[0]
    assert "non-centred: the same posterior" not in " ".join(fit.repairs)
    assert not fit.diagnose().ok


@pytest.mark.parametrize(
    ("error", "repairs"),
    [
        (ComputationError("It broke."), ("A repair failed, and the run before it was kept: It broke.",)),
        (LimitError("There is no room."), ()),
    ],
)
def test_a_failed_repair_keeps_the_run_before_it(upset, error, repairs):
    upset(2, raising(error))
    fit = embedded(SLOW, warmup=200, max_depth=1)
    assert (fit.repairs, fit.draws, fit.diagnose().ok) == (repairs, 1000, False)


def test_a_failure_on_the_way_to_target_ess_is_an_error(upset):
    upset(2, raising(LimitError("There is no room.")))
    with pytest.raises(LimitError, match="no room"):
        embedded(NORMAL, target_ess=9000)


def test_a_target_ess_that_more_draws_cannot_reach_is_a_finding():
    fit = embedded(TWO_PEAKS, survey=False, inits=[{"x": x} for x in (0, 0, 900, 900)], target_ess=777)
    assert (fit.repairs, fit.draws) == ((), 1000)
    assert any(
        finding.kind == "slow_mixing" and "777" in finding.evidence for finding in fit._posterior.history.findings
    )
    assert "slow_mixing" in fit.diagnose().kinds


def test_stans_own_warm_up_takes_over_from_a_first_run_that_fails(upset):
    upset(1, raising(ComputationError("The chains ran away.")))
    fit = embedded(NORMAL)
    assert "our own warm-up failed" in fit.plans[0]
    assert (fit.settings["warmup"], fit.diagnose().ok) == (1000, True)
