"""A photo without one face is a failure to acquire, and a model that is broken stops the study."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from PIL import Image

import covstudy
from covstudy import InputError


def features(photo):
    return photo[50:150:12, 40:130:12, 0].ravel() - 99.5


def lose_the_device(photo):
    raise RuntimeError("device lost")


def otherwise_in(calls, other):
    """Return a model that acts as `other` in these of its calls."""
    count = itertools.count(1)
    return {"m": lambda photo: (other if next(count) in calls else features)(photo)}


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (lose_the_device, "no longer works.* s01/1.png .* raised RuntimeError: device lost"),
        (lambda photo: None, "no longer works.* returned None"),
        (lambda photo: features(photo) * np.nan, "no longer works.* NaN"),
        (lambda photo: np.ones(72), "two different vectors for s01/1.png"),
    ],
)
@pytest.mark.parametrize(
    ("command", "options", "first"),
    [(covstudy.run, {}, 20), (covstudy.perturb, {"factor": "jpeg=95", "sample": 12}, 87)],
)
def test_a_model_that_breaks_stops_the_study(drawn, broken, message, command, options, first):
    with pytest.raises(InputError, match=message):
        command(drawn / "faces.csv", model=otherwise_in(range(first, 999), broken), **options)


@pytest.mark.parametrize("broken", [lose_the_device, lambda photo: None])
def test_an_outage_that_passes_stops_it_too(drawn, broken):
    with pytest.raises(InputError, match="no longer works"):
        covstudy.run(drawn / "faces.csv", model=otherwise_in(range(20, 35), broken))


def test_an_exception_that_does_not_come_again_changes_nothing(drawn):
    flaky = covstudy.run(drawn / "faces.csv", model=otherwise_in({20, 41}, lose_the_device))
    sound = covstudy.run(drawn / "faces.csv", model={"m": features})
    assert_frame_equal(flaky.pairs, sound.pairs)
    assert flaky.about["notes"] == sound.about["notes"]


def test_a_model_may_find_no_face_in_most_photos_but_not_raise_on_them(drawn):
    def picky(other):
        return lambda photo: other(photo) if photo.sum() % 4 else features(photo)

    study = covstudy.run(drawn / "faces.csv", model=picky(lambda photo: None), fmr=0.1)
    assert study.pairs["model.distance"].isna().mean() > 0.8
    with pytest.raises(InputError, match=r"exception on 37 of the first.*device lost.*return None"):
        covstudy.run(drawn / "faces.csv", model=picky(lose_the_device))


@pytest.mark.parametrize(("noise", "is_said"), [(1e-5, False), (0.2, True)])
def test_a_model_that_varies_is_said_to(drawn, noise, is_said):
    rng = np.random.default_rng(0)
    study = covstudy.run(
        drawn / "faces.csv", model=lambda p: features(p) * rng.normal(1, noise, 72)
    )
    notes = " ".join(study.about["notes"])
    assert ("different vectors in repeated calls on s01/1.png" in notes) == is_said


def test_several_faces_are_one_failure_to_acquire(drawn):
    crowded = np.asarray(Image.open(drawn / "s02/3.png").convert("RGB"))

    def model(photo):
        return [features(photo)] * (3 if (photo == crowded).all() else 1)

    study = covstudy.run(drawn / "faces.csv", model=model)
    has_crowd = (study.pairs[["probe", "target"]] == "s02/3.png").any(axis=1)
    assert study.pairs["model.distance"].isna().tolist() == has_crowd.tolist()
    assert "It found several faces in 1, such as s02/3.png." in " ".join(study.about["notes"])


@pytest.mark.parametrize(
    ("result", "advice"),
    [
        ([{"embedding": [1, 2]}], '[face["embedding"] for face in faces]'),
        ([SimpleNamespace(embedding=[1, 2])] * 2, "[face.embedding for face in faces]"),
        (SimpleNamespace(embedding=[1, 2]), "as in face.embedding"),
        (([1, 2], [1, 2, 3]), "returned a tuple that is no array of numbers"),
        (["a", "b"], "returned a list that is no array of numbers"),
    ],
)
def test_a_record_of_a_face_gets_the_way_to_its_embedding(drawn, result, advice):
    with pytest.raises(InputError) as caught:
        covstudy.run(drawn / "faces.csv", model=lambda photo: result)
    assert advice in str(caught.value)
