import numpy as np
import pytest


@pytest.fixture(scope="session")
def make_faces():
    """Return a maker of shuffled (images, subjects), with the given numbers of images each."""

    def make(sizes=(4, 3, 5, 1, 4, 2, 6, 3), width=40, seed=0):
        rng = np.random.default_rng(seed)
        subjects = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
        noise = rng.normal(size=(len(subjects), width)) * np.linspace(0.5, 3, width)
        return 10 + rng.normal(size=(len(sizes), width))[subjects] + noise, 7 * subjects - 3

    return make
