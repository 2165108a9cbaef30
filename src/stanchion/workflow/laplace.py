"""A quick look without sampling: the posterior mode and Laplace's approximation, from the survey."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, InputError
from stanchion.core.monitor import Monitor
from stanchion.engines.protocol import StanDensity
from stanchion.engines.selection import open_density
from stanchion.language.rewriting import transforms_only
from stanchion.nuts.modes.peaks import LARGEST_DIMENSION, peak_near
from stanchion.nuts.modes.starts import Terrain, scales_of
from stanchion.nuts.modes.survey import survey
from stanchion.nuts.pipeline import Job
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
        (values, gradients), (less, less_gradients) = (
            self.density.gradient(points),
            self.jacobian.gradient(points),
        )
        return np.nan_to_num(values - less, nan=-np.inf), gradients - less_gradients

    def log_density(self, points: Array) -> Array:
        return self.gradient(points)[0]


def approximate(job: Job, draws: int) -> Approximation:
    rng = np.random.default_rng(job.seed)
    with job.opened(Monitor()) as engine, np.errstate(all="ignore"):
        density = engine.density()
        if not 0 < density.dim <= LARGEST_DIMENSION:
            raise InputError(f"Laplace's approximation takes 1 to {LARGEST_DIMENSION} parameters, not {density.dim}.")
        found = survey(Terrain(density, scales_of(job.program, job.data), rng))
        if not found.peaks or len(found.strays):
            raise ComputationError("The density has no finite maximum to approximate around. Use sample instead.")
        normals = rng.standard_normal((draws, density.dim))
        masses = np.exp([peak.log_mass - found.peaks[0].log_mass for peak in found.peaks])
        chosen = rng.choice(len(masses), draws, p=masses / masses.sum())
        for number, peak in enumerate(found.peaks):
            normals[chosen == number] = peak.point + normals[chosen == number] @ peak.root.T
        declared = _DeclaredScale(density, open_density(transforms_only(job.program), job.data, job.seed))
        maxima = [top for peak in found.peaks if (top := peak_near(declared, peak.point, 1e-13))]  # type: ignore[arg-type]
        highest = max(maxima, key=lambda top: top.log_density, default=None)

        def at(point: Array) -> dict[str, Array]:
            return {name: values[0] for name, values in density.constrain(point[None]).items()}

        return Approximation(
            {name: values[None] for name, values in density.constrain(normals).items()},
            at(found.peaks[0].point),
            at(highest.point) if highest else None,
            all(peak.misfit < NEAR_GAUSSIAN for peak in found.peaks),
            len(found.peaks),
        )
