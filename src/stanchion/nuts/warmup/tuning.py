"""The state of a warm-up, and what its last pilot says about it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stanchion.core.arrays import Array
from stanchion.engines.protocol import Plan, Trace
from stanchion.nuts.reparameterise.warp import Warp
from stanchion.nuts.warmup.metric import leapfrog_cost
from stanchion.nuts.warmup.step_size import step_size_for

USUAL_ACCEPTANCE = 0.8
# Each sign of divergence in a pilot moves the target one place along these.
RAISED_ACCEPTANCES = (0.88, 0.94)
# A dense metric suits the bulk, and a short trial does not show what it loses in the tails.
DENSE_HANDICAP = 1.5


@dataclass(frozen=True, eq=False)
class Tuning:
    """Warm chains: where each stands, and the metric, step size and warp that all share."""

    points: Array
    inverse_metric: Array
    step_size: float
    acceptance: float = USUAL_ACCEPTANCE
    trace: Trace | None = None
    warp: Warp | None = None

    def plan(self, template: Plan) -> Plan:
        chains = template.chains
        metric = np.broadcast_to(self.inverse_metric, (chains, *self.inverse_metric.shape))
        return replace(
            template, starts=self.points[:chains], inverse_metric=metric, step_size=np.full(chains, self.step_size)
        )

    @property
    def last(self) -> Trace:
        """The last pilot, of chains that have had one."""
        assert self.trace
        return self.trace

    @property
    def divergences(self) -> int:
        """In the last pilot."""
        return int(self.last.statistic("diverging").sum())

    def inward(self, points: Array) -> Array:
        return self.warp.inward(points) if self.warp else points

    def with_higher_acceptance(self) -> Self:
        return replace(self, acceptance=next((a for a in RAISED_ACCEPTANCES if a > self.acceptance), self.acceptance))

    def with_corrected_step_size(self) -> Self:
        """With the step that should reach the target acceptance."""
        measured = float(self.last.statistic("acceptance_rate").mean())
        return replace(self, step_size=step_size_for(self.step_size, measured, self.acceptance))

    def ess_rate(self, variances: Array, gradient_cost: float) -> float:
        """Effective draws a microsecond of the slowest coordinate, judged by its jumps."""
        jumps = np.square(np.diff(self.last.points, axis=1)).mean(axis=(0, 1))
        # One less the autocorrelation. Past this, the tails set the ESS.
        renewal = min(float((jumps / (2 * variances + 1e-300)).min()), 0.75)
        dense = self.inverse_metric.ndim == 2
        cost = leapfrog_cost(len(variances), gradient_cost, dense) * (DENSE_HANDICAP if dense else 1)
        return renewal / (2 - renewal) / (cost * (1 + float(self.last.statistic("n_steps").mean())))
