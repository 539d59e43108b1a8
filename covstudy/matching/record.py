"""Lay out what a run has measured and judged as the tables of a study."""

import base64
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from covstudy.analysis.covariates import belongs_to_subjects
from covstudy.analysis.features import ORDERED_VIEWS, UNORDERED_VIEWS
from covstudy.analysis.pairs import Cap, mirrors, sample_per_subject
from covstudy.analysis.stacking import per_matcher, stack
from covstudy.arguments import UNMEASURED, Criterion
from covstudy.imagestats import Recipe, thumbnail
from covstudy.imagestats.measurements import jobs_for
from covstudy.matching.match import Judgement
from covstudy.matching.training import Lineup
from covstudy.study import Study, new_study


def assemble(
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
        "by_probe": judgement.by_probe,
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


def thumbnails(study: Study, lineup: Lineup, recipe: Recipe) -> dict[str, str]:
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
