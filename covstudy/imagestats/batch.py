"""Measure a batch of images: the unit of work that threads, processes and clusters share."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from bic import HEAD_SIDE, Frame
from covstudy.core.errors import InputError
from covstudy.imagestats.alignment import CropEyes, align, frame_crop, is_square, left_first
from covstudy.imagestats.decoding import DepthNeeded, read_sfi, stored_size
from covstudy.imagestats.detectors import NO_DETECTION, Detection, Detector
from covstudy.imagestats.detectors.cascades import Cascades
from covstudy.imagestats.engine_frames import block_means, frame_head, normalize
from covstudy.imagestats.opening import (
    Problem,
    Unusable,
    digest_of,
    opened,
    strict_and_quiet,
)
from covstudy.imagestats.predictors import PREDICTORS, Faces, predictor_values
from covstudy.imagestats.regions import HEIGHT, WIDTH
from covstudy.imagestats.summaries import region_histograms, summarize_histograms, summarize_pixels

VERSION = 4  # Part of the cache key: raise it whenever an image would be measured differently.


@dataclass(frozen=True)
class Recipe:
    """How to measure every image of a study."""

    aligned: bool = False  # The images are cropped to the face already.
    pixels: Literal["aligned", "normalized"] = "aligned"  # What the thesis's predictors measure.
    shrink: int | None = None  # The side of the engines' blocks; None if no vector is wanted.
    extra: Mapping[str, Callable[[NDArray], float]] = field(default_factory=dict)
    left_to_user: tuple[str, ...] = ()  # Ours that are not measured, as the user has that name.
    # Only a whole set can tell these two. They stay None if it has no such images.
    depth: int | None = None  # The bits that its 16-bit images use.
    crop_eyes: CropEyes | None = None  # Where its square crops have their eyes, if `aligned`.
    detector: Detector = field(default_factory=Cascades)
    head: bool = False  # An engine wants the frame of the whole head.

    @property
    def pixels_kept(self) -> int:
        """How many pixels of each image the engines get."""
        side = self.shrink
        face = math.ceil(HEIGHT / side) * math.ceil(WIDTH / side) if side else 0
        return face + self.head * HEAD_SIDE**2

    def as_in(self, settings: Mapping[str, Any]) -> "Recipe":
        """Return the recipe that treats new images as a study with these settings did its own."""
        # A study that records neither used all 16 bits, and resized every crop.
        depth, eyes = settings.get("depth", 16), settings.get("crop_eyes", ())
        return replace(self, depth=depth, crop_eyes=None if eyes is None else tuple(eyes))


@dataclass(frozen=True)
class Measurement:
    """What one image gave. With a `problem`, the values are NaN and there is no vector."""

    digest: bytes  # Of the file's bytes; empty if they could not be read.
    eyes: NDArray  # Left x, left y, right x and right y, or NaN. Left is the image's left.
    values: NDArray  # One for each of `PREDICTORS`.
    problem: Problem = Problem.NONE
    reason: str = ""  # The problem in words.
    extra: NDArray | None = None  # One for each of `Recipe.extra`, if there are any.
    vector: NDArray[np.float32] | None = None
    needs_depth: int = 0  # The fewest bits that hold a 16-bit image, if the recipe had no depth.
    detection: Detection = NO_DETECTION
    head: NDArray[np.uint8] | None = None


@dataclass(frozen=True)
class Job:
    """One image to measure."""

    name: str
    source: str | NDArray  # A file's path, or grey or RGB pixels.
    eyes: tuple[float, float, float, float] | None = None  # None: detect them if they are needed.
    known: Measurement | None = None  # From a run with the same recipe and the same `eyes`.


@strict_and_quiet()
def measure_batch(jobs: Sequence[Job], recipe: Recipe) -> list[Measurement]:
    """Measure each image, holding only one at full size at a time.

    Safe to call from several threads. An image's result does not depend on its batch.
    """
    needs_face = recipe.shrink is not None or recipe.head or bool(recipe.extra)
    loaded = [_load(job, recipe, needs_face) for job in jobs]
    results = [measurement for measurement, _ in loaded]
    for dtype in (np.uint8, np.float32):  # Faces that we aligned, then those from .sfi files.
        faces = {n: f for n, (_, f) in enumerate(loaded) if f is not None and f.dtype == dtype}
        if not faces:
            continue
        eyes = np.stack([results[n].eyes for n in faces])
        values, vectors = _measure_faces(np.stack(list(faces.values())), eyes, recipe)
        for n, row, vector in zip(faces, values, vectors, strict=True):
            results[n] = replace(results[n], values=row, vector=vector)
    if recipe.extra:
        for n, (job, (_, face)) in enumerate(zip(jobs, loaded, strict=True)):
            extra = [_users_value(name, recipe, job, face) for name in recipe.extra]
            results[n] = replace(results[n], extra=np.array(extra))
    return results


@strict_and_quiet()
def square_size(job: Job) -> tuple[int, int] | None:
    """Return the size of an image that is square, from its header alone."""
    with suppress(Unusable), opened(job.source) as content:
        size = stored_size(content)
        return size if is_square(size) else None
    return None


def in_frames(photo: NDArray, eyes: NDArray, recipe: Recipe) -> dict[Frame, NDArray]:
    """Return only what the engines see of a photo, given the eyes that measuring it found."""
    crop_eyes, depth, frames = recipe.crop_eyes, recipe.depth, dict[Frame, NDArray]()
    face = frame_crop(photo, crop_eyes, depth) if recipe.aligned else align(photo, eyes, depth)
    if recipe.shrink:
        normalized = normalize(face[None], region_histograms(face[None])["WHOLE"])
        frames["face"] = block_means(normalized, recipe.shrink)[0]
    if recipe.head:
        frames["head"] = frame_head("", photo, face, eyes, crop_eyes, depth)
    return frames


def _load(job: Job, recipe: Recipe, needs_face: bool) -> tuple[Measurement, NDArray | None]:
    """Return a finished measurement and None, or one that lacks its values and the face."""
    digest, problem, reason, needs_depth = b"", Problem.NONE, "", 0
    face: NDArray | None = None
    detection: Detection | None = None
    head = None
    eyes = np.full(4, np.nan) if job.eyes is None or recipe.aligned else left_first(job.eyes)
    try:
        with opened(job.source) as content:
            digest = digest_of(content)
            if job.known and job.known.digest == digest:
                if job.known.problem or not needs_face:
                    return replace(job.known, extra=None, vector=None), None
                eyes, detection = job.known.eyes, job.known.detection
            face = read_sfi(content)
            if face is None and recipe.aligned:
                face = frame_crop(content, recipe.crop_eyes, recipe.depth)
                if recipe.detector.gives_pose:
                    detection = detection or recipe.detector.find(content, recipe.depth)
            elif face is None:
                if np.isnan(eyes).any():
                    detection = recipe.detector.find(content, recipe.depth)
                    eyes = _eyes_of(detection)
                face = align(content, eyes, recipe.depth)
                detection = detection or recipe.detector.find(content, recipe.depth, eyes)
            if recipe.head:
                head = frame_head(job.name, content, face, eyes, recipe.crop_eyes, recipe.depth)
    except Unusable as error:
        problem, reason = error.problem, str(error)
    except DepthNeeded as needed:
        problem, needs_depth = Problem.DEPTH_UNKNOWN, needed.at_least
    values = np.full(len(PREDICTORS), np.nan)
    measurement = Measurement(digest, eyes, values, problem, reason, needs_depth=needs_depth)
    return replace(measurement, detection=detection or NO_DETECTION, head=head), face


def _eyes_of(detection: Detection) -> NDArray:
    if np.isnan(detection.points[:2]).any():
        raise Unusable("no face found", Problem.NO_FACE)
    return left_first(detection.points[:2])


def _measure_faces(
    faces: NDArray, eyes: NDArray, recipe: Recipe
) -> tuple[NDArray, Sequence[NDArray[np.float32] | None]]:
    """Return the predictors and the vectors of faces that are all 8-bit, or all from .sfi files."""
    histograms = region_histograms(faces) if faces.dtype == np.uint8 else {}
    normalized = list(faces)  # An .sfi file is used as it is.
    if histograms and (recipe.shrink or recipe.pixels == "normalized"):
        normalized = normalize(faces, histograms["WHOLE"])
    if histograms and recipe.pixels == "aligned":
        summaries = summarize_histograms(histograms)
    else:
        summaries = summarize_pixels(normalized)
    vectors = list(block_means(normalized, recipe.shrink)) if recipe.shrink else [None] * len(faces)
    return predictor_values(Faces(eyes, faces, summaries, histograms)), vectors


def _users_value(name: str, recipe: Recipe, job: Job, face: NDArray | None) -> float:
    if face is None:
        return np.nan
    remedy = "It must take a 150 x 130 array and return one number, or NaN for none."
    try:
        result = recipe.extra[name](face.copy())
    except Exception as error:
        raise InputError(f"Predictor {name} raised {error!r} on {job.name}. {remedy}") from error
    if not isinstance(result, numbers.Real | np.bool_):
        kind = type(result).__name__
        raise InputError(f"Predictor {name} returned a {kind} on {job.name}. {remedy}")
    return float(result) if math.isfinite(result) else np.nan
