import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from support import ROOT, SHARED, has_gpu, real_matrix, relative_residual

import amg
from amg.cli import machine

REAL = ["hazmath_A3", "1138_bus", "sherman1", "orsreg_1", "ldg_diffusion_p5", "recirc_flow"]


@pytest.mark.parametrize(
    ("name", "extra"), [*((name, ()) for name in REAL), (REAL[-1], ("--set", "amg.max_coarse=20"))]
)
def test_real_systems(command, device, name, extra):
    A, path = real_matrix(name), SHARED / "matrices" / f"{name}.mtx.gz"
    ended = command("solve", path, "--device", device, "-o", "x.npy", "--json", *extra)
    exact, x = np.random.default_rng(0).random(A.shape[0]), np.load("x.npy")
    assert ended.status == 0
    assert relative_residual(A, x, A @ exact) <= 1e-8
    assert ended.json["device"].startswith(device)
    assert ended.json["error"] == pytest.approx(np.linalg.norm(x - exact) / np.linalg.norm(exact))
    assert ended.json["levels"][-1]["rows"] <= (20 if extra else 500)


def test_report(command, A):
    status, out, err = command("solve", "A.mtx")
    assert (status, err) == (0, "")
    assert out.startswith("device      cuda:" if has_gpu() else "device      cpu")
    for words in "b = A x*", "level  rows", "converged in", "true ||b - A x||", "error ", "setup ":
        assert words in out
    assert "\x1b" not in out


def test_takes_the_gpu_and_says_so(monkeypatch):
    monkeypatch.setattr(machine, "why_no_gpu", lambda: None)
    monkeypatch.setattr(machine, "gpu_name", lambda index: f"card {index}")
    monkeypatch.setattr("amg.warp.cpu.Cpu.name", "cuda:0")
    monkeypatch.setattr(machine, "select", lambda *_, **__: amg.warp.select("cpu"))
    name, line = machine.choose_device("auto", machine.world())
    assert name == "cuda"
    assert line.startswith("cuda:0, card 0 (CuPy found it")


def test_rhs_guess_and_solution(command, A):
    b = np.random.default_rng(1).random((400, 2))
    np.save("b.npy", b)
    assert command("solve", "A.mtx", "--rhs", "b.npy", "-o", "x.mtx").status == 0
    assert relative_residual(A, scipy.io.mmread("x.mtx"), b) <= 1e-8
    again = command("solve", "A.mtx", "--rhs", "b.npy", "--x0", "x.mtx", "--json").json
    assert (again["iterations"], again["error"]) == (0, None)


def test_the_matrix_file_brings_b(command, A):
    scipy.io.savemat("system.mat", {"A": A, "b": np.arange(400.0)})
    assert "from system.mat" in command("solve", "system.mat", "-o", "x.npy").out
    assert relative_residual(A, np.load("x.npy"), np.arange(400.0)) <= 1e-8
    command("solve", "system.mat", "-o", "x.npy", "--rhs", "ones")
    assert relative_residual(A, np.load("x.npy"), np.ones(400)) <= 1e-8


def test_error_of_a_transposed_solve(command):
    sp.save_npz("A.npz", amg.gallery.convection(7))
    assert command("solve", "A.npz", "--set", "solve.transpose=true", "--json").json["error"] < 1e-6


def test_what_the_null_space_removes_is_reported(command, A):
    sp.save_npz("L.npz", sp.csr_array(A - sp.diags_array(A.sum(axis=1))))
    b = np.random.default_rng(0).random(400)
    out = command("solve", "L.npz", "--rhs=random", "--set=amg.nullspace=constant").out
    assert f"removed     {20 * b.mean() / np.linalg.norm(b):.2e}" in out


def test_json_agrees_with_the_library(command, A):
    settings = "--set", "amg.theta=0.5", "--set", "output.json=run.json"
    record = command("solve", "A.mtx", "--rhs=ones", "--device=cpu", "--json", *settings).json
    M = amg.setup(A, theta=0.5)
    assert record == json.loads(Path("run.json").read_text())
    assert record["residuals"] == M.solve(np.ones(400)).residuals.tolist()
    assert [level["nnz"] for level in record["levels"]] == [level.A.nnz for level in M.levels]
    assert amg.Options(**record["amg"]) == M.options
    assert (record["solve"]["rtol"], record["solve"]["krylov"]) == (1e-8, "cg")
    assert set(record["times"]) == {"load", "setup", "solve"}


def test_a_missed_tolerance_writes_no_solution(command, A):
    arguments = "solve", "A.mtx", "--set", "solve.maxiter=1", "-o", "x.npy", "--json"
    ended = command(*arguments)
    assert (ended.status, ended.json["status"], Path("x.npy").exists()) == (1, "maxiter", False)
    assert ended.err.startswith("amg: error: no convergence")
    assert ended.err.count("\n") == 1
    assert command(*arguments, "--set", "solve.raise_on_failure=false").status == 0
    assert np.load("x.npy").shape == (400,)


def test_bad_input_takes_one_line(refusal, A):
    np.save("short.npy", np.ones(3))
    np.save("nan.npy", np.r_[np.ones(399), np.nan])
    sp.save_npz("wide.npz", A[:10])
    A.data[7] = np.inf
    sp.save_npz("inf.npz", A)
    Path("cut.mtx").write_text(Path("A.mtx").read_text()[:3000])
    assert "none.mtx: No such file" in refusal("solve", "none.mtx")
    assert "must be square, not 10 by 400" in refusal("solve", "wide.npz")
    assert "infinity in row 2" in refusal("solve", "inf.npz")
    assert "cut.mtx: " in refusal("solve", "cut.mtx")
    assert "holds a vector" in refusal("solve", "short.npy")
    assert "short.npy: b has 3 rows, but A has 400" in refusal("solve", "A.mtx", "--rhs=short.npy")
    assert "NaN or an infinity in row 399" in refusal("solve", "A.mtx", "--rhs=nan.npy")
    assert "did you mean 'theta'" in refusal("solve", "A.mtx", "--set", "amg.thetta=0.5")
    assert "KEY=VALUE" in refusal("solve", "A.mtx", "--set", "theta")
    assert "device must be" in refusal("solve", "A.mtx", "--device", "gpu")
    assert "'cuda:99'" in refusal("solve", "A.mtx", "--device", "cuda:99")
    assert "--jsn" in refusal("solve", "A.mtx", "--jsn")


def test_names_stay_text(refusal):
    assert r"[red]\x1b[2J\n.mtx" in refusal("solve", "[red]\x1b[2J\n.mtx")


def test_a_warning_takes_one_line(command, A):
    scipy.io.mmwrite("half.mtx", sp.tril(A))
    err = command("info", "half.mtx").err
    assert err.startswith("amg: warning: half.mtx: the matrix is lower triangular")
    assert err.count("\n") == 1


def test_outputs_are_refused_before_the_work(command, refusal, A):
    before = Path("A.mtx").read_bytes()
    os.link("A.mtx", "same.mtx")
    Path("run.yaml").write_text("matrix: A.mtx\noutput: {json: run.yaml}")
    Path("b.00000").write_text("0 0\n0 1.0\n")
    assert "would overwrite the input A.mtx" in refusal("solve", "A.mtx", "-o", "same.mtx")
    assert "would overwrite the input run.yaml" in refusal("solve", "run.yaml")
    assert "overwrite" in refusal("solve", "A.mtx", "--rhs=b", "--set", "output.json=b.00000")
    assert "both" in refusal("solve", "A.mtx", "-o", "x.npy", "--set", "output.json=x.npy")
    assert ".npy or .mtx" in refusal("solve", "A.mtx", "-o", "x.txt")
    assert "folder none is missing" in refusal("solve", "A.mtx", "-o", "none/x.npy")
    assert command("solve", "A.mtx", "-o", "x.txt").out == ""
    assert Path("A.mtx").read_bytes() == before


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_progress_on_a_terminal():
    script = (
        "from amg.cli.terminal import Terminal, cache\n"
        "with Terminal(True).working('[bold]A'): cache.on_compile[-1]('spmv')"
    )
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=theirs, env=environment
    )
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert (done.returncode, done.stdout) == (0, b"")
    assert "[bold]A: compiling kernel 1 for the first time (spmv)" in shown


def test_a_plain_solve_imports_little(A, tmp_path):
    script = (
        "import sys, amg; assert not {'typer', 'matplotlib'} & set(sys.modules)\n"
        "import amg.cli; amg.cli.main(['solve', 'A.mtx']); print(*sys.modules)"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    out = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    unwanted = {"rich.console", "matplotlib", "ruamel.yaml", "mpi4py"}
    if machine.why_no_gpu() == "there is no NVIDIA driver":
        unwanted.add("cupy")
    assert b"converged in" in out
    assert not unwanted & set(out.decode().split())


def test_bad_coordinates_are_refused_before_the_solve(command, A):
    np.save("nodes.npy", np.ones((7, 2)))
    status, out, err = command("solve", "A.mtx", "--set=coordinates=nodes.npy", "--plot=run.png")
    assert status == 2 and "nodes.npy: coordinates must" in err and "level" not in out


def test_a_tilde_is_the_home_folder(command, A, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("run.yaml").write_text("matrix: ~/A.mtx\ndevice: cpu\noutput: {solution: ~/x.npy}")
    assert command("solve", "run.yaml").status == 0 and np.load("x.npy").shape == (400,)


def test_a_gallery_name_in_place_of_a_file(refusal):
    assert "{gallery: poisson7, n: 50}" in refusal("solve", "poisson7")


def test_rhs_and_x0_take_their_own_vector_from_a_file_of_several(command, refusal, A):
    x = np.arange(400.0)
    np.savez("both.npz", b=A @ x, x0=x)
    np.savez("guess.npz", x0=x, other=x)
    np.savez("lone.npz", b=x)
    for guess in "both.npz", "lone.npz":
        run = command("solve", "A.mtx", "--rhs", "both.npz", "--x0", guess, "--json")
        assert run.status == 0 and run.json["iterations"] == 0
    assert "guess.npz: holds no vector named b" in refusal("solve", "A.mtx", "--rhs", "guess.npz")


def test_a_zip_archive_is_to_be_unpacked(refusal, A):
    with zipfile.ZipFile("A.zip", "w") as archive:
        archive.write("A.mtx")
    assert "unpack it" in refusal("solve", "A.zip")


def test_tabs_may_stand_between_the_words_of_a_run_file(command, A, tmp_path):
    text = "matrix:\tA.mtx\t# typed\n\t\namg: \t{theta:\t0.5,\tsweeps: [1,\t1]\t}\t\n"
    (tmp_path / "run.yaml").write_text(text)
    run = command("solve", "run.yaml", "--json")
    assert run.status == 0 and '"theta": 0.5' in run.out


def test_json_on_a_terminal_has_no_colour_codes(A, tmp_path, monkeypatch):
    pytest.importorskip("colorama")
    monkeypatch.delenv("NUMBA_DISABLE_ERROR_MESSAGE_HIGHLIGHTING", raising=False)
    ours, theirs = os.openpty()
    line = [sys.executable, "-m", "amg", "solve", tmp_path / "A.mtx", "--json", "--device=cpu"]
    with open(ours, "rb", 0) as screen, open(theirs, "wb", 0) as terminal:
        subprocess.run(line, stdout=terminal, cwd=ROOT, check=True)
        terminal.write(b"\nend\n")
        lines = list(iter(screen.readline, b"end\r\n"))
    assert json.loads(b"".join(lines))["status"] == "converged"


def test_a_reader_that_leaves_costs_no_output(A, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    scipy.io.mmwrite(path := tmp_path / "L.mtx", L := sp.tril(A, format="csr"))  # for a warning
    line = [sys.executable, "-m", "amg", "solve", path, "--rhs", "ones", "-o", tmp_path / "x.npy"]
    done = subprocess.run(line, stdout=writer, stderr=writer, timeout=600)
    os.close(writer)
    assert done.returncode == 0
    np.testing.assert_allclose(L @ np.load(tmp_path / "x.npy"), 1, atol=1e-6)


def test_a_right_hand_side_under_another_name(command, A):
    scipy.io.savemat("K.mat", {"K": A, "f": np.ones(400)})
    assert "K.mat: 'f' is not used; if it is the right-hand side" in command("solve", "K.mat").err
    assert command("solve", "K.mat", "--rhs", "ones").err == ""
