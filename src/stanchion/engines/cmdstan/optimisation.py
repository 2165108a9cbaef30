"""CmdStan's own optimiser, for a density that needs a process for each batch of points."""

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError
from stanchion.data.values import stan_json
from stanchion.engines.bfgs import Known, ascend
from stanchion.engines.cmdstan import output
from stanchion.engines.cmdstan.density import CmdStanDensity, initial_values
from stanchion.engines.cmdstan.sampling import without_empty


def maximise(density: CmdStanDensity, starts: Array, iterations: int, known: Known | None) -> Array:
    if density.budget.out_of_time:
        return starts
    executable, layout = density.executable, density.layout
    results = [executable.file(".csv") for _ in starts]
    method = ["optimize", "jacobian=1", f"iter={iterations}"]
    jobs = [
        executable.arguments([*method, f"init={executable.file('.json', stan_json(without_empty(values)))}"], result)
        for values, result in zip(initial_values(density, starts), results, strict=True)
    ]
    # At a kink in the density, Stan's line search can loop for ever.
    patience = max(density.budget.seconds_left / 8, 0.1)
    outcomes = executable.run(jobs, most_seconds=patience if patience < np.inf else None)
    ends = starts.copy()
    stalled = [row for row in range(len(starts)) if outcomes[row].killed_by]
    ends[stalled] = ascend(density.gradient, starts[stalled], iterations, known)
    for row, result in enumerate(results):
        if result.exists() and (rows := list(output.Reader(result).batches())):
            first = sum(column.endswith("__") for column in output.read_header(result))
            try:
                ends[row] = density.unconstrain(layout.unpack(rows[-1][-1, first : first + layout.width]))
            except InputError:  # It ran into a boundary, which is no maximum.
                ends[row] = np.nan
        result.unlink(missing_ok=True)
    return ends
