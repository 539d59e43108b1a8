"""The command line's options, made from the commands' signatures and their declared keywords.

A signature is read from the source, since importing it would make `--help` wait for pandas.
"""

import ast
from functools import cache
from importlib.resources import files
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer

from covstudy.commands.keywords import Keyword, keywords_of


def typer_signature(command: str) -> Signature:
    """Return the signature from which typer makes this command's options."""
    defaults = _defaults_of(command)
    return Signature(
        [
            # A flag that the function lacks, as --open, is off unless it is given.
            _parameter(keyword, panel, defaults.get(keyword.name, False))
            for panel, keyword in keywords_of(command, defaults)
            if keyword.type is not None
        ]
    )


def _parameter(keyword: Keyword, panel: str | None, default: Any) -> Parameter:
    flag, _, metavar = keyword.usage.partition(" ")
    text = keyword.help.format(repeat="Repeatable.")
    if flag.startswith("--"):
        flags = ["-o", flag] if flag == "--out" else [flag]
        shown = typer.Option(*flags, help=text, metavar=metavar, rich_help_panel=panel)
    else:
        shown = typer.Argument(help=text, metavar=metavar)
    return Parameter(
        keyword.name,
        Parameter.KEYWORD_ONLY,
        default=Parameter.empty if keyword.required else default,
        annotation=Annotated[keyword.type, shown],
    )


def _defaults_of(command: str) -> dict[str, Any]:
    """Return each parameter of the command's function with its default, or `Parameter.empty`."""
    module = _statements(f"covstudy.commands.{command}")
    (given,) = (s.args for s in module if isinstance(s, ast.FunctionDef) and s.name == command)
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults + given.kw_defaults
    return {
        parameter.arg: Parameter.empty if default is None else _value(default, module)
        for parameter, default in zip(given.args + given.kwonlyargs, defaults, strict=True)
    }


def _value(expression: ast.expr, module: list[ast.stmt]) -> Any:
    """Return a literal, or a constant that the module assigns or imports by name."""
    if isinstance(expression, ast.Name):
        for statement in module:
            match statement:
                case ast.Assign([ast.Name(name)], value) if name == expression.id:
                    return _value(value, module)
                case ast.ImportFrom(str(origin), names) if expression.id in (n.name for n in names):
                    return _value(expression, _statements(origin))
    return ast.literal_eval(expression)


@cache
def _statements(module: str) -> list[ast.stmt]:
    package, *path = module.split(".")
    return ast.parse(files(package).joinpath("/".join(path) + ".py").read_bytes()).body
