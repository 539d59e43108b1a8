"""What success means. A new criterion is a class here, an entry in `CRITERIA`, and its option."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from covstudy.analysis.evidence import Evidence, Impostors
from covstudy.analysis.features import ORDERED_VIEWS, UNORDERED_VIEWS
from covstudy.arguments import at_least, share
from covstudy.arrays import Flags, Floats
from covstudy.errors import InputError

FEW_FALSE_MATCHES = 20  # Ten, where both directions of a comparison are counted.


@dataclass(frozen=True)
class Decision:
    """Which of one matcher's pairs succeed and, if their scores decide, each half's threshold."""

    success: Flags
    thresholds: list[float]


class Criterion(ABC):
    """A rule that parts the mated pairs into successes and failures."""

    keyword: ClassVar[str]  # Of its option, and of its entry in the settings of `study.json`.
    views: ClassVar[tuple[str, ...]]
    is_ordered: ClassVar[bool]  # Whether a pair's two directions are different trials.
    value: Any

    @property
    def setting(self) -> Any:
        """Its entry in the settings of `study.json`."""
        return {self.keyword: self.value}

    @abstractmethod
    def decide(self, evidence: Evidence, matcher: str) -> Decision: ...

    @abstractmethod
    def check(self, has_ranks: bool, without_scores: list[str]) -> None:
        """Refuse a study that this criterion cannot judge, given the matchers without scores."""

    @abstractmethod
    def cautions(self, evidence: Evidence, decisions: Mapping[str, Decision]) -> list[str]:
        """Return what a reader should know about these decisions."""


@dataclass(frozen=True)
class Rank(Criterion):
    """The target comes at this rank or better."""

    value: int
    keyword = "rank"
    views = ORDERED_VIEWS
    is_ordered = True

    def __post_init__(self) -> None:
        at_least(1, "--rank", self.value)

    def decide(self, evidence: Evidence, matcher: str) -> Decision:
        return Decision(evidence.matchers[matcher].rank <= self.value, [])

    def check(self, has_ranks: bool, without_scores: list[str]) -> None:
        if not has_ranks:
            raise InputError(
                "The scores list only some comparisons, so there are no ranks. Judge them with "
                "--fmr or --weakest, or list every probe against the whole gallery."
            )

    def cautions(self, evidence: Evidence, decisions: Mapping[str, Decision]) -> list[str]:
        n_empty = {name: np.isnan(scored.rank).sum() for name, scored in evidence.matchers.items()}
        return [
            f"{name} has no score for {count:,} of the {len(evidence.probe):,} pairs. These "
            "failures to acquire count as failures."
            for name, count in n_empty.items()
            if count
        ]


class ByScore(Criterion):
    """The pair's distance is within a threshold, which each half of the subjects sets anew."""

    views = UNORDERED_VIEWS
    is_ordered = False

    @property
    def fmr(self) -> float | None:
        """The false match rate whose threshold must be found among all comparisons, if any."""
        return None

    @abstractmethod
    def threshold(self, matcher: str, mated: Floats, impostors: Impostors | None) -> float:
        """Return the largest distance that matches, given one half's scores."""

    def decide(self, evidence: Evidence, matcher: str) -> Decision:
        thresholds = []
        for half in range(evidence.n_halves):
            mated, impostors = evidence.mated(matcher, half), evidence.impostors(matcher, half)
            if not len(mated):
                raise InputError(f"{matcher} has no score for any mated pair. Check its file.")
            counted = evidence.counted_rows("thresholds", matcher=matcher, half=half)
            if len(counted):
                thresholds.append(float(counted["threshold"].iloc[0]))
            else:
                thresholds.append(self.threshold(matcher, mated, impostors))
        distance = evidence.matchers[matcher].distance
        return Decision(distance <= np.array(thresholds)[evidence.half], thresholds)

    def check(self, has_ranks: bool, without_scores: list[str]) -> None:
        for name in without_scores:
            raise InputError(
                f"{name} gives ranks but no scores, which --{self.keyword} needs. Judge the study "
                f"with --rank 1, or leave {name} out."
            )


@dataclass(frozen=True)
class AtFMR(ByScore):
    """The pair matches at the most lenient threshold that keeps to this false match rate."""

    value: float
    keyword = "fmr"

    def __post_init__(self) -> None:
        share("--fmr", self.value, example="0.001")

    @property
    def fmr(self) -> float:
        return self.value

    def threshold(self, matcher: str, mated: Floats, impostors: Impostors | None) -> float:
        if impostors is None:
            raise InputError(
                "This study kept no scores between different subjects, which a false match rate "
                "needs: it was run under --rank, or by an older covstudy. Run it again with --fmr, "
                "or study its weakest mated scores with --weakest 0.1."
            )
        if not impostors.count:
            raise InputError(
                f"{matcher} has no scores between different subjects, which a false match rate "
                "needs. Add them, or study its weakest mated scores with --weakest 0.1."
            )
        return impostors.threshold(self.value)

    def cautions(self, evidence: Evidence, decisions: Mapping[str, Decision]) -> list[str]:
        counts = [half.n_directed for s in evidence.matchers.values() for half in s.impostors]
        if not counts or min(counts) * self.value >= FEW_FALSE_MATCHES:
            return []
        return [
            f"{min(counts):,} impostor comparisons are too few for a false match rate of "
            f"{100 * self.value:g}%: it allows fewer than {FEW_FALSE_MATCHES} false matches, so "
            "the threshold hangs on the few closest impostors. Add subjects, or give a larger "
            "--fmr."
        ]


@dataclass(frozen=True)
class Weakest(ByScore):
    """The pair is not among this weakest share of the mated scores."""

    value: float
    keyword = "weakest"

    def __post_init__(self) -> None:
        share("--weakest", self.value, example="0.1")

    def threshold(self, matcher: str, mated: Floats, impostors: Impostors | None) -> float:
        """Cut between two distinct scores, where the share that fails is nearest."""
        distances, counts = np.unique(mated, return_counts=True)
        if len(distances) < 2:
            raise InputError(
                f"{matcher} gives every mated pair the same score, so none is among the weakest. "
                "Judge it with --fmr or --rank."
            )
        failing = len(mated) - counts.cumsum()[:-1]
        return float(distances[np.abs(failing - self.value * len(mated)).argmin()])

    def cautions(self, evidence: Evidence, decisions: Mapping[str, Decision]) -> list[str]:
        said = []
        for name, decision in decisions.items():
            scored = ~np.isnan(evidence.matchers[name].distance)
            failing = 1 - decision.success[scored].mean()
            # The two directions of a pair may always tie, which is not worth a remark.
            if abs(failing - self.value) > max(0.0005, 2 * evidence.n_halves / scored.sum()):
                said.append(
                    f"The scores of {name} tie, so its weakest {failing:.1%} fail: the nearest to "
                    f"{100 * self.value:g}% that the ties allow."
                )
        return said


CRITERIA = {criterion.keyword: criterion for criterion in (Rank, AtFMR, Weakest)}


def criterion_in(options: Mapping[str, Any]) -> Criterion | None:
    """Return the criterion that a command's keywords or a study's settings name, if they do."""
    given = [keyword for keyword in CRITERIA if options.get(keyword) is not None]
    if len(given) > 1:
        raise InputError(f"--{' and --'.join(given)} each say what success means. Give only one.")
    return CRITERIA[given[0]](options[given[0]]) if given else None
