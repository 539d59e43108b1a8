import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

from covstudy.imagestats.regions import FACE

FRAME_EYES = (30, 45, 100, 45)


def csu_normalize(face):
    """CSU's equalising and standardising, bin by bin, for pixels of any type."""
    pixels = face[FACE].astype(float)
    low, high = min(pixels.min(), face[0, 0]), max(pixels.max(), face[0, 0])
    position = 256 * (pixels - low) / (float(high) - float(low))
    fraction, bins = position % 1, np.minimum(position, 255).astype(int)
    below = np.append(0, np.bincount(bins, minlength=256).cumsum()) / pixels.size
    equalized = (1 - fraction) * below[bins] + fraction * below[bins + 1]
    result = np.zeros(face.shape)
    result[FACE] = (equalized - equalized.mean()) / equalized.std()
    return result


def test_the_warp_is_bilinear_and_repeats_the_edge(face_of, texture):
    photo, left, right = texture(90, 80), 12 + 30j, 60 + 41j
    y, x = np.mgrid[:150, :130]
    source = left + (x + 1j * y - (30 + 45j)) * (right - left) / 70
    expected = ndimage.map_coordinates(
        photo.astype(float), [source.imag, source.real], order=1, mode="nearest"
    )

    assert source.real.min() < -10
    assert_allclose(face_of(photo, (12, 30, 60, 41)), expected, atol=1.5)


def test_a_face_in_the_standard_frame_is_left_alone(face_of, texture):
    assert_array_equal(face_of(texture(), FRAME_EYES), texture())


def test_cropped_images_are_only_resized(face_of, values, texture):
    photo = texture(192, 168)
    expected = Image.fromarray(photo).resize((130, 150), Image.Resampling.BILINEAR)

    assert_array_equal(face_of(photo), expected)
    assert np.isnan(values(photo, FRAME_EYES, aligned=True)["EYE_DIST"])


@pytest.mark.parametrize("scale", [2, 3.3, 9])
def test_shrinking_does_not_alias(face_of, scale):
    stripes = np.zeros((int(160 * scale), int(140 * scale)), np.uint8)
    stripes[:, ::2] = 200

    assert_allclose(face_of(stripes, np.multiply(FRAME_EYES, scale))[FACE], 100, atol=6)


def test_a_large_face_lands_where_a_small_one_does(face_of, texture):
    large = face_of(texture(1350, 1170), np.multiply(FRAME_EYES, 9) + 4)

    assert abs(large - texture()).mean() < 1


def test_eyes_may_come_in_either_order(measure, values, texture):
    straight, swapped = (measure(texture(), eyes) for eyes in ((40, 68, 90, 72), (90, 72, 40, 68)))
    named = values(texture(), (90, 72, 40, 68))

    assert_array_equal(swapped.eyes, (40, 68, 90, 72))
    assert_array_equal(swapped.values, straight.values)
    assert named["EYE_ANGLE"] == pytest.approx(np.degrees(np.arctan(4 / 50)))
    assert named["EYE_DIST"] == pytest.approx(np.hypot(4, 50))


@pytest.mark.parametrize(
    ("eyes", "problem"),
    [
        ((30, 45, 99, 1000), "eyes outside the image: (30, 45) and (99, 1000) in 130 x 150 pixels"),
        ((-1, -1, -1, -1), "eyes outside the image"),
        ((np.inf,) * 4, "eyes outside the image"),
        ((0, 0, 0, 0), "eyes coincide"),
        ((0.3, 0.4, 0.7, 0.4), "eyes coincide"),
    ],
)
def test_impossible_eyes_are_reported(measure, texture, tmp_path, eyes, problem):
    Image.fromarray(texture()).save(tmp_path / "a.jpg")

    result = measure(tmp_path / "a.jpg", eyes, shrink=5)

    assert result.reason.startswith(problem)
    assert np.isnan(result.values).all() and result.vector is None


@pytest.mark.parametrize("shrink", [1, 5, 7, 30])
@pytest.mark.parametrize("dimming", [1, 20])
def test_the_vector_is_block_means_of_the_normalised_face(measure, texture, shrink, dimming):
    face = texture() // dimming
    normal = csu_normalize(face)
    expected = [
        normal[y : y + shrink, x : x + shrink].mean()
        for y in range(0, 150, shrink)
        for x in range(0, 130, shrink)
    ]

    vector = measure(face, shrink=shrink).vector

    assert vector.dtype == np.float32
    assert_allclose(vector, expected, atol=1e-6)


@pytest.mark.parametrize("pixels", ["aligned", "normalized"])
@pytest.mark.parametrize("grey", [0, 77, 255])
def test_a_blank_image_has_a_zero_vector_and_no_infinity(measure, grey, pixels):
    blank = np.full((150, 130), grey, np.uint8)
    blank[0, 0] = 100

    result = measure(blank, shrink=5, pixels=pixels)

    assert not result.vector.any() and not np.isinf(result.values).any()


def test_warp_and_normalisation_are_csus_up_to_8_bits(shared, measure, face_of, sfi_pixels):
    folder = shared / "reference/csu/normalise"
    rows = [line.split() for line in (folder / "coords.txt").read_text().strip().splitlines()]
    assert len(rows) == 7
    for name, *eyes in rows:
        path, eyes = folder / f"pgm/{name}.pgm", tuple(map(float, eyes))
        warped = sfi_pixels(folder / f"warp_only/{name}.sfi")
        normal = sfi_pixels(folder.parent / f"sfi/{name}.sfi")

        assert_allclose(face_of(path, eyes)[FACE], warped[FACE], atol=1)
        assert abs(measure(path, eyes, shrink=1).vector - normal.ravel()).mean() < 0.03
        if name != "00004ac":  # Its brightest pixels tie, and rounding decides between them.
            assert_allclose(csu_normalize(warped), normal, atol=1e-3)
