"""Who leads in `evaluate` and `sweep`, in words."""

import numpy as np
import pandas as pd
import pytest

from covstudy.experiments.evaluate.identification import leads_table
from covstudy.render.experiments.leaders import lead_in_sweep, who_leads


@pytest.mark.parametrize(
    ("per_subject", "missed", "said"),
    [
        (1, [10, 0], "b leads a by 25.0 points. That is more than chance (p = 0.0020)."),
        (5, [10, 0], "b leads a by 25.0 points. That may be chance (p = 0.50)."),
        (1, [0, 2, 1], "a leads c by 2.5 points. Its lead over c and b may be chance (p ≥ 0.50)."),
        (1, [3, 9, 3], "a and c tie for the lead."),
        (1, [3], ""),
    ],
)
def test_a_lead_is_judged_by_subjects_and_against_every_rival(per_subject, missed, said):
    probes = pd.DataFrame({"probe_set": "all", "subject": np.arange(40) // per_subject})
    for name, n in zip("abc", missed, strict=False):
        probes[f"{name}.rank"] = np.where(np.arange(40) < n, np.nan, 1)
    leads = leads_table(probes, "abc"[: len(missed)])
    assert who_leads(leads.to_dict("records")) == said


PICKED = "allowing for its having been picked as the best"


@pytest.mark.parametrize(
    ("p", "said"),
    [
        ([None, 0.05], "Its lead may be chance (p = 0.0500)."),
        ([0.01, None], "Its lead is more than chance (p = 0.010)."),
        (
            [1, None, 0.2],
            f"Its lead may be chance: it is not shown to beat any of the other 2, {PICKED}. More "
            "--repeats, or fewer configurations, can tell more apart.",
        ),
        (
            [0.01, None, 0.02],
            f"Its lead over each of the other 2 is more than chance (p ≤ 0.020, {PICKED}).",
        ),
        (
            [0.3, None, 0.02, 1],
            "Its lead may be chance: 2 of the other 3, including the reference, cannot be told "
            f"from it. It beats the remaining 1 by more than chance (p = 0.020, {PICKED}).",
        ),
        (
            [0.01, None, 0.02, 1],
            "Its lead may be chance: 1 of the other 3 cannot be told from it. It beats the "
            f"remaining 2, including the reference, by more than chance (p ≤ 0.020, {PICKED}).",
        ),
    ],
)
def test_a_sweep_says_which_configurations_cannot_be_told_from_the_best(p, said):
    table = pd.DataFrame({"mean": 0.5 + pd.isna(p) / 4, "p_adjusted": p, "trained_on": "no"})
    assert lead_in_sweep(table) == said


def test_a_tie_in_a_sweep_is_not_called_a_lead():
    tied = pd.DataFrame({"mean": [0.7, 0.7], "p_adjusted": [None, 1], "trained_on": "no"})
    assert lead_in_sweep(tied) == "It ties for the lead (p = 1.0)."
