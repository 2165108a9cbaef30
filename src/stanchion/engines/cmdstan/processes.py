"""Child processes that never outlive the call that started them."""

import contextlib
import os
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from stanchion.core.monitor import Monitor
from stanchion.core.parallel import cores

KEPT_LINES = 200


class Outcome(NamedTuple):
    status: int
    output: str

    @property
    def killed_by(self) -> str | None:
        return signal.Signals(-self.status).name if self.status < 0 else None


def run_all(
    commands: Sequence[Sequence[str]],
    monitor: Monitor,
    on_line: Callable[[int, str], None] = lambda job, line: None,
    on_success: Callable[[int], None] = lambda job: None,
    **popen: Any,
) -> list[Outcome]:
    """Run the commands, one for each core at a time. Ctrl-C or the time limit kills them and their children."""
    outcomes: dict[int, Outcome] = {}
    running: set[subprocess.Popen[str]] = set()
    waiting = deque(range(len(commands)))
    lock = threading.Lock()

    def work() -> None:
        while True:
            with lock:
                if not waiting:
                    return
                job = waiting.popleft()
                process = subprocess.Popen(
                    commands[job], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                    text=True, errors="replace", process_group=0 if os.name == "posix" else None, **popen,
                )  # fmt: skip
                running.add(process)
            lines: deque[str] = deque(maxlen=KEPT_LINES)
            with process:
                for line in process.stdout or ():
                    lines.append(line)
                    on_line(job, line)
            with lock:
                running.discard(process)
            outcomes[job] = Outcome(process.returncode, "".join(lines))
            if process.returncode == 0:
                on_success(job)

    def cancel() -> None:
        with lock:
            waiting.clear()
            for process in running:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()

    monitor.wait_for([work] * min(cores(), len(commands)), cancel)
    return [outcomes[job] for job in range(len(commands))]
