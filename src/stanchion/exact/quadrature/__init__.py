"""Deterministic integration of a density of one or two parameters."""

from stanchion.exact.quadrature.marginal import QuadratureMarginal
from stanchion.exact.quadrature.posterior import Approximation, Quadrature, quadrature

__all__ = ["Approximation", "Quadrature", "QuadratureMarginal", "quadrature"]
