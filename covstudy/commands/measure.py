"""`measure`: the table of images alone."""

import logging

import pandas as pd

from covstudy.commands.keywords import documented
from covstudy.core import arguments as a
from covstudy.imagestats.measurements import images_table, measure_images
from covstudy.imagestats.recipes import BUILT_IN, make_recipe, measured_names
from covstudy.imagestats.unusable import note_on_eyes, with_skipped
from covstudy.inputs import Reading, read_dataset, with_metadata
from covstudy.inputs.shortening import with_short_names
from covstudy.parallel.workers import start
from covstudy.storage import table_files
from covstudy.storage.destinations import check_table_file

log = logging.getLogger("covstudy")


@documented
def measure(
    source: a.ImageSource,
    out: a.Location | None = None,
    *,
    images: a.Location | None = None,
    subject_pattern: str | None = None,
    exclude: a.Strings | None = None,
    eyes: a.EyeSource | None = None,
    detector: a.Location | None = None,
    aligned: bool = False,
    metadata: a.TableSources | None = None,
    pixels: str = "aligned",
    predictors: a.PredictorFunctions | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Return the table of `images.csv` alone. Unmatched names and unusable images are logged."""
    reading = Reading(images, subject_pattern, exclude, eyes)
    recipe = make_recipe(reading, aligned, pixels, None, predictors, detector=detector)
    check_table_file(out, [source, eyes, metadata])
    with start(jobs, scheduler, quiet) as workers:
        dataset = read_dataset(source, reading)
        dataset = with_metadata(dataset, metadata, BUILT_IN, measured_names(dataset, recipe))
        measured = measure_images(dataset, recipe, workers)
    for note in (
        *with_skipped(dataset, measured, named=20).notes,
        *note_on_eyes(dataset, measured),
    ):
        log.warning(note)
    table, _ = images_table(dataset.take(measured.usable), measured.take(measured.usable))
    table = with_short_names(table)
    if out is not None:
        table_files.save_table([table], a.local_path(out))
    return table
