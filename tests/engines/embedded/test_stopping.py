"""Any program can be stopped, and runs in a worker just as it would here."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from engines.processes import children, is_running, wait_until

import stanchion as st
from stanchion.core.budget import Budget, OutOfTimeError
from stanchion.core.errors import InputError, UnsupportedError
from stanchion.core.monitor import Monitor
from stanchion.data.binding import bind
from stanchion.data.problem import Problem
from stanchion.engines.embedded import placement, worker
from stanchion.engines.embedded.engine import EmbeddedEngine
from stanchion.engines.embedded.workers import own_worker, stop_idle_workers
from stanchion.engines.protocol import KilledError, Plan

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
    pytest.mark.filterwarnings("ignore::stanchion.FitWarning"),
]

PATIENCE = 10  # Seconds, on a busy machine. The programs would take hours.
NORMAL = "parameters { real m; } model { m ~ std_normal(); }"
SPIN = "functions { real spin(real x) { real y = x; while (y < 1e9) y *= 1.0; return y; } }"
ENDLESS = SPIN + "parameters { real m; } model { m ~ normal(spin(m), 1); }"
HONEST = """parameters { real m; }
    model { int i = 0; while (i < 2) { m ~ normal(i, 1); i += 1; } }
    generated quantities { real z = normal_rng(m, 1); }"""
# It never ends above `edge`.
CLIFF = """data { real edge; } parameters { real m; }
    model { real y = m; while (y > edge) y *= 1.0; y ~ std_normal(); }"""
# stanli takes a time to load this that grows with the square of its length.
RECURRENCE = """parameters { real m; }
    model { vector[60000] v; v[1] = m; for (i in 2:60000) v[i] = v[i - 1] * m; v ~ normal(0, 1); }"""
DEAR_UNLESS_REJECTED = """parameters { vector[2] m; } model { if (m[1] < 0.2) reject("");
    m ~ normal(1, [1e-4, 1e7]); target += 1e-30 * sum(exp(rep_vector(m[1], 2000000))); }"""


def embedded(code):
    return st.Model.from_code(code, "embedded")


def workers(parent=None):
    def is_worker(pid):
        try:
            return worker.__name__ in Path(f"/proc/{pid}/cmdline").read_text()
        except OSError:
            return False

    return list(filter(is_worker, children(parent or os.getpid())))


def open_files():
    return len(list(Path("/proc/self/fd").iterdir()))


def processor_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def spinning_worker(parents):
    """It has computed for longer than it takes to start."""
    return wait_until(lambda: [pid for parent in parents() for pid in workers(parent) if processor_seconds(pid) > 0.5])[
        0
    ]


def when_spinning(action):
    """Call `action` with the worker's number, from another thread."""
    threading.Thread(target=lambda: action(spinning_worker(lambda: [os.getpid()])), daemon=True).start()


def press_ctrl_c(_worker):
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@pytest.fixture(autouse=True)
def no_workers_before_or_after():
    stop_idle_workers()
    yield
    stop_idle_workers()


@pytest.mark.parametrize(
    ("code", "options"),
    [
        (ENDLESS, {}),
        (ENDLESS, {"survey": False, "chains": 1}),
        (SPIN + "transformed data { real s = spin(1); }" + NORMAL, {}),
        (SPIN + "parameters { real<lower=spin(1)> m; }", {}),
        (SPIN + "data { array[spin(1) > 0] real y; }" + NORMAL, {"data": {"y": [1.0]}}),
        (SPIN + NORMAL + "generated quantities { real z = spin(m); }", {}),
        ('transformed data { while (1) print(""); }' + NORMAL, {}),
        ("transformed data { real s = 0; for (i in 1:1000000) for (j in 1:1000000) s += j; }" + NORMAL, {}),
        ("functions { int f(int n) { return n ? f(n - 1) * f(n - 1) : 1; } } transformed data { int s = f(50); }", {}),
        ("transformed data { real s = 0; int n; if (s > 0) n = 1; for (i in n:1) s += 1; }" + NORMAL, {}),
        ("transformed data { vector[300000] v; real s = 0; for (i in 1:300000) s += size(v); }" + NORMAL, {}),
        (RECURRENCE, {}),
        (DEAR_UNLESS_REJECTED, {"survey": False}),
        ("parameters { vector[3000000] m; } model { m ~ std_normal(); }", {"draws": 1}),
        ("parameters { vector[2] m; } model { m ~ normal(0, [1e-4, 1e7]); }", {"max_depth": 30, "survey": False}),
    ],
)
def test_the_time_limit_ends_it_and_leaves_nothing(code, options):
    model, threads, started = embedded(code), set(threading.enumerate()), time.monotonic()
    with pytest.raises(OutOfTimeError):
        model.sample(seed=1, timeout=0.4, **options)
    assert time.monotonic() - started < PATIENCE
    assert not workers() and set(threading.enumerate()) <= threads


def predict_for_ever():
    code = "data { real x; }" + NORMAL + "generated quantities { real z = m; while (z < x) z *= 1.0; }"
    embedded(code).sample({"x": -100}, seed=1, draws=10).predict({"x": 100})


def fit_many_on_threads():
    with ThreadPoolExecutor(1) as pool:
        st.fit_many(embedded(ENDLESS), [{}, {}], executor=pool, survey=False)


@pytest.mark.parametrize(
    "door",
    [
        lambda: embedded(ENDLESS).sample(),
        lambda: embedded(ENDLESS).metropolis(),
        lambda: embedded(ENDLESS).laplace(),
        lambda: embedded(ENDLESS).quadrature(),
        predict_for_ever,
        fit_many_on_threads,
    ],
)
def test_ctrl_c_ends_it_through_every_door(door):
    when_spinning(press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        door()
    assert not workers()


@pytest.mark.parametrize(
    ("ending", "error"), [(press_ctrl_c, KeyboardInterrupt), (lambda pid: os.kill(pid, signal.SIGKILL), KilledError)]
)
def test_a_density_works_again_after_its_worker_is_ended(ending, error):
    density = embedded(CLIFF).density({"edge": 5})
    when_spinning(ending)
    with pytest.raises(error):
        density.log_density(np.array([[6.0]]))
    assert density.log_density(np.array([[2.0]])) == -2


def test_a_survey_that_strays_into_an_endless_loop_is_given_up():
    density = embedded(CLIFF).density({"edge": 5})
    density.budget = Budget.lasting(0.1)
    assert density.log_density(np.array([[6.0]])) == -np.inf
    assert not workers()


@pytest.mark.parametrize(
    ("call", "ending"),
    [
        ("model.sample()", signal.SIGTERM),
        ("model.sample()", signal.SIGKILL),
        ("st.fit_many(model, [{}])", signal.SIGKILL),
    ],
)
def test_no_process_outlives_python(call, ending):
    script = f"import sys, stanchion as st; model = st.Model.from_code(sys.argv[1], 'embedded'); {call}"
    with subprocess.Popen([sys.executable, "-c", script, ENDLESS], stderr=subprocess.DEVNULL) as parent:
        try:
            spinning = spinning_worker(lambda: [parent.pid, *children(parent.pid)])
            started = [spinning, *children(parent.pid)]
        finally:
            parent.send_signal(ending)
    wait_until(lambda: not any(map(is_running, started)), PATIENCE)


def test_a_program_that_must_end_starts_no_process():
    code = """functions { real unused(real x) { while (1) {} return x; } }
        data { int N; vector[N] y; } parameters { real m; } model { for (n in 1:N) y[n] ~ normal(m, 1); }"""
    embedded(code).sample({"y": np.zeros(2000)}, seed=1, draws=10)
    embedded(SPIN + NORMAL + "generated quantities { real z = spin(m); }").density()
    assert not workers()


def test_a_worker_gives_the_same_numbers_and_prints(monkeypatch, capsys):
    code = """transformed data { real shift = normal_rng(0, 1); print("shift ", shift); }
        parameters { vector[2] m; } model { m ~ normal(shift, 1); }
        generated quantities { real z = normal_rng(m[1], 1); print(z); }"""

    def results():
        fit = embedded(code).sample(seed=1, chains=1, draws=50).extend(5)
        return fit["m"].tolist(), fit["z"].tolist(), fit.predict()["z"].tolist(), capsys.readouterr().out

    here = results()
    assert not workers() and here[3].startswith("shift")
    monkeypatch.setattr(placement, "LONGEST_CALL_SECONDS", 0)
    assert results() == here and workers()


def test_nuts_alone_moves_to_a_worker_if_its_trees_may_be_deep():
    shallow = embedded(NORMAL).sample(seed=1, survey=False)
    assert not workers()
    assert (embedded(NORMAL).sample(seed=1, survey=False, max_depth=30)["m"] == shallow["m"]).all() and workers()


def test_only_a_slow_gradient_is_refused_and_it_is_not_left_running():
    code = """data { int N; matrix[N, 3] X; } parameters { vector[3] b; }
        model { for (n in 1:N) { real m = %s; if (m > 0) target += -m; else target += m; } }"""
    data = {"X": np.ones((20_000, 3))}
    assert embedded(code % "b[1]").density(data).log_density(np.ones((1, 3))) == -20_000
    with pytest.raises(UnsupportedError, match="branches on a parameter"):
        embedded(code % "X[n] * b").density(data)
    assert not workers()


def test_the_variants_of_one_fit_are_timed_once(monkeypatch):
    code = "data { int N; } parameters { real b; } model { for (n in 1:N) if (b > n) target += -b; }"
    program, monitor = embedded(code)._program, Monitor()
    problems = [Problem(program, bind(program, {"N": 1000}), 1, "embedded") for _ in range(3)]
    EmbeddedEngine(problems[0], monitor)
    monkeypatch.setattr("stanchion.engines.embedded.remote.RemoteHandle.apply", lambda *_: True)  # It is too slow.
    EmbeddedEngine(problems[1], monitor)
    EmbeddedEngine(problems[0], Monitor())
    with pytest.raises(UnsupportedError, match="branches on a parameter"):
        EmbeddedEngine(problems[2], Monitor())


def test_errors_keep_their_class_and_the_worker():
    density = embedded(HONEST.replace("real m", "real<lower=0> m")).density()
    before = workers()
    with pytest.raises(InputError, match="outside the declared constraints"):
        density.unconstrain({"m": -1})
    assert workers() == before != []


def test_progress_reaches_the_monitor():
    program, monitor = embedded(HONEST)._program, Monitor(progress=True)
    with monitor:
        engine = EmbeddedEngine(Problem(program, bind(program, {}), 1, "embedded"), monitor)
        engine.sample(Plan(chains=2, warmup=200_000, draws=1))
    assert sum(monitor.done.values()) > 0


def test_one_worker_serves_many_fits_and_threads_and_keeps_nothing():
    def fit():
        return embedded(HONEST).sample(seed=1, draws=10)["z"].tolist()

    def on_a_new_thread():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(fit).result()

    first = on_a_new_thread()
    before = workers(), open_files()
    assert [on_a_new_thread(), on_a_new_thread(), fit(), fit()] == 4 * [first]
    assert workers() == before[0] and open_files() <= before[1]
    gc.collect()
    assert own_worker().call(lambda _: None, eval, f"len(__import__('sys').modules['{worker.__name__}'].held)") == 0


def test_stopping_one_thread_spares_the_others():
    density, points = embedded(HONEST).density(), np.linspace(-1, 1, 9)[:, None]
    expected = density.log_density(points)
    with ThreadPoolExecutor(2) as pool:
        doomed = pool.submit(embedded(ENDLESS).sample, timeout=0.4)
        assert (pool.submit(density.log_density, points).result() == expected).all()
        assert isinstance(doomed.exception(), OutOfTimeError)
    assert (density.log_density(points) == expected).all()


FORK = """
import os, sys, numpy as np, stanchion as st
density = st.Model.from_code(sys.argv[1], "embedded").density()
expected = density.log_density(np.ones((1, 1)))
child = os.fork()
assert all(density.log_density(np.ones((1, 1))) == expected for _ in range(200))
if child:
    assert os.waitpid(child, 0)[1] == 0 and density.log_density(np.ones((1, 1))) == expected
"""


def test_a_fork_starts_its_own_worker():
    command = [sys.executable, "-W", "always::ResourceWarning", "-W", "ignore::DeprecationWarning", "-c", FORK, HONEST]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
