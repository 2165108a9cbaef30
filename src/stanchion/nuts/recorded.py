"""Whether a density is the one that made a fit, by the log densities that the fit recorded. It needs no CmdStan."""

from functools import reduce

from stanchion.core.run import Run
from stanchion.engines.protocol import StanDensity
from stanchion.nuts.posterior import Posterior
from stanchion.nuts.proofs import difference_from_run

# This ends the repair that records a change of engine.
ELSEWHERE = "because CmdStan, which began this fit, was not installed."


def difference_from_fit(density: StanDensity, posterior: Posterior) -> str | None:
    """The modes' runs are taken together, since a gap that is constant within each would still change the weights."""
    assert posterior.problem
    # The engines may drop different constants. They were compared before their draws were joined.
    if any(repair.endswith(ELSEWHERE) for repair in posterior.history.repairs):
        return None
    runs = [Run(run.parameter_draws, {"lp": run.stats["lp"]}, run.parameters, run.settings) for run in posterior.runs]
    joined = reduce(Run.followed_by, runs)
    return difference_from_run(posterior.problem.program, density, joined) if density.dim else None
