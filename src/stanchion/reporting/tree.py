"""The ArviZ tree, built once for every sampler."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from stanchion.core.arrays import Array
from stanchion.data.labels import Labels
from stanchion.data.layout import variable_of
from stanchion.nuts.posterior import Posterior

SAMPLE_DIMS = ("chain", "draw")


def placements(posterior: Posterior) -> dict[str, tuple[str, str]]:
    """The group and name of each variable. ArviZ pairs a replicate with its data by giving both one name."""
    roles = posterior.roles
    places: dict[str, tuple[str, str]] = {}
    for name in posterior.draws:
        if name in roles.log_likelihoods:
            places[name] = ("log_likelihood", name)
        elif name in roles.replicates:
            place = ("posterior_predictive", _free(roles.replicates[name]))
            places[name] = (place[0], name) if place in places.values() else place
        else:
            exported = _free(name)
            while exported != name and (exported in posterior.draws or ("posterior", exported) in places.values()):
                exported += "_"
            places[name] = ("posterior", exported)
    return places


def _free(name: str) -> str:
    """A name that netCDF and ArviZ leave free."""
    return f"{name}_" if name in SAMPLE_DIMS else name.replace("/", "_")


def dataset(
    arrays: Mapping[str, tuple[str, Array]], labels: Labels, sampled: bool, pointwise: bool = False
) -> xr.Dataset:
    """Build a group from {name in the group: (name in the program, values)}. Unlabelled axes count from 1."""
    variables: dict[str, Any] = {}
    coords: dict[str, Array] = {}
    lead = SAMPLE_DIMS if sampled else ()
    for exported, (name, values) in arrays.items():
        if not values.size:
            continue
        shape = values.shape[len(lead) :]
        declared = list(labels.dims.get(name) or [None] * len(shape))
        along = labels.along(name, shape)
        if pointwise and not shape:  # ArviZ wants a dimension of observations, even for one.
            values, shape, declared, along = values[..., None], (1,), ["observation"], [None]
        dims: list[str] = []
        for axis, (dim, size, given) in enumerate(zip(declared, shape, along, strict=True)):
            dim = _free(dim or f"{exported}_dim_{axis}")
            while dim in dims or len(coords.get(dim, range(size))) != size:
                dim += "_bis"
            coords[dim] = np.arange(1, size + 1) if given is None else np.array(given)
            dims.append(dim)
        variables[exported] = ((*lead, *dims), values)
        coords |= {dim: np.arange(size) for dim, size in zip(lead, values.shape, strict=False)}
    # A size or a column of codes lends its name to a dimension, and cannot keep it as well.
    renamed = {
        f"{name}_code" if name in coords and x[0] else name: x
        for name, x in variables.items()
        if x[0] or name not in coords
    }
    return xr.Dataset(renamed, coords)


def to_tree(posterior: Posterior) -> xr.DataTree:
    labels, places = posterior.labels, placements(posterior)
    groups: dict[str, xr.Dataset] = {}
    phases = ("", posterior.draws, posterior.stats), ("warmup_", posterior.warmup_draws, posterior.warmup_stats)
    for prefix, draws, stats in phases:
        for group in dict.fromkeys(group for group, _ in places.values()):
            members = {places[name][1]: (name, x) for name, x in draws.items() if places[name][0] == group}
            groups[prefix + group] = dataset(members, labels, sampled=True, pointwise=group != "posterior")
        groups[f"{prefix}sample_stats"] = dataset({name: ("", x) for name, x in stats.items()}, labels, sampled=True)
    if posterior.problem:
        observed = {*posterior.problem.program.observed, *posterior.roles.replicates.values()}
        data = {_free(name): (name, values) for name, values in posterior.problem.data.arrays.items()}
        for group, is_observed in (("observed_data", True), ("constant_data", False)):
            members = {key: entry for key, entry in data.items() if (variable_of(entry[0]) in observed) == is_observed}
            groups[group] = dataset(members, labels, sampled=False, pointwise=is_observed)
    attributes: dict[str, Any] = {"inference_library": "stanchion", "sample_dims": list(SAMPLE_DIMS)}
    attributes |= {key: x for key, x in posterior.settings.as_dict().items() if type(x) in (int, float, str)}
    for name in ("posterior", "sample_stats"):
        groups.get(name, xr.Dataset()).attrs.update(attributes)
    return xr.DataTree.from_dict({name: group for name, group in groups.items() if group.data_vars})
