"""Imports point one way, and quick commands stay quick to start."""

import ast
import inspect
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer

import covstudy
from benchmarks.cases import cases as main_cases
from benchmarks.options import UNTIMED, option_cases
from covstudy.cli import app
from covstudy.commands.keywords import PANELS

ROOT = Path(__file__).parents[1]
# Each may import only those before it.
LAYERS = [
    *("core", "parallel", "storage", "inputs", "imagestats", "stats", "evidence", "matching"),
    *("analysis", "experiments", "schema", "render", "study", "commands", "cli"),
]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def parts_used_by(place):
    """Return the modules and subpackages of covstudy that a file or folder imports."""
    paths = place.rglob("*.py") if place.is_dir() else [place]
    names = (name.split(".") for path in paths for name in imports_of(path))
    return {name[1] for name in names if name[0] == "covstudy" and len(name) > 1} - {place.stem}


def test_bic_needs_only_numpy_and_scipy():
    paths = (ROOT / "bic").rglob("*.py")
    used = {name.split(".")[0] for path in paths for name in imports_of(path)}
    assert used - set(sys.stdlib_module_names) - {"scipy"} == {"bic", "numpy"}


def test_everything_lies_in_a_layer():
    assert {path.stem for path in (ROOT / "covstudy").glob("[!_]*")} - {"py"} == set(LAYERS)


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_imports_only_those_before_it(name):
    (place,) = (path for path in (ROOT / "covstudy").iterdir() if path.stem == name)
    assert parts_used_by(place) <= {*LAYERS[: LAYERS.index(name)], "__version__"}


def test_statistics_take_arrays_and_know_no_study():
    assert parts_used_by(ROOT / "covstudy/stats") == {"core"}


def test_each_folder_of_tests_mirrors_one_of_the_source():
    for folder in {path.parent for path in (ROOT / "tests").glob("*/**/test_*.py")}:
        place = folder.relative_to(ROOT / "tests")
        assert (ROOT / "covstudy" / place).is_dir() or (ROOT / place).is_dir()


def test_each_command_has_a_file_a_function_and_the_same_options():
    commands = typer.main.get_command(app.app).commands
    assert set(commands) <= {path.stem for path in (ROOT / "covstudy/commands").glob("*.py")}
    for name, command in commands.items():
        function = getattr(covstudy, name)
        keywords = set(inspect.signature(function).parameters)
        assert {option.name for option in command.params} - {"open"} == keywords - {"predictors"}
        assert all(f"\n{keyword}\n    " in function.__doc__ for keyword in keywords)


def test_every_package_is_shipped():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [
        path.parent for top in ("bic", "covstudy") for path in (ROOT / top).rglob("__init__.py")
    ]
    assert set(listed) == {".".join(path.relative_to(ROOT).parts) for path in found} | {
        "covstudy.templates"
    }


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "covstudy", *map(str, arguments)]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


def test_help_imports_neither_pandas_nor_numpy():
    imported = imported_by("run", "--help")
    assert "typer" in imported
    assert not imported & {"pandas", "numpy"}


def test_a_study_imports_none_of_the_slow_libraries(tmp_path):
    imported = imported_by("demo", "--subjects", 8, "-o", tmp_path)
    assert "pandas" in imported
    assert not imported & {"scipy.stats", "statsmodels", "matplotlib", "sklearn", "distributed"}


def test_each_option_is_timed_or_said_to_add_no_work():
    cases = [*main_cases(False, 0).values(), *option_cases(False).values()]
    lines = " ".join(case.command.line for case in cases if case.command)
    timed = {flag.replace("-", "_") for flag in re.findall(r" --([\w-]+)", lines)}
    options = {k.name for panel in PANELS.values() for k in panel if k.usage.startswith("--")}
    assert options - timed - UNTIMED == set()
