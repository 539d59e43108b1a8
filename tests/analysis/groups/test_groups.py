import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from covstudy.analysis.groups.gaps import GAPS, gaps_between_levels
from covstudy.analysis.groups.rates import GROUPS, rates_beside_the_rest
from covstudy.analysis.screening.features import Features
from covstudy.analysis.screening.questions import Question
from covstudy.evidence.comparisons import EachWithEach, OneByOne
from covstudy.evidence.levels import as_levels, cross
from covstudy.evidence.tally import FalseMatchTally
from covstudy.stats.intervals import rate_interval, two_subject_rate_interval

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
    return Question(
        "m", ("m",), Features({}, PROBE, TARGET, []), np.arange(len(PROBE)), ~failed, SUBJECT[PROBE]
    )


def rates_of(levels, question, ordered):
    return GROUPS.of(rates_beside_the_rest(levels, question, ordered=ordered), matcher="m")


def gaps_of(rates):
    if "rate_elsewhere" not in rates:  # The extremes need no more than each level's own rate.
        rates = rates.assign(rate_elsewhere_low=np.nan)
    return GAPS.of(gaps_between_levels(rates, 0.05), matcher="m", of="groups")


def one_by_one(probe, target, weight=1.0, subject=SUBJECT):
    return OneByOne(subject, probe, target, np.broadcast_to(weight, len(probe)))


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
        "heap": {"0.3 to 2.3": 7, "100": 23},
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

    rates = rates_of(levels, question(failed), ordered=ordered)

    assert len(rates) == (5 if ordered else 6)
    for row in rates.itertuples():
        first, second = (levels[row.column].to_numpy(object)[side] for side in (PROBE, TARGET))
        inside = (first == row.level) & (ordered | (second == row.level))
        if row.two_levels:
            assert row.level == "off + on"
            inside = (first != second) & pd.notna(first) & pd.notna(second)
        counts = pd.Series(failed[inside]).groupby(SUBJECT[PROBE][inside]).agg(["sum", "size"])
        assert (row.subjects, row.events, row.trials) == (len(counts), *counts.sum())
        assert_allclose([row.rate, row.low, row.high], rate_interval(*counts.to_numpy().T))


def test_pairs_of_two_levels_are_named_by_both_and_enter_no_ratio():
    levels = pd.DataFrame({"place": pd.Categorical(["in", "in", "out", "out"] * 29 + ["x"] * 4)})
    levels.loc[::8, "place"] = "x"
    place = levels["place"].to_numpy(object)
    failed = (place[PROBE] != place[TARGET]) | (PROBE % 5 == 0)

    rates = rates_of(levels, question(failed), ordered=False)

    assert list(rates["level"]) == ["in", "out", "x", "in + out", "in + x", "out + x"]
    assert list(rates["rate"] == 1) == list(rates["two_levels"]) == [False] * 3 + [True] * 3
    assert set(gaps_of(rates).loc[0, ["highest", "lowest"]]) == {"in", "out"}


@pytest.mark.parametrize("by_probe", [False, True])
def test_false_match_rates_equal_a_literal_count_however_they_were_added(levels, by_probe):
    probes, gallery = np.arange(81), np.arange(30, 120)
    met = np.zeros_like(SAME)
    met[np.ix_(probes, gallery)] = True
    met &= ~SAME
    matched = met & (np.random.default_rng(1).random(met.shape) < 0.05)
    whole, listed = (FalseMatchTally(levels, SUBJECT, by_probe) for _ in range(2))
    whole.add_compared(EachWithEach(SUBJECT, probes, gallery))
    whole.add_matches(*np.nonzero(matched))
    listed.add_compared(one_by_one(*np.nonzero(met)))
    for block in np.array_split(np.argwhere(matched), 3):
        listed.add_matches(*block.T)

    rates = whole.rates()

    pd.testing.assert_frame_equal(rates, listed.rates())
    assert list(rates["against"] == "any level") == [False] * 3 + [by_probe] * 2
    for row in rates.itertuples():
        inside = (levels[row.column] == row.level).to_numpy()
        counted = np.outer(inside, inside | (row.against == "any level"))
        tables = [table & counted for table in (matched, met)]
        counts = [np.bincount(SUBJECT, table.sum(0) + table.sum(1)) for table in tables]
        between = tables[1].reshape(30, 4, 30, 4).sum(axis=(1, 3))
        sizes = np.triu(between + between.T)
        expected = two_subject_rate_interval(*counts, sizes.sum() ** 2 / (sizes**2).sum())
        assert [row.events, row.trials] == [table.sum() for table in tables]
        assert_allclose([row.rate, row.low, row.high], expected)
        rest = rates[(rates["column"] == row.column) & (rates["level"] != row.level)]
        assert row.rate_elsewhere == pytest.approx(rest["events"].sum() / rest["trials"].sum())


def test_a_condition_noted_for_probes_alone_has_false_match_rates():
    is_probe = np.arange(120) % 4 > 0
    light = np.where(is_probe, np.where(SUBJECT < 10, "day", "night"), None)
    tally = FalseMatchTally(pd.DataFrame({"light": pd.Categorical(light)}), SUBJECT, by_probe=True)

    tally.add_compared(EachWithEach(SUBJECT, np.flatnonzero(is_probe), np.flatnonzero(~is_probe)))

    assert tally.rates()[["subjects", "trials"]].to_numpy().tolist() == [[10, 870], [20, 1740]]


def test_a_weight_counts_a_comparison_that_many_times(levels):
    probe, target = np.nonzero(~SAME)
    times = np.random.default_rng(0).integers(1, 4, len(probe))
    weighted, repeated = FalseMatchTally(levels, SUBJECT), FalseMatchTally(levels, SUBJECT)
    weighted.add_compared(one_by_one(probe, target, times.astype(float)))
    weighted.add_matches(probe[::50], target[::50], weight=2)
    repeated.add_compared(one_by_one(probe.repeat(times), target.repeat(times)))
    repeated.add_matches(probe[::50].repeat(2), target[::50].repeat(2))

    pd.testing.assert_frame_equal(weighted.rates(), repeated.rates())


def partner_coverage(subjects, partners, rate, look_alikes, repeats):
    """Each subject meets only a few others, 25 times each."""
    rng = np.random.default_rng(0)
    first = np.arange(0, subjects, 2).repeat(partners)
    second = (first + 1 + 2 * np.resize(np.arange(partners), len(first))) % subjects
    levels = pd.DataFrame({"all": pd.Categorical(["x"] * subjects)})
    bar, covered = special.ndtri(rate) * np.hypot(1, look_alikes), []
    for _ in range(repeats):
        n_false = rng.binomial(25, special.ndtr(rng.normal(bar, look_alikes, len(first))))
        tally = FalseMatchTally(levels, np.arange(subjects))
        tally.add_compared(
            one_by_one(first.repeat(25), second.repeat(25), subject=np.arange(subjects))
        )
        tally.add_matches(first.repeat(n_false), second.repeat(n_false))
        row = tally.rates().iloc[0]
        covered.append(row["low"] <= rate <= row["high"])
    return np.mean(covered)


@pytest.mark.parametrize(("subjects", "partners"), [(40, 1), (200, 1), (40, 3)])
def test_false_match_intervals_cover_where_each_subject_has_few_partners(subjects, partners):
    assert partner_coverage(subjects, partners, rate=0.01, look_alikes=3, repeats=150) >= 0.93


def ratio_coverage(true_rates, subjects, pairs, clustering, repeats):
    """Return how often the ratio's interval holds the true ratio of the two levels picked."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(repeats):
        rows = []
        for level, rate in enumerate(true_rates):
            own = rng.beta(rate / clustering, (1 - rate) / clustering, subjects)
            interval = rate_interval(rng.binomial(pairs, own), np.full(subjects, pairs))
            rows.append(("c", level, subjects, subjects * pairs, *interval))
        columns = ["column", "level", "subjects", "trials", "rate", "low", "high"]
        gap = gaps_of(pd.DataFrame(rows, columns=columns)).iloc[0]
        truth = true_rates[int(gap["highest"])] / true_rates[int(gap["lowest"])]
        if gap["lowest_rate"]:
            covered.append(gap["ratio_low"] <= truth <= gap["ratio_high"])
    return np.mean(covered)


@pytest.mark.parametrize("true_rates", [[0.2] * 2, [0.2] * 12, [0.05, 0.1, 0.4]])
def test_the_ratio_of_the_extremes_covers_although_they_were_picked(true_rates):
    assert ratio_coverage(true_rates, subjects=100, pairs=10, clustering=0.2, repeats=200) >= 0.93


def test_a_gap_skips_tiny_levels_and_gives_no_ratio_over_zero():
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

    table = gaps_of(rates)

    assert_allclose(table["ratio"], [4, np.nan, np.nan])
    assert list(table["highest"].fillna("")) == ["y", "y", ""]
    assert list(table["separated"]) == [True, False, False]
    assert list(table["note"].notna()) == [False, True, True]


def test_no_levels_or_no_pairs_give_empty_tables(levels):
    nothing = np.array([], np.intp)
    no_pairs = Question(
        "m", ("m",), Features({}, PROBE, TARGET, []), nothing, nothing.astype(bool), nothing
    )
    blank = pd.DataFrame({"blank": pd.Categorical([None] * 120)})

    assert gaps_of(rates_of(levels, no_pairs, ordered=False)).empty
    assert rates_of(blank, question(PROBE < 9), ordered=False).empty
    assert FalseMatchTally(levels, SUBJECT).rates().empty
    assert FalseMatchTally(levels[[]], SUBJECT).rates().empty
