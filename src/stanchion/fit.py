"""A fit: draws with their history. Each method only delegates."""

import warnings
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from stanchion.core.arguments import whole_number
from stanchion.core.arrays import Names
from stanchion.core.errors import FitWarning, InputError
from stanchion.core.estimate import Estimate
from stanchion.core.files import PathLike
from stanchion.core.monitor import Monitor
from stanchion.core.streams import prediction_seed
from stanchion.diagnostics.findings import Diagnosis
from stanchion.draws import Draws, Prediction
from stanchion.nuts.diagnosis import diagnose
from stanchion.nuts.posterior import Posterior
from stanchion.workflow import cross_validation
from stanchion.workflow.expectation import expectation
from stanchion.workflow.extension import PythonSampler, extended, runnable_problem

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from stanchion.reporting.plots import Plots

# Set by callers that report on many fits at once. Unlike a warning filter, it is safe among threads.
quiet = ContextVar("quiet", default=False)


class Fit(Draws):
    """Posterior draws from any of the samplers. `fit["theta"]` is a read-only (chain, draw, *shape) array."""

    def __init__(self, posterior: Posterior, sampler: PythonSampler = None) -> None:
        """`sampler` holds the user's Python functions, which a posterior cannot."""
        super().__init__(posterior.draws, posterior.labels)
        self._posterior, self._sampler = posterior, sampler

    @property
    def chains(self) -> int:
        return self._posterior.chains

    @property
    def draws(self) -> int:
        """Draws kept in each chain."""
        return self._posterior.length

    @property
    def engine(self) -> str:
        """One of "cmdstan" and "embedded", or "numpy" for Metropolis and Gibbs."""
        return self.settings.get("engine", "numpy")

    @property
    def seed(self) -> int:
        return self._posterior.settings.seed

    @property
    def settings(self) -> Mapping[str, Any]:
        """How the draws were made: the sampler, its warm-up, thinning and the rest."""
        return MappingProxyType(self._posterior.settings.as_dict())

    @property
    def stats(self) -> Mapping[str, Any]:
        """The sampler's statistics for each draw, such as "lp" and "diverging", as (chain, draw)."""
        return MappingProxyType(self._posterior.stats)

    @property
    def search(self) -> Mapping[str, Any] | None:
        """How wide the survey's search for modes was, or None if there was none."""
        search = self._posterior.history.search
        return search._asdict() if search else None

    @property
    def plans(self) -> tuple[str, ...]:
        """How the first run of each mode was started, and why."""
        return self._posterior.history.plans

    @property
    def repairs(self) -> tuple[str, ...]:
        """What was done after the first run, in order."""
        return self._posterior.history.repairs

    @property
    def modes(self) -> "pd.DataFrame":
        """A row for each mode, heaviest first: its weight, the weight's error and its location."""
        from stanchion.reporting.tables import modes_of

        return modes_of(self._posterior)

    @property
    def plot(self) -> "Plots":
        from stanchion.reporting.plots import Plots
        from stanchion.workflow.prior import sample_prior

        return Plots(self._posterior, sample_prior)

    def summary(self, names: Names = None, *, probability: float = 0.9) -> "pd.DataFrame":
        """Mean, sd, quantiles, MCSE, ESS and R-hat. Log likelihoods and replicates appear only if named."""
        from stanchion.reporting.tables import summary_of

        return summary_of(self._posterior, names, probability)

    def intervals(self, name: str, probability: float = 0.9) -> list[tuple[float, float]]:
        """The central interval of a scalar or an element or, if its modes lie apart, one for each."""
        from stanchion.reporting.tables import intervals

        if getattr(values := self[name], "ndim", 0) != 2:
            raise InputError(f"{name} has several elements. Name one, such as {name}[1].")
        return intervals(self._posterior, values, probability)

    def diagnose(self) -> Diagnosis:
        return diagnose(self._posterior)

    def expect(self, function: Callable[[Any], Any], *, mcse: float | None = None) -> Estimate:
        """The posterior mean of `function(draws)`, which gives a number or a truth value for each draw.

        With `mcse`, copies of the chains are continued until the error is that small.
        """
        return expectation(self._posterior, lambda draws: function(Draws(draws, self._labels)), mcse, self._sampler)

    def extend(self, draws: int, *, progress: bool | None = None, timeout: float | None = None) -> "Fit":
        """A new fit with `draws` more in each chain, continued without a new warm-up."""
        with Monitor(progress, timeout) as monitor:
            longer = extended(self._posterior, whole_number("draws", draws, 1), self._sampler, monitor)
        longer.history.add_call("extend", {"draws": draws})
        return announced(Fit(longer, self._sampler))

    def predict(self, new_data: Any = None, *, constants: Any = None, seed: int | None = None) -> Prediction:
        """Run generated quantities again, with `new_data` laid over the fit's data."""
        from stanchion.workflow.prediction import predict

        seed = prediction_seed(self.seed, seed)
        problem = runnable_problem(self._posterior, "used to predict")
        with Monitor(progress=None) as monitor:
            return Prediction(*predict(problem, self._posterior, new_data, constants, seed, monitor))

    def loo(self, log_lik: str | None = None) -> Any:
        """ArviZ's Pareto-smoothed leave-one-out cross-validation."""
        return cross_validation.loo(self._posterior, self.to_arviz(), log_lik)

    def to_arviz(self) -> "xr.DataTree":
        from stanchion.reporting.tree import to_tree

        return to_tree(self._posterior)

    def save(self, path: PathLike) -> Path:
        """Write one netCDF file, which `stanchion.load` and ArviZ both open."""
        from stanchion.reporting import storage

        storage.save(self._posterior, path)
        return Path(path)

    def report(self, path: PathLike) -> Path:
        """Write one self-contained HTML page."""
        from stanchion.reporting.report import write_report

        write_report(path, self._posterior)
        return Path(path)

    def __repr__(self) -> str:
        from stanchion.reporting.overview import overview

        return overview(self._posterior)

    def __reduce__(self) -> tuple[Any, ...]:
        # A Python density is left behind, since it may be a lambda.
        return Fit, (self._posterior, self._sampler if self._posterior.problem else None)


def announced(fit: Fit) -> Fit:
    """Warn, once and at the user's own line, if a new fit is not ok."""
    if (findings := fit.diagnose().findings) and not quiet.get():
        more = f" ({len(findings) - 1} more: see fit.diagnose())" if findings[1:] else ""
        message = f"This fit is not ok. {findings[0]}{more}"
        warnings.warn(message, FitWarning, skip_file_prefixes=(str(Path(__file__).parent),))
    return fit


def load(path: PathLike) -> Fit:
    """Open a file that `fit.save` wrote. Nothing in the file is run."""
    from stanchion.reporting import storage

    return Fit(storage.load(path))


def compare(fits: Mapping[str, Fit], *, log_lik: str | None = None) -> "pd.DataFrame":
    """Rank fits to the same observations by leave-one-out cross-validation."""
    from arviz_stats.loo import compare as rank

    if not isinstance(fits, Mapping) or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise InputError('compare takes a mapping from names to fits, such as {"pooled": a, "partial": b}.')
    cross_validation.require_comparable({name: fit._posterior for name, fit in fits.items()}, log_lik)
    return rank({name: fit.loo(log_lik) for name, fit in fits.items()}, round_to="none")
