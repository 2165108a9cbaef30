"""The one place that calls stanli's C interface.

stanli's Python classes hide what is needed here: unconstrained draws, chain numbers apart from the seed
of the data, and stopping a run from any thread.
"""

import ctypes
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, lru_cache, partial, wraps
from time import monotonic
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.monitor import Monitor
from stanchion.core.parallel import cores
from stanchion.engines.embedded.bridge import Bridge
from stanchion.engines.embedded.compiler import unoptimised
from stanchion.engines.embedded.passes import Passes, without_passes
from stanchion.engines.embedded.tape import LIBRARY, stanli, with_tape
from stanchion.engines.protocol import STATISTICS, Plan, Trace

VERSION = stanli.__version__
ADDRESS = ctypes.c_void_p
DIAGONAL_METRIC, DENSE_METRIC = 1, 2


class NativeError(Exception):
    """stanli refused or failed, in its own words."""


def _bound(name: str, *argument_types: Any) -> Callable[..., int]:
    """Our own binding of a function, which takes plain addresses: far quicker than typed pointers."""
    return ctypes.CFUNCTYPE(ctypes.c_int, *argument_types)((name, LIBRARY))


_gradient = _bound("stanli_grad", ADDRESS, ADDRESS, ADDRESS, ADDRESS)
_constrain = _bound("stanli_constrain", ADDRESS, ADDRESS, ADDRESS)
_write_row = _bound("stanli_wa_row", ADDRESS, ADDRESS, ADDRESS)
_seed_rows = _bound("stanli_wa_seed_chain", ADDRESS, ctypes.c_uint32, ctypes.c_uint32)


def _pointer(array: Array | None) -> Any:
    return None if array is None else array.ctypes.data_as(ctypes.POINTER(ctypes.c_double))


def _taped[**Arguments, Result](method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(method)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return with_tape(lambda: method(*arguments, **keywords))

    return call


@lru_cache(maxsize=64)
def translate(text: str, fast_math: bool) -> bytes:
    """Stan source as stanli's intermediate form."""
    try:
        return unoptimised(text, fast_math).encode()
    except RuntimeError as error:
        raise NativeError(str(error)) from None


class Handle:
    """A loaded program with its data. It serves one thread at a time, and cannot be copied.

    A program that prints cannot borrow a tape, so it may only be sampled.
    """

    def __init__(self, text: str, data: bytes, seed: int, fast_math: bool, skipped: Passes = ()) -> None:
        self.address = None
        self.translated, self.data, self.seed = translate(text, fast_math), data, seed
        message = ctypes.create_string_buffer(8192)
        options = stanli._ModelOpts(seed, 1, fast_math)
        load = partial(
            LIBRARY.stanli_model_new_with_opts,
            self.translated,
            data,
            options,
            message,
            len(message),
        )
        with without_passes(skipped):
            self.address = with_tape(load)
        if not self.address:
            raise NativeError(message.value.decode(errors="replace"))
        self.dim: int = LIBRARY.stanli_n_unconstrained(self.address)
        self.warning: str = (LIBRARY.stanli_warnings(self.address) or b"").decode(errors="replace")

    @property
    def is_interpreted(self) -> bool:
        """Whether stanli fell back on its slow interpreter for some of the program."""
        return "interpreter" in self.warning

    def __del__(self, free: Any = LIBRARY.stanli_model_free) -> None:
        if self.address:
            free(self.address)

    def parameter_columns(self) -> list[str]:
        count = LIBRARY.stanli_n_constrained(self.address)
        return [LIBRARY.stanli_constrained_name(self.address, i).decode() for i in range(count)]

    def columns(self) -> list[str]:
        count = LIBRARY.stanli_wa_n_columns(self.address)
        return [
            LIBRARY.stanli_wa_column_name(self.address, i).decode() for i in range(count)
        ] or self.parameter_columns()

    @_taped
    def evaluate(
        self, points: Array, log_densities: Array, gradients: Array | None, rows: Iterable[int], deadline: float
    ) -> None:
        """Fill in the log density, and the gradient if wanted, at these rows of `points`, until the deadline."""
        address, stride, point, value = self.address, 8 * self.dim, points.ctypes.data, log_densities.ctypes.data
        gradient = None if gradients is None else gradients.ctypes.data
        for row in rows:
            if monotonic() > deadline:
                return
            offset = row * stride
            if _gradient(address, point + offset, value + 8 * row, None if gradient is None else gradient + offset):
                log_densities[row] = -np.inf

    @_taped
    def rows(self, points: Array, width: int, parameters_only: bool = False) -> Array:
        """The output columns at each point. A rejected row is NaN."""
        points = np.ascontiguousarray(points, dtype=float)
        table = np.empty((len(points), width))
        write, source, target = (
            _constrain if parameters_only else _write_row,
            points.ctypes.data,
            table.ctypes.data,
        )
        for row in range(len(points) if width else 0):
            if write(self.address, source + 8 * self.dim * row, target + 8 * width * row):
                table[row] = np.nan
        return table

    @cached_property
    def _bridge(self) -> Bridge:
        return Bridge(self.translated, self.data, self.seed)

    def density_failures(self, points: Array) -> list[str]:
        """Why the density fails at each point, or "" where it does not."""
        return self._bridge.density_failures(points)

    def generation_failures(self, points: Array, seed: int) -> list[str]:
        """Likewise for the output columns."""
        return self._bridge.generation_failures(points, len(self.columns()), seed)

    def seed_rows(self, seed: int) -> None:
        """Chain number 0 is the stream of transformed data, and sampling never reaches this one."""
        _seed_rows(self.address, seed, 2**31 - 1)

    @_taped
    def unconstrain(self, document: bytes) -> Array:
        point, message = np.empty(self.dim), ctypes.create_string_buffer(1024)
        if LIBRARY.stanli_unconstrain_inits(self.address, document, _pointer(point), message, len(message)):
            raise NativeError(message.value.decode(errors="replace"))
        return point

    def sample(self, plan: Plan, seed: int, width: int, monitor: Monitor) -> tuple[Trace, Array]:
        """Run NUTS from `plan.starts`, and compute the `width` output columns unless that is 0."""
        if plan.chains > 1:
            return self._sample(plan, seed, width, monitor)
        # One chain would run on the calling thread, which has no tape. A second that cannot start prevents that.
        assert plan.starts is not None
        padded = replace(
            plan,
            chains=2,
            starts=np.vstack([plan.starts, np.full(self.dim, np.nan)]),
            inverse_metric=None if plan.inverse_metric is None else np.repeat(plan.inverse_metric, 2, axis=0),
            step_size=None if plan.step_size is None else np.repeat(plan.step_size, 2),
        )
        trace, table = self._sample(padded, seed, width, monitor, doomed=1 if self.dim else 0)
        return Trace(*(part[:1] for part in trace)), table[:1]  # type: ignore[index]

    def _sample(self, plan: Plan, seed: int, width: int, monitor: Monitor, doomed: int = 0) -> tuple[Trace, Array]:
        starts = None if plan.starts is None else np.ascontiguousarray(plan.starts, dtype=float)
        threads = max(2, min(plan.chains, cores()))
        options = stanli._SampleOpts(
            seed, plan.chains, plan.first_chain, plan.warmup, plan.draws * plan.thin, plan.thin,
            plan.target_accept, plan.max_depth, plan.save_warmup, 2.0, _pointer(starts), threads,
        )  # fmt: skip
        shape = (plan.chains, self.dim, self.dim) if plan.is_dense else (plan.chains, self.dim)
        wanted_steps = np.ones(plan.chains) if plan.step_size is None else plan.step_size
        # stanli takes one step size for all chains. Scaling a chain's metric is the same as scaling its step.
        stretch = np.ones(plan.chains) if plan.adapts else wanted_steps / wanted_steps[0]
        squared = (stretch**2).reshape(-1, *[1] * (len(shape) - 1))
        metric = None if plan.inverse_metric is None else np.ascontiguousarray(plan.inverse_metric * squared)
        steps, adapted = np.empty(plan.chains), np.empty(shape)
        tuning = stanli._MetricOpts(
            DENSE_METRIC if plan.is_dense else DIAGONAL_METRIC,
            _pointer(metric),
            wanted_steps[0],
            plan.adapts,
            _pointer(steps),
            _pointer(adapted),
        )
        stored = plan.saved_warmup + plan.draws
        points, statistics = (
            np.empty((plan.chains, stored, self.dim)),
            np.empty((plan.chains, stored, len(STATISTICS))),
        )
        table = np.empty((plan.chains, stored, width))
        stop, message = threading.Event(), ctypes.create_string_buffer(4096)
        refresh = max(1, plan.iterations // 100) if monitor.shown and width else 0
        report = stanli._SampleProgressCallback(lambda chain, done, *_: monitor.done.__setitem__(chain, done))
        poll = stanli._SamplePollCallback(lambda _: stop.is_set())
        borrowed = (starts, metric, steps, adapted)

        def run(_kept_alive: object = borrowed) -> None:
            failed = LIBRARY.stanli_sample_multi_metric(
                self.address, options, tuning, refresh, _pointer(points), _pointer(statistics),
                _pointer(table if width else None), report, None, poll, None, ctypes.c_int(), None,
                message, len(message),
            )  # fmt: skip
            if failed not in (0, doomed):
                raise NativeError(message.value.decode(errors="replace"))

        monitor.wait_for([run], stop.set)
        trace = Trace(statistics, points, steps * stretch, adapted / squared)
        if (stretch != 1).any():
            trace.statistic("step_size")[:] *= stretch[:, None]
        return trace, table
