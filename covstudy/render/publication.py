"""Figures for publication, drawn with seaborn. Slow to import, so only `figures` loads it."""

import io
import re
import textwrap
from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from covstudy.analysis.questions import Question
from covstudy.analysis.significance import ALPHA
from covstudy.render.charts import FEW_IN_BIN, axis_of
from covstudy.render.glossary import VIEW_WORDS, Glossary, kind_words
from covstudy.render.numbers import fixed, p_value
from covstudy.render.sections import MAX_HEAT_MAP_ROWS, THESIS_TESTS

COLOURS = ["#6baed6", "#d55e00"]
STYLE = {
    **sns.axes_style("ticks"),
    **sns.plotting_context("paper", font_scale=0.9),
    "font.family": "DejaVu Sans",
    "text.parse_math": False,  # Users' names may hold dollar signs.
    "pdf.fonttype": 42,  # Many journals refuse the default, Type 3.
}


def file_stem(number: int, question: str) -> str:
    return f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', question)[:60]}".strip("-")


@matplotlib.rc_context(STYLE)
def encode(figure: Figure, format: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=format, dpi=300)
    return content.getvalue()


@matplotlib.rc_context(STYLE)
def top_predictors(
    panels: Sequence[tuple[Mapping[str, Any], Any]], question: Question, words: Glossary
) -> Figure:
    """Draw the rate per bin, a stacked histogram and two box plots per test, like the cards."""
    n_rows, n_columns = ceil(len(panels) / 2), min(len(panels), 2)
    figure = Figure(figsize=(3.6 * n_columns, 0.3 + 3 * n_rows), layout="constrained")
    grid = figure.add_gridspec(n_rows, n_columns, hspace=0.06)
    for place, (test, distribution) in enumerate(panels):
        cell = grid[divmod(place, n_columns)].subgridspec(3, 1, height_ratios=[1.5, 3, 1])
        above = figure.add_subplot(cell[1])
        below, top = (figure.add_subplot(cell[row], sharex=above) for row in (2, 0))
        for axes in (top, above):
            axes.tick_params(labelbottom=False)
        _rates(top, distribution)
        _histogram(above, distribution)
        _box_plots(below, distribution)
        if distribution.unit == "date":
            axis = axis_of(distribution)
            places = [axis.low + place * (axis.high - axis.low) for place, _ in axis.ticks]
            below.set_xticks(places, [text for _, text in axis.ticks])
        view = VIEW_WORDS[test["view"]] + ", in days" * (distribution.unit == "days")
        lines = [*textwrap.wrap(words.title(test["predictor"]), 50), view]
        top.set_title("\n".join(lines).strip(), loc="left", fontsize=7.5)
        less, two_sided, greater = (p_value(test[name]) for name in THESIS_TESTS)
        below.set_xlabel(
            f"AUC {fixed(test['auc'])} ({fixed(test['auc_low'])} to {fixed(test['auc_high'])}), "
            f"p {p_value(test['p'])}, q {p_value(test['q'])}\n"
            f"Welch: less {less}, two-sided {two_sided}, greater {greater}",
            fontsize=6.5,
        )
    groups = zip(COLOURS, kind_words(question.kind, question.matchers)[:2], strict=True)
    handles = [Patch(color=colour, label=name) for colour, name in groups]
    figure.legend(
        handles=handles,
        loc="outside upper center",
        ncols=2,
        frameon=False,
        title=question.name,
    )
    return figure


def _rates(axes: Axes, distribution: Any) -> None:
    edges = np.linspace(distribution.low, distribution.high, len(distribution.rates) + 1)
    sizes = np.where(distribution.counts.sum(axis=0) >= FEW_IN_BIN, 12, 3)
    axes.scatter((edges[:-1] + edges[1:]) / 2, distribution.rates, sizes, COLOURS[1], clip_on=False)
    axes.set(ylim=(0, None), ylabel="Rate")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    sns.despine(ax=axes)


def _histogram(axes: Axes, distribution: Any) -> None:
    edges = np.linspace(distribution.low, distribution.high, distribution.counts.shape[1] + 1)
    sns.histplot(
        x=np.tile((edges[:-1] + edges[1:]) / 2, 2),
        weights=distribution.counts.ravel(),
        hue=np.repeat(["A", "B"], len(edges) - 1),
        bins=list(edges),
        multiple="stack",
        palette=COLOURS,
        alpha=1,
        legend=False,
        ax=axes,
    )
    axes.set(xlim=edges[[0, -1]], ylabel="Count")
    if distribution.below or distribution.above:
        axes.text(1, 1, "outliers in end bars", transform=axes.transAxes, ha="right", fontsize=6)
    sns.despine(ax=axes)


def _box_plots(axes: Axes, distribution: Any) -> None:
    parts, line = ("whislo", "q1", "med", "q3", "whishi"), {"color": "0.15", "linewidth": 0.8}
    drawn = axes.bxp(
        [dict(zip(parts, box, strict=True)) for box in distribution.boxes],
        positions=[0, -1],
        widths=0.6,
        orientation="horizontal",
        patch_artist=True,
        showcaps=False,
        showfliers=False,
        manage_ticks=False,
        whiskerprops=line,
        medianprops=line | {"linewidth": 1.5},
    )
    for box, colour in zip(drawn["boxes"], COLOURS, strict=True):
        box.set(facecolor=colour, edgecolor="0.15", linewidth=0.8)
    axes.set(yticks=[], ylim=(-1.6, 0.6))
    sns.despine(ax=axes, left=True)


@matplotlib.rc_context(STYLE)
def heat_map(tests: pd.DataFrame, question: Question, words: Glossary) -> Figure:
    """Draw the AUC of each predictor and view, most significant first, with findings coloured."""
    predictors = tests["predictor"].unique()[:MAX_HEAT_MAP_ROWS]
    views = [view for view in VIEW_WORDS if view in set(tests["view"])]
    auc, q = (
        tests.pivot(index="predictor", columns="view", values=name).loc[predictors, views]
        for name in ("auc", "q")
    )
    figure = Figure(figsize=(4.2 + 0.6 * len(views), 1.6 + 0.16 * len(auc)), layout="constrained")
    axes, (name_a, name_b) = figure.subplots(), kind_words(question.kind, question.matchers)[:2]
    reach = max(0.1, (auc - 0.5).abs().max(axis=None))
    sns.heatmap(
        auc.mask(q >= ALPHA, 0.5),
        annot=auc.map(fixed).to_numpy(object) + np.where(q < ALPHA, "*", "").astype(object),
        fmt="",
        annot_kws={"fontsize": 6.5},
        cmap=sns.blend_palette([COLOURS[1], "white", "#0072b2"], as_cmap=True),
        vmin=0.5 - reach,
        vmax=0.5 + reach,
        linewidths=0.5,
        yticklabels=[textwrap.shorten(words.title(name), 50) for name in predictors],
        cbar_kws={"label": "AUC", "aspect": 40},
        ax=axes,
    )
    axes.set_title(question.name, loc="left")
    axes.tick_params(length=0, labelrotation=0, labeltop=True, labelbottom=False)
    axes.set(
        xlabel=f"* q < {ALPHA}\nAbove 0.5: higher for {name_a}\nBelow: for {name_b}", ylabel=""
    )
    return figure
