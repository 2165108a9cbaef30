"""NUTS and generated quantities on stanli."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError
from stanchion.core.limits import require_room_for_draws
from stanchion.core.monitor import Monitor
from stanchion.core.run import Run
from stanchion.data.binding import Data
from stanchion.data.layout import Layout
from stanchion.engines.embedded.bridge import rows_with_reasons
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.engines.embedded.native import VERSION, Handle, translate
from stanchion.engines.embedded.refusals import explained, refusal
from stanchion.engines.embedded.sizes import check_unevaluated_sizes
from stanchion.engines.embedded.tape import has_tape, route_prints
from stanchion.engines.protocol import Plan, as_run
from stanchion.language.program import GENERATED, MODEL, TRANSFORMED_PARAMETERS, Program
from stanchion.language.rewriting import density_only, silenced


class EmbeddedEngine:
    name = "embedded"
    build_seconds = 0.0

    def __init__(self, program: Program, data: Data, seed: int, monitor: Monitor) -> None:
        self.program, self.data, self.seed, self.monitor = program, data, seed, monitor
        check_unevaluated_sizes(program, data, seed)
        self._whole = EmbeddedDensity(silenced(program), data, seed, monitor)
        handle = self._whole.handle
        self._layout = Layout(program, program.constants(data.values), program.outputs, handle.columns())
        # On a function that it lacks, stanli drops every derived variable, or fails only once it gets there.
        if "unavailable" in handle.warning:
            raise explained(program, handle.warning.partition("every probe point (")[2].partition("), so ")[0])
        if self._layout.absent:
            raise refusal(program, f"it cannot compute {', '.join(self._layout.absent)}")

    @cached_property
    def _without_generated(self) -> EmbeddedDensity:
        return EmbeddedDensity(density_only(self.program), self.data, self.seed, self.monitor)

    @cached_property
    def _sampler(self) -> Handle:
        """Only the run that is kept prints. On a borrowed tape, whatever might print while loading is left out."""
        if not self.program.prints:
            return self._whole.handle
        program = self.program
        if not has_tape():
            is_compiled = "interpreter" not in self._whole.handle.warning
            program = silenced(program, [TRANSFORMED_PARAMETERS, MODEL, GENERATED] if is_compiled else [])
        route_prints()
        return Handle(program.source.text, self.data.json, self.seed, fast_math=True)

    def density(self) -> EmbeddedDensity:
        return self._whole

    def sample(self, plan: Plan) -> Run:
        require_room_for_draws(plan.chains, plan.saved_warmup + plan.draws, self._layout.width + self._whole.dim)
        trace, table = self._whole.run(self._sampler, plan, self._layout.width)
        self._restore_rejected(table, trace.points)
        return as_run(self, plan, trace, self._layout, table, engine_version=f"stanli {VERSION}")

    def _restore_rejected(self, table: Array, points: Array) -> None:
        """stanli blanks a whole draw when generated quantities reject it. Keep the rest, as CmdStan does."""
        if self._whole.dim and (rejected := np.isnan(table[..., 0])).any():
            handle = self._without_generated.handle
            width = len(handle.columns())
            table[rejected, :width] = handle.rows(points[rejected], width)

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
        if np.isnan(table[:, 0]).any():
            table = self._rows_rejected_by_stan(points, seed)
            self._restore_rejected(table, points)
        return {name: values for name, values in self._layout.unpack(table).items() if name not in declared}

    def _rows_rejected_by_stan(self, points: Array, seed: int) -> Array:
        """Compute the rows again with reasons, since a function that stanli lacks would pass for a rejection."""
        translated = translate(self._whole.program.source.text, True)
        table, reasons = rows_with_reasons(translated, self.data.json, self.seed, points, self._layout.width, seed)
        for reason in (reason for reason in reasons if "stanli " in reason or "unsupported" in reason):
            raise explained(self.program, reason)
        return table

    def variant(self, program: Program, data: Data) -> "EmbeddedEngine":
        return EmbeddedEngine(program, data, self.seed, self.monitor)

    def close(self) -> None:
        """Native memory goes with the last reference, which a stopped thread may still hold."""
