"""What is timed, on which input, and against what. OUT stands for a new path."""

import os

from benchmarks.tasks import Call, Case, Command, both


def cases(large: bool, n_images: int) -> dict[str, Case]:
    subjects, few, jpegs = (500, 100, 20) if large else (50, 20, 2)
    rows, columns, scored = (50_000, 100, 3163) if large else (2000, 10, 500)
    full_size, embedded, trials = (3368, 15_000, 10_000) if large else (400, 3000, 1000)
    searched, verified = (50_000, 13_233) if large else (5000, 2000)
    ijb = (3531, 19_593, 15_640_000) if large else (300, 1500, 300_000)  # The first is IJB-C's.

    faces, some = Call("inputs.faces", "faces", 6 * subjects), Call("inputs.faces", "some", 6 * few)
    study = [faces, Call("inputs.study", "faces")]
    handful = Call("inputs.faces", "handful", n_described := 24 if large else 6)
    yunet = Call("inputs.yunet", os.environ.get("COVSTUDY_CACHE", ""))
    vectors = Call("inputs.vectors", full_size)
    listing, images = "faces/faces.csv", f"{6 * subjects:,} images"
    decoding = "floor: import pandas, decode each image", Call("peers.decode", "faces")

    def on_faces(name: str, out: str = "OUT", **options: object) -> Case:
        return Case(images, [faces], *both(name, listing, out=out, **options), *decoding)

    def on_study(tasks: tuple[Command, Call], against: str, other: Call | Command) -> Case:
        return Case(f"study of {images}", study, *tasks, against, other)

    def kernel(name: str, size: int, input: str, against: str, *needs: Call) -> Case:
        ours, peer = Call(f"ours.{name}", size), Call(f"peers.{name}", size)
        return Case(input, list(needs), None, ours, against, peer)

    return {
        "help": Case("", [], Command("--help"), None, "floor: import typer", Call("peers.start")),
        "demo": Case(
            f"{6 * few:,} images",
            [],
            *both("demo", out="OUT", subjects=few),
            "floor: import pandas, draw the faces",
            Call("peers.draw", few),
        ),
        "run": on_faces("run"),
        "shrink-1": on_faces("run", shrink=1),
        "measure": on_faces("measure", "OUT.csv"),
        "eyes": Case(
            f"{6 * few:,} images without eye positions",
            [some],
            *both("measure", "some", out="OUT.csv"),
            "OpenCV's face and eye cascades alone",
            Call("peers.detect", "some"),
        ),
        "yunet": Case(
            f"{6 * few:,} images without eye positions",
            [yunet, some],
            *both("measure", "some", detector="yunet.onnx", out="OUT.csv"),
            "OpenCV's YuNet alone, one look at each",
            Call("peers.yunet", "some"),
        ),
        "describe": Case(
            f"{n_described} images",
            [Call("inputs.siglip"), handful],
            *both("describe", "handful/faces.csv", out="OUT.csv"),
            "floor: transformers' SigLIP, one picture of each",
            Call("peers.siglip", "handful"),
        ),
        "jpegs": Case(
            f"{6 * jpegs} colour JPEGs of 12 megapixels",
            [Call("inputs.jpegs", jpegs)],
            *both("measure", "jpegs/faces.csv", out="OUT.csv"),
            "import pandas, decode each in full",
            Call("peers.decode", "jpegs"),
        ),
        "scores": Case(
            f"{scored * (scored - 1):,} scores",
            [Call("inputs.scores", scored)],
            *both("run", similarities="own=scores.csv", subject_pattern=r"^(\d+)_", out="OUT"),
            "floor: pandas.read_csv with pyarrow",
            Call("peers.read", "scores.csv"),
        ),
        "screen": Case(
            f"{rows:,} rows, {columns} columns",
            [Call("inputs.table", rows, columns)],
            *both("screen", "table.csv", outcome="success", out="OUT"),
            "scipy's t-tests and seaborn's plots",
            Call("peers.screen", "table.csv"),
        ),
        "conditions": Case(
            f"{rows:,} rows, 5 columns",
            [Call("inputs.table", rows, 5, "narrow.csv")],
            *both("screen", "narrow.csv", outcome="success", out="OUT"),
            "scikit-learn's tree, cross-validated by subject",
            Call("peers.tree", "narrow.csv"),
        ),
        "false-matches": Case(
            f"{images} and embeddings",
            [faces, Call("inputs.embedding_file", "faces")],
            *both("run", listing, embeddings="own=faces.npz", fmr=0.001, out="OUT"),
            "floor: the same under --rank, which studies none",
            Command(f"run {listing} --embeddings own=faces.npz --rank 1 -o OUT"),
        ),
        "ebgm": Case(
            f"{6 * few:,} images",
            [some],
            *both("run", "some/faces.csv", matcher="ebgm", out="OUT"),
            "floor: the same with pca-euclidean",
            Command("run some/faces.csv --matcher pca-euclidean -o OUT"),
        ),
        "analyze": on_study(
            both("analyze", "study", rank=2, out="OUT"),
            "a new run",
            Command(f"run {listing} --rank 2 -o OUT"),
        ),
        "report": on_study(
            both("report", "study"), "floor: read its tables", Call("peers.read", "study/*.csv")
        ),
        "figures": on_study(
            both("figures", "study", out="OUT"),
            "floor: as many empty figures",
            Call("peers.empty_figures", 6),
        ),
        "export": on_study(
            both("export", "study", out="OUT.csv"),
            "pandas' join and to_csv",
            Call("peers.export", "study", "OUT.csv"),
        ),
        "diagnose": on_study(
            both("diagnose", "study"), "its own run", Command(f"run {listing} -o OUT")
        ),
        "predict": on_study(
            both("predict", "study", "faces/pairs.csv", out="OUT.csv", eyes=listing), *decoding
        ),
        "evaluate": on_faces("evaluate"),
        "sweep": Case(
            f"{6 * few:,} images",
            [some],
            *both("sweep", "some/faces.csv", out="OUT"),
            decoding[0],
            Call("peers.decode", "some"),
        ),
        "perturb": Case(
            f"{6 * few:,} images, a model of 10 ms",
            [some],
            None,
            Call("experiment.perturb", "some", "OUT"),
            "floor: the model's calls alone",
            Call("experiment.calls_alone", "some"),
        ),
        "predictors": kernel(
            "predictors", 6 * subjects, f"{images}, aligned", "NumPy, region by region", faces
        ),
        "pca": kernel(
            "pca", full_size // 2, f"{full_size // 2:,} full-size faces", "scikit-learn", vectors
        ),
        "ranks": kernel(
            "ranks", embedded, f"{embedded:,} embeddings", "scikit-learn's chunks with a sort"
        ),
        "ml": kernel(
            "ml",
            full_size,
            f"all pairs of {full_size:,} full-size faces",
            "eq. 3.32 for each unordered pair, scaled up from 2,000",
            vectors,
        ),
        "ebgm-graphs": kernel(
            "ebgm_graphs", 6 * few, f"{6 * few} heads, CPU time", "NumPy, jet by jet, scaled up"
        ),
        "ebgm-pairs": kernel(
            "ebgm_pairs",
            6 * few,
            f"{(6 * few) ** 2:,} pairs, CPU time",
            "NumPy, jet by jet, scaled up",
        ),
        "permutation": kernel(
            "permutation",
            trials,
            f"{trials:,} trials, 204 subjects",
            "NumPy, trial by trial",
        ),
        "nearest": Case(
            f"{searched:,} embeddings, a whole study by rank",
            [Call("evaluators.gallery", "gallery.npz", searched)],
            *both("run", embeddings="own=gallery.npz", subject_pattern="(.+)/", rank=1, out="OUT"),
            "faiss's flat index, the 10 nearest",
            Call("evaluators.ten_nearest", "gallery.npz"),
        ),
        "operating-points": Case(
            f"{verified:,} embeddings, with subjects like LFW's",
            [Call("evaluators.like_lfw", "lfw.npz", verified)],
            *both("run", embeddings="own=lfw.npz", subject_pattern="(.+)/", out="OUT"),
            "NumPy and bob.measure, without intervals",
            Call("evaluators.operating_points", "lfw.npz"),
        ),
        "templates": Case(
            f"{ijb[0] + ijb[1]:,} templates of 20 embeddings, {ijb[2]:,} listed pairs",
            [Call("inputs.like_ijb", *ijb)],
            *both(
                "run",
                embeddings="own=ijb.npz",
                templates="ijb_members.txt",
                pairs="ijb_pairs.txt",
                out="OUT",
            ),
            "NumPy and scikit-learn's ROC, without intervals",
            Call("peers.pool_and_gather"),
        ),
        "embeddings": Case(
            f"{n_images:,} images and embeddings",
            [Call("inputs.faces", "many", n_images), Call("inputs.embedding_file", "many")],
            both("run", "many/faces.csv", embeddings="own=many.npz", out="OUT")[0],
            None,
            "floor: decode, and one float32 product",
            Call("peers.decode_and_multiply", "many"),
        ),
    }
