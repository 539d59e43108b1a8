"""Predictors of pairs: each image's value, seen through a view of the two."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from covstudy.arrays import Floats, Indices, Positions

Key = tuple[str, str]  # Predictor and view.

VIEWS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "probe": lambda probe, target: probe,
    "target": lambda probe, target: target,
    "diff": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "absdiff": lambda probe, target: np.abs(probe - target),
    "same": lambda probe, target: np.where(np.isnan(probe + target), np.nan, probe == target),
    "value": lambda probe, target: probe,
}
THESIS_VIEWS = ("probe", "target", "diff")
ORDERED_VIEWS = (*THESIS_VIEWS, "absdiff")
UNORDERED_VIEWS = ("min", "max", "absdiff")
DIFFERENCE_VIEWS = ("diff", "absdiff")


@dataclass(frozen=True)
class Features:
    """Predictors of pairs, computed on demand so that the wide table never has to exist.

    Attributes
    ----------
    columns : mapping of name to ndarray of shape (n_images,)
        Each predictor's value per image; NaN where missing.
    probe, target : ndarray of shape (n_pairs,)
        Each pair's two images. A row of a plain table is a pair of one image with itself.
    keys : list of (predictor, view)
        The combinations that the study tests.
    dates : set of str
        The predictors that are dates, as days since 1970.
    """

    columns: Mapping[str, Floats]
    probe: Positions
    target: Positions
    keys: list[Key]
    dates: frozenset[str] = frozenset()

    def of_rows(self, rows: Indices | slice) -> "Features":
        """Keep these pairs. Their positions are widened once here, and not at every look-up."""
        probe, target = (side[rows].astype(np.intp) for side in (self.probe, self.target))
        return replace(self, probe=probe, target=target)

    def values(self, keys: Sequence[Key], rows: Indices | slice = slice(None)) -> Floats:
        """Return the array of shape (len(keys), n_rows) for these rows of the pairs."""
        probe, target = self.probe[rows], self.target[rows]
        values = np.empty((len(keys), len(probe)))
        for row, (predictor, view) in zip(values, keys, strict=True):
            column = self.columns[predictor]
            row[:] = VIEWS[view](column.take(probe), column.take(target))
        return values
