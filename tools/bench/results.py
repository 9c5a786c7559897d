"""Measurements, and the files that hold them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from suite import AnyRow, UsageError, number, read_table

SUBJECT = "tensorc"
BACKEND = "backend"
"""tensorc through `torch.compile`, which is no peer."""
RECORDED_MARK = "*"
"""Follows the name of a peer whose time is from another run."""
_KEYS = ("group", "name", "inputs", "target", "contestant", "status")
_FIGURES = ("us", "first_ms", "copy_share", "fma_share", "peak_mib", "error")
_ALIASES = {"eager": "torch", "inductor": "torch.compile"}


class Status(Enum):
    OK = "ok"
    WRONG = "wrong"
    FAILED = "failed"
    UNSUPPORTED = "not supported"
    ABSENT = "absent"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Outcome:
    status: Status
    us: float | None = None
    first_ms: float | None = None
    copy_share: float | None = None
    fma_share: float | None = None
    peak_mib: float | None = None
    error: float | None = None
    note: str = ""


@dataclass
class Entry:
    """A row with the outcome of each contestant."""

    group: str
    name: str
    inputs: str
    target: float | None
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    @property
    def own(self) -> Outcome:
        return self.outcomes.get(SUBJECT, Outcome(Status.SKIPPED))

    @property
    def peers(self) -> list[Outcome]:
        return [each for name, each in self.outcomes.items() if name not in (SUBJECT, BACKEND)]

    @property
    def ratio(self) -> float | None:
        """The fastest peer's time over tensorc's."""
        peers = [each.us for each in self.peers if each.us]
        return min(peers) / self.own.us if peers and self.own.us else None

    @property
    def kept_by_backend(self) -> float | None:
        """The share of tensorc's speed, and so of its ratio, that is left through `torch.compile`."""
        backend = self.outcomes.get(BACKEND)
        return self.own.us / backend.us if backend and backend.us and self.own.us else None

    @property
    def missed(self) -> bool:
        return self.ratio is not None and self.target is not None and self.ratio < self.target


@dataclass
class Results:
    notes: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)


class Log:
    """Writes each measurement as it comes, so that a run cut short loses nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.write_text("\t".join((*_KEYS, *_FIGURES, "note")) + "\n")

    def _append(self, line: str) -> None:
        with self.path.open("a") as file:
            print(line, file=file)

    def note(self, lines: Iterable[str]) -> None:
        for line in lines:
            self._append(f"# {line}")

    def add(self, row: AnyRow, contestant: str, outcome: Outcome) -> None:
        def cell(value: float | None) -> str:
            return "-" if value is None else f"{value:.6g}"

        figures = (cell(getattr(outcome, figure)) for figure in _FIGURES)
        key = (row.group, row.name, row.signature, cell(row.target), contestant)
        self._append("\t".join((*key, outcome.status.value, *figures, outcome.note or "-")))


def _outcome(status: Status, record: dict[str, str]) -> Outcome:
    return Outcome(status, **{figure: number(record.get(figure)) for figure in _FIGURES}, note=record.get("note", ""))


def read_results(path: Path) -> Results:
    entries: dict[tuple[str, str, str], Entry] = {}
    for record in read_table(path, *_KEYS, "us"):
        key = (record["group"], record["name"], record["inputs"])
        if record["status"] not in (each.value for each in Status):
            raise UsageError(f"{path}: {record['name']} has the unknown status '{record['status']}'")
        entry = entries.setdefault(key, Entry(*key, number(record["target"])))
        entry.outcomes[record["contestant"]] = _outcome(Status(record["status"]), record)
    notes = (line[2:] for line in path.read_text().splitlines() if line.startswith("# "))
    return Results(list(dict.fromkeys(notes)), list(entries.values()))


def read_recorded(path: Path) -> list[Entry]:
    """Earlier results, or a table with the columns group and name, and either `who` and `us` or one for each peer."""
    records = read_table(path, "group", "name")
    if records and "contestant" in records[0]:
        return read_results(path).entries
    entries = []
    for record in records:
        entry = Entry(record.pop("group"), record.pop("name"), "", None)
        if "who" not in record:
            entry.outcomes = {peer: Outcome(Status.OK, number(cell)) for peer, cell in record.items() if cell}
        elif record["who"] != "ratio":
            entry.outcomes = {_ALIASES.get(record["who"], record["who"].replace(" ", "_")): _outcome(Status.OK, record)}
        entries.append(entry)
    return entries


def add_recorded(results: Results, recorded: list[Entry]) -> None:
    """Fills in the times of peers that did not run, in columns marked with a star."""
    for entry in results.entries:
        for earlier in recorded:
            if (earlier.group, earlier.name) == (entry.group, entry.name) and earlier.inputs in ("", entry.inputs):
                for peer, outcome in earlier.outcomes.items():
                    if peer not in (SUBJECT, BACKEND) and peer not in entry.outcomes and outcome.us:
                        entry.outcomes[peer + RECORDED_MARK] = outcome
    results.notes.append(f"{RECORDED_MARK}: recorded in another run")
