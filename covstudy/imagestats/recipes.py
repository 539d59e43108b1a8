"""Turn a command's options into the recipe by which its images are measured."""

from covstudy.arguments import PredictorFunctions, at_least
from covstudy.errors import InputError
from covstudy.imagestats.batch import Recipe
from covstudy.imagestats.predictors import PREDICTORS
from covstudy.inputs import EYE_COLUMNS, Reading
from covstudy.kinds import UNMEASURED

BUILT_IN = [predictor.name for predictor in PREDICTORS]
DEFAULT_SHRINK, MAX_SHRINK = 5, 30


def make_recipe(
    reading: Reading,
    aligned: bool,
    pixels: str = "aligned",
    shrink: int | None = None,
    predictors: PredictorFunctions | None = None,
) -> Recipe:
    """Check the options. `shrink` is None unless an engine needs the faces' pixels."""
    if aligned and reading.eyes is not None:
        raise InputError("--aligned says that the faces need no eye positions. Leave out --eyes.")
    if pixels not in ("aligned", "normalized"):
        raise InputError(f"--pixels is {pixels}. Give aligned or normalized.")
    if shrink is not None and at_least(1, "--shrink", shrink) > MAX_SHRINK:
        raise InputError(f"--shrink is {shrink}. Give a number from 1 to {MAX_SHRINK}.")
    for name in {"image", "subject", *EYE_COLUMNS, UNMEASURED, *BUILT_IN} & set(predictors or ()):
        raise InputError(f"{name} is already a column of images.csv. Rename your predictor.")
    return Recipe(aligned, pixels, shrink, dict(predictors or {}))  # type: ignore[arg-type]


def shrink_for(shrink: int, has_engines: bool) -> int | None:
    if shrink != DEFAULT_SHRINK and not has_engines:
        raise InputError("--shrink serves the built-in engines. Name one with --matcher.")
    return shrink if has_engines else None


def measured_names(recipe: Recipe) -> list[str]:
    """Return the columns that measuring images may add to `images.csv`."""
    return [*BUILT_IN, *recipe.extra, UNMEASURED]
