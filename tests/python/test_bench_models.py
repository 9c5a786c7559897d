"""The benchmark of whole models, whose small ones also show that the backend takes them whole and gets them right."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from compiled import reporting, torch

pytest.importorskip("transformers")

BENCH = Path(__file__).parents[2] / "tools/bench"
sys.path.insert(0, str(BENCH))

from model_trial import Trial, share_of_allowed_error  # noqa: E402


@pytest.mark.parametrize(("name", "mode"), [("mistral", "training"), ("t5", "inference")])
def test_a_transformer_is_one_region_in_each_pass(name, mode):
    torch.compiler.reset()
    with reporting() as report:
        trial = Trial(name, "tensorc", "cpu", 1, counts_cpu_time=False)
        trial.compile(mode)
    assert not report.left
    assert set(report.regions) == {1}
    assert trial.measure(mode).error < 0.1


def test_a_backend_that_does_not_run_keeps_its_figures(tmp_path):
    earlier = {mode: [1e3, 1, 1, 1, 0] for mode in ("inference", "training")}
    (tmp_path / "models-cpu-2.json").write_text(json.dumps({"convnet": {"inductor": earlier}}))
    command = [sys.executable, BENCH / "models.py", "convnet", "--backends", "tensorc", "--cpu-time", "-o", tmp_path]
    rows = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [row.split(" | ")[2] for row in rows if row.startswith("| convnet")] == ["1000000.00"] * 2


def test_each_tensor_is_held_to_the_error_of_eager_pytorch():
    exact = [torch.full((100,), scale) for scale in (1e-3, 1e-2, 1e3)]
    eager = [each * 1.01 for each in exact]
    assert share_of_allowed_error([each * 0.99 for each in exact], eager, exact) < 1
    assert share_of_allowed_error([exact[0] * 1.1, *exact[1:]], eager, exact) > 1
    assert not share_of_allowed_error([*exact[:2], exact[2] * torch.nan], eager, exact) <= 1
