"""Watching a process's children."""

import time
from pathlib import Path


def _text(path):
    try:
        return path.read_text()
    except OSError:  # It has just ended.
        return ""


def children(parent):
    return [int(pid) for task in Path(f"/proc/{parent}/task").iterdir() for pid in _text(task / "children").split()]


def running_chains(parent, argument="method=sample"):
    return [pid for pid in children(parent) if argument in _text(Path(f"/proc/{pid}/cmdline")).split("\0")]


def is_running(pid):
    return ") Z " not in (_text(Path(f"/proc/{pid}/stat")) or ") Z ")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found
