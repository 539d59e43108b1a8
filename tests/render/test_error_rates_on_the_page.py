"""What leads the report, and its tables and curves of error rates, in a real browser."""

import re

import numpy as np
import pandas as pd
import pytest

import covstudy
from covstudy.render import numbers


@pytest.fixture(scope="module")
def them(people):
    return people(subjects=60, each=3)


@pytest.fixture(scope="module")
def two(them):
    worse = them.vectors + 0.8 * np.random.default_rng(1).normal(size=them.vectors.shape)
    both = {"old": them.embeddings, "new": them.embeddings | {"embedding": worse}}
    return covstudy.run(embeddings=both, metadata=them.table[["image", "sex"]], fmr=0.01)


def largest_figures(page):
    sizes = page.locator("#summary b").evaluate_all(
        "all => all.map(b => [parseFloat(getComputedStyle(b).fontSize), b.textContent])"
    )
    return [text for size, text in sizes if size == max(sizes)[0]]


def test_a_watchlist_leads_with_its_own_two_rates(show, them):
    given = {"embeddings": {"m": them.embeddings}, "gallery": list(them.names[:60:3])}
    study = covstudy.run(**given, threshold=0.3)
    page, row = show(study), study.tables["open_set"].iloc[0]
    assert largest_figures(page) == [f"{row['fpir']:.0%}", f"{row['fnir']:.0%}"]
    for lead in (page.locator("#summary > div").first.inner_text(), str(study).split("\n\n")[1]):
        for words in ("FPIR", "FNIR", "cosine ≥ 0.3", "120 probes (40 people)", "40 (20 people)"):
            assert words in " ".join(lead.split())


def test_a_list_in_folds_leads_with_its_accuracy(show, them):
    first, second = np.tile(np.arange(0, 177, 3), 2), np.r_[1:177:3, 3:180:3]
    pairs = {"probe": them.names[first], "target": them.names[second], "fold": first % 2}
    study = covstudy.run(embeddings={"m": them.embeddings}, pairs=pd.DataFrame(pairs), fmr=0.1)
    accuracy = f"{study.tables['accuracy']['accuracy'][0]:.2%}"
    assert largest_figures(show(study)) == [accuracy]
    assert str(study).split("\n\n")[1].startswith(f"m has an accuracy of {accuracy}")


@pytest.fixture(scope="module")
def listed(them):
    """A list without folds, with too few impostors for the default false match rate."""
    first, second = np.tile(np.arange(0, 174, 3), 3), np.r_[1:174:3, 3:177:3, 6:180:3]
    pairs = pd.DataFrame({"probe": them.names[first], "target": them.names[second]})
    return covstudy.run(embeddings={"m": them.embeddings}, pairs=pairs)


def test_a_list_without_folds_leads_with_what_it_can_support(show, listed):
    eer = numbers.rate(listed.tables["thresholds"]["eer"][0])
    point = listed.tables["operating_points"].set_index("target_fmr").loc[0.1]
    least = 100 - 100 * point["fnmr_high"]
    assert largest_figures(show(listed)) == [eer]
    assert " ".join(str(listed).split("\n\n")[1].split()) == (
        f"m has an equal error rate of {eer}, and a true accept rate of "
        f"{numbers.percent(1 - point['fnmr'], 2)} (95% interval {least:.1f} "
        "to 100%) at a false accept rate of 10%, over 58 mated and 116 other pairs."
    )


def test_a_page_speaks_of_no_ring_or_false_match_that_it_lacks(show, listed):
    page = show(listed)
    assert page.locator("#verification .chart").count()
    for words in ("A ring marks", "Some may be wrong labels", "Add subjects"):
        assert words not in page.locator("main").text_content()
    assert not page.locator('#false-matches, [href="#false-matches"]').count()


def test_mated_scores_alone_get_no_empty_column_of_impostors(show, them):
    page = show(covstudy.run(similarities={"m": them.scores(them.mated)}, threshold=0.5))
    headings = page.locator("#cases th").all_inner_texts()
    assert headings == ["Image", "Fails", "Failed pairs", "Subject", "Fails", "Failed pairs"]


def test_a_hard_pairs_score_is_on_its_matchers_own_scale(show, drawn, people):
    them = people()
    pairs = them.scores(np.triu(them.mated | np.eye(72, k=6, dtype=bool)))[["probe", "target"]]
    given = {"embeddings": {"m": them.embeddings}, "pairs": pairs, "threshold": 0.5}
    study = covstudy.run(drawn / "faces.csv", **given, faces=True)
    (probe,), (target,) = them.positions(study.tables["hardest_pairs"].head(1))
    caption = show(study).locator("#cases h3 + .triples figcaption").first
    assert caption.inner_text() == f"At cosine {numbers.number(them.cosines[probe, target])}."


def test_one_false_match_rate_has_one_notation(show, two):
    measured = two.tables["thresholds"]["fmr"]
    assert ((measured > 0.00995) & (measured <= 0.01)).all()
    page = show(two)
    for said in (" ".join(str(two).split()), page.locator("#summary").inner_text()):
        assert said.count("(FMR 1%)") == 2
    own, points = page.locator("#verification table").all()
    assert own.locator("td:nth-child(3)").all_inner_texts() == ["1%", "1%"]
    assert points.locator("tbody", has_text="1%, this study").inner_text().count("\t1% (") == 2
    assert page.locator("#false-matches").inner_text().count("different people (1%)") == 2


@pytest.mark.parametrize("width", [360, 390])
def test_a_phone_shows_the_fnmr_and_every_groups_rates_without_scrolling(show, two, width):
    page = show(two, width)
    fnmr = page.locator('[data-test="operating-points"] th', has_text="false non-match")
    cells = page.locator(".audit td:visible")
    assert cells.count() > 40
    for part in (fnmr, cells):
        assert (
            max(part.evaluate_all("all => all.map(c => c.getBoundingClientRect().right)")) <= width
        )
    assert page.locator("#groups .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
    rate = page.locator(".audit .rate").first
    assert rate.inner_text().startswith(numbers.percent(two.tables["groups"]["rate"][0]))
    assert "per person" in rate.evaluate("cell => getComputedStyle(cell, '::before').content")


def test_no_cell_of_the_groups_runs_into_the_next(show, two):
    cells = show(two).locator(".audit td:has(.block)")
    assert cells.count()
    assert cells.evaluate_all("all => all.every(cell => cell.scrollWidth <= cell.clientWidth)")


def test_the_gates_three_outcomes_look_different(show, two):
    row, looks = two.tables["comparison"].iloc[0], {}
    for margin in (row["low"] / 2, row["difference"] + 0.02, 0.9):
        gate = show(covstudy.analyze(two, gate=margin)).locator('[data-test="gate"]')
        looks[gate.locator("b").inner_text()] = gate.evaluate(
            "p => [getComputedStyle(p).backgroundColor,"
            " getComputedStyle(p.firstChild, '::before').content]"
        )
    assert list(looks) == [
        "The gate failed: new is shown to be worse.",
        "The gate failed: too few people to tell.",
        "The gate passed.",
    ]
    assert [len(set(trait)) for trait in zip(*looks.values(), strict=True)] == [3, 3]


def test_matchers_stand_side_by_side_with_their_failure_rates_on_a_phones_screen(show, two):
    table = show(two, width=360).locator('[data-test="operating-points"]')
    assert table.locator("tbody td:nth-child(2)").all_inner_texts() == ["old", "new"] * 3
    assert table.locator("thead th").nth(2).inner_text() == "Failure rate per person"
    box = table.locator("thead th").nth(2).bounding_box()
    assert box["x"] + box["width"] <= 360
    gaps = [f"{100 * gap:+.1f}" for gap in two.tables["differences"]["difference"]]
    shown = table.locator("tbody tr:last-child td:nth-child(5)").all_inner_texts()
    assert [cell.split()[0] for cell in shown] == gaps
    assert table.page.locator('[data-test="differences"] circle').count() == 3


def test_the_trade_off_has_one_colour_per_matcher_and_one_notation(show, drawn):
    study = covstudy.run(drawn / "faces.csv", fmr=0.1)
    chart = show(study).locator("#verification .chart").first
    colours = chart.locator("> svg .line").evaluate_all(
        "all => all.map(g => getComputedStyle(g).color)"
    )
    names = [label.split(",")[0] for label in chart.locator(".legend li").all_inner_texts()]
    assert (
        len(set(zip(names, colours, strict=True)))
        == len(set(colours))
        == len(set(names))
        < len(names)
    )
    *ticks, _, _ = filter(None, chart.locator("> svg text").all_text_contents())
    assert ticks and all(re.fullmatch(r"[\d.]+%", tick) for tick in ticks)


def test_a_copied_table_has_one_line_for_each_row_and_no_ticks(show, two):
    table = show(two).locator("#groups table:has(.forest)").first
    copied = table.evaluate("t => (getSelection().selectAllChildren(t), getSelection().toString())")
    for text in (copied, table.inner_text()):
        lines = text.strip().splitlines()
        assert len(lines) == table.locator("tr").count()
        assert not re.search(r"\t[\d.]+%", lines[0])
