"""The section on groups, and their line in the summary."""

from collections.abc import Iterator, Sequence

from covstudy.analysis.groups.gaps import audited_columns
from covstudy.evidence.levels import is_measurement
from covstudy.render import charts
from covstudy.render.audits import FAILURES, RATES, Audit, audits, columns_of, not_shown
from covstudy.render.conditions import Condition
from covstudy.render.rows import Line
from covstudy.render.sections import Section
from covstudy.render.wording import listed


def by_column(matchers: Sequence[Section]) -> dict[str, dict[str, list[Audit]]]:
    """Return the audited columns, each with every matcher's audit of each error."""
    first, every = matchers[0], [audit for section in matchers for audit in audits(section)]
    columns = audited_columns(first.tables["group_gaps"], first.crossed_column)
    return {
        column: {
            of: own
            for of in RATES
            if (own := [a for a in every if (a.column, a.of) == (column, of)])
        }
        for column in columns
    }


def axis(columns: dict[str, dict[str, list[Audit]]], of: str) -> charts.Axis:
    """Return one scale for an error's rates, in all columns and for all matchers."""
    own = [audit for errors in columns.values() for audit in errors.get(of, ())]
    shown = [row for audit in own for row in audit.shown]
    # The upper limit of a tiny level would squeeze all the others together.
    values = [row[name] for row in shown for name in ("rate", "high")[: 1 + bool(row["events"])]]
    values += [reference(audit) for audit in own]
    if of == FAILURES:
        return charts.axis_over([*values, 0], percent=True)
    found = charts.axis_over(values, percent=True, log=True)
    return charts.Axis(found.low / 3, found.high, log=True, percent=True)


def reference(audit: Audit) -> float | None:
    section = audit.section
    return section.rates["rate"] if audit.of == FAILURES else section.about["settings"].get("fmr")


def with_one_value(section: Section) -> str:
    metadata = [name for name in section.about["metadata"] if not is_measurement(name)]
    if not (names := [name for name in metadata if section.covariates[name].nunique() == 1]):
        return ""
    verb = "has" if len(names) == 1 else "each have"
    return f"{listed(names)} {verb} only one value, so there are no groups to compare."


def lines(section: Section, named: dict[str, Sequence[Condition]]) -> Iterator[Line]:
    """Give the summary's one line. `named` has the conditions that it gives for each error."""
    if "group_gaps" not in section.tables:
        is_first = section.name == next(iter(section.about["matchers"]))
        if is_first and (said := with_one_value(section)):
            yield Line(said)
        return
    # Format 1 also had gaps by our own measurements, such as brightness, which is largely skin.
    own = [audit for audit in audits(section) if not is_measurement(audit.column)]
    told = {of: columns_of(section, (item.row for item in own)) for of, own in named.items()}
    gaps = [_surest_gap([audit for audit in own if audit.of == of], told[of]) for of in RATES]
    of_people = [audit for audit in own if audit.gap["of_people"]]
    parts = [*gaps, _above_target(of_people)]
    if not any(gaps):
        parts.insert(0, _no_gap(of_people, set().union(*told.values())))
    if any(parts):
        yield Line(" ".join(filter(None, parts)), "groups")


def _surest_gap(audits: Sequence[Audit], told: set[str]) -> str:
    """Give it, and name the columns of the others. Those of people come first.

    A column that a condition has `told` of is left out, unless there is more to say of people.
    """
    found = [audit for audit in audits if audit.gap["stands_out"]]
    if not found:
        return ""
    section = found[0].section
    if any(audit.column in section.about["settings"]["cross"] for audit in found):
        # Then their combination only repeats it.
        found = [audit for audit in found if audit.column != section.crossed_column]
    found = [
        a for a in found if a.column not in told or (a.gap["of_people"] and a.with_equal_photos())
    ]
    if not found:
        return ""
    first, *others = sorted(
        found, key=lambda a: (not a.gap["of_people"], -(a.gap["ratio_low"] or 1))
    )
    said = [first.finding()]
    if plain := [other.column for other in others if not other.may_come_of_conditions]:
        said.append(f"The rate also differs by {listed(plain)}.")
    if explained := [other.column for other in others if other.may_come_of_conditions]:
        said.append(f"It differs by {listed(explained)} too, but conditions may account for that.")
    return " ".join(said)


def _above_target(audits: Sequence[Audit]) -> str:
    for audit in audits:
        if above := audit.above_target:
            said = f"By {audit.column}, the false match rate is {audit.exceeding(above)}."
            return f"{said} {audit.remedy(above)}".strip()
    return ""


def _no_gap(audits: Sequence[Audit], told: set[str]) -> str:
    doubtful = told | {audit.column for audit in audits if audit.gap["stands_out"]}
    plain = [
        audit
        for audit in audits
        if audit.of == FAILURES
        and audit.gap["highest_rate"]
        and audit.column not in {*doubtful, audit.section.crossed_column}
    ]
    if not plain:
        return ""
    columns = listed([audit.column for audit in plain], "or")
    return f"No gap in the failure rate by {columns} is {not_shown(plain)}."
