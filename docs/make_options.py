"""Write options.md from `amg.Options` and the arguments of a solve: python docs/make_options.py"""

from dataclasses import Field, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from amg.controls import Controls
from amg.options import Options

PAGE = """\
<!-- Written by docs/make_options.py; edit the options and run that. -->
# Options

## Setup

Keywords of `amg.setup` and `amg.solve`, keys under `amg:` in a [run file](runs.md), and
`-pc_amg_*` in PETSc. An option that is left out is chosen from the matrix; `print(M)` and
`M.levels[k].options` show the choices. One that is given is obeyed or refused, never replaced.

| option | values | meaning |
|---|---|---|
{options}

`device` is `"cpu"`, `"cuda"` or `"cuda:1"`. Without it, work happens where the matrix is.

## Solve

Keywords of `M.solve` and `amg.solve`, and keys under `solve:` in a run file, but for `callback`.

| argument | values | default | meaning |
|---|---|---|---|
{controls}
"""


def values(kind: Any, limits: tuple[float, float] | None = None) -> str:
    if get_origin(kind) is Literal:
        return ", ".join(f"`{name}`" for name in get_args(kind))
    if kind in (int, float) and limits:
        return f"{'whole, ' * (kind is int)}{limits[0]:,} to {limits[1]:,}"
    words = {int: "whole number", float: "number", float | None: "number", bool: "`True`, `False`"}
    return words.get(kind, "see meaning")


def row(field: Field, *cells: str) -> str:
    return f"| `{field.name}` | {' | '.join(cells)} | {field.metadata['meaning']} |"


def page() -> str:
    options = (row(f, values(f.metadata["kind"], f.metadata["range"])) for f in fields(Options))
    controls = (row(f, values(f.type), f"`{f.default}`") for f in fields(Controls))
    return PAGE.format(options="\n".join(options), controls="\n".join(controls))


if __name__ == "__main__":
    Path(__file__).with_name("options.md").write_text(page(), encoding="utf-8")
