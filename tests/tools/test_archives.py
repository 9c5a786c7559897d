"""Files of several arrays: .safetensors, archives that give all inputs, and the names of results."""

import json
from pathlib import Path

import numpy as np
import pytest
from cli import NUMPY_TYPES, assert_refused, assert_same, call, output, records, sample, saved, through

ENTRY = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}


def write_safetensors(header, data):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    Path("a.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)


def read_safetensors(path):
    content = Path(path).read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    arrays, end = {}, 0
    for key, entry in sorted(json.loads(content[8:start]).items(), key=lambda item: item[1]["data_offsets"]):
        begin, dtype = end, np.dtype(NUMPY_TYPES[entry["dtype"].lower()])
        assert (entry["data_offsets"][0], (start + begin) % dtype.itemsize) == (begin, 0)
        end = entry["data_offsets"][1]
        arrays[key] = np.frombuffer(content[start + begin : start + end], dtype).reshape(entry["shape"])
    assert start + end == len(content)
    return arrays


def test_safetensors_of_every_type_are_written_and_read():
    arrays = {f"x{dtype}": sample(dtype, (3, 1)) for dtype in NUMPY_TYPES if dtype != "c128"}
    arrays |= {"scalar": np.array(2.5), "empty": np.zeros((0, 2), np.int8)}
    output("run", ", ".join(arrays), *saved(**arrays), "-o", "a.safetensors")
    written = read_safetensors("a.safetensors")
    for key, array in arrays.items():
        assert_same(written[key], array)
        assert_same(through(f"a.safetensors:{key}"), array)
    assert_refused(call("run", "A", "A=c128:[1]", "-o", "b.safetensors"), "c128")


def test_safetensors_of_another_writer():
    entry = {"dtype": "BF16", "shape": [2], "data_offsets": [1, 5]}
    write_safetensors({"__metadata__": {"format": "pt"}, "h.0:größe": entry}, b"\xff\xc0\x3f\x80\xc3")
    assert records("A", "A=a.safetensors") == [{"dtype": "bf16", "shape": [2], "data": [1.5, -256]}]
    assert_same(through("f32:a.safetensors:h.0:größe"), np.array([1.5, -256], np.float32))


def test_a_large_tensor_is_read_on_several_cores(monkeypatch):
    monkeypatch.setenv("TENSORC_NUM_THREADS", "3")
    array = np.arange(2_000_003, dtype=np.int32)
    output("run", "A", *saved(A=array), "-o", "a.safetensors")
    assert_same(through("a.safetensors"), array)


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (b"{", "not a JSON object"),
        (b"[" * 100_000 + b"]" * 100_000, "not a JSON object"),
        ({"w": 1}, "no 'dtype'"),
        ({"w": {**ENTRY, "dtype": "F8_E4M3"}}, "F8_E4M3"),
        ({"w": {**ENTRY, "shape": [-2]}}, "'shape' must"),
        ({"w": {**ENTRY, "shape": [3]}}, "12 bytes"),
        ({"w": {**ENTRY, "data_offsets": [4, 12]}}, "cut short"),
        ({f"layer{n}": ENTRY for n in range(99)} | {"wide": ENTRY}, "it holds wide, layer0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faulty_safetensors(header, cause):
    write_safetensors(header, bytes(8))
    assert_refused(call("run", "A", "A=a.safetensors:w"), "a.safetensors", cause)


def test_a_pointer_of_git_lfs_is_named():
    Path("a.safetensors").write_text("version 1\noid sha256:0\nsize 12\n")
    assert_refused(call("run", "A", "A=a.safetensors"), "Git LFS")


@pytest.mark.parametrize("name", ["data.npz", "lr=0.1.npz", "data.safetensors"])
def test_an_archive_alone_binds_its_keys(name):
    output("run", "A, v, spare", "A=[[1, 2], [3, 4]]", "v=[1, 1]", "spare=[0]", "-o", name)
    assert output("run", "A @ v", name) == "[3. 7.]\n"
    assert output("run", "A @ v * s", name, "v=[1, 0]", "s=2") == "[2. 6.]\n"
    assert output("run", "A @ v", f"i8:{name}") == "[3 7]\n"
    assert_refused(call("run", "A @ x", name), "missing input 'x'", "spare")


def test_several_archives():
    np.savez("a.npz", x=[1], y=[2], labels=np.array([{}]))
    np.savez("b.npz", y=[3], z=[4])
    assert output("run", "x + z", "a.npz", "b.npz") == "[5]\n"
    assert_refused(call("run", "x + y", "a.npz", "b.npz"), "a.npz:y", "b.npz:y")
    assert_refused(call("run", "x", "c.npz"), "c.npz", "No such file")
    assert_refused(call("run", "x", saved(a=np.ones(1))[0].removeprefix("a=")), "x=a.npy")


@pytest.mark.parametrize(
    ("program", "keys"),
    [
        ("A + 1", ["arr_0"]),
        ("C[i, j] = A[j, i]", ["C"]),
        ("w, V = eigh(A)", ["w", "V"]),
        ("B = A + 1, C = B * 2", ["B", "C"]),
        ("B = A; (B, -B, A)", ["B", "arr_1", "A"]),
        ("t = eigh(A); t, A", ["arr_0", "arr_1", "A"]),
        ("arr_1 = -A; A, A, arr_1", ["A", "arr_1_", "arr_1"]),
    ],
)
def test_results_keep_their_names(program, keys):
    words = [program, "A=[[2, 1], [1, 3]]"]
    output("run", *words, "-o", "a.npz")
    output("run", *words, "-o", "a.safetensors")
    with np.load("a.npz") as archive:
        assert archive.files == keys
        for arrays in (archive, read_safetensors("a.safetensors")):
            assert [arrays[key].ravel().tolist() for key in keys] == [record["data"] for record in records(*words)]


def test_a_result_in_blocks_is_bound_by_its_name():
    output("run", "B = to_blocks(A), s = sum(A)", "A=[[1, 2], [3, 4]]", "-o", "a.npz")
    assert output("run", "trace(B) + s", "a.npz") == "15.0\n"
