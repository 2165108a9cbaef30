"""Putting the rewrites of a fit through the shared check, at the fit's own draws.

Each proof says what differed, or returns None.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, InputError, ProgramError, UnsupportedError
from stanchion.core.monitor import Monitor
from stanchion.core.run import Run
from stanchion.core.streams import stream
from stanchion.data.layout import as_initial_values, variable_of
from stanchion.data.problem import Problem
from stanchion.engines.equivalence import density_difference, output_difference, recorded_difference
from stanchion.engines.protocol import Plan, StanDensity
from stanchion.engines.selection import (
    for_generating,
    jacobian_density,
    open_density,
    open_engine,
    runnable,
    without_build,
)
from stanchion.language.program import GENERATED, PARAMETERS, Program
from stanchion.language.queries import identifiers
from stanchion.language.rewriting import density_only, drops_checks, prints_computed_values
from stanchion.language.separation import Separation
from stanchion.nuts.modes.mode import evenly_spaced
from stanchion.nuts.posterior import Posterior
from stanchion.nuts.runner import Runner

PROBES = 16
# A generated quantity may fail at few draws, so more are tried, as far as they are small.
MOST_GENERATED_DRAWS, MOST_GENERATED_VALUES = 1000, 2_000_000
# How far beyond the draws to look for what a rewrite cuts off, in standard deviations.
REACHES = np.repeat([2, 4, 8], 8)[:, None]

type Draws = Mapping[str, Array]


class NonCentringProof:
    """The transforms of a problem, as written and with its effects `non_centred`."""

    def __init__(self, problem: Problem, monitor: Monitor) -> None:
        self.problem, rewritten = problem, problem.as_sampled()
        self._centred, self._free = jacobian_density(problem, monitor), jacobian_density(rewritten, monitor)
        self._deciding = identifiers(*(rewritten.program.types[effect] for effect in problem.non_centred))

    def difference(self, centred: StanDensity, non_centred: StanDensity, run: Run) -> str | None:
        """At the draws of either program, and around them."""
        program, draws = self.problem.program, _flattened(run.parameter_draws)
        rows = set(_spaced_rows(run, PROBES))
        for name in self._deciding & draws.keys():
            values = draws[name].reshape(len(draws[name]), -1)
            rows |= {values.min(axis=1, initial=np.inf).argmin(), values.max(axis=1, initial=-np.inf).argmax()}
        draws = {name: values[sorted(rows)] for name, values in draws.items()}
        points, images = (_unconstrained(program, side, draws) for side in (self._centred, self._free))
        if np.isfinite(points).all(axis=1).any():
            cut_off = self._cut_off(points[np.isfinite(points).all(axis=1)])
            points, images = np.vstack([points, cut_off]), np.vstack([images, np.full_like(cut_off, np.nan)])
        with np.errstate(invalid="ignore"):
            log_jacobians = self._free.log_density(images) - self._centred.log_density(points)
        return density_difference(centred, non_centred, points, lambda _: (images, log_jacobians))

    def _cut_off(self, points: Array) -> Array:
        """Points around these, and where Stan starts, that the non-centred coordinates cannot reach."""
        rng, shape = stream(self.problem.seed), (len(REACHES), points.shape[1])
        around = points.mean(axis=0) + REACHES * points.std(axis=0) * rng.normal(size=shape)
        wide = np.vstack([around, rng.uniform(-2, 2, shape)[:PROBES]])
        values = self._centred.constrain(wide)
        lost = ~np.isfinite(_unconstrained(self.problem.program, self._free, values)).all(axis=1)
        # A value that was rounded onto its bound has no coordinates in either program.
        again = _unconstrained(self.problem.program, self._centred, {name: x[lost] for name, x in values.items()})
        return again[np.isfinite(again).all(axis=1)]


def silencing_difference(runner: Runner, run: Run) -> str | None:
    """Between the density that the survey had, which prints nothing, and that which the printing sampler recorded."""
    # An engine that builds runs the program as written, and has its own comparison with the survey's density.
    if runner.engine.build_seconds or not prints_computed_values(runner.problem.program) or not runner.density:
        return None
    return difference_from_run(runner.problem.program, runner.density, run)


def omission_difference(runner: Runner, run: Run) -> str | None:
    """What `omitted` does to the density or to the kept variables, where the tree leaves that open."""
    written, reduced = runner.problem, runner.problem.as_sampled()
    if not written.omitted:
        return None
    has_moved = density_only(written.program).blocks.keys() != density_only(reduced.program).blocks.keys()
    if has_moved and runner.density and runner.density.in_process:
        with suppress(UnsupportedError):
            whole = open_density(written, runner.monitor, fast_math=True)
            points = _unconstrained(written.program, whole, _spaced(run, PROBES))
            if difference := density_difference(whole, runner.density, points):
                return difference
    return _generated_difference(written, run, runner.monitor)


def separation_difference(
    problem: Problem, separation: Separation, whole: StanDensity, run: Run, monitor: Monitor
) -> str | None:
    """Whether the prior is the `whole` density less the terms that were taken out."""
    prior, doubled = (open_density(problem.variant(p), monitor) for p in (separation.prior, separation.doubled))
    points = _unconstrained(problem.program, whole, _spaced(run, PROBES))
    return density_difference(whole, _Midway(prior, doubled), points)


class _Midway:
    def __init__(self, first: StanDensity, second: StanDensity) -> None:
        self.first, self.second, self.dim = first, second, first.dim

    def gradient(self, points: Array) -> tuple[Array, Array]:
        (values, gradients), (other_values, other_gradients) = self.first.gradient(points), self.second.gradient(points)
        return (values + other_values) / 2, (gradients + other_gradients) / 2


def proved_problem(posterior: Posterior, monitor: Monitor) -> Problem:
    """The problem on which to continue a fit. One that was loaded may come from a rewrite that is now known to fail."""
    assert posterior.problem
    problem = runnable(posterior.problem)
    if posterior.history.versions is None:
        return problem
    if problem.non_centred and (difference := _saved_difference(problem, posterior, monitor)):
        raise UnsupportedError(
            f"This fit was sampled with {', '.join(problem.non_centred)} non-centred, in a way that does not match "
            f"the program: {difference}. Its draws may be wrong, so it cannot be extended. Sample again."
        )
    return replace(problem, computes_omitted=bool(_generated_difference(problem, posterior, monitor)))


def _saved_difference(problem: Problem, run: Run, monitor: Monitor) -> str | None:
    """The draws must be of the program that would continue them, and that must be the one that was written."""
    try:
        with open_engine(replace(problem, non_centred=()).as_sampled(), monitor) as engine:
            rewritten = engine.variant(problem.as_sampled()).density()
            return NonCentringProof(problem, monitor).difference(
                engine.density(), rewritten, run
            ) or difference_from_run(problem.program, rewritten, run)
    except (ProgramError, UnsupportedError) as error:
        return f"the two could not be compared ({error})"


def difference_from_run(program: Program, density: StanDensity, run: Run) -> str | None:
    """From the log densities that the run recorded.

    Only draws whose values give back their coordinates count: not a unit vector, nor one all but on a bound.
    """
    if any(program.types[name].kind == "unit_vector" for name in program.names(PARAMETERS)):
        return None
    draws = _spaced(run, PROBES)
    points = _unconstrained(program, density, draws)
    nudged = _unconstrained(program, density, {name: np.nextafter(values, 0) for name, values in draws.items()})
    with np.errstate(invalid="ignore"):
        exact = np.isclose(points, nudged, rtol=1e-12, atol=1e-8).all(axis=1) & np.isfinite(points).all(axis=1)
    recorded = run.stats["lp"].ravel()[_spaced_rows(run, PROBES)]
    return recorded_difference(density, points[exact], recorded[exact]) if exact.any() else None


def _generated_difference(written: Problem, run: Run, monitor: Monitor) -> str | None:
    """With and without the omitted variables. What is random is drawn afresh, so need only fail at the same draws."""
    program, reduced = written.program, written.as_sampled()
    kept = set(written.outputs).intersection(program.names(GENERATED))
    if not kept or not drops_checks(program, reduced.program):
        return None
    width = program.width(program.outputs, written.constants)
    count = int(np.clip(MOST_GENERATED_VALUES // max(width, 1), PROBES, MOST_GENERATED_DRAWS))
    random = _randomly_generated(program)

    def outputs(problem: Problem) -> dict[str, Array]:
        with open_engine(for_generating(without_build(problem.variant(problem.program))), monitor) as engine:
            if program.width(program.names(PARAMETERS), written.constants):
                values = engine.generate(_spaced(run, count), problem.seed)
            else:
                values = _flattened(engine.sample(Plan(1, 0, count)).draws)
        return {n: np.isnan(x) if variable_of(n) in random else x for n, x in values.items() if variable_of(n) in kept}

    try:
        return output_difference(outputs(written), outputs(reduced))
    except UnsupportedError:  # The tree shows that each value which is kept is right.
        return None
    except (InputError, ComputationError) as error:
        return str(error).rstrip(".")


def _randomly_generated(program: Program) -> set[str]:
    statements = program.statements_in(GENERATED)
    return program.descendants(key for statement in statements if statement.calls("_rng") for key in statement.assigned)


def _flattened(draws: Draws) -> dict[str, Array]:
    return {
        name: values.reshape(values.shape[0] * values.shape[1], *values.shape[2:]) for name, values in draws.items()
    }


def _spaced_rows(run: Run, most: int) -> Array:
    return evenly_spaced(np.arange(total := run.chains * run.length), min(most, total))


def _spaced(run: Run, most: int) -> dict[str, Array]:
    """Some draws of the parameters, as (draw, *shape)."""
    places = np.divmod(_spaced_rows(run, most), run.length)
    return {name: values[places] for name, values in run.parameter_draws.items()}


def _unconstrained(program: Program, density: StanDensity, draws: Draws) -> Array:
    """A row is NaN if its values are outside the density's support."""
    points = np.full((len(next(iter(draws.values()))), density.dim), np.nan)
    for row in range(len(points)):
        with suppress(InputError):
            points[row] = density.unconstrain(as_initial_values(program, {name: x[row] for name, x in draws.items()}))
    return points
