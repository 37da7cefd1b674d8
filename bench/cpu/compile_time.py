"""How long a whole process takes to start and run, and to check a module."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

HERE = Path(__file__).parent
CACHES = ("WARP_CACHE_PATH", "NUMBA_CACHE_DIR", "TI_OFFLINE_CACHE_FILE_PATH", "POCL_CACHE_DIR", "XDG_CACHE_HOME")
TINY = """
import numpy as np
from peers.with_{peer} import peer
run, read = peer(tiny=True)[1]("saxpy", [np.ones(1024, np.float32), np.ones(1024, np.float32)])
run()
assert (read() == 3).all()
"""
# Twenty lines of a module. Each copy has its own names and constants.
PART = """fn weigh_{i}<T: Float>(v: T, scale: f32) -> f32 {{
    let wide = v as f32;
    if wide < 0.0 {{ -wide * scale }} else {{ wide + {i}.5 }}
}}

kernel normalise_{i}(x: f32[rows, cols], y: out f32[rows, cols]) grid(rows) block(128) {{
    let block = coop::this_block();
    let row = x[block_idx.x];
    let mut total = 0.0;
    for j in thread_idx.x..cols step block_dim.x {{
        total += weigh_{i}(row[j], 2.0);
    }}
    total = block.sum(total);
    let mut items = [0.0; 4];
    block.load(row, items, algorithm = "transpose", valid_items = cols);
    items = block.inclusive_sum(items) / total;
    block.store(y[block_idx.x], items, valid_items = cols);
}}

// The next part.
"""
# The child of a large process starts with that one's peak memory, so a small process starts it.
MEASURE = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print((time.perf_counter() - start) * 1e3, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


def process_ms(command: Sequence[str | Path], runs: int, env: Mapping[str, str] | None = None) -> float:
    """The least time of a fresh process."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(command, env=env, cwd=HERE, check=True, capture_output=True)
        times.append((time.perf_counter() - start) * 1e3)
    return min(times)


def kern_start_ms(program: Path) -> float:
    """A saxpy of 1024 from source. The CPU back end has no cache."""
    source = HERE.parent.parent / "examples" / "saxpy.kern"
    return process_ms([program, "run", source, "a=2", "x=ones:1024", "y=ones:1024", "--backend", "cpu"], 20)


def peer_start_ms(peer: str) -> float:
    """The same saxpy, once a first run has filled the peer's cache."""
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {key: str(Path(cache, key)) for key in CACHES}
        return process_ms([sys.executable, "-c", TINY.format(peer=peer.lower())], 4, env)


def check(program: Path, lines: int) -> tuple[float, float]:
    """The least milliseconds and MiB of `kern check` on a module of this length that uses `coop`."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "module.kern")
        source.write_text("use coop;\n" + "".join(PART.format(i=i) for i in range(lines // PART.count("\n"))))
        command = [sys.executable, "-S", "-c", MEASURE, str(program), "check", str(source)]
        runs = [subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).split()[-2:] for _ in range(3)]
    return min(float(ms) for ms, _ in runs), min(float(memory) for _, memory in runs)


def sanitizer_ms(program: Path) -> float:
    """A 64³ tiled matmul with all the sanitizer's checks."""
    arguments = ["matmul", "a=random:64x64", "b=random:64x64", "--backend", "sanitize", "--json"]
    return float(
        json.loads(subprocess.check_output([str(program), "bench", str(HERE / "suite.kern"), *arguments]))["min_ms"]
    )


def simulator_ms() -> float:
    """The same matmul in Numba's CUDA simulator."""
    env = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    return float(subprocess.check_output([sys.executable, "-m", "peers.simulator"], env=env, cwd=HERE)) * 1e3
