"""Describe new images as a study described its own, so that its model can be applied to them."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from covstudy import inputs
from covstudy.core import arguments as a
from covstudy.core.arrays import Flags, Indices
from covstudy.core.errors import InputError, some
from covstudy.core.kinds import find_column
from covstudy.imagestats import Recipe
from covstudy.imagestats.detectors.cascades import Cascades
from covstudy.imagestats.measurements import measure_images
from covstudy.imagestats.predictors import DETECTION_SCORE, LANDMARK_PREDICTORS
from covstudy.imagestats.recipes import BUILT_IN, POSE, make_recipe, measured_names
from covstudy.imagestats.unusable import with_skipped
from covstudy.inputs import (
    EYE_COLUMNS,
    LANDMARK_COLUMNS,
    Dataset,
    Reading,
    with_eyes,
    with_metadata,
)
from covstudy.inputs.columns import as_kind_of
from covstudy.inputs.members import IMAGE_COUNT
from covstudy.inputs.shortening import known_names
from covstudy.parallel.workers import Workers
from covstudy.study import Study

log = logging.getLogger("covstudy")


class Given(NamedTuple):
    """What the user says about the new images, as `predict` takes it."""

    eyes: a.EyeSource | None
    detector: a.Location | None
    metadata: a.TableSources | None
    predictors: a.PredictorFunctions | None


def as_studied(studied: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Return the new table's values under the study's names for its columns and levels."""
    columns = {}
    for name, column in studied.items():
        values = new[find_column(new, str(name), "The model needs the column")]
        columns[name] = as_kind_of(column, values)
    return pd.DataFrame(columns, new.index)


def describe_images(
    new: Dataset,
    study: Study,
    studied: pd.DataFrame,
    given: Given,
    workers: Workers,
) -> tuple[pd.DataFrame, Flags]:
    """Return the images' values in the columns of `studied`, and whether each has any.

    What is measured now comes first, then new metadata, then the study's values for its own images.
    """
    _refuse_our_namesakes(new, study, studied, given)
    new, recipe = _joined(new, study, given)
    has_file = new.has_file
    known = known_names(new.images["image"], study.images["image"])
    names = pd.Index([known.get(name, name) for name in new.images["image"]])
    rows = np.where(has_file, -1, pd.Index(study.images["image"]).get_indexer(names))
    measured, usable = pd.DataFrame(index=new.images.index), np.ones(len(rows), bool)
    if recipe:
        needs_study = not set(studied) <= set(measured_names(new, recipe))
        if has_file.any() and (study.about["counts"]["eyes_given"] or needs_study):
            rows = np.where(has_file, _rows_in_study(new, study, recipe, workers), rows)
        new, measured, readable = _measure(new, study, rows, recipe, workers)
        usable = readable | ~has_file
        if "templates" in study.about["counts"]:  # A new photo is a template of one image.
            measured = measured.assign(**{IMAGE_COUNT: np.where(has_file, 1, np.nan)})
        measured = measured[measured.columns.intersection(study.about["measured"])]

    covariates = studied.reset_index(drop=True).reindex(rows).reset_index(drop=True)
    supplied = {name.casefold() for name in new.metadata.columns}
    unmeasured = [name for name in studied.columns if name not in measured]
    pose = set(POSE) - set(study.about.get("namesakes", ()))
    renewed = [
        name for name in studied if name in (*unmeasured, *pose) and name.casefold() in supplied
    ]
    for name, column in as_studied(studied[renewed], new.metadata).items():
        values = column.astype(object) if column.dtype == "category" else column
        covariates[name] = values.where(values.notna(), covariates[name].to_numpy())
    for name in measured.columns.intersection(studied.columns):
        is_new = measured[name].notna() | (has_file & (name not in pose))
        covariates[name] = measured[name].where(is_new, covariates[name])

    lacking = [name for name in unmeasured if name not in renewed]
    is_described = has_file | new.images["left_x"].notna() | covariates.notna().any(axis=1)
    is_unstudied = usable & (rows < 0) & is_described.to_numpy()
    if lacking and is_unstudied.any():
        message = _ask_for(lacking, new.images["image"][is_unstudied].iloc[0], study)
        if has_file.any():
            raise InputError(message)
        new = new.noting(f"{message} Until then, that counts as missing.")
    lacks_pose = is_unstudied & covariates.filter(pose - set(lacking)).isna().any(axis=1)
    if lacks_pose.any():
        new = new.noting(
            f"The model uses pose, which counts as missing for {lacks_pose.sum():,} new images "
            f"without five landmarks, such as {new.images['image'][lacks_pose].iloc[0]}."
        )
    usable &= covariates.notna().any(axis=1).to_numpy()
    if not usable.any():
        raise InputError(
            f"The study has no values for any image of {new.name}, such as "
            f"{new.images['image'][0]}. The model needs {some(studied, quoted=False)}. "
            f"{_remedy(list(studied), study)}"
        )
    for note in new.notes:
        log.warning(note)
    return covariates, usable


def _refuse_our_namesakes(new: Dataset, study: Study, studied: pd.DataFrame, given: Given) -> None:
    """A table of today's `measure` has our predictors under names that an old model's user had."""
    if not (own := [name for name in study.about.get("namesakes", ()) if name in studied]):
        return
    sources = map(a.expand_path, a.as_list(given.metadata))
    for table in (new.metadata, *(inputs.read_metadata(s, new)[0] for s in sources)):
        columns = list(table)
        if POSE[0] in columns and columns[columns.index(POSE[0]) :][: len(POSE)] == POSE:
            raise InputError(
                f"The model needs your own {some(own, quoted=False)}, but a table from `covstudy "
                "measure` has ours under that name. Delete those columns there, and give yours in "
                "another table with --metadata."
            )


def _joined(new: Dataset, study: Study, given: Given) -> tuple[Dataset, Recipe | None]:
    """Join the eyes and the metadata, and return the study's recipe if it measured anything."""
    new, used, recipe = with_eyes(new, given.eyes), study.about["settings"], None
    if study.about["measured"]:
        detector = (given.detector or used.get("detector")) if new.has_file.any() else None
        how = Reading(eyes=given.eyes), used["aligned"], used["pixels"], None, given.predictors
        namesakes = study.about.get("namesakes", ())
        recipe = make_recipe(*how, detector=detector, left_to_user=namesakes).as_in(used)
    ours = measured_names(new, recipe) if recipe else []
    measured = [name for name in ours if name in study.about["measured"]]
    return with_metadata(new, given.metadata, BUILT_IN, measured, decide_kinds=False), recipe


def _ask_for(columns: list[str], image: str, study: Study) -> str:
    return (
        f"The model needs {some(columns, quoted=False)} for images that were not studied, such as "
        f"{image}. {_remedy(columns, study)}"
    )


def _remedy(columns: list[str], study: Study) -> str:
    remedy = f"Give {'that column' if len(columns) == 1 else 'those columns'} with --metadata"
    measured = set(columns) & set(study.about["measured"])
    from_landmarks = measured & {predictor.name for predictor in LANDMARK_PREDICTORS}
    from_landmarks -= set(study.about.get("namesakes", ()))
    if from_landmarks - {DETECTION_SCORE.name}:
        remedy += ", or five landmarks with --eyes"
    if from_landmarks and set(BUILT_IN) <= set(study.about["measured"]):
        remedy += ", or use --detector yunet"
    if measured - from_landmarks - set(BUILT_IN):
        remedy += ", or your own functions with `predictors=` from Python"
    return f"{remedy}."


def _measure(
    new: Dataset, study: Study, rows: Indices, recipe: Recipe, workers: Workers
) -> tuple[Dataset, pd.DataFrame, Flags]:
    """Return the dataset with more notes, its predictors, and which images are usable."""
    eyes_given = study.about["counts"]["eyes_given"]
    if eyes_given:
        own = (rows >= 0) & new.has_file & new.images["left_x"].isna().to_numpy()
        ours = study.images.drop(columns=study.about["metadata"]).reindex(columns=LANDMARK_COLUMNS)
        images = new.images.copy()
        images.loc[own, LANDMARK_COLUMNS] = ours.to_numpy(float)[rows[own]]
        new = replace(new, images=images)
    faces = measure_images(new, recipe, workers, keep_copies=True)
    detected = new.images["left_x"].isna() & faces.eyes["left_x"].notna()
    if eyes_given and detected.any():
        new = new.noting(
            f"The study's eyes were given, but those of {detected.sum():,} new images had to "
            "be detected. The model fits better if you give them the same way, with --eyes."
        )
    used = study.about["settings"].get("detector", Cascades.name)
    if not eyes_given and detected.any() and recipe.detector.name != used:
        new = new.noting(f"The model fits better with the study's own --detector, {used}.")
    return with_skipped(new, faces, any_share=True), faces.predictors, faces.usable


def _rows_in_study(new: Dataset, study: Study, recipe: Recipe, workers: Workers) -> Indices:
    """Return the row of each file that is one of the study's own images, and -1 for the others."""
    try:
        rows, _ = inputs.match_names(new.images["image"], study.images["image"], new.name)
    except InputError:  # None has the name of one of them.
        return np.full(len(new.images), -1)
    namesakes = np.flatnonzero(rows >= 0)
    studied = study.images.iloc[rows[namesakes]]
    trial = new.take(rows >= 0)
    trial = replace(
        trial, images=trial.images.assign(**studied[EYE_COLUMNS].reset_index(drop=True))
    )
    # A name proves nothing, so an image is the study's only if it measures the same.
    measured = measure_images(
        trial, replace(recipe, extra={}), workers, keep_copies=True
    ).predictors
    shared = measured.columns.intersection(BUILT_IN)
    same = np.isclose(measured[shared], studied[shared], equal_nan=True).all(axis=1)
    rows[namesakes[~same]] = -1
    return rows
