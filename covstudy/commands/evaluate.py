"""`evaluate`: the thesis's chapter 4, for the built-in engines and the user's own matchers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bic
from covstudy import arguments
from covstudy.analysis.identification import best_ranks, cmc_table, rank_one
from covstudy.arguments import Criterion, Location, Named, Names, Source
from covstudy.arrays import Flags, Floats, Indices
from covstudy.errors import InputError, refuse_beyond
from covstudy.inputs.joins import ImageSet, gather, read_own_matchers
from covstudy.matching.match import judge
from covstudy.matching.matchers import Matcher, Vectors
from covstudy.matching.permutation import permute
from covstudy.matching.protocol import Comparisons
from covstudy.matching.training import Lineup, line_up, training_set
from covstudy.study import Study, check_destination, new_study, saved
from covstudy.workers import Workers, start

THESIS_ENGINES = [  # Its table 1 without EBGM, and the hybrid.
    *("bayesian-ml", "bayesian-map", "lda-euclidean", "lda-soft"),
    *("pca-euclidean", "pca-mahcosine", "hybrid"),
]
CANDIDATES = [1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100]
MAX_TRIALS = 100_000


def evaluate(
    source: Source = None,
    out: Location | None = None,
    *,
    images: Location | None = None,
    subject_pattern: str | None = None,
    exclude: Names = None,
    eyes: Source = None,
    aligned: bool = False,
    matcher: Names = None,
    embeddings: Named = None,
    metric: str = "cosine",
    similarities: Named = None,
    distances: Named = None,
    probes: Source = None,
    gallery: Source = None,
    train: Source = None,
    shrink: int = 5,
    trials: int = 10_000,
    seed: int = 0,
    jobs: int | None = None,
    quiet: bool = False,
) -> Study:
    """Compare matchers by their CMC curves, and by permuting probes and gallery.

    The keywords are those of `run`, but `probes` takes several lists, or a mapping of name to
    list. The study's `tables` are `cmc`, `rank_one`, `probes`, `hybrid`, `permutation`, `paired`
    and `skipped`.
    """
    read = [source, eyes, embeddings, similarities, distances, probes, gallery, train]
    check_destination(out, "evaluate", read)
    seed, trials = arguments.at_least(0, "--seed", seed), arguments.at_least(1, "--trials", trials)
    refuse_beyond(MAX_TRIALS, trials, "trials", "--trials", "Give fewer.")
    own = read_own_matchers(embeddings, similarities, distances)
    options = {item.name: item.option for item in own}
    engines = arguments.choose_engines(matcher or ([] if own else THESIS_ENGINES), list(options))
    recipe = arguments.make_recipe(aligned, eyes, "aligned", shrink if engines else None)
    listing: dict[str, Any] = {
        "images": images,
        "subject_pattern": subject_pattern,
        "exclude": exclude,
    }
    with start(jobs, quiet=quiet) as workers:
        tested = gather(source, own, **listing)
        tested.add_eyes(eyes)
        lists = {name: _listed(tested, given) for name, given in _name_lists(probes).items()}
        enrolled = None if gallery is None else _listed(tested, gallery)
        training = training_set(train, tested, engines, eyes, **listing)
        # Every image is lined up, as the permutation analysis draws on those outside the lists too.
        lineup = line_up(tested, own, engines, training, None, None, recipe, metric, seed, workers)
        rule, in_gallery, probe_sets = _roles(lineup, enrolled, lists)

        parts, described = defaultdict(list), {}
        for name, is_probe in probe_sets.items():
            halves = _searches(lineup, name, is_probe, in_gallery)
            described[name], found = _identify(lineup, halves, options, workers)
            described[name]["without_mate"] = is_probe.sum() - described[name]["probes"]
            for kind, table in found.items():
                table.insert(0, "probe_set", name)
                parts[kind].append(table)
        permutation, permuted = permute(lineup, trials, seed, workers)

    used = {"aligned": aligned, "shrink": recipe.shrink, "metric": metric, "seed": seed}
    used |= lineup.faces.recipe.learned
    excluded = arguments.recorded_globs(exclude)
    sizes = [(half.in_gallery & in_gallery).sum() for half in lineup.halves]
    about = {
        "source": tested.name,
        "settings": used | {"exclude": excluded, "gallery": rule},
        "counts": lineup.counts() | {"gallery": sizes},
        "matchers": {name: options.get(name, "--matcher") for name in lineup.matchers},
        "training": lineup.training,
        "notes": tested.notes,
        "probe_sets": described,
        "permutation": permutation,
    }
    tables = {kind: pd.concat(of_sets, ignore_index=True) for kind, of_sets in parts.items()}
    return saved(new_study("evaluate", about, tables | permuted | {"skipped": lineup.skipped}), out)


def _name_lists(probes: Source) -> Mapping[str, Source]:
    if isinstance(probes, Mapping):
        return probes
    lists = arguments.as_list(probes)
    stems = [Path(item).stem if isinstance(item, str | PathLike) else "probes" for item in lists]
    names = [f"{stem} ({n})" if stems.count(stem) > 1 else stem for n, stem in enumerate(stems, 1)]
    return dict(zip(names, lists, strict=True))


def _listed(tested: ImageSet, source: Source) -> pd.Series:
    return tested.images["image"][tested.choose(source)]


def _roles(
    lineup: Lineup, enrolled: pd.Series | None, lists: Mapping[str, pd.Series]
) -> tuple[str, Flags, dict[str, Flags]]:
    """Return which rule chose the gallery, the gallery, and the probe sets."""
    names = lineup.tested.images["image"]
    probe_sets = {name: names.isin(listed).to_numpy() for name, listed in lists.items()}
    may_probe = np.any([half.is_probe for half in lineup.halves], axis=0)
    may_enrol = np.any([half.in_gallery for half in lineup.halves], axis=0)
    if enrolled is not None:
        rule, in_gallery = "list", names.isin(enrolled).to_numpy()
    elif probe_sets:
        rule, in_gallery = "rest", ~np.any(list(probe_sets.values()), axis=0)
    elif not (may_probe & may_enrol).any():
        rule, in_gallery = "scores", may_enrol
    else:
        first = lineup.tested.images[may_enrol].drop_duplicates("subject")["image"]
        rule, in_gallery = "first", names.isin(first).to_numpy()
    return rule, in_gallery, probe_sets or {"remaining images": may_probe & ~in_gallery}


def _searches(
    lineup: Lineup, name: str, is_probe: Flags, in_gallery: Flags
) -> dict[int, Comparisons]:
    """Return a probe set's comparisons, for each half in which it has a mated pair."""
    restricted = (half.restricted(is_probe, in_gallery) for half in lineup.halves)
    halves = {number: half for number, half in enumerate(restricted) if len(half.pairs[0])}
    if not halves:
        raise InputError(
            f'No probe of "{name}" has another image of its subject in the gallery. '
            "Check --probes and --gallery."
        )
    for half in halves.values():
        if not half.whole_gallery:
            raise InputError(
                f'The scores do not compare every probe of "{name}" with the whole gallery, so '
                "there are no ranks. Give --probes and --gallery lists that they cover, or study "
                "them with `covstudy run --fmr 0.001`."
            )
        if not half.has_impostors:
            raise InputError(
                f'Probes of "{name}" would meet a gallery of one subject. Add subjects to the '
                "gallery, or train on another set with --train, which keeps it whole."
            )
    return halves


def _identify(
    lineup: Lineup, halves: Mapping[int, Comparisons], options: Mapping[str, str], workers: Workers
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Return the counts and the tables of one probe set."""
    probes = np.unique(np.concatenate([half.pairs[0] for half in halves.values()]))
    subject: Indices = lineup.halves[0].subject[probes]
    largest = max(int(half.in_gallery.sum()) for half in halves.values())

    def ranks_of(name: str, per_half: Sequence[Matcher]) -> Floats:
        matchers, no_levels = {name: [per_half[n] for n in halves]}, lineup.tested.metadata[[]]
        criterion = Criterion("rank", 1)
        judged = judge(list(halves.values()), matchers, options, criterion, no_levels, workers)
        return best_ranks(judged.probe, judged.columns[f"{name}.rank"])

    ranks = {name: ranks_of(name, per_half) for name, per_half in lineup.matchers.items()}
    listed = lineup.tested.images.loc[probes, ["image", "subject"]]
    tables = {
        "cmc": cmc_table(ranks, largest),
        "rank_one": pd.DataFrame({"matcher": m} | rank_one(r, subject) for m, r in ranks.items()),
        "probes": listed.assign(**{f"{name}.rank": rank for name, rank in ranks.items()}),
    }
    if "hybrid" in lineup.engines:
        tables["hybrid"] = pd.DataFrame(
            {"candidates": n} | rank_one(ranks_of("hybrid", _hybrids(lineup, n)), subject)
            for n in [*(n for n in CANDIDATES if n < largest), largest]
        )
    return {"probes": len(probes), "subjects": len(np.unique(subject))}, tables


def _hybrids(lineup: Lineup, n_candidates: int) -> list[Matcher]:
    """Return the trained hybrid of each half, with another number of candidates."""
    return [
        replace(matcher, make_scorer=replace(engine, n_candidates=n_candidates).scorer)
        for matcher, engine in zip(lineup.matchers["hybrid"], lineup.engines["hybrid"], strict=True)
        if isinstance(matcher, Vectors) and isinstance(engine, bic.Hybrid)
    ]
