"""`figures` and `export`: what a study gives to a paper and to other software."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from covstudy import folders, store
from covstudy.analysis.distributions import distribution_of
from covstudy.analysis.questions import THESIS_VIEWS, VIEWS
from covstudy.errors import InputError
from covstudy.study.result import WITH_PREDICTORS, Study, as_study, glossary
from covstudy.study.settings import Location, at_least, check_output_file, local_path

FIGURE_FORMATS = ("pdf", "svg", "png")
MAX_PANELS = 24
BLOCK_CELLS = 2**22


def figures(
    study: Study | Location, out: Location | None = None, *, top: int = 6, format: str = "pdf"
) -> list[Path]:
    """Draw each question's top predictors, like the thesis's figures 5.2 and 5.3, and a heat map.

    They go into `out`, by default the folder "figures" of the study. Returns their paths.
    """
    from covstudy.render import publication as draw

    study, format = as_study(study, *WITH_PREDICTORS), format.lower()
    if format not in FIGURE_FORMATS:
        raise InputError(f"--format is {format}. Choose from {', '.join(FIGURE_FORMATS)}.")
    if at_least(1, "--top", top) > MAX_PANELS:
        raise InputError(f"--top is {top}. A figure holds up to {MAX_PANELS} predictors.")
    if out is None and study.folder is None:
        raise InputError("This study has no folder. Save it first, or give `out`.")
    folder = local_path(out or Path(study.folder or "") / store.FIGURES)

    files, words = {}, glossary(study.about)
    for number, question in enumerate(study.questions, 1):
        tests = study.screen[study.screen["question"] == question.name].dropna(subset="p")
        if tests.empty:
            continue
        panels = []
        for test in tests.head(top).to_dict("records"):
            panels.append((test, distribution_of(study.features, question, test)))
        stem = draw.file_stem(number, question.name)
        top_figure = draw.top_predictors(panels, question.matchers, words)
        files[f"{stem}-top.{format}"] = draw.encode(top_figure, format)
        heat_map = draw.heat_map(tests, question.matchers, words)
        files[f"{stem}-heatmap.{format}"] = draw.encode(heat_map, format)
    if not files:
        raise InputError("No predictor of this study could be tested, so there is nothing to draw.")
    folders.publish(folder, files)
    return [folder / name for name in files]


def export(study: Study | Location, out: Location | None = None) -> pd.DataFrame | None:
    """Write the wide pair table of thesis 5.2.1 as CSV or Parquet or, without `out`, return it.

    It is `pairs.csv` followed by each covariate of the subject, and by each covariate of the image
    as `NAME.probe`, `NAME.target` and, if it is a number or a date, `NAME.diff`.
    """
    study = as_study(study, "run")
    if out is None:
        return pd.concat(_wide_blocks(study))
    check_output_file(out)
    store.save_table(_wide_blocks(study), local_path(out))
    return None


def _wide_blocks(study: Study) -> Iterator[pd.DataFrame]:
    views = study.about["views"]
    n_rows = max(1, BLOCK_CELLS // (len(THESIS_VIEWS) * len(views) + study.pairs.shape[1]))
    for start in range(0, len(study.pairs), n_rows):
        rows = slice(start, start + n_rows)
        pairs, columns = study.pairs.iloc[rows], {}
        for name in views:
            column = study.images[name].array
            probe, target = column[study.features.probe[rows]], column[study.features.target[rows]]
            if views[name] == ["value"]:
                columns[f"{name}.value" if name in pairs else name] = probe
                continue
            columns |= {f"{name}.probe": probe, f"{name}.target": target}
            if pd.api.types.is_numeric_dtype(column):
                columns[f"{name}.diff"] = VIEWS["diff"](np.asarray(probe), np.asarray(target))
            elif name in study.features.dates:
                columns[f"{name}.diff"] = (probe - target) / np.timedelta64(1, "D")
        yield pd.concat([pairs, pd.DataFrame(columns, pairs.index)], axis=1)
