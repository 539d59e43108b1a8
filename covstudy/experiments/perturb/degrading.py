"""Degrade each probe's photo in every way, and find what the matchers make of each version."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import bic
from covstudy.core.arrays import Indices
from covstudy.core.errors import InputError
from covstudy.experiments.perturb.design import Design
from covstudy.imagestats.batch import in_frames
from covstudy.imagestats.decoding import Pixels, read_photo
from covstudy.imagestats.degradations import FacePosition, Treatment
from covstudy.inputs import EYE_COLUMNS, shareable
from covstudy.matching.matchers import ModelMatcher, frames_of
from covstudy.matching.models.embedding import AnswerCounts, embed_each
from covstudy.matching.models.model_runner import Answer
from covstudy.matching.models.running import RunningModels
from covstudy.matching.training import ReadyMatchers
from covstudy.parallel.workers import Workers


class _Version(NamedTuple):
    """A probe under one treatment, or under none."""

    row: int
    image: str
    treatment: Treatment | None
    photo: Pixels
    face: FacePosition
    framed: Mapping[bic.Frame, NDArray] = {}  # As the engines see it.


class DegradedProbes:
    """The versions of some probes, which are made in order and only a few ahead of their use.

    Attributes
    ----------
    eye_distances : list of float
        Of the probes that were taken so far, in pixels.
    """

    def __init__(
        self,
        design: Design,
        probes: Indices,
        ready: ReadyMatchers,
        running: RunningModels,
        workers: Workers,
    ) -> None:
        self._design, self._dataset, self._recipe = design, ready.dataset, ready.measured.recipe
        self._eyes = ready.measured.eyes[EYE_COLUMNS].to_numpy()
        self._frames = frames_of(ready.matchers)
        self._clean = {m.name: m.vectors for m in ready.matchers if isinstance(m, ModelMatcher)}
        self._counts = {name: AnswerCounts(name, own.shape[1]) for name, own in self._clean.items()}
        self.eye_distances: list[float] = []
        in_parallel = workers.map("Degrading probes", total=design.n_versions * len(probes))
        treated = in_parallel(self._treat, self._untreated(probes))
        self._embedded = embed_each(map(self._for_models, treated), running)

    def take(self, n_probes: int) -> dict[str, NDArray]:
        """Return each matcher's vectors of the next probes, by probe and then version."""
        versions = islice(self._embedded, n_probes * self._design.n_versions)
        rows = [self._vectors(*version) for version in versions]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    def finish(self) -> list[str]:
        """Check that the models still work, and return notes on their failures to acquire."""
        next(self._embedded, None)
        return [note for each in self._counts.values() for note in each.notes("degraded photos")]

    def _untreated(self, rows: Indices) -> Iterator[_Version]:
        """Yield each probe's versions with their treatments to come, reading its photo once."""
        images = self._dataset.images
        for row, file in zip(rows.tolist(), images["file"].iloc[rows], strict=True):
            if (photo := read_photo(file, self._recipe.depth)) is None:
                raise InputError(
                    f"{images['image'][row]} cannot be read as a photo. perturb needs the original "
                    "photos, not CSU's normalised .sfi files, and they must stay in place."
                )
            face = FacePosition.in_photo(photo, self._eyes[row], self._recipe.crop_eyes)
            name, treatments = shareable(images["image"].iat[row], 2), self._design.treatments
            yield from (_Version(row, name, t, photo, face) for t in (None, *treatments))

    def _treat(self, version: _Version) -> _Version:
        """Degrade the photo, and align it for the engines by the clean photo's eyes.

        The untreated photo is aligned anew too. A large JPEG was measured from a reduced decoding,
        and that slight difference must not count as an effect.
        """
        row, _, treatment, photo, face, _ = version
        if treatment is not None:
            photo = treatment.apply(photo, face, [self._design.seed, row])
        framed = in_frames(photo, self._eyes[row], self._recipe) if self._frames else {}
        return version._replace(photo=photo, framed=framed)

    def _for_models(self, version: _Version) -> tuple[_Version, Pixels | None, str]:
        """Return it with its photo and name. The models have embedded the clean one already."""
        image = version.image
        if (treatment := version.treatment) is None:
            return version, None, image
        return version, version.photo, f"{image} with {treatment.factor}={treatment.label}"

    def _vectors(
        self, version: _Version, image: str, answers: Mapping[str, Answer]
    ) -> dict[str, NDArray]:
        """Return what each matcher makes of it: a vector, or zeros if it made nothing."""
        vectors = {name: version.framed[frame] for name, frame in self._frames.items()}
        if version.treatment is None:
            self.eye_distances.append(version.face.eye_distance)
            return vectors | {name: clean[version.row] for name, clean in self._clean.items()}
        for name, counts in self._counts.items():
            (vectors[name],) = counts.stacked([counts.add(answers[name], image)])
        return vectors
