"""Measures compressed sparse matrices beside SciPy and PyTorch, or cuSPARSE on a GPU. See docs/benchmark.md."""

import argparse
import fnmatch
import importlib
import itertools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import scipy.sparse
import tensorc
import timing
import torch
from program import Array, Function


def _stencil(entries: int, reach: int) -> Array:
    """Five points in a plane if `reach` is 2, and 27 in a cube if it is 3."""
    side = round((entries / (5 if reach == 2 else 27)) ** (1 / reach))
    line = scipy.sparse.diags_array([1.0] * 3, offsets=[-1, 0, 1], shape=(side, side), format="csr")
    if reach == 2:
        return scipy.sparse.kronsum(line, line, format="csr")
    return scipy.sparse.kron(scipy.sparse.kron(line, line, format="csr"), line, format="csr")


def _with_row_lengths(weights: Array, entries: int) -> Array:
    random, rows = np.random.default_rng(0), len(weights)
    starts = np.append(0, np.cumsum(random.poisson(weights * (entries / weights.sum()))))
    columns = random.integers(rows, size=starts[-1], dtype=np.int32)
    matrix = scipy.sparse.csr_array((np.ones(starts[-1]), columns, starts.astype(np.int32)), (rows, rows))
    matrix.sum_duplicates()
    return matrix


PATTERNS: dict[str, Callable[[int], Array]] = {
    "stencil5": partial(_stencil, reach=2),
    "stencil27": partial(_stencil, reach=3),
    "uniform": lambda entries: _with_row_lengths(np.ones(entries // 32), entries),
    "powerlaw": lambda entries: _with_row_lengths(
        np.random.default_rng(1).permutation(np.arange(1, entries // 16 + 1) ** -0.8), entries
    ),
}


@cache
def pattern(name: str, entries: int) -> Array:
    return PATTERNS[name](entries)


def _sampled_product(a: Array, x: Array, y: Array) -> Array:
    if isinstance(a, torch.Tensor):
        scores = torch.sparse.sampled_addmm(a, x, y.T, beta=0).values()
        return torch.sparse_csr_tensor(a.crow_indices(), a.col_indices(), a.values() * scores, a.shape) @ y
    scores = (x[a.tocoo(copy=False).row] * y[a.indices]).sum(1)
    return type(a)((a.data * scores, a.indices, a.indptr), a.shape) @ y


def _sum(a: Array, axis: int) -> Array:
    return (a.sum(axis, keepdim=True).to_dense() if isinstance(a, torch.Tensor) else a.sum(axis)).ravel()


@dataclass(frozen=True)
class Operation:
    program: str
    peers_form: Function
    operands: tuple[tuple[int, ...], ...]
    """The shape of each dense one, after its first axis."""


OPERATIONS = {
    "Ax": Operation("A @ x", lambda a, x: a @ x, ((),)),
    "residual": Operation("lambda A, x, b: b - A @ x", lambda a, x, b: b - a @ x, ((), ())),
    "ATx": Operation("A.T @ x", lambda a, x: (a.t() if isinstance(a, torch.Tensor) else a.T) @ x, ((),)),
    "rowsum": Operation("sum(A, 1)", partial(_sum, axis=1), ()),
    "columnsum": Operation("sum(A, 0)", partial(_sum, axis=0), ()),
    **{f"AX{width}": Operation("A @ X", lambda a, x: a @ x, ((width,),)) for width in (8, 64, 256)},
    **{
        f"ATX{width}": Operation(
            "A.T @ X", lambda a, x: (a.t() if isinstance(a, torch.Tensor) else a.T) @ x, ((width,),)
        )
        for width in (8, 64)
    },
    "sddmm64": Operation("(A * (X @ Y.T)) @ Y", _sampled_product, ((64,), (64,))),
}


def contestants(operation: Operation, matrix: Array, device: str) -> Iterator[tuple[str, Callable[[], Array]]]:
    """tensorc comes first. It takes SciPy's matrix on the CPU, and PyTorch's on a GPU."""
    generator = torch.Generator(device).manual_seed(0)
    parts = [torch.from_numpy(each).to(device) for each in (matrix.indptr, matrix.indices, matrix.data)]
    shapes = ((matrix.shape[0], *shape) for shape in operation.operands)
    dense = [torch.randn(shape, generator=generator, dtype=parts[2].dtype, device=device) for shape in shapes]
    tensors = torch.sparse_csr_tensor(*parts, matrix.shape), *dense
    if device == "cpu":
        arrays = matrix, *(each.numpy() for each in dense)
    else:
        cupy, sparse = importlib.import_module("cupy"), importlib.import_module("cupyx.scipy.sparse")
        arrays = sparse.csr_matrix(matrix), *map(cupy.from_dlpack, dense)
    yield "tensorc", partial(tensorc.compile(operation.program), *(arrays if device == "cpu" else tensors))
    yield "scipy" if device == "cpu" else "cupy", partial(operation.peers_form, *arrays)
    yield "torch", partial(operation.peers_form, *tensors)


def compared(operation: Operation, matrix: Array, device: str) -> str:
    wait: Function = (lambda _: torch.cuda.synchronize()) if device == "cuda" else (lambda _: None)
    times, cells, own = [], [], None
    for name, call in contestants(operation, matrix, device):
        try:
            result = torch.from_dlpack(call())
        except (RuntimeError, MemoryError, TypeError, ValueError):
            if name == "tensorc":
                raise
            cells.append("fails")
            continue
        own = result if own is None else own
        is_right = bool((result - own).abs().max() <= 1e-3 * result.abs().max())
        if device == "cpu":
            timing.settle()
        times.append(timing.seconds_per_call(call, wait))
        cells.append(f"{times[-1] * 1e6:.1f}" + ("" if is_right else " differs"))
    return f"{' | '.join(cells)} | {min(times[1:], default=np.nan) / times[0]:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python tools/bench/compressed.py", description=__doc__)
    parser.add_argument("rows", nargs="*", default=["*"], help="such as Ax/uniform, with wildcards")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--entries", type=float, nargs="+", default=[1e4, 4e6], metavar="N")
    parser.add_argument("--dtype", choices=("float32", "float64"), nargs="+", default=["float64"])
    parser.add_argument("--run", type=float, default=timing.SHORTEST_RUN, metavar="S", help="of calls back to back")
    arguments = parser.parse_args()
    timing.SHORTEST_RUN = arguments.run
    rows = [
        row
        for row in itertools.product(OPERATIONS, PATTERNS)
        if any(fnmatch.fnmatchcase("/".join(row), wanted) for wanted in arguments.rows)
    ]
    if not rows:
        parser.error(f"no row is called {arguments.rows[0]}")
    warnings.filterwarnings("ignore", "Sparse")
    peer = "SciPy" if arguments.device == "cpu" else "CuPy"
    print(f"| row | entries | type | tensorc, µs | {peer}, µs | PyTorch, µs | ratio |\n|---|--:|---|--:|--:|--:|--:|")
    for entries, dtype, (operation, name) in itertools.product(arguments.entries, arguments.dtype, rows):
        matrix = pattern(name, int(entries))
        values = np.random.default_rng(0).random(matrix.nnz, dtype)
        matrix = scipy.sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
        line = compared(OPERATIONS[operation], matrix, arguments.device)
        print(f"| {operation}/{name} | {matrix.nnz} | {dtype} | {line}", flush=True)


if __name__ == "__main__":
    main()
