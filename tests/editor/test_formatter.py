"""`kern fmt` on every Kern file of the repository."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import run

import pytest

ROOT = Path(__file__).parents[2]
LEXEMES = re.compile(r'"(?:\\.|[^"\\])*"|//.*|/\*[\s\S]*?\*/|\s+')


def comments(text):
    return [lexeme.rstrip() for lexeme in LEXEMES.findall(text) if lexeme.startswith("/")]


def untidy(text):
    """The same tokens and comments, with each line break outside a comment taken out where that is possible."""

    def squeeze(lexeme):
        return lexeme[0] + "\n" if lexeme[0].startswith("//") else "  " if lexeme[0].isspace() else lexeme[0]

    return LEXEMES.sub(squeeze, text)


@pytest.mark.parametrize("folder", ["tests/conformance", "examples", "bench", "stdlib"])
def test_formatting_settles_and_keeps_comments_and_hashes(program, tmp_path, folder):
    copy = shutil.copytree(ROOT / folder, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "target", "build"))

    def kern(*words, text=None):
        return run([program, *words], check=False, input=text, capture_output=True, text=True, timeout=120)

    def kernels(path):
        listed = kern("list", path, "--json")
        return listed.returncode or [(one["key"], one["hash"]) for one in json.loads(listed.stdout)]

    def format_and_compare(path):
        before = path.read_text()
        if kern("fmt", path).returncode:
            assert path.read_text() == before and "E01" in kern("check", path).stderr, path
            return
        for text in [path.read_text(), kern("fmt", "-", text=untidy(before)).stdout]:
            assert comments(text) == comments(before) and kern("fmt", "-", text=text).stdout == text, path

    paths = sorted(copy.rglob("*.kern"))
    with ThreadPoolExecutor() as pool:
        hashes = list(pool.map(kernels, paths))
        list(pool.map(format_and_compare, paths))
        assert paths and list(pool.map(kernels, paths)) == hashes
    # The library is compiled into the program, so it is its tokens that must stay.
    for path in paths:
        tokens = [re.sub(r"[\s,;]", "", one.read_text()) for one in [path, ROOT / folder / path.relative_to(copy)]]
        assert tokens[0] == tokens[1]
