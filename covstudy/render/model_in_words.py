"""What `diagnose` adds to a summary: how well its model predicts, and what using it would gain."""

from covstudy.render.glossary import KindWords
from covstudy.render.numbers import count, fixed, percent
from covstudy.render.rows import About, Row, Rows
from covstudy.render.wording import unit


def diagnosis(question: str, about: About, rows: Rows, say: KindWords) -> list[str]:
    """Say what a question's failure model found, and what it would gain."""
    models = rows("model", question=question)
    if not models:
        return []
    (model,) = models
    if model["auc"] is None:
        return [f"No model was fitted: {say.in_plain_words(model['note'])}."]
    auc, low, high = (fixed(model[key]) for key in ("auc", "auc_low", "auc_high"))
    auc += f" (95% interval {low} to {high})"
    useful = model["auc_low"] is not None and model["auc_low"] > 0.5
    said = [
        f"On subjects that it never saw, the model tells {say.contrast} with an AUC of {auc}."
        if useful
        else f"The model found nothing: on subjects that it never saw its AUC is {auc}."
    ]
    for row in rows("rejection", question=question) if useful else ():
        if row["after"] is not None:
            said.append(_rejection(row, about, bool(rows("risk", question=question, rejected=1))))
    return said + [_choice(row) for row in rows("choice", question=question)]


def _rejection(row: Row, about: About, is_listed: bool) -> str:
    things = "rows" if about["kind"] == "screen" else "images"
    change = "fall" if row["after"] < row["before"] else "go"
    return (
        f"Reject the worst {percent(row['rejected'] / row['images'])} of {things}, each judged "
        f"alone, and failures {change} from {percent(row['before'], 1)} to "
        f"{percent(row['after'], 1)}. That keeps {percent(row['pairs_left'] / row['pairs'])} of "
        f"the {unit(about)}s, and leaves {count(row['subjects_lost'])} of "
        f"{count(row['subjects'], 'subject')} with none."
    ) + f" risk.csv lists the {things}, worst first." * is_listed


def _choice(row: Row) -> str:
    gain, low, high = (fixed(100 * row[key], 1) for key in ("gain", "gain_low", "gain_high"))
    verdict = "beats" if row["gain_low"] > 0 else "was not shown to beat"
    return (
        f"Choosing a matcher for each pair {verdict} {row['better']} alone: "
        f"{percent(row['chosen_rate'], 1)} of pairs fail against "
        f"{percent(row['better_rate'], 1)}, a gain of {gain} points (95% interval {low} to "
        f"{high}). A perfect choice would fail on {percent(row['oracle_rate'], 1)}."
    )
