"""Are the conditions true?

`python -m benchmarks.conditions` simulates how often causes and harmless columns are named, and
how near the savings are. Given a stored study, it finds conditions on random draws of its
subjects, and checks their rates on all the others.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator

import covstudy
from benchmarks.planted import WITH_CAUSE, WITHOUT_CAUSE, Columns, Photos, found_in, shares_named
from covstudy.analysis.conditions.results import limit_of
from covstudy.analysis.screening.questions import Failure, Question
from covstudy.core.arrays import Floats


def saving_and_truth(
    rng: Generator, size: float = 2.5, of_hard_people: float = 0, uneven: bool = False
) -> tuple[float, float]:
    """Return what taking off masks is said to save, and what it saves in the very same pairs.

    Blur does harm too, and masked photos have more of it.
    """
    photos = Photos(rng, 400, rng.geometric(0.3, 400) + 1 if uneven else 5)
    hard = photos.of_people()
    mask = 1.0 * (photos.normal() + of_hard_people * hard > 1.4)
    blur = photos.normal() + 0.5 * mask
    bare = photos.chance() + hard[photos.pairs[0]] + 0.8 * photos.worse(blur)
    masked = bare + size * photos.worse(mask)
    return _said_and_true(photos, {"mask": mask, "blur": blur}, bare, masked)


def saving_with_one_reference(rng: Generator) -> tuple[float, float]:
    """Each photo meets only its person's first, and two masks are worse than one."""
    photos = Photos(rng, 1500, rng.geometric(0.4, 1500) + 1)
    is_first = np.diff(photos.subject, prepend=-1) > 0
    probes = np.flatnonzero(~is_first)
    photos.pairs = probes, np.flatnonzero(is_first)[photos.subject[probes]]
    mask, bare = 1.0 * (photos.normal() > 1.1), photos.chance()
    return _said_and_true(photos, {"mask": mask}, bare, bare + 2 * mask[[*photos.pairs]].sum(0))


def _said_and_true(
    photos: Photos, columns: Columns, bare: Floats, masked: Floats
) -> tuple[float, float]:
    pairs = photos.mated(columns, {"m": masked}, 0.1)
    question, would_fail = Failure.of(pairs, "m"), bare > np.quantile(masked, 0.9)
    base = question.base()
    truth = 1 - (base.weight @ would_fail) / (base.weight @ ~base.in_a)
    return found_in(question).query("column == 'mask'")["saving"].max(), truth


SAVINGS: dict[str, Callable[[Generator], tuple[float, float]]] = {
    "a strong cause": saving_and_truth,
    "a weak cause": partial(saving_and_truth, size=1),
    "commoner among hard people": partial(saving_and_truth, of_hard_people=0.7),
    "commoner among easy people": partial(saving_and_truth, of_hard_people=-0.7),
    "one reference a person": saving_with_one_reference,
    "unequal numbers of photos": partial(saving_and_truth, uneven=True),
    "harmless, but commoner among hard people": partial(saving_and_truth, size=0, of_hard_people=1),
}


def savings(name: str, repeats: int, seed: int = 0) -> pd.DataFrame:
    """Return the `said` and the `true` saving of each draw. The first may be missing."""
    draws = map(SAVINGS[name], np.random.default_rng(seed).spawn(repeats))
    return pd.DataFrame(draws, columns=["said", "true"], dtype=float)


def on_other_people(
    question: Question, subjects: int, draws: int, seed: int
) -> Iterator[dict[str, float]]:
    """Yield each condition's rates on some of the subjects, beside its rate on the others."""
    rng, base = np.random.default_rng(seed), question.base()
    for _ in range(draws):
        is_drawn = np.isin(base.subject, rng.permutation(np.unique(base.subject))[:subjects])
        drawn = question.among(np.isin(question.rows, base.rows[is_drawn]))
        others = base.among(~is_drawn)
        for row in found_in(replace(drawn, whole=partial(base.among, is_drawn))).to_dict("records"):
            held_out = others.rate(limit_of(row).among(others))
            yield {
                "rate": row["rate"],
                "rate_expected": row["rate_expected"],
                "others": held_out,
            }


def _simulate(draws: int, seed: int) -> None:
    for name, scene in WITHOUT_CAUSE.items():
        print(f"No cause, {name}: something named in {shares_named(scene, draws, seed)[1]:.1%}")
    for name, scene in WITH_CAUSE.items():
        found, harmless = shares_named(scene, draws, seed)
        print(f"A cause, {name}: named in {found:.1%}, something harmless in {harmless:.1%}")
    for name in SAVINGS:
        given = savings(name, draws, seed).dropna()
        said, true = given.mean()
        print(
            f"Saving, {name}: given in {len(given) / draws:.1%}, {said:.1%} for a true {true:.1%}"
        )


def _hold_out(study: str, subjects: int, draws: int, seed: int) -> None:
    seen = covstudy.load(study).observations()
    for question in seen.failures:
        rates = pd.DataFrame(on_other_people(question, subjects, draws, seed))
        for name in rates.columns.difference(["others"]):
            printed, others = rates[[name, "others"]].dropna().to_numpy().T
            print(
                f"{question.name}, {len(printed)} times {name}: mean {printed.mean():.1%} against "
                f"{others.mean():.1%} on other people. A single one is off by "
                f"{np.abs(printed - others).mean() / others.mean():.0%} of that on average."
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?")
    parser.add_argument("--subjects", type=int, default=300)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.study:
        _hold_out(given.study, given.subjects, given.draws, given.seed)
    else:
        _simulate(given.draws, given.seed)


if __name__ == "__main__":
    main()
