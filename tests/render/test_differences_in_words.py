"""Differences and ratios: one rounding, none that says nothing, and limits that stay limits."""

import math
import re
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import covstudy
from covstudy.render import gate, numbers
from covstudy.render.experiments.tolerances import change

SAYS_NOTHING = r"(?<![\d.])(0(\.0+)? points|1(\.0+)? times as)"


def read(text):
    return float(text.replace("−", "-"))


@pytest.mark.parametrize(
    ("share", "text"),
    [
        (0.194, "19.4"),
        (0.03, "3.0"),
        (0.00996, "1.0"),
        (0.009, "0.90"),
        (-0.0004, "−0.040"),
        (0.1 + 0.2 - 0.3, "0"),
        (-0.0, "0"),
    ],
)
def test_points_are_rounded_like_rates(share, text):
    assert numbers.points(share) == text


@given(st.integers(-(10**7), 10**7), st.integers(7, 10))
def test_an_interval_in_points_holds_the_true_one_and_is_hardly_wider(whole, power):
    share = Decimal(whole) / 10**power
    ends = numbers.outwards(float(share), float(share)).replace("−", "-").split(" to ")
    low, high = map(Decimal, ends)
    assert low <= 100 * share <= high
    assert high - low <= min(Decimal("0.1"), 10 * abs(share))


@pytest.mark.parametrize(
    ("share", "text"),
    [(0.00099996, "0.1%"), (0.001, "0.1%"), (0.0058, "0.58%"), (0.1, "10%"), (0, "0%")],
)
def test_a_false_match_rate_that_meets_its_target_is_written_like_it(share, text):
    assert numbers.impostor_rate(share) == text


def test_a_ratio_near_one_shows_its_side():
    assert [numbers.times(value) for value in (1.003, 0.9996, 1.04)] == ["1.003", "0.9996", "1.04"]


def gate_says(of, end, outcome, margin):
    check = {"matcher": "new", "of": of, "target_fpir": None, "outcome": outcome}
    about = {"gate": {"margin": margin, "baseline": "old"}}
    return gate._sentence([check | {"low": end, "high": end}], about)


@given(
    st.sampled_from([0.0, 0.0005, 0.00125, 0.0297, 0.03]),
    st.sampled_from([-0.3, -1e-2, -1e-5, 0, 1e-5, 1e-2, 0.3]),
    st.sampled_from(["rate", "fmr_ratio"]),
    st.booleans(),
)
def test_the_gate_never_claims_more_than_it_proved_nor_crosses_its_margin(margin, off, of, is_low):
    limit, scale = (1.25, 1) if of == "fmr_ratio" else (margin, 100)
    end = limit + off * (limit or 0.01)
    outcome = "passed" if end <= limit else "worse" if is_low else "unproven"
    said = gate_says(of, end, outcome, margin)
    assert not re.search(SAYS_NOTHING, said)
    if end <= (of == "fmr_ratio"):
        assert said.endswith("no more often.")
        return
    figure, allowed = map(read, re.findall(r"\d[\d.]*", said))
    assert allowed == pytest.approx(scale * limit)
    assert (figure <= allowed) == (outcome == "passed")
    assert (figure - scale * end) * (-1 if outcome == "worse" else 1) >= -1e-9


def test_a_rise_that_is_not_ruled_out_is_not_rounded_down_to_the_tolerance():
    row = {"rate": 0.2, "rise": 0.0, "rise_low": -0.05, "rise_high": 0.0502}
    assert "up to 5.1 points" in change(row)
    assert numbers.points(0.07, math.ceil) == "7.0"


def test_equal_matchers_are_said_to_be_equal_in_words(people):
    them = people(subjects=60, each=3)
    study = covstudy.run(embeddings=dict.fromkeys("ab", them.embeddings), threshold=0.4, gate=0.1)
    for said in (" ".join(str(study).split()), study.html()):
        assert ": just as often (95% interval 6.0 points less to 6.0 more)" in said
        assert "it fails just as often" in said
        assert "It matches falsely about as often" in said
        assert not re.search(SAYS_NOTHING, re.sub(r"\(.*?\)", "", said))


def test_a_subsets_verdict_does_not_claim_an_equal_fmr_of_its_own(people):
    them = people(subjects=60, each=3)
    both = dict.fromkeys("ab", them.embeddings)
    whole = covstudy.run(embeddings=both, metadata=them.table, threshold=0.4)
    subset = covstudy.analyze(whole, where=f"image >= {sorted(them.names)[60]!r}")
    of_whole, of_subset = (" ".join(str(study).split()) for study in (whole, subset))
    assert "At an equal FMR" in of_whole and "overall" not in of_whole
    assert "equal FMR" not in of_subset and "At an equal overall FMR" in of_subset
    assert "need not be the same for both in this subset" in of_subset
