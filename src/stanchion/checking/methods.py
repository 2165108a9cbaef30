"""The answers that a fit is set beside, each as a description of every scalar element that it covers."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, LimitError, StanchionError
from stanchion.core.settings import KernelSettings
from stanchion.data.labels import Labels
from stanchion.data.selection import select
from stanchion.diagnostics.agreement import Law, Sample, Side
from stanchion.diagnostics.convergence import Columns
from stanchion.nuts.diagnosis import diagnose
from stanchion.nuts.posterior import Posterior

# These describe the posterior, and are no fault of a sampler whose chains have mixed.
HARMLESS = {"heavy_tails", "ridge"}

type Method = dict[str, Side]


class UnavailableError(StanchionError):
    """A method does not apply, or gave no answer that can be trusted."""


@dataclass
class Evidence:
    """What the check has gathered so far.

    Attributes:
        methods: The sound methods, by name, without the fit itself.
        skipped: Why each other method could not run.
        conflicts: A sentence for each pair of log densities that differ, and `suspects` the elements at fault.
        notes: Further sentences, which do not bear on the verdict.
    """

    methods: dict[str, Method] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    conflicts: list[str] = field(default_factory=list)
    suspects: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def attempt(self, *names: str, mistakes: bool = False) -> Iterator[None]:
        """Posterior why these methods failed. With `mistakes`, a fault in the user's own input is raised."""
        try:
            yield
        except StanchionError as error:
            if mistakes and isinstance(error, InputError):
                raise
            advice = " A larger timeout= may help." if isinstance(error, LimitError) and "time" in str(error) else ""
            self.skipped |= dict.fromkeys(names, f"{error}{advice}")


def sampled(posterior: Posterior, draws: Mapping[str, Array], labels: Labels) -> dict[str, Sample]:
    columns = Columns(draws, labels.element_names)
    return {name: Sample(columns.values[..., k], posterior.ess_mean) for k, name in enumerate(columns.names)}


def sound(posterior: Posterior, labels: Labels) -> Method:
    """The parameters of a run that passes its diagnosis."""
    if findings := [finding for finding in diagnose(posterior).findings if finding.kind not in HARMLESS]:
        short = {"budget": " within its budget", "deadline": " before the time limit"}
        when = short.get(posterior.settings.stopped, "") if isinstance(posterior.settings, KernelSettings) else ""
        raise UnavailableError(f"It did not converge{when}. {findings[0].evidence}")
    return dict(sampled(posterior, {name: posterior.draws[name] for name in posterior.parameters}, labels))


def answered(posterior: Posterior, exact: Any) -> dict[str, Array]:
    """The draws of the variables and elements that the user's `exact` names."""
    return select(posterior.draws, posterior.labels, _by_name(posterior, exact))


def _by_name(posterior: Posterior, exact: Any) -> Mapping[str, Any]:
    if isinstance(exact, Mapping):
        return exact
    if isinstance(marginals := getattr(exact, "marginals", None), Mapping) and set(marginals) <= set(posterior.draws):
        return marginals
    if len(parameters := posterior.parameters) == 1:
        return {parameters[0]: exact}
    raise InputError(
        f"exact must map names to distributions, such as {{{(*parameters, 'mu')[0]!r}: stats.norm(0, 1)}}."
    )


def laws(posterior: Posterior, exact: Any, constants: Iterable[str] = ()) -> Method:
    """The marginals in `exact` under the fit's element names, leaving out `constants`."""
    from stanchion.exact.marginals import scalar_marginals

    method: Method = {}
    left_out = set(constants)
    for key, answer in _by_name(posterior, exact).items():
        for name, values in select(posterior.draws, posterior.labels, [key]).items():
            shape = values.shape[2:]
            marginals = scalar_marginals(name, answer, shape, discrete=_whole(values))
            for element, marginal in zip(posterior.labels.element_names(name, shape), marginals.values(), strict=True):
                if element not in left_out:
                    method[element] = law = Law(marginal)
                    if not np.isfinite(law.quantiles).all():
                        raise InputError(f"The exact answer for {element} has quantiles that are not finite.")
    return method


def _whole(values: Array) -> bool:
    return values.dtype.kind != "f" or bool(np.all(values == np.rint(values)))
