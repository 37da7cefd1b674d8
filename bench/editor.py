"""Measures the language server: the time from an edit to its diagnostics, and memory over many edits.

usage: python bench/editor.py [--kern PATH] [--edits N] FILE...
"""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

TIMED_RUNS = 50


class Server:
    def __init__(self, kern: Path) -> None:
        self.process = subprocess.Popen([kern, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.exchange("initialize", {"capabilities": {}}, id=0)

    def exchange(self, method: str, params: object, **more: int) -> Any:
        """Sends one message, and waits for the one that it calls for."""
        assert self.process.stdin and self.process.stdout
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()
        length = int(self.process.stdout.readline().split(b":")[1])
        self.process.stdout.readline()
        return json.loads(self.process.stdout.read(length))

    def resident_mib(self) -> float:
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)])) / 1024

    def edit(self, uri: str, text: str, version: int) -> float:
        """Makes an edit that no earlier one was, and gives the seconds until its diagnostics. Every second is wrong."""
        is_wrong = version % 2 == 1
        change = {"text": f"{text}\nconst EDIT_{version} = {'unknown' if is_wrong else ''}{version};\n"}
        params = {"textDocument": {"uri": uri, "version": version}, "contentChanges": [change]}
        start = time.perf_counter()
        published = self.exchange("textDocument/didChange", params)["params"]
        seconds = time.perf_counter() - start
        assert published["version"] == version and any(d["severity"] == 1 for d in published["diagnostics"]) == is_wrong
        return seconds


def check_seconds(kern: Path, path: Path) -> float:
    start = time.perf_counter()
    subprocess.run([kern, "check", path], check=True, capture_output=True)
    return time.perf_counter() - start


def measure(kern: Path, path: Path, edits: int) -> str:
    server, uri, text = Server(kern), path.resolve().as_uri(), path.read_text()
    server.exchange(
        "textDocument/didOpen", {"textDocument": {"uri": uri, "languageId": "kern", "version": 0, "text": text}}
    )
    # The two take turns, so that both meet the same load on the machine.
    pairs = [(check_seconds(kern, path), server.edit(uri, text, version)) for version in range(1, TIMED_RUNS + 1)]
    check, edit = (1000 * statistics.median(times) for times in zip(*pairs))
    memory = []
    for count in range(1, edits + 1):
        server.edit(uri, text, TIMED_RUNS + count)
        if count in (edits // 10, edits):
            memory.append(f"{server.resident_mib():.1f} MiB")
    server.process.communicate()
    return f"| `{path}` | {check:.1f} ms | {edit:.1f} ms | {edit / check:.2f} | {' | '.join(memory)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--kern", type=Path, default=Path("target/release/kern"))
    parser.add_argument("--edits", type=int, default=10_000)
    options = parser.parse_args()
    print(f"| File | `kern check` | Edit | Ratio | After {options.edits // 10:,} edits | After {options.edits:,} |")
    print("|---|---|---|---|---|---|")
    for path in options.files:
        print(measure(options.kern, path, options.edits), flush=True)


if __name__ == "__main__":
    main()
