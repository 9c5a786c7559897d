"""Sets the plans of textbook formulas beside an expert's flops, and times them beside NumPy. See docs/benchmark.md."""

import argparse
import csv
import fnmatch
import math
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import tensorc
from numpy.typing import NDArray

Array = NDArray[np.float64]
Results = Array | tuple[Array, ...]
Result = TypeVar("Result")

MOST_LITERAL_ELEMENTS = 2**28
"""NumPy is not asked for a larger matrix."""


def _mirrored(a: Array) -> Array:
    return np.tril(a) + np.tril(a, -1).T


def _einsum(subscripts: str, *operands: Array) -> Array:
    if math.prod(each.size for each in operands) > MOST_LITERAL_ELEMENTS:
        raise MemoryError
    return np.asarray(np.einsum(subscripts, *operands))


IN_NUMPY = {
    **{name: getattr(np, name) for name in ("arange", "eye", "pad", "reshape", "where")},
    **{"inv": np.linalg.inv, "solve": np.linalg.solve, "diag_embed": np.diag, "einsum": _einsum},
    **dict.fromkeys(("posdef", "symmetric"), _mirrored),
    "solve_triangular": lambda t, b: np.linalg.solve(np.tril(t), b),
}


@dataclass(frozen=True)
class Row:
    name: str
    program: str
    inputs: dict[str, str]
    """For each, its shape or its value."""
    expert_flops: float

    def examples(self, make: Callable[[tuple[int, ...]], Array]) -> dict[str, Array]:
        return {
            name: np.array(float(kind[4:])) if kind.startswith("f64:") else make(tuple(map(int, kind[4:-1].split(","))))
            for name, kind in self.inputs.items()
        }

    def planned_flops(self) -> float:
        text = tensorc.compile(self.program).explain(**self.examples(np.empty), target=None)
        (number, prefix), *_ = re.findall(r"^work +([\d.]+) (\w?)flop", text, re.MULTILINE)
        return float(number) * 1000.0 ** " kMGT".index(prefix or " ")

    def in_numpy(self, inputs: dict[str, Array]) -> Results:
        *statements, results = self.program.split("; ")
        names = IN_NUMPY | inputs
        exec("\n".join(statements), names)
        found: Results = eval(results, names)
        return found


def read_rows() -> list[Row]:
    with Path(__file__).with_suffix(".tsv").open(newline="") as file:
        return [
            Row(
                f"{line['source']} {line['name']}".strip(),
                line["program"],
                dict(each.split("=") for each in line["inputs"].split()),
                float(line["expert_flops"]),
            )
            for line in csv.DictReader(file, delimiter="\t")
        ]


def sample(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Vectors are from 3 to 4, and squares are positive definite whichever triangle is read."""
    if len(shape) == 1:
        return random.uniform(3, 4, shape)
    noise = random.standard_normal(shape) / max(shape) ** 0.5
    return np.asarray(noise / 4 + np.eye(shape[0]) if shape[0] == shape[1] else noise)


def timed(call: Callable[[], Result]) -> tuple[float, Result]:
    """The least time of the calls that fit in half a second, or of one."""
    times: list[float] = []
    while sum(times) < 0.5:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def compared(row: Row) -> str:
    random = np.random.default_rng(0)
    inputs = row.examples(lambda shape: sample(shape, random))
    function = tensorc.compile(row.program)
    function(**inputs)
    ours, got = timed(lambda: function(**inputs))
    try:
        theirs, wanted = timed(lambda: row.in_numpy(inputs))
    except MemoryError:
        return f"{ours * 1e3:.3g} | too large | |"
    pairs = zip(got, wanted, strict=True) if isinstance(got, tuple) else [(got, wanted)]
    error = max(np.abs(a - b).max() / np.abs(b).max() for a, b in pairs)
    return f"{ours * 1e3:.3g} | {theirs * 1e3:.0f} | {theirs / ours:.1f} |" + (" wrong" if not error < 1e-8 else "")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python tools/bench/algebra.py", description=__doc__)
    parser.add_argument("rows", nargs="*", default=["*"], help="names, with wildcards")
    patterns = parser.parse_args().rows
    rows = [row for row in read_rows() if any(fnmatch.fnmatch(row.name, pattern) for pattern in patterns)]
    if not rows:
        parser.error(f"no row is called {patterns[0]}")
    print(
        "| row | flops over the expert's | planning, ms | tensorc, ms | NumPy, ms | ratio |\n|---|--:|--:|--:|--:|--:|"
    )
    shares = []
    for row in rows:
        planning, flops = timed(row.planned_flops)
        shares.append(flops / row.expert_flops)
        print(f"| {row.name} | {shares[-1]:.2f} | {planning * 1e3:.0f} | {compared(row)}", flush=True)
    print(f"| geometric mean | {statistics.geometric_mean(shares):.2f} | | | | |")


if __name__ == "__main__":
    main()
