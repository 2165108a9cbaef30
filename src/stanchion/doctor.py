"""Trying each engine on a posterior whose answer is known."""

import platform
from collections.abc import Callable

import stanchion
from stanchion.core.errors import StanchionError
from stanchion.engines.cmdstan.cache import cache_folder
from stanchion.engines.cmdstan.toolchain import REMEDY, find_toolchain
from stanchion.model import Model

DATA = {"successes": 9, "trials": 10, "prior_alpha": 2, "prior_beta": 2}
EXACT_MEAN = 11 / 14


def examine(say: Callable[[str], None]) -> bool:
    """Report on this installation, and return whether all that is installed works."""
    say(f"Stanchion {stanchion.__version__} on Python {platform.python_version()}, {platform.platform()}")
    say(f"Cache: {cache_folder()}")
    healthy = _works("embedded", say)
    try:
        if not (toolchain := find_toolchain()):
            say(f"cmdstan: not installed, so the embedded engine is used. {REMEDY}.")
            return healthy
        say(f"CmdStan: {toolchain.cmdstan}")
        toolchain.make(toolchain.build_environment())  # A cached build would hide a lost compiler.
    except StanchionError as error:
        say(f"cmdstan: BROKEN. {error}")
        return False
    return _works("cmdstan", say) and healthy


def _works(engine: str, say: Callable[[str], None]) -> bool:
    try:
        fit = Model.builtin("beta_binomial", engine).sample(DATA, seed=1)
    except StanchionError as error:
        say(f"{engine}: BROKEN. {error}")
        return False
    mean = fit.expect(lambda draws: draws["pi"])
    right = abs(mean.value - EXACT_MEAN) < 5 * mean.mcse
    found = f"{fit.settings['engine_version']}; mean {mean.value:.3f}, exactly {EXACT_MEAN:.3f}"
    say(f"{engine}: {'ok' if right else 'WRONG'} ({found})")
    return right
