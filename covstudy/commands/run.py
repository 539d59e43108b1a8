"""`run` and `measure`: from face images, or the user's scores, to a study."""

import logging
from typing import Any

from covstudy import arguments
from covstudy.analysis.levels import choose_crossed, with_crossed
from covstudy.analysis.results import examine
from covstudy.arguments import (
    UNMEASURED,
    Functions,
    Location,
    Named,
    Names,
    Source,
)
from covstudy.imagestats import PREDICTORS, Recipe
from covstudy.inputs.joins import gather, read_own_matchers
from covstudy.kinds import with_kinds
from covstudy.matching.match import judge
from covstudy.matching.record import assemble, thumbnails
from covstudy.matching.training import line_up, training_set
from covstudy.study import Study, check_destination, saved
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
    read = [source, eyes, metadata, embeddings, similarities, distances, probes, gallery, train]
    check_destination(out, "run", read)
    seed, cap = arguments.at_least(0, "--seed", seed), arguments.parse_cap(pairs_per_subject)
    own = read_own_matchers(embeddings, similarities, distances)
    criterion = arguments.choose_criterion(rank, fmr, weakest, own_matcher=bool(own))
    engines = arguments.choose_engines(matcher, [item.name for item in own])
    arguments.check_ranks_only(engines, criterion)
    recipe = arguments.make_recipe(aligned, eyes, pixels, shrink if engines else None, predictors)
    listing: dict[str, Any] = {
        "images": images,
        "subject_pattern": subject_pattern,
        "exclude": exclude,
    }
    with start(jobs, scheduler, quiet) as workers:
        tested = gather(source, own, **listing)
        tested.add_eyes(eyes)
        tested.add_metadata(metadata, _measured_names(recipe))
        tested.metadata = with_kinds(tested.metadata, tested.subject, _measured_names(recipe))
        crossed = choose_crossed(tested.metadata, arguments.parse_cross(cross))
        training = training_set(train, tested, engines, eyes, **listing)
        lineup = line_up(
            tested, own, engines, training, probes, gallery, recipe, metric, seed, workers
        )
        lineup.check_supports(criterion)
        options = {item.name: item.option for item in own}
        levels = with_crossed(lineup.tested.metadata, crossed)
        judgement = judge(lineup.halves, lineup.matchers, options, criterion, levels, workers)

        study = assemble(lineup, judgement, criterion, cap, seed)
        study.about["matchers"] = {name: options.get(name, "--matcher") for name in lineup.matchers}
        study.about["settings"] |= {
            "aligned": aligned,
            **lineup.faces.recipe.learned,
            "pixels": pixels,
            "shrink": recipe.shrink,
            "metric": metric,
            "exclude": arguments.recorded_globs(exclude),
            "cross": crossed,
        }
        examine(study, workers)
    if faces:
        study.documents["thumbnails"] = thumbnails(study, lineup, lineup.faces.recipe)
    return saved(study, out)


def _measured_names(recipe: Recipe) -> list[str]:
    return [*(predictor.name for predictor in PREDICTORS), *recipe.extra, UNMEASURED]
