"""The numerical proof that a log likelihood is a density of the data as given: it integrates to one over them."""

import math
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, InputError
from stanchion.core.monitor import Monitor
from stanchion.core.run import Run
from stanchion.data.problem import Problem
from stanchion.data.values import checked
from stanchion.language.freezing import frozen
from stanchion.language.program import DATA, PARAMETERS
from stanchion.language.rewriting import without_generated
from stanchion.language.rows.changes import Changes
from stanchion.language.rows.summaries import Summaries
from stanchion.workflow.predictor import Predictor, at_draws

INTEGRATED_DRAWS = 3
# The observations that are integrated over, by their rank among the values.
QUANTILES = (0.25, 0.75)
MASS_ERROR = 0.005
# scipy aims at an eighth of the error that it is asked for.
ASKED_ERROR, MOST_INTERVALS = 8 * MASS_ERROR, 30
# Whole numbers with no more values than this may be categories, whose declaration need not say so.
MOST_CATEGORIES = 10


def is_pointwise(observed: Array, count: int) -> bool:
    """Whether `count` likelihoods may be one for each value. An autoregression has none for its first few."""
    return observed.size == count or (observed.ndim == 1 and count < observed.size < 2 * count)


def is_normalised(problem: Problem, run: Run, name: str, outcome: str) -> bool:
    """Whether the likelihoods in `name`, one for each element of `outcome`, integrate to one. For counts, they sum."""
    program, observed = problem.program, problem.data.arrays[outcome]
    sizes = program.sizes[outcome]
    changed = [key for key in program.names(DATA) if key == outcome or {key, *program.sizes[key]} & {*sizes[:1]}]
    # The mean and spread by which data were standardised must stay as they were.
    program = frozen(Summaries(program, Changes(program, changed, sizes[:1])))
    program = without_generated(program, set(program.outputs) - {name})
    chosen = np.linspace(0, run.chains * run.length - 1, INTEGRATED_DRAWS).astype(int)
    fitted = np.exp(at_draws(run.draws[name], chosen).reshape(len(chosen), -1))
    unscored = observed.size - fitted.shape[1]
    categories = np.unique(observed) if observed.dtype.kind == "i" else np.array([])

    def likelihood(given: Mapping[str, Any], row: int, value: float) -> Array:
        column = given[outcome].astype(float)
        column.flat[row] = value
        try:
            values = {**given, outcome: checked(outcome, column, program.types[outcome], given, allow_nan=True)}
            logs = predictor.some_draws(values, chosen)[name].reshape(len(chosen), -1)[:, row - unscored]
        except (InputError, ComputationError):  # It lies outside the support.
            return np.zeros(len(chosen))
        return np.nan_to_num(np.exp(logs))

    def has_unit_mass(row: int) -> bool:
        # Each value costs a loading of the data, so the row stands alone if that gives it the fit's likelihood.
        for given, place in (*([] if unscored else _alone(problem, outcome, row)), (problem.data.values, row)):
            at = cache(partial(likelihood, given, place))
            if np.allclose(at(observed.flat[row]), fitted[:, row - unscored], 1e-4, 0):
                if 1 < len(categories) <= MOST_CATEGORIES and np.allclose(sum(map(at, categories)), 1, 0, MASS_ERROR):
                    return True
                return np.allclose(_mass(at, observed.flat[row]), 1, 0, MASS_ERROR)
        return False

    order = unscored + np.argsort(observed.ravel()[unscored:])
    with Monitor(progress=None) as monitor, np.errstate(all="ignore"):
        predictor = Predictor(problem, program, run, problem.seed, monitor)
        return all(map(has_unit_mass, {int(order[int(quantile * len(order))]) for quantile in QUANTILES}))


def _alone(problem: Problem, outcome: str, row: int) -> list[tuple[dict[str, Any], int]]:
    """The data of one row with its place among them, if the program can take a single row."""
    program, values = problem.program, dict(problem.data.values)
    size, *others = program.sizes[outcome] or [""]
    if others or size not in values or size in program.ancestors(program.names(PARAMETERS)):
        return []
    for key in problem.data.arrays:
        for axis in (axis for axis, declared in enumerate(program.sizes[key]) if declared == size):
            values[key] = np.take(values[key], [row], axis)
    return [(values | {size: np.array(1)}, 0)]


def _mass(likelihood: Callable[[Any], Array], observed: np.number[Any]) -> Array:
    from scipy.integrate import quad_vec

    is_count = isinstance(observed, np.integer)
    # A density is about as wide as it is low. Its support may end at 0 or 1.
    width = 1 / max(likelihood(observed).max(), 1e-100)
    breaks = [0, *((end - is_count / 2 - observed) / width for end in (0, 1))]

    def standardised(step: float) -> Array:
        value = observed + width * step
        scaled: Array = width * likelihood(np.round(value) if is_count else value)
        return scaled

    mass: Array = quad_vec(
        standardised, -math.inf, math.inf, ASKED_ERROR, 0, "max", limit=MOST_INTERVALS, points=breaks
    )[0]
    return mass
