"""How a fit came to be: the log to which each stage adds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from stanchion.core.arrays import Array
from stanchion.diagnostics.findings import Finding


class Search(NamedTuple):
    """How far the survey went. Users see it as `fit.search`.

    Attributes:
        optima: How many distinct maxima were measured, those without mass included.
        complete: The search was not cut short by the clock.
    """

    width: float
    starts: int
    optima: int
    finite_maximum: bool
    complete: bool


@dataclass
class History:
    """No field is changed in place, so a shallow copy is a log of its own.

    Attributes:
        calls: The methods that made the fit, each with the options that the user gave. The settings cannot stand
            in for them: asking for the warm-up that the survey chose gives other draws.
        locations: The parameters at each mode, heaviest first.
        plans: How the first run of each mode was started, and why.
        findings: What was seen on the way that the draws do not show; likewise `notes`.
        unused_chain: The first chain number whose random stream is still fresh.
        versions: The libraries under which a loaded fit was made.
    """

    calls: tuple[tuple[str, Mapping[str, Any]], ...] = ()
    search: Search | None = None
    locations: Sequence[Mapping[str, Array]] = ()
    plans: tuple[str, ...] = ()
    repairs: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    notes: tuple[Finding, ...] = ()
    unused_chain: int = 1
    versions: Mapping[str, str] | None = None

    def add_call(self, method: str, options: Mapping[str, Any]) -> None:
        """A function among the options is kept as None, because only values can be saved."""
        values = {name: None if callable(value) else value for name, value in options.items() if value is not None}
        self.calls += ((method, values),)
