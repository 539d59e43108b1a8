"""What format 1 stored must open in every release. Never remake the fixtures: migrate instead."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import bic
import covstudy
from covstudy.inputs import LANDMARK_COLUMNS
from covstudy.render.numbers import rate
from covstudy.schema.catalogue import TOPICS, declared_for
from covstudy.schema.migration import completed


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1", tmp_path / "stored")


MADE_BY_0_1_0 = ["run", "screen", "evaluate", "sweep"]
MADE_BY_0_2_0 = ["evidence", "subset", "gated", "watchlist", "namesakes", "perturb"]
ON_OLD_BASE = ["run", "screen", "evidence", "subset", "gated", "watchlist", "namesakes"]


@pytest.mark.parametrize("kind", MADE_BY_0_1_0 + MADE_BY_0_2_0)
def test_a_study_opens_whole_and_renders(stored, kind):
    before = sorted(stored.rglob("*"))
    study = covstudy.load(stored / kind)
    assert sorted(stored.rglob("*")) == before
    files = {path.stem: pd.read_csv(path) for path in (stored / kind).glob("*.csv")}
    assert set(study.tables) - {"leads", "tolerated"} == set(files)
    for name, table in files.items():
        assert study.tables[name][table.columns].shape == table.shape
        numbers = table.select_dtypes("number").dropna(axis=1, how="all")
        np.testing.assert_allclose(study.tables[name][numbers.columns].astype(float), numbers)
    for name, table in study.tables.items():
        assert set(declared_for(study.about["kind"])[name].columns) <= set(table)
    source = json.loads((stored / kind / "study.json").read_text())["source"]
    assert source in covstudy.report(stored / kind).read_text(encoding="utf-8")
    assert source in str(study)


def said(study):
    return " ".join(str(study).split())


@pytest.mark.parametrize("kind", ON_OLD_BASE)
def test_its_page_begins_with_its_base_and_has_no_condition_or_word_of_the_new_one(stored, kind):
    study = covstudy.load(stored / kind)
    page = study.html().partition("<main>")[2]
    assert re.search(r"<p [^>]*>", page)[0] == '<p class="callout" data-test="old-base">'
    assert 'data-test="conditions"' not in page
    assert "<mark>Condition" not in page
    for text in (page, said(study)):
        assert "on its old base" in text.partition(" fails on ")[0]
        assert not re.search("per person|of a person's pairs|weighing one|counts once", text)
    for name in study.about["matchers"]:
        rates = json.loads((stored / kind / "study.json").read_text())["questions"][name]
        assert f"{name} fails on {rate(rates['rate'])} of the {rates['pairs']} " in said(study)


@pytest.mark.parametrize("kind", ON_OLD_BASE)
def test_diagnose_adds_to_it_and_rewrites_none_of_its_figures(stored, kind):
    old = covstudy.load(stored / kind)
    assert "failure model is newer" not in said(old)
    covstudy.diagnose(stored / kind)
    new = covstudy.load(stored / kind)
    assert json.loads((stored / kind / "study.json").read_text())["format"] == 2
    assert new.about == old.about | {"diagnosis": new.about["diagnosis"]}
    for name in old.tables.keys() - {table.name for table in TOPICS["`diagnose`"]}:
        assert_frame_equal(new.tables[name], old.tables[name], obj=name)
    assert "on its old base" in said(new)
    assert "failure model is newer, and its rates count each person once" in said(new)
    assert 'data-test="conditions"' not in covstudy.report(stored / kind).read_text("utf-8")


def embeddings_behind_the_fixtures():
    rng, who = np.random.default_rng(0), np.arange(120) // 4
    blur, face = rng.uniform(0.1, 1.5, 120).round(2), rng.normal(size=(30, 16))[who]
    old = face + np.where(blur > 1.2, 1.6, 0.4)[:, None] * rng.normal(size=(120, 16))
    return {"mine": old, "old": old, "new": old + 0.6 * rng.normal(size=(120, 16))}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("evidence", {"fmr": 0.01}),
        ("gated", {"threshold": 0.5}),
        ("watchlist", {"fmr": 0.05, "gallery": [f"s{n:02}/0.png" for n in range(8)]}),
    ],
)
def test_analyze_renews_it_to_what_a_fresh_run_gives(stored, kind, options):
    renewed, vectors = (
        covstudy.analyze(stored / kind, stored / kind),
        embeddings_behind_the_fixtures(),
    )
    images = renewed.images[["image", "blur", "sex"]]
    given = {
        name: (images["image"], vectors[name][: len(images)]) for name in renewed.about["matchers"]
    }
    fresh = covstudy.run(embeddings=given, metadata=images, subject_pattern="([^/]+)/", **options)
    assert renewed.tables.keys() == fresh.tables.keys()
    for name, table in fresh.tables.items():
        assert_frame_equal(renewed.tables[name], table, obj=name)
    assert renewed.about.keys() == fresh.about.keys()
    fresh.about["notes"] = renewed.about["notes"]  # Those on the input stay as they were worded.
    assert str(covstudy.load(stored / kind)) == str(fresh)


def test_analyze_renews_a_screened_table_to_what_screen_gives(stored):
    renewed = covstudy.analyze(stored / "screen")
    rows = renewed.pairs.rename(columns={"ok.success": "ok"})[["ok", "x", "g"]]
    assert str(renewed) == str(covstudy.screen(rows, outcome="ok"))


def test_an_old_gate_does_not_pass_for_proof(stored):
    assert "passed by an older rule, which asked for no proof" in said(
        covstudy.load(stored / "gated")
    )


def test_an_old_verdict_says_on_which_pairs_it_rests(stored):
    study = covstudy.load(stored / "gated")
    row = study.tables["comparison"].drop(columns="fails_more").assign(verdict="worse")
    for low, claim in ((0.01, "worse than old."), (-0.01, "worse than old on false matches.")):
        study.tables = completed(study.about, study.tables | {"comparison": row.assign(low=low)})
        assert f"new is {claim}" in said(study)


@pytest.fixture
def new_photos(drawn, listing):
    """Two pairs that the study lacks, with the five landmarks that give our own FACE_SIZE."""
    photos = listing.iloc[[4, 5, 10, 11]].rename(columns={"path": "image"})
    x, y, span = photos["left_x"], photos["left_y"], photos["right_x"] - photos["left_x"]
    for point, (right, down) in {
        "nose": (0.5, 0.6),
        "left_mouth": (0.1, 1.1),
        "right_mouth": (0.9, 1.1),
    }.items():
        photos[f"{point}_x"], photos[f"{point}_y"] = x + right * span, y + down * span
    pairs = pd.DataFrame(photos["image"].to_numpy().reshape(2, 2), columns=["probe", "target"])
    return {"pairs": pairs, "images": drawn, "eyes": photos[["image", *LANDMARK_COLUMNS]]}


def test_a_model_of_the_users_own_face_size_and_mouth_drop_never_gets_ours(stored, new_photos):
    def predicted(function=None, **columns):
        metadata = new_photos["eyes"][["image"]].assign(**columns) if columns else None
        given = {"metadata": metadata, "predictors": function and {"FACE_SIZE": function}}
        return list(
            covstudy.predict(stored / "namesakes", **new_photos, **given)["mine.probability"]
        )

    with pytest.raises(
        covstudy.InputError, match=r"needs FACE_SIZE for .*`predictors=`"
    ) as refusal:
        predicted(MOUTH_DROP=190)
    assert "--eyes" not in str(refusal.value)
    with pytest.raises(covstudy.InputError, match="needs MOUTH_DROP for"):
        predicted(lambda face: 900)
    risky = predicted(lambda face: 900, MOUTH_DROP=190)
    assert risky == predicted(FACE_SIZE=900, MOUTH_DROP=190)
    assert np.less(predicted(FACE_SIZE=400, MOUTH_DROP=190), risky).all()
    assert np.less(predicted(FACE_SIZE=900, MOUTH_DROP=140), risky).all()


def test_nor_does_it_get_ours_from_a_table_of_measure(stored, new_photos):
    listing = new_photos["eyes"].assign(subject="s")
    ours = covstudy.measure(listing, images=new_photos["images"])
    with pytest.raises(covstudy.InputError, match=r"needs your own .*FACE_SIZE.*has ours"):
        covstudy.predict(stored / "namesakes", **new_photos, metadata=ours)


def test_an_old_model_says_how_to_judge_single_photos_and_then_keeps_those_names(
    stored, new_photos
):
    photos = {"pairs": new_photos["eyes"], "images": new_photos["images"]}
    with pytest.raises(covstudy.InputError, match="run `covstudy diagnose` on it again"):
        covstudy.predict(stored / "namesakes", **photos)
    assert "run `covstudy diagnose` again" in said(covstudy.load(stored / "namesakes"))
    covstudy.diagnose(stored / "namesakes")
    with pytest.raises(covstudy.InputError, match=r"needs (FACE_SIZE|MOUTH_DROP)"):
        covstudy.predict(stored / "namesakes", **photos)


def test_those_columns_are_not_worded_as_ours_and_analyze_sets_ours_beside_them(stored):
    old = covstudy.load(stored / "namesakes")
    assert "<h4>FACE_SIZE</h4>" in old.html()
    assert "<h4>MOUTH_DROP</h4>" in old.html()
    new = covstudy.analyze(old)
    assert new.images["FACE_SIZE (yours)"].equals(old.images["FACE_SIZE"])
    assert new.images["MOUTH_DROP"].equals(old.images["MOUTH_DROP"])
    np.testing.assert_allclose(new.images["FACE_SIZE"], new.images["EYE_DIST"], rtol=0.3)


def test_a_sweep_without_a_test_of_its_lead_claims_none(stored):
    page = covstudy.load(stored / "sweep").html()
    assert "older than the test of the lead" in page
    assert "Bonferroni" not in page


def test_models_predict_what_they_did(stored):
    rows = pd.DataFrame({"x": [-1.0, 1.0], "g": ["b", "=a"]})
    predicted = covstudy.predict(stored / "screen", rows)["ok.probability"]
    assert list(predicted) == pytest.approx([0.7011665231425139, 0.25033996269082165])
    study = covstudy.load(stored / "run")
    predicted = covstudy.predict(study, study.pairs[["probe", "target"]].head(2))[
        "mine.probability"
    ]
    assert list(predicted) == pytest.approx([0.48453975972282426, 0.4841864727924968])


def test_a_saved_engine_scores_what_it_did(stored):
    distances = bic.load(stored / "engine.npz").distance(np.eye(10)[:1], np.eye(10)[1:3])
    assert list(distances[0]) == pytest.approx([0.9377162384101183, 2.280900930147474])


def test_a_saved_bunch_graph_scores_what_it_did(stored):
    heads = np.random.default_rng(0).normal(size=(4, 128 * 128))
    distances = bic.load(stored / "ebgm.npz").distance(heads[2:3], heads[[0, 3]])
    assert list(distances[0]) == pytest.approx([-0.228716836, -0.266279298], rel=1e-5)


def test_stored_evidence_answers_again_and_its_model_predicts(stored):
    study = covstudy.load(stored / "evidence")
    predicted = covstudy.predict(study, study.pairs[["probe", "target"]].head(2))
    assert list(predicted["mine.probability"]) == pytest.approx([0.0315211666, 0.0560565608])
    rates = ["threshold", "fmr", "fnmr", "eer"]
    again = covstudy.analyze(study).tables["thresholds"]
    np.testing.assert_allclose(again[rates], study.tables["thresholds"][rates])
    assert covstudy.analyze(study, fmr=0.1).tables["thresholds"]["fmr"].item() > 0.09
