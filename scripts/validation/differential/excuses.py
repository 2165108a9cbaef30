"""The differences that have a known cause, each as narrowly as it can be stated."""

import re
from typing import Literal, NamedTuple

from differential.case import Case

type Kind = Literal[
    "crash",  # Of CmdStan.
    "rejects",  # Only stanli stops, or gives no number.
    "accepts",  # Only CmdStan does.
    "no number",  # CmdStan rejects the outputs or gives NaN, and stanli gives NaN or an infinity.
    "constant",  # The log densities differ by the same amount at every point.
    "value",
    "gradient",
    "no gradient",  # stanli's is NaN.
]


class Difference(NamedTuple):
    """`size` is relative, as a case's tolerance is."""

    kind: Kind
    detail: str
    size: float = 0


class Excuse(NamedTuple):
    """It covers the cases whose names start with `pattern`, in these kinds of difference, up to these sizes."""

    reason: str
    pattern: str
    limits: dict[Kind, float]


ANY = float("inf")
EXCUSES = (
    Excuse("CmdStan crashes, on an empty argument of an _rng or an integer division by zero", "", {"crash": ANY}),
    Excuse(
        "CmdStan 2.39 cuts some functions of an array of integers, such as exp({1, 2}), to integers",
        r"\w+\(data array\[,?\] int\)",
        {"value": ANY, "constant": ANY, "rejects": ANY},
    ),
    Excuse(
        "For an invalid argument, CmdStan rejects or gives NaN, and stanli gives NaN or an infinity",
        "",
        {"no number": ANY},
    ),
    Excuse(
        "stanli has a later Stan's normal tails, with more exact values and an approximate gradient",
        r"(std_)?normal_lc?cdf|normal\(.* T\[|basic_normal_censored|brms_truncated",
        {"gradient": 1e-4, "value": 1e-4},
    ),
    Excuse("CmdStan's normal_lccdf underflows far out in the tail", "brms_truncated", {"accepts": ANY}),
    Excuse(
        "In `~`, stanli keeps constants of some multivariate densities that CmdStan drops",
        r"~ ((inv_)?wishart|lkj_cov|multi_gp|multi_student_t)",
        {"constant": ANY},
    ),
    Excuse(
        "log_softmax of no elements is empty in stanli, and an error in CmdStan",
        r"log_softmax\(.*, empty",
        {"accepts": ANY},
    ),
    Excuse(
        "Where a value has saturated, stanli's gradient is NaN and CmdStan's is zero",
        r"(gumbel_cdf|\w*corr\w*_(constrain|jacobian))\(.*, (outside|edge)",
        {"no gradient": 1e-30},
    ),
    Excuse(
        "x[n:] with n past the end is empty in stanli, as x[n:size] is in both, and an error in CmdStan",
        r".*x\[.*low\d:[],].*, (backwards|too high)",
        {"accepts": ANY},
    ),
    Excuse(
        "In a branch, stanli constrains any vector to a matrix of size 0, where CmdStan wants an empty one",
        r"\w*co(rr|v)\w*_(constrain|jacobian)\(.*, edge 0 at 2",
        {"accepts": ANY},
    ),
    Excuse(
        "Past a logit of 20, the gradient of CmdStan's bernoulli_logit_glm is out by 4e-9 for each observation",
        "arm_earnings1",
        {"gradient": 1e-8},
    ),
    Excuse(
        "At a correlation of exactly -1, both take square roots of rounding errors, which may be negative",
        r"cholesky_factor_corr_constrain\(.*, edge -inf",
        {"rejects": ANY, "value": 1e-7},
    ),
    Excuse(
        "The engine stops at inputs of no dimensions to a Gaussian process, which would crash stanli",
        r"gp_\w+\((data )?array\[\] vector.*, empty",
        {"rejects": ANY},
    ),
    Excuse("The adjoint solver works to tolerances of 1e-9 a step", "ode_adjoint", {"gradient": 1e-7}),
    Excuse(
        "CmdStan reads past the end of a short argument in Fréchet and lognormal cdfs and multi_normal's _rngs",
        r"((frechet|lognormal)_l?c?cdf|multi_normal\w*_rng)\(.*, short",
        {"rejects": ANY},
    ),
)


def excuse_for(case: Case, difference: Difference) -> str:
    for reason, pattern, limits in EXCUSES:
        if difference.size <= limits.get(difference.kind, -1) and re.match(pattern, case.name):
            return reason
    return case.excuse
