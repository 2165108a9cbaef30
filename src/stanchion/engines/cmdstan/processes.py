"""Child processes that never outlive the call that started them."""

import errno
import math
import re
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from stanchion.core.children import Child
from stanchion.core.errors import out_of_memory
from stanchion.core.monitor import Monitor
from stanchion.core.parallel import cores

KEPT_LINES = 200
NOT_STARTED = 1000
# The status of a failure does not tell. These are the words of C++, the C library, the loader and the compilers.
# A line that begins "Exception:" may hold the words of the program's own `reject`.
NO_MEMORY = re.compile(
    r"std::bad_alloc|^(?!.*Exception:).*"
    r"([Cc]annot allocate memory|failed to map segment|memory exhausted|[Oo]ut of memory)",
    re.MULTILINE,
)
KILLED_FOR_MEMORY = ", as the system does when it is out of memory"


class Outcome(NamedTuple):
    status: int
    output: str

    @property
    def killed_by(self) -> str | None:
        names = {number.value: number.name for number in signal.Signals}
        return names.get(-self.status, f"signal {-self.status}") if self.status < 0 else None

    @property
    def ran_out_of_memory(self) -> bool:
        return bool(self.status and NO_MEMORY.search(self.output[-2000:]))


def run_all(
    commands: Mapping[int, Sequence[str]],
    monitor: Monitor,
    on_line: Callable[[int, str], None] = lambda job, line: None,
    on_success: Callable[[int], None] = lambda job: None,
    most_seconds: float = math.inf,
    **popen: Any,
) -> dict[int, Outcome]:
    """Run the numbered commands, one for each core at a time. Ctrl-C or the time limit kills them, children too."""
    outcomes: dict[int, Outcome] = {}
    running: set[Child] = set()
    waiting = deque(commands)
    lock = threading.Lock()

    def work() -> None:
        while True:
            with lock:
                if not waiting:
                    return
                job = waiting.popleft()
                try:
                    running.add(process := _start(commands[job], popen))
                except OSError as error:
                    if error.errno == errno.ENOMEM:
                        raise out_of_memory() from None
                    outcomes[job] = Outcome(NOT_STARTED, str(error.strerror))
                    continue
            lines: deque[str] = deque(maxlen=KEPT_LINES)
            timer = threading.Timer(most_seconds, process.kill)
            with process:
                try:
                    if most_seconds < math.inf:
                        timer.start()
                    for line in process.stdout or ():
                        lines.append(line)
                        on_line(job, line)
                except BaseException:
                    process.kill()
                    raise
                finally:
                    timer.cancel()
            with lock:
                running.discard(process)
            outcomes[job] = Outcome(process.returncode, "".join(lines))
            if process.returncode == 0:
                on_success(job)

    def cancel() -> None:
        with lock:
            waiting.clear()
            for process in running:
                process.kill()

    monitor.wait_for([work] * min(cores(), len(commands)), cancel)
    return outcomes


def run_one(command: Sequence[str], monitor: Monitor, **popen: Any) -> Outcome:
    return run_all({0: command}, monitor, **popen)[0]


def _start(command: Sequence[str], popen: Mapping[str, Any]) -> Child:
    return Child(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        encoding="utf-8", errors="replace", **popen,
    )  # fmt: skip
