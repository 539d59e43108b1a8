"""`analyze`: answer again from a stored study, with no image or embedding."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from covstudy.commands.keywords import documented
from covstudy.core import arguments as a
from covstudy.core.errors import InputError
from covstudy.core.scales import scales_in
from covstudy.evidence.criteria import criterion_in
from covstudy.evidence.settings import Analysis
from covstudy.evidence.stored import in_order_of_evidence
from covstudy.imagestats.recipes import BUILT_IN
from covstudy.inputs import Dataset, with_metadata
from covstudy.inputs.dataset import Templates
from covstudy.matching.training import MAX_TRAINING_IMAGES
from covstudy.parallel.workers import start
from covstudy.storage.destinations import check_study_folder
from covstudy.study import WITH_PREDICTORS, Study, as_study, saved

log = logging.getLogger("covstudy")


@documented
def analyze(
    study: Study | a.Location,
    out: a.Location | None = None,
    *,
    metadata: a.TableSources | None = None,
    where: str | None = None,
    cross: a.Strings | None = None,
    rank: int | None = None,
    fmr: float | Sequence[float] | None = None,
    threshold: float | Mapping[str, float] | a.Strings | None = None,
    weakest: float | None = None,
    gate: float | None = None,
    pairs_per_subject: int | str | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    quiet: bool = False,
) -> Study:
    """Return a new study from this one's evidence: another criterion, more metadata or a subset.

    What is not given stays as the study had it. A subset keeps the whole study's thresholds and
    ranks. Neither a gate nor a failure model carries over: `diagnose` the new study for the latter.
    """
    study = as_study(study, *WITH_PREDICTORS)
    used = study.about["settings"]
    _check_not_a_subset(study, out, where)
    _check_seed(study, seed)
    check_study_folder(out, study.about["kind"], [metadata])
    asked = {"rank": rank, "fmr": fmr, "threshold": threshold, "weakest": weakest}
    if study.about["kind"] == "screen":
        why = "needs a study of pairs, and this one screened a table. Leave it out."
        options = {"metadata": metadata, **asked, "gate": gate}
        a.refuse_given(why, **{key: value is not None for key, value in options.items()})
    scales = scales_in(study.about)
    if pairs_per_subject is None:
        pairs_per_subject = used.get("pairs_per_subject_given", used["pairs_per_subject"])
    analysis = Analysis.of(
        criterion_in(asked, scales) or criterion_in(used, scales),
        pairs_per_subject,
        cross or used["cross"],
        used["seed"] if seed is None else seed,
        where,
    ).gated(gate, study.about["matchers"])
    if metadata is not None:
        study = _with_more_metadata(study, metadata)
    if cross or not used["cross"]:
        analysis = analysis.crossing(study.observations().covariates[study.about["metadata"]])
    if "gate" in study.about and gate is None:
        log.warning("This study had a gate, which is not applied again unless you give --gate.")
    with start(jobs, quiet=quiet) as workers:
        result = study.analysed(analysis, workers)
    if out is None or not study.came_from(out):
        result = replace(result, folder=None, stamp=None)
    return saved(result, out)


def _check_not_a_subset(study: Study, out: a.Location | None, where: str | None) -> None:
    if earlier := study.about["settings"].get("where"):
        raise InputError(
            f"{study.folder or 'This study'} is the subset {earlier!r}, and has no evidence of its "
            "own. Analyse the whole study, and join conditions in --where with `and`."
        )
    if where and out is not None and study.came_from(out):
        raise InputError(f"A subset would replace its own study, {out}. Give -o another folder.")


def _check_seed(study: Study, seed: int | None) -> None:
    """Refuse a seed that the study would record, although its engines were trained by another."""
    training, used = study.about.get("training"), study.about["settings"]["seed"]
    if not training or seed in (None, used):
        return
    is_cross_fitted = training["source"] is None
    if is_cross_fitted or training["images"][0] >= MAX_TRAINING_IMAGES:
        raise InputError(
            f"The engines' {'halves' if is_cross_fitted else 'training images'} were drawn with "
            f"seed {used}, and `analyze` cannot train them again. Leave out --seed, or give it to "
            "`covstudy run`."
        )


def _with_more_metadata(study: Study, sources: a.TableSources) -> Study:
    about, tables = study.about, in_order_of_evidence(study.tables, study.arrays)
    images = tables["images"]
    marks = {"imageless": study.arrays["is_imageless"]} if study.arrays else {}
    dataset = Dataset(about["source"], images, images[about["metadata"]], marks=marks)
    if "members" in tables:
        dataset = replace(
            dataset, templates=Templates.stored(images, tables["members"]), unit="template"
        )
    dataset = with_metadata(dataset, sources, BUILT_IN, about["measured"])
    parts = [
        images.drop(columns=[*about["metadata"], *about["measured"]]),
        dataset.metadata,
        images[about["measured"]],
    ]
    about = about | {"metadata": list(dataset.metadata), "notes": [*about["notes"], *dataset.notes]}
    return replace(study, about=about, tables=tables | {"images": pd.concat(parts, axis=1)})
