"""The shape of a face graph: its frame, its landmarks and its edges. Points are (x, y), y down."""

import numpy as np

from bic._types import Floats, Ints

HEAD_SIDE = 128
HEAD_EYES = ((52, 64), (76, 64))

#: Where landmarks lie on average in CSU's 150 hand-marked faces. Left is the image's left.
MEAN_LANDMARKS = {
    "left eye": (51.7, 63.9),
    "right eye": (75.2, 63.8),
    "nose bridge": (63.4, 63.1),
    "left brow's peak": (50.5, 57.0),
    "right brow's peak": (76.8, 56.9),
    "left brow's inner end": (57.7, 58.5),
    "right brow's inner end": (69.6, 58.4),
    "left brow's outer end": (43.3, 59.2),
    "right brow's outer end": (83.6, 58.9),
    "nose tip": (63.4, 75.9),
    "nose base": (63.5, 80.5),
    "left of the nose base": (56.1, 78.0),
    "right of the nose base": (70.8, 77.8),
    "top of the mouth": (63.5, 85.6),
    "bottom of the mouth": (63.6, 93.4),
    "left mouth corner": (53.2, 88.5),
    "right mouth corner": (73.9, 88.4),
    "top of the head": (63.3, 19.2),
    "top left of the head": (35.4, 34.3),
    "top right of the head": (90.7, 32.8),
    "left edge of the face": (38.0, 64.9),
    "right edge of the face": (88.9, 64.1),
    "chin": (63.6, 107.0),
    "left jaw": (41.6, 93.4),
    "right jaw": (85.7, 92.8),
}
SHORTEST_EDGE = 12  # In pixels. The jet at the middle of a shorter one only repeats its ends'.


def separations(points: Floats) -> Floats:
    """Return the distance between every two points."""
    return np.linalg.norm(points[:, None] - points, axis=2)


def long_edges(points: Floats) -> Ints:
    """Return the pairs of points, shape (n_edges, 2), whose middle no other point is nearer to."""
    squares = separations(points) ** 2
    # By Thales, k lies inside the circle on the diameter ij if ik² + jk² < ij².
    is_clear = (squares[:, None] + squares >= squares[..., None]).all(axis=2)
    return np.argwhere(np.triu(is_clear & (squares > SHORTEST_EDGE**2)))
