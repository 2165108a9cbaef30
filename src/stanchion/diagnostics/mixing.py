"""Findings from how the chains move: stuck, drifting, disagreeing or slow."""

from collections.abc import Iterator

import numpy as np

from stanchion.diagnostics.convergence import Columns, Convergence
from stanchion.diagnostics.findings import Finding

LARGEST_R_HAT = 1.01
SMALLEST_ESS = 400
STUCK_DRAWS, STUCK_SHARE = 50, 0.05
LONGER = "Run longer, with fit.extend(n) or sample(target_ess=...)."


def _others(count: int) -> str:
    return f" (and {count - 1:,} more)" if count > 1 else ""


def stuck(columns: Columns, width: int) -> Iterator[Finding]:
    """A chain whose first `width` columns, the parameters, all stay as they are for a long stretch."""
    values = columns.values[:, :, :width]
    length = values.shape[1]
    if length < 10:
        return
    moved = (values[:, 1:] != values[:, :-1]).any(axis=2)
    for chain, moves in enumerate(moved):
        edges = np.concatenate([[-1], np.flatnonzero(moves), [length - 1]])
        longest = int(np.diff(edges).argmax())
        flat = int(edges[longest + 1] - edges[longest])
        if flat >= min(length, max(STUCK_DRAWS, STUCK_SHARE * length)):
            start = edges[longest] + 1
            spread = np.maximum(values.std(axis=(0, 1)), 1e-300)
            column = int(np.argmax(np.abs(values[chain, start] - values.mean(axis=(0, 1))) / spread))
            yield Finding(
                "stuck",
                columns.names[column],
                f"Chain {chain + 1} is stuck: its trace is flat for {flat:,} draws from draw {start + 1:,}, "
                f"at {columns.names[column]} = {values[chain, start, column]:.4g}.",
                "Its steps are too large there. Raise target_accept, or rescale or reparameterise the model.",
            )
            return


def disagreement(columns: Columns) -> Iterator[Finding]:
    """Split R-hat rises both when chains drift and when they differ, and the remedies are not the same."""
    r_hat = columns.convergence.r_hat
    if not (high := r_hat > LARGEST_R_HAT).any():
        return
    column = int(np.nanargmax(r_hat))
    name, values = columns.names[column], columns.values[:, :, column]
    measured = f"R-hat is {r_hat[column]:.3f} for {name}{_others(int(high.sum()))}, above {LARGEST_R_HAT}"
    ranks = values.ravel().argsort().argsort().reshape(values.shape).astype(float)
    with np.errstate(invalid="ignore", divide="ignore"):
        trends = np.nan_to_num(np.abs([np.corrcoef(np.arange(len(chain)), chain)[0, 1] for chain in ranks]))
    medians = np.median(values, axis=1)
    if len(values) == 1 or trends.mean() > 0.45:
        chain = int(trends.argmax())
        quarter = max(1, values.shape[1] // 4)
        early, late = np.median(values[chain, :quarter]), np.median(values[chain, -quarter:])
        evidence = f"{measured}: its trace has a trend, from {early:.4g} to {late:.4g} in chain {chain + 1}."
        yield Finding("trend", name, evidence, "The chains have not settled. Give them a longer warm-up.")
    else:
        evidence = f"{measured}: the chains disagree, with medians from {medians.min():.4g} to {medians.max():.4g}."
        apart = "They may be in different modes: see fit.plot.trace(), and sample with the survey on."
        yield Finding("disagreement", name, evidence, apart if r_hat[column] > 1.3 else LONGER)


def slow_mixing(columns: Columns, measured: Convergence, wanted: float = SMALLEST_ESS) -> Iterator[Finding]:
    ess, total = measured.ess, len(columns.pooled)
    if columns.values.shape[1] < 4:
        yield Finding("slow_mixing", None, f"{total} draws are too few to judge mixing or ESS.", LONGER)
    elif (low := ess < wanted).any():
        column = int(np.nanargmin(ess))
        name, side = columns.names[column], "bulk" if ess[column] == measured.ess_bulk[column] else "tail"
        cause = "Slow mixing" if ess[column] < total / 5 else "Too few draws"
        evidence = (
            f"{cause}: the {side} ESS of {name}{_others(int(low.sum()))} is {ess[column]:,.0f} from {total:,} draws, "
            f"under {wanted:,.0f}."
        )
        yield Finding("slow_mixing", name, evidence, LONGER)
