"""Times Kern beside its peers on one GPU, on the same data, and checks every result.

It needs Kern's Python package, PyTorch and Triton, and but for the plain suite nvcc.
"""

import argparse
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import report

HERE = Path(__file__).resolve().parent
OVERHEADS = ["compile", "launch"]


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python bench/gpu", description=__doc__)
    parser.add_argument(
        "rows", nargs="*", help="workloads, groups (core, extra, plain, further, fresh), compile or launch; default all"
    )
    parser.add_argument("--kern-only", action="store_true", help="leave out the peers")
    parser.add_argument("--no-variants", action="store_true", help="leave out #[unchecked], ragged and odd sizes")
    parser.add_argument("--explain", action="store_true", help="show each kernel's entry, registers and checks")
    parser.add_argument("--json", type=Path, help="write the results here, after each row")
    parser.add_argument("--publish", type=Path, metavar="JSON", help="only put these results in docs/gpu-speed.md")
    parser.add_argument("--check", action="store_true", help="only check Kern's results, at small sizes, on any device")
    parser.add_argument("--warm", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--resume", type=Path, help=argparse.SUPPRESS)
    return parser.parse_args()


def sizes(row: Any, variants: bool) -> list[tuple[str, str, tuple[int, ...]]]:
    """The name, group and shape of each line that a row gives."""
    odd = [(f"{row.name} odd", "odd", row.variants["odd"])] if variants and "odd" in row.variants else []
    return [(row.name, row.group, row.shape), *odd]


def warm_peers(chosen: list[Any], variants: bool) -> None:
    """Compiles the peers side by side: CUB with nvcc, and the others in processes that fill their disk caches."""
    import cub

    def warm(names: list[str]) -> None:
        command = [sys.executable, str(HERE), *names, "--warm", *([] if variants else ["--no-variants"])]
        subprocess.run(command, check=False, env={**os.environ, "TORCHINDUCTOR_COMPILE_THREADS": "1"})

    for row in chosen:
        if row.cub_part:
            cub.start(row.cub_part)
    names, workers = [row.name for row in chosen if row.warms and not row.cub_part], min(os.cpu_count() or 1, 14)
    with ThreadPoolExecutor(workers) as pool:
        pool.map(warm, [names[first::workers] for first in range(min(workers, len(names)))])
        # This process needs the compiler's modules too, and they take seconds to import.
        import torch._inductor.compile_fx  # noqa: F401


def release() -> None:
    """Gives the last row's memory back, which the cycles in a compiled function would hold."""
    import torch

    gc.collect()
    torch.cuda.empty_cache()


def warm_here(chosen: list[Any], variants: bool) -> None:
    for row in chosen:
        for _, _, shape in sizes(row, variants):
            # The timed run meets the same error, and reports it.
            with suppress(Exception):
                for name, settings in row.make(*shape).peers().items():
                    for launch in settings if name in ("Triton", "torch.compile") else ():
                        launch()
            release()


def check(chosen: list[Any]) -> bool:
    from measure import checker, kern_run, kernel_of

    def is_right(row: Any) -> bool:
        case, forms = row.make(*row.small), [""] if row.is_plain else ["", "#[unchecked]"]
        right = all(checker(case)(kern_run(kernel_of(row.file, row.kernel, form), case)) for form in forms)
        print(row.name, "ok" if right else "WRONG")
        return right

    return not [row for row in chosen if not is_right(row)]


def restart_if_lost(results: dict[str, Any]) -> None:
    """After a bad access nothing more runs in this CUDA context, so a new process goes on from these results."""
    import torch

    try:
        torch.cuda.synchronize()
    except RuntimeError:
        with tempfile.NamedTemporaryFile("w", suffix=".json", delete=False) as file:
            json.dump(results, file)
        os.execv(sys.executable, [sys.executable, *sys.argv, "--resume", file.name])


def run(chosen: list[Any], overheads: list[str], asked: argparse.Namespace) -> bool:
    import kern
    import measure
    import overhead
    import torch

    started, with_peers, variants = time.monotonic(), not asked.kern_only, not asked.no_variants
    if with_peers and not asked.resume:
        warm_peers(chosen, variants)
    versions = {"Kern": kern.__version__, "CUDA": torch.version.cuda, "PyTorch": torch.__version__}
    versions |= {"Triton": metadata.version("triton")} if with_peers else {}
    results: dict[str, Any] = {"card": torch.cuda.get_device_name(), "versions": versions, "rows": {}}
    results |= {"copy_speed": measure.copy_speed(), "failed": []}
    if asked.resume:
        results = json.loads(asked.resume.read_text())
        asked.resume.unlink()

    def attempt(into: dict[str, Any], name: str, work: Any, *arguments: Any) -> bool:
        if name in into or name in results["failed"]:
            return False
        try:
            into[name] = work(*arguments)
        except Exception:  # noqa: BLE001 (One row must not cost the others their results.)
            results["failed"].append(name)
            print(f"{name} failed:\n{traceback.format_exc(limit=-3)}", file=sys.stderr, flush=True)
        if asked.json:
            asked.json.write_text(json.dumps(results, indent=1) + "\n")
        restart_if_lost(results)
        release()
        return name in into

    def measure_row(row: Any, group: str, shape: tuple[int, ...]) -> dict[str, Any]:
        return {"group": group, **measure.measure(row, shape, with_peers, variants and group != "odd")}

    for row in chosen:
        for name, group, shape in sizes(row, variants):
            if attempt(results["rows"], name, measure_row, row, group, shape):
                progress = report.line(name, results["rows"][name], results["copy_speed"])
                print(f"{time.monotonic() - started:5.1f} s {progress}", file=sys.stderr, flush=True)
    for name in overheads:
        attempt(results, name, overhead.compile_ms if name == "compile" else overhead.launch_us, with_peers)
    print(report.tables(results))
    for name, row in results["rows"].items() if asked.explain else ():
        print(
            f"{name}:",
            ", ".join(f"{fact} {value}" for fact, value in row["code"].items() if value and fact != "device"),
        )
    return not results["failed"] and not any(row["wrong"] for row in results["rows"].values())


def main() -> bool:
    asked = options()
    if asked.publish:
        report.publish(json.loads(asked.publish.read_text()), HERE.parents[1] / "docs/gpu-speed.md")
        return True
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    import further_layers
    import further_simulations
    import plain_fresh
    import plain_layers
    import plain_simulations
    import rows
    import torch

    modules = rows, plain_simulations, plain_layers, further_simulations, further_layers, plain_fresh
    every = [row for module in modules for row in module.ROWS]
    known = {*OVERHEADS, *(row.name for row in every), *(row.group for row in every)}
    if unknown := set(asked.rows) - known:
        sys.exit(f"there is no row {', '.join(unknown)}; there are {', '.join(sorted(known))}")
    chosen = [row for row in every if not asked.rows or {row.name, row.group} & set(asked.rows)]
    if not torch.cuda.is_available() and not asked.check:
        sys.exit("the suite needs a GPU; without one, only --check runs")
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(0)
    # The peers compute in `f32`, as Kern does.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    if asked.check:
        return check(chosen)
    if asked.warm:
        warm_here(chosen, not asked.no_variants)
        return True
    return run(chosen, [name for name in OVERHEADS if not asked.rows or name in asked.rows], asked)


sys.exit(0 if main() else 1)
