"""The promise of docs/saving.md, for a recentred fit. The saved file is never rewritten."""

from pathlib import Path

import stanchion as st

SAVED = Path(__file__).parents[1] / "saved" / "version2.nc"


def test_its_content():
    fit = st.load(SAVED)
    assert (fit.chains, fit.draws, fit.seed, fit.settings["recentred"]) == (2, 100, 7, "z")
    assert fit["z"][1, 7, :2].tolist() == [-2.2945914098314306, -1.751874166639464]


def test_its_chains_continue_in_the_coordinates_that_their_step_was_tuned_for():
    longer = st.load(SAVED).extend(2000)
    assert longer.diagnose().ok
    assert longer.stats["n_steps"].mean() < 10
    assert longer.stats["acceptance_rate"].mean() > 0.7
