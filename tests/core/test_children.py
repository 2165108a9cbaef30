import os
import signal
import subprocess
import sys
import time

import pytest

from stanchion.core.children import Child

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs process groups")

# Everything started inherits standard output, so that pipe ends only once they have all gone.
PARENT = """
import os, subprocess, sys, threading, time
from stanchion.core import children
kind = sys.argv[1]
children.KERNEL_WATCHES &= kind != "shell"
start = subprocess.Popen if kind == "plain" else children.Child
started = []
thread = threading.Thread(target=lambda: started.append(start(["sh", "-c", "sleep 4 & sleep 4"])))
thread.start()
thread.join()
if kind == "forked" and not os.fork():
    os.close(1)
    time.sleep(4)
    os._exit(0)
time.sleep(0.2)
print(started[0].poll(), flush=True)
time.sleep(60)
"""


def seconds_outlived(kind, ending):
    with subprocess.Popen([sys.executable, "-W", "ignore", "-c", PARENT, kind], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"None\n"
        parent.send_signal(ending)
        started = time.monotonic()
        parent.stdout.read()
        return time.monotonic() - started


@pytest.mark.parametrize(
    ("kind", "ending"), [("usual", "SIGTERM"), ("usual", "SIGKILL"), ("shell", "SIGKILL"), ("forked", "SIGKILL")]
)
def test_children_and_grandchildren_die_with_the_process_and_not_with_the_thread(kind, ending):
    assert seconds_outlived(kind, getattr(signal, ending)) < 2


def test_control_a_plain_child_lives_on():
    assert seconds_outlived("plain", signal.SIGTERM) > 2


def test_kill_reaches_grandchildren():
    started = time.monotonic()
    with Child(["sh", "-c", "sleep 30 & echo ready; sleep 30"], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        child.kill()
        child.stdout.read()
    assert child.returncode == -signal.SIGKILL
    assert time.monotonic() - started < 10


def test_no_descriptor_is_left_open():
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    finished = Child(["true"])
    assert finished.wait() == 0
    with pytest.raises(FileNotFoundError):
        Child(["/no/such/program"])
    assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208
