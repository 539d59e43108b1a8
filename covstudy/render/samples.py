"""The page of sample faces by which a reader checks each column of `describe`."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from covstudy.render.pages import environment

N_FLAGGED, N_NEAREST = 30, 10
SIDE = 144


def samples_page(
    excess: pd.DataFrame,
    words: Mapping[str, str],
    images: Sequence[str],
    portrait: Callable[[int], NDArray],
    *,
    table: str,
    model: str,
) -> str:
    """Return one HTML page that needs no other file. A face is flagged where `excess` is over 0."""

    def face(row: int) -> dict[str, str]:
        jpeg = io.BytesIO()
        Image.fromarray(portrait(row)).resize((SIDE, SIDE)).save(jpeg, "JPEG", quality=80)
        return {"image": images[row], "jpeg": base64.b64encode(jpeg.getvalue()).decode()}

    columns = []
    for name, column in excess.items():
        flagged = column.index[column > 0]
        # A random sample shows how often a flag is right. The surest faces would flatter it.
        drawn = np.random.default_rng(0).permutation(flagged)[:N_FLAGGED]
        nearest = column.drop(flagged).nlargest(N_NEAREST).index
        columns.append(
            {
                "name": name,
                "words": words[str(name)],
                "count": len(flagged),
                "flagged": [face(row) for row in drawn],
                "nearest": [face(row) for row in nearest],
            }
        )
    template = environment(is_html=True).get_template("samples.html.jinja")
    return template.render(columns=columns, total=len(excess), table=table, model=model)
