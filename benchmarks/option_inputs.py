"""Seeded inputs for the cases of `options.py`, written into the current folder."""

from pathlib import Path

import numpy as np
import pandas as pd

import covstudy
from benchmarks.inputs import SEED
from covstudy.inputs import EYE_COLUMNS, NOSE_AND_MOUTH_COLUMNS

FRONTAL = [40, 50, 80, 50, 60, 72, 44, 92, 76, 92]  # Eyes, nose and the mouth's corners.


def lists(prefix: str, images: pd.DataFrame) -> None:
    """Write a watchlist, templates of up to three images, and pairs in folds like LFW's."""
    rng, place = np.random.default_rng(SEED), images.groupby("subject").cumcount()
    names, subject = images.iloc[:, 0].to_numpy(), pd.factorize(images["subject"])[0]
    is_enrolled = (place == 0) & (subject % 3 > 0)
    for role, chosen in (("gallery", is_enrolled), ("probes", place > 0)):
        Path(f"{prefix}_{role}.txt").write_text("\n".join(names[chosen]))
    template = [f"t{own}_{number // 3}" for own, number in zip(subject, place, strict=True)]
    members = pd.DataFrame({"image": names, "template": template})
    members.to_csv(f"{prefix}_templates.csv", index=False)
    probe = np.tile(np.flatnonzero(place > 0), 2)
    target = np.r_[probe[: len(probe) // 2] - 1, rng.integers(len(names), size=len(probe) // 2)]
    pairs = pd.DataFrame({"probe": names[probe], "target": names[target], "fold": probe % 10})
    pairs[probe != target].to_csv(f"{prefix}_pairs.csv", index=False)


def face_lists(folder: str) -> None:
    lists(folder, pd.read_csv(f"{folder}/faces.csv")[["path", "subject"]])


def people(n_images: int) -> None:
    """Write two versions' embeddings, with landmarks and metadata. Poor photos fail more."""
    rng = np.random.default_rng(SEED)
    subject = np.repeat(np.arange(n_images), rng.geometric(1 / 5, n_images))[:n_images]
    names = [f"{own}/{number}.jpg" for number, own in enumerate(subject)]
    n_subjects, quality = subject[-1] + 1, rng.beta(4, 2, n_images)
    vectors = rng.normal(size=(n_subjects, 128))[subject]
    vectors += rng.normal(size=vectors.shape) * (1.9 - 1.4 * quality[:, None])
    for name, noise in (("old", 0), ("new", 0.2)):
        changed = vectors + noise * rng.normal(size=vectors.shape)
        np.savez(f"{name}.npz", image=names, embedding=changed.astype(np.float32))

    points = pd.DataFrame(
        FRONTAL + rng.normal(0, 2, (n_images, 10)).round(1),
        index=pd.Index(names, name="image"),
        columns=[*EYE_COLUMNS, *NOSE_AND_MOUTH_COLUMNS],
    )
    points.to_csv("landmarks.csv")
    metadata = {
        "sex": rng.choice(["female", "male"], n_subjects)[subject],
        "region": rng.choice([*"ABCDEF"], n_subjects)[subject],
        "age": rng.integers(18, 80, n_subjects)[subject],
        "camera": rng.choice(["desk", "gate", "phone"], n_images),
        "quality": (quality + rng.normal(0, 0.1, n_images)).round(3),
    }
    pd.DataFrame(metadata, points.index).to_csv("people.csv")
    lists("people", pd.DataFrame({"image": names, "subject": subject}))


def audit() -> None:
    covstudy.run(
        out="audit",
        embeddings=["old=old.npz", "new=new.npz"],
        subject_pattern="(.+)/",
        eyes="landmarks.csv",
        metadata="people.csv",
    )


def hits() -> None:
    """Keep the best tenth of `scores.csv`, as a search with a floor would."""
    scores = pd.read_csv("scores.csv", engine="pyarrow")
    scores[scores["score"] > scores["score"].quantile(0.9)].to_csv("hits.csv", index=False)
