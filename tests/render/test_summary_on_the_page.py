"""The summary says each thing once, and only what is worth saying, in a real browser."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import covstudy


def test_two_unusable_images_get_one_note_and_no_empty_line(show, drawn, people, tmp_path):
    faces = shutil.copytree(drawn, tmp_path / "faces")
    for name in ("s01/1.png", "s02/1.png"):
        (faces / name).write_bytes(name.encode())
    both = {"a": people().embeddings, "b": people(seed=1).embeddings}
    study = covstudy.run(faces / "faces.csv", embeddings=both, fmr=0.1)
    assert study.images["UNMEASURED"].sum() == 2
    page = show(study)

    lines = page.locator("#summary li").all_inner_texts()
    assert all(line.strip() for line in lines)
    assert (
        sum(bool(re.search("unusable|(not|be) measure\\b|be measured", line)) for line in lines)
        == 1
    )
    assert not re.search(r"UNMEASURED|(?<![\d.])0% of", page.locator("#summary").inner_text())


@pytest.fixture(scope="module")
def masked(people):
    """Masks harm the new matcher alone."""
    them, rng = people(subjects=60, each=5, noise=0.5), np.random.default_rng(1)
    mask = rng.random(300) < 0.2
    worse = them.vectors + 1.5 * mask[:, None] * rng.normal(size=them.vectors.shape)
    both = {"old": them.embeddings, "new": them.embeddings | {"embedding": worse}}
    return covstudy.run(embeddings=both, metadata=them.table[["image"]].assign(mask=1 * mask))


@pytest.mark.parametrize("has_own_conditions", [True, False])
def test_two_matchers_get_one_account_of_where_they_differ(show, masked, has_own_conditions):
    found = masked.tables["conditions"]
    found = found if has_own_conditions else found[found["question"] != "new"]
    page = show(replace(masked, tables=masked.tables | {"conditions": found}))

    (verdict,) = page.locator('[data-test="verdict"]').all_inner_texts()
    assert re.search(r"that old gets right, new fails \d+% where .* marked “mask”", verdict)
    assert page.locator("#summary").inner_text().count("gets right") == 1
    assert "No condition" not in page.locator("#summary .panel").last.inner_text()
    assert not re.search("nothing was found|found nothing", page.content(), re.IGNORECASE)


def test_evaluate_names_one_runner_up(show, people):
    them, rng = people(subjects=40, each=4), np.random.default_rng(1)
    noise = rng.normal(size=them.vectors.shape)
    amounts = {"third": 1.6, "best": 0, "second": 0.8}
    matchers = {
        name: them.embeddings | {"embedding": them.vectors + amount * noise}
        for name, amount in amounts.items()
    }
    study = covstudy.evaluate(embeddings=matchers, trials=100)
    summary = show(study).locator("#summary")

    assert summary.locator("tbody th").all_inner_texts() == ["best", "second", "third"]
    rates = pd.Series(dict(study.tables["rank_one"][["matcher", "rate"]].to_numpy()))
    lead = f"best leads second by {100 * (rates['best'] - rates['second']):.1f} points."
    assert summary.locator('[data-test="lead"]').inner_text().startswith(lead)
    sentences = " ".join(summary.locator("p").all_inner_texts())
    assert sentences.count("second") == 1 and "third" not in sentences
