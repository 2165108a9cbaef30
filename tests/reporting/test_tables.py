import arviz as az
import numpy as np
import pandas as pd
import pytest

import stanchion as st


@pytest.mark.parametrize("kind", ["county", "divergent", "python", "cmdstan"])
def test_the_summary_has_arvizs_numbers(fitted, kind):
    fit = fitted(kind)
    ours = fit.summary()
    theirs = az.summary(fit.to_arviz(), ci_prob=0.9, ci_kind="eti", round_to="none")
    assert list(ours.index.str.replace("/", "_")) == list(theirs.index)
    names = {"5%": "eti90_lb", "95%": "eti90_ub"}
    for column in ours.columns.drop(["50%", "ess_tail"]):
        np.testing.assert_allclose(ours[column], theirs[names.get(column, column)], rtol=1e-6, err_msg=column)
    tails = az.ess(fit.to_arviz(), method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(ours["ess_tail"], np.concatenate([x.values.ravel() for x in tails.values()]), rtol=1e-6)


def test_rows_are_parameters_first_and_chosen_by_name(fitted):
    fit = fitted("county")
    rows = list(fit.summary().index)
    assert rows[:6] == ["slope", "noise", "level[AITKIN]", "level[LAKE]", "level[WRIGHT]", "expected[1]"]
    assert len(rows) == 65 and len(fit.summary("log_lik")) == 60
    table = fit.summary(["level[WRIGHT]", "slope"], probability=0.5)
    assert table["25%"].to_dict() == pytest.approx({name: np.quantile(fit[name], 0.25) for name in table.index})
    for names, cause in [
        ("level[WRIGT]", "WRIGHT"),
        ("level[0]", "no element"),
        (3, "no variable 3"),
        ([], "at least"),
    ]:
        with pytest.raises(st.StanchionError, match=cause):
            fit.summary(names)
    for call in (fit.summary, fit.intervals):
        with pytest.raises(st.StanchionError, match="between 0 and 1"):
            call("slope", probability=90)


@pytest.mark.filterwarnings("error")
def test_every_kind_of_fit_prints_and_tabulates(fitted, kind):
    fit = fitted(kind)
    assert str(fit.seed) in repr(fit)
    assert "<script>" not in fit.summary()._repr_html_()
    assert len(fit.to_frame()) == fit.chains * fit.draws and fit.to_frame().columns.is_unique
    assert fit.modes["weight"].sum() == pytest.approx(1)


def test_odd_values_are_not_given_invented_diagnostics(fitted):
    table = fitted("oddities").summary()
    assert table.loc[["fixed", "never", "sometimes"], ["r_hat", "ess_bulk", "mcse_mean"]].isna().all(axis=None)
    assert table.loc["fixed", ["mean", "sd"]].tolist() == [3, 0]
    assert len(set(table.formatted().loc["draw", ["5%", "50%", "95%"]])) == 3


def test_single_elements_of_a_multimodal_fit(fitted):
    fit = fitted("two_peaks")
    pd.testing.assert_frame_equal(fit.summary("y_rep[2]"), fit.summary("y_rep").iloc[[1]])
    assert " or " in fit.summary().loc["mu", "intervals"]
    assert len(fitted("metropolis").intervals("mu")) == 2 and len(fitted("coin").intervals("pi")) == 1


def test_tidy_draws(fitted):
    fit = fitted("hostile")
    frame = fit.to_frame().set_index(["chain", "draw"])
    assert frame.loc[(2, 7), "level[=1+1]"] == fit["level[=1+1]"][1, 6]
    assert fitted("oddities").to_frame()["heads"].dtype.kind == "i"
