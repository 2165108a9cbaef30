"""Default fits of real posteriors against their references, and of centred eight schools, over many seeds."""

import warnings
from pathlib import Path

import numpy as np
from cases import REFERENCE_ERRORS, SHARED, cases_in, errors_from_reference, table

import stanchion as st

SEEDS = {"embedded": 20, "cmdstan": 4}
SMALL_SPREAD = 0.200


def references(folder: Path) -> bool:
    rows, errors, flagged = [], [], []
    for case in cases_in(folder):
        row: list[object] = [f"`{case.name}`"]
        for engine, seeds in SEEDS.items():
            model = st.Model(case / "model.stan", engine)
            fits = (model.sample(case / "data.json", seed=seed) for seed in range(seeds))
            seen = np.array([(errors_from_reference(case, f), not f.diagnose().ok, bool(f.repairs)) for f in fits])
            errors += seen[:, 0].tolist()
            flagged += seen[:, 1].tolist()
            row += [f"{seen[:, 0].max():.1f}", int(seen[:, 1].sum()), int(seen[:, 2].sum())]
        rows.append(row)
    header = [name for e, n in SEEDS.items() for name in (f"Worst of {n}, {e}", "Flagged", "Repaired")]
    print(table(["Case", *header], rows))
    return max(errors) < REFERENCE_ERRORS and np.mean(flagged) <= 0.05


def centred_schools(case: Path) -> bool:
    code = (case / "model.stan").read_text().replace("<offset=centre, multiplier=spread>", "")
    rows, passed = [], True
    for engine in SEEDS:
        for survey in (True, False):
            model = st.Model.from_code(code, engine)
            fits = (model.sample(case / "data.json", seed=seed, survey=survey) for seed in range(20))
            shares, ok = np.array([((fit["spread"] < 1).mean(), fit.diagnose().ok) for fit in fits]).T
            fooled = int((ok * (abs(shares - SMALL_SPREAD) > 0.06)).sum())
            passed &= not survey or (abs(shares.mean() - SMALL_SPREAD) < 0.03 and not fooled)
            spread = f"{shares.min():.3f} to {shares.max():.3f}"
            rows.append([f"{engine}, survey={survey}", f"{shares.mean():.3f}", spread, int(ok.sum()), fooled])
    print(table(["Centred eight schools, 20 seeds", "Mean P(spread < 1)", "Range", "Ok", "Ok but off by 0.06"], rows))
    return passed


def main(shared: Path = SHARED) -> bool:
    warnings.simplefilter("ignore", st.FitWarning)
    return all([references(shared / "posteriors"), centred_schools(shared / "posteriors" / "eight_schools")])
