import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from covstudy.analysis.groups import FalseMatchTally, group_rates, spread
from covstudy.analysis.intervals import rate_interval, two_subject_rate_interval
from covstudy.analysis.levels import as_levels, cross
from covstudy.analysis.questions import Question

SUBJECT = np.repeat(np.arange(30), 4)
SAME = SUBJECT[:, None] == SUBJECT
PROBE, TARGET = np.nonzero(SAME & ~np.eye(120, dtype=bool))


@pytest.fixture
def levels():
    rng = np.random.default_rng(0)
    columns = {
        "site": rng.choice(list("xyz"), 30)[SUBJECT],
        "hat": rng.choice(["on", "off", None], 120),
    }
    return pd.DataFrame(columns).astype("category")


def question(failed):
    return Question("m", ("m",), np.arange(len(PROBE)), ~failed, SUBJECT[PROBE])


def test_metadata_becomes_readable_levels():
    metadata = pd.DataFrame(
        {
            "age": np.arange(20.0, 50),
            "stamp": 20240100.0 + np.arange(30),
            "close": 1 + np.arange(30) / 1e6,
            "flag": [0, 1, np.nan] * 10,
            "heap": [*np.arange(1, 8) / 3, *[100] * 23],
            "sex": pd.Categorical(["f", "m"] * 15, ["f", "m", "unused"]),
            "name": pd.Categorical(np.arange(30).astype(str)),
            "constant": 1.0,
            "empty": np.nan,
        }
    )

    levels = as_levels(metadata)

    assert {name: levels[name].value_counts().to_dict() for name in levels} == {
        "age": {"20 to 29": 10, "30 to 39": 10, "40 to 49": 10},
        "stamp": {f"202401{n}0 to 202401{n}9": 10 for n in range(3)},
        "close": {"1 to 1.000009": 10, "1.00001 to 1.000019": 10, "1.00002 to 1.000029": 10},
        "flag": {"0": 10, "1": 10},
        "heap": {"0.3333 to 2.333": 7, "100": 23},
        "sex": {"f": 15, "m": 15},
    }


def test_crossed_levels_are_missing_where_either_is(levels):
    crossed = cross(levels, "site", "hat")

    assert crossed.name == "site × hat"
    assert crossed.isna().equals(levels["hat"].isna())
    assert list(crossed.dropna()) == [f"{site} × {hat}" for site, hat in levels.dropna().to_numpy()]


@pytest.mark.parametrize("ordered", [True, False])
def test_rates_equal_a_literal_count(levels, ordered):
    failed = np.random.default_rng(1).random(len(PROBE)) < 0.2

    rates = group_rates(levels, PROBE, TARGET, question(failed), ordered=ordered)

    assert len(rates) == (5 if ordered else 6)
    for row in rates.itertuples():
        first, second = (levels[row.column].to_numpy(object)[side] for side in (PROBE, TARGET))
        inside = (first == row.level) & (ordered | (second == row.level))
        if row.level == "mixed":
            inside = (first != second) & pd.notna(first) & pd.notna(second)
        counts = pd.Series(failed[inside]).groupby(SUBJECT[PROBE][inside]).agg(["sum", "size"])
        assert (row.subjects, row.events, row.trials) == (len(counts), *counts.sum())
        assert_allclose([row.rate, row.low, row.high], rate_interval(*counts.to_numpy().T))


def test_a_level_called_mixed_is_kept_apart_from_mixed_pairs():
    levels = pd.DataFrame({"origin": pd.Categorical(["mixed", "other"] * 60)})

    rates = group_rates(levels, PROBE, TARGET, question(PROBE < 9), ordered=False)

    assert list(rates["level"]) == ["mixed", "other", "mixed pair"]


def test_false_match_rates_equal_a_literal_count_however_they_were_added(levels):
    probes, gallery = np.arange(80), np.arange(30, 120)
    met = np.zeros_like(SAME)
    met[np.ix_(probes, gallery)] = True
    met &= ~SAME
    matched = met & (np.random.default_rng(1).random(met.shape) < 0.05)
    whole, listed = FalseMatchTally(levels, SUBJECT), FalseMatchTally(levels, SUBJECT)
    whole.add_all(probes, gallery)
    whole.add_matches(*np.nonzero(matched))
    listed.add_listed(*np.nonzero(met))
    for block in np.array_split(np.argwhere(matched), 3):
        listed.add_matches(*block.T)

    rates = whole.rates()

    pd.testing.assert_frame_equal(rates, listed.rates())
    assert len(rates) == 5
    for row in rates.itertuples():
        inside = (levels[row.column] == row.level).to_numpy()
        tables = [table & np.outer(inside, inside) for table in (matched, met)]
        counts = [np.bincount(SUBJECT, table.sum(0) + table.sum(1)) for table in tables]
        assert [row.events, row.trials] == [table.sum() for table in tables]
        assert_allclose([row.rate, row.low, row.high], two_subject_rate_interval(*counts))


def test_spread_skips_tiny_levels_and_gives_no_ratio_over_zero():
    rates = pd.DataFrame(
        [
            ("a", "x", 9, 90, 0.1, 0.05, 0.2),
            ("a", "y", 9, 90, 0.4, 0.3, 0.5),
            ("a", "tiny", 1, 9, 1.0, np.nan, np.nan),
            ("b", "x", 9, 90, 0.0, 0.0, 0.3),
            ("b", "y", 9, 90, 0.2, 0.1, 0.5),
            ("c", "x", 9, 90, 0.2, 0.1, 0.5),
        ],
        columns=["column", "level", "subjects", "trials", "rate", "low", "high"],
    )

    table = spread(rates)

    assert_allclose(table["ratio"], [4, np.nan, np.nan])
    assert list(table["highest"]) == ["y", "y", ""]
    assert list(table["separated"]) == [True, False, False]
    assert list(table["note"] != "") == [False, True, True]


def test_no_levels_or_no_pairs_give_empty_tables(levels):
    nothing = np.array([], np.intp)
    no_pairs = Question("m", ("m",), nothing, nothing.astype(bool), nothing)
    blank = pd.DataFrame({"blank": pd.Categorical([None] * 120)})

    assert spread(group_rates(levels, PROBE, TARGET, no_pairs, ordered=False)).empty
    assert group_rates(blank, PROBE, TARGET, question(PROBE < 9), ordered=False).empty
    assert FalseMatchTally(levels, SUBJECT).rates().empty
    assert FalseMatchTally(levels[[]], SUBJECT).rates().empty
