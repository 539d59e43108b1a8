"""Which images make up each template, and what a template takes from them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from covstudy.core.arrays import Flags, Indices
from covstudy.core.errors import MAX_PAIRS, refuse_beyond
from covstudy.core.tables import ResultTable, text

TEMPLATE_COLUMNS = ("template", "templateid", "tid", "attempt", "attemptid")
MEDIA_COLUMNS = ("media", "mediaid", "mid")
IMAGE_COUNT = "IMAGES"  # The predictor that every template has.
MEMBER = "member image"  # What notes call one, since the report then means a template by "image".
MEMBERS = ResultTable(
    "members",
    "The images of each template, under `--templates`. In all other tables an image is a template.",
    keys=[text("template", "The template."), text("image", "One of its images.")],
    values=[],
)


@dataclass(frozen=True)
class Members:
    """Row i puts `image[i]` into `template[i]`. Both are positions, and no template is empty.

    The rows ascend by template, and then by `medium`: the video that an image is a frame of, or -1.
    """

    template: Indices
    image: Indices
    medium: Indices

    @classmethod
    def of(cls, template: Indices, image: Indices, medium: Indices) -> Self:
        order = np.lexsort((image, medium, template))
        return cls(template[order], image[order], medium[order])

    @property
    def sizes(self) -> Indices:
        return np.bincount(self.template)

    def of_templates(self, kept: Flags) -> Self:
        rows = kept[self.template]
        template = (kept.cumsum() - 1)[self.template[rows]]
        return replace(self, template=template, image=self.image[rows], medium=self.medium[rows])

    def first(self, preferred: Flags) -> Indices:
        """Return each template's first image of those flagged, or else its first."""
        order = np.lexsort((~preferred[self.image], self.template))
        return self.image[order[self.sizes.cumsum() - self.sizes]]

    def overlapping(self) -> tuple[Indices, Indices]:
        """Return each two templates that share an image, in both orders."""
        uses = np.bincount(self.image)
        remedy = "Put each image into fewer templates."
        refuse_beyond(MAX_PAIRS, int(uses @ (uses - 1)), "overlaps", "--templates", remedy)
        rows = pd.DataFrame({"template": self.template, "image": self.image})[uses[self.image] > 1]
        both = rows.merge(rows, on="image")
        first, second = both["template_x"].to_numpy(), both["template_y"].to_numpy()
        return first[first != second], second[first != second]

    def pooled(self, of_images: pd.DataFrame) -> pd.DataFrame:
        """Give each template its images' mean of each number, and the categories they share."""
        columns = {}
        for name, column in of_images.items():
            groups = column.iloc[self.image].groupby(self.template)
            if column.dtype.kind in "fM":
                # Round-off must not make a person's age differ between their templates.
                columns[name] = groups.mean().clip(groups.min(), groups.max())
            else:
                columns[name] = groups.first().where(groups.nunique() == 1)
        return pd.DataFrame(columns, pd.RangeIndex(len(self.sizes)))

    def table(self, templates: pd.Series, images: pd.Series) -> pd.DataFrame:
        """Return `members.csv`, given the names."""
        template, image = templates.array.take(self.template), images.array.take(self.image)
        return MEMBERS.of(pd.DataFrame({"template": template, "image": image}))
