import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import integrate, stats
from statsmodels.stats.contingency_tables import StratifiedTable

import covstudy
from benchmarks.conditions import SAVINGS, on_other_people, savings
from benchmarks.planted import Photos, found_in, rows_of_table
from covstudy.analysis.conditions.results import expected_rate
from covstudy.analysis.screening.questions import Question

HARMLESS = "harmless, but commoner among hard people"


def test_rates_are_of_all_distinct_pairs_with_each_person_weighing_one():
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(250), [40, *rng.integers(2, 8, 249)])
    names, (blur, other) = np.arange(len(subject)).astype(str), rng.random((2, len(subject)))
    noise = 0.6 + 0.6 * (blur > 0.85) + 0.5 * (other < 0.1)
    vectors = rng.normal(size=(250, 32))[subject] + noise[:, None] * rng.normal(
        size=(len(blur), 32)
    )
    blur[rng.random(len(blur)) < 0.05] = np.nan
    table = pd.DataFrame({"image": names, "blur": blur, "other": other})
    study = covstudy.run(
        embeddings={"m": {"image": names, "subject": subject, "embedding": vectors}}, metadata=table
    )
    pairs = study.pairs.astype({"probe": int, "target": int}).query("probe < target")
    weight = 1 / pairs.groupby("subject")["probe"].transform("size").to_numpy()
    failed = pairs["m.success"].to_numpy() == 0

    found = study.tables["conditions"].query("question == 'm'")

    assert list(found["predictor"]) == ["blur", "other"] and not pairs["screened"].all()
    for row in found.itertuples():
        both = table[row.predictor].to_numpy()[[pairs["probe"], pairs["target"]]]
        met = both.max(axis=0) >= row.low if row.view == "max" else both.min(axis=0) <= row.high
        assert row.pairs == met.sum()
        assert row.rate == approx(weight[met & failed].sum() / weight[met].sum())
        assert row.rate_elsewhere == approx(weight[~met & failed].sum() / weight[~met].sum())
        assert row.share_of_failures == approx(weight[met & failed].sum() / weight[failed].sum())
        assert row.rate_low < row.rate < row.rate_high
        assert row.rate_elsewhere < row.rate_expected <= row.rate
        assert row.within == "holds" and 0 < row.saving < row.share_of_failures


def test_rows_are_ordered_by_excess_failures_and_not_by_their_rates():
    rng = np.random.default_rng(0)
    rare, common = rng.random((2, 8000)) < [[0.02], [0.3]]
    failed = rng.random(8000) < np.where(rare, 0.9, np.where(common, 0.2, 0.05))
    question = rows_of_table({"rare": 1.0 * rare, "common": 1.0 * common}, failed, np.arange(8000))
    assert list(found_in(question)["column"]) == ["common", "rare"]


def test_a_large_study_is_fitted_on_a_sample_and_its_rates_are_of_all(monkeypatch):
    monkeypatch.setattr(Question, "most_fitted_rows", 1000)
    flag = np.arange(5000) % 4 == 0
    failed = np.random.default_rng(0).random(5000) < np.where(flag, 0.4, 0.05)
    (row,) = found_in(rows_of_table({"flag": 1.0 * flag}, failed, np.arange(5000))).itertuples()
    assert (row.pairs, row.rate) == (1250, approx(failed[flag].mean()))


def test_a_saving_is_the_difference_within_subjects_over_all_failures():
    subject, flag = np.arange(4000) // 20, np.arange(4000) % 4 == 0
    failed = np.random.default_rng(0).random(4000) < 0.05 + 0.3 * flag + 0.2 * (subject % 2)
    found = found_in(rows_of_table({"flag": 1.0 * flag}, failed, subject))
    difference = failed[flag].mean() - failed[~flag].mean()  # Each subject has a quarter flagged.
    assert found["saving"].item() == approx(difference * flag.sum() / failed.sum())


@pytest.mark.parametrize("always", [0.7, 0.15])
def test_a_saving_is_by_mantel_and_haenszels_ratio_unless_the_two_rates_allow_less(always):
    """A third of the people are always flagged, and fail far more or far less for it."""
    rng, subject = np.random.default_rng(0), np.arange(6000) // 20
    is_fixed = subject % 3 == 0
    flag = is_fixed | (rng.random(6000) < 0.3)
    failed = rng.random(6000) < np.where(is_fixed, always, 0.05 + 0.25 * flag)
    own = (pd.crosstab(~flag[subject == n], ~failed[subject == n]) for n in range(300) if n % 3)
    tables = [table.reindex(index=[False, True], columns=[False, True]).fillna(0) for table in own]
    within = StratifiedTable([table.to_numpy() for table in tables]).riskratio_pooled
    overall = failed[flag].mean() / failed[~flag].mean()
    assert (within < overall) == (always > 0.3)
    found = found_in(rows_of_table({"flag": 1.0 * flag}, failed, subject))
    expected = flag[failed].mean() * (1 - 1 / min(within, overall))
    assert found["saving"].item() == approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", [name for name in SAVINGS if name != HARMLESS])
def test_a_saving_is_within_a_third_of_the_truth(name):
    given = savings(name, 5).dropna()
    assert len(given) >= 4 and given["said"].mean() == approx(given["true"].mean(), rel=1 / 3)


def test_what_hard_people_happen_to_wear_saves_nothing():
    assert savings(HARMLESS, 15)["said"].count() <= 1


def saving_of(name, values, photos):
    harm = 3 * photos.worse(1.0 * (values == values.max()))
    return found_in(photos.failure({name: values}, harm)).iloc[0]


@pytest.mark.parametrize(
    "name", ["age", "est_age2", "skinTone", "subjectAge", "Male", "Black", "wears hijab"]
)
def test_what_describes_people_is_never_to_be_avoided_though_its_label_varies(name):
    photos = Photos(np.random.default_rng(0))
    row = saving_of(name, 1.0 * (photos.normal() > 1), photos)
    assert row["within"] == "holds" and np.isnan(row["saving"])


@pytest.mark.parametrize("name", ["image_blur", "coverage", "white_balance", "trace"])
def test_a_name_that_only_holds_such_letters_keeps_its_saving(name):
    photos = Photos(np.random.default_rng(0))
    assert saving_of(name, 1.0 * (photos.normal() > 1), photos)["saving"] > 0.2


def test_a_trait_under_any_name_is_not_to_be_avoided():
    photos = Photos(np.random.default_rng(0), people=900)
    trait = photos.of_people() > 0.5
    assert saving_of("kind", 1.0 * trait, photos)["within"] == "untestable"
    mislabelled = saving_of("kind", 1.0 * (trait ^ (photos.normal() > 2.1)), photos)
    assert mislabelled["within"] == "holds" and np.isnan(mislabelled["saving"])


def test_the_expected_rate_is_the_mean_of_the_likelihood_given_a_pass():
    def likelihood(mean):
        return stats.norm.pdf(3.5 - mean) / stats.norm.cdf(mean - 3)

    mean = integrate.quad(lambda m: m * likelihood(m), 0, 20)[0]
    mean /= integrate.quad(likelihood, 0, 20)[0]
    rate = expected_rate(0.5, 0.1, stats.norm.sf(3.5), stats.norm.sf(3))
    assert rate == approx(0.1 + 0.4 * mean / 3.5, rel=0.01)
    assert expected_rate(0.5, 0.1, 0, 0) == 0.5 and expected_rate(1, 0.1, 1e-40, 1e-4) == 1


@given(st.floats(0, 1), st.floats(0, 1), st.floats(1e-300, 1), st.floats(1e-9, 0.05))
def test_the_expected_rate_lies_between_that_seen_and_that_of_all(first, second, share, bar):
    overall, rate = sorted([first, second])
    assert overall - 1e-12 <= expected_rate(rate, overall, share * bar, bar) <= rate


def test_expected_rates_hold_on_other_people_better_than_raw_ones():
    rng = np.random.default_rng(0)
    columns = {f"x{n}": rng.normal(size=30_000) for n in range(6)}
    risk = 0.06 + 0.1 * sum(values > 1.3 for values in columns.values())
    question = rows_of_table(columns, rng.random(30_000) < risk, np.arange(30_000) // 5)
    rates = pd.DataFrame(on_other_people(question, 300, 60, 0)).mean()
    raw, expected = rates[["rate", "rate_expected"]] / rates["others"]
    assert abs(expected - 1) < 0.2 and abs(expected - 1) < raw - 1
