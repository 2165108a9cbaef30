"""More draws from the same chains, whichever sampler made them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stanchion.core.errors import UnsupportedError
from stanchion.core.monitor import Monitor
from stanchion.core.settings import StanSettings
from stanchion.data.problem import Problem
from stanchion.engines.selection import open_density, open_engine, runnable
from stanchion.nuts.continuation import lengthened
from stanchion.nuts.posterior import Posterior
from stanchion.nuts.runner import Runner

if TYPE_CHECKING:
    from stanchion.samplers import Gibbs, PythonMetropolis


def runnable_problem(posterior: Posterior, purpose: str) -> Problem:
    if not posterior.problem:
        raise UnsupportedError(f"This fit has draws but no Stan program or density, so it cannot be {purpose}.")
    return runnable(posterior.problem)


def extended(
    posterior: Posterior,
    draws: int,
    monitor: Monitor,
    sampler: "PythonMetropolis | Gibbs | None",
    proposal: Mapping[str, Any],
) -> Posterior:
    history = replace(posterior.history)
    if sampler:
        return replace(posterior.followed_by(sampler.extend(posterior, draws)), history=history)
    problem = runnable_problem(posterior, "extended")
    if isinstance(posterior.settings, StanSettings):
        with open_engine(problem.as_sampled(), monitor) as engine:
            assert posterior.problem
            return lengthened(Runner(posterior.problem, engine, monitor, history), posterior, draws)
    from stanchion.samplers import extend_density

    later = extend_density(posterior, open_density(problem, monitor), draws, **proposal)
    return replace(posterior.followed_by(later), history=history)
