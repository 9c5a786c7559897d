"""Times whole programs on block-sparse tensors beside PyTorch. See docs/benchmark.md."""

import argparse
import random
import warnings
from collections.abc import Iterator
from functools import partial

import tensorc
import timing
import torch
from program import Array, Function
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

SIDE = 128
Row = tuple[str, Function, dict[str, Function]]


def random_places(count: int, share: float, seed: int) -> list[tuple[int, int]]:
    generator = random.Random(seed)
    return [(i, j) for i in range(count) for j in range(count) if i == j or generator.random() < share]


def in_blocks(places: list[tuple[int, int]], count: int, values: Array) -> tensorc.BlockSparse:
    return tensorc.BlockSparse.from_values([[SIDE] * count] * 2, places, values.reshape(-1))


def products(count: int, share: float) -> Iterator[Row]:
    patterns = [random_places(count, share, seed) for seed in (0, 1)]
    a, b = (in_blocks(places, count, torch.randn(len(places), SIDE, SIDE)) for places in patterns)
    dense_a, dense_b, v = a.to_dense(), b.to_dense(), torch.randn(count * SIDE, 1)
    bsr_a, bsr_b = (each.to_sparse_bsr(SIDE) for each in (dense_a, dense_b))
    peers = {"dense": lambda: dense_a @ (dense_b @ v), "BSR": lambda: bsr_a @ (bsr_b @ v)}
    yield "A @ B @ v", partial(tensorc.compile("A @ B @ v"), a, b, v), peers
    peers = {"dense": lambda: dense_a @ dense_a.mT}
    yield "A @ A.mT", partial(tensorc.compile("A @ A.mT"), a), peers


def attention(count: int, share: float, heads: int, dtype: torch.dtype) -> Iterator[Row]:
    places = [(i, j) for i, j in random_places(count, share, 0) if j <= i]
    whole = torch.ones(SIDE, SIDE, dtype=torch.bool)
    mask = in_blocks(places, count, torch.stack([whole.tril() if i == j else whole for i, j in places]))
    dense, length = mask.to_dense(), count * SIDE
    q, k, v = torch.randn(3, 1, heads, length, 64, dtype=dtype)
    peers: dict[str, Function] = {"SDPA": partial(torch.nn.functional.scaled_dot_product_attention, q, k, v, dense)}
    if dense.is_cuda:  # Inductor cannot lower this mask for a CPU.
        grid = dense[SIDE - 1 :: SIDE, ::SIDE].contiguous()
        blocks = create_block_mask(lambda _b, _h, i, j: (j <= i) & grid[i // SIDE, j // SIDE], 1, 1, length, length)
        peers["FlexAttention"] = partial(torch.compile(flex_attention), q, k, v, block_mask=blocks)
    formula = tensorc.compile("lambda Q, K, V, M: softmax(where(M, Q @ K.mT / 8, -inf), -1) @ V")
    yield "attention", partial(formula, q, k, v, mask), peers


def main() -> None:
    parser = argparse.ArgumentParser(prog="python tools/bench/block_programs.py", description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--share", type=float, default=0.1, help="of the blocks off the diagonal that are stored")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse")
    is_gpu = arguments.device == "cuda"

    def wait(_result: object) -> None:
        if is_gpu:
            torch.cuda.synchronize()

    count, heads, dtype = (128, 16, torch.bfloat16) if is_gpu else (32, 8, torch.float32)
    with torch.device(arguments.device):
        rows = [*products(count, arguments.share), *attention(count, arguments.share, heads, dtype)]
    print(f"| {count * SIDE} rows | tensorc, µs | peers, µs |\n|---|--:|---|")
    for name, ours, peers in rows:
        wanted = next(iter(peers.values()))()
        torch.testing.assert_close(ours(), wanted, rtol=0, atol=0.02 * wanted.abs().max().item())
        times = ", ".join(f"{timing.seconds_per_call(call, wait) * 1e6:,.0f} {peer}" for peer, call in peers.items())
        print(f"| {name} | {timing.seconds_per_call(ours, wait) * 1e6:,.0f} | {times} |", flush=True)


if __name__ == "__main__":
    main()
