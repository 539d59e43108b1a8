"""What an evaluator would use on embeddings without us: faiss for ranks, bob.measure for rates.

Each is timed as a whole process. Install the `benchmarks` extra, and then
`pip install --no-deps bob.measure`: it asks for NumPy 1, but runs on ours.
"""

import numpy as np
from numpy.typing import NDArray

SEED = 2003
LFW_SUBJECTS = 5749


def _write(path: str, vectors: NDArray, subjects: NDArray) -> None:
    names = [f"{subject}/{number}.jpg" for number, subject in enumerate(subjects)]
    np.savez(path, image=names, embedding=vectors)


def gallery(path: str, n_images: int) -> None:
    from benchmarks import inputs

    _write(path, *inputs.embeddings(n_images))


def like_lfw(path: str, n_images: int) -> None:
    """Write 128 values for each image. Most subjects have one image, and a few have hundreds."""
    rng, n_subjects = np.random.default_rng(SEED), n_images * LFW_SUBJECTS // 13_233
    weights = 1 / np.arange(2, n_subjects // 3 + 2) ** 0.85
    further = rng.choice(len(weights), n_images - n_subjects, p=weights / weights.sum())
    subjects = np.sort(rng.permutation(n_subjects)[np.r_[:n_subjects, further]])
    noise = rng.normal(size=(n_images, 128)) * rng.uniform(0.4, 1.3, (n_images, 1))
    _write(path, (rng.normal(size=(n_subjects, 128))[subjects] + noise).astype("f4"), subjects)


def ten_nearest(path: str) -> None:
    """Only the neighbours: no ranks past them, no test and no report."""
    import faiss

    vectors = np.load(path)["embedding"]
    faiss.normalize_L2(vectors)
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    index.search(vectors, 10)


def operating_points(path: str) -> None:
    """The rates at each power of ten, and the EER. Without intervals, which ours have."""
    import bob.measure

    with np.load(path) as file:
        vectors, names = file["embedding"], file["image"]
    subjects = np.unique([name.split("/")[0] for name in names], return_inverse=True)[1]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    scores, same = vectors @ vectors.T, subjects[:, None] == subjects
    mated = np.sort(scores[np.triu(same, 1)]).astype(float)
    others = np.sort(scores[np.triu(~same, 1)]).astype(float)
    for power in range(1, int(np.log10(len(others)))):
        threshold = bob.measure.far_threshold(others, mated, 10.0**-power, is_sorted=True)
        print(threshold, bob.measure.farfrr(others, mated, threshold))
    print(f"EER {bob.measure.eer(others, mated, is_sorted=True):.2%}")
