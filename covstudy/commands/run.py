"""`run`: from face images, or the user's scores, to a study."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from covstudy.commands.keywords import documented
from covstudy.core import arguments as a
from covstudy.evidence.levels import with_crossed
from covstudy.evidence.settings import Analysis
from covstudy.imagestats.batch import Recipe
from covstudy.imagestats.measurements import images_table
from covstudy.imagestats.recipes import (
    BUILT_IN,
    DEFAULT_SHRINK,
    make_recipe,
    measured_names,
    with_frames,
)
from covstudy.imagestats.thumbnails import thumbnails
from covstudy.inputs import Lists, Reading, with_metadata
from covstudy.matching.choosing import (
    check_fuse,
    choose_criterion,
    choose_matchers,
    refuse_without_images,
)
from covstudy.matching.match import match
from covstudy.matching.matchers import frames_of
from covstudy.matching.models.options import users_models
from covstudy.matching.models.running import start_models
from covstudy.matching.protocol_tables import input_tables, protocol_tables
from covstudy.matching.record import record
from covstudy.matching.stages import Setup, embed, fused, measure, read_setup, taking_part
from covstudy.matching.training import ReadyMatchers, get_ready
from covstudy.parallel.workers import start
from covstudy.render.cases import images_shown
from covstudy.storage.destinations import check_study_folder
from covstudy.study import Study, saved


@documented
def run(
    source: a.ImageSource | None = None,
    out: a.Location | None = None,
    *,
    images: a.Location | None = None,
    subject_pattern: str | None = None,
    exclude: a.Strings | None = None,
    eyes: a.EyeSource | None = None,
    detector: a.Location | None = None,
    aligned: bool = False,
    metadata: a.TableSources | None = None,
    cross: a.Strings | None = None,
    matcher: a.Engines | None = None,
    embeddings: a.EmbeddingSources | None = None,
    model: a.Models | None = None,
    model_python: a.Interpreters | None = None,
    model_jobs: int | None = None,
    metric: str = "cosine",
    similarities: a.ScoreSources | None = None,
    distances: a.ScoreSources | None = None,
    columns: str | None = None,
    unlisted: str | None = None,
    probes: a.ImageList | None = None,
    gallery: a.ImageList | None = None,
    pairs: a.TableSource | None = None,
    templates: a.TableSource | None = None,
    fuse: str | None = None,
    train: a.ImageSource | None = None,
    shrink: int = DEFAULT_SHRINK,
    pixels: str = "aligned",
    predictors: a.PredictorFunctions | None = None,
    rank: int | None = None,
    fmr: float | Sequence[float] | None = None,
    threshold: float | Mapping[str, float] | a.Strings | None = None,
    weakest: float | None = None,
    gate: float | None = None,
    pairs_per_subject: int | str | None = None,
    faces: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> Study:
    """Find what goes with failure in a set of face images, or without `source` in scores alone.

    Unless you bring a matcher or name an engine, it studies pca-euclidean and bayesian-ml.
    """
    read = [source, eyes, metadata, embeddings, similarities, distances, probes, gallery, train]
    check_study_folder(out, "run", [*read, pairs, templates])
    models = users_models(model, model_python, model_jobs)
    of_pairs = pairs is not None and not (similarities or distances)  # What --columns is about.
    with ThreadPoolExecutor(1) as aside:  # Long lists take about as long to read as the vectors.
        listing = aside.submit(
            Lists.read, source, templates, metadata, pairs, columns if of_pairs else None
        )
        matchers = choose_matchers(
            engines=matcher,
            embeddings=embeddings,
            models=models,
            metric=metric,
            similarities=similarities,
            distances=distances,
            columns=None if of_pairs else columns,
            unlisted=unlisted,
            fuse=check_fuse(fuse, templates),
        )
    lists = listing.result()
    asked = {"rank": rank, "fmr": fmr, "threshold": threshold, "weakest": weakest}
    criterion = choose_criterion(asked, matchers, metric, is_listed=pairs is not None)
    analysis = Analysis.of(criterion, pairs_per_subject, cross, seed)
    analysis = analysis.gated(gate, {item.name: item.option for item in matchers})
    reading = Reading(images, subject_pattern, exclude, eyes)
    refuse_without_images(
        source,
        matchers,
        images=images is not None,
        detector=detector is not None,
        aligned=aligned,
        pixels=pixels != "aligned",
        predictors=bool(predictors),
        faces=faces,
    )
    recipe = make_recipe(reading, aligned, pixels, shrink, predictors, detector=detector)
    recipe = with_frames(recipe, frames_of(matchers))

    with start(jobs, scheduler, quiet) as workers, start_models(models, "run", source) as running:
        setup = read_setup(source, reading, matchers, train, lists, fuse)
        del matchers  # Their scores or vectors may have been replaced, and can be large.
        setup = _with_metadata(setup, metadata, recipe)
        analysis = analysis.crossing(setup.dataset.metadata)
        setup = taking_part(setup, probes, gallery, lists.pairs)
        setup, measured = measure(setup, recipe, workers)
        setup = embed(setup, measured, running, workers).noting(*running.stop())
        setup, measured = fused(setup, measured)
        ready = get_ready(setup, measured, analysis.seed, workers, used_once=pairs is None)
        criterion.check(ready.protocol.has_ranks, [])
        levels = with_crossed(setup.dataset.metadata, analysis.cross)
        evidence = match(ready, criterion, levels, workers)

        about = record("run", ready)
        about["settings"] |= criterion.setting
        about["counts"]["left_out"] = setup.n_left_out
        table, about["measured"] = images_table(setup.dataset, measured)
        about["metadata"] = list(setup.dataset.metadata)
        tables = {"images": table} | input_tables(setup.dataset)
        tables |= protocol_tables(ready, evidence, workers)
        study = Study.of(about, tables, evidence).analysed(analysis, workers)
    study = saved(_with_faces(study, ready) if faces else study, out)
    running.remove_kept_vectors()
    return study


def _with_metadata(setup: Setup, sources: a.TableSources | None, recipe: Recipe) -> Setup:
    measured = measured_names(setup.dataset, recipe)
    return replace(setup, dataset=with_metadata(setup.dataset, sources, BUILT_IN, measured))


def _with_faces(study: Study, ready: ReadyMatchers) -> Study:
    names = study.images["image"]
    shown = names[names.isin(images_shown(study.tables, study.about))]
    faces = thumbnails(ready.dataset, ready.measured, shown)
    return replace(study, documents={"thumbnails": faces})
