"""Results as text and as Markdown."""

import math
from collections.abc import Iterator
from statistics import geometric_mean, median

from results import SUBJECT, Entry, Outcome, Results, Status
from suite import TRANSPOSITIONS

_TEXT_COLUMNS = 2


def _figure(value: float | None) -> str:
    """At least three digits, and no exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}" if value else "-"


def _time(outcome: Outcome | None) -> str:
    if outcome is None:
        return "-"
    return _figure(outcome.us) if outcome.status is Status.OK else outcome.status.value


def _target(entry: Entry) -> str:
    return "-" if entry.target is None else f"{'missed ' if entry.missed else ''}{entry.target:g}"


def _contestants(results: Results) -> list[str]:
    return list(dict.fromkeys([SUBJECT, *(name for entry in results.entries for name in entry.outcomes)]))


def _cells(results: Results) -> list[list[str]]:
    """The table with its header, less the columns that are empty."""
    names = _contestants(results)
    table = [
        ["group", "name", *(f"{name} µs" for name in names), "ratio", "target", "of a copy", "kept", "first call ms"]
    ]
    for entry in results.entries:
        times = (_time(entry.outcomes.get(name)) for name in names)
        share = f"{entry.own.copy_share:.0%}" if entry.own.copy_share else "-"
        kept = f"{entry.kept_by_backend:.0%}" if entry.kept_by_backend else "-"
        figures = (_figure(entry.ratio), _target(entry), share, kept, _figure(entry.own.first_ms))
        table.append([entry.group, entry.name, *times, *figures])
    columns = [column for column in zip(*table, strict=True) if set(column[1:]) != {"-"}]
    return [list(line) for line in zip(*columns, strict=True)]


def _summary(results: Results) -> Iterator[str]:
    entries = results.entries
    if ratios := [each.ratio for each in entries if each.ratio]:
        yield f"ratio (the fastest peer's time over tensorc's): geometric mean {_figure(geometric_mean(ratios))}"
    if judged := [each for each in entries if each.ratio and each.target]:
        yield f"targets met: {sum(not each.missed for each in judged)} of {len(judged)} measured"
    for name in _contestants(results):
        outcomes = [(each, each.outcomes[name]) for each in entries if name in each.outcomes]
        if first_calls := [outcome.first_ms for _, outcome in outcomes if outcome.first_ms]:
            yield f"{name}: median first call {_figure(median(first_calls))} ms"
        shares = [each.copy_share for entry, each in outcomes if entry.group == TRANSPOSITIONS and each.copy_share]
        if shares:
            figures = f"geometric mean {geometric_mean(shares):.0%}, minimum {min(shares):.0%}"
            yield f"{name}: share of a copy in {len(shares)} transpositions: {figures}"


def _faults(results: Results) -> list[str]:
    lines = (
        f"{name if outcome.status is Status.ABSENT else f'{entry.name}, {name}'}: {outcome.note}"
        for entry in results.entries
        for name, outcome in entry.outcomes.items()
        if outcome.note
    )
    return list(dict.fromkeys(lines))


def as_text(results: Results) -> str:
    table = _cells(results)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = (
        "  ".join(cell.ljust(widths[i]) if i < _TEXT_COLUMNS else cell.rjust(widths[i]) for i, cell in enumerate(line))
        for line in table
    )
    sections = (results.notes, list(lines), list(_summary(results)), _faults(results))
    return "\n\n".join("\n".join(section) for section in sections if section) + "\n"


def as_markdown(results: Results) -> str:
    header, *body = _cells(results)
    rule = ["---" if i < _TEXT_COLUMNS else "--:" for i in range(len(header))]
    table = "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *body))
    notes = "\n".join(f"- {line}" for line in (*results.notes, *_summary(results)))
    return f"{table}\n\n{notes}\n".replace("*", r"\*")
