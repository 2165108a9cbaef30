"""Running a fit's program on other data, with the fit's draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError
from stanchion.core.monitor import Monitor
from stanchion.core.run import Run
from stanchion.core.streams import first_simulated_chain
from stanchion.data.binding import Data
from stanchion.data.layout import variable_of
from stanchion.data.problem import Problem
from stanchion.engines.protocol import Plan
from stanchion.engines.selection import for_generating, open_engine
from stanchion.language.freezing import SHOWN_PREFIX, added_data
from stanchion.language.program import GENERATED, Program


@dataclass(frozen=True)
class Predictor:
    """`program` is the problem's, as `language/freezing.py` has rewritten it."""

    problem: Problem
    program: Program
    run: Run
    seed: int
    monitor: Monitor

    def all_draws(self, values: Mapping[str, Any]) -> dict[str, Array]:
        """The derived variables as (chain, draw, *shape)."""
        parameters = {name: np.concatenate(self.run.draws[name]) for name in self.run.parameters}
        generated = self._generated(values, parameters, self.run.chains, self.run.length, shows=False)
        return {part: x.reshape(self.run.chains, self.run.length, *x.shape[1:]) for part, x in generated.items()}

    def some_draws(self, values: Mapping[str, Any], chosen: Array) -> dict[str, Array]:
        """The derived variables, and the transformed data that the program shows, as (draw, *shape)."""
        parameters = {name: at_draws(self.run.draws[name], chosen) for name in self.run.parameters}
        generated = self._generated(values, parameters, 1, len(chosen), shows=True)
        return {
            part.removeprefix(SHOWN_PREFIX): x[:, 0] if part.startswith(SHOWN_PREFIX) else x
            for part, x in generated.items()
        }

    def _generated(
        self, values: Mapping[str, Any], parameters: dict[str, Array], chains: int, length: int, shows: bool
    ) -> dict[str, Array]:
        data = Data({**values, **added_data(self.program, self.problem.data.values, shows)})
        with open_engine(for_generating(self.problem.variant(self.program, data)), self.monitor) as engine:
            if any(x.size for x in parameters.values()):
                generated = engine.generate(parameters, self.seed)
            else:
                plan = Plan(chains, 0, length, first_chain=first_simulated_chain(self.seed, chains))
                generated = {part: np.concatenate(x) for part, x in engine.sample(plan).draws.items()}
        if len(rejected_draws(self.program, generated)) == chains * length:
            raise ComputationError(
                "Stan rejected the generated quantities of every draw, or they are all NaN. "
                "Look in the new data for a value that a distribution or a declared bound does not allow."
            )
        return generated


def at_draws(values: Array, chosen: Array) -> Array:
    """From (chain, draw, ...) to the `chosen` draws, which are numbered through all chains."""
    return values[np.divmod(chosen, values.shape[1])]


def rejected_draws(program: Program, draws: Mapping[str, Array]) -> Array:
    """Among (draw, *shape) variables, the draws whose generated quantities are all NaN."""
    generated = [x for part, x in draws.items() if program.is_in(variable_of(part), GENERATED) and x.size]
    rejected = np.arange(len(generated[0]) if generated else 0)
    for x in generated:
        rejected = rejected[np.isnan(x.flat[rejected * x[0].size])]  # Most draws are cleared by one element.
        rejected = rejected[np.isnan(x[rejected]).all(axis=tuple(range(1, x.ndim)))]
    return rejected
