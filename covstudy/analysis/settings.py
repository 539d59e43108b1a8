"""What is asked of a study's evidence."""

from dataclasses import dataclass, replace

import pandas as pd

from covstudy.about import Cap
from covstudy.analysis.criteria import Criterion
from covstudy.analysis.levels import choose_crossed
from covstudy.arguments import Strings, at_least
from covstudy.errors import InputError


@dataclass(frozen=True)
class Analysis:
    """The settings of an analysis. A screened table brings its outcomes, and has no criterion."""

    criterion: Criterion | None
    cap: Cap
    cross: list[str]  # Two metadata columns, or none.
    seed: int
    where: str | None = None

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

    def crossing(self, metadata: pd.DataFrame) -> "Analysis":
        """Find the columns to cross among these, or choose two if none were named."""
        return replace(self, cross=choose_crossed(metadata, self.cross))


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
