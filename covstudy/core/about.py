"""What `study.json` says about a study. It is plain JSON, typed here and begun in `new_about`."""

import math
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, Literal, NotRequired, Required, TypedDict

from covstudy import __version__

Cap = int | Literal["all"] | None  # The most pairs of one subject to test. None: by the set.
# Too few subjects have two images that can each be probe and target; or the scores do not compare
# every image with every other.
PermutationObstacle = Literal["few_subjects", "incomplete_scores"]


class Settings(TypedDict, total=False):
    """The options that were used. A study has those that apply to its kind."""

    rank: int
    fmr: float
    further_fmr: list[float]
    threshold: dict[str, float]  # By matcher, in its own units.
    weakest: float
    pairs_per_subject: int
    pairs_per_subject_given: Cap
    cross: list[str]
    cross_given: bool  # Present if the user named those two.
    where: str
    seed: int
    # Images and matchers.
    aligned: bool
    detector: str
    depth: int | None
    crop_eyes: list[float] | None
    pixels: str
    shrink: int | None
    metric: str
    exclude: list[str]
    fuse: dict[str, str]  # By matcher, "mean" or "best", unless its file was of templates.
    # `screen`.
    success: str | None
    clustered: bool
    # `evaluate` and `sweep`.
    gallery: str
    repeats: int
    galleries: int


class Counts(TypedDict, total=False):
    images: int
    templates: int  # If they take the images' place in every table.
    subjects: int
    skipped: int
    left_out: int  # Images that were given, and that no matcher knows.
    normalized: int  # Images that came as .sfi files.
    eyes_given: int
    eyes_detected: int
    pose_given: int
    pose_detected: int
    without_file: int  # Names of which no image was read.
    gallery: list[int]  # Per half.
    whole_gallery: bool  # Whether every probe met all of it, which gives ranks.
    listed: int  # The rows of --pairs.
    pairs: int
    distinct_pairs: int  # Half of `pairs` if each is scored alike in both directions.
    screened: int
    replicates: int
    eligible: int


class Training(TypedDict, total=False):
    """What the engines were trained on. Without a `source`, each half on the other."""

    source: str | None
    images: list[int]
    shared_images: int
    shared_subjects: int
    saw_heads: list[str]  # The engines that were given the whole head, and not the masked face.


class GateCheck(TypedDict):
    """One figure that --gate held against its limit."""

    matcher: str
    of: Literal["rate", "fmr_ratio", "fnir"]
    target_fpir: float | None
    outcome: Literal["passed", "worse", "unproven", "few_impostors"]
    value: float | None
    low: float | None
    high: float | None


class Gate(TypedDict):
    """What --gate found. `fails_more` and `matches_more` name those shown to be worse."""

    margin: float
    baseline: str
    passed: bool
    fails_more: list[str]
    matches_more: list[str]
    unproven: list[str]  # Neither shown to be worse, nor to be within the limits.
    people_needed: dict[str, int | None]  # To settle each of those.
    checks: list[GateCheck]


class Caution(TypedDict, total=False):
    """What an analysis found that a reader should know. `render.notes` words each `code`."""

    code: Required[
        Literal[
            "no_score", "few_impostors", "tied_scores", "no_impostors_kept", "ids", "free_text",
            "subset", "as_worded",
        ]
    ]  # fmt: skip
    matcher: str
    count: int
    total: int
    share: float
    names: list[str]
    text: str  # Format 1 stored the sentence.


class Budget(TypedDict):
    """The p-value that one statement of each kind needs, for the summary to keep its 5%."""

    conditions: float
    verdicts: float
    groups: float
    asides: float


class Trend(TypedDict):
    predictor: str
    view: str
    auc: float


class Unmeasured(TypedDict):
    """The pairs with an image that could not be measured."""

    pairs: int
    rate: float
    rate_elsewhere: float


class Headline(TypedDict, total=False):
    """One question's rates. `events` are the pairs of its group B, such as the failures."""

    kind: str
    matchers: list[str]
    pairs: int
    events: int
    subjects: int
    subjects_with_events: int
    rate: float  # Per person, but pooled for false matches.
    low: float | None
    high: float | None
    tested_pairs: int  # The sample of them that the tests and the cards have.
    tested_events: int
    # One matcher's failures.
    all_pairs_rate: float
    fnmr: float | None
    fnmr_low: float | None
    fnmr_high: float | None
    acquired: int
    regional: Trend  # The strongest of the thesis's statistics.
    unmeasured: Unmeasured
    # Two matchers.
    verdict: str
    # False matches.
    comparisons: int
    false_matches: int


class Diagnosis(TypedDict):
    adjust: list[str]
    quality: NotRequired[list[str]]  # Format 1 lacks these two.
    reject: NotRequired[float]
    seed: int
    old_base: NotRequired[bool]


class Planted(TypedDict):
    """Something that the demo built into its faces, and the conditions that name it."""

    what: str
    cause: bool
    found_in: list[str]
    cliff: float | None
    limits: list[float]


class Experiment(TypedDict):
    """What `perturb` drew, and what that sample can show."""

    tolerance: float
    probes: int
    subjects: int
    pairs: int
    eye_distance: float  # The probes' median, in pixels.
    least_rise_high: float  # `rise_high` where no pair changes.


class ProbeSet(TypedDict):
    """One of `evaluate`'s sets of probes."""

    probes: int  # Those with a mate in the gallery,
    subjects: int  # and their subjects.
    without_mate: int


class Permutation(TypedDict):
    """What `evaluate`'s permutation analysis drew."""

    trials: int
    replicates: int  # Images of each subject.
    eligible: int  # Subjects with that many.
    subjects: list[int]  # Those that were used, in each half.


class NoPermutation(TypedDict):
    impossible: PermutationObstacle


class SweepLevels(TypedDict):
    """The levels of each of `sweep`'s factors. The first is the reference."""

    size: list[int]
    cutoff: list[str]  # "default", a number of axes, a share of them, or "e" and one of the energy.
    classifier: list[str]  # "ml" or "map".
    hybrid: list[str]  # "no", or a number of candidates.
    trained_on: list[str]  # "no" or "yes".


class About(TypedDict, total=False):
    kind: Required[str]  # The command that made the study.
    versions: Required[dict[str, str]]
    source: Required[str]
    settings: Required[Settings]
    counts: Required[Counts]
    matchers: Required[dict[str, str]]  # The option that brought each.
    notes: Required[list[str]]  # On the input.
    cautions: list[Caution]  # From the analysis. The next one replaces them.
    training: Training | None
    subset: dict[str, int]  # The images and subjects that pass `where`. `counts` has all of them.
    # Studies with predictors.
    measured: list[str]
    metadata: list[str]
    pair_views: list[str]
    views: dict[str, list[str]]
    by_probe: bool  # Whether a pair counts under its probe's level.
    old_base: bool  # Its results are of format 1: of screened pairs, and in both directions.
    namesakes: list[str]  # With `old_base`: the user's columns whose names are now ours.
    budget: Budget
    questions: dict[str, Headline]
    gate: Gate
    diagnosis: Diagnosis
    planted: list[Planted]
    # `evaluate` and `sweep`.
    probe_sets: dict[str, ProbeSet]
    permutation: Permutation | NoPermutation
    levels: SweepLevels
    experiment: Experiment


def new_about(
    kind: str,
    source: str,
    settings: Settings,
    counts: Counts,
    matchers: dict[str, str],
    notes: list[str],
) -> About:
    return About(
        kind=kind,
        versions=versions(),
        source=source,
        settings=settings,
        counts=counts,
        matchers=matchers,
        notes=notes,
    )


def versions() -> dict[str, str]:
    libraries = ("numpy", "scipy", "pandas", "pillow")
    return {"covstudy": __version__} | {name: version(name) for name in libraries}


def as_json(value: Any) -> Any:
    """Return nested dicts, lists and NumPy numbers as JSON will give them back; NaN is None."""
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
