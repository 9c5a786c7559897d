"""Writes valid inputs for each target of the fuzzer to start from, into the folder that is given."""

import csv
import re
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
PROGRAMS = [
    "C[i, j] = where(j <= i, sum[k](A[i, k] * B[k, j]), 0)",
    "y[i < 3] = max[k < 3](w[k] * x[i + k]) # comment",
    'einsum("ij,...jk->...ik", Z.mH, T), take(A, p, 0)',
    "concat((pad(v, 1)[::-2], reshape(A, (-1,))), axis=0) ** 2 // 3",
    "astype(unpack_tril(pack_tril(A, -1), -1) > eye(5, k=1), i8) & ~1",
    "lambda A, v, unused:\n m, n = A.shape; (A @ v)[: n - 1] * (1 << m ^ 2)",
]
LITERALS = ["[[1, 2], [3, 4]]", "-2.5e3", "[1+2j, nan, -inf]", "[True, False]", "[[], []]", "18446744073709551615"]
TABLES = [
    '"a" "b"\n"1" "2" NA\n',
    "  a b\n0 1 2\n1 3 4\n",
    "1,2\n3,4.5\n",
    '\ufeffa;b\r\n1.234,5;"2"\r\n;\r\n',
    ",a,b\nx,1,NA\n",
    "# a b\n(1+2j)\t3 # c\n",
    "sep=|\n1|",
]
MARKETS = [
    "%%MatrixMarket matrix coordinate complex hermitian\n% a\n2 2 2\n1 1 1 0\n2 1 .5 -1\n",
    "%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 3\n",
    "%%MatrixMarket matrix array integer skew-symmetric\n3 3\n1\n2\n3\n",
    "%%MatrixMarket vector array real general\n2\n1\n2e3\n",
]
SPARSE = {
    "csr": {"data": [1.0, 2], "indices": [1, 0], "indptr": [0, 1, 2]},
    "bsr": {"data": [[[1j, 2]]], "indices": [0], "indptr": [0, 0, 1]},
    "coo": {"data": [True], "row": [1], "col": [0]},
    "dia": {"data": [[1, 2], [3, 4]], "offsets": [0, -1]},
}


def main(corpus):
    def folder(target):
        (corpus / target).mkdir(parents=True, exist_ok=True)
        return corpus / target

    with (ROOT / "tools/bench/suite.tsv").open() as suite:
        programs = PROGRAMS + [row["program"] for row in csv.DictReader(suite, delimiter="\t")]
    cache = ["0123456789abcdefvalue"]
    seeds = {"program": programs, "literal": LITERALS, "csv": TABLES, "mtx": MARKETS, "cache": cache}
    for target, texts in seeds.items():
        for n, text in enumerate(texts):
            (folder(target) / f"seed{n}").write_text(text)

    matrix = np.arange(6).reshape(2, 3)
    for n, array in enumerate([matrix, matrix.T.astype(">f4"), np.complex64(1), np.zeros((0, 2), bool)]):
        np.save(folder("npy") / f"seed{n}", array)
    for save in (np.savez, np.savez_compressed):
        save(folder("npz") / save.__name__, a=matrix, b=matrix.T)
        blocks = {"sections_0": [1, 2], "sections_1": [3], "coordinates": [[1, 0]], "values": np.ones(6)}
        save(folder("blocks") / save.__name__, **blocks)
    for name, arrays in SPARSE.items():
        np.savez(folder("sparse") / name, format=name.encode(), shape=[2, 2], **arrays)
    header = b'{"a":{"dtype":"BF16","shape":[2,1],"data_offsets":[0,4]},"__metadata__":{}}'
    (folder("safetensors") / "seed").write_bytes(len(header).to_bytes(8, "little") + header + bytes(4))

    words = set(re.findall(r"`([a-z_0-9]+)", (ROOT / "docs/language.md").read_text()))
    (corpus / "words").write_text("".join(f'"{word}"\n' for word in sorted(words)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
