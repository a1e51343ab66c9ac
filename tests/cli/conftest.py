import json
import os
import shutil
import subprocess
import sys
from typing import NamedTuple

import pytest
import scipy.io
from support import ROOT, mpi_environment

import amg
from amg.cli import main


class Ended(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `amg` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Ended(status, *capsys.readouterr())

    return run


@pytest.fixture
def refusal(command):
    """Runs `amg`, which must refuse in one line, and gives that line."""

    def run(*arguments):
        status, _, err = command(*arguments)
        assert status == 2
        assert err.startswith("amg: error: ")
        assert err.count("\n") == 1
        return err

    return run


@pytest.fixture
def A(tmp_path):
    """A small Laplacian, which is also in A.mtx."""
    A = amg.gallery.poisson5(20)
    scipy.io.mmwrite(tmp_path / "A.mtx", A)
    return A


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Runs `amg` in a process of its own, or under mpiexec if `ranks` is not 0."""
    monkeypatch.chdir(tmp_path)
    path = os.pathsep.join([str(ROOT), *sys.path])

    def run(ranks, *arguments, program=("-m", "amg")):
        line = [sys.executable, *program, *map(str, arguments)]
        if ranks:
            pytest.importorskip("mpi4py")
            mpiexec = shutil.which("mpiexec", path=os.path.dirname(sys.executable)) or "mpiexec"
            line = [mpiexec, "-n", str(ranks), *line]
        env = (mpi_environment() if ranks else os.environ) | {"PYTHONPATH": path}
        return subprocess.run(line, capture_output=True, text=True, env=env, timeout=600)

    return run
