from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covstudy
from covstudy.analysis.screening.distributions import distribution_of
from covstudy.render.numbers import percent

FORMS = ["embeddings", "list", "roles"]


@pytest.fixture(scope="module")
def them(people):
    """Women look alike, s01 and s03 are one person, and one image is close to everyone."""
    them = people(subjects=60, each=4, noise=0.5)
    vectors = them.vectors.copy()
    vectors[8:12] = vectors[:4] + 0.01
    vectors[(them.table["sex"] == "f").to_numpy(), :4] += 2
    vectors[17] = vectors.mean(axis=0)
    return replace(them, vectors=vectors)


@pytest.fixture(scope="module")
def study(them):
    return covstudy.run(embeddings={"m": them.embeddings}, metadata=them.table, fmr=0.02)


@pytest.fixture(scope="module", params=FORMS)
def counted(request, them):
    """A study, and each of its non-mated comparisons as a row."""
    compared, options = np.triu(~them.mated), {"embeddings": {"m": them.embeddings}}
    if request.param == "list":
        compared &= np.random.default_rng(0).random(compared.shape) < 0.6
        options = {"similarities": {"m": them.scores(compared | them.mated)}}
    if request.param == "roles":
        enrolled = np.arange(len(compared)) % 4 == 0
        compared = ~them.mated & ~enrolled[:, None] & enrolled
        options |= {"gallery": list(them.names[enrolled]), "probes": list(them.names[~enrolled])}
    study = covstudy.run(**options, metadata=them.table, fmr=0.02)
    probe, target = np.nonzero(compared)
    sides = (them.table.iloc[side].reset_index(drop=True) for side in (probe, target))
    pairs = next(sides).join(next(sides).add_prefix("other_"))
    pairs["distance"] = -them.cosines[probe, target]
    pairs["match"] = pairs["distance"] <= study.tables["thresholds"]["threshold"][0] + 1e-6
    return study, pairs


def unordered(table, first, second):
    return [" ".join(sorted(both)) for both in zip(table[first], table[second], strict=True)]


def test_all_false_matches_are_tested_and_the_weights_give_the_true_rate(counted):
    study, pairs = counted
    rows = study.tables["non_mated_pairs"]
    assert sorted(unordered(rows.query("false_match == 1"), "probe", "target")) == sorted(
        unordered(pairs.query("match"), "image", "other_image")
    )
    assert rows["weight"].sum() == pytest.approx(len(pairs))
    assert study.about["questions"]["m false matches"]["rate"] == pytest.approx(
        pairs["match"].mean()
    )


def test_look_alikes_are_the_closest_couples_with_their_counts(counted):
    study, pairs = counted
    couples = pairs.groupby(unordered(pairs, "subject", "other_subject"))
    expected = couples.agg({"distance": "min", "match": ["sum", "size"]})
    expected = expected.sort_values(("distance", "min")).head(100)
    listed = study.tables["look_alikes"]
    assert unordered(listed, "subject", "other_subject") == list(expected.index)
    assert expected.index[0] == "s01 s03"
    assert_allclose(listed[["distance", "false_matches", "comparisons"]], expected, rtol=1e-5)
    assert (listed["other_image"].str[:3] == listed["other_subject"]).all()


def test_attracting_images_have_their_own_counts(counted, them):
    study, pairs = counted
    listed = study.tables["attracting_images"]
    assert them.names[17] in listed["image"].head(3).tolist()
    for row in listed.itertuples():
        own = pairs[(pairs["image"] == row.image) | (pairs["other_image"] == row.image)]
        matched = own.query("match")
        assert (row.false_matches, row.comparisons) == (len(matched), len(own))
        assert row.subjects_matched == len({*matched["subject"], *matched["other_subject"]}) - 1
        assert row.impostor in own.loc[own["distance"].idxmin(), ["image", "other_image"]].array


def test_rates_between_levels_are_counted_over_all_comparisons(counted):
    study, pairs = counted
    table = study.tables["false_matches_between"]
    for column in ("sex", "camera"):
        own = table[table["column"] == column]
        expected = pairs.groupby(unordered(pairs, column, f"other_{column}"))["match"].mean()
        assert unordered(own, "level", "other_level") == list(expected.index)
        assert_allclose(own["rate"], expected)
    diagonal = table.query("column == 'sex' and level == other_level")
    columns = ["trials", "events", "rate", "low", "high"]
    assert_allclose(
        diagonal[columns], study.tables["false_matches"].query("column == 'sex'")[columns]
    )


def test_the_sample_is_uniform_though_the_closest_pairs_are_all_kept(them, monkeypatch):
    monkeypatch.setattr("covstudy.evidence.impostors.N_CLOSEST", 2000)
    monkeypatch.setattr("covstudy.evidence.impostors.N_SAMPLED", 2000)
    everyone = them.cosines[~them.mated]
    for fmr in (0.02, 0.4):
        study = covstudy.run(embeddings={"m": them.embeddings}, fmr=fmr)
        rows = study.tables["non_mated_pairs"]
        cosines = them.cosines[them.positions(rows)]
        close = np.average(cosines > np.quantile(everyone, 0.9), weights=rows["weight"])
        assert close == pytest.approx(0.1, abs=0.02)
        assert rows.groupby("false_match")["weight"].nunique().tolist() == [1, 1]


def test_a_persons_category_is_seen_on_both_sides(study, them):
    tests = study.tables["false_match_screen"].set_index(["predictor", "view"])
    assert set(tests.loc["sex=m"].index) == {"min", "max"}
    assert tests.loc[("sex", "same"), "auc"] < 0.4 and tests.loc[("sex", "same"), "q"] < 0.05
    assert tests.loc[("camera", "same"), "q"] > 0.05
    assert "t" not in tests and "m false matches" not in set(study.screen["question"])

    best = study.tables["false_match_findings"].iloc[0]
    women = (them.table["sex"] == "f").to_numpy()
    matches = -them.cosines <= study.tables["thresholds"]["threshold"][0]
    assert (best["predictor"], best["view"]) == ("sex=m", "max")
    expected = matches[~them.mated & women & women[:, None]].mean()
    assert best["low_rate"] == pytest.approx(expected, rel=0.1)
    card = distribution_of(study.observations().false_matches[0], best)
    assert card.rates[0] == pytest.approx(best["low_rate"])


def test_the_summary_names_a_condition_once_with_its_true_rate(study, them):
    found = study.tables["conditions"].query("question == 'm false matches'").iloc[0]
    women = (them.table["sex"] == "f").to_numpy()
    matches = -them.cosines <= study.tables["thresholds"]["threshold"][0]
    assert found["rate"] == pytest.approx(matches[~them.mated & women & women[:, None]].mean(), 0.1)
    summary, rate = " ".join(repr(study).split()), percent(found["rate"])
    assert found["predictor"] == "sex=m"
    assert summary.count("The false match rate") == summary.count("sex") == 1
    assert f"The false match rate is about {rate} " in summary
    assert "differs by" not in summary
    assert f">{rate} <" in study.html().partition('id="false-matches"')[2].partition("</table>")[0]
    assert "one person under two names" in study.html()


def test_without_conditions_the_page_names_findings_and_the_summary_real_gaps_only(study):
    tables = study.tables | {"conditions": study.tables["conditions"].iloc[:0]}
    summary = " ".join(repr(replace(study, tables=tables)).split())
    assert ">sex = m in neither photo<" in replace(study, tables=tables).html()
    assert "the false match rate differs by sex" in summary
    assert "differs by camera" not in summary


def test_a_stored_subset_has_its_cards_and_figures(study, tmp_path):
    covstudy.analyze(study, tmp_path, where="camera != 'c'")
    subset = covstudy.load(tmp_path)
    cameras = subset.images.set_index("image")["camera"]
    assert set(subset.tables["non_mated_pairs"]["target"].map(cameras)) == {"a", "b"}
    assert 'data-card="m false matches|sex|same"' in subset.html()
    axes = subset.plot("sex", "same", "m false matches").axes
    assert "AUC" in axes[1].get_xlabel() and "Welch" not in axes[1].get_xlabel()
    assert "2-m-false-matches-top.svg" in [p.name for p in covstudy.figures(subset, format="svg")]


def test_diagnose_and_ranks_leave_false_matches_alone(study):
    diagnosed = covstudy.diagnose(covstudy.analyze(study))
    assert diagnosed.tables["model"]["question"].tolist() == ["m"]
    by_rank = covstudy.analyze(study, rank=1)
    assert list(by_rank.about["questions"]) == ["m"] and "look_alikes" not in by_rank.tables


def test_gaps_in_many_columns_of_noise_stay_out_of_the_summary(people):
    them, rng = people(subjects=60, each=5, noise=1.5), np.random.default_rng(0)
    noise = pd.DataFrame(rng.choice(["a", "b"], (300, 60))).add_prefix("noise")
    study = covstudy.run(
        embeddings={"m": them.embeddings}, metadata=noise.assign(image=them.names), fmr=0.01
    )
    assert "rate differs by" not in " ".join(repr(study).split())


def test_look_alikes_and_attracting_images_get_faces(drawn):
    study = covstudy.run(drawn / "faces.csv", matcher="pca-euclidean", fmr=0.05, faces=True)
    closest = study.tables["look_alikes"].iloc[9]
    assert {closest["image"], closest["other_image"]} <= study.documents["thumbnails"].keys()
    assert 'class="face"' in study.html().split('id="false-matches"')[1].split("</section>")[0]
