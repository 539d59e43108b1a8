"""Whether the tables of a study still fit each other, after someone has edited them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from covstudy.core.about import About
from covstudy.core.arrays import Flags, Tables
from covstudy.core.compact import positions

LISTS_OF_IMAGES = (
    *("pairs", "condition_examples", "hardest_images", "hardest_pairs", "suspects"),
    *("non_mated_pairs", "look_alikes", "attracting_images"),
)
LISTS_OF_TESTS = (
    *("screen", "findings", "score_findings"),
    *("false_match_screen", "false_match_findings"),
)


def disagreements(about: About, tables: Tables) -> Iterator[str]:
    """Describe each place where a table contradicts another, or lacks what the others need."""
    if "pairs" not in tables:
        return
    pairs = tables["pairs"]
    for name in ["screened", *(f"{matcher}.success" for matcher in about["matchers"])]:
        if name in pairs:
            yield from _first(
                pairs[name], (pairs[name] != 0) & (pairs[name] != 1), "pairs", "and must be 1 or 0"
            )
    yield from _first(pairs["subject"], pairs["subject"].isna(), "pairs", "and must be a name")
    if "non_mated_pairs" in tables:
        flag, weight = (tables["non_mated_pairs"][name] for name in ("false_match", "weight"))
        yield from _first(flag, ~flag.isin([0, 1]), "non_mated_pairs", "and must be 1 or 0")
        yield from _first(weight, ~(weight > 0), "non_mated_pairs", "and must be above 0")
    for table in filter(tables.__contains__, LISTS_OF_TESTS):
        asked = tables[table]["question"]
        yield from _first(asked, ~asked.isin(about["questions"]), table, "which study.json lacks")
    if "images" in tables:
        yield from _about_images(tables)


def _about_images(tables: Tables) -> Iterator[str]:
    images, pairs = tables["images"], tables["pairs"]
    names = images["image"]
    if (unfit := names.duplicated() | names.isna()).any():
        yield from _first(names, unfit, "images", "but each image needs a name of its own")
        return
    for table in filter(tables.__contains__, LISTS_OF_IMAGES):
        for side in tables[table].columns.intersection(["image", "other_image", "probe", "target"]):
            listed = tables[table][side]
            yield from _first(listed, ~listed.isin(names), table, "which images.csv lacks")
    if "members" in tables:
        listed = tables["members"]["template"]
        yield from _first(listed, ~listed.isin(names), "members", "which images.csv lacks")
        yield from _first(names, ~names.isin(listed), "images", "which members.csv lacks")
    subject, subjects = pd.factorize(images["subject"], use_na_sentinel=False)
    subject, stated = subject.astype(np.int32), positions(pairs["subject"], subjects)
    for side in ("probe", "target"):
        differs = subject[positions(pairs[side], names)] != stated
        yield from _first(pairs["subject"], differs, "pairs", f"unlike its {side}'s in images.csv")


def _first(
    column: pd.Series, is_wrong: pd.Series | Flags, table: str, problem: str
) -> Iterator[str]:
    if is_wrong.any():
        row = int(np.argmax(is_wrong))
        value = column.iloc[row]
        shown = "empty" if pd.isna(value) else value
        yield f"in row {row + 2:,} of {table}.csv, {column.name} is {shown}, {problem}"
