"""A program's density through CmdStan's own log_prob: one process for each batch."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.budget import Budget
from stanchion.core.density import Density, parameters_at
from stanchion.core.errors import InputError, ProgramError
from stanchion.core.parallel import cores
from stanchion.core.streams import fixed_stream
from stanchion.data.layout import as_initial_values
from stanchion.data.values import stan_json
from stanchion.engines.cmdstan import output
from stanchion.engines.cmdstan.executable import Executable
from stanchion.engines.cmdstan.sampling import without_empty
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.engines.equivalence import output_difference
from stanchion.language import tree
from stanchion.language.external import without_external
from stanchion.language.messages import LOCATION
from stanchion.language.program import DATA, PARAMETERS, Program
from stanchion.language.rewriting import transforms_only

# A further process pays for its start with about this many coordinates and rows of data to work through.
WORK_PER_PROCESS, FEWEST_SHARED_POINTS = 20_000, 25
REJECTED = "during log_prob"
BOUND_PROBES = 4
# A fault at every one of this many first points would stop a chain too, and a search would pay a process a point.
FAILED_STARTS = 5


class LogProb:
    """Log densities and gradients, in which stanli has no part."""

    def __init__(self, executable: Executable, dim: int) -> None:
        self.executable, self.dim, self.budget = executable, dim, Budget()
        self._has_accepted = False

    def log_density(self, points: Array) -> Array:
        return self.gradient(points)[0]

    def gradient(self, points: Array) -> tuple[Array, Array]:
        executable, points = self.executable, np.asarray(points, dtype=float)
        table = np.full((len(points), 1 + self.dim), np.nan)
        finite = np.flatnonzero(np.isfinite(points).all(axis=1))
        work = len(finite) * (self.dim + executable.problem.data.size)
        shares = min(cores(), work // WORK_PER_PROCESS, len(finite) // FEWEST_SHARED_POINTS)
        pending = np.array_split(finite, max(shares, 1))
        while (pending := [rows for rows in pending if rows.size]) and not self.budget.out_of_time:
            inputs = [executable.file(".json", stan_json({"params_r": points[rows]})) for rows in pending]
            results = [executable.file(".csv") for _ in pending]
            jobs = [
                executable.arguments(["log_prob", f"unconstrained_params={given}"], result)
                for given, result in zip(inputs, results, strict=True)
            ]
            outcomes = executable.run(jobs, most_seconds=self.budget.seconds_left)
            if self.budget.out_of_time:
                break
            for job, (rows, result, outcome) in enumerate(zip(pending, results, outcomes, strict=True)):
                if outcome.status and (REJECTED not in outcome.output or outcome.ran_out_of_memory):
                    raise executable.failure(outcome, "CmdStan")
                done = np.concatenate([table[:0], *output.Reader(result).batches()])
                table[rows[: len(done)]] = done
                self._has_accepted |= bool(len(done))
                if outcome.status:
                    self._stopped_at(points[rows[len(done)]], outcome.output.partition(REJECTED)[2])
                pending[job] = rows[len(done) + 1 :]  # CmdStan stops at the first point that is rejected.
                result.unlink()
                inputs[job].unlink()
        table[~np.isfinite(table[:, 0])] = np.append(-np.inf, np.full(self.dim, np.nan))
        return table[:, 0], table[:, 1:]

    def _stopped_at(self, point: Array, reason: str) -> None:
        """Whatever the reason, the point counts as rejected."""

    def bounds_difference(self, transforms: EmbeddedDensity) -> str | None:
        """How stanli's `transforms` differ from CmdStan's, as they do if it miscomputes a bound."""
        executable = self.executable
        if not _has_computed_bounds(executable.program):
            return None
        values = transforms.constrain(fixed_stream().uniform(-0.3, 0.3, (BOUND_PROBES, self.dim)))
        # Going back to the points loses what the values do not hold, such as the radius of a unit vector.
        try:
            points = [transforms.unconstrain({n: x[row] for n, x in values.items()}) for row in range(BOUND_PROBES)]
        except InputError:
            return None
        expected = self.log_density(np.array(points))
        if not (accepted := np.isfinite(expected)).any():
            return None
        given, result = executable.draws_file({n: x[accepted] for n, x in values.items()}), executable.file(".csv")
        (outcome,) = executable.run([executable.arguments(["log_prob", f"constrained_params={given}"], result)])
        if outcome.killed_by:
            raise executable.failure(outcome, "CmdStan")
        if not outcome.status:
            found = np.concatenate([*output.Reader(result).batches()])[:, 0]
            if not output_difference({"lp": expected[accepted]}, {"lp": found}):
                return None
        return "they give a parameter different bounds"


def _has_computed_bounds(program: Program) -> bool:
    """Whether a parameter's constraint needs transformed data or calls a function."""
    bounds = tree.find(tree.Bound, *(program.types[name] for name in program.names(PARAMETERS)))
    return bool(program.reads(*bounds) - {*program.names(DATA, PARAMETERS)} or [*tree.find(tree.Call, *bounds)])


class CmdStanDensity(LogProb):
    """CmdStan has no method that constrains a point, so stanli does that from the parameters block alone.

    If `strict`, a fault that would stop Stan's sampler, such as an index out of range, is raised. If the density is
    `for_starts`, it is raised only while no point has been accepted.
    """

    in_process = False

    def __init__(self, executable: Executable, strict: bool = False, for_starts: bool = False) -> None:
        transforms = executable.problem.variant(transforms_only(without_external(executable.program)))
        self.transforms = EmbeddedDensity(transforms, executable.monitor)
        self._strict, self._for_starts, self._stops = strict, for_starts, 0
        self._rejections: set[str] = set()
        super().__init__(executable, self.transforms.dim)

    def constrain(self, points: Array) -> dict[str, Array]:
        return self.transforms.constrain(points)

    def unconstrain(self, values: Mapping[str, Any]) -> Array:
        return self.transforms.unconstrain(values)

    def _stopped_at(self, point: Array, reason: str) -> None:
        """log_prob reports a rejection and a fault alike. Starting a chain there tells them apart, once for each."""
        kind = re.sub(r"-?(\d[\d.e+-]*|inf|nan)", "", reason) + str(re.findall(LOCATION, reason))
        self._stops += 1
        cannot_start = self._for_starts and not self._has_accepted and self._stops >= FAILED_STARTS
        if not (self._strict or cannot_start) or kind in self._rejections:
            return
        executable = self.executable
        values = without_empty(as_initial_values(executable.program, parameters_at(self, point)))
        method = ["sample", "num_samples=0", "num_warmup=1", f"init={executable.file('.json', stan_json(values))}"]
        (outcome,) = executable.run([executable.arguments(method, executable.file(".csv"))])
        if outcome.status and isinstance(error := executable.failure(outcome, "CmdStan"), ProgramError):
            raise error
        self._rejections.add(kind)


def initial_values(density: Density, points: Array) -> list[dict[str, Array]]:
    values = density.constrain(points)
    return [{name: array[row] for name, array in values.items()} for row in range(len(points))]
