import html
import json
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from support import COUNTY_MODEL, ROOT, county_table

import stanchion as st

screenshot = runpy.run_path(str(ROOT / "scripts" / "screenshot.py"))


def written(subject, folder):
    return subject.report(folder / "report.html").read_text("utf-8")


def verdict(page):
    return html.unescape(re.search(r"<body>\s*<header[^>]*>\s*<h1>(.*?)</h1>", page)[1])


@pytest.mark.filterwarnings("error")
def test_every_kind_of_fit_has_a_small_report(fitted, kind, tmp_path):
    fit = fitted(kind)
    page = written(fit, tmp_path)
    assert len(page.encode()) < 1e6
    assert verdict(page).startswith("The sampler's checks found no" if fit.diagnose().ok else "Do not rely")
    assert str(ROOT) not in page and "/tmp/" not in re.sub('data:image[^"]*', "", page)
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_a_cross_check_sets_the_methods_side_by_side(fitted, tmp_path):
    page = written(st.crosscheck(fitted("coin")), tmp_path)
    assert verdict(page) == "Independent methods agree with this fit."
    for method in ("NUTS", "Metropolis", "exact"):
        assert f'<th scope="col">{method}</th>' in page and f"</i>{method}</span>" in page
    assert f"<td>{11 / 14:.4f}</td>" in page and '<tr class="marked"' not in page
    page = written(st.crosscheck(fitted("coin"), exact={"pi": stats.beta(9, 3)}), tmp_path)
    assert "disagree" in verdict(page) and '<tr class="marked"' in page
    check = st.crosscheck(fitted("divergent"), timeout=1, compile=False)
    assert verdict(written(check, tmp_path)).startswith("Do not rely")


@pytest.mark.parametrize("kind", ["coin", "two_peaks", "metropolis", "cmdstan"])
def test_the_script_repeats_the_draws(fitted, kind, tmp_path):
    fit, names = fitted(kind).extend(50), {}
    exec(html.unescape(re.search(r'<pre id="script">(.*?)</pre>', written(fit, tmp_path), re.DOTALL)[1]), names)
    np.testing.assert_array_equal(names["fit"].to_frame(), fit.to_frame())


@pytest.mark.filterwarnings("ignore::stanchion.FitWarning")
def test_rows_and_folders_stay_private(tmp_path):
    folder = tmp_path / "secret_client"
    folder.mkdir()
    (folder / "prior.stan").write_text("level ~ normal(0, noise / 1000);")
    code = COUNTY_MODEL.replace("level ~ normal(0, 30);", f'#include "{folder / "prior.stan"}"\n')
    (folder / "model.stan").write_text(code.replace("vector[N] log_lik;", "vector[N] log_lik; vector[N] copy = y;"))
    table = county_table().assign(y=lambda rows: rows["y"].round(1) + 0.0123)
    table.to_csv(folder / "rows.csv")
    fit = st.Model(folder / "model.stan", engine="embedded").sample(folder / "rows.csv", seed=1, survey=False)
    text = re.sub('data:image[^"]*', "", written(fit, tmp_path))
    assert "secret_client" not in text and "60 values, not shown" in text
    assert "copy[" not in text and not any(f"{value:.4f}" in text for value in table["y"])


def test_a_failed_report_leaves_the_earlier_one(fitted, tmp_path, monkeypatch):
    earlier = written(fitted("coin"), tmp_path)
    monkeypatch.setattr("stanchion.reporting.report.charts.charts_of", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        written(fitted("county"), tmp_path)
    assert [path.read_text("utf-8") for path in tmp_path.iterdir()] == [earlier]
    with pytest.raises(st.StanchionError, match="Cannot write"):
        written(fitted("coin"), tmp_path / "absent")


@pytest.mark.browser
def test_the_page_in_a_browser(fitted, tmp_path):
    check = st.crosscheck(fitted("hostile"), compile=False)
    pages = {
        "level[<script>document.title='run'</script>]": check.report(tmp_path / "a.html"),
        "2 separate modes": fitted("two_peaks").report(tmp_path / "b.html"),
        "non-centred spelling": fitted("divergent").report(tmp_path / "c.html"),
    }
    with screenshot["chromium"]() as browser:
        for expected, page in pages.items():
            for width in (320, 390, 1280):
                screenshot["show"](browser, page, width, 800)
                script = browser.execute_script
                assert script("return document.documentElement.scrollWidth") == width
                assert script("return document.querySelector('h1').getBoundingClientRect().bottom") < 200
                assert script("return document.scripts.length") == 0 and browser.title != "run"
                assert expected in script("return document.body.innerText")
                sizes = script("return [...document.images].map(image => [image.naturalWidth, image.width])")
                assert sizes and np.min(sizes) > 280
        events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
        requests = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
        asked = {request["request"]["url"] for request in requests if request["documentURL"].startswith("file:")}
        assert {url for url in asked if not url.startswith("data:")} == {page.as_uri() for page in pages.values()}
        assert not [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]


def test_the_demo(tmp_path):
    done = subprocess.run([sys.executable, ROOT / "scripts" / "demo.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Cross-check: agree" in done.stdout and done.stdout.endswith("report.html\n")
    assert (tmp_path / "output" / "posterior.png").read_bytes().startswith(b"\x89PNG")
    assert "agree" in verdict((tmp_path / "output" / "report.html").read_text("utf-8"))


def test_the_page_says_how_the_chains_were_started(fitted, tmp_path):
    fit = fitted("two_peaks")
    assert html.unescape(written(fit, tmp_path)).count(fit.plans[0]) == 1  # Both modes were started alike.
    assert "How the chains were started" not in written(fitted("metropolis"), tmp_path)
