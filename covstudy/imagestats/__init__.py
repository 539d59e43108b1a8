"""From an image to its eyes, its predictors and the vector that the engines see.

Worker processes load this package, so it imports neither pandas nor SciPy.
"""

from covstudy.imagestats.measuring import (
    VERSION,
    Job,
    Measurement,
    Recipe,
    measure_batch,
    thumbnail,
)
from covstudy.imagestats.predictors import PREDICTORS, Predictor
from covstudy.imagestats.regions import ELLIPSE, REGIONS, Region

__all__ = [
    "ELLIPSE",
    "PREDICTORS",
    "REGIONS",
    "VERSION",
    "Job",
    "Measurement",
    "Predictor",
    "Recipe",
    "Region",
    "measure_batch",
    "thumbnail",
]
