import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, has_gpu, mpi_environment


def launch(ranks, names, *selection):
    import petsc4py

    # The MPI that PETSc was built with, which need not be the first on the path.
    beside = Path(petsc4py.get_config()["PETSC_DIR"], "bin")
    launcher = [shutil.which("mpiexec", path=beside) or "mpiexec", "-n", str(ranks), sys.executable]
    files = [str(Path(__file__).with_name(f"test_{name}.py")) for name in names]
    flags = ["-xq", "-n", "0", "-p", "no:cacheprovider", *selection]
    run = subprocess.run(
        [*launcher, "-m", "mpi4py", "-m", "pytest", *flags, *files],
        cwd=ROOT,
        env=mpi_environment() | {"MPIEXEC_TIMEOUT": "600"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.count(" passed") == ranks


def test_the_solvers_and_options_on_four_ranks():
    launch(4, ["solvers", "options", "devices"], "-m", "not gpu")


@pytest.mark.gpu
@pytest.mark.skipif(not has_gpu(), reason="needs a GPU")
def test_two_ranks_on_a_shared_gpu():
    launch(2, ["devices"], "-m", "gpu")
