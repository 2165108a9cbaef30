"""The Metropolis-Hastings chain for a target w and a proposal Q.

A move from i to j is proposed with Q[i, j] and accepted with min(1, w[j] Q[j, i] / (w[i] Q[i, j])), so
both flows between i and j equal the smaller of the two proposed flows. A rejected walker stays.
"""

import numpy as np
from scipy import sparse

from stanchion.core.arrays import Array
from stanchion.markov.matrices import Matrix, entry_rows, row_sums, with_entries


def metropolis_hastings(log_target: Array, proposal: Matrix) -> Matrix:
    proposed = sparse.csr_array(proposal)
    sources, targets = entry_rows(proposed), proposed.indices
    with np.errstate(all="ignore"):
        returning = np.exp(log_target[targets] - log_target[sources] + np.log(proposal[targets, sources]))
    # From a state that the target excludes, every move is accepted.
    accepted = np.where(np.isneginf(log_target[sources]), proposed.data, np.minimum(proposed.data, returning))
    # Summing the rejections, rather than taking 1 minus the rest, leaves an exact 0 where there are none.
    rejected = np.where(accepted > proposed.data * (1 - 1e-14), 0.0, proposed.data - accepted)
    stays = row_sums(with_entries(proposed, rejected))
    matrix = with_entries(proposed, accepted) + sparse.diags_array(stays)
    return matrix.toarray() if isinstance(proposal, np.ndarray) else matrix
