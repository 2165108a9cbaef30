"""Conjugate families: priors whose posterior is known in closed form."""

from stanchion.exact.conjugate.family import Family
from stanchion.exact.conjugate.mixture import Mixture
from stanchion.exact.conjugate.normal import NormalNormal
from stanchion.exact.conjugate.proportions import BetaBinomial, DirichletMultinomial
from stanchion.exact.conjugate.rates import GammaExponential, GammaPoisson
from stanchion.exact.conjugate.regression import LinearRegression, NormalInverseGamma

__all__ = [
    "BetaBinomial",
    "DirichletMultinomial",
    "Family",
    "GammaExponential",
    "GammaPoisson",
    "LinearRegression",
    "Mixture",
    "NormalInverseGamma",
    "NormalNormal",
]
