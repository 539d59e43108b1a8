"""How often a group is said to lose more images to a check, where the truth is known."""

import numpy as np
import pandas as pd
import pytest

from covstudy.analysis.diagnosis.photos import Photos
from covstudy.analysis.diagnosis.turned_away import Groups, rejected_groups


def named(rng, worse):
    """People differ in their risk, and in their number of images. The least group may be worse."""
    subject = np.arange(300).repeat(np.minimum(30, 2 + 2 * rng.pareto(1.5, 300)).astype(int))
    level = rng.choice(3, 300, p=[0.05, 0.15, 0.8])
    risk = 0.1 * np.where(level == 0, worse, 1)
    rejected = rng.random(len(subject)) < rng.beta(6 * risk, 6 * (1 - risk))[subject]
    photos = Photos(None, subject, subject % 5, np.ones(len(subject), bool), np.zeros(len(subject)))
    groups = Groups(pd.DataFrame({"kind": pd.Categorical(level[subject])}), {"kind"})
    rows = rejected_groups(groups, photos, rejected, alpha=0.05)
    return [row["level"] for row in rows if row["stands_out"]]


@pytest.mark.filterwarnings("error")
def test_a_small_group_is_named_where_it_loses_more_and_seldom_otherwise():
    rng = np.random.default_rng(0)

    assert np.mean([bool(named(rng, worse=1)) for _ in range(200)]) <= 0.05
    assert np.mean([named(rng, worse=3) == [0] for _ in range(100)]) > 0.5
