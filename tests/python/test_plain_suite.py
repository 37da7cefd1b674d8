"""The GPU benchmark's plain suite, at small sizes on the CPU."""

import importlib
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

BENCH = Path(__file__).parents[2] / "bench"
KERNELS = sorted(path.stem for path in (BENCH / "kernels/plain").glob("*.kern"))


@pytest.fixture(scope="module")
def suite(torch: Any) -> Iterator[SimpleNamespace]:
    with pytest.MonkeyPatch.context() as patch, torch.random.fork_rng([]):
        patch.syspath_prepend(BENCH / "gpu")
        torch.manual_seed(0)
        layers, simulations, measure, report = map(
            importlib.import_module, ["plain_layers", "plain_simulations", "measure", "report"]
        )
        yield SimpleNamespace(
            rows={row.kernel: row for row in layers.ROWS + simulations.ROWS}, measure=measure, report=report
        )


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_agrees_with_pytorch_and_its_absence_does_not(suite: SimpleNamespace, name: str) -> None:
    row = suite.rows[name]
    case, kernel = row.make(*row.small), suite.measure.kernel_of(row.file, row.kernel)
    is_right = suite.measure.checker(case)
    assert is_right(suite.measure.kern_run(kernel, case))
    assert not is_right(lambda: case.result)
    assert not kernel.explain(*case.arguments, **suite.measure.named_outputs(kernel, case))["copies"]


def test_the_report_has_the_mean_the_least_and_the_cost_of_a_byte(suite: SimpleNamespace) -> None:
    row = {"group": "plain", "shape": [1], "wrong": [], "unchecked_ms": None, "ragged_ms": None}
    rows = {
        "under": {**row, "ms": 1.0, "bytes": 100, "peers": {"PyTorch": 8.0}},
        "past": {**row, "ms": 3.0, "bytes": 200, "peers": {"PyTorch": 1.5}, "baseline": "under"},
    }
    text = suite.report.tables({"card": "H200", "versions": {}, "copy_speed": 1e12, "rows": rows, "failed": ["lost"]})
    assert "mean of these 2 is **2.00**, and the least is 0.50 (`past`)" in text
    assert "`past` takes 1.50 times as long as one of `under`" in text
    assert "in no mean: lost" in text
