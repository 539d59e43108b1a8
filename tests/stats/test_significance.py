import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from statsmodels.stats.multitest import multipletests

from covstudy.core.tables import Note
from covstudy.stats import significance
from covstudy.stats.significance import (
    Cells,
    clustered_test,
    midranks,
    q_values,
    ranks_and_ties,
    welch_test,
    within_test,
)

seeds = st.integers(0, 10**6)


def draw(seed, n_subjects=14):
    """Skewed, tied and partly missing predictors of subjects of unequal size."""
    rng = np.random.default_rng(seed)
    subject = rng.permutation(np.repeat(np.arange(n_subjects), rng.integers(3, 12, n_subjects)))
    in_a = rng.random(len(subject)) < rng.uniform(0.3, 0.7, n_subjects)[subject]
    values = rng.normal(size=(4, n_subjects))[:, subject] + rng.normal(size=(4, len(subject)))
    values[1] = np.exp(values[1]) + 1e6
    values[2] = values[2].round()
    values[3, rng.random(len(subject)) < 0.15] = np.nan
    values += 0.5 * in_a
    flag = np.where(np.isnan(values[3]), np.nan, values[0] > np.quantile(values[0], 0.8))
    return np.vstack([values, values[0] > np.median(values[0]), flag]), in_a, subject


def on_values(values, cells):
    return clustered_test(*ranks_and_ties(values), cells)


def apply(test, values, in_a, subject, *per_pair):
    cells = Cells(in_a, subject)
    return test(np.atleast_2d(values)[:, cells.order], cells, *(x[cells.order] for x in per_pair))


def by_the_textbook(values, in_a, subject):
    """CR2 and Bell-McCaffrey from the full matrices of a regression (Imbens and Kolesár 2016)."""
    known = ~np.isnan(values)
    ranks, in_a, subject = stats.rankdata(values[known]), in_a[known], subject[known]
    design = np.column_stack([in_a, ~in_a]).astype(float)
    solver = np.linalg.pinv(design)
    residual_maker = np.eye(len(ranks)) - design @ solver

    def loadings(contrast):
        for rows in (subject == name for name in np.unique(subject)):
            eigenvalues, axes = np.linalg.eigh(residual_maker[np.ix_(rows, rows)])
            adjustment = axes / np.sqrt(eigenvalues) @ axes.T
            yield residual_maker[:, rows] @ adjustment @ (contrast @ solver)[rows]

    def freedom(contrast):
        columns = np.array(list(loadings(contrast)))
        eigenvalues = np.linalg.eigvalsh(columns @ columns.T)
        return eigenvalues.sum() ** 2 / (eigenvalues**2).sum()

    contrast = np.array([1, -1])
    difference = contrast @ solver @ ranks
    error = np.sqrt(sum((loading @ ranks) ** 2 for loading in loadings(contrast)))
    df = min(freedom(np.array([1, 0])), freedom(np.array([0, 1])))
    names = np.unique(subject)
    weights = [(contrast @ solver)[subject == name].sum() for name in names]
    exchange = np.std([ranks[subject == name].mean() for name in names], ddof=1)
    exchange *= np.linalg.norm(weights)
    p = max(
        stats.t.sf(abs(difference) / error, df),
        stats.t.sf(abs(difference) / exchange, len(names) - 1),
    )
    if stats.mode(ranks).count >= len(ranks) / 4:
        pooled = 0
        for group, alone in zip((in_a, ~in_a), np.eye(2), strict=True):
            of_mean = sum((loading @ ranks) ** 2 for loading in loadings(alone))
            worst = sum(np.mean(subject[group] == name) ** 2 for name in names)
            prior = worst * (np.ptp(ranks) / 2) ** 2
            pooled += np.var(ranks) * (of_mean + prior * worst) / (np.var(ranks[group]) + prior)
        p = max(p, stats.t.sf(abs(difference) / np.sqrt(pooled), len(names) - 1))
    return df, 2 * p


@given(seeds)
def test_clustered_test_equals_the_matrix_formulas(seed):
    values, in_a, subject = draw(seed)
    result = apply(on_values, values, in_a, subject)
    df, p = np.transpose([by_the_textbook(row, in_a, subject) for row in values])
    assert_allclose(result["df"], df, rtol=1e-9)
    assert_allclose(result["p"], p, rtol=1e-8)


@given(seeds)
def test_auc_is_mann_whitney_and_its_interval_agrees_with_p(seed):
    values, in_a, subject = draw(seed)
    result = apply(on_values, values, in_a, subject)
    for row, auc in zip(values, result["auc"], strict=True):
        a, b = (group[~np.isnan(group)] for group in (row[in_a], row[~in_a]))
        assert auc == pytest.approx(stats.mannwhitneyu(a, b).statistic / len(a) / len(b))
    excludes_half = (result["auc_low"] > 0.5) | (result["auc_high"] < 0.5)
    assert_array_equal(excludes_half, result["p"] < 0.05)


@given(seeds)
def test_welch_tests_equal_scipys(seed):
    values, in_a, subject = draw(seed)
    result = apply(welch_test, values, in_a, subject)
    for side in ("less", "two-sided", "greater"):
        expected = stats.ttest_ind(
            values[:, in_a],
            values[:, ~in_a],
            axis=1,
            equal_var=False,
            nan_policy="omit",
            alternative=side,
        )
        assert_allclose(result[f"p_{side.replace('-', '_')}"], expected.pvalue, rtol=1e-6)
    assert_allclose(result["t"], expected.statistic, rtol=1e-6, atol=1e-8)
    assert_array_equal(result["n_a"] + result["n_b"], (~np.isnan(values)).sum(axis=1))


@given(seeds)
def test_row_order_subject_labels_and_monotone_changes_do_not_matter(seed):
    values, in_a, subject = draw(seed)
    rng = np.random.default_rng(seed)
    order, relabelled = rng.permutation(len(in_a)), rng.permutation(subject.max() + 1)[subject]
    before = apply(on_values, values, in_a, subject)
    after = apply(on_values, np.cbrt(values)[:, order], in_a[order], relabelled[order])
    for column in ("auc", "auc_low", "auc_high", "df", "p"):
        assert_allclose(after[column], before[column], rtol=1e-10)


@given(st.lists(st.sampled_from([-1.0, 0.0, -0.0, 2.5, 7.0, np.nan]), min_size=2, max_size=30))
def test_midranks_equal_scipys(row):
    values = np.array([row, row[::-1]])
    expected = np.nan_to_num(stats.rankdata(values, axis=1, nan_policy="omit"))
    assert_array_equal(midranks(values), expected)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=40))
def test_q_values_equal_statsmodels_and_skip_missing(p):
    q = q_values(np.array([np.nan, *p]))
    assert np.isnan(q[0])
    assert_allclose(q[1:], multipletests(p, method="fdr_bh")[1], rtol=1e-12, atol=1e-300)


def test_untestable_predictors_say_why():
    subject, in_a = np.repeat(np.arange(8), 4), np.tile([True, True, False, False], 8)
    noise = np.random.default_rng(0).normal(size=32)
    values = [
        np.full(32, 0.1),
        np.full(32, np.nan),
        np.where(in_a & (subject > 1), np.nan, noise),
        np.where(~in_a & (subject > 1), np.nan, noise),
        noise,
    ]
    result = apply(on_values, np.array(values), in_a, subject)
    too_few = Note.FEW_SUBJECTS_IN_A, Note.FEW_SUBJECTS_IN_B
    assert list(result["note"]) == [Note.CONSTANT, Note.NO_VALUES, *too_few, ""]
    assert list(np.isnan(result["p"])) == [True] * 4 + [False]
    welch = apply(welch_test, np.array(values), in_a, subject)
    assert list(np.isnan(welch["p_less"])) == [True, True, False, False, False]


def test_groups_that_mirror_each_other_have_p_of_one():
    subject, in_a = np.repeat(np.arange(6), 4), np.tile([True, True, False, False], 6)
    assert apply(on_values, np.tile([1.0, -1, 2, -2], 6), in_a, subject)["p"] == 1


def test_rare_flags_of_noise_are_no_findings():
    rng = np.random.default_rng(0)
    flags = rng.random((2000, 1000)) < np.geomspace(0.01, 0.5, 2000)[:, None]
    in_a = rng.permutation(1000) >= 30
    p = apply(on_values, flags * 1.0, in_a, np.arange(1000) // 10)["p"]
    assert np.nanmean(p < 0.05) < 0.05
    assert np.nanmin(q_values(p)) > 0.05


def test_a_rare_flag_that_causes_failures_is_found():
    rng = np.random.default_rng(0)
    flag = rng.random(2000) < 0.05
    in_a = rng.random(2000) > 0.03 + 0.5 * flag
    assert apply(on_values, flag * 1.0, in_a, np.arange(2000) // 10)["p"] < 1e-5


def test_the_pooled_error_leaves_common_flags_alone(monkeypatch):
    rng = np.random.default_rng(0)
    subject, in_a = np.arange(4000) // 100, rng.random(4000) < 0.5
    flags = (rng.random((20, 4000)) < 0.3) * 1.0
    p = {}
    for limit in (0, significance.RARE_COUNT, np.inf):
        monkeypatch.setattr(significance, "RARE_COUNT", limit)
        p[limit] = apply(on_values, flags, in_a, subject)["p"]
    never, usual, always = p.values()
    assert_array_equal(usual, never)
    assert (always > usual).any()


def by_regression(values, outcome, subject):
    """The slope of rank on outcome with an intercept per subject, and its test by matrices."""
    known = ~np.isnan(values)
    ranks, outcome = stats.rankdata(values[known]), outcome[known] * 1.0
    members = subject[known] == np.unique(subject[known])[:, None]
    slope = np.linalg.lstsq(np.vstack([outcome, members]).T, ranks)[0][0]
    own = [(ranks[rows], outcome[rows]) for rows in members if rows.sum() > 1]
    sums = np.array([(len(x) - 1) * np.cov(x, y)[0, 1] for x, y in own])
    variances = np.array([(len(x) - 1) * x.var(ddof=1) * y.var(ddof=1) for x, y in own])
    if np.count_nonzero(variances) < 3:
        return np.nan, np.nan
    share = variances / variances.sum()
    to_residuals = (np.eye(len(own)) - share[:, None]) / np.sqrt(1 - share)[:, None]
    eigenvalues = np.linalg.eigvalsh(to_residuals @ np.diag(variances) @ to_residuals.T)
    error = max(np.linalg.norm(to_residuals @ sums), np.sqrt(variances.sum()))
    df = eigenvalues.sum() ** 2 / (eigenvalues**2).sum()
    return np.clip(0.5 + slope / len(ranks), 0, 1), 2 * stats.t.sf(abs(sums.sum()) / error, df)


@given(seeds, st.booleans())
def test_within_test_equals_a_regression_with_an_intercept_per_subject(seed, graded):
    values, in_a, subject = draw(seed)
    outcome = in_a + np.random.default_rng(seed).normal(size=len(in_a)) if graded else in_a
    result = apply(within_test, midranks(values), in_a, subject, outcome)
    auc, p = np.transpose([by_regression(row, outcome, subject) for row in values])
    assert_allclose(result["auc"], auc, rtol=1e-9)
    assert_allclose(result["p"], p, rtol=1e-8)


def test_what_is_fixed_for_each_subject_has_no_test_within_them():
    values, in_a, subject = draw(0)
    fixed = (0.1 * np.arange(1, 15))[subject]
    for predictor, outcome in ((fixed, in_a), (values, fixed), (fixed * np.nan, in_a)):
        result = apply(within_test, midranks(np.atleast_2d(predictor)), in_a, subject, outcome)
        assert np.isnan([result["auc"], result["p"]]).all()


def test_a_harmless_flag_of_hard_subjects_does_not_hold_within_them():
    rng = np.random.default_rng(0)
    subject = np.arange(2000) // 10
    hard = rng.normal(size=200)[subject]
    in_a = hard + rng.normal(size=2000) < 1
    flags = (hard + rng.normal(size=(1000, 2000)) > 1.5) * 1.0
    assert np.mean(apply(on_values, flags, in_a, subject)["p"] < 0.05) > 0.95
    assert np.mean(apply(within_test, midranks(flags), in_a, subject, in_a)["p"] < 0.05) < 0.065


@pytest.mark.parametrize("sizes", [[12] * 40, 2 + 200 // np.arange(1, 81)], ids=["even", "long"])
def test_false_alarms_stay_nominal_where_welchs_do_not(sizes):
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(len(sizes)), sizes)
    in_a = rng.normal(size=len(sizes))[subject] + rng.normal(size=len(subject)) > -0.5
    values = rng.normal(size=(2000, len(sizes)))[:, subject] + rng.normal(size=(2000, len(subject)))
    assert np.mean(apply(on_values, values, in_a, subject)["p"] < 0.05) < 0.065
    assert np.mean(apply(welch_test, values, in_a, subject)["p_two_sided"] < 0.05) > 0.15
