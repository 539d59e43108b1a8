"""The command line's options, each described once."""

from pathlib import Path
from typing import Annotated, Any

import typer

IMAGES, MATCHERS, SUCCESS, RUNNING = "Images", "Matchers", "What counts", "Running"
FACTORS = "Factors: repeat an option for each level. The first is the reference"


def option(text: str, metavar: str | None = None, panel: str | None = None, *flags: str) -> Any:
    return typer.Option(*flags, help=text, metavar=metavar, rich_help_panel=panel)


def switch(flag: str, text: str, panel: str) -> Any:
    return option(text, None, panel, flag)


SOURCE_HELP = (
    "The face images: a folder per subject, a flat folder with --subject-pattern, a table with "
    "path and subject columns, or a CSU .srt list with --images."
)
Source = Annotated[Path, typer.Argument(help=SOURCE_HELP, metavar="SOURCE")]
OptionalSource = Annotated[
    Path | None,
    typer.Argument(help=f"{SOURCE_HELP} Leave it out to study scores alone.", metavar="SOURCE"),
]
Folder = Annotated[Path, typer.Argument(help="A study folder.", metavar="DIR")]
OutFolder = Annotated[Path, option("The folder for the results.", "DIR", None, "-o", "--out")]
OutFile = Annotated[Path, option("A .csv or .parquet file to write.", "FILE", None, "-o", "--out")]

Images = Annotated[Path | None, option("The folder that a list's images are in.", "DIR", IMAGES)]
SubjectPattern = Annotated[
    str | None, option("Finds the subject in a file name, as its first group.", "REGEX", IMAGES)
]
Exclude = Annotated[
    list[str] | None, option("Leave out images by file name. Repeatable.", "GLOB", IMAGES)
]
Eyes = Annotated[
    str | None,
    option(
        "Eye positions: a file, or X1,Y1,X2,Y2 for all. Default: the table's, else detected.",
        "FILE",
        IMAGES,
    ),
]
Aligned = Annotated[bool, switch("--aligned", "The faces are already cropped, all alike.", IMAGES)]
Metadata = Annotated[
    list[Path] | None, option("Covariates by image or by subject. Repeatable.", "FILE", IMAGES)
]
Pixels = Annotated[str, option("What the predictors measure.", "aligned|normalized", IMAGES)]

Matcher = Annotated[
    list[str] | None,
    option(
        "A built-in engine: pca-euclidean, pca-mahcosine and CSU's other measures, lda-euclidean, "
        "lda-soft, bayesian-ml, bayesian-map or hybrid. Repeatable.",
        "NAME",
        MATCHERS,
    ),
]
Embeddings = Annotated[
    list[str] | None, option("Your matcher's embeddings. Repeatable.", "NAME=FILE", MATCHERS)
]
Metric = Annotated[str, option("How embeddings are compared.", "cosine|euclidean", MATCHERS)]
Similarities = Annotated[
    list[str] | None, option("Your scores, if higher is more alike.", "NAME=FILE", MATCHERS)
]
Distances = Annotated[
    list[str] | None, option("Your scores, if lower is more alike.", "NAME=FILE", MATCHERS)
]
Probes = Annotated[Path | None, option("Only these images are probes.", "LIST", MATCHERS)]
ProbeSets = Annotated[
    list[Path] | None,
    option("A probe set. Repeatable. Default: the images outside the gallery.", "LIST", MATCHERS),
]
Gallery = Annotated[Path | None, option("Only these images are the gallery.", "LIST", MATCHERS)]
Train = Annotated[
    Path | None,
    option("Train the engines on this set instead of cross-fitting.", "SOURCE", MATCHERS),
]
Shrink = Annotated[int, option("Engines see N x N block means; 1 is full size.", "N", MATCHERS)]

Rank = Annotated[
    int | None, option("Success is rank K or better. Default 1 for the engines.", "K", SUCCESS)
]
Fmr = Annotated[
    float | None,
    option("Success is a match at this false match rate. Default 0.001 for yours.", "X", SUCCESS),
]
Weakest = Annotated[
    float | None, option("Failure is being among the weakest mated scores.", "SHARE", SUCCESS)
]
PairsPerSubject = Annotated[
    str | None,
    option(
        "Test at most so many pairs of a subject. Default 20 to 500, by the set.", "N|all", SUCCESS
    ),
]
Cross = Annotated[
    str | None, option("Give rates for these two columns crossed.", "COL,COL", SUCCESS)
]

Size = Annotated[
    list[int] | None,
    option("Training subjects. Default: 64 and 16, or fewer in a small set.", "N", FACTORS),
]
Cutoff = Annotated[
    list[str] | None,
    option("The axes kept. Default: default, 0.6 and 0.9.", "default|SHARE|N", FACTORS),
]
Classifier = Annotated[list[str] | None, option("Default: both.", "ml|map", FACTORS)]
Hybrid = Annotated[
    list[str] | None, option("Re-rank only PCA's nearest N. Default: no and 5.", "no|N", FACTORS)
]
TrainedOn = Annotated[
    list[str] | None, option("Train on the test subjects. Default: both.", "no|yes", FACTORS)
]

Faces = Annotated[bool, switch("--faces", "Put thumbnails of the faces in the report.", RUNNING)]
Seed = Annotated[int, option("The same seed gives the same tables.", "N", RUNNING)]
Jobs = Annotated[int | None, option("Cores to use. Default: all.", "N", RUNNING)]
Scheduler = Annotated[str | None, option("Run on this Dask scheduler.", "ADDRESS", RUNNING)]
Quiet = Annotated[bool, switch("--quiet", "Show no progress.", RUNNING)]
Open = Annotated[bool, switch("--open", "Open the report in a browser.", RUNNING)]
