"""What a run asks for, checked before any work. `amg:` and `solve:` take the library's names."""

from __future__ import annotations

import difflib
import inspect
import math
import re
import sys
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from amg import controls, gallery, options
from amg.cli.document import Item
from amg.controls import Controls
from amg.options import Options, check_choice, check_number

SECTIONS = {
    "amg": options.NAMES,
    "solve": tuple(name for name in controls.NAMES if name != "callback"),
}
ARRAYS = tuple(option.name for option in fields(Options) if option.type == "Any")
"""The options that take an array, which a run gives as a file."""
WORDS = {
    "rhs": ("ones", "random"),
    "x0": ("zero",),
    "nullspace": ("constant", "rigid-body"),
    "near_nullspace": ("rigid-body",),
}
"""What may stand in place of a file."""
MAX_COMBINATIONS = 10_000

Settings = dict[str, dict[str, Any]]
"""The keywords under "amg" and under "solve"."""


@dataclass(frozen=True)
class Source:
    """Where a system comes from. A matrix that is not a file is a gallery name with arguments."""

    matrix: Path | dict[str, Any]
    rhs: Path | str | None = None
    x0: Path | str | None = None
    coordinates: Path | None = None

    @property
    def name(self) -> str:
        if isinstance(self.matrix, Path):
            return str(self.matrix)
        arguments = (f"{key}={value}" for key, value in self.matrix.items() if key != "gallery")
        return f"{self.matrix['gallery']}({', '.join(arguments)})"


@dataclass(frozen=True)
class Tuning:
    choices: dict[tuple[str, str], list[Any]]
    """The values to try, by section and name."""
    solves_per_setup: int
    repeats: int


@dataclass(frozen=True)
class Run:
    sources: list[Source]
    device: str
    settings: Settings
    outputs: dict[str, Path]
    tuning: Tuning | None

    def inputs(self) -> list[Path]:
        values = [value for source in self.sources for value in vars(source).values()]
        values += self.settings["amg"].values()
        for choices in self.tuning.choices.values() if self.tuning else ():
            values += choices
        return [value for value in values if isinstance(value, Path)]


_SOURCE = tuple(part.name for part in fields(Source))
_KEYS = (*_SOURCE, "device", *SECTIONS, "output", "tune")


def parse(document: Item) -> Run:
    if document.value is None:
        raise document.error("the run file is empty; it needs at least `matrix:`")
    _check_nesting(document)
    top = document.section("the run", _KEYS)
    settings = {
        section: {name: _value(section, name, item) for name, item in _under(top, section).items()}
        for section in SECTIONS
    }
    tune = _under(top, "tune", (*SECTIONS, "systems", "solves_per_setup", "repeats"))
    if systems := tune.get("systems"):
        for key in top.keys() & set(_SOURCE):
            raise top[key].error(f"with tune.systems, {key} belongs in each of the systems")
        parts = _list(systems, "tune.systems")
        sources = [_source(part, part.section("a system", _SOURCE)) for part in parts]
    else:
        sources = [_source(document, top)]
    tuning = _tuning(top, tune) if "tune" in top else None
    kinds = ("json", "winner") if tuning else ("solution", "json", "plot")
    name = "the output of a run with tune" if tuning else "output"
    outputs = top["output"].section(name, kinds) if "output" in top else {}
    paths = {kind: item.path(f"output.{kind}") for kind, item in outputs.items()}
    return Run(sources, _device(top.get("device")), settings, paths, tuning)


def _check_nesting(document: Item) -> None:
    """A lost indent is likelier than a misspelling of some other key."""
    for key, item in document.value.items() if isinstance(document.value, dict) else ():
        for section, names in SECTIONS.items():
            if key in names:
                raise item.error(f"{key} belongs under {section}: ({section}.{key})")


def _under(parent: dict[str, Item], key: str, keys: tuple[str, ...] = ()) -> dict[str, Item]:
    if key not in parent:
        return {}
    if key in SECTIONS and isinstance(entries := parent[key].value, dict):
        (other,) = SECTIONS.keys() - {key}
        for name in entries.keys() & set(SECTIONS[other]):
            raise entries[name].error(f"{name} belongs under {other}:, not {key}:")
    return parent[key].section(key, keys or SECTIONS[key])


def _list(item: Item, name: str) -> list[Item]:
    if not isinstance(item.value, list) or not item.value:
        raise item.error(f"{name} must be a list, such as [a, b], with at least one entry")
    return item.value


def _file_or_word(name: str, item: Item) -> Path | str:
    return item.text if item.text in WORDS.get(name, ()) else item.path(name)


def _value(section: str, name: str, item: Item) -> Any:
    if item.value is None:
        return None
    if name in ARRAYS:
        return _file_or_word(name, item)
    with item.blamed():
        (Options if section == "amg" else Controls)(**{name: item.plain()})
    return item.plain()


def _device(item: Item | None) -> str:
    if item and not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", item.text):
        raise item.error(f"device must be auto, cpu, cuda or cuda:<number>, not {item.plain()!r}")
    return item.text if item else "auto"


def _source(owner: Item, entries: dict[str, Item]) -> Source:
    if not (matrix := entries.get("matrix")):
        raise owner.error("`matrix:` is missing; give a file, or `gallery:` and `n:` under it")
    files: dict[str, Any] = {
        name: _file_or_word(name, entries[name]) for name in _SOURCE[1:] if name in entries
    }
    is_file = not isinstance(matrix.value, dict)
    if is_file and matrix.text in gallery.CASES and not matrix.path("matrix").exists():
        wanted = f"matrix: {{gallery: {matrix.text}, n: 50}}"
        raise matrix.error(f"there is no such file; for the gallery's, a run file says `{wanted}`")
    return Source(matrix.path("matrix") if is_file else _gallery(matrix), **files)


def _gallery(matrix: Item) -> dict[str, Any]:
    if not (named := matrix.value.get("gallery")) or named.value is None:
        for key in difflib.get_close_matches("gallery", matrix.value.keys() - {"gallery"}, 1):
            raise matrix.value[key].error(f"unknown key {key!r} in matrix; did you mean 'gallery'?")
        raise matrix.error("matrix must be a file, or have a `gallery:` name and `n:` under it")
    with named.blamed():
        name = check_choice("gallery", named.plain(), gallery.CASES)
    parameters = inspect.signature(gallery.CASES[name].build, eval_str=True).parameters
    kinds = {key: p.annotation for key, p in parameters.items() if p.annotation in (int, float)}
    entries = matrix.section("matrix", ("gallery", *kinds))
    if "n" not in entries:
        raise matrix.error(f"{name} needs `n:`, the number of grid points a side")
    arguments: dict[str, Any] = {"gallery": name}
    for key, kind in kinds.items():
        if item := entries.get(key):
            limits = (-sys.float_info.max, sys.float_info.max) if kind is float else (0, 2**63)
            with item.blamed():
                low, high = (2, 10**6) if key == "n" else limits
                arguments[key] = check_number(key, item.plain(), kind, low, high)
    return arguments


def _tuning(top: dict[str, Item], tune: dict[str, Item]) -> Tuning:
    choices = {}
    for section in SECTIONS:
        fixed = _under(top, section)
        for name, item in _under(tune, section).items():
            if name in fixed:
                raise fixed[name].error(f"{section}.{name} is both given and tuned")
            parts = _list(item, f"tune.{section}.{name}")
            choices[section, name] = [_value(section, name, part) for part in parts]
    for name, item in (_under(top, "solve") | _under(tune, "solve")).items():
        if name == "fallback" and item.plain() not in (False, [False]):
            raise item.error("tune runs with fallback off, so that each candidate stands alone")
    if (count := math.prod(map(len, choices.values()))) > MAX_COMBINATIONS:
        raise top["tune"].error(f"{count} combinations are more than {MAX_COMBINATIONS}")
    counts = {"solves_per_setup": 1, "repeats": 3}
    for name in counts.keys() & tune.keys():
        with tune[name].blamed():
            counts[name] = check_number(name, tune[name].plain(), int, 1, 10**9)
    return Tuning(choices, **counts)
