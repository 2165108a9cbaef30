"""The exact posteriors of the built-in Stan programs."""

from collections.abc import Callable, Mapping
from typing import Any

from stanchion.core.errors import InputError, unknown_name
from stanchion.exact.conjugate import BetaBinomial, Family, GammaPoisson, Mixture, NormalNormal

type Data = Mapping[str, Any]


def _beta_binomial(data: Data) -> dict[str, Family]:
    prior = BetaBinomial(data["prior_alpha"], data["prior_beta"])
    return {"pi": prior.update(data["successes"], data["trials"])}


def _normal_normal(data: Data) -> dict[str, Family]:
    return {"mu": NormalNormal(data["prior_mean"], data["prior_sd"], data["known_sd"]).update(data["y"])}


def _bimodal_prior(data: Data) -> dict[str, Family]:
    peaks = zip(data["prior_mean"], data["prior_sd"], strict=True)
    components = [NormalNormal(mean, sd, data["known_sd"]) for mean, sd in peaks]
    return {"mu": Mixture(components, [data["prior_weight"], 1 - data["prior_weight"]]).update(data["y"])}


def _gamma_poisson(data: Data) -> dict[str, Family]:
    return {"lambda": GammaPoisson(data["prior_shape"], data["prior_rate"]).update(data["y"])}


PROGRAMS: dict[str, Callable[[Data], dict[str, Family]]] = {
    "beta_binomial": _beta_binomial,
    "bimodal_prior": _bimodal_prior,
    "gamma_poisson": _gamma_poisson,
    "normal_normal": _normal_normal,
}


def posterior_of(name: str, data: Data) -> dict[str, Family]:
    """The exact posterior of each parameter of the built-in program `name`, given its data."""
    if name not in PROGRAMS:
        raise unknown_name("built-in program", name, PROGRAMS)
    try:
        return PROGRAMS[name](data)
    except KeyError as missing:
        raise InputError(f"The data for {name} lack {missing}.") from None
