"""Compare the degraded probes with the clean gallery, at the thresholds of the clean photos."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import bic
from bic.spreading import slices
from covstudy.core.about import Caution
from covstudy.core.arrays import Flags, Indices
from covstudy.core.tables import HALF, MATCHER, ResultTable, real
from covstudy.evidence.criteria import ByScore, Criterion
from covstudy.experiments.perturb.degrading import DegradedProbes
from covstudy.experiments.perturb.design import Design
from covstudy.experiments.perturb.response import Judgements
from covstudy.matching.comparers import Vectors
from covstudy.matching.match import match
from covstudy.matching.matchers import frames_of
from covstudy.matching.models.running import RunningModels
from covstudy.matching.protocol import Protocol
from covstudy.matching.training import ReadyMatchers
from covstudy.parallel.workers import Workers

PROBES_AT_ONCE = 50  # Their vectors under every treatment are held together.

THRESHOLDS = ResultTable(
    "thresholds",
    "The thresholds that `run` would set on the clean photos. It is empty under `--rank`.",
    [MATCHER, HALF],
    [real("threshold", "The largest distance that matches.")],
)


@dataclass(frozen=True)
class CleanCriterion:
    """A criterion with each matcher's threshold for each half, if it goes by scores."""

    criterion: Criterion
    thresholds: Mapping[str, Sequence[float]]
    cautions: list[Caution]

    @classmethod
    def of(cls, criterion: Criterion, ready: ReadyMatchers, workers: Workers) -> "CleanCriterion":
        """Set the thresholds as `run` would on the clean photos."""
        if not isinstance(criterion, ByScore):
            return cls(criterion, {}, [])
        no_groups = ready.dataset.metadata[[]]
        evidence = match(ready, criterion, no_groups, workers)
        decisions = {name: criterion.decide(evidence, name) for name in ready.comparers}
        thresholds = {name: decision.thresholds for name, decision in decisions.items()}
        return cls(criterion, thresholds, criterion.cautions(evidence, decisions))

    def threshold(self, matcher: str, half: int) -> float | None:
        return self.thresholds[matcher][half] if self.thresholds else None

    def table(self) -> pd.DataFrame:
        return THRESHOLDS.of(
            {"matcher": name, "half": half, "threshold": threshold}
            for name, per_half in self.thresholds.items()
            for half, threshold in enumerate(per_half)
        )


class ExperimentResults(NamedTuple):
    judgements: dict[str, Judgements]  # By matcher.
    eye_distance: float  # The median over the probes, in pixels.
    notes: list[str]


def carry_out(
    design: Design,
    ready: ReadyMatchers,
    clean: CleanCriterion,
    running: RunningModels,
    workers: Workers,
) -> ExperimentResults:
    """Judge each pair with its probe clean, and then under each treatment."""
    halves, engines = ready.protocol.halves, frames_of(ready.matchers)
    probes = [np.unique(design.probe[half.is_probe[design.probe]]) for half in halves]
    degraded = DegradedProbes(design, np.concatenate(probes), ready, running, workers)
    totals = {n: Judgements.empty(design.n_versions, len(design.probe)) for n in ready.comparers}
    for number, (half, own) in enumerate(zip(halves, probes, strict=True)):
        for some in (own[part] for part in slices(len(own), PROBES_AT_ONCE)):
            for name, vectors in degraded.take(len(some)).items():
                gallery = ready.comparers[name][number]
                assert isinstance(gallery, Vectors)
                vectors = vectors.astype(gallery.vectors.dtype, copy=False)
                is_acquired = np.asarray(vectors.any(axis=1)) | (name in engines)  # Even if black.
                batch = _Batch(design, half, some, gallery, vectors, is_acquired)
                in_parallel = workers.map(f"Matching with {name}")
                totals[name] += batch.judged(
                    clean.criterion, clean.threshold(name, number), in_parallel
                )
    notes = degraded.finish()
    return ExperimentResults(totals, float(np.median(degraded.eye_distances)), notes)


@dataclass(frozen=True)
class _Batch:
    """Some probes of one half against its clean gallery. `vectors` go by probe and then version."""

    design: Design
    half: Protocol
    probes: Indices
    clean: Vectors
    vectors: NDArray
    is_acquired: Flags

    def judged(self, criterion: Criterion, threshold: float | None, map: bic.Map) -> Judgements:
        design, subject, n_versions = self.design, self.half.subject, self.design.n_versions
        result = Judgements.empty(n_versions, len(design.probe))
        rows = np.flatnonzero(self.is_acquired)
        gallery = np.flatnonzero(self.half.in_gallery & self.clean.usable)
        if not len(rows) or not len(gallery):
            return result
        scorer = self.clean.make_scorer(self.vectors[rows], self.clean.vectors[gallery])
        subjects = subject[self.probes[rows // n_versions]], subject[gallery]

        pairs = np.flatnonzero(np.isin(design.probe, self.probes) & np.isin(design.target, gallery))
        first_row = n_versions * self.probes.searchsorted(design.probe[pairs])
        place, version = np.nonzero(self.is_acquired[first_row[:, None] + np.arange(n_versions)])
        probe = rows.searchsorted(first_row[place] + version)
        target = gallery.searchsorted(design.target[pairs[place]])
        found = bic.search(scorer, *subjects, probe, target, map=map)
        result.success[version, pairs[place]] = criterion.succeeds(
            found.distance, found.rank, threshold
        )
        if threshold is not None:
            n_own = np.bincount(subjects[1], minlength=subject.max() + 1)[subjects[0]]
            np.add.at(result.impostors, rows % n_versions, len(gallery) - n_own)
            for matched, _ in bic.false_matches(scorer, *subjects, threshold, map=map):
                np.add.at(result.false_matches, rows[matched] % n_versions, 1)
        return result
