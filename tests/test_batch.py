import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from support import COIN, errors_off

import stanchion as st
from stanchion.batch import run_all
from stanchion.core.errors import ComputationError, InputError

COINS = [COIN, COIN | {"successes": 11}, COIN | {"successes": 2}, COIN]


@pytest.fixture(scope="module")
def model():
    return st.Model.builtin("beta_binomial", "embedded")


@pytest.fixture(scope="module")
def dask():
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as client:
        yield client


def fitted(model, executor=None):
    with pytest.warns(st.FitWarning, match=r"1 of 4 fits failed \(1\)") as warned:
        fits = st.fit_many(model, COINS, seed=1, executor=executor)
    assert len(warned) == 1
    return fits


def test_one_failed_fit_does_not_lose_the_rest(engine):
    first, failed, third, fourth = fitted(st.Model.builtin("beta_binomial", engine))
    assert isinstance(failed, InputError) and "successes is 11" in str(failed)
    assert errors_off(first["pi"], 11 / 14) < 4 and errors_off(third["pi"], 4 / 14) < 4
    assert not np.array_equal(first["pi"], fourth["pi"])
    assert first.engine == engine and first.extend(10).draws == first.draws + 10


def test_results_do_not_depend_on_the_executor(model, dask):
    expected = fitted(model)
    spawned = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    for executor in ThreadPoolExecutor(2), spawned, dask.get_executor():
        with executor:
            fits = fitted(model, executor)
        assert isinstance(fits[1], InputError)
        assert all(np.array_equal(fits[k]["pi"], expected[k]["pi"]) for k in (0, 2, 3))
    assert np.array_equal(model.sample(COIN, seed=expected[3].seed)["pi"], expected[3]["pi"])


def test_calibration_does_not_depend_on_the_executor(model, dask):
    def simulate(rng):
        pi = rng.beta(2, 2)
        return {"pi": pi}, COIN | {"successes": rng.binomial(10, pi)}

    executors = None, dask.get_executor()
    local, remote = (st.calibrate(model, simulate, simulations=20, seed=1, executor=each) for each in executors)
    assert local.ranks.equals(remote.ranks)
    with pytest.raises(InputError, match="get_executor"):
        st.calibrate(model, simulate, executor=dask)


def test_groups_of_a_table_give_fits_by_name():
    table = pd.DataFrame({"site": ["a", "b"] * 3, "y": [1, 20, 2, 21, 0, 22]})
    model = st.Model.builtin("gamma_poisson", "embedded")
    fits = st.fit_many(model, table.groupby("site"), constants={"prior_shape": 1, "prior_rate": 1}, seed=1)
    assert list(fits) == ["a", "b"] and errors_off(fits["b"]["lambda"], 16) < 4


def test_fits_that_are_not_ok_give_one_warning(model):
    with ThreadPoolExecutor(2) as threads, pytest.warns(st.FitWarning, match="2 of 2 fits are not ok") as warned:
        st.fit_many(model, {"a": COIN, "b": COIN}, draws=10, executor=threads, seed=1)
    assert len(warned) == 1


def test_a_process_that_dies_loses_only_its_own_task():
    outcomes = run_all(lambda k: os._exit(1) if k == 2 else k, [(k,) for k in range(6)], None, False)
    assert isinstance(outcomes.pop(2), ComputationError) and outcomes == [0, 1, 3, 4, 5]


def test_a_script_needs_no_main_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import stanchion as st\nprint('started')\n"
        f"print(len(st.fit_many(st.Model.builtin('beta_binomial', 'embedded'), [{COIN}] * 3, seed=1)[2]['pi']))"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["started", "4"], "")


def test_an_interrupt_stops_the_workers(tmp_path):
    code = (
        "import os, pathlib, time\nfrom stanchion.batch import run_all\n"
        "run_all(lambda: pathlib.Path(str(os.getpid())).touch() or time.sleep(600), [()] * 50, None, False)"
    )
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as parent:
        while parent.poll() is None and not list(tmp_path.iterdir()):
            time.sleep(0.05)
        parent.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in parent.communicate(timeout=60)[1]
    for worker in tmp_path.iterdir():
        with pytest.raises(ProcessLookupError):
            os.kill(int(worker.name), 0)


@pytest.mark.parametrize(
    ("datasets", "options", "message"),
    [(COIN, {}, "use model.sample"), (COINS, {"draw": 5}, "Did you mean 'draws'"), (COINS, {"chains": 0}, "chains")],
)
def test_mistakes_are_refused_before_any_fit(model, datasets, options, message):
    with pytest.raises(InputError, match=message):
        st.fit_many(model, datasets, **options)
