"""Apply an analysis's settings to a study: who succeeds, which pairs are tested, in which views."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from covstudy.core.about import About, Caution
from covstudy.core.arrays import Arrays, Flags, Tables
from covstudy.core.compact import codes_of, with_columns
from covstudy.core.errors import InputError
from covstudy.core.kinds import belongs_to_subjects, untestable_columns
from covstudy.core.scales import scales_in
from covstudy.core.tables import Note
from covstudy.core.views import THESIS_VIEWS
from covstudy.evidence.criteria import (
    CRITERION_SETTINGS,
    AtThreshold,
    Criterion,
    Decision,
    criterion_in,
)
from covstudy.evidence.impostors import Impostors
from covstudy.evidence.pairs import mirrors, sample_per_subject
from covstudy.evidence.scored import Evidence
from covstudy.evidence.settings import Analysis
from covstudy.evidence.stored import PAIRS, in_order_of_evidence, stored_evidence
from covstudy.evidence.subsets import images_where, rows_where

MATCHER_COLUMNS = ("distance", "rank", "success", "impostor", "impostor_distance")
FURTHER_EVIDENCE = ("members", "searches", "listed_pairs")
Halves = Sequence[tuple[Impostors, float]]  # Each half's non-mated pairs, and its threshold.


@dataclass(frozen=True)
class Decided:
    """A study whose pairs have outcomes. A screened table has no evidence and no decisions.

    `is_distinct` flags the pairs that are not merely the mirror image of another. `whole` is the
    evidence that set the thresholds: `evidence` itself, unless that is a subset.
    """

    about: About
    tables: Tables
    is_distinct: Flags
    evidence: Evidence | None = None
    decisions: Mapping[str, Decision] = field(default_factory=dict)
    criterion: Criterion | None = None
    whole: Evidence | None = None

    @property
    def at_thresholds(self) -> dict[str, Halves]:
        """The halves of each matcher that has a threshold and non-mated pairs."""
        matchers = self.evidence.matchers if self.evidence else {}
        halves = {
            name: list(zip(scored.impostors, self.decisions[name].thresholds, strict=False))
            for name, scored in matchers.items()
        }
        return {name: own for name, own in halves.items() if any(len(i.distance) for i, _ in own)}


def decide(about: About, tables: Tables, arrays: Arrays, analysis: Analysis) -> Decided:
    """Return the study without its earlier results, and ready for new ones."""
    about = about | {"cautions": []}
    if analysis.criterion is None:
        decided = _rows_of_table(about, tables["pairs"], analysis.where)
    else:
        tables = in_order_of_evidence(tables, arrays)
        decided = _judged(about, tables, arrays, analysis.criterion, analysis.where)
    about, pairs, is_distinct = decided.about, decided.tables["pairs"], decided.is_distinct
    subject = codes_of(pairs["subject"])
    screened = is_distinct.copy()
    screened[is_distinct], cap = sample_per_subject(
        subject[is_distinct], analysis.cap, analysis.seed
    )

    metadata = decided.tables.get("images", pairs)[about["metadata"]]
    settings: Any = {
        key: value for key, value in about["settings"].items() if key not in CRITERION_SETTINGS
    }
    settings |= {
        "pairs_per_subject": cap,
        "pairs_per_subject_given": analysis.cap,
        "cross": analysis.cross,
        "seed": analysis.seed,
    }
    cautions = list(_left_out(metadata))
    if analysis.criterion and decided.evidence:
        settings |= analysis.criterion.setting
        cautions = analysis.criterion.cautions(decided.evidence, decided.decisions) + cautions
        cautions += _without_impostors(decided)
        if analysis.gate is not None and isinstance(analysis.criterion, AtThreshold):
            _check_false_matches_compare(decided.evidence)
    if analysis.is_cross_given:  # A later analysis inherits this with the columns.
        settings["cross_given"] = True
    if analysis.where:
        settings["where"] = analysis.where
    counts: Any = {"pairs": len(pairs), "screened": int(screened.sum())}
    counts["distinct_pairs"] = int(is_distinct.sum())
    about = about | {
        "settings": settings,
        "counts": about["counts"] | counts,
        "cautions": about["cautions"] + cautions,
    }
    about.pop("diagnosis", None)
    about.pop("planted", None)
    about.pop("gate", None)
    pairs = with_columns(pairs, {"screened": screened.astype(np.int8 if decided.evidence else int)})
    return replace(decided, about=about, tables=decided.tables | {"pairs": pairs})


def _rows_of_table(about: About, rows: pd.DataFrame, where: str | None) -> Decided:
    if where:
        about, rows = rows_where(about, rows, where)
    return Decided(about, {"pairs": rows}, np.ones(len(rows), bool))


def _judged(
    about: About, tables: Tables, arrays: Arrays, criterion: Criterion, where: str | None
) -> Decided:
    evidence = stored_evidence(about, tables, arrays)
    if criterion != criterion_in(about["settings"], scales_in(about)):
        evidence = replace(evidence, counted={})
    criterion.check(about["counts"]["whole_gallery"], evidence.without_scores)
    decisions = {name: criterion.decide(evidence, name) for name in evidence.matchers}

    by_probe = criterion.is_ordered or evidence.has_roles
    views = ["probe"] if evidence.targets_are_imageless else list(criterion.views)
    if evidence.has_roles and "probe" not in views:
        views += THESIS_VIEWS
    whole = evidence
    if where:
        about, tables, evidence, kept = images_where(about, tables, evidence, where)
        decisions = {name: replace(d, success=d.success[kept]) for name, d in decisions.items()}
    images, pairs = tables["images"], tables["pairs"]
    of_subjects = belongs_to_subjects(images[about["metadata"]], evidence.subject)
    column_views = {name: ["value"] if fixed else views for name, fixed in of_subjects.items()}
    about = about | {
        "pair_views": views,
        "by_probe": by_probe,
        "views": dict.fromkeys(about["measured"], views) | column_views,
    }
    success = {f"{name}.success": d.success.astype(np.int8) for name, d in decisions.items()}
    columns = [f"{name}.{column}" for name in decisions for column in MATCHER_COLUMNS]
    pairs = with_columns(pairs, {"screened": np.zeros(len(pairs), np.int8), **success})
    pairs = pd.DataFrame({name: pairs[name] for name in [*PAIRS.columns, *columns]}, copy=False)
    is_distinct = np.ones(len(pairs), bool)
    if not criterion.is_ordered:
        scores = [scored.distance for scored in evidence.matchers.values()]
        is_distinct = ~mirrors(evidence.probe, evidence.target, scores)
    kept_tables = {"images": images, "pairs": pairs, "skipped": tables["skipped"]}
    kept_tables |= {name: tables[name] for name in FURTHER_EVIDENCE if name in tables}
    return Decided(about, kept_tables, is_distinct, evidence, decisions, criterion, whole)


def _check_false_matches_compare(evidence: Evidence) -> None:
    """Refuse a gate that a matcher could pass by matching more strangers unseen."""
    halves = {name: scored.impostors for name, scored in evidence.matchers.items()}
    lacking = [name for name, kept in halves.items() if not any(half.count for half in kept)]
    lists_mates_alone = all(halves.values()) and len(lacking) == len(halves)
    if lacking and not lists_mates_alone:
        raise InputError(
            f"--gate also compares false matches, and this study has no scores of {lacking[0]} "
            "between different subjects. Give them to `covstudy run` with --threshold and --gate."
        )


def _without_impostors(decided: Decided) -> list[Caution]:
    assert decided.evidence is not None
    by_score = any(decision.thresholds for decision in decided.decisions.values())
    has_impostors = all(scored.impostors for scored in decided.evidence.matchers.values())
    return [Caution(code="no_impostors_kept")] if by_score and not has_impostors else []


def _left_out(metadata: pd.DataFrame) -> Iterator[Caution]:
    reasons = untestable_columns(metadata)
    if ids := [name for name in reasons if reasons[name] is Note.AN_ID]:
        yield Caution(code="ids", names=ids)
    if texts := [name for name in reasons if name not in ids]:
        yield Caution(code="free_text", names=texts)
