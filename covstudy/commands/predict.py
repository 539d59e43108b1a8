"""`predict`: apply a diagnosed study's models to new pairs, or to new rows of a table."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from covstudy import arguments, inputs, store
from covstudy.analysis import logistic
from covstudy.analysis.covariates import column_of, find_column, predictor_named
from covstudy.arguments import Functions, Location, Source, at_home, local_path
from covstudy.arrays import Flags, Indices
from covstudy.commands.diagnose import MODEL_FORMAT
from covstudy.errors import InputError
from covstudy.imagestats import PREDICTORS, Recipe
from covstudy.imagestats.measurements import describe_skipped, measure_faces, skipped_images
from covstudy.inputs import EYE_COLUMNS
from covstudy.inputs.columns import in_kind_of, with_distinct_names
from covstudy.inputs.joins import ImageSet
from covstudy.inputs.shortening import known_names, with_short_names
from covstudy.study import WITH_PREDICTORS, Study, as_study
from covstudy.workers import Workers, start

log = logging.getLogger("covstudy")

BUILT_IN = [predictor.name for predictor in PREDICTORS]


def predict(
    study: Study | Location,
    pairs: Source,
    out: Location | None = None,
    *,
    images: Location | None = None,
    eyes: Source = None,
    metadata: Source = None,
    predictors: Functions = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Return each new pair's probability of failure, by the models of a diagnosed study.

    `pairs` has the columns `probe` and `target`: image paths, relative to it or to `images`. They
    are measured as the study's were, with the eyes in `eyes`, else the study's for its own images,
    else detected ones. A name that is no file but is in the study takes the study's
    values. For a study of a plain table, `pairs` has that table's columns instead.

    A model may also need the study's per-image `metadata` and your own `predictors`, as `run` took
    them. A column of `metadata` can stand for a predictor, and the study's own images need neither.

    The result has a column `QUESTION.probability` per model: of failure or, for two matchers, of
    the second being right when they disagree. It is missing where an image is unusable.
    """
    study = as_study(study, *WITH_PREDICTORS)
    arguments.check_output_file(out, inputs=[pairs, eyes, *arguments.as_list(metadata)])
    models, views = _models_of(study), study.about["views"]
    needed = {name for model in models.values() for name in logistic.needed_predictors(model)}
    studied = study.covariates[sorted({column_of(name, views) for name in needed})]
    if study.is_table:
        table = inputs.read_covariates(
            at_home(pairs), numeric=studied.select_dtypes(exclude="category").columns
        )
        covariates = _like(studied, with_distinct_names(table, ["subject", "screened"])[0])
        probe = target = np.arange(len(table))
        usable = np.ones(len(table), bool)
    else:
        listed = inputs.read_pairs(at_home(pairs))
        table = listed.table[["probe", "target"]]
        rows, names = pd.factorize(pd.concat([table["probe"], table["target"]]))
        probe, target = np.split(rows, 2)
        if study.about["pair_views"] == ["probe"]:  # The targets are enrolled models.
            target, names = probe, names[: probe.max() + 1]
        new = _find_images(listed, names, local_path(images or listed.folder), study)
        new.add_eyes(eyes)
        new.add_metadata(metadata, BUILT_IN)
        with start(jobs, scheduler, quiet) as workers:
            covariates, usable = _describe_images(new, study, studied, eyes, predictors, workers)

    columns = {name: predictor_named(name, covariates, views) for name in needed}
    for question, model in models.items():
        probability = logistic.predict(model, columns, probe, target)
        probability[~(usable[probe] & usable[target])] = np.nan
        table = table.assign(**{f"{question}.probability": probability})
    table = with_short_names(table, () if study.is_table else study.images["image"])
    if out is not None:
        store.save_table([table], local_path(out))
    return table


def _models_of(study: Study) -> Mapping[str, logistic.Model]:
    where = study.folder or "This study"
    if "model" not in study.documents:
        raise InputError(f"{where} has no model yet. Fit one with `covstudy diagnose` first.")
    stored = study.documents["model"]
    if stored["format"] != MODEL_FORMAT:
        raise InputError(f"{where} has a model of format {stored['format']}. Upgrade covstudy.")
    if not stored["models"]:
        reason = study.tables["model"]["note"].iloc[0]
        raise InputError(f"{where} has no model: {reason}. Study more subjects, or use --weakest.")
    judged = study.tables["model"]
    for question in judged.loc[judged["auc_low"] <= 0.5, "question"]:
        log.warning(f"The model of {question} found nothing, so its probabilities mean little.")
    return stored["models"]


def _like(studied: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Return the new table's values under the study's names for its columns and levels."""
    columns = {}
    for name, column in studied.items():
        values = new[find_column(new, str(name), "The model needs the column")]
        columns[name] = in_kind_of(column, values)
    return pd.DataFrame(columns, new.index)


def _find_images(listed: inputs.Pairs, names: pd.Index, folder: Path, study: Study) -> ImageSet:
    subject_of = dict(zip(study.images["image"], study.images["subject"], strict=True))
    subject_of |= {path: subject_of[name] for path, name in known_names(names, subject_of).items()}
    measured = study.about["measured"]
    paths = [(folder / name.replace("\\", "/")).absolute() for name in names]
    files = [
        str(path) if measured and (name not in subject_of or path.is_file()) else None
        for name, path in zip(names, paths, strict=True)
    ]
    if "subject" in listed.table:
        for probe, target, subject in listed.table.dropna().to_numpy():
            subject_of[probe] = subject_of[target] = subject
    images = pd.DataFrame({"image": names, "subject": [subject_of.get(n, n) for n in names]})
    images["file"], images[EYE_COLUMNS] = pd.Series(files, dtype=object), np.nan
    new = ImageSet(listed.name, images, pd.DataFrame(index=images.index))
    if measured and None in files:
        new.notes.append(
            f"{files.count(None):,} of the {len(files):,} names are no files below {folder}, so "
            "they take the values of the study's images of those names."
        )
    return new


def _describe_images(
    new: ImageSet,
    study: Study,
    studied: pd.DataFrame,
    eyes: Source,
    predictors: Functions,
    workers: Workers,
) -> tuple[pd.DataFrame, Flags]:
    """Return the images' values in the columns of `studied`, and whether each has any.

    What is measured now comes first, then new metadata, then the study's values for its own images.
    """
    has_file = new.images["file"].notna().to_numpy()
    known = known_names(new.images["image"], study.images["image"])
    names = pd.Index([known.get(name, name) for name in new.images["image"]])
    rows = np.where(has_file, -1, pd.Index(study.images["image"]).get_indexer(names))
    measured, usable = pd.DataFrame(index=new.images.index), np.ones(len(rows), bool)
    if study.about["measured"]:
        used = study.about["settings"]
        recipe = arguments.make_recipe(
            used["aligned"], eyes, used["pixels"], None, predictors
        ).as_in(used)
        if study.about["counts"]["eyes_given"] or not set(studied) <= {*BUILT_IN, *recipe.extra}:
            rows = np.where(has_file, _rows_in_study(new, study, recipe, workers), rows)
        measured, readable = _measure(new, study, rows, recipe, workers)
        usable = readable | ~has_file

    covariates = studied.reset_index(drop=True).reindex(rows).reset_index(drop=True)
    given = {name.casefold() for name in new.metadata.columns}
    unmeasured = [name for name in studied.columns if name not in measured]
    renewed = [name for name in unmeasured if name.casefold() in given]
    for name, column in _like(studied[renewed], new.metadata).items():
        values = column.astype(object) if column.dtype == "category" else column
        covariates[name] = values.where(values.notna(), covariates[name].to_numpy())
    for name in measured.columns.intersection(studied.columns):
        covariates[name] = measured[name].where(has_file, covariates[name])

    lacking = [name for name in unmeasured if name not in renewed]
    strangers = usable & (rows < 0) & (has_file | covariates.notna().any(axis=1).to_numpy())
    if lacking and strangers.any():
        message = _ask_for(lacking, new.images["image"][strangers].iloc[0], study)
        if has_file.any():
            raise InputError(message)
        new.notes.append(f"{message} Until then, that counts as missing.")
    usable &= covariates.notna().any(axis=1).to_numpy()
    if not usable.any():
        raise InputError(
            f"The study has no values for any image of {new.name}, such as "
            f"{new.images['image'][0]}. Give its metadata with --metadata."
        )
    for note in new.notes:
        log.warning(note)
    return covariates, usable


def _ask_for(columns: list[str], image: str, study: Study) -> str:
    shown = ", ".join(columns[:8]) + (", …" if len(columns) > 8 else "")
    remedy = f"Give {'that column' if len(columns) == 1 else 'those columns'} with --metadata"
    if set(columns) & set(study.about["measured"]):
        remedy += ", or your own functions with `predictors=` from Python"
    return f"The model needs {shown} for images that were not studied, such as {image}. {remedy}."


def _measure(
    new: ImageSet, study: Study, rows: Indices, recipe: Recipe, workers: Workers
) -> tuple[pd.DataFrame, Flags]:
    """Return the images' predictors, and which are usable. `rows` finds them in the study."""
    eyes_given = study.about["counts"]["eyes_given"]
    if eyes_given:
        own = (rows >= 0) & new.images["left_x"].isna().to_numpy()
        new.images.loc[own, EYE_COLUMNS] = study.images[EYE_COLUMNS].to_numpy(float)[rows[own]]
    faces = measure_faces(new.images, recipe, workers, keep_copies=True)
    detected = new.images["left_x"].isna() & faces.eyes["left_x"].notna()
    if eyes_given and detected.any():
        new.notes.append(
            f"The study's eyes were given, but those of {detected.sum():,} new images had to "
            "be detected. The model fits better if you give them the same way, with --eyes."
        )
    if len(skipped := skipped_images(new.images, faces, new.name, any_share=True)):
        new.notes.append(describe_skipped(skipped))
    return faces.predictors, faces.usable


def _rows_in_study(new: ImageSet, study: Study, recipe: Recipe, workers: Workers) -> Indices:
    """Return the row of each file that is one of the study's own images, and -1 for the others."""
    try:
        rows, _ = inputs.match_names(new.images["image"], study.images["image"], new.name)
    except InputError:  # None has the name of one of them.
        return np.full(len(new.images), -1)
    namesakes = np.flatnonzero(rows >= 0)
    studied = study.images.iloc[rows[namesakes]]
    trial = new.images.iloc[namesakes].copy()
    trial[EYE_COLUMNS] = studied[EYE_COLUMNS].to_numpy(float)
    # A name proves nothing, so an image is the study's only if it measures the same.
    measured = measure_faces(trial, replace(recipe, extra={}), workers, keep_copies=True).predictors
    shared = measured.columns.intersection(study.about["measured"])
    same = np.isclose(measured[shared], studied[shared], equal_nan=True).all(axis=1)
    rows[namesakes[~same]] = -1
    return rows
