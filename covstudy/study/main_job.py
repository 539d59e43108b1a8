"""`run` and `measure`: from face images, or the user's scores, to a study."""

import base64
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from covstudy import folders, inputs, store
from covstudy.analysis.covariates import belongs_to_subjects, choose_crossed, with_crossed
from covstudy.analysis.pairs import Cap, mirrors, sample_per_subject
from covstudy.analysis.questions import ORDERED_VIEWS, UNORDERED_VIEWS
from covstudy.imagestats import PREDICTORS, Recipe, thumbnail
from covstudy.study import settings
from covstudy.study.examining import examine, per_matcher, stack
from covstudy.study.faces import describe_skipped, jobs_for, measure_faces, skipped_images
from covstudy.study.gathering import gather, read_own_matchers
from covstudy.study.judging import Judgement, judge
from covstudy.study.lineup import Lineup, line_up, training_set
from covstudy.study.result import Study, check_destination, new_study, saved
from covstudy.study.settings import UNMEASURED, Criterion, Functions, Location, Named, Names, Source
from covstudy.workers import start

log = logging.getLogger("covstudy")


def run(
    source: Source = None,
    out: Location | None = None,
    *,
    images: Location | None = None,
    subject_pattern: str | None = None,
    exclude: Names = None,
    eyes: Source = None,
    aligned: bool = False,
    metadata: Source = None,
    cross: Names = None,
    matcher: Names = None,
    embeddings: Named = None,
    metric: str = "cosine",
    similarities: Named = None,
    distances: Named = None,
    probes: Source = None,
    gallery: Source = None,
    train: Source = None,
    shrink: int = 5,
    pixels: str = "aligned",
    predictors: Functions = None,
    rank: int | None = None,
    fmr: float | None = None,
    weakest: float | None = None,
    pairs_per_subject: int | str | None = None,
    faces: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> Study:
    """Find what goes with failure in a set of face images.

    Each keyword is the option of `covstudy run` with that name, and one that can be repeated takes
    a list. Wherever a file is expected, a DataFrame will do.

    Parameters
    ----------
    source : path, DataFrame, (array of images, subjects) or None
    out : path, optional
        The study folder. Without one, nothing is written.
    embeddings, similarities, distances : mapping of matcher name to source
        A source may also be `(image names, array)`.
    predictors : mapping of name to function
        Further predictors. Each function turns an aligned face of shape (150, 130) into a number.
    """
    check_destination(out, "run")
    seed, cap = settings.at_least(0, "--seed", seed), settings.parse_cap(pairs_per_subject)
    own = read_own_matchers(embeddings, similarities, distances)
    criterion = settings.choose_criterion(rank, fmr, weakest, own_matcher=bool(own))
    engines = settings.choose_engines(matcher, [item.name for item in own])
    settings.check_ranks_only(engines, criterion)
    recipe = settings.make_recipe(aligned, eyes, pixels, shrink if engines else None, predictors)
    listing: dict[str, Any] = {
        "images": images,
        "subject_pattern": subject_pattern,
        "exclude": exclude,
    }
    with start(jobs, scheduler, quiet) as workers:
        tested = gather(source, own, **listing)
        tested.add_eyes(eyes)
        tested.add_metadata(metadata, _measured_names(recipe))
        crossed = choose_crossed(tested.metadata, settings.parse_cross(cross))
        training = training_set(train, tested, engines, eyes, **listing)
        lineup = line_up(
            tested, own, engines, training, probes, gallery, recipe, metric, seed, workers
        )
        lineup.check_supports(criterion)
        options = {item.name: item.option for item in own}
        levels = with_crossed(lineup.tested.metadata, crossed)
        judgement = judge(lineup.halves, lineup.matchers, options, criterion, levels, workers)

        study = _assemble(lineup, judgement, criterion, cap, seed)
        study.about["matchers"] = {name: options.get(name, "--matcher") for name in lineup.matchers}
        study.about["settings"] |= {
            "aligned": aligned,
            "pixels": pixels,
            "shrink": recipe.shrink,
            "metric": metric,
            "exclude": [inputs.shareable(glob, 2) for glob in settings.as_list(exclude)],
            "cross": crossed,
        }
        examine(study, workers)
    if faces:
        study.documents["thumbnails"] = _thumbnails(study, lineup, recipe)
    return saved(study, out)


def measure(
    source: Source,
    out: Location | None = None,
    *,
    images: Location | None = None,
    subject_pattern: str | None = None,
    exclude: Names = None,
    eyes: Source = None,
    aligned: bool = False,
    metadata: Source = None,
    pixels: str = "aligned",
    predictors: Functions = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Return the table of `images.csv` alone, and write it to the file `out` if given.

    The keywords are those of `run`. Joins and unusable images are logged as warnings.
    """
    recipe = settings.make_recipe(aligned, eyes, pixels, None, predictors)
    settings.check_output_file(out, inputs=[source, eyes, *settings.as_list(metadata)])
    with start(jobs, scheduler, quiet) as workers:
        tested = gather(source, images=images, subject_pattern=subject_pattern, exclude=exclude)
        tested.add_eyes(eyes)
        tested.add_metadata(metadata, _measured_names(recipe))
        faces = measure_faces(tested.images, recipe, workers)
    if len(skipped := skipped_images(tested.images, faces, tested.name)):
        tested.notes.append(describe_skipped(skipped, most=20))
    for note in tested.notes:
        log.warning(note)
    parts = [tested.images[["image", "subject"]], faces.eyes, tested.metadata, faces.predictors]
    table = pd.concat(parts, axis=1)[faces.usable].reset_index(drop=True)
    if out is not None:
        folders.replace_file(Path(out), partial(store.write_table, [table]))
    return table


def _measured_names(recipe: Recipe) -> list[str]:
    return [*(predictor.name for predictor in PREDICTORS), *recipe.extra, UNMEASURED]


def _assemble(
    lineup: Lineup, judgement: Judgement, criterion: Criterion, cap: Cap, seed: int
) -> Study:
    tested, faces = lineup.tested, lineup.faces
    has_file = tested.images["file"].notna().to_numpy()
    measured = faces.predictors if has_file.any() else faces.predictors[[]]
    if not faces.usable.all():
        measured = measured.assign(**{UNMEASURED: (~faces.usable).astype(int)})
    images = pd.concat(
        [tested.images[["image", "subject"]], faces.eyes, tested.metadata, measured], axis=1
    )

    views: Sequence[str] = ORDERED_VIEWS if criterion.kind == "rank" else UNORDERED_VIEWS
    if lineup.is_template[judgement.target].all() and not lineup.is_template.all():
        views = ["probe"]  # Enrolled models have no image to measure.
    of_subjects = belongs_to_subjects(tested.metadata, tested.subject)
    column_views = {name: ["value"] if fixed else views for name, fixed in of_subjects.items()}

    pairs, cap = _pairs_table(images, judgement, list(lineup.matchers), criterion, cap, seed)
    about = {
        "source": tested.name,
        "settings": {criterion.kind: criterion.value, "pairs_per_subject": cap, "seed": seed},
        "counts": lineup.counts() | {"pairs": len(pairs), "screened": pairs["screened"].sum()},
        "training": lineup.training,
        "notes": tested.notes + judgement.notes,
        "measured": list(measured),
        "metadata": list(tested.metadata),
        "pair_views": views,
        "views": dict.fromkeys(measured, views) | column_views,
    }
    tables = {"images": images, "pairs": pairs, "skipped": lineup.skipped}
    if judgement.thresholds:
        tables["thresholds"] = pd.DataFrame(judgement.thresholds)
    if judgement.det:
        tables["det"] = stack(judgement.det)
    if judgement.false_matches:
        tables["false_matches"] = per_matcher(judgement.false_matches)
    return new_study("run", about, tables)


def _pairs_table(
    images: pd.DataFrame,
    judgement: Judgement,
    matchers: list[str],
    criterion: Criterion,
    cap: Cap,
    seed: int,
) -> tuple[pd.DataFrame, int]:
    probe, target, columns = judgement.probe, judgement.target, judgement.columns
    screened = np.ones(len(probe), bool)
    if criterion.kind != "rank":
        scores = np.stack([columns[f"{name}.distance"] for name in matchers])
        screened = ~mirrors(probe, target, scores)
    subject = pd.factorize(images["subject"])[0][probe]
    screened[screened.copy()], cap = sample_per_subject(subject[screened], cap, seed)

    names = partial(images["image"].array.take, allow_fill=True)
    table = {
        "probe": names(probe),
        "target": names(target),
        "subject": images["subject"].array.take(probe),
        "half": judgement.half,
        "screened": screened.astype(np.int64),
        **columns,
    }
    table |= {f"{name}.impostor": names(columns[f"{name}.impostor"]) for name in matchers}
    return pd.DataFrame(table, copy=False), cap


def _thumbnails(study: Study, lineup: Lineup, recipe: Recipe) -> dict[str, str]:
    """Return the faces that the report shows, as base64 JPEG by image name."""
    listed = [study.tables[name] for name in ("hardest_images", "hardest_pairs", "suspects")]
    names = pd.concat(
        table[column].astype(object)
        for table in listed
        for column in table.columns.intersection(["image", "probe", "target", "impostor"])
    )
    images = lineup.tested.images.assign(**lineup.faces.eyes)
    shown = images[images["image"].isin(names) & images["file"].notna() & lineup.faces.usable]
    return {job.name: base64.b64encode(thumbnail(job, recipe)).decode() for job in jobs_for(shown)}
