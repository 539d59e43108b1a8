"""Which of the user's columns describe people, as against their photos.

What does is audited. It is never something to avoid, to hold equal, or to reject a photo for.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from covstudy.core.arrays import Floats, Indices
from covstudy.core.kinds import as_numbers, column_of, is_code, is_text, untestable_columns
from covstudy.evidence.levels import is_measurement

# These describe people even where they differ between one person's photos.
WORDS_FOR_PEOPLE = re.compile(
    r"\b(age[ds]?|young|youth|child|senior|birth\w*|sex|gender|male|female|race|ethnic\w*|"
    r"african|asian|caucasian|hispanic|indian|(white|black)$|skin\w*|fitzpatrick|monk|"
    r"nationality|religion|hijab|headscarf|turban|disabilit\w*)\b",
    re.IGNORECASE,
)
BETWEEN_WORDS = re.compile(r"[_\d]|(?<=[a-z])(?=[A-Z])")
# Of a column's variance. That leaves room for a wrong label on about one photo in twenty.
MOST_WITHIN_PEOPLE = 0.2


@dataclass(frozen=True)
class People:
    """Judges these `columns` of a table of images, each once, and only when asked."""

    images: pd.DataFrame
    columns: Collection[str]
    subject: Indices
    _judged: dict[str, bool] = field(default_factory=dict)

    def are_described_by(self, predictor: str) -> bool:
        """Tell it for a column, or for one of its levels, such as "occlusion=hijab"."""
        if predictor not in self._judged:
            column = self.images[name := column_of(predictor, self.columns)]
            if name != predictor:
                has_level = column.astype(str) == predictor.removeprefix(f"{name}=")
                column = has_level.astype(float).where(column.notna()).rename(predictor)
            is_inherited = name != predictor and self.are_described_by(name)
            self._judged[predictor] = is_inherited or describes_people(column, self.subject)
        return self._judged[predictor]


def describes_people(column: pd.Series, subject: Indices) -> bool:
    """Tell whether its name or half of its levels' say so, or it stays with each person."""
    if is_measurement(name := str(column.name)) or untestable_columns(column.to_frame()):
        return False
    levels = column.dropna().unique() if is_text(column) else []
    is_named = 0 < len(levels) <= 2 * sum(is_named_for_people(str(level)) for level in levels)
    return is_named or is_named_for_people(name) or _hardly_varies_within(column, subject)


def is_named_for_people(name: str) -> bool:
    return bool(WORDS_FOR_PEOPLE.search(BETWEEN_WORDS.sub(" ", name)))


def gives_each_person_a_level(levels: pd.Series, subject: Indices) -> bool:
    """Tell whether it sorts the people themselves, so that their levels can be dealt out anew.

    An age that changes does not, nor anything that is noted for probes alone.
    """
    n_known = np.bincount(subject, levels.notna())
    is_complete = (n_known == np.bincount(subject))[n_known > 0]
    return bool(2 * is_complete.sum() > len(is_complete)) and _hardly_varies_within(levels, subject)


def commonest_level(levels: pd.Series, subject: Indices) -> Indices:
    """Return the code of each subject's, or -1."""
    counts = _counts(levels.cat.codes.to_numpy(np.intp), subject)
    return np.where(counts.any(axis=1), counts.argmax(axis=1), -1)


def _hardly_varies_within(column: pd.Series, subject: Indices) -> bool:
    """Judge a number by its intraclass correlation, and a category by most of its levels' kappas.

    Each person with two values counts once. Where nobody has two, nothing shows it to vary.
    """
    known = column.notna().to_numpy()
    used = known & (np.bincount(subject, known) > 1)[subject]
    if not used.any():
        return True
    column, subject = column[used], pd.factorize(subject[used])[0]
    n = np.bincount(subject)[:, None]
    if is_text(column) or is_code(column):
        means = _counts(pd.factorize(column)[0], subject) / n
        spread = means * (1 - means)
    else:
        values = as_numbers(column)
        values = values - values[0]  # Or a constant would vary by its round-off.
        means = np.bincount(subject, values)[:, None] / n
        spread = np.bincount(subject, (values - means[subject, 0]) ** 2)[:, None] / n
    within, total = (spread * n / (n - 1)).mean(axis=0), spread.mean(axis=0) + means.var(axis=0)
    return bool(np.mean(within <= MOST_WITHIN_PEOPLE * total) > 0.5)


def _counts(codes: Indices, subject: Indices) -> Floats:
    """Count each subject's images of each level, in the shape (n_subjects, n_levels)."""
    counts = np.zeros((subject.max() + 1, codes.max(initial=0) + 1))
    np.add.at(counts, (subject[codes >= 0], codes[codes >= 0]), 1)
    return counts
