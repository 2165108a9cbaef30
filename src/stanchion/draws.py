"""Named draws that can be indexed, summarised and tabulated: what fits, predictions and approximations share."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from stanchion.core.arrays import Array, Names
from stanchion.data.labels import Labels
from stanchion.data.layout import assembled, variable_of
from stanchion.data.selection import select
from stanchion.diagnostics.convergence import Columns

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


class Draws:
    def __init__(self, draws: Mapping[str, Array], labels: Labels) -> None:
        self._draws, self._labels = draws, labels
        for values in draws.values():
            values.flags.writeable = False  # Diagnoses and summaries are computed once, from these.

    def __getitem__(self, name: str) -> Any:
        """A variable as (chain, draw, *declared shape), or one element such as "theta[2]"."""
        whole = assembled(name, self._draws) if isinstance(name, str) else None
        return next(iter(select(self._draws, self._labels, [name]).values())) if whole is None else whole

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(map(variable_of, self._draws)))

    def _selected(self, names: Names) -> dict[str, Array]:
        return select(self._draws, self._labels, self._draws if names is None else names)

    def summary(self, names: Names = None, *, probability: float = 0.9) -> "pd.DataFrame":
        """Mean, sd, median and a central interval, with a row for each element."""
        from stanchion.reporting.tables import summarise

        return summarise(Columns(self._selected(names), self._labels.element_names), probability)

    def to_frame(self, names: Names = None) -> "pd.DataFrame":
        """A row for each draw, with the columns `chain` and `draw` and one for each element."""
        from stanchion.reporting.tables import draws_frame

        return draws_frame(self._selected(names), self._labels)


class Prediction(Draws):
    """Transformed parameters and generated quantities for new data, one for each draw of the fit."""

    def to_arviz(self) -> "xr.DataTree":
        import xarray as xr

        from stanchion.reporting.tree import dataset

        group = dataset({name: (name, values) for name, values in self._draws.items()}, self._labels, sampled=True)
        return xr.DataTree.from_dict({"predictions": group})

    def __repr__(self) -> str:
        return f"<Prediction of {', '.join(f'{name}{list(x.shape[2:]) or str()}' for name, x in self._draws.items())}>"
