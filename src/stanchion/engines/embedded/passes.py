"""The passes by which stanli optimises a graph as it loads. Only the process's environment can switch them off."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

type Passes = tuple[str, ...]

FUSING: Passes = ("PARTITION", "REROLL")
OPTIONAL: Passes = (*FUSING, "ISLAND", "CSE", "COLLAPSE")

_lock = threading.Lock()


@contextmanager
def without_passes(skipped: Passes) -> Iterator[None]:
    """Every load takes its turn here, so that none meets the switches of another."""
    with _lock:
        _switch_off(skipped)
        try:
            yield
        finally:
            _switch_off(())


def _switch_off(skipped: Passes) -> None:
    for name in OPTIONAL:
        if name in skipped:
            os.environ[f"STANLI_NO_{name}"] = "1"
        else:
            os.environ.pop(f"STANLI_NO_{name}", None)
