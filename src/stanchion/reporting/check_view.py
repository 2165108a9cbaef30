"""What a report shows of a cross-check, in a form that needs nothing from the layers above."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from stanchion.core.arrays import Array


@dataclass(frozen=True)
class CheckView:
    """Element names are those of the fit's summary. The fields that `Check` has too are described there.

    Attributes:
        draws: For each method, each element's draws in one dimension.
        curves: For each method, each element's distribution, with `pdf` and `ppf`.
    """

    verdict: str
    reasons: Sequence[str]
    table: pd.DataFrame
    resolution: str
    skipped: Mapping[str, str]
    draws: Mapping[str, Mapping[str, Array]]
    curves: Mapping[str, Mapping[str, Any]]
    flagged: Sequence[str]
    seed: int
