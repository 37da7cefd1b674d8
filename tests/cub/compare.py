#!/usr/bin/env python3
"""Compares `coop` with CUB on a GPU, and runs Kern's side under compute-sanitizer. It needs `nvcc`.

Each case is one collective in one block. Kern's side is exported by `kern build`, CUB's is in `cub_side.cuh`, and one
program runs both on the same data. The cases are dealt into shards, which are built and run in parallel.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle
from math import prod
from pathlib import Path

C_TYPES = {
    "u8": "uint8_t",
    "i32": "int32_t",
    "f32": "float",
    "i16": "int16_t",
    "f64": "double",
    "u32": "uint32_t",
    "i64": "int64_t",
}
COUNTS = [4, 3, 8, 1, 2, 7]
ALGORITHMS = ["direct", "striped", "vectorize", "transpose", "warp_transpose", "warp_transpose_timesliced"]
TOOLS = ["memcheck", "racecheck", "synccheck"]


@dataclass(frozen=True)
class Shape:
    block: tuple[int, int, int]
    warp: int = 0  # The width of the group, or 0 for the block.


SHAPES = [
    *(Shape(block) for block in [(5, 2, 1), (32, 1, 1), (4, 4, 4), (3, 5, 7), (96, 1, 1), (256, 1, 1), (32, 10, 1)]),
    Shape((64, 1, 1), 2),
    Shape((16, 4, 1), 8),
    Shape((32, 1, 1), 16),
    Shape((48, 2, 1), 32),
]


@dataclass(frozen=True)
class Call:
    kern: str
    cub: str
    one_item: bool = False  # CUB has this for one item a thread only.
    types: tuple[str, ...] = ()  # Empty if any will do.


def calls(shape: Shape) -> Iterator[Call]:
    """Every call that both libraries have for this group."""
    threads, is_block = prod(shape.block), shape.warp == 0
    prefix = "cub::BLOCK" if is_block else "cub::WARP"
    for algorithm in ALGORITHMS if is_block and threads % 32 == 0 else ALGORITHMS[:4]:
        load, store = (f"{prefix}_{verb}_{algorithm.upper()}" for verb in ("LOAD", "STORE"))
        arguments = f'memory, items, "{algorithm}", offset = offset'
        yield Call(f"g.load({arguments});", f"Load<{load}, false>")
        yield Call(f"g.load({arguments}, valid_items = valid, oob_default = 99);", f"Load<{load}, true>")
        yield Call(f"g.store({arguments});", f"Store<{store}, false>")
        yield Call(f"g.store({arguments}, valid_items = valid);", f"Store<{store}, true>")
    yield Call('g.exchange(items, "striped_to_blocked");', "Exchange<true>")
    yield Call('g.exchange(items, "blocked_to_striped");', "Exchange<false>")
    yield Call("items[0] = g.sum(items);", "Reduce<Plus, false>")
    yield Call("items[0] = g.max(items);", "Reduce<Max, false>")
    yield Call("items[0] = g.sum(items, valid_items = valid);", "Reduce<Plus, true>", one_item=True)
    yield Call("items = g.inclusive_sum(items);", "Scan<true>", one_item=not is_block)
    yield Call("items = g.exclusive_sum(items);", "Scan<false>", one_item=not is_block)
    if is_block:
        yield Call("g.scatter(items, values);", "Scatter")
        yield Call("g.sort(items);", "RadixSort<false, false>")
        yield Call("g.sort(items, values, descending = true);", "RadixSort<true, true>")
        yield Call("g.sort(items, values, begin_bit = 2, end_bit = 7);", "RadixSort<true, false, 2, 7>", types=("u32",))
    if not is_block or threads.bit_count() == 1:
        yield Call("g.sort(items, values, valid_items = valid);", "MergeSort<true>")
        yield Call("g.merge_sort(items, |a, b| a < b, valid_items = valid);", "MergeSort<false>")


@dataclass(frozen=True)
class Case:
    name: str
    shape: Shape
    call: Call
    scalar: str
    count: int

    def kern(self) -> str:
        threads, (x, y, z) = prod(self.shape.block), self.shape.block
        group = f"this_warp().group_by({self.shape.warp})" if self.shape.warp else "this_block()"
        return f"""
#[allow(unused)]
kernel {self.name}(
    all_items: mut [{self.scalar}; {self.count}][{threads}], all_values: mut [i32; {self.count}][{threads}],
    memory: mut {self.scalar}[n], offset: i64, valid: i64,
) grid(1) block({x}, {y}, {z}) {{
    let g = coop::{group};
    let t = coop::this_block().rank();
    let mut items = all_items[t];
    let mut values = all_values[t];
    {self.call.kern}
    all_items[t] = items;
    all_values[t] = values;
}}
"""

    def cuda(self) -> str:
        numbers = ", ".join(map(str, [*self.shape.block, self.shape.warp, self.count]))
        tile = f"Tile<{C_TYPES[self.scalar]}, {numbers}>"
        return f'  compare<{tile}, {self.call.cub}>("{self.name}", {self.name}_cuda_launch);'


def cases() -> list[Case]:
    """Each call in each shape. The types and counts rotate, out of step with each other and with the calls."""
    scalars, counts, found = cycle(C_TYPES), cycle([*COUNTS, *COUNTS[:5]]), list[Case]()
    for shape in SHAPES:
        for call in calls(shape):
            scalar, count = next(iter(call.types), next(scalars)), next(counts)
            found.append(Case(f"case{len(found)}", shape, call, scalar, 1 if call.one_item else count))
    return found


def run_shard(shard: list[Case], folder: Path, options: argparse.Namespace) -> list[str]:
    """Builds and runs these cases, and returns what went wrong."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "cases.kern").write_text("use coop;\n" + "".join(case.kern() for case in shard))
    body = "\n".join(case.cuda() for case in shard)
    (folder / "main.cu").write_text(f'#include "cases.h"\n#include "harness.cuh"\nvoid compare_all() {{\n{body}\n}}\n')
    here = str(Path(__file__).resolve().parent)
    steps = [
        [str(options.kern.resolve()), "build", "cases.kern", "-o", ".", "--backend", "cuda", "--strip-hash"],
        ["nvcc", "-std=c++17", f"-arch={options.arch}", "-I", here, "main.cu", "cases.cu", "-o", "compare"],
    ]
    if not options.build_only:
        steps.append(["./compare"])
        steps += [
            ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "./compare", "alone"] for tool in TOOLS
        ]
    problems = []
    for step in steps:
        done = subprocess.run(step, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            output = (done.stdout + done.stderr)[:3000]
            named = [f"{case}\n" for case in shard if f"{case.name} " in output or f"{case.name}_" in output]
            problems.append(f"{' '.join(step[:3])} failed:\n{output}{''.join(named)}")
            if not (folder / "compare").exists():
                break
    return problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kern", type=Path, default=Path("target/release/kern"))
    parser.add_argument("--arch", default="native", help="what nvcc builds for")
    parser.add_argument("--every", type=int, default=1, help="take only every so many of the cases")
    parser.add_argument("--build-only", action="store_true", help="stop before anything needs a GPU")
    options = parser.parse_args()
    chosen, workers = cases()[:: options.every], len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor(workers) as pool:
        results = pool.map(lambda i: run_shard(chosen[i::workers], Path(root, str(i)), options), range(workers))
        problems = [problem for result in results for problem in result]
    done = "build" if options.build_only else f"agree with CUB, and {', '.join(TOOLS)} find nothing"
    print("\n".join(problems) or f"{len(chosen)} cases {done}")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
