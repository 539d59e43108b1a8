"""`measure`: the table of images alone."""

import logging

import pandas as pd

from covstudy import arguments, store
from covstudy.arguments import (
    Functions,
    Location,
    Names,
    Source,
    local_path,
)
from covstudy.commands.run import _measured_names
from covstudy.imagestats.measurements import describe_skipped, measure_faces, skipped_images
from covstudy.inputs.joins import gather
from covstudy.inputs.shortening import with_short_names
from covstudy.kinds import with_kinds
from covstudy.workers import start

log = logging.getLogger("covstudy")


def measure(
    source: Source,
    out: Location | None = None,
    *,
    images: Location | None = None,
    subject_pattern: str | None = None,
    exclude: Names = None,
    eyes: Source = None,
    aligned: bool = False,
    metadata: Source = None,
    pixels: str = "aligned",
    predictors: Functions = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Return the table of `images.csv` alone, and write it to the file `out` if given.

    The keywords are those of `run`. Joins and unusable images are logged as warnings.
    """
    recipe = arguments.make_recipe(aligned, eyes, pixels, None, predictors)
    arguments.check_output_file(out, inputs=[source, eyes, *arguments.as_list(metadata)])
    with start(jobs, scheduler, quiet) as workers:
        tested = gather(source, images=images, subject_pattern=subject_pattern, exclude=exclude)
        tested.add_eyes(eyes)
        tested.add_metadata(metadata, _measured_names(recipe))
        tested.metadata = with_kinds(tested.metadata, tested.subject, _measured_names(recipe))
        faces = measure_faces(tested.images, recipe, workers)
    if len(skipped := skipped_images(tested.images, faces, tested.name)):
        tested.notes.append(describe_skipped(skipped, most=20))
    for note in tested.notes:
        log.warning(note)
    parts = [tested.images[["image", "subject"]], faces.eyes, tested.metadata, faces.predictors]
    table = with_short_names(pd.concat(parts, axis=1)[faces.usable].reset_index(drop=True))
    if out is not None:
        store.save_table([table], local_path(out))
    return table
