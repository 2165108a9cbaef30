"""CmdStan's generated quantities for given draws of the parameters."""

from collections.abc import Mapping

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.limits import require_room_for_draws
from stanchion.core.streams import stream
from stanchion.data.layout import Layout, column_names
from stanchion.data.values import stan_json
from stanchion.engines.cmdstan import output
from stanchion.engines.cmdstan.executable import Executable
from stanchion.language.program import GENERATED, PARAMETERS


def generate(executable: Executable, parameters: Mapping[str, Array], seed: int) -> dict[str, Array]:
    """One process takes all chains end to end: separate ones would each repeat the same random numbers."""
    program, constants = executable.program, executable.problem.constants
    count = len(next(iter(parameters.values())))
    order = np.arange(count)
    if program.has_random_data:
        # One seed serves transformed data too, which must not be redrawn. So `seed` deals out the random numbers.
        order, seed = stream(seed).permutation(count), executable.problem.seed
    columns = column_names(program, parameters)
    given = Layout(program, constants, program.names(PARAMETERS), columns).pack(parameters, count)
    rows = stan_json(given[order])[2:-2].replace(b"],[", b"\n").replace(b'"', b"")
    fitted = executable.file(".csv", b"# Fitted parameters\n%b\n%b\n" % (",".join(columns).encode(), rows))
    result = executable.file(".csv")
    arguments = executable.arguments(["generate_quantities", f"fitted_params={fitted}"], result, seed)
    (outcome,) = executable.run([arguments])
    if outcome.status:
        raise executable.failure(outcome, "CmdStan")
    columns = output.read_header(result)
    require_room_for_draws(1, count, len(columns))
    table = np.empty((count, len(columns)))
    if columns:
        output.Reader(result).fill((table, 0))
    if (order != np.arange(count)).any():
        table = table[np.argsort(order)]
    return Layout(program, constants, program.names(GENERATED), columns).unpack(table)
