"""The configuration study of the thesis's sections 4.4 and 6.2.1.

A repeat draws test subjects and as many others. Every configuration of a repeat meets the same
probes and galleries, so configurations are compared in pairs.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import bic
from covstudy.analysis.identification import as_shares
from covstudy.arrays import Floats, Indices
from covstudy.errors import InputError

Levels = Mapping[str, Sequence[Any]]  # By factor. The first level of each is the reference.

FACTORS = ["size", "cutoff", "classifier", "hybrid", "trained_on"]
CLASSIFIERS = {"ml": bic.BayesianML, "map": bic.BayesianMAP}
# Engines allow for round-off by the length of a vector, so a very short one would get too little.
MIN_SPAN = 100


def run_repeat(
    tested: Floats, others: Floats, levels: Levels, n_galleries: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Return how many probes each configuration recognises in each gallery.

    `tested` and `others` have the shape (n_subjects, n_replicates, n_pixels). A subject's first
    image is its probe and is never trained on. A gallery holds one of the rest.
    """
    n_subjects, n_replicates, _ = tested.shape
    gallery = rng.integers(1, n_replicates, (n_galleries, n_subjects))
    trials = bic.Trials(np.zeros_like(gallery), gallery, n_replicates)
    runs = {}
    for size, trained_on in product(levels["size"], levels["trained_on"]):
        if trained_on == "yes":
            faces = _in_own_span(tested)
            sets = list(_own_groups(faces, size))
        else:
            faces, training = np.split(_in_own_span(np.r_[tested, others[:size]]), [n_subjects])
            sets = [(training, slice(None))]
        with bic.Decompositions().in_use():
            first = _distances(bic.PCA("mahcosine"), sets, faces)
            for cutoff, classifier in product(levels["cutoff"], levels["classifier"]):
                second = _distances(CLASSIFIERS[classifier](**_keyword(cutoff)), sets, faces)
                for hybrid in levels["hybrid"]:
                    counts = _recognised(first, second, trials, hybrid)
                    runs[size, cutoff, classifier, hybrid, trained_on] = counts
    table = pd.DataFrame(
        [(*setting, *run) for setting, counts in runs.items() for run in enumerate(counts)],
        columns=[*FACTORS, "gallery", "recognised"],
    )
    return table.assign(probes=n_subjects, rate=table["recognised"] / n_subjects)


def _recognised(first: Floats, second: Floats, trials: bic.Trials, hybrid: str) -> NDArray:
    if hybrid == "no":
        return bic.permutation_counts(second, trials, 1)[:, 0]
    return bic.hybrid_permutation_counts(first, second, trials, int(hybrid), 1)[:, 0]


def _in_own_span(faces: Floats) -> Floats:
    """Return the faces in orthonormal coordinates of the space that they span, if that is smaller.

    The engines see only lengths and angles, so their distances stay the same and cost far less.
    """
    rows = faces.reshape(-1, faces.shape[-1])
    # Copies get the very same coordinates, so that they still tie.
    codes = pd.factorize(np.array([row.tobytes() for row in rows], object))[0]
    distinct = rows[np.unique(codes, return_index=True)[1]]
    if not MIN_SPAN <= len(distinct) <= rows.shape[1] / 2:
        return faces
    coordinates = np.transpose(np.linalg.qr(distinct.T, mode="r"))
    return coordinates[codes].reshape(*faces.shape[:-1], -1)


def _own_groups(tested: Floats, size: int) -> Iterator[tuple[Floats, slice]]:
    """Deal the test subjects into training sets, each with the probes that it is to score.

    Every probe's subject is then trained on, whatever the size. The last set may overlap another.
    """
    for start in range(0, len(tested), size):
        yield tested[: start + size][-size:], slice(start, start + size)


def _keyword(cutoff: str) -> dict[str, Any]:
    if cutoff == "default":
        return {}
    if cutoff.startswith("e"):
        return {"energy": float(cutoff[1:])}
    return {"n_components": int(cutoff)} if cutoff.isdecimal() else {"share": float(cutoff)}


def _distances(engine: bic.Engine, sets: Sequence[tuple[Floats, slice]], tested: Floats) -> Floats:
    """Return the square matrix that `bic.Trials` indexes, with only the probes' rows filled."""
    n_subjects, n_replicates, n_pixels = tested.shape
    images = tested.reshape(-1, n_pixels)
    matrix = np.zeros((n_subjects, n_replicates, len(images)))
    for training, scored in sets:
        subjects = np.arange(len(training)).repeat(n_replicates - 1)
        try:
            engine.fit(training[:, 1:].reshape(-1, n_pixels), subjects)
        except ValueError as error:
            raise InputError(
                f"The engines cannot be trained on {len(training)} subjects: {error} "
                "Give a larger --size or a smaller --cutoff."
            ) from None
        matrix[scored, 0] = engine.distance(tested[scored, 0], images)
    return matrix.reshape(len(images), -1)


def configuration_table(sweep: pd.DataFrame) -> pd.DataFrame:
    """Summarise each configuration over all its galleries, as the thesis's table 4.1 does."""
    rows = []
    for setting, runs in sweep.groupby(FACTORS, sort=False):
        counts: Indices = runs["recognised"].to_numpy()
        shares = as_shares(bic.summarize_counts(counts), runs["probes"].iloc[0])
        rows.append(dict(zip(FACTORS, setting, strict=True)) | shares)
    return pd.DataFrame(rows)


def effect_table(sweep: pd.DataFrame, levels: Levels) -> pd.DataFrame:
    """Return what changing one factor from its reference level does to the rank-one rate.

    With `others` "reference" the other factors stay at their reference levels, and with "averaged"
    all their levels count alike. Repeats share subjects, so they give a range and no interval.
    """
    rows = []
    for factor, others in product(FACTORS, ("reference", "averaged")):
        runs = sweep
        if others == "reference":
            held = {name: levels[name][0] for name in FACTORS if name != factor}
            runs = sweep[(sweep[list(held)] == pd.Series(held)).all(axis=1)]
        # Whole counts, so that a tie is exactly zero.
        totals = runs.groupby([factor, "repeat"])[["recognised", "probes"]].sum()
        reference, *alternatives = levels[factor]
        for level in alternatives:
            before, after = totals.loc[reference], totals.loc[level]
            change = (after["recognised"] - before["recognised"]) / after["probes"]
            spread = change.mean(), change.min(), change.max()
            signs = (change > 0).sum(), (change < 0).sum()
            rows.append((factor, str(level), str(reference), others, *spread, *signs))
    columns = ["factor", "level", "reference", "others", "change", "least", "most"]
    return pd.DataFrame(rows, columns=[*columns, "repeats_better", "repeats_worse"])
