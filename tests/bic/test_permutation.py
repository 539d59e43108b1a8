from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import bic


@given(n_subjects=st.integers(2, 30), size=st.integers(2, 4), n=st.integers(1, 35))
def test_counts_equal_a_search_of_each_trial(n_subjects, size, n):
    first, second = np.random.default_rng(n).integers(20, size=(2, *[n_subjects * size] * 2))
    trials, people = bic.permutation_trials(n_subjects, size, 5, seed=n), np.arange(n_subjects)
    plain = bic.permutation_counts(first, trials)
    hybrid = bic.hybrid_permutation_counts(first, second, trials, n, max_rank=3)
    for trial in range(5):
        cells = np.ix_(people * size + trials.probe[trial], people * size + trials.gallery[trial])
        stages = first[cells].__getitem__, second[cells].__getitem__
        for counts, scorer in ((plain, stages[0]), (hybrid, bic.HybridScorer(*stages, n))):
            ranks = bic.search(scorer, people, people, people, people).rank
            assert list(counts[trial]) == [(ranks <= k + 1).sum() for k in range(counts.shape[1])]


def test_trials_are_balanced_and_seeded():
    trials = bic.permutation_trials(12, 3, 50, seed=4)
    for probe, gallery in zip(trials.probe, trials.gallery, strict=True):
        assert (probe != gallery).all()
        assert list(Counter(zip(probe, gallery, strict=True)).values()) == [2] * 6
    assert_array_equal(trials.probe, bic.permutation_trials(12, 3, 50, seed=4).probe)
    assert len(np.unique(trials.probe, axis=0)) > 45


def test_a_subject_that_was_not_acquired_is_never_recognised_and_beats_nobody():
    distances = 1 - np.kron(np.eye(3), np.ones((2, 2)))
    distances[:2] = distances[:, :2] = np.nan
    assert (bic.permutation_counts(distances, bic.permutation_trials(3, 2, 9)) == 2).all()


def test_summaries_give_the_mode_and_where_each_tail_reaches_two_and_a_half_percent():
    counts = np.repeat([1, 2, 5, 7, 9], [24, 1, 900, 50, 25])
    summary = bic.summarize_counts(counts)
    assert (summary.lower, summary.mode, summary.upper) == (2, 5, 9)
    assert summary.mean == counts.mean()
    paired = bic.compare_counts(counts, np.full(1000, 5))
    assert (paired.p_first_better, paired.p_second_better) == (0.075, 0.025)
    assert (paired.difference.lower, paired.difference.mode) == (-3, 0)


def test_a_matrix_of_another_size_is_refused():
    with pytest.raises(ValueError, match="6 x 6"):
        bic.permutation_counts(np.eye(5), bic.permutation_trials(3, 2))
