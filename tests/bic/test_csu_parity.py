"""The output of the CSU Face Identification Evaluation System 5.1 on its scrapshots."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bic

MATRICES = [
    "PCA_Euclidean",
    "PCA_MahCosine",
    "LDA_Euclidean",
    "LDA_ldaSoft",
    "Bayesian_ML",
    "Bayesian_MAP",
]
ONE_PROBE = ["CityBlock", "Cosine", "Covariance", "MahL1", "MahL2", "YamborAngle", "YamborDistance"]


class Reference:
    def __init__(self, folder):
        self.folder = folder
        self.names, training = self.listed("all_x4"), self.listed("all")
        images, subjects = self.images(training), [name[:5] for name in training]
        kind, a, b = np.loadtxt(folder / "bayesian/difference_pairs.txt", dtype=str).T
        differences = self.images(a) - self.images(b)
        intra, extra = differences[kind == "intra"], differences[kind == "extra"]
        self.engines = {
            "PCA": bic.PCA().fit(images),
            "LDA": bic.LDA().fit(images, subjects),
            "ML": bic.BayesianML().fit_differences(intra),
            "MAP": bic.BayesianMAP().fit_differences(intra, extra),
        }
        self.ours = {name: self.distances(name) for name in MATRICES}

    def listed(self, name):
        return (self.folder / f"lists/scrap_{name}.srt").read_text().split()

    def images(self, names):
        contents = [(self.folder / "sfi" / name).read_bytes() for name in names]
        return np.array([np.frombuffer(c.partition(b"\n")[2], ">f4") for c in contents], float)

    def distances(self, name):
        family, measure = name.split("_")
        images = self.images(self.names)
        if family == "Bayesian":  # CSU scores the later image less the earlier, and mirrors it.
            matrix = self.engines[measure].distance(images, images)
            return np.tril(matrix) + np.tril(matrix, -1).T
        engine = copy.copy(self.engines[family])
        engine.measure = measure.lower().removeprefix("lda")
        return engine.distance(images, images)

    def table(self, name):
        header, *rows = map(str.split, (self.folder / name).read_text().strip().splitlines())
        return header, np.array(rows)


@pytest.fixture(scope="module")
def csu(shared):
    return Reference(shared / "reference/csu")


def assert_golden(actual, paths):
    expected = np.array([np.loadtxt(path, usecols=1) for path in paths])
    assert_allclose(actual, expected, rtol=0, atol=1e-9 * np.abs(expected).max())


@pytest.mark.parametrize("name", MATRICES)
def test_distance_matrices_equal_csus(csu, name):
    assert_golden(csu.ours[name], [csu.folder / "distances" / name / image for image in csu.names])


@pytest.mark.parametrize("measure", ONE_PROBE)
def test_the_other_pca_measures_equal_csus(csu, measure):
    path = csu.folder / f"distances_one_probe/PCA_{measure}" / csu.names[0]
    assert_golden(csu.distances(f"PCA_{measure}")[:1], [path])


@pytest.mark.parametrize("name", MATRICES)
def test_ranks_and_curves_equal_csus(csu, name):
    probes, gallery = ([csu.names.index(n) for n in csu.listed(k)] for k in ("probe", "gallery"))
    matrix, people = csu.ours[name][np.ix_(probes, gallery)], np.arange(30)
    ranks = bic.search(matrix.__getitem__, people, people, people, people).rank
    header, rows = csu.table("ranks/Scraps_Images.txt")
    assert_array_equal(ranks - 1, rows[:, header.index(name)].astype(int))
    header, rows = csu.table("ranks/Scraps_Curve.txt")
    assert_array_equal(bic.cmc(ranks, len(rows)), rows[:, header.index(name)].astype(int) / 30)


@pytest.mark.parametrize("name", MATRICES)
def test_permutation_curves_equal_csus_within_sampling_error(csu, name):
    _, lower, mode, upper, mean = csu.table(f"ranks/permute/Perm{name}_CMCurve.txt")[1].T
    counts = bic.permutation_counts(csu.ours[name], bic.permutation_trials(30, 4), len(mean))
    summary = bic.summarize_counts(counts)
    error = np.sqrt(2 * counts.var(axis=0) / len(counts))
    assert (abs(summary.mean - mean.astype(float)) <= 0.05 + 4 * error).all()  # One decimal given.
    expected = np.array([lower, mode, upper]).astype(int)
    assert_allclose([summary.lower, summary.mode, summary.upper], expected, atol=1)
