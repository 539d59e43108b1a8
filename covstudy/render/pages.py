"""Fill the templates: the report's page, and its summary for a terminal."""

import io
import math
import re
import shutil
import textwrap
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from covstudy.core.about import About
from covstudy.core.errors import some
from covstudy.evidence.criteria import FEW_FALSE_MATCHES
from covstudy.render import (
    cases,
    charts,
    conditions,
    det,
    diagnosis,
    false_matches,
    gate,
    groups,
    headlines,
    notes,
    numbers,
    summary,
    verdicts,
    wording,
)
from covstudy.render.experiments import leaders, response_charts, tolerances
from covstudy.render.glossary import VIEW_WORDS, Glossary
from covstudy.render.numbers import FILTERS
from covstudy.render.rows import Tables, rows
from covstudy.render.sections import FACE_LAYERS, Section

TEMPLATES = {"run": "study", "screen": "study"}  # Other commands have a template of their own name.


def page(
    about: About,
    tables: Tables,
    documents: Mapping[str, Any],
    cards: Sequence[Any],
    words: Glossary,
) -> str:
    """Return the report as one HTML page that needs no other file."""
    pictures = {
        "thumbnails": documents.get("thumbnails", {}),
        "embedded": [],
        "specimen": documents.get("specimen"),
    }
    return _fill("html", about, tables, words, cards, **pictures)


def text(about: About, tables: Tables, words: Glossary) -> str:
    """Return the report's main points as plain text."""
    wrap = partial(textwrap.fill, width=_width(), break_on_hyphens=False, break_long_words=False)
    lines = _fill("txt", about, tables, words, ()).strip().splitlines()
    hanging = (len(line) - len(line.lstrip(" -")) for line in lines)
    return "\n".join(
        wrap(line, subsequent_indent=" " * n) for line, n in zip(lines, hanging, strict=True)
    )


def _with_code(sentence: str) -> Markup:
    """Set the commands of a sentence that the terminal prints too."""
    return Markup(re.sub(r"`(covstudy \w+)`", r"<code>\1</code>", escape(sentence)))


def _width() -> int:
    return min(shutil.get_terminal_size((100, 24)).columns, 100)


def _conditions_as_text(shown: Sequence[conditions.Condition]) -> str:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = {
        "Where": [item.title for item in shown],
        "Fails": [item.marked_rate for item in shown],
        "Elsewhere": [item.elsewhere for item in shown],
        "Saves": [item.saving for item in shown],
        "What to do": [item.remark for item in shown],
    }
    cells = {heading: column for heading, column in cells.items() if any(column)}
    table = Table(box=None, padding=(0, 0, 0, 2))
    for heading in cells:
        is_text = heading in ("Where", "What to do")
        most = 28 if heading == "What to do" else None
        table.add_column(
            heading,
            justify="left" if is_text else "right",
            overflow="fold",
            max_width=most,
            no_wrap=not is_text,
        )
    for row in zip(*cells.values(), strict=True):
        table.add_row(*map(Text, row))
    text = io.StringIO()
    Console(file=text, width=_width(), color_system=None, force_jupyter=False).print(table)
    lines = [line.rstrip() for line in text.getvalue().splitlines()]
    footnote = conditions.on_new_people(shown)
    return "\n".join([*lines, f"  {footnote}"] if footnote else lines)


def _fill(
    form: str,
    about: About,
    tables: Tables,
    words: Glossary,
    cards: Sequence[Any],
    **more: Any,
) -> str:
    sections = [
        Section(number, name, about, tables, words, cards)
        for number, name in enumerate(about.get("questions", ()), 1)
    ]
    name = f"{TEMPLATES.get(about['kind'], about['kind'])}.{form}.jinja"
    template = environment(is_html=form == "html").get_template(name)
    context = {"about": about, "tables": tables, "rows": partial(rows, tables), "words": words}
    return template.render(sections=sections, **context, **more)


@cache
def environment(is_html: bool) -> Environment:
    found = Environment(
        loader=PackageLoader("covstudy.templates", ""),
        autoescape=is_html,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # Folding constants takes longer than it saves in one rendering.
    )
    found.filters |= FILTERS | {
        "some": some,
        "with_code": _with_code,
        "largest_first": lambda rows, name: sorted(rows, key=lambda row: -abs(row[name])),
        "column": lambda rows, name: [row[name] for row in rows],
    }
    found.globals |= {
        "charts": charts,
        "det": det,
        "gate": gate,
        "headlines": headlines,
        "leaders": leaders,
        "response_charts": response_charts,
        "cases": cases,
        "conditions": conditions,
        "conditions_as_text": _conditions_as_text,
        "diagnosis": diagnosis,
        "notes": notes,
        "numbers": numbers,
        "summary": summary,
        "verdicts": verdicts,
        "tolerances": tolerances,
        "wording": wording,
        "false_matches": false_matches,
        "groups": groups,
        "ceil": math.ceil,
        "FEW_FALSE_MATCHES": FEW_FALSE_MATCHES,
        "VIEW_WORDS": VIEW_WORDS,
        "FACE_LAYERS": FACE_LAYERS,
    }
    return found
