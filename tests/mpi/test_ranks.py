"""Each launch runs the `check_` functions of one script in ranks/, since starting ranks is slow.

To run some by hand: mpiexec -n 3 python tests/mpi/ranks/failures.py cpu 3 bad_matrices
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import has_gpu, mpi_environment

pytest.importorskip("mpi4py")
SCRIPTS = Path(__file__).parent / "ranks"
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
pytestmark = pytest.mark.skipif(not MPIEXEC, reason="needs mpiexec")


def launch(script, device, splits, *only):
    """`splits` cuts the ranks into communicators: "5,2+3" is one of five, then two side by side."""
    path = SCRIPTS / f"{script}.py"
    ranks = sum(map(int, splits.split(",")[0].split("+")))
    command = [MPIEXEC, "-n", str(ranks), sys.executable, str(path), device, splits, *only]
    done = subprocess.run(command, env=mpi_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    checks = re.findall(r"^def check_(\w+)", path.read_text(), re.MULTILINE)
    # Not from the start of a line: a rank that ends may write a colour code before the last one.
    passed = re.findall(r"passed (\w+) in", done.stdout)
    assert passed == list(only or checks), done.stdout + done.stderr


@pytest.mark.parametrize(
    ("script", "splits"),
    [("scaling", "3,1+2"), ("failures", "3"), ("updates", "3"), ("mechanics", "2")],
)
def test_on_the_cpu(script, splits):
    launch(script, "cpu", splits)


def test_the_library_in_double_precision(monkeypatch):
    monkeypatch.setenv("ONLY_FLOAT64", "1")
    launch("library", "cpu", "3,1+2")


def test_the_hierarchy_is_that_of_one_process():
    checks = "interpolations_entry_by_entry", "a_level_moves_without_its_transfers"
    launch("solver", "cpu", "3", *checks, "the_cycle_is_that_of_one_process")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "splits"),
    [
        ("library", "5,2+3,1+1+1+1+1"),
        ("scaling", "8,1+7,2+6,3+5,4+4"),
        ("solver", "3"),
        ("rescues", "3"),
        ("leaks", "2"),
    ],
)
def test_every_type_option_and_size(script, splits):
    launch(script, "cpu", splits)


@pytest.mark.gpu
@pytest.mark.skipif(not has_gpu(), reason="needs a GPU")
@pytest.mark.parametrize(
    ("script", "splits"),
    [("library", "2"), ("scaling", "4,2+2"), ("solver", "2"), ("failures", "2")],
)
def test_on_a_shared_gpu(script, splits):
    launch(script, "cuda", splits)


@pytest.mark.gpu
@pytest.mark.skipif(not has_gpu(), reason="needs a GPU")
def test_updates_on_a_shared_gpu():
    launch("updates", "cuda", "2")
