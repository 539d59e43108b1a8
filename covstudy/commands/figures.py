"""`figures`: a study's charts, drawn for a paper."""

from pathlib import Path

from covstudy import arguments as a
from covstudy import folders, store
from covstudy.analysis.distributions import distribution_of
from covstudy.errors import InputError
from covstudy.keywords import documented
from covstudy.study import WITH_PREDICTORS, Study, as_study

FIGURE_FORMATS = ("pdf", "svg", "png")
MAX_PANELS = 24


@documented
def figures(
    study: Study | a.Location, out: a.Location | None = None, *, top: int = 6, format: str = "pdf"
) -> list[Path]:
    """Draw each question's top predictors, like the thesis's figures 5.2 and 5.3, and a heat map.

    They go into `out`, by default the folder "figures" of the study. Returns their paths.
    """
    from covstudy.render import publication as draw

    study, format = as_study(study, *WITH_PREDICTORS), format.lower()
    if format not in FIGURE_FORMATS:
        raise InputError(f"--format is {format}. Choose from {', '.join(FIGURE_FORMATS)}.")
    if a.at_least(1, "--top", top) > MAX_PANELS:
        raise InputError(f"--top is {top}. A figure holds up to {MAX_PANELS} predictors.")
    if out is None and study.folder is None:
        raise InputError("This study has no folder. Save it first, or give `out`.")
    folder = a.local_path(out or Path(study.folder or "") / store.FIGURES)

    files, words, seen = {}, study.glossary(), study.observations()
    for number, question in enumerate(seen.all_questions, 1):
        tests = seen.tests[seen.tests["question"] == question.name].dropna(subset="p")
        if tests.empty:
            continue
        panels = []
        for test in tests.head(top).to_dict("records"):
            panels.append((test, distribution_of(question, test)))
        stem = draw.file_stem(number, question.name)
        top_figure = draw.top_predictors(panels, question, words)
        files[f"{stem}-top.{format}"] = draw.encode(top_figure, format)
        heat_map = draw.heat_map(tests, question, words)
        files[f"{stem}-heatmap.{format}"] = draw.encode(heat_map, format)
    if not files:
        raise InputError("No predictor of this study could be tested, so there is nothing to draw.")
    folders.publish(folder, files)
    return [folder / name for name in files]
