"""The Bayesian intrapersonal/extrapersonal classifier (Teixeira 2003, chapters 2 and 3).

A difference Δ is always the probe less the gallery image.
"""

from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from bic._types import Floats, Ints, Scorer
from bic.base import (
    SubspaceEngine,
    centered,
    principal_axes,
    training_set,
    within_subjects,
)
from bic.scorers import QuadraticScorer, as_vectors, euclidean_scorer, tie_copies


@dataclass(eq=False)
class Gaussian:
    """One class of differences: M leading axes, and one variance ρ for all other directions."""

    mean: Floats  # (n_pixels,)
    components: Floats  # (M, n_pixels)
    variances: Floats  # (M,)
    residual_variance: float

    def whiten(self, vectors: Floats, power: float = 0.5) -> Floats:
        """Multiply rows by the inverse covariance to this power, without forming it."""
        rest = self.residual_variance**-power
        gains = self.variances**-power / rest - 1
        result = ((vectors @ self.components.T) * gains) @ self.components
        result += vectors
        result *= rest
        return result

    def distance(self, differences: ArrayLike) -> Floats:
        """Return S(Δ, Ω) of eq. 3.32 for each row; smaller is more typical of this class."""
        deviations = as_vectors(differences, width=len(self.mean)) - self.mean
        return (self.whiten(deviations) ** 2).sum(axis=1)

    def log_likelihood(self, differences: ArrayLike) -> Floats:
        """Return ln P(Δ | Ω) of eq. 3.10 for each row. P itself underflows (eq. 3.1)."""
        n_pixels, n_rest = len(self.mean), len(self.mean) - len(self.variances)
        log_volume = np.log(self.variances).sum() + n_rest * np.log(self.residual_variance)
        return -(self.distance(differences) + log_volume + n_pixels * np.log(2 * np.pi)) / 2


@dataclass(eq=False)
class BayesianEngine(SubspaceEngine):
    """What ML and MAP share. A cut-off of `SubspaceEngine` applies to each class."""

    default_limit: ClassVar[int]
    # Subtracted from both images, which spares their squares round-off.
    center_: Floats = field(init=False, repr=False)
    intrapersonal_: Gaussian = field(init=False, repr=False)

    def _fit_intrapersonal(self, images: Floats, within: Floats, sizes: Ints) -> None:
        # A subject's n(n - 1) ordered differences have 2n times the scatter of its n images.
        rows = within * np.sqrt(2 * sizes / (sizes - 1).sum())[:, None]
        self.intrapersonal_ = self._gaussian(rows, "images of each training subject")
        self.center_ = images.mean(axis=0)

    def _gaussian(self, rows: Floats, name: str) -> Gaussian:
        """Return the zero-mean class whose covariance is ``rows.T @ rows``."""
        axes, values = principal_axes(rows, lambda v: self._cutoff(v, self.default_limit), name)
        kept, rest = _split_spectrum(values, len(axes), name)
        return Gaussian(np.zeros(rows.shape[1]), axes, kept, float(rest.mean()))

    def _gaussian_of(self, differences: ArrayLike, csu: bool, width: int | None = None) -> Gaussian:
        rows, name = as_vectors(differences, width=width), "difference images"
        if len(rows) < 3:
            raise ValueError("Training needs at least three difference images of each class.")
        if not csu:
            gaussian = self._gaussian(centered(rows) / np.sqrt(len(rows)), name)
            gaussian.mean = rows.mean(axis=0)
            return gaussian
        count = min(len(rows) - 1, rows.shape[1])  # CSU counts eigenvalues of zero too.
        axes, values = principal_axes(
            centered(rows), lambda v: self._cutoff(np.pad(v, (0, count - len(v)))), name
        )
        kept, rest = _split_spectrum(values, len(axes), name)
        return Gaussian(rows.mean(axis=0), axes, kept, float(rest.sum() / (count - len(kept))))


def _split_spectrum(values: Floats, n_kept: int, name: str) -> tuple[Floats, Floats]:
    if n_kept >= len(values):
        raise ValueError(
            f"The {name} vary in only {len(values)} direction(s), and keeping {n_kept} leaves "
            "none for the residual variance. Train on more images, or keep fewer components."
        )
    return values[:n_kept], values[n_kept:]


@dataclass(eq=False)
class BayesianML(BayesianEngine):
    """Maximum likelihood: the distance is S(Δ, Ω_I) of eq. 3.32.

    By default it keeps 30 components, or 60% of the rank if that is fewer.
    """

    default_limit = 30

    def fit(self, images: ArrayLike, subjects: ArrayLike) -> Self:
        """Learn from all ordered pairs of one subject's images, without listing them."""
        images, codes = training_set(images, subjects)
        self._fit_intrapersonal(images, within_subjects(images, codes), np.bincount(codes)[codes])
        return self

    def fit_differences(self, intrapersonal: ArrayLike, *, csu: bool = True) -> Self:
        """Learn from T difference images, one per row.

        With `csu`, eigenvalues are not divided by T, and all T - 1 of them count towards the
        cut-off (60% by default) and ρ, even zeros. Without it the conventions are `fit`'s.
        """
        self.intrapersonal_ = self._gaussian_of(intrapersonal, csu)
        self.center_ = np.zeros_like(self.intrapersonal_.mean)
        return self

    def log_likelihood(self, differences: ArrayLike) -> Floats:
        """Return ln P(Δ | Ω_I) for each row."""
        self.check_fitted()
        return self.intrapersonal_.log_likelihood(differences)

    def scorer(self, probes: ArrayLike, gallery: ArrayLike) -> Scorer:
        self.check_fitted()
        probes, gallery = self._inputs(probes, gallery, len(self.center_))
        model = self.intrapersonal_
        symmetric = not model.mean.any()
        left = right = model.whiten(gallery - self.center_)
        if probes is not gallery or not symmetric:
            left = model.whiten(probes - (self.center_ + model.mean))
        return tie_copies(
            euclidean_scorer(left, right, root=False), probes, gallery, zero=symmetric
        )


@dataclass(eq=False)
class BayesianMAP(BayesianEngine):
    """Maximum a posteriori: the distance is S(Δ, Ω_I) - S(Δ, Ω_E), eq. 3.34.

    By default each class keeps 30 components, or 60% of its rank if that is fewer.
    """

    default_limit = 30
    extrapersonal_: Gaussian = field(init=False, repr=False)

    def fit(self, images: ArrayLike, subjects: ArrayLike) -> Self:
        """Learn from all ordered pairs of images, without listing them."""
        images, codes = training_set(images, subjects)
        if codes.max() < 1:
            raise ValueError("MAP needs at least two training subjects.")
        within, sizes = within_subjects(images, codes), np.bincount(codes)[codes]
        self._fit_intrapersonal(images, within, sizes)
        # 2n S_total less the intrapersonal scatter is 2n S_between + Σ 2(n - n_s) S_s. The two
        # parts can share rows, as a subject's deviations sum to zero.
        n_others = len(images) - sizes
        rows = np.sqrt(len(images)) * (centered(images) - within)
        rows += np.sqrt(n_others)[:, None] * within
        self.extrapersonal_ = self._gaussian(rows * np.sqrt(2 / n_others.sum()), "training images")
        return self

    def fit_differences(
        self, intrapersonal: ArrayLike, extrapersonal: ArrayLike, *, csu: bool = True
    ) -> Self:
        """Learn from difference images of each class; see `BayesianML.fit_differences`."""
        self.intrapersonal_ = self._gaussian_of(intrapersonal, csu)
        self.center_ = np.zeros_like(self.intrapersonal_.mean)
        self.extrapersonal_ = self._gaussian_of(extrapersonal, csu, len(self.center_))
        return self

    def log_odds(self, differences: ArrayLike, prior: float = 0.5) -> Floats:
        """Return ln P(Ω_I | Δ) - ln P(Ω_E | Δ) for each row, where `prior` is P(Ω_I)."""
        self.check_fitted()
        if not 0 < prior < 1:
            raise ValueError(f"The prior must lie between 0 and 1, but is {prior}.")
        same = self.intrapersonal_.log_likelihood(differences)
        return same - self.extrapersonal_.log_likelihood(differences) + np.log(prior / (1 - prior))

    def posterior(self, differences: ArrayLike, prior: float = 0.5) -> Floats:
        """Return P(Ω_I | Δ) of eq. 3.15. It often rounds to 0 or 1, so rank by `log_odds`."""
        return np.exp(-np.logaddexp(0, -self.log_odds(differences, prior)))

    def scorer(self, probes: ArrayLike, gallery: ArrayLike) -> Scorer:
        self.check_fitted()
        probes, gallery = self._inputs(probes, gallery, len(self.center_))
        # With A a class's inverse covariance and u = probe - μ, S = u·Au + v·Av - 2 Au·v.
        # So both classes share one product with the gallery's v.
        right = gallery - self.center_
        left = np.zeros_like(probes)
        probe_terms, gallery_terms = np.zeros(len(probes)), np.zeros(len(gallery))
        for sign, model in ((1, self.intrapersonal_), (-1, self.extrapersonal_)):
            shifted = probes - (self.center_ + model.mean)
            weighted = sign * model.whiten(shifted, power=1)
            left += weighted
            probe_terms += np.vecdot(weighted, shifted)
            gallery_terms += sign * np.vecdot(model.whiten(right, power=1), right)
        symmetric = not (self.intrapersonal_.mean.any() or self.extrapersonal_.mean.any())
        scorer = QuadraticScorer(left, right, probe_terms, gallery_terms)
        return tie_copies(scorer, probes, gallery, zero=symmetric)
