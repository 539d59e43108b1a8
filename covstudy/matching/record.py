"""Record in `study.json` how a set of images was measured and matched."""

from collections.abc import Sequence

import numpy as np

from covstudy.core.about import About, Counts, Settings, new_about
from covstudy.core.arguments import as_list
from covstudy.inputs import Dataset, shareable
from covstudy.inputs.names import counted
from covstudy.inputs.pair_lists import listed_keys, listed_rows
from covstudy.inputs.scores.comparisons import PairList
from covstudy.matching.matchers import METRICS, EmbeddingMatcher, Matcher, ModelMatcher
from covstudy.matching.protocol import Protocol
from covstudy.matching.scores.coverage import coverage_notes
from covstudy.matching.training import ReadyMatchers


def record(kind: str, ready: ReadyMatchers) -> About:
    dataset, measured, protocol = ready.dataset, ready.measured.photos, ready.protocol
    photos = dataset.photos
    recipe = measured.recipe
    metrics = (m.metric for m in ready.matchers if isinstance(m, EmbeddingMatcher | ModelMatcher))
    settings = Settings(
        seed=ready.seed,
        aligned=recipe.aligned,
        detector=recipe.detector.name,
        depth=recipe.depth,
        crop_eyes=None if recipe.crop_eyes is None else list(recipe.crop_eyes),
        pixels=recipe.pixels,
        shrink=recipe.shrink,
        metric=next(metrics, METRICS[0]),
        exclude=[shareable(glob, 2) for glob in as_list(ready.setup.reading.exclude)],
    )
    given = photos.images["left_x"].notna() & measured.usable
    located = measured.eyes["left_x"].notna()
    posed = measured.predictors.reindex(columns=["YAW"])["YAW"].notna()
    has_five_points = np.isfinite(photos.landmarks).all(axis=(1, 2))
    paths = (file for file in photos.images["file"][photos.has_file] if isinstance(file, str))
    counts = Counts(
        images=len(photos),
        subjects=dataset.images["subject"].nunique(),
        skipped=len(dataset.skipped),
        normalized=sum(path.lower().endswith(".sfi") for path in paths),
        eyes_given=(given & located).sum(),
        eyes_detected=(~given & located).sum(),
        pose_given=(posed & has_five_points).sum(),
        pose_detected=(posed & ~has_five_points).sum(),
        without_file=(~photos.has_file).sum(),
        gallery=[int(half.in_gallery.sum()) for half in protocol.halves],
        whole_gallery=protocol.has_ranks,
    )
    if dataset.templates:
        counts["templates"] = len(dataset)
        settings["fuse"] = {m.name: m.fusion for m in ready.matchers if m.fusion}
    if dataset.listed is not None:
        counts["listed"] = len(dataset.listed.probe)
    options = {matcher.name: matcher.option for matcher in ready.matchers}
    on_protocol = _protocol_notes(dataset, protocol, ready.matchers, gives_fpir=kind != "perturb")
    notes = [*dataset.notes, *on_protocol, *ready.notes]
    about = new_about(kind, dataset.name, settings, counts, options, notes)
    return about | {"training": ready.training}


def _protocol_notes(
    dataset: Dataset, protocol: Protocol, matchers: Sequence[Matcher], *, gives_fpir: bool
) -> list[str]:
    """Say what the protocol leaves out, and what it counts that is no image."""
    notes = coverage_notes(dataset, protocol, matchers)
    if dataset.listed is not None:
        notes += _notes_on_list(dataset, dataset.listed, protocol)
    elif "probe" in dataset.marks or (protocol.is_probe != protocol.in_gallery).any():
        notes += _notes_on_probes_without_mate(dataset, protocol, gives_fpir)
    if n_overlaps := len(protocol.overlapping) // 2:
        notes.append(
            f"Templates that share a member image make no pair, which leaves out {n_overlaps:,}."
        )
    if protocol.is_imageless.any():
        notes.append(
            f"Of the {len(dataset):,} entries counted as images, {protocol.is_imageless.sum():,} "
            "are enrolled models or unlabelled probes, under made-up names."
        )
    return notes


def _notes_on_list(dataset: Dataset, listed: PairList, protocol: Protocol) -> list[str]:
    assert protocol.listed is not None
    rows, notes, n_lacking = listed_rows(dataset), [], 0
    if (rows < 0).any() and (n_lacking := (lacking := listed_keys(dataset) < 0).sum()):
        sides = (side[lacking.argmax()] for side in (listed.probe, listed.target))
        example = listed.images[min(sides, key=lambda name: rows[name])]
        mated, _ = listed.is_mated(np.append(protocol.subject, -1)[rows])
        notes.append(
            f"Of the {len(listed.probe):,} listed comparisons, {n_lacking:,} "
            f"({mated[lacking].sum():,} known to be mated) have an image that is "
            f"missing, unusable or unknown to every matcher, such as {shareable(example, 2)}. The "
            "failure and false match rates leave them out, and so may flatter."
        )
    if repeats := len(listed.probe) - n_lacking - len(protocol.listed):
        notes.append(
            f"Of the listed comparisons, {repeats:,} repeat an earlier one. Each counts once, "
            "except in an accuracy over folds."
        )
    if cut := len(protocol.listed) - sum(len(half.listed_is_mated) for half in protocol.halves):
        notes.append(
            f"Of the listed comparisons, {cut:,} are between the two halves of the subjects, and "
            "are left out of every rate. --train keeps the list whole."
        )
    return notes


def _notes_on_probes_without_mate(
    dataset: Dataset, protocol: Protocol, gives_fpir: bool
) -> list[str]:
    alone = protocol.is_probe.copy()
    alone[protocol.pairs[0]] = False
    strangers = protocol.is_stranger & (gives_fpir and protocol.has_ranks)
    notes = []
    if len(names := dataset.images["image"][strangers]):
        notes.append(
            f"Counted as strangers, having no mate in the gallery: {counted(names, 'probe')}."
        )
    if len(names := dataset.images["image"][alone & ~strangers]):
        why = " A watchlist's rates need every probe compared with the whole gallery."
        notes.append(
            f"Of the {protocol.is_probe.sum():,} probes, {len(names):,} are compared with no image "
            f"of their own subject, such as {shareable(names.iloc[0], 2)}. They make no pair, and "
            f"count only as impostors.{why * (gives_fpir and not protocol.has_ranks)}"
        )
    return notes
