"""The images, subjects and pairs on which a matcher fails most."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from covstudy.core.arrays import Flags, Floats, Indices, Positions, unordered_keys
from covstudy.core.compact import positions, row_chunks, sums, widened
from covstudy.core.tables import MATCHER, ResultTable, integer, real, text
from covstudy.evidence.pairs import a_row_of_each
from covstudy.stats.intervals import jeffreys_low

N_HARDEST = 10
N_HARDEST_PAIRS = 6
MAX_IMAGES_PER_SUBJECT = 3


_SUBJECT = text("subject", "Whose it is.")
_IMPOSTOR = text("impostor", "The closest image of another subject.")
_RATES = [
    integer("failures", "Its failed pairs."),
    integer("pairs", "All its pairs."),
    real("rate", "Their ratio."),
    real("rate_low", "The lower Jeffreys limit of that, which orders the list."),
]
HARDEST_IMAGES = ResultTable(
    "hardest_images",
    f"The {N_HARDEST} images with the surest high failure rate, as probe or as target.",
    keys=[MATCHER, text("image", "The image.")],
    values=[_SUBJECT, *_RATES, _IMPOSTOR, text("mate", "Its closest mate, if it is a probe.")],
)
HARDEST_SUBJECTS = ResultTable(
    "hardest_subjects",
    "The same for subjects.",
    keys=[MATCHER, text("subject", "The subject.")],
    values=[*_RATES, text("impostor_subject", "Who is most often closest in their failures.")],
)
HARDEST_PAIRS = ResultTable(
    "hardest_pairs",
    "The worst failure of each of the subjects who have the worst ones.",
    keys=[MATCHER, text("probe", "One image."), text("target", "The other.")],
    values=[
        _SUBJECT,
        real("distance", "Between the two."),
        real("rank", "The target's."),
        _IMPOSTOR,
    ],
)


@dataclass(frozen=True)
class PerImage:
    """One matcher's pairs, summed by image.

    Attributes
    ----------
    images : DataFrame
        Each `image` with its `subject`, its number of `mates`, and a probe's closest `impostor`.
    as_probe, as_target : DataFrame
        Its distinct `pairs` and `failures`, and the `badness` of both directions.
    n_failed : ndarray of shape (n_images,)
        A probe's failures, counting those that its mates have too.
    """

    pairs: pd.DataFrame
    matcher: str
    images: pd.DataFrame
    as_probe: pd.DataFrame
    as_target: pd.DataFrame
    n_failed: Floats

    @classmethod
    def of(
        cls, pairs: pd.DataFrame, matcher: str, subject_of: pd.Series, is_distinct: Flags
    ) -> Self:
        probe, target = (positions(pairs[side], subject_of.index) for side in ("probe", "target"))
        n_images, failed = len(subject_of), _failed(pairs, matcher)
        images = pd.DataFrame({"image": subject_of.index.array, "subject": subject_of.array})
        images["mates"] = _count_mates(probe, target, n_images)
        images["impostor"] = _impostors(pairs, matcher, probe, n_images)
        badness = pairs[_badness(pairs, matcher)].to_numpy(float)
        terms = {"failures": failed & is_distinct, "pairs": is_distinct, "badness": badness}
        as_probe, as_target = (
            pd.DataFrame({name: sums(side, n_images, values) for name, values in terms.items()})
            for side in (probe, target)
        )
        return cls(pairs, matcher, images, as_probe, as_target, sums(probe, n_images, failed))


def hardest_images(summed: PerImage) -> pd.DataFrame:
    """Each mate is one trial, in however many directions it was compared. See `_hardest_first`."""
    images = summed.images.rename(columns={"mates": "trials"})
    table = _hardest_first(images.join(summed.as_probe + summed.as_target))
    table = table.groupby("subject").head(MAX_IMAGES_PER_SUBJECT).head(N_HARDEST)
    matchers = [summed.matcher] * len(table)
    return table.assign(mate=closest_mates(summed.pairs, matchers, table["image"]))


def closest_mates(
    pairs: pd.DataFrame, matchers: Iterable[str], probes: pd.Series
) -> list[str | None]:
    """Return each probe's closest target, by the matcher beside it."""
    wanted = pd.Index(probes).unique()
    place = positions(pairs["probe"], wanted)
    theirs, closest = np.flatnonzero(place >= 0), []
    for matcher, probe in zip(matchers, probes, strict=True):
        own = theirs[place[theirs] == wanted.get_loc(probe)]
        order = np.argsort(pairs[f"{matcher}.distance"].to_numpy(float)[own], kind="stable")
        closest.append(pairs["target"].iloc[own[order[0]]] if len(own) else None)
    return closest


def hardest_subjects(summed: PerImage) -> pd.DataFrame:
    """Each couple of images is a trial, but there is at most one for each image after the first.

    Further couples only reuse images, and one bad image fails in all of its own.
    """
    images = summed.images
    counts = summed.as_probe.assign(mates=images["mates"], compared=images["mates"] > 0)
    table = counts.groupby(images["subject"]).sum()
    table["trials"] = np.minimum(table.pop("mates") // 2, table.pop("compared") - 1)
    table = _hardest_first(table.reset_index()).head(N_HARDEST)

    is_theirs = (summed.n_failed > 0) & images["subject"].isin(table["subject"])
    theirs = images.assign(failures=summed.n_failed)[is_theirs]
    rival = theirs["impostor"].map(images.set_index("image")["subject"])
    rivals = theirs.assign(rival=rival).groupby(["subject", "rival"])
    commonest = rivals["failures"].sum().groupby("subject").idxmax().map(lambda both: both[1])
    return table.assign(impostor_subject=table["subject"].map(commonest))


def hardest_pairs(pairs: pd.DataFrame, matcher: str) -> pd.DataFrame:
    badness = _badness(pairs, matcher)

    def worst_per_subject(rows: pd.DataFrame) -> pd.DataFrame:
        failures = rows[_failed(rows, matcher) & rows[badness].notna()]
        return failures.loc[failures.groupby("subject", observed=True)[badness].idxmax()]

    candidates = (widened(worst_per_subject(pairs.iloc[rows])) for rows in row_chunks(len(pairs)))
    worst = worst_per_subject(pd.concat(candidates)).nlargest(N_HARDEST_PAIRS, badness)
    names = {f"{matcher}.{column}": column for column in ("distance", "rank", "impostor")}
    return worst[["probe", "target", "subject", *names]].rename(columns=names)


def _failed(pairs: pd.DataFrame, matcher: str) -> Flags:
    return pairs[f"{matcher}.success"].to_numpy() == 0


def _badness(pairs: pd.DataFrame, matcher: str) -> str:
    """Name the column that says how bad a failure is."""
    return f"{matcher}.rank" if pairs[f"{matcher}.rank"].notna().any() else f"{matcher}.distance"


def _count_mates(probe: Positions, target: Positions, n_images: int) -> Indices:
    """Count the images with which each was compared, in either direction."""
    couples = unordered_keys(probe, target, n_images)
    couples.sort()
    is_first = np.r_[True, couples[1:] != couples[:-1]]
    mates = np.zeros(n_images, np.intp)
    for rows in row_chunks(len(couples)):
        for side in np.divmod(couples[rows][is_first[rows]], n_images):
            mates += np.bincount(side, minlength=n_images)
    return mates


def _impostors(
    pairs: pd.DataFrame, matcher: str, probe: Positions, n_images: int
) -> ExtensionArray:
    """Return the name of each image's closest impostor, which only probes have."""
    rows = a_row_of_each(probe, n_images)
    names = pairs[f"{matcher}.impostor"].array.take(rows, allow_fill=True)
    return widened(pd.DataFrame({"name": names}))["name"].array


def _hardest_first(table: pd.DataFrame) -> pd.DataFrame:
    """Add the failure `rate`, and sort by `rate_low`, its lower 95% Jeffreys limit.

    A count of failures would put the most photographed first, and the rate itself the least.
    Clopper and Pearson's limit is too cautious on few trials, and so favours many photos again.
    """
    table = table[table["failures"] > 0]
    rate, trials = table["failures"] / table["pairs"], table["trials"]
    low = jeffreys_low(rate * trials, (1 - rate) * trials)
    order = np.lexsort((-table["badness"] / table["pairs"], -rate, -low))
    return table.assign(rate=rate, rate_low=low).iloc[order].drop(columns=["badness", "trials"])
