"""A program's density through CmdStan's own log_prob, optimiser and sampler: one process for each batch."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError
from stanchion.core.parallel import cores
from stanchion.data.values import stan_json
from stanchion.engines.ascent import Known, ascend
from stanchion.engines.cmdstan import output
from stanchion.engines.cmdstan.executable import Executable
from stanchion.engines.cmdstan.sampling import sample, without_empty
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.engines.protocol import Plan, Trace
from stanchion.language.rewriting import transforms_only

POINTS_PER_PROCESS = 50


class CmdStanDensity:
    """CmdStan has no method that constrains a point, so stanli does that from the parameters block alone."""

    in_process = False
    deadline: float | None = None

    def __init__(self, executable: Executable) -> None:
        self._executable = executable
        program = transforms_only(executable.program)
        self._transforms = EmbeddedDensity(program, executable.data, executable.seed, executable.monitor)
        self.dim = self._transforms.dim

    def constrain(self, points: Array) -> dict[str, Array]:
        return self._transforms.constrain(points)

    def unconstrain(self, values: Mapping[str, Any]) -> Array:
        return self._transforms.unconstrain(values)

    def log_density(self, points: Array) -> Array:
        return self.gradient(points)[0]

    def gradient(self, points: Array) -> tuple[Array, Array]:
        run = self._executable
        table = np.full((len(points), 1 + self.dim), np.nan)
        finite = np.flatnonzero(np.isfinite(points).all(axis=1))
        pending = np.array_split(finite, min(cores(), 1 + len(finite) // POINTS_PER_PROCESS))
        while (pending := [rows for rows in pending if rows.size]) and time.monotonic() < (self.deadline or np.inf):
            inputs = [run.file(".json", stan_json({"params_r": points[rows]})) for rows in pending]
            results = [run.file(".csv") for _ in pending]
            outcomes = run.run([
                run.arguments(["log_prob", f"unconstrained_params={given}"], result)
                for given, result in zip(inputs, results, strict=True)
            ])  # fmt: skip
            for job, (rows, result, outcome) in enumerate(zip(pending, results, outcomes, strict=True)):
                if outcome.status and "during log_prob" not in outcome.output:
                    raise run.failure(outcome, "CmdStan")
                done = np.concatenate([table[:0], *output.Reader(result).batches()])
                table[rows[: len(done)]] = done
                pending[job] = rows[len(done) + 1 :]  # CmdStan stops at the first point that is rejected.
                result.unlink()
                inputs[job].unlink()
        return np.where(np.isfinite(table[:, 0]), table[:, 0], -np.inf), table[:, 1:]

    def maximise(self, starts: Array, iterations: int, known: Known | None = None) -> Array:
        if time.monotonic() > (self.deadline or np.inf):
            return starts
        run, layout = self._executable, self._transforms.layout
        results = [run.file(".csv") for _ in starts]
        method = ["optimize", "jacobian=1", f"iter={iterations}"]
        # At a kink in the density, Stan's line search can loop for ever.
        patience = None if self.deadline is None else max((self.deadline - time.monotonic()) / 8, 0.1)
        outcomes = run.run([
            run.arguments([*method, f"init={run.file('.json', stan_json(without_empty(values)))}"], result)
            for values, result in zip(initial_values(self, starts), results, strict=True)
        ], most_seconds=patience)  # fmt: skip
        ends = starts.copy()
        stalled = [row for row in range(len(starts)) if outcomes[row].killed_by]
        ends[stalled] = ascend(self.gradient, starts[stalled], iterations, known)
        for row, result in enumerate(results):
            if result.exists() and (rows := list(output.Reader(result).batches())):
                first = sum(column.endswith("__") for column in output.read_header(result))
                try:
                    ends[row] = self.unconstrain(layout.unpack(rows[-1][-1, first : first + layout.width]))
                except InputError:  # It ran into a boundary, which is no maximum.
                    ends[row] = np.nan
            result.unlink(missing_ok=True)
        return ends

    def pilot(self, plan: Plan) -> Trace:
        inits = None if plan.starts is None else initial_values(self, plan.starts)
        sampled = sample(self._executable, replace(plan, keep_unconstrained=True), inits, with_values=False)
        for chain, outcome in sampled.failures.items():
            raise self._executable.failure(outcome, f"Warm-up chain {chain + 1}")
        return sampled.trace


def initial_values(density: "CmdStanDensity | EmbeddedDensity", points: Array) -> list[dict[str, Array]]:
    values = density.constrain(points)
    return [{name: array[row] for name, array in values.items()} for row in range(len(points))]
