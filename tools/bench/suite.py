"""The rows to measure: reading them, choosing among them and resizing them."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

SUITE = Path(__file__).with_name("suite.tsv")
FORMULAS = Path(__file__).with_name("formulas.tsv")
TRANSPOSITIONS = "transposition"
MEMORY_BOUND_GROUPS = ("move", "fuse", "order", "contract", TRANSPOSITIONS)
LARGEST_SMALL_EXTENT = 256
GRADIENT_SUFFIX = "_grad"
SMALL_SUFFIX = "_small"

# PyTorch's name for each type that inputs can have.
DTYPES = {
    "bool": "bool",
    "u8": "uint8",
    "bf16": "bfloat16",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"c{bits}": f"complex{bits}" for bits in (64, 128)},
}


class UsageError(Exception):
    """A fault in the arguments or in a file that they name."""


@dataclass(frozen=True)
class Input:
    name: str
    dtype: str
    shape: tuple[int, ...]
    blocks: str = ""  # A side and the share of blocks present, "128:0.1"; or labels for the axes of a diagonal, "mk".
    antisymmetric: str = ""  # Pairs of axes, such as "-01-23".

    @property
    def is_block_diagonal(self) -> bool:
        return self.blocks.isalpha()

    @property
    def antisymmetric_pairs(self) -> list[tuple[int, int]]:
        return [(int(a), int(b)) for a, b in re.findall(r"(\d)(\d)", self.antisymmetric)]

    def __str__(self) -> str:
        structure = f"/{self.blocks}" if self.blocks else self.antisymmetric
        return f"{self.name}={self.dtype}[{','.join(map(str, self.shape))}]{structure}"


@dataclass(frozen=True)
class Resizing:
    """Replaces or multiplies each large extent."""

    size: int | None = None
    factor: float = 1

    def __call__(self, extent: int) -> int:
        return extent if extent <= LARGEST_SMALL_EXTENT else self.size or max(1, round(extent * self.factor))

    def __str__(self) -> str:
        return f"@{self.size}" if self.size else f"@{self.factor:g}x"


@dataclass(frozen=True)
class Row:
    """A program in tensorc's language."""

    group: str
    name: str
    program: str
    peer_program: str
    inputs: tuple[Input, ...]  # In order of first use.
    target: float | None = None

    @property
    def dtypes(self) -> set[str]:
        return {each.dtype for each in self.inputs}

    @property
    def has_blocks(self) -> bool:
        return any(each.blocks for each in self.inputs)

    @property
    def is_block_diagonal(self) -> bool:
        return self.has_blocks and all(each.is_block_diagonal for each in self.inputs)

    @property
    def signature(self) -> str:
        return " ".join(map(str, self.inputs))

    def resized(self, resize: Resizing) -> "Row":
        """A target holds only at the size that it was set for."""
        inputs = tuple(replace(each, shape=tuple(map(resize, each.shape))) for each in self.inputs)
        return self if inputs == self.inputs else replace(self, name=f"{self.name}{resize}", inputs=inputs, target=None)


@dataclass(frozen=True)
class FormulaRow:
    """A formula in PyTorch, which the package `formulas` defines."""

    group: str
    name: str
    formula: str
    has_gradients: bool
    signature: str
    specialists: tuple[str, ...]
    target: float | None
    resize: Resizing = field(default_factory=Resizing)
    is_small: bool = False

    def resized(self, resize: Resizing) -> "FormulaRow":
        return replace(self, name=f"{self.name}{resize}", resize=resize, target=None)


AnyRow = Row | FormulaRow


def data_lines(path: Path) -> list[str]:
    return [line for line in path.read_text().splitlines() if line.strip() and not line.startswith("#")]


def read_table(path: Path, *required: str) -> list[dict[str, str]]:
    """The records of a tab-separated file whose first line names the columns. `-` stands for nothing."""
    reader = csv.DictReader(data_lines(path), delimiter="\t", quoting=csv.QUOTE_NONE, restval="")
    for column in required:
        if column not in (reader.fieldnames or ()):
            raise UsageError(f"{path} has no column {column}")
    return [{key: "" if cell == "-" else cell for key, cell in record.items() if key} for record in reader]


def number(cell: str | None) -> float | None:
    try:
        return float(cell) if cell else None
    except ValueError:
        raise UsageError(f"{cell} is not a number") from None


def _parse_inputs(text: str, program: str) -> tuple[Input, ...]:
    names = re.findall(r"\b[^\W\d]\w*", re.sub(r'"[^"]*"', "", program))
    inputs = []
    for word in text.split():
        structure = r"(?:/([1-9]\d*:[01](?:\.\d+)?|[a-z]{2})|((?:-\d\d)+))?"
        match = re.fullmatch(r"(\w+)=(\w+)\[((?:\d+,)*\d+)?\]" + structure, word)
        if not match or match[2] not in DTYPES:
            raise UsageError(f"{word} is not an input like A=f32[8,8], with one of the types {' '.join(DTYPES)}")
        if match[1] not in names:
            raise UsageError(f"{program} has no input {match[1]}")
        shape = tuple(map(int, re.findall(r"\d+", match[3] or "")))
        if match[4] and len(shape) != 2:
            raise UsageError(f"{word} has blocks, and so must be a matrix")
        inputs.append(Input(match[1], match[2], shape, match[4] or "", match[5] or ""))
        if any(max(a, b) >= len(shape) or shape[a] != shape[b] for a, b in inputs[-1].antisymmetric_pairs):
            raise UsageError(f"{word} can be antisymmetric only in two of its axes that have one extent")
    return tuple(sorted(inputs, key=lambda each: names.index(each.name)))


def _side(device: str) -> str:
    """How the tables' columns name the device."""
    return "cpu" if device == "cpu" else "gpu"


def formula_signature(device: str) -> str:
    return f"{_side(device)} sizes"


def read_rows(path: Path, device: str) -> Iterator[Row]:
    """The rows that have inputs for the device."""
    side = _side(device)
    for record in read_table(path, "group", "name", "program", f"{side}_inputs"):
        if inputs := record[f"{side}_inputs"]:
            program = record["program"]
            peer_program = record.get("peer_program") or program
            target = number(record.get("opencl_target" if device == "opencl" else f"{side}_target"))
            yield Row(record["group"], record["name"], program, peer_program, _parse_inputs(inputs, program), target)


def read_formulas(device: str) -> Iterator[FormulaRow]:
    """PyTorch has no OpenCL device, and so that has none."""
    side = _side(device)
    for record in read_table(FORMULAS) if device != "opencl" else []:
        name = record["name"]
        stem = name.removesuffix(SMALL_SUFFIX)
        yield FormulaRow(
            record["group"],
            name,
            formula=stem.removesuffix(GRADIENT_SUFFIX),
            has_gradients=stem.endswith(GRADIENT_SUFFIX),
            is_small=stem != name,
            signature=formula_signature(device),
            specialists=tuple(filter(None, record[f"{side}_specialists"].split(","))),
            target=number(record[f"{side}_target"]),
        )


def read_transpositions(path: Path) -> Iterator[Row]:
    """Lines of an einsum, a tab and its extents, like `ab->ba` and `a=3,b=4`."""
    for count, line in enumerate(data_lines(path), 1):
        match = re.match(r"(([a-zA-Z]+)->([a-zA-Z]+))\t(\S+)", line)
        extents = dict(re.findall(r"(\w)=(\d+)", match[4])) if match else {}
        if not match or not set(match[2]) <= extents.keys():
            raise UsageError(f"{path}: expected an einsum, a tab and the extent of each label: {line}")
        program = f'einsum("{match[1]}", A)'
        shape = tuple(int(extents[label]) for label in match[2])
        yield Row(TRANSPOSITIONS, f"{count:02}_{match[3]}", program, program, (Input("A", "f32", shape),))


def choose(rows: Sequence[AnyRow], patterns: Sequence[str]) -> list[AnyRow]:
    """The rows whose kind, group or name matches one of the shell patterns."""

    def matches(row: AnyRow, pattern: str) -> bool:
        kind = "formulas" if isinstance(row, FormulaRow) else "programs"
        return pattern == kind or fnmatchcase(row.group, pattern) or fnmatchcase(row.name, pattern)

    for pattern in patterns:
        if not any(matches(row, pattern) for row in rows):
            raise UsageError(f"no group or row for this device matches {pattern}")
    return [row for row in rows if any(matches(row, pattern) for pattern in patterns)]
