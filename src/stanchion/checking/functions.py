"""The independent answers for a fit of a Python density, or of draws alone."""

import time
from typing import Any

import numpy as np

from stanchion.checking.budget import PYTHON_COST, VECTORIZED_COST
from stanchion.checking.densities import compare_densities
from stanchion.checking.references import HANDWRITTEN, METROPOLIS, QUADRATURE, References, Subject
from stanchion.samplers import Gibbs, PythonDensity
from stanchion.samplers.layout import UNNAMED, Layout
from stanchion.samplers.meter import DeadlineError
from stanchion.samplers.python_density import Target

DISCRETE_CHAINS = 4


def gather(references: References, target: Target | None, own: Target | None) -> None:
    """`target` is the density that was sampled, and `own` the one that the user gave to the check."""
    evidence = references.evidence
    name = METROPOLIS if references.posterior.settings.sampler != "metropolis" else f"fresh {METROPOLIS}"
    targets = {key: value for key, value in ((name, target), (HANDWRITTEN, own)) if value and value.log_density}
    if name not in targets:
        evidence.skipped[name] = "This fit has draws but no density. Pass one as log_density=."
    discrete = [variable for variable, draws in references.parameters.items() if draws.dtype.kind != "f"]
    if discrete or not targets:
        evidence.skipped[QUADRATURE] = "It needs a density of continuous variables."
        for method, given in targets.items():
            with evidence.attempt(method, mistakes=given is own):
                _by_blocks(references, method, given, discrete)
        return
    subjects = {}
    for method, given in targets.items():
        with evidence.attempt(method, mistakes=given is own):
            subjects[method] = _subject(given)
    if len(subjects) == 2:
        with evidence.attempt("both densities", mistakes=True):
            pair = {"the fit": subjects[name].density, "your function": subjects[HANDWRITTEN].density}
            compare_densities(evidence, pair, references.points(subjects[name]), references.posterior.labels)
    for position, (method, subject) in enumerate(subjects.items()):
        if not position:
            with evidence.attempt(QUADRATURE):
                references.quadrature(subject)
        with evidence.attempt(method):
            references.metropolis(method, subject, 0.9 / (len(subjects) - position))


def _subject(target: Target) -> Subject:
    assert target.log_density
    density = PythonDensity(target.log_density, target.init, vectorized=target.vectorized, bounds=target.bounds)
    cost = VECTORIZED_COST if target.vectorized else PYTHON_COST
    return Subject(density, cost, [np.abs(density.starts).max()], density.unconstrain)


def _by_blocks(references: References, method: str, target: Target, discrete: list[str]) -> None:
    """Metropolis steps on the joint density, with none of the user's conditionals or proposals.

    There is no search among discrete values, so the chains start at the user's start and at draws of the fit.
    """
    layout, deadline = Layout(target.init, target.bounds, discrete), references.budget.deadline(0.9)

    def log_density(values: dict[str, Any]) -> Any:
        if time.monotonic() > deadline:
            raise DeadlineError
        assert target.log_density
        return target.log_density(values if layout.named else values[UNNAMED])

    draws = references.parameters
    ends = [{name: x[chain % len(x), -1] for name, x in draws.items()} for chain in range(1, DISCRETE_CHAINS)]
    bounds = target.bounds if layout.named or target.bounds is None else {UNNAMED: target.bounds}
    starts = [layout.unpack(layout.starts[0]), *ends] * (8 if target.vectorized else 1)
    sampler = Gibbs({}, starts, log_density=log_density, vectorized=target.vectorized, bounds=bounds, discrete=discrete)  # type: ignore[arg-type]
    references.add(method, sampler.sample(seed=references.stream(method)))
