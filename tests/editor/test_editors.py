"""Real editors, set up with the lines of docs/editors.md, and the VS Code extension."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXTENSION = ROOT / "editors/vscode"
WRONG = "kernel k(y: out i64[32]) grid(1) block(32) {\n    /* é😀 */ y[threadIdx.x] = 1;\n}\n"


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"`{tool}` is not installed")


def set_up_lines(language):
    [lines] = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/editors.md").read_text(), re.DOTALL)
    return lines.replace("path/to/kern", str(ROOT))


def run(command, program, folder):
    homes = {f"XDG_{kind}_HOME": str(folder) for kind in ["CONFIG", "DATA", "STATE", "CACHE"]}
    environment = {**os.environ, **homes, "PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        command,
        check=False,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@needs("nvim")
def test_neovim_shows_a_diagnostic_and_applies_its_fix(program, tmp_path):
    (tmp_path / "a.kern").write_text(WRONG)
    (tmp_path / "init.lua").write_text(set_up_lines("lua"))
    (tmp_path / "act.lua").write_text("""
        vim.cmd.edit("a.kern")
        assert(vim.wait(60000, function() return #vim.diagnostic.get(0) > 0 end), "no diagnostic")
        local found = vim.diagnostic.get(0)[1]
        io.write(found.code, " ", vim.api.nvim_buf_get_text(0, found.lnum, found.col, found.end_lnum, found.end_col, {})[1])
        vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
        vim.lsp.buf.code_action({ apply = true })
        assert(vim.wait(60000, function() return #vim.diagnostic.get(0) == 0 end), "the diagnostic stays")
        vim.cmd.write()
    """)
    assert run(["nvim", "--headless", "-u", "init.lua", "-l", "act.lua"], program, tmp_path) == "E0103 threadIdx"
    assert (tmp_path / "a.kern").read_text() == WRONG.replace("threadIdx", "thread_idx")


@needs("emacs")
def test_emacs_connects_and_completes(program, tmp_path):
    (tmp_path / "a.kern").write_text(WRONG + "const A = f32::INF")
    (tmp_path / "init.el").write_text(set_up_lines("elisp"))
    act = """(progn (require 'eglot) (find-file "a.kern") (setq eglot-sync-connect t) (run-hooks 'post-command-hook)
                    (goto-char (point-max)) (completion-at-point) (save-buffer))"""
    run(["emacs", "--batch", "-l", "init.el", "--eval", act], program, tmp_path)
    assert (tmp_path / "a.kern").read_text().rstrip().endswith("f32::INFINITY")


@needs("hx")
def test_helix_finds_the_server(program, tmp_path):
    (tmp_path / "helix/runtime/queries/kern").mkdir(parents=True)
    (tmp_path / "helix/runtime/queries/kern/highlights.scm").write_text("; inherits: rust\n")
    (tmp_path / "helix/languages.toml").write_text(set_up_lines("toml"))
    health = run(["hx", "--health", "kern"], program, tmp_path)
    assert str(program) in health and re.search("Highlight queries: .*✓", health)


@pytest.mark.parametrize("vim", [pytest.param(name, marks=needs(name)) for name in ["vim", "nvim"]])
def test_vim_syntax(program, tmp_path, vim):
    text = (
        'kernel k(y: out f32[n]) grid(1) block(32) { for i in 0..n step 2 { /* /* */ c */ print("{}", step + out); } }'
    )
    expected = {
        "kernel": "Keyword",
        "k(": "Function",
        "out f32": "Keyword",
        "f32": "Type",
        "block": "Keyword",
        "step 2": "Control",
        "2 {": "Number",
        "c */": "BlockComment",
        "{}": "Escape",
        "step +": "",
        "out)": "",
    }
    (tmp_path / "a.kern").write_text(text)
    (tmp_path / "vimrc").write_text(set_up_lines("vim") + "syntax on\n")
    columns = [text.index(words) + 1 for words in expected]
    dump = f"call writefile(map({columns}, 'synIDattr(synID(1, v:val, 0), \"name\")'), 'groups')"
    run([vim, "-N", "-u", "vimrc", "-i", "NONE", "-es", "a.kern", "-c", dump, "-c", "q"], program, tmp_path)
    groups = (tmp_path / "groups").read_text().replace("kern", "").splitlines()
    assert dict(zip(expected, groups)) == expected


@needs("npm")
def test_the_vs_code_extension_passes_its_tests_and_packs():
    installed = EXTENSION / "node_modules/.package-lock.json"
    is_current = installed.exists() and installed.stat().st_mtime >= (EXTENSION / "package-lock.json").stat().st_mtime
    for words in [["ci", "--no-audit"], ["test"], ["run", "package"]][is_current:]:
        done = subprocess.run(["npm", *words], check=False, cwd=EXTENSION, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stdout + done.stderr
    archive = zipfile.ZipFile(EXTENSION / "dist/kern.vsix")
    manifest = archive.read("extension/package.json").decode()
    for path in re.findall(r'"(?:main|path|configuration)": "(.*?)"', manifest):
        assert f"extension/{path}" in archive.namelist()


def test_the_snippets_compile(cli, tmp_path):
    for name, snippet in json.loads((EXTENSION / "snippets.json").read_text()).items():
        text = re.sub(r"\$\{\d:(.*?)\}|\$0", lambda field: field[1] or "", "\n".join(snippet["body"]))
        is_statement = text.startswith(("for", "shared"))
        (tmp_path / f"{name}.kern").write_text(
            f"kernel k(n: i64) grid(1) block(1) {{ {text} }}" if is_statement else text
        )
    cli("check", ".")
