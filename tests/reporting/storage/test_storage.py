import shutil
import signal
import subprocess
import sys
import tracemalloc

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
from support import COIN, COUNTY_MODEL, county_table
from troubled_programs import CENTRED_SCHOOLS, SCHOOLS

import stanchion as st

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")


def python(code, *arguments, **options):
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def saved(fitted, tmp_path_factory):
    return fitted("county").save(tmp_path_factory.mktemp("saved") / "fit.nc")


def test_every_kind_of_fit_comes_back_the_same(fitted, kind, tmp_path):
    fit = fitted(kind)
    loaded = st.load(st.load(fit.save(tmp_path / "モデル (1).nc")).save(tmp_path / "again.nc"))
    assert repr(loaded) == repr(fit)
    assert (loaded.settings, loaded.search, loaded.diagnose()) == (fit.settings, fit.search, fit.diagnose())
    pd.testing.assert_frame_equal(loaded.to_frame(), fit.to_frame(), check_exact=True)
    pd.testing.assert_frame_equal(loaded.modes, fit.modes, check_exact=True)
    assert loaded.to_arviz().equals(fit.to_arviz())
    with az.from_netcdf(tmp_path / "again.nc") as opened:
        assert opened.posterior.equals(fit.to_arviz().posterior)
    if kind == "python":
        with pytest.raises(st.StanchionError, match="no Stan program"):
            loaded.extend(10)
    else:
        pd.testing.assert_frame_equal(loaded.extend(10).to_frame(), fit.extend(10).to_frame(), check_exact=True)


def test_the_repaired_fit_is_non_centred(fitted):
    assert "non-centred" in fitted("repaired").repairs[0]


def test_a_non_centred_fit_keeps_its_diagnosis(tmp_path):
    fit = st.Model.from_code(CENTRED_SCHOOLS, engine="embedded").sample(SCHOOLS, inits={"spread": 1.0}, seed=5)
    assert "non-centred" in fit.repairs[0]
    assert st.load(fit.save(tmp_path / "fit.nc")).diagnose() == fit.diagnose()


@pytest.mark.parametrize(
    "labels", [[3, 1, 2], ["1", "é", ""], [1.5, 2.5, 4.0], [1, "b", 2.5], pd.date_range("2024-01-01", periods=3)]
)
def test_labels_of_any_kind(labels, tmp_path):
    model = st.Model.from_code("parameters { vector[3] x; } model { x ~ std_normal(); }", engine="embedded")
    fit = model.sample(seed=1, dims={"x": "when/where"}, coords={"when/where": labels})
    assert list(st.load(fit.save(tmp_path / "fit.nc")).summary().index) == list(fit.summary().index)


NEW_PROCESS = """
import sys, stanchion as st
for path in sys.argv[1:]:
    fit = st.load(path)
    assert len(fit.summary()) and fit.plot.density().axes
    if "python" not in path:
        assert fit.extend(10).draws == fit.draws + 10
        assert "repaired" in path or fit.predict().variables
        verdict = st.crosscheck(fit, compile=False).verdict
        assert verdict in ("agree", "inconclusive" if "repaired" in path else None), path
print(st.load(sys.argv[1]).predict({"county": ["LAKE"], "x": [0.0]})["expected"].mean())
"""


def test_a_new_process_needs_no_sources(fitted, tmp_path):
    sources = tmp_path / "sources"
    sources.mkdir()
    (sources / "prior.stan").write_text("slope ~ normal(0, 10);")
    (sources / "model.stan").write_text(COUNTY_MODEL.replace("slope ~ normal(0, 10);", "#include prior.stan\n"))
    county_table().to_csv(sources / "rows.csv")
    fit = st.Model(sources / "model.stan", engine="embedded").sample(sources / "rows.csv", seed=1)
    paths = [fit.save(tmp_path / "county.nc")]
    paths += [
        fitted(k).save(tmp_path / f"{k}.nc") for k in ("cmdstan", "two_peaks", "repaired", "metropolis", "python")
    ]
    shutil.rmtree(sources)
    done = python(NEW_PROCESS, *(path.name for path in paths), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == pytest.approx(fit["level[LAKE]"].mean())
    assert str(tmp_path).encode() not in paths[0].read_bytes()


def test_files_that_are_not_fits(saved, fitted, tmp_path):
    whole, path = saved.read_bytes(), tmp_path / "bad.nc"
    cases = {b"": "empty", b"a,b\n1,2\n": "not a netCDF"}
    cases |= {whole[:length]: "truncated" for length in (8, 3000, len(whole) // 2, len(whole) - 1)}
    cases[bytes(fitted("coin").to_arviz().to_netcdf(engine="h5netcdf"))] = "not saved by Stanchion"
    for content, cause in cases.items():
        path.write_bytes(content)
        with pytest.raises(st.StanchionError, match=cause):
            st.load(path)
    for path in (tmp_path, tmp_path / "absent.nc"):
        with pytest.raises(st.StanchionError, match="Cannot read"):
            st.load(path)


def test_a_newer_format_is_refused(saved, tmp_path):
    with h5py.File(path := shutil.copy(saved, tmp_path), "r+") as file:
        file.attrs["stanchion_format"] = 3
    with pytest.raises(st.StanchionError, match=r"format 3.*Upgrade"):
        st.load(path)


def test_one_flipped_bit_is_noticed(saved, fitted, tmp_path):
    for target in (fitted("county")["slope"][2, 500].tobytes(), county_table()["y"][7].tobytes(), b"normal(0, 30)"):
        content = bytearray(saved.read_bytes())
        content[content.rindex(target)] ^= 1
        (tmp_path / "bad.nc").write_bytes(content)
        with pytest.raises(st.StanchionError, match="checksum"):
            st.load(tmp_path / "bad.nc")


CAPPED_SAVE = """
import resource, signal, sys, stanchion as st
fit = st.load(sys.argv[1])
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
try:
    fit.save(sys.argv[2])
except st.StanchionError as error:
    print(error, flush=True)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Now the limit kills the process in mid-write.
fit.save(sys.argv[2])
"""


def test_a_full_disk_or_a_kill_leaves_the_earlier_file(saved, fitted, tmp_path):
    path = fitted("coin").save(tmp_path / "fit.nc")
    earlier = path.read_bytes()
    done = python(CAPPED_SAVE, saved, path)
    assert "earlier file there is unchanged" in done.stdout and done.returncode == -signal.SIGXFSZ
    assert path.read_bytes() == earlier
    assert len(list(tmp_path.glob(".*partial"))) == 1  # Only the kill left its scratch file.


def test_size_and_memory_grow_in_step_with_the_draws(tmp_path):
    def cost(draws):
        fit = st.Model.builtin("beta_binomial", engine="embedded").sample(COIN, seed=1, draws=draws)
        tracemalloc.start()
        st.load(fit.save(tmp_path / "fit.nc"))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([(tmp_path / "fit.nc").stat().st_size, peak])

    assert (cost(8_000) < 4.4 * cost(2_000)).all()


def test_damage_to_hdf5s_own_heaps_cannot_hang_a_load(saved, fitted, tmp_path):
    content = bytearray(saved.read_bytes())
    heap = content.index(b"GCOL")
    content[heap + 16 : heap + 4096] = bytes(4080)
    (tmp_path / "bad.nc").write_bytes(content)
    done = python("import sys, stanchion; print(stanchion.load(sys.argv[1]))", tmp_path / "bad.nc", timeout=120)
    assert done.stdout.strip() == repr(fitted("county"))
