"""Seeded inputs, written into the current folder."""

import os
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NoReturn

import cv2
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

import bic
import covstudy
from benchmarks.tasks import ABSENT
from covstudy.imagestats import Job, Measurement, Recipe, measure_batch
from covstudy.imagestats.alignment import align
from covstudy.imagestats.synthetic import IMAGES_PER_SUBJECT, draw_faces
from covstudy.inputs import EYE_COLUMNS
from covstudy.parallel.cache import models_folder
from covstudy.storage import table_files

SEED = 2003
PART = 100 * IMAGES_PER_SUBJECT  # Images drawn at a time.


def faces(folder: str, n_images: int) -> None:
    """Write a folder per subject, the listing `faces.csv`, and `pairs.csv` for `predict`."""
    with ProcessPoolExecutor() as pool:
        table = pd.concat(pool.map(partial(_part, folder, n_images), range(0, n_images, PART)))
    table.to_csv(f"{folder}/faces.csv", index=False)
    pairs = pd.DataFrame({"probe": table["path"], "target": np.roll(table["path"], 1)})
    pairs.to_csv(f"{folder}/pairs.csv", index=False)


def _part(folder: str, n_images: int, start: int) -> pd.DataFrame:
    size = min(PART, n_images - start)
    files, rows = draw_faces(-(-size // IMAGES_PER_SUBJECT), SEED + start)
    for row in rows[:size]:
        path = Path(folder, f"{start}{row['path']}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(files[row["path"]])
        row |= {"path": f"{start}{row['path']}", "subject": f"{start}{row['subject']}"}
    return pd.DataFrame(rows[:size])


def jpegs(subjects: int, zoom: int = 19) -> None:
    files, rows = draw_faces(subjects, SEED)
    table, rng = pd.DataFrame(rows), np.random.default_rng(SEED)
    Path("jpegs").mkdir()
    grain = rng.integers(0, 12, (200 * zoom, 168 * zoom, 3), np.uint8)  # As a sensor has.
    for number, content in enumerate(files.values()):
        tinted = (_decoded(content)[..., None] * [0.7, 0.8, 0.95]).astype(np.uint8)
        cv2.imwrite(f"jpegs/{number}.jpg", cv2.resize(tinted, None, fx=zoom, fy=zoom) + grain)
    table[EYE_COLUMNS] *= zoom
    table.assign(path=table.index.astype(str) + ".jpg").to_csv("jpegs/faces.csv", index=False)


def _decoded(content: bytes) -> NDArray:
    return np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE))


def yunet(users_cache: str) -> None:
    """Copy the model from the user's own cache, so that no download is timed."""
    from covstudy.imagestats.detectors.yunet import FILE

    os.environ["COVSTUDY_CACHE"] = users_cache
    if not (path := models_folder() / FILE).is_file():
        _absent("Use `--detector yunet` once, which downloads its model.")
    shutil.copy(path, "yunet.onnx")


def siglip() -> None:
    from covstudy.imagestats.describe.siglip import EXTRA, FILES, MODEL, REVISION

    try:
        *_, hub = map(import_module, [*EXTRA, "huggingface_hub"])
    except ImportError:
        _absent("Install the extra `describe`.")
    if not all(hub.try_to_load_from_cache(MODEL, file, revision=REVISION) for file in FILES):
        _absent("Run `covstudy describe` once, which downloads its model.")


def _absent(remedy: str) -> NoReturn:
    print(remedy)
    sys.exit(ABSENT)


def study(folder: str) -> None:
    covstudy.diagnose(covstudy.run(f"{folder}/faces.csv", "study"))


def table(n_rows: int, n_columns: int, path: str = "table.csv") -> None:
    rng = np.random.default_rng(SEED)
    values = pd.DataFrame(rng.normal(size=(n_rows, n_columns)).round(5)).add_prefix("x")
    success = values["x0"] + values["x1"] + rng.normal(size=n_rows) > -1
    values.assign(subject=values.index // 10, success=success).to_csv(path, index=False)


def embeddings(n_images: int, width: int = 512) -> tuple[NDArray, NDArray]:
    """Return vectors of which some fail, and their subjects."""
    rng, subjects = np.random.default_rng(SEED), np.arange(n_images) // IMAGES_PER_SUBJECT
    vectors = rng.standard_normal((n_images, width), np.float32)
    vectors *= rng.uniform(1, 2.5, (n_images, 1)).astype(np.float32)
    vectors += rng.standard_normal((subjects[-1] + 1, width), np.float32)[subjects]
    return vectors, subjects


def embedding_file(folder: str) -> None:
    names = pd.read_csv(f"{folder}/faces.csv")["path"].to_numpy(str)
    np.savez(f"{folder}.npz", image=names, embedding=embeddings(len(names))[0])


def scores(n_images: int) -> None:
    vectors, subjects = embeddings(n_images)
    names = pd.Categorical([f"{subject}_{n}.png" for n, subject in enumerate(subjects)])
    probe, target = np.nonzero(~np.eye(n_images, dtype=bool))
    similarity = -bic.vector_scorer(vectors, vectors)(slice(None))[probe, target].astype(float)
    columns = {"probe": names[probe], "target": names[target], "score": similarity.round(6)}
    table_files.write_table([pd.DataFrame(columns)], Path("scores.csv"))


def vectors(n_images: int) -> None:
    """Write the full-size faces that engines see, and an ML engine trained on 600 others."""

    def normalized(count: int, seed: int) -> NDArray:
        return np.array([face.vector for face in _measured(count, seed, Recipe(shrink=1))])

    np.save("vectors.npy", normalized(n_images, SEED))
    subjects = np.arange(PART) // IMAGES_PER_SUBJECT
    bic.save(bic.BayesianML().fit(normalized(PART, SEED + 1), subjects), "ml.npz")


def heads(n_images: int) -> NDArray:
    return np.array([face.head for face in _measured(n_images, SEED, Recipe(head=True))])


def _measured(count: int, seed: int, recipe: Recipe) -> list[Measurement]:
    files, rows = draw_faces(-(-count // IMAGES_PER_SUBJECT), seed)
    jobs = [Job("", _decoded(files[r["path"]]), tuple(r[e] for e in EYE_COLUMNS)) for r in rows]
    return measure_batch(jobs[:count], recipe)


def aligned_faces(n_images: int) -> tuple[NDArray, NDArray]:
    listing = pd.read_csv("faces/faces.csv")[:n_images]
    eyes = listing[EYE_COLUMNS].to_numpy()
    photos = (_decoded(Path("faces", path).read_bytes()) for path in listing["path"])
    return np.array(list(map(align, photos, eyes))), eyes


def mated_pairs(subjects: NDArray) -> tuple[NDArray, NDArray]:
    images = pd.DataFrame({"subject": subjects}).reset_index()
    pairs = images.merge(images, on="subject").query("index_x != index_y")
    return pairs["index_x"].to_numpy(), pairs["index_y"].to_numpy()


def permutation_distances() -> NDArray:
    """Return the distances among 204 subjects with 4 images each, as in the thesis."""
    vectors = embeddings(204 * IMAGES_PER_SUBJECT)[0].reshape(204, IMAGES_PER_SUBJECT, -1)
    kept = vectors[:, :4].reshape(204 * 4, -1).astype(float)
    return bic.vector_scorer(kept, kept)(slice(None))


def like_ijb(n_people: int, n_probes: int, n_pairs: int, each: float = 20.3) -> None:
    """Write files like IJB's: without headers or subjects, and with a sample of the impostors."""
    rng = np.random.default_rng(SEED)
    person = np.r_[np.arange(n_people), rng.integers(n_people, size=n_probes)]
    template = np.repeat(np.arange(len(person)), rng.geometric(1 / each, len(person)))
    media = 3 * template + rng.integers(3, size=len(template))
    vectors = rng.standard_normal((len(template), 512), np.float32)
    for shared, codes in ((2.0, media), (0.6, person[template])):
        vectors += shared * rng.standard_normal((codes.max() + 1, 512), np.float32)[codes]
    names = np.char.add(np.arange(1, len(template) + 1).astype(str), ".jpg")
    np.savez("ijb.npz", image=names, embedding=vectors)

    is_mated = np.arange(n_people)[:, None] == person[n_people:]
    is_listed = is_mated | (rng.random(is_mated.shape, np.float32) < n_pairs / is_mated.size)
    gallery, probe = np.nonzero(is_listed)
    lists = {
        "members": [names, template + 1, media],
        "pairs": [gallery + 1, n_people + probe + 1, is_mated[is_listed].astype(int)],
    }
    options = csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
    for name, columns in lists.items():
        csv.write_csv(pa.table(columns, names=["a", "b", "c"]), f"ijb_{name}.txt", options)
