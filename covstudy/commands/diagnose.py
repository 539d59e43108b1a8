"""`diagnose`: a failure model for a study, and what follows from it."""

from covstudy import arguments, store
from covstudy.analysis import diagnosis
from covstudy.analysis.covariates import find_column, with_too_many_levels
from covstudy.analysis.features import Key
from covstudy.arguments import UNMEASURED, Location, Names
from covstudy.errors import InputError
from covstudy.study import WITH_PREDICTORS, Study, as_study, saved
from covstudy.workers import start

MODEL_FORMAT = 1


def diagnose(
    study: Study | Location,
    *,
    adjust: Names = None,
    seed: int = 0,
    jobs: int | None = None,
    quiet: bool = False,
) -> Study:
    """Add odds ratios, a failure model and what follows from it to a study and its folder.

    `adjust` names further columns that the odds ratios are adjusted for.
    """
    study, seed = as_study(study, *WITH_PREDICTORS), arguments.at_least(0, "--seed", seed)
    columns = study.covariates[[*study.about["metadata"], *study.about.get("measured", ())]]
    adjusted = [find_column(columns, name, "--adjust names") for name in arguments.as_list(adjust)]
    adjusted = list(dict.fromkeys(adjusted))
    for name, note in with_too_many_levels(columns[adjusted]).items():
        raise InputError(f"--adjust {name}: that column is {note}. Group its values.")
    findings = {
        question: list(zip(table["predictor"], table["view"], strict=True))
        for question, table in study.tables["findings"].groupby("question")
    }
    with start(jobs, quiet=quiet) as workers:
        tables, models = diagnosis.diagnose(
            study.pairs,
            study.questions,
            _model_keys(study),
            findings,
            columns[adjusted],
            study.levels,
            images_are_rows=study.is_table,
            seed=seed,
            map=workers.map("Fitting models"),
        )
    study.tables |= tables
    study.documents["model"] = store.plain({"format": MODEL_FORMAT, "models": models})
    study.about["diagnosis"] = {"adjust": adjusted, "seed": seed}
    return saved(study, study.folder)


def _model_keys(study: Study) -> list[Key]:
    """Return all that is known of a photo. The model rejects photos, so it must not see people."""
    keys = study.features.keys
    if study.is_table:  # Its rows are no photos, and every column has the view "value".
        return keys
    # An image that cannot be measured gets no probability, so that flag would serve nothing.
    return [(name, view) for name, view in keys if view != "value" and name != UNMEASURED]
