"""CmdStan's generated quantities for given draws of the parameters."""

from collections.abc import Mapping

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError
from stanchion.core.limits import require_room_for_draws
from stanchion.core.streams import stream
from stanchion.data.layout import Layout
from stanchion.engines.cmdstan import output
from stanchion.engines.cmdstan.executable import EXCEPTION, Executable
from stanchion.language.messages import generation_failed
from stanchion.language.program import GENERATED, TRANSFORMED_PARAMETERS, Program
from stanchion.language.rewriting import COPY_PREFIX, copying_transformed, density_only


def generate(executable: Executable, parameters: Mapping[str, Array], seed: int) -> dict[str, Array]:
    """The transformed parameters and generated quantities of `executable`'s program."""
    program = executable.program
    variables, failed, reason = _generated(executable, program, parameters, seed)
    if failed.all():
        raise ComputationError(generation_failed(reason))
    if failed.any() and program.names(TRANSFORMED_PARAMETERS):  # Their copies were lost with the rest.
        again = {name: values[failed] for name, values in parameters.items()}
        for name, values in _generated(executable, density_only(program), again, seed)[0].items():
            variables[name][failed] = values
    return variables


def _generated(
    original: Executable, program: Program, parameters: Mapping[str, Array], seed: int
) -> tuple[dict[str, Array], Array, str]:
    """The variables, which draws failed, and Stan's reason for one of those.

    One process takes all chains end to end: separate ones would each repeat the same random numbers.
    """
    problem = original.problem.variant(copying_transformed(program))
    count = len(next(iter(parameters.values())))
    order, reasons = np.arange(count), list[str]()
    if program.has_random_data:
        # One seed serves transformed data too, which must not be redrawn. So `seed` deals out the random numbers.
        order, seed = stream(seed).permutation(count), problem.seed

    def follow(_: int, line: str) -> None:
        if not reasons and line.startswith(EXCEPTION):
            reasons.append(executable.reason(line))

    executable = Executable(problem, original.toolchain, original.monitor)
    with executable.scratch:
        fitted, result = executable.draws_file({n: x[order] for n, x in parameters.items()}), executable.file(".csv")
        arguments = executable.arguments(["generate_quantities", f"fitted_params={fitted}"], result, seed)
        (outcome,) = executable.run([arguments], follow)
        if outcome.status:  # CmdStan reports a fault in a draw twice, and one in the data or the parameters once.
            last = outcome.output.strip().splitlines()[-2:]
            raise executable.failure(outcome, "CmdStan", started=len(last) > len(set(last)))
        columns = output.read_header(result)
        require_room_for_draws(1, count, len(columns))
        table = np.empty((count, len(columns)))
        if columns:
            output.Reader(result).fill((table, 0))
    if (order != np.arange(count)).any():
        table = table[np.argsort(order)]
    failed = np.isnan(table).all(axis=1) if reasons else np.zeros(count, dtype=bool)
    variables = Layout(problem.program, problem.constants, problem.program.names(GENERATED), columns).unpack(table)
    return {name.removeprefix(COPY_PREFIX): x for name, x in variables.items()}, failed, "".join(reasons)
