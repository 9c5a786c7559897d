"""The benchmark measures the right things; how fast they are is not tested."""

import csv
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from compiled import assert_matches_eager, torch

for package in ("jax", "matplotlib", "opt_einsum", "threadpoolctl", "tqdm"):
    pytest.importorskip(package)

BENCH = Path(__file__).parents[2] / "tools/bench"
sys.path.insert(0, str(BENCH))

import suite  # noqa: E402
from arena import Arena  # noqa: E402
from contestants import CONTESTANTS  # noqa: E402
from formula_problem import FormulaProblem  # noqa: E402
from memory import peak_bytes  # noqa: E402
from opencl import OnOpenCL  # noqa: E402
from problem import Problem, WrongResultError  # noqa: E402
from program import UnsupportedError, translate  # noqa: E402
from results import Log, Outcome, Status  # noqa: E402
from spellings import torch_ops  # noqa: E402
from worker import Worker  # noqa: E402


def tiny(row):
    inputs = [replace(each, shape=tuple(min(n, 4) for n in each.shape)) for each in row.inputs]
    return replace(row, inputs=tuple(inputs))


ROWS = {row.name: tiny(row) for row in suite.read_rows(suite.SUITE, "cpu") if not row.has_blocks}


def bench(folder, *words):
    return subprocess.run([sys.executable, "-B", BENCH, *words], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["tensorc", "numpy", "jax.jit"])
def test_contestants_agree_on_the_suite(name):
    contestant = CONTESTANTS[name]("cpu")
    for row in ROWS.values():
        problem = Problem(row, "cpu")
        problem.check(contestant.bind(row, problem.inputs)())


@pytest.mark.parametrize("name", ["tensorc", "torch"])
def test_contestants_agree_on_blocks(name):
    for row in suite.choose(list(suite.read_rows(suite.SUITE, "cpu")), ["blocks"]):
        problem = Problem(tiny(row), "cpu")
        problem.check(CONTESTANTS[name]("cpu").bind(problem.row, problem.inputs)())


def test_opencl_takes_blocks_and_several_results():
    pytest.importorskip("pyopencl")
    contestant = OnOpenCL("cpu")
    pair = replace(ROWS["tril"], program="A + 1, sum(A)", peer_program="A + 1, sum(A)")
    for row in [pair, *map(tiny, suite.choose(list(suite.read_rows(suite.SUITE, "cpu")), ["blocks"]))]:
        problem = Problem(row, "cpu")
        problem.check(contestant.fetch(contestant.bind(row, problem.inputs)()))


def test_the_backend_agrees_with_eager_pytorch_on_the_suite():
    for row in {row.program: row for row in ROWS.values()}.values():
        function = translate(row.peer_program, [each.name for each in row.inputs], torch_ops())
        inputs = [each.requires_grad_() for each in Problem(row, "cpu").inputs]
        left = assert_matches_eager(function, *inputs, tolerance=1e-3).left
        assert not left or row.name == "dlrm_packed", row.name


@pytest.mark.parametrize("program", ["A.real", "open(A)", "abs = print; abs(A)", "import os", "y[i] = A[i]", "A +"])
def test_only_tensor_programs_are_translated(program):
    with pytest.raises(UnsupportedError):
        translate(program, ["A"], torch_ops())


def test_wrong_results_are_caught():
    problem = Problem(ROWS["transpose"], "cpu")
    right = problem.inputs[0].mT.contiguous()
    problem.check(right)
    for wrong in (
        problem.inputs[0].mT,
        right.double(),
        right[1:],
        right * 1.01,
        right.clone().fill_diagonal_(torch.nan),
    ):
        with pytest.raises(WrongResultError):
            problem.check(wrong)


FORMULAS = {row.name: row.resized(suite.Resizing(size=24)) for row in suite.read_formulas("cpu")}
SMALL_FORMULAS = [row for row in suite.read_formulas("cpu") if row.is_small]


@pytest.mark.parametrize("name", [name for name, row in FORMULAS.items() if row.group not in ("layers", "simulation")])
def test_specialists_compute_their_formulas(name):
    problem = FormulaProblem(FORMULAS[name], "cpu")
    results = problem.bind("torch")()
    assert (len(results) > 1) == name.endswith("_grad")
    assert all(each.isfinite().all() for each in results)
    for specialist in set(problem.row.specialists) - {"flex"}:  # That one takes long to compile.
        problem.check(problem.bind(specialist)())


@pytest.mark.parametrize("row", SMALL_FORMULAS, ids=lambda row: row.name)
def test_layers_and_simulations_agree_with_eager(row):
    problem = FormulaProblem(row, "cpu")
    assert problem.check(problem.bind("tensorc")()) < 1e-4


def test_a_wrong_result_or_gradient_of_a_formula_is_caught():
    problem = FormulaProblem(FORMULAS["causal_grad"], "cpu")
    result, *gradients = problem.bind("torch")()
    assert problem.check((result * 1.0001, *gradients)) == pytest.approx(1e-4, rel=0.01)
    for wrong in (gradients[2] * 1.01, gradients[2] * torch.nan, gradients[2][0]):
        with pytest.raises(WrongResultError):
            problem.check((result, *gradients[:2], wrong))


def test_masked_terms_are_not_counted_as_flops():
    flops = {name: FormulaProblem(FORMULAS[name], "cpu").flops / (4 * 4 * 128) for name in ("full", "causal_grad")}
    assert flops == {"full": 24 * 24, "causal_grad": 3 * 24 * 25 / 2}


def test_a_specialist_that_is_not_installed_is_absent(monkeypatch):
    monkeypatch.setitem(sys.modules, "pykeops", None)
    assert Arena("cpu", ["keops"]).attempt(FORMULAS["kernel_matvec"], "keops", timed=True).status is Status.ABSENT


def test_peak_memory_counts_temporaries_and_not_what_is_held():
    held = torch.ones(64 << 20, dtype=torch.uint8)
    assert 60 < peak_bytes(lambda: (held + 1).max(), "cpu") / 2**20 < 100
    assert peak_bytes(held.max, "cpu") / 2**20 < 30


def test_formulas_run_beside_recorded_times(tmp_path):
    lines = ["group name who us peak_mib", "attention causal@32 inductor 7.5 12", "attention causal@32 ratio 0.5 x"]
    (tmp_path / "times.tsv").write_text("\n".join(lines).replace(" ", "\t"))
    done = bench(tmp_path, "causal", "--size", "32", "--peers", "flash", "--recorded", "times.tsv", "-o", "out")
    assert done.returncode == 0, done.stderr
    header, _, row = (tmp_path / "out/table.md").read_text().splitlines()[:3]
    cells = dict(zip(header.split(" | "), row.split(" | "), strict=True))
    assert cells[r"torch.compile\* µs"] == "7.50"
    assert {"tensorc µs", "flash µs", "ratio", "MiB", "peers' least MiB"} < cells.keys()
    assert float(cells["error"]) < 1e-5
    own = next(csv.DictReader(suite.data_lines(tmp_path / "out/results.tsv"), delimiter="\t"))
    assert float(own["fma_share"]) > 0


def made_up_results(path, device, times):
    """`times` has microseconds, or else a status, by row and contestant."""
    log = Log(path)
    log.note(["A <GPU> & more", "versions"])
    rows = {row.name: row for row in suite.read_formulas(device)}
    for name, outcomes in times.items():
        for contestant, us in outcomes.items():
            log.add(rows[name], contestant, Outcome(us) if isinstance(us, Status) else Outcome(Status.OK, us))


def test_the_chart_shows_forward_attention_to_scale(tmp_path):
    times = {
        "full": {"tensorc": 800, "torch": 6000, "flash": 1600, "cudnn": 900, "flex": 1200},
        "causal": {"tensorc": Status.WRONG, "flash": Status.FAILED, "cudnn": 500},
        "causal_grad": {"tensorc": 3000, "cudnn": 2000},
        "window": {"tensorc": 99.5},
        "sigmoid": {"tensorc": 400, "torch": 8000},
    }
    made_up_results(tmp_path / "gpu.tsv", "cuda", times)
    (tmp_path / "earlier.tsv").write_text("group\tname\tflex\nattention\twindow\t150\n")
    done = bench(tmp_path, "--report", "gpu.tsv", "--recorded", "earlier.tsv", "-o", ".")
    assert (done.returncode, done.stderr) == (1, "")

    chart = ElementTree.parse(tmp_path / "attention.svg").getroot()
    title, *legend = (each.text for each in chart.findall("{*}text"))
    assert "A <GPU> & more" in title
    assert legend == ["tensorc", "cuDNN", "FlashAttention-2", "FlexAttention (another run)"]
    assert [[each.text for each in row.findall("{*}text")] for row in chart.findall("{*}g")] == [
        ["full", "800", "900", "1600", "1200"],
        ["causal", "wrong", "500"],
        ["window", "99.5", "150"],
    ]
    bars = chart.findall("{*}g/{*}rect")
    colours = [each.get("fill") for each in chart.findall("{*}rect")]
    assert [colours.index(bar.get("fill")) for bar in bars] == [0, 1, 2, 3, 0, 1, 0, 3]
    heights = [float(bar.get("height")) for bar in bars]
    in_us = [1600 * height / max(heights) for height in heights]
    assert in_us == pytest.approx([800, 900, 1600, 1200, 0, 500, 99.5, 150], abs=1)

    # On a CPU, the peer `flash` is not FlashAttention-2.
    made_up_results(tmp_path / "cpu.tsv", "cpu", {"full": times["full"]})
    assert bench(tmp_path, "--report", "cpu.tsv", "-o", ".").returncode == 0
    assert not (tmp_path / "attention.svg").exists()


def test_only_what_matters_must_move():
    elements = {"tril": 10 + 16, "transpose": 16 + 16, "tril_rowsum": 10 + 4, "diag_of_product": 32 + 4}
    assert {name: Problem(ROWS[name], "cpu").bytes_to_move // 4 for name in elements} == elements


def test_a_worker_is_replaced_after_it_runs_out_of_time():
    worker = Worker("cpu", ["torch"], {})
    assert worker.attempt(ROWS["tril"], "torch", deadline=0).status is Status.FAILED
    assert worker.attempt(ROWS["tril"], "torch", deadline=time.monotonic() + 600, timed=False).status is Status.OK
    worker.close()


def test_a_run_goes_on_after_a_failure_and_writes_its_files(tmp_path):
    (tmp_path / "extra.tsv").write_text("group\tname\tprogram\tcpu_inputs\nmine\tbroken\tA @ A\tA=f32[2,3]\n")
    (tmp_path / "orders.txt").write_text("# comment\nabc->cab\ta=3,b=4,c=5\n")
    (tmp_path / "peers.tsv").write_text("group\tname\tcupy\nmove\ttril@8\t7.5\n")
    files = ["--extra", "extra.tsv", "--transpositions", "orders.txt", "--recorded", "peers.tsv"]
    done = bench(
        tmp_path, "tril", "mine", "transposition", *files, "--size", "8", "--peers", "numpy", "--backend", "-o", "out"
    )
    assert done.returncode == 1, done.stderr

    records = list(csv.DictReader(suite.data_lines(tmp_path / "out/results.tsv"), delimiter="\t"))
    assert [(each["name"], each["contestant"], each["status"]) for each in records] == [
        (name, contestant, status)
        for name, status in [("tril@8", "ok"), ("broken", "failed"), ("01_cab", "ok")]
        for contestant in ("tensorc", "backend", "numpy")
    ]
    assert "7.50" in done.stdout
    assert " kept " in done.stdout
    assert "tensorc: share of a copy in 1 transpositions" in done.stdout
    assert "| move | tril@8 |" in (tmp_path / "out/table.md").read_text()
    assert (tmp_path / "out/plot.png").read_bytes().startswith(b"\x89PNG")
    assert bench(tmp_path, "--report", "out/results.tsv", "--recorded", "peers.tsv").stdout == done.stdout


@pytest.mark.parametrize("words", [["nothing"], ["--peers", "cupy"], ["--extra", "absent.tsv"], ["--size", "0"]])
def test_bad_arguments_are_named(tmp_path, words):
    done = bench(tmp_path, *words)
    assert done.returncode == 2
    assert words[-1] in done.stderr
