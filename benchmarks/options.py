"""Each option that adds or changes work, set against the same command without it.

`--size large` has ten times the input of `small`. Cases are named COMMAND:OPTION.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.tasks import Call, Case, both

# They change only a name, a number, a sign or the display, or take as long as the user's own code.
# `cluster.py` times --scheduler.
UNTIMED = {
    *("out", "outcome", "success", "subject", "subjects", "seed", "quiet", "open", "scheduler"),
    *("tolerance", "model_python", "predictors", "ask", "distances"),
}
MODEL = f"own={Path(__file__).with_name('waiting_model.py')}:at_once"
ENGINES = ("pca-mahcosine", "pca-cityblock", "lda-soft", "bayesian-map", "hybrid")


class Plain(NamedTuple):
    """A command without the options that are timed."""

    input: str
    needs: list[Call]
    line: str  # The command's name, and its arguments.
    options: dict[str, object]

    def with_each(self, label: str, *variants: dict[str, object]) -> Iterator[tuple[str, Case]]:
        floor = both(*self.line.split(), **self.options)[0]
        for variant in variants:
            name, value = list(variant.items())[-1]
            name += f"={value}" * (name in ("matcher", "fuse", "format", "factor"))
            tasks = both(*self.line.split(), **self.options | variant)
            case = Case(self.input, self.needs, *tasks, "floor: the same without it", floor)
            yield f"{label}:{name}", case


def option_cases(large: bool) -> dict[str, Case]:
    scale = 10 if large else 1
    return dict([*_on_faces(300 * scale), *_on_people(3000 * scale), *_on_tables(scale)])


def _on_faces(n_images: int) -> Iterator[tuple[str, Case]]:
    needs = [Call("inputs.faces", "faces", n_images), Call("option_inputs.face_lists", "faces")]
    listing = "faces/faces.csv"
    watchlist = {"probes": "faces_probes.txt", "gallery": "faces_gallery.txt"}

    def plain(line: str, out: str = "OUT", *more: Call, **options: object) -> Plain:
        return Plain(f"{n_images:,} images", [*needs, *more], line, {"out": out, **options})

    yield from plain(f"run {listing}").with_each(
        "run",
        *({"matcher": engine} for engine in ENGINES),
        {"images": "faces"},
        {"exclude": "*/1.png"},
        {"pixels": "normalized"},
        {"shrink": 2},
        {"train": listing},
        {"model": MODEL},
        {"model": MODEL, "model_jobs": 2},
        {"fmr": 0.01},
        watchlist,
        {"pairs": "faces_pairs.csv"},
        {"templates": "faces_templates.csv"},
        {"templates": "faces_templates.csv", "fuse": "best"},
        {"faces": True},
        {"jobs": 1},
    )
    yield from plain("measure faces", "OUT.csv", eyes=listing).with_each(
        "measure", {"subject_pattern": "(.+)/"}, {"eyes": [], "aligned": True}, {"eyes": []}
    )
    yunet = Call("inputs.yunet", os.environ.get("COVSTUDY_CACHE", ""))
    yield from plain(f"measure {listing}", "OUT.csv", yunet).with_each(
        "measure", {"detector": "yunet.onnx"}
    )
    yield from plain(f"evaluate {listing}").with_each(
        "evaluate", watchlist, {"train": listing}, {"trials": 100_000}
    )
    yield from plain(f"sweep {listing}").with_each(
        "sweep",
        {"size": [8, 16, n_images // 15]},
        {"cutoff": ["default", "5", "0.3", "E90%"]},
        {"classifier": "ml"},
        {"hybrid": ["no", "2", "10"]},
        {"trained_on": "no"},
        {"repeats": 16},
        {"galleries": 100},
    )
    yield from plain(f"perturb {listing}").with_each(
        "perturb", {"model": MODEL}, {"factor": "blur"}, {"sample": 300}, {"fmr": 0.01}
    )
    study = Call("inputs.study", "faces")
    yield from plain("figures study", "OUT", study).with_each(
        "figures", {"top": 24}, {"format": "svg"}, {"format": "png"}
    )


def _on_people(n_images: int) -> Iterator[tuple[str, Case]]:
    needs, size = [Call("option_inputs.people", n_images)], f"{n_images:,} embeddings"
    one = {"out": "OUT", "embeddings": "old=old.npz", "subject_pattern": "(.+)/"}
    two = {"embeddings": ["old=old.npz", "new=new.npz"]}
    criteria: list[dict[str, object]] = [
        {"rank": 1},
        {"fmr": [0.0001, 0.003, 0.03]},
        {"threshold": 0.3},
        {"weakest": 0.1},
    ]
    yield from Plain(size, needs, "run", one).with_each(
        "embeddings",
        *criteria,
        {"metric": "euclidean"},
        {"eyes": "landmarks.csv"},
        {"metadata": "people.csv"},
        {"metadata": "people.csv", "cross": "region,camera"},
        {"metadata": "people.csv", "pairs_per_subject": "all"},
        two,
        two | {"gate": 0.5},
        {"probes": "people_probes.txt", "gallery": "people_gallery.txt"},
        {"pairs": "people_pairs.csv"},
        {"templates": "people_templates.csv"},
        {"templates": "people_templates.csv", "fuse": "best"},
    )
    yield from Plain(size, needs, "evaluate", one).with_each("evaluate", two)

    needs, size = [*needs, Call("option_inputs.audit")], f"study of {size}"
    yield from Plain(size, needs, "analyze audit", {"out": "OUT"}).with_each(
        "analyze", *criteria, {"where": "age<40"}, {"cross": "region,camera"}, {"gate": 0.5}
    )
    yield from Plain(size, needs, "diagnose audit", {}).with_each(
        "diagnose", {"quality": "quality"}, {"reject": 0.3}, {"adjust": "region"}
    )


def _on_tables(scale: int) -> Iterator[tuple[str, Case]]:
    n_images, n_rows = round(1000 * scale**0.5), 5000 * scale
    needs = [Call("inputs.scores", n_images), Call("option_inputs.hits")]
    scores = {"out": "OUT", "similarities": "own=scores.csv", "subject_pattern": r"^(\d+)_"}
    yield from Plain(f"{n_images * (n_images - 1):,} scores", needs, "run", scores).with_each(
        "scores",
        {"columns": "probe=probe,target=target,score=score"},
        {"similarities": "own=hits.csv", "unlisted": "no-match"},
    )
    needs, options = [Call("inputs.table", n_rows, 100)], {"out": "OUT", "outcome": "success"}
    yield from Plain(f"{n_rows:,} rows", needs, "screen table.csv", options).with_each(
        "screen", {"pairs_per_subject": 5}
    )
