"""Posterior means of functions of the draws, with their Monte Carlo error."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from stanchion.core.arguments import limit
from stanchion.core.errors import ComputationError, InputError
from stanchion.core.estimate import Estimate
from stanchion.core.monitor import Monitor
from stanchion.nuts.posterior import Posterior
from stanchion.workflow.extension import PythonSampler, extended

MOST_EXTENSIONS = 8


def expectation(
    posterior: Posterior, function: Callable[[Any], Any], mcse: float | None, sampler: PythonSampler
) -> Estimate:
    wanted = limit("mcse", mcse)
    for _ in range(MOST_EXTENSIONS + 1):
        estimate = _estimate(posterior, np.asarray(function(posterior.draws)))
        if mcse is None or not (error := np.fmax.reduce(np.ravel(estimate.mcse))) > wanted:
            return estimate
        more = math.ceil(posterior.length * (1.15 * (error / wanted) ** 2 - 1))
        posterior = extended(posterior, more, sampler, Monitor())
    raise ComputationError(
        f"The error is still {error:.2g} after {posterior.length:,} draws a chain. The mean may not exist."
    )


def _estimate(posterior: Posterior, values: Any) -> Estimate:
    expected = (posterior.chains, posterior.length)
    if values.shape[:2] != expected or values.dtype.kind not in "biuf":
        raise InputError(
            f"The function must give numbers or truth values of shape {expected}, one for each chain and draw, "
            f"not {values.dtype} of shape {values.shape}. Index elements from the end: d['p'][..., 0]."
        )
    if not np.isfinite(values).all():
        raise InputError(f"The function gave {np.sum(~np.isfinite(values)):,} values that are not finite.")
    spread = values.std(axis=(0, 1), ddof=min(1, values.shape[1] - 1))
    # An event that was never seen, or always, is still uncertain by about one effective draw.
    unseen = 1 / np.fmin(posterior.smallest_ess, math.prod(expected)) if values.dtype == bool else 0.0
    error = np.where(spread > 0, spread / np.sqrt(posterior.ess_mean(values)), unseen)
    mean = values.mean(axis=(0, 1))
    return Estimate(mean, error) if mean.ndim else Estimate(float(mean), float(error))
