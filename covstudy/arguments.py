"""The options that commands share, checked before any work starts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from covstudy import files, folders
from covstudy.errors import InputError
from covstudy.imagestats import PREDICTORS, Recipe
from covstudy.inputs import EYE_COLUMNS, shareable
from covstudy.matching.matchers import check_engine_names
from covstudy.store import ABOUT

Location = str | PathLike[str]
Source = Any  # A path, a DataFrame or arrays: `covstudy.inputs` tells them apart.
Named = Mapping[str, Source] | str | Sequence[str] | None  # Or as typed: "NAME=FILE".
Names = str | Sequence[str] | None
Functions = Mapping[str, Callable[..., float]] | None

DEFAULT_ENGINES = ["pca-euclidean", "bayesian-ml"]
DEFAULT_FMR = 0.001
MAX_SHRINK = 30
UNMEASURED = "UNMEASURED"


@dataclass(frozen=True)
class Criterion:
    """What success means."""

    kind: Literal["rank", "fmr", "weakest"]
    value: float


def choose_criterion(
    rank: int | None, fmr: float | None, weakest: float | None, own_matcher: bool
) -> Criterion:
    if sum(value is not None for value in (rank, fmr, weakest)) > 1:
        raise InputError("--rank, --fmr and --weakest each say what success means. Give only one.")
    if fmr is not None:
        return Criterion("fmr", _share("--fmr", fmr, "0.001"))
    if weakest is not None:
        return Criterion("weakest", _share("--weakest", weakest, "0.1"))
    if rank is not None:
        return Criterion("rank", at_least(1, "--rank", rank))
    return Criterion("fmr", DEFAULT_FMR) if own_matcher else Criterion("rank", 1)


def choose_engines(matcher: Names, own_names: Sequence[str]) -> list[str]:
    engines = list(dict.fromkeys(name.lower() for name in as_list(matcher)))
    check_engine_names(engines)
    names = [*engines, *own_names]
    for name in own_names:
        if names.count(name) > 1:
            raise InputError(f"Two matchers are named {name}. Give each a name of its own.")
        if not name.isprintable():
            raise InputError(f"{name!a} cannot name a matcher. Choose a name in plain letters.")
        if not name.strip() or " vs " in f" {name} " or "|" in name:
            raise InputError(f'"{name}" cannot name a matcher. Choose a name without "vs" or "|".')
    return engines if names else list(DEFAULT_ENGINES)


def check_ranks_only(engines: Sequence[str], criterion: Criterion) -> None:
    if "hybrid" in engines and criterion.kind != "rank":
        raise InputError(
            f"hybrid gives ranks but no scores, which --{criterion.kind} needs. Judge the study "
            "with --rank 1, or leave hybrid out."
        )


def check_output_file(out: Location | None, inputs: Sequence[Source] = ()) -> None:
    """Refuse, before any work is done, a table that could not or should not be written."""
    if out is None:
        return
    path = local_path(out)
    if path.is_dir() or path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"-o {out} is not a table's name. Give a file ending in .csv or .parquet.")
    if files.first_among(input_paths(inputs), [path]):
        raise InputError(f"{out} is also an input, which would be lost. Give -o another name.")
    if path.name in (folders.read_manifest(path.parent, ABOUT) or {"files": ()})["files"]:
        raise InputError(f"{out} is part of a study, which would be damaged. Give -o another name.")
    files.check_replaceable(path)


def input_paths(inputs: Sequence[Source]) -> Iterator[Path]:
    """Yield what may be a file in these options' values: one source, several, or named ones."""
    for given in inputs:
        for source in given.values() if isinstance(given, Mapping) else as_list(given):
            if isinstance(source, str | PathLike):
                yield local_path(source)
            if isinstance(source, str) and "=" in source:
                yield local_path(source.partition("=")[2])


def parse_cross(cross: Names) -> list[str]:
    names = [name.strip() for name in (cross.split(",") if isinstance(cross, str) else cross or ())]
    if names and not len(names) == len({name.casefold() for name in names}) == 2:
        raise InputError(f"--cross is {','.join(names)}. Name two metadata columns, as in sex,age.")
    return names


def make_recipe(
    aligned: bool, eyes: Source, pixels: str, shrink: int | None, predictors: Functions = None
) -> Recipe:
    if aligned and eyes is not None:
        raise InputError("--aligned says that the faces need no eye positions. Leave out --eyes.")
    if pixels not in ("aligned", "normalized"):
        raise InputError(f"--pixels is {pixels}. Give aligned or normalized.")
    if shrink is not None and at_least(1, "--shrink", shrink) > MAX_SHRINK:
        raise InputError(f"--shrink is {shrink}. Give a number from 1 to {MAX_SHRINK}.")
    taken = {"image", "subject", *EYE_COLUMNS, UNMEASURED}
    for name in (taken | {predictor.name for predictor in PREDICTORS}) & set(predictors or ()):
        raise InputError(f"{name} is already a column of images.csv. Rename your predictor.")
    return Recipe(aligned, pixels, shrink, dict(predictors or {}))  # type: ignore[arg-type]


def parse_cap(pairs_per_subject: int | str | None) -> int | Literal["all"] | None:
    if pairs_per_subject is None:
        return None
    if str(pairs_per_subject).lower() == "all":
        return "all"
    if not str(pairs_per_subject).isdecimal():
        raise InputError(
            f"--pairs-per-subject is {pairs_per_subject}. Give a whole number, or all."
        )
    return at_least(1, "--pairs-per-subject", int(pairs_per_subject))


def named_sources(option: str, named: Named) -> list[tuple[str, Source]]:
    if isinstance(named, Mapping):
        return [(str(name), at_home(source)) for name, source in named.items()]
    texts = as_list(named)
    for text in texts:
        if not isinstance(text, str) or "=" not in text:
            raise InputError(
                f"{option} needs a name for the matcher: {option} NAME=FILE, or from Python "
                f'{option[2:]}={{"NAME": source}}.'
            )
    return [(name, at_home(file)) for name, _, file in (text.partition("=") for text in texts)]


def at_home(source: Source) -> Source:
    """Expand "~" in a path, as a shell would have. Anything else passes through."""
    is_home = isinstance(source, str | PathLike) and Path(source).parts[:1] == ("~",)
    return Path(source).expanduser() if is_home else source


def local_path(location: Location) -> Path:
    return Path(at_home(location))


def recorded_globs(exclude: Names) -> list[str]:
    return [shareable(glob, 2) for glob in as_list(exclude)]


def as_list(given: Any) -> list:
    """Let an option that can be repeated also take a single value."""
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]


def at_least(least: int, option: str, value: int) -> int:
    if value < least or value != int(value):
        raise InputError(f"{option} is {value}. Give a whole number, {least} or more.")
    return int(value)


def _share(option: str, value: float, example: str) -> float:
    if not 0 < value < 1:
        raise InputError(f"{option} is {value:g}. Give a share between 0 and 1, such as {example}.")
    return value
