import numpy as np
import pytest
from scipy import stats

from benchmarks.rise_coverage import misses
from covstudy.analysis.response import Outcomes, response_tables, rise_interval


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
    outcomes = Outcomes(success, np.zeros(6, int), np.zeros(6, int))
    levels = [("blur", "1"), ("blur", "2"), ("blur", "4"), ("noise", "5"), ("noise", "9")]
    tables = response_tables({"m": outcomes}, levels, np.arange(500), ["blur", "noise"], 0.05)
    assert tables["limits"]["limit"].tolist() == pytest.approx([1, np.nan], nan_ok=True)
