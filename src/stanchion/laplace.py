"""A quick look without sampling: the posterior mode and Laplace's approximation, from the survey."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.density import parameters_at
from stanchion.core.errors import ComputationError, FitWarning, InputError
from stanchion.core.monitor import Monitor
from stanchion.core.streams import stream
from stanchion.data.problem import Problem
from stanchion.draws import Draws
from stanchion.engines.protocol import Engine, StanDensity
from stanchion.engines.selection import jacobian_density, on_engine
from stanchion.nuts.modes.laplace import LARGEST_DIMENSION, Peak, peak_near
from stanchion.nuts.modes.survey import CUT_SHORT, survey
from stanchion.nuts.warmup.pilots import NEAR_GAUSSIAN


class Laplace(Draws):
    """Draws, as one chain, from a Gaussian on Stan's unconstrained scale around each mode.

    `centre` holds the parameters at the middle of the heaviest Gaussian. `near_gaussian` says whether the
    posterior looks like its approximation.
    """

    def __init__(self, problem: Problem, draws: int) -> None:
        _, self._repairs = on_engine(problem, Monitor(), lambda engine: self._approximate(engine, draws))
        if not self._is_complete:
            warnings.warn(CUT_SHORT.evidence, FitWarning, stacklevel=3)

    def _approximate(self, engine: Engine, draws: int) -> None:
        problem, density = engine.problem, engine.density()
        rng = stream(problem.seed)
        if not 0 < (dim := density.dim) <= LARGEST_DIMENSION:
            raise InputError(f"Laplace's approximation takes 1 to {LARGEST_DIMENSION} parameters, not {dim}.")
        with np.errstate(all="ignore"):
            found = survey(engine, rng)
            if not found.finite_maximum:
                raise ComputationError("The density has no finite maximum to approximate around. Use sample instead.")
            self._mode = _DeclaredScale(problem, density).mode(found.peaks)
            drawn = density.constrain(_mixture_draws(found.peaks, draws, rng))
            self.centre = parameters_at(density, found.peaks[0].point)
        super().__init__({name: values[None] for name, values in drawn.items()}, problem.data.labels)
        self.near_gaussian = all(peak.misfit < NEAR_GAUSSIAN for peak in found.peaks)
        self._mode_count, self._is_complete = len(found.peaks), found.complete

    @property
    def mode(self) -> Mapping[str, Array]:
        """The parameters at which their posterior density, on the declared scale, is highest."""
        if self._mode is None:
            raise ComputationError("On the declared scale the density has no maximum inside its bounds. See `centre`.")
        return self._mode

    def __repr__(self) -> str:
        quality = "near Gaussian" if self.near_gaussian else "NOT near Gaussian, so sample for an answer"
        modes = f"{self._mode_count} modes" if self._mode_count > 1 else "1 mode"
        lines = [f"Laplace approximation at {modes}; the posterior is {quality}", str(self.summary())]
        return "\n".join([*lines, *(f"Repair: {step}" for step in self._repairs)])


def _mixture_draws(peaks: Sequence[Peak], count: int, rng: np.random.Generator) -> Array:
    """(count, dim) points from the peaks' Gaussians, in proportion to their masses."""
    points = rng.standard_normal((count, len(peaks[0].point)))
    masses = np.exp([peak.log_mass - peaks[0].log_mass for peak in peaks])
    chosen = rng.choice(len(masses), count, p=masses / masses.sum())
    for number, peak in enumerate(peaks):
        points[chosen == number] = peak.point + points[chosen == number] @ peak.root.T
    return points


class _DeclaredScale:
    """The density of the parameters as declared: a program with no model has only the Jacobian to take off."""

    def __init__(self, problem: Problem, density: StanDensity) -> None:
        self.density, self.dim = density, density.dim
        self.jacobian = jacobian_density(problem, Monitor())

    def gradient(self, points: Array) -> tuple[Array, Array]:
        log_densities, gradients = self.density.gradient(points)
        log_jacobians, jacobian_gradients = self.jacobian.gradient(points)
        return np.nan_to_num(log_densities - log_jacobians, nan=-np.inf), gradients - jacobian_gradients

    def log_density(self, points: Array) -> Array:
        return self.gradient(points)[0]

    def mode(self, peaks: Sequence[Peak]) -> dict[str, Array] | None:
        """The parameters at the highest maximum that lies near one of the peaks."""
        maxima = [top for peak in peaks if (top := peak_near(self, peak.point, 1e-13))]  # type: ignore[arg-type]
        return parameters_at(self.density, max(maxima, key=lambda top: top.log_density).point) if maxima else None
