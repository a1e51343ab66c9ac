"""The commands, their arguments, and how they end."""

import os
import sys
import traceback
import warnings
from pathlib import Path
from typing import Annotated

import typer

from amg.cli import document, machine, outputs
from amg.cli.document import Item
from amg.cli.info import file_facts, in_words, machine_facts
from amg.cli.run import parse
from amg.cli.single import solve_once
from amg.cli.terminal import Terminal
from amg.cli.tuning import tune

NOT_CONVERGED, BAD_INPUT, OUR_FAULT, INTERRUPTED = 1, 2, 3, 130

app = typer.Typer(add_completion=False, rich_markup_mode=None, help="Algebraic multigrid.")
Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of the report.")]


def _option(*names: str, help: str, metavar: str = "FILE") -> typer.models.OptionInfo:
    return typer.Option(*names, help=help, metavar=metavar)


@app.command()
def solve(
    file: Annotated[Path, typer.Argument(help="A run file (.yaml, .yml) or a matrix.")],
    rhs: Annotated[str | None, _option(help="b: a file, 'ones' or 'random'.")] = None,
    x0: Annotated[str | None, _option(help="The first guess: a file or 'zero'.")] = None,
    output: Annotated[str | None, _option("--output", "-o", help="Save x (.npy, .mtx).")] = None,
    plot: Annotated[str | None, _option(help="Save pictures (.png, .pdf, .svg).")] = None,
    device: Annotated[
        str | None, _option(help="auto (the GPU if any), cpu, cuda or cuda:N.", metavar="NAME")
    ] = None,
    settings: Annotated[
        list[str] | None,
        _option("--set", help="Override a key, as in amg.theta=0.5.", metavar="KEY=VALUE"),
    ] = None,
    as_json: Json = False,
) -> int:
    """Solve a system, or tune options for it."""
    comm = machine.world()
    terminal = Terminal(comm.rank == 0, as_json)
    with comm.agreeing():
        if file.suffix.lower() in outputs.RUN_SUFFIXES:
            tree = document.load(file)
        else:
            tree = Item({"matrix": Item.word(str(file), str(file))}, "the command line")
        for setting in settings or ():
            tree = document.with_setting(tree, setting)
        flags = {"rhs": rhs, "x0": x0, "device": device}
        for key, text in (flags | {"output.solution": output, "output.plot": plot}).items():
            if text is not None:
                tree = tree.with_entry(key.split("."), Item.word(text, "the command line"))
        run = parse(tree)
        if comm.rank == 0:
            outputs.check_outputs(run.outputs, [file, *run.inputs()])
    name, description = machine.choose_device(run.device, comm)
    terminal.field("device", description)
    if run.tuning:
        record, failure = tune(run, name, comm, terminal)
    else:
        with comm.guarded():
            record, failure = solve_once(run, name, comm, terminal)
    with comm.agreeing():
        if comm.rank == 0 and "json" in run.outputs:
            outputs.write_text(run.outputs["json"], outputs.as_json(record))
    if as_json:
        terminal.show(outputs.as_json(record))
    if failure:
        terminal.complain("error", failure)
    return NOT_CONVERGED if failure else 0


@app.command()
def info(
    file: Annotated[Path | None, typer.Argument(help="A matrix.")] = None, as_json: Json = False
) -> int:
    """Describe a matrix, or else the devices and MPI found."""
    terminal = Terminal(True, as_json)
    with terminal.working(f"reading {file}" if file else "looking for devices"):
        facts = file_facts(file) if file else machine_facts()
    for label, text in (in_words(facts) if file else facts).items():
        terminal.field(label, text)
    if as_json:
        terminal.show(outputs.as_json(facts))
    return 0


def _message(error: Exception) -> str | None:
    """The line for a fault in the input or the machine; None for one of ours."""
    if isinstance(error, OSError):
        name = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        return f"{name}{error.strerror or error}"
    if isinstance(error, ValueError | TypeError | ImportError | MemoryError | OverflowError):
        return str(error) or "out of memory"
    if hasattr(error, "format_message"):  # Typer's usage errors have no public class
        return f"{error.format_message()} (see amg --help)"
    return None


def main(arguments: list[str] | None = None) -> int:
    """Run a command and give its exit status. A fault in the input takes one line on stderr."""
    arguments = sys.argv[1:] if arguments is None else arguments
    terminal = Terminal(True)
    # Or colorama, if installed, ends the JSON with an escape code: Open MPI's ranks see a terminal.
    os.environ["NUMBA_DISABLE_ERROR_MESSAGE_HIGHLIGHTING"] = "1"

    def show_warning(message: object, *_: object) -> None:
        terminal.complain("warning", message)

    try:
        terminal.speaks = machine.world().rank == 0
        with warnings.catch_warnings():
            warnings.showwarning = show_warning  # type: ignore[assignment]
            command = typer.main.get_command(app)
            return command.main(arguments or ["--help"], "amg", standalone_mode=False)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except Exception as error:
        if message := _message(error):
            terminal.complain("error", message)
        elif terminal.speaks:
            traceback.print_exc()
        return BAD_INPUT if message else OUR_FAULT
