"""The manifest of a saved fit, key by key.

Every key of the format is spelt out here, so that renaming something in the code cannot change a file. A key may
be added where earlier releases pass over it. Any other change needs a new format version and a migration.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stanchion.core.run import Run
from stanchion.core.settings import KernelSettings, MetropolisSettings, StanSettings
from stanchion.data.binding import Data, checked_values
from stanchion.data.factors import Factor
from stanchion.data.labels import Labels
from stanchion.data.problem import Problem
from stanchion.data.supplied import SuppliedData
from stanchion.diagnostics.findings import Finding
from stanchion.engines.protocol import NutsAdaptation
from stanchion.language.program import read_program
from stanchion.language.source import Source
from stanchion.nuts.history import History, Search
from stanchion.nuts.modes.laplace import Peak
from stanchion.nuts.modes.mode import Mode
from stanchion.nuts.posterior import Posterior
from stanchion.nuts.reparameterise.warp import Warp
from stanchion.nuts.reparameterise.warping import WarpedAdaptation
from stanchion.reporting.provenance import versions_of
from stanchion.samplers.adaptation import MetropolisTuning
from stanchion.samplers.driver import KernelAdaptation
from stanchion.samplers.gibbs import GibbsTuning
from stanchion.samplers.kernels import State
from stanchion.samplers.mixture import StudentMixture
from stanchion.samplers.proposal import FittedProposal
from stanchion.samplers.transforms import MarginalTransform, Shears

type Saved = dict[str, Any]


class Schema[Record]:
    """The plain keys of one kind of record: those that are named as its fields are, and `renamed` as key="field"."""

    def __init__(self, kind: Callable[..., Record], keys: str = "", **renamed: str) -> None:
        self.kind, self.fields = kind, {key: key for key in keys.split()} | renamed

    def write(self, record: Any) -> Saved:
        return {key: getattr(record, field) for key, field in self.fields.items()}

    def write_present(self, record: Any) -> Saved:
        """Without the fields that are None."""
        return {key: value for key, value in self.write(record).items() if value is not None}

    def read(self, saved: Saved, **others: Any) -> Record:
        """`others` are the fields that need more than copying."""
        return self.kind(**{field: saved[key] for key, field in self.fields.items() if key in saved} | others)


RUN = Schema(Run, "draws stats parameters warmup_draws warmup_stats unconstrained")
STAN_SETTINGS = Schema(
    StanSettings, "sampler seed warmup thin engine target_accept max_depth metric engine_version rejections recentred"
)
SETTINGS: Mapping[str, Schema[Any]] = {
    "nuts": STAN_SETTINGS,
    "simulation": STAN_SETTINGS,
    "gibbs": Schema(KernelSettings, "sampler seed warmup thin chains steps stopped"),
    "metropolis": Schema(
        MetropolisSettings, "sampler seed warmup thin chains steps stopped proposal tempering peaks evaluations"
    ),
}
NUTS_ADAPTATION = Schema(NutsAdaptation, "step_size inverse_metric position")
WARPED_ADAPTATION = Schema(WarpedAdaptation, "step_size inverse_metric position")
WARP = Schema(
    Warp, warp_centre="centre", warp_anchors="anchors", warp_shares="shares", warp_moved="moved",
    warp_shift="shift", warp_stretch="stretch",
)  # fmt: skip
STATE = Schema(State, "points", lp="log_densities")
GIBBS_TUNING = Schema(GibbsTuning, "fractional continuous_scales axes discrete_scales")
MIXTURE = Schema(StudentMixture, "weights means factors dofs")
MODE = Schema(Mode, "inside weight relative_error")
PEAK = Schema(Peak, "point log_density root misfit")
SEARCH = Schema(Search, "width starts optima finite_maximum complete")
FINDING = Schema(Finding, "kind variable evidence advice")
SOURCE = Schema(Source, "name text origins")
LABELS = Schema(Labels, "dims coords")
FACTOR = Schema(Factor, "dim labels coded sorted_here")


def write_posterior(posterior: Posterior) -> Saved:
    history, problem = posterior.history, posterior.problem
    return {
        "versions": versions_of(posterior),
        "calls": history.calls,
        "run": _write_run(posterior),
        "modes": [MODE.write(m) | {"run": _write_run(m.run), "peak": PEAK.write(m.peak)} for m in posterior.modes],
        "peak": PEAK.write(posterior.peak) if posterior.peak else None,
        "locations": history.locations,
        "search": SEARCH.write(history.search) if history.search else None,
        "plans": history.plans,
        "repairs": history.repairs,
        "evidence": {
            "findings": [*map(FINDING.write, history.findings)],
            "notes": [*map(FINDING.write, history.notes)],
        },
        "non_centred": problem.non_centred if problem else (),
        "unused_chain": history.unused_chain,
        "job": _write_problem(problem) if problem else None,
    }


def read_posterior(saved: Saved) -> Posterior:
    history = History(
        calls=tuple(map(tuple, saved["calls"])),
        search=SEARCH.read(saved["search"]) if saved["search"] else None,
        locations=saved["locations"],
        plans=tuple(saved.get("plans", ())),
        repairs=tuple(saved["repairs"]),
        findings=tuple(map(FINDING.read, saved["evidence"]["findings"])),
        notes=tuple(map(FINDING.read, saved["evidence"]["notes"])),
        unused_chain=saved["unused_chain"],
        versions=saved["versions"],
    )
    return Posterior.of(
        _read_run(saved["run"]),
        _read_problem(saved["job"], tuple(saved["non_centred"])) if saved["job"] else None,
        history=history,
        modes=[MODE.read(mode, run=_read_run(mode["run"]), peak=PEAK.read(mode["peak"])) for mode in saved["modes"]],
        peak=PEAK.read(saved["peak"]) if saved["peak"] else None,
    )


def _write_run(run: Run) -> Saved:
    settings = SETTINGS[run.settings.sampler].write_present(run.settings)
    return RUN.write(run) | {"settings": settings, "adaptation": _write_adaptation(run.adaptation)}


def _read_run(saved: Saved) -> Run:
    settings = SETTINGS[saved["settings"]["sampler"]].read(saved["settings"])
    adaptation = _read_adaptation(saved["adaptation"], settings.sampler) if saved["adaptation"] else None
    return RUN.read(saved, parameters=tuple(saved["parameters"]), settings=settings, adaptation=adaptation)


def _write_adaptation(adaptation: Any) -> Saved:
    match adaptation:
        case WarpedAdaptation():
            return WARPED_ADAPTATION.write_present(adaptation) | WARP.write(adaptation.warp)
        case NutsAdaptation():
            return NUTS_ADAPTATION.write_present(adaptation)
        case KernelAdaptation(tuning, state, segment):
            return _write_tuning(tuning) | STATE.write(state) | {"segment": np.array([segment])}
    return {}


def _read_adaptation(saved: Saved, sampler: str) -> Any:
    if sampler in ("metropolis", "gibbs"):
        tuning = GIBBS_TUNING.read(saved) if sampler == "gibbs" else _read_metropolis_tuning(saved)
        return KernelAdaptation(tuning, STATE.read(saved), int(saved["segment"][0]))
    return (
        WARPED_ADAPTATION.read(saved, warp=WARP.read(saved)) if "warp_centre" in saved else NUTS_ADAPTATION.read(saved)
    )


def _write_tuning(tuning: GibbsTuning | MetropolisTuning) -> Saved:
    if isinstance(tuning, GibbsTuning):
        return {key: array for key, array in GIBBS_TUNING.write(tuning).items() if array.size}
    shears, mixture, marginals = tuning.fitted
    saved = MIXTURE.write(mixture) | {"scale": tuning.scale, "mix": np.array(tuning.mix)}
    if shears.rows:
        saved["bends"] = np.array(shears.rows)
    if shears.axes is not None:
        saved["axes"] = shears.axes
    if marginals:
        saved["margins"] = marginals.table
    if tuning.rungs:
        saved["powers"], saved["rung_scales"] = tuning.rungs
    return saved


def _read_metropolis_tuning(saved: Saved) -> MetropolisTuning:
    rows = tuple(map(tuple, saved["bends"].tolist())) if "bends" in saved else ()
    marginals = MarginalTransform(saved["margins"]) if "margins" in saved else None
    fitted = FittedProposal(Shears(rows, saved.get("axes")), MIXTURE.read(saved), marginals)
    rungs = (saved["powers"], saved["rung_scales"]) if "powers" in saved else None
    return MetropolisTuning(fitted, saved["scale"], tuple(saved["mix"].tolist()), rungs)


def _write_problem(problem: Problem) -> Saved:
    return {
        "source": SOURCE.write(problem.program.source),
        "engine": problem.engine,
        "seed": problem.seed,
        "omitted": problem.omitted,
        "data": problem.data.values,
        "labels": LABELS.write(problem.data.labels),
        "factors": {size: FACTOR.write(factor) for size, factor in problem.data.factors.items()},
    }


def _read_problem(saved: Saved, non_centred: tuple[str, ...]) -> Problem:
    program = read_program(SOURCE.read(saved["source"], origins=tuple(map(tuple, saved["source"]["origins"]))))
    values = checked_values(program, SuppliedData(saved["data"]), allow_nan=True)
    data = Data(values, LABELS.read(saved["labels"]), {size: FACTOR.read(x) for size, x in saved["factors"].items()})
    return Problem(program, data, int(saved["seed"]), saved["engine"], tuple(saved["omitted"]), non_centred)
