"""Data for the programs in programs/, none of which was used for tuning."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np


def data_sets() -> dict[str, dict[str, Any]]:
    rng = np.random.default_rng(2027)

    def design(rows: int, columns: int) -> tuple[Any, Any]:
        predictors = rng.normal(size=(rows, columns)) + 0.8 * rng.normal(size=(rows, 1))
        return predictors, predictors @ rng.normal(0, 0.4, columns)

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


def write_cases(folder: Path) -> Path:
    for name, data in data_sets().items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(__file__).with_name("programs") / f"{name}.stan", folder / name / "model.stan")
        (folder / name / "data.json").write_text(json.dumps(data, default=lambda value: value.tolist()))
    return folder
