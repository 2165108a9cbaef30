"""What a program and its data tell the diagnosis."""

from stanchion.diagnostics.diagnosis import Context
from stanchion.diagnostics.findings import Finding
from stanchion.diagnostics.hamiltonian import Funnel
from stanchion.inference.starts import scales_of
from stanchion.program.data import Data
from stanchion.program.hierarchy import Hierarchy, centred_hierarchies, non_centred_declaration, prior_scales
from stanchion.program.messages import missing_bounds, unused_parameters
from stanchion.program.program import Program
from stanchion.program.roles import roles_of
from stanchion.program.syntax import spelled

UNTIED_KINDS = ("real", "vector", "row_vector", "matrix")


def context_of(program: Program, data: Data) -> Context:
    place = program.source.place
    return Context(
        namer=data.labels.element_names,
        pointwise=roles_of(program).pointwise,
        tied=[name for name, variable in program.variables.items() if variable.type.kind not in UNTIED_KINDS],
        funnels=[
            _funnel(program, hierarchy, scale)
            for hierarchy in centred_hierarchies(program)
            for scale in hierarchy.scales
        ],
        prior_scales=prior_scales(program, program.constants(data.values)),
        magnitude=scales_of(program, data).width,
        divergence_hint=" ".join(missing_bounds(program)[:1]),
        known=[
            Finding(
                "improper",
                name,
                f"The posterior may be improper: {name} ({place(program.variables[name].statement.line)}) has no "
                "prior, and no data bear on it.",
                f"Give {name} a prior, or remove it.",
            )
            for name in unused_parameters(program, program.constants(data.values))
        ],
    )


def _funnel(program: Program, hierarchy: Hierarchy, scale: str) -> Funnel:
    place = program.source.place(hierarchy.statement.line)
    funnel = Funnel(scale, hierarchy.effect, place, _non_centring(program, hierarchy))
    match hierarchy.scale:
        case (name, "[", index, "]") if name == scale and index.isdigit():
            return funnel._replace(elements=slice(int(index) - 1, int(index)))
    return funnel


def _non_centring(program: Program, hierarchy: Hierarchy) -> str:
    if declaration := non_centred_declaration(program, hierarchy):
        return f"The non-centred spelling is to declare, after {hierarchy.scales[-1]}: `{declaration}`"
    effect, location, scale = hierarchy.effect, spelled(hierarchy.location), spelled(hierarchy.scale)
    return (
        f"The non-centred spelling is a parameter `{effect}_raw` with location 0 and scale 1, and the "
        f"transformed parameter `{effect} = {location} + ({scale}) * {effect}_raw`."
    )
