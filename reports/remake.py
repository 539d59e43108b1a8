"""Remake the demo's report and the README's screenshot: python reports/remake.py

It needs the dev extra, and Chromium on the PATH.
"""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import covstudy

HERE = Path(__file__).resolve().parent

with tempfile.TemporaryDirectory() as folder:
    covstudy.demo(folder)
    shutil.copyfile(Path(folder) / "report.html", HERE / "demo.html")

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1200, "height": 900}, device_scale_factor=1.5)
    page.goto((HERE / "demo.html").as_uri())
    page.screenshot(path=HERE / "demo.png")
