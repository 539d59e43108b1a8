"""`perturb` with a model that takes 10 ms, and those calls alone. Each returns seconds."""

import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import covstudy
from benchmarks.clock import timed
from covstudy.imagestats.degradations import choose_treatments

CALL = 0.01
SAMPLE = 200


def embed(photo: NDArray) -> NDArray:
    """Wait, as for a graphics card, and return a few pixels."""
    time.sleep(CALL)
    return photo[60:140:5, 50:120:8, 0].ravel() - 127.5


def perturb(folder: str, out: str) -> float:
    function = covstudy.perturb
    return timed(lambda: function(f"{folder}/faces.csv", out, model=embed, sample=SAMPLE))


def calls_alone(folder: str) -> float:
    """One for each clean photo, and one for each probe and level."""
    n_photos, photo = len(list(Path(folder).rglob("*.png"))), np.zeros((200, 168, 3), np.uint8)
    n_calls = n_photos + min(SAMPLE, n_photos) * len(choose_treatments(None))
    return timed(lambda: [embed(photo) for _ in range(n_calls)])
