"""Findings from the shape of the draws: missing values, heavy tails, ridges and runaway parameters."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from stanchion.core.arrays import Array, without_index
from stanchion.diagnostics.convergence import Columns, normal_scores
from stanchion.diagnostics.findings import Finding
from stanchion.diagnostics.mixing import LARGEST_R_HAT

# A tail index of 1/2 or more leaves no variance, and of 1 or more no mean. Estimates run a little low.
HEAVY_TAIL_INDEX, MEANLESS_TAIL_INDEX = 0.45, 0.72
SMALLEST_SAMPLE = 400
RIDGE_CORRELATION = 0.99
RIDGE_COLUMNS = 500
# The share of the precision along a ridge that the priors must supply for the data to count as silent.
PRIOR_SHARE = 0.8
RUNAWAY_FACTOR = 1e3


def not_a_number(draws: Mapping[str, Array], generated: Collection[str], failure: str) -> Iterator[Finding]:
    """A `failure` blanks all `generated` variables of its draw, so those draws say nothing against any one of them."""
    missing = {
        name: np.isnan(values).reshape(*values.shape[:2], -1)
        for name, values in draws.items()
        if values.dtype.kind == "f" and values.size and np.isnan(values.min())
    }
    affected = {name: marks.any(axis=2) for name, marks in missing.items()}
    if failure and (blanked := [name for name in missing if name.partition(".")[0] in generated]):
        failed = np.all([missing[name].all(axis=2) for name in blanked], axis=0)
        affected |= {name: affected[name] & ~failed for name in blanked}
        if failed.any():
            evidence = f"Generated quantities failed in {failed.sum():,} of {failed.size:,} draws: {failure}"
            yield Finding("nan", None, evidence.rstrip(".") + ".", "All of them are NaN in those draws.")
    if names := [name for name, marks in affected.items() if marks.any()]:
        marks = affected[names[0]]
        also = f" (as in {len(names) - 1} more variables)" if names[1:] else ""
        yield Finding(
            "nan",
            names[0],
            f"{names[0]} is NaN in {marks.sum():,} of {marks.size:,} draws{also}.",
            "Look for an element that is never assigned, or an undefined operation.",
        )


def heavy_tails(columns: Columns, width: int) -> Iterator[tuple[float, Finding]]:
    """Parameters whose few farthest draws carry their variance, each with Hill's estimate of its tail index."""
    pooled = columns.pooled[:, :width]
    if len(pooled) < SMALLEST_SAMPLE:
        return
    with np.errstate(all="ignore"):
        squares = np.square(pooled - pooled.mean(axis=0))
        suspects = np.flatnonzero(squares.max(axis=0) > 0.01 * squares.sum(axis=0))
    found = []
    for column in suspects[:RIDGE_COLUMNS]:
        distances = np.sort(np.abs(pooled[:, column] - np.median(pooled[:, column])))
        tail = distances[-len(pooled) // 20 :]
        with np.errstate(all="ignore"):
            index = np.log(tail[1:] / tail[0]).mean()
            share = np.square(distances[-len(pooled) // 100 :]).sum() / np.square(distances).sum()
        if HEAVY_TAIL_INDEX < index < np.inf and share > 0.4:
            found.append((float(index), share, columns.names[column]))
    if found:
        index, share, name = max(found)
        evidence = (
            f"{name} has heavy tails (tail index {index:.2f}; 1% of the draws hold {share:.0%} of the variance), "
            f"so its {'mean, ' if index > MEANLESS_TAIL_INDEX else ''}sd and MCSE cannot be trusted."
        )
        advice = "Report quantiles or its logarithm, or give it a prior with lighter tails."
        yield index, Finding("heavy_tails", name, evidence, advice)


def ridge(columns: Columns, free: list[str], prior_scales: Mapping[str, float], mixes_badly: bool) -> Iterator[Finding]:
    """Two of the `free` parameters that move as one, where that defeats the sampler or only priors hold them.

    Correlation alone is no fault: a regression on an uncentred year has it, and is well identified.
    """
    names = free if mixes_badly else [name for name in free if name in prior_scales]
    chosen = [column for name in names for column in columns.spans[name]][:RIDGE_COLUMNS]
    if len(chosen) < 2 or columns.values.shape[1] < 20:
        return
    values = columns.values[:, :: max(1, len(columns.pooled) // 1000), chosen]
    priors = np.array([prior_scales.get(name, np.inf) for name in names for _ in columns.spans[name]][:RIDGE_COLUMNS])
    with np.errstate(all="ignore"):
        from_prior = (values.std(axis=(0, 1)) / priors) ** 2
        if not mixes_badly and from_prior.sum() < PRIOR_SHARE:
            return
        values = normal_scores(values) if mixes_badly else values
        values = (values - values.mean(axis=1, keepdims=True)).reshape(-1, len(chosen))
        correlation = np.nan_to_num(np.corrcoef(values.T)) - np.eye(len(chosen))
    linked = np.abs(correlation) > RIDGE_CORRELATION
    unheld = linked.any(axis=1) & (mixes_badly | (from_prior + linked @ from_prior > PRIOR_SHARE))
    if unheld.any():
        first = int(np.argmax(unheld * np.abs(correlation).max(axis=1)))
        second = int(np.abs(correlation[first]).argmax())
        one, other = (columns.names[chosen[position]] for position in sorted((first, second)))
        yield Finding(
            "ridge",
            one,
            f"{one} and {other} lie on a ridge (correlation {correlation[first, second]:.4f}): the data seem "
            "to identify only a combination of them.",
            "Remove or constrain one of them (a sum_to_zero_vector for group effects), or give it an "
            "informative prior. With flat priors such a posterior is improper.",
        )


def runaway(columns: Columns, width: int, magnitude: float) -> Iterator[Finding]:
    """A parameter that wanders far beyond any magnitude in the program or its data, and never settles."""
    with np.errstate(all="ignore"):
        low, high = np.quantile(columns.pooled[:, :width], [0.1, 0.9], axis=0)
        spread = np.nan_to_num(high - low, nan=np.inf)
    settled = (columns.convergence.r_hat[:width] <= LARGEST_R_HAT) & (spread <= 1e50)
    if (lost := (spread > RUNAWAY_FACTOR * magnitude) & ~settled).any():
        column = int(np.argmax(np.where(lost, spread, 0)))
        name = columns.names[column]
        evidence = f"The posterior may be improper: {name} wanders from {low[column]:.3g} to {high[column]:.3g}."
        yield Finding("improper", name, evidence, f"Give {without_index(name)} a proper prior.")
