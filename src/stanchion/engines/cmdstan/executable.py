"""One compiled program with its data: CmdStan's methods as calls on arrays."""

import itertools
import re
import sys
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, InputError, StanchionError
from stanchion.core.monitor import Monitor
from stanchion.engines.cmdstan import output
from stanchion.engines.cmdstan.building import executable
from stanchion.engines.cmdstan.cache import scratch_folder
from stanchion.engines.cmdstan.processes import Outcome, run_all
from stanchion.engines.cmdstan.toolchain import Toolchain
from stanchion.engines.protocol import STATISTICS, Plan, Trace
from stanchion.program.data import Data
from stanchion.program.messages import located, start_failure
from stanchion.program.program import PARAMETERS, Program
from stanchion.program.values import stan_json

FULL_PRECISION = 17
ITERATION = re.compile(r"Iteration:\s*(\d+)")
OWN_CHATTER = re.compile(
    r"\s*$|Iteration:|Gradient evaluation|1000 transitions|Adjust your|Informational M|Exception:|If this warning|"
    r"but if this|Rejecting initial|\s+(Elapsed Time|[\d.e-]+ seconds|Error evaluating|Log probability|Stan can't)|"
    r"WARNING:|\s+(performed for|three stages|Reducing each|the given number|\w+ = \d+$)"
)


class Sampled(NamedTuple):
    """The chains that finished, and the outcome of each one (by position) that did not."""

    trace: Trace
    columns: list[str]
    table: Array
    rejections: int
    failures: dict[int, Outcome]


class Executable:
    def __init__(self, program: Program, data: Data, seed: int, toolchain: Toolchain, monitor: Monitor) -> None:
        self.program, self.data, self.seed, self.toolchain, self.monitor = (
            program,
            data,
            seed,
            toolchain,
            monitor,
        )
        self.scratch = scratch_folder()
        self._numbers = itertools.count()

    def path(self) -> str:
        """Looked up for each launch, since the cache may have been cleared."""
        return str(executable(self.program.source, self.toolchain, self.monitor))

    def file(self, suffix: str, content: bytes | None = None) -> Path:
        path = Path(self.scratch.name, f"file{next(self._numbers)}{suffix}")
        try:
            if content is not None:
                path.write_bytes(content)
        except OSError as error:
            raise ComputationError(f"Cannot write {path}: {error.strerror}.") from None
        return path

    @cached_property
    def data_file(self) -> str:
        return str(self.file(".json", self.data.json))

    def command(self, path: str, method: Sequence[str], result: Path, seed: int | None = None) -> list[str]:
        return [
            path, *method, "random", f"seed={self.seed if seed is None else seed}", "data", f"file={self.data_file}",
            "output", f"file={result}", f"sig_figs={FULL_PRECISION}", "refresh=0",
        ]  # fmt: skip

    def run(self, commands: Sequence[Sequence[str]], **callbacks: Any) -> list[Outcome]:
        return run_all(commands, self.monitor, cwd=self.scratch.name, **callbacks)

    def sample(self, plan: Plan, inits: Sequence[Mapping[str, Any]] | None, with_values: bool = True) -> Sampled:
        results = [self.file(".csv") for _ in range(plan.chains)]
        details = [self.file(".csv") if plan.keep_unconstrained else None for _ in results]
        stored, lock = plan.saved_warmup + plan.draws, threading.Lock()
        simulating = not self.program.names(PARAMETERS)
        statistics = np.zeros((plan.chains, stored, len(STATISTICS)))
        shared: dict[str, Any] = {}
        tuned: dict[int, tuple[float, Array]] = {}
        rejections, started = [0] * plan.chains, [False] * plan.chains
        prints = with_values and self.program.prints

        def on_line(chain: int, line: str) -> None:
            if found := ITERATION.match(line):
                self.monitor.done[chain] = int(found[1])
            elif line.startswith("Informational Message"):
                rejections[chain] += 1
            elif prints and started[chain] and not OWN_CHATTER.match(line):
                sys.stdout.write(line)
            started[chain] |= line.startswith("num_threads")  # The last line of the echoed settings.

        def read(chain: int) -> None:
            with lock:
                if not shared:
                    header = output.read_header(results[chain])
                    shared["first"] = sum(column.endswith("__") for column in header[: len(STATISTICS)])
                    shared["columns"] = header[shared["first"] :] if with_values else []
                    shared["table"] = np.empty((plan.chains, stored, len(shared["columns"])))
                    if detail := details[chain]:  # Positions, then momenta, then gradients.
                        dim = (len(output.read_header(detail)) - shared["first"]) // 3
                        shared["points"] = np.empty((plan.chains, stored, dim))
            first = shared["first"]
            comments = output.read_into(
                results[chain], (statistics[chain, :, :first], 0), (shared["table"][chain], first)
            )
            tuned[chain] = output.adaptation(comments)
            results[chain].unlink()
            if detail := details[chain]:
                output.read_into(detail, (shared["points"][chain], first))
                detail.unlink()

        outcomes = self.run(
            self._sampling_commands(plan, inits, results, details, simulating),
            on_line=on_line,
            on_success=read,
        )
        failures = {chain: outcome for chain, outcome in enumerate(outcomes) if outcome.status}
        if not tuned:
            raise self.failure(outcomes[0], "Chain 1")
        kept: Any = sorted(tuned) if failures else slice(None)
        steps, metrics = map(np.array, zip(*(tuned[chain] for chain in sorted(tuned)), strict=True))
        points = shared["points"][kept] if "points" in shared else None
        trace = Trace(statistics[kept], points, steps, metrics if plan.is_dense else metrics[:, 0])
        return Sampled(trace, shared["columns"], shared["table"][kept], sum(rejections), failures)

    def _sampling_commands(
        self,
        plan: Plan,
        inits: Sequence[Mapping[str, Any]] | None,
        results: list[Path],
        details: list[Path | None],
        simulating: bool,
    ) -> list[list[str]]:
        """CmdStanPy composes the arguments. Its own runner cannot be stopped, and changes the environment."""
        from cmdstanpy.cmdstan_args import CmdStanArgs, SamplerArgs

        def files(contents: Sequence[Mapping[str, Any]]) -> list[str]:
            return [str(self.file(".json", stan_json(content))) for content in contents]

        settings: dict[str, Any] = {"fixed_param": True}
        if not simulating:
            adapt = plan.adapt and plan.warmup > 0
            settings = {
                "iter_warmup": plan.warmup,
                "save_warmup": plan.save_warmup,
                "max_treedepth": plan.max_depth,
                "metric_type": "dense_e" if plan.is_dense else "diag_e",
                "adapt_engaged": adapt,
                "adapt_delta": plan.target_accept if adapt else None,
                "step_size": None if plan.step_size is None else plan.step_size.tolist(),
                "metric_file": None
                if plan.inverse_metric is None
                else files([{"inv_metric": m} for m in plan.inverse_metric]),
            }
        arguments = CmdStanArgs(
            "model",
            self.path(),
            list(range(plan.first_chain, plan.first_chain + plan.chains)),
            SamplerArgs(iter_sampling=plan.draws * plan.thin, thin=plan.thin, **settings),
            data=self.data_file,
            seed=self.seed,
            inits=None if inits is None else files(inits),
            sig_figs=FULL_PRECISION,
            # Even unseen, these lines end a chain whose parent was killed outright: the pipe breaks.
            refresh=max(1, plan.iterations // (100 if self.monitor.shown else 10)),
        )
        commands = [
            arguments.compose_command(chain, str(result), diagnostic_file=str(detail) if detail else None)
            for chain, (result, detail) in enumerate(zip(results, details, strict=True))
        ]
        return [[word for word in command if not word.startswith("save_cmdstan_config")] for command in commands]

    def failure(self, outcome: Outcome, subject: str) -> StanchionError:
        """One reason why a process failed, from all that it printed."""
        if outcome.killed_by:
            return ComputationError(f"{subject} was killed by {outcome.killed_by}.")
        said = outcome.output.rpartition("num_threads")[2].partition("\n")[2] or outcome.output
        lines = [line.strip() for line in said.splitlines() if line.strip()] or ["no message"]
        reasons = [line for line in lines if line.startswith(("Exception:", "Log probability", "Gradient evaluated"))]
        if "improper" in said:
            return ComputationError(start_failure(self.program, "improper"))
        reason = located(self.program.source, (reasons or lines)[-1])[:400]
        if "Initialization" in said or "Rejecting initial" in said:
            return ComputationError(start_failure(self.program, reason))
        if "Gradient evaluation" not in said and "Iteration" not in said:
            return InputError(f"{self.program.source.name} rejects the data or initial values: {reason}")
        return ComputationError(f"{subject} failed: {reason}")
