"""Find out what goes with failure in a face matcher.

Each command of the `covstudy` program is a function of the same name here.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from covstudy.errors import InputError

if TYPE_CHECKING:
    from covstudy.study.demonstration import demo
    from covstudy.study.diagnosing import diagnose
    from covstudy.study.evaluation import evaluate
    from covstudy.study.main_job import measure, run
    from covstudy.study.outputs import export, figures
    from covstudy.study.predicting import predict
    from covstudy.study.result import Study, load, report
    from covstudy.study.sweeping import sweep
    from covstudy.study.table import screen

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "Study",
    "demo",
    "diagnose",
    "evaluate",
    "export",
    "figures",
    "load",
    "measure",
    "predict",
    "report",
    "run",
    "screen",
    "sweep",
]

# Imported on first use, so that `covstudy --help` and worker processes do not wait for pandas.
_MODULES = {
    "demonstration": ["demo"],
    "diagnosing": ["diagnose"],
    "evaluation": ["evaluate"],
    "main_job": ["measure", "run"],
    "outputs": ["export", "figures"],
    "predicting": ["predict"],
    "result": ["Study", "load", "report"],
    "sweeping": ["sweep"],
    "table": ["screen"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"covstudy.study.{module}"), name)
    raise AttributeError(f"module 'covstudy' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
