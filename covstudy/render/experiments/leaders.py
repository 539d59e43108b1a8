"""Which matcher or configuration leads, and whether its lead is more than chance."""

from collections.abc import Sequence

import pandas as pd

from covstudy.experiments.sweep.results import contenders
from covstudy.render.numbers import p_value, points
from covstudy.render.rows import Row
from covstudy.render.wording import listed
from covstudy.stats.significance import ALPHA


def who_leads(leads: Sequence[Row]) -> str:
    """Word one probe set's rows. The leader was picked in hindsight, so it must beat them all."""
    if not leads:
        return ""
    leader, next_best, lead = (leads[0][key] for key in ("leader", "rival", "lead"))
    if not lead:
        tied = [row["rival"] for row in leads if not row["lead"]]
        return f"{listed([leader, *tied])} tie for the lead."
    said = f"{leader} leads {next_best} by {points(lead)} points."
    close = {row["rival"]: row["p"] for row in leads if row["p"] >= ALPHA}
    if not close:
        which, sign = ("That", "=") if len(leads) == 1 else ("Its lead over each matcher", "≤")
        return f"{said} {which} is more than chance ({_p(max(row['p'] for row in leads), sign)})."
    which = "That" if list(close) == [next_best] else f"Its lead over {listed(list(close))}"
    sign = "=" if len(close) == 1 else "≥"
    return f"{said} {which} may be chance ({_p(min(close.values()), sign)})."


def is_lead_tested(configurations: pd.DataFrame) -> bool:
    """Tell whether a sweep's p-values compare its contenders with the best of them.

    An older sweep has none, or may have them against a setting that trained on the test subjects.
    """
    p = contenders(configurations)["p_adjusted"]
    return bool(p.isna().any() and p.notna().any())


def lead_in_sweep(configurations: pd.DataFrame) -> str:
    """Say which contenders the best one is shown to beat. The first row is the reference."""
    if len(contenders(configurations)) < 2:
        return ""
    if not is_lead_tested(configurations):
        return "This sweep is older than the test of the lead, which may be chance."
    reference, configurations = configurations.index[0], contenders(configurations)
    rivals = configurations["p_adjusted"].dropna()
    beaten, close = rivals[rivals < ALPHA], rivals[rivals >= ALPHA]
    is_tied = (configurations["mean"] == configurations["mean"].max()).sum() > 1
    doubt = "It ties for the lead" if is_tied else "Its lead may be chance"
    if len(rivals) == 1:
        verdict = doubt if beaten.empty else "Its lead is more than chance"
        return f"{verdict} ({_p(rivals.max(), '=')})."
    picked = "allowing for its having been picked as the best"
    if beaten.empty:
        return (
            f"{doubt}: it is not shown to beat any of the other {len(rivals)}, {picked}. More "
            "--repeats, or fewer configurations, can tell more apart."
        )
    p = f"{_p(beaten.max(), '=' if len(beaten) == 1 else '≤')}, {picked}"
    if close.empty:
        return f"Its lead over each of the other {len(rivals)} is more than chance ({p})."
    close_too, beaten_too = (
        (", the reference," if len(part) == 1 else ", including the reference,")
        * (reference in part.index)
        for part in (close, beaten)
    )
    return (
        f"{doubt}: {len(close)} of the other {len(rivals)}{close_too} cannot be "
        f"told from it. It beats the remaining {len(beaten)}{beaten_too} by more than chance ({p})."
    )


def _p(p: float, sign: str) -> str:
    value = p_value(p)
    return f"p < {value[1:]}" if value.startswith("<") else f"p {sign} {value}"
