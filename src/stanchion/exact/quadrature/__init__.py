"""Deterministic integration of a density of one or two parameters."""

from stanchion.exact.quadrature.marginal import QuadratureMarginal
from stanchion.exact.quadrature.posterior import Quadrature, QuadratureEstimate, quadrature

__all__ = ["Quadrature", "QuadratureEstimate", "QuadratureMarginal", "quadrature"]
