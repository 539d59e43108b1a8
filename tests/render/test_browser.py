"""The report in a real browser."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import covstudy

QUESTION = "pca-euclidean"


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
    assert shown(page) == keys(tests)[:6]
    show_all(page)
    assert shown(page) == keys(tests)


def test_search_finds_names_and_plain_words(page, tests):
    page.get_by_label("Search").fill("mean_fh")
    assert shown(page) == keys(tests[tests["predictor"].str.contains("MEAN_FH")])[:6]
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
    assert shown(page) == keys(tests.query("view == 'probe' and q < 0.05"))[:6]


def test_the_first_screen_has_each_rate_and_the_first_condition(page):
    rates = page.locator("#summary .headline").all()
    assert len(rates) == 2
    for part in (*rates, page.locator("#summary .conditions tbody tr").first):
        expect(part).to_be_in_viewport(ratio=1)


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


def status(page):
    return page.get_by_role("status").first


@pytest.mark.parametrize("width", [1280, 360])
def test_back_returns_to_the_link_and_forward_to_its_card(page, width):
    page.set_viewport_size({"width": width, "height": 740})
    link = page.locator(".conditions a").last
    link.click()
    expect(page.locator(".card:target")).to_be_in_viewport(ratio=1)
    page.go_back()
    expect(link).to_be_in_viewport()
    page.go_forward()
    expect(page.locator(".card:target")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("width", [1280, 360])
def test_back_restores_the_very_place_and_the_focus(page, width):
    page.set_viewport_size({"width": width, "height": 740})
    link = page.locator(".heat a").nth(60)
    link.focus()
    top = link.bounding_box()["y"]
    page.keyboard.press("Enter")
    expect(page.locator(".card:target")).to_be_in_viewport()
    page.go_back()
    expect(link).to_be_focused()
    assert link.bounding_box()["y"] == pytest.approx(top, abs=1)


def test_a_search_after_a_link_brings_its_results_into_view(page):
    page.locator(".conditions a").last.click()
    page.mouse.wheel(0, 700)
    page.get_by_label("Search").fill("tilt")
    expect(page.locator(".card:visible").first).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(
    ("word", "predictor"),
    [("blur", "SHARPNESS"), ("pose", "EYE_ANGLE"), ("side light", "DMEAN_LR_SIDES")],
)
def test_search_knows_the_summarys_words(page, word, predictor):
    page.get_by_label("Search").fill(word)
    assert predictor in {key.split("|")[1] for key in shown(page)}


def test_search_finds_expression(show, people):
    them = people()
    table = them.table[["image"]].assign(MOUTH_WIDTH=them.table["blur"])
    page = show(covstudy.run(embeddings={"m": them.embeddings}, metadata=table, weakest=0.3))
    page.get_by_label("Search").fill("expression")
    expect(page.locator(".card:visible").first).to_contain_text("MOUTH_WIDTH")


def test_the_page_uses_no_word_that_readers_did_not_understand(page):
    page.locator("#methods, code, form").evaluate_all("all => all.forEach(part => part.remove())")
    jargon = r"screened|holds between|\(t\)|MAD|pAUC|sample of the rest|TSTAT|UNMEASURED"
    assert not re.search(jargon, page.locator("main").text_content())


def test_a_later_matchers_details_are_folded_and_open_without_javascript(browser, demo):
    page = browser.new_page(java_script_enabled=False)
    page.goto((demo.folder / "report.html").as_uri())
    folded = page.locator("details", has_text="Hardest for bayesian-ml")
    face = folded.locator(".face").first
    expect(page.get_by_role("heading", name=f"Hardest for {QUESTION}")).to_be_visible()
    expect(face).to_be_hidden()
    assert page.locator(".heat:visible").count() == 1 < page.locator(".heat").count()
    folded.locator("summary").first.click()
    expect(face).to_be_visible()


def test_what_is_folded_is_printed(page):
    assert page.locator("details.folded:not([open])").count()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert not page.locator("details:not([open])").count()
    expect(page.get_by_text("Hardest for bayesian-ml")).to_be_visible()


def test_a_cards_rates_have_ticks_and_its_values_a_unit(page):
    page.get_by_label("Search").fill("MEAN_WHOLE")
    card = page.locator(".card:visible").first
    top, middle, zero = card.locator("g.end text").all()
    assert [tick.text_content()[-1] for tick in (top, middle, zero)] == ["%", "%", "0"]
    assert zero.bounding_box()["y"] - top.bounding_box()["y"] > 60
    assert top.bounding_box()["x"] >= card.bounding_box()["x"]
    expect(card).to_contain_text("in grey levels")


def test_a_phone_starts_with_few_cards_and_folded_heat_maps(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.reload()
    assert len(shown(page)) == 2 and not page.locator(".heat:visible").count()
    page.get_by_text("Every predictor's AUC").first.click()
    assert page.locator(".heat:visible").count() == 1


def test_an_address_opens_at_its_card(browser, demo):
    page = browser.new_page()
    page.goto((demo.folder / "report.html").as_uri() + "#c2-150")
    expect(page.locator(".card:target")).to_be_in_viewport(ratio=1)


def test_a_link_to_a_filtered_card_keeps_the_count_true_and_filters_can_be_cleared(page, tests):
    page.get_by_label("Search").fill("no such thing")
    page.locator(".conditions a").first.click()
    assert len(shown(page)) == 1
    expect(status(page)).to_contain_text("Also showing 1 that you opened by a link.")
    page.get_by_role("button", name="Clear filters").first.click()
    expect(page.get_by_label("Search")).to_have_value("")
    page.locator(".heat tr", has_text="Clockwise head tilt").first.locator("a").first.click()
    assert len(shown(page)) > 6
    expect(status(page)).to_have_text(f"Showing {len(shown(page))} of {len(tests)} cards.")


@pytest.mark.parametrize("elsewhere", ["about:blank", "{}#methods"])
def test_controls_and_cards_agree_after_back(page, tests, elsewhere):
    page.locator("[name=view]").select_option("probe")
    page.goto(elsewhere.format(page.url))
    page.go_back()
    expect(page.locator("[name=view]")).to_have_value("probe")
    expect(status(page)).to_contain_text("view probe")
    assert shown(page) == keys(tests.query("view == 'probe'"))[:6]


def test_a_card_opened_from_the_heat_map_names_its_question_and_colours(page):
    page.locator(".overview").first.locator(".heat a").last.click()
    legend = page.locator(".card:target p", has=page.locator("i.B"))
    expect(legend).to_be_in_viewport()
    expect(legend).to_contain_text(QUESTION)


def test_the_overview_can_be_walked_or_skipped_by_keyboard(page):
    cells = page.locator(".heat a")
    cells.first.focus()
    page.keyboard.press("Tab")
    expect(cells.nth(1)).to_be_focused()
    page.get_by_text("Skip the overview").press("Enter")
    page.keyboard.press("Tab")
    expect(page.get_by_label("Search")).to_be_focused()


def test_a_region_of_the_face_leads_to_the_card_with_its_number(page):
    number = page.locator(".faces [aria-label=Strips] text").first
    number.click(force=True)  # The click goes through the number, to the region under it.
    expect(page.locator(".card:target .ours b").first).to_have_text(number.text_content())


def test_show_fewer_stays_at_the_button(page):
    show_all(page)
    page.get_by_role("button", name="Show fewer").click()
    expect(page.get_by_role("button", name="Show all").first).to_be_in_viewport()


def test_print_has_the_summarys_cards_the_definitions_and_the_filter(page):
    page.get_by_label("Search").fill("tilt")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    cited = page.locator(".conditions a").evaluate_all("links => links.map(link => link.hash)")
    assert cited and all(page.locator(card).is_visible() for card in cited)
    assert page.locator(".definitions:visible").count() == 1
    assert "Filter: “tilt”." in page.locator(".more:visible").first.inner_text()


def test_no_bar_covers_the_page_at_double_zoom(page):
    page.set_viewport_size({"width": 960, "height": 480})
    page.locator(".conditions a").last.click()
    expect(page.locator("nav")).not_to_be_in_viewport()
    expect(page.locator(".controls")).not_to_be_in_viewport()


@pytest.fixture(scope="module")
def mislabelled(demo, tmp_path_factory):
    """A study with faces and long names, in which the first photo shows the last person."""
    folder, faces = tmp_path_factory.mktemp("mislabelled"), demo.folder / "faces"
    table, rng = pd.read_csv(faces / "faces.csv"), np.random.default_rng(0)
    names = [f"Maximiliana_Featherstone_{n:04}.png" for n in table.index]
    for old, new in zip(table["path"], names, strict=True):
        shutil.copy(faces / old, folder / new)
    table.assign(path=names).to_csv(folder / "faces.csv", index=False)
    person = pd.factorize(table["subject"])[0]
    person[0] = person[-1]
    vectors = rng.normal(size=(24, 64))[person] + 0.2 * rng.normal(size=(len(names), 64))
    embeddings = {"m": (names, vectors)}
    return covstudy.run(folder / "faces.csv", folder / "out", embeddings=embeddings, faces=True)


def test_a_suspect_is_linked_graded_and_shown_beside_a_mate(browser, mislabelled):
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.set_content(mislabelled.html())
    page.locator(".asides li", has_text="mislabelled").get_by_role("link").click()
    case = page.locator(".suspects figure")
    expect(case).to_be_in_viewport()
    expect(case).to_contain_text("Strong case")
    assert [face.bounding_box()["width"] > 90 for face in case.locator(".face").all()] == [True] * 3
    mate, suspect, _ = case.locator("[title]").all_inner_texts()
    subject = mislabelled.images.set_index("image")["subject"]
    assert mate != suspect == subject.index[0] and subject[mate] == subject[suspect]


def test_a_face_is_embedded_once_and_drawn_wherever_it_is_named(browser, mislabelled):
    html = mislabelled.html()
    assert {html.count(jpeg) for jpeg in mislabelled.documents["thumbnails"].values()} == {1}
    page = browser.new_page(java_script_enabled=False)
    page.set_content(html)
    repeats = page.locator(".face use").evaluate_all("all => all.map(use => use.getBBox().width)")
    assert set(repeats) == {130}


def test_file_names_wrap_between_words_on_a_phone(browser, mislabelled):
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.set_content(mislabelled.html())
    lines_per_word = page.locator("span[title]").evaluate_all(
        """names => names.flatMap(name => [...name.childNodes]).filter(part => part.data)
        .map(word => {
            const range = new Range();
            range.selectNode(word);
            return range.getClientRects().length;
        })"""
    )
    assert set(lines_per_word) == {1}
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_sweep_lists_its_largest_effect_first(browser, demo):
    study = covstudy.sweep(demo.folder / "faces/faces.csv", repeats=2, galleries=2)
    page = browser.new_page()
    page.set_content(study.html())
    listed = [
        float(text.replace("−", "-")) for text in page.locator(".effects b").all_inner_texts()
    ]
    choices = study.tables["effects"].query("others == 'reference' and factor != 'trained_on'")
    changes = 100 * choices["change"]
    assert listed == pytest.approx(sorted(changes, key=abs, reverse=True), abs=0.051)
    assert (
        page.locator(".effects").evaluate("list => getComputedStyle(list).listStyleType") == "none"
    )


def test_labels_to_check_are_in_one_place_with_their_scores(browser):
    rng = np.random.default_rng(0)
    vectors = np.repeat(rng.normal(size=(30, 64)), 12, axis=0) + 0.3 * rng.normal(size=(360, 64))
    vectors[0], vectors[12] = rng.normal(size=64), vectors[-1]  # A stranger, and a copy.
    names = [f"s{n // 12}/{n % 12}.png" for n in range(360)]
    study = covstudy.run(embeddings={"m": (names, vectors)}, subject_pattern="([^/]+)/")
    page = browser.new_page()
    page.set_content(study.html())

    copy, stranger = page.locator("#cases .suspects figure").all()
    expect(copy).to_contain_text("s1/0.png")
    expect(stranger).to_contain_text("s0/0.png")
    expect(stranger).to_contain_text("It fails in all its 11 pairs")
    expect(page.locator("#cases .couples figure").first).to_contain_text("At cosine 1.")


def test_a_study_without_predictors_names_its_matcher_and_no_tests(browser):
    names = [f"s{n // 3}/{n % 3}.png" for n in range(90)]
    vectors = np.random.default_rng(0).normal(size=(90, 8))
    page = browser.new_page()
    page.set_content(
        covstudy.run(embeddings={"v2": (names, vectors)}, subject_pattern="(.+)/").html()
    )

    expect(page.locator("h1")).to_have_text("How often v2 fails")
    assert not re.search("t-test|screened|nothing to test", page.locator("main").inner_text())


def test_a_file_under_two_names_is_listed_with_both_faces(browser, demo, tmp_path):
    faces = shutil.copytree(demo.folder / "faces", tmp_path / "faces")
    shutil.copy(faces / "s01/1.png", faces / "s02/1.png")
    table = pd.read_csv(faces / "faces.csv").head(60)
    vectors = np.random.default_rng(0).normal(size=(60, 16))
    vectors[6] = vectors[0]
    embeddings = {"m": (table["path"], vectors)}
    page = browser.new_page()
    page.set_content(covstudy.run(table, images=faces, embeddings=embeddings, faces=True).html())

    expect(page.locator("#cases [data-test=copies]")).to_contain_text(
        "s02/1.png has the same bytes"
    )
    assert page.locator("#cases .couples figure").first.locator(".face").count() == 2
