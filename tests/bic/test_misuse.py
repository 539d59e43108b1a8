import numpy as np
import pytest

import bic

IMAGES = np.random.default_rng(0).integers(256, size=(12, 20), dtype=np.uint8)
SUBJECTS = np.arange(12) // 3
ML = bic.BayesianML().fit(IMAGES, SUBJECTS)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bic.cmc(1 + ML.distance(IMAGES, IMAGES)), "whole ranks"),
        (lambda: bic.cmc([1.5, 2.0]), "whole ranks"),
        (lambda: ML.log_likelihood(IMAGES[0] - IMAGES[1:]), "wrapped"),
        (lambda: bic.BayesianML().fit_differences(IMAGES[0] - IMAGES[1:]), "wrapped"),
        (lambda: bic.search(ML, SUBJECTS, SUBJECTS, [0], [1]), "scorer"),
        (lambda: bic.search(ML.scorer(IMAGES, IMAGES), SUBJECTS, ["s"] * 12, [0], [1]), "text"),
        (lambda: bic.search_ranks(["a", "a"], [1, 0], [0.1, 0.2]), "integer codes"),
    ],
)
def test_a_slip_that_would_give_a_wrong_number_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
