"""Every error raised on purpose, and the wording that error messages share."""

import difflib
from collections.abc import Collection, Iterable


class StanchionError(Exception):
    """Base of every error raised on purpose."""


class InputError(StanchionError, ValueError):
    """An argument, a data set or a file cannot be used as given."""


class UnknownNameError(InputError, KeyError):
    """A variable, state or label that does not exist was asked for."""

    __str__ = Exception.__str__  # KeyError would print the message in quotes.


class ProgramError(StanchionError):
    """Stan does not accept the program."""


class ShapeError(ProgramError, InputError):
    """As the program ran, an index was out of range or sizes did not match. It or its data may be to blame."""


class UnsupportedError(StanchionError):
    """The program is valid, but the engine cannot run all of it. `reason` may give the cause alone."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class ToolchainError(StanchionError):
    """CmdStan, make or the compiler is missing or broken."""


class ComputationError(StanchionError):
    """A sampler or a solver failed, or the quantity asked for does not exist."""


class LimitError(StanchionError):
    """A request is past a stated limit of size or time."""


class FitWarning(UserWarning):
    """A fit failed its diagnosis."""


def suggestion(name: object, known: Iterable[object]) -> str:
    """Return " Did you mean ...?" for the known name nearest to `name`, or "" if none is near."""
    by_folded = {str(candidate).casefold(): candidate for candidate in known}
    matches = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[matches[0]]!r}?" if matches else ""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join the first `most` items with commas and count the rest."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def unknown_name(kind: str, name: object, known: Iterable[object]) -> UnknownNameError:
    """Build the error for a `kind` of thing called `name` that is not among `known`."""
    known = list(known)
    hint = suggestion(name, known) or f" Known: {listing(known) or 'none'}."
    return UnknownNameError(f"There is no {kind} {name!r}.{hint}")


def require_known(kind: str, names: Iterable[object], known: Collection[object]) -> None:
    """Refuse the first of `names` that is not among `known`."""
    for name in names:
        if name not in known:
            raise unknown_name(kind, name, known)


def out_of_memory() -> LimitError:
    return LimitError("Out of memory. Use fewer rows, draws or chains, leave variables out, or allow more memory.")
