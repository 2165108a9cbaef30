from dataclasses import replace

import numpy as np
import pytest

from stanchion.core.monitor import Monitor
from stanchion.data.binding import bind
from stanchion.data.problem import Problem
from stanchion.engines.embedded.engine import EmbeddedEngine
from stanchion.engines.protocol import Plan
from stanchion.language.program import read_program
from stanchion.language.source import Source
from stanchion.nuts.reparameterise.rewriting import elementwise_parameters
from stanchion.nuts.reparameterise.warp import Warp
from stanchion.nuts.reparameterise.warping import Warping

EVERY_KIND = """
transformed data { int J = 3; }
parameters {
  vector[J] first, second;  // Declared together, and before their anchors.
  real level;
  simplex[3] share;
  array[2] real<lower=0> scale;
  cholesky_factor_corr[3] link;
  row_vector[J] across;
  cov_matrix[2] both;
  array[J] real listed;
  matrix[2, J] table;
  array[2] vector[J] stacked;
  array[2, J] real<lower=0> grid;
  vector<lower=0>[J] rate;
  vector<offset=level, multiplier=scale[2]>[J] affine;
  vector<multiplier=[1, 2, 3]'>[J] uneven;
}
model {
  first ~ normal(1, scale[1]); second ~ normal(level, 2); across ~ normal(listed, 3); listed ~ normal(3, 1);
  to_vector(table) ~ normal(linspaced_vector(6, 1, 6), 1); stacked[1] ~ normal(2, 1); stacked[2] ~ normal(first, 1);
  grid[1] ~ exponential(1); grid[2] ~ gamma(3, 2); rate ~ gamma(2, 1); affine ~ normal(level, scale[2]);
  uneven ~ std_normal(); level ~ std_normal(); scale ~ gamma(9, 9); both ~ wishart(4, identity_matrix(2));
}"""
ANCHORS = ("level", "scale")


def opened(code):
    program = read_program(Source.from_text(code, "program", []))
    return Warping(EmbeddedEngine(Problem(program, bind(program, {}), 1, "embedded"), Monitor()))


def parameters_of(warping):
    program = warping.problem.program
    return elementwise_parameters(program, program.constants({}), warping.density().dim)


def random_warp(warping, rng):
    dim, parameters = warping.density().dim, parameters_of(warping)
    anchors = np.concatenate([np.arange(dim)[p.coordinates] for p in parameters if p.name in ANCHORS])
    moved, coefficients = np.zeros(dim, bool), np.zeros((2, dim, len(anchors)))
    for effect in (p for p in parameters if p.name not in ANCHORS and rng.random() < 0.8):
        moved[effect.coordinates] = True
        used = rng.random((2, 1, len(anchors))) < 0.5
        coefficients[:, effect.coordinates] = used * rng.normal(0, 0.2, (2, effect.size, len(anchors)))
    return Warp(rng.normal(0, 0.5, dim), anchors, np.array([1, 0.4, 0.9]), moved, *coefficients)


@pytest.mark.parametrize("seed", range(8))
def test_any_warp_of_any_kind_of_effect_keeps_the_density_and_the_draws(seed):
    rng, warping = np.random.default_rng(seed), opened(EVERY_KIND)
    warp, density = random_warp(warping, rng), warping.density()
    points = rng.normal(0, 0.5, (6, density.dim))
    np.testing.assert_allclose(warp.outward(warp.inward(points)), points, atol=1e-12)
    warped = warping.density(warp).log_density(warp.inward(points))
    np.testing.assert_allclose(warped - warp.log_jacobian(points), density.log_density(points), rtol=1e-10)
    assert not np.allclose(warped, density.log_density(points), rtol=1e-6)

    plan = Plan(2, 0, 3, starts=points[:2], step_size=np.full(2, 0.02), adapt=False, max_depth=3)
    run = warping.sample(replace(plan, keep_unconstrained=True), warp)
    drawn = np.concatenate(run.unconstrained)
    assert list(run.draws) == list(run.parameters) == list(density.constrain(drawn))
    for name, values in density.constrain(drawn).items():
        np.testing.assert_allclose(np.concatenate(run.draws[name]), values, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(run.stats["lp"].ravel(), density.log_density(drawn), rtol=1e-10)


def test_the_jacobian_is_the_determinant_of_the_change():
    rng, warping = np.random.default_rng(1), opened(EVERY_KIND)
    warp = random_warp(warping, rng)
    free = rng.normal(size=len(warp.centre))
    derivative = (warp.outward(free + 1e-7 * np.eye(len(free))) - warp.outward(free)) / 1e-7
    assert np.linalg.slogdet(derivative)[1] == pytest.approx(warp.log_jacobian(free), abs=1e-4)


def test_a_parameter_that_bounds_another_stays_where_it_is():
    code = "parameters { vector[5] a; vector<lower=a>[5] b; vector[5] c; } model { a + b + c ~ std_normal(); }"
    assert {p.name: p.movable for p in parameters_of(opened(code))} == {"a": False, "c": True}
