"""How often each statement on groups is made, where the truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from covstudy.analysis.groups.gaps import gaps_between_levels
from covstudy.analysis.groups.photos import PhotoConditions
from covstudy.analysis.groups.rates import GROUPS, rates_beside_the_rest
from covstudy.analysis.groups.ratios import with_ratios
from covstudy.analysis.screening.features import Features
from covstudy.analysis.screening.questions import Failure

pytestmark = pytest.mark.filterwarnings("error")
UNEVEN = [0.6, 0.2, 0.1, 0.05, 0.03, 0.02]


def question_of(subject, failed, columns=()):
    rows, keys = np.arange(len(subject)), [(name, "value") for name in columns]
    features, weight = Features(dict(columns), rows, rows, keys), 1 / np.bincount(subject)
    return Failure("m", ("m",), features, rows, ~failed, subject, subject_weight=weight)


def rates_of(levels, question):
    rows = rates_beside_the_rest(pd.DataFrame(levels, dtype="category"), question, ordered=True)
    return with_ratios(GROUPS.of(rows, matcher="m"))


def gaps(rng, n_people, shares, worse=1, n_columns=1):
    """People differ, and a few have most of the pairs. Level 0 of column 0 may be worse."""
    subject = np.arange(n_people).repeat(
        np.minimum(60, 1 + 3 * rng.pareto(1.2, n_people)).astype(int)
    )
    levels = rng.choice(len(shares), (n_columns, n_people), p=shares)
    rate = np.where(levels[0] == 0, worse, 1) * 0.08
    failed = rng.random(len(subject)) < rng.beta(4 * rate, 4 * (1 - rate))[subject]
    columns = {f"c{n}": level.astype(str)[subject] for n, level in enumerate(levels)}
    return list(gaps_between_levels(rates_of(columns, question_of(subject, failed)), 0.05))


@pytest.mark.parametrize(("n_people", "n_columns"), [(200, 1), (1000, 2)])
def test_false_alarms_keep_to_five_percent_over_uneven_levels_and_columns(n_people, n_columns):
    rng = np.random.default_rng(0)

    studies = [gaps(rng, n_people, UNEVEN, n_columns=n_columns) for _ in range(100)]

    assert np.mean([any(gap["stands_out"] for gap in study) for study in studies]) <= 0.05


def test_one_bad_group_among_six_is_found_and_named():
    rng = np.random.default_rng(0)

    named = [gaps(rng, 240, [1 / 6] * 6, worse=3)[0]["level"] for _ in range(50)]

    assert named.count("0") >= 30
    assert set(named) <= {"0", None}


def held_equal(rng, worse_photos, worse_matcher, cause="blur", each=8):
    """Group b also smiles more, which is harmless."""
    subject = np.arange(300).repeat(each)
    in_b = subject % 3 == 0
    columns = {cause: rng.normal(size=len(subject)) + worse_photos * in_b}
    columns["smile"] = rng.normal(size=len(subject)) + in_b
    risk = expit(rng.normal(-3.2, 0.5, 300)[subject] + 2 * (columns[cause] > 1))
    failed = rng.random(len(subject)) < risk * np.where(in_b, worse_matcher, 1)
    question, level = question_of(subject, failed, columns), np.where(in_b, "b", "a")
    rates = rates_of({"g": level}, question)[1:]
    photos = PhotoConditions.of(question, list(columns), columns, alpha=0.01)
    ((_, left, taken),) = photos.held_equal(pd.Series(level, dtype="category"), rates, ["g"], True)
    return left, set(taken)


@pytest.mark.parametrize(("worse_photos", "worse_matcher"), [(1.2, 1), (0, 2), (1.2, 2)])
def test_what_is_left_of_a_gap_is_the_matchers_and_only_the_cause_is_named(
    worse_photos, worse_matcher
):
    rng = np.random.default_rng(0)

    left, taken = zip(
        *(held_equal(rng, worse_photos, worse_matcher) for _ in range(30)), strict=True
    )

    assert np.median([ratio.value for ratio in left]) == pytest.approx(worse_matcher, rel=0.12)
    assert np.mean([ratio.low <= worse_matcher <= ratio.high for ratio in left]) >= 0.93
    assert taken.count({"blur"} if worse_photos else set()) >= 27


def test_a_sample_of_the_pairs_gives_the_same_answer():
    left, taken = held_equal(np.random.default_rng(0), 1.2, 1, each=200)

    assert 0.7 < left.low < 1 < left.high < 1.4
    assert taken == {"blur"}


@pytest.mark.parametrize("cause", ["MEAN_WHOLE", "age"])
def test_what_describes_people_explains_no_gap_away(cause):
    left, taken = held_equal(np.random.default_rng(0), 1.5, 1, cause)

    assert left.low > 1.3
    assert not taken
