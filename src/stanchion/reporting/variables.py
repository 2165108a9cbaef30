"""The variables that are shown unasked."""

from stanchion.core.arrays import Array, Names
from stanchion.data.selection import select
from stanchion.nuts.posterior import Posterior


def usual_variables(posterior: Posterior) -> list[str]:
    """Parameters first, then derived variables, without log likelihoods and replicates."""
    return [name for name in posterior.draws if name not in posterior.roles.pointwise] or list(posterior.draws)


def row_variables(posterior: Posterior) -> list[str]:
    """Derived variables with a value for each row of the data: they share a size with it, and no parameter does."""
    arrays = posterior.problem.data.arrays if posterior.problem else {}
    rows = {size for values in arrays.values() for size in values.shape}
    rows -= {1, *(size for values in posterior.parameter_draws.values() for size in values.shape[2:])}
    return [name for name in usual_variables(posterior) if rows & set(posterior.draws[name].shape[2:])]


def main_variables(posterior: Posterior) -> list[str]:
    """What figures and reports show unasked."""
    by_row = row_variables(posterior)
    return [name for name in usual_variables(posterior) if name not in by_row]


def selected(posterior: Posterior, names: Names = None) -> dict[str, Array]:
    return select(posterior.draws, posterior.labels, usual_variables(posterior) if names is None else names)
