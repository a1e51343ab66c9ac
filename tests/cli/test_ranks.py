import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from support import relative_residual

import amg

# Several commands in one launch, since starting the ranks takes longer than the work.
SCRIPT = """
import shlex, sys, amg.cli, amg.gallery as g
whole = g.stencil_matrix
def own_rows_only(stencil, n, rows=None):
    assert n == 4 or len(rows) < n**3 / 3
    return whole(stencil, n, rows)
g.stencil_matrix = own_rows_only
for line in sys.argv[1:]:
    expected, *arguments = shlex.split(line)
    assert amg.cli.main(["solve", *arguments]) == int(expected), line
"""


@pytest.mark.slow
def test_four_ranks(launch, device):
    K, b = amg.gallery.elasticity(5), np.random.default_rng(1).random(375)
    scipy.io.savemat("K.mat", {"A": K, "b": b})
    np.save("nodes.npy", np.indices((5, 5, 5)).reshape(3, -1).T)
    np.save("short.npy", np.ones(3))
    Path("stencil.yaml").write_text(
        f"matrix: {{gallery: poisson7, n: 11}}\ndevice: {device}\n"
        "output: {solution: x.npy, json: run.json, plot: run.svg}"
    )
    Path("file.yaml").write_text(
        f"matrix: K.mat\ncoordinates: nodes.npy\ndevice: {device}\n"
        "amg: {block_size: 3, near_nullspace: rigid-body}"
    )
    commands = [
        "0 stencil.yaml",
        "0 file.yaml -o u.npy",
        "0 file.yaml --set 'tune={repeats: 1, solve: {maxiter: [1,99]}}' --set=output.winner=w.yml",
        "2 file.yaml --rhs short.npy",
        "2 none.mtx",
        "2 file.yaml --set amg.thetta=1",
    ]
    done = launch(4, *commands, program=("-c", SCRIPT))
    assert done.returncode == 0, done.stderr
    assert (done.stdout.count("converged in"), done.stdout.count("the winner")) == (2, 1)
    assert done.stderr.count("amg: error:") == 3

    A, exact = amg.gallery.poisson7(11), np.random.default_rng(0).random(11**3)
    x, record = np.load("x.npy"), json.loads(Path("run.json").read_text())
    assert record["ranks"] == record["levels"][0]["ranks"] == 4
    assert relative_residual(A, x, A @ exact) <= 1e-8
    assert record["error"] == pytest.approx(np.linalg.norm(x - exact) / np.linalg.norm(exact))
    assert relative_residual(K, np.load("u.npy"), b) <= 1e-8
    assert "maxiter: 99" in Path("w.yml").read_text()
    assert "<svg" in Path("run.svg").read_text()


def test_a_rank_that_fails_alone_ends_the_others(launch, A):
    script = (
        "import amg.cli, amg.cli.machine as m\n"
        "def fail(*_, **__): raise MemoryError('no room')\n"
        "if m.world().rank: amg.setup = fail\n"
        "raise SystemExit(amg.cli.main())"
    )
    done = launch(2, "solve", "A.mtx", "--device=cpu", program=("-c", script))
    assert done.returncode == 2
    assert done.stderr.count("amg: error:") == done.stderr.count("no room") == 1


def test_x_is_saved_part_by_part_and_whole_or_not_at_all(launch):
    script = """
import shlex, sys, numpy as np, amg.cli, amg.cli.problem as p, amg.io.writing as w
def watched(path, shape, dtype, pieces):
    def checked():
        for number, piece in enumerate(pieces):
            assert len(piece) <= 134
            if number == 1 and path.name == "old.npy":
                raise OSError(28, "No space left on device")
            yield piece
    w.write_pieces(path, shape, dtype, checked())
p.write_pieces = watched
for line in sys.argv[1:]:
    expected, *arguments = shlex.split(line)
    assert amg.cli.main(["solve", "run.yaml", *arguments]) == int(expected), line
"""
    A, rng = amg.gallery.poisson5(20), np.random.default_rng(0)
    b, B = rng.random(400), rng.random((400, 2))
    np.save("B.npy", B)
    Path("old.npy").write_text("old")
    Path("run.yaml").write_text("matrix: {gallery: poisson5, n: 20}\ndevice: cpu\nrhs: random")
    commands = ["2 -o old.npy", "0 -o x.npy", "0 -o x.mtx"]
    commands += ["0 --rhs B.npy -o y.npy", "0 --rhs B.npy -o y.mtx"]
    done = launch(3, *commands, program=("-c", script))
    assert done.returncode == 0, done.stderr
    assert done.stderr == "amg: error: old.npy: No space left on device\n"
    assert Path("old.npy").read_text() == "old" and not list(Path().glob(".amg*"))
    for npy, mtx, rhs in ("x.npy", "x.mtx", b), ("y.npy", "y.mtx", B):
        x = np.load(npy)
        assert x.shape == rhs.shape and relative_residual(A, x, rhs) <= 1e-8
        np.testing.assert_array_equal(scipy.io.mmread(mtx).reshape(x.shape), x)
