"""What a program and its data tell the diagnosis."""

from stanchion.data.problem import Problem
from stanchion.diagnostics.diagnosis import Hints
from stanchion.diagnostics.findings import Finding
from stanchion.diagnostics.hamiltonian import Funnel
from stanchion.language.hierarchy import (
    Hierarchy,
    centred_hierarchies,
    non_centring_advice,
    prior_scales,
    scale_element,
)
from stanchion.language.messages import missing_bounds, unused_parameters
from stanchion.language.program import GENERATED, Program
from stanchion.language.roles import roles_of
from stanchion.nuts.modes.starts import reach_of

UNTIED_KINDS = ("real", "vector", "row_vector", "matrix")


def hints_of(problem: Problem) -> Hints:
    program, place = problem.program, problem.program.source.place
    return Hints(
        namer=problem.data.labels.element_names,
        pointwise=roles_of(program).pointwise,
        tied=[name for name in program.variables if program.types[name].kind not in UNTIED_KINDS],
        funnels=[
            _funnel(program, hierarchy, scale)
            for hierarchy in centred_hierarchies(program)
            for scale in hierarchy.scales
        ],
        prior_scales=prior_scales(program, problem.constants),
        magnitude=reach_of(problem).width,
        divergence_hint=" ".join(missing_bounds(program)[:1]),
        generated=program.names(GENERATED),
        known=[
            Finding(
                "improper",
                name,
                f"The posterior may be improper: {name} ({place(program.variables[name].line)}) has no "
                "prior, and no data bear on it.",
                f"Give {name} a prior, or remove it.",
            )
            for name in unused_parameters(program, problem.constants)
        ],
    )


def _funnel(program: Program, hierarchy: Hierarchy, scale: str) -> Funnel:
    place = program.source.place(hierarchy.statement.line)
    funnel = Funnel(scale, hierarchy.effect, place, non_centring_advice(program, hierarchy))
    index = scale_element(hierarchy, scale)
    return funnel if index is None else funnel._replace(elements=slice(index - 1, index))
