"""Files that NumPy saved are read, and NumPy reads those that are written."""

import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from cli import NUMPY_TYPES, assert_refused, assert_same, call, output, records, results, sample, saved, through


def npy_bytes(header, data=b""):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_every_type_in_either_order_and_byte_order(dtype):
    array = sample(dtype, (2, 3, 5))
    swapped = array.astype(array.dtype.newbyteorder(">"))
    for got in results("A, B, C", *saved(A=array, B=np.asfortranarray(array), C=swapped)):
        assert_same(got, array)


@pytest.mark.parametrize("shape", [(), (1,), (0,), (3, 0, 2), (1,) * 32, (300, 301)])
def test_shapes(shape):
    array = sample("f32", shape)
    assert_same(results("A", *saved(A=array))[0], array)
    assert_same(through("A.npy"), array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_versions(version):
    array = sample("i16", (4, 3))
    with Path("a.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)
    assert_same(through("a.npy"), array)


def test_header_of_another_writer():
    Path("a.npy").write_bytes(npy_bytes('{"shape":(2L,),"fortran_order":False,"descr":"|b1"}', b"\x00\x07"))
    assert through("a.npy").tobytes() == b"\x00\x01"


def test_bf16_is_a_void():
    bits = (np.array([1.5, -256, np.inf], np.float32).view(np.uint32) >> 16).astype(np.uint16)
    np.save("a.npy", bits.view("V2"))
    assert records("A", "A=bf16:a.npy") == [{"dtype": "bf16", "shape": [3], "data": [1.5, -256, "inf"]}]
    assert_same(through("bf16:a.npy").view(np.uint16), bits)
    assert_refused(call("run", "A", "A=a.npy"), "a.npy", "bf16:")


@pytest.mark.parametrize("shape", [(3, 4), (200, 100)])
@pytest.mark.parametrize("dtype", ["f16", "i32", "c128"])
def test_prefix_converts(dtype, shape):
    array = np.random.default_rng(0).normal(0, 100, shape).T
    np.save("a.npy", array)
    assert_same(through(f"{dtype}:a.npy"), array.astype(NUMPY_TYPES[dtype]))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archives(save):
    x, y = sample("f64", (50, 70)), sample("u8", (4, 2)).T
    save("a.npz", x=x, **{"odd: key": y})
    save("one.npz", x)
    assert_same(through("a.npz:x"), x)
    assert_same(through("i64:a.npz:odd: key"), y.astype(np.int64))
    assert_same(through("one.npz"), x)
    assert_refused(call("run", "A", "A=a.npz"), "a.npz", "x, odd: key")
    assert_refused(call("run", "A", "A=a.npz:z"), "a.npz", "'z'", "x, odd: key")


@pytest.mark.parametrize("name", ["a b.npy", "12:30.npy", "f64:a.npy", "x=1.npy", "[1].npy", "a.npz:b.npy", "plain"])
def test_odd_paths(name):
    array = sample("f32", (3,))
    with Path(name).open("wb") as file:
        np.save(file, array)
    assert_same(through(name), array)


def write_npy(descr, data, count):
    header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': ({count},)}}\n".encode()
    Path("a.npy").write_bytes(b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + data)


def test_every_spelling_of_a_type():
    names = [name for name in np.sctypeDict if isinstance(name, str)]
    codes = [order + code for code in "?bBhHiIlLqQpPefdFD" for order in ("", "<", ">", "=")]
    for descr in [*names, *codes, "f4", "|i1", "<f04"]:
        dtype = np.dtype(descr)
        if dtype.kind not in "biufc" or dtype.char in "gG":
            continue
        array = np.array([0, 1, 100]).astype(dtype)
        write_npy(repr(descr), array.tobytes(), 3)
        assert_same(through("a.npy"), array.astype(dtype.newbyteorder("=")))


@pytest.mark.parametrize("descr", ["'<f16'", "'g'", "'longdouble'", "'<c32'", "u'G'"])
def test_long_doubles_are_named(descr):
    write_npy(descr, bytes(32), 1)
    assert_refused(call("run", "A", "A=a.npy"), "long double")


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_the_last_of_two_members_with_one_name_counts():
    np.savez("a.npz", x=np.zeros(2))
    with zipfile.ZipFile("a.npz", "a") as archive, archive.open("x.npy", "w") as member:
        np.save(member, np.ones(3))
    for name in ["a.npz", "a.npz:x", "a.npz:x.npy"]:
        assert_same(through(name), np.ones(3))


def test_endings_in_capitals():
    np.savez("a.npz", x=np.ones(2), y=np.zeros(2))
    Path("a.npz").rename("A.NPZ")
    Path("P.TC").write_text("A * 2")
    assert output("run", "P.TC", "A=A.NPZ:x") == "[2. 2.]\n"


def test_zip64(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    array = sample("f32", (5, 7))
    np.savez_compressed("a.npz", x=array.T, y=array)
    assert b"PK\x06\x06" in Path("a.npz").read_bytes()
    assert_same(through("a.npz:y"), array)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_programs_as_editors_save_them(newline):
    text = "\ufeff# Größe\n\n\tB = (A +\n\t\t1) * \\\n 2 \t\n\nB;\n\n".replace("\n", newline)
    Path("a.tc").write_bytes(text.encode())
    assert output("run", "a.tc", "A=1") == "4.0\n"
    Path("a.tc").write_bytes(text.encode("utf-16-le"))
    assert_refused(call("run", "a.tc", "A=1"), "UTF-16", "save it as UTF-8")


@pytest.mark.parametrize("target", ["cpu", "sm_90", "opencl", "wgsl"])
def test_names_and_paths_never_reach_kernels(target):
    names = ["__global__", "threadIdx", "kernel", "float4", "fn", "var", "define", "int"]
    path = "*/ \"'\\{}%s\n#error.npy"
    Path("*").mkdir()
    np.save(path, sample("f32", (4, 4)))

    def source(inputs, value):
        program = f"{inputs[0]}_ = exp({' + '.join(inputs)})  # {value!r}\n{inputs[0]}_"
        text = output("dump", program, *(f"{name}={value}" for name in inputs), "--target", target)
        return [line for line in text.splitlines() if ", blocks " not in line]  # A comment names each step.

    assert source(names, path) == source(list("abcdefgh"), "f32[4,4]")


def test_input_from_a_pipe():
    array = sample("i8", (2,))
    saved(A=array)
    with subprocess.Popen(["cat", "A.npy"], stdout=subprocess.PIPE) as cat:
        assert output("run", "A", "A=/dev/stdin", stdin=cat.stdout) == f"{array}\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a .npy"),
        (b"1,2,3\n4,5,6\n", "not a .npy"),
        (b"\x93NUMPY\x09\x00\x00\x00", "version 9"),
        (b"\x93NUMPY\x01\x00\x50\x00{'descr'", "ends within"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "4294967295"),
        (npy_bytes("{'descr': '<f4'}"), "shape"),
        (npy_bytes("{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}"), "-1"),
        (npy_bytes("{'descr': '<f4', 'fortran_order': False, 'shape': (3,)}", b"12345678"), "cut short"),
        (npy_bytes("{'descr': '<f4', 'fortran_order': True, 'shape': (1000000, 1000000)}"), "cut short"),
        (npy_bytes(f"{{'descr': '<f4', 'fortran_order': True, 'shape': ({2**62}, {2**62})}}"), str(2**62)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_files(content, cause):
    Path("bad.npy").write_bytes(content)
    assert_refused(call("run", "weights", "weights=bad.npy"), "weights", "bad.npy", cause)
    with zipfile.ZipFile("bad.npz", "w") as archive:
        archive.writestr("w.npy", content)
    assert_refused(call("run", "weights", "weights=bad.npz:w"), "weights", "bad.npz", cause)


@pytest.mark.parametrize(
    ("array", "cause"),
    [(np.array([{}]), "pickled"), (np.array(["abc"]), "U3"), (np.zeros(2, "i4,f4"), "records")],
)
def test_arrays_of_other_things(array, cause):
    assert_refused(call("run", "A", *saved(A=array)), "A.npy", cause)


def test_damaged_archives():
    np.savez("a.npz", x=np.zeros(1000))
    content = bytearray(Path("a.npz").read_bytes())
    Path("short.npz").write_bytes(content[:4000])
    content[4000] ^= 1
    Path("flipped.npz").write_bytes(content)
    assert_refused(call("run", "A", "A=short.npz:x"), "short.npz")
    assert_refused(call("run", "A", "A=flipped.npz:x"), "flipped.npz", "CRC")
