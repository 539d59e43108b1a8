"""Distances between two sets of vectors, a block of rows at a time."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from bic._types import Floats, Ints, Scorer
from bic.spreading import slices

# By the bytes of a float: a squared distance below this share of the two squared lengths has lost
# too many digits to their cancellation.
CANCELLATION = {4: 2.0**-8, 8: 2.0**-26}
CACHED_CELLS = 2**15  # Several arrays of so many stay in the nearest cache.


@dataclass(eq=False)
class VectorScorer(ABC):
    """A scorer that can give any part of its matrix, and not only whole rows."""

    probes: Floats
    gallery: Floats

    def __call__(self, rows: slice) -> Floats:
        return self.between(rows, slice(None))

    @abstractmethod
    def between(self, rows: Ints | slice, columns: Ints | slice) -> Floats: ...


@dataclass(eq=False)
class ProductScorer(VectorScorer):
    """``offset - u·v``."""

    offset: float = 0

    def between(self, rows: Ints | slice, columns: Ints | slice) -> Floats:
        block = -self.probes[rows] @ self.gallery[columns].T
        if self.offset:
            block += self.offset
        return block


@dataclass(eq=False)
class QuadraticScorer(VectorScorer):
    """``probe_term + gallery_term - 2 u·v``, or its square root."""

    probe_terms: Floats
    gallery_terms: Floats
    root: bool = False

    def between(self, rows: Ints | slice, columns: Ints | slice) -> Floats:
        # Scaling afterwards lets BLAS do half the work when a set meets itself whole.
        block = self.probes[rows] @ self.gallery[columns].T
        block *= -2
        block += self.gallery_terms[columns]
        block += self.probe_terms[rows, None]
        if self.root:
            # Near-equal sums were subtracted, so round-off can go below zero.
            np.sqrt(np.abs(block, out=block), out=block)
        return block


@dataclass(eq=False)
class EuclideanScorer(VectorScorer):
    """``sqrt(|u - v|² * times) / over``, from the product unless that loses its digits."""

    dtype: type[np.floating]
    times: float
    over: float

    def __post_init__(self) -> None:
        lengths = squared_norms(self.probes), squared_norms(self.gallery)
        self._squares = QuadraticScorer(self.probes, self.gallery, *lengths)
        # Only vectors of about one length can cancel.
        self._least = 2 * CANCELLATION[self.probes.itemsize] * lengths[0]

    def between(self, rows: Ints | slice, columns: Ints | slice) -> Floats:
        block = self._squares.between(rows, columns)
        lost = np.flatnonzero(block < self._least[rows, None])
        if lost.size:
            probes, gallery = self.probes[rows], self.gallery[columns]
            for some in slices(len(lost), CACHED_CELLS // probes.shape[1] + 1):
                row, column = np.divmod(lost[some], len(gallery))
                block[row, column] = squared_norms(probes[row] - gallery[column])
        block = block.astype(self.dtype, copy=False)
        if self.times != 1:
            block *= self.times
        np.sqrt(block, out=block)
        if self.over != 1:
            block /= self.over
        return block


@dataclass(eq=False)
class WholeCosineScorer(VectorScorer):
    """Minus the cosine of vectors of whole numbers. Equal cosines give the very same float."""

    def __post_init__(self) -> None:
        self._lengths = [squared_norms(side).astype(float) for side in (self.probes, self.gallery)]

    def between(self, rows: Ints | slice, columns: Ints | slice) -> Floats:
        block = (-self.probes[rows] @ self.gallery[columns].T).astype(float, copy=False)
        left, right = self._lengths[0][rows], self._lengths[1][columns]
        if len(lengths := np.union1d(left, right)) == 1:  # As codes of 1 and -1 have.
            return np.divide(block, lengths[0], out=block)
        for some in slices(len(block), CACHED_CELLS // max(len(right), 1) + 1):
            dots, squares = block[some], left[some, None] * right
            # A quotient of whole numbers is rounded once, however the fraction is written. That
            # is the cosine itself if the root is whole, and otherwise its square.
            roots = np.sqrt(squares)
            is_rational = roots == np.rint(roots)
            rational = dots[is_rational] / roots[is_rational]
            np.copysign(np.sqrt(dots * dots / squares), dots, out=dots)
            dots[is_rational] = rational
        return block


@dataclass(eq=False)
class CityBlockScorer(VectorScorer):
    """``Σ |u - v|``."""

    def between(self, rows: Ints | slice, columns: Ints | slice) -> Floats:
        from scipy.spatial.distance import cdist  # Slow to import, and rarely needed.

        return cdist(self.probes[rows], self.gallery[columns], "cityblock")


@dataclass(eq=False)
class TiedScorer:
    """Another scorer, with exact results for identical vectors."""

    scorer: Scorer
    copies: Ints  # Gallery positions that repeat an earlier vector,
    originals: Ints  # and the positions that they repeat.
    zero_at: Ints  # Per probe, the gallery position of its copy, or -1.
    is_symmetric: bool = False  # A set of vectors meets itself, and d(a, b) = d(b, a).
    least: float = 0  # The distance to that copy.

    @property
    def has_parts(self) -> bool:
        return isinstance(self.scorer, VectorScorer)

    def between(self, rows: Ints | slice, columns: Ints | slice) -> Floats:
        """Return a part of the matrix, if it `has_parts`. Its copies are not tied."""
        assert isinstance(self.scorer, VectorScorer)
        return self.scorer.between(rows, columns)

    def __call__(self, rows: slice) -> Floats:
        block = self.scorer(rows)
        zero_at = self.zero_at[rows]
        block[zero_at >= 0, zero_at[zero_at >= 0]] = self.least
        if self.copies.size:
            for row in block:
                row[self.copies] = row[self.originals]
        return block


class Copies(NamedTuple):
    """Which vectors are identical.

    BLAS rounds a product according to its place in the matrix, which would otherwise decide
    whether a mate beats an impostor that is its copy.
    """

    original: Ints  # Per gallery vector, the first that is identical.
    zero_at: Ints  # Per probe, the gallery position of its copy, or -1.
    meets_itself: bool
    zero: bool

    @classmethod
    def of(cls, probes: Floats, gallery: Floats, *, zero: bool) -> "Copies":
        has_own_probes = zero and probes is not gallery
        first = _first_identical([gallery, probes] if has_own_probes else [gallery])
        original, of_probes = np.split(first, [len(gallery)])
        if has_own_probes:
            zero_at = np.where(of_probes < len(gallery), of_probes, -1)
        else:
            zero_at = original if zero else np.full(len(probes), -1)
        return cls(original, zero_at, probes is gallery, zero)

    def tied(self, scorer: Scorer, least: float = 0) -> Scorer:
        """Make identical gallery vectors tie, and with `zero` be `least` from an equal probe."""
        copies = np.flatnonzero(self.original != np.arange(len(self.original)))
        is_symmetric = (
            self.meets_itself
            and isinstance(scorer, VectorScorer)
            and (self.zero or scorer.probes is scorer.gallery)
        )
        return TiedScorer(scorer, copies, self.original[copies], self.zero_at, is_symmetric, least)


def _first_identical(parts: list[Floats]) -> Ints:
    """Return for each row of the parts, taken as one list, the first that is identical."""
    # Few rows share the sum of their bits, and only those need a digest. The shift drops the signs.
    words = [part.view(f"u{part.itemsize}") for part in parts]
    sums = np.concatenate([own.sum(axis=1, dtype=own.dtype) << 1 for own in words])
    _, code, counts = np.unique(sums, return_inverse=True, return_counts=True)
    result, first = np.arange(len(sums)), dict[bytes, int]()
    for n, vector in compress(enumerate(chain(*parts)), (counts[code] > 1).tolist()):
        digest = hashlib.sha256((vector + 0.0).data).digest()  # Adding 0 turns -0 into 0.
        result[n] = first.setdefault(digest, n)
    return result


def squared_norms(vectors: Floats) -> Floats:
    return np.einsum("ij,ij->i", vectors, vectors)


def norms(vectors: Floats) -> Floats:
    """Return a column of lengths to divide by: 1 for a zero vector, so that it stays zero."""
    lengths = np.sqrt(squared_norms(vectors))
    return np.where(lengths > 0, lengths, 1)[:, None]


def euclidean_scorer(probes: Floats, gallery: Floats, *, root: bool = True) -> Scorer:
    return QuadraticScorer(probes, gallery, squared_norms(probes), squared_norms(gallery), root)


def as_vectors(
    values: ArrayLike, dtype: DTypeLike = np.float64, width: int | None = None
) -> Floats:
    """Return a finite array of shape (n, width), or raise ValueError."""
    vectors = np.ascontiguousarray(values, dtype=dtype)
    if vectors.ndim != 2 or not vectors.shape[1]:
        raise ValueError(f"Expected one flat vector per row, but the shape is {vectors.shape}.")
    if width is not None and vectors.shape[1] != width:
        raise ValueError(f"Expected vectors of {width} values, but they have {vectors.shape[1]}.")
    if not np.isfinite([vectors.min(initial=0), vectors.max(initial=0)]).all():
        raise ValueError("The vectors hold NaN or infinite values. Leave those rows out.")
    return vectors
