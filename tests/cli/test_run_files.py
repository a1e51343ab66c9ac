import random
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from support import ROOT, relative_residual

import amg
from amg.cli import document, run

CONFIGS = sorted(ROOT.glob("configs/*.yaml"))


def parsed(text, folder):
    (path := folder / "run.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return run.parse(document.load(path))


@pytest.mark.parametrize("method", ["poisson3d", "classical", "aggregation", "air"])
def test_configs(command, device, method):
    path = ROOT / "configs" / f"{method}.yaml"
    record = command("solve", path, "--set", "matrix.n=8", "--device", device, "--json").json
    assert record["amg"]["method"] == method.replace("poisson3d", "classical")
    assert len(record["levels"]) > 1
    assert record["relative_residual"] <= 1e-8
    assert record["iterations"] < 40


def test_paths_are_relative_to_where_they_are_written(command, A):
    Path("case").mkdir()
    np.save("case/b.npy", np.ones(400))
    np.save("b.npy", np.arange(400.0))
    Path("case/run.yml").write_text("matrix: ../A.mtx\nrhs: b.npy\noutput: {solution: x.npy}")
    assert command("solve", "case/run.yml").status == 0
    assert relative_residual(A, np.load("case/x.npy"), np.ones(400)) <= 1e-8
    assert command("solve", "case/run.yml", "--set", "rhs=b.npy", "-o", "y.npy").status == 0
    assert relative_residual(A, np.load("y.npy"), np.arange(400.0)) <= 1e-8


def test_set_overrides_and_removes(command, A):
    Path("run.yaml").write_text("matrix: A.mtx\namg: {theta: 0.1, cycle: w, max_levels: 2}")
    changes = "--set", "amg.theta=0.5", "--set", "amg.cycle=null", "--set", "amg.sweeps=[2, 2]"
    used = command("solve", "run.yaml", "--json", *changes).json["amg"]
    assert [used[key] for key in ("theta", "cycle", "sweeps", "max_levels")] == [
        0.5,
        "v",
        [2, 2],
        2,
    ]


def test_array_options_come_from_files(command):
    K, nodes = amg.gallery.elasticity(4), np.indices((4, 4, 4)).reshape(3, -1).T
    modes, funcs = amg.rigid_body_modes(nodes), np.arange(192) % 3
    scipy.io.mmwrite("K.mtx", K)
    for name, array in ("nodes", nodes), ("modes", modes), ("funcs", funcs):
        np.save(name, array)
    for text, keywords in {
        "dof_func: funcs.npy": {"dof_func": funcs},
        "block_size: 3, near_nullspace: modes.npy": {"block_size": 3, "near_nullspace": modes},
        "block_size: 3, near_nullspace: rigid-body": {"block_size": 3, "near_nullspace": modes},
    }.items():
        Path("run.yaml").write_text(f"matrix: K.mtx\ncoordinates: nodes.npy\namg: {{{text}}}")
        record = command("solve", "run.yaml", "--rhs=ones", "--device=cpu", "--json").json
        expected = amg.solve(amg.read("K.mtx").A, np.ones(192), **keywords)
        assert record["residuals"] == expected.residuals.tolist()


def test_plot(command, device, A):
    image = pytest.importorskip("matplotlib.image")
    np.save("xy.npy", np.indices((20, 20)).reshape(2, -1).T)
    arguments = "--plot", "run.png", "--set", "coordinates=xy.npy", "--device", device
    assert command("solve", "A.mtx", *arguments).status == 0
    lower_right = image.imread("run.png")[600:, 700:]
    assert np.sum(lower_right[..., 0] > lower_right[..., 1] + 0.5) > 1000  # coarse points are red


FLOOD = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)
TOWER = "k0: &k0 [[[x]]]\n" + "".join(f"k{i + 1}: &k{i + 1} [[[*k{i}]]]\n" for i in range(9))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("matrix: A\namg:\n  thetta: 0.5", "line 3: unknown key 'thetta' in amg; did you mean 'th"),
        ("matirx: A", "line 1: unknown key 'matirx' in the run; did you mean 'matrix'"),
        (
            "matrix: A\namg:\n  theta: 1\n  theta: 0",
            "line 4: the key 'theta' is repeated from line 3",
        ),
        ("matrix: A\namg:\ntheta: 0.5", "line 3: theta belongs under amg:"),
        ("matrix: A\namg:\n  rtol: 0.5", "line 3: rtol belongs under solve:"),
        ("matrix: A\namg:\n  theta: 0,5", "line 3: theta must be a number, not '0,5'"),
        ("matrix: A\namg:\n  theta: .nan", "line 3: theta must be from 0 to 1"),
        ("matrix: A\namg:\n  theta:0.5", "line 2: amg must hold lines of `key: value`"),
        ("matrix: A\namg:\n\ttheta: 0.5", "line 3: YAML takes spaces here, not a tab"),
        ("matrix: A\nsolve: {krylov: gmrs}", "line 2: unknown krylov 'gmrs'; did you mean 'gmres'"),
        ("matrix: A\nsolve: {callback: print}", "line 2: unknown key 'callback'"),
        ("matrix: {gallery: poison7, n: 4}", "did you mean 'poisson7'"),
        ("matrix:\n  galery: poisson7", "line 2: unknown key 'galery' in matrix; did you mean"),
        ("matrix: {n: 4, eps: 0.1}", "have a `gallery:` name"),
        ("matrix:\xa0A\nrhs: b", "no-break spaces"),
        ("matrix: {gallery: poisson7}", "needs `n:`"),
        ("matrix: {gallery: poisson7, n: 4, rows: 2}", "unknown key 'rows'"),
        ("matrix: {gallery: poisson7, n: 100000}", "GiB of memory"),
        ("matrix: {gallery: elasticity, n: 2, poisson_ratio: 0.5}", "cannot be built"),
        ("matrix: [A, B]", "matrix must be the name of a file"),
        ("rhs: b", "`matrix:` is missing"),
        ("# nothing", "empty"),
        ("matrix: A\n---\nmatrix: B", "line 2: expected a single document"),
        ("matrix: !!python/name:os.getcwd ''", "has no meaning in a run file"),
        ("matrix: caf\udce9", "not YAML in UTF-8"),
        ("matrix: &m [*m]", "*m names no finished anchor"),
        pytest.param("matrix: " + "[" * 5000, "nested more than 20 deep", id="deep"),
        pytest.param(TOWER, "line 7: nested more than 20 deep", id="deep-aliases"),
        pytest.param(FLOOD, "line 4: over 5000 keys and values", id="many-aliases"),
        pytest.param("matrix: A\n" + "#" * 2**17, "128 KiB at most", id="long"),
    ],
)
def test_faults_are_named(refusal, text, words):
    Path("run.yaml").write_bytes(text.encode(errors="surrogateescape"))
    assert words in refusal("solve", "run.yaml")


def test_other_spellings_mean_the_same(tmp_path):
    clean = "matrix: 007\namg:\n  theta: 0.5\n  cycle: w\nsolve:\n  rtol: 1e-8\n"
    expected = parsed(clean, tmp_path)
    assert expected.sources[0].matrix == tmp_path / "007"
    assert expected.settings == {"amg": {"theta": 0.5, "cycle": "w"}, "solve": {"rtol": 1e-8}}
    for text in (
        clean.encode("utf-8-sig"),
        clean.encode("utf-16"),
        clean.replace("\n", " \r\n"),
        clean.replace("\n", "  # note\n"),
        clean.replace("1e-8", "1.E-08").replace("0.5", ".5"),
        clean.replace("  cycle: w", "  <<: {cycle: w, theta: 0.1}"),
        '{"matrix": "007", "amg": {"theta": 0.5, "cycle": "w"}, "solve": {"rtol": 1e-8}}',
    ):
        assert parsed(text, tmp_path) == expected


def test_damaged_run_files_are_read_or_refused(tmp_path):
    rng, refused = random.Random(0), 0
    pieces = [*"[]{}:,-?&*!|>'\"%@#\t\n\\", "<<: ", "&a ", "*a ", "!!int ", "~", "0x", "9" * 400]
    for _ in range(300):
        text = rng.choice(CONFIGS).read_text()
        text = "\n".join(line.partition("#")[0] for line in text.splitlines())
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.randrange(4) :]
        try:
            parsed(text, tmp_path)
        except ValueError as error:
            refused += 1
            assert "run.yaml: " in str(error), text
    assert 100 < refused < 300


@pytest.mark.parametrize("quote", ['"', "'"])
def test_a_quoted_name_keeps_its_tabs(tmp_path, quote):
    name = "a,\tb\t#-\t.mtx"
    text = f"rhs:\tthé '90s\t# it's\r\nmatrix:\t{quote}{name}\n  c{quote}\t"
    (path := tmp_path / "run.yaml").write_bytes(text.encode("utf-8-sig"))
    assert document.load(path).plain() == {"matrix": f"{name} c", "rhs": "thé '90s"}
