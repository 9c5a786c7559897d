"""Tables as people and programs save them give the clean result, or a message that names the cause."""

from pathlib import Path

import numpy as np
import pytest
from cli import NUMPY_TYPES, assert_refused, assert_same, call, output, records, sample, saved, through

CLEAN = np.array([[1.5, -2, 3], [1234.25, 5, 6e-3]])


def table(content, *words, name="a.csv", spelling="{}"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return through(spelling.format(name), *words)


FORMS = {
    "plain": "1.5,-2,3\n1234.25,5,6e-3",
    "blanks around": " 1.5 , -2 ,\t3 \n1234.25, +5, .006\n",
    "windows": "\ufeff1.5,-2,3\r\n1234.25,5,0.006\r\n\x1a",
    "old mac": "a,b,c\r1.5,-2,3\r1234.25,5,0.006\r",
    "empty rows": "\n,,\n1.5,-2,3\n\n \n,,\n1234.25,5,0.006\n,,\n\n",
    "empty columns": ",a,b,c,,\n,1.5,-2,3,,\n,1234.25,5,0.006,,\n",
    "quotes": '"a, m","b ""x""","c\nd"\n"1.5","-2","3"\n"1,234.25","5","0.006"\n',
    "semicolons": "a;b;c\n1,5;-2;3\n1.234,25;5;0,006\n",
    "semicolons with points": "1.5;-2;3\n1'234.25;5;0.006\n",
    "decimal commas in quotes": '"1,5",-2,3\n"1234,25",5,"6,0E-03"\n',
    "tabs": "first one\tb\tc\n1,5\t-2\t3\n1 234,25\t5\t0,006\n",
    "bars": "1.5|-2|3\n1234.25|5|0.006\n",
    "aligned": "    a   b  c\n    1.5  -2\t3  # one\n 1234.25   5  6.0D-03\n",
    "aligned with decimal commas": "1,5 -2 3\n1234,25 5 0,006\n",
    "named delimiter": "sep=;\n1,5;-2;3\n1234,25;5;0,006\n",
    "titles": "Results of 2024,,\nRun,7,\n\nx1,x2,x3\nm,s,kg\n1.5,-2,3\n1234.25,5,0.006\n",
    "comments": '# a,"b\n1.5,-2,3\n#no\n1234.25,5,0.006\n# end\n',
    "typography": "1,5;\u22122;3\n1\u202f234,25;5;0,006\n",
    "index": ",a,b,c\n0,1.5,-2,3.0\n1,1234.25,5,0.006\n",
    "index and numbered columns": ",0,1,2\n0,1.5,-2,3.0\n1,1234.25,5,0.006\n",
    "labels": '"","V1","V2","V3"\n"x, y",1.5,-2,3\n"z",1234.25,5,0.006\n',
    "labels of write.table": '"V1" "V2" "V3"\n"1" 1.5 -2 3\n"2" 1234.25 5 0.006\n',
    "labels without quotes": "V1 V2 V3\nann 1.5 -2 3\nbob 1234.25 5 0.006\n",
    "index among blanks": "         a  b      c\n0     1.50 -2  3.000\n1  1234.25  5  0.006\n",
    "latin-1": "Größe;°C;µm\n1,5;-2;3\n1234,25;5;0,006\n".encode("cp1252"),
    **{code: "\ufeffä\tb\tc\r\n1.5\t-2\t3\r\n1234.25\t5\t0.006\r\n".encode(code) for code in ("utf-16le", "utf-16be")},
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_table(form):
    assert_same(table(FORMS[form]), CLEAN)


@pytest.mark.parametrize("delimiter", [" ", ",", "\t", "; "])
def test_what_numpy_saves(delimiter):
    array = np.array([[0.1, np.nan, -np.inf], [5e-324, -1e308, 1 / 3]])
    for saved_array in (array, array[1:] * [[1j], [0.5 - 1j]]):
        np.savetxt("a.txt", saved_array, delimiter=delimiter, header=delimiter.join("xyz"), footer="end")
        assert_same(through("a.txt"), saved_array)
        assert_same(through("a.txt:z,x"), saved_array[:, [2, 0]])


@pytest.mark.parametrize(
    ("content", "words", "wanted"),
    [
        ("7\n", [], 7),
        ("x\n1\n\n2\n", [], [1, 2]),
        ("1,2,3\n", [], [1, 2, 3]),
        ("1,5\n2,25\n", [], [[1, 5], [2, 25]]),
        ("1,5\n2,25\n", ["--decimal", ","], [1.5, 2.25]),
        ("title\n1,5\n2,25\n", ["--decimal", "."], [[1, 5], [2, 25]]),
        ("1.234;5\n", ["--decimal", ","], [1234, 5]),
        ("1.234;5\n2;0.5\n", [], [[1.234, 5], [2, 0.5]]),
        ("0,1\n2.5,3.5\n", ["--header"], [2.5, 3.5]),
        ("0,1\n2.5,3.5\n", ["--no-header"], [[0, 1], [2.5, 3.5]]),
        (",2020,2021\na,1,2\n", ["--header"], [1, 2]),
        ("a,b\n1,2\n", ["--header"], [1, 2]),
        ("1,,3\n4,5,\n", ["--missing", "-1"], [[1, -1, 3], [4, 5, -1]]),
        ('x\n1\n""\n3\n', ["--missing", "nan"], [1, np.nan, 3]),
        ("a,b\n,\n1,2\n\n,\n", ["--missing", "0"], [[0, 0], [1, 2], [0, 0]]),
        (",\n1,2\n", ["--missing", "0"], [[0, 0], [1, 2]]),
        ("1,5\t\n\t2,0\n3,0\t4,0\n", ["--missing", "0"], [[1.5, 0], [0, 2], [3, 4]]),
        ('Title\n""\nx\n1\n2\n', [], [1, 2]),
        ("a b\n1 5 6\n2 7 8\n", ["--header"], [[5, 6], [7, 8]]),
        ("Title\n2020,2021\n1,2\n", ["--header"], [1, 2]),
        ("#N/A,TRUE\nNA,false\n", [], [[np.nan, 1], [np.nan, 0]]),
    ],
)
def test_shapes_and_options(content, words, wanted):
    assert_same(table(content, *words), np.array(wanted, float))


@pytest.mark.parametrize(
    ("content", "row", "option"),
    [
        ("0,1\n2,3\n", "'0,1'", "--no-header"),
        ("x\nabout 1.5\n2\n4\n", "'about 1.5'", "--header"),
        ("a b\n1 1 0\n2 1 1\n", "'a b'", "--header"),
    ],
)
def test_a_row_that_may_be_a_header_gets_a_note(content, row, option):
    Path("a.csv").write_text(content)
    done = call("run", "sum(A)", "A=a.csv")
    assert (done.stdout, row in done.stderr, "--header" in done.stderr) == ("6.0\n", True, True)
    assert call("run", "sum(A)", "A=a.csv", option).stderr == ""


def test_a_column_that_may_have_decimal_commas_gets_a_note():
    Path("a.csv").write_text("0,181\n6,5\n")
    assert "'--decimal ,'" in call("run", "A", "A=a.csv").stderr
    assert call("run", "A", "A=a.csv", "--decimal", ".").stderr == ""


def test_tabs_are_expected_in_tsv():
    assert_same(table("1,5\n2,25\n", name="a.tsv"), np.array([1.5, 2.25]))


def test_columns_by_name():
    content = 'Flowers\nkind,petal length,2020,note\nrose,1.5,3,"a,\nb"\niris,2.5,4,\n'
    assert_same(table(content, spelling="{}:2020,petal length"), np.array([[3, 1.5], [4, 2.5]]))
    assert_same(through("u8:a.csv:2020"), np.array([3, 4], np.uint8))
    assert_refused(call("run", "A", "A=a.csv:stem"), "'stem'", "petal length")


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
def test_labels_between_the_chosen_columns(delimiter):
    labels = ["x", '"y"', '"a, b\tc"', '"say ""1"""', "no#1", '"two\n3 lines"', "5'11\"", "größe"]
    rows = [["a", "label", "b", "last"]] + [[f"{n}.5", label, f'"{n}"', label] for n, label in enumerate(labels)]
    content = "".join(delimiter.join(row) + "\n" for row in rows)
    numbers = np.arange(len(labels))[:, None]
    assert_same(table(content, spelling="{}:b,a"), numbers + np.array([0, 0.5]))
    assert_same(through("a.csv:a,a"), numbers + np.array([0.5, 0.5]))
    Path("a.csv").write_text(content + delimiter.join(["1", "x", "2"]) + " \n")
    assert_refused(call("run", "A", "A=a.csv:b,a"), "has 3 cells")


def test_any_other_name_or_a_pipe_is_known_by_its_content():
    assert_same(table(FORMS["plain"], name="a.dat"), CLEAN)
    assert output("run", "sum(A)", "A=/dev/stdin", input="1 2\n" * 100_000) == "300000.0\n"
    Path("a.mat").write_bytes(b"MATLAB 5.0\0\0")
    assert_refused(call("run", "A", "A=a.mat"), "neither text nor")
    Path("a.xlsx").write_bytes(b"PK\3\4\0\0")
    assert_refused(call("run", "A", "A=a.xlsx"), "save it as CSV")
    assert_refused(call("run", "A", "A=a.dat:x"), "'a.dat' takes no key")


def test_a_wide_table():
    array = sample("f64", (5, 40_000))
    np.savetxt("a.csv", array, "%.2f", ";", header=";".join(f"x{n}" for n in range(40_000)), comments="Run 1\n")
    assert_same(through("a.csv"), array)


@pytest.mark.parametrize(
    ("content", "causes"),
    [
        ("", ["no rows"]),
        ("a,b\n", ["no row of numbers"]),
        ("1,2,3\n\n4,5\n", ["line 3 has 2 cells", "line 1 has 3"]),
        ("1.5,2\n3,4,5\n", ["line 2", "column 3"]),
        ("1,2\n3,x\n", ["line 2, column 2", "'x'"]),
        ("1,x,3\n4,5,6\n", ["line 1, column 2", "--header"]),
        ("1O\n2\n", ["line 1", "'1O'"]),
        ("#DIV/0!\n2\n", ["line 1", "#DIV/0!"]),
        ("1,2\n#REF!,4\n", ["line 2", "#REF!"]),
        ("a,b\n1,2\nTotal,2\n", ["line 3", "Total"]),
        ("name,x,y\nann,1,2\n", ["'ann'", "a.csv:x,y"]),
        ("1,,3\n4,5,6\n", ["line 1, column 2", "--missing"]),
        (",2,3\n4,5,6\n", ["line 1, column 1", "empty"]),
        ("5%\n", ["percentage"]),
        ("(5)\n", ["'(5)'"]),
        ('1,2\n3,"4\n', ["line 2", "never closed"]),
        ("1.234;5\n", ["'1.234'", "--decimal"]),
        ('"1,234",5\n', ["'1,234'", "--decimal"]),
        ("1,5;2.5\n", ["'2.5'", "decimal mark is ','"]),
        ("value\n1,5\n2,25\n", ["line 2", "--decimal"]),
        ("1,05\n2,25\n", ["--decimal"]),
        ("a,b\n1,5,2,25\n", ["names 2 columns", "has 4"]),
        ("0,1,2\n0.5,1.5,2.0\n", ["pandas", "--header"]),
        ("9007199254740993\n", ["would round", "i64:"]),
        ("1\0,\0002\0", ["UTF-16"]),
    ],
)
def test_faults_and_doubts(content, causes):
    Path("a.csv").write_text(content)
    assert_refused(call("run", "A", "A=a.csv"), "a.csv", *causes)


def test_a_type_in_front():
    assert_same(table("9007199254740993,1e3,-2.0\n", spelling="i64:{}"), np.array([2**53 + 1, 1000, -2]))
    assert_refused(call("run", "A", "A=i32:a.csv"), "line 1, column 1", "range of i32")
    # Through a double, this would round twice, to 1.
    assert table("1.00000005960464478\n", spelling="f32:{}") == np.nextafter(np.float32(1), np.float32(2))


def test_a_long_table_keeps_its_order_and_its_line_numbers(monkeypatch):
    monkeypatch.setenv("TENSORC_NUM_THREADS", "5")
    lines = [f"{n};{n},5\n" + "\n" * (n % 1000 == 0) for n in range(50_000)]
    assert_same(table("".join(lines)), np.arange(50_000)[:, None] + np.array([0, 0.5]))
    lines[40_000] = lines[49_000] = "x;1\n"
    Path("a.csv").write_text("".join(lines))
    assert_refused(call("run", "A", "A=a.csv"), "line 40041,")


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_written_tables_read_back_exactly(dtype):
    kind = np.dtype(NUMPY_TYPES[dtype])
    bits = np.random.default_rng(0).bytes(3000 * kind.itemsize)
    array = (sample(dtype, 3000) if dtype == "bool" else np.frombuffer(bits, kind)).reshape(-1, 6).copy()
    if kind.kind in "fc":
        array[np.isnan(array)] = np.nan
        array[0] = [-0.0, np.inf, -np.inf, np.nan, 1, 1000]
    output("run", "A", *saved(A=array), "-o", "a.csv")
    assert through(f"{dtype}:a.csv").tobytes() == array.tobytes()
    assert_same(np.loadtxt("a.csv", kind, delimiter=","), array)


def test_what_is_written():
    for value, text in [("[[0.1, 2], [1e20, nan]]", "0.1,2.0\n1e+20,nan\n"), ("i8:[1, 2]", "1\n2\n"), ("[]", "")]:
        output("run", "A", f"A={value}", "-o", "a.csv")
        assert Path("a.csv").read_text() == text
    output("run", "A", "A=bf16:[0.1, 3e38]", "-o", "a.csv")
    assert records("A", "A=bf16:a.csv") == records("A", "A=bf16:[0.1, 3e38]")
    array = np.random.default_rng(0).normal(size=(30_000, 7))
    output("run", "A", *saved(A=array), "-o", "a.csv")
    assert_same(through("a.csv"), array)
    assert_refused(call("run", "A", "A=f32[2,2,2]", "-o", "b.csv"), "3 axes")
    assert_refused(call("run", "A, A", "A=[1]", "-o", "b.csv"), "2 results")
