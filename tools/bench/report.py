"""Results as text and as Markdown."""

import math
from collections.abc import Callable, Iterator
from itertools import groupby
from statistics import geometric_mean, median

from results import SUBJECT, Entry, Outcome, Results, Status
from suite import TRANSPOSITIONS

_TEXT_COLUMNS = 2


def three_digits(value: float | None) -> str:
    """At least three digits, and no exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}" if value else "-"


def _time(outcome: Outcome | None) -> str:
    if outcome is None:
        return "-"
    return three_digits(outcome.us) if outcome.status is Status.OK else outcome.status.value


def _target(entry: Entry) -> str:
    return "-" if entry.target is None else f"{'missed ' if entry.missed else ''}{entry.target:g}"


def _share(value: float | None) -> str:
    return f"{value:.0%}" if value else "-"


def _mebibytes(outcomes: list[Outcome]) -> str:
    peaks = [each.peak_mib for each in outcomes if each.peak_mib is not None]
    return f"{min(peaks):,.0f}" if peaks else "-"


_FIGURES: dict[str, Callable[[Entry], str]] = {
    "ratio": lambda entry: three_digits(entry.ratio),
    "target": _target,
    "of a copy": lambda entry: _share(entry.own.copy_share),
    "of FMA peak": lambda entry: _share(entry.own.fma_share),
    "kept": lambda entry: _share(entry.kept_by_backend),
    "MiB": lambda entry: _mebibytes([entry.own]),
    "peers' least MiB": lambda entry: _mebibytes(entry.peers),
    "error": lambda entry: "-" if entry.own.error is None else f"{entry.own.error:.0e}",
    "first call ms": lambda entry: three_digits(entry.own.first_ms),
}


def _contestants(entries: list[Entry]) -> list[str]:
    return list(dict.fromkeys([SUBJECT, *(name for entry in entries for name in entry.outcomes)]))


def _cells(entries: list[Entry]) -> list[list[str]]:
    """A table with its header, less the columns that are empty."""
    names = _contestants(entries)
    table = [["group", "name", *(f"{name} µs" for name in names), *_FIGURES]]
    for entry in entries:
        times = (_time(entry.outcomes.get(name)) for name in names)
        table.append([entry.group, entry.name, *times, *(figure(entry) for figure in _FIGURES.values())])
    columns = [column for column in zip(*table, strict=True) if set(column[1:]) != {"-"}]
    return [list(line) for line in zip(*columns, strict=True)]


def _tables(results: Results) -> Iterator[list[list[str]]]:
    """Neighbouring groups share a table if they have the same contestants."""
    groups = (list(entries) for _, entries in groupby(results.entries, lambda entry: entry.group))
    for _, alike in groupby(groups, _contestants):
        yield _cells([entry for entries in alike for entry in entries])


def _summary(results: Results) -> Iterator[str]:
    entries = results.entries
    if ratios := [each.ratio for each in entries if each.ratio]:
        yield f"ratio (the fastest peer's time over tensorc's): geometric mean {three_digits(geometric_mean(ratios))}"
    if judged := [each for each in entries if each.ratio and each.target]:
        yield f"targets met: {sum(not each.missed for each in judged)} of {len(judged)} measured"
    for name in _contestants(entries):
        outcomes = [(each, each.outcomes[name]) for each in entries if name in each.outcomes]
        if first_calls := [outcome.first_ms for _, outcome in outcomes if outcome.first_ms]:
            yield f"{name}: median first call {three_digits(median(first_calls))} ms"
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


def _aligned(table: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join(cell.ljust(widths[i]) if i < _TEXT_COLUMNS else cell.rjust(widths[i]) for i, cell in enumerate(line))
        for line in table
    ]


def as_text(results: Results) -> str:
    sections = (results.notes, *map(_aligned, _tables(results)), list(_summary(results)), _faults(results))
    return "\n\n".join("\n".join(section) for section in sections if section) + "\n"


def as_markdown(results: Results) -> str:
    lines = []
    for header, *body in _tables(results):
        rule = ["---" if i < _TEXT_COLUMNS else "--:" for i in range(len(header))]
        lines += [*(f"| {' | '.join(line)} |" for line in (header, rule, *body)), ""]
    lines += (f"- {line}" for line in (*results.notes, *_summary(results)))
    return "\n".join([*lines, ""]).replace("*", r"\*")
