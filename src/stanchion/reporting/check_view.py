"""What a report shows of a cross-check, in a form that needs nothing from the layers above."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from stanchion.core.arrays import Array


@dataclass(frozen=True)
class CheckView:
    """Element names are those of the fit's summary."""

    verdict: str
    """One of "agree", "disagree" and "inconclusive"."""
    reasons: Sequence[str]
    """Sentences in plain words, most important first."""
    table: pd.DataFrame
    """The methods side by side, indexed by element and statistic."""
    resolution: str
    """A sentence on the smallest difference that could have been seen."""
    skipped: Mapping[str, str]
    """Method -> why it could not run."""
    draws: Mapping[str, Mapping[str, Array]]
    """Method -> element -> draws, in one dimension."""
    curves: Mapping[str, Mapping[str, Any]]
    """Method -> element -> a distribution with `pdf` and `ppf`."""
    flagged: Sequence[str]
    """The elements on which methods disagree."""
    seed: int
