"""A process that holds objects and calls their methods, so that a call which never returns can be killed.

Requests and replies are pickles on its standard streams. During a call it also sends a heartbeat, so the caller only
ever has to wait for the next message. This module imports little, and the heart beats before stanli is loaded.
"""

import os
import pickle
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

HEARTBEAT_SECONDS = 0.1
RESULT, FAILURE, PRINT, HEARTBEAT = range(4)

# In the worker: what it holds by number, and the progress of the call, which goes with each heartbeat.
held: dict[int, Any] = {}
progress: dict[int, int] = {}


def hold(number: int, make: Callable[..., Any], *arguments: Any) -> None:
    held[number] = make(*arguments)


def apply(number: int, function: Callable[..., Any], *arguments: Any) -> Any:
    return function(held[number], *arguments)


class _Replies:
    """The way back to the caller. It also stands in for `sys.stdout`."""

    def __init__(self) -> None:
        self._stream, self._lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # What native code writes there would garble the replies.
        self.busy = threading.Event()

    def send(self, kind: int, content: Any) -> None:
        with self._lock:
            if kind == HEARTBEAT and not self.busy.is_set():
                return
            try:
                pickle.dump((kind, content), self._stream, pickle.HIGHEST_PROTOCOL)
                self._stream.flush()
            except OSError:  # The caller has gone.
                os._exit(1)

    def write(self, text: str) -> None:
        self.send(PRINT, text)

    def flush(self) -> None:
        pass

    def beat(self) -> None:
        while self.busy.wait():
            time.sleep(HEARTBEAT_SECONDS)
            self.send(HEARTBEAT, dict(progress))


def serve() -> None:
    """Each request is the numbers of the objects to drop, then a function and its arguments if there is one."""
    replies = sys.stdout = _Replies()
    threading.Thread(target=replies.beat, daemon=True).start()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        dropped, is_call = pickle.load(sys.stdin.buffer)
        for number in dropped:
            held.pop(number, None)
        if is_call:
            _answer(replies)
    os._exit(0)


def _answer(replies: _Replies) -> None:
    progress.clear()
    replies.busy.set()
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        reply = RESULT, function(*arguments)
    except Exception as error:
        reply = FAILURE, error
    replies.busy.clear()
    replies.send(*reply)
