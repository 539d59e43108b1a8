"""The summary as a whole may say something false in 5% of the studies of noise."""

from typing import cast

from covstudy.analysis.screening.observations import Observations
from covstudy.core.about import Budget
from covstudy.stats.significance import ALPHA

# Beside its conditions, a matcher may get a line on a regional statistic, on unmeasured images or
# on weaker scores. Its false matches may get one on a condition, and one on who draws them.
ASIDES_OF_FAILURE, ASIDES_OF_FALSE_MATCHES = 3, 2


def budget_for(observations: Observations) -> Budget:
    """Give each kind of statement that the study can make an equal part, to share out."""
    n_matchers, n_false = len(observations.failures), len(observations.false_matches)
    n_couples = n_matchers * (n_matchers - 1) // 2
    n_statements = {
        "conditions": n_matchers,
        "verdicts": n_couples,
        "groups": 0 if observations.levels.empty else n_matchers + n_false,
        "asides": ASIDES_OF_FAILURE * n_matchers + ASIDES_OF_FALSE_MATCHES * n_false + n_couples,
    }
    part = ALPHA / sum(map(bool, n_statements.values()))
    return cast(Budget, {kind: part / max(n, 1) for kind, n in n_statements.items()})
