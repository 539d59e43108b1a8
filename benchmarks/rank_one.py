"""Print the table of docs/engines.md: every engine's rank-one rate on ORL, Yale B and LFW."""

import argparse
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

import bic
from covstudy.imagestats.measurements import measure_images
from covstudy.imagestats.recipes import make_recipe
from covstudy.inputs import Reading, read_dataset
from covstudy.matching.comparers import Vectors, Wanted
from covstudy.matching.matchers import choose_matchers
from covstudy.matching.planning import without_unusable
from covstudy.matching.training import get_ready
from covstudy.workers import Workers, start

SEEDS = (0, 1, 2)
OTHER_CUTOFFS = {
    "`BayesianML(share=0.6)`, as CSU": bic.BayesianML(share=0.6),
    "`BayesianMAP(share=0.6)`, as CSU": bic.BayesianMAP(share=0.6),
    "`BayesianMAP(n_components=30)`": bic.BayesianMAP(n_components=30),
    "`BayesianMAP(n_components=1)`": bic.BayesianMAP(n_components=1),
}


def altered_maps(engine: bic.BayesianMAP) -> Iterator[tuple[str, np.ndarray]]:
    """Yield variants of MAP that `bic` lacks, as maps to a space where they are Euclidean."""
    identity = np.eye(len(engine.center_))
    same, other = (c.whiten(identity, 1) for c in (engine.intrapersonal_, engine.extrapersonal_))
    forms = {"negative eigenvalues set to zero": same - other, "as S_I + S_E": same + other}
    for name, form in forms.items():
        weights, axes = np.linalg.eigh(form)
        yield f"MAP with M = 30, {name}", axes * np.sqrt(weights.clip(0))


def rates(source: str, aligned: bool, workers: Workers) -> dict[str, float]:
    """Return the share of mated pairs at rank one, cross-fitted as `covstudy run` does."""
    ranks = defaultdict(list)
    reading = Reading(exclude="*Ambient*")
    engines = choose_matchers(list(bic.ENGINES), None, None, None, "cosine", [])
    dataset = read_dataset(source, reading)
    measured = measure_images(dataset, make_recipe(reading, aligned, shrink=5), workers)
    dataset, measured = without_unusable(dataset, measured, engines)
    vectors, usable = measured.vectors, measured.usable
    for seed in SEEDS:
        ready = get_ready(engines, dataset, measured, None, seed, workers)
        for number, half in enumerate(ready.protocol.halves):
            training = vectors[~half.is_probe], half.subject[~half.is_probe]
            matchers = {f"`{name}`": both[number] for name, both in ready.comparers.items()}
            for name, engine in OTHER_CUTOFFS.items():
                matchers[name] = Vectors(vectors, usable, engine.fit(*training).scorer)
            for name, axes in altered_maps(bic.BayesianMAP(n_components=30).fit(*training)):
                matchers[name] = Vectors(
                    vectors @ axes, usable, lambda a, b: bic.vector_scorer(a, b, "euclidean")
                )
            for name, matcher in matchers.items():
                ranks[name].append(matcher.search(half, Wanted(), map)[0].rank)
    return {name: float(np.mean(np.concatenate(parts) == 1)) for name, parts in ranks.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("orl", "yaleb", "lfw"):
        parser.add_argument(name, help="A SOURCE, as for `covstudy run`.")
    sources = vars(parser.parse_args())
    with start(None) as workers:
        columns = [rates(source, name == "yaleb", workers) for name, source in sources.items()]
    print("| Pairs at rank one, % | ORL | Yale B | LFW |\n| --- | ---: | ---: | ---: |")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(f'{100 * column[name]:.1f}' for column in columns)} |")


if __name__ == "__main__":
    main()
