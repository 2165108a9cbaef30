from dataclasses import replace

import numpy as np
import pytest
from support import COIN, errors_off
from troubled_programs import NORMAL

import stanchion as st
from stanchion.diagnostics.findings import Finding
from stanchion.nuts.history import History

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")


def test_the_findings_of_a_discarded_run_survive_extension():
    history = History(
        findings=(Finding("divergences", "x", "In a discarded run, some diverged.", ""),), unused_chain=99
    )
    marked = st.Fit(replace(st.Model.from_code(NORMAL, "embedded").sample(seed=1)._posterior, history=history))
    assert not marked.extend(100).diagnose().ok


def test_extend_continues_the_chains_with_fresh_randomness(engine):
    fit = st.Model.builtin("beta_binomial", engine).sample(COIN, seed=1, warmup=300)
    longer = fit.extend(1000).extend(1000)
    assert (fit.draws, longer.draws) == (1000, 3000)
    np.testing.assert_array_equal(longer["pi"][:, :1000], fit["pi"])
    np.testing.assert_allclose(longer.stats["step_size"][:, -1], fit.stats["step_size"][:, -1], rtol=1e-12)
    thirds = longer["pi"].reshape(12, 1000)
    assert np.abs(np.corrcoef(thirds) - np.eye(12)).max() < 0.2
    assert errors_off(longer["pi"], 11 / 14) < 4


@pytest.mark.parametrize("options", [{}, {"warmup": 200}])
def test_extend_keeps_the_metric_of_a_narrow_ridge(engine, options):
    ridge = "parameters { real a; real b; } model { a ~ normal(0, 1); b ~ normal(a, 1e-4); }"
    longer = st.Model.from_code(ridge, engine).sample(seed=1, **options).extend(500)
    steps = longer.stats["n_steps"]
    assert steps[:, -500:].mean() == pytest.approx(steps[:, :-500].mean(), rel=0.15)
