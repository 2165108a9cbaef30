"""The state of a warm-up, and what its last pilot says about it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stanchion.core.arrays import Array
from stanchion.engines.protocol import Plan, Trace
from stanchion.nuts.reparameterise.warp import Warp
from stanchion.nuts.warmup.metric import leapfrog_cost
from stanchion.nuts.warmup.step_size import step_for

USUAL_ACCEPTANCE = 0.8
# Each sign of divergence in a pilot moves the target one place along these.
WARY_ACCEPTANCES = (0.88, 0.94)
# A dense metric suits the bulk, and a short trial does not show what it loses in the tails.
DENSE_HANDICAP = 1.5


@dataclass(frozen=True, eq=False)
class Tuning:
    """Warm chains: where each stands, and the metric, step size and warp that all share."""

    points: Array
    inverse_metric: Array
    step_size: float
    acceptance: float = USUAL_ACCEPTANCE
    last: Trace | None = None
    warp: Warp | None = None

    def plan(self, template: Plan) -> Plan:
        chains = template.chains
        metric = np.broadcast_to(self.inverse_metric, (chains, *self.inverse_metric.shape))
        return replace(
            template,
            starts=self.points[:chains],
            inverse_metric=metric,
            step_size=np.full(chains, self.step_size),
            warp=self.warp,
        )

    @property
    def divergences(self) -> int:
        """In the last pilot."""
        return int(self.last.statistic("diverging").sum()) if self.last else 0

    def inward(self, points: Array) -> Array:
        return self.warp.inward(points) if self.warp else points

    def warier(self) -> Self:
        return replace(self, acceptance=next((a for a in WARY_ACCEPTANCES if a > self.acceptance), self.acceptance))

    def stepped(self) -> Self:
        """With the step that should reach the target acceptance."""
        assert self.last
        measured = float(self.last.statistic("acceptance_rate").mean())
        return replace(self, step_size=step_for(self.step_size, measured, self.acceptance))

    def pace(self, variances: Array, gradient_cost: float) -> float:
        """Effective draws a microsecond of the slowest coordinate, judged by its jumps."""
        assert self.last
        jumps = np.square(np.diff(self.last.points, axis=1)).mean(axis=(0, 1))
        # One less the autocorrelation. Past this, the tails set the ESS.
        renewal = min(float((jumps / (2 * variances + 1e-300)).min()), 0.75)
        dense = self.inverse_metric.ndim == 2
        cost = leapfrog_cost(len(variances), gradient_cost, dense) * DENSE_HANDICAP**dense
        return renewal / (2 - renewal) / (cost * (1 + float(self.last.statistic("n_steps").mean())))
