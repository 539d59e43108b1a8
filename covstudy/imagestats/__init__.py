"""From an image to its eyes, its predictors and the vector that the engines see.

Worker processes load this package, so it imports neither pandas nor SciPy. The modules that
work on a whole dataset do, and are imported by their own names.
"""

from covstudy.imagestats.batch import (
    VERSION,
    Job,
    Measurement,
    Recipe,
    measure_batch,
    square_size,
    thumbnail,
)
from covstudy.imagestats.crops import CropEyes, usual_eyes
from covstudy.imagestats.pillow_settings import strict_and_quiet
from covstudy.imagestats.predictors import ALL_PREDICTORS, PREDICTORS, Predictor
from covstudy.imagestats.regions import ELLIPSE, REGIONS, Region

__all__ = [
    "ALL_PREDICTORS",
    "ELLIPSE",
    "PREDICTORS",
    "REGIONS",
    "VERSION",
    "CropEyes",
    "Job",
    "Measurement",
    "Predictor",
    "Recipe",
    "Region",
    "measure_batch",
    "square_size",
    "strict_and_quiet",
    "thumbnail",
    "usual_eyes",
]
