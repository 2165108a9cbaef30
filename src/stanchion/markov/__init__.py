"""Finite Markov chains, dense or sparse, with named states."""

from stanchion.markov.chain import FittedChain, MarkovChain
from stanchion.markov.detailed_balance import Balance
from stanchion.markov.estimation import compare_orders
from stanchion.markov.page_rank import pagerank
from stanchion.markov.policy_iteration import Policy, best_policy

__all__ = ["Balance", "FittedChain", "MarkovChain", "Policy", "best_policy", "compare_orders", "pagerank"]
