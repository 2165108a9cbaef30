"""Many fits of one model, on any `concurrent.futures.Executor`."""

import inspect
import os
import threading
import time
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, overload

import numpy as np

from stanchion.core.errors import ComputationError, FitWarning, InputError, listing, require_known
from stanchion.core.monitor import TICK_SECONDS, Monitor, interruptibly
from stanchion.core.parallel import cores
from stanchion.core.streams import batch_seeds
from stanchion.fit import Fit, quiet
from stanchion.model import Binding, Model
from stanchion.nuts.request import Request

type Outcome = Fit | Exception


@overload
def fit_many[Key](model: Model, datasets: Mapping[Key, Any], **options: Any) -> dict[Key, Outcome]: ...
@overload
def fit_many(model: Model, datasets: Iterable[Any], **options: Any) -> list[Outcome]: ...
def fit_many(
    model: Model,
    datasets: Any,
    *,
    executor: Executor | None = None,
    seed: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Any:
    """Fit `model` to each data set, with the `options` of `model.sample`, in local processes by default.

    A list of data sets gives a list of fits, and a mapping or a pandas groupby gives a dict. A fit that fails
    leaves its exception in its place. The draws depend on `seed` and the order, and not on the executor.
    """
    check_options(model, executor, options)
    if hasattr(datasets, "ngroups"):
        datasets = dict(iter(datasets))
    one_data_set = isinstance(datasets, Mapping) and any(
        isinstance(x, Real | list | np.ndarray) for x in datasets.values()
    )
    if one_data_set or isinstance(datasets, str) or hasattr(datasets, "columns") or not isinstance(datasets, Iterable):
        raise InputError(
            "fit_many takes a list of data sets, or a mapping from names to them. For one, use model.sample."
        )
    named = dict(datasets if isinstance(datasets, Mapping) else enumerate(datasets))
    # A worker may have another working directory.
    data = [Path(item).expanduser().absolute() if isinstance(item, str | Path) else item for item in named.values()]
    tasks = [(model, item, own, options) for item, own in zip(data, batch_seeds(seed, len(data)), strict=True)]
    outcomes = dict(zip(named, run_all(fit_quietly, tasks, executor, progress), strict=True))
    _warn(outcomes)
    return outcomes if isinstance(datasets, Mapping) else list(outcomes.values())


def check_options(model: Model, executor: Executor | None, options: Mapping[str, Any]) -> None:
    """Refuse at once what would fail in every fit."""
    if not isinstance(model, Model):
        raise InputError(f"The first argument must be a Model, not {type(model).__name__}.")
    if executor is not None and not isinstance(executor, Executor):
        hint = " For Dask, pass client.get_executor()." if hasattr(executor, "get_executor") else ""
        raise InputError(f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}.{hint}")
    signature = inspect.signature(Model.sample).parameters.values()
    known = [*(option.name for option in signature if option.kind is option.KEYWORD_ONLY), *Binding.__annotations__]
    require_known("option", options, known)
    Request(**{name: value for name, value in options.items() if name in Request.__annotations__})


def fit_quietly(model: Model, data: Any, seed: int, options: Mapping[str, Any]) -> Fit:
    token = quiet.set(True)
    try:
        return model.sample(data, seed=seed, progress=False, **options)
    finally:
        quiet.reset(token)


def run_all[Value](
    function: Callable[..., Value], tasks: Sequence[tuple[Any, ...]], executor: Executor | None, progress: bool | None
) -> list[Value | Exception]:
    """`function(*task)` for each task, or the exception that ended it."""
    with ExitStack() as stack:
        monitor = stack.enter_context(Monitor(progress))
        monitor.stage("Fitting", len(tasks))
        pool = executor or stack.enter_context(LocalProcesses())
        futures: list[Future[Value]] = []
        interrupted = threading.Event()
        if isinstance(pool, ThreadPoolExecutor) and not isinstance(pool, LocalProcesses):
            function = partial(interruptibly, interrupted, function)
        try:
            for task in tasks:
                futures.append(_submitted(pool, function, task))
            pending = set(futures)
            while pending:
                pending = wait(pending, TICK_SECONDS).not_done
                monitor.done[0] = len(futures) - len(pending)
                monitor.tick()
        except BaseException:
            interrupted.set()
            for future in futures:
                future.cancel()
            raise
    return [_outcome(future) for future in futures]


def _submitted[Value](pool: Executor, function: Callable[..., Value], task: tuple[Any, ...]) -> Future[Value]:
    """A task that cannot even be sent, or a pool that breaks meanwhile, must not cost the fits already made."""
    try:
        return pool.submit(function, *task)
    except Exception as error:
        failed: Future[Value] = Future()
        failed.set_exception(error)
        return failed


def _outcome[Value](future: Future[Value]) -> Value | Exception:
    try:
        return future.result()
    except Exception as error:
        return error


class LocalProcesses(ThreadPoolExecutor):
    """A fresh process for each core, each behind its own thread, so that a crash loses one task alone.

    loky starts them without forking this process's threads and without running the user's script again.
    """

    def __init__(self) -> None:
        super().__init__(cores())
        self._processes: dict[int, Any] = {}
        self._starting, self._closed = threading.Lock(), False

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        return super().submit(self._run, function, arguments, named)

    def _run(self, function: Callable[..., Any], arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        from loky import ProcessPoolExecutor

        thread = threading.get_ident()
        with self._starting:
            if self._closed:
                raise ComputationError("The batch was stopped.")
            if thread not in self._processes:
                self._processes[thread] = ProcessPoolExecutor(
                    1, initializer=_end_with, initargs=(os.getpid(),), env={"OPENBLAS_NUM_THREADS": "1"}
                )
            future = self._processes[thread].submit(function, *arguments, **named)
        try:
            return future.result()
        except BrokenExecutor as error:
            with self._starting:
                del self._processes[thread]
            raise ComputationError(f"The process of this fit broke down. {str(error).splitlines()[0]}") from error

    def __exit__(self, failure: Any, *_: Any) -> None:
        with self._starting:
            self._closed = True
            for process in self._processes.values():
                process.shutdown(kill_workers=failure is not None)
        self.shutdown(cancel_futures=True)


def _end_with(parent: int) -> None:
    """loky's processes would outlive a parent that is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(TICK_SECONDS)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def _warn(outcomes: Mapping[Hashable, Outcome]) -> None:
    failed = {key: error for key, error in outcomes.items() if isinstance(error, Exception)}
    doubtful = [key for key, fit in outcomes.items() if isinstance(fit, Fit) and not fit.diagnose().ok]
    parts = []
    if failed:
        first = next(iter(failed.values()))
        parts.append(f"{len(failed)} of {len(outcomes)} fits failed ({listing(failed)}). The first said: {first}")
    if doubtful:
        parts.append(f"{len(doubtful)} of {len(outcomes)} fits are not ok ({listing(doubtful)}): see each diagnose().")
    if parts:
        warnings.warn(" ".join(parts), FitWarning, stacklevel=3)
