"""`diagnose` and `predict`: a failure model for a study, and its use on new pairs."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from covstudy import folders, inputs, store
from covstudy.analysis import diagnosis, logistic
from covstudy.analysis.covariates import find_column, predictor_named
from covstudy.errors import InputError
from covstudy.imagestats import PREDICTORS
from covstudy.study import settings
from covstudy.study.examining import stack
from covstudy.study.faces import EYES, describe_skipped, measure_faces, skipped_images
from covstudy.study.gathering import ImageSet
from covstudy.study.result import WITH_PREDICTORS, Study, as_study, saved
from covstudy.study.settings import Location, Names, Source
from covstudy.workers import Workers, start

log = logging.getLogger("covstudy")

MODEL_FORMAT = 1
BUILT_IN = {predictor.name for predictor in PREDICTORS}


def diagnose(
    study: Study | Location,
    *,
    adjust: Names = None,
    seed: int = 0,
    jobs: int | None = None,
    quiet: bool = False,
) -> Study:
    """Add odds ratios, a failure model and what follows from it to a study and its folder.

    `adjust` names further columns that the odds ratios are adjusted for.
    """
    study, seed = as_study(study, *WITH_PREDICTORS), settings.at_least(0, "--seed", seed)
    columns = study.covariates[list(study.about["views"])]
    adjusted = [find_column(columns, name, "--adjust names") for name in settings.as_list(adjust)]
    adjusted = list(dict.fromkeys(adjusted))
    findings = {
        question: list(zip(table["predictor"], table["view"], strict=True))
        for question, table in study.tables["findings"].groupby("question")
    }
    # A model of the built-in measurements alone can be applied to any new image.
    keys = study.features.keys
    measured = BUILT_IN.intersection(study.about.get("measured", ()))
    with start(jobs, quiet=quiet) as workers:
        tables, models = diagnosis.diagnose(
            study.features,
            study.pairs,
            study.questions,
            [key for key in keys if key[0] in measured] if measured else keys,
            findings,
            columns[adjusted],
            study.levels,
            images_are_rows=study.is_table,
            seed=seed,
            map=workers.map("Fitting models"),
        )
    study.tables |= {name: stack([table]) for name, table in tables.items()}
    study.documents["model"] = store.plain({"format": MODEL_FORMAT, "models": models})
    study.about["diagnosis"] = {"adjust": adjusted, "seed": seed}
    return saved(study, study.folder)


def predict(
    study: Study | Location,
    pairs: Source,
    out: Location | None = None,
    *,
    images: Location | None = None,
    eyes: Source = None,
    metadata: Source = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Return each new pair's probability of failure, by the models of a diagnosed study.

    `pairs` has the columns `probe` and `target`: image paths, relative to it or to `images`. They
    are measured as the study's were. A name that is no file but is in the study takes the study's
    values. For a study of a plain table, `pairs` has that table's columns instead.

    The result has a column `QUESTION.probability` per model: of failure or, for two matchers, of
    the second being right when they disagree. It is missing where an image is unusable.
    """
    study = as_study(study, *WITH_PREDICTORS)
    settings.check_output_file(out, inputs=[pairs, eyes, *settings.as_list(metadata)])
    models = _models_of(study)
    needed = {name for model in models.values() for name in logistic.needed_predictors(model)}
    if study.is_table:
        table = covariates = inputs.read_covariates(pairs)
        probe = target = np.arange(len(table))
        usable = np.ones(len(table), bool)
    else:
        listed = inputs.read_pairs(pairs)
        table = listed.table[["probe", "target"]].reset_index(drop=True)
        rows, names = pd.factorize(pd.concat([table["probe"], table["target"]]).astype(str))
        probe, target = np.split(rows, 2)
        new = _find_images(listed.name, names, Path(images or listed.folder), study)
        new.add_eyes(eyes)
        new.add_metadata(metadata, ["image", "subject"])
        with start(jobs, scheduler, quiet) as workers:
            covariates, usable = _describe_images(new, study, workers)

    columns = {name: predictor_named(name, covariates, study.about["views"]) for name in needed}
    for question, model in models.items():
        probability = logistic.predict(model, columns, probe, target)
        probability[~(usable[probe] & usable[target])] = np.nan
        table = table.assign(**{f"{question}.probability": probability})
    if out is not None:
        folders.replace_file(Path(out), partial(store.write_table, [table]))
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
    return stored["models"]


def _find_images(where: str, names: Sequence[str], folder: Path, study: Study) -> ImageSet:
    own = study.images.set_index("image")
    files = [str((folder / name.replace("\\", "/")).absolute()) for name in names]
    from_study = [
        not study.about["measured"] or (name in own.index and not Path(file).is_file())
        for name, file in zip(names, files, strict=True)
    ]
    images = pd.DataFrame({"image": names, "file": files}).assign(**dict.fromkeys(EYES, np.nan))
    images["subject"] = images["image"].map(own["subject"]).fillna(images["image"])
    images.loc[from_study, "file"] = None
    return ImageSet(where, images, pd.DataFrame(index=images.index))


def _describe_images(
    new: ImageSet, study: Study, workers: Workers
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the images' covariates, and whether each has any."""
    recipe = settings.make_recipe(
        study.about["settings"]["aligned"], None, study.about["settings"]["pixels"], None
    )
    faces = measure_faces(new.images, recipe, workers, keep_copies=True)
    if len(skipped := skipped_images(new.images, faces, new.name)):
        new.notes.append(describe_skipped(skipped))
    own = study.images.set_index("image")[list(study.about["views"])]
    covariates = own.reindex(new.images["image"]).reset_index(drop=True)
    if study.about["measured"]:
        covariates = covariates[faces.predictors.columns]
        has_file = new.images["file"].notna()
        covariates.loc[has_file] = faces.predictors.loc[has_file]
    else:
        covariates = covariates.assign(**new.metadata)
    usable = covariates.notna().any(axis=1).to_numpy()
    if not usable.any():
        raise InputError(
            f"The study has no values for any image of {new.name}, such as "
            f"{new.images['image'][0]}. Give its metadata with --metadata."
        )
    for note in new.notes:
        log.warning(note)
    return covariates, usable
