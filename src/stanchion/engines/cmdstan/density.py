"""A program's density through CmdStan's own log_prob: one process for each batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.budget import Budget
from stanchion.core.density import Density
from stanchion.core.parallel import cores
from stanchion.data.values import stan_json
from stanchion.engines.cmdstan import output
from stanchion.engines.cmdstan.executable import Executable
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.language.rewriting import transforms_only

POINTS_PER_PROCESS = 50


class CmdStanDensity:
    """CmdStan has no method that constrains a point, so stanli does that from the parameters block alone."""

    in_process = False

    def __init__(self, executable: Executable) -> None:
        self.executable, self.budget = executable, Budget()
        transforms = executable.problem.variant(transforms_only(executable.program))
        self._transforms = EmbeddedDensity(transforms, executable.monitor)
        self.dim, self.layout = self._transforms.dim, self._transforms.layout

    def constrain(self, points: Array) -> dict[str, Array]:
        return self._transforms.constrain(points)

    def unconstrain(self, values: Mapping[str, Any]) -> Array:
        return self._transforms.unconstrain(values)

    def log_density(self, points: Array) -> Array:
        return self.gradient(points)[0]

    def gradient(self, points: Array) -> tuple[Array, Array]:
        executable = self.executable
        table = np.full((len(points), 1 + self.dim), np.nan)
        finite = np.flatnonzero(np.isfinite(points).all(axis=1))
        pending = np.array_split(finite, min(cores(), 1 + len(finite) // POINTS_PER_PROCESS))
        while (pending := [rows for rows in pending if rows.size]) and not self.budget.out_of_time:
            inputs = [executable.file(".json", stan_json({"params_r": points[rows]})) for rows in pending]
            results = [executable.file(".csv") for _ in pending]
            outcomes = executable.run([
                executable.arguments(["log_prob", f"unconstrained_params={given}"], result)
                for given, result in zip(inputs, results, strict=True)
            ])  # fmt: skip
            for job, (rows, result, outcome) in enumerate(zip(pending, results, outcomes, strict=True)):
                if outcome.status and "during log_prob" not in outcome.output:
                    raise executable.failure(outcome, "CmdStan")
                done = np.concatenate([table[:0], *output.Reader(result).batches()])
                table[rows[: len(done)]] = done
                pending[job] = rows[len(done) + 1 :]  # CmdStan stops at the first point that is rejected.
                result.unlink()
                inputs[job].unlink()
        return np.where(np.isfinite(table[:, 0]), table[:, 0], -np.inf), table[:, 1:]


def initial_values(density: Density, points: Array) -> list[dict[str, Array]]:
    values = density.constrain(points)
    return [{name: array[row] for name, array in values.items()} for row in range(len(points))]
