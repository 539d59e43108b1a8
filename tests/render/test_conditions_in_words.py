import numpy as np
import pandas as pd
import pytest

import covstudy
from covstudy.imagestats import PREDICTORS
from covstudy.render.clauses import clause
from covstudy.render.glossary import Glossary
from covstudy.render.numbers import percent

TABLE = pd.DataFrame(
    {
        "hat": ["yes", "no", None],
        "wet": [0.0, 1, 1],
        "sex": ["f", "m", "m"],
        "site": ["a", "b", "c"],
        "booth": pd.array([3, 5, 7], "Int64"),
        "year": [2018.0, 2019, 2019],
        "age": [20.0, 40, 80],
        "taken": pd.to_datetime(["2019-05-01", "2020-05-01", "2021-05-01"]),
        "EYE_ANGLE": [-30.0, 0, 30],
        "UNDER_EXPOSURE": [0, 0.1, 0.9],
        "UNMEASURED": [0, 0, 1],
    }
)
WORDS = Glossary({item.name: item for item in PREDICTORS}, {}, (0, 0, 0, 0), dict.fromkeys(TABLE))


@pytest.mark.parametrize(
    ("predictor", "view", "low", "high", "said"),
    [
        ("hat=yes", "max", 1, None, "either photo is marked “hat”"),
        ("hat=yes", "min", 1, None, "each photo is marked “hat”"),
        ("hat=yes", "min", None, 0, "either photo is not marked “hat”"),
        ("hat=yes", "absdiff", 1, None, "just one of the two photos is marked “hat”"),
        ("hat=yes", "diff", None, -1, "the target photo is marked “hat” but not the probe"),
        ("hat=yes", "diff", 1, None, "the probe photo is marked “hat” but not the target"),
        ("wet", "probe", 1, None, "the probe photo is marked “wet”"),
        ("sex=m", "value", None, 0, "sex is f"),
        ("site=b", "max", 1, None, "site is b in either photo"),
        ("site=b", "absdiff", 1, None, "site is b in just one of the two photos"),
        ("site", "same", 1, None, "site is the same in both photos"),
        ("booth", "same", None, 0, "booth differs between the two photos"),
        ("booth=5", "value", 1, None, "booth is 5"),
        ("year", "absdiff", 1, None, "year differs between the two photos"),
        ("year", "target", None, 2018, "year is 2018 in the target photo"),
        ("age", "max", None, 25, "age is 25 or less in both photos"),
        ("age", "diff", None, -5, "age is at least 5 lower in the probe than in the target"),
        ("age", "diff", 0, None, "age is no lower in the probe than in the target"),
        ("taken", "min", None, 18262, "taken is 2020-01-01 or earlier in either photo"),
        ("taken", "absdiff", 400, None, "taken differs between the two photos by 400 days or more"),
        ("taken", "diff", 1, None, "taken is at least 1 day later in the probe than in the target"),
        ("EYE_ANGLE", "min", None, -9, "tilted anticlockwise by 9° or more in either photo"),
        ("UNDER_EXPOSURE", "max", 0.07, None, "of the face is 7% or more in either photo"),
        ("UNMEASURED", "max", 1, None, "either photo could not be measured"),
    ],
)
def test_each_kind_of_column_reads_naturally(predictor, view, low, high, said):
    row = {"predictor": predictor, "view": view, "low": low, "high": high}
    assert clause(row, WORDS, TABLE[WORDS.column_of(predictor)], in_photos=True).endswith(said)


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    x = np.where(np.arange(2000) < 40, np.nan, rng.uniform(0, 100, 2000))
    ok = rng.random(2000) > np.where(x > 90, 0.6, 0.05)
    return covstudy.screen(pd.DataFrame({"ok": ok, "x": x}), outcome="ok")


def test_the_saving_of_a_broad_and_weak_condition_shrinks_with_its_whole_gap():
    x = np.arange(1000) % 2
    failed = np.arange(1000) // 2 < np.where(x, 40, 20)
    study = covstudy.screen(pd.DataFrame({"ok": ~failed, "x": x}), outcome="ok")
    expected = study.tables["conditions"]["rate_expected"].item()
    assert 0.06 < expected < 0.078
    # Two equal halves lie equally far from the rate of all, which is 6%.
    saved = 500 * 2 * (expected - 0.06) / 60
    assert f"could save {percent(saved)} of all" in " ".join(str(study).split())


def test_the_summary_gives_the_limit_the_saving_and_the_rate_under_none(study):
    failed, met = study.pairs["ok.success"] == 0, study.pairs["x"] >= 90
    expected = study.tables["conditions"]["rate_expected"].item()
    saved = met.sum() * (expected - failed[~met].mean()) / failed.sum()
    said = " ".join(str(study).split())
    assert f"Where x is 90 or more, {percent(expected)} of rows fail." in said
    for text in (said, study.html()):
        assert f"could save {percent(saved)} of all failures" in text
        assert f"Seen: {percent(failed[met].mean())} of {met.sum()} rows (95% interval" in text
        assert f"({(~met).sum():,} rows of 2,000), {percent(failed[~met].mean())} fail" in text
        assert "not known for 40 rows" in text


def test_a_study_without_conditions_names_its_findings(study):
    tables = {name: table for name, table in study.tables.items() if name != "conditions"}
    older = covstudy.Study(study.about, tables)
    assert "These go with failure: higher x." in " ".join(str(older).split())
    assert "older than conditions" in older.html()


def test_the_demo_finds_its_cliff_and_shows_faces_for_its_conditions(tmp_path):
    demo = covstudy.demo(tmp_path)
    (cliff,) = (item for item in demo.about["planted"] if item["cliff"])
    assert cliff["limits"] and np.allclose(cliff["limits"], cliff["cliff"], atol=0.2)
    of_matchers = demo.tables["conditions"]["question"].isin(demo.about["matchers"])
    assert demo.html().count('<figure class="examples') == of_matchers.sum()
