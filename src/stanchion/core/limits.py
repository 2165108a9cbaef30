"""Stated limits on input. Past one, a request is refused before any work is done."""

import os
from pathlib import Path

from stanchion.core.errors import LimitError

PROGRAM_BYTES = 2_000_000
INCLUDE_DEPTH = 32
DATA_FILE_BYTES = 2_000_000_000
DATA_VALUES = 200_000_000
STORED_VALUES = 2_000_000_000
LARGEST_SEED = 2**32 - 1


def memory_bytes() -> float:
    """The memory this process may use: the least of the machine's, its container's and its own cap."""
    if os.name != "posix":
        return float("inf")
    import resource

    caps = [
        os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        resource.getrlimit(resource.RLIMIT_AS)[0],
    ]
    container = Path("/sys/fs/cgroup/memory.max")
    if container.exists() and (text := container.read_text().strip()).isdigit():
        caps.append(int(text))
    return min(cap for cap in caps if cap > 0)


def require_room_for_draws(chains: int, draws: int, columns: int) -> None:
    """Refuse a run whose draws, with room to work on them, would not fit in memory."""
    needed = 8 * chains * draws * columns
    if needed > 100e6 and needed > (allowed := min(8 * STORED_VALUES, memory_bytes() / 2)):
        raise LimitError(
            f"{chains:,} chains of {draws:,} draws of {columns:,} values need {needed / 1e9:,.1f} GB; "
            f"the limit here is {allowed / 1e9:,.1f} GB. Ask for fewer draws, thin them, or leave variables out."
        )
