"""One interface over the built-in engines, the user's embeddings and the user's scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

import bic
from bic import Map
from covstudy.arrays import Flags, Floats, Indices
from covstudy.errors import InputError
from covstudy.matching.protocol import Comparisons

MAX_TRAINING_IMAGES = 5000
MIN_SUBJECTS_TO_CROSS_FIT = 4


@dataclass
class Matches:
    """What one matcher made of a set of comparisons. NaN marks a failure to acquire.

    Attributes
    ----------
    distance, rank : ndarray of shape (n_pairs,)
    impostor, impostor_distance : ndarray of shape (n_images,)
        Each probe's closest image of another subject; -1 and NaN where there is none.
    impostor_sample : ndarray
        Distances of the `n_impostors` comparisons between subjects, or an even sample of them.
    threshold, fmr : float
        The threshold for the false match rate that was asked for, and the rate that it reaches.
    acquired : tuple of two ndarrays
        The probes and the targets of the comparisons between subjects that have a score: all
        probes with all targets if `acquired_all`, else each probe with the target beside it.
    false_matches : callable
        Given a threshold, yields the probes and targets of the false matches, block by block.
    """

    distance: Floats
    rank: NDArray[np.floating]
    impostor: Indices
    impostor_distance: Floats
    impostor_sample: NDArray[np.floating]
    n_impostors: int
    threshold: float
    fmr: float
    acquired: tuple[Indices, Indices]
    acquired_all: bool
    false_matches: Callable[[float], Iterator[tuple[Indices, Indices]]]


class Matcher(Protocol):
    def match(self, comparisons: Comparisons, fmr: float | None, sample: bool, map: Map) -> Matches:
        """Score the comparisons. `sample` asks for `impostor_sample`, which may else be empty."""

    def matrix(self, images: Indices, n_images: int) -> Floats:
        """Return the distances among some of the study's `n_images`; NaN where there is none."""


@dataclass(frozen=True)
class ScoreList:
    """The user's scores, as distances under ascending `Comparisons` keys."""

    keys: NDArray[np.int64]
    distances: Floats

    def match(self, comparisons: Comparisons, fmr: float | None, sample: bool, map: Map) -> Matches:
        assert comparisons.listed is not None
        distances = self.distances
        if len(comparisons.listed) < len(self.keys):
            distances = distances[np.searchsorted(self.keys, comparisons.listed)]
        return _match_listed(comparisons, distances, fmr)

    def matrix(self, images: Indices, n_images: int) -> Floats:
        wanted = images[:, None] * n_images + images
        found = self.keys.searchsorted(wanted).clip(max=len(self.keys) - 1)
        return np.where(self.keys[found] == wanted, self.distances[found], np.nan)


@dataclass(frozen=True)
class Vectors:
    """A vector per image, and a way to compare them: a trained engine's, or a plain metric."""

    vectors: NDArray[np.floating]
    usable: Flags
    make_scorer: Callable[[NDArray, NDArray], bic.Scorer]

    def match(self, comparisons: Comparisons, fmr: float | None, sample: bool, map: Map) -> Matches:
        probes = np.flatnonzero(comparisons.is_probe & self.usable)
        gallery = np.flatnonzero(comparisons.in_gallery & self.usable)
        symmetric = np.array_equal(probes, gallery)
        probe_vectors = self._take(probes)
        scorer = self.make_scorer(
            probe_vectors, probe_vectors if symmetric else self._take(gallery)
        )

        def acquired(probe: Indices, target: Indices) -> tuple[Flags, Indices, Indices]:
            scored = self.usable[probe] & self.usable[target]
            return scored, probes.searchsorted(probe[scored]), gallery.searchsorted(target[scored])

        if not comparisons.whole_gallery:
            scored, rows, columns = acquired(*comparisons.listed_images)
            distances = bic.pick(scorer, len(probes), len(gallery), rows, columns, map=map)
            return _match_listed(comparisons, _spread(distances, scored, len(scored)), fmr)

        subjects = comparisons.subject[probes], comparisons.subject[gallery]
        scored, rows, columns = acquired(*comparisons.pairs)
        found = bic.search(
            scorer, *subjects, rows, columns, fmr=fmr, sample=sample, symmetric=symmetric, map=map
        )
        impostor = np.full(len(self.usable), -1)
        impostor[probes] = np.append(gallery, -1)[found.impostor]
        return Matches(
            distance=_spread(found.distance, scored, len(scored)),
            rank=_spread(found.rank, scored, len(scored)),
            impostor=impostor,
            impostor_distance=_spread(found.impostor_distance, probes, len(impostor)),
            impostor_sample=found.impostor_sample,
            n_impostors=found.n_impostors,
            threshold=found.threshold,
            fmr=found.fmr,
            acquired=(probes, gallery),
            acquired_all=True,
            false_matches=lambda threshold: (
                (probes[rows], gallery[columns])
                for rows, columns in bic.false_matches(
                    scorer, *subjects, threshold, symmetric=symmetric, map=map
                )
            ),
        )

    def matrix(self, images: Indices, n_images: int) -> Floats:
        usable, matrix = self.usable[images], np.full((len(images), len(images)), np.nan)
        if usable.any():
            vectors = self.vectors[images[usable]]
            matrix[np.ix_(usable, usable)] = self.make_scorer(vectors, vectors)(slice(None))
        return matrix

    def _take(self, positions: Indices) -> NDArray[np.floating]:
        return self.vectors if len(positions) == len(self.vectors) else self.vectors[positions]


def _match_listed(comparisons: Comparisons, distances: Floats, fmr: float | None) -> Matches:
    (probe, target), mated = comparisons.listed_images, comparisons.listed_is_mated
    found = bic.listed_search(probe, mated, distances)
    impostor = np.full(len(comparisons.subject), -1)
    impostor[: len(found.impostor)] = np.where(found.impostor < 0, -1, target[found.impostor])
    scored = ~mated & ~np.isnan(distances)
    probe, target, impostors = probe[scored], target[scored], distances[scored]
    threshold = reached = np.nan
    if fmr is not None and len(impostors):
        threshold = bic.threshold_at_fmr(impostors, fmr)
        reached = float(np.mean(impostors <= threshold))
    return Matches(
        distance=distances[mated],
        rank=found.rank if comparisons.whole_gallery else np.full(len(found.rank), np.nan),
        impostor=impostor,
        impostor_distance=_spread(
            found.impostor_distance, slice(len(found.impostor)), len(impostor)
        ),
        impostor_sample=impostors,
        n_impostors=len(impostors),
        threshold=threshold,
        fmr=reached,
        acquired=(probe, target),
        acquired_all=False,
        false_matches=lambda limit: iter([(probe[impostors <= limit], target[impostors <= limit])]),
    )


def _spread(values: NDArray, where: Flags | Indices | slice, size: int) -> Floats:
    spread = np.full(size, np.nan)
    spread[where] = values
    return spread


def split_in_halves(subject: Indices, usable: Flags, seed: int, where: str) -> Indices:
    """Return 0 or 1 per image. Each subject is in one half, and both get subjects with mates."""
    has_mates = np.bincount(subject, usable) > 1
    if has_mates.sum() < MIN_SUBJECTS_TO_CROSS_FIT:
        raise InputError(
            f"{where} has too few subjects with two or more images: {has_mates.sum()}. The engines "
            f"train on one half of the subjects and rank the other, which takes at least "
            f"{MIN_SUBJECTS_TO_CROSS_FIT}. Add subjects, or train on another set with --train."
        )
    shuffled = np.random.default_rng(seed).permutation(len(has_mates))
    half = np.empty(len(shuffled), np.intp)
    half[shuffled[np.argsort(~has_mates[shuffled], kind="stable")]] = np.arange(len(half)) % 2
    return half[subject]


def training_sample(subject: Indices, allowed: Flags, seed: int) -> Indices:
    """Return the allowed images or, past the most that engines need, those of some subjects."""
    sizes = np.bincount(subject, allowed)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    chosen = shuffled[sizes[shuffled].cumsum() - sizes[shuffled] < MAX_TRAINING_IMAGES]
    return np.flatnonzero(allowed & np.isin(subject, chosen))


def check_engine_names(names: list[str]) -> None:
    for name in names:
        if name not in bic.ENGINES:
            raise InputError(
                f"--matcher {name} is not a built-in engine. Choose from {', '.join(bic.ENGINES)}; "
                "or bring your own with --embeddings, --similarities or --distances."
            )


def train(name: str, vectors: NDArray[np.floating], subject: Indices) -> bic.Engine:
    try:
        return bic.ENGINES[name]().fit(vectors, subject)
    except ValueError as error:
        raise InputError(
            f"{name} cannot be trained on these {len(vectors)} images: {error} "
            "Add images, or train on another set with --train."
        ) from None
