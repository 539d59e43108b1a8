"""Measure the images of a dataset, batch by batch, through the cache."""

import logging
import os
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np
import pandas as pd
import PIL
from numpy.typing import NDArray

from bic import HEAD_SIDE, Frame
from covstudy.core.arrays import Flags
from covstudy.core.errors import MAX_NUMBERS_IN_VECTORS, InputError, refuse_beyond_memory
from covstudy.core.kinds import UNMEASURED
from covstudy.core.opencv import cv2
from covstudy.core.tables import ResultTable, real, text
from covstudy.imagestats import PREDICTORS, Job, Measurement, Recipe, measure_batch
from covstudy.imagestats.alignment import CropEyes, usual_eyes
from covstudy.imagestats.batch import VERSION, square_size
from covstudy.imagestats.detectors import Detection
from covstudy.imagestats.opening import Problem, strict_and_quiet
from covstudy.imagestats.pose import moved_onto
from covstudy.imagestats.predictors import LANDMARK_PREDICTORS, Landmarks
from covstudy.imagestats.recipes import BUILT_IN, measured_names
from covstudy.inputs import EYE_COLUMNS, NOSE_AND_MOUTH_COLUMNS, Dataset, shareable
from covstudy.parallel.cache import Cache, CacheRecord
from covstudy.parallel.workers import Workers

log = logging.getLogger("covstudy")

BATCH_SIZE = 64
CROPS_SAMPLED = 32
IMAGES_WORTH_PROCESSES = 2000
OUT_OF_REACH = (Problem.MISSING, Problem.FORBIDDEN)
IMAGES = ResultTable(
    "images",
    "Each image of the study.",
    keys=[text("image", "Its name.")],
    values=[
        text("subject", "Whose it is."),
        real("left_x", "The column of the eye on the image's left, in pixels."),
        real("left_y", "Its row."),
        real("right_x", "The column of the other eye."),
        real("right_y", "Its row."),
    ],
    more="Any other landmarks, the metadata, and then the predictors.",
)


@dataclass(frozen=True)
class Measurements:
    """What was learned about each image of a dataset.

    Attributes
    ----------
    eyes : DataFrame
        With the nose and the mouth's corners, if any image has them.
    predictors : DataFrame
        Those that could be measured.
    problem, reason : ndarray
        Why the image is unusable, as a `Problem` and in words; or `Problem.NONE` and "".
    digest : ndarray of bytes
    vectors, heads : ndarray of shape (n_images, n_pixels)
        What the engines see, in either frame. Each has no columns unless the recipe asked for it.
    recipe : Recipe
        With what was learned from the set: its bit depth, and where its square crops have eyes.
    of_images : Measurements or None
        Where the rows are templates, what was learned about their images.
    """

    eyes: pd.DataFrame
    predictors: pd.DataFrame
    problem: NDArray[np.uint8]
    reason: NDArray[np.object_]
    digest: NDArray[np.object_]
    vectors: NDArray[np.float32]
    heads: NDArray[np.uint8]
    recipe: Recipe
    of_images: "Measurements | None" = None

    @property
    def photos(self) -> "Measurements":
        """Those of `Dataset.photos`."""
        return self.of_images or self

    @property
    def usable(self) -> NDArray[np.bool_]:
        return self.problem == Problem.NONE

    @property
    def has_face(self) -> NDArray[np.bool_]:
        """Usable, and not merely a name without a file."""
        return self.usable & (self.digest != b"")

    def in_frame(self, frame: Frame) -> NDArray:
        return self.heads if frame == "head" else self.vectors

    def take(self, kept: Flags) -> "Measurements":
        eyes, predictors = (t[kept].reset_index(drop=True) for t in (self.eyes, self.predictors))
        arrays = self.problem[kept], self.reason[kept], self.digest[kept], self.vectors[kept]
        return Measurements(eyes, predictors, *arrays, self.heads[kept], self.recipe)


def _jobs_for(images: pd.DataFrame) -> list[Job]:
    eyes = images[EYE_COLUMNS].to_numpy(float)
    given = np.isfinite(eyes).all(axis=1)
    return [
        Job(name, source, tuple(position) if is_given else None)
        for name, source, position, is_given in zip(
            images["image"], images["file"], eyes.tolist(), given, strict=True
        )
    ]


@strict_and_quiet()  # Held throughout, so that Pillow's settings do not flip between batches.
def measure_images(
    dataset: Dataset, recipe: Recipe, workers: Workers, *, keep_copies: bool = False
) -> Measurements:
    """Measure the images that have a file. The others have only what their landmarks tell.

    What the recipe leaves open is learned from these images.
    """
    images, names = dataset.images, [*BUILT_IN, *recipe.extra]
    refuse_beyond_memory(
        MAX_NUMBERS_IN_VECTORS,
        len(images) * recipe.pixels_kept,
        "pixels for the engines to compare",
        "This set",
        "Give a larger --shrink, or study a sample of the subjects.",
    )
    values = np.full((len(images), len(names)), np.nan)
    eyes = np.full((len(images), len(EYE_COLUMNS)), np.nan)
    points, score = np.full((len(images), 5, 2), np.nan), np.full(len(images), np.nan)
    problem = np.zeros(len(images), np.uint8)
    reason, digest = np.full(len(images), "", object), np.full(len(images), b"", object)
    vectors = np.zeros((len(images), 0), np.float32)
    heads = np.zeros((len(images), HEAD_SIDE**2 if recipe.head else 0), np.uint8)
    first_with: dict[bytes, str] = {}

    rows = np.flatnonzero(dataset.has_file)
    jobs = _jobs_for(images.iloc[rows])
    if recipe.aligned and recipe.crop_eyes is None:
        recipe = replace(recipe, crop_eyes=_eyes_of_square_crops(jobs, recipe, workers))
    learned = recipe
    for n, face, used in _at_the_sets_depth(jobs, recipe, workers):
        row, job, learned = rows[n], jobs[n], used
        if face.problem in OUT_OF_REACH and os.access(str(job.source), os.R_OK):
            raise InputError(
                f"A worker cannot see {job.source}, which this machine can read. Put the images "
                "on storage that every worker reads under the same path."
            )
        problem[row], reason[row], digest[row] = face.problem, face.reason, face.digest
        if face.problem:
            continue
        if (first := first_with.setdefault(face.digest, job.name)) != job.name and not keep_copies:
            problem[row], reason[row] = Problem.COPY, f"the same bytes as {shareable(first, 2)}"
            continue
        eyes[row], values[row, : len(PREDICTORS)] = face.eyes, face.values
        points[row], score[row] = face.detection
        if recipe.extra:
            values[row, len(PREDICTORS) :] = face.extra
        if face.head is not None:
            heads[row] = face.head
        if face.vector is not None:
            if not vectors.size:
                vectors = np.zeros((len(images), len(face.vector)), np.float32)
            vectors[row] = face.vector
    landmarks = _with_given(Landmarks(eyes, points, score), dataset, problem == Problem.NONE)
    predictors = pd.DataFrame(values, columns=names, copy=False)
    for predictor in LANDMARK_PREDICTORS if np.isfinite(dataset.landmarks).any() or jobs else ():
        is_ours = predictor.name not in recipe.left_to_user
        if is_ours and np.isfinite(column := predictor.compute(landmarks)).any():
            predictors[predictor.name] = column
    predictors = predictors[[n for n in measured_names(dataset, recipe) if n in predictors]]
    positions = _landmark_table(landmarks)
    return Measurements(positions, predictors, problem, reason, digest, vectors, heads, learned)


def _with_given(found: Landmarks, dataset: Dataset, usable: Flags) -> Landmarks:
    """Let five given points win over a detector's, and give eyes to the names without a file."""
    given, eyes, points = dataset.landmarks, found.eyes.copy(), found.points.copy()
    is_whole = usable & np.isfinite(given).all(axis=(1, 2))
    points[is_whole] = given[is_whole]
    first, second = given[:, 0], given[:, 1]
    left_first = np.where(first[:, :1] <= second[:, :1], np.c_[first, second], np.c_[second, first])
    without_file = ~dataset.has_file & (first != second).any(axis=1)
    eyes[without_file] = left_first[without_file]
    return Landmarks(eyes, points, found.score)


def _landmark_table(landmarks: Landmarks) -> pd.DataFrame:
    """Return the eyes, nose and mouth of each image.

    Where the eyes were given and the rest detected, the detected points are moved until their eyes
    lie on the given ones. The row then has the pose that the detector saw.
    """
    moved = moved_onto(landmarks.eyes.reshape(-1, 2, 2), landmarks.points)
    others = pd.DataFrame(moved[:, 2:].reshape(-1, 6).round(6), columns=NOSE_AND_MOUTH_COLUMNS)
    return pd.DataFrame(landmarks.eyes, columns=EYE_COLUMNS).join(others.dropna(axis=1, how="all"))


def _eyes_of_square_crops(jobs: Sequence[Job], recipe: Recipe, workers: Workers) -> CropEyes | None:
    """Return where a sample's square crops have their eyes, or None if it has no such crops."""
    # The seed is fixed so that an image measures the same in every command, whatever --seed is.
    drawn = np.random.default_rng(0).permutation(len(jobs))[:CROPS_SAMPLED]
    sizes = {n: size for n in drawn if (size := square_size(jobs[n]))}
    if not sizes:
        return None
    sample = [replace(jobs[n], eyes=None) for n in sizes]
    eyes = np.empty((len(sample), len(EYE_COLUMNS)))
    detecting = Recipe(depth=recipe.depth, detector=recipe.detector)
    for n, face, _ in _at_the_sets_depth(sample, detecting, workers):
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
    libraries = cv2.__version__, PIL.__version__
    plain = replace(recipe, shrink=None, extra={}, left_to_user=(), head=False)
    cache = Cache(VERSION, libraries, BUILT_IN, plain)
    submitted: deque[list[Job]] = deque()
    # Users' own functions stay in this process, where whatever they hold is sure to work.
    many = len(jobs) >= IMAGES_WORTH_PROCESSES and not recipe.extra
    size = 2 * BATCH_SIZE if many else BATCH_SIZE  # Each batch costs two visits to the cache.

    def batches() -> Iterator[list[Job]]:
        for start in range(0, len(jobs), size):
            batch = jobs[start : start + size]
            records = zip(batch, cache.look_up([_cache_key(job) for job in batch]), strict=True)
            submitted.append([replace(job, known=_from_record(record)) for job, record in records])
            yield submitted[-1]

    n_batches = ceil(len(jobs) / size)
    in_parallel = workers.map("Measuring images", "processes" if many else "anywhere", n_batches)
    for measured in in_parallel(partial(measure_batch, recipe=recipe), batches()):
        done = zip(submitted.popleft(), measured, strict=True)
        cache.keep(
            {_cache_key(job): _as_record(new) for job, new in done if _is_worth_keeping(job, new)}
        )
        yield from measured


def _cache_key(job: Job) -> str:
    return f"{job.source!r}{job.eyes}" if isinstance(job.source, str) else ""


def _is_worth_keeping(job: Job, new: Measurement) -> bool:
    is_new = job.known is None or job.known.digest != new.digest
    # These problems may be those of a network drive or an install, and gone by the next run.
    is_temporary = new.problem in (Problem.FORBIDDEN, Problem.DAMAGED, Problem.NEEDS_HEIC)
    return bool(is_new and new.digest and not is_temporary and _cache_key(job))


def _as_record(new: Measurement) -> CacheRecord:
    points, score = new.detection
    numbers = np.concatenate(
        [[int(new.problem), new.needs_depth, score], points.ravel(), new.eyes, new.values]
    )
    return CacheRecord(new.digest, numbers, new.reason)


def _from_record(record: CacheRecord | None) -> Measurement | None:
    if record is None:
        return None
    (problem, depth, score), points, eyes, values = np.split(record.numbers, [3, 13, 17])
    known = Measurement(record.digest, eyes, values, Problem(int(problem)), record.text)
    return replace(known, needs_depth=int(depth), detection=Detection(points.reshape(5, 2), score))


def images_table(dataset: Dataset, measured: Measurements) -> tuple[pd.DataFrame, list[str]]:
    """Return the table of `images.csv`, and which of its columns are measurements."""
    predictors = measured.predictors
    if not measured.usable.all():
        predictors = predictors.assign(**{UNMEASURED: (~measured.usable).astype(int)})
    parts = [dataset.images[["image", "subject"]], measured.eyes, dataset.metadata, predictors]
    return pd.concat(parts, axis=1), list(predictors)
