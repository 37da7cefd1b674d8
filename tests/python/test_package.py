"""The manual's examples, the stubs, and the package as a stranger installs it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("with_torch", [False, True])
def test_the_manuals_examples_run(script, tmp_path, monkeypatch, request, with_torch):
    if with_torch:
        request.getfixturevalue("torch")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    script("\n".join(block for block in blocks if with_torch or "torch" not in block))
    assert (tmp_path / "dist/scale.h").exists()


def test_the_examples_of_passing_data_run(script):
    script("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/passing.md").read_text(), re.DOTALL)))


def test_the_readmes_example_runs(script):
    (block,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    script(f"import os; os.chdir({str(ROOT)!r})\n{block}")


def test_the_stubs_match_the_extension(tmp_path):
    (tmp_path / "mypy.ini").write_text("[mypy]\nignore_missing_imports = true\n[mypy-torch.*]\nfollow_imports = skip\n")
    command = [sys.executable, "-m", "mypy.stubtest", "kern._native", "--mypy-config-file", "mypy.ini"]
    subprocess.run(command, cwd=tmp_path, check=True)


@pytest.mark.skipif("KERN_TEST_INSTALL" not in os.environ, reason="takes a release build; set KERN_TEST_INSTALL=1")
@pytest.mark.parametrize("way", ["wheel of the sdist", "git"])
def test_a_clean_environment_runs_the_readmes_kernel(tmp_path, way):
    def sh(*words):
        clean = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
        return subprocess.run(words, cwd=tmp_path, env=clean, check=True, stdout=subprocess.PIPE, text=True).stdout

    sh(sys.executable, "-m", "venv", "env")
    if way == "git":
        sh("env/bin/pip", "install", f"git+file://{ROOT}")
    else:
        subprocess.run([sys.executable, "-m", "maturin", "sdist", "--out", tmp_path], cwd=ROOT, check=True)
        sh("env/bin/pip", "wheel", "--no-deps", *tmp_path.glob("*.tar.gz"))
        (wheel,) = tmp_path.glob("kern_lang-*-cp310-abi3-*.whl")
        sh("env/bin/pip", "install", wheel)
    (tmp_path / "saxpy.kern").write_text(
        re.search(r"```kern\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    )
    assert sh("env/bin/kern", "run", "saxpy.kern", "a=2", "x=1,2", "y=1,1", "--json") == '{"y":[3.0,5.0]}\n'
    call = "import kern, numpy; y = numpy.ones(2, 'f4'); kern.load('saxpy.kern').saxpy(2, y.copy(), y); print(y)"
    assert sh("env/bin/python", "-c", call) == "[3. 3.]\n"
    assert list(tmp_path.glob("env/lib/*/site-packages/kern/_native.pyi"))
