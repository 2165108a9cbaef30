"""Posteriors from a log density, or from full conditionals, written in Python."""

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from stanchion.core.errors import InputError
from stanchion.fit import Fit, announced
from stanchion.nuts.posterior import Posterior
from stanchion.samplers.gibbs import Conditionals, Gibbs
from stanchion.samplers.metropolis import CHAINS, VECTORIZED_CHAINS, Metropolis
from stanchion.samplers.user_functions import (
    LogDensityFunction,
    ProposalDensity,
    ProposalFunction,
    PythonDensity,
    Target,
)
from stanchion.samplers.variables import UNNAMED, Bounds, Init

if TYPE_CHECKING:
    from stanchion.exact.quadrature import Quadrature


def metropolis(
    log_density: LogDensityFunction,
    init: Init,
    *,
    seed: int | None = None,
    vectorized: bool = False,
    bounds: Bounds = None,
    discrete: Collection[str] = (),
    proposal: str | ProposalFunction = "auto",
    proposal_density: ProposalDensity | None = None,
    tempering: bool = False,
    search: bool | None = None,
    chains: int | None = None,
    warmup: int | None = None,
    draws: int | None = None,
    thin: int = 1,
    steps: int | None = None,
    save_warmup: bool = False,
) -> Fit:
    """Sample an unnormalised log density, with no gradient. docs/samplers.md describes each option.

    `log_density` takes a value in the form of `init`: a number, a (dim,) array, or a dict of names. If
    `vectorized`, each value has a leading axis of n points, and it returns n numbers.
    """
    density = PythonDensity(Target(log_density, init, vectorized, bounds, discrete), transform=not callable(proposal))
    if density.variables.discrete and (search or tempering):
        raise InputError("Tempering and the search for modes need continuous variables.")
    if search is None:
        search = tempering or not callable(proposal)
    chains = density.variables.chains(chains, VECTORIZED_CHAINS if vectorized else CHAINS)
    sampler = Metropolis(density, proposal, proposal_density)
    run = sampler.sample(
        seed=seed, tempering=tempering, search=search, starts=density.starts, magnitudes=[np.abs(density.starts).max()],
        chains=chains, warmup=warmup, draws=draws, thin=thin, steps=steps, save_warmup=save_warmup,
    )  # fmt: skip
    return announced(Fit(Posterior.of(run), sampler))


def gibbs(
    conditionals: Conditionals,
    init: Init,
    *,
    log_density: LogDensityFunction | None = None,
    bounds: Bounds = None,
    discrete: Collection[str] = (),
    vectorized: bool = False,
    seed: int | None = None,
    steps: int | None = None,
    chains: int | None = None,
    draws: int | None = None,
    warmup: int | None = None,
    save_warmup: bool = False,
    thin: int = 1,
) -> Fit:
    """Draw each variable in turn from its `conditional(rng, values)`. docs/samplers.md describes each option.

    Variables in `init` that have no conditional get Metropolis steps on the joint `log_density`.
    """
    sampler = Gibbs(conditionals, Target(log_density, init, vectorized, bounds, discrete))
    run = sampler.sample(
        seed=seed, chains=chains, warmup=warmup, draws=draws, thin=thin, steps=steps, save_warmup=save_warmup
    )
    return announced(Fit(Posterior.of(run), sampler))


def quadrature(
    log_density: LogDensityFunction,
    init: Init,
    *,
    vectorized: bool = False,
    bounds: Bounds = None,
    hints: Iterable[Init] = (),
    max_evaluations: int = 3_000_000,
) -> "Quadrature":
    """Integrate an unnormalised log density of one or two numbers, given as for `metropolis`.

    `hints` are points, each in the form of `init`, in modes that the search might miss.
    """
    from stanchion.exact.quadrature import quadrature as integrated

    density = PythonDensity(Target(log_density, init, vectorized, bounds))
    if not isinstance(hints, Iterable) or isinstance(hints, Mapping | str):
        raise InputError("hints must be a list of points, each in the form of init.")
    points = [density.unconstrain(hint if density.variables.named else {UNNAMED: hint}) for hint in hints]
    if not np.isfinite(np.array(points)).all():
        raise InputError("Every hint must lie strictly inside the bounds.")
    known = np.vstack([density.starts, *points])
    return integrated(density, hints=known, magnitudes=[np.abs(known).max()], max_evaluations=max_evaluations)
