"""What a gradient costs. It is guessed from sizes and never timed, so that a seed fixes the draws."""

import math

from stanchion.data.binding import Data
from stanchion.language.loops import longest_loop
from stanchion.language.program import Program

SOLVERS = ("ode_", "dae", "integrate_", "algebra_solver", "solve_")
SOLVER_COST = 33.0
# These take a logarithm for each observation, which doubles the cost of a regression.
TRANSCENDENTAL = ("bernoulli", "binomial", "categorical", "ordered_logistic", "poisson", "neg_binomial", "student_t")


def gradient_cost(program: Program, data: Data) -> float:
    """A rough guess, in microseconds."""
    # A table of counts has an observation in each cell, and one of predictors in each row.
    rows = max((x.size if x.dtype.kind == "i" else len(x) for x in data.arrays.values() if x.ndim), default=0)
    iterations = longest_loop(program, program.constants(data.values)).iterations
    cost = 1 + 0.003 * math.sqrt(rows * data.size) + 0.05 * iterations
    words = {word for statement in program.statements for word in statement.words}
    if any(word.startswith(TRANSCENDENTAL) for word in words):
        cost *= 2
    if any(word.startswith(SOLVERS) for word in words):
        cost += SOLVER_COST
    return cost
