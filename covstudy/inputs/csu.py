"""CSU's distance directories: a file per probe, named like it, with a line per target."""

from pathlib import Path

import numpy as np

from covstudy.errors import InputError
from covstudy.inputs.comparisons import Scores, Side, comparisons, refuse_large
from covstudy.inputs.directories import list_files, refuse_undecodable
from covstudy.inputs.tables import read_words


def read_distance_directory(folder: Path) -> Scores:
    probes = sorted(list_files(folder))
    if not probes:
        raise InputError(f"{folder} is empty. Give a file of scores or a CSU distance directory.")
    refuse_undecodable(probes, folder)
    positions: dict[str, int] = {}
    targets, scores = [], []
    for probe in probes:
        table = read_words(folder / probe, ["image", "distance"])
        refuse_large(len(probes), len(table), str(folder))
        names = table.text("image")
        targets.append(np.array([positions.setdefault(n, len(positions)) for n in names], np.int32))
        scores.append(table.numbers("distance"))
    lengths = [len(row) for row in scores]
    if min(lengths) < max(lengths):
        raise InputError(
            f"{folder / probes[np.argmin(lengths)]} has {min(lengths)} distances, and "
            f"{probes[np.argmax(lengths)]} has {max(lengths)}. Check that each file is whole."
        )
    rows = np.repeat(np.arange(len(probes), dtype=np.int32), lengths)
    return comparisons(
        str(folder),
        Side(rows, np.array(probes, dtype=object)),
        Side(np.concatenate(targets), np.array(list(positions), dtype=object)),
        np.concatenate(scores),
    )
