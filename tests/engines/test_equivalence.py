import numpy as np
import pytest

from stanchion.core.monitor import Monitor
from stanchion.data.binding import Data
from stanchion.data.problem import Problem
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.engines.equivalence import density_difference, output_difference
from stanchion.language.program import read_program
from stanchion.language.source import Source

POINTS = np.random.default_rng(1).normal(size=(16, 2))


def density(model, parameters="real a, b;", fast_math=False, **data):
    declared = " ".join(f"vector[{len(values)}] {name};" for name, values in data.items())
    code = f"data {{ {declared} }} parameters {{ {parameters} }} model {{ {model} }}"
    problem = Problem(read_program(Source.from_text(code, "test.stan", ())), Data(data), 1, "embedded")
    return EmbeddedDensity(problem, Monitor(), fast_math)


@pytest.mark.parametrize(
    ("extra", "complaint"),
    [
        ("target += 1e6;", None),
        ("target += 1e-4 * a;", "log densities"),
        ("target += 1e-4 * (a > 0);", "log densities"),
        ('if (a > 0.5) reject("no");', "rejects"),
        ("target += 1e-7 * sin(1e5 * b);", "coordinate 2"),
    ],
)
def test_only_a_constant_may_part_two_densities(extra, complaint):
    plain = "a ~ normal(0, 1); b ~ normal(a, 2);"
    for pair in [(density(plain), density(plain + extra)), (density(plain + extra), density(plain))]:
        found = density_difference(*pair, POINTS)
        assert complaint in found if complaint else found is None


def test_nothing_is_proved_by_rejected_draws_or_of_other_parameters():
    hopeless = density("a ~ normal(0, 1); target += log(a > 100);")
    assert "every draw" in density_difference(hopeless, hopeless, POINTS)
    assert "2 unconstrained" in density_difference(hopeless, density("a ~ normal(0, 1);", "real a;"), POINTS)


def test_a_change_of_variables_needs_its_jacobian():
    centred, free = density("a ~ normal(0, 1); b ~ normal(0, exp(a));"), density("[a, b] ~ normal(0, 1);")

    def scaled(points):
        return np.column_stack([points[:, 0], points[:, 1] * np.exp(-points[:, 0])])

    assert density_difference(centred, free, POINTS, lambda points: (scaled(points), points[:, 0])) is None
    assert density_difference(centred, free, POINTS, lambda points: (scaled(points), np.zeros(len(points))))


@pytest.mark.parametrize(("offset", "origin"), [(0, 0), (0, 1e9), (1e9, 0)])
def test_rounding_passes_far_from_zero_and_a_small_error_does_not(offset, origin):
    rng = np.random.default_rng(2)
    x = rng.normal(size=5000)
    data = {"x": x, "y": offset + origin + rng.normal(size=5000)}
    points = [origin, 0] + POINTS / 70
    model = f"y ~ normal({offset:e} + a + b * x, 1);"
    exact = density(f"(y - {offset:e} - a) ~ normal(b * x, 1);", **data)
    assert density_difference(exact, density(model, fast_math=True, **data), points) is None
    assert density_difference(exact, density(model + "b ~ normal(0.1, 0.1);", fast_math=True, **data), points)


def test_outputs_must_agree_in_name_shape_and_value():
    far = 1e9 + POINTS
    own = {"far": far, "tiny": 1e-9 * POINTS, "count": np.arange(16), "lost": np.array([np.nan, np.inf])}
    assert output_difference(own, own | {"far": far * (1 + 4e-16), "more": far}) is None
    for name, values in [
        ("far", far + 0.1),
        ("far", far[:, :1]),
        ("tiny", 1.001e-9 * POINTS),
        ("count", np.arange(16)[::-1]),
        ("lost", np.array([0, np.inf])),
    ]:
        assert name in output_difference(own, own | {name: values})
        assert output_difference(own, own | {name: values}, set(own) - {name}) is None
    assert "only one" in output_difference(own, {})
