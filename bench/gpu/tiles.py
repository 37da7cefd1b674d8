"""Times the lessons on tiles beside their peers, on one GPU and the same data, and checks every result.

It needs Kern's Python package, PyTorch, Triton and nvcc.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
MATMUL = HERE.parents[1] / "examples/tiles/matmul.kern"
TITLES = {
    "matmul": "Matrix products in `bf16`",
    "attention": "Attention",
    "reproducible": "Attention with `#[reproducible]`",
    "rows": "Rows",
    "other": "Other workloads",
}
#: The seconds from a kernel's source to its first result, in a process whose framework is ready.
FIRST_RESULT = """import time, torch
a = torch.randn(512, 512, dtype=torch.bfloat16, device="cuda"); c = a @ a; torch.cuda.synchronize()
{start}
print(time.perf_counter() - start)"""
STARTS = {
    "Kern": f"import kern; start = time.perf_counter(); kern.load({str(MATMUL)!r}).matmul(a, a); kern.synchronize()",
    "Triton": "import triton_kernels as t; t.saxpy(2.0, c[0], c[1], c[2])[0](); start = time.perf_counter(); "
    "t.product_tile[(4, 2)](a, a, c, 512, num_warps=8, num_stages=4); torch.cuda.synchronize()",
}


def output(*command: object, **environment: str) -> str:
    words = list(map(str, command))
    return subprocess.run(words, env=os.environ | environment, cwd=HERE, check=True, stdout=subprocess.PIPE, text=True).stdout


def measure(race: Any) -> dict[str, float]:
    """The milliseconds of each contender at its best setting."""
    import kern
    import torch
    from measure import medians

    best = {}
    for name, settings in race.contenders.items():
        times = medians(dict(enumerate(settings)), rounds=5)
        best[name] = settings[min(times, key=times.__getitem__)]
    expected = race.expected()
    for name, run in best.items():
        found = run()
        kern.synchronize()
        for own, wanted in zip(*([each] if torch.is_tensor(each) else each for each in (found, expected))):
            if not (own - wanted).norm() <= race.tolerance * wanted.norm():
                sys.exit(f"{name} gives a wrong result")
    return medians(best)


def first_results() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as empty:
        caches = {"KERN_CACHE_DIR": empty, "TRITON_CACHE_DIR": empty, "CUDA_CACHE_DISABLE": "1"}
        return {name: float(output(sys.executable, "-c", FIRST_RESULT.format(start=start), **caches)) for name, start in STARTS.items()}


def exported() -> dict[str, float]:
    """The milliseconds of a 4096-cubed product from C++, and under `kern bench`."""
    kern, kernel = [sys.executable, "-m", "kern"], "matmul::<bf16>"
    with tempfile.TemporaryDirectory() as folder:
        output(*kern, "build", MATMUL, "--kernel", kernel, "--backend", "cuda", "--strip-hash", "-o", folder)
        sources = [HERE / "exported.cu", f"{folder}/matmul.cu"]
        output("nvcc", "-gencode=arch=compute_90a,code=sm_90a", f"-I{folder}", *sources, "-o", f"{folder}/exported")
        own = float(output(f"{folder}/exported", 4096, 4096, 4096))
    timed = output(*kern, "bench", MATMUL, kernel, "a=random:4096x4096", "b=random:4096x4096", "--backend", "cuda", "--json")
    return {"exported": own, "bench": json.loads(timed)["median_ms"]}


def tables(results: dict[str, Any]) -> str:
    parts = [f"On an {results['card']}, with {results['versions']}."]
    for group, title in TITLES.items():
        lines, speeds = ["| workload | Kern ms | best peer | its ms | Kern's speed |", "|---|--:|---|--:|--:|"], []
        for name, times in results["rows"].get(group, {}).items():
            peer = min((who for who in times if who != "Kern"), key=times.__getitem__)
            speeds.append(times[peer] / times["Kern"])
            lines.append(f"| {name} | {times['Kern']:.3f} | {peer} | {times[peer]:.3f} | **{speeds[-1]:.2f}** |")
        if speeds:
            mean = [f"The geometric mean is **{statistics.geometric_mean(speeds):.2f}**."] * (group != "other")
            parts += [f"### {title}", "\n".join(lines), *mean]
    if "first" in results:
        first, times = results["first"], results["exported"]
        parts.append(
            f"### Overheads\n\n- From the matmul's source to its first result, with empty caches: Kern {first['Kern']:.2f} s, "
            f"Triton {first['Triton']:.2f} s.\n- The exported matmul takes {times['exported']:.3f} ms from C++, and "
            f"{times['bench']:.3f} ms under `kern bench`."
        )
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the rows whose group or name has this")
    parser.add_argument("--json", type=Path, help="write the results here, after each row")
    parser.add_argument("--publish", type=Path, metavar="JSON", help="only put these results in docs/tile-speed.md")
    parser.add_argument("--warm", type=int, nargs="*", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.publish:
        page, text = HERE.parents[1] / "docs/tile-speed.md", tables(json.loads(asked.publish.read_text()))
        page.write_text(page.read_text().partition("<!-- results -->")[0] + f"<!-- results -->\n{text}\n")
        return
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    import torch
    import triton
    from tile_rows import all_rows

    torch.set_default_device("cuda")
    torch.manual_seed(0)
    torch._dynamo.config.recompile_limit = 64
    rows = [row for row in all_rows() if re.search(asked.pattern, f"{row.group} {row.name}")]
    if asked.warm:
        for row in rows[asked.warm[0] :: asked.warm[1]]:
            for settings in row.make().contenders.values():
                for run in settings:
                    run()
        return
    # Other processes compile side by side, and fill the caches on disk.
    workers = min(os.cpu_count() or 1, 14, len(rows))
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(lambda at: output(sys.executable, HERE / "tiles.py", asked.pattern, "--warm", at, workers), range(workers)))
    versions = f"CUDA {torch.version.cuda}, PyTorch {torch.__version__} and Triton {triton.__version__}"
    results: dict[str, Any] = {"card": torch.cuda.get_device_name(), "versions": versions, "rows": {}}

    def save() -> None:
        if asked.json:
            asked.json.write_text(json.dumps(results, indent=1) + "\n")

    for row in rows:
        results["rows"].setdefault(row.group, {})[row.name] = measure(row.make())
        save()
    if not asked.pattern:
        results |= {"first": first_results(), "exported": exported()}
        save()
    print(tables(results))


if __name__ == "__main__":
    main()
