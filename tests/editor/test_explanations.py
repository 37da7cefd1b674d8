"""Each code's explanation, its two examples, and how it is rendered. With UPDATE_EXPECT=1, the stored texts are rewritten."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = "\n".join(path.read_text() for path in (ROOT / "frontend/explanations").glob("*.md"))
SECTIONS = {section[:5]: section[5:].strip() for section in sorted(re.split(r"^## ", SOURCES, flags=re.MULTILINE)[1:])}

# The rest come from `kern check`.
FROM_BUILD = {"E0606", "W0009"}
# No program is meant to draw it.
INTERNAL = "E0901"


def compare(path, text):
    if os.environ.get("UPDATE_EXPECT"):
        path.write_text(text)
    assert path.read_text() == text, "if the change is meant, run the test again with UPDATE_EXPECT=1"


def compile_example(program, folder, code, which):
    """The exit code and messages. A line such as `// shapes.kern` starts another file."""
    [source] = re.findall(rf"```kern,{which}\n(.*?)```", SECTIONS[code], re.DOTALL)
    parts = ["main.kern", *re.split(r"^// (\w+\.kern)\n", source, flags=re.MULTILINE)]
    for name, text in zip(parts[::2], parts[1::2]):
        (folder / name).write_text(text)
    words = ["build", "--strip-hash", "--backend", "cpu"] if code in FROM_BUILD else ["check"]
    done = subprocess.run(
        [program, *words, "main.kern"], check=False, cwd=folder, capture_output=True, text=True, timeout=120
    )
    return done.returncode, done.stderr


@pytest.mark.parametrize("code", [code for code in SECTIONS if code != INTERNAL])
def test_the_example_draws_its_code_alone_and_the_mended_one_nothing(program, tmp_path, code):
    status, shown = compile_example(program, tmp_path, code, "wrong")
    assert (status, set(re.findall(r"^\w+\[(\w+)\]", shown, re.MULTILINE))) == (int(code[0] == "E"), {code}), shown
    compare(Path(__file__).parent / "snapshots" / f"{code}.txt", shown)
    status, shown = compile_example(program, tmp_path, code, "mended")
    assert status == 0 and "warning" not in shown, shown


def test_the_program_and_the_docs_explain_every_code_alike(cli):
    titles = dict(line.split("  ") for line in cli("explain").stdout.splitlines())
    assert list(titles) == list(SECTIONS)
    for code, section in SECTIONS.items():
        assert cli("explain", code).stdout.split() == re.sub("```.*", "", f"{code}: {titles[code]} {section}").split()
    head = (
        "# Errors and warnings\n\nEach diagnostic has a code, and `kern explain CODE` prints its part of this page.\n"
    )
    index = "".join(f"| [{code}](#{code.lower()}) | {title} |\n" for code, title in titles.items())
    pages = "".join(f"\n## {code}\n\n**{titles[code]}.**\n{section}\n" for code, section in SECTIONS.items())
    note = "\n<!-- Made from frontend/explanations by: UPDATE_EXPECT=1 pytest tests/editor/test_explanations.py -->\n"
    compare(ROOT / "docs/errors.md", f"{head}{note}\n| Code | Meaning |\n|---|---|\n{index}{pages}")
