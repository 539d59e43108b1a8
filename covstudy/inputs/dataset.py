"""The images of a study, with all that has been joined to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covstudy.core.arrays import Flags, Indices
from covstudy.core.tables import ResultTable, text
from covstudy.inputs.columns import without_unused_levels
from covstudy.inputs.landmarks.reader import LANDMARK_COLUMNS
from covstudy.inputs.members import MEDIA_COLUMNS, MEMBER, Members
from covstudy.inputs.names import Names, match_names
from covstudy.inputs.scores.comparisons import PairList
from covstudy.inputs.tables.table import plain

SKIPPED = ResultTable(
    "skipped",
    "The images that are unusable.",
    keys=[text("image", "The image.")],
    values=[
        text("reason", "Why."),
        text("problem", "The kind of reason, such as `copy` or `no_face`.", optional=True),
    ],
)


@dataclass(frozen=True)
class Dataset:
    """Every table and array has one row per image.

    Attributes
    ----------
    name : str
        What a report calls the set.
    images : DataFrame
        `image`, `subject`, `file` (a path, pixels or None) and the landmarks that were given.
    metadata : DataFrame
    entries : mapping of matcher name to ndarray
        Where each image stands in that matcher's file, or -1.
    marks : mapping of name to ndarray
        Flags by role: "probe", "gallery", "member" of a template, and "imageless" for names that
        are no image.
    notes : tuple of str
        What a reader must know of the inputs, such as the names that matched nothing.
    skipped : DataFrame
        Each `image` that was found unusable, with the `reason`. It may have left the other tables.
    listed : PairList or None
        The rows of `--pairs`, under our names for the images that we have.
    names_subjects : bool
        False if the input only groups the images, and we named each group after one of them.
    templates : Templates or None
        If it is given, each row here is a template, with the `file` and landmarks of one image.
        Images that are in none stay until the first `take`, so that joins still find them.
    unit : str
        What a note calls one row. The report of a study of templates means those by "image".
    """

    name: str
    images: pd.DataFrame
    metadata: pd.DataFrame
    entries: Mapping[str, Indices] = field(default_factory=dict)
    marks: Mapping[str, Flags] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    skipped: pd.DataFrame = field(default_factory=lambda: SKIPPED.of([]))
    listed: PairList | None = None
    names_subjects: bool = True
    templates: "Templates | None" = None
    unit: str = "image"

    def __len__(self) -> int:
        return len(self.images)

    @property
    def subject(self) -> Indices:
        return pd.factorize(self.images["subject"], sort=True)[0]

    @property
    def has_file(self) -> Flags:
        return self.images["file"].notna().to_numpy()

    @property
    def landmarks(self) -> NDArray[np.float64]:
        """The given eyes, nose and mouth corners, of shape (n_images, 5, 2), or NaN."""
        return self.images.reindex(columns=LANDMARK_COLUMNS).to_numpy(float).reshape(-1, 5, 2)

    @property
    def photos(self) -> "Dataset":
        """The images themselves, also where the rows are templates."""
        return self.templates.images if self.templates else self

    def marked(self, role: str, default: bool) -> Flags:
        return self.marks.get(role, np.full(len(self), default))

    def locate(self, names: Names, what: str) -> tuple[Indices, list[str]]:
        """Return each name's row or -1, and a note if some have none. `what` names the file."""
        ours = self.images["image"]
        return match_names(names, ours, what, self.unit, are_templates=bool(self.templates))

    def take(self, kept: Flags) -> Self:
        if kept.all() and not self.templates:
            return replace(self, metadata=without_unused_levels(self.metadata))
        return replace(
            self,
            templates=self.templates and self.templates.take(kept),
            images=self.images[kept].reset_index(drop=True),
            metadata=without_unused_levels(self.metadata[kept].reset_index(drop=True)),
            entries={name: entry[kept] for name, entry in self.entries.items()},
            marks={role: flags[kept] for role, flags in self.marks.items()},
        )

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))


@dataclass(frozen=True)
class Templates:
    """What the rows of a dataset are made of. `column` is the user's heading of their names."""

    members: Members
    images: Dataset
    column: str = "template"

    @classmethod
    def stored(cls, rows: pd.DataFrame, members: pd.DataFrame) -> Self:
        """Return those of a study, given its `images.csv` and its `members.csv`."""
        template = pd.Index(rows["image"]).get_indexer(members["template"])
        image, names = pd.factorize(members["image"], sort=True)
        subject = rows["subject"].to_numpy()[template[np.unique(image, return_index=True)[1]]]
        images = pd.DataFrame({"image": names, "subject": subject})
        members_of = Members.of(template, image, np.full(len(image), -1))
        return cls(members_of, Dataset("", images, images[[]], unit=MEMBER))

    def take(self, kept: Flags) -> Self:
        """Keep these templates, and the images that they have."""
        members = self.members.of_templates(kept)
        is_used = np.bincount(members.image, minlength=len(self.images)) > 0
        members = replace(members, image=(is_used.cumsum() - 1)[members.image])
        return replace(self, members=members, images=self.images.take(is_used))

    def is_told_by(self, heading: str) -> bool:
        """Tell whether a column says what the templates are made of, and so is no metadata."""
        return plain(heading) in (plain(self.column), "template", *MEDIA_COLUMNS)
