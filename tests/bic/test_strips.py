import numpy as np
import pytest
from numpy.testing import assert_allclose

import bic
from bic import base


@pytest.mark.parametrize("kind", [bic.PCA, bic.LDA, bic.BayesianML, bic.BayesianMAP])
def test_float32_in_strips_gives_the_distances_of_float64_whole(kind, monkeypatch):
    images = np.random.default_rng(0).normal(size=(60, 150)).astype(np.float32)
    subjects, wide = np.arange(60) // 4, images.astype(float)
    whole = kind().fit(wide, subjects).distance(wide[:50], wide)
    monkeypatch.setattr(base, "STRIP_COLUMNS", 16)
    monkeypatch.setattr(base, "STRIP_VALUES", 1)
    in_strips = kind().fit(images, subjects).distance(images[:50], images)
    assert_allclose(in_strips, whole, rtol=1e-9, atol=1e-9)
