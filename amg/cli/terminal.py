"""What the command shows: results on stdout, and progress on stderr if that is a terminal."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

from amg.warp import cache


def printable(text: str) -> str:
    """One line with control characters spelt out, since file names and keys come from outside."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


class Terminal:
    """Only one rank `speaks`. With `as_json`, stdout is kept for the JSON."""

    def __init__(self, speaks: bool, as_json: bool = False) -> None:
        self.speaks, self.as_json = speaks, as_json
        self.compiled = 0

    def say(self, text: str = "") -> None:
        if not self.as_json:
            self.show(text)

    def show(self, text: str, stream: TextIO | None = None) -> None:
        """A reader that has left, as `head` does, must not cost the run its files."""
        stream = stream or sys.stdout
        try:
            if self.speaks:
                print(text, file=stream, flush=True)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

    def field(self, label: str, text: str) -> None:
        self.say(f"{label:<12}{printable(text)}")

    def complain(self, kind: str, message: object) -> None:
        self.show(f"amg: {kind}: {printable(str(message))}", sys.stderr)

    @contextmanager
    def working(self, task: str) -> Iterator[None]:
        """Show a spinner, the time so far and the kernel being compiled, and count those."""
        progress = None

        def on_compile(kernel: str) -> None:
            self.compiled += 1
            if progress:
                note = f"compiling kernel {self.compiled} for the first time ({kernel.strip('_')})"
                progress.update(bar, description=f"{printable(task)}: {note}", refresh=True)

        with ExitStack() as stack:
            if self.speaks and sys.stderr.isatty():
                from rich.console import Console
                from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

                text = TextColumn("{task.description}", markup=False)
                columns = SpinnerColumn(), TimeElapsedColumn(), text
                progress = Progress(*columns, console=Console(stderr=True), transient=True)
                bar = progress.add_task(printable(task))
                stack.enter_context(progress)
            cache.on_compile.append(on_compile)
            stack.callback(cache.on_compile.remove, on_compile)
            yield
