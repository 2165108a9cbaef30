"""Running cases on both engines, and saying where they differ."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from differential import reference
from differential.case import SHARED_POINTS, Case, Evaluation
from differential.embedded import CPU_SECONDS, Failure, Refusal, Result, Worker
from stanchion.core.arrays import Array


class Outcome(NamedTuple):
    """A case is "rejected" if neither engine gives a number at any point, and "unbuilt" if CmdStan cannot build it."""

    case: Case
    verdict: Literal["agree", "rejected", "refused", "unbuilt", "explained", "differ"]
    detail: str = ""


def compare(cases: Sequence[Case], lowering: bool = True, cpu_seconds: float = CPU_SECONDS) -> list[Outcome]:
    """The outcome of each case. CmdStan builds only those that are new and that the embedded engine takes."""
    with Worker(lowering, cpu_seconds) as worker:
        points = [_points(case) for case in cases]
        results = [worker.evaluate(case, at) for case, at in zip(cases, points, strict=True)]
        taken = [(case, result) for case, result in zip(cases, results, strict=True) if isinstance(result, list)]
        # A pack's cases all load whenever they have parameters of their own, so one that may fail to would spoil it.
        for case in (case for case, result in taken if case.for_cmdstan.parameters and result and result[0].error):
            reference.evaluate([case.for_cmdstan])
        reference.evaluate([case.for_cmdstan for case, _ in taken])
        return [
            _outcome(case, worker.evaluate(case, _points(case)) if result == [] else result)
            for case, result in zip(cases, results, strict=True)
        ]


def _points(case: Case) -> Array | None:
    """CmdStan draws the points of a case that has its own parameters."""
    if not case.for_cmdstan.parameters:
        return SHARED_POINTS
    known = reference.known(case.for_cmdstan)
    return known.points if known and not known.error else None


def _outcome(case: Case, result: Result) -> Outcome:
    if isinstance(result, Refusal):
        return Outcome(case, "refused", result.reason)
    if isinstance(result, Failure):
        return Outcome(case, "differ", result.reason)
    wanted = reference.known(case.for_cmdstan)
    assert wanted is not None
    wanted = case.twin.shared(wanted) if case.twin else wanted
    if wanted.error.startswith(reference.UNBUILT):
        return Outcome(case, "unbuilt", wanted.error)
    found = [_difference(case, wanted, evaluation) for evaluation in result]
    if any(found):
        only = "" if all(found) else "with fast_math: " if found[0] else "without fast_math: "
        return Outcome(case, "explained" if case.excuse else "differ", only + next(filter(None, found)))
    return Outcome(case, "rejected" if _rejects_all(wanted) or _has_no_number(wanted) else "agree", wanted.error)


def _rejects_all(evaluation: Evaluation) -> bool:
    return not np.isfinite(evaluation.density[:, 0]).any() or all(row is None for row in evaluation.outputs)


def _has_no_number(evaluation: Evaluation) -> bool:
    values = [value for row in evaluation.outputs for value in (row or {}).values()]
    return bool(values) and bool(np.isnan(values).all())


def _difference(case: Case, wanted: Evaluation, got: Evaluation) -> str:
    if got.error:
        return "" if _rejects_all(wanted) else f"only stanli stops: {got.error}"
    if wanted.error:
        return f"only CmdStan stops: {wanted.error}"
    kept = np.isfinite(wanted.density[:, 0])
    if (kept != np.isfinite(got.density[:, 0])).any():
        return f"rejections: log densities {got.density[:, 0]} for {wanted.density[:, 0]}"
    ours, theirs = got.density[kept], wanted.density[kept]
    offset, size = 0.0, np.abs(theirs[:, 0])
    if (case.for_cmdstan.parameters or case.is_relative) and kept.any():
        nearest = size.argmin()
        offset = ours[nearest, 0] - theirs[nearest, 0]
    if (abs(ours[:, 0] - offset - theirs[:, 0]) > case.tolerance * np.maximum(1, size)).any():
        return f"log densities {ours[:, 0]} for {theirs[:, 0]}"
    for gradient, truth in zip(ours[:, 1:], theirs[:, 1:], strict=True):
        if not (np.isfinite(gradient).all() or np.isfinite(truth).all()):
            continue  # NUTS can use neither.
        if not (np.isfinite(truth).all() and abs(gradient - truth).max() <= case.tolerance * max(1, abs(truth).max())):
            shown = np.flatnonzero(~np.isclose(gradient, truth, case.tolerance, case.tolerance))[:4]
            return f"gradient {gradient[shown]} for {truth[shown]}, at coordinates {shown}"
    return next(filter(None, map(_output_difference, [case] * len(kept), wanted.outputs, got.outputs)), "")


def _output_difference(case: Case, wanted: dict[str, float] | None, got: dict[str, float] | None) -> str:
    if wanted is None or got is None:
        return "" if wanted is got else f"only {'stanli' if got is None else 'CmdStan'} rejects the outputs"
    if lacking := wanted.keys() - got.keys():
        return f"no column {min(lacking)}"
    close = np.isclose([got[name] for name in wanted], [*wanted.values()], case.tolerance, case.tolerance, True)
    name = next((name for name, is_close in zip(wanted, close, strict=True) if not is_close), None)
    return f"{name} is {got[name]} for {wanted[name]}" if name else ""
