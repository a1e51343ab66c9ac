"""Every example in the README and docs/ runs. The blocks of a page share a namespace.

A block fenced as ```python title="gpu" runs only where there is one, after the page's plain blocks;
so with "mpi" (on two ranks), "petsc", "torch" and "jax".
"""

import re
import runpy
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import ROOT, has_gpu, mpi_environment

from amg.cli import document, run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
MODULES = {"mpi": "mpi4py", "petsc": "petsc4py", "torch": "torch", "jax": "jax"}
FENCE = re.compile(r"^( *)```(\w*)(.*)\n((?s:.*?))^\1```$", re.MULTILINE)


def blocks(page, language):
    """The title, the first line's number and the text of each."""
    text = page.read_text(encoding="utf-8")
    for match in FENCE.finditer(text):
        if match[2] == language:
            title = match[3].strip().removeprefix("title=").strip('"')
            yield title, text.count("\n", 0, match.start(4)), textwrap.dedent(match[4])


def script(page, title):
    """The blocks to run, each on the lines that it has in the page."""
    found, source = list(blocks(page, "python")), ""
    last = max(line for other, line, _ in found if other == title)
    for other, line, code in found:
        if other in ("", title) and line <= last:
            source += "\n" * (line - source.count("\n")) + code
    return source


def cases():
    for page in PAGES:
        for title in sorted({title for title, _, _ in blocks(page, "python")}):
            marks = [pytest.mark.gpu] * (title == "gpu")
            yield pytest.param(page, title, id=f"{page.stem}-{title or 'plain'}", marks=marks)


@pytest.mark.parametrize(("page", "title"), list(cases()))
def test_python(page, title, tmp_path, monkeypatch):
    assert title in ("", "gpu", *MODULES), "no such title"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if title == "gpu" and not has_gpu():
        pytest.skip("needs a GPU")
    if title in MODULES:
        pytest.importorskip(MODULES[title])
    if title not in ("mpi", "petsc"):
        exec(compile(script(page, title), page, "exec"), {"__name__": "__main__"})
        return
    # These start MPI, which this process must not, since other tests launch mpiexec from it.
    Path("page.py").write_text(script(page, title), encoding="utf-8")
    command = [sys.executable, "page.py"]
    if title == "mpi":
        mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
        command = [mpiexec, "-n", "2", sys.executable, "-m", "mpi4py", "page.py"]
    subprocess.run(command, env=mpi_environment(), check=True, timeout=600)


def test_run_files_are_valid(tmp_path):
    found = [code for page in PAGES for _, _, code in blocks(page, "yaml")]
    assert found
    for code in found:
        (path := tmp_path / "run.yaml").write_text(code, encoding="utf-8")
        tree = document.load(path)
        if not re.search(r"^[ -]*matrix:", code, re.MULTILINE):  # an excerpt
            tree = document.with_setting(tree, "matrix=A.mtx")
        assert run.parse(tree).sources


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", re.sub(r"`[^`]*`", "", prose))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_option_reference_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "make_options.py"))["page"]()
    written = (ROOT / "docs" / "options.md").read_text(encoding="utf-8")
    assert written == page, "run python docs/make_options.py"
