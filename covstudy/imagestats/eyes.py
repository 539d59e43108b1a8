"""Locate the eyes of the central face, with the Haar cascades that ship with OpenCV."""

import threading
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from covstudy.imagestats.decoding import Content, Unusable, decode

_per_thread = threading.local()  # A cascade keeps its working image inside itself.


def find_eyes(content: Content) -> NDArray:
    """Return (left x, left y, right x, right y) in full-size pixels."""
    photo = decode(content, keep=480)
    scale = 120 / min(photo.pixels.shape)
    small = cv2.resize(photo.pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    small = cv2.copyMakeBorder(small, 24, 24, 24, 24, cv2.BORDER_REPLICATE)
    if not hasattr(_per_thread, "face"):
        path = Path(cv2.__file__).with_name("data") / "haarcascade_frontalface_alt2.xml"
        _per_thread.face = cv2.CascadeClassifier(str(path))
    boxes = _per_thread.face.detectMultiScale(small, 1.15, 2, minSize=(36, 36))
    if not len(boxes):
        raise Unusable("no face found")
    x, y, side, _ = max(boxes, key=lambda box: box[2])
    eyes = (np.array([[0.31, 0.39], [0.69, 0.39]]) * side + (x - 24, y - 24)) / scale
    return (eyes * photo.step + photo.origin).ravel()
