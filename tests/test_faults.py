"""Interrupts, kills, limits and long sessions, with real processes."""

import asyncio
import gc
import os
import pty
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from engines.awkward import PROGRAM, SLOW, sample
from engines.processes import is_running, running_chains, wait_until
from support import COIN, ROOT

import stanchion as st
from stanchion.core.errors import LimitError
from stanchion.engines.protocol import ChainError

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")

ENDLESS = {"survey": False, "warmup": 10**8, "chains": 6}


def python(code, *arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "OPENBLAS_NUM_THREADS": "1"} | options.pop("env", {})
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], text=True, env=environment, **streams)


def assert_idle():
    """Neither a child nor a thread is still at work."""
    assert not running_chains(os.getpid())
    before = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - before < 0.05


@pytest.mark.parametrize("options", [ENDLESS, {"draws": 10**6}], ids=["sampling", "surveying"])
def test_a_timeout_stops_running_and_queued_chains(engine, options):
    st.Model.from_code(PROGRAM, engine)
    with pytest.raises(LimitError, match=r"time limit of 0\.5 s"):
        sample(engine, SLOW, timeout=0.5, **options)
    assert_idle()


INTERRUPTED = f"""
import sys, time
from engines.awkward import SLOW, sample
sample(sys.argv[1], draws=1, warmup=0, survey=False, chains=1)
print("started", flush=True)
try:
    sample(sys.argv[1], SLOW, **{ENDLESS})
except KeyboardInterrupt:
    print("interrupted", sample(sys.argv[1], seed=1).diagnose().ok)
"""


def test_ctrl_c_leaves_no_child_or_file_and_the_session_usable(engine, tmp_path):
    st.Model.from_code(PROGRAM, engine)
    with python(INTERRUPTED, engine, env={"TMPDIR": str(tmp_path)}) as process:
        assert process.stdout.readline() == "started\n"
        chains = wait_until(lambda: running_chains(process.pid)) if engine == "cmdstan" else time.sleep(0.5) or []
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[0] == "interrupted True\n"
    assert not any(map(is_running, chains)) and not list(tmp_path.iterdir())


def test_chains_do_not_outlive_a_parent_that_is_killed(tmp_path):
    st.Model.from_code(PROGRAM, "cmdstan")
    with python(INTERRUPTED.replace("SLOW, **", "**"), "cmdstan", env={"TMPDIR": str(tmp_path)}) as process:
        process.stdout.readline()
        chains = wait_until(lambda: running_chains(process.pid))
        process.kill()
    assert wait_until(lambda: not any(map(is_running, chains)))


def test_the_chains_that_outlive_a_killed_one_can_be_recovered():
    st.Model.from_code(PROGRAM, "cmdstan")
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(sample, "cmdstan", {"work": 2000}, chains=3, draws=300, warmup=300, survey=False)
        os.kill(wait_until(lambda: running_chains(os.getpid(), "id=2"))[0], signal.SIGKILL)
        with pytest.raises(ChainError, match=r"Chain 2 was killed by SIGKILL.*2 of 3 chains") as caught:
            running.result()
    whole = sample("cmdstan", {"work": 2000}, chains=3, draws=300, warmup=300, survey=False)
    assert (caught.value.fit["x"] == whole["x"][[0, 2]]).all()
    assert not caught.value.fit.diagnose().ok


FULL_DISK = """
import resource, signal, stanchion as st
from engines.awkward import sample
sample("cmdstan", draws=5, survey=False)
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
try:
    sample("cmdstan", survey=False)
except st.StanchionError as error:
    print(error)
"""


def test_output_that_cannot_be_written_is_an_error():
    with python(FULL_DISK) as process:
        assert "SIGXFSZ" in process.communicate(timeout=120)[0]


def test_a_long_session_keeps_memory_disk_and_handles_flat(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model = st.Model.builtin("beta_binomial", engine)

    def used():
        gc.collect()
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return resident, *(len(list(folder.iterdir())) for folder in (Path("/proc/self/fd"), tmp_path))

    firsts, readings = set(), []
    for count in (20, 200):
        firsts |= {model.sample(COIN, chains=2, draws=200)["pi"][0, 0] for _ in range(count)}
        readings.append(used())
    assert len(firsts) == 220
    assert readings[1][0] < readings[0][0] + 5e6 and readings[1][1:] == readings[0][1:]


def test_ten_fits_at_once_inside_an_event_loop(engine):
    model, surroundings = st.Model.builtin("beta_binomial", engine), (Path.cwd(), dict(os.environ))

    async def fits():
        together = await asyncio.gather(*(asyncio.to_thread(model.sample, COIN, seed=seed) for seed in range(10)))
        return together, model.sample(COIN, seed=9)

    together, alone = asyncio.run(fits())
    assert len({fit["pi"].tobytes() for fit in together}) == 10
    assert (together[9]["pi"] == alone["pi"]).all()
    assert (Path.cwd(), dict(os.environ)) == surroundings


PROGRESS = """
import contextlib, sys
from engines.awkward import sample
with contextlib.suppress(KeyboardInterrupt):
    sample(sys.argv[1], survey=False, warmup=10**8, timeout=60)
"""


def test_a_long_run_shows_progress_on_a_terminal_and_nothing_elsewhere(engine):
    st.Model.from_code(PROGRAM, engine)
    screen, terminal = pty.openpty()
    with python(PROGRESS, engine) as piped, python(PROGRESS, engine, stderr=terminal, env={"TERM": "xterm"}) as shown:
        os.close(terminal)
        seen = b""
        while seen.count(b"Sampling") < 10:  # The bar is drawn ten times a second, so the other has had its chance.
            seen += os.read(screen, 100_000)
        for process in (piped, shown):
            process.send_signal(signal.SIGINT)
        assert shown.communicate(timeout=60)[0] == "" and piped.communicate(timeout=60) == ("", "")
    os.close(screen)


CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
import numpy as np, stanchion as st
from stanchion.core.errors import LimitError

model = st.Model.builtin("normal_normal", "embedded")
prior = {"known_sd": 1, "prior_mean": 0, "prior_sd": 1}
for attempt in (
    lambda: st.Model(sys.argv[1]),
    lambda: st.Model("/dev/zero"),
    lambda: st.Model.from_code(" " * 3_000_000),
    lambda: model.sample(sys.argv[1]),
    lambda: model.sample(prior | {"y": range(10**9)}),
    lambda: model.sample(prior | {"y": np.zeros(100_000)}),
    lambda: model.sample(prior | {"y": [1]}, draws=10**8),
    lambda: model.sample(prior | {"y": [1]}).extend(10**8),
    lambda: model.sample(prior | {"y": [1]}).predict({"y": np.zeros(100_000)}),
    lambda: st.Model.from_code("parameters { vector[2000000000] x; }", "embedded").sample(),
):
    try:
        attempt()
    except LimitError as error:
        print(error)
"""


def test_requests_past_a_limit_are_refused_within_a_cap_on_memory_and_time(tmp_path):
    with (huge := tmp_path / "huge.json").open("wb") as file:
        file.truncate(3 * 10**9)
    with python(CAPPED, huge) as process:
        output, errors = process.communicate(timeout=120)
    assert errors == "" and ["limit" in line for line in output.splitlines()] == [True] * 10
