"""NUTS on stanli, with its failures put in our own terms."""

from dataclasses import replace

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError
from stanchion.core.streams import stream
from stanchion.engines.embedded.checked import CheckedDensity
from stanchion.engines.embedded.complaints import Cause, draws_until_failure, is_failed_start, is_flat_density, read
from stanchion.engines.embedded.failures import REPLAYS
from stanchion.engines.embedded.native import Handle, NativeError
from stanchion.engines.embedded.refusals import error_for
from stanchion.engines.protocol import Plan, Trace
from stanchion.language.decisions import parameters_decide
from stanchion.language.messages import improper_posterior

# Trajectories go further out than the draws that are taken from them, but hardly ever twice as far.
REACHES = (1.25, 2.0)
STARTS_SEARCHED, MOST_DRAWS_SEARCHED = 16, 4000


def pilot(density: CheckedDensity, plan: Plan) -> Trace:
    return sample(density, density.handle, plan, 0)[0]


def sample(density: CheckedDensity, handle: Handle, plan: Plan, width: int) -> tuple[Trace, Array]:
    """Run `handle`, which has this density but may print, and compute its `width` output columns."""
    if plan.starts is None and (plan.inits or plan.chains == 1):
        plan = replace(plan, starts=np.array([density.unconstrain(values) for values in plan.inits or [{}]]))
    try:
        with density.lock:
            return handle.sample(plan, density.problem.seed, width, density.monitor)
    except NativeError as error:
        message = str(error)
    program = density.problem.program
    if is_failed_start(message):
        raise density.failed_start(plan.starts if plan.inits and plan.starts is not None else density.stans_starts)
    if is_flat_density(message):
        raise ComputationError(improper_posterior(program))
    if taken := draws_until_failure(message):  # stanli gives no line and no point, so the chains are run again.
        points = pilot(density, replace(plan, draws=min(plan.draws, REPLAYS * taken))).points
        count = plan.chains * points.shape[1]
        density.failures.in_generating(points.reshape(count, density.dim), count)
    if (complaint := read(message)).cause is not Cause.REJECTION:
        raise error_for(program, complaint, [])
    raise ComputationError(f"Sampling {program.source.name} failed: {complaint.words}")


def raise_hidden_faults(density: CheckedDensity, plan: Plan, trace: Trace) -> None:
    """stanli's NUTS takes an index out of range for a rejection, and so cuts the posterior short.

    It does not say where it was, but each such rejection is a divergence. After one, all that trajectories can have
    reached is searched. So are Stan's own starts, which the survey may have spared the chains.
    """
    if not (density.dim and parameters_decide(density.problem.program)):
        return
    if plan.warmup and not plan.inits:
        density.check(density.stans_starts[:STARTS_SEARCHED])
    diverging = trace.statistic("diverging") > 0
    if not diverging.any() and plan.thin == 1:
        return
    stride = 1 + diverging.size // MOST_DRAWS_SEARCHED
    draws = np.vstack([trace.points[diverging][:MOST_DRAWS_SEARCHED], *trace.points[:, ::stride]])
    centre, variances = np.median(draws, axis=0), trace.inverse_metric[0]
    step = trace.step_size[0] * np.sqrt(np.diag(variances) if plan.is_dense else variances)
    density.check(draws + step * stream(density.problem.seed).normal(size=draws.shape) / 2)  # For chains that stuck.
    for reach in REACHES:
        density.check(centre + reach * (draws - centre))
