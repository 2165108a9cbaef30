"""A seeded part of the study of the embedded engine against CmdStan. All its cases fit in one build."""

import random

import pytest
from differential import Case, Outcome, calls, compare, control_flow, expressions, listed_functions, long_loops, report
from differential.excuses import Difference, excuse_for
from differential.signatures import function_names

from stanchion.engines.embedded.lowering import functions, lowered
from stanchion.engines.embedded.lowering.shown import LACKED, SHOWN_RIGHT

SEED, SAMPLED_CALLS, PROGRAMS, LOOPS = 2, 12, 30, 5
DATA = {"one": ("vector[1]", [0.4]), "none": ("vector[0]", [])}
# stanli gets each of these wrong as it is written.
FAULTS = [
    Case("faults", name, **blocks)
    for name, blocks in {
        "early return": {
            "functions": "void add@_lp(real x) { if (x > 0) return; target += x; }",
            "model": "add@_lp(a);",
        },
        "truncation": {"model": "u ~ logistic(a, 1) T[-2, ];"},
        "first element": {"transformed_data": "real x@ = student_t_lccdf(du | 3, dv, 2);"},
        "length scales": {"model": "target += sum(gp_exponential_cov({u, v}, exp(a), {0.5, 1, 2}));"},
        "means": {"generated": "array[2] vector[3] x@ = multi_normal_rng({u, v}, dM * dM');"},
        "broadcast": {"data": DATA, "model": "u ~ normal(one, 1);"},
        "no terms": {"data": DATA, "model": "target += a + poisson_lpmf(N | none + b);"},
        "resized": {"transformed_data": "real x@; { vector[2] y = du; x@ = sum(y); }"},
        "multiplier": {"model": "target += offset_multiplier_constrain(a, b, c);"},
        "division": {"transformed_data": "matrix[3, 3] x@ = da / dM;"},
    }.items()
]
# It gets this wrong only without stanc's optimiser.
OVERLAP = Case("faults", "overlap", model="vector[3] x = u; if (c > -9) x[2:] = x[:2]; target += du' * x;")


@pytest.fixture(scope="module")
def outcomes():
    """Each sampled call comes with its twins in the other places."""
    catalogue = [*calls.cases(), *expressions.cases()]
    sample = random.Random(SEED).sample([case for case in catalogue if not case.twin], SAMPLED_CALLS)
    chosen = {id(case) for case in sample}
    cases = [case for case in catalogue if id(case.for_cmdstan) in chosen]
    return compare([*FAULTS, OVERLAP, *cases, *control_flow.cases(SEED, PROGRAMS), *long_loops.cases(SEED, LOOPS)])


def test_the_engines_agree(outcomes):
    assert report(outcomes)
    assert sum(verdict == "agree" for _, verdict, _ in outcomes) > len(outcomes) / 2
    assert not [case.name for case, verdict, _ in outcomes if case.family == "faults" and verdict == "refused"]


def test_without_the_rewrites_every_fault_shows(outcomes):
    control = compare(FAULTS, lowering=False)
    assert not report(control)
    assert [case.name for case, verdict, _ in control if verdict not in ("differ", "refused")] == []
    assert not [detail for _, _, detail in control if "Error(" in detail]  # The study's own faults differ too.


def test_without_its_mend_an_overlap_shows(outcomes, monkeypatch):
    monkeypatch.setattr(functions._Mender, "_may_overlap", lambda *_: False)
    lowered.cache_clear()
    assert [verdict for _, verdict, _ in compare([OVERLAP])] == ["differ"]


def test_the_lists_of_functions_name_stans_own_and_fit_the_sample(outcomes):
    assert function_names() >= SHOWN_RIGHT | LACKED and not SHOWN_RIGHT & LACKED
    assert listed_functions(outcomes)[0] <= SHOWN_RIGHT


def test_one_difference_keeps_a_function_off_both_lists():
    verdicts = {"exp": ["agree", "refused"], "log": ["agree", "differ"], "trace": ["refused", "rejected"]}
    found = [Outcome(Case("", "", subject=name), verdict) for name in verdicts for verdict in verdicts[name]]
    assert listed_functions(found) == ({"exp"}, {"trace"})


def test_an_excuse_covers_only_its_own_cases_kinds_and_sizes():
    tail, slight = Case("", "normal_lccdf(real, real, real)"), Difference("gradient", "", 1e-5)
    assert excuse_for(tail, slight)
    assert not excuse_for(tail, slight._replace(size=1e-2)) and not excuse_for(tail, slight._replace(kind="rejects"))
    assert not excuse_for(Case("", "gamma_lccdf(real, real, real)"), slight)
