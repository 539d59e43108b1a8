"""The gate's three outcomes, the verdict along the curves, and what the summary says of them."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bic
import covstudy
from benchmarks.gate import JUST_OVER, Turns, Versions, share_passed
from covstudy.analysis.verification.comparison import _verdict
from covstudy.analysis.verification.gate import Figure, people_needed
from covstudy.stats.intervals import Interval


@pytest.fixture(scope="module")
def them(people):
    return people(subjects=100, each=3, noise=0.8)


def versions(them, new):
    return {"old": them.embeddings, "new": them.embeddings | {"embedding": new}}


def noise(them, amount):
    return amount * np.random.default_rng(1).normal(size=them.vectors.shape)


def said(study):
    return " ".join(str(study).split())


def test_identical_versions_pass_only_with_enough_people(them, people):
    few = covstudy.run(embeddings=versions(them, them.vectors), fmr=0.01, gate=0.03)
    assert few.tables["comparison"]["high"][0] == approx(1 - 0.025 ** (1 / 100))
    gate = few.about["gate"]
    assert (gate["passed"], gate["unproven"], gate["fails_more"]) == (False, ["new"], [])
    assert gate["people_needed"] == {"new": 130}
    assert "too few people to tell. Against old, new may fail up to 3.7 points more" in said(few)
    assert "about 130 people with pairs would settle it; this set has 100" in said(few)

    more = people(subjects=130, each=2)
    enough = covstudy.run(embeddings=versions(more, more.vectors), fmr=0.01, gate=0.03)
    assert enough.about["gate"]["passed"]
    assert "passed. Against old, new fails at most 2.8 points more (3 allowed)." in said(enough)


@pytest.mark.parametrize(
    ("criterion", "remedy"),
    [
        ({"threshold": 0.9}, "Neither old nor new has a false match to compare. Gate at an equal"),
        ({"threshold": 0.7}, "new may match falsely up to"),
        ({"fmr": 1e-6}, "An FMR of 0.0001% allows no false match here."),
    ],
)
def test_too_few_false_matches_prove_nothing(them, criterion, remedy):
    study = covstudy.run(embeddings=versions(them, them.vectors), gate=0.5, **criterion)
    assert study.about["gate"]["unproven"] == ["new"]
    assert remedy in said(study)


def test_a_subset_proves_nothing_at_a_target_that_its_whole_study_cannot_reach(them):
    whole = covstudy.run(embeddings=versions(them, them.vectors), metadata=them.table, fmr=1e-6)
    assert covstudy.analyze(whole, where="sex == 'f'", gate=0.5).about["gate"]["unproven"]


def test_mated_scores_alone_prove_nothing(them):
    lists = dict.fromkeys(["old", "new"], them.scores(them.mated))
    study = covstudy.run(similarities=lists, threshold=0.5, gate=0.5)
    assert study.about["gate"]["unproven"] == ["new"]
    assert "Without scores between different people" in said(study)
    assert "--fmr" not in said(study).partition(" fails on ")[0]


@pytest.mark.parametrize("scale", [0.9, 1.1])
def test_a_rescaled_copy_is_the_same_at_every_equal_fmr(them, scale):
    both = versions(them, scale * them.vectors)
    study = covstudy.run(embeddings=both, metric="euclidean", threshold=5)
    along = study.tables["differences"]
    assert (along["difference"] == 0).all()
    assert along.query("chosen == 1")["target_fmr"].item() == study.tables["thresholds"]["fmr"][0]
    assert study.tables["comparison"]["verdict"][0] == "mixed"
    assert "new is not shown to differ from old at an equal FMR of" in said(study)


@pytest.mark.parametrize(
    ("fails_more", "ratio", "at_equal_fmr", "verdict"),
    [
        ("new", (0.98, 0.97, 0.99), "new", "mixed"),  # However little.
        ("old", (1.1, 0.9, 1.3), None, "mixed"),  # A lenient threshold would explain it.
        ("old", (1.1, 0.9, 1.3), "old", "better"),
        ("old", (0.95, 0.8, 1.1), None, "better"),
        ("new", (0.95, 0.8, 1.1), None, "worse"),
        (None, (1.1, 1.05, 1.15), None, "not shown to differ"),
    ],
)
def test_a_trade_is_never_called_better(fails_more, ratio, at_equal_fmr, verdict):
    difference = Interval({"new": 0.02, "old": -0.02, None: 0}[fails_more])
    own = {"first": "old", "second": "new", "fails_more": fails_more, "difference": difference}
    assert _verdict(own, Interval(*ratio), {"fails_more": at_equal_fmr}) == verdict


def scored(mated, others):
    """List two photos of each person, and each person against the next ten."""
    people = np.arange(len(mated))
    first = np.r_[people, people.repeat(10)]
    second = np.r_[people, (people[:, None] + np.arange(1, 11)).ravel() % len(people)]
    names = {"probe": [f"{n}/a" for n in first], "target": [f"{n}/b" for n in second]}
    return pd.DataFrame(names | {"score": np.r_[mated, others]})


@pytest.fixture(scope="module")
def crossing():
    """The new matcher's mated scores vary more, so it wins only where thresholds are strict."""
    rng = np.random.default_rng(0)
    mated, others = rng.normal(size=1000), rng.normal(size=10_000)
    return {"old": scored(2.2 + 0.3 * mated, others), "new": scored(2.2 + 1.5 * mated, others)}


def test_the_summary_says_where_the_curves_cross(crossing):
    study = covstudy.run(similarities=crossing, subject_pattern="(.*)/", fmr=0.1)
    assert study.tables["differences"]["fails_more"].iloc[[0, -1]].tolist() == ["new", "old"]
    assert "new is worse than old at an FMR of 10%." in said(study)
    assert "Their curves cross: at an FMR of 0.1% it fails" in said(study)


def test_differences_stop_at_a_floor_and_count_what_lies_below_it_as_failure(crossing):
    cut = crossing["new"].assign(score=crossing["new"]["score"].where(lambda score: score > 2))
    lists = {"old": crossing["old"], "new": cut}
    study = covstudy.run(similarities=lists, subject_pattern="(.*)/", fmr=0.001)
    along = study.tables["differences"]
    assert along["target_fmr"].tolist() == [0.01, 0.001]
    distance = -crossing["new"]["score"].to_numpy()
    threshold = bic.threshold_at_fmr(distance[1000:], 0.01)
    assert along["second_rate"][0] == approx((distance[:1000] > threshold).mean())
    assert np.isfinite(along[["low", "high"]]).all(axis=None)


def test_a_watchlist_is_gated_on_its_misses(them):
    """The new version puts each stranger beside someone enrolled. Its mates rank as ever."""
    gallery, new = np.arange(0, 150, 3), them.vectors.copy()
    new[150:] = them.vectors[gallery].repeat(3, axis=0) + noise(them, 0.05)[150:]
    given = {"gallery": list(them.names[gallery]), "rank": 1, "gate": 0.2}
    study = covstudy.run(embeddings=versions(them, new), **given)
    (row,) = study.tables["differences"].itertuples()
    assert (row.target_fpir, row.difference) == approx(
        (0.1, study.tables["open_set"]["fnir"].diff()[1])
    )
    assert study.about["gate"]["fails_more"] == ["new"]
    assert "new is worse than old as a watchlist at an FPIR of 10%." in said(study)
    assert covstudy.run(embeddings=versions(them, them.vectors), **given).about["gate"]["passed"]


def test_a_lenient_threshold_makes_no_better_watchlist(them):
    given = {"gallery": list(them.names[:240:3]), "threshold": {"old": 0.75, "new": 0.4}}
    study = covstudy.run(embeddings=versions(them, them.vectors), **given)
    assert study.tables["differences"].query("of == 'fnir'")["fails_more"].iloc[0] == "old"
    assert "better" not in said(study)


@pytest.mark.parametrize("size", [50, 200, 1000])
@pytest.mark.parametrize(("better", "correlation"), [(0, 0.99), (0.03, 0.5)])
def test_a_version_just_over_the_margin_seldom_passes(size, better, correlation):
    truth = Turns(JUST_OVER * 0.02 + better, better, correlation)
    assert share_passed(partial(truth.figure, margin=0.02), size, 200) <= 0.05


def test_a_version_that_is_no_worse_mostly_passes_with_many_people():
    assert share_passed(partial(Turns(0.01, 0.01, 0.3).figure, margin=0.02), 1000, 50) > 0.9
    assert share_passed(partial(Versions(0.5, 0.1).at_fmr, margin=0.1), 100, 10) > 0.8


@pytest.mark.parametrize("truth", [Turns(0.1, 0.1, 0.05), Turns(0.02, 0.02, 0.3)])
def test_a_set_of_the_size_that_is_asked_for_mostly_settles_it(truth):
    rng = np.random.default_rng(0)
    studies = (truth.figure(rng, 100, 0.02) for _ in range(60))
    asked = [people_needed([study], 100) for study in studies if study.outcome == "unproven"]
    assert (
        np.mean([truth.figure(rng, min(n or 5000, 5000), 0.02).outcome == "passed" for n in asked])
        > 0.6
    )


def test_the_people_needed_are_those_of_a_power_calculation():
    """An error of one point with 10,000 people, and half a point to the limit on either side."""
    expected = 10_000 * ((1.96 + 0.84) * 0.01 / 0.005) ** 2
    for value in (0.015, 0.025):
        figure = Figure("rate", Interval(value, value - 0.0196, value + 0.0196), 0.02, 10_000, 0.01)
        assert people_needed([figure], 10_000) == approx(expected, rel=0.05)
    assert (
        people_needed([Figure("rate", Interval(0.02, 0.01, 0.03), 0.02, 500, 0.005)], 500) is None
    )
