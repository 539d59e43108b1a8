"""The tables of images and people to look at."""

from collections.abc import Callable

import pandas as pd

from covstudy.analysis.cases.hardest import (
    HARDEST_IMAGES,
    HARDEST_PAIRS,
    HARDEST_SUBJECTS,
    PerImage,
    hardest_images,
    hardest_pairs,
    hardest_subjects,
)
from covstudy.analysis.cases.look_alikes import (
    ATTRACTING_IMAGES,
    LOOK_ALIKES,
    attracting_images,
    look_alikes,
)
from covstudy.analysis.cases.suspects import SUSPECTS, suspect_labels
from covstudy.analysis.screening.observations import Observations
from covstudy.core.arrays import Tables
from covstudy.core.tables import ResultTable
from covstudy.evidence.decisions import Decided

TABLES = [HARDEST_IMAGES, HARDEST_SUBJECTS, HARDEST_PAIRS, SUSPECTS, LOOK_ALIKES, ATTRACTING_IMAGES]


def case_tables(decided: Decided, observations: Observations) -> Tables:
    pairs, images, once = observations.pairs, observations.covariates, decided.is_distinct
    subject_of = images.set_index("image")["subject"]
    summed = {name: PerImage.of(pairs, name, subject_of, once) for name in decided.decisions}
    makers: dict[ResultTable, Callable[[str], pd.DataFrame]] = {
        HARDEST_IMAGES: lambda name: hardest_images(summed[name]),
        HARDEST_SUBJECTS: lambda name: hardest_subjects(summed[name]),
        HARDEST_PAIRS: lambda name: hardest_pairs(pairs, name),
        SUSPECTS: lambda name: suspect_labels(pairs, name, subject_of),
    }
    tables = {
        table.name: table.per("matcher", {name: make(name) for name in decided.decisions})
        for table, make in makers.items()
    }
    if decided.evidence and (at_thresholds := decided.at_thresholds):
        subject = decided.evidence.subject
        for table, find in ((LOOK_ALIKES, look_alikes), (ATTRACTING_IMAGES, attracting_images)):
            found = {name: find(halves, subject, images) for name, halves in at_thresholds.items()}
            tables[table.name] = table.per("matcher", found)
    return tables
