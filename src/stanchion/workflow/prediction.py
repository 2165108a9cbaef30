"""Generated quantities for new data, with the fit's parameters and labels."""

from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, InputError, UnsupportedError, listing, suggestion
from stanchion.core.monitor import Monitor
from stanchion.core.run import Run
from stanchion.core.streams import first_simulated_chain
from stanchion.data.binding import Data
from stanchion.data.labels import Labels
from stanchion.data.layout import variable_of
from stanchion.data.problem import Problem
from stanchion.data.rebinding import NewData, rebind, refuse_resized_parameters, row_sizes
from stanchion.engines.protocol import Engine, Plan
from stanchion.engines.selection import for_generating, open_engine
from stanchion.language.program import DATA, GENERATED, TRANSFORMED_PARAMETERS, Program
from stanchion.language.rewriting import without_generated
from stanchion.language.summaries import changed_summaries


def predict(
    problem: Problem, run: Run, new_data: Any, constants: Any, seed: int, monitor: Monitor
) -> tuple[dict[str, Array], Labels]:
    """Each derived variable as (chain, draw, *shape), less those that need an outcome which was not given."""
    program = problem.program
    if not (derived := program.names(TRANSFORMED_PARAMETERS, GENERATED)):
        raise UnsupportedError(f"{program.source.name} has no generated quantities to predict with.")
    new = rebind(program, problem.data, new_data, constants)
    refuse_resized_parameters(program, problem.data, new.data)
    wanted = _predictable(program, problem.data, new)
    # A stand-in that Stan rejects would blank the other generated quantities too.
    program = without_generated(program, set(derived) - set(wanted))
    with open_engine(for_generating(problem.variant(program, new.data)), monitor) as engine:
        draws = _generated(engine, run, seed)
    generated = [
        values for part, values in draws.items() if program.is_in(variable_of(part), GENERATED) and values.size
    ]
    if generated and all(np.isnan(values[:, 0]).all() and np.isnan(values).all() for values in generated):
        raise ComputationError(
            "Stan rejected the generated quantities of every draw, or they are all NaN. "
            "Look in the new data for a value that a distribution or a declared bound does not allow."
        )
    return {part: draws[part] for name in wanted for part in draws if variable_of(part) == name}, new.data.labels


def _generated(engine: Engine, run: Run, seed: int) -> dict[str, Array]:
    if not any(run.draws[name].size for name in run.parameters):
        first_chain = first_simulated_chain(seed, run.chains)
        return dict(engine.sample(Plan(run.chains, 0, run.length, first_chain=first_chain)).draws)
    generated = engine.generate({name: np.concatenate(run.draws[name]) for name in run.parameters}, seed)
    return {name: values.reshape(run.chains, run.length, *values.shape[1:]) for name, values in generated.items()}


def _predictable(program: Program, old: Data, new: NewData) -> list[str]:
    """The derived variables that the new data determine rightly. Raise if those are not the ones that matter."""
    derived = program.names(TRANSFORMED_PARAMETERS, GENERATED)
    main = set(program.names(GENERATED) or derived)
    outcomes = [name for name in new.unknown if name in program.observed]
    main -= program.descendants(outcomes)
    needed = [name for name in new.unknown if main & program.descendants([name])]
    if needed or not main:
        lacking = needed or [name for name in outcomes if program.descendants([name]).intersection(derived)]
        raise InputError(
            f"The new data lack {listing(lacking)}, which {'the' if needed else 'all'} generated quantities need "
            "for the new rows."
        )
    summaries = changed_summaries(program, old.values, new.data.values, new.changed, row_sizes(program, new.changed))
    for key, summary in reversed(summaries.items()):
        if main & program.descendants([key]):
            raise InputError(
                f"The new data would change {summary}, which the fit relied on, so predictions would be wrong. "
                "Pass that value in as data, or declare separate data for the new rows."
            )
    spoilt = program.descendants([*new.unknown, *summaries])
    wanted = [name for name in derived if name not in spoilt]
    given = [name for name in program.names(DATA) if name in new.changed and name not in new.unknown]
    if given and program.descendants(given).isdisjoint(wanted):
        used = [name for name in program.names(DATA) if program.descendants([name]).intersection(wanted)]
        named = [name for name in given if program.types[name].sizes] or given
        hint = suggestion(f"{named[0]}_new", used) or f" They use {listing(used) or 'no data'}."
        raise InputError(f"No generated quantity that can be computed uses {listing(named)}.{hint}")
    return wanted
