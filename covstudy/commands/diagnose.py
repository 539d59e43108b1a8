"""`diagnose`: a failure model for a study, checks at capture, and what follows from them."""

from covstudy.analysis.diagnosis import results
from covstudy.analysis.diagnosis.checks import MODEL_CHECK
from covstudy.analysis.diagnosis.quality import REJECTED_SHARE
from covstudy.analysis.screening.observations import Observations
from covstudy.commands.keywords import documented
from covstudy.core import arguments as a
from covstudy.core.about import as_json
from covstudy.core.errors import InputError
from covstudy.core.kinds import find_column, is_date, is_text, untestable_columns
from covstudy.evidence.people import is_named_for_people
from covstudy.evidence.stored import in_order_of_evidence, stored_evidence
from covstudy.parallel.workers import start
from covstudy.render.notes import NOTES, with_worded_notes
from covstudy.study import WITH_PREDICTORS, Study, as_study, saved

MODEL_FORMAT = 2  # Format 1 lacks `checks`.


@documented
def diagnose(
    study: Study | a.Location,
    *,
    quality: a.Strings | None = None,
    reject: float = REJECTED_SHARE,
    adjust: a.Strings | None = None,
    seed: int = 0,
    jobs: int | None = None,
    quiet: bool = False,
) -> Study:
    """Add checks at capture, a failure model and odds ratios to a study and its folder."""
    study, seed = as_study(study, *WITH_PREDICTORS), a.at_least(0, "--seed", seed)
    observations, evidence = study.observations(), None
    adjusted, scores = _adjusted(observations, adjust), _scores(observations, quality)
    asked = results.Asked(adjusted, scores, a.share("--reject", reject, example="0.1"), seed)
    if not observations.is_table:
        observations = Observations(study.about, in_order_of_evidence(study.tables, study.arrays))
        evidence = stored_evidence(study.about, dict(observations.tables), study.arrays)
    with start(jobs, quiet=quiet) as workers:
        found = results.diagnose(observations, evidence, asked, workers.map("Fitting models"))
    # New dicts, since a study shares its parts with those that were analysed from it.
    study.tables = study.tables | with_worded_notes(found.tables, study.about)
    stored = {"format": MODEL_FORMAT, "models": found.models, "checks": found.checks}
    study.documents = study.documents | {"model": as_json(stored)}
    study.about = study.about | {
        "diagnosis": {"adjust": adjusted, "quality": scores, "reject": float(reject), "seed": seed}
    }
    return saved(study, study.folder)


def _columns(observations: Observations, option: str, names: a.Strings | None) -> list[str]:
    about = observations.about
    columns = observations.covariates[[*about["metadata"], *about.get("measured", ())]]
    found = (find_column(columns, name, f"{option} names") for name in a.as_list(names))
    return list(dict.fromkeys(found))


def _adjusted(observations: Observations, names: a.Strings | None) -> list[str]:
    adjusted = _columns(observations, "--adjust", names)
    for name, note in untestable_columns(observations.covariates[adjusted]).items():
        raise InputError(f"--adjust {name}: that column is {NOTES[note]}. Group its values.")
    return adjusted


def _scores(observations: Observations, names: a.Strings | None) -> list[str]:
    scores = _columns(observations, "--quality", names)
    for name, column in observations.covariates[scores].items():
        if is_text(column) or is_date(column) or column.nunique() < 2:
            raise InputError(
                f"--quality {name}: a check needs a column of numbers that differ. Give a score, "
                "or a flag as 1 and 0."
            )
        if not observations.is_table and observations.about["views"][str(name)] == ["value"]:
            raise InputError(
                f"--quality {name}: that column never differs between a subject's images, so it "
                "would reject people and not photos. Give a score of each image."
            )
        if is_named_for_people(str(name)):
            raise InputError(
                f"--quality {name}: by its name, that column describes people, and a check must "
                "not reject anyone for that. If it is a score of the photo, rename it."
            )
        if name == MODEL_CHECK:
            raise InputError(f"--quality {name}: our own check has that name. Rename the column.")
    return scores
