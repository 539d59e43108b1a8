"""Checks at capture in simulated studies: their figures, and each sentence about them."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.spatial.distance import pdist

import covstudy
from covstudy import InputError
from covstudy.analysis.diagnosis import risk
from covstudy.analysis.diagnosis.photos import Photos
from covstudy.evidence.stored import stored_evidence


def draw(*causes, people=120, seed=0):
    """Four images each. Women's photos are more often blurred, and the rest is chance."""
    rng, who = np.random.default_rng(seed), np.arange(4 * people) // 4
    blur, glare, noise, light, luck = rng.normal(size=(5, len(who)))
    skin, is_woman = rng.normal(size=people)[who], who % 2 == 0
    table = pd.DataFrame(
        {
            "image": [f"{person:03}/{n % 4}" for n, person in enumerate(who)],
            "blur": blur + is_woman,
            "glare": glare,
            "noise": noise,
            "MEAN_CENTR": 120 + 20 * skin + 5 * light,
            "sex": np.where(is_woman, "f", "m"),
            "age": rng.uniform(20, 70, people)[who],
        }
    )
    effects = {
        "blur": np.where(table["blur"] > 2.2, 2.5, 1),
        "glare": np.where(glare > 1.6, 2.5, 1),
        "skin": np.exp(-0.25 * skin),
    }
    spread = 0.55 * np.exp(0.15 * luck) * np.prod([effects[cause] for cause in causes], axis=0)
    vectors = rng.normal(size=(people, 32))[who] + spread[:, None] * rng.normal(size=(len(who), 32))
    return table, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def studied(table, vectors, **options):
    own = {"embeddings": {"m": (table["image"], vectors)}, "subject_pattern": "([^/]+)/"}
    return covstudy.run(**own, metadata=table, metric="euclidean", jobs=1, **options)


def diagnosed(study, **options):
    study = covstudy.diagnose(study, jobs=1, **options)
    return study.tables["quality_checks"].set_index("check"), " ".join(str(study).split())


def literal_rate(vectors, kept, threshold=None, fmr=0.001):
    """Return the failure rate per person among the kept images, and the threshold."""
    who, distance = (np.arange(len(vectors)) // 4)[kept], pdist(vectors[kept])
    first, second = (who[side] for side in np.triu_indices(len(who), 1))
    others, mated = np.sort(distance[first != second]), first == second
    threshold = threshold or others[int(fmr * len(others)) - 1]
    return pd.Series(distance[mated] > threshold).groupby(first[mated]).mean().mean(), threshold


@pytest.fixture(scope="module")
def blurred():
    table, vectors = draw("blur")
    study = studied(table.assign(sharpness=-table["blur"]), vectors)
    return table, vectors, study, *diagnosed(study, quality=["sharpness", "noise", "GLARE"])


def test_the_rates_are_those_of_a_study_of_the_kept_images(blurred):
    table, vectors, study, checks, _ = blurred
    before, old = literal_rate(vectors, np.ones(480, bool))
    row = checks.loc["sharpness"]
    kept = (-table["blur"] >= row["cut"]).to_numpy()
    after, new = literal_rate(vectors, kept)

    assert (row["rejects"], row["rejected"], kept.sum()) == ("low", 48, 432)
    assert [row["before"], row["after"]] == approx([before, literal_rate(vectors, kept, old)[0]])
    assert [row["after_at_equal_fmr"], row["threshold"]] == approx([after, new])
    assert row["gain_low"] < row["gain"] == approx(before - after)
    curve = study.tables["quality_curves"].query("check == 'sharpness'").set_index("rejected")
    kept = (table["blur"].rank() <= 384).to_numpy()
    assert list(curve["rate"][[0, 0.2]]) == approx([before, literal_rate(vectors, kept)[0]])


def test_those_who_keep_fewer_than_two_images_are_counted_as_unpaired(blurred):
    table, _, _, checks, _ = blurred
    kept = (-table["blur"] >= checks["cut"]["sharpness"]).to_numpy().reshape(-1, 4).sum(axis=1)

    assert 0 < checks["share_unpaired"]["sharpness"] == approx(np.mean(kept < 2))


def test_the_one_cause_is_recommended_over_the_model_and_the_harmless_are_not(blurred):
    *_, study, checks, said = blurred

    assert list(checks["verdict"]) == ["helps", "recommended", *["not shown to help"] * 2]
    assert f"images whose sharpness is below −{-checks['cut']['sharpness']}, and failures" in said
    assert "Not shown to help as a check: noise, glare." in said
    assert study.html().count('data-test="turned-away"') == 2


def test_the_group_that_loses_more_is_named_and_a_condition_of_the_photo_is_not(blurred):
    table, _, study, checks, said = blurred
    groups = study.tables["rejected_groups"].query("check == 'sharpness'")
    lost = (-table["blur"] < checks["cut"]["sharpness"]).groupby(table["sex"]).mean()

    (row,) = groups.query("stands_out == 1").itertuples()
    assert [row.level, row.rate, row.rate_elsewhere] == ["f", *map(approx, lost)]
    assert f"check by sharpness: {lost['f']:.0%} for sex = f, against" in said
    assert groups.query("column == 'blur'")["rate"].max() > 0.25
    assert len(groups.query("column == 'mean face brightness'")) == 5


def test_the_stored_check_keeps_its_promise_to_new_people(blurred):
    *_, study, checks, _ = blurred
    table, vectors = draw("blur", people=600, seed=1)
    table = table.assign(image="new" + table["image"], sharpness=-table["blur"])

    kept = covstudy.predict(study, table)["m.rejected"].to_numpy(int) == 0

    row = checks.loc["model"]
    assert kept.mean() == approx(0.9, abs=0.03)
    assert row["after_at_equal_fmr_low"] < literal_rate(vectors, kept)[0]
    assert literal_rate(vectors, kept)[0] < row["after_at_equal_fmr_high"] < row["before"]


def test_the_model_is_recommended_where_no_one_column_does_as_well():
    study = studied(*draw("blur", "glare", people=200))

    checks, said = diagnosed(study, quality=["blur", "glare"], reject=0.2)

    assert list(checks["verdict"]) == ["recommended", "helps", "helps"]
    assert "of images, by the model's risk, and failures fall" in said
    listed = study.tables["risk"]
    assert list(listed["rejected"]) == list(listed["risk"] > checks["cut"]["model"])
    assert listed["risk"].mean() == approx(checks["before"]["model"], abs=0.01)


def test_a_score_that_only_seems_to_help_is_said_to():
    table, vectors = draw(people=200)
    # These images lie a little farther from their mates, and much farther from strangers.
    person = np.arange(800) // 4
    is_aloof = person % 10 < 3
    place = np.random.default_rng(0).normal(size=(200, 40))[person] * is_aloof[:, None]
    vectors = np.c_[vectors * np.where(is_aloof, 1.05, 1)[:, None], place]
    table["aloofness"] = is_aloof + 0.01 * table["noise"]

    checks, said = diagnosed(studied(table, vectors), quality="aloofness", reject=0.3)

    row = checks.loc["aloofness"]
    assert row["after"] < row["before"] < row["after_at_equal_fmr"]
    assert f"at the old threshold they seem to fall to {row['after']:.1%}" in said
    assert "Reject the" not in said


def test_the_model_does_not_turn_people_away_for_their_skin():
    study = studied(*draw("blur", "skin", people=300))

    checks, said = diagnosed(study)

    row = study.tables["rejection"].iloc[0]
    assert row["darkest_ratio"] < 1.4 and row["darkest_ratio_unconstrained"] > 3
    assert checks["gain_low"]["model"] > 0
    assert "by face brightness" not in said
    assert f"would lose {row['darkest_ratio_unconstrained']:.1f} times as many" in study.html()


def test_but_a_users_score_that_does_is_said_to():
    _, said = diagnosed(studied(*draw("skin", people=300)), quality="MEAN_CENTR", reject=0.2)

    assert "for the darkest fifth of people by face brightness" in said


@pytest.mark.parametrize("criterion", [{}, {"rank": 2}, {"weakest": 0.005}])
def test_noise_gets_no_recommendation(criterion):
    table, vectors = draw(people=60)
    study = studied(table.drop(columns="sex"), vectors, **criterion)

    checks, said = diagnosed(study, quality=["glare", "noise"])

    assert set(checks["verdict"]) == {"not shown to help"}
    assert "Reject the" not in said and "Some groups" not in said
    assert checks["after_at_equal_fmr"].isna().all() == ("rank" in criterion)


def test_a_given_threshold_keeps_its_own_fmr_and_a_subset_says_that_it_cannot(blurred):
    table, vectors, study, *_ = blurred
    given = covstudy.analyze(study, threshold=1.1)
    kept, fmr = (table["blur"].rank() <= 432).to_numpy(), given.tables["thresholds"]["fmr"][0]

    checks, _ = diagnosed(given, quality="blur")
    of_subset, said = diagnosed(covstudy.analyze(study, where="sex == 'f'"), quality="blur")

    assert checks["after_at_equal_fmr"]["blur"] == approx(literal_rate(vectors, kept, fmr=fmr)[0])
    assert of_subset["after_at_equal_fmr"].isna().all()
    assert "at the old threshold, where false matches may rise" in said


def test_a_score_whose_two_ends_are_both_good_is_said_to_harm():
    dose = np.random.default_rng(0).normal(size=1000)
    rows = pd.DataFrame({"ok": np.abs(dose) > 0.4, "dose": dose})

    checks, said = diagnosed(covstudy.screen(rows, outcome="ok"), quality="dose", reject=0.3)

    assert list(checks["verdict"]) == ["recommended", "harms"]
    assert "of rows by dose harms: failures go from" in said


def test_a_few_pairs_that_happen_to_succeed_show_no_gain():
    failed = np.arange(300) % 8 == 7
    rows = pd.DataFrame({"ok": ~failed, "luck": np.where(failed, 999, np.arange(300))})

    checks, _ = diagnosed(covstudy.screen(rows, outcome="ok"), quality="luck", reject=0.96)

    assert checks["after"]["luck"] == 0 and checks["gain_low"]["luck"] < 0


def test_the_new_threshold_never_passes_the_floor_of_the_scores():
    table, vectors = draw("blur", people=60)
    first, second = np.triu_indices(240, 1)
    score = pd.Series((vectors[first] * vectors[second]).sum(axis=1))
    sides = {"probe": table["image"].to_numpy()[first], "target": table["image"].to_numpy()[second]}
    scores = {"m": pd.DataFrame(sides).assign(score=score.where(score > 0.4))}
    study = covstudy.run(
        similarities=scores, metadata=table, subject_pattern="([^/]+)/", threshold=0.4
    )

    checks, _ = diagnosed(study, quality=["blur", "glare", "noise"])

    at_floor = checks[checks["threshold"] >= study.tables["thresholds"]["threshold"][0]]
    assert len(at_floor) and checks["gain_low"].notna().all()
    assert list(at_floor["after_at_equal_fmr"]) == list(at_floor["after"])


def test_holding_only_the_strongest_of_many_terms_changes_no_risk(blurred, monkeypatch):
    observations = blurred[2].observations()
    evidence = stored_evidence(blurred[2].about, blurred[2].tables, blurred[2].arrays)
    photos = Photos.of(observations.failures[0].base(), observations, evidence, 0)
    names, images = ["blur", "glare", "noise", "MEAN_CENTR"], np.arange(480)
    every = risk._terms(photos, names, images)
    monkeypatch.setattr(risk, "MAX_TERMS", 6)
    monkeypatch.setattr(risk, "SETTINGS", [(6, 0.1)])
    keys = [(name, "probe") for name in names]

    assert len(risk._terms(photos, names, images)) < len(every)
    held_out = risk.fit_risk(photos, keys, 0.1).check.held_out
    monkeypatch.setattr(risk, "_terms", lambda *_: every)
    assert held_out == approx(risk.fit_risk(photos, keys, 0.1).check.held_out, abs=1e-4)


def test_without_bands_the_weights_are_scikit_learns():
    from sklearn.linear_model import Ridge

    rng, rows = np.random.default_rng(0), np.arange(100)
    design, weight = rng.normal(size=(100, 6)).astype(np.float32), rng.uniform(0.1, 1, 100)
    weakness = design[:, 0] + rng.normal(size=100)
    ridge = risk._Ridge(design, np.zeros(6, bool), weakness, weight, rows, rows % 5, rows * 0 - 1)
    expected = Ridge(0.3 * weight.sum()).fit(design, weakness, weight).coef_

    weights = risk._Fit(ridge, rows >= 0).weights(6, 0.3)

    assert weights / weights[0] == approx(expected / expected[0], rel=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fault", ["two subjects", "no failures", "nothing of photos"])
def test_degenerate_studies_get_notes_and_no_figures(fault):
    table, vectors = draw(people=2 if fault == "two subjects" else 12)
    if fault == "nothing of photos":
        table = table[["image", "sex"]]
    if fault == "no failures":
        vectors = vectors[::4].repeat(4, axis=0) + 0.01 * vectors
    own = {name: (table["image"], vectors + 0.01 * n) for n, name in enumerate("ab")}
    study = covstudy.run(embeddings=own, metadata=table, subject_pattern="([^/]+)/", fmr=0.1)

    study = covstudy.diagnose(study, quality=table.filter(["blur"]).columns.tolist())

    assert not study.documents["model"]["checks"]
    for stem, figure in {"model": "auc", "choice": "gain", "rejection": "after"}.items():
        assert study.tables[stem][figure].isna().all()
        assert study.tables[stem]["note"].notna().all()
    assert "Reject the" not in study.html()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quality": "focus"}, "--quality names focus, but there is no such column"),
        ({"quality": "sex"}, "needs a column of numbers"),
        ({"quality": "age"}, "would reject people and not photos"),
        ({"reject": 10}, "--reject is 10. Give a share"),
    ],
)
def test_what_is_no_check_is_refused(blurred, options, message):
    with pytest.raises(InputError, match=message):
        covstudy.diagnose(blurred[2], **options)


def test_two_columns_are_crossed_among_those_turned_away_only_on_request():
    table, vectors = draw("blur", people=40)
    table["site"] = np.where(np.arange(160) < 80, "east", "west")
    plain, asked = (studied(table, vectors, cross=cross) for cross in (None, "sex,site"))

    for study, is_crossed in ((plain, False), (asked, True)):
        again = covstudy.diagnose(covstudy.analyze(study, fmr=0.01), quality="blur", jobs=1)
        assert "sex × site" in set(again.tables["groups"]["column"])
        assert ("sex × site" in set(again.tables["rejected_groups"]["column"])) == is_crossed


def test_the_people_whom_the_new_rate_leaves_out_are_told_from_one_in_a_hundred():
    study = studied(*draw("blur"))

    few, said_of_few = diagnosed(study, quality="blur")
    many, said = diagnosed(study, quality="blur", reject=0.3)

    assert few["share_unpaired"]["blur"] < 0.01 and "leaves out" not in said_of_few
    share = many.query("verdict == 'recommended'")["share_unpaired"].item()
    assert f"leaves out the {share:.0%} of people who lose all their pairs" in said


def test_an_age_that_differs_between_photos_is_no_check_and_makes_none():
    table, vectors = draw("blur", people=60)
    study = studied(table[["image"]].assign(age=40 + 10 * table["blur"]), vectors)

    with pytest.raises(InputError, match="that column describes people"):
        covstudy.diagnose(study, quality="age")
    checks, said = diagnosed(study)

    assert checks.empty and "Reject" not in said + study.html()
