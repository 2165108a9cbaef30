"""What can be done about a posterior that fails its diagnosis. No remedy merely tries another seed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stanchion.core.errors import ComputationError, InputError, ProgramError, UnsupportedError
from stanchion.core.run import Run
from stanchion.core.settings import StanSettings
from stanchion.data.problem import Problem
from stanchion.diagnostics.findings import Finding
from stanchion.engines.protocol import Plan
from stanchion.engines.selection import open_density
from stanchion.language.hierarchy import non_centred
from stanchion.nuts.continuation import last_values, lengthened, unconstrained_draws
from stanchion.nuts.diagnosis import diagnose
from stanchion.nuts.history import History
from stanchion.nuts.modes.groups import separate_groups
from stanchion.nuts.modes.laplace import with_mass
from stanchion.nuts.modes.survey import find_modes
from stanchion.nuts.modes.weights import weigh
from stanchion.nuts.posterior import Posterior
from stanchion.nuts.proofs import NonCentringProof, omission_difference, silencing_difference
from stanchion.nuts.request import Request
from stanchion.nuts.runner import ModePlan, Runner
from stanchion.nuts.warmup.pilots import Pilots
from stanchion.nuts.warmup.plans import LARGEST_DENSE_ADAPTATION, SETTLING, plans_at, warm_up

type Remedy = AsWritten | Reparameterise | Regroup | Rerun | Lengthen


def _restarted(runner: Runner, problem: Problem, history: History) -> Runner:
    return Runner(problem, runner.engine.variant(problem.as_sampled()), runner.monitor, history)


def _first_posterior(runner: Runner, request: Request) -> Posterior:
    survey = find_modes(runner, request)
    return weigh(runner, runner.run(warm_up(runner, survey, request)), survey)


@dataclass(frozen=True)
class AsWritten:
    """Start again without the rewrites that failed their check. Each field says what differed, if anything."""

    omission: str | None
    silencing: str | None

    @classmethod
    def if_needed(cls, runner: Runner, posterior: Posterior, request: Request) -> "AsWritten | None":
        omission = omission_difference(runner, posterior)
        silencing = silencing_difference(runner, posterior) if request.survey else None
        return cls(omission, silencing) if omission or silencing else None

    def apply(self, runner: Runner, posterior: Posterior, request: Request) -> tuple[Runner, Posterior]:
        runner = _restarted(runner, replace(runner.problem, computes_omitted=bool(self.omission)), History())
        if self.omission:
            runner.history.repairs += (
                f"The program differs without the omitted variables: {self.omission}. "
                "Sampled it again as written, and dropped them afterwards.",
            )
        if self.silencing:
            runner.density, runner.why_no_density = None, "the program differs without its print statements"
            runner.history.repairs += (
                f"The program differs without its print statements: {self.silencing}. Sampled again, with no survey.",
            )
        return runner, _first_posterior(runner, request)


@dataclass(frozen=True)
class Reparameterise:
    """Sample a funnel's effects in units of their scale. The posterior is the same, and the funnel gone."""

    effects: tuple[str, ...]
    signs: tuple[Finding, ...]

    def apply(self, runner: Runner, centred: Posterior, request: Request) -> tuple[Runner, Posterior] | None:
        """A new runner with its posterior, or None if that is unproved or no better, as strong data can make it."""
        rewritten = non_centred(runner.problem.program, self.effects)
        effects = tuple(effect for effect in self.effects if "multiplier" in rewritten.types[effect].bounds)
        if not effects or not (own := runner.density):
            return None
        problem = replace(runner.problem, non_centred=effects)
        history = History(unused_chain=centred.history.unused_chain)
        try:
            proof = NonCentringProof(problem, runner.monitor)
            if runner.engine.build_seconds and own.in_process:  # A rewrite that fails should not cost a build.
                unbuilt = open_density(problem.as_sampled(), runner.monitor, fast_math=True)
                if proof.difference(own, unbuilt, centred):
                    return None
            runner = _restarted(runner, problem, history)
            if not runner.density or proof.difference(own, runner.density, centred):
                return None
            posterior = _first_posterior(runner, request)
            # These draws reach into the neck, where the first could not go.
            if posterior.smallest_ess < centred.smallest_ess or proof.difference(own, runner.density, posterior):
                return None
        except (ProgramError, InputError, UnsupportedError, ComputationError):
            return None  # The offset or multiplier does not fit the effect's type or size.
        history.repairs += (f"{self.signs[0].evidence} Sampled {', '.join(effects)} non-centred: the same posterior.",)
        history.notes += tuple(sign for sign in self.signs if sign.kind == "funnel")
        return runner, posterior


class Regroup:
    """Chains that stay apart are in modes that the survey missed: weigh those, or drop the negligible."""

    def apply(self, runner: Runner, posterior: Posterior, request: Request) -> Posterior:
        assert runner.density
        points = unconstrained_draws(runner, posterior, 200)
        groups = separate_groups(points, runner.density.log_density(np.concatenate(points)).reshape(points.shape[:2]))
        if len(groups) < 2 or "trend" in diagnose(posterior).kinds:
            return posterior
        kept = with_mass(groups)
        if len(kept) == 1 and request.inits is not None:
            return posterior
        later = weigh(runner, runner.run(plans_at(Pilots(runner, request), kept)))
        if not later.modes:
            later.peak = posterior.peak  # The survey's, like `history.locations`.
        later.history.repairs += (
            f"The chains stayed in {len(groups)} separate regions, of which {len(kept)} may hold mass: sampled afresh.",
        )
        return later


@dataclass(frozen=True)
class Rerun:
    """Sample again after a longer warm-up and, if the run was `rough`, in smaller steps and for longer.

    If `pooled`, the last run serves as that warm-up. Otherwise Stan adapts.
    """

    plan: Plan
    cause: Finding
    rough: bool
    pooled: bool

    def apply(self, runner: Runner, posterior: Posterior, request: Request) -> Posterior:
        parts = [mode.restricted for mode in posterior.modes] or posterior.runs
        plans = [
            replace(self._pooled_plan(runner, run, request) if self.pooled else self._stan_plan(runner, run), peak=peak)
            for run, peak in zip(parts, posterior.peaks, strict=True)
        ]
        later = weigh(runner, runner.run(plans))
        later.history.findings += tuple(self._unanswered(posterior, later))
        how = "the last run as warm-up" if self.pooled else f"Stan's adaptation for {self.plan.warmup:,} iterations"
        later.history.repairs += (
            f"{self.cause.evidence} Sampled {self.plan.draws:,} draws again, with {how} "
            f"and target acceptance {self.plan.target_accept:g}.",
        )
        return later

    def _pooled_plan(self, runner: Runner, run: Run, request: Request) -> ModePlan:
        assert isinstance(run.settings, StanSettings)
        points = unconstrained_draws(runner, replace(run, unconstrained=None), 250)  # Not cut to the mode's region.
        tuning = Pilots(runner, request).from_draws(points, self.plan.target_accept, run.settings.metric == "dense")
        return ModePlan(tuning.plan(replace(self.plan, warmup=SETTLING, adapt=False, inits=None)))

    def _stan_plan(self, runner: Runner, run: Run) -> ModePlan:
        """Slow mixing without divergences suggests correlations, which a dense metric removes."""
        plan, dim = self.plan, run.adaptation.inverse_metric.shape[1]
        if not self.rough and dim <= LARGEST_DENSE_ADAPTATION:
            plan = replace(plan, inverse_metric=np.broadcast_to(np.eye(dim), (run.chains, dim, dim)))
        return ModePlan(replace(plan, inits=plan.inits or last_values(runner, run)))

    def _unanswered(self, earlier: Posterior, later: Posterior) -> Iterator[Finding]:
        """What a discarded run showed that its replacement does not clear."""
        diverged = any(run.stats["diverging"].any() for run in later.runs)
        if not (self.rough and (later.length > earlier.length or not diverged)):
            for finding in diagnose(earlier).findings:
                if finding.kind == "divergences" and finding not in earlier.history.findings:
                    yield replace(finding, evidence=f"In a discarded run, {finding.evidence}")
        # A rerun can look healthier only because it never found where the earlier chains were held.
        if (earlier.stats["lp"] > later.stats["lp"].max() + 1).mean() > 0.02:
            evidence = "Chains of a discarded run spent long where the density is higher than at any later draw."
            yield Finding("missed_modes", None, evidence, "There may be a narrow mode or neck. Reparameterise.")


@dataclass(frozen=True)
class Lengthen:
    """Continue the chains for so many `draws`. `description` is listed among the repairs."""

    draws: int
    description: str

    def apply(self, runner: Runner, posterior: Posterior, request: Request) -> Posterior:
        later = lengthened(runner, posterior, self.draws)
        later.history.repairs += (self.description,)
        return later
