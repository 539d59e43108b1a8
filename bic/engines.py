"""The engines by name. A new matcher needs one entry here."""

from collections.abc import Callable
from functools import partial

from bic.base import Engine
from bic.bayesian import BayesianMAP, BayesianML
from bic.ebgm import EBGM
from bic.hybrid import Hybrid
from bic.linear import LDA, PCA

ENGINES: dict[str, Callable[[], Engine]] = {
    **{f"pca-{measure}": partial(PCA, measure) for measure in PCA.measures},
    **{f"lda-{measure}": partial(LDA, measure) for measure in LDA.measures},
    "bayesian-ml": BayesianML,
    "bayesian-map": BayesianMAP,
    "ebgm": EBGM,
    "hybrid": lambda: Hybrid(PCA("mahcosine"), BayesianML()),
}
