"""Text for standard output and error, whatever their encoding."""

import codecs
import io
import re
import sys

_PLAIN = {
    "−": "-",
    "–": "-",
    "—": "-",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "±": "+/-",
    "×": "x",
    "°": " deg",
    "σ": "sigma",
    "∞": "infinity",
    "…": "...",
    "“": '"',
    "”": '"',
    "’": "'",
}
_EXPONENT = re.compile("⁻[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_ON_THE_LINE = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")


def printable(text: str) -> str:
    """Keep control characters in users' names from steering the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def spell_out_missing_signs() -> None:
    """Print ≤ as <= where the encoding lacks it, as that of redirected output on Windows does."""
    codecs.register_error("covstudy.spell_out", _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="covstudy.spell_out")


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    if exponent := _EXPONENT.match(error.object, error.start):
        return f"^{exponent[0].translate(_ON_THE_LINE)}", exponent.end()
    sign = error.object[error.start]
    return _PLAIN.get(sign, sign.encode("ascii", "backslashreplace").decode()), error.start + 1
