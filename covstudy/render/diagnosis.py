"""What `diagnose` adds to a report: which check to use at capture, and how well its models do."""

from collections.abc import Iterator

import numpy as np

from covstudy.analysis.conditions.nameable import judged_as
from covstudy.analysis.diagnosis.checks import MODEL_CHECK
from covstudy.analysis.diagnosis.quality import HARMS, HELPS, NOT_SHOWN, RECOMMENDED
from covstudy.analysis.diagnosis.turned_away import BRIGHTNESS_BANDS
from covstudy.core.errors import some
from covstudy.core.scales import scales_in
from covstudy.render import charts
from covstudy.render.numbers import count, estimate, fixed, outwards, percent, rate, signed_points
from covstudy.render.rows import Line, Row
from covstudy.render.sections import MAX_GROUP_COLUMNS, Section
from covstudy.render.wording import score_rule

LEAST_UNPAIRED = 0.01
MAX_GROUPS_NAMED, MAX_CURVES = 3, 7


def lines(section: Section) -> list[Line]:
    """Return the summary's lines. Where the model of one photo speaks, that of pairs does not."""
    said = [Line(text, f"check-{section.number}") for text in on_checks(section)]
    is_of_photos = section.about["kind"] == "run" and any(map(_is_model, checks(section)))
    return said + [Line(text, "conditions") for text in on_model(section) if not is_of_photos]


def on_model(section: Section) -> list[str]:
    """Say what a question's failure model found."""
    said = []
    for model in section.rows("model", question=section.name):
        if model["auc"] is None:
            return [f"No model was fitted: {model['note']}."]
        auc = estimate(model, "auc", fixed)
        said.append(
            f"On subjects that it never saw, the model tells {section.say.contrast} "
            f"with an AUC of {auc}."
            if model["auc_low"] is not None and model["auc_low"] > 0.5
            else f"On subjects that it never saw, the model was not shown to tell "
            f"{section.say.contrast}: its AUC is {auc}."
        )
    return said + [_choice(row) for row in section.rows("choice", question=section.name)]


def checks(section: Section) -> list[Row]:
    return section.rows("quality_checks", question=section.name)


def on_checks(section: Section) -> Iterator[str]:
    """Recommend a check or say that none helps, warn of the others, and name who loses more."""
    if "quality_checks" not in section.tables and section.rows("rejection", question=section.name):
        yield "For a check at capture, judged at an equal FMR, run `covstudy diagnose` again."
    rows = checks(section)
    for row in rows:
        if row["verdict"] == RECOMMENDED:
            yield _recommended(section, row)
    doubtful = [row for row in rows if row["verdict"] in (NOT_SHOWN, HARMS)]
    told = [row for row in doubtful if _is_a_trap(row) and not _is_model(row)]
    if len(doubtful) < len(rows):  # Beside a column that helps, our own model's doubt is no news.
        doubtful = [row for row in doubtful if not _is_model(row)]
    else:
        best = sorted(rows, key=lambda row: -(row["gain"] or 0))[:1]
        told = best + [row for row in told if row not in best]
    yield from (_doubt(section, row) for row in told)
    if others := [name(row) for row in doubtful if row not in told]:
        yield f"Not shown to help as a check: {some(others, quoted=False)}."
    # Where every row is its own subject, each cause of failure would count as a group.
    for row in shipped(section) if section.about["settings"].get("clustered", True) else ():
        if (row["gain_low"] or 0) > 0:
            yield from _who_loses(section, row)


def shipped(section: Section) -> list[Row]:
    """Return the checks that a reader may use: the recommended one, and that of `predict`."""
    rows = [row for row in checks(section) if row["verdict"] == RECOMMENDED or _is_model(row)]
    return sorted(rows, key=lambda row: row["verdict"] != RECOMMENDED)


def name(row: Row) -> str:
    return "the model's risk" if _is_model(row) else row["check"]


def rule(row: Row) -> str:
    """Give the cut with all its digits, since a rounded one would reject other images."""
    cut = np.format_float_positional(row["cut"], trim="-").replace("-", "−")
    return f"{'above' if row['rejects'] == 'high' else 'below'} {cut}"


def new_threshold(section: Section, row: Row) -> str:
    if row["threshold"] is None:
        return ""
    score = scales_in(section.about)[section.name].convert(row["threshold"])
    return score_rule({"matcher": section.name, "score": score}, section.about)


def things(section: Section) -> str:
    return "rows" if section.about["kind"] == "screen" else "images"


def _is_model(row: Row) -> bool:
    return bool(row["check"] == MODEL_CHECK)


def _is_a_trap(row: Row) -> bool:
    """Tell whether it harms, or seems to help only because more strangers would match."""
    at_equal = row["after_at_equal_fmr"]
    is_reversed = at_equal is not None and (
        round(row["after"], 3) < round(row["before"], 3) < round(at_equal, 3)
    )
    return row["verdict"] == HARMS or is_reversed


def _change(section: Section, row: Row) -> str:
    before = f"from {rate(row['before'])} to"
    if row["after_at_equal_fmr"] is not None:
        return f"{before} {rate(row['after_at_equal_fmr'])} at an equal FMR"
    return f"{before} {rate(row['after'])}" + " at the old threshold" * _has_threshold(section)


def _has_threshold(section: Section) -> bool:
    return section.about["kind"] == "run" and "rank" not in section.about["settings"]


def _recommended(section: Section, row: Row) -> str:
    share, change = percent(row["rejected"] / row["images"]), _change(section, row)
    which = f"the {share} of {things(section)} whose {row['check']} is {rule(row)}"
    if _is_model(row):
        which = f"the worst {share} of {things(section)}, by the model's risk"
    if threshold := new_threshold(section, row):
        change += f" ({threshold})"
    elif row["after_at_equal_fmr"] is None and _has_threshold(section):
        change += ", where false matches may rise"
    said = f"Reject {which}, and failures fall {change}."
    if section.about["kind"] == "screen":
        return said + " risk.csv lists the rows, worst first." * _is_model(row)
    said += f" That keeps {percent(row['pairs_left'] / row['pairs'])} of the pairs"
    if n_lost := row["subjects_lost"]:
        said += f", and leaves {count(n_lost)} of {count(row['subjects'], 'subject')} with no image"
    said += "."
    if row["share_unpaired"] >= LEAST_UNPAIRED:
        unpaired = percent(row["share_unpaired"])
        said += f" The new rate leaves out the {unpaired} of people who lose all their pairs."
    if _is_model(row):
        return f"{said} `covstudy predict` applies it to new photos."
    is_simpler = any(
        _is_model(other) and other["verdict"] == HELPS and other["gain"] > row["gain"]
        for other in checks(section)
    )
    return said + " Our model was not shown to do better." * is_simpler


def _doubt(section: Section, row: Row) -> str:
    if row["gain"] is None:
        return f"Rejecting by {name(row)} could not be judged: {row['note']}."
    said = (
        f"Rejecting {percent(row['rejected'] / row['images'])} of {things(section)} by {name(row)} "
        f"{'harms' if row['verdict'] == HARMS else 'was not shown to help'}: failures go "
        f"{_change(section, row)}"
    )
    if _is_a_trap(row) and row["after"] < row["before"]:
        said += f", though at the old threshold they seem to fall to {rate(row['after'])}"
    elif row["gain"] > 0:
        said += f", which may be chance among {count(row['subjects'], 'subject')}"
    return f"{said}."


def _who_loses(section: Section, check: Row) -> Iterator[str]:
    groups = section.rows("rejected_groups", question=section.name, check=check["check"])
    groups = [row for row in groups if row["stands_out"]]
    groups.sort(key=lambda row: row["rate_elsewhere"] - row["rate"])
    if any(row["column"] in section.about["settings"]["cross"] for row in groups):
        groups = [row for row in groups if row["column"] != section.crossed_column]
    named = [
        f"{percent(row['rate'])} for {_group(row)}, against {percent(row['rate_elsewhere'])} for "
        "the rest"
        for row in groups[:MAX_GROUPS_NAMED]
    ]
    if n_more := len(groups) - len(named):
        named.append(f"{n_more} more in rejected_groups.csv")
    if named:
        yield (
            f"Some groups lose more {things(section)} to the check by {name(check)}: "
            f"{'; '.join(named)}."
        )


def _group(row: Row) -> str:
    if row["column"] == BRIGHTNESS_BANDS:
        return f"the {row['level']} of people by face brightness"
    return f"{row['column']} = {row['level']}"


def turned_away(section: Section, check: Row) -> list[Row]:
    """Return the groups of people to show: the first columns, and any in which one stands out."""
    own = {"question": section.name, "check": check["check"], "of_people": 1}
    rows = section.rows("rejected_groups", **own)
    shown = list(dict.fromkeys(row["column"] for row in rows))[:MAX_GROUP_COLUMNS]
    shown += [row["column"] for row in rows if row["stands_out"]][:MAX_GROUP_COLUMNS]
    return [row for row in rows if row["column"] in shown]


def on_fairness(section: Section) -> str:
    """Say what it cost to hold the model to the same share in each band of brightness."""
    (row,) = section.rows("rejection", question=section.name)
    if row["darkest_ratio"] is None or row["darkest_ratio_unconstrained"] is None:
        return ""
    held, free = (_as_many(row[name]) for name in ("darkest_ratio", "darkest_ratio_unconstrained"))
    said = (
        "The model is held to reject equal shares from darker and lighter faces. The darkest "
        f"fifth of people lose {held} images as the rest, and would lose {free} without that."
    )
    if row["cost"] is not None:
        said += f" Holding it so changes the failure rate by {_in_points(row, 'cost')}."
    return said


def _as_many(ratio: float) -> str:
    return "about as many" if round(ratio, 1) == 1 else f"{fixed(ratio, 1)} times as many"


def _in_points(row: Row, name: str) -> str:
    """Write a column of differences, with its interval."""
    size, low, high = signed_points(row[name]), row[f"{name}_low"], row[f"{name}_high"]
    said = "nothing" if size == "0" else f"{size} points"
    if low is None or low == high:
        return said
    return f"{said} (95% interval {outwards(low, high, signed_points)}{' points' * (size == '0')})"


def curves(section: Section) -> list[charts.Curve]:
    """Return the curves of the checks that gain most, or none if no check rejects anything."""
    best = sorted(checks(section), key=lambda row: -(row["gain"] or 0))[:MAX_CURVES]
    found = []
    for check in best:
        steps = section.rows("quality_curves", question=section.name, check=check["check"])
        if len(steps) > 1:
            x, y = ([step[key] for step in steps] for key in ("rejected", "rate"))
            found.append(charts.Curve(name(check), x, y, dots=True))
    return found


def nameable_odds(section: Section) -> list[Row]:
    """Leave out the regional statistics, about which nothing can be done at capture."""
    return [
        row
        for row in section.rows("odds", question=section.name)
        if row["adjusted"]
        or judged_as(section.words.column_of(row["predictor"]), section.about["views"])
    ]


def _choice(row: Row) -> str:
    verdict = "beats" if (row["gain_low"] or 0) > 0 else "was not shown to beat"
    return (
        f"Choosing a matcher for each pair {verdict} {row['better']} alone: "
        f"the failure rate is {rate(row['chosen_rate'])} against "
        f"{rate(row['better_rate'])}, a gain of {_in_points(row, 'gain')}. "
        f"A perfect choice would fail on {rate(row['oracle_rate'])}."
    )
