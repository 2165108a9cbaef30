"""Stan text to stanli's intermediate form, without stanc's optimiser.

The optimiser loses early returns, and drops a call whose value is unused along with its rejection. stanli has no
switch for it, but skips it for a program whose statements, weighted by their depth, number over 20,000.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stanchion.engines.embedded.tape import COMPILER_LOCK, stanli
from stanchion.language.source import COMMENT

BALLAST = f"void stanchion_ballast(int n) {{ {'if (n) ' * 50}{{ {';' * 400} }} }}"
FUNCTIONS_OPENING = re.compile(rf"(?:\s|{COMMENT})*+functions(?:\s|{COMMENT})*+\{{", re.DOTALL)
NOTICE = re.compile(rb"stanli compiler: skipped O1.*\n")
STANDARD_ERROR = 2


def unoptimised(text: str, fast_math: bool) -> str:
    """Raises RuntimeError with Stan's message."""
    with COMPILER_LOCK:
        try:
            with _notice_withheld():
                return str(stanli.stan_to_mir(defining(BALLAST, text), fast_math=fast_math))
        except RuntimeError:
            stanli.stan_to_mir(text)  # Its message has the user's own columns.
            raise


def defining(functions: str, text: str) -> str:
    """The text, which need not be valid, with these one-line definitions first among its functions."""
    if opening := FUNCTIONS_OPENING.match(text):
        return f"{opening[0]} {functions} {text[opening.end() :]}"
    return f"functions {{ {functions} }} {text}"


def is_valid(text: str) -> bool:
    try:
        unoptimised(text, False)
    except RuntimeError:
        return False
    return True


@contextmanager
def _notice_withheld() -> Iterator[None]:
    """The compiler announces the skip on the process's standard error. All else written meanwhile is passed on."""
    with tempfile.TemporaryFile(buffering=0) as held:
        original = os.dup(STANDARD_ERROR)
        try:
            os.dup2(held.fileno(), STANDARD_ERROR)
            yield
        finally:
            os.dup2(original, STANDARD_ERROR)
            os.close(original)
            held.seek(0)
            if others := NOTICE.sub(b"", held.readall()):
                with suppress(OSError):
                    os.write(STANDARD_ERROR, others)
