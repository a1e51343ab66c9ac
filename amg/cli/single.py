"""One setup and one solve, and their report."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

import amg
from amg.cli.problem import Problem
from amg.cli.run import ARRAYS, SECTIONS, Run
from amg.cli.terminal import Terminal, counted
from amg.controls import Controls
from amg.io import atomic_output, read_vector
from amg.sparse.comm import Comm
from amg.warp import select


class Stopwatch:
    """Seconds since the last lap, on the slowest rank, with the device's work finished."""

    def __init__(self, comm: Comm) -> None:
        self.comm = comm
        comm.max(0)
        self.start = time.perf_counter()

    def lap(self, M: amg.Hierarchy | None = None) -> float:
        if M is not None:
            with select(M.device).active() as device:
                device.synchronize()
        seconds = self.comm.max(time.perf_counter() - self.start)
        self.start = time.perf_counter()
        return seconds


def solve_once(
    run: Run, device: str, comm: Comm, terminal: Terminal
) -> tuple[dict[str, Any], str | None]:
    """The record for JSON, and the message if the solve failed."""
    (source,), controls = run.sources, run.settings["solve"]
    watch, times, failure = Stopwatch(comm), {}, None
    with terminal.working(f"loading {source.name}"):
        problem = Problem(source, comm, device, run.settings["amg"].get("block_size", 1))
        options = problem.options(run.settings["amg"])
        b = problem.rhs(controls.get("transpose", False))
        points = None
        if "plot" in run.outputs and comm.size == 1 and source.coordinates:
            points = _points(source.coordinates, problem.rows.total)
    times["load"] = watch.lap()
    terminal.field("matrix", f"{source.name}: {problem.A.shape[0]:,} rows")
    for name, origin in sorted(problem.origins.items()):
        terminal.field(name, origin)

    with terminal.working("setting up"):
        watch.lap()
        M = amg.setup(problem.A, device=device, **options)
        times["setup"] = watch.lap(M)
    terminal.say(f"\n{M}\n")
    with terminal.working("solving"):
        watch.lap()
        try:
            result = M.solve(b, problem.x0, **controls)
        except amg.ConvergenceError as missed:
            result, failure = missed.result, str(missed)
        times["solve"] = watch.lap(M)

    error = problem.error(result.x)
    _report(terminal, result, error, times)
    record = _record(run, problem, M, result) | {"error": error, "times": times}
    if (path := run.outputs.get("solution")) and not failure:
        with terminal.working("writing"):
            problem.save(path, result.x)
        terminal.field("solution", str(path))
    if path := run.outputs.get("plot"):
        with terminal.working("drawing"):
            del M  # its times by level include loading the kernels
            M = amg.setup(problem.A, device=device, **options)
            _save_pictures(path, comm, M, result, points)
        terminal.field("plot", str(path))
    return record | {"compiled_kernels": terminal.compiled}, failure


def _points(path: Path, rows: int) -> np.ndarray:
    """Checked before the solve, which a fault in them would waste."""
    points = read_vector(path)
    try:
        return amg.plot.point_of_each_row(points, rows)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _save_pictures(
    path: Path, comm: Comm, M: amg.Hierarchy, result: amg.Result, points: Any
) -> None:
    from matplotlib.figure import Figure

    # Every rank draws, because timing the cycle takes them all.
    figure = amg.plot.overview(M, result, points, Figure())
    with comm.agreeing():
        if comm.rank == 0:
            with atomic_output(path) as stream:
                figure.savefig(stream, format=path.suffix[1:].lower(), dpi=120)


def _report(
    terminal: Terminal, result: amg.Result, error: float | None, times: dict[str, float]
) -> None:
    steps = f"{counted(result.iterations, 'iteration')} of {result.krylov.replace('none', 'AMG')}"
    verdict = "converged in" if result.converged else f"not converged ({result.status}) after"
    terminal.field("result", f"{verdict} {steps}")
    for fallback in result.fallbacks:
        terminal.field("fallback", fallback)
    terminal.field("residual", f"{result.relative_residual:.2e}  true ||b - A x|| / ||b||")
    if result.removed:
        terminal.field("removed", f"{result.removed:.2e}  of b, which lay in the null space")
    if error is not None:
        doubt = "; A is singular or ill-conditioned" * (error > 1e5 * result.relative_residual)
        terminal.field("error", f"{error:.2e}  ||x - x*|| / ||x*||{doubt * (error > 1e-3)}")
    spent = ", ".join(f"{name} {seconds:.3f} s" for name, seconds in times.items())
    if terminal.compiled:
        spent += f" (with {counted(terminal.compiled, 'kernel')} compiled, now cached)"
    terminal.field("time", spent)


def _record(run: Run, problem: Problem, M: amg.Hierarchy, result: amg.Result) -> dict[str, Any]:
    def resolved(options: amg.Options) -> dict[str, Any]:
        given = run.settings["amg"]
        return {k: given.get(k) if k in ARRAYS else v for k, v in options.given().items()}

    controls = asdict(Controls(**run.settings["solve"]))
    if controls["rtol"] is None:
        controls["rtol"] = 1e-5 if result.x.dtype.char in "fF" else 1e-8
    levels = [
        {"rows": level.rows, "nnz": level.nnz, "ranks": level.ranks, "amg": resolved(level.options)}
        for level in M.levels
    ]
    return vars(problem.source) | {
        "device": M.device,
        "ranks": problem.comm.size,
        "amg": resolved(M.options),
        "solve": {name: controls[name] for name in SECTIONS["solve"]} | {"krylov": result.krylov},
        "levels": levels,
        "operator_complexity": M.operator_complexity,
        "grid_complexity": M.grid_complexity,
        "converged": result.converged,
        "status": result.status,
        "cause": result.cause,
        "removed": result.removed,
        "iterations": result.iterations,
        "fallbacks": result.fallbacks,
        "relative_residual": result.relative_residual,
        "residuals": result.residuals,
    }
