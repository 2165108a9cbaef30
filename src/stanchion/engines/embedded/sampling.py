"""NUTS on stanli, with its failures put in our own terms."""

import re
from dataclasses import replace

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.engines.embedded.native import Handle, NativeError
from stanchion.engines.embedded.refusals import explained
from stanchion.engines.protocol import Plan, Trace
from stanchion.language.messages import start_failure


def pilot(density: EmbeddedDensity, plan: Plan) -> Trace:
    return sample(density, density.handle, plan, 0)[0]


def sample(density: EmbeddedDensity, handle: Handle, plan: Plan, width: int) -> tuple[Trace, Array]:
    """Run `handle`, which has this density but may print, and compute its `width` output columns."""
    program = density.problem.program
    if plan.starts is None and (plan.inits or plan.chains == 1):
        plan = replace(plan, starts=np.array([density.unconstrain(values) for values in plan.inits or [{}]]))
    try:
        with density.lock:
            return handle.sample(plan, density.problem.seed, width, density.monitor)
    except NativeError as error:  # stanli has one kind of failure, and only its words tell the causes apart.
        message = str(error)
        if "unsupported" not in message and ("initialization failed" in message or "improper" in message):
            reason = message.partition("first error: ")[2] or message.partition(": ")[2]
            raise ComputationError(
                start_failure(program, "improper" if "improper" in reason else reason, density.problem.data.values)
            ) from None
        if "unsupported" in message or "stanli" in message:
            raise explained(program, re.sub(r"^chain \d+: (write_array failed on draw \d+: )?", "", message)) from None
        raise ComputationError(f"Sampling {program.source.name} failed: {message[:400]}") from None
