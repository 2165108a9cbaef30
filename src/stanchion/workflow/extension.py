"""More draws from the same chains, whichever sampler made them."""

from dataclasses import replace
from typing import TYPE_CHECKING

from stanchion.core.errors import UnsupportedError
from stanchion.core.monitor import Monitor
from stanchion.core.settings import StanSettings
from stanchion.data.problem import Problem
from stanchion.engines.protocol import Engine, StanDensity
from stanchion.engines.selection import is_compiled, on_density, on_engine, runnable
from stanchion.language.external import external_functions
from stanchion.nuts.continuation import lengthened
from stanchion.nuts.posterior import Posterior
from stanchion.nuts.proofs import proved_problem
from stanchion.nuts.recorded import ELSEWHERE, difference_from_fit
from stanchion.nuts.runner import Runner

if TYPE_CHECKING:
    from stanchion.samplers.gibbs import Gibbs
    from stanchion.samplers.metropolis import Metropolis

type PythonSampler = Metropolis | Gibbs | None


def runnable_problem(posterior: Posterior, purpose: str) -> Problem:
    return runnable(_problem_of(posterior, purpose))


def _problem_of(posterior: Posterior, purpose: str) -> Problem:
    if not posterior.problem:
        raise UnsupportedError(f"This fit has draws but no Stan program or density, so it cannot be {purpose}.")
    return posterior.problem


def extended(posterior: Posterior, draws: int, sampler: PythonSampler, monitor: Monitor) -> Posterior:
    """`sampler` holds the user's Python functions, if there are any. `posterior` is left as it was."""
    if sampler and not posterior.problem:
        return _continued(posterior, draws, sampler)
    original, problem = _problem_of(posterior, "extended"), proved_problem(posterior, monitor)
    moved = problem.engine != original.engine
    is_nuts, is_loaded = isinstance(posterior.settings, StanSettings), posterior.history.versions is not None
    # Another engine or an edited header may give another density. The release that saved a fit may have miscomputed it.
    in_doubt = moved or external_functions(problem.program) or (is_loaded and not (is_nuts and is_compiled(problem)))

    def by_nuts(engine: Engine) -> Posterior:
        runner = Runner(original, engine, monitor, replace(posterior.history))
        if in_doubt and runner.density:
            _require_same_density(runner.density, posterior)
        return lengthened(runner, posterior, draws)

    def by_metropolis(density: StanDensity) -> Posterior:
        from stanchion.samplers.metropolis import Metropolis

        if in_doubt:
            _require_same_density(density, posterior)
        own = replace(sampler, density=density) if isinstance(sampler, Metropolis) else Metropolis(density)
        return _continued(posterior, draws, own)

    if is_nuts:
        longer, repairs = on_engine(problem.as_sampled(), monitor, by_nuts)
    else:
        longer, repairs = on_density(problem, monitor, by_metropolis)
    if moved:
        span = f"Draws {posterior.length + 1:,} to {longer.length:,} of each chain"
        repairs += (f"{span} were made on the {problem.engine} engine, {ELSEWHERE}",)
    longer.history.repairs += tuple(repair for repair in repairs if repair not in longer.history.repairs)
    return longer


def _continued(posterior: Posterior, draws: int, sampler: "Metropolis | Gibbs") -> Posterior:
    return replace(posterior.followed_by(sampler.extend(posterior, draws)), history=replace(posterior.history))


def _require_same_density(density: StanDensity, posterior: Posterior) -> None:
    if difference := difference_from_fit(density, posterior):
        raise UnsupportedError(
            f"This fit cannot be extended here, because the density is not the one that made it: {difference}. "
            "Sample again, or use the engine and any C++ header that it was made with."
        )
