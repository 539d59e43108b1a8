"""Refuse, before any work is done, an output that could not or should not be written."""

from collections.abc import Sequence

from covstudy.core.arguments import Location, input_paths, local_path
from covstudy.core.errors import InputError
from covstudy.storage import files, folders, study_folder


def check_study_folder(out: Location | None, kind: str, inputs: Sequence[object] = ()) -> None:
    """Refuse a folder in which a new study would replace an edit, or one of the `inputs`."""
    if out is not None:
        study_folder.check_destination(local_path(out), kind, input_paths(inputs))


def check_table_file(out: Location | None, inputs: Sequence[object] = ()) -> None:
    if out is None:
        return
    path = local_path(out)
    if path.is_dir() or path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"-o {out} is not a table's name. Give a file ending in .csv or .parquet.")
    if files.first_among(input_paths(inputs), [path]):
        raise InputError(f"{out} is also an input, which would be lost. Give -o another name.")
    study = folders.read_manifest(path.parent, study_folder.ABOUT)
    if study and path.name in study["files"]:
        raise InputError(f"{out} is part of a study, which would be damaged. Give -o another name.")
    files.check_replaceable(path)
