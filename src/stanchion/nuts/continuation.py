"""Taking chains up where they stopped."""

from dataclasses import replace
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.limits import require_room_for_draws
from stanchion.core.run import Run
from stanchion.core.settings import StanSettings
from stanchion.data.layout import as_initial_values
from stanchion.engines.protocol import Plan
from stanchion.nuts.modes.laplace import Peak
from stanchion.nuts.modes.weights import weigh
from stanchion.nuts.posterior import Posterior
from stanchion.nuts.reparameterise.warping import WarpedAdaptation
from stanchion.nuts.runner import ModePlan, Runner


def lengthened(runner: Runner, posterior: Posterior, draws: int) -> Posterior:
    """Continue every chain for so many draws, with the step size and metric that it had."""
    width = sum(values[0, 0].size for values in posterior.draws.values())
    require_room_for_draws(posterior.chains, posterior.length + draws, width * (1 + len(posterior.modes)))
    runs = posterior.runs
    later = runner.run([_next_plan(runner, run, peak, draws) for run, peak in zip(runs, posterior.peaks, strict=True)])
    return weigh(runner, [(run.followed_by(more), peak) for run, (more, peak) in zip(runs, later, strict=True)])


def _next_plan(runner: Runner, run: Run, peak: Peak | None, draws: int) -> ModePlan:
    settings, adaptation = run.settings, run.adaptation
    assert isinstance(settings, StanSettings)
    plan = Plan(run.chains, 0, draws, settings.thin, settings.target_accept, settings.max_depth, adapt=False)
    if settings.sampler == "nuts":
        plan = replace(plan, inverse_metric=adaptation.inverse_metric, step_size=adaptation.step_size)
    inits = last_values(runner, run) if adaptation.position is None else None
    warp = adaptation.warp if isinstance(adaptation, WarpedAdaptation) else None
    return ModePlan(replace(plan, starts=adaptation.position, inits=inits), peak, warp)


def last_values(runner: Runner, run: Run) -> list[dict[str, Any]] | None:
    """Each chain's last draw, as initial values."""
    return [_values_at(runner, run, chain, -1) for chain in range(run.chains)] if run.parameters else None


def unconstrained_draws(runner: Runner, run: Run, most: int) -> Array:
    """Up to `most` evenly spaced draws of each chain, ending with its last, on the unconstrained scale."""
    assert runner.density
    chosen = list(range(run.length - 1, -1, -max(1, run.length // most)))[::-1]
    if run.unconstrained is not None:
        return run.unconstrained[:, chosen]
    points = [runner.density.unconstrain(_values_at(runner, run, c, d)) for c in range(run.chains) for d in chosen]
    return np.reshape(points, (run.chains, len(chosen), -1))


def _values_at(runner: Runner, run: Run, chain: int, draw: int) -> dict[str, Any]:
    return as_initial_values(runner.problem.program, {name: x[chain, draw] for name, x in run.parameter_draws.items()})
