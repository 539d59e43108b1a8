import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_estimating_equations import GEE

from covstudy.analysis.diagnosis import odds
from covstudy.analysis.diagnosis.odds import odds_ratios
from covstudy.analysis.screening.features import Features
from covstudy.analysis.screening.questions import Question
from covstudy.core.tables import Note

pytestmark = pytest.mark.filterwarnings("error")


def table(columns, failed, subject, **adjust):
    rows, keys = np.arange(len(subject)), [(name, "value") for name in columns]
    question = Question("m", ("m",), Features(columns, rows, rows, keys), rows, ~failed, subject)
    result = odds_ratios(question, keys, pd.DataFrame(adjust), seed=0)
    return result.set_index("predictor")


def test_ratio_and_interval_agree_with_bias_reduced_gee(monkeypatch):
    monkeypatch.setattr(odds, "SUBJECT_BLOCK", 64)
    rng = np.random.default_rng(0)
    subject = rng.permutation(np.repeat(np.arange(200), 20))
    x = rng.normal(size=len(subject))
    failed = rng.random(len(x)) < expit(rng.normal(1, 1.5, 200)[subject] * x)
    design = np.column_stack([np.ones(len(x)), 2 * stats.rankdata(x) / len(x)])
    gee = GEE(failed * 1.0, design, subject, family=Binomial()).fit(cov_type="bias_reduced")

    row = table({"x": x}, failed, subject).loc["x"]

    limits = np.log(row[["low", "high"]].to_numpy(float))
    assert np.log(row["odds_ratio"]) == pytest.approx(gee.params[1], rel=2e-3)
    assert_allclose(np.diff(limits), 2 * stats.t.isf(0.025, 190) * gee.bse[1], rtol=3e-3)


def test_adjusting_removes_a_confounded_finding():
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(300), 10)
    outdoors = (np.arange(300) % 3 == 0)[subject]
    columns = {"bright": outdoors + rng.normal(0, 0.5, 3000)}
    failed = rng.random(3000) < expit(2.0 * outdoors - 1)
    site = pd.Categorical(np.where(outdoors, "out", "in"))

    crude, adjusted = table(columns, failed, subject), table(columns, failed, subject, site=site)

    assert crude.loc["bright", "low"] > 2
    assert adjusted.loc["bright", "low"] < 1 < adjusted.loc["bright", "high"]
    assert adjusted.loc["site=out", "low"] < np.exp(2) < adjusted.loc["site=out", "high"]
    assert list(adjusted.loc["site=out", ["adjusted", "unit"]]) == [True, "out against in"]


def null_p_values(rng, subjects, long_tail, rate):
    sizes = np.minimum(60, 2 + 3 * rng.pareto(1, subjects)) if long_tail else np.full(subjects, 12)
    subject = np.repeat(np.arange(subjects), sizes.astype(int))
    failed = rng.random(len(subject)) < rng.beta(2 * rate, 2 * (1 - rate), subjects)[subject]
    columns = {
        "of subject": rng.lognormal(size=subjects)[subject],
        "of pair": rng.normal(size=len(subject)),
        "small group": (subject < 4) * 1.0,
    }
    return table(columns, failed, subject)["p"]


@pytest.mark.parametrize(
    ("subjects", "long_tail", "rate"), [(12, False, 0.4), (40, True, 0.3), (60, False, 0.05)]
)
def test_unrelated_terms_are_flagged_at_most_at_the_nominal_rate(subjects, long_tail, rate):
    rng = np.random.default_rng(0)

    p = pd.DataFrame([null_p_values(rng, subjects, long_tail, rate) for _ in range(150)])

    assert p["of subject"].notna().mean() > 0.9
    assert (p < 0.05).mean().max() <= 0.08  # 5%, and the error of 150 runs.


def test_a_term_that_cannot_be_estimated_gets_a_note_and_spares_the_others():
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(50), 20)
    x, rare = rng.normal(size=1000), rng.random(1000) < 0.05
    failed = rare | (rng.random(1000) < expit(x))
    x[:100] = np.nan
    columns = {
        "x": x,
        "copy": np.exp(x),
        "rare": rare * 1.0,
        "constant": np.ones(1000),
        "empty": np.full(1000, np.nan),
        "one person": (subject == 9) * 1.0,
    }

    result = table(columns, failed, subject, name=pd.Categorical(subject))

    assert result.loc["x", "low"] > 2
    assert result.loc["x", "pairs"] == 900
    assert result.drop("x")[["odds_ratio", "low", "high", "p"]].isna().all(axis=None)
    assert result["note"].dropna().to_dict() == {
        "copy": Note.TERM_FOLLOWS,
        "rare": Note.TERM_SEPARATES,
        "constant": Note.TERM_CONSTANT,
        "empty": Note.TERM_MOSTLY_MISSING,
        "one person": Note.TERM_RARELY_DIFFERS,
        "name": Note.TERM_LACKS_LEVELS,
    }


@pytest.mark.parametrize("n", [60, 6000])
def test_a_number_that_splits_the_groups_perfectly_has_no_ratio(n):
    x = np.random.default_rng(0).normal(size=n)

    assert "separates" in table({"x": x}, x > 0.3, np.arange(n) % 20).loc["x", "note"]


@pytest.mark.parametrize(
    ("view", "expected"), [("probe", ["probe", "target", "absdiff"]), ("min", ["min", "max"])]
)
def test_a_column_that_differs_within_pairs_is_adjusted_for_in_both_images(view, expected):
    rng = np.random.default_rng(0)
    probe = np.arange(400)
    features = Features({"x": rng.normal(size=400)}, probe, probe ^ 1, [("x", view)])
    question = Question("m", ("m",), features, probe, rng.random(400) < 0.5, probe // 4)

    result = odds_ratios(question, [], pd.DataFrame({"pose": rng.normal(size=400)}), seed=0)

    assert list(result["view"]) == expected
    assert result["p"].notna().all()


def test_adjusting_for_a_cliff_leaves_no_finding_that_only_goes_with_it():
    rng, subject, rows = np.random.default_rng(0), np.arange(6000) // 10, []
    for _ in range(5):
        in_b = subject % 2 * 1.0
        blur = rng.normal(size=6000) * (1 + in_b)
        failed = rng.random(6000) < np.where(blur > 1.5, 0.6, 0.03)
        rows.append(table({"b": in_b}, failed, subject, blur=blur).loc["b"])

    assert np.mean([row["odds_ratio"] for row in rows]) == pytest.approx(1, abs=0.12)


def test_an_adjusting_numbers_ratio_compares_its_quartiles_on_a_curve():
    rng, subject = np.random.default_rng(0), np.arange(20_000) // 10
    pose = rng.uniform(-1, 1, 20_000)
    failed = rng.random(20_000) < expit(3 * pose**3 - 1)

    row = table({}, failed, subject, pose=pose).loc["pose"]

    assert row["low"] < np.exp(6 * 0.5**3) < row["high"] < 3
