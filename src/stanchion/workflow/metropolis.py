"""The numpy Metropolis sampler on a Stan program."""

import inspect
from collections.abc import Mapping
from typing import Any

from stanchion.core.errors import require_known
from stanchion.data.problem import Problem
from stanchion.engines.selection import open_density
from stanchion.nuts.modes.starts import reach_of
from stanchion.nuts.posterior import Posterior
from stanchion.samplers import sample_density


def metropolis(problem: Problem, options: Mapping[str, Any]) -> Posterior:
    allowed = inspect.signature(sample_density).parameters.keys() - {"density", "magnitudes", "starts"}
    require_known("option", options, sorted(allowed))
    magnitudes = reach_of(problem).magnitudes
    return Posterior.of(
        sample_density(open_density(problem), seed=problem.seed, magnitudes=magnitudes, **options), problem
    )
