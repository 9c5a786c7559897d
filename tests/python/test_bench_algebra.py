"""The plans of the benchmark's textbook formulas take about an expert's flops."""

import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tools/bench"))

import algebra


def test_plans_are_near_the_experts():
    shares = {row.name: row.planned_flops() / row.expert_flops for row in algebra.read_rows()}
    assert max(shares.values()) < 2, shares
    assert statistics.geometric_mean(max(share, 1) for share in shares.values()) < 1.2, shares
    structured = [share for name, share in shares.items() if "StructTensor" in name or "block-diagonal" in name]
    assert len(structured) == 5
    assert max(structured) <= 1.3, shares


def test_a_row_is_compared_with_numpy():
    (row,) = (row for row in algebra.read_rows() if row.name == "Linnea 18 Tikhonov")
    assert algebra.compared(row).endswith("|")
