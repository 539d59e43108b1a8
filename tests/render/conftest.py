import shutil

import pytest
from playwright.sync_api import sync_playwright

import covstudy


@pytest.fixture(scope="module")
def browser():
    found = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    if not (chromium := next(filter(None, found), None)):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def show(browser):
    page = browser.new_page()

    def show(study, width=1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.set_content(study.html())
        return page

    return show


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    return covstudy.demo(tmp_path_factory.mktemp("demo"), subjects=24)
