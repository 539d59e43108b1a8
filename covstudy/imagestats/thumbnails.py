"""The faces that a report shows."""

import base64

import pandas as pd

from covstudy.imagestats.batch import thumbnail
from covstudy.imagestats.measurements import Measurements, jobs_for
from covstudy.inputs import Dataset


def thumbnails(dataset: Dataset, measured: Measurements, names: pd.Series) -> dict[str, str]:
    """Return base64 JPEGs under these names, whose index holds their rows in the dataset."""
    names = names[measured.has_face[names.index]]
    jobs = jobs_for(dataset.images.assign(**measured.eyes).loc[names.index])
    jpegs = (thumbnail(job, measured.recipe) for job in jobs)
    return {name: base64.b64encode(jpeg).decode() for name, jpeg in zip(names, jpegs, strict=True)}
