"""`describe`: a metadata table of what each photo shows, labelled by a model."""

import logging
from collections.abc import Mapping

import numpy as np
import pandas as pd

from covstudy.commands.keywords import documented
from covstudy.core import arguments as a
from covstudy.imagestats.describe.portraits import Portraits
from covstudy.imagestats.describe.siglip import MODEL, load_siglip
from covstudy.imagestats.describe.traits import margins, traits_with
from covstudy.imagestats.measurements import measure_images
from covstudy.imagestats.recipes import make_recipe
from covstudy.imagestats.unusable import note_on_eyes, with_skipped
from covstudy.inputs import EYE_COLUMNS, Reading, read_dataset
from covstudy.inputs.shortening import with_short_names
from covstudy.parallel.workers import start
from covstudy.render.samples import samples_page
from covstudy.storage import files, table_files
from covstudy.storage.destinations import check_table_file

log = logging.getLogger("covstudy")


@documented
def describe(
    source: a.ImageSource,
    out: a.Location | None = None,
    *,
    ask: Mapping[str, str] | a.Strings | None = None,
    images: a.Location | None = None,
    subject_pattern: str | None = None,
    exclude: a.Strings | None = None,
    eyes: a.EyeSource | None = None,
    detector: a.Location | None = None,
    aligned: bool = False,
    jobs: int | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Return a table for `metadata`, with a yes or no for each image and trait.

    A page of sample faces goes beside `out`, as .html. This needs the extra `describe`.
    """
    traits = traits_with(ask)
    reading = Reading(images, subject_pattern, exclude, eyes)
    recipe = make_recipe(reading, aligned, detector=detector)
    check_table_file(out, [source, eyes])
    path = None if out is None else a.local_path(out)
    if path:
        files.check_replaceable(path.with_suffix(".html"))
    dataset = read_dataset(source, reading)

    with load_siglip(quiet) as model, start(jobs, None, quiet) as workers:
        measured = measure_images(dataset, recipe, workers, keep_copies=True)
        for note in (
            *with_skipped(dataset, measured, named=20).notes,
            *note_on_eyes(dataset, measured),
        ):
            log.warning(note)
        listing = dataset.images[measured.usable].reset_index(drop=True)
        positions = measured.eyes.loc[measured.usable, EYE_COLUMNS].to_numpy()
        portraits = Portraits(list(listing["file"]), positions, measured.recipe.depth)
        excess = margins(portraits, traits, model, workers) - [t.margin for t in traits.values()]

    names = with_short_names(listing[["image", "subject"]])
    table = names.join(pd.DataFrame(np.where(excess > 0, "yes", "no"), columns=list(traits)))
    if path:
        words = {name: trait.words for name, trait in traits.items()}
        page = samples_page(
            excess, words, list(names["image"]), portraits.cut, table=path.name, model=MODEL
        )
        table_files.save_table([table], path)
        files.replace_file(path.with_suffix(".html"), page.encode(errors="replace"))
        log.warning(f"A model set these flags. Check them by eye in {path.with_suffix('.html')}")
    return table
