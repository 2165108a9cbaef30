"""CmdStan's sampler as a call on arrays: a process for each chain, whose output is read as it comes."""

import re
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ProgramError
from stanchion.core.limits import require_room_for_draws
from stanchion.data.values import stan_json
from stanchion.engines.cmdstan import output
from stanchion.engines.cmdstan.executable import EXCEPTION, FULL_PRECISION, Executable
from stanchion.engines.cmdstan.processes import Outcome
from stanchion.engines.protocol import STATISTICS, Plan, Trace

ITERATION = re.compile(r"Iteration:\s*(\d+)")
REJECTION = "Informational Message"  # The next line gives the reason.
NO_STEP_SIZE = "Exception initializing step size"  # CmdStan then gives up, with the status of success.

type Inits = Sequence[Mapping[str, Any]] | None


class Sampled(NamedTuple):
    """The chains that finished, and the number (from 1) and outcome of each one that did not."""

    trace: Trace
    columns: list[str]
    table: Array
    rejections: int
    failures: list[tuple[int, Outcome]]
    generation_failure: str


def sample(
    executable: Executable, plan: Plan, inits: Inits, with_values: bool = True, simulate: bool = False
) -> Sampled:
    """Raises if no chain finishes. To `simulate` is to run a program that has no parameters."""
    chains = _Chains(executable, plan, with_values)
    settings = {"fixed_param": True} if simulate else _nuts_settings(executable, plan)
    jobs = _arguments(executable, plan, settings, inits, chains)
    outcomes = executable.run(jobs, chains.follow, chains.read, echo=with_values)
    failures = [(chain + 1, outcome) for chain, outcome in enumerate(outcomes) if chain not in chains.tuned]
    errors = [
        executable.failure(outcome, f"Chain {chain}", started=chain - 1 in chains.last_lines)
        for chain, outcome in failures
    ]
    # A fault in the program spoils the chains that did not meet it, too.
    if fault := next((error for error in errors if isinstance(error, ProgramError)), None):
        raise fault
    if len(failures) == plan.chains:
        raise errors[0]
    finished = sorted(chains.tuned)
    kept: Any = finished if failures else slice(None)
    steps, metrics = map(np.array, zip(*(chains.tuned[chain] for chain in finished), strict=True))
    if not plan.adapts:  # CmdStan reports only six digits, too few for the metric of a narrow ridge.
        steps = steps if plan.step_size is None else plan.step_size[kept]
        metrics = metrics if plan.inverse_metric is None else plan.inverse_metric[kept].reshape(metrics.shape)
    points = chains.points[kept] if plan.keep_unconstrained else None
    trace = Trace(chains.statistics[kept], points, steps, metrics if plan.is_dense else metrics[:, 0])
    reason = executable.reason(next((chains.generation_failures[c] for c in sorted(chains.generation_failures)), ""))
    return Sampled(trace, chains.columns, chains.table[kept], sum(chains.rejections), failures, reason)


class _Chains:
    """The chains' files, and the arrays that their draws go into."""

    def __init__(self, executable: Executable, plan: Plan, with_values: bool) -> None:
        self.monitor, self.with_values = executable.monitor, with_values
        self.results = [executable.file(".csv") for _ in range(plan.chains)]
        self._readers = [output.Reader(path) for path in self.results]
        self.details = [executable.file(".csv") for _ in self.results if plan.keep_unconstrained]
        self.shape = (plan.chains, plan.saved_warmup + plan.draws)
        self.statistics = np.zeros((*self.shape, len(STATISTICS)))
        self.table = self.points = np.empty((*self.shape, 0))
        self.columns: list[str] = []
        self.tuned: dict[int, tuple[float, Array]] = {}
        self.rejections = [0] * plan.chains
        self.generation_failures: dict[int, str] = {}
        self._abandoned: set[int] = set()
        self.last_lines: dict[int, str] = {}  # Of the chains that have begun to iterate.
        self._first = 0  # The first column after the sampler's own, once a header has been read.
        self._lock = threading.Lock()

    def follow(self, chain: int, line: str) -> None:
        if found := ITERATION.match(line):
            self.monitor.done[chain] = int(found[1])
            self._allocate(chain)  # Now, because some sizes are known only from the header.
            if self._first and self._readers[chain].has_a_batch:
                self._fill(chain, finished=False)
        elif line.startswith(REJECTION):
            self.rejections[chain] += 1
        elif line.startswith(NO_STEP_SIZE):
            self._abandoned.add(chain)
        elif line.startswith(EXCEPTION) and not self.last_lines.get(chain, REJECTION).startswith(REJECTION):
            self.generation_failures.setdefault(chain, line)
        if found or chain in self.last_lines:
            self.last_lines[chain] = line

    def _allocate(self, chain: int) -> None:
        with self._lock:
            if self._first or not (header := output.read_header(self.results[chain])):
                return
            first = sum(column.endswith("__") for column in header[: len(STATISTICS)])
            self.columns = header[first:] if self.with_values else []
            require_room_for_draws(*self.shape, len(self.columns))
            self.table, self._first = np.empty((*self.shape, len(self.columns))), first

    def _fill(self, chain: int, finished: bool) -> None:
        targets = (self.statistics[chain, :, : self._first], 0), (self.table[chain], self._first)
        self._readers[chain].fill(*targets, finished=finished)

    def read(self, chain: int) -> None:
        if chain in self._abandoned:
            return
        self._allocate(chain)
        self._fill(chain, finished=True)
        tuned = output.adaptation(self._readers[chain].comments)
        self.results[chain].unlink()
        adapted = self.results[chain].with_name(f"{self.results[chain].stem}_metric.json")
        if tuned[1].size and adapted.exists():
            tuned = output.adapted(adapted) or tuned
        if self.details:
            self._read_points(chain, self.details[chain])
        self.tuned[chain] = tuned

    def _read_points(self, chain: int, path: Path) -> None:
        with self._lock:
            if not self.points.size:  # The file has positions, then momenta, then gradients.
                self.points = np.empty((*self.shape, max(0, len(output.read_header(path)) - self._first) // 3))
        output.Reader(path).fill((self.points[chain], self._first))
        path.unlink()


def _json_files(executable: Executable, contents: Sequence[Mapping[str, Any]]) -> list[str]:
    return [str(executable.file(".json", stan_json(content))) for content in contents]


def without_empty(values: Any) -> Any:
    """JSON cannot give an empty array its shape, on which CmdStan insists among initial values."""
    if isinstance(values, list):
        return [without_empty(item) for item in values]
    if isinstance(values, Mapping):
        return {key: without_empty(item) for key, item in values.items() if getattr(item, "size", 1)}
    return values


def _nuts_settings(executable: Executable, plan: Plan) -> dict[str, Any]:
    metrics = None if plan.inverse_metric is None else [{"inv_metric": metric} for metric in plan.inverse_metric]
    return {
        "iter_warmup": plan.warmup,
        "save_warmup": plan.save_warmup,
        "max_treedepth": plan.max_depth,
        "metric_type": "dense_e" if plan.is_dense else "diag_e",
        "adapt_engaged": plan.adapts,
        "adapt_delta": float(plan.target_accept) if plan.adapts else None,
        "step_size": None if plan.step_size is None else plan.step_size.tolist(),
        "metric_file": None if metrics is None else _json_files(executable, metrics),
    }


def _arguments(
    executable: Executable, plan: Plan, settings: Mapping[str, Any], inits: Inits, chains: _Chains
) -> list[list[str]]:
    """CmdStanPy composes the arguments. Its own runner cannot be stopped, and changes the environment."""
    from cmdstanpy.cmdstan_args import CmdStanArgs, SamplerArgs

    arguments = CmdStanArgs(
        "model",
        executable.path,
        list(range(plan.first_chain, plan.first_chain + plan.chains)),
        SamplerArgs(iter_sampling=plan.draws * plan.thin, thin=plan.thin, **settings),
        data=executable.data_file,
        seed=executable.problem.seed,
        inits=None if inits is None else _json_files(executable, [without_empty(values) for values in inits]),
        sig_figs=FULL_PRECISION,
        # Even unseen, these lines end a chain whose parent was killed outright: the pipe breaks.
        refresh=min(max(1, plan.iterations // (100 if executable.monitor.shown else 10)), 1000),
    )
    commands = [
        arguments.compose_command(
            chain, str(result), diagnostic_file=str(chains.details[chain]) if chains.details else None
        )
        for chain, result in enumerate(chains.results)
    ]
    return [[word for word in command[1:] if not word.startswith("save_cmdstan_config")] for command in commands]
