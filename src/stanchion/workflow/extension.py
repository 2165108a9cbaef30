"""More draws from the same chains, whichever sampler made them."""

from dataclasses import replace
from typing import TYPE_CHECKING

from stanchion.core.errors import UnsupportedError
from stanchion.core.monitor import Monitor
from stanchion.core.settings import StanSettings
from stanchion.data.problem import Problem
from stanchion.engines.selection import open_density, open_engine, runnable
from stanchion.nuts.continuation import lengthened
from stanchion.nuts.posterior import Posterior
from stanchion.nuts.runner import Runner

if TYPE_CHECKING:
    from stanchion.samplers.gibbs import Gibbs
    from stanchion.samplers.metropolis import Metropolis


def runnable_problem(posterior: Posterior, purpose: str) -> Problem:
    if not posterior.problem:
        raise UnsupportedError(f"This fit has draws but no Stan program or density, so it cannot be {purpose}.")
    return runnable(posterior.problem)


def extended(posterior: Posterior, draws: int, monitor: Monitor, sampler: "Metropolis | Gibbs | None") -> Posterior:
    history = replace(posterior.history)
    if posterior.problem or not sampler:
        problem = runnable_problem(posterior, "extended")
        if isinstance(posterior.settings, StanSettings):
            with open_engine(problem.as_sampled(), monitor) as engine:
                assert posterior.problem
                return lengthened(Runner(posterior.problem, engine, monitor, history), posterior, draws)
        from stanchion.samplers.metropolis import Metropolis

        held = sampler if isinstance(sampler, Metropolis) else Metropolis()
        sampler = replace(held, density=open_density(problem, monitor))
    return replace(posterior.followed_by(sampler.extend(posterior, draws)), history=history)
