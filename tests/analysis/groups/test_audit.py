"""One study with known faults, held to literal counts and to the words that it gets."""

import re
from dataclasses import replace
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import gmean

import covstudy
from covstudy.analysis.groups import equity
from covstudy.analysis.groups.ratios import with_the_rest
from covstudy.render.audits import audits
from covstudy.render.sections import Section

pytestmark = pytest.mark.filterwarnings("error")
N, TARGET = 240, 0.01


@pytest.fixture(scope="module")
def known(study_of):
    """Site c has blurred photos, and the people of kind y look alike."""
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(N), rng.integers(3, 7, N))
    site = np.array(["a", "b", "c"], object)[np.arange(N) % 3]
    site[:2], site[2:8] = "tiny", None
    kind = np.where(np.arange(N) % 4 == 1, "y", "x")
    blur = rng.normal(size=len(subject)) + 1.3 * (site[subject] == "c")
    centres = rng.normal(size=(N, 48))
    centres[kind == "y", 0] += 3.5
    noise = np.where(blur > 1, 1.5, 0.75)[:, None] * rng.normal(size=(len(subject), 48))
    metadata = {
        "site": site[subject],
        "kind": kind[subject],
        "blur": blur,
        "hat": rng.choice(["on", "off", None], len(subject)),
        "smile": rng.normal(size=len(subject)) + (site[subject] == "c"),
        "planet": "earth",
    }
    vectors = centres[subject] + noise
    study = study_of(subject, vectors, metadata, fmr=TARGET)
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    first, second = np.triu_indices(len(subject), 1)
    pairs = pd.DataFrame(
        {"score": (unit @ unit.T)[first, second], "subject": subject[first]}
        | {name: metadata[name][first] for name in ("site", "kind", "hat")}
        | {f"other_{name}": metadata[name][second] for name in ("site", "kind", "hat")}
    )
    pairs["matches"] = pairs["score"] >= -study.tables["thresholds"]["threshold"][0] - 1e-9
    is_mated = subject[first] == subject[second]
    return SimpleNamespace(study=study, mated=pairs[is_mated], others=pairs[~is_mated])


def rows_of(known, table, column):
    return known.study.tables[table].query("column == @column").set_index("level")


def audits_of(study):
    section = Section(1, "m", study.about, study.tables, study.glossary(), ())
    return {(audit.column, audit.of): audit for audit in audits(section)}


def test_each_tables_counts_add_up_to_the_studys_totals(known):
    mated, others, every = known.mated, known.others, audits_of(known.study)
    totals = {
        "groups": [(~mated["matches"]).sum(), len(mated)],
        "false_matches": [others["matches"].sum(), len(others)],
    }

    for (_, of), audit in every.items():
        counts = [(row["events"], row["trials"]) for row in audit.shown]
        counts += [remainder[1:] for remainder in audit.remainders]
        assert list(np.sum(counts, axis=0)) == totals[of]
    for column in ("site", "kind", "hat"):
        lacks = mated[[column, f"other_{column}"]].isna().any(axis=1)
        listed = rows_of(known, "groups", column)[["events", "trials"]].sum()
        assert list(listed) == [(~mated["matches"][~lacks]).sum(), (~lacks).sum()]
        within = others["matches"][others[column] == others[f"other_{column}"]]
        listed = rows_of(known, "false_matches", column)[["events", "trials"]].sum()
        assert list(listed) == [within.sum(), len(within)]
    between = rows_of(known, "false_matches_between", "kind")[["events", "trials"]].sum()
    assert list(between) == totals["false_matches"]


@pytest.mark.parametrize("level", "abc")
def test_a_ratio_is_against_the_other_levels_together(known, level):
    people = known.mated.groupby(["site", "subject"])["matches"].mean().rsub(1)
    within = known.others.query("site == other_site").set_index("site")["matches"]

    for table, errors in (("groups", people), ("false_matches", within)):
        expected = errors.loc[level].mean() / errors.drop(level).mean()
        assert rows_of(known, table, "site")["ratio"][level] == pytest.approx(expected)


@pytest.mark.parametrize("level", "xy")
def test_a_levels_threshold_is_the_last_that_keeps_to_the_target(known, level):
    scores = np.sort(known.others.query("kind == other_kind == @level")["score"])[::-1]
    score = scores[int(TARGET * len(scores)) - 1]
    fails = (known.mated["score"] < score).groupby(known.mated["subject"]).mean().mean()

    row = rows_of(known, "group_thresholds", "kind").loc[level]

    assert_allclose([row["score"], row["rate"]], [score, fails], rtol=1e-5)
    assert row["strictest"] == row["above_target"] == (level == "y")


def test_a_threshold_beyond_the_closest_comparisons_is_estimated(study_of, monkeypatch):
    rng, subject = np.random.default_rng(0), np.arange(400) // 2
    vectors = rng.normal(size=(200, 16))[subject] + rng.normal(size=(400, 16))
    arguments = subject, vectors, {"kind": np.array(["x", "y"])[subject % 2]}
    exact = study_of(*arguments, fmr=0.05).tables["group_thresholds"]
    monkeypatch.setattr("covstudy.evidence.impostors.N_CLOSEST", 1000)
    monkeypatch.setattr("covstudy.evidence.impostors.N_SAMPLED", 30_000)

    rough = study_of(*arguments, fmr=0.05).tables["group_thresholds"]

    assert_allclose(rough["score"], exact["score"], rtol=0.03)
    assert rough["note"].str.startswith("estimated").all()


def test_rates_that_were_stored_without_the_rest_get_it_from_each_other(known):
    rates = known.study.tables["false_matches"]

    derived = with_the_rest(rates.drop(columns=["rate_elsewhere", "rate_elsewhere_low"]))

    assert_allclose(derived["rate_elsewhere"], rates["rate_elsewhere"])
    of_two = derived.query("column == 'kind'")
    assert_allclose(of_two["rate_elsewhere_low"], of_two["low"][::-1])


def test_the_measures_of_equity_follow_their_formulas_for_people_alone(known):
    rates = rows_of(known, "groups", "site")["rate"].drop("tiny")
    differences = sum(abs(a - b) for a, b in permutations(rates, 2))
    gaps = known.study.tables["group_gaps"].query("of == 'groups'").set_index("column")

    assert gaps["max_over_geomean"]["site"] == pytest.approx(rates.max() / gmean(rates))
    assert gaps["gini"]["site"] == pytest.approx(3 / 2 * differences / (2 * 9 * rates.mean()))
    assert gaps["gini"]["site"] > gaps["gini_by_chance"]["site"] > 0
    assert np.isnan(gaps["gini"]["hat"])
    assert equity.measures(np.array([0, 0, 0.2])) == {"gini": pytest.approx(1)}


def test_chance_is_that_of_a_literal_shuffle(known):
    rng, people = np.random.default_rng(1), known.mated.groupby("subject")["matches"].mean()
    shuffles = (np.split(rng.permutation(1 - people), [N // 4]) for _ in range(3000))
    ginis = [abs(a.mean() - b.mean()) / (a.mean() + b.mean()) for a, b in shuffles]

    gap = known.study.tables["group_gaps"].query("of == 'groups' and column == 'kind'").iloc[0]

    assert gap["gini_by_chance"] == pytest.approx(np.quantile(ginis, 0.95), rel=0.1)


def test_the_summary_has_one_line_that_names_the_cause_and_the_remedy(known):
    lines = [" ".join(line.split()) for line in str(known.study).split("\n  - ")]

    (line,) = [line for line in lines if "differs by" in line]
    assert line.startswith("The failure rate differs by site:")
    assert "blur accounts for most of the gap." in line
    assert "above the target of 1% within y" in line
    assert "every level of this set would meet the target" in line
    assert "smile" not in line
    confused = audits_of(known.study)["kind", "false_matches"].finding()
    assert confused.startswith("Among comparisons within one level, the false match rate differs")


def test_what_cannot_be_compared_gets_a_plain_statement(known):
    page = known.study.html()

    assert rows_of(known, "groups", "site")["note"]["tiny"] == "too few subjects for a ratio"
    assert "planet has only one value" in page
    assert ">No value</td>" in page
    assert (
        "No gap in the failure rate is shown" in audits_of(known.study)["hat", "groups"].finding()
    )
    for table in ("groups", "false_matches", "group_gaps"):
        rates = known.study.tables[table]
        assert (rates["ratio_high"] / rates["ratio_low"]).max() <= 1000


def test_each_audited_column_is_drawn(known, tmp_path):
    tables = known.study.tables
    fewer = {name: tables[name].assign(p=np.nan) for name in ("screen", "false_match_screen")}
    fewer["group_gaps"] = tables["group_gaps"].query("column == 'kind'")
    study = replace(known.study, tables=tables | fewer)

    (path,) = covstudy.figures(study, tmp_path, format="svg")

    assert path.name == "groups-1-kind.svg"
    assert "False match rate" in path.read_text()


@pytest.mark.parametrize(
    ("failing", "said"),
    [
        ([80], "No level of 3 people or more has a failure."),
        (range(1), "No gap in the failure rate is shown, which does not rule one out."),
        (range(30), "The failure rate differs by site: 75% for a, against 0% for b."),
    ],
)
def test_a_level_without_an_error_gets_no_ratio(failing, said):
    person = np.arange(81).repeat(2)
    rows = {"subject": person, "site": np.array(["a", "b", None])[person // 40]}
    rows["m"] = ~np.isin(person, failing)

    study = covstudy.screen(pd.DataFrame(rows), outcome="m")

    assert study.tables["groups"]["ratio"].isna().all()
    assert audits_of(study)["site", "groups"].finding() == said
    assert "no ratio, as it has no error" in study.html()


def test_a_lone_column_of_one_value_is_mentioned():
    rows = pd.DataFrame({"sex": "f", "ok": np.arange(60) % 3 > 0})

    assert "sex has only one value" in str(covstudy.screen(rows, outcome="ok"))


def test_a_gap_says_that_pairs_of_two_levels_are_in_neither_of_its_rates(known):
    every = audits_of(known.study)
    assert every["blur", "groups"].finding().startswith("Among pairs whose photos share a level,")
    assert every["site", "groups"].finding().startswith("The failure rate differs by site")


def test_a_gap_that_blur_explains_may_come_of_conditions(known):
    every = audits_of(known.study)
    assert every["site", "groups"].may_come_of_conditions
    assert not every["blur", "groups"].may_come_of_conditions


def test_a_column_that_is_a_condition_is_not_also_said_to_show_nothing(known):
    said = audits_of(known.study)["kind", "groups"].finding()
    assert said.startswith("The search for conditions") and "names kind. By them alone" in said
    others = known.study.tables["conditions"].query("predictor != 'kind=y'")
    unnamed = replace(known.study, tables=known.study.tables | {"conditions": others})
    assert audits_of(unnamed)["kind", "groups"].finding().startswith("No gap")


def test_equal_photos_are_shown_only_where_something_was_held_equal(known):
    groups = known.study.tables["groups"]
    plain = known.study.tables | {"groups": groups.assign(ratio_adjusted=groups["ratio"])}
    assert "With equal photos</th>" in known.study.html()
    page = replace(known.study, tables=plain).html()
    assert "With equal photos</th>" not in page and "holds equal the known" not in page
    assert not re.search(r'data-label="With equal photos">[^<]', page)
