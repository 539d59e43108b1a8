"""Phrases that several pages share: a title, a list, what success means, and a threshold."""

from collections.abc import Sequence

from covstudy.core.about import About
from covstudy.core.errors import some
from covstudy.core.scales import Scale, scales_in
from covstudy.render.numbers import number, rate_as_given
from covstudy.render.rows import Row, Tables

MAX_NAMED = 6


def unit(about: About) -> str:
    return "row" if about["kind"] == "screen" else "pair"


def title(about: About) -> str:
    if about["kind"] == "screen":
        return f"What goes with failure in {about['source']}"
    names = list(about["matchers"])
    who = f"{listed(names)} fail" if names[1:] else f"{names[0]} fails"
    return f"How often {who}" + ", and where" * bool(about["views"])


def listed(names: Sequence[str], last: str = "and") -> str:
    if len(names) > MAX_NAMED:
        return some(names, MAX_NAMED, quoted=False)
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def success(about: About) -> str:
    """Say what success means in this study."""
    settings = about["settings"]
    if about["kind"] == "screen":
        (outcome,) = about["matchers"]
        return f"A row succeeds when {outcome} is {settings['success'] or '1, true or yes'}."
    if "fmr" in settings:
        rate = rate_as_given(settings["fmr"])
        return f"A pair succeeds when it matches at a false match rate of {rate}."
    if "threshold" in settings:
        given = settings["threshold"].items()
        rules = {name: score_rule({"matcher": name, "score": at}, about) for name, at in given}
        each = [f"{rule} for {name}" for name, rule in rules.items()]
        said = set(rules.values()) if len(set(rules.values())) == 1 else each
        return f"A pair succeeds at {', and '.join(said)}."
    if "weakest" in settings:
        share = rate_as_given(settings["weakest"])
        return f"A pair fails when its score is among the weakest {share} of the mated scores."
    half = " in its half of the people" * (len(about["counts"].get("gallery", ())) > 1)
    if settings["rank"] == 1:
        return (
            "A pair succeeds when its target is closer to its probe than anyone else's image"
            f"{half} is."
        )
    return f"A pair succeeds when its target comes at rank {settings['rank']} or better{half}."


def match_rule(row: Row, about: About) -> str:
    """Give the threshold of a row of `thresholds.csv`, which has it as a distance."""
    score = scales_in(about)[row["matcher"]].convert(row["threshold"])
    is_short = "fmr" in about["settings"] and row["fmr"] == 0
    return score_rule({"matcher": row["matcher"], "score": score}, about, is_short)


def at_thresholds(halves: Sequence[Row], about: About) -> str:
    """Give one matcher's rows of `thresholds.csv`, as the end of a sentence."""
    rules = " and ".join(match_rule(row, about) for row in halves)
    return f"at {rules}{' in the two halves' * (len(halves) > 1)}" if halves else ""


def score_rule(row: Row, about: About, is_short: bool = False) -> str:
    """Give a matcher's `score` as a threshold. It `is_short` of one that must not match."""
    scale = scales_in(about)[row["matcher"]]
    distance = scale.convert(row["score"])
    rounded = round(distance, 30)
    # A threshold can lie a hair short of a score, and print as that score.
    by_a_hair = 0 < float(f"{rounded:.12g}") - distance <= 1e-15 * max(abs(rounded), 1)
    above, below = "><" if is_short or by_a_hair else "≥≤"
    sign = below if scale is Scale.DISTANCE else above
    return f"{scale.value} {sign} {number(scale.convert(rounded), 6)}"


def has_own_protocol(about: About, tables: Tables) -> bool:
    """Tell whether a watchlist's rates, or those of a list of pairs, may lead the summary."""
    return "open_set" in tables or "accuracy" in tables or "listed" in about["counts"]
