"""Simulate, fit and rank.

If the truth is drawn from the prior and the data from the model, the truth is a draw from the posterior, so
its rank among other posterior draws is uniform (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018).
"""

import copy
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from stanchion.batch import check_options, fit_quietly, run_all
from stanchion.calibration.outcome import Calibration
from stanchion.calibration.uniformity import DRAWS
from stanchion.core.arguments import whole_number
from stanchion.core.arrays import Array, element_names
from stanchion.core.errors import InputError, require_known
from stanchion.core.streams import CalibrationStream, batch_seeds, settled_seed, stream
from stanchion.model import Model
from stanchion.samplers.variables import real_array

MOST_SIMULATIONS = 100_000

type Simulate = Callable[[Generator], tuple[Mapping[str, Any], Any]]
type Quantity = Callable[[Mapping[str, Any], Any], float]


class Thinned(NamedTuple):
    """All that comes back from a fit: a few draws of each variable, as (draw, *shape), and its first finding."""

    draws: dict[str, Array]
    names: dict[str, list[str]]
    finding: str | None


def calibrate(
    model: Model,
    simulate: Simulate,
    *,
    simulations: int = 200,
    quantities: Mapping[str, Quantity] | None = None,
    executor: Executor | None = None,
    seed: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Calibration:
    """Run simulation-based calibration. docs/calibration.md describes each option.

    `simulate(rng)` draws the parameters from the prior and data given them, and returns `(parameters, data)`.
    It runs in this process, so it may be any function. `options` go to `model.sample`.
    """
    check_options(model, executor, options)
    count, seed = whole_number("simulations", simulations, 1, MOST_SIMULATIONS), settled_seed(seed)
    quantities = {} if quantities is None else quantities
    if not callable(simulate):
        raise InputError("simulate must be a function that takes a numpy Generator and returns (parameters, data).")
    if not isinstance(quantities, Mapping) or not all(map(callable, quantities.values())):
        raise InputError("quantities must map names to functions of (parameters, data).")
    if options.get("chains", 4) * (options.get("draws") or DRAWS) < DRAWS:
        raise InputError(f"Each fit needs at least {DRAWS} draws in all.")
    seeds = batch_seeds(seed, count)
    cases = [_simulated(model, simulate, stream(own, CalibrationStream.SIMULATOR)) for own in seeds]
    names = list(cases[0][0])
    if any(truth.keys() != set(names) for truth, _ in cases):
        raise InputError("simulate must return the same parameters every time.")
    for name, function in quantities.items():  # A fault should show before the long wait, not after it.
        if name in names:
            raise InputError(f"The quantity {name} needs another name: a parameter has that one.")
        function(*cases[0])
    tasks = [(model, data, own, options, names) for (_, data), own in zip(cases, seeds, strict=True)]
    outcomes = dict(enumerate(run_all(_thinned, tasks, executor, progress)))
    failures = {number: error for number, error in outcomes.items() if isinstance(error, Exception)}
    fits = {number: fit for number, fit in outcomes.items() if isinstance(fit, Thinned)}
    if not fits:
        raise failures[0]
    rows = [_ranks(*cases[n], fit, quantities, stream(seeds[n], CalibrationStream.TIES)) for n, fit in fits.items()]
    ranks = pd.DataFrame(rows, pd.Index(list(fits), name="simulation"))
    findings = {number: fit.finding for number, fit in fits.items() if fit.finding}
    return Calibration(ranks, failures, findings, seed)


def _simulated(model: Model, simulate: Simulate, rng: Generator) -> tuple[dict[str, Array], Any]:
    case = simulate(rng)
    if not (isinstance(case, tuple | list) and len(case) == 2 and isinstance(case[0], Mapping) and case[0]):
        raise InputError("simulate must return (parameters, data), such as ({'mu': mu}, {'N': 10, 'y': y}).")
    # Copied, since a simulator may fill the same dict or array each time.
    truth, data = copy.deepcopy(case)
    require_known("parameter or derived variable", truth, model._program.outputs)
    for name in truth:
        if np.isnan(real_array(truth[name], f"The simulated {name}")).any():
            raise InputError(f"simulate gave NaN for {name}.")
    return {name: np.asarray(value)[()] for name, value in truth.items()}, data


def _thinned(model: Model, data: Any, seed: int, options: Mapping[str, Any], names: list[str]) -> Thinned:
    """Draws picked at random from a long run are next to independent, however its modes are arranged."""
    fit = fit_quietly(model, data, seed, options)
    rows = stream(seed, CalibrationStream.THINNING).choice(fit.chains * fit.draws, DRAWS, replace=False)
    draws = {name: fit[name][np.unravel_index(rows, (fit.chains, fit.draws))] for name in names}
    findings = fit.diagnose().findings
    labels = {name: fit._labels.element_names(name, values.shape[1:]) for name, values in draws.items()}
    return Thinned(draws, labels, findings[0].evidence if findings else None)


def _ranks(
    truth: Mapping[str, Array], data: Any, fit: Thinned, quantities: Mapping[str, Quantity], rng: Generator
) -> dict[str, int]:
    """The number of draws below the truth, for each element and quantity, with ties broken at random."""
    pairs = {name: (truth[name], fit.draws[name], fit.names[name]) for name in truth}
    for name, function in quantities.items():
        points = [truth, *({key: values[row] for key, values in fit.draws.items()} for row in range(DRAWS))]
        values = real_array([function(point, data) for point in points], f"The quantity {name}")
        if np.isnan(values).any():
            raise InputError(f"The quantity {name} gave NaN.")
        pairs[name] = values[0], values[1:], element_names(name, values.shape[1:])
    ranks: dict[str, int] = {}
    for name, (value, draws, elements) in pairs.items():
        if np.squeeze(value).shape != np.squeeze(draws[0]).shape:
            raise InputError(f"simulate gave {name} the shape {np.shape(value)}, but it is {draws.shape[1:]}.")
        value, draws = np.ravel(value), draws.reshape(DRAWS, -1)
        # A constant, such as the diagonal of a correlation matrix, ties but for rounding.
        tied = np.isclose(draws, value, rtol=1e-14, atol=0)
        found = np.sum((draws < value) & ~tied, axis=0) + rng.integers(tied.sum(axis=0) + 1)
        ranks |= zip(elements, found.tolist(), strict=True)
    return ranks
