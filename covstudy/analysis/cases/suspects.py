"""Images that may carry the wrong subject's name."""

import numpy as np
import pandas as pd
from scipy import special

from covstudy.analysis.cases.hardest import closest_mates
from covstudy.core.arrays import Floats
from covstudy.core.compact import positions, row_chunks, sums, widened, with_columns
from covstudy.core.tables import MATCHER, ResultTable, integer, real, text
from covstudy.evidence.pairs import a_row_of_each

MAX_SUSPECTS = 20
MAX_CHANCE = 0.001  # Shared among images that fail all mates: a weak matcher needs more proof.
MATED_QUANTILE = 0.9  # An impostor "matches" if it is closer than this quantile of mated pairs.
ONE_MATE_QUANTILE = 0.5  # One failed pair says little, as the other image may be the bad one.
# In robust standard deviations: the impostor's lead over the mates, and that plus its closeness.
MIN_LEAD = 4.0
MIN_LEAD_AND_CLOSENESS = 6.5
NEARLY_THE_SAME = 0.99  # Closer than this share of the mated pairs, it may be the same photograph.
SD_PER_MAD = 1.4826  # Of a normal distribution.
SUSPECTS = ResultTable(
    "suspects",
    f"Up to {MAX_SUSPECTS} images that may be filed under the wrong person, most suspect first.",
    keys=[MATCHER, text("image", "It fails against all its mates, and matches another subject.")],
    values=[
        text("subject", "Under whom it is filed."),
        text("other_subject", "Whom it looks like."),
        text("impostor", "That one's closest image."),
        integer("mates", "How many mates it fails against."),
        real("mate_distance", "Its mean distance to them."),
        real("impostor_distance", "That to the impostor."),
        integer("pointing_back", "The other's probes whose closest impostor it is."),
        integer("other_images", "All the other's probes."),
        real("chance", "A rough share of right labels that would look as suspect. No p-value."),
        text("mate", "Its closest mate."),
        real(
            "closer_than", "The share of the mated pairs that are farther apart than the impostor."
        ),
        integer(
            "signs",
            "One if `mates` are several, and one if several and most point back. Two if "
            f"`closer_than` is at least {NEARLY_THE_SAME}.",
        ),
    ],
)


def suspect_labels(pairs: pd.DataFrame, matcher: str, subject_of: pd.Series) -> pd.DataFrame:
    """Return up to 20 probes that fail against all their mates and match another subject.

    A weak matcher loses many correct images too, so each is weighed against the set's own habits.
    A matcher without distances or impostors yields no suspects.
    """
    columns = [f"{matcher}.distance", f"{matcher}.impostor_distance"]
    if is_floored := any(np.isinf(pairs[name].to_numpy(float)).any() for name in columns):
        # A comparison beyond a floor is at least as far as any other, which understates a lead.
        known = pairs[columns].to_numpy(float)
        floor = known.max(where=np.isfinite(known), initial=-np.inf)
        beyond = pairs["probe"][np.isinf(known[:, 0])].unique()
        pairs = with_columns(pairs, {name: pairs[name].clip(upper=floor) for name in columns})
    probes = _probes(pairs, matcher, subject_of)
    if probes.empty:
        return pd.DataFrame()
    pointing_back, other_images = _pointing_back(probes)
    lost = probes["failed"] & (probes["impostor_distance"] < probes["closest_mate"])
    halves = probes.groupby("half")
    as_far = halves["mate_distance"].rank(method="max", ascending=False, pct=True)
    as_close = halves["impostor_distance"].rank(method="max", pct=True)
    chance = as_far * as_close * _chance_of_pointing(pointing_back, other_images)
    probes = probes.assign(pointing_back=pointing_back, other_images=other_images, chance=chance)

    matching = _matches_impostor(probes, pairs, matcher)
    rare = chance * lost.sum() <= MAX_CHANCE
    suspects = probes[lost & matching & rare & _stands_out(probes)]
    suspects = suspects.sort_values(["chance", "image"], ignore_index=True)
    if is_floored:
        suspects.loc[suspects["image"].isin(beyond), "mate_distance"] = np.inf
    # A mislabelled image is the closest impostor of its true mates, and can make them fail too.
    impostor_place = pd.Index(suspects["image"]).get_indexer(suspects["impostor"])
    victim = (impostor_place >= 0) & (impostor_place < suspects.index)
    suspects = suspects[~victim].head(MAX_SUSPECTS).reset_index(drop=True)
    return with_grounds(suspects.filter(SUSPECTS.columns).assign(matcher=matcher), pairs)


def with_grounds(suspects: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Add each suspect's closest `mate`, and the `signs` against its label."""
    closeness = _closer_than(suspects, pairs)
    fails_several_mates = suspects["mates"] > 1
    draws_several_photos = suspects["pointing_back"] > np.maximum(1, suspects["other_images"] / 2)
    signs = fails_several_mates.astype(int) + draws_several_photos
    return suspects.assign(
        mate=closest_mates(pairs, suspects["matcher"], suspects["image"]),
        closer_than=closeness,
        signs=signs.mask(closeness >= NEARLY_THE_SAME, 2),
    )


def _closer_than(suspects: pd.DataFrame, pairs: pd.DataFrame) -> Floats:
    """Return the share of its half's mated pairs that are farther than each suspect's impostor."""
    shares = np.zeros(len(suspects))
    if suspects.empty:
        return shares
    half, theirs = pairs["half"], pairs["probe"].isin(suspects["image"])
    half_of = dict(zip(pairs["probe"][theirs], half[theirs], strict=True))
    cases = suspects.groupby(["matcher", suspects["image"].map(half_of)])
    for (matcher, own), rows in cases.indices.items():
        mated = pairs[f"{matcher}.distance"].to_numpy(float)
        mated = mated[(half.to_numpy() == own) & ~np.isnan(mated)]
        farther = [np.count_nonzero(mated > at) for at in suspects["impostor_distance"].iloc[rows]]
        shares[rows] = np.divide(farther, len(mated) + 1)
    return shares


def _probes(pairs: pd.DataFrame, matcher: str, subject_of: pd.Series) -> pd.DataFrame:
    """Return one row per probe that has a scored mate and a closest impostor."""
    distance = pairs[f"{matcher}.distance"].to_numpy(float)
    probe, n_images = positions(pairs["probe"], subject_of.index), len(subject_of)
    scored = np.isfinite(distance) & np.isfinite(
        pairs[f"{matcher}.impostor_distance"].to_numpy(float)
    )
    mates = sums(probe, n_images, scored).astype(int)
    successes = sums(probe, n_images, scored & pairs[f"{matcher}.success"].to_numpy(bool))
    closest, total = np.full(n_images, np.inf), np.zeros(n_images)
    for chunk in row_chunks(len(pairs)):
        its_probe, its_distance = (part[chunk][scored[chunk]] for part in (probe, distance))
        np.minimum.at(closest, its_probe.astype(np.intp), its_distance)
        np.add.at(total, its_probe.astype(np.intp), its_distance)
    kept = mates > 0
    rows = widened(pairs.iloc[a_row_of_each(probe, n_images)[kept]])
    image, impostor = (rows[name].to_numpy(object) for name in ("probe", f"{matcher}.impostor"))
    return pd.DataFrame(
        {
            "image": image,
            "subject": subject_of.reindex(image).to_numpy(object),
            "other_subject": subject_of.reindex(impostor).to_numpy(object),
            "impostor": impostor,
            "half": rows["half"].to_numpy(),
            "mates": mates[kept],
            "failed": successes[kept] == 0,
            "closest_mate": closest[kept],
            "mate_distance": total[kept] / mates[kept],
            "impostor_distance": rows[f"{matcher}.impostor_distance"].to_numpy(float),
        }
    )


def _matches_impostor(probes: pd.DataFrame, pairs: pd.DataFrame, matcher: str) -> pd.Series:
    """Flag the probes whose closest impostor is as close as mates are in that half."""
    distance, limit = pairs[f"{matcher}.distance"].to_numpy(float), np.empty(len(probes))
    for half, rows in probes.groupby("half").indices.items():
        mated = distance[(pairs["half"].to_numpy() == half) & ~np.isnan(distance)]
        quantiles = np.quantile(mated, [MATED_QUANTILE, ONE_MATE_QUANTILE], overwrite_input=True)
        limit[rows] = np.where(probes["mates"].iloc[rows] > 1, *quantiles)
    return probes["impostor_distance"] <= limit


def _stands_out(probes: pd.DataFrame) -> pd.Series:
    """Flag the probes that are outliers by the size of their distances, and not just their order.

    Every set has a worst image, and a look-alike's photos all point to the same one, so shares
    and counts alone accuse correct images.
    """
    impostor, half = probes["impostor_distance"], probes["half"]
    lead = (probes["closest_mate"] - impostor).groupby(half).transform(_robust_z_scores)
    closeness = -impostor.groupby(half).transform(_robust_z_scores)
    return (lead >= MIN_LEAD) & (lead + closeness >= MIN_LEAD_AND_CLOSENESS)


def _robust_z_scores(values: pd.Series) -> pd.Series:
    deviation = values - values.median()
    # Where most scores tie, the median deviation is zero and would make any other one huge.
    return deviation / (SD_PER_MAD * deviation.abs().median() or values.std() or 1)


def _pointing_back(probes: pd.DataFrame) -> tuple[Floats, Floats]:
    """Count the other subject's probes whose closest impostor is this image, and all of them."""
    asked = pd.MultiIndex.from_frame(probes[["other_subject", "image"]])
    pointing = probes.groupby(["subject", "impostor"], sort=False).size()
    others = probes["subject"].value_counts().reindex(probes["other_subject"], fill_value=0)
    return pointing.reindex(asked, fill_value=0).to_numpy(), others.to_numpy()


def _chance_of_pointing(pointing_back: Floats, other_images: Floats) -> Floats:
    """Return the binomial chance of so many pointing back, at the set's usual rate."""
    usual = (pointing_back.sum() + 1) / (other_images.sum() + 2)
    return special.bdtrc(pointing_back - 1, other_images, usual)
