"""Stan's built-in functions, as stanc lists them."""

import re
import subprocess
from functools import cache
from typing import NamedTuple

from stanchion.engines.cmdstan.toolchain import require_toolchain

# stanc lists no function that takes any number of arguments.
VARIADIC = """
    dae dae_tol laplace_latent_bernoulli_logit_rng laplace_latent_neg_binomial_2_log_rng laplace_latent_poisson_log_rng
    laplace_latent_rng laplace_latent_tol_bernoulli_logit_rng laplace_latent_tol_neg_binomial_2_log_rng
    laplace_latent_tol_poisson_log_rng laplace_latent_tol_rng laplace_marginal laplace_marginal_bernoulli_logit_lpmf
    laplace_marginal_neg_binomial_2_log_lpmf laplace_marginal_poisson_log_lpmf laplace_marginal_tol
    laplace_marginal_tol_bernoulli_logit_lpmf laplace_marginal_tol_neg_binomial_2_log_lpmf
    laplace_marginal_tol_poisson_log_lpmf ode_adams ode_adams_tol ode_adjoint_tol_ctl ode_bdf ode_bdf_tol ode_ckrk
    ode_ckrk_tol ode_rk45 ode_rk45_tol reduce_sum reduce_sum_static solve_newton solve_newton_tol solve_powell
    solve_powell_tol
"""


class Kind(NamedTuple):
    """A type without its sizes."""

    element: str
    array_rank: int = 0

    def __str__(self) -> str:
        return f"array[{',' * (self.array_rank - 1)}] {self.element}" if self.array_rank else self.element

    @property
    def word(self) -> str:
        return self.element + "s" * self.array_rank

    @property
    def is_scalar(self) -> bool:
        return not self.array_rank and self.element in ("int", "real")

    @property
    def inner(self) -> "Kind":
        return Kind(self.element, self.array_rank - 1)


class Signature(NamedTuple):
    function: str
    arguments: tuple[Kind, ...]
    result: Kind


@cache
def _listing() -> list[str]:
    command = [require_toolchain().cmdstan / "bin" / "stanc", "--dump-stan-math-signatures"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def function_names() -> set[str]:
    return {line.partition("(")[0] for line in _listing()} | set(VARIADIC.split())


@cache
def signatures() -> dict[str, list[Signature]]:
    """Those without functions, tuples, complex numbers or arrays of more than two dimensions."""
    found: dict[str, list[Signature]] = {}
    for line in sorted(_listing()):
        function, _, rest = line.partition("(")
        if "(" not in rest and "complex" not in rest and ",," not in rest:
            written = re.findall(r"(?:array(\[,?\]) )?(\w+)", rest.replace("data ", ""))
            *arguments, result = (Kind(element, max(0, len(brackets) - 1)) for brackets, element in written)
            found.setdefault(function, []).append(Signature(function, tuple(arguments), result))
    return found
