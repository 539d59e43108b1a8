import cv2
import numpy as np
import pytest

from covstudy.imagestats import PREDICTORS, Job, Recipe, measure_batch


@pytest.fixture
def texture():
    """Smooth random 8-bit images, which survive compression and resampling."""

    def make(height=150, width=130, seed=0):
        coarse = np.random.default_rng(seed).integers(30, 226, (15, 13), dtype=np.uint8)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

    return make


@pytest.fixture
def measure():
    """Measure one file or array. Without eyes, it counts as cropped unless told otherwise."""

    def run(source, eyes=None, known=None, **settings):
        source = source if isinstance(source, np.ndarray) else str(source)
        recipe = Recipe(**{"aligned": eyes is None, "depth": 16} | settings)
        return measure_batch([Job("s1/a.png", source, eyes, known)], recipe)[0]

    return run


@pytest.fixture
def values(measure):
    """The predictors of one usable image, by name."""

    def run(*arguments, **settings):
        result = measure(*arguments, **settings)
        assert not result.reason
        return {p.name: value for p, value in zip(PREDICTORS, result.values, strict=True)}

    return run


@pytest.fixture
def face_of(measure):
    """The aligned face, as a user's own predictor sees it."""

    def run(*arguments, **settings):
        seen = []
        result = measure(*arguments, extra={"spy": lambda f: seen.append(f) or 0}, **settings)
        assert not result.reason
        return seen[0].astype(float)

    return run


@pytest.fixture
def sfi_pixels():
    return lambda path: np.frombuffer(path.read_bytes()[-78000:], ">f4").reshape(150, 130)
