import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import proportion_confint

from covstudy.analysis.cases.hardest import (
    PerImage,
    hardest_images,
    hardest_pairs,
    hardest_subjects,
)
from covstudy.evidence.pairs import mated_pairs


def lower_limit(failed, trials):
    return proportion_confint(failed, trials, method="jeffreys")[0]


def hardest(sizes, bad, keep=lambda probe, target: probe != target, once=False):
    """Return the hardest images and subjects, where every pair with a `bad` image fails."""
    subject = np.repeat(np.arange(len(sizes)), list(sizes.values()))
    images = pd.DataFrame(
        [(f"{name}{n}", name) for name, size in sizes.items() for n in range(size)],
        columns=["image", "subject"],
    )
    probe, target = mated_pairs(subject, *np.ones((2, len(subject)), bool))
    probe, target = probe[keep(probe, target)], target[keep(probe, target)]
    names, owners, is_bad = *images.to_numpy().T, images["image"].isin(bad).to_numpy()
    failed = is_bad[probe] | is_bad[target]
    pairs = pd.DataFrame({"probe": names[probe], "target": names[target]}).assign(
        subject=owners[probe],
        **{"m.distance": abs(probe - target) + 100 * failed},
        **{"m.rank": 1 + failed, "m.success": 1 - failed, "m.impostor": names[0]},
    )
    given = pairs, "m", images.set_index("image")["subject"], (probe < target) | (not once)
    return hardest_images(PerImage.of(*given)), hardest_subjects(PerImage.of(*given))


def test_neither_the_most_nor_the_least_photographed_lead():
    sizes = {"famous": 200, "once": 2, "hard": 6, "fine": 5}
    _, subjects = hardest(sizes, ["famous0", "once0", "hard0", "hard1", "hard2"])
    assert list(subjects["subject"]) == ["hard", "once", "famous"]
    assert list(subjects["rate"]) == [0.8, 1, 0.01]
    assert subjects["rate_low"].iloc[0] == pytest.approx(lower_limit(4, 5))


def test_a_subject_has_at_most_three_of_the_hardest_images():
    bad = [f"a{n}" for n in range(12)]
    images, _ = hardest({"a": 12, "b": 5}, [*bad, "b0"])
    assert list(images["subject"]) == list("aaabbb")
    expected = lower_limit([11, 11, 11, 4, 1, 1], [11, 11, 11, 4, 4, 4])
    assert list(images["rate_low"]) == pytest.approx(expected)


def test_the_second_direction_of_a_pair_adds_no_certainty():
    study = {"a": 7, "b": 2}, ["a0", "b0"]
    for both, one in zip(hardest(*study), hardest(*study, keep=np.less), strict=True):
        assert list(both["pairs"]) == list(2 * one["pairs"])
        assert list(both["rate_low"]) == pytest.approx(list(one["rate_low"]))


def test_a_pair_that_is_scored_alike_both_ways_counts_once():
    study, counts = ({"a": 7, "b": 2}, ["a0", "b0"]), ["subject", "failures", "pairs", "rate_low"]
    for both, one in zip(hardest(*study, once=True), hardest(*study, keep=np.less), strict=True):
        assert both[counts].to_numpy().tolist() == one[counts].to_numpy().tolist()


def test_listed_pairs_that_share_no_image_are_one_trial_each():
    _, subjects = hardest({"a": 6}, ["a0", "a2"], keep=lambda one, other: one // 2 == other // 2)
    assert subjects["rate_low"].item() == pytest.approx(lower_limit(2, 3))


def test_without_failures_nothing_is_hardest():
    assert all(table.empty for table in hardest({"a": 3, "b": 3}, []))


def test_an_image_fails_as_probe_or_as_target():
    images = pd.DataFrame({"image": ["a1", "a2", "a3", "b1", "b2"], "subject": list("aaabb")})
    probe, target = mated_pairs(np.array([0, 0, 0, 1, 1]), *np.ones((2, 5), bool))
    rank = np.array([1, 4, 1, 2, 9, 3, 1, 1])
    names = images["image"].to_numpy()
    pairs = pd.DataFrame({"probe": names[probe], "target": names[target]}).assign(
        subject=list("aaaaaabb"),
        **{"m.rank": rank, "m.distance": 0.0, "m.success": (rank == 1) * 1},
        **{"m.impostor": ["b1", "b1", "b1", "b1", "b2", "b2", "a1", "a1"]},
    )
    given = pairs, "m", images.set_index("image")["subject"], np.ones(8, bool)
    hardest = hardest_images(PerImage.of(*given))
    assert hardest[["image", "failures", "impostor"]].to_numpy().tolist() == [
        ["a3", 4, "b2"],
        ["a1", 2, "b1"],
        ["a2", 2, "b1"],
    ]
    subjects = hardest_subjects(PerImage.of(*given))
    assert subjects.drop(columns="rate_low").to_numpy().tolist() == [["a", 4, 6, 4 / 6, "b"]]
    assert hardest_pairs(pairs, "m")[["probe", "target"]].to_numpy().tolist() == [["a3", "a1"]]


def test_a_hard_image_comes_with_its_closest_mate():
    images, _ = hardest({"a": 12, "b": 5}, ["a11"])
    assert images[["image", "mate"]].iloc[0].tolist() == ["a11", "a10"]
