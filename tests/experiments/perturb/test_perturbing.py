import threading

import cv2
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from PIL import Image
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

import covstudy
from covstudy import InputError
from covstudy.cli import app

SCRIPT = """
from model_helper import STEP

def embed(photo):
    return photo[::STEP, ::STEP, 0].ravel() - 127.5
"""


def coarse(photo):
    return cv2.resize(photo[50:150, 40:130, 0], (6, 6), interpolation=cv2.INTER_AREA).ravel() - 99.5


@pytest.fixture
def photos(drawn, listing):
    return np.array([Image.open(drawn / path).convert("RGB") for path in listing["path"]])


@pytest.fixture
def script(tmp_path):
    (tmp_path / "model_helper.py").write_text("STEP = 9")
    (tmp_path / "secret_model.py").write_text(SCRIPT)
    return tmp_path / "secret_model.py"


def test_a_caution_about_the_threshold_is_said(drawn):
    study = covstudy.perturb(
        drawn / "faces.csv", matcher="pca-euclidean", factor="blur=2", sample=12, fmr=0.001
    )
    for text in (" ".join(str(study).split()), study.html()):
        assert "impostor comparisons are too few for a false match rate of 0.1%" in text


def test_metadata_in_the_table_of_images_changes_nothing(drawn, listing):
    how = {"images": drawn, "model": coarse, "factor": "blur=2", "sample": 12, "fmr": 0.01}
    plain, with_numbers = (
        covstudy.perturb(table, **how).tables["response"]
        for table in (listing[["path", "subject"]], listing.assign(age=range(len(listing))))
    )
    pd.testing.assert_frame_equal(plain, with_numbers)


def test_a_model_gives_the_study_of_its_embeddings(drawn, listing, photos):
    embeddings = {"coarse": (listing["path"], [coarse(photo) for photo in photos])}
    for command, table in ((covstudy.run, "pairs"), (covstudy.evaluate, "cmc")):
        called = command(drawn / "faces.csv", model=coarse, metric="euclidean")
        given = command(drawn / "faces.csv", embeddings=embeddings, metric="euclidean")
        assert_frame_equal(called.tables[table], given.tables[table], rtol=1e-5)


@pytest.mark.parametrize("asked", [{"rank": 2}, {"fmr": 0.05}, {"threshold": 150}])
def test_the_response_is_that_of_an_experiment_by_hand(drawn, listing, photos, asked):
    clean = np.array([coarse(photo) for photo in photos])
    darker = np.array([coarse(np.rint(photo * 0.8).astype(np.uint8)) for photo in photos])
    same = listing["subject"].to_numpy(str)[:, None] == listing["subject"].to_numpy(str)
    mated, impostors = same & ~np.eye(len(same), dtype=bool), np.sort(cdist(clean, clean)[~same])
    threshold = asked.get("threshold", impostors[int(0.05 * len(impostors)) // 2 * 2 - 1] + 1e-9)

    def rates(probes):
        distances = cdist(probes, clean)
        if "rank" in asked:
            second = np.sort(np.where(same, np.inf, distances))[:, [1]]
            return (distances >= second)[mated].mean(), np.nan
        return (distances > threshold)[mated].mean(), (distances <= threshold)[~same].mean()

    study = covstudy.perturb(
        drawn / "faces.csv", model=coarse, metric="euclidean", factor="gain=0.8", **asked
    )
    (before, _), (after, fmr) = rates(clean), rates(darker)
    assert after != before
    assert_allclose(
        study.tables["response"][["rate", "rise", "fmr"]], [[after, after - before, fmr]]
    )


def test_each_photo_is_embedded_once_in_the_callers_thread(drawn):
    calls = []

    def model(photo):
        calls.append((threading.current_thread(), photo.shape, photo.dtype.name))
        vector, photo[:] = coarse(photo), 0  # It may do what it likes with its photo.
        return vector

    options = {"factor": "noise=0,30", "sample": 15}
    study = covstudy.perturb(drawn / "faces.csv", model=model, jobs=3, **options)
    n_checks = 4 + 2  # Repeats of the first photo, and one after each series.
    assert calls == [(threading.current_thread(), (200, 168, 3), "uint8")] * (72 + 30 + n_checks)
    assert (study.about["experiment"]["subjects"], study.about["experiment"]["pairs"]) == (12, 75)
    again = covstudy.perturb(drawn / "faces.csv", model={"model": coarse}, jobs=1, **options)
    assert_frame_equal(study.tables["response"], again.tables["response"])


def test_engines_fail_as_in_run_and_feel_only_a_real_degradation(drawn):
    engines, factors = ["pca-euclidean", "hybrid", "ebgm"], {"blur": [0, 60]}
    tables = covstudy.perturb(drawn / "faces.csv", matcher=engines, factor=factors).tables
    pairs = covstudy.run(drawn / "faces.csv", matcher=engines).pairs
    assert_allclose(tables["clean"]["rate"], [1 - pairs[f"{n}.success"].mean() for n in engines])
    assert (tables["response"]["rise"][::2] == 0).all()
    assert (tables["response"]["rise_low"][1::2] > 0).all()
    with pytest.raises(InputError, match="hybrid gives ranks but no scores"):
        covstudy.perturb(drawn / "faces.csv", matcher="hybrid", fmr=0.1)


def test_each_half_keeps_the_threshold_of_run(drawn):
    options = {"matcher": "pca-euclidean", "model": coarse, "fmr": 0.02}
    ours = covstudy.perturb(drawn / "faces.csv", factor="blur=0", **options).tables
    theirs = covstudy.run(drawn / "faces.csv", **options)
    assert_allclose(ours["thresholds"]["threshold"], theirs.tables["thresholds"]["threshold"])
    failed = 1 - theirs.pairs[["pca-euclidean.success", "coarse.success"]].mean()
    assert_allclose(ours["response"]["rate"], failed)


def test_few_subjects_give_no_limit_and_the_summary_says_why(drawn):
    study = covstudy.perturb(drawn / "faces.csv", model=coarse, factor="blur=0")
    assert study.tables["limits"]["limit"].isna().all()
    assert "12 subjects are too few" in " ".join(str(study).split())
    options = {"factor": "blur=0", "tolerance": 0.3, "fmr": 0.3}
    lenient = covstudy.perturb(drawn / "faces.csv", model=coarse, **options)
    assert "Tolerates blur up to a σ of 0%" in str(lenient)


def test_a_black_picture_that_matches_anybody_is_not_tolerated(drawn, photos):
    average = np.mean([coarse(photo) for photo in photos], axis=0)

    def model(photo):
        return coarse(photo) if photo.any() else average

    options = {"metric": "euclidean", "fmr": 0.3, "factor": "gain=1,0", "tolerance": 0.3}
    study = covstudy.perturb(drawn / "faces.csv", model=model, **options)
    black = study.tables["response"].iloc[1]
    assert black["rise_high"] < 0.3 < black["fmr"]
    assert study.tables["limits"]["limit"].tolist() == [1]
    assert study.tables["tolerated"]["ruled_out_by"].iloc[1] == "false_matches"
    assert f"the false match rate is {black['fmr']:.0%}" in " ".join(str(study).split())


def test_an_exception_is_a_failure_to_acquire_and_its_text_is_not_stored(drawn, photos, caplog):
    def model(photo):
        if photo.mean() < 30 or (photo == photos[0]).all():
            raise OSError("no face in /private/weights")
        return coarse(photo)

    study = covstudy.perturb(drawn / "faces.csv", model=model, factor="gain=0.01", fmr=0.1)
    assert study.tables["response"]["rate"].tolist() == [1]
    assert "no vector for 1 of the 72 photos" in study.html()
    assert "On s01/1.png, model raised OSError: no face in /private/weights" in caplog.text
    assert "/private" not in study.html()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("embed", "needs a name"),
        ("m={}", "names no function"),
        ("m={}x:embed", "is no file"),
        ("m={}:embd", "no function named embd. Choose from 'embed'"),
        (lambda photo: 1 / 0, "first 37 photos. On s01/1.png it raised ZeroDivisionError"),
        (lambda photo: None, "no vector for any photo. On s01/1.png it returned None"),
        (lambda photo: np.ones(2 + photo.sum() % 5), "numbers, but . on earlier photos"),
        (lambda photo: np.ones((2, 8)), r"shape \(2, 8\)"),
        (lambda photo: {"embedding": [1, 2]}, "returned a dict"),
    ],
)
def test_a_faulty_model_gets_a_clear_message(drawn, script, model, message):
    with pytest.raises(InputError, match=message):
        covstudy.run(drawn / "faces.csv", model=model if callable(model) else model.format(script))


def test_a_file_that_fails_to_load_is_named_with_the_line(drawn, script):
    script.write_text("\nimport a_package_that_is_missing")
    with pytest.raises(InputError, match=r"ModuleNotFoundError.*secret_model\.py, line 2"):
        covstudy.run(drawn / "faces.csv", model=f"m={script}:embed")


def test_a_stored_experiment_opens_without_its_model(drawn, script, tmp_path):
    out, model = tmp_path / "out", f"<m>={script}:embed"
    words = ["perturb", drawn / "faces.csv", "-o", out, "--model", model, "--sample", 12]
    result = CliRunner().invoke(app.app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0
    script.unlink()
    stored = "".join(path.read_text("utf-8") for path in out.iterdir() if path.is_file())
    assert "secret_model" not in stored
    assert str(tmp_path) not in stored
    page = (out / "report.html").read_text("utf-8")
    assert "<m>" not in page
    assert covstudy.report(out).read_text("utf-8") == page
    assert str(covstudy.load(out)) in result.stdout
    assert [path.name for path in covstudy.figures(out, format="svg")] == [
        "response.svg",
        "cover.svg",
    ]
    covstudy.perturb(drawn / "faces.csv", out, model=coarse, factor="cover=eyes", sample=12)
    assert not (out / "figures/response.svg").exists()


def test_strangers_to_the_gallery_bring_no_word_of_a_watchlist(drawn, listing):
    gallery = listing.groupby("subject")["path"].first().tolist()[:8]
    study = covstudy.perturb(drawn / "faces.csv", model=coarse, gallery=gallery, factor="blur=1")
    notes = " ".join(study.about["notes"])
    assert "no image of their own subject" in notes
    assert "FPIR" not in notes and "watchlist" not in notes
