"""Remake docs/images/report.png, the top of the demo's report as headless Chromium shows it."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image
from selenium import webdriver

ROOT = Path(__file__).parents[1]
FLAGS = (
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--hide-scrollbars",
)  # fmt: skip


@contextmanager
def chromium() -> Iterator[webdriver.Chrome]:
    """The Chromium on PATH, logging its requests. Given both paths, Selenium downloads and reports nothing."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    driver = shutil.which("chromedriver")
    if not browser or not driver:
        raise FileNotFoundError("Install Chromium and chromedriver, as with `apt-get install chromium-driver`.")
    os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        for flag in (*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * is_root):
            options.add_argument(flag)
        with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
            yield session


def show(session: webdriver.Chrome, page: Path, width: int, height: int) -> None:
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
    session.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    session.get(page.resolve().as_uri())


def main() -> None:
    picture = ROOT / "docs" / "images" / "report.png"
    picture.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, chromium() as session:
        subprocess.run([sys.executable, ROOT / "scripts" / "demo.py", folder], check=True)
        page = Path(folder, "report.html")
        show(session, page, 900, 900)
        bottom = session.execute_script("return document.querySelector('figure').getBoundingClientRect().bottom")
        show(session, page, 900, round(bottom) + 8)
        session.save_screenshot(picture)
    Image.open(picture).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(picture, optimize=True)


if __name__ == "__main__":
    main()
