"""One compiled program with its data, and the scratch files of its runs."""

import itertools
import math
import re
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from stanchion.core.arrays import Array
from stanchion.core.errors import (
    ComputationError,
    InputError,
    ProgramError,
    ShapeError,
    StanchionError,
    ToolchainError,
    out_of_memory,
)
from stanchion.core.monitor import Monitor
from stanchion.data.layout import Layout, column_names
from stanchion.data.problem import Problem
from stanchion.data.values import stan_json
from stanchion.engines.cmdstan.building import executable
from stanchion.engines.cmdstan.cache import scratch_folder
from stanchion.engines.cmdstan.processes import KILLED_FOR_MEMORY, NOT_STARTED, Outcome, run_all
from stanchion.engines.cmdstan.toolchain import Toolchain
from stanchion.engines.protocol import KilledError
from stanchion.language.messages import improper_posterior, located, start_failure
from stanchion.language.program import PARAMETERS

FULL_PRECISION = 17
LAST_SETTING = "num_threads"  # CmdStan first echoes its settings.
EXCEPTION, LONGEST_REASON = "Exception:", 400
REASONS = (EXCEPTION, "Log probability", "Gradient evaluated")
# Every fault ends CmdStan with the same status, so only its words tell an index or a size from `fatal_error`.
WRONG_SHAPE = re.compile(r"out of range|must match in size")
OWN_CHATTER = re.compile(
    r"\s*$|Iteration:|Gradient evaluation|1000 transitions|Adjust your|Informational M|Exception:|If this warning|"
    r"but if this|Rejecting initial|\s+(Elapsed Time|[\d.e-]+ seconds|Error evaluating|Log probability|Stan can't)|"
    r"Initialization |Partial user-specified|Exception initializing|Posterior is improper|"
    r"WARNING:|\s+(performed for|three stages|Reducing each|the given number|(init_buffer|adapt_window|term_buffer) =)"
)


class Executable:
    def __init__(self, problem: Problem, toolchain: Toolchain, monitor: Monitor) -> None:
        self.problem, self.program, self.toolchain, self.monitor = problem, problem.program, toolchain, monitor
        self.scratch = scratch_folder()
        weakref.finalize(self, self.scratch.cleanup)  # A density that is handed to the user is never closed.
        self._numbers = itertools.count()

    @cached_property
    def path(self) -> str:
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
        return str(self.file(".json", self.problem.data.json))

    def arguments(self, method: Sequence[str], result: Path, seed: int | None = None) -> list[str]:
        seed = self.problem.seed if seed is None else seed
        return [
            *method, "random", f"seed={seed}", "data", f"file={self.data_file}",
            "output", f"file={result}", f"sig_figs={FULL_PRECISION}", "refresh=0",
        ]  # fmt: skip

    def run(
        self,
        jobs: Sequence[Sequence[str]],
        on_line: Callable[[int, str], None] = lambda job, line: None,
        on_success: Callable[[int], None] = lambda job: None,
        echo: bool = False,
        most_seconds: float = math.inf,
    ) -> list[Outcome]:
        """Run the program with each list of arguments. With `echo`, pass on what its print statements write."""
        under_way: set[int] = set()

        def relay(job: int, line: str) -> None:
            on_line(job, line)
            if job in under_way and not OWN_CHATTER.match(line):
                sys.stdout.write(line)
            elif line.startswith(LAST_SETTING):
                under_way.add(job)

        def launch(numbers: Sequence[int]) -> dict[int, Outcome]:
            commands = {job: [self.path, *jobs[job]] for job in numbers}
            listener = relay if echo and self.program.prints else on_line
            return run_all(commands, self.monitor, listener, on_success, most_seconds, cwd=self.scratch.name)

        outcomes = launch(range(len(jobs)))
        if queued := [job for job, outcome in outcomes.items() if outcome.status == NOT_STARTED]:
            with suppress(OSError):  # The cache was cleared meanwhile, or this build is damaged.
                Path(self.path).unlink()
            del self.path
            outcomes |= launch(queued)
        if reasons := [outcome.output for outcome in outcomes.values() if outcome.status == NOT_STARTED]:
            raise ToolchainError(f"Cannot run {self.path}: {reasons[0]}. Set STANCHION_CACHE to another folder.")
        return [outcomes[job] for job in range(len(jobs))]

    def draws_file(self, parameters: Mapping[str, Array]) -> Path:
        """Parameters given as (draw, *shape), in the form of the sampler's output."""
        program, columns = self.program, column_names(self.program, parameters)
        layout = Layout(program, self.problem.constants, program.names(PARAMETERS), columns)
        table = layout.pack(parameters, len(next(iter(parameters.values()))))
        rows = stan_json(table)[2:-2].replace(b"],[", b"\n").replace(b'"', b"")
        return self.file(".csv", b"# Fitted parameters\n%b\n%b\n" % (",".join(columns).encode(), rows))

    def reason(self, line: str) -> str:
        """One of Stan's messages, pointed at the user's own line."""
        text = located(self.program.source, re.sub(r"model_model_namespace::\w+: ", "", line.strip()))
        return text if len(text) <= LONGEST_REASON else f"{text[: LONGEST_REASON - 100]} ... {text[-100:]}"

    def failure(
        self, outcome: Outcome, subject: str, always_named: bool = False, started: bool = False
    ) -> StanchionError:
        """One reason why a process failed, from all that it printed. A fault that any would meet names no `subject`.

        `started` says that it is known to have begun its draws, which its last lines may no longer show.
        """
        named, program = f"{subject} failed. " if always_named else "", self.program
        if outcome.ran_out_of_memory:
            return out_of_memory()
        if signal := outcome.killed_by:
            return KilledError(f"{subject} was killed by {signal}{KILLED_FOR_MEMORY if signal == 'SIGKILL' else ''}.")
        said = outcome.output.rpartition(LAST_SETTING)[2].partition("\n")[2] or outcome.output
        lines = [line.strip() for line in said.splitlines() if line.strip()] or ["no message"]
        reasons = [line for line in lines if line.startswith(REASONS) or "Error transforming" in line]
        reason = self.reason((reasons or lines)[-1])
        if "Posterior is improper" in said:
            return ComputationError(named + improper_posterior(program))
        if "Mismatch between model and fitted" in said:
            return InputError(f"{named}The new data would change the size of a parameter. Fit the model again.")
        started = started or "Gradient evaluation" in said or "Iteration:" in said
        # Stan goes on after a rejection, so an exception that it ends with is a fault in the program.
        if (started or "Unrecoverable error" in said) and lines[-1].startswith(EXCEPTION):
            kind = ShapeError if WRONG_SHAPE.search(reason) else ProgramError
            return kind(f"{program.source.name} stopped with an error: {reason}")
        if started:
            return ComputationError(f"{subject} failed: {reason}")
        if "Initialization" in said or "Rejecting initial" in said:
            return ComputationError(named + start_failure(program, reason, self.problem.data.values))
        if WRONG_SHAPE.search(reason):
            return ShapeError(f"{named}{program.source.name} stopped with an error: {reason}")
        return InputError(f"{named}{program.source.name} rejects the data or initial values: {reason}")
