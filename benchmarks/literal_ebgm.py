"""EBGM as its formulas read, one jet and one wavelet at a time. The tests hold `bic` to it."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from bic.gabor import ANGLES, SCALES

WAVELETS = [(scale, angle) for scale in SCALES for angle in ANGLES]
K = np.array([2 * np.pi / s.wavelength * np.array([np.cos(a), np.sin(a)]) for s, a in WAVELETS])
MARGIN = 200


def faded(image: NDArray) -> NDArray:
    """Standardise an image, and fade the 30 pixels next to each edge."""
    image = (image - image.mean()) / image.std()
    for i in range(30):
        image[[i, -1 - i]] *= i / 30
        image[:, [i, -1 - i]] *= i / 30
    return image


@cache
def kernel(number: int) -> NDArray:
    (_, sigma, side), _ = WAVELETS[number]
    y, x = np.mgrid[:side, :side] - side / 2
    wave = K[number, 0] * x + K[number, 1] * y
    return np.exp(-(x**2 + y**2) / (2 * sigma**2) - 1j * wave) / sigma**2


def jet(image: NDArray, point: NDArray) -> NDArray:
    return _jet(np.pad(image, MARGIN), point)


def _jet(padded: NDArray, point: NDArray) -> NDArray:
    nearest, sums = np.floor(point + 0.5), []
    for number, ((_, _, side), _) in enumerate(WAVELETS):
        x, y = (nearest - side / 2 - 0.5 + MARGIN).astype(int)
        sums.append((padded[y : y + side, x : x + side] * kernel(number)).sum())
    return np.array(sums) * np.exp(1j * K @ (point - nearest))


def jets(image: NDArray, points: NDArray) -> list[NDArray]:
    padded = np.pad(faded(image), MARGIN)
    return [_jet(padded, point) for point in points]


def compare(a: NDArray, b: NDArray) -> tuple[float, NDArray]:
    weight, phase, moved = abs(a) * abs(b), np.angle(a) - np.angle(b), np.zeros(2)
    for _ in range(10):
        error = (phase - K @ moved + np.pi) % (2 * np.pi) - np.pi
        step = np.linalg.solve((K.T * weight) @ K, K.T @ (weight * error))
        moved += step
        if step @ step < 0.001:
            break
    return weight @ np.cos(phase - K @ moved) / np.linalg.norm(a) / np.linalg.norm(b), moved


def locate(image: NDArray, bunch: list[list[NDArray]], mean: NDArray) -> NDArray:
    padded, points = np.pad(faded(image), MARGIN), np.zeros_like(mean)
    for n, guess in enumerate(mean):
        if n >= 6:
            weights = np.exp(-np.linalg.norm(guess - mean[:n], axis=1))
            guess = np.average(points[:n] + guess - mean[:n], axis=0, weights=weights)
        found = _jet(padded, guess)
        _, moved = max((compare(model[n], found) for model in bunch), key=lambda pair: pair[0])
        points[n] = guess + moved
    return points


def distance(first: list[NDArray], second: list[NDArray]) -> float:
    return -float(np.mean([compare(a, b)[0] for a, b in zip(first, second, strict=True)]))
