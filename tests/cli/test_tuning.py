from pathlib import Path

import pytest
from support import ROOT

from amg.cli.tuning import Candidate, ranked

RUN = """
matrix: ../A.mtx
rhs: ones
tune:
  amg: {theta: [0.25, 0.5], max_levels: [1, null]}
  repeats: 1
  solves_per_setup: 7
solve: {maxiter: 26, rtol: 1e-10, raise_on_failure: false}
output: {winner: ../best/run.yaml}
"""


def test_failures_come_last_and_the_winner_reproduces(command, device, A):
    Path("case").mkdir(), Path("best").mkdir()
    Path("case/run.yaml").write_text(RUN)
    ended = command("solve", "case/run.yaml", "--device", device, "--set=amg.sweeps=1", "--json")
    best, second, *failed = ended.json["ranking"]
    assert [c["amg"].get("max_levels") for c in (best, second, *failed)] == [None, None, 1, 1]
    assert all("no convergence" in c["failures"][0] and c["cost"] is None for c in failed)
    (measure,) = best["systems"]
    assert best["cost"] == pytest.approx(measure["setup"] + 7 * measure["solve"])
    assert best["cost"] <= second["cost"]
    Path("printed.yaml").write_text(ended.json["winner"])
    for path in "best/run.yaml", "printed.yaml":
        again = command("solve", path, "--json").json
        assert again["iterations"] == measure["iterations"]
        assert (again["amg"]["theta"], again["solve"]["fallback"]) == (best["amg"]["theta"], False)
        assert again["device"].startswith(device)


def test_solves_per_setup_decides():
    quick_setup = Candidate(("a",), {}, [{"setup": 1, "solve": 2}])
    quick_solve = Candidate(("b",), {}, [{"setup": 5, "solve": 1}])
    failed = Candidate(("c",), {}, [], ["diverged"])
    assert ranked([failed, quick_solve, quick_setup], 1) == [quick_setup, quick_solve, failed]
    assert ranked([failed, quick_solve, quick_setup], 9) == [quick_solve, quick_setup, failed]


def test_several_systems(command):
    systems = "[{matrix: {gallery: poisson7, n: 7}}, {matrix: {gallery: anisotropic, n: 15}}]"
    changes = f"--set=tune.systems={systems}", "--set=tune.repeats=1", "--set=output.winner=w.yaml"
    status, out, _ = command("solve", ROOT / "configs" / "tune.yaml", *changes)
    assert (status, "failed" in out) == (0, False)
    assert "\n  12  " in out
    (only,) = command("solve", "w.yaml", "--json").json["ranking"]
    assert [m["system"] for m in only["systems"]] == ["poisson7(n=7)", "anisotropic(n=15)"]


def test_no_winner(command, A):
    status, out, err = command("solve", "A.mtx", "--set=tune.solve.maxiter=[0, 1]")
    assert (status, out.count("failed")) == (1, 2)
    assert err.startswith("amg: error: every candidate failed")


def test_nothing_given_is_ignored(refusal, A):
    tune = "solve", "A.mtx", "--set=tune.amg.theta=[0.1, 0.2]"
    assert "both given and tuned" in refusal(*tune, "--set=amg.theta=0.5")
    assert "fallback off" in refusal(*tune, "--set=solve.fallback=true")
    assert "a run with tune" in refusal(*tune, "-o", "x.npy")
    assert "must be a list" in refusal(*tune, "--set=tune.amg.cycle=w")
    assert "theta must be from 0 to 1" in refusal(*tune, "--set=tune.amg.theta=[0.5, 2]")
    assert "belongs in each" in refusal(*tune, "--set=tune.systems=[{matrix: A.mtx}]")
