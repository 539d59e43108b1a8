"""What can be timed: a command, or a call of a function."""

from dataclasses import dataclass

ABSENT = 69  # The exit status of a task that lacks an extra or a model. Its last line says which.


@dataclass(unsafe_hash=True)
class Call:
    """A function of this package, as "module.name", with its arguments."""

    code: str

    def __init__(self, function: str, *arguments: object, **keywords: object) -> None:
        module = function.partition(".")[0]
        self.code = (
            f"from benchmarks import {module}; print({function}(*{arguments}, **{keywords}))"
        )

    def python_arguments(self) -> list[str]:
        return ["-c", self.code]


@dataclass(frozen=True)
class Command:
    """A line for `covstudy`."""

    line: str

    def python_arguments(self) -> list[str]:
        return ["-m", "covstudy", *self.line.split()]


@dataclass
class Case:
    input: str
    needs: list[Call]  # They make the input, untimed.
    command: Command | None
    function: Call | None
    against: str
    other: Call | Command


def both(name: str, *arguments: str, **options: object) -> tuple[Command, Call]:
    """Return a command and the call of its Python function."""
    flags = [
        f"--{key.replace('_', '-')}" + f" {value}" * (value is not True)
        for key, values in options.items()
        for value in (values if isinstance(values, list) else [values])
    ]
    line = " ".join([name, *arguments, *flags])
    return Command(line), Call("ours.function", name, *arguments, **options)
