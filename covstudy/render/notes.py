"""Words for the codes that analysis leaves: a table's notes, and what a reader must know."""

import re
from collections.abc import Iterator

import pandas as pd

from covstudy.analysis.diagnosis.model import N_FOLDS
from covstudy.core.about import About, Caution
from covstudy.core.arrays import Tables
from covstudy.core.errors import some
from covstudy.core.kinds import MAX_LEVELS
from covstudy.core.tables import Note
from covstudy.render.glossary import kind_words
from covstudy.render.numbers import count, rate, rate_as_given
from covstudy.stats.significance import MIN_SUBJECTS

# {a} and {b} are what the subjects of a question's two groups have, such as "a failure".
NOTES = {
    Note.NO_VALUES: "no values",
    Note.CONSTANT: "constant",
    Note.AN_ID: "left out: an id",
    Note.TOO_MANY_LEVELS: f"left out: more than {MAX_LEVELS} levels",
    Note.FEW_SUBJECTS_IN_A: f"fewer than {MIN_SUBJECTS} subjects with {{a}}",
    Note.FEW_SUBJECTS_IN_B: f"fewer than {MIN_SUBJECTS} subjects with {{b}}",
    Note.ONE_SUBJECT_IN_ALL_OF_A: "too few subjects with {a}",
    Note.ONE_SUBJECT_IN_ALL_OF_B: "too few subjects with {b}",
    Note.NO_INTERVAL: "too few subjects for an interval",
    Note.ESTIMATED: "estimated from a sample of the comparisons",
    Note.ONLY_A_BOUND: "the target allows no false match, so there is only a lower bound",
    Note.THRESHOLD_AS_GIVEN: "the interval leaves out the threshold's own chance",
    Note.FEW_LEVELS: f"fewer than two levels have {MIN_SUBJECTS} subjects",
    Note.LOWEST_IS_ZERO: "no ratio, as the lowest rate is zero",
    Note.FEW_IN_LEVEL: "too few subjects for a ratio",
    Note.FEW_ELSEWHERE: "too few subjects in the other levels for a ratio",
    Note.NO_ERRORS: "no ratio, as it has no error",
    Note.NO_ERRORS_ELSEWHERE: "no ratio, as the other levels have no error",
    Note.FEW_ERRORS: "too few errors for a ratio",
    Note.FEW_FOR_THRESHOLD: "too few comparisons to set one",
    Note.ROUGH_THRESHOLD: "it rests on few false matches",
    Note.BEYOND_FLOOR: "it lies beyond the scores that are known",
    Note.THRESHOLD_PER_HALF: "each half has its own",
    Note.FEW_TO_FOLD_IN_A: f"fewer than {N_FOLDS} subjects with {{a}}",
    Note.FEW_TO_FOLD_IN_B: f"fewer than {N_FOLDS} subjects with {{b}}",
    Note.NO_PREDICTOR_VARIES: "no predictor varies",
    Note.NOTHING_OF_PHOTOS: "nothing is known of the images that differs within a subject",
    Note.NOTHING_TO_REJECT: "none can be told to be among the worst",
    Note.NO_PAIR_LEFT: "no pair keeps both its images",
    Note.NO_EQUAL_FMR: "too few false matches are known to set the threshold anew",
    Note.END_IN_DOUBT: "the folds disagree on which end is bad",
    Note.TERM_MOSTLY_MISSING: "left out: missing for most pairs",
    Note.TERM_LACKS_LEVELS: f"left out: needs 2 to {MAX_LEVELS} levels",
    Note.TERM_CONSTANT: "left out: constant",
    Note.TERM_FOLLOWS: "left out: it follows from the other terms",
    Note.TERM_RARELY_DIFFERS: f"fewer than {MIN_SUBJECTS} subjects differ in it",
    Note.TERM_SEPARATES: "no finite odds ratio: it separates the groups",
}
# Users' own names for an outcome column in which 1 probably means a failure.
FAILURE_WORDS = re.compile("fail|error|miss|reject|wrong", re.IGNORECASE)


def with_worded_notes(tables: Tables, about: About) -> Tables:
    """Return new results with each code in a `note` column in words."""

    def word(code: str, question: str | None) -> str:
        if question is None:
            return NOTES[Note(code)]
        asked = about["questions"][question]
        say = kind_words(asked["kind"], asked["matchers"])
        return NOTES[Note(code)].format(a=say.one_of_a, b=say.one_of_b)

    def worded(table: pd.DataFrame) -> pd.DataFrame:
        noted = table[table["note"].notna()]
        questions = noted.get("question", [None] * len(noted))
        words = pd.Series(map(word, noted["note"], questions), noted.index, object)
        return table.assign(note=table["note"].mask(table["note"].notna(), words))

    # The users' own columns, one of which may be headed "note", lie in `images` and `pairs`.
    return {
        name: worded(table) if "note" in table and name not in ("images", "pairs") else table
        for name, table in tables.items()
    }


def about_the_data(about: About) -> list[str]:
    """Return what a reader must know about the inputs and the protocol."""
    said = [*as_recorded(about), *_on_engines(about), *_on_table(about), *_on_pose(about)]
    return list(dict.fromkeys(said))


def as_recorded(about: About) -> list[str]:
    """Return the notes on the input, and the cautions of the analysis."""
    return [*about["notes"], *(_in_words(caution, about) for caution in about.get("cautions", ()))]


def on_old_results(about: About) -> str:
    """Say that a study's results are those of an earlier release, if they are."""
    if not about.get("old_base"):
        return ""
    version = about["versions"]["covstudy"]
    base = "failure rates are pooled over a sample of each subject's rows"
    if about["kind"] == "run":
        base = (
            "failure rates are pooled over a sample of each person's pairs, and some counts take "
            "both directions of a comparison"
        )
    said = (
        f"These results are those of covstudy {version}, on its old base: {base}. Its conditions "
        "are left out."
    )
    if version == "0.1.0":
        said += " Its p-values for rare yes/no values and within subjects were too small."
    if "diagnosis" in about and not about["diagnosis"].get("old_base"):
        said += " Only the failure model is newer, and its rates count each person once."
    whole = " on the whole study" if "where" in about["settings"] else ""
    return f"{said} `covstudy analyze`{whole} renews the results."


def _in_words(caution: Caution, about: About) -> str:
    settings = about["settings"]
    match caution["code"]:
        case "no_score":
            return (
                f"{caution['matcher']} has no score for {count(caution['count'])} of the "
                f"{count(caution['total'])} pairs. These failures to acquire count as failures."
            )
        case "few_impostors":
            more = (
                "List more pairs of two people" if "listed" in about["counts"] else "Add subjects"
            )
            return (
                f"{count(caution['count'])} impostor comparisons are too few for a false match "
                f"rate of {rate_as_given(settings['fmr'])}: it allows fewer than "
                f"{caution['total']} false matches, so the threshold hangs on the few closest "
                f"impostors. {more}, or give a larger --fmr."
            )
        case "tied_scores":
            return (
                f"The scores of {caution['matcher']} tie, so its weakest "
                f"{rate(caution['share'])} fail: the nearest to "
                f"{rate_as_given(settings['weakest'])} that the ties allow."
            )
        case "no_impostors_kept":
            return (
                "This study kept no scores between different subjects, as it was run under --rank "
                "or by covstudy 0.1.0. So it gives no false match rate that it had not counted "
                "before. Use `covstudy run` with --fmr or --threshold to get them."
            )
        case "ids":
            return (
                "Not tested, being ids (whole numbers that all differ): "
                f"{some(caution['names'], quoted=False)}. If one is a measure, add 0.5 to it."
            )
        case "free_text":
            return (
                f"Not tested, being text with more than {MAX_LEVELS} values: "
                f"{some(caution['names'], quoted=False)}. Group the values."
            )
        case "subset":
            of_images = about["kind"] == "run"
            return (
                f"This is a subset of {count(caution['total'], 'image' if of_images else 'row')}."
                + " Thresholds and ranks are those of the whole study." * of_images
                + " The whole study's report has the notes on its input." * bool(caution["count"])
            )
        case "as_worded":
            return caution["text"]


def _on_engines(about: About) -> Iterator[str]:
    if not (training := about.get("training")):
        return
    own = " and ".join(name for name, option in about["matchers"].items() if option != "--matcher")
    n_skipped, of_templates = about["counts"]["skipped"], "templates" in about["counts"]
    if own and n_skipped and of_templates:
        yield (
            f"The built-in engines cannot use the {count(n_skipped, 'unusable member image')}. "
            f"For a comparison with {own} on equal terms, give their --eyes or --exclude them."
        )
    elif own and n_skipped:
        yield (
            f"The built-in engines cannot score the {count(n_skipped, 'unusable image')}. "
            f"So their pairs fail for the engines, and they are impostors for {own} "
            "alone. For a comparison on equal terms, give their --eyes or --exclude them."
        )
    if training["source"] is None:
        if own:
            yield (
                "The built-in engines rank each half of the subjects apart, and all matchers get "
                f"the same gallery. That halves the gallery of {own} too; --train keeps it whole."
            )
    elif training["shared_images"] or training["shared_subjects"]:
        unit = "member image" if of_templates else "image"
        yield (
            f"The training set shares {count(training['shared_images'], unit)} and "
            f"{count(training['shared_subjects'], 'subject name')} with the test set. Engines do "
            "far better on people whom they were trained on."
        )


def _on_pose(about: About) -> Iterator[str]:
    measured, counts = about.get("measured", ()), about["counts"]
    if "EYE_DIST" not in measured or "YAW" in about["views"]:
        return
    ways = [] if about["settings"].get("aligned") else ["give five landmarks with --eyes"]
    if "DETECTION_SCORE" not in measured and counts.get("without_file") != counts["images"]:
        ways.append(f"find {'them' if ways else 'five landmarks'} with --detector yunet")
    if ways:
        yield f"Pose was not measured: {', or '.join(ways)}."


def _on_table(about: About) -> Iterator[str]:
    if about["kind"] != "screen":
        return
    (outcome,) = about["matchers"]
    if not about["settings"]["success"] and FAILURE_WORDS.search(outcome):
        yield f"If 1, true or yes in {outcome} means failure, run again with --success 0."
    if not about["settings"]["clustered"]:
        yield (
            "Rows are taken as independent. If several come from one person, name the column "
            "that says who with --subject, or the p-values are too small."
        )
