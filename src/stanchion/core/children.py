"""Child processes that die with this one, however it ends.

Each child leads a process group and holds one end of a pipe, the lifeline, whose other end only this process holds.
The system closes that end even after SIGKILL, and the closing kills the group. So no signal handler is needed.
Linux's parent-death signal would miss grandchildren, and fire as soon as the thread that started the child ended.
"""

import contextlib
import os
import signal
import subprocess
import sys
import weakref
from collections.abc import Sequence
from typing import Any

# Linux can send the signal itself. Elsewhere a shell in the group waits for the lifeline to close.
KERNEL_WATCHES = sys.platform == "linux"
WATCHER = ("/bin/sh", "-c", "read line; kill -s KILL 0")

_tied: weakref.WeakSet["Child"] = weakref.WeakSet()


class Child(subprocess.Popen[Any]):
    """A `Popen` that Ctrl-C does not reach, and whose `kill` ends its descendants too. On Windows it is a plain one."""

    def __init__(self, command: Sequence[str], *, pass_fds: Sequence[int] = (), **options: Any) -> None:
        self._watcher: subprocess.Popen[bytes] | None = None
        if os.name != "posix":
            super().__init__(command, **options)
            return
        theirs, ours = os.pipe()
        self._cut_lifeline = weakref.finalize(self, os.close, ours)
        _tied.add(self)
        try:
            super().__init__(command, process_group=0, pass_fds=(*pass_fds, theirs), **options)
            with contextlib.suppress(ProcessLookupError, PermissionError):  # It has ended already.
                self._kill_when_closed(theirs)
        except BaseException:
            self._cut_lifeline()
            raise
        finally:
            os.close(theirs)

    def _kill_when_closed(self, lifeline: int) -> None:
        if KERNEL_WATCHES:
            import fcntl

            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -self.pid)
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        else:
            self._watcher = subprocess.Popen(WATCHER, stdin=lifeline, process_group=self.pid)

    def kill(self) -> None:
        if os.name != "posix":
            super().kill()
        elif self.returncode is None:  # Once it has been waited for, its number may be another's.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)

    def wait(self, timeout: float | None = None) -> int:
        status = super().wait(timeout)
        if self in _tied:
            self._cut_lifeline()
        if self._watcher:
            self._watcher.kill()
            self._watcher.wait()
        return status


def _disown() -> None:
    """A forked copy of this process must not keep the lifelines open."""
    for child in _tied:
        child._cut_lifeline()


if os.name == "posix":
    os.register_at_fork(after_in_child=_disown)
