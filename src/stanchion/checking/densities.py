"""Log densities set side by side, point by point. Two that describe one posterior differ by a constant."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stanchion.checking.methods import Evidence, UnavailableError
from stanchion.core.arrays import Array
from stanchion.core.density import Density
from stanchion.core.errors import InputError, listing
from stanchion.data.labels import Labels
from stanchion.diagnostics.convergence import Columns
from stanchion.samplers.layout import Init, Layout
from stanchion.samplers.python_density import CheckedFunction, LogDensityFunction

# In nats. It is far above the noise of an ODE solver, and changes no probability by more than 2%.
TOLERANCE = 0.02
RELATIVE_TOLERANCE = 1e-10
MOST_PROBES = 200
# On a log or logit scale: where rounding onto a bound may begin, and where it is certain.
FAR, FARTHEST = 15.0, 1e3


class Handwritten:
    """The user's log density of the declared parameters, on the unconstrained scale of `transforms`.

    `transforms` is the same program with no model, so its log density is the log Jacobian alone.
    """

    def __init__(self, function: LogDensityFunction, init: Init, vectorized: bool, transforms: Density) -> None:
        self._layout = Layout(init)
        self._function = CheckedFunction(function, self._layout, vectorized)
        self._transforms, self.dim, self.constrain = transforms, transforms.dim, transforms.constrain
        probes = self._packed(np.outer([-FARTHEST, FARTHEST, 0.3, 0.7], np.linspace(1, 2, self.dim)))
        # The zeros of a Cholesky factor, and its like, are always there.
        self._edges = np.where(probes[2] != probes[3], [*probes[:2], 0 * probes[2]], np.nan)

    def _packed(self, points: Array) -> Array:
        values = {name: x for name, x in self.constrain(points).items() if name in self._layout.shapes}
        return self._layout.pack(values, len(points), "The program")

    def log_density(self, points: Array) -> Array:
        lp, packed = self._transforms.log_density(points), self._packed(points)
        # Far out, a parameter rounds onto its bound or overflows, and the user's formula need not cope.
        rounded = (np.abs(points).max(axis=1) > FAR) & (packed == self._edges[:, None]).any(axis=(0, 2))
        inside = np.isfinite(lp) & np.isfinite(packed).all(axis=1) & ~rounded
        lp[~inside] = -np.inf
        if inside.any():
            with np.errstate(all="ignore"):
                lp[inside] += self._function(packed[inside])
        return lp


def unconstrained(
    unconstrain: Callable[[Mapping[str, Any]], Array], draws: Mapping[str, Array], rows: Array, dim: int
) -> Array:
    """The points for these rows of the pooled draws, without any that has been rounded onto a bound."""
    points = []
    for row in rows:
        try:
            points.append(unconstrain({name: x[np.unravel_index(row, x.shape[:2])] for name, x in draws.items()}))
        except InputError:
            continue
    table = np.reshape(points, (len(points), dim))
    return table[np.isfinite(table).all(axis=1)]


def compare_densities(evidence: Evidence, pair: Mapping[str, Density], points: Array, labels: Labels) -> None:
    """Note that the two densities agree at `points`, or posterior a conflict and the elements at fault."""
    (first_name, first), (second_name, second) = pair.items()
    if len(points) < 2:
        raise UnavailableError("The fit has too few draws inside its bounds at which to compare densities.")

    def gaps(points: Array) -> tuple[Array, float]:
        both = np.array([first.log_density(points), second.log_density(points)])
        with np.errstate(invalid="ignore"):  # A point that both reject gives NaN, and tells nothing.
            gap = both[0] - both[1]
        return gap, TOLERANCE + RELATIVE_TOLERANCE * np.abs(both[np.isfinite(both)]).max(initial=0)

    gap, tolerance = gaps(points)
    points, gap = points[~np.isnan(gap)], gap[~np.isnan(gap)]
    if len(points) < 2:
        raise UnavailableError("Both densities are zero at the fit's draws.")
    subject = f"The log densities of {first_name} and {second_name}"
    if np.isfinite(gap).all() and np.ptp(gap) <= tolerance:
        evidence.notes.append(f"{subject} agree, up to a constant, at {len(points)} draws.")
        return
    # Walking between the two points that differ most, one coordinate at a time, shows which ones matter.
    start, end = points[gap.argmin()], points[gap.argmax()]
    ends = np.unique(np.linspace(0, first.dim, min(first.dim, MOST_PROBES) + 1).astype(int))
    path = np.where(np.arange(first.dim) < ends[:, None], end, start)
    with np.errstate(invalid="ignore"):
        jumps = np.nan_to_num(np.abs(np.diff(gaps(path)[0])), posinf=1e300)
    columns = Columns({name: x[None] for name, x in first.constrain(path).items()}, labels.element_names)
    steps = [step for step in np.argsort(-jumps) if jumps[step] > 1e-3 * jumps.max()]
    moved = np.diff(columns.pooled, axis=0) != 0
    suspects = list(dict.fromkeys(columns.names[k] for step in steps for k in np.flatnonzero(moved[step])))
    how = (
        f"differ by more than a constant: by {np.ptp(gap):.2g} across {len(points)} draws"
        if np.isfinite(gap).all()
        else f"differ: one is zero at {np.isinf(gap).sum()} of {len(points)} draws, where the other is not"
    )
    evidence.conflicts.append(f"{subject} {how}." + f" The difference depends on {listing(suspects)}." * bool(suspects))
    evidence.suspects += suspects
