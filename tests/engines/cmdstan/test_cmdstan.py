import io
import logging
from types import SimpleNamespace

import numpy as np
import pytest
from support import COIN, SHARED, errors_off, needs_shared

import stanchion as st
from stanchion.core.errors import ComputationError, UnsupportedError
from stanchion.engines.cmdstan import output
from stanchion.engines.cmdstan.toolchain import require_toolchain

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        (
            {"draws": 50, "thin": 3, "warmup": 200, "target_accept": 0.95, "max_depth": 4, "inits": {"pi": 0.2}},
            {"iter_sampling": 150, "thin": 3, "iter_warmup": 200, "adapt_delta": 0.95, "max_treedepth": 4,
             "inits": {"pi": 0.2}},
        ),
    ],
)  # fmt: skip
def test_plain_stan_gives_cmdstanpys_draws(ours, theirs, monkeypatch, caplog):
    import cmdstanpy

    caplog.set_level(logging.ERROR, "cmdstanpy")
    monkeypatch.setenv("CMDSTAN", str(require_toolchain().cmdstan))
    model = st.Model.builtin("beta_binomial", "cmdstan")
    fit = model.sample(COIN, seed=84735, survey=False, **ours)
    peer = cmdstanpy.CmdStanModel(exe_file=model.executable)
    drawn = peer.sample(COIN, seed=84735, sig_figs=17, show_progress=False, **theirs)
    for name in fit:
        np.testing.assert_allclose(fit[name].ravel(), drawn.stan_variable(name), rtol=1e-15)


EXOTIC = """
functions {
  real part(array[] real slice, int first, int last, real mu) { return normal_lpdf(slice | mu, 1); }
}
data {
  int N; array[N] real y; int Z;
  array[2] tuple(real, vector[2]) aims;
  complex_vector[2] shift;
  tuple(int, array[Z] real, matrix[2, Z]) hollow;
}
parameters {
  real mu;
  array[2] tuple(real, vector[2]) pairs;
  complex_vector[2] z;
  tuple(vector[Z], real<lower=0>) partly;
  row_stochastic_matrix[2, 3] P;
  real log_rate;
  matrix[Z, 2] none;
}
transformed parameters {
  real rate = exp(log_rate);
  jacobian += log_rate;
  tuple(complex, array[2] real) derived = (z[2], {pairs[1].2[2], pairs[2].2[1]});
}
model {
  target += reduce_sum(part, y, 1, mu);
  for (i in 1:2) {
    pairs[i].1 ~ normal(aims[i].1, 1);
    pairs[i].2 ~ normal(aims[i].2, 1);
    [get_real(z[i] - shift[i]), get_imag(z[i] - shift[i])] ~ std_normal();
  }
  partly.2 ~ exponential(1);
  rate ~ exponential(0.5);
}
generated quantities {
  array[2, 3] tuple(int, array[2] tuple(int, real)) nested;
  for (i in 1:2) for (j in 1:3) nested[i, j] = (10 * i + j, {(100 * i + 10 * j + 1, mu), (100 * i + 10 * j + 2, mu)});
  complex_matrix[2, 2] square_ = [[z[1], 1], [2i, hollow.1]];
  array[2] tuple(real, vector[2]) copied = pairs;
  matrix[2, 3] P_copy = P;
}
"""
EXOTIC_DATA = {
    "y": [1.0, 2.0, 3.0], "Z": 0, "aims": [(10, [20, 30]), (40, [50, 60])], "shift": [1 + 2j, 3 + 4j],
    "hollow": (7, [], np.empty((2, 0))),
}  # fmt: skip


def test_every_feature_runs_through_sample_extend_and_predict(tmp_path):
    model = st.Model.from_code(EXOTIC, "cmdstan")
    fit = model.sample(EXOTIC_DATA, seed=1, inits={"pairs": EXOTIC_DATA["aims"], "z": [1j, 2]}).extend(200)
    assert fit.diagnose().ok
    exact = [(fit["mu"], 2), (fit["pairs"][0], [10, 40]), (fit["pairs"][1], [[20, 30], [50, 60]]), (fit["rate"], 2)]
    exact += [(fit["z"].real, [1, 3]), (fit["z"].imag, [2, 4]), (fit["partly"][1], 1), (fit["P"], 1 / 3)]
    assert max(errors_off(*pair) for pair in exact) < 4.5
    assert fit["partly"][0].shape == (4, 1200, 0) and fit["none"].shape == (4, 1200, 0, 2)
    for draws in (fit, st.load(fit.save(tmp_path / "fit.nc")).predict()):
        outer, (inner, _) = draws["nested"]
        assert outer.dtype == np.int64 and (outer == [[11, 12, 13], [21, 22, 23]]).all()
        assert (inner == 10 * outer[..., None] + [1, 2]).all()
        assert (draws["square_"][..., 1, :] == [2j, 7]).all()
        np.testing.assert_allclose(draws["square_"][..., 0, 0], fit["z"][..., 0], 1e-12)
        np.testing.assert_allclose(draws["derived"][0], fit["z"][..., 1], 1e-12)
        np.testing.assert_allclose(draws["copied"][1], fit["pairs"][1], 1e-12)
        np.testing.assert_allclose(draws["P_copy"], fit["P"], atol=1e-12)
        np.testing.assert_allclose(draws["rate"], np.exp(fit["log_rate"]))
    assert (fit.predict({"hollow": (8, [], [])})["square_"][..., 1, 1] == 8).all()
    with pytest.raises(UnsupportedError, match="install-cmdstan"):
        st.Model.from_code(EXOTIC, "embedded").sample(EXOTIC_DATA)


@needs_shared
def test_a_density_that_only_cmdstan_has_is_surveyed_through_it():
    folder = SHARED / "posteriors" / "hidden_markov"
    fit = st.Model(folder / "builtin.stan", "cmdstan").sample(folder / "data.json", seed=1)
    reference = st.Model(folder / "model.stan", "embedded").sample(folder / "data.json", seed=1)
    assert fit.diagnose().ok and fit.search["finite_maximum"]
    assert errors_off(fit["level"] - reference["level"][:, : fit.draws], 0) < 4
    with pytest.raises(UnsupportedError, match=r"hmm_marginal.*line 16.*install-cmdstan"):
        st.Model(folder / "builtin.stan", "embedded").sample(folder / "data.json")


def test_output_is_read_exactly_and_a_file_cut_short_is_noticed(tmp_path):
    values = np.array([[0.1, -1e-300, 5e-324, 1e22, 12345678901234568.0, 3], [np.nan, np.inf, -np.inf, 0, 1, 2]])
    for rows in (values[:1], values):
        text = "# a\nh\n" + "".join(",".join(f"{x:.17g}" for x in row) + "\n# b\n" for row in rows)
        (path := tmp_path / "out.csv").write_text(text)
        output.Reader(path).fill((table := np.empty(rows.shape), 0))
        np.testing.assert_array_equal(table, rows)
    path.write_text(text[:-8])
    with pytest.raises(ComputationError, match=r"1 of 2 draws.*disk"):
        output.Reader(path).fill((table, 0))


@pytest.mark.parametrize("seed", range(5))
def test_a_file_read_while_it_grows_gives_the_same_rows_wherever_it_is_cut(seed, tmp_path):
    rng, path = np.random.default_rng(seed), tmp_path / "chain.csv"
    rows = rng.normal(size=(30, 3)) * 10.0 ** rng.integers(-20, 20, (30, 3))
    lines = [",".join(map(repr, row)) for row in rows.tolist()]
    text = "\n".join(["# settings", "a,b,c", *lines[:4], "# Step size = 0.5", *lines[4:], "# done", ""]).encode()
    reader, table = output.Reader(path), np.empty(rows.shape)
    for cut in sorted([*rng.integers(len(text), size=20), *rng.integers(20, size=3)]):
        path.write_bytes(text[:cut])
        reader.fill((table, 0), finished=False)
    path.write_bytes(text)
    reader.fill((table, 0))
    np.testing.assert_array_equal(table, rows)
    assert reader.comments == [b"# Step size = 0.5\n", b"# done\n"]


class Growing(io.RawIOBase):
    """A file whose writer adds a few bytes each time that the reader has come to its end."""

    def __init__(self, text, written, rng):
        self.content, self.written, self.rng = io.BytesIO(text), written, rng
        self.seek, self.readable, self.seekable = self.content.seek, lambda: True, lambda: True

    def readinto(self, buffer):
        piece = self.content.read(max(0, min(len(buffer), self.written[0] - self.content.tell())))
        buffer[: len(piece)] = piece
        if not piece:
            self.written[0] += int(self.rng.integers(1, 40))
        return len(piece)


@pytest.mark.parametrize("seed", range(5))
def test_a_line_that_is_finished_in_the_middle_of_a_read_is_not_taken_for_two(seed):
    rng, written = np.random.default_rng(seed), [0]
    rows = rng.normal(size=(30, 3))
    lines = [",".join(map(repr, row)) for row in rows.tolist()]
    text = "\n".join([*["# a long line of settings"] * 5, "a,b,c", *lines, "# done", ""]).encode()
    path = SimpleNamespace(open=lambda *_, **__: io.BufferedReader(Growing(text, written, rng)))
    reader, table = output.Reader(path), np.empty(rows.shape)
    while written[0] < len(text):
        reader.fill((table, 0), finished=False)
        assert output.read_header(path) in ([], ["a", "b", "c"])
    reader.fill((table, 0))
    np.testing.assert_array_equal(table, rows)
    assert reader.comments == [b"# done\n"]
