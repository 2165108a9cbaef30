"""Generated quantities for new data, with the fit's parameters, labels and summaries of its rows."""

from typing import Any

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, UnsupportedError, listing, suggestion
from stanchion.core.monitor import Monitor
from stanchion.core.run import Run
from stanchion.data.labels import Labels
from stanchion.data.layout import variable_of
from stanchion.data.problem import Problem
from stanchion.data.rebinding import NewData, rebind, refuse_resized_parameters, row_sizes
from stanchion.language.freezing import UNDRAWN, added_data, frozen, showing
from stanchion.language.program import DATA, GENERATED, TRANSFORMED_PARAMETERS, Program
from stanchion.language.rewriting import without_generated
from stanchion.language.rows.changes import Changes
from stanchion.language.rows.summaries import Summaries
from stanchion.workflow.predictor import Predictor
from stanchion.workflow.verification import Verification


def predict(
    problem: Problem, run: Run, new_data: Any, constants: Any, seed: int, monitor: Monitor
) -> tuple[dict[str, Array], Labels]:
    """Each derived variable as (chain, draw, *shape), less those that need an outcome which was not given."""
    program = problem.program
    if not (derived := program.names(TRANSFORMED_PARAMETERS, GENERATED)):
        raise UnsupportedError(f"{program.source.name} has no generated quantities to predict with.")
    new = rebind(program, problem.data, new_data, constants)
    summaries = Summaries(program, Changes(program, new.changed, row_sizes(program, program.names(DATA))))
    rewritten = frozen(summaries)
    added = added_data(rewritten, problem.data.values)
    refuse_resized_parameters(rewritten, {**problem.data.values, **added}, {**new.data.values, **added})
    main = _main_variables(rewritten, new, program.observed)
    spoilt = rewritten.descendants([*new.unknown, UNDRAWN])
    wanted = [name for name in derived if name not in spoilt]
    _refuse_unused(program, new, wanted)
    # A stand-in that Stan rejects would blank the other generated quantities too.
    rewritten = showing(without_generated(rewritten, spoilt), summaries.checkable(wanted))
    predictor = Predictor(problem, rewritten, run, seed, monitor)
    draws = {part: x for part, x in predictor.all_draws(new.data.values).items() if variable_of(part) in wanted}
    if new.changed:
        verification = Verification(predictor, summaries, new, draws)
        faults = {name: fault for name in wanted if (fault := verification.fault(name))}
        if name := next((name for name in faults if name in main), None):
            raise InputError(f"{name} cannot be predicted for these rows. {faults[name]}")
        wanted = [name for name in wanted if name not in faults]
    return {part: draws[part] for name in wanted for part in draws if variable_of(part) == name}, new.data.labels


def _main_variables(program: Program, new: NewData, observed: list[str]) -> set[str]:
    """The variables without which there is no prediction. Raise if the new data do not determine them."""
    derived = program.names(TRANSFORMED_PARAMETERS, GENERATED)
    outcomes = [name for name in new.unknown if name in observed]
    main = set(program.names(GENERATED) or derived) - program.descendants(outcomes)
    needed = [name for name in new.unknown if main & program.descendants([name])]
    if needed or not main:
        lacking = needed or [name for name in outcomes if program.descendants([name]).intersection(derived)]
        raise InputError(
            f"The new data lack {listing(lacking)}, which {'the' if needed else 'all'} generated quantities need "
            "for the new rows."
        )
    if random := sorted(main & program.descendants([UNDRAWN])):
        raise InputError(
            f"{random[0]} needs random numbers that transformed data drew for the fit's rows, and the fit has none "
            "for new rows. Pass them in as data, or draw them in generated quantities."
        )
    return main


def _refuse_unused(program: Program, new: NewData, wanted: list[str]) -> None:
    given = [name for name in program.names(DATA) if name in new.changed and name not in new.unknown]
    if given and program.descendants(given).isdisjoint(wanted):
        used = [name for name in program.names(DATA) if program.descendants([name]).intersection(wanted)]
        named = [name for name in given if program.types[name].sizes] or given
        hint = suggestion(f"{named[0]}_new", used) or f" They use {listing(used) or 'no data'}."
        raise InputError(f"No generated quantity that can be computed uses {listing(named)}.{hint}")
