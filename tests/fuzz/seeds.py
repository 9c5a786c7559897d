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
]
LITERALS = ["[[1, 2], [3, 4]]", "-2.5e3", "[1+2j, nan, -inf]", "[True, False]", "[[], []]", "18446744073709551615"]


def main(corpus):
    def folder(target):
        (corpus / target).mkdir(parents=True, exist_ok=True)
        return corpus / target

    with (ROOT / "tools/bench/suite.tsv").open() as suite:
        programs = PROGRAMS + [row["program"] for row in csv.DictReader(suite, delimiter="\t")]
    for target, texts in [("program", programs), ("literal", LITERALS), ("cache", ["0123456789abcdefvalue"])]:
        for n, text in enumerate(texts):
            (folder(target) / f"seed{n}").write_text(text)

    matrix = np.arange(6).reshape(2, 3)
    for n, array in enumerate([matrix, matrix.T.astype(">f4"), np.complex64(1), np.zeros((0, 2), bool)]):
        np.save(folder("npy") / f"seed{n}", array)
    for save in (np.savez, np.savez_compressed):
        save(folder("npz") / save.__name__, a=matrix, b=matrix.T)
        blocks = {"sections_0": [1, 2], "sections_1": [3], "coordinates": [[1, 0]], "values": np.ones(6)}
        save(folder("blocks") / save.__name__, **blocks)

    words = set(re.findall(r"`([a-z_0-9]+)", (ROOT / "docs/language.md").read_text()))
    (corpus / "words").write_text("".join(f'"{word}"\n' for word in sorted(words)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
