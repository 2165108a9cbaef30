"""Mode weights over many seeds: the shared programs, and harder ones with known answers."""

import json
import time
import warnings
from pathlib import Path

import numpy as np
from cases import SHARED, table

import stanchion as st

TOLERANCE = 0.02


def mixture(dim: int, *components: tuple[float, str], before: str = "") -> str:
    terms = ", ".join(f"log({weight}) + {density}" for weight, density in components)
    return f"""
        parameters {{ vector[{dim}] v; }}
        transformed parameters {{ real x = v[1]; }}
        model {{ {before} target += log_sum_exp([{terms}]); }}"""


ALTERNATING = "vector[20] a; for (i in 1:20) a[i] = i % 2 ? 6 : -6;"
BANANA = "normal_lpdf(v[1] | {0}, 1) + normal_lpdf(v[2] | 0.5 * square(v[1] - {0}), 0.5) + normal_lpdf(v[3:] | 0, 1)"
# Each is (program, cut, P(x < cut)).
HARDER = {
    "20-D, widths 0.3 and 2": (mixture(20, (0.6, "normal_lpdf(v | -3, 0.3)"), (0.4, "normal_lpdf(v | 12, 2)")), 0, 0.6),
    "20-D, off the diagonal": (
        mixture(20, (0.25, "normal_lpdf(v | -a, 1)"), (0.75, "normal_lpdf(v | 3 * a, 1.2)"), before=ALTERNATING),
        5,
        0.25,
    ),
    "20-D, apart in one coordinate": (
        mixture(
            20, (0.7, "normal_lpdf(v[1] | 0, 1)"), (0.3, "normal_lpdf(v[1] | 400, 3)"), before="v[2:] ~ normal(0, 1);"
        ),
        100,
        0.7,
    ),
    "10-D, Student-t and normal": (
        mixture(10, (0.5, "student_t_lpdf(v | 4, -30, 1)"), (0.5, "normal_lpdf(v | 5, 1)")),
        -5,
        0.5,
    ),
    "10-D, skewed": (mixture(10, (0.35, "gumbel_lpdf(v | -20, 1)"), (0.65, "logistic_lpdf(v | 15, 0.5)")), 0, 0.35),
    "6-D, two bananas": (mixture(6, (0.2, BANANA.format(-12)), (0.8, BANANA.format(12))), 0, 0.2),
    "3-D, kinked peaks": (
        mixture(3, (0.4, "double_exponential_lpdf(v | -15, 1)"), (0.6, "double_exponential_lpdf(v | 20, 0.5)")),
        0,
        0.4,
    ),
    "Narrow, at 250,000": (
        mixture(1, (0.5, "normal_lpdf(v | 0, 1)"), (0.5, "normal_lpdf(v | 250000, 0.01)")),
        100,
        0.5,
    ),
    "2-D, five modes": (mixture(2, *((0.2, f"normal_lpdf(v | {at}, 0.7)") for at in (-40, -9, 0, 11, 70))), 5, 0.6),
    "3-D, overlapping": (mixture(3, (0.3, "normal_lpdf(v | -1.2, 1)"), (0.7, "normal_lpdf(v | 1.2, 1)")), 0, 0.346),
    "Beside a hierarchy with no finite maximum": (
        """parameters { real x; real<lower=0> scale; vector[20] effect; }
        model {
          target += log_mix(0.3, normal_lpdf(x | 0, 1), normal_lpdf(x | 30, 1));
          scale ~ exponential(1); effect ~ normal(0, scale); linspaced_vector(20, -3, 3) ~ normal(effect, 1);
        }""",
        15,
        0.3,
    ),
}


def study(name: str, model: st.Model, questions: list[tuple[float, float]], seeds: int) -> tuple[list[object], bool]:
    errors, seconds, ok, covered = [], [], 0, 0
    for seed in range(seeds):
        started = time.perf_counter()
        fit = model.sample(seed=seed)
        seconds.append(time.perf_counter() - started)
        estimates = [(fit.expect(lambda d, cut=cut: d["x"] < cut), exact) for cut, exact in questions]
        errors.append(max(abs(found.value - exact) for found, exact in estimates))
        covered += all(abs(found.value - exact) < 3 * found.mcse + 1e-4 for found, exact in estimates)
        ok += fit.diagnose().ok
    within = int(np.sum(np.array(errors) < TOLERANCE))
    row = [name, f"{within} of {seeds}", f"{max(errors):.4f}", covered, ok, f"{max(seconds):.2f}"]
    return row, within >= 0.95 * seeds


def main(shared: Path = SHARED) -> bool:
    warnings.simplefilter("ignore", st.FitWarning)
    answers = json.loads((shared / "modes" / "answers.json").read_text()) if shared.is_dir() else {}
    results = []
    for engine in ("embedded", "cmdstan"):
        for name, answer in answers.items():
            questions = [(question["x_below"], question["probability"]) for question in answer]
            results.append(
                study(f"`{name}`, {engine}", st.Model(shared / "modes" / f"{name}.stan", engine), questions, 20)
            )
    for name, (code, cut, exact) in HARDER.items():
        results.append(study(name, st.Model.from_code(code, "embedded"), [(cut, exact)], 20))
    header = ["Program", f"Within {TOLERANCE}", "Largest error", "Within 3 MCSE", "Diagnosed ok", "Longest, seconds"]
    print(table(header, [row for row, _ in results]))
    return all(passed for _, passed in results)
