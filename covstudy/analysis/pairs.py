"""Which pairs a study has, and which of them it screens."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covstudy.about import Cap
from covstudy.arrays import Flags, Floats, Indices


def positions(names: pd.Series, among: pd.Series) -> Indices:
    """Return where each name stands among distinct ones, or -1."""
    wanted, known = (pa.array(column, pa.large_string()) for column in (names, among))
    return np.asarray(pc.index_in(wanted, known).fill_null(-1), np.intp)


def count_mated_pairs(subject: Indices, is_probe: Flags, in_gallery: Flags) -> int:
    per_subject = np.bincount(subject, is_probe) * np.bincount(subject, in_gallery)
    return int(per_subject.sum() - (is_probe & in_gallery).sum())


def mated_pairs(subject: Indices, is_probe: Flags, in_gallery: Flags) -> tuple[Indices, Indices]:
    """Return each probe with each other gallery image of its subject, by probe and then target."""
    probes, gallery = np.flatnonzero(is_probe), np.flatnonzero(in_gallery)
    gallery = gallery[np.argsort(subject[gallery], kind="stable")]
    first = np.searchsorted(subject[gallery], subject[probes], side="left")
    n_mates = np.searchsorted(subject[gallery], subject[probes], side="right") - first
    probe = np.repeat(probes, n_mates)
    target = gallery[np.arange(len(probe)) + np.repeat(first - n_mates.cumsum() + n_mates, n_mates)]
    return probe[probe != target], target[probe != target]


def mirrors(probe: Indices, target: Indices, distances: Floats) -> Flags:
    """Flag the second direction of each pair that every matcher scored alike in both.

    Pairs come sorted by probe and then target. `distances` has shape (n_matchers, n_pairs).
    """
    width = max(probe.max(), target.max()) + 1
    forward, backward = probe * width + target, target * width + probe
    mirror = np.searchsorted(forward, backward).clip(max=len(forward) - 1)
    # Single-precision scores of the two directions may differ in their last digits.
    tolerance = 1e-6 * np.fmax.reduce(np.abs(distances), axis=1, initial=0, keepdims=True)
    difference = np.abs(distances - distances[:, mirror])
    both_empty = np.isnan(distances) & np.isnan(distances[:, mirror])
    alike = ((difference <= tolerance) | both_empty).all(axis=0)
    return (probe > target) & (forward[mirror] == backward) & alike


def sample_per_subject(subject: Indices, cap: Cap, seed: int) -> tuple[Flags, int]:
    """Choose at most `cap` rows of each subject, and return the choice and the cap.

    By default the cap is the 90th percentile of rows per subject, held between 20 and 500. Without
    one, a few much-photographed subjects would be most of the data and leave the tests no power.
    """
    sizes = np.bincount(subject)
    if cap == "all":
        cap = int(sizes.max())
    elif cap is None:
        cap = int(np.clip(np.percentile(sizes[sizes > 0], 90), 20, 500))
    shuffled = np.random.default_rng(seed).permutation(len(subject))
    by_subject = shuffled[np.argsort(subject[shuffled], kind="stable")]
    place = np.arange(len(subject)) - np.repeat(sizes.cumsum() - sizes, sizes)
    chosen = np.empty(len(subject), bool)
    chosen[by_subject] = place < cap
    return chosen, cap


def in_order_of_content(pairs: pd.DataFrame) -> pd.DataFrame:
    """Sort the subjects, and the rows of each, by a hash of their values' ranks.

    Samples and folds then depend neither on the order of the rows nor on the subjects' names.
    """
    of_row = np.zeros(len(pairs), np.uint64)
    for _, column in pairs.drop(columns="subject").items():
        ranks = (pd.factorize(column, sort=True)[0] + 2).astype(np.uint64)  # 0 would hash to 0.
        of_row = pd.util.hash_array(of_row + ranks)
        if pd.Index(of_row).is_unique:
            break
    subject = pd.factorize(pairs["subject"], sort=True)[0]
    of_subject = np.zeros(subject.max() + 1, np.uint64)
    np.add.at(of_subject, subject, of_row)
    return pairs.iloc[np.lexsort((of_row, subject, of_subject[subject]))].reset_index(drop=True)
