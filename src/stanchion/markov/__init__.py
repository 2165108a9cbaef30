"""Finite Markov chains, dense or sparse, with named states."""

from stanchion.markov.balance import Balance
from stanchion.markov.chain import MarkovChain
from stanchion.markov.decisions import Policy, best_policy
from stanchion.markov.estimation import FittedChain, compare_orders
from stanchion.markov.ranking import pagerank

__all__ = ["Balance", "FittedChain", "MarkovChain", "Policy", "best_policy", "compare_orders", "pagerank"]
