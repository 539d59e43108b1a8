"""Measure the images of a listing, batch by batch, through the cache."""

import logging
import os
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covstudy.cache import Cache
from covstudy.errors import InputError
from covstudy.imagestats import (
    PREDICTORS,
    CropEyes,
    Job,
    Measurement,
    Recipe,
    measure_batch,
    square_size,
    strict_and_quiet,
    usual_eyes,
)
from covstudy.inputs import EYE_COLUMNS, shareable
from covstudy.inputs.names import is_image, stem
from covstudy.workers import Workers

log = logging.getLogger("covstudy")

BATCH_SIZE = 64
CROPS_SAMPLED = 32
IMAGES_WORTH_PROCESSES = 4000
MAX_UNUSABLE_SHARE = 0.2
OUT_OF_REACH = ("missing file", "unreadable: Permission denied")


@dataclass(frozen=True)
class Faces:
    """What was learned about each image of a listing.

    Attributes
    ----------
    eyes, predictors : DataFrame
    problem : ndarray of str
        Why the image is unusable, or "".
    digest : ndarray of bytes
    vectors : ndarray of shape (n_images, n_pixels)
        What the engines see. It has no columns unless the recipe asked for it.
    recipe : Recipe
        With what was learned from the set: its bit depth, and where its square crops have eyes.
    """

    eyes: pd.DataFrame
    predictors: pd.DataFrame
    problem: NDArray[np.object_]
    digest: NDArray[np.object_]
    vectors: NDArray[np.float32]
    recipe: Recipe

    @property
    def usable(self) -> NDArray[np.bool_]:
        return self.problem == ""

    @property
    def measured(self) -> NDArray[np.bool_]:
        """Usable, and not merely a name without a file."""
        return self.usable & (self.digest != b"")

    def only_usable(self) -> "Faces":
        kept = self.usable
        eyes, predictors = (t[kept].reset_index(drop=True) for t in (self.eyes, self.predictors))
        arrays = self.problem[kept], self.digest[kept], self.vectors[kept]
        return Faces(eyes, predictors, *arrays, self.recipe)


def jobs_for(images: pd.DataFrame) -> list[Job]:
    eyes = images[EYE_COLUMNS].to_numpy(float)
    given = np.isfinite(eyes).all(axis=1)
    return [
        Job(name, source, tuple(position) if is_given else None, None)
        for name, source, position, is_given in zip(
            images["image"], images["file"], eyes.tolist(), given, strict=True
        )
    ]


@strict_and_quiet()  # Entered here first, so that no thread puts the settings back midway.
def measure_faces(
    images: pd.DataFrame, recipe: Recipe, workers: Workers, *, keep_copies: bool = False
) -> Faces:
    """Measure the rows of a listing that have a file. The others get missing values.

    What the recipe leaves open is learned from these images.
    """
    names = [*(predictor.name for predictor in PREDICTORS), *recipe.extra]
    values = np.full((len(images), len(names)), np.nan)
    eyes = np.full((len(images), len(EYE_COLUMNS)), np.nan)
    problem, digest = np.full(len(images), "", object), np.full(len(images), b"", object)
    vectors = np.zeros((len(images), 0), np.float32)
    first_with: dict[bytes, str] = {}

    rows = np.flatnonzero(images["file"].notna())
    jobs = jobs_for(images.iloc[rows])
    if recipe.aligned and recipe.crop_eyes is None:
        recipe = replace(recipe, crop_eyes=_eyes_of_square_crops(jobs, recipe.depth, workers))
    settled = recipe
    for n, face, used in _at_the_sets_depth(jobs, recipe, workers):
        row, job, settled = rows[n], jobs[n], used
        if face.problem in OUT_OF_REACH and os.access(str(job.source), os.R_OK):
            raise InputError(
                f"A worker cannot see {job.source}, which this machine can read. Put the images "
                "on storage that every worker reads under the same path."
            )
        problem[row], digest[row] = face.problem, face.digest
        if face.problem:
            continue
        if (first := first_with.setdefault(face.digest, job.name)) != job.name and not keep_copies:
            problem[row] = f"the same bytes as {shareable(first, 2)}"
            continue
        eyes[row], values[row, : len(PREDICTORS)] = face.eyes, face.values
        if recipe.extra:
            values[row, len(PREDICTORS) :] = face.extra
        if face.vector is not None:
            if not vectors.size:
                vectors = np.zeros((len(images), len(face.vector)), np.float32)
            vectors[row] = face.vector
    predictors = pd.DataFrame(values, columns=names, copy=False)
    positions = pd.DataFrame(eyes, columns=EYE_COLUMNS)
    return Faces(positions, predictors, problem, digest, vectors, settled)


def _eyes_of_square_crops(
    jobs: Sequence[Job], depth: int | None, workers: Workers
) -> CropEyes | None:
    """Return where a sample's square crops have their eyes, or None if it has no such crops."""
    # The seed is fixed so that an image measures the same in every command, whatever --seed is.
    drawn = np.random.default_rng(0).permutation(len(jobs))[:CROPS_SAMPLED]
    sizes = {n: size for n in drawn if (size := square_size(jobs[n]))}
    if not sizes:
        return None
    sample = [replace(jobs[n], eyes=None) for n in sizes]
    eyes = np.empty((len(sample), len(EYE_COLUMNS)))
    for n, face, _ in _at_the_sets_depth(sample, Recipe(depth=depth), workers):
        eyes[n] = face.eyes
    if not (usual := usual_eyes(eyes, np.array(list(sizes.values())))):
        log.warning(
            "No usual place of the eyes was found in the square crops, so they were only resized "
            "and the regions may miss what they are named for. If you know the place, give "
            "--eyes X1,Y1,X2,Y2 in place of --aligned."
        )
    return usual


def _at_the_sets_depth(
    jobs: Sequence[Job], recipe: Recipe, workers: Workers
) -> Iterator[tuple[int, Measurement, Recipe]]:
    """Yield each job's position, measurement and recipe.

    16-bit images come last, once the brightest of them all has shown how many bits they use.
    """
    waiting = {}
    for n, face in enumerate(_measurements(jobs, recipe, workers)):
        if face.needs_depth:
            waiting[n] = face.needs_depth
        else:
            yield n, face, recipe
    if waiting:
        recipe = replace(recipe, depth=max(waiting.values()))
        again = _measurements([jobs[n] for n in waiting], recipe, workers)
        for n, face in zip(waiting, again, strict=True):
            yield n, face, recipe


def _measurements(jobs: Sequence[Job], recipe: Recipe, workers: Workers) -> Iterator[Measurement]:
    cache = Cache(recipe)
    under_way: deque[list[Job]] = deque()
    # Users' own functions stay in this process, where whatever they hold is sure to work.
    many = len(jobs) >= IMAGES_WORTH_PROCESSES and not recipe.extra
    size = 4 * BATCH_SIZE if many else BATCH_SIZE  # Each batch costs two visits to the cache.

    def batches() -> Iterator[list[Job]]:
        for start in range(0, len(jobs), size):
            batch = jobs[start : start + size]
            records = zip(batch, cache.look_up(batch), strict=True)
            under_way.append([replace(job, known=known) for job, known in records])
            yield under_way[-1]

    n_batches = ceil(len(jobs) / size)
    spread = workers.map("Measuring images", "processes" if many else "anywhere", n_batches)
    for measured in spread(partial(measure_batch, recipe=recipe), batches()):
        cache.keep(under_way.popleft(), measured)
        yield from measured


def skipped_images(
    images: pd.DataFrame, faces: Faces, where: str, *, any_share: bool = False
) -> pd.DataFrame:
    """Return the table of unusable images, or stop if they are too many to go on without."""
    skipped = pd.DataFrame({"image": images["image"], "reason": faces.problem})[~faces.usable]
    n_files = images["file"].notna().sum()
    n_spare = _count_spare(skipped["image"], images["image"][faces.measured])
    too_many = len(skipped) - n_spare > MAX_UNUSABLE_SHARE * (n_files - n_spare)
    if too_many and (not any_share or not faces.usable.any()):
        kind = Counter(map(_kind_of, skipped["reason"])).most_common(1)[0][0]
        image, reason = next(row for row in skipped.to_numpy() if _kind_of(row[1]) == kind)
        raise InputError(
            f"{len(skipped):,} of the {n_files:,} images of {where} are unusable, which is more "
            f"than {MAX_UNUSABLE_SHARE:.0%}. For example {image}: {reason}. {REMEDIES[kind]}"
        )
    return skipped.reset_index(drop=True)


def _count_spare(skipped: pd.Series, measured: pd.Series) -> int:
    """Count the skipped photos that were measured in another format, as RAW beside JPEG is."""
    stems = {stem(name) for name in measured} if len(skipped) else set()
    return sum(is_image(name) and name.rpartition(".")[0] in stems for name in skipped)


def describe_skipped(skipped: pd.DataFrame, most: int = 3) -> str:
    shown = skipped.head(most).to_numpy()
    examples = "; ".join(f"{shareable(image, 2)} ({reason})" for image, reason in shown)
    more = f"; and {len(skipped) - most:,} more" if len(skipped) > most else ""
    count = "1 image is" if len(skipped) == 1 else f"{len(skipped):,} images are"
    return f"{count} unusable: {examples}{more}."


REMEDIES = {
    "same bytes": "Remove the copies, or leave them out with --exclude.",
    "no face": "Give eye positions with --eyes, or --aligned if the faces are already cropped.",
    "eye": "Give eye positions in pixels of the original images, or leave them out to detect them.",
    "missing file": "Check the paths, or name the images' folder with --images. "
    "To study your scores without the images, leave out SOURCE.",
    "format": "Save them as PNG or JPEG, or leave them out with --exclude.",
    "too large": "Make them smaller, or leave them out with --exclude.",
    "": "Mend the files, or leave them out with --exclude.",
}


def _kind_of(reason: str) -> str:
    return next(kind for kind in REMEDIES if kind in reason)
