import json
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import covstudy
from covstudy import InputError

VIEWS = {
    "probe": lambda a, b: a,
    "target": lambda a, b: b,
    "value": lambda a, b: a,
    "diff": lambda a, b: a - b,
    "absdiff": lambda a, b: abs(a - b),
    "min": min,
    "max": max,
}


def by_hand(model, probe, target):
    log_odds = model["intercept"]
    for name, scale in model["predictors"].items():
        column, _, level = name.partition("=")
        values = [image[column] == level if level else image[column] for image in (probe, target)]
        ranks = np.interp(values, scale["knots"], scale["ranks"])
        for term in scale["terms"]:
            value = VIEWS[term["view"]](*ranks) ** term["power"] - term["center"]
            log_odds += term["weight"] * np.nan_to_num(value)
    return 1 / (1 + np.exp(-log_odds))


@pytest.fixture(scope="module")
def diagnosed(drawn, people, tmp_path_factory):
    folder = tmp_path_factory.mktemp("diagnosed")
    own = {"m": people(noise=1.5).embeddings}
    covstudy.run(drawn / "faces.csv", folder, embeddings=own, rank=1)
    covstudy.diagnose(folder, adjust="Site")
    return folder


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "subject": [f"{n // 5:03}" for n in range(400)],
            "dose": rng.normal(size=400),
            "ward": rng.choice(["east", "north", "west"], 400),
            "smoker": rng.choice(["Yes", "No"], 400),
        }
    )
    risk = table["dose"] + 2 * (table["ward"] == "west") + 2 * (table["smoker"] == "Yes")
    return table.assign(ok=(risk + rng.logistic(size=400) < 2).astype(int))


def test_diagnosing_twice_changes_nothing_and_a_new_run_removes_it(people, tmp_path, same_tables):
    them = people(30, 4)
    options = {"embeddings": {"a": them.embeddings, "b": people(30, 4, seed=1).embeddings}}
    covstudy.run(out=tmp_path, metadata=them.table, **options)
    plain = set(tmp_path.iterdir())
    study = covstudy.diagnose(tmp_path, adjust=["sex"])
    files = {path: path.read_bytes() for path in tmp_path.glob("[!.]*")}
    assert study.tables["model"].set_index("question").loc["a", "auc_low"] > 0.6
    assert {"model.csv", "model.json", "choice.csv"} <= {path.name for path in files}
    same_tables(covstudy.load(tmp_path), study)
    covstudy.diagnose(tmp_path, adjust=["sex"], jobs=1)
    assert {path: path.read_bytes() for path in tmp_path.glob("[!.]*")} == files
    with pytest.raises(InputError, match="--adjust names age"):
        covstudy.diagnose(tmp_path, adjust="age")
    covstudy.run(out=tmp_path, metadata=them.table, **options)
    assert set(tmp_path.iterdir()) == plain
    with pytest.raises(InputError, match="no model yet"):
        covstudy.predict(tmp_path, study.pairs)


def test_a_study_without_covariates_has_no_model(people):
    study = covstudy.diagnose(covstudy.run(embeddings={"m": people().embeddings}))
    assert "No model was fitted" in study.html()
    with pytest.raises(InputError, match="has no model"):
        covstudy.predict(study, study.pairs)


def test_outcomes_shuffled_between_subjects_leave_the_model_nothing(rows):
    shuffled = np.random.default_rng(0).permutation(rows["ok"].to_numpy().reshape(-1, 5)).ravel()
    study = covstudy.diagnose(covstudy.screen(rows.assign(ok=shuffled), outcome="ok"))
    model = study.tables["model"].iloc[0]
    assert model["auc_low"] < 0.5
    assert "the model was not shown to tell failures from successes" in study.html()


@pytest.mark.parametrize("criterion", [{}, {"rank": 1}])
def test_five_wrong_labels_head_the_suspects(people, tmp_path, criterion):
    them = people(60, 5, noise=0.4)
    planted = [0, 27, 54, 81, 108]
    them.table.loc[planted, "subject"] = ["s41", "s42", "s43", "s44", "s45"]
    covstudy.run(out=tmp_path, embeddings={"m": them.embeddings}, **criterion)
    suspects = pd.read_csv(tmp_path / "suspects.csv").head(5)
    assert set(suspects["image"]) == set(them.names[planted])
    assert list(suspects["other_subject"]) == list(suspects["image"].str[:3])


def test_new_images_get_the_stored_models_probability(diagnosed, drawn, listing, tmp_path):
    shutil.copytree(drawn / "s01", tmp_path / "new")
    (tmp_path / "new/5.png").write_bytes(b"")
    eyes = listing[:4].assign(path=[f"new/{n}.png" for n in range(1, 5)])
    measured = covstudy.measure(eyes, images=tmp_path).to_dict("records")
    given = {"eyes": eyes, "metadata": eyes}
    text = "probe,target\nnew/1.png,new/2.png\nnew/2.png,new/1.png\nnew/1.png,new/5.png\n"
    (tmp_path / "pairs.csv").write_text(text)
    covstudy.predict(diagnosed, tmp_path / "pairs.csv", tmp_path / "out.csv", **given)
    model = json.loads((diagnosed / "model.json").read_text())["models"]["m"]
    expected = [by_hand(model, *measured[:2]), by_hand(model, *measured[1::-1]), np.nan]
    assert_allclose(pd.read_csv(tmp_path / "out.csv")["m.probability"], expected)


def test_single_photos_get_the_stored_risk_and_cut_from_every_source(drawn, people, tmp_path):
    own = {"m": people(noise=1.5).embeddings}
    study = covstudy.diagnose(covstudy.run(drawn, aligned=True, embeddings=own), reject=0.4)
    check = study.documents["model"]["checks"]["m"]
    risk = np.array(
        [by_hand(check["model"], *[row] * 2) for row in study.images.to_dict("records")]
    )
    assert (risk > check["cut"]).sum() == 28
    names = [f"{n:02}.png" for n in range(0, 72, 6)]
    for name, original in zip(names, study.images["image"][::6], strict=True):
        shutil.copy(drawn / original, tmp_path / name)
    (tmp_path / "photos.csv").write_text("\n".join(["Filename", *names]))
    arrays = [np.asarray(Image.open(tmp_path / name)) for name in names]

    for source in (tmp_path, tmp_path / "photos.csv", arrays, (np.array(arrays), names)):
        result = covstudy.predict(study, source)
        assert list(result) == ["image", "m.risk", "m.rejected"]
        assert_allclose(result["m.risk"], risk[::6])
        assert list(result["m.rejected"]) == list(risk[::6] > check["cut"])
    for source in (str(tmp_path / names[0]), arrays[0]):
        assert_allclose(covstudy.predict(study, source)["m.risk"], risk[:1])
    (tmp_path / "zz.png").write_bytes(b"")
    covstudy.predict(study, tmp_path, tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").iloc[-1].isna().tolist() == [False, True, True]
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="empty has no images"):
        covstudy.predict(study, tmp_path / "empty")


def test_a_photo_paired_with_itself_gets_no_probability(diagnosed, caplog):
    pairs = pd.DataFrame({"probe": "s01/1.png", "target": ["s01/1.png", "s01/2.png"]})
    assert list(covstudy.predict(diagnosed, pairs)["m.probability"].isna()) == [True, False]
    assert "with itself" in caplog.text
    with pytest.raises(InputError, match=r"with itself.*one by one"):
        covstudy.predict(diagnosed, pairs[:1])


def corner(face):
    return float(face[:20, :20].mean())


@pytest.mark.parametrize("aligned", [False, True])
def test_the_model_takes_own_predictors_and_image_metadata(drawn, people, tmp_path, aligned):
    them, own = people(noise=1.5), {"corner": corner}
    options = {"embeddings": {"m": them.embeddings}, "metadata": them.table, "weakest": 0.4}
    study = covstudy.diagnose(covstudy.run(drawn, aligned=aligned, predictors=own, **options))
    # With so few people this lies between 0.59 and 0.69, depending on the libraries' versions.
    assert study.tables["model"]["auc_low"][0] > 0.5
    model = study.documents["model"]["models"]["m"]
    weights = {n: sum(abs(t["weight"]) for t in p["terms"]) for n, p in model["predictors"].items()}
    assert max(weights, key=weights.get) == "blur"  # The one cause, which only the metadata knows.
    assert "sex=m" not in model["predictors"]
    term = {"view": "max", "power": 1, "center": 0, "weight": 1}
    model["predictors"]["corner"] = {"knots": [0, 255], "ranks": [-1, 1], "terms": [term]}
    expected = by_hand(model, *study.images[:2].to_dict("records"))

    def predicted(first, second, **given):
        pairs = pd.DataFrame({"probe": [first], "target": [second]})
        return covstudy.predict(study, pairs, images=tmp_path, **given)["m.probability"]

    shutil.copytree(drawn / "s01", tmp_path / "copy/s01")
    assert_allclose(predicted("copy/s01/1.png", "copy/s01/2.png"), expected)

    names = ["a.png", "b.png"]
    for name, original in zip(names, them.names, strict=False):
        shutil.copy(drawn / original, tmp_path / name)
    sheet = them.table[:2].assign(image=names).drop(columns=["subject", "sex"])
    assert_allclose(predicted(*names, metadata=sheet, predictors=own), expected)
    assert_allclose(predicted(*names, metadata=sheet.assign(corner=study.images.corner)), expected)
    with pytest.raises(InputError, match=r"needs corner .* a\.png.*--metadata.*predictors="):
        predicted(*names, metadata=sheet)

    shutil.copytree(drawn / "s02", tmp_path / "s01")  # Other photos under the study's names.
    with pytest.raises(InputError, match="needs blur"):
        predicted("s01/1.png", "s01/2.png", predictors=own)


def test_what_describes_people_makes_no_model(people):
    them = people(30, 4)
    study = covstudy.run(embeddings={"m": them.embeddings}, metadata=them.table[["image", "sex"]])
    assert not covstudy.diagnose(study).documents["model"]["models"]


def test_names_that_are_no_files_take_the_studys_values_with_a_warning(diagnosed, caplog):
    study = covstudy.load(diagnosed)
    result = covstudy.predict(study, study.pairs[:1])
    expected = by_hand(
        study.documents["model"]["models"]["m"], *study.images[:2].to_dict("records")
    )
    assert_allclose(result["m.probability"], expected)
    assert "2 of the 2 names are no files" in caplog.text
    with pytest.raises(InputError, match="missing file"):
        covstudy.predict(study, pd.DataFrame({"probe": ["a.png"], "target": ["b.png"]}))


def test_an_aligned_study_measures_new_images_as_aligned(drawn, people, tmp_path):
    own = {"m": people(noise=1.5).embeddings}
    study = covstudy.diagnose(covstudy.run(drawn, aligned=True, embeddings=own))
    for name in ("1", "2"):
        Image.open(drawn / f"s01/{name}.png").save(tmp_path / f"{name}.bmp")
    pairs = pd.DataFrame({"probe": ["1.bmp"], "target": ["2.bmp"]})
    expected = by_hand(
        study.documents["model"]["models"]["m"], *study.images[:2].to_dict("records")
    )
    assert_allclose(covstudy.predict(study, pairs, images=tmp_path)["m.probability"], expected)
    with pytest.raises(InputError, match="Leave out --eyes"):
        covstudy.predict(study, pairs, images=tmp_path, eyes="1,2,30,4")


def test_a_tables_model_reads_levels_in_any_case_and_keeps_ids(rows, caplog):
    study = covstudy.diagnose(covstudy.screen(rows, outcome="ok"))
    model = study.documents["model"]["models"]["ok"]
    assert {"ward=west", "smoker=Yes"} <= set(model["predictors"])
    new = rows[:20].drop(columns="ok")
    result = covstudy.predict(study, new.assign(smoker=new["smoker"].str.upper()))
    assert_allclose(
        result["ok.probability"], [by_hand(model, r, r) for r in new.to_dict("records")]
    )
    assert list(result["subject"]) == list(new["subject"])

    odd = pd.DataFrame({"dose": 0.0, "smoker": "No", "ward": ["south", None, "east"]})
    unseen, missing, known = covstudy.predict(study, odd)["ok.probability"]
    assert unseen == missing != known
    assert "but not south" in caplog.text
    for changed, message in [
        (new.assign(smoker=1), "levels No, Yes, but not 1"),
        (new.drop(columns="dose"), "needs the column dose"),
        (new.assign(dose="high"), "needs numbers"),
    ]:
        with pytest.raises(InputError, match=message):
            covstudy.predict(study, changed)


def test_a_model_of_metadata_takes_new_metadata_beside_the_studys(people):
    them = people(30, 4)
    study = covstudy.diagnose(covstudy.run(embeddings={"m": them.embeddings}, metadata=them.table))
    new = pd.DataFrame({"image": ["x", "y"], "blur": [0.2, 1.4], "camera": ["c", "a"]})
    pairs = pd.DataFrame(
        {"probe": ["x", "s01/1.png"], "target": ["y", "s01/2.png"], "subject": ["zoe", None]}
    )
    sheets = [new, pd.DataFrame({"subject": ["zoe"], "sex": ["f"]})]
    result = covstudy.predict(study, pairs, metadata=sheets)
    model = study.documents["model"]["models"]["m"]
    images = (new.assign(sex="f"), them.table[:2])
    assert_allclose(
        result["m.probability"], [by_hand(model, *t.to_dict("records")) for t in images]
    )
    with pytest.raises(InputError, match="--metadata"):
        covstudy.predict(study, pairs[:1])


def test_a_study_that_saw_no_photo_takes_a_table_of_its_columns_and_no_arrays(people):
    them = people(30, 4)
    study = covstudy.diagnose(covstudy.run(embeddings={"m": them.embeddings}, metadata=them.table))
    new = pd.DataFrame({"image": ["x", "y"], "blur": [0.2, 1.5], "camera": "a"})
    assert list(covstudy.predict(study, new)["m.risk"].rank()) == [1, 2]
    with pytest.raises(InputError, match="--metadata"):
        covstudy.predict(study, new[["image"]])
    with pytest.raises(InputError, match="cannot judge arrays"):
        covstudy.predict(study, np.zeros((2, 150, 130)))


def test_a_model_of_probes_needs_no_image_of_the_enrolled_model(people, drawn, tmp_path):
    enrolled = np.arange(72) % 6 == 0
    scores = people().scores(enrolled & ~enrolled[:, None])
    columns = ["target_subject", "probe_subject", "probe", "score"]
    scores[columns].to_csv(tmp_path / "bob", sep=" ", header=False, index=False)
    study = covstudy.run(drawn / "faces.csv", similarities={"m": tmp_path / "bob"}, weakest=0.4)
    result = covstudy.predict(covstudy.diagnose(study), study.pairs[:1])
    probe = study.images.iloc[0]
    expected = by_hand(study.documents["model"]["models"]["m"], probe, probe)
    assert list(study.tables["rejection"]["images"]) == [60]  # No enrolled model is judged.
    assert_allclose(result["m.probability"], expected)
