"""Templates against the literal way: pool or pick by hand, one template at a time."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image
from scipy.spatial.distance import cdist

import bic
import covstudy
from covstudy.core.errors import InputError
from covstudy.imagestats import Recipe
from covstudy.imagestats.measurements import measure_images
from covstudy.inputs import Reading, read_dataset
from covstudy.inputs.members import Members
from covstudy.matching import fusion
from covstudy.parallel.workers import start

FOLDER = "(.*)/"


@pytest.fixture(scope="module")
def them(people):
    return people()


@pytest.fixture(scope="module")
def members(them):
    """Each person has templates of 3, 1 and 2 images, whose names do not follow the images'."""
    table = them.table[["image"]].copy()
    part = np.tile([2, 0, 2, 1, 2, 0], 12)
    table["template"] = [f"t{3 * (n // 6 * 5 % 12) + k}" for n, k in enumerate(part)]
    return table.assign(media=np.tile(["v", "w", "v", "x", "y", "z"], 12))


@pytest.fixture(scope="module")
def study(them, members, tmp_path_factory):
    folder = tmp_path_factory.mktemp("templates")
    metadata = them.table.assign(age=them.table.index // 6 + 0.1)
    return run(them, members, out=folder, metadata=metadata)


def run(them, templates, **more):
    more = {"embeddings": {"m": them.embeddings}, "fmr": 0.05} | more
    return covstudy.run(templates=templates, **more)


def means(members, vectors):
    by_medium = pd.DataFrame(vectors).groupby([members["template"], members["media"]]).mean()
    return by_medium.groupby(level=0).mean()


def between(vectors, metric="cosine"):
    distances = cdist(vectors, vectors, metric) - (metric == "cosine")
    return pd.DataFrame(distances, vectors.index, vectors.index)


def best(members, distances):
    template = members["template"].to_numpy()
    return pd.DataFrame(distances).groupby(template).min().T.groupby(template).min().T


def assert_distances(study, expected, matcher="m"):
    """Check each mated pair, and the threshold, which rests on all other comparisons."""
    pairs, subject = study.pairs, study.images.set_index("image")["subject"][expected.index]
    own = [expected.loc[pair] for pair in zip(pairs["probe"], pairs["target"], strict=True)]
    assert_allclose(pairs[f"{matcher}.distance"], own, rtol=1e-6)
    are_others = np.triu(subject.to_numpy(object)[:, None] != subject.to_numpy(object))
    others = np.sort(expected.to_numpy()[are_others])
    row = study.tables["thresholds"].set_index("matcher").loc[matcher]
    assert row["impostors"] == len(others)
    assert row["threshold"] == pytest.approx(others[len(others) // 20 - 1])


def test_the_mean_is_within_each_medium_and_then_over_them(them, members, study):
    assert_distances(study, between(means(members, them.vectors)))
    assert len(study.pairs) == 12 * 6
    assert "72 images in 36 templates" in str(study)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-1, 2), st.booleans()), min_size=1))
def test_mean_vectors_leave_out_what_was_not_acquired(rows):
    template, medium, acquired = map(np.array, zip(*rows, strict=True))
    template, image = np.unique(template, return_inverse=True)[1], np.arange(len(rows))
    vectors = np.random.default_rng(0).normal(size=(len(rows), 3))
    found = fusion.mean_vectors(
        Members.of(template, image, medium), vectors, np.where(acquired, image, -1)
    )
    table = pd.DataFrame({"template": template, "media": np.where(medium < 0, 9 + image, medium)})
    expected = means(table[acquired].reset_index(), vectors[acquired])
    assert_allclose(found, expected.reindex(range(len(found)), fill_value=0), atol=1e-12)


def test_a_template_has_its_images_means_and_what_they_share(them, members, study):
    groups, found = them.table.groupby(members["template"]), study.images.set_index("image")
    assert_allclose(found["blur"], groups["blur"].mean())
    assert_allclose(found["IMAGES"], groups.size())
    shared = groups["camera"].agg(lambda own: own.iloc[0] if own.nunique() == 1 else "")
    assert found["camera"].astype(object).fillna("").tolist() == shared.tolist()
    assert study.about["views"]["age"] == study.about["views"]["sex"] == ["value"]


@pytest.mark.parametrize("form", ["embeddings", "matrix", "list", "triangle"])
def test_best_is_the_closest_two_images_in_every_form(them, members, form, monkeypatch):
    monkeypatch.setattr(fusion, "CELLS_AT_ONCE", 300)
    scores = {
        "matrix": (them.names, them.cosines),
        "list": them.scores(),
        "triangle": them.scores(
            np.tri(72, dtype=bool) ^ (np.add.outer(*[np.arange(72)] * 2) % 3 > 0)
        ),
    }
    if form == "embeddings":
        study = run(them, members, fuse="best")
    else:
        study = run(
            them, members, embeddings=None, similarities={"m": scores[form]}, subject_pattern=FOLDER
        )
    assert_distances(study, best(members, -them.cosines))
    assert "the best score of any two" in " ".join(str(study).split())


def test_one_good_frame_is_enough_and_none_is_a_failure_to_acquire(them, members):
    vectors = them.vectors.copy()
    vectors[[0, 3]] = 0  # One of three, and a template's only one.
    kept = np.arange(72) != 9  # Another's only one has no row at all.
    for fuse in ("mean", "best"):
        embeddings = {"m": (them.names[kept], vectors[kept])}
        study = run(them, members, embeddings=embeddings, subject_pattern=FOLDER, fuse=fuse)
        lost = study.pairs[["probe", "target"]].isin(set(members["template"][[3, 9]])).any(axis=1)
        assert lost.sum() == 8
        assert (study.pairs["m.distance"].isna() == lost).all()


def test_a_models_vectors_and_an_engines_faces_are_pooled(drawn, listing, members):
    def model(photo):
        return photo[60:140:10, 50:120:10, 0].ravel() - 128.0

    source, engine = drawn / "faces.csv", bic.PCA(n_components=10)
    options = {"matcher": {"pca": engine, "ml": "bayesian-ml"}, "train": source, "fmr": 0.05}
    study = covstudy.run(source, model={"m": model}, templates=members, faces=True, **options)
    assert study.about["settings"]["fuse"] == {"pca": "mean", "ml": "best", "m": "mean"}
    photos = (np.asarray(Image.open(drawn / name).convert("RGB")) for name in members["image"])
    assert_distances(study, between(means(members, [*map(model, photos)])))
    with start(1) as workers:
        faces = measure_images(read_dataset(source, Reading()), Recipe(shrink=5), workers).vectors
    projected = means(members, engine.fit(faces).transform(faces))
    assert_distances(study, between(projected, "euclidean"), "pca")
    bayesian = bic.BayesianML().fit(faces, listing["subject"])
    assert_distances(study, best(members, bayesian.distance(faces, faces)), "ml")
    assert set(study.documents["thumbnails"]) <= set(members["template"])


def test_engines_are_trained_on_images_and_evaluated_on_templates(drawn, listing):
    source = listing.assign(visit=listing.index // 2)
    study = covstudy.evaluate(source, images=drawn, templates="visit", trials=20)
    assert study.about["training"]["images"] == [36, 36]
    assert set(study.about["settings"]["fuse"].values()) == {"mean"}
    assert len(study.tables["probes"]) == 24 and len(study.tables["members"]) == 72


@pytest.mark.parametrize("by_scores", [False, True])
def test_templates_that_share_an_image_are_no_pair_unless_listed(them, members, by_scores):
    own = members["template"][[0, 3]].tolist()
    shared = pd.concat([members, members[:1].assign(template=own[1])])
    some = them.scores(np.add.outer(*[np.arange(72)] * 2) != 70)
    more = {"embeddings": None, "similarities": {"m": some}} if by_scores else {}
    pairs = run(them, shared, **more).pairs
    assert len(pairs) == 12 * 6 - 2
    assert not pairs[["probe", "target"]].isin(own).all(axis=1).any()
    listed = pd.DataFrame({"probe": own[0], "target": [own[1], members["template"][9]]})
    assert len(run(them, shared, pairs=listed, **more).pairs) == 1


def test_no_trial_sets_a_template_against_one_that_shares_an_image():
    vectors = np.random.default_rng(0).normal(size=(90, 50))  # Nobody is like themselves.
    images = pd.DataFrame({"image": [f"s{n // 3}/{n}.png" for n in range(90)]})
    twice = pd.concat([images.assign(template=images["image"] + end) for end in "ab"])
    embeddings = {"m": (images["image"], vectors)}
    study = covstudy.evaluate(
        embeddings=embeddings, subject_pattern=FOLDER, templates=twice, trials=50
    )
    assert study.tables["permutation"]["mean"][0] < 0.1


def test_best_of_a_list_of_hits_counts_the_rest_as_no_match(them, members):
    hits = {"m": them.scores(them.cosines > 0.3)}
    options = {"embeddings": None, "unlisted": "no-match", "fmr": None, "threshold": 0.5}
    found = run(them, members, similarities=hits, **options).tables["thresholds"]
    whole = run(them, members, fuse="best", fmr=None, threshold=0.5).tables["thresholds"]
    assert_allclose(found[["fmr", "fnmr", "impostors"]], whole[["fmr", "fnmr", "impostors"]])


def test_ijbs_files_give_the_true_accept_rates(them, members, tmp_path):
    names = [f"{n + 1}.jpg" for n in range(72)]
    numbered = members.assign(image=names, template=members["template"].str[1:])
    numbered.to_csv(tmp_path / "members.txt", sep=" ", header=False, index=False)
    distances = between(means(numbered, them.vectors))
    first, second = (distances.index[side].astype(int) for side in np.triu_indices(36, 1))
    mated = first // 3 == second // 3
    np.savetxt(tmp_path / "pairs.txt", np.c_[first, second, mated], "%d")
    files = {"embeddings": {"m": (names, them.vectors)}, "pairs": tmp_path / "pairs.txt"}
    study = covstudy.run(templates=tmp_path / "members.txt", fmr=0.1, **files)
    own = distances.to_numpy()[np.triu_indices(36, 1)]
    accepted = (own[mated] <= np.sort(own[~mated])[58]).mean()
    said = " ".join(str(study).split())
    assert f"true accept rate of {accepted:.2%} (95% interval".replace(".00", "") in said
    assert "%) at a false accept rate of 10%" in said
    with pytest.raises(InputError, match="give their images with --templates"):
        covstudy.run(**files)
    with pytest.raises(InputError, match="give their images with --templates"):
        covstudy.run(**files, metadata=them.table.assign(image=names))


def test_a_file_of_templates_is_not_fused_again(them, members, study, same_tables):
    pooled = means(members, them.vectors)
    stated = members.assign(subject=them.table["subject"])
    again = run(them, stated, embeddings={"m": (pooled.index, pooled.to_numpy())})
    assert_allclose(again.pairs["m.distance"], study.pairs["m.distance"])
    same_tables(again, study, ["members"])


def test_analyze_joins_metadata_of_images_or_templates_and_a_subset_hides_the_others(
    them, members, study, tmp_path
):
    glare = them.table[["image"]].assign(glare=np.arange(72) / 7)
    gates = pd.DataFrame({"template": [f"t{n}" for n in range(36)], "gate": ["a", "b"] * 18})
    subset = covstudy.analyze(study.folder, tmp_path, metadata=[glare, gates], where="sex == 'f'")
    found = subset.images.set_index("image")
    assert_allclose(found["glare"], glare["glare"].groupby(members["template"]).mean()[found.index])
    assert list(found["gate"]) == list(gates.set_index("template")["gate"][found.index])
    assert set(subset.tables["members"]["image"]) == set(them.names[them.table["sex"] == "f"])
    assert not any("s02" in file.read_text() for file in tmp_path.glob("*.*[vnl]"))
    assert "36 images in 18 templates" in str(subset)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"templates": "sex"}, "template 'f' has images of two subjects: .*'s01'.*'s03'"),
        ({"templates": "subject"}, "no pair of templates"),
        ({"templates": "visit"}, "no file, and no column"),
        ({"templates": None, "fuse": "best"}, "Give --templates too"),
        ({"fuse": "max"}, "Give mean or best"),
        ({"fuse": "mean", "matcher": "bayesian-ml"}, "no vectors to take the mean of"),
        ({"gallery": ["s01/1.png"]}, "a list names templates"),
    ],
)
def test_what_makes_no_study_gets_one_message(them, members, options, message):
    with pytest.raises(InputError, match=message):
        run(them, metadata=them.table, **{"templates": members} | options)


def test_predict_takes_a_new_photo_as_a_template_of_one(drawn, tmp_path):
    table = pd.read_csv(drawn / "faces.csv")[["path", "subject"]]
    members = pd.DataFrame({"image": table["path"], "template": table.index // 6 * 4})
    members["template"] = "t" + (members["template"] + np.tile([0, 0, 0, 1, 2, 3], 12)).astype(str)
    rng = np.random.default_rng(0)
    vectors = np.repeat(rng.normal(size=(12, 8)), 6, axis=0) + rng.normal(size=(72, 8))
    how = {"embeddings": {"m": (table["path"], vectors)}, "templates": members, "fmr": 0.05}
    study = covstudy.diagnose(covstudy.run(table, images=drawn, aligned=True, **how))
    Image.open(drawn / "s01/1.png").rotate(3).save(tmp_path / "new.png")

    assert 0 < covstudy.predict(study, tmp_path / "new.png")["m.risk"].item() < 1


def test_a_templates_thumbnail_is_of_its_first_usable_image(drawn, listing):
    source = listing.assign(visit=listing.index // 2)
    missing = source[::6].assign(path=lambda rows: "missing/" + rows["path"])  # These sort first.
    options = {"images": drawn, "templates": "visit", "faces": True, "matcher": "pca-euclidean"}

    found = covstudy.run(pd.concat([missing, source]), **options).documents["thumbnails"]

    assert any(int(name) % 3 == 0 for name in found)
    assert all(found.values())


def test_no_note_calls_a_member_an_image(them, members, drawn, listing):
    gone = pd.DataFrame({"path": ["gone.png"], "subject": "s01"})
    further = pd.DataFrame({"image": ["gone.png", "nowhere.png"], "template": ["t2", "empty"]})
    embeddings = {"m": (them.names[2:], them.vectors[2:])}  # The first is in no template.
    options = {"images": drawn, "embeddings": embeddings, "metadata": them.table[3:]}

    study = run(
        them, pd.concat([members[1:], further]), source=pd.concat([listing, gone]), **options
    )

    assert study.about["notes"] == [
        "Left out of the table, matching no member image: 1 of its 73 names, such as "
        "'nowhere.png'.",
        "Left out, being in no template: the single image s01/1.png.",
        "Left out, having no member image in the study: the template empty.",
        "the table has no row, and so no values, for 3 member images, such as gone.png.",
        "1 member image is unusable: gone.png (missing file). Your matcher's results "
        "still count. See skipped.csv.",
        "m lacks 2 member images, such as gone.png. Its templates are made of the others.",
    ]
