"""Name one condition in words that need no glossary, and say what a capture team could try."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from covstudy.analysis.conditions.nameable import Limit
from covstudy.analysis.conditions.results import limit_of
from covstudy.core.kinds import is_date
from covstudy.core.views import DIFFERENCE_VIEWS
from covstudy.evidence.levels import short_labels
from covstudy.render.glossary import Glossary
from covstudy.render.numbers import date, number, percent
from covstudy.render.rows import Row

YES = {"yes", "y", "true", "1"}


class Spoken(NamedTuple):
    """How a measurement that can be a condition is spoken of.

    `negative` and `positive` are clauses about a limit of that sign. `more` is one about the
    `photo` with the higher value, and `if_unlike` then replaces the `advice`.
    """

    noun: str
    unit: str = ""
    advice: str = ""
    negative: str = ""
    positive: str = ""
    more: str = ""
    if_unlike: str = ""
    towards: str = ""  # Follows the noun where the sign matters.
    lowest: str = ""  # Fits "the ___ 5% of photos", which stands in for a unit that says nothing.


FACE_THE_CAMERA = "Ask people to face the camera"
NEUTRAL = "Ask for a neutral expression"
COME_CLOSER, SAME_SIZE = "Come closer, or use more pixels", "Keep faces the same size"
SPOKEN = {
    "IMAGES": Spoken("the number of images"),
    "TURN": Spoken(
        "the head's turn", "°", FACE_THE_CAMERA, positive="the head is turned by {} or more"
    ),
    "YAW": Spoken("the head's turn", "°", FACE_THE_CAMERA, towards=" to the right"),
    "PITCH": Spoken(
        *("the head's upward nod", "°", "Put the camera at eye level"),
        negative="the head is lowered by {} or more",
        positive="the head is raised by {} or more",
        more="the head is raised more in {photo}, by at least {size}",
    ),
    "MOUTH_WIDTH": Spoken(
        *("the mouth's width", " eye distances", NEUTRAL),
        more="the mouth is wider in {photo}, by at least {size}",
    ),
    "MOUTH_DROP": Spoken(
        *("the mouth's drop below the eyes", " eye distances", NEUTRAL),
        more="the mouth's corners are lower in {photo}, by at least {size}",
    ),
    "FACE_SIZE": Spoken(
        *("the face's size, eye to eye,", " pixels", COME_CLOSER),
        more="the face is larger in {photo}, by at least {size} eye to eye",
        if_unlike=SAME_SIZE,
    ),
    "EYE_DIST": Spoken(
        *("the distance between the eyes", " pixels", COME_CLOSER),
        more="the eyes are further apart in {photo}, by at least {size}",
        if_unlike=SAME_SIZE,
    ),
    "SHARPNESS": Spoken(
        *("sharpness", "", "Check the focus, and keep the camera still"),
        more="the face is sharper in {photo}, by at least {size}",
        lowest="blurriest",
    ),
    "DMEAN_LR_SIDES": Spoken(
        *("side light", " grey levels", "Light the face evenly, from the front"),
        negative="the face is lit from the right, by {} or more,",
        positive="the face is lit from the left, by {} or more,",
        towards=" from the left",
    ),
    "MEAN_WHOLE": Spoken(
        *("the face's brightness", " grey levels", "Keep the light alike"),
        more="the face is brighter in {photo}, by at least {size}",
    ),
}
# For a yes/no column of one of these names.
IF_MARKED = {
    "sunglasses": "Ask people to take off sunglasses",
    "glasses": "Ask people to take off glasses",
    "hat": "Ask people to take off hats, where they may",
    "open_mouth": "Ask for a closed mouth",
    "hand": "Ask people to keep their hands from the face",
}


def advice_on(row: Row) -> str:
    predictor, view, end, limit = limit_of(row)
    name, _, level = predictor.casefold().partition("=")
    if name in IF_MARKED and (level or "1") in YES and limit * end == 1:
        return IF_MARKED[name]
    if (spoken := SPOKEN.get(predictor)) is None:
        return ""
    if view in DIFFERENCE_VIEWS:
        return spoken.if_unlike or spoken.advice
    # A head that is "raised by -5° or more" is no fault of the camera's height.
    return spoken.advice if not spoken.negative or limit * end > 0 else ""


def clause(row: Row, words: Glossary, column: pd.Series, *, in_photos: bool) -> str:
    """Return what follows "where". `column` holds the predictor, or the levels that it is among."""
    predictor, view, end, limit = limit_of(row)
    if view == "same":
        return (
            f"{predictor} {'is the same in both' if end > 0 else 'differs between the two'} photos"
        )
    if _has_two_values(predictor, words, column):
        return _of_two_values(row, words, column, in_photos)
    spoken = SPOKEN.get(predictor, Spoken(words.label(predictor), " days" * is_date(column)))
    size = _amount(abs(limit), spoken.unit)
    if view in DIFFERENCE_VIEWS:
        typical = f" (a typical photo has {number(column.median(), 2)})" if spoken.lowest else ""
        return _of_difference(limit_of(row), spoken, size, is_date(column)) + typical
    signed = spoken.positive if end > 0 else spoken.negative
    if is_date(column):
        state = f"{spoken.noun} is {date(limit)} or {'later' if end > 0 else 'earlier'}"
    elif signed and limit * end > 0:
        state = signed.format(size)
    else:
        state = f"{spoken.noun}{spoken.towards} is {_amount(limit, spoken.unit)}"
        if limit != (column.max() if end > 0 else column.min()):
            state += " or more" if end > 0 else " or less"
        if spoken.lowest and end < 0:
            state += (
                f" (the {spoken.lowest} {percent((column.dropna() <= limit).mean())} of photos)"
            )
    return (state + _where(view, end)).removesuffix(",")


def _of_difference(limit: Limit, spoken: Spoken, size: str, of_dates: bool) -> str:
    is_high = limit.end > 0
    if spoken.more:
        photo = "one photo" if limit.view == "absdiff" else "the probe" if is_high else "the target"
        return spoken.more.format(photo=photo, size=size)
    if limit.view == "diff":
        way = (("lower", "higher"), ("earlier", "later"))[of_dates][is_high]
        noun = spoken.noun + spoken.towards
        return f"{noun} is at least {size} {way} in the probe than in the target"
    if not limit.value:
        return f"{spoken.noun} is the same in both photos"
    return f"{spoken.noun} differs between the photos by {size} or {'more' if is_high else 'less'}"


def amount_of(value: float, predictor: str, words: Glossary, column: pd.Series) -> str:
    """Write one image's value, short enough to stand under its face."""
    if words.is_level(predictor):
        level = predictor.removeprefix(f"{column.name}=")
        others = set(map(str, column.dropna().unique())) - {level}
        return level if value else others.pop() if len(others) == 1 else f"not {level}"
    if is_date(column):
        return date(value)
    unit = SPOKEN[predictor].unit if predictor in SPOKEN else ""
    return number(value) + unit * (unit in ("°", " pixels"))


def _has_two_values(predictor: str, words: Glossary, column: pd.Series) -> bool:
    return words.is_level(predictor) or (column.nunique() == 2 and predictor not in SPOKEN)


def _amount(value: float, unit: str) -> str:
    """Write a limit with all its digits. It may be a year or a code, so without a separator."""
    text = f"{value + 0.0:.15g}".replace("-", "−")
    return text + (unit.removesuffix("s") if abs(value) == 1 else unit)


def _where(view: str, end: int) -> str:
    if view in ("min", "max"):
        return " in either photo" if (view == "max") == (end > 0) else " in both photos"
    return "" if view == "value" else f" in the {view} photo"


def _of_two_values(row: Row, words: Glossary, column: pd.Series, in_photos: bool) -> str:
    """Word a level, a flag, or any other column that has just two values."""
    predictor, view, end, _ = limit_of(row)
    name = str(column.name)
    if words.is_level(predictor):
        upper = predictor.removeprefix(f"{name}=")
        others = {str(level) for level in column.dropna().unique()} - {upper}
        lower = others.pop() if len(others) == 1 else f"not {upper}"
    else:
        ends = column.min(), column.max()
        if is_date(column):
            lower, upper = (date(moment.timestamp() / 86_400) for moment in ends)
        else:
            lower, upper = (
                text.replace("-", "−") for text in short_labels(np.array(ends, float)).values()
            )
    is_flag = upper.casefold() in YES and lower.casefold() in {"no", "n", "false", "0"}
    has, lacks = f"is marked “{name}”", f"is not marked “{name}”"

    def said_of(who: str, present: bool = True) -> str:
        if is_flag:
            return f"{who} {has if present else lacks}"
        return f"{name} is {upper if present else lower} in {who}"

    if view == "absdiff":
        if end > 0 and (is_flag or column.nunique() > 2):
            return said_of("just one of the two photos")
        return f"{name} {'differs between the two' if end > 0 else 'is the same in both'} photos"
    if view == "diff":
        first, second = ("probe", "target") if end > 0 else ("target", "probe")
        return f"{said_of(f'the {first} photo')} but not the {second}"
    if view == "value":
        if is_flag:
            return said_of("the person" if in_photos else "the row", end > 0)
        return f"{name} is {upper if end > 0 else lower}"
    who = _where(view, end).removeprefix(" in ").replace("both photos", "each photo")
    return said_of(who, end > 0)
