import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from covstudy.stats.score_test import score_codes, score_test
from covstudy.stats.significance import Cells, midranks, within_test


def scored(values, similarity, subject):
    cells = Cells(similarity > 0, subject)
    codes = score_codes(-similarity, np.zeros(len(subject), int))
    return score_test(midranks(values[:, cells.order]), cells, codes[cells.order])


def literal_p(values, similarity, subject):
    x, y = (stats.rankdata(column) - (len(column) + 1) / 2 for column in (values, similarity))
    own = [subject == code for code in np.unique(subject)]
    share = np.array([y[rows] @ y[rows] for rows in own]) / (y @ y)
    residuals = np.array([x[rows] @ y[rows] for rows in own]) - share * (x @ y)
    maker = (np.eye(len(own)) - share[:, None]) / np.sqrt(1 - share)[:, None]
    spectrum = np.linalg.eigvalsh(maker @ np.diag(share) @ maker.T)
    exchange = np.var([x[rows].mean() for rows in own], ddof=1) * sum(
        y[rows].sum() ** 2 for rows in own
    )
    errors = [
        (sum(residuals**2 / (1 - share)), spectrum.sum() ** 2 / (spectrum @ spectrum)),
        (exchange, len(own) - 1),
    ]
    overall = max(2 * stats.t.sf(abs(x @ y) / variance**0.5, df) for variance, df in errors)
    cells = Cells(similarity > 0, subject)
    (within,) = within_test(midranks(values[None, cells.order]), cells, y[cells.order])["p"]
    return min(1, 2 * np.fmin(overall, within))


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_rho_is_spearmans_and_p_follows_the_literal_formula(seed):
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(15), rng.integers(1, 12, 15))
    noise = rng.normal(size=(3, len(subject)))
    similarity = (noise[0] + rng.normal(size=15)[subject]).round(1)
    with_gaps = np.where(noise[2] > 0.8, np.nan, noise[1] - similarity)
    values = np.stack([noise[1], with_gaps, noise[2].round(), rng.normal(size=15)[subject]])

    result = scored(values, similarity, subject)

    for row, rho, p in zip(values, result["rho"], result["p_score"], strict=True):
        used = ~np.isnan(row)
        assert rho == pytest.approx(stats.spearmanr(row[used], similarity[used])[0])
        assert_allclose(p, literal_p(row[used], similarity[used], subject[used]), rtol=1e-8)


def test_scores_are_ranked_within_their_half_and_a_failure_to_acquire_last():
    distance = np.array([1, np.nan, 2, 300, 100, 200])
    assert score_codes(distance, np.array([0, 0, 0, 1, 1, 1])).tolist() == [2, 0, 1, 0, 2, 1]


def test_nothing_is_said_of_constants_or_of_two_subjects():
    subject, varied = np.arange(24) // 4, np.random.default_rng(0).normal(size=24)
    values = np.stack([np.ones(24), np.full(24, np.nan), np.where(subject < 2, varied, np.nan)])
    assert np.isnan(list(scored(values, varied, subject).values())).all()
    assert np.isnan(scored(varied[None], np.ones(24), subject)["p_score"]).all()
