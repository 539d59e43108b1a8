"""Simulated questions with known causes, beside columns that do no harm.

A scene draws one question. Its columns whose names begin with "cause" are the ones to name.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from covstudy.analysis.conditions.results import CONDITIONS, conditions
from covstudy.analysis.screening.features import Features, features_of, features_of_two_people
from covstudy.analysis.screening.questions import (
    Failure,
    FalseMatch,
    Loss,
    MatedPairs,
    Question,
    Versus,
)
from covstudy.core.arrays import Flags, Floats, Indices
from covstudy.core.kinds import belongs_to_subjects, column_of, with_kinds
from covstudy.core.views import ORDERED_VIEWS, UNORDERED_VIEWS
from covstudy.evidence.people import People

Columns = Mapping[str, ArrayLike]
Scene = Callable[[Generator], Question]

N_SAMPLED = 5000  # Of the comparisons between different people that do not match.


@dataclass
class Photos:
    """Photos of some people, and their mated pairs. Both people and photos differ by chance."""

    rng: Generator
    people: int = 300
    each: ArrayLike = 5
    views: Sequence[str] = UNORDERED_VIEWS

    @cached_property
    def subject(self) -> Indices:
        return np.repeat(np.arange(self.people), self.each)

    @cached_property
    def pairs(self) -> tuple[Indices, ...]:
        is_mated = self.subject[:, None] == self.subject
        np.fill_diagonal(is_mated, False)
        return np.nonzero(is_mated if "probe" in self.views else np.triu(is_mated))

    def normal(self) -> Floats:
        return self.rng.normal(size=len(self.subject))

    def of_people(self) -> Floats:
        return self.rng.normal(size=self.people)[self.subject]

    def like(self, values: Floats, correlation: float) -> Floats:
        scaled = (values - values.mean()) / values.std()
        return correlation * scaled + np.sqrt(1 - correlation**2) * self.normal()

    def harmless(self) -> Columns:
        site = self.rng.choice(list("abc"), self.people)[self.subject]
        mixed = self.normal() + self.of_people()
        return {"x": self.normal(), "mixed": mixed, "trait": self.of_people(), "site": site}

    def worse(self, harm: Floats) -> Floats:
        """Return the harm to each pair, which is that to its worse photo."""
        return np.maximum(*(harm[side] for side in self.pairs))

    def chance(self) -> Floats:
        (probe, target), photo = self.pairs, 0.7 * self.normal()
        shared = 0.7 * self.of_people()[probe] + photo[probe] + photo[target]
        return shared + self.rng.logistic(size=len(probe))

    def mated(self, columns: Columns, distances: Mapping[str, Floats], share: float) -> MatedPairs:
        """Set one threshold, at which that `share` of the first matcher's pairs fail."""
        threshold = np.quantile(next(iter(distances.values())), 1 - share)
        table = pd.DataFrame({"subject": self.subject[self.pairs[0]], "screened": 1, "half": 0})
        for name, distance in distances.items():
            table[f"{name}.distance"], table[f"{name}.success"] = distance, distance <= threshold
        features = self.features(features_of, columns, *self.pairs)
        return MatedPairs(table, features, lambda: np.ones(len(table), bool))

    def failure(self, columns: Columns, harm: Floats | float = 0, share: float = 0.08) -> Question:
        return Failure.of(self.mated(columns, {"m": harm + self.chance()}, share), "m")

    @cached_property
    def strangers(self) -> tuple[Indices, ...]:
        return np.nonzero(self.subject[:, None] < self.subject)

    def false_matches(self, factor: Floats | float = 1) -> Flags:
        """Draw which strangers match. Some people match often; the mean rate is 1%."""
        (probe, target), pull = self.strangers, self.rng.gamma(3, 1 / 3, self.people)[self.subject]
        return self.rng.random(len(probe)) < 0.01 * factor * pull[probe] * pull[target]

    def false_match(self, columns: Columns, matches: Flags) -> Question:
        others = self.rng.choice(np.flatnonzero(~matches), N_SAMPLED, replace=False)
        rows = np.r_[np.flatnonzero(matches), others]
        weight = np.where(matches[rows], 1, (~matches).sum() / N_SAMPLED)
        sides = (side[rows] for side in self.strangers)
        features = self.features(features_of_two_people, columns, *sides)
        pairs = pd.DataFrame({"false_match": matches[rows], "weight": weight})
        return FalseMatch.of("m", pairs, features, self.subject)

    def features(
        self, make: Callable[..., Features], columns: Columns, *sides: Indices
    ) -> Features:
        table = with_kinds(pd.DataFrame(columns), self.subject)
        is_fixed = belongs_to_subjects(table, self.subject)
        views = {name: ["value"] if is_fixed[name] else self.views for name in table}
        people = People(table, views, self.subject)
        return replace(make(table, views, *sides), is_personal=people.are_described_by)


def rows_of_table(columns: Columns, failed: Flags, subject: Indices) -> Question:
    """Return the question that `screen` asks."""
    rows, table = np.arange(len(failed)), with_kinds(pd.DataFrame(columns), subject)
    features = features_of(table, dict.fromkeys(table, ("value",)), rows, rows)
    return Failure("m", ("m",), features, rows, ~failed, subject)


def columns_of(question: Question) -> set[str]:
    return {name.partition("=")[0] for name in question.features.columns}


@ThreadpoolController().wrap(limits=1)  # As in a study. Threads only slow such small products.
def found_in(question: Question) -> pd.DataFrame:
    """Return its rows of `conditions.csv` at a level of 5%, each with its `column`."""
    columns = columns_of(question)
    rows = CONDITIONS.of(conditions(question, columns), question=question.name)
    return rows.assign(column=[column_of(name, columns) for name in rows["predictor"]])


def noise(rng: Generator, people: int = 300, each: int = 5, share: float = 0.08) -> Question:
    photos = Photos(rng, people, each)
    return photos.failure(photos.harmless(), share=share)


def slope(
    rng: Generator, people: int = 300, each: int = 5, share: float = 0.08, size: float = 1.2
) -> Question:
    photos = Photos(rng, people, each)
    cause = photos.normal()
    proxies = {"close": photos.like(cause, 0.9), "loose": photos.like(cause, 0.5)}
    columns = {"cause": cause, **proxies, **photos.harmless()}
    return photos.failure(columns, size * photos.worse(cause), share)


def cliff(
    rng: Generator, at: float = 1.1, size: float = 3, views: Sequence[str] = UNORDERED_VIEWS
) -> Question:
    """No cut lies at the cliff."""
    photos = Photos(rng, views=views)
    cause = photos.normal()
    columns = {"cause": cause, "close": photos.like(cause, 0.9), **photos.harmless()}
    return photos.failure(columns, size * photos.worse(1.0 * (cause > at)), 0.15)


def rare_disaster(rng: Generator) -> Question:
    """It ruins some pairs and leaves the scores of the rest alone, so scores add nothing."""
    photos = Photos(rng)
    cause = 1.0 * (rng.random(len(photos.subject)) < 0.04)
    ruined = photos.worse(cause) * (rng.random(len(photos.pairs[0])) < 0.2)
    return photos.failure({"cause": cause, **photos.harmless()}, 20 * ruined)


def only_middling_scores(rng: Generator) -> Question:
    """A column makes scores weaker, but never so weak that a pair fails."""
    photos = Photos(rng)
    flag, distance = 1.0 * (photos.normal() > 1), photos.chance()
    ceiling = np.quantile(distance, 0.91)
    shifted = np.where(distance < ceiling, (distance + 9 * ceiling) / 10, distance)
    distances = {"m": np.where(photos.worse(flag), shifted, distance)}
    return Failure.of(photos.mated({"flag": flag, **photos.harmless()}, distances, 0.08), "m")


def rare_flags(rng: Generator, size: float = 0) -> Question:
    photos = Photos(rng)
    flags = {
        f"{name}{n}": 1.0 * (draw() > at)
        for name, draw in (("photo", photos.normal), ("person", photos.of_people))
        for n, at in enumerate(np.linspace(1.6, 2.8, 8))
    }
    cause = 1.0 * (photos.normal() > 1.9)
    return photos.failure(flags | {"cause": cause} if size else flags, size * photos.worse(cause))


def missing_values(rng: Generator) -> Question:
    """One harmless column lacks its value in the very photos that fail."""
    photos = Photos(rng)
    cause, broken = photos.normal(), photos.normal() > 1.5
    columns = {
        "cause": np.where(photos.normal() > 1, np.nan, cause),
        "holed": np.where(broken, np.nan, photos.normal()),
    }
    return photos.failure(columns | photos.harmless(), photos.worse(3 * (cause > 1.1) + 3 * broken))


def time_between(rng: Generator) -> Question:
    """Pairs fail if over five years lie between them, and a serial number goes with the date."""
    photos = Photos(rng)
    days = rng.integers(3650, size=len(photos.subject))
    columns = {"cause": np.datetime64("2010-01-01", "s") + 86_400 * days}
    columns |= {"serial": photos.like(days, 0.95), **photos.harmless()}
    return photos.failure(columns, 3.0 * (np.abs(np.subtract(*days[[*photos.pairs]])) > 1826))


def one_code(rng: Generator) -> Question:
    photos = Photos(rng)
    booth = rng.integers(1, 9, len(photos.subject)).astype(float)
    columns = {"cause": booth, "lane": rng.permutation(booth), **photos.harmless()}
    return photos.failure(columns, 2.5 * photos.worse(1.0 * (booth == 5)))


def two_causes_and_their_sum(rng: Generator) -> Question:
    """Either cause is enough, so their effects do not add up."""
    photos = Photos(rng)
    first, second = photos.normal(), photos.normal()
    columns = {"cause_a": first, "cause_b": second, "sum": photos.like(first + second, 0.9)}
    return photos.failure(columns, 3.5 * photos.worse(1.0 * (np.fmax(first, second) > 1.4)), 0.15)


def two_matchers(rng: Generator, kind: type[Versus | Loss], size: float = 0) -> Question:
    """The new one is a little worse everywhere, and much worse under the cause."""
    photos = Photos(rng)
    cause, shared = photos.normal(), photos.chance()
    old, new = (shared + rng.logistic(size=len(shared)) for _ in range(2))
    distances = {"old": old, "new": new + 0.5 + size * photos.worse(1.0 * (cause > 1.1))}
    columns = {"cause" if size else "y": cause, "close": photos.like(cause, 0.8)}
    return kind.of(photos.mated(columns | photos.harmless(), distances, 0.15), "new", "old")


def strangers(rng: Generator, factor: float = 1) -> Question:
    """Two poor photos match each other."""
    photos = Photos(rng, 150, 3)
    cause = photos.normal()
    both = np.minimum(*cause[[*photos.strangers]]) > 0.6
    columns = {"cause" if factor > 1 else "y": cause, "close": photos.like(cause, 0.8)}
    matches = photos.false_matches(np.where(both, factor, 1))
    return photos.false_match(columns | photos.harmless(), matches)


def table(rng: Generator, size: float = 0, each: int = 10) -> Question:
    photos = Photos(rng, 4000 // each, each)
    cause = photos.normal()
    columns = {"cause" if size else "y": cause, "close": photos.like(cause, 0.9)}
    columns |= {f"flag{n}": 1.0 * (photos.normal() > 2 + n / 5) for n in range(5)}
    log_odds = size * (cause > 1.1) + 0.7 * photos.of_people() - 3
    failed = rng.logistic(size=len(cause)) < log_odds
    return rows_of_table(columns | photos.harmless(), failed, photos.subject)


WITHOUT_CAUSE: dict[str, Scene] = {
    "noise": noise,
    "noise, 12 people": partial(noise, people=12, each=15),
    "noise, 85% fail": partial(noise, share=0.85),
    "noise, 1% fail": partial(noise, share=0.01),
    "rare flags on photos and people": rare_flags,
    "weaker scores that never fail": only_middling_scores,
    "versus": partial(two_matchers, kind=Versus),
    "loss": partial(two_matchers, kind=Loss),
    "false matches": strangers,
    "screen": table,
    "screen, no subjects": partial(table, each=1),
}
WITH_CAUSE: dict[str, Scene] = {
    "a slope": slope,
    "a weak slope": partial(slope, size=0.5),
    "a steep slope, 1,000 people": partial(slope, people=1000, size=2.5),
    "a slope, 20 people": partial(slope, people=20, each=15, size=2),
    "a slope, 85% fail": partial(slope, share=0.85),
    "a cliff": cliff,
    "a cliff that most pairs pass": partial(cliff, at=0.2, size=5),
    "a cliff, probes and targets": partial(cliff, views=ORDERED_VIEWS),
    "a rare flag": partial(rare_flags, size=3.5),
    "a rare disaster": rare_disaster,
    "missing values": missing_values,
    "the time between two dates": time_between,
    "one code of eight": one_code,
    "two causes and their sum": two_causes_and_their_sum,
    "versus": partial(two_matchers, kind=Versus, size=3),
    "loss": partial(two_matchers, kind=Loss, size=3),
    "false matches": partial(strangers, factor=8),
    "screen": partial(table, size=2),
    "screen, no subjects": partial(table, size=2, each=1),
}


def shares_named(scene: Scene, repeats: int, seed: int = 0) -> tuple[float, float]:
    """Return the share of draws that name every cause, and the share that name anything else."""
    outcomes = []
    for question in map(scene, np.random.default_rng(seed).spawn(repeats)):
        causes = {name for name in columns_of(question) if name.startswith("cause")}
        named = set(found_in(question)["column"])
        outcomes.append((causes <= named, bool(named - causes)))
    found, harmless = np.mean(outcomes, axis=0)
    return found, harmless
