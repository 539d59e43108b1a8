"""How often a matcher fails, and the images, subjects and pairs on which it fails most."""

import numpy as np
import pandas as pd
from scipy import special

from covstudy.analysis.intervals import TAIL, rate_interval
from covstudy.analysis.questions import Failure, Question
from covstudy.arrays import Floats, Indices

N_HARDEST = 10
N_HARDEST_PAIRS = 6
MAX_IMAGES_PER_SUBJECT = 3


def headline_rates(pairs: pd.DataFrame, question: Question) -> dict[str, float]:
    """Return the share of group B among the screened pairs, with an interval by subject.

    For one matcher that is its failure rate, and `all_pairs_rate` is the same over every pair.
    """
    events, trials = np.bincount(question.subject, ~question.in_a), np.bincount(question.subject)
    rate, low, high = rate_interval(events, trials)
    rates = {
        "pairs": len(question.rows),
        "subjects": len(trials),
        "events": int(events.sum()),
        "subjects_with_events": int(np.count_nonzero(events)),
        "rate": float(rate),
        "low": float(low),
        "high": float(high),
    }
    if isinstance(question, Failure):
        rates["all_pairs_rate"] = float(1 - pairs[f"{question.name}.success"].mean())
    return rates


def share_in_groups(flag: Floats, question: Question, name: str) -> dict[str, float]:
    """Return the share of group A and of group B in which a 0/1 value of its rows is set."""
    groups = {"a": flag[question.in_a], "b": flag[~question.in_a]}
    return {f"{name}_{key}": own.mean() if len(own) else np.nan for key, own in groups.items()}


def hardest_images(
    pairs: pd.DataFrame, matcher: str, images: pd.DataFrame, probe: Indices, target: Indices
) -> pd.DataFrame:
    """Return the images with the surest high failure rate, as probe or as target.

    Each mate is one trial, in however many directions it was compared. See `_hardest_first`.
    """

    def per_image(weights: pd.Series) -> np.ndarray:
        return np.bincount(probe, weights, len(images)) + np.bincount(target, weights, len(images))

    table = images[["image", "subject"]].assign(
        failures=per_image(1 - pairs[f"{matcher}.success"]).astype(int),
        pairs=per_image(pd.Series(1, pairs.index)).astype(int),
        badness=per_image(_badness(pairs, matcher).fillna(0)),
        trials=np.bincount(_couples(probe, target).ravel(), minlength=len(images)),
    )
    table = _hardest_first(table).groupby("subject").head(MAX_IMAGES_PER_SUBJECT).head(N_HARDEST)
    return table.assign(impostor=table["image"].map(_impostors_of(pairs, matcher, table["image"])))


def hardest_subjects(pairs: pd.DataFrame, matcher: str, subject_of: pd.Series) -> pd.DataFrame:
    """Return the subjects with the surest high failure rate, and whom they are closest to."""
    failed = pairs[f"{matcher}.success"] == 0
    columns = {"failures": failed, "pairs": 1, "badness": _badness(pairs, matcher)}
    table = pd.DataFrame(columns).groupby(pairs["subject"]).sum()
    table["trials"] = _trials_per_subject(pairs, subject_of)
    table = _hardest_first(table.reset_index()).head(N_HARDEST)
    theirs = pairs[failed & pairs["subject"].isin(table["subject"])]
    rivals = theirs[f"{matcher}.impostor"].map(subject_of).dropna()
    commonest = rivals.groupby(theirs["subject"]).agg(lambda names: names.mode()[0])
    return table.assign(impostor_subject=table["subject"].map(commonest))


def hardest_pairs(pairs: pd.DataFrame, matcher: str) -> pd.DataFrame:
    """Return the worst failure of each of the subjects who have the worst ones."""
    badness = _badness(pairs, matcher)[pairs[f"{matcher}.success"] == 0].dropna()
    worst = badness.groupby(pairs["subject"]).idxmax()
    rows = badness[worst].nlargest(N_HARDEST_PAIRS).index
    names = {f"{matcher}.{column}": column for column in ("distance", "rank", "impostor")}
    return pairs.loc[rows, ["probe", "target", "subject", *names]].rename(columns=names)


def _badness(pairs: pd.DataFrame, matcher: str) -> pd.Series:
    rank = pairs[f"{matcher}.rank"]
    return rank if rank.notna().any() else pairs[f"{matcher}.distance"]


def _couples(probe: Indices, target: Indices) -> Indices:
    """Return each two images that were compared, in either direction, in shape (2, n_couples)."""
    width = max(probe.max(initial=0), target.max(initial=0)) + 1
    keys = np.minimum(probe, target).astype(np.int64) * width + np.maximum(probe, target)
    return np.stack(np.divmod(pd.unique(keys), width))


def _trials_per_subject(pairs: pd.DataFrame, subject_of: pd.Series) -> pd.Series:
    """Count each subject's couples of images, but at most one for each image after the first.

    Further couples only reuse images, and one bad image fails in all of its own.
    """
    couples = _couples(*(subject_of.index.get_indexer(pairs[side]) for side in ("probe", "target")))
    n_images = subject_of.iloc[pd.unique(couples.ravel())].value_counts()
    return subject_of.iloc[couples[0]].value_counts().clip(upper=n_images - 1)


def _hardest_first(table: pd.DataFrame) -> pd.DataFrame:
    """Add the failure `rate`, and sort by `rate_low`, its lower 95% Jeffreys limit.

    A count of failures would put the most photographed first, and the rate itself the least.
    Clopper and Pearson's limit is too cautious on few trials, and so favours many photos again.
    """
    table = table[table["failures"] > 0]
    rate, trials = table["failures"] / table["pairs"], table["trials"]
    low = special.betaincinv(rate * trials + 0.5, (1 - rate) * trials + 0.5, TAIL)
    order = np.lexsort((-table["badness"] / table["pairs"], -rate, -low))
    return table.assign(rate=rate, rate_low=low).iloc[order].drop(columns=["badness", "trials"])


def _impostors_of(pairs: pd.DataFrame, matcher: str, images: pd.Series) -> pd.Series:
    as_probe = pairs[pairs["probe"].isin(images)]
    return as_probe.groupby("probe")[f"{matcher}.impostor"].first()
