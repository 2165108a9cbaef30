"""Peak memory. `getrusage` would report the parent's peak, which a new process inherits."""

import re
from pathlib import Path


def peak_bytes() -> int:
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
