"""Running cases on both engines, and saying where they differ."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from differential import reference
from differential.case import SHARED_POINTS, Case, Evaluation, Outputs
from differential.embedded import CPU_SECONDS, Failure, Refusal, Result, Worker
from differential.excuses import Difference, excuse_for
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
    if wanted.error.startswith(reference.UNBUILT):  # Or cannot load it, if it has parameters of its own.
        return Outcome(case, "rejected" if result and result[0].error else "unbuilt", wanted.error)
    if not result:
        return Outcome(case, "differ", f"only CmdStan stops: {wanted.error}")
    found = [list(_differences(case, wanted, evaluation)) for evaluation in result]
    only = "" if all(found) else "with fast_math: " if found[0] else "without fast_math: "
    for difference in chain(*found):
        if not excuse_for(case, difference):
            return Outcome(case, "differ", only + difference.detail)
    for difference in chain(*found):
        return Outcome(case, "explained", excuse_for(case, difference))
    return Outcome(case, "rejected" if _rejects_all(wanted) or _has_no_number(wanted) else "agree", wanted.error)


def _rejects_all(evaluation: Evaluation) -> bool:
    return not np.isfinite(evaluation.density[:, 0]).any() or all(row is None for row in evaluation.outputs)


def _has_no_number(evaluation: Evaluation) -> bool:
    values = [value for row in evaluation.outputs for value in (row or {}).values()]
    return bool(values) and bool(np.isnan(values).all())


def _differences(case: Case, wanted: Evaluation, got: Evaluation) -> Iterator[Difference]:
    if wanted.error.startswith(reference.CRASHED):
        yield Difference("crash", f"CmdStan crashes: {wanted.error}")
    elif got.error:
        yield from [] if _rejects_all(wanted) else [Difference("rejects", f"only stanli stops: {got.error}")]
    elif wanted.error:
        yield Difference("accepts", f"only CmdStan stops: {wanted.error}")
    else:
        if not (case.twin and case.twin.part == "constants"):  # Their outputs show any rejection.
            yield from _density_differences(case, wanted.density, got.density)
        for density, truth, outputs in zip(got.density[:, 0], wanted.outputs, got.outputs, strict=True):
            if truth is not None or np.isfinite(density):  # Otherwise both reject the point.
                yield from _output_differences(case, truth, outputs)


def _density_differences(case: Case, wanted: Array, got: Array) -> Iterator[Difference]:
    accepted, kept = np.isfinite(got[:, 0]), np.isfinite(wanted[:, 0])
    for kind, points in (("accepts", accepted & ~kept), ("rejects", kept & ~accepted)):
        if points.any():
            yield Difference(kind, f"rejections: log densities {got[:, 0]} for {wanted[:, 0]}")
    ours, theirs = got[kept & accepted], wanted[kept & accepted]
    if not len(ours):
        return
    gaps, sizes = ours[:, 0] - theirs[:, 0], np.maximum(1, abs(theirs[:, 0]))
    detail = f"log densities {ours[:, 0]} for {theirs[:, 0]}"
    if (error := max(abs(gaps - gaps[sizes.argmin()]) / sizes)) > case.tolerance:
        yield Difference("value", detail, error)
    elif (error := max(abs(gaps) / sizes)) > case.tolerance and not (case.for_cmdstan.parameters or case.is_relative):
        yield Difference("constant", detail, error)
    for gradient, truth in zip(ours[:, 1:], theirs[:, 1:], strict=True):
        shown = np.flatnonzero(~np.isclose(gradient, truth, case.tolerance, case.tolerance))[:4] if len(truth) else []
        if not len(shown) or not (np.isfinite(gradient).all() or np.isfinite(truth).all()):
            continue  # They are equal, or NUTS can use neither.
        detail = f"gradient {gradient[shown]} for {truth[shown]}, at coordinates {shown}"
        if not np.isfinite(truth).all():
            yield Difference("gradient", detail, np.inf)
        elif not np.isfinite(gradient).all():
            yield Difference("no gradient", detail, abs(truth[~np.isfinite(gradient)]).max())
        elif (error := abs(gradient - truth).max() / max(1, abs(truth).max())) > case.tolerance:
            yield Difference("gradient", detail, error)


def _output_differences(case: Case, wanted: Outputs, got: Outputs) -> Iterator[Difference]:
    if wanted is None and got is not None:
        kind = "accepts" if np.isfinite([*got.values()]).all() else "no number"
        yield Difference(kind, "only CmdStan rejects the outputs")
    elif wanted is not None and got is None:
        yield Difference("rejects", "only stanli rejects the outputs")
    elif wanted and got is not None:
        for name, truth in wanted.items():
            if name not in got:
                yield Difference("rejects", f"no column {name}")
            elif math.isnan(truth) and math.isinf(got[name]):
                yield Difference("no number", f"{name} is {got[name]} for {truth}")
            elif not _is_close(got[name], truth, case.tolerance):
                error = abs(got[name] - truth) / max(1, abs(truth))
                yield Difference("value", f"{name} is {got[name]} for {truth}", np.nan_to_num(error, nan=np.inf))


def _is_close(value: float, truth: float, tolerance: float) -> bool:
    return math.isclose(value, truth, rel_tol=tolerance, abs_tol=tolerance) or (math.isnan(value) and math.isnan(truth))
