"""NUTS and generated quantities on stanli."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, InputError, ShapeError
from stanchion.core.limits import require_room_for_draws
from stanchion.core.monitor import Monitor
from stanchion.core.run import Run
from stanchion.data.layout import Layout
from stanchion.data.problem import Problem
from stanchion.engines.bfgs import Known, ascend
from stanchion.engines.embedded.checked import CheckedDensity
from stanchion.engines.embedded.complaints import in_warning, read
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.engines.embedded.loading import open_handle
from stanchion.engines.embedded.native import VERSION, Handle
from stanchion.engines.embedded.refusals import lacking_output, lost_outputs
from stanchion.engines.embedded.sampling import pilot, raise_hidden_faults, sample
from stanchion.engines.embedded.sizes import check_unevaluated_sizes
from stanchion.engines.embedded.tape import has_tape, route_prints
from stanchion.engines.protocol import Plan, Trace, as_run
from stanchion.language.messages import generation_failed
from stanchion.language.program import GENERATED, MODEL, TRANSFORMED_PARAMETERS
from stanchion.language.rewriting import density_only, silenced

RUN_FOR_EACH_DRAW = (TRANSFORMED_PARAMETERS, MODEL, GENERATED)


class EmbeddedEngine:
    build_seconds = 0.0

    def __init__(self, problem: Problem, monitor: Monitor) -> None:
        self.problem, self.monitor, program = problem, monitor, problem.program
        check_unevaluated_sizes(problem, monitor)
        self._whole = CheckedDensity(problem.variant(silenced(program)), monitor)
        handle = self._whole.handle
        self._layout = Layout(program, problem.constants, program.outputs, handle.columns())
        # Where it cannot compute one derived variable, stanli drops them all, or fails only once it gets there.
        if message := in_warning(handle.warning):
            raise self._whole.failures.in_loading(lost_outputs) or lost_outputs(program, read(message), [])
        if self._layout.absent:
            raise lacking_output(program, self._layout.absent)
        if handle.is_interpreted:
            self._check_declared_shapes()

    def _check_declared_shapes(self) -> None:
        """stanli's interpreter gives a variable the shape of whatever is assigned to it."""
        program = self.problem.program
        for name in program.outputs:
            given, declared = self._layout.places[name][1], program.shape(name, self.problem.constants)
            if None not in declared and 0 not in declared and given != declared:
                place = program.source.place(program.variables[name].line)
                raise ShapeError(f"{place}: sizes do not match: {name} is declared as {declared}, but given {given}.")

    @cached_property
    def _without_generated(self) -> EmbeddedDensity:
        return EmbeddedDensity(self.problem.variant(density_only(self.problem.program)), self.monitor)

    @cached_property
    def _sampler(self) -> Handle:
        """Only the run that is kept prints. On a borrowed tape, whatever might print while loading is left out."""
        program = self.problem.program
        if not program.prints:
            return self._whole.handle
        if not has_tape():
            program = silenced(program, [] if self._whole.handle.is_interpreted else RUN_FOR_EACH_DRAW)
        route_prints()
        return open_handle(program, self.problem.data.json, self.problem.seed, True, self.monitor)

    def density(self) -> EmbeddedDensity:
        return self._whole

    def pilot(self, plan: Plan) -> Trace:
        return pilot(self._whole, plan)

    def maximise(self, starts: Array, iterations: int, known: Known | None = None) -> Array:
        return ascend(self._whole.gradient, starts, iterations, known)

    def sample(self, plan: Plan) -> Run:
        require_room_for_draws(plan.chains, plan.saved_warmup + plan.draws, self._layout.width + self._whole.dim)
        trace, table = sample(self._whole, self._sampler, plan, self._layout.width)
        raise_hidden_faults(self._whole, plan, trace)
        failure = self._mend_rejected(table, trace.points)
        variables, position = self._layout.unpack(table), trace.points[:, -1].copy()
        run = as_run(self.problem, plan, trace, variables, f"stanli {VERSION}", position=position)
        return replace(run, generation_failure=failure)

    def _mend_rejected(self, table: Array, points: Array) -> str:
        """stanli blanks a whole draw when generated quantities fail. Keep the rest, as CmdStan does, and say why."""
        if not (table.size and (rejected := np.isnan(table[..., 0])).any()):
            return ""
        rejected[rejected] = np.isnan(table[rejected]).all(axis=1)
        if not rejected.any():
            return ""
        reason = self._whole.failures.in_generating(points[rejected], rejected.size)
        if self._whole.dim:
            handle = self._without_generated.handle
            width = len(handle.columns())
            table[rejected, :width] = handle.rows(points[rejected], width)
        return reason

    def generate(self, parameters: Mapping[str, Array], seed: int) -> dict[str, Array]:
        count = len(next(iter(parameters.values())))
        require_room_for_draws(1, count, self._layout.width)
        declared = self._whole.layout.places
        if any(parameters[name].shape[1:] != shape for name, (_, shape) in declared.items() if 0 not in shape):
            raise InputError("The new data would change the size of a parameter. Fit the model again.")
        points = np.empty((count, self._whole.dim))
        for row in range(count):
            points[row] = self._whole.unconstrain({name: parameters[name][row] for name in declared})
        self._whole.handle.seed_rows(seed)
        table = self._whole.handle.rows(points, self._layout.width)
        all_failed = np.isnan(table[:, 0]).all()
        if (reason := self._mend_rejected(table, points)) and all_failed:
            raise ComputationError(generation_failed(reason))
        return {name: values for name, values in self._layout.unpack(table).items() if name not in declared}

    def variant(self, problem: Problem) -> "EmbeddedEngine":
        return EmbeddedEngine(problem, self.monitor)

    def close(self) -> None:
        """Native memory goes with the last reference, which a stopped thread may still hold."""
