"""Data for the programs in programs/. Once a default is tuned on an unseen case, it moves to the tuned ones."""

import json
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np


def random_design(rng: np.random.Generator, rows: int, columns: int) -> tuple[Any, Any]:
    """Correlated predictors, and a linear score."""
    predictors = rng.normal(size=(rows, columns)) + 0.8 * rng.normal(size=(rows, 1))
    return predictors, predictors @ rng.normal(0, 0.4, columns)


def tuned() -> dict[str, dict[str, Any]]:
    design = partial(random_design, rng := np.random.default_rng(2027))
    sets: dict[str, dict[str, Any]] = {}
    x, score = design(1500, 12)
    sets["logistic"] = {"N": 1500, "K": 12, "X": x, "y": 1 * (score + rng.logistic(size=1500) > 0.5)}
    x, score = design(500, 5)
    exposure = rng.normal(1, 0.5, 500)
    counts = rng.poisson(np.exp(score + exposure) * rng.gamma(3, 1 / 3, 500))
    sets["negative_binomial"] = {"N": 500, "K": 5, "X": x, "log_exposure": exposure, "y": counts}
    x, score = design(400, 4)
    sets["ordinal"] = {
        "N": 400,
        "K": 4,
        "X": x,
        "y": 1 + np.digitize(score + rng.logistic(size=400), [-2, -0.5, 0.5, 2]),
    }
    dose = np.repeat(np.linspace(-3, 3, 10), 5)
    response = 2 + 10 / (1 + np.exp(-1.3 * (dose - 0.7))) + rng.normal(size=50)
    sets["dose_response"] = {"N": 50, "log_dose": dose, "y": response}
    x, score = design(300, 3)
    times = np.exp(1 + score) * rng.weibull(1.5, 300)
    seen = times < 4
    sets["survival"] = {
        "seen": seen.sum(), "censored": (~seen).sum(), "K": 3,
        "X_seen": x[seen], "X_censored": x[~seen], "time": times[seen], "follow_up": 4,
    }  # fmt: skip
    person, question = rng.integers(40, size=800), rng.integers(15, size=800)
    score = rng.normal(size=40)[person] + rng.normal(0, 0.7, 15)[question] + rng.logistic(size=800)
    sets["crossed_effects"] = {
        "N": 800, "people": 40, "questions": 15, "person": person + 1, "question": question + 1, "y": 1 * (score > 0),
    }  # fmt: skip
    subject, day = np.divmod(np.arange(200), 10)
    times = rng.normal(250, 25, 20)[subject] + rng.normal(10, 6, 20)[subject] * day + rng.normal(0, 25, 200)
    sets["growth_curves"] = {"N": 200, "subjects": 20, "subject": subject + 1, "day": day, "y": times}
    sets["local_level"] = {"T": 80, "y": np.cumsum(rng.normal(0, 0.4, 80)) + rng.normal(size=80)}
    x = rng.uniform(0, 10, 30)
    sets["robust_line"] = {"N": 30, "x": x, "y": 1 + 2 * x + rng.standard_t(3, 30)}
    sets["one_rate"] = {"N": 12, "y": rng.poisson(2, 12)}
    return sets


def unseen() -> dict[str, dict[str, Any]]:
    design = partial(random_design, rng := np.random.default_rng(2028))
    sets: dict[str, dict[str, Any]] = {}
    x, score = design(400, 6)
    sets["gamma_costs"] = {"N": 400, "K": 6, "X": x, "y": np.exp(5 + score) * rng.gamma(2, 1 / 2, 400)}
    x, score = design(800, 8)
    sets["probit"] = {"N": 800, "K": 8, "X": x, "y": 1 * (score + rng.normal(size=800) > 0.3)}
    x, score = design(500, 4)
    utilities = np.column_stack([np.zeros(500), score, x @ rng.normal(0, 0.4, 4)]) + rng.gumbel(size=(500, 3))
    sets["three_choices"] = {"N": 500, "K": 4, "X": x, "y": 1 + utilities.argmax(axis=1)}
    judge, merit = rng.integers(18, size=360), rng.normal(size=360)
    grade = 1 + np.digitize(merit + rng.normal(0, 0.8, 18)[judge] + rng.logistic(size=360), [-1.5, 0, 1.5])
    sets["judges"] = {"N": 360, "judges": 18, "judge": judge + 1, "merit": merit, "grade": grade}
    hour = np.repeat([0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 24], 3)
    curve = 300 / 25 * 1.2 / 1.05 * (np.exp(-0.15 * hour) - np.exp(-1.2 * hour))
    sets["absorption"] = {"N": 30, "hour": hour, "concentration": curve * rng.lognormal(0, 0.2, 30)}
    minute = np.arange(120) / 2
    sets["decay_counts"] = {"N": 120, "minute": minute, "count": rng.poisson(4 + 60 * np.exp(-minute / 12))}
    room, earlier = rng.integers(60, size=900), rng.normal(size=900)
    score = 55 + 6 * earlier + rng.normal(0, 5, 15)[room // 4] + rng.normal(0, 3, 60)[room] + rng.normal(0, 9, 900)
    sets["classrooms"] = {
        "N": 900, "schools": 15, "classes": 60, "school": room // 4 + 1, "room": room + 1,
        "earlier": earlier, "score": score,
    }  # fmt: skip
    operations = np.ceil(rng.lognormal(5, 0.9, 35)).astype(int)
    complications = rng.binomial(operations, 1 / (1 + np.exp(-rng.normal(-2.2, 0.5, 35))))
    sets["hospitals"] = {"H": 35, "operations": operations, "complications": complications}
    signal = np.convolve(rng.normal(0, 0.7, 200), 0.85 ** np.arange(50))[50:200]
    sets["kalman"] = {"T": 150, "y": 3 + signal + rng.normal(0, 0.8, 150)}
    week, asked = rng.integers(40, size=70), rng.integers(500, 1500, 70)
    agreed = rng.binomial(asked, 1 / (1 + np.exp(0.2 - np.cumsum(rng.normal(0, 0.05, 40))[week])))
    sets["polls"] = {"weeks": 40, "N": 70, "week": week + 1, "asked": asked, "agreed": agreed}
    group = np.repeat([0, 1], [22, 18])
    sets["two_groups"] = {"N": 40, "group": group + 1, "y": rng.normal(100 + 6 * group, 8 + 4 * group)}
    sets["lifetimes"] = {"N": 25, "hours": 800 * rng.weibull(1.8, 25)}
    return sets


SETS = {"tuned": tuned, "unseen": unseen}


def write_cases(kind: str, folder: Path) -> Path:
    for name, data in SETS[kind]().items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(__file__).with_name("programs") / kind / f"{name}.stan", folder / name / "model.stan")
        (folder / name / "data.json").write_text(json.dumps(data, default=lambda value: value.tolist()))
    return folder
