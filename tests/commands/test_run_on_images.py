import json
import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import bic
import covstudy
from covstudy import InputError
from covstudy.imagestats import Job, Recipe, measure_batch

EYES = ["left_x", "left_y", "right_x", "right_y"]
PCA = "pca-euclidean"


def engine_vectors(folder, listing, shrink=5):
    jobs = [
        Job(p, str(folder / p), tuple(e))
        for p, e in zip(listing["path"], listing[EYES].values, strict=True)
    ]
    return np.array([face.vector for face in measure_batch(jobs, Recipe(shrink=shrink))])


def assert_ranked(pairs, name, listing, distances, gallery):
    row = {path: position for position, path in enumerate(listing["path"])}
    for _, pair in pairs.iterrows():
        probe, target = row[pair["probe"]], row[pair["target"]]
        impostors = np.flatnonzero(gallery & (listing["subject"] != pair["subject"]))
        rivals = distances[probe, impostors]
        assert pair[f"{name}.distance"] == pytest.approx(distances[probe, target], rel=1e-6)
        assert pair[f"{name}.rank"] == 1 + (rivals <= distances[probe, target]).sum()
        assert pair[f"{name}.impostor"] == listing["path"][impostors[rivals.argmin()]]


def all_distances(name, vectors, subjects, training):
    engine = bic.ENGINES[name]().fit(vectors[training], np.asarray(subjects)[training])
    return engine.scorer(vectors, vectors)(slice(0, len(vectors)))


@pytest.mark.parametrize("name", [PCA, "bayesian-ml"])
def test_each_half_is_ranked_by_engines_trained_on_the_other(drawn, listing, drawn_study, name):
    pairs, vectors = drawn_study.pairs, engine_vectors(drawn, listing)
    assert len(pairs) == 12 * 6 * 5
    assert list(pairs.groupby("half")["subject"].nunique()) == [6, 6]
    assert_array_equal(pairs[f"{name}.success"], pairs[f"{name}.rank"] == 1)
    for _, half in pairs.groupby("half"):
        own = listing["subject"].isin(half["subject"]).to_numpy()
        distances = all_distances(name, vectors, listing["subject"], ~own)
        assert_ranked(half, name, listing, distances, own)


def test_a_training_set_keeps_the_gallery_whole_and_shares_the_eyes(drawn, listing):
    named = listing[["path", "subject"]]
    study = covstudy.run(
        named[24:], train=named[:30], images=drawn, eyes=listing, matcher=PCA, shrink=10, rank=3
    )
    vectors, rows = engine_vectors(drawn, listing, 10), np.arange(72)
    distances = all_distances(PCA, vectors, listing["subject"], rows < 30)
    assert_ranked(study.pairs, PCA, listing, distances, rows >= 24)
    assert_array_equal(study.pairs[f"{PCA}.success"], study.pairs[f"{PCA}.rank"] <= 3)
    assert study.about["counts"]["gallery"] == [48]
    assert "shares 6 images and 1 subject name" in study.html()


def test_eyes_do_not_serve_another_file_of_the_same_name(drawn, listing, tmp_path):
    training = listing[36:].assign(path=listing["path"][:36].to_numpy())
    for old, new in zip(listing["path"][36:], training["path"], strict=True):
        (tmp_path / new).parent.mkdir(exist_ok=True)
        shutil.copy(drawn / old, tmp_path / new)
    training.to_csv(tmp_path / "train.csv", index=False)
    options = {"eyes": listing[:36], "exclude": ["s0[7-9]/*", "s1*"], "matcher": PCA}
    study = covstudy.run(drawn, train=tmp_path / "train.csv", **options)
    rows = np.arange(72)
    distances = all_distances(PCA, engine_vectors(drawn, listing), listing["subject"], rows >= 36)
    assert_ranked(study.pairs, PCA, listing, distances, rows < 36)


def test_a_large_training_set_is_sampled_by_whole_subjects(drawn, monkeypatch):
    monkeypatch.setattr("covstudy.matching.training.MAX_TRAINING_IMAGES", 20)
    study = covstudy.run(drawn / "faces.csv", matcher=PCA)
    assert study.about["training"]["images"] == [24, 24]


def test_pairs_go_from_the_probes_to_their_mates_in_the_gallery(drawn, listing):
    gallery = listing["path"].str.contains("[12].png").to_numpy()
    probes = listing["path"][listing["path"].str.contains("[23].png")]
    options = {"matcher": PCA, "train": drawn / "faces.csv", "gallery": listing["path"][gallery]}
    study = covstudy.run(drawn / "faces.csv", probes=probes, **options)
    shots = study.pairs["probe"].str[4] + study.pairs["target"].str[4]
    assert shots.value_counts().to_dict() == {"21": 12, "31": 12, "32": 12}
    vectors = engine_vectors(drawn, listing)
    distances = all_distances(PCA, vectors, listing["subject"], slice(None))
    assert_ranked(study.pairs, PCA, listing, distances, gallery)
    assert len(covstudy.run(drawn / "faces.csv", **options).pairs) == 12 * 4 * 2


def test_row_order_and_jobs_change_nothing(drawn, listing, drawn_study, same_tables):
    shuffled = listing.sample(frac=1, random_state=0)
    same_tables(covstudy.run(shuffled, images=drawn, jobs=1), drawn_study)


def test_a_saved_study_gives_back_its_tables_and_its_page(drawn_study, same_tables):
    loaded = covstudy.load(drawn_study.folder)
    same_tables(loaded, drawn_study)
    assert loaded.about == drawn_study.about
    page = (drawn_study.folder / "report.html").read_bytes()
    assert covstudy.report(drawn_study.folder).read_bytes() == page


def test_every_kind_of_source_gives_the_same_measurements(drawn, listing, tmp_path):
    listing = listing[:12]
    expected = covstudy.measure(listing, images=drawn).drop(columns=["site", "sunglasses"])
    flat = listing.assign(path=listing["path"].str.replace("/", "_"))
    (tmp_path / "flat").mkdir()
    for old, new in zip(listing["path"], flat["path"], strict=True):
        shutil.copy(drawn / old, tmp_path / "flat" / new)
    lines = flat.groupby("subject")["path"].agg(" ".join).str.replace(".png", ".sfi")
    (tmp_path / "all.srt").write_text("\n".join(lines))
    arrays = np.array([Image.open(drawn / path) for path in listing["path"]])
    numbered = listing.assign(path=[f"{n:02}" for n in range(12)])
    for table in (
        covstudy.measure(drawn, eyes=listing, exclude=["s0[3-9]/*", "s1*"]),
        covstudy.measure(tmp_path / "flat", subject_pattern=r"^(s\d+)_", eyes=flat),
        covstudy.measure(tmp_path / "all.srt", images=tmp_path / "flat", eyes=flat),
        covstudy.measure((arrays, listing["subject"]), eyes=numbered),
    ):
        assert list(table.groupby("subject").size()) == [6, 6]
        pd.testing.assert_frame_equal(table.iloc[:, 2:], expected.iloc[:, 2:], check_exact=True)


def test_aligned_arrays_with_a_function_of_the_users(drawn, listing):
    arrays = [np.array(Image.open(drawn / p).resize((130, 150))) for p in listing["path"][:36]]
    study = covstudy.run(
        (arrays, listing["subject"][:36]),
        aligned=True,
        pixels="normalized",
        matcher="hybrid",
        predictors={"peak": lambda face: face[40:50].max()},
        pairs_per_subject=7,
        faces=True,
    )
    assert_array_equal(study.images["peak"], [array[40:50].max() for array in arrays])
    assert study.images["EYE_DIST"].isna().all()
    tests = study.screen.set_index("predictor")
    assert tests.loc[["MEAN_WHOLE", "STD_WHOLE"], "p"].isna().all()
    assert list(tests.loc["peak", "n_a"] + tests.loc["peak", "n_b"]) == [6 * 7] * 4
    assert list(study.pairs.groupby("subject")["screened"].sum()) == [7] * 6
    assert study.pairs["hybrid.distance"].isna().all()
    assert not any("acquire" in note for note in study.about["notes"])
    assert "data:image/jpeg" in study.html()


def test_faces_are_left_out_and_yes_and_no_are_kept(drawn_study):
    assert "data:image/jpeg" not in drawn_study.html()
    groups = drawn_study.tables["groups"]
    assert set(groups["level"][groups["column"] == "sunglasses"]) == {"no", "yes"}
    assert "sunglasses=yes" in set(drawn_study.screen["predictor"])


def test_a_studys_images_serve_as_a_source_again(drawn, drawn_study, same_tables):
    same_tables(covstudy.run(drawn_study.folder / "images.csv", images=drawn), drawn_study)


def test_unusable_images_are_listed_and_no_absolute_path_is_shown(drawn, listing, tmp_path):
    folder = shutil.copytree(drawn, tmp_path / "private")
    for shot in range(1, 7):
        (folder / f"s03/{shot}.png").write_bytes(b"no image")
    shutil.copy(folder / "s01/1.png", folder / "s01/2.png")
    listing.loc[6, "left_y"] = 1000
    listing.loc[12:17, "site"] = "gone"
    listing["path"] = [str(folder / path) for path in listing["path"]]
    study = covstudy.run(listing, tmp_path / "out", exclude=f"{folder}/s12/*", faces=True)
    reasons = list(study.tables["skipped"]["reason"])
    assert reasons[0] == "the same bytes as s01/1.png"
    assert reasons[1].startswith("eyes outside the image")
    assert (len(reasons), len(study.images), len(study.pairs)) == (8, 58, 8 * 30 + 2 * 20)
    assert list(study.images["site"].cat.categories) == ["harbour", "hilltop"]
    assert study.images["image"][0] == "s01/1.png"
    assert "8 images are unusable" in str(study)
    for text in (study.html(), json.dumps(study.about), str(study)):
        assert "private" not in text


def test_subjects_of_a_list_of_absolute_paths_leave_out_its_folder(drawn, tmp_path):
    (tmp_path / "all.srt").write_text(f"{drawn}/s01/1.png {drawn}/s01/2.png\n{drawn}/s02/1.png")
    table = covstudy.measure(tmp_path / "all.srt", aligned=True)
    assert list(table["subject"]) == ["s01/1", "s01/1", "s02/1"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs raw names")
def test_only_the_images_own_names_must_be_utf8(drawn, tmp_path):
    folder = shutil.copytree(drawn, tmp_path / os.fsdecode(b"caf\xe9"))
    table = (folder / "faces.csv").rename(folder / os.fsdecode(b"\xe9.csv"))
    study = covstudy.run(folder, tmp_path / "out", eyes=table, metadata=table, matcher=PCA)
    assert covstudy.load(study.folder).about["source"] == "caf?"
    (folder / "s01/1.png").rename(folder / os.fsdecode(b"s01/\xe9.png"))
    with pytest.raises(InputError, match="not UTF-8"):
        covstudy.run(folder)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t[::6], {}, "no pair of images"),
        (lambda t: t[:6], {}, "only one subject"),
        (lambda t: t[:18], {}, "too few subjects"),
        (lambda t: t[:24].assign(left_y=999), {}, "24 of the 24 .* pixels of the original"),
        (lambda t: t[:24].assign(path=t["path"] + "x"), {}, "missing file"),
        (None, {"exclude": "*.png"}, "no images"),
        (None, {"gallery": ["s01/1.png"]}, "only one subject"),
        (None, {"probes": ["s01/1.png"], "gallery": ["s01/2.png", "s02/1.png"]}, "too few"),
        (None, {"probes": ["s01/1.png"]}, "one half has no pairs"),
        (None, {"matcher": "pca"}, "not a built-in engine"),
        (None, {"matcher": "hybrid", "fmr": 0.1}, "ranks but no scores"),
        (None, {"rank": 1, "fmr": 0.1}, "only one"),
        (None, {"weakest": 10}, "between 0 and 1"),
        (None, {"shrink": 0}, "--shrink"),
        (None, {"pairs_per_subject": "most"}, "--pairs-per-subject"),
        (None, {"cross": "site,sunglasses,site"}, "two metadata columns"),
        (None, {"cross": "site,SITE"}, "two metadata columns"),
        (None, {"cross": "site,age"}, "no such column"),
        (None, {"predictors": {"MEAN_WHOLE": np.mean}}, "already a column"),
        (None, {"predictors": {"rows": np.ravel}}, "returned a ndarray"),
    ],
)
def test_bad_input_is_refused_in_words(drawn, listing, tmp_path, change, options, message):
    source = change(listing) if change else listing
    with pytest.raises(InputError, match=message):
        covstudy.run(source, tmp_path / "out", images=drawn, **options)
    assert not (tmp_path / "out" / "study.json").exists()


def test_a_fifth_of_the_images_may_be_unusable_and_no_more(drawn, listing):
    listing = listing[:10].copy()
    listing.loc[:1, "left_x"] = -50
    assert len(covstudy.measure(listing, images=drawn)) == 8
    listing.loc[2, "left_x"] = -50
    with pytest.raises(InputError, match="3 of the 10"):
        covstudy.measure(listing, images=drawn)


def test_orl_needs_no_option(shared):
    study = covstudy.run(shared / "data/orl")
    assert len(study.images) + len(study.tables["skipped"]) == 400
    assert_allclose(study.pairs["bayesian-ml.success"].mean(), 0.56, atol=0.1)


def test_the_typo_in_the_scrapshots_eyes_is_reported(shared):
    lists = shared / "data/scraps/imagelists"
    images = shared / "data/scraps/data/csuScrapShots/source/pgm"
    study = covstudy.run(lists / "scrap_all.srt", images=images, eyes=lists / "coords.scraps")
    assert list(study.tables["skipped"]["image"]) == ["00001ac.sfi"]
    assert "00001ac.sfi (eyes outside the image" in study.html()
