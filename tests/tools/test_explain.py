"""`tensorc explain`. Pictures are of 4 x 4 matrices: # is needed, - is never read, and . is zero."""

import json
import re

import pytest
from cli import assert_refused, call, output


def inputs(program, shape="4,4", dtype="f32"):
    return [f"{name}={dtype}[{shape}]" for name in "AB" if re.search(rf"\b{name}\b", program)]


def pictures(*words):
    """For each name: the rows of its picture, and its captions."""
    found = {}
    for shelf in output("explain", *words).split("\n\n██ needed")[0].split("\n\n"):
        lines = shelf.splitlines()
        starts = [match.start() for match in re.finditer(r"\S+", lines[1])]
        for start, end in zip(starts, [*starts[1:], None], strict=True):
            name, _, *rest = (line[start:end].strip() for line in lines)
            rows = [line[::2].translate(str.maketrans("█░·", "#-.")) for line in rest if line.startswith(tuple("█░·"))]
            found[name] = (" ".join(rows), [line for line in rest[len(rows) :] if line])
    return found


@pytest.mark.parametrize(
    ("program", "name", "rows", "captions"),
    [
        ("tril(A) @ B", "A", "#--- ##-- ###- ####", ["read: lower part"]),
        ("tril(A) @ B", "tril(A)", "#... ##.. ###. ####", ["non-zero: lower part"]),
        ("tril(A) @ B", "tril(A) @ B", "#### #### #### ####", []),
        ("triu(A) @ triu(B, 1)", "triu(A) @ triu(B)", ".### ..## ...# ....", ["non-zero: upper part"]),
        ("triu(A) @ triu(B, 1)", "A", "###- -##- --#- ----", ["read: upper part"]),
        ("diagonal(A @ B)", "A @ B", "#--- -#-- --#- ---#", ["read: a diagonal"]),
        (
            "P = triu(tril(A, 1), -1); P[1:3, 1:3]",
            "P",
            "--.. -##. .##- ..--",
            ["non-zero: 3 diagonals", "read: 2 x 2 block"],
        ),
        ("P = A.mT; P[:, 0] + diagonal(P)", "A", "#### -#-- --#- ---#", ["read: a diagonal", "read: 1 x 4 block"]),
        ("A @ A.mT", "A @ A.mT", "#### #### #### ####", ["symmetric"]),
        ("exp(tril(A))", "result", "#### #### #### ####", []),
        ("-tril(A)", "result", "#... ##.. ###. ####", ["non-zero: lower part"]),
        ("tril(A, -4) @ B", "B", "---- ---- ---- ----", ["never read"]),
    ],
)
def test_pictures(program, name, rows, captions):
    drawn, said = pictures(program, *inputs(program))[name]
    assert (drawn, sorted(said)) == (rows, sorted(captions))


def test_a_large_batch_is_drawn_in_blocks_of_its_last_two_axes():
    rows = pictures("tril(A)", "A=f32[3,4096,4096]")["result"][0]
    assert rows.split() == ["#" * n + "." * (8 - n) for n in range(1, 9)]


def test_a_complex_gram_matrix_is_hermitian():
    assert pictures("G = A @ A.mH; G + 1", "A=c64[4,4]")["G"][1] == ["Hermitian"]


def test_strict_does_not_carry_zeros_through_products():
    program = "P = tril(A) @ tril(B)"
    assert pictures(program, *inputs(program), "--strict")["P"] == ("#### #### #### ####", [])


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_totals_are_those_of_the_steps(target):
    program, n = "P = tril(A) @ B", 4096
    words = ["explain", program, *inputs(program, f"{n},{n}"), "--target", target]
    plan = json.loads(output(*words, "--json"))
    assert plan["dense_flops"] == 2 * n**3
    assert n**3 <= plan["flops"] < plan["dense_flops"]
    for total in ("flops", "bytes"):
        assert plan[total] == pytest.approx(sum(step[total] for step in plan["steps"]))
    assert {step["name"] for step in plan["steps"] if step["kind"] == "library"} == {"P"}

    text = output(*words)
    assert all(step["reason"] in text for step in plan["steps"])
    assert f"{plan['flops'] / plan['dense_flops']:.0%} of the 137 Gflop as written" in text


@pytest.mark.parametrize(
    ("program", "dtype", "flops"),
    [("A.mT", "f32", 0), ("diagonal(A @ B)", "f32", 128), ("A @ B", "c64", 512), ("sum(exp(A) + B)", "f32", 48)],
)
def test_dense_flops_count_the_program_as_written(program, dtype, flops):
    assert json.loads(output("explain", program, *inputs(program, dtype=dtype), "--json"))["dense_flops"] == flops


@pytest.mark.parametrize("shape", ["", "5", "0,3", "1,1"])
def test_shapes_with_little_to_draw(shape):
    assert "workspace" in output("explain", "A + 1", f"A=f32[{shape}]")


def test_steps_are_named_after_what_they_compute():
    def names(program):
        words = ["explain", program, *inputs(program, "4096,4096", "bf16"), "--target", "sm_90", "--json"]
        return {step["name"] for step in json.loads(output(*words))["steps"]}

    assert names("tril(A) @ B") == {"packed A", "matmul"}
    assert names("softmax(A, -1)") == {"softmax"}


def test_an_unknown_target_is_refused():
    assert_refused(call("explain", "A", "A=f32[2,2]", "--target", "abacus"), "abacus")
