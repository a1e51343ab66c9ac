"""Try every combination of some options and rank them by time."""

import io
import itertools
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import amg
from amg.cli.outputs import write_text
from amg.cli.problem import Problem
from amg.cli.run import Run, Settings, Tuning
from amg.cli.single import Stopwatch
from amg.cli.terminal import Terminal, counted, printable
from amg.sparse.comm import Comm
from amg.summary import aligned


@dataclass
class Candidate:
    values: tuple[Any, ...]
    settings: Settings
    measures: list[dict[str, Any]] = field(default_factory=list)
    """Iterations and warm times, for each system that it solved."""
    failures: list[str] = field(default_factory=list)

    def total(self, name: str) -> Any:
        return sum(measure[name] for measure in self.measures)

    def cost(self, solves_per_setup: int) -> float:
        return self.total("setup") + solves_per_setup * self.total("solve")


def candidates(settings: Settings, tuning: Tuning) -> list[Candidate]:
    found = []
    for values in itertools.product(*tuning.choices.values()):
        own = {section: dict(given) for section, given in settings.items()}
        for (section, name), value in zip(tuning.choices, values, strict=True):
            if value is not None:
                own[section][name] = value
        own["solve"]["fallback"] = False
        found.append(Candidate(values, own))
    return found


def ranked(tried: list[Candidate], solves_per_setup: int) -> list[Candidate]:
    return sorted(tried, key=lambda c: (len(c.failures), c.cost(solves_per_setup)))


def _measure(problem: Problem, settings: Settings, device: str, repeats: int) -> dict[str, Any]:
    options = problem.options(settings["amg"])
    controls = settings["solve"] | {"raise_on_failure": True}
    b = problem.rhs(controls.get("transpose", False))
    laps = []
    for _ in range(1 + repeats):
        watch = Stopwatch(problem.comm)
        M = amg.setup(problem.A, device=device, **options)
        setup = watch.lap(M)
        iterations = M.solve(b, problem.x0, **controls).iterations
        laps.append((setup, watch.lap(M)))
        del M  # or two hierarchies would have to fit
    setup, solve = map(min, zip(*laps[1:], strict=True))  # the first pass compiles
    return {"system": problem.source.name, "iterations": iterations, "setup": setup, "solve": solve}


def tune(
    run: Run, device: str, comm: Comm, terminal: Terminal
) -> tuple[dict[str, Any], str | None]:
    """The record for JSON, and the message if no candidate solved every system."""
    tuning = run.tuning
    assert tuning is not None
    tried = candidates(run.settings, tuning)
    block_size = math.lcm(*(c.settings["amg"].get("block_size", 1) for c in tried))
    for source in run.sources:
        with terminal.working(f"loading {source.name}"), comm.guarded():
            problem = Problem(source, comm, device, block_size)
        terminal.field("matrix", f"{source.name}: {problem.A.shape[0]:,} rows")
        terminal.field("b", problem.origins["b"])
        for number, candidate in enumerate(tried, 1):
            with terminal.working(f"{source.name}: candidate {number} of {len(tried)}"):
                try:
                    with comm.guarded(amg.ConvergenceError):
                        measure = _measure(problem, candidate.settings, device, tuning.repeats)
                    candidate.measures.append(measure)
                except (amg.ConvergenceError, ValueError, MemoryError) as error:
                    where = f"{source.name}: " * (len(run.sources) > 1)
                    candidate.failures.append(f"{where}{error}")
    tried = ranked(tried, tuning.solves_per_setup)
    terminal.say(f"\n{_table(tried, tuning)}\n")
    record: dict[str, Any] = {"device": device, "ranks": comm.size, "winner": None}
    record["solves_per_setup"] = tuning.solves_per_setup
    record["ranking"] = [
        c.settings
        | {"cost": None if c.failures else c.cost(tuning.solves_per_setup)}
        | {"systems": c.measures, "failures": c.failures}
        for c in tried
    ]
    if tried[0].failures:
        return record, f"every candidate failed, the best with: {tried[0].failures[0]}"
    record["winner"] = _as_yaml(run, tried[0].settings, device, None)
    terminal.say(f"# the winner, as a run file\n{record['winner']}".rstrip())
    if path := run.outputs.get("winner"):
        with comm.agreeing():
            if comm.rank == 0:
                write_text(path, _as_yaml(run, tried[0].settings, device, path.parent))
    return record, None


def _table(tried: list[Candidate], tuning: Tuning) -> str:
    names = [name for _, name in tuning.choices]
    rows = [("rank", *names, "iterations", "setup, ms", "solve, ms", "cost, ms", "")]
    for rank, c in enumerate(tried, 1):
        values = ["default" if value is None else printable(str(value)) for value in c.values]
        if c.failures:
            cause = printable(c.failures[0].partition("; ")[0])
            rows.append(("failed", *values, *["-"] * 4, cause))
        else:
            times = c.total("setup"), c.total("solve"), c.cost(tuning.solves_per_setup)
            figures = [str(c.total("iterations")), *(f"{1e3 * t:,.1f}" for t in times)]
            rows.append((str(rank), *values, *figures, ""))
    solves = counted(tuning.solves_per_setup, "solve")
    title = f"cost is a warm setup and {solves}, best of {tuning.repeats}"
    return "\n".join([title, *aligned(rows, ">" + "<" * len(names) + ">>>><")])


def _as_yaml(run: Run, settings: Settings, device: str, folder: Path | None) -> str:
    """A run file to be kept in `folder`, or anywhere."""
    from ruamel.yaml import YAML

    def portable(value: Any) -> Any:
        if isinstance(value, Path):
            path = value.parent.resolve() / value.name
            # The dot keeps a file called "ones" a file.
            return (
                os.path.join(".", os.path.relpath(path, folder.resolve())) if folder else str(path)
            )
        if isinstance(value, dict):
            return {key: portable(v) for key, v in value.items() if v is not None and v != {}}
        return [portable(item) for item in value] if isinstance(value, list) else value

    systems = [vars(source) for source in run.sources]
    document: dict[str, Any] = {"device": device, **settings}
    if len(systems) == 1:
        document = systems[0] | document
    elif run.tuning:
        document["tune"] = {"solves_per_setup": run.tuning.solves_per_setup, "systems": systems}
    yaml, text = YAML(), io.StringIO()
    yaml.width = 4096
    yaml.dump(portable(document), text)
    return text.getvalue()
