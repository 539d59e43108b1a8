"""Have the user's models embed a series of photos, and count what they fail to acquire."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import numpy as np

from covstudy.core.arrays import Floats
from covstudy.core.errors import InputError
from covstudy.imagestats.decoding import Pixels, read_photo
from covstudy.inputs import Dataset, shareable
from covstudy.inputs.members import MEMBER
from covstudy.matching.models.checks import CONTRACT
from covstudy.matching.models.model_runner import Answer
from covstudy.matching.models.running import RunningModels
from covstudy.parallel.workers import Workers, ahead

log = logging.getLogger("covstudy")

T = TypeVar("T")
FATE = "Their pairs count as its failures to acquire."
FATE_IN_TEMPLATES = (
    "Their templates go by their other member images, or are its failures to acquire."
)
UNREADABLE = Answer("unreadable")
MAX_FIRST_EXCEPTIONS = 200  # A model that raises so often before its first vector is broken.


@dataclass
class AnswerCounts:
    """One model's answers on a series of photos."""

    name: str
    length: int = 0  # Of its vectors, once it has given one.
    by_kind: Counter[str] = field(default_factory=Counter)
    first: dict[str, tuple[str, str]] = field(default_factory=dict)  # Each kind's image and detail.

    def add(self, answer: Answer, image: str) -> Floats | None:
        """Count an answer, and return its vector or None for a failure to acquire."""
        self.by_kind[answer.kind] += 1
        self.first.setdefault(answer.kind, (image, answer.detail))
        if answer.vector is not None:
            if self.length not in (0, len(answer.vector)):
                raise InputError(
                    f"On {image}, {self.name} returned {len(answer.vector):,} numbers, but "
                    f"{self.length:,} on earlier photos. Make every vector the same length, "
                    "whatever the photo's size."
                )
            self.length = len(answer.vector)
        return answer.vector

    def stacked(self, vectors: Iterable[Floats | None]) -> Floats:
        """Return one row for each, with zeros for a failure to acquire."""
        return np.array([np.zeros(self.length) if row is None else row for row in vectors])

    def example(self, *kinds: str) -> str:
        """Say what it did on the first photo of the first of these kinds that occurred."""
        examples = (self.first[kind] for kind in kinds if kind in self.first)
        return next((f" On {image} it {detail}." for image, detail in examples), "")

    def notes(self, photos: str, fate: str = FATE) -> list[str]:
        """Say what it failed to acquire. An exception's text may hold paths, and is only logged."""
        counts, total = self.by_kind, self.by_kind.total()
        if counts["vector"] == total:
            return []
        note = (
            f"{self.name} gave no vector for {total - counts['vector']:,} of the {total:,} "
            f"{photos}. {fate}"
        )
        if count := counts["several faces"]:
            image, _ = self.first["several faces"]
            note += f" It found several faces in {count:,}, such as {image}."
        if count := counts["exception"]:
            image, detail = self.first["exception"]
            note += f" It raised an exception on {count:,}, such as {image}."
            log.warning(f"On {image}, {self.name} {detail}.")
        return [note]


def embed_each(
    photos: Iterable[tuple[T, Pixels | None, str]], models: RunningModels
) -> Iterator[tuple[T, str, dict[str, Answer]]]:
    """Given items with a photo and its name, yield each with the name and the models' answers.

    The models work a few photos ahead. Read to the end: that checks them once more.
    """

    def submit(entry: tuple[T, Pixels | None, str]) -> tuple[T, str, dict[str, Future[Answer]]]:
        item, photo, image = entry
        if photo is None:
            return item, image, {}
        return item, image, {name: m.submit(photo, image) for name, m in models.by_name.items()}

    window = 2 * max((model.photos_at_once for model in models.by_name.values()), default=0)
    for item, image, futures in ahead(submit, photos, window):
        yield item, image, {name: future.result() for name, future in futures.items()}
    for model in models.by_name.values():
        model.check()


def embed_photos(
    models: RunningModels, dataset: Dataset, depth: int | None, workers: Workers
) -> tuple[dict[str, Floats], list[str]]:
    """Return each model's vectors, and notes on its failures to acquire.

    A model also gets the photos in which we found no face, since it may find one.
    """
    if not models.by_name:
        return {}, []
    words = (f"{MEMBER}s", FATE_IN_TEMPLATES) if dataset.templates else ("photos", FATE)
    dataset = dataset.photos
    by_model = {name: AnswerCounts(name) for name in models.by_name}
    vectors: dict[str, list[Floats | None]] = {name: [] for name in by_model}
    read = partial(read_photo, depth=depth)
    photos = workers.map("Embedding photos")(read, dataset.images["file"])
    images = (shareable(image, 2) for image in dataset.images["image"])
    entries = ((None, *entry) for entry in zip(photos, images, strict=True))
    for _, image, answers in embed_each(entries, models):
        for name, counts in by_model.items():
            vectors[name].append(counts.add(answers.get(name, UNREADABLE), image))
            _refuse_if_it_mostly_raises(counts, len(dataset))
    for counts in by_model.values():
        if not counts.length:
            example = counts.example("exception", "several faces", "no face")
            raise InputError(f"{counts.name} gave no vector for any photo.{example} {CONTRACT}")
    notes = [note for counts in by_model.values() for note in counts.notes(*words)]
    return {name: counts.stacked(vectors[name]) for name, counts in by_model.items()}, notes


def _refuse_if_it_mostly_raises(counts: AnswerCounts, n_photos: int) -> None:
    """On clean photos that is a fault of the model, even if it works on a few."""
    n_raised = counts.by_kind["exception"]
    if n_raised > n_photos / 2 or (n_raised >= MAX_FIRST_EXCEPTIONS and not counts.length):
        raise InputError(
            f"{counts.name} raised an exception on {n_raised:,} of the first "
            f"{counts.by_kind.total():,} photos.{counts.example('exception')} Mend it or, if that "
            "means no face, return None."
        )
