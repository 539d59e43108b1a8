"""Which matcher leads on a probe set, and whether its lead is more than chance."""

import pandas as pd

from covstudy.analysis.identification import leads
from covstudy.analysis.significance import ALPHA
from covstudy.render.numbers import p_value, percent


def who_leads(probes: pd.DataFrame, probe_set: str) -> str:
    """Say it from `probes.csv`. The leader was picked in hindsight, so it must beat every rival."""
    own = probes[probes["probe_set"] == probe_set]
    ranks = own.filter(regex=r"\.rank$").rename(columns=lambda name: name.removesuffix(".rank"))
    found = leads(ranks, own["subject"])
    if found.empty:
        return ""
    leader, next_best, lead, _ = found.iloc[0]
    if not lead:
        return f"{_listed([leader, *found['rival'][found['lead'] == 0]])} tie for the lead."
    said = f"{leader} leads {next_best} by {percent(lead, 1).removesuffix('%')} points."
    close = found[found["p"] >= ALPHA]
    if close.empty:
        which, sign = ("That", "=") if len(found) == 1 else ("Its lead over each matcher", "≤")
        return f"{said} {which} is more than chance ({_p(found['p'].max(), sign)})."
    rivals = list(close["rival"])
    which = "That" if rivals == [next_best] else f"Its lead over {_listed(rivals)}"
    sign = "=" if len(rivals) == 1 else "≥"
    return f"{said} {which} may be chance ({_p(close['p'].min(), sign)})."


def _p(p: float, sign: str) -> str:
    return f"p {sign} {p_value(p)}".replace(f"{sign} <", "< ")


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
