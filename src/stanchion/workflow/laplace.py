"""A quick look without sampling: the posterior mode and Laplace's approximation, from the survey."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.density import parameters_at
from stanchion.core.errors import ComputationError, InputError
from stanchion.core.monitor import Monitor
from stanchion.core.streams import stream
from stanchion.data.problem import Problem
from stanchion.engines.protocol import StanDensity
from stanchion.engines.selection import open_density, open_engine
from stanchion.language.rewriting import transforms_only
from stanchion.nuts.modes.laplace import LARGEST_DIMENSION, peak_near
from stanchion.nuts.modes.survey import survey
from stanchion.nuts.warmup.pilots import NEAR_GAUSSIAN


class Approximation(NamedTuple):
    draws: Mapping[str, Array]
    centre: Mapping[str, Array]
    mode: Mapping[str, Array] | None
    near_gaussian: bool
    peaks: int


class _DeclaredScale:
    """The density of the parameters as declared: a program with no model has only the Jacobian to take off."""

    def __init__(self, density: StanDensity, jacobian: StanDensity) -> None:
        self.density, self.jacobian, self.dim = density, jacobian, density.dim

    def gradient(self, points: Array) -> tuple[Array, Array]:
        log_densities, gradients = self.density.gradient(points)
        log_jacobians, jacobian_gradients = self.jacobian.gradient(points)
        return np.nan_to_num(log_densities - log_jacobians, nan=-np.inf), gradients - jacobian_gradients

    def log_density(self, points: Array) -> Array:
        return self.gradient(points)[0]


def approximate(problem: Problem, draws: int) -> Approximation:
    rng = stream(problem.seed)
    with open_engine(problem, Monitor()) as engine, np.errstate(all="ignore"):
        density = engine.density()
        if not 0 < density.dim <= LARGEST_DIMENSION:
            raise InputError(f"Laplace's approximation takes 1 to {LARGEST_DIMENSION} parameters, not {density.dim}.")
        found = survey(engine, rng)
        if not found.finite_maximum:
            raise ComputationError("The density has no finite maximum to approximate around. Use sample instead.")
        normals = rng.standard_normal((draws, density.dim))
        masses = np.exp([peak.log_mass - found.peaks[0].log_mass for peak in found.peaks])
        chosen = rng.choice(len(masses), draws, p=masses / masses.sum())
        for number, peak in enumerate(found.peaks):
            normals[chosen == number] = peak.point + normals[chosen == number] @ peak.root.T
        declared = _DeclaredScale(density, open_density(problem.variant(transforms_only(problem.program))))
        maxima = [top for peak in found.peaks if (top := peak_near(declared, peak.point, 1e-13))]  # type: ignore[arg-type]
        highest = max(maxima, key=lambda top: top.log_density, default=None)
        return Approximation(
            {name: values[None] for name, values in density.constrain(normals).items()},
            parameters_at(density, found.peaks[0].point),
            parameters_at(density, highest.point) if highest else None,
            all(peak.misfit < NEAR_GAUSSIAN for peak in found.peaks),
            len(found.peaks),
        )
