"""Results are printed as NumPy prints them, and JSON reads back exactly."""

import numpy as np
import pytest
from cli import NUMPY_TYPES, output, records, sample, saved

INEXACT = ["f16", "f32", "f64", "c64", "c128"]


def assert_printed_as_numpy(arrays):
    named = {f"x{i}": array for i, array in enumerate(arrays)}
    assert output("run", ", ".join(named), *saved(**named)) == "\n\n".join(map(str, arrays)) + "\n"


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_types(dtype):
    assert_printed_as_numpy([sample(dtype, shape) for shape in [(), (1,), (0, 3), (60,), (2, 3, 4)]])


@pytest.mark.parametrize("shape", [(1000,), (1001,), (40, 40), (6, 200), (200, 7), (11, 10, 12), (2, 1, 30, 1, 30)])
def test_wrapping_and_summaries(shape):
    assert_printed_as_numpy([np.random.default_rng(0).normal(size=shape), sample("i32", shape), sample("c64", shape)])


@pytest.mark.parametrize("dtype", INEXACT)
def test_digits(dtype):
    generator = np.random.default_rng(1)
    arrays = []
    # NumPy's versions disagree on where the narrow types turn to exponents.
    for scale in [1e-6, 1e-2, 1, 100] + ([1e7, 1e12, 1e99, 1e-300] if dtype in ("f64", "c128") else []):
        values = generator.normal(0, scale, (2, 3))
        if dtype.startswith("c"):
            values = values + 1j * generator.normal(0, 1, (2, 3))
        arrays += [values.astype(NUMPY_TYPES[dtype]), np.array(values[0, 0], NUMPY_TYPES[dtype])]
    assert_printed_as_numpy(arrays)


@pytest.mark.parametrize("dtype", INEXACT)
def test_special_values(dtype):
    nan, inf = np.nan, np.inf
    rows = [[nan], [1, nan], [-inf, 1], [inf, 0.25], [0, -0.0], [1e-5, 1, -nan], [1, 1000 / 3], [0.1, 512], nan, -0.0]
    if dtype.startswith("c"):
        rows += [[complex(1, nan), complex(inf, -2.5)], 2j, complex(1, -inf)]
    assert_printed_as_numpy([np.array(row, NUMPY_TYPES[dtype]) for row in rows])


def test_bf16_has_its_own_digits():
    assert output("run", "A", "A=bf16:[0.1, 3.14159]") == "[0.1  3.14]\n"


@pytest.mark.parametrize("dtype", ["f16", "f32", "f64"])
def test_json_floats_read_back_exactly(dtype):
    array = np.frombuffer(np.random.default_rng(2).bytes(4000), NUMPY_TYPES[dtype])
    (record,) = records("A", *saved(A=array))
    np.testing.assert_array_equal([float(value) for value in record["data"]], array.tolist())


def test_json_spellings():
    assert records("A, B, C, D", "A=[[nan], [-inf]]", "B=c64:1-infj", "C=bool:[1, 0]", "D=i8[2,0]") == [
        {"dtype": "f32", "shape": [2, 1], "data": ["nan", "-inf"]},
        {"dtype": "c64", "shape": [], "data": [[1, "-inf"]]},
        {"dtype": "bool", "shape": [2], "data": [True, False]},
        {"dtype": "i8", "shape": [2, 0], "data": []},
    ]
