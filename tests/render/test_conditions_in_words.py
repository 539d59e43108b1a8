import re

import numpy as np
import pandas as pd
import pytest

import covstudy
from covstudy.analysis.conditions.nameable import NAMEABLE
from covstudy.imagestats import PREDICTORS
from covstudy.render.clauses import SPOKEN, advice_on, amount_of, clause
from covstudy.render.glossary import Glossary
from covstudy.render.numbers import impostor_rate, p_value, percent

TABLE = pd.DataFrame(
    {
        "hat": ["yes", "no", None],
        "wet": [0.0, 1, 1],
        "sex": ["f", "m", "m"],
        "site": ["a", "b", "c"],
        "booth": pd.array([3, 5, 7], "Int64"),
        "year": [2018.0, 2019, 2019],
        "age": [20.0, 40, 80],
        "taken": pd.to_datetime(["2019-05-01", "2020-05-01", "2021-05-01"]),
        **{name: [-99.0, 0, 99] for name in NAMEABLE},
        "SHARPNESS": [2.0, 9, 20],
    }
)
WORDS = Glossary({item.name: item for item in PREDICTORS}, {}, (0, 0, 0, 0), dict.fromkeys(TABLE))


@pytest.mark.parametrize(
    ("predictor", "view", "low", "high", "said"),
    [
        ("hat=yes", "max", 1, None, "either photo is marked “hat”"),
        ("hat=yes", "min", 1, None, "each photo is marked “hat”"),
        ("hat=yes", "min", None, 0, "either photo is not marked “hat”"),
        ("hat=yes", "absdiff", 1, None, "just one of the two photos is marked “hat”"),
        ("hat=yes", "diff", None, -1, "the target photo is marked “hat” but not the probe"),
        ("hat=yes", "diff", 1, None, "the probe photo is marked “hat” but not the target"),
        ("wet", "probe", 1, None, "the probe photo is marked “wet”"),
        ("sex=m", "value", None, 0, "sex is f"),
        ("site=b", "max", 1, None, "site is b in either photo"),
        ("site=b", "absdiff", 1, None, "site is b in just one of the two photos"),
        ("site", "same", 1, None, "site is the same in both photos"),
        ("booth", "same", None, 0, "booth differs between the two photos"),
        ("booth=5", "value", 1, None, "booth is 5"),
        ("year", "absdiff", 1, None, "year differs between the two photos"),
        ("year", "target", None, 2018, "year is 2018 in the target photo"),
        ("age", "max", None, 25, "age is 25 or less in both photos"),
        ("age", "diff", None, -5, "age is at least 5 lower in the probe than in the target"),
        ("age", "absdiff", None, 0, "age is the same in both photos"),
        ("age", "absdiff", None, 3, "age differs between the photos by 3 or less"),
        ("age", "value", 80, None, "age is 80"),
        ("taken", "min", None, 18262, "taken is 2020-01-01 or earlier in either photo"),
        ("taken", "absdiff", 400, None, "taken differs between the photos by 400 days or more"),
        ("taken", "diff", 1, None, "taken is at least 1 day later in the probe than in the target"),
        ("TURN", "max", 45, None, "the head is turned by 45° or more in either photo"),
        ("YAW", "absdiff", 50, None, "the head's turn differs between the photos by 50° or more"),
        ("PITCH", "min", None, -20, "the head is lowered by 20° or more in either photo"),
        ("PITCH", "probe", -5, None, "the head's upward nod is −5° or more in the probe photo"),
        ("PITCH", "absdiff", 18, None, "the head is raised more in one photo, by at least 18°"),
        ("PITCH", "diff", None, -18, "the head is raised more in the target, by at least 18°"),
        (
            "SHARPNESS",
            "diff",
            3,
            None,
            "the face is sharper in the probe, by at least 3 (a typical photo has 9)",
        ),
        (
            "SHARPNESS",
            "target",
            None,
            4,
            "sharpness is 4 or less (the blurriest 33% of photos) in the target photo",
        ),
        (
            "DMEAN_LR_SIDES",
            "value",
            9,
            None,
            "the face is lit from the left, by 9 grey levels or more",
        ),
        ("FACE_SIZE", "value", None, 30, "the face's size, eye to eye, is 30 pixels or less"),
    ],
)
def test_each_kind_of_column_reads_naturally(predictor, view, low, high, said):
    row = {"predictor": predictor, "view": view, "low": low, "high": high}
    assert clause(row, WORDS, TABLE[WORDS.column_of(predictor)], in_photos=True) == said


def test_every_measurement_that_can_be_named_has_words_and_advice():
    assert SPOKEN.keys() == {*NAMEABLE, "IMAGES"} and all(SPOKEN[name].advice for name in NAMEABLE)


@pytest.mark.parametrize(
    ("predictor", "view", "low", "high", "advice"),
    [
        ("sunglasses=yes", "max", 1, None, "Ask people to take off sunglasses"),
        ("sunglasses=yes", "min", None, 0, ""),
        ("sunglasses=no", "max", 1, None, ""),
        ("PITCH", "max", 20, None, "Put the camera at eye level"),
        ("PITCH", "max", -5, None, ""),
        ("FACE_SIZE", "min", None, 30, "Come closer, or use more pixels"),
        ("FACE_SIZE", "absdiff", 9, None, "Keep faces the same size"),
        ("lane", "max", 3, None, ""),
    ],
)
def test_advice_fits_the_end_that_fails(predictor, view, low, high, advice):
    assert advice_on({"predictor": predictor, "view": view, "low": low, "high": high}) == advice


@pytest.mark.parametrize(
    ("predictor", "value", "said"),
    [
        ("sex=m", 0, "f"),
        ("site=b", 0, "not b"),
        ("taken", 18262, "2020-01-01"),
        ("TURN", 45.21, "45.2°"),
    ],
)
def test_a_face_is_labelled_with_its_value(predictor, value, said):
    assert amount_of(value, predictor, WORDS, TABLE[WORDS.column_of(predictor)]) == said


def words_of(study):
    return " ".join(str(study).split())


def with_rows(study, *changes):
    """Return the study with a copy of its first condition for each change."""
    first = study.tables["conditions"].iloc[0].to_dict()
    rows = pd.DataFrame([first | change for change in changes])
    return covstudy.Study(study.about, study.tables | {"conditions": rows})


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    x = np.where(np.arange(2000) < 40, np.nan, rng.uniform(0, 100, 2000))
    ok = rng.random(2000) > np.where(x > 90, 0.6, 0.05)
    table = pd.DataFrame({"subject": np.arange(2000) // 10, "ok": ok, "x": x})
    return covstudy.screen(table, outcome="ok")


def test_the_summary_gives_the_limit_both_rates_and_the_saving(study):
    failed, met = study.pairs["ok.success"] == 0, study.pairs["x"] >= 90
    saving = study.tables["conditions"]["saving"].item()
    cells = [percent(share) for share in (failed[met].mean(), failed[~met].mean(), saving)]
    assert f"x is 90 or more {' '.join(cells)}" in words_of(study)
    table = study.html().partition('data-test="conditions"')[2].partition("</table>")[0]
    assert re.findall(r">([\d.]+%)<", table) == cells


def test_a_condition_links_to_a_card_with_its_limit_and_its_own_test(study):
    page = study.html()
    card_id = re.search(r'<a href="#([^"]+)">x is 90 or more', page)[1]
    card = page.partition(f'id="{card_id}"')[2].partition("</article>")[0]
    assert '<path class="limit"' in card and "Not a finding" not in card
    assert f"q <b>{p_value(study.tables['conditions']['q'].item())}</b>" in card


def test_an_expected_rate_is_added_only_where_it_is_a_fifth_lower(study):
    plain, marked = (with_rows(study, {"rate": 0.5, "rate_expected": x}) for x in (0.45, 0.39))
    assert "50% 5" in words_of(plain) and "new people" not in words_of(plain)
    assert "50%* 5" in words_of(marked)
    for said in (words_of(marked), marked.html()):
        assert "On new people, expect 39% rather than 50%." in said
    headings = {re.search(".*Where.*", str(each))[0] for each in (plain, marked)}
    assert len(headings) == 1  # No column has grown.


def test_the_summary_shows_four_and_counts_the_rest(study):
    said = words_of(with_rows(study, *({"low": low} for low in range(90, 96))))
    assert "x is 93 or" in said and "x is 94 or" not in said and "2 lesser conditions" in said


@pytest.mark.parametrize(
    ("rate", "rate_low", "within", "is_shown"),
    [
        (0.073, 0.07, "holds", False),
        (0.05, 0.04, "holds", False),
        (0.12, 0.05, "untestable", False),
        (0.12, 0.05, "holds", True),
        (0.12, 0.08, "untestable", True),
    ],
)
def test_the_summary_says_only_what_the_rates_per_person_bear_out(
    study, rate, rate_low, within, is_shown
):
    change = {"rate": rate, "rate_low": rate_low, "rate_elsewhere": 0.062, "within": within}
    said = words_of(with_rows(study, change))
    assert ("x is 90 or more" in said) == is_shown != ("1 lesser condition in" in said)
    assert "No condition" not in said


def simulated(seed, noise_of, columns_of, people=150, **options):
    """Study five photos of each person. `noise_of` gets a cause that the columns may measure."""
    rng, subject = np.random.default_rng(seed), np.arange(5 * people) // 5
    names, cause = np.arange(len(subject)).astype(str), rng.normal(size=len(subject))
    noise = np.broadcast_to(noise_of(cause), len(cause))[:, None] * rng.normal(
        size=(len(cause), 48)
    )
    vectors = rng.normal(size=(people, 48))[subject] + noise
    harmless = dict(zip(("MEAN_FH", "STD_MC", "x"), rng.normal(size=(3, len(cause))), strict=True))
    harmless["UNMEASURED"] = 1.0 * (rng.random(len(cause)) < 0.05)
    return covstudy.run(
        embeddings={"m": {"image": names, "subject": subject, "embedding": vectors}},
        metadata=pd.DataFrame({"image": names, **harmless, **columns_of(cause)}),
        jobs=1,
        **options,
    )


ASIDES = ("regional statistics", "could not measure", "Weaker scores", "false match rate is about")


@pytest.mark.parametrize("has_cause", [False, True])
def test_harmless_columns_get_no_line_of_their_own(has_cause):
    def noise(cause):
        return 0.9 + 0.5 * has_cause * (cause > 1.2)

    said = [words_of(simulated(seed, noise, lambda cause: {"blur": cause})) for seed in range(10)]
    assert sum(any(aside in text for aside in ASIDES) for text in said) <= 1
    assert sum(("blur is" if has_cause else "No condition of failure") in s for s in said) >= 9


@pytest.mark.parametrize(("sign", "end"), [(1, "higher"), (-1, "lower")])
def test_a_regional_statistic_gets_one_line_and_no_advice(sign, end):
    study = simulated(0, lambda cause: 0.9 + 0.5 * (cause > 1), lambda x: {"MEAN_EYES": sign * x})
    said = (
        f"Of the regional statistics, failure goes most with {end} eye-region brightness in either"
    )
    assert said in words_of(study) and study.tables["conditions"].empty


def test_photos_that_could_not_be_measured_get_a_line_with_their_rates():
    study = simulated(0, lambda x: 0.9 + 0.8 * (x > 1.5), lambda x: {"UNMEASURED": 1.0 * (x > 1.5)})
    pairs, flag = study.pairs.query("probe < target"), study.images.set_index("image")["UNMEASURED"]
    met = flag[pairs["probe"]].to_numpy() + flag[pairs["target"]].to_numpy() > 0
    there, elsewhere = (percent(1 - pairs["m.success"][rows].mean()) for rows in (met, ~met))
    assert study.tables["conditions"].empty
    assert (
        f"The {met.sum()} pairs with a photo that covstudy could not measure fail {there} of the "
        f"time, against {elsewhere}."
    ) in words_of(study)


@pytest.mark.parametrize(
    ("column", "sign", "said"),
    [
        ("blur", 1, "Weaker scores go with higher blur in"),
        ("SHARPNESS", -1, "Weaker scores go with lower sharpness in"),
        ("MEAN_WHOLE", -1, None),  # A dark face may be a dark skin.
        ("UNDER_EXPOSURE", 1, None),
    ],
)
def test_where_nothing_fails_the_scores_speak_of_what_a_person_can_name(column, sign, said):
    study = simulated(0, lambda x: 0.3 * np.exp(0.15 * x), lambda x: {column: sign * x}, people=40)
    assert "Too few failures" in words_of(study)
    assert said in words_of(study) if said else "Weaker scores" not in words_of(study)


def test_the_summary_says_where_strangers_match():
    rng, subject = np.random.default_rng(0), np.arange(900) // 3
    names, veiled = np.arange(900).astype(str), rng.random(900) < 0.2
    vectors = rng.normal(size=(300, 48))[subject] + 0.3 * rng.normal(size=(900, 48))
    study = covstudy.run(
        embeddings={
            "m": {"image": names, "subject": subject, "embedding": vectors + 0.5 * veiled[:, None]}
        },
        metadata=pd.DataFrame({"image": names, "mask": 1 * veiled, "x": rng.random(900)}),
    )
    (row,) = study.tables["conditions"].query("question == 'm false matches'").itertuples()
    assert (
        f"The false match rate is about {impostor_rate(row.rate)} where each photo is marked "
        f"“mask”, and {impostor_rate(row.rate_elsewhere)} elsewhere."
    ) in words_of(study)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return covstudy.demo(tmp_path_factory.mktemp("demo"))


def test_the_demo_names_its_causes_and_nothing_else_and_shows_faces_for_them(demo):
    found = demo.tables["conditions"]
    assert set(found["predictor"]) == {"DMEAN_LR_SIDES", "sunglasses=yes", "distance_m"}
    assert all(bool(item["found_in"]) == item["cause"] for item in demo.about["planted"])
    (cliff,) = (item for item in demo.about["planted"] if item["cliff"])
    assert cliff["limits"] and np.allclose(cliff["limits"], cliff["cliff"], atol=0.21)
    of_matchers = found["question"].isin(demo.about["matchers"])
    assert demo.html().count('<figure class="examples') == of_matchers.sum()
    assert 'data-test="size"' not in demo.html()


def test_faces_that_stand_for_a_size_come_with_bars_in_proportion(demo):
    sized = with_rows(demo, {"predictor": "EYE_DIST", "view": "absdiff", "low": 9})
    sized.tables["condition_examples"] = demo.tables["condition_examples"].assign(
        value=30, other_value=40
    )
    sized.documents = demo.documents
    widths = re.findall(r'data-test="size".*?width="(\d+)%"', sized.html())
    assert widths == ["75", "100"] * 3
