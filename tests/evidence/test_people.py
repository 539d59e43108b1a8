"""What describes people is audited, and is never avoided, held equal or rejected."""

import numpy as np
import pandas as pd
import pytest

import covstudy
from covstudy.evidence.people import People, gives_each_person_a_level

PERSON = np.arange(800) // 4


def studied(harm, **columns):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(200, 32))[PERSON]
    vectors += (0.55 + 0.7 * harm)[:, None] * rng.normal(size=(800, 32))
    table = pd.DataFrame({"image": [f"{n // 4}/{n % 4}" for n in range(800)], **columns})
    own = {"embeddings": {"m": (table["image"], vectors)}, "subject_pattern": "([^/]+)/"}
    return covstudy.run(**own, metadata=table, jobs=1)


def test_the_check_at_capture_rejects_nobody_for_an_age_that_differs_between_their_photos():
    age, blur = np.random.default_rng(1).uniform(20, 70, (2, 800))

    study = covstudy.diagnose(studied((age > 65) | (blur > 65), age=age, blur=blur), jobs=1)

    assert list(study.documents["model"]["checks"]["m"]["model"]["predictors"]) == ["blur"]
    shown = study.tables["rejected_groups"].query("of_people == 1")
    assert set(shown["column"]) == {"age"}


def test_one_mislabelled_photo_does_not_end_the_audit_of_a_column():
    kind = np.where(PERSON % 2, "a", "b")
    kind[0] = "a"

    gaps = studied(np.full(800, 0.4), kind=kind).tables["group_gaps"]

    assert list(gaps["of_people"]) == [1, 1]
    assert gaps[["gini", "gini_by_chance"]].notna().all(axis=None)


def test_a_column_of_people_is_not_held_equal_though_one_level_comes_and_goes():
    rng = np.random.default_rng(1)
    is_a = rng.random(200)[PERSON] < np.where(PERSON % 2, 0.7, 0.1)
    kind = np.where(rng.random(800) < 0.03, "unsure", np.where(is_a, "a", "b"))

    study = studied(0.5 * is_a, kind=kind, site=np.where(PERSON % 2, "east", "west"))

    sites = study.tables["groups"].query("column == 'site'")
    assert sites["ratio_low"].max() > 1
    assert list(sites["ratio_adjusted"]) == list(sites["ratio"])


@pytest.mark.parametrize(("worn", "is_avoidable"), [("hijab", False), ("cap", True)])
def test_either_of_two_levels_may_name_people(worn, is_avoidable):
    is_worn = np.random.default_rng(1).random(800) < 0.15

    study = studied(is_worn, headwear=np.where(is_worn, worn, "none"))

    (saving,) = study.tables["conditions"].query("question == 'm'")["saving"]
    assert (saving > 0) == is_avoidable


def test_a_level_may_describe_people_though_its_column_does_not():
    worn = np.random.default_rng(0).choice(["none", "mask", "turban", "cap"], 800)
    images = pd.DataFrame({"worn": pd.Categorical(np.where(PERSON < 20, "brace", worn))})
    predictors = ["worn", *(f"worn={level}" for level in images["worn"].cat.categories)]

    found = filter(People(images, ["worn"], PERSON).are_described_by, predictors)

    assert list(found) == ["worn=brace", "worn=turban"]


@pytest.mark.parametrize("each", [2, 10])
@pytest.mark.parametrize(("share_within", "expected"), [(0, True), (0.15, True), (0.25, False)])
def test_the_bar_is_the_same_however_many_photos_each_person_has(each, share_within, expected):
    rng, person = np.random.default_rng(0), np.arange(2000).repeat(each)
    trait = rng.normal(0, (1 - share_within) ** 0.5, 2000)[person]
    images = pd.DataFrame({"x": 1e3 + trait + rng.normal(0, share_within**0.5, len(person))})

    assert People(images, ["x"], person).are_described_by("x") == expected


def test_what_changes_or_is_noted_for_probes_alone_gives_no_person_a_level():
    kind, photo = pd.Series(PERSON % 3).astype("category"), np.arange(800) % 4

    assert gives_each_person_a_level(kind, PERSON)
    assert not gives_each_person_a_level(kind.where(photo > 0), PERSON)
    assert not gives_each_person_a_level(pd.Series(photo, dtype="category", name="age"), PERSON)
