import os
import subprocess
import sys
from pathlib import Path

from support import ROOT


def test_the_solvers_and_options_on_four_ranks():
    files = [str(Path(__file__).with_name(f"test_{name}.py")) for name in ("solvers", "options")]
    launcher = [str(Path(sys.executable).with_name("mpiexec")), "-n", "4", sys.executable]
    flags = ["-xq", "-n", "0", "-p", "no:cacheprovider"]
    run = subprocess.run(
        [*launcher, "-m", "mpi4py", "-m", "pytest", *flags, *files],
        cwd=ROOT,
        env=os.environ | {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1", "MPIEXEC_TIMEOUT": "600"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.count(" passed") == 4
