"""The command `amg`."""

from amg.cli.commands import main

__all__ = ["main"]
