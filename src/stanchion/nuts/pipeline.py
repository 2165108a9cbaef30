"""The whole of a fit by NUTS. docs/architecture.md follows it file by file."""

from functools import partial

from stanchion.core.limits import require_room_for_draws
from stanchion.core.monitor import Monitor
from stanchion.core.run import Run
from stanchion.core.streams import FIRST_CHAIN_AFTER_FAILURE
from stanchion.data.problem import Problem
from stanchion.diagnostics.findings import Finding
from stanchion.engines.protocol import Engine
from stanchion.engines.selection import on_engine
from stanchion.nuts.diagnosis import diagnose
from stanchion.nuts.history import History
from stanchion.nuts.modes.survey import CUT_SHORT, Survey, find_modes
from stanchion.nuts.modes.weights import weigh
from stanchion.nuts.posterior import Posterior
from stanchion.nuts.repair import Repair
from stanchion.nuts.request import Request
from stanchion.nuts.runner import Runner
from stanchion.nuts.warmup.plans import warm_up


def sample(problem: Problem, request: Request, monitor: Monitor) -> Posterior:
    width = problem.program.width(problem.outputs, problem.constants)
    require_room_for_draws(request.chains, request.plan().draws, width)
    posterior, repairs = on_engine(problem.as_sampled(), monitor, partial(_fitted, problem, request, monitor))
    posterior.history.repairs = repairs + posterior.history.repairs
    return posterior.as_declared()


def _fitted(problem: Problem, request: Request, monitor: Monitor, engine: Engine) -> Posterior:
    runner = Runner(problem, engine, monitor, History())
    survey = find_modes(runner, request)
    plans = warm_up(runner, survey, request)
    posterior = weigh(runner, runner.run(plans), survey)
    repair = Repair(runner, request)
    while remedy := repair.choose_remedy(posterior, diagnose(posterior)):
        posterior = repair.apply(remedy, posterior)
    if isinstance(survey, Survey) and not survey.complete and CUT_SHORT not in posterior.history.notes:
        posterior.history.notes += (CUT_SHORT,)  # A remedy began a new history, which still follows from this survey.
    return posterior


def salvaged(problem: Problem, run: Run) -> Posterior:
    """The chains that finished, of a run that failed. They have not been repaired or weighed."""
    evidence = "These are the chains that outlived a failure, and other modes may not have been sampled."
    finding = Finding("missed_modes", None, evidence, "Sample again for an answer.")
    history = History(findings=(finding,), unused_chain=FIRST_CHAIN_AFTER_FAILURE)
    return Posterior.of(run, problem, history=history).as_declared()
