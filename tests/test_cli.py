import inspect
import re

import pytest
import typer
from typer.testing import CliRunner

import covstudy
from covstudy import cli

COMMANDS = {command.callback.__name__: command.callback for command in cli.app.registered_commands}


def invoke(*arguments):
    return CliRunner().invoke(cli.app, [str(argument) for argument in arguments])


def unstyled(text):
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def test_there_is_a_command_for_each_function():
    assert set(COMMANDS) == set(covstudy.__all__) - {"InputError", "Study", "load"}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_options_and_defaults_are_its_functions(name):
    options = dict(inspect.signature(COMMANDS[name]).parameters)
    keywords = inspect.signature(getattr(covstudy, name)).parameters
    options.pop("open", None)
    assert set(options) == set(keywords) - {"predictors"}
    for key, option in options.items():
        if option.default not in (None, option.empty):
            assert str(option.default) == str(keywords[key].default), key
    assert invoke(name, "--help").exit_code == 0


def test_help_lists_each_command_and_each_option_of_run_under_a_heading():
    commands = typer.main.get_command(cli.app).commands
    options = [one for one in commands["run"].params if one.name not in ("source", "out")]
    for listed, page in (commands.values(), invoke("--help")), (options, invoke("run", "--help")):
        headings = list(dict.fromkeys(one.rich_help_panel for one in listed))
        assert all(isinstance(heading, str) for heading in headings)
        places = [unstyled(page.stdout).index(f"─ {heading} ─") for heading in headings]
        assert places == sorted(places)


def test_findings_and_the_reports_path_go_to_standard_output(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(cli.webbrowser, "open", opened.append)
    result = invoke("demo", "--subjects", 8, "-o", tmp_path, "--open")
    assert "pca-euclidean: " in result.stdout
    assert result.stdout.endswith(f"Report: {tmp_path / 'report.html'}\n")
    assert opened == [(tmp_path / "report.html").as_uri()]
    assert invoke("export", tmp_path, "-o", tmp_path / "wide.csv").stdout.startswith("Wrote ")
    assert invoke("report", tmp_path).stdout.startswith("Report: ")


def test_bad_input_is_one_message_and_status_2(tmp_path):
    result = invoke("run", tmp_path / "no\x1b[2Jwhere", "-o", tmp_path / "out")
    assert result.exit_code == 2
    assert result.output.startswith("Error: ")
    assert result.output.count("\n") == 1
    assert "\x1b" not in result.output
    assert not (tmp_path / "out").exists()


def test_a_path_may_begin_with_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    covstudy.demo("~/demo", subjects=6)
    covstudy.measure("~/demo/faces", "~/images.csv", eyes="~/demo/faces/faces.csv")
    assert covstudy.report("~/demo") == tmp_path / "demo/report.html"
    assert (tmp_path / "images.csv").is_file()
