"""Readers of everything that users bring. None of them decodes an image.

Each format has one small reader, and each ends in a `Dataset`, `Embeddings`, `Scores` or a frame
of covariates. All tables go through `read_table`, and all joins through `names`.
"""

from covstudy.inputs.dataset import Dataset
from covstudy.inputs.embeddings import Embeddings, read_embeddings
from covstudy.inputs.joins import (
    Lists,
    read_dataset,
    read_training_set,
    with_eyes,
)
from covstudy.inputs.landmarks.reader import (
    EYE_COLUMNS,
    LANDMARK_COLUMNS,
    NOSE_AND_MOUTH_COLUMNS,
    read_eyes,
)
from covstudy.inputs.metadata import read_metadata, with_metadata
from covstudy.inputs.names import match_names, shareable
from covstudy.inputs.outcomes import PairsToPredict, read_covariates, read_outcomes, read_pairs
from covstudy.inputs.scores.comparisons import Scores
from covstudy.inputs.scores.reader import read_scores
from covstudy.inputs.sources import Reading, read_image_list, read_source

__all__ = [
    "EYE_COLUMNS",
    "LANDMARK_COLUMNS",
    "NOSE_AND_MOUTH_COLUMNS",
    "Dataset",
    "Embeddings",
    "Lists",
    "PairsToPredict",
    "Reading",
    "Scores",
    "match_names",
    "read_covariates",
    "read_dataset",
    "read_embeddings",
    "read_eyes",
    "read_image_list",
    "read_metadata",
    "read_outcomes",
    "read_pairs",
    "read_scores",
    "read_source",
    "read_training_set",
    "shareable",
    "with_eyes",
    "with_metadata",
]
