"""Tell of the images that were not measured as asked, or stop if too many are unusable."""

from dataclasses import replace

import numpy as np
import pandas as pd

from covstudy.core.errors import InputError, some
from covstudy.imagestats.measurements import Measurements
from covstudy.imagestats.opening import Problem
from covstudy.inputs import Dataset, shareable
from covstudy.inputs.dataset import SKIPPED
from covstudy.inputs.names import counted, is_image, stem

MAX_UNUSABLE_SHARE = 0.2
REMEDIES = {
    Problem.MISSING: "Check the paths, or name the images' folder with --images. "
    "To study your scores without the images, leave out SOURCE.",
    Problem.FORBIDDEN: "Get the right to read them, or leave them out with --exclude.",
    Problem.DAMAGED: "Mend the files, or leave them out with --exclude.",
    Problem.FORMAT: "Save them as PNG or JPEG, or leave them out with --exclude.",
    Problem.TOO_LARGE: "Make them smaller, or leave them out with --exclude.",
    Problem.NO_FACE: "Give eye positions with --eyes, or --aligned if the faces are already "
    "cropped. For turned heads, --detector yunet finds more than the default.",
    Problem.EYES: "Give eye positions in pixels of the original images, or leave them out to "
    "detect them.",
    Problem.COPY: "Remove the copies, or leave them out with --exclude.",
    Problem.NEEDS_HEIC: 'To read HEIC, run pip install -e ".[heic]" in a clone of covstudy.',
}


def with_skipped(
    dataset: Dataset,
    measured: Measurements,
    more: str = "",
    *,
    named: int = 3,
    any_share: bool = False,
) -> Dataset:
    """Return the dataset with its table of unusable images, and a note that names the first few."""
    names, unusable = dataset.images["image"], ~measured.usable
    skipped = pd.DataFrame({"image": names, "reason": measured.reason})[unusable]
    n_files, n_elsewhere = (
        dataset.has_file.sum(),
        _count_measured_elsewhere(names[unusable], names[measured.has_face]),
    )
    too_many = len(skipped) - n_elsewhere > MAX_UNUSABLE_SHARE * (n_files - n_elsewhere)
    if too_many and (not any_share or unusable.all()):
        commonest = Problem(int(np.bincount(measured.problem[unusable]).argmax()))
        image, reason = skipped[measured.problem[unusable] == commonest].iloc[0]
        raise InputError(
            f"{len(skipped):,} of the {n_files:,} {dataset.unit}s of {dataset.name} are unusable, "
            f"which is more than {MAX_UNUSABLE_SHARE:.0%}. For example {image}: {reason}. "
            f"{REMEDIES[commonest]}"
        )
    kinds = [Problem(problem).name.lower() for problem in measured.problem[unusable]]
    dataset = replace(dataset, skipped=SKIPPED.of(skipped, problem=kinds))
    if skipped.empty:
        return dataset
    examples = [f"{shareable(image, 2)} ({reason})" for image, reason in skipped.to_numpy()]
    count = f"1 {dataset.unit} is" if len(skipped) == 1 else f"{len(skipped):,} {dataset.unit}s are"
    if (measured.problem == Problem.NEEDS_HEIC).any():
        more = f"{more} {REMEDIES[Problem.NEEDS_HEIC]}".strip()
    return dataset.noting(
        f"{count} unusable: {some(examples, named, quoted=False)}. {more}".strip()
    )


def note_on_eyes(dataset: Dataset, measured: Measurements) -> list[str]:
    """Note the usable images that have no eyes given, if others have."""
    is_given = dataset.images["left_x"].notna().to_numpy()
    is_lacking = ~is_given & measured.usable & ~dataset.marked("imageless", False)
    if measured.recipe.aligned or not is_given.any() or not is_lacking.any():
        return []
    fate = "They were detected." if dataset.has_file.any() else "What needs them is missing there."
    lacking = counted(dataset.images["image"][is_lacking], dataset.unit)
    return [f"No eyes are given for {lacking}. {fate}"]


def _count_measured_elsewhere(skipped: pd.Series, measured: pd.Series) -> int:
    """Count the skipped photos that were measured in another format, as RAW beside JPEG is."""
    stems = {stem(name) for name in measured} if len(skipped) else set()
    return sum(is_image(name) and name.rpartition(".")[0] in stems for name in skipped)
