"""The answers that a fit is set beside, each as a description of every scalar element that it covers."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, InputError
from stanchion.core.settings import KernelSettings
from stanchion.data.labels import Labels
from stanchion.data.selection import select
from stanchion.diagnostics.agreement import ComparedMarginal, ExactMarginal, SampledMarginal
from stanchion.diagnostics.convergence import Columns
from stanchion.nuts.diagnosis import diagnose
from stanchion.nuts.posterior import Posterior

# These describe the posterior, and are no fault of a sampler whose chains have mixed.
HARMLESS = {"heavy_tails", "ridge"}

type Method = dict[str, ComparedMarginal]


def sampled_marginals(posterior: Posterior, draws: Mapping[str, Array], labels: Labels) -> dict[str, SampledMarginal]:
    columns = Columns(draws, labels.element_names)
    return {name: SampledMarginal(columns.values[..., k], posterior.ess_mean) for k, name in enumerate(columns.names)}


def converged_marginals(posterior: Posterior, labels: Labels) -> Method:
    """The parameters of a run that passes its diagnosis."""
    if findings := [finding for finding in diagnose(posterior).findings if finding.kind not in HARMLESS]:
        short = {"budget": " within its budget", "deadline": " before the time limit"}
        when = short.get(posterior.settings.stopped, "") if isinstance(posterior.settings, KernelSettings) else ""
        raise ComputationError(f"It did not converge{when}. {findings[0].evidence}")
    return dict(sampled_marginals(posterior, posterior.parameter_draws, labels))


def by_name(posterior: Posterior, exact: Any) -> Mapping[str, Any]:
    """Any form of exact answer, as a mapping from variables or elements to their distributions."""
    if isinstance(exact, Mapping):
        return exact
    if isinstance(marginals := getattr(exact, "marginals", None), Mapping) and set(marginals) <= set(posterior.draws):
        return marginals
    if len(parameters := posterior.parameters) == 1:
        return {parameters[0]: exact}
    raise InputError(
        f"exact must map names to distributions, such as {{{(*parameters, 'mu')[0]!r}: stats.norm(0, 1)}}."
    )


def exact_marginals(posterior: Posterior, exact: Any, constants: Collection[str] = ()) -> Method:
    """The marginals in `exact` under the fit's element names, leaving out `constants`."""
    from stanchion.exact.marginals import scalar_marginals

    method: Method = {}
    for key, answer in by_name(posterior, exact).items():
        for name, values in select(posterior.draws, posterior.labels, [key]).items():
            shape = values.shape[2:]
            whole = values.dtype.kind != "f" or bool(np.all(values == np.rint(values)))
            marginals = scalar_marginals(name, answer, shape, discrete=whole)
            for element, marginal in zip(posterior.labels.element_names(name, shape), marginals.values(), strict=True):
                if element not in constants:
                    method[element] = law = ExactMarginal(marginal)
                    if not np.isfinite(law.quantiles).all():
                        raise InputError(f"The exact answer for {element} has quantiles that are not finite.")
    return method
