import json
import os
import signal
import subprocess
import sys

import pytest
from engines.awkward import PROGRAM, SLOW
from engines.processes import is_running, running_chains, wait_until
from support import COIN, COUNTY_MODEL, command, county_table

import stanchion as st
from stanchion.cli import run

SETS = [f"--set={name}={value}" for name, value in COIN.items()]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my model (1).stan").write_text(COUNTY_MODEL)
    county_table().to_csv("データ.csv", sep=";", decimal=",", index=False)
    (tmp_path / "coin.json").write_text(json.dumps(COIN))
    (tmp_path / "old.stan").write_text("data {\n int y[3];\n}")
    (tmp_path / "lacking.json").write_text('{"trial": 10}')
    (tmp_path / "misspelt.json").write_text('{"pie": 0.5}')
    return tmp_path


def test_sample_save_summarise_and_report(engine, files, capsys):
    (files / "order.json").write_text('{"county": ["WRIGHT", "LAKE", "AITKIN"]}')
    (files / "inits.json").write_text('[{"slope": 1}, {"slope": 3}]')
    options = [
        "--engine",
        engine,
        "--seed=1",
        "--save=fit.nc",
        "--coords=order.json",
        "--inits=inits.json",
        "--chains=2",
    ]
    result = command("sample", "my model (1).stan", "データ.csv", *options)
    assert (result.returncode, result.stderr) == (0, "")
    assert 0 < result.stdout.index("level[WRIGHT]") < result.stdout.index("level[AITKIN]")
    assert st.load("fit.nc")["level[LAKE]"].mean() == pytest.approx(-20, abs=0.5)
    assert run(["summary", "fit.nc", "slope"]) == 0
    assert "slope" in (shown := capsys.readouterr().out) and "level" not in shown
    assert run(["report", "fit.nc"]) == 0
    assert "level[LAKE]" in (files / "fit.html").read_text()


def test_a_builtin_program_is_cross_checked_and_reported(files, capsys):
    assert (
        run(["sample", "beta_binomial", *SETS, "--seed=1", "--engine=embedded", "--crosscheck", "--report=r.html"]) == 0
    )
    assert "agree" in capsys.readouterr().out.lower() and (files / "r.html").exists()


def test_a_fit_that_is_not_ok_has_its_own_status(capsys):
    assert run(["sample", "beta_binomial", "coin.json", "--draws=10", "--engine=embedded", "--save=fit.nc"]) == 1
    assert "NOT OK" in capsys.readouterr().out
    assert run(["summary", "fit.nc"]) == 1


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("sample nowhere.stan", "Cannot read nowhere.stan"),
        ("sample .", "Cannot read"),
        ("sample beta_binomal", "Did you mean 'beta_binomial'"),
        ("sample old.stan", "array[3] int y;"),
        ("sample coin.json beta_binomial", "coin.json, line 1"),
        ("sample beta_binomial", "lack trials"),
        ("sample beta_binomial lacking.json", "trials (found 'trial')"),
        ("sample beta_binomial nowhere.csv", "Cannot read nowhere.csv"),
        ("sample beta_binomial coin.json --set successes=11", "upper=trials (10)"),
        ("sample beta_binomial coin.json --set sucesses=1", "Did you mean 'successes'"),
        ("sample beta_binomial coin.json --set trials", "NAME=VALUE"),
        ("sample beta_binomial coin.json --inits misspelt.json", "Did you mean 'pi'"),
        ("sample beta_binomial coin.json --coords coin.json", "must be a list"),
        ("sample beta_binomial coin.json --omit pi", "no transformed parameter"),
        ("sample beta_binomial coin.json --chains 0", "chains must be"),
        ("sample beta_binomial coin.json --chains many", "many"),
        ("sample beta_binomial coin.json --draws 1000000000", "GB"),
        ("sample beta_binomial coin.json --timeout nan", "timeout"),
        ("sample beta_binomial coin.json --drawz 1", "--drawz"),
        ("sample beta_binomial coin.json --save coin.json", "would overwrite"),
        ("sample beta_binomial coin.json --save a --report a", "would overwrite"),
        ("sample beta_binomial coin.json --save nowhere/fit.nc", "folder is missing"),
        ("sample beta_binomial coin.json --save coin.json/fit.nc", "folder is missing"),
        ("summary coin.json", "not a saved fit"),
        ("report nowhere.nc", "Cannot read"),
        ("report .", "Cannot read"),
        ("resample", "resample"),
    ],
)
def test_a_mistake_gives_a_short_message_and_status_2(arguments, complaint, capsys):
    assert run(arguments.split() + ["--engine=embedded"] * arguments.startswith("sample")) == 2
    errors = capsys.readouterr().err
    assert complaint in errors and "Traceback" not in errors and len(errors.splitlines()) < 9


@pytest.mark.parametrize("arguments", [["--help"], ["sample", "--help"], ["--version"]])
def test_help_imports_nothing_heavy(arguments):
    result = command(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0 and result.stdout
    assert "stanchion.cli" in result.stderr and " numpy\n" not in result.stderr


def test_doctor_tells_a_working_installation_from_a_broken_one(files, monkeypatch, capsys):
    assert run(["doctor"]) == 0 and capsys.readouterr().out.count(": ok (") == 2
    monkeypatch.setenv("CMDSTAN", str(files))
    assert run(["doctor"]) == 1 and "cmdstan: BROKEN. $CMDSTAN" in capsys.readouterr().out
    assert run(["install-cmdstan"]) == 2 and "Correct or unset it" in capsys.readouterr().err


def test_clearing_the_cache_spares_the_toolchain_and_other_files(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("STANCHION_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    for name in ("builds", "toolchain", "mine"):
        (folder / name).mkdir()
    assert run(["clear-cache"]) == 0
    assert sorted(entry.name for entry in folder.iterdir()) == ["mine", "toolchain"]


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_chains_and_leaves_no_files(sent, files):
    st.Model.from_code(PROGRAM, "cmdstan")
    (files / "slow.stan").write_text(PROGRAM)
    (files / "slow.json").write_text(json.dumps(SLOW))
    (scratch := files / "scratch").mkdir()
    words = [sys.executable, "-m", "stanchion", "sample", "slow.stan", "slow.json", "--no-survey", "--warmup=99999999"]
    with subprocess.Popen(
        words, stderr=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": str(scratch)}
    ) as process:
        chains = wait_until(lambda: running_chains(process.pid))
        process.send_signal(sent)
        assert "Traceback" not in process.communicate(timeout=30)[1] and process.returncode == 130
    assert not any(map(is_running, chains)) and not list(scratch.iterdir())


def test_a_closed_pipe_or_a_narrow_encoding_gives_no_traceback(files):
    county_table().replace("LAKE", "湖").to_csv("labels.csv", index=False)
    arguments = ["sample", "my model (1).stan", "labels.csv", "--engine=embedded", "--seed=1"]
    result = command(*arguments, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (result.returncode, result.stderr) == (0, "") and "\\u6e56" in result.stdout
    with subprocess.Popen([sys.executable, "-m", "stanchion", *arguments], stdout=-1, stderr=-1) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
