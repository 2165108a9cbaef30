"""The cross-check from start to end: gather independent answers, compare them, and give a verdict."""

from typing import Any

import numpy as np

from stanchion.checking import functions
from stanchion.checking.budget import Budget
from stanchion.checking.check import Check
from stanchion.checking.comparison import Comparison
from stanchion.checking.methods import Evidence, Method, answered, laws, sampled
from stanchion.checking.references import EXACT, METROPOLIS, QUADRATURE, References
from stanchion.core.errors import InputError, StanchionError, listing
from stanchion.core.monitor import Monitor
from stanchion.core.parallel import serial_algebra
from stanchion.core.streams import settled_seed
from stanchion.data.selection import width
from stanchion.fit import Fit
from stanchion.samplers.layout import UNNAMED, Bounds
from stanchion.samplers.python_density import LogDensityFunction, Target


def crosscheck(
    fit: Fit,
    *,
    exact: Any = None,
    log_density: LogDensityFunction | None = None,
    vectorized: bool = False,
    bounds: Bounds = None,
    compile: bool = False,
    budget: float | None = None,
    timeout: float | None = None,
    seed: int | None = None,
    progress: bool | None = None,
) -> Check:
    """Compare a fit with every independent answer that can be had. docs/cross-check.md describes each option.

    `exact` maps variables or elements to their exact marginals. `log_density` is the unnormalised log posterior,
    written by hand on the declared scale, as a function of a dict of the parameters.
    """
    if not isinstance(fit, Fit):
        raise InputError(f"crosscheck takes a Fit, as model.sample returns, not {type(fit).__name__}.")
    posterior, evidence = fit._posterior, Evidence()
    run = posterior
    parameters = {name: run.draws[name] for name in run.parameters}
    seed = fit.seed if seed is None else settled_seed(seed)
    draws = dict(parameters)
    if exact is not None:
        draws |= answered(posterior, exact)
        if given := laws(posterior, exact):
            evidence.methods[EXACT] = given
    own = None if log_density is None else _handwritten(fit, log_density, vectorized, bounds)
    if compile and posterior.problem:
        from stanchion.checking.programs import build

        build(posterior.problem, evidence, progress)
    allowed = Budget(width(parameters), budget, timeout)
    with Monitor(progress, allowed.timeout) as monitor, serial_algebra:
        references = References(posterior, evidence, allowed, seed, monitor)
        if not width(parameters):
            evidence.skipped |= dict.fromkeys([METROPOLIS, QUADRATURE], "There are no parameters.")
        elif posterior.problem:
            from stanchion.checking.programs import ProgramReferences

            ProgramReferences(references, posterior.problem).gather(own)
        else:
            functions.gather(references, fit._sampler.target if fit._sampler else None, own)
    if EXACT not in evidence.methods:
        evidence.skipped.setdefault(EXACT, "No exact posterior is known. If you have one, pass it as exact=.")
    samples = sampled(posterior, draws, posterior.labels)
    finite: Method = {name: sample for name, sample in samples.items() if np.isfinite(sample.draws).all()}
    if broken := [name for name in samples if name not in finite]:
        evidence.notes.append(f"Some draws of {listing(broken)} are not finite, so those were not compared.")
    comparison = Comparison({run.settings.title: finite} | evidence.methods)
    return Check(posterior, comparison, evidence, list(samples)[: width(parameters)], seed)


def _handwritten(fit: Fit, function: LogDensityFunction, vectorized: bool, bounds: Bounds) -> Target:
    """The user's density, with the variables and bounds of the fit and a draw at which it can start."""
    posterior, target = fit._posterior, fit._sampler.target if fit._sampler else None
    run = posterior
    if bounds is not None and (posterior.problem or target):
        raise InputError("bounds is only for a fit that has draws alone. This fit has its own.")
    if not callable(function):
        raise InputError(f"log_density must be a function, not {function!r:.60}.")
    named = fit._sampler.layout.named if fit._sampler else bool(posterior.problem) or run.parameters != (UNNAMED,)

    def explained(values: Any) -> Any:
        try:
            return function(values)
        except (TypeError, LookupError, AttributeError) as error:
            if isinstance(error, StanchionError):
                raise
            form = f"a dict with the keys {listing(run.parameters)}" if named else "the value of x"
            raise InputError(f"log_density raised {error!r}. It is called with one argument, {form}.") from error

    highest = np.unravel_index(np.argmax(run.stats.get("lp", 0)), (run.chains, run.length))
    init = {name: run.draws[name][highest] for name in run.parameters if run.draws[name].size}
    return Target(explained, init if named else init[UNNAMED], vectorized, target.bounds if target else bounds)
