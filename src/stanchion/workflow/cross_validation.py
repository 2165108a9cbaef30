"""Leave-one-out cross-validation and model comparison, by ArviZ, with the guard that it lacks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, listing, require_known
from stanchion.nuts.posterior import Posterior


def _log_likelihood(posterior: Posterior, name: str | None) -> str:
    posterior.require_kept(posterior.roles.log_likelihoods)
    present = [found for found in posterior.roles.log_likelihoods if found in posterior.draws]
    if not present:
        raise InputError("Cross-validation needs `log_lik`, one value for each observation, in generated quantities.")
    if name is None and len(present) > 1 and "log_lik" not in present:
        raise InputError(f"There are several log likelihoods: {listing(present)}. Choose one with log_lik=.")
    name = name or ("log_lik" if "log_lik" in present else present[0])
    require_known("log likelihood", [name], present)
    if not (values := posterior.draws[name]).size or not np.isfinite(values).all():
        raise InputError(f"{name} must hold finite values for at least one observation.")
    return name


def loo(posterior: Posterior, tree: Any, log_lik: str | None) -> Any:
    from arviz_stats.loo import loo as leave_one_out

    name = _log_likelihood(posterior, log_lik)
    # ArviZ would work this out slowly, and for several modes without the error of their weights.
    efficiency = np.nanmean(posterior.convergence.ess_bulk) / (posterior.chains * posterior.length)
    return leave_one_out(tree, pointwise=True, var_name=name, reff=float(efficiency))


def _observations(posterior: Posterior, count: int) -> dict[str, Array]:
    """The data that the log likelihood scores, as nearly as the program's text tells."""
    assert posterior.problem
    arrays = posterior.problem.data.arrays
    observed = {name: arrays[name] for name in posterior.problem.program.observed if name in arrays}
    pointwise = {name: x for name, x in (observed or arrays).items() if x.ndim and count in (x.size, len(x))}
    return pointwise or observed


def _equal(x: Array, y: Array) -> bool:
    return np.array_equal(x.ravel(), y.ravel(), equal_nan=True)


def require_comparable(posteriors: Mapping[str, Posterior], log_lik: str | None) -> None:
    """Refuse fits that do not score the same observations, in the same order and units."""
    from stanchion.workflow.units import Score, require_same_units

    if len(posteriors) < 2:
        raise InputError("compare needs at least two fits, as {name: fit}.")
    scored = {}
    for name, posterior in posteriors.items():
        try:
            scored[name] = _log_likelihood(posterior, log_lik)
        except InputError as error:
            raise InputError(f"{name!r} cannot be compared. {error}") from None
    counts = {name: posterior.draws[scored[name]][0, 0].size for name, posterior in posteriors.items()}
    (first, ours), *others = ((name, _observations(posterior, counts[name])) for name, posterior in posteriors.items())
    for name, theirs in others:
        refusal = f"{first!r} and {name!r} were fitted to different observations"
        if counts[name] != counts[first]:
            raise InputError(f"{refusal}: {counts[first]:,} and {counts[name]:,} of them.")
        if shared := [key for key in ours if key in theirs]:
            alike = all(_equal(ours[key], theirs[key]) for key in shared)
        else:  # The programs call their data by different names.
            alike = any(_equal(x, y) for x in ours.values() for y in theirs.values())
        if ours and theirs and not alike:
            raise InputError(
                f"{refusal}: the values or order of {listing(shared or ours)} differ, so their scores do not compare."
            )
    require_same_units({name: Score(posterior, scored[name]) for name, posterior in posteriors.items()})
