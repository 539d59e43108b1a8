"""The figures are laid out by hand, so these check that nothing is cut off or overlaps."""

from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest

import covstudy
from covstudy.render import publication


@pytest.mark.parametrize("name", ["x", "Distance from the camera to the kiosk, in metres " * 3])
def test_each_panel_lies_within_its_figure_and_clear_of_the_others(name, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 3)) * [1, 1e-7, 1e9], columns=[name, "y", "z"])
    table = table.assign(subject=table.index // 10, ok=table[name] + rng.normal(size=3000) > 0)
    figures = []
    monkeypatch.setattr(publication, "encode", lambda figure, _: figures.append(figure) or b"")
    covstudy.figures(covstudy.screen(table, outcome="ok"), tmp_path)
    assert len(figures) == 2
    for figure in figures:
        with matplotlib.rc_context(publication.STYLE):
            figure.draw_without_rendering()
            boxes = [part.get_tightbbox() for part in (*figure.axes, *figure.legends)]
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
        if figure.legends:  # A panel's three axes come together.
            boxes = [boxes[0].union(boxes[n : n + 3]) for n in range(0, len(boxes), 3)]
            assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
