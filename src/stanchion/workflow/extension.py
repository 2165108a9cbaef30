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

type PythonSampler = Metropolis | Gibbs | None


def runnable_problem(posterior: Posterior, purpose: str) -> Problem:
    if not posterior.problem:
        raise UnsupportedError(f"This fit has draws but no Stan program or density, so it cannot be {purpose}.")
    return runnable(posterior.problem)


def extended(posterior: Posterior, draws: int, sampler: PythonSampler, monitor: Monitor) -> Posterior:
    """`sampler` holds the user's Python functions, if there are any. `posterior` is left as it was."""
    history = replace(posterior.history)
    if posterior.problem and isinstance(posterior.settings, StanSettings):
        with open_engine(runnable(posterior.problem).as_sampled(), monitor) as engine:
            return lengthened(Runner(posterior.problem, engine, monitor, history), posterior, draws)
    if posterior.problem or not sampler:
        from stanchion.samplers.metropolis import Metropolis

        density = open_density(runnable_problem(posterior, "extended"), monitor)
        sampler = replace(sampler, density=density) if isinstance(sampler, Metropolis) else Metropolis(density)
    return replace(posterior.followed_by(sampler.extend(posterior, draws)), history=history)
