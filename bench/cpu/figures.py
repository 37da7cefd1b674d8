"""Times Kern's CPU back end beside its peers, on one core and on all, and prints the tables of docs/speed.md.

Each has its own process, since each brings its own compiler and threads, and they take turns. A time covers the
launch and the wait, not compilation or copies. Every result is checked against NumPy. A missing peer is skipped.
"""

import argparse
import importlib
import multiprocessing as mp
import os
import platform
import re
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import compile_time
from workloads import IRREGULAR, REGULAR, TITLES, arrays, correct

ROOT = Path(__file__).parent.parent.parent
ONE_CORE, FIRST_TIER = "Kern, one core", "Kern, one core, Cranelift"
# What each contender runs. Of the peers, the first four use one core.
PEERS = {
    "ISPC": REGULAR,
    "OpenBLAS": ["tile_matmul", "bf16_matmul"],
    "gcc": IRREGULAR,
    "Warp": REGULAR + IRREGULAR,
    "Numba": REGULAR,
    "Taichi": REGULAR,
    "PoCL": REGULAR,
}
SERIAL, LANGUAGES = list(PEERS)[:4], list(PEERS)[3:]
OPTIONS: dict[str, dict[str, int]] = {ONE_CORE: {"workers": 1}, FIRST_TIER: {"workers": 1, "wide": False}}
RUNS = 9

Times = dict[str, dict[str, float]]  # By workload, then by contender.


def serve(name: str, pipe: Connection) -> None:
    """Sends the version, and then for each workload the first result and one time for each request."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # The peers print banners.
    # On one core the processor's time is the same, but for what other processes take.
    clock = time.process_time if name in [*OPTIONS, *SERIAL] else time.perf_counter
    try:
        peer = importlib.import_module(f"peers.with_{name.split(',')[0].lower()}").peer
        version, bind = peer(**OPTIONS.get(name, {}))
    except ModuleNotFoundError as error:
        return pipe.send(error)
    pipe.send(version)
    for workload in iter(pipe.recv, None):
        run, read = bind(workload, arrays(workload))
        run()
        pipe.send(read())
        while pipe.recv():
            start = clock()
            run()
            pipe.send((clock() - start) * 1e3)


def ask(pipe: Connection, message: object) -> Any:
    time.sleep(0.02)  # The previous contender's threads stop spinning.
    pipe.send(message)
    return pipe.recv()


def measure(names: list[str], workloads: list[str]) -> tuple[dict[str, str], Times]:
    """The version of each contender that is installed, and its least times."""
    spawn = mp.get_context("spawn")
    pipes: dict[str, Connection] = {}
    versions: dict[str, str] = {}
    for name in names:
        pipe, theirs = spawn.Pipe()
        spawn.Process(target=serve, args=(name, theirs), daemon=True).start()
        theirs.close()
        version = pipe.recv()
        if isinstance(version, ImportError):
            print(f"{name} is skipped: {version}", file=sys.stderr)
        else:
            pipes[name], versions[name] = pipe, version
    times: Times = {}
    for workload in workloads:
        runners = {name: pipe for name, pipe in pipes.items() if workload in PEERS.get(name, TITLES)}
        for name, pipe in runners.items():
            if not correct(workload, ask(pipe, workload)):
                sys.exit(f"{name} gave a wrong result for {workload}")
        rounds = [{name: ask(pipe, True) for name, pipe in runners.items()} for _ in range(RUNS)]
        times[workload] = {name: min(times[name] for times in rounds) for name in runners}
        for pipe in runners.values():
            pipe.send(False)
    for pipe in pipes.values():
        pipe.send(None)
    # Their exits would take the cores from what is timed next.
    for child in mp.active_children():
        child.join()
    return versions, times


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---", *["---:"] * (len(head) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def ms(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def kernel_table(versions: dict[str, str], times: Times, ours: list[str], peers: list[str]) -> str:
    """Compares the first of `ours` with the others and with the peers, on the workloads that one of those has."""
    peers = [name for name in peers if name in versions]
    times = {workload: own for workload, own in times.items() if any(name in own for name in peers)}
    names = [*ours, *peers]

    def speed(own: dict[str, float], against: list[str]) -> float:
        return min(own[name] for name in against if name in own) / own[ours[0]]

    def mean(against: list[str]) -> str:
        speeds = [speed(own, against) for own in times.values() if any(name in own for name in against)]
        return f"{geometric_mean(speeds):.2f}×" if speeds else ""

    rows = [
        [TITLES[workload], *(ms(own[name]) if name in own else "" for name in names), f"{speed(own, peers):.2f}×"]
        for workload, own in times.items()
    ]
    head = ["least ms", *ours, *(f"{name} {versions[name]}" for name in peers), "Kern's speed over the best peer's"]
    return table(
        head, [*rows, ["Kern's speed, geometric mean", "", *(mean([name]) for name in names[1:]), mean(peers)]]
    )


def start_table(program: Path, peers: list[str]) -> str:
    start = compile_time.kern_start_ms(program)
    rows = [["`kern run`, saxpy of 1024, from source", ms(start), ""]]
    for peer in peers:
        theirs = compile_time.peer_start_ms(peer)
        rows.append([f"the same in {peer}, with a warm cache", ms(theirs), f"{theirs / start:.0f}× Kern's"])
    (short, short_memory), (long, long_memory) = (compile_time.check(program, lines) for lines in (2000, 20000))
    growth = f"{long / short:.1f}× the time, {long_memory / short_memory:.1f}× the memory"
    rows.append(["`kern check`, 2,000 lines that use `coop`", ms(short), f"{short_memory:.0f} MiB"])
    rows.append(["`kern check`, 20,000 such lines", ms(long), growth])
    if "Numba" in peers:
        ours, theirs = compile_time.sanitizer_ms(program), compile_time.simulator_ms()
        rows.append(["a 64³ tiled matmul on `sanitize`, the launch alone", ms(ours), ""])
        rows.append(["the same in Numba's CUDA simulator", ms(theirs), f"{theirs / ours:.0f}× Kern's"])
    return table(["whole process", "least ms", ""], rows)


def machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return f"Measured on {os.cpu_count()} cores of an {model[1] if model else platform.machine()}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kern", type=Path, default=ROOT / "target/release/kern", help="a release build")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--only", nargs="+", choices=TITLES, help="time these workloads, and no start-up")
    parser.add_argument("--write", action="store_true", help="put the tables in docs/speed.md")
    options = parser.parse_args()
    program = options.kern.resolve()
    if not program.exists():
        sys.exit(f"{program} is missing: run `cargo build --release`")
    os.environ["KERN"] = str(program)
    os.environ["TI_SKIP_VERSION_CHECK"] = "ON"  # Otherwise Taichi goes to the network.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"

    versions, times = measure(["Kern", *OPTIONS, *options.peers], options.only or list(TITLES))
    parts = [machine(), kernel_table(versions, times, list(OPTIONS), SERIAL)]
    parts.append(kernel_table(versions, times, ["Kern", ONE_CORE], LANGUAGES))
    if not options.only:
        parts.append(start_table(program, [name for name in LANGUAGES if name in versions]))
    figures = "\n\n".join(parts)
    print(figures)
    if options.write:
        page = ROOT / "docs/speed.md"
        before, _, after = re.split(r"<!-- /?figures -->\n", page.read_text())
        page.write_text(f"{before}<!-- figures -->\n{figures}\n<!-- /figures -->\n{after}")


if __name__ == "__main__":
    main()
