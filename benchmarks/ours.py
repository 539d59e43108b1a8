"""Our side of the cases that time a function. Each returns seconds."""

import numpy as np

import bic
import covstudy
from benchmarks import inputs
from benchmarks.clock import cpu_timed, timed
from covstudy.imagestats.measurements import BATCH_SIZE
from covstudy.imagestats.predictors import Faces, predictor_values
from covstudy.imagestats.summaries import region_histograms, summarize_histograms


def function(name: str, *arguments: object, **options: object) -> float:
    imported = getattr(covstudy, name)
    given = {key: value for key, value in options.items() if value != []}
    return timed(lambda: imported(*arguments, **given))


def predictors(n_images: int) -> float:
    """The thesis's 52 only, as the peer has no others."""
    faces, eyes = inputs.aligned_faces(n_images)

    def measure() -> None:
        for start in range(0, n_images, BATCH_SIZE):
            batch = slice(start, start + BATCH_SIZE)
            summaries = summarize_histograms(region_histograms(faces[batch]))
            predictor_values(Faces(eyes[batch], faces[batch], summaries, {}))

    return timed(measure)


def pca(n_images: int) -> float:
    faces = np.load("vectors.npy")[:n_images].astype(float)
    return timed(lambda: bic.PCA(n_components=n_images * 3 // 5).fit(faces).transform(faces))


def ranks(n_images: int) -> float:
    vectors, subjects = inputs.embeddings(n_images)
    pairs = inputs.mated_pairs(subjects)
    return timed(
        lambda: bic.search(bic.vector_scorer(vectors, vectors), subjects, subjects, *pairs)
    )


def ml(n_images: int) -> float:
    faces, engine = np.load("vectors.npy")[:n_images].astype(float), bic.load("ml.npz")
    return timed(lambda: engine.distance(faces, faces))


def ebgm_graphs(n_images: int) -> float:
    heads = inputs.heads(n_images)
    engine = bic.EBGM().fit(heads)
    return cpu_timed(lambda: engine.scorer(heads, heads))


def ebgm_pairs(n_images: int) -> float:
    heads = inputs.heads(n_images)
    scorer = bic.EBGM().fit(heads).scorer(heads, heads)
    return cpu_timed(lambda: scorer(slice(None)))


def permutation(n_trials: int) -> float:
    distances = inputs.permutation_distances()
    return timed(
        lambda: bic.permutation_counts(distances, bic.permutation_trials(204, 4, n_trials))
    )
