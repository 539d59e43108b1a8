import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covstudy
from covstudy import InputError
from covstudy.render.notes import about_the_data

PCA = "pca-euclidean"


def bobs_threshold(impostors, fmr):
    return min(score for score in impostors if (impostors >= score).mean() <= fmr)


def notes(study):
    return " ".join(about_the_data(study.about))


def test_embeddings_similarities_and_distances_agree_with_a_literal_count(people):
    them = people()
    study = covstudy.run(
        embeddings={"e": them.embeddings},
        similarities={"s": them.scores().sample(frac=1, random_state=0)},
        distances={"d": (them.names, -them.cosines)},
        fmr=0.01,
    )
    (probe, target), cosines = them.positions(study.pairs), them.cosines
    rivals = np.where(them.mated, -np.inf, cosines)[probe]
    impostors, mates = cosines[~them.mated], cosines[probe, target]
    threshold = bobs_threshold(impostors, 0.01)
    for name, row in study.tables["thresholds"].set_index("matcher").iterrows():
        assert_allclose(study.pairs[f"{name}.distance"], -mates)
        assert_array_equal(study.pairs[f"{name}.rank"], 1 + (rivals >= mates[:, None]).sum(axis=1))
        assert_array_equal(study.pairs[f"{name}.impostor"], them.names[rivals.argmax(axis=1)])
        assert_array_equal(study.pairs[f"{name}.success"], mates >= threshold)
        expected = [-threshold, (impostors >= threshold).mean(), (mates < threshold).mean()]
        assert_allclose(row[["threshold", "fmr", "fnmr"]].astype(float), expected)
        assert (row["impostors"], row["sampled"]) == (72 * 66 / 2, 0)
    assert_array_equal(study.pairs["screened"], probe < target)
    assert list(study.about["questions"]) == [
        *("e", "s", "d", "e vs s", "e vs d", "s vs d"),
        *(f"{name} false matches" for name in "esd"),
    ]
    assert "too few" not in notes(study)
    assert study.screen.empty
    assert "give the images as SOURCE" in study.html()


def test_euclidean_embeddings_give_euclidean_distances(people):
    them = people()
    study = covstudy.run(embeddings={"e": them.embeddings}, metric="euclidean")
    probe, target = them.positions(study.pairs)
    expected = np.linalg.norm(them.vectors[probe] - them.vectors[target], axis=1)
    assert_allclose(study.pairs["e.distance"], expected)
    assert "2,376 impostor comparisons are too few for a false match rate of 0.1%" in notes(study)


def test_single_precision_keeps_the_threshold_and_its_count_together(people, monkeypatch):
    monkeypatch.setattr("covstudy.matching.matchers.DOUBLE_PRECISION_WORK", 0)
    them = people()
    study = covstudy.run(embeddings={"e": them.embeddings}, metadata=them.table, fmr=0.01)
    row = study.tables["thresholds"].iloc[0]
    assert row["threshold"] == pytest.approx(-bobs_threshold(them.cosines[~them.mated], 0.01))
    assert row["fmr"] == 46 / 4752
    assert study.pairs["screened"].sum() == 180


def test_pairs_scored_differently_each_way_are_both_screened(people):
    scores = people().scores()
    scores["score"] += 0.01 * (scores["probe"] < scores["target"])
    assert covstudy.run(similarities={"s": scores}).pairs["screened"].all()


def test_beside_an_engine_all_face_the_impostors_of_their_half(
    people, drawn, same_tables, tmp_path
):
    them = people()
    own = {"embeddings": {"e": them.embeddings}, "similarities": {"s": them.scores()}}
    study = covstudy.run(drawn / "faces.csv", tmp_path, matcher=PCA, fmr=0.02, **own)
    thresholds = study.tables["thresholds"].set_index(["matcher", "half"])
    assert set(thresholds["impostors"]) == {36 * 30 / 2}
    for number, pairs in study.pairs.groupby("half"):
        inside = them.table["subject"].isin(pairs["subject"]).to_numpy()
        impostor = ~them.mated & inside & inside[:, None]
        probe, target = them.positions(pairs)
        ahead = impostor[probe] & (them.cosines[probe] >= them.cosines[probe, target, None])
        for name in "es":
            assert_array_equal(pairs[f"{name}.rank"], 1 + ahead.sum(axis=1))
            expected = bobs_threshold(them.cosines[impostor], 0.02)
            assert thresholds.loc[(name, number), "threshold"] == pytest.approx(-expected)
    assert "halves the gallery of e and s" in study.html()
    same_tables(covstudy.load(tmp_path), study)


def test_a_protocol_gives_the_listed_pairs_to_every_matcher_and_no_ranks(people, drawn):
    them = people()
    listed = np.random.default_rng(0).random((72, 72)) < 0.4
    own = {"similarities": {"s": them.scores(listed)}, "embeddings": {"e": them.embeddings}}
    study = covstudy.run(drawn / "faces.csv", fmr=0.05, **own)
    expected = np.nonzero(listed & them.mated & ~np.eye(72, dtype=bool))
    assert_array_equal(them.positions(study.pairs), expected)
    assert study.pairs[["s.rank", "e.rank"]].isna().all(axis=None)
    threshold = bobs_threshold(them.cosines[listed & ~them.mated], 0.05)
    assert_allclose(study.tables["thresholds"]["threshold"], -threshold)
    for options in ({}, {"matcher": "hybrid"}):
        with pytest.raises(InputError, match="no ranks"):
            covstudy.run(drawn / "faces.csv", rank=1, **own, **options)
    with_engine = covstudy.run(drawn / "faces.csv", matcher=PCA, fmr=0.05, **own)
    assert with_engine.pairs[f"{PCA}.distance"].notna().all()
    assert with_engine.tables["thresholds"].groupby("half")["impostors"].nunique().eq(1).all()


def test_the_hybrid_ranks_beside_a_whole_matrix(people, drawn):
    alone = covstudy.run(drawn / "faces.csv", matcher="hybrid")
    own = {"similarities": {"s": people().scores()}}
    beside = covstudy.run(drawn / "faces.csv", matcher="hybrid", rank=1, **own)
    assert_array_equal(beside.pairs["hybrid.rank"], alone.pairs["hybrid.rank"])


def test_the_weakest_share_fails_even_without_impostors(people):
    them = people()
    whole = covstudy.run(embeddings={"m": them.embeddings}, weakest=0.1)
    mates = covstudy.run(similarities={"m": them.scores(them.mated)}, weakest=0.1)
    scores = them.cosines[them.positions(whole.pairs)]
    for study in (whole, mates):
        assert_array_equal(study.pairs["m.success"], scores > np.sort(scores)[35])
        assert "weakest 10%" in study.html()
    row = whole.tables["thresholds"].iloc[0]
    assert row["fmr"] == pytest.approx((them.cosines[~them.mated] >= -row["threshold"]).mean())
    with pytest.raises(InputError, match="--weakest"):
        covstudy.run(similarities={"m": them.scores(them.mated)})


@pytest.mark.parametrize("criterion", [{"fmr": 0.01}, {"rank": 72}, {"weakest": 0.1}])
def test_failures_to_acquire_are_counted_and_never_succeed(people, criterion):
    them = people()
    scores = them.scores()
    scores.loc[(scores[["probe", "target"]] == "s01/1.png").any(axis=1), "score"] = np.nan
    them.vectors[0] = 0
    study = covstudy.run(embeddings={"e": them.embeddings}, similarities={"s": scores}, **criterion)
    empty = (study.pairs[["probe", "target"]] == "s01/1.png").any(axis=1)
    for name in "es":
        assert_array_equal(study.pairs[f"{name}.distance"].isna(), empty)
        assert_array_equal(study.pairs[f"{name}.rank"].isna(), empty)
        assert not study.pairs[f"{name}.success"][empty].any()
    assert_array_equal(study.pairs["e.success"], study.pairs["s.success"])
    if "rank" in criterion:
        assert "e has no score for 10 of the 360 pairs" in notes(study)
    else:
        assert_allclose(study.tables["thresholds"][["fta", "impostors"]], [[10 / 360, 2310]] * 2)


def test_a_half_without_any_embedding_is_refused_or_fails(people, drawn, drawn_study):
    them = people()
    first = drawn_study.pairs.query("half == 0")["subject"]
    them.vectors[them.table["subject"].isin(first)] = 0
    options = {"matcher": PCA, "embeddings": {"e": them.embeddings}}
    with pytest.raises(InputError, match="no score for any mated pair"):
        covstudy.run(drawn / "faces.csv", **options)
    pairs = covstudy.run(drawn / "faces.csv", rank=1, **options).pairs
    assert_array_equal(pairs["e.rank"].isna(), pairs["half"] == 0)


def test_an_unusable_image_that_was_scored_stays_and_is_flagged(people, drawn, listing):
    them = people()
    listing.loc[[0, 7, 14, 21], "left_y"] = 999
    study = covstudy.run(listing, images=drawn, embeddings={"e": them.embeddings}, matcher=PCA)
    assert_array_equal(np.flatnonzero(study.images["UNMEASURED"]), [0, 7, 14, 21])
    assert_array_equal(study.images["MEAN_WHOLE"].isna(), study.images["UNMEASURED"])
    assert "UNMEASURED" in set(study.screen["predictor"])
    pairs = study.pairs.assign(hit=np.isin(them.positions(study.pairs), [0, 7, 14, 21]).any(axis=0))
    assert pairs["e.distance"].notna().all()
    assert_array_equal(pairs[f"{PCA}.distance"].isna(), pairs["hit"])
    assert study.about["counts"]["skipped"] == 4
    assert "4 could not be measured" in study.html()


@pytest.mark.parametrize("matters", [False, True])
def test_the_summary_speaks_of_unmeasured_images_if_they_fail_more(people, drawn, listing, matters):
    them, unusable = people(noise=0.8), np.arange(0, 66, 6)
    listing.loc[unusable, "left_y"] = 999
    if matters:
        them.vectors[unusable] = np.random.default_rng(1).normal(size=(11, 24))
    study = covstudy.run(listing, images=drawn, embeddings={"e": them.embeddings}, fmr=0.01)
    hit = np.isin(them.positions(study.pairs), unusable).any(axis=0)
    elsewhere, there = 1 - study.pairs["e.success"].groupby(hit).mean()
    expected = pytest.approx({"pairs": 55, "rate": there, "rate_elsewhere": elsewhere})
    assert study.about["questions"]["e"].get("unmeasured") == (expected if matters else None)
    assert ("could not measure" in " ".join(str(study).split())) == matters


def test_scores_that_point_the_wrong_way_are_refused(people):
    scores = people().scores()
    with pytest.raises(InputError, match="to --similarities instead"):
        covstudy.run(distances={"m": scores})
    with pytest.raises(InputError, match="to --distances instead"):
        covstudy.run(similarities={"m": scores.assign(score=-scores["score"])}, rank=1)


@pytest.mark.parametrize(("noise", "any_failure"), [(0.01, False), (0.7, True)])
def test_with_too_few_failures_the_scores_speak(people, noise, any_failure):
    them = people(noise=noise)
    study = covstudy.run(embeddings={"m": them.embeddings}, metadata=them.table, fmr=0.01)
    assert study.pairs["m.success"].all() != any_failure
    assert "Weaker scores go with higher blur" in study.html()
    assert "--weakest" not in study.html()


def test_a_matcher_that_never_succeeds_gets_a_report(people):
    them = people()
    flat = them.scores().assign(score=1.0)
    own = {"similarities": {"flat": flat}, "embeddings": {"e": them.embeddings}}
    for criterion in ({"rank": 1}, {"fmr": 0.01}):
        study = covstudy.run(metadata=them.table, **own, **criterion)
        assert study.about["questions"]["flat"]["rate"] == 1
        assert study.screen.query("question == 'flat'")["p"].isna().all()
        assert "--weakest" in study.html()
    assert "No model was fitted" in covstudy.diagnose(study).html()


def test_a_half_without_impostors_is_refused(people, drawn):
    them = people()
    listed = them.mated.copy()
    listed[0, 6] = True
    with pytest.raises(InputError, match="one half has no impostors"):
        covstudy.run(drawn / "faces.csv", matcher=PCA, similarities={"s": them.scores(listed)})


def test_images_that_any_matcher_has_are_studied(people):
    them = people()
    own = {"a": them.embeddings, "b": (them.names[6:], them.vectors[6:])}
    study = covstudy.run(embeddings=own, exclude="6.png")
    assert len(study.images) == 12 * 5
    assert "b lacks 5 of the 60 images" in notes(study)
    with pytest.raises(InputError, match="known to every matcher"):
        covstudy.run(embeddings=own | {"c": (them.names[:6], them.vectors[:6])})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda e: {}, "Give SOURCE"),
        (lambda e: {"embeddings": "mine.npz"}, "NAME=FILE"),
        (lambda e: {"embeddings": {"a vs b": e}}, "cannot name"),
        (lambda e: {"embeddings": {"\udce9": e}}, "cannot name"),
        (lambda e: {"embeddings": {PCA: e}, "matcher": PCA}, "Two matchers"),
        (lambda e: {"embeddings": {"m": e}, "matcher": PCA}, "needs the images"),
        (lambda e: {"embeddings": {"m": e}, "train": "faces"}, "built-in engines"),
        (lambda e: {"embeddings": {"m": e}, "metric": "manhattan"}, "--metric"),
        (lambda e: {"embeddings": {"m": (e["image"], e["embedding"])}}, "--subject-pattern"),
    ],
)
def test_bad_options_are_refused(people, options, message):
    with pytest.raises(InputError, match=message):
        covstudy.run(**options(people().embeddings))


def test_every_table_and_archive_gives_the_same_study(people, tmp_path, same_tables):
    them = people(6, 3)
    matrix = pd.DataFrame(them.cosines, them.names, them.names)
    matrix.to_csv(tmp_path / "matrix.csv")
    them.scores().to_parquet(tmp_path / "list.parquet")
    them.scores()[["probe", "target", "score"]].to_csv(tmp_path / "list.csv", sep=";", decimal=",")
    np.savez(tmp_path / "e.npz", image=them.names.astype(str), embedding=them.vectors)
    pd.DataFrame(them.vectors).assign(image=them.names).to_csv(tmp_path / "e.csv", index=False)
    for name, row in matrix.iterrows():
        (tmp_path / "csu" / name).parent.mkdir(parents=True, exist_ok=True)
        (-row).to_csv(tmp_path / "csu" / name, sep=" ", header=False)
    options = {"subject_pattern": "(.*)/", "fmr": 0.1}
    first, *others = [
        covstudy.run(**{option: f"m={tmp_path / file}"}, **options)
        for option, files in {
            "similarities": ["matrix.csv", "list.parquet", "list.csv"],
            "distances": ["csu"],
            "embeddings": ["e.npz", "e.csv"],
        }.items()
        for file in files
    ]
    for study in others:
        pd.testing.assert_frame_equal(study.pairs, first.pairs)


@pytest.fixture
def bob_file(people, tmp_path):
    """Each subject's first image is a model, and the others are probes."""
    them = people()
    enrolled = np.arange(72) % 6 == 0
    scores = them.scores(enrolled & ~enrolled[:, None])
    columns = ["target_subject", "probe_subject", "probe", "score"]
    scores[columns].to_csv(tmp_path / "bob.txt", sep=" ", header=False, index=False)
    return tmp_path / "bob.txt"


def test_with_enrolled_models_only_the_probe_is_measured(bob_file, people, drawn, listing):
    study = covstudy.run(drawn / "faces.csv", similarities={"m": bob_file}, fmr=0.05)
    assert len(study.pairs) == 60
    assert set(study.screen["view"]) == {"probe", "value"}
    assert "UNMEASURED" not in study.images
    assert "12 are enrolled models" in study.html()
    rates = study.tables["false_matches"].query("column == 'site'")
    assert list(rates["trials"]) == [30 * 5] * 2
    with pytest.raises(InputError, match="enrolled models"):
        covstudy.run(drawn / "faces.csv", similarities={"m": bob_file}, matcher=PCA, rank=1)


def test_unlabelled_probes_of_two_files_must_be_in_one_order(bob_file, tmp_path):
    scores = pd.read_csv(bob_file, sep=" ", header=None)
    scores[2] = "x"
    for name, table in {"a": scores, "b": scores[::-1]}.items():
        table.to_csv(tmp_path / name, sep=" ", header=False, index=False)
    study = covstudy.run(similarities={"a": tmp_path / "a", "b": tmp_path / "a"})
    assert_array_equal(study.pairs["a.distance"], study.pairs["b.distance"])
    with pytest.raises(InputError, match="not in the order"):
        covstudy.run(similarities={"a": tmp_path / "a", "b": tmp_path / "b"})


@pytest.mark.parametrize("stem", ["dev-4col", "dev-5col", "scores-cmc-4col", "scores-cmc-5col"])
def test_thresholds_and_rates_equal_bobs(shared, stem):
    folder = shared / "formats/bob"
    expected = json.loads((folder / "expected.json").read_text())[f"{stem}.txt"]
    for fmr in (0.01, 0.001):
        study = covstudy.run(similarities={"m": folder / f"{stem}.txt"}, fmr=fmr)
        row, bob = study.tables["thresholds"].iloc[0], expected[f"fmr_{fmr}"]["bob"]
        assert (row["mated"], row["impostors"]) == (expected["genuine"], expected["impostor"])
        found = [-row["threshold"], row["fmr"], row["fnmr"], row["eer"]]
        assert_allclose(found, [*bob.values(), expected["pyeer_eer"]], rtol=1e-12)
        assert 1 - study.pairs["m.success"].mean() == pytest.approx(bob["fnmr"])
    assert "too few for a false match rate" in study.html()


@pytest.mark.parametrize("file", ["bob/scores-cmc-4col.txt", "bob/scores-cmc-5col.txt"])
def test_ranks_give_bobs_cmc(shared, file):
    study = covstudy.run(similarities={"m": shared / "formats" / file}, rank=1)
    cmc = [(study.pairs["m.rank"] <= rank).mean() for rank in range(1, 6)]
    assert_allclose(cmc, [0.76, 0.89, 0.96, 0.98, 1])


@pytest.mark.parametrize("file", ["scores.mtx", "search.mtx"])
def test_bee_matrices_give_bobs_rates(shared, file):
    path = shared / "formats/bee" / file
    study = covstudy.run(similarities={"m": path}, fmr=0.01)
    assert_allclose(study.tables["thresholds"][["fmr", "fnmr"]], [[0.01, 0.33]])
    if file == "scores.mtx":
        assert (study.pairs["m.rank"] == 1).mean() == 0.76
    with pytest.raises(InputError, match="Give it to --similarities"):
        covstudy.run(distances={"m": path})


def test_the_lfw_protocol_keeps_its_pairs(shared):
    rng, rows = np.random.default_rng(0), []
    for line in (shared / "formats/lfw/pairs.txt").read_text().splitlines()[1:]:
        words = line.split()
        a, i, b, j = words if len(words) == 4 else (words[0], words[1], words[0], words[2])
        rows.append((f"{a}/{i}.jpg", f"{b}/{j}.jpg", rng.normal(3 * (a == b))))
    scores = pd.DataFrame(rows, columns=["probe", "target", "score"])
    scores = scores.drop_duplicates(["probe", "target"])
    study = covstudy.run(similarities={"m": scores}, subject_pattern="(.*)/", fmr=0.01)
    mated = scores["probe"].str.split("/").str[0] == scores["target"].str.split("/").str[0]
    threshold = bobs_threshold(scores["score"][~mated].to_numpy(), 0.01)
    assert len(study.pairs) == mated.sum()
    assert study.pairs["m.success"].sum() == (scores["score"][mated] >= threshold).sum()


@pytest.mark.parametrize(("weak_subjects", "share"), [(1, "2.5%"), (30, "75.0%")])
def test_ties_move_the_weakest_share_to_the_nearest_that_they_allow(people, weak_subjects, share):
    them = people(subjects=40, each=3)
    scores = them.scores(them.mated)
    is_weak = scores["probe_subject"] <= f"s{weak_subjects:02}"
    study = covstudy.run(similarities={"m": scores.assign(score=100 - 30 * is_weak)}, weakest=0.1)
    assert (study.pairs["m.success"] == (study.pairs["m.distance"] == -100)).all()
    assert f"its weakest {share} fail" in " ".join(str(study).split())


def test_equal_scores_have_no_weakest(people):
    them = people()
    with pytest.raises(InputError, match="every mated pair the same score"):
        covstudy.run(similarities={"m": them.scores(them.mated).assign(score=1.0)}, weakest=0.1)


def test_probes_without_a_mate_are_counted(people):
    them = people()
    study = covstudy.run(embeddings={"m": them.embeddings}, gallery=list(them.names[:60:6]))
    assert len(study.pairs) == 50
    assert "having no mate in the gallery: 12 probes, such as" in study.html()


def test_an_image_outside_both_lists_is_not_said_to_lack_a_score(people, drawn):
    them = people()
    embeddings = {"m": (them.names[1:48], them.vectors[1:48])}
    lists = {"probes": list(them.names[:48:2]), "gallery": list(them.names[1:48:2])}

    study = covstudy.run(drawn / "faces.csv", embeddings=embeddings, fmr=0.1, **lists)

    assert study.about["counts"]["left_out"] == 1
    assert "Left out, having no score: the image s01/1.png." in study.about["notes"]


def test_files_that_match_in_full_get_no_note(people, drawn, listing):
    them = people()
    eyes = listing.drop(columns=["subject", "site", "sunglasses"])
    given = {"embeddings": {"m": them.embeddings}, "metadata": them.table, "fmr": 0.1}
    lists = {"gallery": list(them.names[::6])}

    assert covstudy.run(drawn, eyes=eyes, **given, **lists).about["notes"] == []
    assert covstudy.run(drawn, eyes=eyes[1:], **given, **lists).about["notes"] == [
        "No eyes are given for the image s01/1.png. They were detected."
    ]


def test_a_probe_that_a_list_of_hits_never_names_is_refused_until_a_gallery_makes_it_count(
    people, drawn
):
    them, number = people(), np.arange(72)
    searched = ((number % 6 > 0) & (number != 1))[:, None] & (number % 6 == 0)
    hits = {"m": them.scores(searched & (them.mated | (them.cosines > 0.3)))}
    options = {"similarities": hits, "unlisted": "no-match", "threshold": 0.5}

    with pytest.raises(InputError, match=r"no row for the image s01/2\.png.* Give --probes"):
        covstudy.run(drawn / "faces.csv", **options)
    whole = covstudy.run(drawn / "faces.csv", gallery=list(them.names[::6]), **options)

    assert len(whole.pairs) == 60
    assert "Left out" not in notes(whole)
