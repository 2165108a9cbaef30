"""numpy samplers: small kernels under one driver, a `Density` in and a `Run` out."""

from stanchion.samplers.gibbs import Gibbs
from stanchion.samplers.integration import integrate
from stanchion.samplers.metropolis import extend_density, sample_density, sample_reference
from stanchion.samplers.python_density import PythonDensity
from stanchion.samplers.python_metropolis import PythonMetropolis

__all__ = [
    "Gibbs",
    "PythonDensity",
    "PythonMetropolis",
    "extend_density",
    "integrate",
    "sample_density",
    "sample_reference",
]
