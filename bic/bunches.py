"""Bunch graphs: the jets of some model faces at each landmark, which find it in a new face."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import ceil

import numpy as np

from bic._types import Floats
from bic.displacement import Polar, compare
from bic.gabor import Jets, JetSampler
from bic.graphs import separations

N_GUESSED_ALONE = 6  # CSU's first landmarks lie around the eyes, which the frame has fixed.
VOTING_SHARE = 0.3
STIFFNESS = 8  # The SD, in pixels, of the neighbourhood over which moves are averaged.
# The share of a move that is made, along x and y. A sideways move mostly undoes a turn of the head,
# while the heights of the features also tell people apart.
FOLLOWED = (1, 0.5)


@dataclass(eq=False)
class Bunch(ABC):
    """Model jets, and where their landmarks lie on average."""

    jets: Jets  # (n_models, n_landmarks, 40)
    mean: Floats  # (n_landmarks, 2)

    @abstractmethod
    def locate(self, faces: JetSampler) -> Floats:
        """Return each face's landmarks, shape (n_faces, n_landmarks, 2)."""

    def _moves(self, faces: JetSampler, landmark: int, guesses: Floats) -> Floats:
        """Return how each model would move each face's guess, the most similar model first."""
        models, found = Polar.of(self.jets[:, landmark]), Polar.of(faces.at(guesses)[:, None])
        similarity, moves = compare(models, found)
        order = np.argsort(-similarity, axis=1, kind="stable")
        return np.take_along_axis(moves, order[..., None], axis=1)


class MarkedBunch(Bunch):
    """Models whose landmarks are known. As in CSU, the most similar one places each landmark."""

    def locate(self, faces: JetSampler) -> Floats:
        offsets, apart = np.zeros((len(faces), *self.mean.shape)), separations(self.mean)
        for n, position in enumerate(self.mean):
            if n >= N_GUESSED_ALONE:
                offsets[:, n] = np.average(offsets[:, :n], axis=1, weights=np.exp(-apart[n, :n]))
            offsets[:, n] += self._moves(faces, n, position + offsets[:, n])[:, 0]
        return self.mean + offsets


class UnmarkedBunch(Bunch):
    """Models whose jets were all taken at the mean positions.

    Each model misses its own landmark by some way, so following a single one would scatter the
    landmarks of one person's photos. The misses cancel in the median move of the most similar
    models, and further in an average over neighbouring landmarks.
    """

    def locate(self, faces: JetSampler) -> Floats:
        n_voting = ceil(VOTING_SHARE * len(self.jets))
        moves = [
            np.median(self._moves(faces, n, np.tile(position, (len(faces), 1)))[:, :n_voting], 1)
            for n, position in enumerate(self.mean)
        ]
        weights = np.exp(-((separations(self.mean) / STIFFNESS) ** 2) / 2)
        smoothed = weights / weights.sum(axis=1, keepdims=True) @ np.stack(moves, axis=1)
        return self.mean + smoothed * FOLLOWED
