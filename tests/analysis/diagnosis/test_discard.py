import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from covstudy.analysis.diagnosis.discard import (
    discard_curves,
    error_versus_discard,
    ideal_area,
    partial_area,
)
from covstudy.analysis.screening.features import Features
from covstudy.analysis.screening.questions import Question


def test_pauc_equals_that_of_the_quality_assessment_evaluation_toolkit(shared):
    data, expected = (
        json.loads((shared / "formats/edc" / name).read_text())
        for name in ("example_data.json", "expected.json")
    )
    scores = data["similarity_scores"]["scores_by_pair_ids"]
    failed = np.array(list(scores.values())) < expected["threshold"]

    for algorithm, of_sample in data["quality_scores_by_sample_id_per_algorithm"].items():
        quality = np.array([min(of_sample[name] for name in pair.split("-")) for pair in scores])
        area = partial_area(*error_versus_discard(quality, failed))

        assert area == pytest.approx(expected[algorithm]["pauc"], rel=1e-12)
        assert area - ideal_area(0.05) == pytest.approx(expected[algorithm]["pauc_minus_best"])


@given(st.lists(st.tuples(st.sampled_from([0, 1, 2, 3, np.nan]), st.booleans()), min_size=1))
def test_equal_qualities_go_together_and_missing_ones_last(rows):
    quality, failed = (np.array(column) for column in zip(*rows, strict=True))
    filled = np.nan_to_num(quality, nan=9)
    expected = [
        ((filled < bar).mean(), failed[filled >= bar].mean()) for bar in sorted(set(filled))
    ]

    assert_allclose(np.transpose(error_versus_discard(quality, failed)), expected)


def test_the_ideal_area_stops_at_the_limit():
    assert ideal_area(0.5) == pytest.approx(np.trapezoid([0.5, 0.3], [0, 0.2]))


def blurred_study():
    """Of 50 subjects with 4 images, the first 5 are all blurred, and their pairs fail."""
    subject = np.repeat(np.arange(50), 4)
    probe, target = np.nonzero((subject[:, None] == subject) & ~np.eye(200, dtype=bool))
    sharpness = np.arange(200.0)
    failed = (probe < 20) | (probe == 199)
    features = Features({"sharpness": sharpness}, probe, target, [])
    question = Question("m", ("m",), features, np.arange(600), ~failed, subject[probe])
    return features, question, 1 - sharpness / 200


def test_curves_are_thinned_and_discard_a_predictors_bad_end_first():
    features, question, risk = blurred_study()

    curves, areas = discard_curves(question, risk[features.probe], [("sharpness", "probe")], risk)

    assert list(areas["source"]) == ["model", "model by image", "predictor"]
    assert list(areas["discards"]) == ["high", "high", "low"]
    assert areas["pauc"][0] == areas["pauc"][2]
    assert (areas["pauc_ideal"] < areas["pauc"]).all()
    assert (areas["pauc"] < areas["pauc_random"] / 2).all()
    assert curves.groupby("source").size().max() <= 100
    for row in curves.query("source == 'model'").itertuples():
        assert row.error == pytest.approx((~question.in_a)[round(600 * row.discarded) :].mean())
