"""A Python front end to Stan that finds the posterior fast and then checks it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stanchion.core.errors import FitWarning, StanchionError

if TYPE_CHECKING:
    from stanchion.batch import fit_many
    from stanchion.calibration import calibrate
    from stanchion.checking import crosscheck
    from stanchion.exact import conjugate
    from stanchion.fit import Fit, compare, load
    from stanchion.markov import MarkovChain, pagerank
    from stanchion.model import Model
    from stanchion.python_samplers import gibbs, metropolis, quadrature
    from stanchion.samplers.integration import integrate

__version__ = "0.2.0"
__all__ = [
    "Fit", "FitWarning", "MarkovChain", "Model", "StanchionError", "calibrate", "compare", "conjugate",
    "crosscheck", "fit_many", "gibbs", "integrate", "load", "metropolis", "pagerank", "quadrature",
]  # fmt: skip

# Imported on first use, so that `import stanchion` and the command line start at once.
_HOMES = {
    "Model": "model", "Fit": "fit", "load": "fit", "compare": "fit",
    "crosscheck": "checking", "calibrate": "calibration", "fit_many": "batch",
    "metropolis": "python_samplers", "gibbs": "python_samplers", "quadrature": "python_samplers",
    "integrate": "samplers.integration", "MarkovChain": "markov", "pagerank": "markov",
}  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "conjugate":
        return import_module("stanchion.exact.conjugate")
    if name not in _HOMES:
        raise AttributeError(f"module 'stanchion' has no attribute {name!r}")
    return getattr(import_module(f"stanchion.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
