"""A whole job, from a program and its data to a result: survey, sample, diagnose and repair."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from stanchion.core.errors import ComputationError, InputError, ProgramError, UnsupportedError, unknown_name
from stanchion.core.limits import require_room_for_draws
from stanchion.core.monitor import Monitor
from stanchion.core.parallel import serial_algebra
from stanchion.core.run import Run
from stanchion.data.binding import Data
from stanchion.data.layout import owner
from stanchion.diagnostics.findings import Diagnosis, Finding
from stanchion.engines.embedded.loading import check_syntax
from stanchion.engines.protocol import Engine
from stanchion.engines.selection import choose_engine, open_density, open_engine
from stanchion.language.hierarchy import non_centred
from stanchion.language.program import Program
from stanchion.language.rewriting import omitting
from stanchion.nuts.diagnosis import context_of
from stanchion.nuts.modes.starts import scales_of
from stanchion.nuts.posterior import Result
from stanchion.nuts.repair import Repair, reach_ess
from stanchion.nuts.request import Request
from stanchion.nuts.runner import Sampler
from stanchion.nuts.warmup.plans import first_run


@dataclass(frozen=True, eq=False)
class Job:
    """A program with its data, engine and seed. `omitted` variables are left out of the draws.

    `proposal` holds the options that give Metropolis the user's own proposal. It cannot be saved.
    """

    program: Program
    data: Data
    engine: str
    seed: int
    omitted: tuple[str, ...] = ()
    proposal: Mapping[str, Any] = field(default_factory=dict)

    @contextmanager
    def opened(self, monitor: Monitor, effects: tuple[str, ...] = ()) -> Iterator[Engine]:
        program = omitting(self.program, self.omitted) if self.omitted else self.program
        with (
            serial_algebra,
            open_engine(self.engine, non_centred(program, effects), self.data, self.seed, monitor) as engine,
        ):
            yield engine

    def sample(self, request: Request, monitor: Monitor) -> Result:
        kept = [name for name in self.program.outputs if name not in self.omitted]
        width = self.program.width(kept, self.program.constants(self.data.values))
        require_room_for_draws(request.chains, request.plan(0).draws, width)
        with self.opened(monitor) as engine:
            sampler = Sampler(engine, request, monitor)
            result = first_run(sampler)
            may_repair = request.survey and (request.draws is None or request.warmup is None)
            if may_repair and (rescaled := self._non_centred(request, monitor, result)):
                return self.tidied(rescaled)
            return self.tidied(_finished(sampler, result) if request.survey or request.target_ess else result)

    def _non_centred(self, request: Request, monitor: Monitor, centred: Result) -> Result | None:
        """Sample a funnel's effects in units of their scale. The posterior is the same, and the funnel gone."""
        funnels = [finding for finding in centred.diagnosis.findings if finding.kind == "funnel"]
        # Chains that never reach the neck show no funnel, but their energy still follows its scale.
        signs = funnels or [finding for finding in centred.diagnosis.findings if finding.kind == "energy"]
        scales = {str(finding.variable).partition("[")[0] for finding in signs}
        effects = tuple(dict.fromkeys(funnel.effect for funnel in centred.context.funnels if funnel.scale in scales))
        if not effects or (program := non_centred(self.program, effects)) is self.program:
            return None
        try:
            check_syntax(program)
            with self.opened(monitor, effects) as engine:
                sampler = Sampler(engine, request, monitor, centred.unused_chain)
                result = first_run(sampler)
                if result.smallest_ess < centred.smallest_ess:  # Strong data can make the centred form the better.
                    return None
                step = f"{signs[0].evidence} Sampled {', '.join(effects)} non-centred: the same posterior."
                evidence = Diagnosis(result.evidence.findings, (*result.evidence.notes, *funnels))
                return _finished(sampler, result.updated(repairs=(step,), evidence=evidence, non_centred=effects))
        except (ProgramError, InputError, UnsupportedError, ComputationError):
            return None  # The offset or multiplier does not fit the effect's type or size.

    def metropolis(self, options: Mapping[str, Any]) -> Result:
        from stanchion.samplers import sample_density

        allowed = inspect.signature(sample_density).parameters.keys() - {"density", "magnitudes", "starts"}
        for option in options.keys() - allowed:
            raise unknown_name("option", option, sorted(allowed))
        magnitudes = scales_of(self.program, self.data).magnitudes
        run = sample_density(
            open_density(self.program, self.data, self.seed), seed=self.seed, magnitudes=magnitudes, **options
        )
        return Result(run, context_of(self.program, self.data))

    def salvaged(self, run: Run) -> Result:
        """The chains that finished, of a run that failed. They have not been repaired or weighed."""
        evidence = "These are the chains that outlived a failure, and other modes may not have been sampled."
        finding = Finding("missed_modes", None, evidence, "Sample again for an answer.")
        return self.tidied(
            Result(run, context_of(self.program, self.data), evidence=Diagnosis((finding,)), unused_chain=2**20)
        )

    def runnable(self) -> "Job":
        """A fit made with CmdStan may be opened where there is only the embedded engine."""
        return replace(self, engine=choose_engine("auto")) if self.engine == "cmdstan" else self

    def extend(self, result: Result, draws: int, monitor: Monitor) -> Result:
        if "engine" not in result.run.settings:
            from stanchion.samplers import extend_density

            density = open_density(self.program, self.data, self.seed, monitor)
            later = extend_density(result.run, density, draws, **self.proposal)
            return replace(result, run=result.run.followed_by(later))
        with self.opened(monitor, result.non_centred) as engine:
            return Sampler(engine, Request(result.run.chains), monitor, result.unused_chain).extended(result, draws)

    def tidied(self, result: Result) -> Result:
        """Put the variables in the order of their declarations, without those omitted."""
        order = {name: position for position, name in enumerate(self.program.outputs) if name not in self.omitted}
        names = sorted((name for name in result.run.draws if owner(name) in order), key=lambda name: order[owner(name)])
        if names == list(result.run.draws):
            return result

        def tidy(run: Run) -> Run:
            warmup = {name: run.warmup_draws[name] for name in names if run.warmup_draws}
            parameters = tuple(name for name in names if name in run.parameters)
            return replace(
                run,
                draws={name: run.draws[name] for name in names},
                warmup_draws=warmup,
                parameters=parameters,
            )

        return replace(result, run=tidy(result.run), modes=[replace(mode, run=tidy(mode.run)) for mode in result.modes])


def _finished(sampler: Sampler, result: Result) -> Result:
    request = sampler.request
    if request.survey:
        result = Repair(sampler).applied_to(result)
    return reach_ess(sampler, result, request.target_ess) if request.target_ess else result
