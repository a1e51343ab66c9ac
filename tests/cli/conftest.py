import json
from typing import NamedTuple

import pytest
import scipy.io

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
