"""The cross-check from start to end: gather independent answers, compare them, and give a verdict."""

from typing import Any

import numpy as np

from stanchion.checking.check import Check
from stanchion.checking.comparison import Comparison
from stanchion.checking.marginals import Method, by_name, exact_marginals, sampled_marginals
from stanchion.checking.references import ENGINES, EXACT, METROPOLIS, QUADRATURE, References
from stanchion.core.arguments import number
from stanchion.core.errors import InputError, StanchionError, listing
from stanchion.core.monitor import Monitor
from stanchion.core.parallel import serial_algebra
from stanchion.core.streams import settled_seed
from stanchion.data.selection import select, width
from stanchion.engines.selection import compile_density
from stanchion.fit import Fit
from stanchion.nuts.posterior import Posterior
from stanchion.samplers.user_functions import LogDensityFunction, Target
from stanchion.samplers.variables import UNNAMED, Bounds, Variables

FEW_PARAMETERS = 10
SECONDS_FOR_FEW, SECONDS_FOR_MANY = 1.0, 5.0


def crosscheck(
    fit: Fit,
    *,
    exact: Any = None,
    log_density: LogDensityFunction | None = None,
    vectorized: bool = False,
    bounds: Bounds = None,
    compile: bool | None = None,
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
    posterior, target = fit._posterior, fit._sampler.target if fit._sampler else None
    draws, parameters = posterior.parameter_draws, width(posterior.parameter_draws)
    usual = SECONDS_FOR_FEW if parameters <= FEW_PARAMETERS else SECONDS_FOR_MANY
    seconds = usual if budget is None else number("budget", budget, "positive")
    timeout = None if timeout is None else number("timeout", timeout, "positive")
    references = References(posterior, fit.seed if seed is None else settled_seed(seed), seconds)
    if exact is not None:
        draws |= select(posterior.draws, posterior.labels, by_name(posterior, exact))
        if given := exact_marginals(posterior, exact):
            references.methods[EXACT] = given
    own = None if log_density is None else _own_target(posterior, target, log_density, vectorized, bounds)
    if (compile or compile is None) and posterior.problem and parameters:
        # The build has a clock of its own, so that a cold cache takes no time from the methods.
        with references.attempt(ENGINES), Monitor(progress, None if compile else timeout) as monitor:
            compile_density(posterior.problem, monitor)
    if parameters:
        with Monitor(progress, timeout or 5 + 3 * seconds) as monitor, serial_algebra:
            references.gather(target, own, monitor)
    else:
        references.skipped |= dict.fromkeys([METROPOLIS, QUADRATURE], "There are no parameters.")
    if EXACT not in references.methods:
        references.skipped.setdefault(EXACT, "No exact posterior is known. If you have one, pass it as exact=.")
    samples = sampled_marginals(posterior, draws, posterior.labels)
    finite: Method = {name: sample for name, sample in samples.items() if np.isfinite(sample.draws).all()}
    if broken := [name for name in samples if name not in finite]:
        references.notes.append(f"Some draws of {listing(broken)} are not finite, so those were not compared.")
    comparison = Comparison({posterior.settings.title: finite} | references.methods)
    return Check(references, comparison, list(samples)[:parameters])


def _own_target(
    posterior: Posterior, target: Target | None, function: LogDensityFunction, vectorized: bool, bounds: Bounds
) -> Target:
    """The user's density, with the variables and bounds of the fit and a draw at which it can start."""
    if bounds is not None and (posterior.problem or target):
        raise InputError("bounds is only for a fit that has draws alone. This fit has its own.")
    if not callable(function):
        raise InputError(f"log_density must be a function, not {function!r:.60}.")
    named = Variables(target.init).named if target else bool(posterior.problem) or posterior.parameters != (UNNAMED,)

    def explained(values: Any) -> Any:
        try:
            return function(values)
        except (TypeError, LookupError, AttributeError) as error:
            if isinstance(error, StanchionError):
                raise
            form = f"a dict with the keys {listing(posterior.parameters)}" if named else "the value of x"
            raise InputError(f"log_density raised {error!r}. It is called with one argument, {form}.") from error

    highest = np.unravel_index(np.argmax(posterior.stats.get("lp", 0)), (posterior.chains, posterior.length))
    init = {name: draws[highest] for name, draws in posterior.parameter_draws.items() if draws.size}
    return Target(explained, init if named else init[UNNAMED], vectorized, target.bounds if target else bounds)
