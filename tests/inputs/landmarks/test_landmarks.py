import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from covstudy import InputError
from covstudy.inputs import LANDMARK_COLUMNS, read_eyes, read_source

FACE = np.array([(105, 108), (146, 111), (124, 135), (106, 157), (141, 160)])
FACES = FACE + np.random.default_rng(0).integers(-3, 4, (30, 5, 2))
NAMES = [f"{n}.jpg" for n in range(len(FACES))]
BOX = [80, 70, 170, 190]


def listed(write, row, faces=FACES):
    lines = [" ".join(map(str, [NAMES[n], *row(n, face)])) for n, face in enumerate(faces)]
    return read_eyes(write("\n".join(lines), "points.txt"), NAMES)


@pytest.mark.parametrize(
    ("row", "n_points", "told"),
    [
        (lambda n, face: face.ravel(), 5, ""),
        (lambda n, face: [*face.ravel(), 0.99], 5, ""),
        (lambda n, face: [7 * n, *face.ravel()], 5, "numbers 2 to 11 as x y"),
        (lambda n, face: face.T.ravel(), 5, "numbers 1 to 10 as all x"),
        (lambda n, face: [n, *face.T.ravel()], 5, "numbers 2 to 11 as all x"),
        (lambda n, face: [*BOX, 0.99, *face.ravel()], 5, "numbers 6 to 15"),
        (lambda n, face: [*face.ravel(), *BOX], 5, ""),
        (lambda n, face: face[:2].ravel(), 2, ""),
        (lambda n, face: feret(face), 2, ""),
        (lambda n, face: [n, *feret(face)], 2, "numbers 2 to 5"),
        (lambda n, face: face[:2].T.ravel(), 2, "numbers 1 to 4 as all x"),
        (lambda n, face: [n, *face[:2].ravel()], 2, "numbers 2 to 5"),
    ],
)
def test_the_one_reading_that_makes_a_face_is_taken_and_told(write, row, n_points, told):
    found, notes = listed(write, row)

    assert_array_equal(found.reshape(-1, 5, 2)[:, :n_points], FACES[:, :n_points])
    assert np.isnan(found[:, 2 * n_points :]).all()
    assert told in notes[0] if told else not notes


@pytest.mark.parametrize(
    "row",
    [
        lambda n, face: BOX,
        lambda n, face: face[:, ::-1].ravel(),
        lambda n, face: face[[2, 0, 1, 3, 4]].ravel(),
        lambda n, face: face[[0, 1, 3, 4, 2]].ravel(),
        lambda n, face: [160, 110, 140, 111, 95, 110, 113, 111, 125, 142],  # dlib's eye corners.
        lambda n, face: [5000, *face[:2].ravel()],  # It could be a level pair's first number.
        lambda n, face: range(136),
    ],
)
def test_numbers_that_make_no_one_face_are_refused(write, row):
    with pytest.raises(InputError, match=r"points\.txt has \d+ numbers"):
        listed(write, row)


@pytest.mark.parametrize("degrees", [30, 90, 180, 270])
def test_five_points_are_read_at_any_roll(write, degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    faces = (FACES @ [[cos, sin], [-sin, cos]] + 400).round(2)

    assert_array_equal(listed(write, lambda n, face: face.ravel(), faces)[0], faces.reshape(-1, 10))


def test_a_missed_nose_or_mouth_leaves_the_eyes(write):
    faces = FACES.astype(float)
    faces[0, 2], faces[1, 3:], faces[2, 4, 0] = -1, 0, np.nan

    found, _ = listed(write, lambda n, face: face.ravel(), faces)

    assert np.isnan(found[:3, 4:]).all() and np.isfinite(found[3:]).all()
    assert_array_equal(found[:, :4], FACES[:, :2].reshape(-1, 4))


@pytest.mark.parametrize(
    "points",
    ["left right nose left_mouth right_mouth", "leftEye rightEye nose mouth_left mouth_right"],
)
def test_a_table_gives_five_points_as_eyes_and_as_source(points):
    columns = [f"{point}_{axis}" for point in points.split() for axis in "xy"]
    table = pd.DataFrame(FACES.reshape(-1, 10), columns=columns).assign(image=NAMES, subject="a")

    dataset = read_source(table)

    assert_array_equal(read_eyes(table, NAMES)[0], FACES.reshape(-1, 10))
    assert_array_equal(dataset.landmarks, FACES[np.argsort(NAMES)])
    assert dataset.metadata.columns.empty


def test_a_table_whose_named_points_make_no_face_is_refused():
    table = pd.DataFrame(FACES[:, [0, 1, 3, 2, 4]].reshape(-1, 10), columns=LANDMARK_COLUMNS)

    with pytest.raises(InputError, match="make no face"):
        read_eyes(table.assign(image=NAMES), NAMES)


def feret(face):
    """The eyes, the nose and the middle of the mouth."""
    return [*face[:3].ravel(), *face[3:].mean(axis=0)]


@pytest.mark.parametrize("odd", [{0}, {7}, {29}, set(range(0, 30, 2)), set(range(1, 30))])
@pytest.mark.parametrize(
    ("usual", "other", "n_points"),
    [
        (feret, lambda face: face[:2].ravel(), (2, 2)),
        (feret, lambda face: [*face[:2].ravel(), "in", "profile", 3], (2, 2)),
        (lambda face: face.ravel(), lambda face: face[:2].ravel(), (5, 2)),
        (lambda face: face.ravel(), lambda face: [*face[:2].ravel(), *["NA"] * 4], (5, 2)),
        (lambda face: [*face.ravel(), 0.99], lambda face: face.ravel(), (5, 5)),
        (lambda face: [7, *face.ravel()], lambda face: face[:2].ravel(), (5, 2)),
        (lambda face: [*BOX, 0.99, *face.ravel()], lambda face: face[:2].ravel(), (5, 2)),
    ],
)
def test_lines_may_differ_in_length(write, usual, other, n_points, odd):
    found, _ = listed(write, lambda n, face: (other if n in odd else usual)(face))

    expected = FACES.astype(float)
    for n, face in enumerate(expected):
        face[n_points[n in odd] :] = np.nan
    assert_array_equal(found, expected.reshape(-1, 10))


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (feret, [105, 108, 146]),
        (feret, [105, 108, 146, 11]),  # Cut in its last number.
        (feret, [105, "1o8", 146, 111]),
        (feret, [7, 105, 108, 146, 111]),
        (feret, range(136)),
        (lambda face: [*BOX, 0.99, *face.ravel()], BOX),
        (lambda face: [*BOX, 0.99, *face.ravel()], [*BOX, 0.99]),
        (lambda face: face.T.ravel(), FACE.T.ravel()[:6]),
    ],
)
def test_an_odd_line_without_clear_eyes_is_refused_by_its_number(write, usual, odd):
    with pytest.raises(InputError, match=r"points\.txt.* row 8\b"):
        listed(write, lambda n, face: odd if n == 7 else usual(face))


def test_an_empty_cell_between_tabs_does_not_shift_the_numbers_after_it(write):
    table = pd.DataFrame(FACES.reshape(-1, 10), NAMES)
    table.iloc[3, 1] = np.nan

    with pytest.raises(InputError, match="row 4 has an empty cell"):
        read_eyes(write(table.to_csv(sep="\t", header=False), "points.txt"), NAMES)
    eyes, _ = read_eyes(write(table.to_csv(sep="\t", header=False, na_rep="NaN")), NAMES)
    assert np.isnan(eyes[3]).all() and np.isfinite(eyes[4]).all()
