"""Whether log likelihoods are densities of the same thing. One of log(y) or y / 100 does not compare with one of y.

The tree settles plain densities, and equal transformations. Any other must integrate to one over an observation.
"""

from collections.abc import Hashable, Mapping
from functools import cached_property
from itertools import combinations

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError
from stanchion.engines.selection import runnable
from stanchion.language.indexing import size_variables
from stanchion.language.quoting import quoted
from stanchion.language.variates import scored
from stanchion.nuts.posterior import Posterior
from stanchion.workflow.normalisation import is_normalised, is_pointwise


def require_same_units(scores: Mapping[str, "Score"]) -> None:
    for (one, ours), (other, theirs) in combinations(scores.items(), 2):
        if ours.is_written_like(theirs) or any(not (score.forms or score.pointwise) for score in (ours, theirs)):
            continue
        for name, score in ((one, ours), (other, theirs)):
            if not score.density_of and not score.pointwise:
                raise InputError(
                    f"{one!r} and {other!r} may score different observations, or the same in other units: {score.name} "
                    f"of {name!r}, from {score.cause}, cannot be checked without one value for each value of the data. "
                    "Write it as one of Stan's distributions of the data as given, or transform them alike in both."
                )
            if not score.density_of:
                raise InputError(
                    f"{one!r} and {other!r} score different observations, or the same in other units: {score.name} "
                    f"of {name!r}, from {score.cause}, does not integrate to 1 over the data. If it transforms them, "
                    "add the log Jacobian of that change."
                )
        if ours.density_of.isdisjoint(theirs.density_of):
            raise InputError(f"{one!r} and {other!r} score different observations: {ours.cause} and {theirs.cause}.")


class Score:
    """The log likelihood `name` of a fit. It has no `forms` if the data only choose among probabilities."""

    def __init__(self, posterior: Posterior, name: str) -> None:
        assert posterior.problem
        self.posterior, self.problem, self.name = posterior, posterior.problem, name
        self.program, self.data = self.problem.program, self.problem.data.arrays
        self.inputs = sorted(self.program.ancestors([name]).intersection(self.data))
        observed = [key for key in self.inputs if key in self.program.observed]
        self.outcomes = observed or [key for key in self.inputs if self.data[key].ndim]
        self.identities = {key: _identity(self.data[key]) for key in self.inputs}
        self.forms, self.choices = scored(self.program, name, self.identities, self.outcomes)
        self.transformed = [form for form in self.forms if form.identity not in self.identities.values()]
        count = posterior.draws[name][0, 0].size
        self.pointwise = [key for key in self.outcomes if is_pointwise(self.data[key], count)]

    @property
    def cause(self) -> str:
        span = min((form.span for form in self.transformed or self.forms), default=(0, 0))
        return quoted(self.program.source, span if any(span) else self.program.variables[self.name].node.span)

    def is_written_like(self, other: "Score") -> bool:
        if self.forms != other.forms or any(form.has_parameters for form in self.forms):
            return False
        # Among several forms, a switch in the data or in the program may choose.
        switches = {key for key in self.inputs if not self.data[key].ndim} - size_variables(self.program)
        is_switched = any(self.identities[key] != other.identities[key] for key in switches.intersection(other.inputs))
        return not (self.transformed and len(self.forms) > 1 and (is_switched or self.choices != other.choices))

    @cached_property
    def density_of(self) -> set[frozenset[Hashable]]:
        """Each set of data of which it is shown to be a density, in their own units."""
        if self.forms and not self.transformed:
            return {frozenset(form.identity for form in self.forms)}
        problem = runnable(self.problem)
        normalised = [key for key in self.pointwise if is_normalised(problem, self.posterior, self.name, key)]
        return {frozenset({self.identities[key]}) for key in normalised}


def _identity(values: Array) -> Hashable:
    """The same for equal values, whatever their name, type or shape."""
    return hash((values.astype(float) + 0.0).tobytes()) if values.ndim else float(values)
