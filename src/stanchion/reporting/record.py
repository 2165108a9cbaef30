"""Everything that is known about a fit, as the reporting layer sees it."""

import math
import platform
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from stanchion.core.arrays import Array, element_names
from stanchion.core.errors import InputError, unknown_name
from stanchion.data.labels import Labels
from stanchion.data.layout import owner
from stanchion.language.roles import Roles, roles_of
from stanchion.nuts.pipeline import Job
from stanchion.nuts.posterior import Result

LIBRARIES = ("stanchion", "stanli", "cmdstanpy", "numpy", "scipy", "pandas", "xarray", "arviz")

type Names = str | Iterable[str] | None


@dataclass(frozen=True, eq=False)
class Record:
    """`job` is None for a Python density. `saved_versions` are those under which a loaded fit was made.

    `calls` lists the methods that made the fit, each with the options that the user gave. The run's settings
    cannot stand in for them: asking for the warm-up that the survey chose gives other draws.
    """

    result: Result
    job: Job | None = None
    saved_versions: Mapping[str, str] | None = None
    calls: tuple[tuple[str, Mapping[str, Any]], ...] = ()

    def made_by(self, method: str, options: Mapping[str, Any]) -> "Record":
        """Add a call. A function among its options is kept as None, because a record holds only values."""
        values = {name: None if callable(value) else value for name, value in options.items() if value is not None}
        return replace(self, calls=(*self.calls, (method, values)))

    @property
    def labels(self) -> Labels:
        return self.job.data.labels if self.job else Labels()

    @property
    def roles(self) -> Roles:
        return roles_of(self.job.program) if self.job else Roles([], {})

    @property
    def versions(self) -> Mapping[str, str]:
        return self.saved_versions or _installed_versions()

    @property
    def usual_variables(self) -> list[str]:
        """Parameters first, then derived variables, without log likelihoods and replicates."""
        run = self.result.run
        return [name for name in run.draws if name not in self.roles.pointwise] or list(run.draws)

    @property
    def row_variables(self) -> list[str]:
        """Derived variables with a value for each row of the data: they share a size with it, and no parameter does."""
        run = self.result.run
        rows = {size for values in self.job.data.arrays.values() for size in values.shape} if self.job else set()
        rows -= {1, *(size for name in run.parameters for size in run.draws[name].shape[2:])}
        return [name for name in self.usual_variables if rows & set(run.draws[name].shape[2:])]

    @property
    def main_variables(self) -> list[str]:
        """What figures and reports show unasked."""
        by_row = self.row_variables
        return [name for name in self.usual_variables if name not in by_row]

    def require_kept(self, names: Iterable[str]) -> None:
        """Refuse if the program generates such variables, but the fit holds none of them."""
        if (names := list(names)) and self.result.run.draws.keys().isdisjoint(names):
            omitted = self.job and not set(names).isdisjoint(self.job.omitted)
            cause = "it was omitted" if omitted else "Metropolis draws only the parameters"
            raise InputError(f"This fit lacks {names[0]}, because {cause}. Use model.sample, and keep it.")

    def selected(self, names: Names = None) -> dict[str, Array]:
        return select(self.result.run.draws, self.labels, self.usual_variables if names is None else names)


@cache
def _installed_versions() -> dict[str, str]:
    from importlib.metadata import version

    return {"python": platform.python_version(), "platform": platform.platform()} | {n: version(n) for n in LIBRARIES}


def select(draws: Mapping[str, Array], labels: Labels, names: str | Iterable[str]) -> dict[str, Array]:
    """Whole variables ("theta") and single elements ("theta[2]" or "theta[AITKIN]"), each as (chain, draw, ...)."""
    chosen: dict[str, Array] = {}
    if not (wanted := [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)):
        raise InputError("There is nothing to show: name at least one variable.")
    for name in wanted:
        base = str(name).partition("[")[0]
        if parts := [part for part in draws if name in (part, owner(part))]:
            chosen |= {part: draws[part] for part in parts}
        elif base in draws:
            shape = draws[base].shape[2:]
            elements = labels.element_names(base, shape)
            numbered = element_names(base, shape)
            if name not in elements and name.replace(" ", "") not in numbered:
                raise unknown_name("element", name, elements)
            position = elements.index(name) if name in elements else numbered.index(name.replace(" ", ""))
            index: Any = (..., *np.unravel_index(position, shape))
            chosen[elements[position]] = draws[base][index]
        else:
            raise unknown_name("variable", name, draws)
    return chosen


def width(draws: Mapping[str, Array]) -> int:
    return sum(math.prod(values.shape[2:]) for values in draws.values())
