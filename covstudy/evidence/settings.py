"""What is asked of a study's evidence."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from covstudy.core.about import Cap
from covstudy.core.arguments import Strings, at_least
from covstudy.core.errors import InputError
from covstudy.evidence.criteria import Criterion, Weakest
from covstudy.evidence.levels import choose_crossed


@dataclass(frozen=True)
class Analysis:
    """The settings of an analysis. A screened table brings its outcomes, and has no criterion."""

    criterion: Criterion | None
    cap: Cap
    cross: list[str]  # Two metadata columns, or none.
    seed: int
    where: str | None = None
    gate: float | None = None  # By how much a later matcher may fail more than the first.
    is_cross_given: bool = False

    @classmethod
    def of(
        cls,
        criterion: Criterion | None,
        pairs_per_subject: int | str | None,
        cross: Strings | None,
        seed: int,
        where: str | None = None,
    ) -> "Analysis":
        """Check the options of these names."""
        seed = at_least(0, "--seed", seed)
        return cls(criterion, _cap(pairs_per_subject), _two_columns(cross), seed, where)

    def gated(self, margin: float | None, matchers: Mapping[str, str]) -> "Analysis":
        """Check --gate, for a study of these matchers, each with the option that gave it."""
        if margin is None:
            return self
        if not 0 <= margin < 1:
            raise InputError(
                f"--gate is {margin:g}. Give a share of the pairs, such as 0.01 for one point."
            )
        if len(matchers) < 2:
            raise InputError(
                "--gate compares later matchers with the first, and this study has only one. Name "
                "the released matcher first, and then the new one."
            )
        if len(options := dict.fromkeys(matchers.values())) > 1:
            raise InputError(
                "--gate compares later matchers with the first, but the order of "
                f"{' and '.join(options)} is not known. Give all the matchers with one of these "
                "options, the released one first; or leave out --gate and read comparison.csv."
            )
        if isinstance(self.criterion, Weakest):
            raise InputError(
                "Under --weakest every matcher fails the same share, so --gate would pass any. "
                "Give --threshold, --fmr or --rank."
            )
        return replace(self, gate=margin)

    def crossing(self, metadata: pd.DataFrame) -> "Analysis":
        """Find the columns to cross among these, or choose two if none were named."""
        found = choose_crossed(metadata, self.cross)
        return replace(self, cross=found, is_cross_given=bool(self.cross))


def _two_columns(cross: Strings | None) -> list[str]:
    names = [name.strip() for name in (cross.split(",") if isinstance(cross, str) else cross or ())]
    if names and not len(names) == len({name.casefold() for name in names}) == 2:
        raise InputError(f"--cross is {','.join(names)}. Name two metadata columns, as in sex,age.")
    return names


def _cap(pairs_per_subject: int | str | None) -> Cap:
    if pairs_per_subject is None:
        return None
    if str(pairs_per_subject).lower() == "all":
        return "all"
    if not str(pairs_per_subject).isdecimal():
        raise InputError(
            f"--pairs-per-subject is {pairs_per_subject}. Give a whole number, or all."
        )
    return at_least(1, "--pairs-per-subject", int(pairs_per_subject))
