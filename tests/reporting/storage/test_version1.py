"""The promise of docs/saving.md. The saved file is never rewritten, and these numbers never change."""

from pathlib import Path

import arviz as az
import pytest

import stanchion as st

SAVED = Path(__file__).parents[1] / "saved" / "version1.nc"


def test_its_content():
    fit = st.load(SAVED)
    assert (fit.chains, fit.draws, fit.seed, fit.engine) == (2, 150, 7, "embedded")
    means = {"sign": 1.6341293839658195, "level[Åre]": 1.5421689467541857, "level[東京]": 4.925037549623007}
    assert fit.summary()["mean"].to_dict() == pytest.approx(means, rel=1e-12)
    assert fit.modes["weight"].tolist() == [0.7002103833424462, 0.29978961665755377]
    assert fit["y_rep"][1, 7].tolist() == [4.207887713142549, 6.070949829027395, 1.6697212597998925]
    assert fit.to_arviz().warmup_posterior.sizes["draw"] == 10
    with az.from_netcdf(SAVED) as tree:
        assert tree.posterior["level"].sel(site="東京").mean() == pytest.approx(means["level[東京]"])


def test_it_still_works(tmp_path):
    fit = st.load(SAVED)
    page = fit.report(tmp_path / "fit.html").read_text("utf-8")
    assert "A prior with two peaks" in page and "model.sample(data, seed=7, chains=2, draws=150" in page
    longer = fit.extend(1500)
    assert longer.draws == 1650 and st.crosscheck(longer, compile=False).verdict == "agree"
    assert longer.predict({"site": ["東京"]})["y_rep"].mean() == pytest.approx(5 / 1.01, abs=0.15)
