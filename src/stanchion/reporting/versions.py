"""The software that made a fit."""

import platform
from collections.abc import Mapping
from functools import cache

from stanchion.nuts.posterior import Posterior

LIBRARIES = ("stanchion", "stanli", "cmdstanpy", "numpy", "scipy", "pandas", "xarray", "arviz")


def versions_of(posterior: Posterior) -> Mapping[str, str]:
    return posterior.history.versions or _installed_versions()


@cache
def _installed_versions() -> dict[str, str]:
    from importlib.metadata import version

    return {"python": platform.python_version(), "platform": platform.platform()} | {n: version(n) for n in LIBRARIES}
