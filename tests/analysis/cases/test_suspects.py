import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import covstudy
from covstudy.analysis.cases.suspects import SUSPECTS, suspect_labels


def study(noise, *, planted=0, rule="rank", seed=0, subjects=60, images=6, junk=0):
    """Pairs of noisy embeddings, where the first image of some subjects has another's label."""
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(subjects), images)
    quality = noise * rng.lognormal(0, 0.15, (len(truth), 1))
    points = rng.normal(size=(subjects, 64))[truth] + quality * rng.normal(size=(len(truth), 64))
    points[len(truth) - 1 - images * np.arange(junk)] = rng.normal(size=(junk, 64))
    label, wrong = truth.copy(), images * np.arange(planted)
    label[wrong] += planted
    distance, same = cdist(points, points, "cosine"), label[:, None] == label
    impostors = np.where(same, np.inf, distance)
    probe, target = np.nonzero(same & ~np.eye(len(label), dtype=bool))
    bar = impostors.min(axis=1)[probe] if rule == "rank" else np.quantile(distance[~same], 0.001)
    names = np.array([f"{number}.png" for number in range(len(label))])
    pairs = pd.DataFrame(
        {
            "probe": names[probe],
            "target": names[target],
            "half": 0,
            "m.distance": distance[probe, target],
            "m.success": distance[probe, target] < bar,
            "m.impostor": names[impostors.argmin(axis=1)[probe]],
            "m.impostor_distance": impostors.min(axis=1)[probe],
        }
    )
    return pairs, pd.Series([f"s{code}" for code in label], names), list(names[wrong])


@pytest.mark.parametrize("rule", ["rank", "threshold"])
@pytest.mark.parametrize("noise", [0.5, 1.0])
def test_five_planted_wrong_labels_head_the_list(noise, rule):
    pairs, subject_of, wrong = study(noise, planted=5, rule=rule)

    head = suspect_labels(pairs, "m", subject_of).head(5).set_index("image")

    assert head["other_subject"].to_dict() == {name: f"s{n}" for n, name in enumerate(wrong)}


def test_a_suspect_has_its_closest_mate_and_both_signs_against_it():
    pairs, subject_of, _ = study(0.5, planted=5)

    for case in suspect_labels(pairs, "m", subject_of).itertuples():
        own = pairs[pairs["probe"] == case.image]
        assert case.mate == own["target"][own["m.distance"].idxmin()]
        is_strong = case.pointing_back > case.other_images / 2 or case.closer_than >= 0.99
        assert case.signs == 1 + is_strong
        farther = pairs["m.distance"] > case.impostor_distance
        assert case.closer_than == pytest.approx(farther.mean(), abs=1e-3)


def test_one_photograph_under_two_names_is_a_strong_case():
    rng = np.random.default_rng(0)
    vectors = np.repeat(rng.normal(size=(200, 64)), 2, axis=0) + 0.3 * rng.normal(size=(400, 64))
    vectors[0] = vectors[-1] + 0.01 * rng.normal(size=64)
    names = [f"s{n // 2}/{n % 2}.png" for n in range(399)]
    found = covstudy.run(
        embeddings={"m": ([*names, "single/0.png"], vectors)}, subject_pattern="([^/]+)/"
    )

    assert found.tables["suspects"][["image", "signs"]].to_numpy().tolist() == [["s0/0.png", 2]]
    assert "it may be the same photograph" in found.html()


def test_a_weaker_matcher_finds_most_wrong_labels_and_little_else():
    studies = (study(1.15, planted=5, seed=seed) for seed in range(10))
    found = [suspect_labels(pairs, "m", names)["image"].isin(bad) for pairs, names, bad in studies]

    assert pd.concat(found).sum() >= 0.75 * 50
    assert pd.concat(found).mean() >= 0.95


@pytest.mark.parametrize("rule", ["rank", "threshold"])
@pytest.mark.parametrize("noise", [0.5, 1.15, 1.6, 3])
def test_a_correct_set_seldom_has_a_suspect_however_weak_the_matcher(noise, rule):
    studies = (study(noise, rule=rule, seed=seed) for seed in range(10))

    assert sum(len(suspect_labels(pairs, "m", names)) for pairs, names, _ in studies) <= 1


@pytest.mark.parametrize("seed", range(3))
def test_orl_has_no_suspects(shared, seed):
    assert covstudy.run(shared / "data/orl", seed=seed, quiet=True).tables["suspects"].empty


def test_the_unit_of_the_scores_does_not_matter():
    pairs, subject_of, wrong = study(1.0, planted=5)
    pairs[["m.distance", "m.impostor_distance"]] *= 250
    pairs[["m.distance", "m.impostor_distance"]] -= 1000

    assert set(suspect_labels(pairs, "m", subject_of)["image"]) == set(wrong)


def test_wrong_labels_are_found_where_most_scores_tie():
    pairs, subject_of, wrong = study(0.3, planted=2)
    distances = ["m.distance", "m.impostor_distance"]
    pairs[distances] = (pairs[distances] > 0.3) * 1.0

    assert set(suspect_labels(pairs, "m", subject_of)["image"]) == set(wrong)


def test_an_image_that_matches_nobody_is_no_suspect():
    pairs, subject_of, _ = study(0.5, junk=3)

    assert suspect_labels(pairs, "m", subject_of).empty


def test_distances_compare_only_within_a_half():
    pairs, subject_of, wrong = study(0.5, planted=5)
    other, other_subjects, _ = study(0.5, seed=1)
    other[["probe", "target", "m.impostor"]] += "b"
    other[["m.distance", "m.impostor_distance"]] /= 1000
    subject_of = pd.concat([subject_of, (other_subjects + "b").add_suffix("b")])

    suspects = suspect_labels(pd.concat([pairs, other.assign(half=1)]), "m", subject_of)

    assert set(suspects["image"]) == set(wrong)


def test_without_distances_there_are_no_suspects():
    pairs, subject_of, _ = study(0.5, planted=5)

    for table in (pairs.assign(**{"m.distance": np.nan}), pairs[:0]):
        suspects = SUSPECTS.of(suspect_labels(table, "m", subject_of))
        assert suspects.empty
        assert list(suspects) == list(SUSPECTS.columns)
