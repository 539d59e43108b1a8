"""The report in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
QUESTION = "pca-euclidean"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, demo):
    page, trouble = browser.new_page(viewport={"width": 1280, "height": 850}), []
    address = (demo.folder / "report.html").as_uri()
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url == address or trouble.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert trouble == []


@pytest.fixture
def tests(demo):
    return demo.screen[demo.screen["question"] == QUESTION].dropna(subset="p")


def keys(tests):
    return list(tests["question"] + "|" + tests["predictor"] + "|" + tests["view"])


def shown(page):
    cards = page.locator(f'[data-card^="{QUESTION}|"]:visible')
    return cards.evaluate_all("cards => cards.map(card => card.dataset.card)")


def show_all(page):
    page.get_by_role("button", name="Show all").first.click()


def test_cards_start_with_the_most_significant_and_all_can_be_shown(page, tests):
    assert shown(page) == keys(tests)[:9]
    show_all(page)
    assert shown(page) == keys(tests)


def test_search_finds_names_and_plain_words(page, tests):
    page.get_by_label("Search").fill("mean_fh")
    assert shown(page) == keys(tests[tests["predictor"].str.contains("MEAN_FH")])[:9]
    page.get_by_label("Search").fill("TILT head")
    assert shown(page) == keys(tests[tests["predictor"] == "EYE_ANGLE"])
    page.get_by_label("Search").fill("no such thing")
    assert shown(page) == []
    assert page.get_by_text("No card matches.").first.is_visible()


def test_filters_combine(page, tests):
    show_all(page)
    page.locator("[name=view]").select_option("probe")
    assert shown(page) == keys(tests.query("view == 'probe'"))
    page.get_by_label("Findings only").check()
    assert shown(page) == keys(tests.query("view == 'probe' and q < 0.05"))


@pytest.mark.parametrize("order", ["auc", "thesis"])
def test_sorting(page, tests, order):
    show_all(page)
    page.get_by_label("Sort by").select_option(order)
    tests = tests.set_axis(keys(tests)).loc[shown(page)]
    if order == "auc":
        assert (tests["auc"] - 0.5).abs().diff().max() < 2e-5
    else:
        smallest = tests[["p_less", "p_two_sided", "p_greater"]].min(axis=1)
        assert (smallest / smallest.shift()).min() > 0.999
    assert len(tests) > 200


def test_a_heat_map_cell_leads_to_its_card_even_if_hidden(page):
    page.locator(".heat tr", has_text="Clockwise head tilt").first.locator("a").first.click()
    assert page.locator(":target").get_attribute("data-card") == f"{QUESTION}|EYE_ANGLE|probe"
    assert 0 < page.locator(":target").bounding_box()["y"] < 400


def test_the_controls_work_by_keyboard(page, tests):
    page.get_by_label("Search").focus()
    for key in ("Tab", "ArrowDown", "Tab", "Tab", "Space"):
        page.keyboard.press(key)
    assert shown(page) == keys(tests.query("view == 'probe' and q < 0.05"))[:9]


def test_the_first_screen_has_each_rate_and_its_first_condition(page):
    for panel in page.locator(".panels .panel").all():
        box = panel.locator(".conditions li").first.bounding_box()
        assert box["y"] + box["height"] < 850


def test_a_phone_needs_no_sideways_scrolling(page):
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_without_javascript_every_card_shows(browser, demo, tests):
    page = browser.new_page(java_script_enabled=False)
    page.goto((demo.folder / "report.html").as_uri())
    assert page.locator(f'[data-card^="{QUESTION}|"]:visible').count() == len(tests)
    assert not page.locator(".controls").is_visible()


def test_links_stay_inside_the_notebook_view(browser, demo, tmp_path):
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{demo._repr_html_()}", "utf-8")
    page = browser.new_page()
    page.goto((tmp_path / "notebook.html").as_uri())
    frame = page.frame_locator("iframe")
    frame.locator(".conditions a").first.click()
    assert frame.locator(".card:target").is_visible()
    assert frame.locator(".card:target use").first.evaluate("use => use.getBBox().width") == 130
