"""Fit the Beta-Binomial model, check the answer, and write a figure and a report."""

import argparse
import sys
from pathlib import Path

import stanchion as st


def main() -> int:
    parser = argparse.ArgumentParser(description="Fit 9 successes in 10 trials, and check the answer.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path("output"), help="for the figure and the report")
    folder = parser.parse_args().folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the folder {folder}: {error.strerror}")

    model = st.Model.builtin("beta_binomial", engine="embedded")
    fit = model.sample({"successes": 9, "trials": 10, "prior_alpha": 2, "prior_beta": 2}, seed=84735)
    print("9 successes in 10 trials, with a Beta(2, 2) prior. The exact posterior is Beta(11, 3).\n")
    print(fit)

    check = st.crosscheck(fit)
    print(f"\n{check!r}\n")

    figure, report = folder / "posterior.png", folder / "report.html"
    fit.plot.trace().savefig(figure, dpi=150)
    print(f"Wrote {figure}")
    check.report(report)
    print(f"Wrote {report}")
    return 0 if fit.diagnose().ok and check.verdict == "agree" else 1


if __name__ == "__main__":
    sys.exit(main())
