import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

import bic
from benchmarks import literal_ebgm
from bic.displacement import Polar, compare
from bic.gabor import JetSampler
from bic.graphs import MEAN_LANDMARKS, long_edges

MEAN = np.array(list(MEAN_LANDMARKS.values()))


def textures(count, seed=0):
    """Return images that share most of their pattern, as faces do."""
    noise = np.random.default_rng(seed).normal(size=(count, 128, 128))
    common = np.random.default_rng(99).normal(size=(128, 128))
    return ndimage.gaussian_filter(common + 0.5 * noise, (0, 1.5, 1.5))


def rows(images):
    return images.reshape(len(images), -1)


@given(st.floats(-150, 280), st.floats(-10, 140))
def test_a_jet_is_the_sum_over_each_wavelets_square(x, y):
    image = np.random.default_rng(0).normal(size=(128, 128))
    jet = JetSampler(image[None]).at(np.array([[x, y]]))[0]
    assert_allclose(jet, literal_ebgm.jet(image, np.array([x, y])), atol=1e-5)


@given(st.integers(0, 1000))
def test_jets_compare_as_in_the_literal_iteration(seed):
    a, b = np.random.default_rng(seed).normal(size=(2, 80)).astype(np.float32).view(np.complex64)
    similarity, displacement = compare(Polar.of(a), Polar.of(b))
    expected, moved = literal_ebgm.compare(a, b)
    assert similarity == pytest.approx(expected, abs=1e-5)
    assert_allclose(displacement, moved, atol=1e-4)


@pytest.mark.parametrize("midpoints", [False, True])
def test_marked_models_give_the_literal_landmarks_and_distances(midpoints):
    models, faces = np.split(textures(5), [3])
    marks = MEAN + np.random.default_rng(0).normal(size=(3, 25, 2))
    engine = bic.EBGM(midpoints).fit_graphs(rows(models), marks)
    bunch = [literal_ebgm.jets(*model) for model in zip(models, marks, strict=True)]
    points = np.array([literal_ebgm.locate(face, bunch, marks.mean(axis=0)) for face in faces])
    assert_allclose(engine.landmarks(rows(faces)), points, atol=1e-3)
    if midpoints:
        first, second = long_edges(marks.mean(axis=0)).T
        points = np.hstack([points, (points[:, first] + points[:, second]) / 2])
    expected = literal_ebgm.distance(*map(literal_ebgm.jets, faces, points))
    matrix = engine.distance(rows(faces), rows(faces))
    assert_allclose(matrix, [[-1, expected], [expected, -1]], atol=1e-5)


@pytest.mark.parametrize("shift", [(2, 0), (-1, 2), (0, -3)])
def test_without_marks_the_landmarks_follow_a_face_sideways_and_halfway_up_or_down(shift):
    models, face = np.split(textures(21), [20])
    moved = np.roll(face, shift, axis=(2, 1))
    found = bic.EBGM().fit(rows(models)).landmarks(rows(moved))[0]
    assert np.median(np.linalg.norm(found - MEAN - np.multiply(shift, (1, 0.5)), axis=1)) < 0.5


def test_edges_join_neighbours_that_are_far_enough_apart():
    points = np.array([[0, -1], [20, 0], [40, -1], [45, -1], [20, 30]])
    assert long_edges(points).tolist() == [[0, 1], [1, 2], [1, 4]]


def test_any_rows_brightness_and_blank_or_copied_images_are_scored_alike():
    images = rows(textures(70))
    images[3], images[69] = 7, images[0]
    engine = bic.EBGM().fit(images[:8])
    matrix = engine.distance(images[:5], images)
    assert_array_equal(matrix[:, 69], matrix[:, 0])
    assert not matrix[3].any()
    assert_allclose(matrix[:, :5], matrix[:, :5].T, atol=1e-6)
    scorer = engine.scorer(100 + 40 * images[:5], images[60:])
    assert_allclose(scorer(slice(1, 3)), matrix[1:3, 60:], atol=1e-5)
    assert scorer(slice(0, 0)).shape == (0, 10)
    assert engine.distance(images[:0], images[:2]).shape == (0, 2)


@pytest.mark.parametrize("marked", [False, True])
def test_a_loaded_engine_gives_the_same_distances(tmp_path, marked):
    images, engine = rows(textures(4)), bic.EBGM(midpoints=marked)
    engine = engine.fit_graphs(images, [MEAN + 1] * 4) if marked else engine.fit(images)
    bic.save(engine, tmp_path / "engine")
    loaded = bic.load(tmp_path / "engine")
    assert_array_equal(loaded.distance(images, images), engine.distance(images, images))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: bic.EBGM().fit(x[:, :780]), "rows of 128 x 128"),
        (lambda x: bic.EBGM().fit(x[:0]), "at least one image"),
        (lambda x: bic.EBGM().fit(x * np.nan), "NaN"),
        (lambda x: bic.EBGM().landmarks(x), "not trained"),
        (lambda x: bic.EBGM().fit_graphs(x, MEAN), r"shape \(2, n_landmarks, 2\)"),
        (lambda x: bic.EBGM().fit_graphs(x, [MEAN, 2 * MEAN]), "outside the frame"),
    ],
)
def test_unusable_input_is_refused_in_plain_words(call, message):
    with pytest.raises(ValueError, match=message):
        call(rows(textures(2)))


def csu_head(path, eyes):
    """Warp a photo as CSU does, after standardising it and fading its border."""
    photo = np.asarray(Image.open(path), float)
    left, right = eyes[0] + 1j * eyes[1], eyes[2] + 1j * eyes[3]
    y, x = np.mgrid[:128, :128]
    source = left + (x - 52 + 1j * (y - 64)) * (right - left) / 24
    where = [source.imag, source.real]
    return ndimage.map_coordinates(literal_ebgm.faded(photo), where, order=1).ravel()


@pytest.fixture(scope="module")
def scrapshots(shared):
    """The heads by name, CSU's landmarks in them, and its folder of results."""
    folder, scraps = shared / "reference/csu/ebgm", shared / "data/scraps"
    landmarks = pd.read_csv(folder / "landmarks.csv", index_col=0)
    eyes = pd.read_csv(scraps / "imagelists/coords.scraps", sep=r"\s+", header=None, index_col=0)
    eyes, photos = eyes.replace(1000, 100), scraps / "data/csuScrapShots/source/pgm"
    heads = {n: csu_head(photos / f"{n}.pgm", eyes.loc[n].to_numpy()) for n in landmarks.index}
    return heads, landmarks.to_numpy().reshape(-1, 25, 2), folder


def test_csus_model_graphs_give_its_landmarks_and_distances(scrapshots):
    heads, landmarks, folder = scrapshots
    files = sorted((folder / "model_graphs").iterdir())
    marks = [np.loadtxt(file, skiprows=1, max_rows=25, usecols=(1, 2)) for file in files]
    engine = bic.EBGM(midpoints=False).fit_graphs([heads[file.stem] for file in files], marks)
    images = np.array(list(heads.values()))
    missed = np.linalg.norm(engine.landmarks(images) - landmarks, axis=2)
    golden = pd.read_csv(folder / "distances.csv", index_col=0).loc[list(heads), list(heads)]
    distances = engine.distance(images, images)
    assert len(files) == 30
    assert np.mean(missed < 0.01) >= 0.99
    assert np.median(abs(distances - golden)) < 1e-4
    assert np.median(distances) == pytest.approx(np.median(golden), abs=1e-4)


def test_without_marks_the_landmarks_come_nearer_to_csus_than_the_mean_does(scrapshots):
    heads, landmarks, _ = scrapshots
    images = np.array(list(heads.values()))
    found = bic.EBGM().fit(images).landmarks(images)
    # The two bunches may define a landmark differently, so each side's mean is taken out.
    theirs, ours = (points - points.mean(axis=0) for points in (landmarks, found))
    fitted, unfitted = (np.median(np.linalg.norm(d, axis=2)) for d in (theirs - ours, theirs))
    assert fitted < 0.8 * unfitted
