"""Asking stanli why a program failed, and finding the statement. Nothing here runs until something has failed."""

import math
import threading
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ProgramError, StanchionError, UnsupportedError
from stanchion.core.monitor import Monitor
from stanchion.data.problem import Problem
from stanchion.engines.embedded.complaints import Cause, Complaint, in_warning, marking_rejections, read
from stanchion.engines.embedded.loading import open_handle
from stanchion.engines.embedded.native import Handle, NativeError
from stanchion.engines.embedded.refusals import Wording, error_for, reason_for
from stanchion.language.bisection import Step, culprits
from stanchion.language.program import GENERATED, MODEL, TRANSFORMED_PARAMETERS, Program
from stanchion.language.rewriting import density_only, without_model

# A failure that needs a rare random number is looked for over this many times the draws that it took to occur.
REPLAYS = 12
TRIES_AT_ONCE = 24  # Between looks at the time limit.

# Has a loaded program do what failed, and gives a message for each attempt: "" where it succeeded.
type Attempt = Callable[[Handle], Sequence[str]]


class Failures:
    """The program must not print."""

    def __init__(self, problem: Problem, monitor: Monitor, fast_math: bool) -> None:
        self._problem, self._monitor, self._fast_math = problem, monitor, fast_math
        self._lock = threading.Lock()

    def in_loading(self, worded: Wording = error_for) -> StanchionError | None:
        """Why the program does not load, or loses its derived variables as it does."""
        program = self._problem.program

        def attempt(handle: Handle) -> list[str]:
            return [in_warning(handle.warning)]

        for complaint in self._complaints(program, attempt):
            return worded(program, *self._traced(program, complaint, attempt, program.blocks))
        return None

    def raise_if_fatal(self, points: Array) -> None:
        """Stan stops at an index out of range and its like, where stanli only gives the point no density."""
        for row, complaint in self._at(points).items():
            if complaint.cause is not Cause.REJECTION:
                raise error_for(self._problem.program, *self._traced_at(points[row], complaint))

    def in_density(self, points: Array) -> str:
        """Why NUTS can use none of these points, in Stan's words if it has any. A fatal reason is raised."""
        self.raise_if_fatal(points)
        for row, complaint in self._at(points).items():
            return reason_for(self._problem.program, *self._traced_at(points[row], complaint))
        return self._not_finite(points[:1])

    def _not_finite(self, point: Array) -> str:
        program = density_only(self._problem.program)

        def attempt(handle: Handle) -> list[str]:
            log_density, gradient = np.zeros(1), np.zeros(point.shape)
            handle.evaluate(np.ascontiguousarray(point), log_density, gradient, range(1), math.inf)
            if not np.isfinite(log_density).all():
                return ["The log density is not finite"]
            return ["" if np.isfinite(gradient).all() else "The gradient is not finite"]

        for complaint in self._complaints(program, attempt):
            return reason_for(program, *self._traced(program, complaint, attempt, (TRANSFORMED_PARAMETERS, MODEL)))
        return "The log density or its gradient is not finite"

    def in_generating(self, points: Array, tried: int) -> str:
        """Why generated quantities failed at some of these points, in so many tries. A fatal reason is raised."""
        program = without_model(self._problem.program)
        handle, most = self._opened(program), REPLAYS * tried
        complaints = _read_all(self._replayed(handle, points, len(points), len(points)))
        if not (complaints := complaints or _read_all(self._replayed(handle, points, most, 1))):
            return ""
        row = min(complaints, key=lambda row: complaints[row].cause is Cause.REJECTION)
        point = points[[row % len(points)]]
        # With statements cut out, the random numbers differ. So each trial gets many chances to fail.
        chances = len(self._replayed(handle, point, most, REPLAYS))
        attempt = partial(self._replayed, points=point, tries=chances, enough=REPLAYS)
        complaint, steps = self._traced(program, complaints[row], attempt, (TRANSFORMED_PARAMETERS, GENERATED))
        if complaint.cause is not Cause.REJECTION:
            raise error_for(program, complaint, steps)
        return reason_for(program, complaint, steps)

    def _replayed(self, handle: Handle, points: Array, tries: int, enough: int) -> list[str]:
        """A message for each try at the points in turn, until `enough` have failed."""
        messages: list[str] = []
        while (done := len(messages)) < tries and enough > 0:
            self._monitor.tick()
            rows = np.arange(done, min(tries, done + TRIES_AT_ONCE)) % len(points)
            messages += handle.generation_failures(points[rows], (self._problem.seed + done) % 2**32)
            enough -= sum(map(bool, messages[done:]))
        return messages

    @cached_property
    def _density(self) -> Handle:
        return self._opened(density_only(self._problem.program))

    def _at(self, points: Array) -> dict[int, Complaint]:
        messages: list[str] = []
        for start in range(0, len(points), TRIES_AT_ONCE):
            self._monitor.tick()
            with self._lock:
                messages += self._density.density_failures(points[start : start + TRIES_AT_ONCE])
        return _read_all(messages)

    def _traced_at(self, point: Array, complaint: Complaint) -> tuple[Complaint, list[Step]]:
        def attempt(handle: Handle) -> list[str]:
            return handle.density_failures(point[None])

        return self._traced(density_only(self._problem.program), complaint, attempt, (TRANSFORMED_PARAMETERS, MODEL))

    def _traced(
        self, program: Program, complaint: Complaint, attempt: Attempt, blocks: Collection[str]
    ) -> tuple[Complaint, list[Step]]:
        """The steps to the statement at fault, and the complaint with that statement's own numbers."""
        if complaint.line or complaint.cause is Cause.MEMORY:
            return complaint, []
        seen = [complaint]

        def fails(trial: Program) -> bool:
            alike = [other for other in self._complaints(trial, attempt) if complaint.is_like(other)]
            seen.extend(alike[:1])
            return bool(alike)

        steps = culprits(program, fails, blocks)
        return seen[-1], steps

    def _complaints(self, program: Program, attempt: Attempt) -> list[Complaint]:
        try:
            return list(_read_all(attempt(self._opened(program))).values())
        except NativeError as error:
            return [read(str(error))]
        except (UnsupportedError, ProgramError):  # A program with statements cut out may be refused in its own right.
            return []

    def _opened(self, program: Program) -> Handle:
        problem, marked = self._problem, marking_rejections(program)
        return open_handle(marked, problem.data.json, problem.seed, self._fast_math, self._monitor, problem.constants)


def _read_all(messages: Sequence[str]) -> dict[int, Complaint]:
    return {row: read(message) for row, message in enumerate(messages) if message}
