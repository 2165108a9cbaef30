"""Which generated quantities are pointwise log likelihoods or replicated data, going by their names."""

import re
from functools import lru_cache
from typing import NamedTuple

from stanchion.language.program import DATA, GENERATED, TRANSFORMED_PARAMETERS, Program

LOG_LIKELIHOOD = re.compile(r"log_?lik(elihood)?(_\w+)?|\w+_log_?lik")
REPLICATE = re.compile(r"(\w+?)_?(?:rep|replicate|pred|tilde|sim|ppc)")


class Roles(NamedTuple):
    """`replicates` maps each replicate to the observed data that it mirrors."""

    log_likelihoods: list[str]
    replicates: dict[str, str]

    @property
    def pointwise(self) -> list[str]:
        return [*self.log_likelihoods, *self.replicates]


@lru_cache(maxsize=64)
def roles_of(program: Program) -> Roles:
    likelihoods = [name for name in program.names(TRANSFORMED_PARAMETERS, GENERATED) if LOG_LIKELIHOOD.fullmatch(name)]
    replicates = {}
    for name in program.names(GENERATED):
        if not (found := REPLICATE.fullmatch(name)):
            continue
        alike = [observed for observed in program.observed if program.sizes[observed] == program.sizes[name]]
        if found[1] in program.names(DATA):
            replicates[name] = found[1]
        elif name.endswith("rep") and len(alike) == 1:  # The customary y_rep, whatever the data are called.
            replicates[name] = alike[0]
    return Roles(likelihoods, replicates)
