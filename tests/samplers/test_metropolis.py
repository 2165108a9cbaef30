import json
import time
from dataclasses import astuple

import numpy as np
import pytest
from scipy import stats

from samplers.sampler_harness import (
    LIMIT,
    SKEWED,
    converged,
    density_of,
    error,
    normal_mixture,
    skewed,
    standard_normal,
)
from stanchion.checking.references import reference_lengths
from stanchion.core.budget import Budget
from stanchion.core.errors import ComputationError, InputError, LimitError
from stanchion.diagnostics.convergence import convergence, mcse_mean
from stanchion.samplers.metropolis import Metropolis

NORMAL = density_of(standard_normal, 2)
VARIANTS = [
    {},
    {"proposal": "random_walk"},
    {"proposal": "independence"},
    {"tempering": True},
    {"search": False},
]


def sampled(density, proposal="auto", **options):
    return Metropolis(density, proposal).sample(**options)


def capped(density, evaluations=200_000, deadline=np.inf, **options):
    """As the cross-check runs it."""
    return sampled(density, budget=Budget(evaluations, deadline), **reference_lengths(), **options)


def banana(x):
    return -((x[:, 0] / 10) ** 2 + (x[:, 1] + 0.1 * x[:, 0] ** 2) ** 2) / 2 + standard_normal(x[:, 2:])


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_each_variant_is_right_and_can_be_continued(options):
    density = density_of(skewed, 2)
    run = sampled(density, seed=1, **options)
    tuning = astuple(run.adaptation.tuning)
    later = Metropolis(density).extend(run, 1000)
    assert converged(run.draws["x"]) and later.length == 1000
    for part in (run, later):
        assert max(error(part.draws["x"][..., k], exact) for k, exact in enumerate(SKEWED)) < LIMIT
        np.testing.assert_allclose(part.stats["lp"].ravel(), skewed(part.draws["x"].reshape(-1, 2)))
    np.testing.assert_equal(astuple(later.adaptation.tuning), tuning)
    assert json.loads(json.dumps(run.settings.as_dict())) == run.settings.as_dict()


def test_a_banana_in_twenty_dimensions():
    density = density_of(banana, 20)
    run = sampled(density, seed=1, chains=32)
    for part in (run, Metropolis(density).extend(run, 1000)):
        x = part.draws["x"]
        assert converged(x) and error(x[..., 0], stats.norm(0, 10)) < LIMIT
        assert error(x[..., 1] + 0.1 * x[..., 0] ** 2, stats.norm()) < LIMIT


def test_heavy_tails_in_twenty_dimensions():
    x = sampled(density_of(lambda x: -11.5 * np.log1p(np.sum(x**2, axis=1) / 3), 20), seed=1).draws["x"]
    assert converged(x) and error(np.mean(x**2, axis=2), stats.f(20, 3)) < LIMIT


def test_twenty_skewed_margins():
    density = density_of(lambda x: np.sum(2 * x - np.exp(x), axis=1), 20)
    run = sampled(density, seed=1, chains=32)
    assert run.adaptation.tuning.fitted.marginals
    for part in (run, Metropolis(density).extend(run, 1000)):
        assert converged(part.draws["x"]) and error(part.draws["x"][..., 0], stats.loggamma(2)) < LIMIT


def test_scales_eighteen_orders_apart():
    centre, scale = np.array([1e9, 1e-7, -5e6]), np.array([1, 1e-9, 1e9])
    x = capped(density_of(lambda x: standard_normal((x - centre) / scale), 3), seed=1).draws["x"]
    assert converged(x) and max(error(x[..., k], stats.norm(centre[k], scale[k])) for k in range(3)) < LIMIT


MODES = {
    "far": ([0.2, 0.8], [[0], [700]], [1, 1]),
    "tall but light": ([0.3, 0.7], [[-4] * 5, [5] * 5], [0.2, 1.5]),
    "mirrored": ([0.4, 0.6], [[-3, 8, -1, 4] * 3, [3, -8, 1, -4] * 3], [0.1, 0.1]),
    "grid": (np.arange(1, 10) / 45, [[i, j] for i in (-20, 1, 20) for j in (-20, 0, 20)], [0.5] * 9),
}


@pytest.mark.parametrize("tempering", [False, True])
@pytest.mark.parametrize("name", MODES)
def test_modes_get_their_weights(name, tempering):
    weights, centres, _ = MODES[name]
    density = density_of(normal_mixture(*MODES[name]), len(centres[0]))
    x = sampled(density, seed=1, tempering=tempering).draws["x"]
    nearest = standard_normal(x[:, :, None] - np.array(centres)).argmax(axis=2)
    visits = nearest[..., None] == np.arange(len(weights))
    assert np.all(np.abs(visits.mean(axis=(0, 1)) - weights) < LIMIT * mcse_mean(visits))


def test_the_ladder_alone_crosses_a_valley_that_a_walk_cannot():
    density = density_of(normal_mixture([0.3, 0.7], [[0], [25]], [1, 1]), 1)
    options = {"seed": 1, "search": False, "starts": np.zeros((1, 1)), "proposal": "random_walk"}
    assert not np.any(sampled(density, **options).draws["x"] > 12)
    far = sampled(density, tempering=True, **options).draws["x"] > 12
    assert abs(far.mean() - 0.7) < LIMIT * mcse_mean(far)[0]


def test_magnitudes_widen_the_search():
    density = density_of(normal_mixture([0.5, 0.5], [[0], [4e6]], [1, 1]), 1)
    assert capped(density, seed=1).settings.peaks == 1
    assert capped(density, seed=1, magnitudes=[5e6]).settings.peaks == 2


def test_a_plateau_of_rounding_errors_is_not_a_mode():
    def offset_normal(x):
        spread = np.exp(x[:, :1])
        return standard_normal((5 + spread * x[:, 1:] - 5) / spread) + x[:, 0] - spread[:, 0]

    x = capped(density_of(lambda x: np.nan_to_num(offset_normal(x), nan=-np.inf), 9), seed=1).draws["x"]
    assert converged(x) and error(np.exp(x[..., 0]), stats.expon()) < LIMIT


@pytest.mark.parametrize(("chains", "warmup", "draws", "thin"), [(3, 250, 40, 3), (1, 1, 1, 1), (2, 0, 5, 2)])
def test_lengths_are_honoured(chains, warmup, draws, thin):
    run = sampled(NORMAL, seed=1, chains=chains, warmup=warmup, draws=draws, thin=thin, save_warmup=True)
    assert run.draws["x"].shape == (chains, draws, 2) and run.stats["acceptance_rate"].shape == (
        chains,
        draws,
    )
    assert (run.settings.warmup, run.settings.thin) == (warmup, thin)
    assert run.warmup_draws["x"].shape == (chains, -(-warmup // thin), 2) if warmup else not run.warmup_draws


def test_thinning_keeps_every_nth_draw_and_saving_warmup_changes_nothing():
    full = sampled(NORMAL, seed=1, warmup=100, draws=60, steps=1)
    thinned = sampled(NORMAL, seed=1, warmup=100, draws=20, thin=3, steps=1, save_warmup=True)
    np.testing.assert_array_equal(thinned.draws["x"], full.draws["x"][:, 2::3])


def test_seeds_fix_the_draws_and_continuations_do_not_repeat():
    first, again, other = (sampled(NORMAL, seed=seed, draws=50) for seed in (1, 1, 2))
    second = Metropolis(NORMAL).extend(first, 50)
    third = Metropolis(NORMAL).extend(first.followed_by(second), 50)
    np.testing.assert_array_equal(second.draws["x"], Metropolis(NORMAL).extend(again, 50).draws["x"])
    for earlier, later in ((first, other), (first, second), (second, third)):
        assert not np.isin(later.draws["x"][:, 20:], earlier.draws["x"]).any()


def test_reference_reaches_its_ess_cheaply_and_counts_truly():
    calls = []
    run = capped(density_of(lambda x: calls.append(len(x)) or skewed(x), 2), seed=1)
    assert convergence(run.draws["x"]).ess_bulk.min() > 5000
    assert run.settings.evaluations == sum(calls) < 40_000 and run.settings.stopped == "finished"


def test_reference_keeps_to_its_budget_and_fails_visibly():
    run = capped(density_of(banana, 60), seed=1, evaluations=20_000)
    assert run.settings.stopped == "budget" and run.settings.evaluations < 21_000
    assert not converged(run.draws["x"])


def test_a_deadline_only_cuts_the_run_short(monkeypatch):
    with pytest.raises(LimitError, match="ran out of time"):
        capped(NORMAL, seed=1, deadline=time.monotonic() - 1)
    whole, calls = capped(NORMAL, seed=1), []
    monkeypatch.setattr(time, "monotonic", lambda: sum(calls))
    counted = density_of(lambda x: calls.append(len(x)) or standard_normal(x), 2)
    cut = capped(counted, seed=1, deadline=whole.settings.evaluations - 3000)
    assert cut.settings.stopped == "deadline" and 0 < cut.length < whole.length
    np.testing.assert_array_equal(cut.draws["x"], whole.draws["x"][:, : cut.length])


@pytest.mark.parametrize("improper", [lambda x: x[:, 0], lambda x: -(x[:, 0] ** 2), lambda x: -(x.sum(axis=1) ** 2)])
def test_an_improper_density_never_passes(improper):
    try:
        run = capped(density_of(improper, 2), seed=1, evaluations=50_000)
    except ComputationError as problem:
        assert "improper" in str(problem)
    else:
        assert not converged(run.draws["x"])


@pytest.mark.parametrize(
    ("density", "options", "kind", "message"),
    [
        (NORMAL, {"chains": 0}, InputError, "chains must be"),
        (NORMAL, {"thin": 1.5}, InputError, "thin must be"),
        (NORMAL, {"draws": 10**9}, LimitError, "GB"),
        (NORMAL, {"proposal": "independance"}, InputError, "Did you mean 'independence'"),
        (density_of(skewed, 0), {}, InputError, "no parameters"),
        (density_of(skewed, 5000), {}, LimitError, "at most 1,000"),
        (density_of(lambda x: np.full(len(x), -np.inf), 1), {}, ComputationError, "zero or undefined"),
    ],
)
def test_refusals(density, options, kind, message):
    with pytest.raises(kind, match=message):
        sampled(density, seed=1, **options)
