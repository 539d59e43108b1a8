import numpy as np
import pandas as pd
import pytest

import bic
import covstudy
from covstudy import InputError
from covstudy.analysis.identification import draw_replicates
from covstudy.matching import configurations

LEVELS = {
    "size": [7, 3],
    "cutoff": ["default", "0.5", "2", "1.0", "e0.6"],
    "classifier": ["ml", "map"],
    "hybrid": ["no", "3"],
    "trained_on": ["no", "yes"],
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return covstudy.demo(tmp_path_factory.mktemp("demo"), subjects=16).folder / "faces/faces.csv"


@pytest.fixture(scope="module")
def study(source, tmp_path_factory):
    return covstudy.sweep(source, tmp_path_factory.mktemp("sweep"), repeats=3, galleries=5)


def test_every_count_equals_a_plain_search_by_engines_that_never_saw_the_probe():
    rng = np.random.default_rng(0)
    tested, others = rng.normal(size=(2, 7, 1, 30)) + 1.5 * rng.normal(size=(2, 7, 4, 30))
    table = configurations.run_repeat(tested, others, LEVELS, 2, np.random.default_rng(1))
    galleries = np.random.default_rng(1).integers(1, 4, (2, 7))
    cutoffs = {"default": {}, "0.5": {"share": 0.5}, "2": {"n_components": 2}}
    cutoffs |= {"1.0": {"share": 1}, "e0.6": {"energy": 0.6}}
    assert len(table) == 160
    for row in table.itertuples():
        gallery, recognised = tested[range(7), galleries[row.gallery]], 0
        for probe in range(7):
            start = min(probe - probe % row.size, 7 - row.size)
            chosen = tested[start:] if row.trained_on == "yes" else others
            training = chosen[: row.size, 1:].reshape(-1, 30), np.arange(row.size).repeat(3)
            engine = bic.ENGINES[f"bayesian-{row.classifier}"](**cutoffs[row.cutoff])
            first, second = (
                stage.fit(*training).distance(tested[probe, :1], gallery)[0]
                for stage in (bic.PCA("mahcosine"), engine)
            )
            candidates = first.argsort()[: 3 if row.hybrid == "3" else 7]
            recognised += candidates[second[candidates].argmin()] == probe
        assert row.recognised == recognised, row


def test_replicates_are_distinct_allowed_images_of_distinct_subjects():
    rng = np.random.default_rng(0)
    subject, allowed = rng.integers(30, size=150), rng.random(150) < 0.8
    drawn = draw_replicates(subject, allowed, 4, 100, rng)
    assert sorted(subject[drawn[:, 0]]) == list(np.flatnonzero(np.bincount(subject, allowed) >= 4))
    assert (subject[drawn] == subject[drawn[:, :1]]).all()
    assert allowed[drawn].all()
    assert len(np.unique(drawn)) == drawn.size


def test_effects_are_differences_between_the_configurations(study):
    assert study.about["levels"]["size"] == [8, 2]
    assert len(study.tables["sweep"]) == 48 * 3 * 5
    table, levels = study.tables["configurations"].astype({"size": str}), study.about["levels"]
    means = table.set_index(configurations.FACTORS)["mean"]
    reference = {factor: str(given[0]) for factor, given in levels.items()}
    for row in study.tables["effects"].itertuples():
        if row.others == "reference":
            changed = reference | {row.factor: row.level}
            expected = means[tuple(changed.values())] - means[tuple(reference.values())]
        else:
            by_level = means.groupby(row.factor).mean()
            expected = by_level[row.level] - by_level[row.reference]
        assert row.change == pytest.approx(expected)
        assert row.least - 1e-12 <= row.change <= row.most + 1e-12


def test_the_report_renders_again_and_the_tables_do_not_depend_on_jobs(study, source):
    before = (study.folder / "report.html").read_bytes()
    assert covstudy.report(study.folder).read_bytes() == before
    assert "MAP suffers when it is given a cut-off" in str(study)
    again = covstudy.sweep(source, repeats=3, galleries=5, jobs=1)
    pd.testing.assert_frame_equal(again.tables["sweep"], study.tables["sweep"])


def test_a_single_configuration_has_no_effects(source, tmp_path):
    levels = {"size": 4, "cutoff": 3, "classifier": "MAP", "hybrid": 2, "trained_on": "yes"}
    study = covstudy.sweep(source, tmp_path, repeats=2, galleries=1, **levels)
    assert study.tables["effects"].empty
    assert "MAP, 4 training subjects, a cut-off of 3 axes" in covstudy.load(tmp_path).html()
    assert "MAP suffers" not in str(study)


def test_the_cutoffs_of_table_6_1_are_taken_as_it_writes_them(source, tmp_path):
    cutoffs = ["100%", "E60%", 1.0, "e0.6", "1"]
    covstudy.sweep(source, tmp_path, cutoff=cutoffs, repeats=2, galleries=1)
    study = covstudy.load(tmp_path)
    assert study.about["levels"]["cutoff"] == ["1.0", "e0.6", "1"]
    assert "a cut-off of 60% of the energy instead of a cut-off of 100%" in str(study)
    assert "a cut-off of 1 axis instead" in study.html()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 9}, "Give 8 or less"),
        ({"cutoff": 1.5}, "--cutoff is 1.5"),
        ({"cutoff": "E120%"}, "--cutoff is e120%"),
        ({"cutoff": 500}, "a smaller --cutoff"),
        ({"hybrid": 0}, "--hybrid is 0"),
        ({"exclude": "*[2-9].*"}, "three or more images|no pair"),
    ],
)
def test_bad_input_names_the_remedy(source, options, message):
    with pytest.raises(InputError, match=message):
        covstudy.sweep(source, **options)
