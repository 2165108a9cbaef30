"""Programs that fail or never end, on CmdStan. The data choose the fault and its block."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from engines.processes import children, is_running, running_chains, wait_until

import stanchion as st
from stanchion.core.errors import ComputationError, LimitError, ShapeError
from stanchion.engines.cmdstan.executable import Executable

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")

PROGRAM = """functions {
  real faulty(int fault, real x) {
    vector[2] pair = [0, 0]';
    if (fault == 1 && x > 1) return pair[fault + 2];
    if (fault == 2) { real e = 1 + x ^ 2; while (e > 0) e = 2 + sin(e); return e; }
    if (fault == 3) { matrix[500000000, 100000000] vast; return vast[1, fault]; }
    return 0;
  }
}
data { array[4] int fault; real lift; real y; }
transformed data { real zero = faulty(fault[1], 2); }
parameters { real x; }
transformed parameters { real twice = 2 * x + faulty(fault[2], x); }
model { y ~ normal(x + zero + faulty(fault[3], x), 1); }
generated quantities { real more = faulty(fault[4], x);
  real drawn = normal_rng(0, x + lift); }
"""
BLOCKS = ["transformed data", "transformed parameters", "model", "generated quantities"]
INDEX, ENDLESS, MEMORY = 1, 2, 3


def data(block=None, fault=0, **changes):
    return {"fault": [fault * (block == each) for each in BLOCKS], "lift": 100, "y": 0} | changes


@pytest.fixture(scope="module")
def model():
    return st.Model.from_code(PROGRAM, "cmdstan")


def busy_children():
    """An idle worker of the embedded engine may wait for the next program."""

    def ticks():
        stats = (open(f"/proc/{pid}/stat").read() for pid in children(os.getpid()) if is_running(pid))  # noqa: PTH123, SIM115
        return sum(int(stat.rpartition(")")[2].split()[11]) for stat in stats)

    before = ticks()
    time.sleep(0.2)
    return ticks() > before


@pytest.mark.parametrize("survey", [True, False])
@pytest.mark.parametrize("block", BLOCKS)
def test_an_index_out_of_range_is_an_error_with_its_line(model, block, survey):
    with pytest.raises(ShapeError, match=r"index 3 out of range.*line 4"):
        model.sample(data(block, INDEX), seed=1, survey=survey)


def test_an_index_that_is_out_of_range_everywhere_ends_the_search_early(monkeypatch):
    code = """data { array[2] int g; vector[2] y; } parameters { vector[3] a; }
    model { a ~ std_normal(); y ~ normal(a[g], 1); }"""
    model, runs, run = st.Model.from_code(code, "cmdstan"), [], Executable.run

    def counted(*arguments, **options):
        runs.append(arguments)
        assert len(runs) < 20
        return run(*arguments, **options)

    monkeypatch.setattr(Executable, "run", counted)
    with pytest.raises(ShapeError, match=r"index 4 out of range.*line 2"):
        model.sample({"g": [1, 4], "y": [0, 0]}, seed=1)


def test_an_index_out_of_range_is_no_rejection_to_the_other_methods(engine):
    code = """data { vector[2] y; } parameters { real a; }
    model { a ~ normal(0, 1); int i = 1; if (a > 1) i = 3; target += y[i]; }"""
    model, given = st.Model.from_code(code, engine), {"y": [0, 0]}
    assert np.isfinite(model.density(given).log_density(np.zeros((1, 1)))).all()
    for method in model.quadrature, model.metropolis, lambda y: model.density(y).log_density(np.full((1, 1), 2.0)):
        with pytest.raises(ShapeError, match="line 2"):
            method(given)


def test_an_index_that_only_the_survey_puts_out_of_range_does_not_stop_the_fit(model):
    assert model.sample(data("model", INDEX, y=-50), seed=1).diagnose().ok


def test_a_failing_rng_gives_its_reason_and_line_and_loses_nothing_else(model):
    fit = model.sample(data(lift=0), seed=1, draws=200)
    assert "normal_rng: Scale parameter" in str(fit.diagnose()) and "line 16" in str(fit.diagnose())
    assert "normal_rng" not in str(model.sample(data(), seed=1, draws=200).diagnose())
    again = fit.predict()
    np.testing.assert_allclose(again["twice"], 2 * fit["x"])
    np.testing.assert_array_equal(np.isnan(again["drawn"]), fit["x"] <= 0)
    with pytest.raises(ComputationError, match=r"every draw: normal_rng.*line 16"):
        fit.predict({"lift": -100})
    with pytest.raises(ShapeError, match=r"index 3 out of range.*line 4"):
        fit.predict({"fault": [0, 0, 0, INDEX]})


@pytest.mark.parametrize("survey", [True, False])
def test_one_chain_fails_to_start_as_four_do(model, survey):
    messages = set()
    for chains in (1, 4):
        with pytest.raises(ComputationError, match=r"No starting point.*Not finite in the data: y") as caught:
            model.sample(data(y=np.inf), seed=1, chains=chains, survey=survey)
        messages.add(str(caught.value))
    assert len(messages) == 1


@pytest.mark.parametrize("block", BLOCKS)
def test_running_out_of_memory_says_so(model, block):
    with pytest.raises(LimitError, match="Out of memory"):
        model.sample(data(block, MEMORY), seed=1, survey=False)


@pytest.mark.parametrize(("block", "how"), [*((block, "timeout") for block in BLOCKS), ("model", "interrupt")])
@pytest.mark.parametrize("survey", [True, False])
def test_an_endless_loop_is_stopped(model, block, how, survey):
    timer = threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT] if how == "interrupt" else [os.getpid(), 0])
    started = time.monotonic()
    with pytest.raises(LimitError if how == "timeout" else KeyboardInterrupt):
        timer.start()
        try:
            model.sample(data(block, ENDLESS), seed=1, survey=survey, timeout=0.5 if how == "timeout" else None)
        finally:
            timer.cancel()
    assert time.monotonic() - started < 5 and not running_chains(os.getpid()) and not busy_children()


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_chains_in_a_loop_die_with_python(model, ending):
    code = f"import stanchion as st; st.Model.from_code({PROGRAM!r}).sample({data('model', ENDLESS)}, survey=False)"
    with subprocess.Popen([sys.executable, "-c", code]) as python:
        chains = wait_until(lambda: running_chains(python.pid))
        time.sleep(0.1)
        python.send_signal(getattr(signal, ending))
    assert wait_until(lambda: not any(map(is_running, chains)), 5)
