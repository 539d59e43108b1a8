from functools import partial

import numpy as np
import pytest
from scipy import stats

from benchmarks.rise_coverage import misses
from covstudy.experiments.perturb.response import Judgements, response_tables
from covstudy.imagestats.degradations import choose_treatments
from covstudy.render.experiments.tolerances import few_successes_sentence, limit_sentences
from covstudy.render.rows import rows
from covstudy.stats.paired import rise_interval


@pytest.mark.parametrize("n_subjects", [5, 40, 200])
def test_where_nothing_changes_a_subject_counts_as_one_trial(n_subjects):
    subject = np.repeat(np.arange(n_subjects), 9)
    failed = np.arange(len(subject)) % 7 == 0
    bound = stats.binomtest(0, n_subjects).proportion_ci().high
    assert rise_interval(failed, failed, subject) == pytest.approx((0, -bound, bound))


@pytest.mark.parametrize("n_subjects", [10, 100])
@pytest.mark.parametrize("correlation", [0.01, 0.99])
def test_a_rise_just_past_the_tolerance_is_seldom_ruled_out(n_subjects, correlation):
    assert max(misses(n_subjects, 0.081, 0.03, correlation, n_studies=200)) <= 0.05


def test_in_a_large_sample_the_interval_is_the_paired_t_interval():
    before, after = np.random.default_rng(0).random((2, 20_000)) < [[0.3], [0.5]]
    expected = stats.ttest_rel(after * 1.0, before * 1.0).confidence_interval()
    assert rise_interval(before, after, np.arange(20_000))[1:] == pytest.approx(expected, abs=2e-4)


def test_a_limit_stops_at_the_first_level_that_is_not_tolerated():
    success = np.arange(500) >= np.array([[0], [2], [100], [0], [100], [0]])
    judgements = Judgements(success, np.zeros(6, int), np.zeros(6, int))
    levels = choose_treatments({"blur": [1, 2, 4], "noise": [5, 9]})
    tables = response_tables({"m": judgements}, levels, np.arange(500), 0.05)
    assert tables["limits"]["limit"].tolist() == pytest.approx([1, np.nan], nan_ok=True)
    assert tables["tolerated"]["within_limit"].tolist() == [1, 0, 0, 0, 0]
    assert tables["tolerated"]["ruled_out_by"].notna().tolist() == [False, True, False, True, False]


def blur_tables(success, fmr=0.0, tolerance=0.05):
    """Each row of `success` after the first is a level of blur, and each pair another subject's."""
    impostors = np.full(len(success), 100_000 * np.any(fmr))
    judgements = Judgements(success, np.rint(impostors * fmr), impostors)
    levels = choose_treatments({"blur": range(1, len(success))})
    subject = np.arange(success.shape[1])
    return response_tables({"m": judgements}, levels, subject, tolerance)


@pytest.mark.parametrize(("n_failing", "limit"), [(0, 2), (1000, 2), (1580, 1), (2000, np.nan)])
def test_a_rise_of_three_points_is_too_much_where_few_succeed(n_failing, limit):
    success = np.arange(2000) >= n_failing + np.array([[0], [10], [60]])
    assert blur_tables(success)["limits"]["limit"].item() == pytest.approx(limit, nan_ok=True)


@pytest.mark.parametrize("tolerance", [0.05, 0.25])
@pytest.mark.parametrize("clean", [0.03, 0.21, 0.9])
@pytest.mark.parametrize("chance", [0, 0.01, 0.3, 1])
def test_a_picture_that_tells_nobody_apart_is_never_tolerated(tolerance, clean, chance):
    """It matches its mates by `chance`, just as it matches anybody else."""
    rng = np.random.default_rng(0)
    for _ in range(10):
        success = rng.random((2, 200)) < [[clean], [chance]]
        tables = blur_tables(success, np.array([0.001, chance]), tolerance)
        assert np.isnan(tables["limits"]["limit"].item())


def said(n_failing, n_pairs=2000):
    read = partial(rows, blur_tables(np.arange(n_pairs) >= np.array(n_failing)[:, None]))
    experiment = {"tolerance": 0.05, "least_rise_high": 3.7 / n_pairs}
    ((_, limit, around),) = limit_sentences("m", read)
    return f"{few_successes_sentence('m', experiment, read)} {limit} {around}".strip()


def test_a_rise_within_the_limit_is_said():
    assert said([0, 0, 60, 400]).startswith(
        "Tolerates blur up to a σ of 2% of the eye distance. At 2%, failures rise by 3.0 points"
    )
    assert "severest level tried. At 1%, failures rise by 3.0 points" in said([0, 60])
    assert said([0, 0]).endswith("That is the severest level tried.")


def test_the_smaller_rise_that_few_successes_allow_is_said():
    assert said([1580, 1580]).startswith(
        "So few succeed that a limit must rule out a rise of over 2.1 points. Tolerates"
    )
    words = said([98, 98, 100], n_pairs=100)
    assert "takes more subjects than these. Blur: no level" in words
    assert words.endswith("At 2%, every pair fails.")
