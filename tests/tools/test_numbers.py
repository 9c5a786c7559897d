"""An input that is a bare number is a literal of the program."""

import re
from pathlib import Path

import pytest
from cli import assert_refused, call, output, records


@pytest.mark.parametrize("data", ["f64:[3]", "f32:[3]", "f16:[3]", "i64:[3]", "u8:[3]", "c128:[3]"])
@pytest.mark.parametrize("number", ["0.1", "6.6e-54", "1e40", "7", "0x10", "2.0", "True", "1e-60+2j", "(2j)", "-inf"])
def test_it_promotes_like_a_literal(data, number):
    assert records("A * h", f"A={data}", f"h={number}") == records(f"A * ({number})", f"A={data}")


@pytest.mark.parametrize(
    ("program", "words", "wanted"),
    [
        ("A * h", ["A=f64:[1]", "h=6.6e-54"], [6.6e-54]),
        ("A * (h * 1e60)", ["A=[1]", "h=2e-60"], [2]),
        ("A + n", ["A=i64:[0]", "n=-9007199254740993"], [-(2**53) - 1]),
        ("A + n", ["A=u64:[0]", "n=18446744073709551615"], [2**64 - 1]),
        ("A * n", ["A=f64:[1]", "n=100000000000000000000"], [1e20]),
        ("n * n", ["n=4097"], [4097**2]),
        ("n + 2", ["n=9007199254740993"], [2**53 + 3]),
        ("x ** n", ["x=2", "n=-1"], [0.5]),
    ],
)
def test_it_keeps_its_digits(program, words, wanted):
    assert records(program, *words)[0]["data"] == wanted


@pytest.mark.parametrize(
    ("program", "words", "wanted"),
    [
        ("tril(A, k)", ["A=[[1, 2], [3, 4]]", "k=-1"], [0, 0, 3, 0]),
        ("sum(A, axis, keepdims=keep)", ["A=[[1, 2], [3, 4]]", "axis=1", "keep=True"], [3, 7]),
        ("A[n - 1:]", ["A=[1, 2, 3]", "n=2"], [2, 3]),
        ("y[i < n] = i * h", ["n=3", "h=0.5"], [0, 0.5, 1]),
        ("eye(n)", ["n=2"], [1, 0, 0, 1]),
    ],
)
def test_it_may_stand_where_a_literal_must(program, words, wanted):
    assert records(program, *words, "--check")[0]["data"] == wanted


@pytest.mark.parametrize("command", ["dump", "explain", "bench"])
def test_in_every_command(command):
    assert output(command, "tril(A, k)", "A=f32[4,4]", "k=1")


def test_an_integer_must_fit():
    assert_refused(call("run", "A + n", "A=u8:[1]", "n=300"), "300", "u8")


def test_numbers_alone_are_floats_and_a_type_makes_a_tensor():
    assert records("A * 2", "A=1") == [{"dtype": "f32", "shape": [], "data": [2.0]}]
    assert records("A * 2", "A=0.1") == [{"dtype": "f64", "shape": [], "data": [0.2]}]
    assert records("A * h", "A=f16:[1]", "h=f32:2")[0]["dtype"] == "f32"


@pytest.mark.parametrize(
    ("data", "number", "parameters"),
    [("f32", "0.1", 4), ("f64", "2.5", 4), ("f64", "0.1", 3), ("f32", "1e-54", 3), ("i32", "2", 3)],
)
def test_exported_code_takes_it_as_a_parameter_where_f32_loses_nothing(data, number, parameters):
    output("export", "tril(A, k) * s", f"A={data}[4,4]", "k=1", f"s={number}", "--name", "scaled", "-o", ".")
    declaration = re.search(r"int scaled\((.*?)\)", Path("scaled.h").read_text(), re.DOTALL)
    assert len(declaration[1].split(",")) == parameters


@pytest.mark.parametrize("number", ["6.6e-54", "-1e50"])
def test_a_list_with_no_type_keeps_the_range_of_its_numbers(number):
    assert_refused(call("run", "A", f"A=[0, inf, {number}]"), number, "f64:")
    assert records("A", f"A=f64:[{number}]")[0]["data"] == [float(number)]
