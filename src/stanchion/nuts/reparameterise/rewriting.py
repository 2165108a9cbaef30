"""A program rewritten in the coordinates of a warp."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from stanchion.data.binding import Data
from stanchion.language.printer import printed
from stanchion.language.program import DATA, MODEL, PARAMETERS, TRANSFORMED_DATA, TRANSFORMED_PARAMETERS, Program
from stanchion.language.queries import identifiers
from stanchion.language.rewriting import Edit, appended, declaration, edited, inserted, reads_target, without_bounds
from stanchion.language.tree import PLAIN_KINDS, Number, Type
from stanchion.nuts.reparameterise.warp import Warp

PREFIX = "stanchion_warp_"
LOG_JACOBIAN = f"{PREFIX}log_jacobian"


class Parameter(NamedTuple):
    """A parameter whose every element has a coordinate of its own, which is its logarithm if it is `positive`."""

    name: str
    coordinates: slice
    shape: tuple[int, ...]
    positive: bool
    movable: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def elementwise_parameters(program: Program, constants: Mapping[str, Any], dim: int) -> list[Parameter]:
    """The parameters that can take part in a warp. There are none unless all `dim` coordinates are accounted for."""
    if MODEL not in program.blocks or reads_target(program):
        return []
    needed = identifiers(*(program.types[name] for name in program.names(PARAMETERS)))
    found, start = [], 0
    for name in program.names(PARAMETERS):
        declared, statement = program.types[name], program.variables[name]
        shape: Any = program.shape(name, constants)
        if None in shape or declared.members or declared.is_complex:
            return []
        end = start + _free_size(declared, shape)
        bounds = declared.bounds
        positive = bounds in ({"lower": Number("0")}, {"lower": Number("0.0")})
        affine = bool(bounds) and bounds.keys() <= {"offset", "multiplier"}
        is_vector = declared.kind == "vector" and len(shape) == 1
        if declared.kind in PLAIN_KINDS and len(shape) <= 2 and (positive or not bounds or (affine and is_vector)):
            found.append(Parameter(name, slice(start, end), shape, positive, needed.isdisjoint(statement.assigned)))
        start = end
    return found if start == dim else []


def _free_size(declared: Type, shape: tuple[int, ...]) -> int:
    outer, inner = math.prod(shape[: declared.array_rank]), shape[declared.array_rank :]
    match declared.kind:
        case "simplex" | "sum_to_zero_vector":
            return outer * (inner[0] - 1)
        case "corr_matrix" | "cholesky_factor_corr":
            return outer * math.comb(inner[0], 2)
        case "cov_matrix" | "cholesky_factor_cov":
            return outer * (math.prod(inner) - math.comb(inner[-1], 2))
    return outer * math.prod(inner)


def can_anchor(program: Program, parameter: Parameter) -> bool:
    return len(parameter.shape) <= 1 and (parameter.positive or not program.types[parameter.name].bounds)


def warped(program: Program, data: Data, warp: Warp) -> tuple[Program, Data]:
    """The program in the sampler's coordinates, where the effects are transformed parameters."""
    parameters = elementwise_parameters(program, program.constants(data.values), len(warp.centre))
    effects = [parameter for parameter in parameters if warp.moved[parameter.coordinates].any()]
    by_anchor = {"centre": warp.centre[warp.anchors], "share": warp.shares, "total": warp.stretch.sum(axis=0)}
    values = {PREFIX + name: numbers for name, numbers in by_anchor.items()}
    departures = [_departure(parameters, warp, number) for number in range(len(warp.anchors))]
    steps = [
        f"vector[{len(departures)}] {PREFIX}d = [{', '.join(departures)}]';",
        f"{LOG_JACOBIAN} = dot_product({PREFIX}total, {PREFIX}d);",
    ]
    terms = [LOG_JACOBIAN]
    for effect in effects:
        rows = effect.coordinates
        shifted, stretched = (np.flatnonzero(part[rows].any(axis=0)) for part in (warp.shift, warp.stretch))
        values[f"{PREFIX}shift_{effect.name}"] = np.column_stack([warp.centre[rows], warp.shift[rows][:, shifted]])
        if stretched.size:
            values[f"{PREFIX}stretch_{effect.name}"] = warp.stretch[rows][:, stretched]
        steps += _restoring(program, effect, shifted.tolist(), stretched.tolist())
        if effect.positive:
            terms.append(f"sum({PREFIX}w_{effect.name})")
    steps.append(f"{PREFIX}added = {' + '.join(terms)};")
    declarations = " ".join(declaration(without_bounds(program.types[e.name]), e.name) for e in effects)
    given = " ".join(f"{('vector', 'matrix')[x.ndim - 1]}{list(x.shape)} {name};" for name, x in values.items())
    edits = [
        _opening(program, DATA, given, before=(TRANSFORMED_DATA, PARAMETERS)),
        *_freeing(program, effects),
        _opening(
            program,
            TRANSFORMED_PARAMETERS,
            f"{declarations} real {LOG_JACOBIAN}; real {PREFIX}added; {{ {' '.join(steps)} }}",
            before=(MODEL,),
        ),
        appended(program.blocks[MODEL], f" target += {PREFIX}added; "),
    ]
    return edited(program, edits), Data({**data.values, **values})


def _departure(parameters: Iterable[Parameter], warp: Warp, number: int) -> str:
    coordinate = warp.anchors[number]
    anchor = next(p for p in parameters if p.coordinates.start <= coordinate < p.coordinates.stop)
    value = f"{anchor.name}[{coordinate - anchor.coordinates.start + 1}]" if anchor.shape else anchor.name
    centre, share = (f"{PREFIX}{name}[{number + 1}]" for name in ("centre", "share"))
    if anchor.positive:
        return f"log(1 - {share} + {share} * square(exp(-{centre}) * {value})) / (2 * {share})"
    return f"{value} - {centre}"


def _restoring(program: Program, effect: Parameter, shifted: list[int], stretched: list[int]) -> list[str]:
    """Statements that compute an effect from its free counterpart, by way of a flat vector."""
    name, declared, flat = effect.name, program.types[effect.name], f"{PREFIX}w_{effect.name}"
    shifts, stretches = ([f"{PREFIX}d[{number + 1}]" for number in numbers] for numbers in (shifted, stretched))
    middle = f"{PREFIX}shift_{name} * [{', '.join(['1', *shifts])}]'"
    free = f"{PREFIX}u_{name}"
    # The free counterpart keeps any multiplier, and so its Jacobian.
    multiplier, offset = (declared.bounds.get(bound) for bound in ("multiplier", "offset"))
    total = f"fma({printed(multiplier)}, {middle}, {free})" if multiplier else f"({middle} + {free})"
    factor = f" .* exp({PREFIX}stretch_{name} * [{', '.join(stretches)}]')" if stretches else ""
    value = f"exp({flat})" if effect.positive else flat
    as_kind = {"real": "to_array_1d", "vector": "", "row_vector": "to_row_vector"}
    if declared.kind == "matrix":
        assignment = f"{name} = to_matrix({value}, {effect.shape[0]}, {effect.shape[1]});"
    elif len(effect.shape) == 1:
        assignment = f"{name} = {as_kind[declared.kind]}({value});"
    else:
        rows, length, row = *effect.shape, f"{PREFIX}row"
        part = value.replace(flat, f"segment({flat}, ({row} - 1) * {length} + 1, {length})")
        assignment = f"for ({row} in 1:{rows}) {name}[{row}] = {as_kind[declared.kind]}({part});"
    moved = f"{total}{factor} + ({printed(offset)})" if offset else f"{total}{factor}"
    return [f"vector[{effect.size}] {flat} = {moved};", assignment]


def _freeing(program: Program, effects: list[Parameter]) -> Iterable[Edit]:
    """Declare a free vector in the place of each effect. One statement may declare other parameters too."""
    sizes = {effect.name: effect.size for effect in effects}
    for statement in dict.fromkeys(program.variables[name] for name in sizes):
        names = statement.declared
        declared = program.types[names[0]]
        multiplier = declared.bounds.get("multiplier")
        free = f"vector<multiplier={printed(multiplier)}>" if multiplier else "vector"
        parts = [f"{free}[{sizes[n]}] {PREFIX}u_{n};" if n in sizes else declaration(declared, n) for n in names]
        yield statement.node.span, " ".join(parts)


def _opening(program: Program, block: str, text: str, before: tuple[str, ...]) -> Edit:
    """Put text at the start of a block, which is made if there is none."""
    if block in program.blocks:
        return inserted(program.blocks[block].body.span[0] + 1, f" {text} ")
    following = next(program.blocks[name] for name in before if name in program.blocks)
    return inserted(following.span[0], f"{block} {{ {text} }} ")
