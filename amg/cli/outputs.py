"""A run's files: refused before the work where they could not be written, then written whole."""

import glob
import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from amg.io import atomic_output

RUN_SUFFIXES = (".yaml", ".yml")
_SUFFIXES = {"solution": (".npy", ".mtx"), "plot": (".png", ".pdf", ".svg"), "winner": RUN_SUFFIXES}


def check_outputs(outputs: dict[str, Path], inputs: list[Path]) -> None:
    files = list(inputs)
    for path in inputs:  # hypre's parts are read under the name of their stem or their folder
        stem = f"{glob.escape(str(path))}/*" if path.is_dir() else glob.escape(_stem(path))
        files += map(Path, glob.glob(f"{stem}.{'[0-9]' * 5}"))
    taken: dict[Path, str] = {}
    for kind, path in outputs.items():
        if kind in _SUFFIXES and path.suffix.lower() not in _SUFFIXES[kind]:
            raise ValueError(
                f"{path}: the {kind}'s name must end in {' or '.join(_SUFFIXES[kind])}"
            )
        for source in files:
            if path.exists() and source.exists() and path.samefile(source):
                raise ValueError(f"{path}: would overwrite the input {source}")
        if (other := taken.setdefault(path.resolve(), kind)) != kind:
            raise ValueError(f"{path}: is named for both the {other} and the {kind}")
        if path.is_dir():
            raise ValueError(f"{path}: is a folder")
        if not path.exists() and not os.access(path.parent, os.W_OK):
            raise ValueError(f"{path}: the folder {path.parent} is missing or cannot be written")
    if "plot" in outputs:
        from amg.plot import require_matplotlib

        require_matplotlib()


def _stem(path: Path) -> str:
    return str(path.with_suffix("") if path.suffix[1:].isdigit() else path)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None  # JSON has no NaN
    return str(value) if isinstance(value, Path) else value


def as_json(record: dict[str, Any]) -> str:
    return json.dumps(_plain(record), indent=2)


def write_text(path: Path, text: str) -> None:
    with atomic_output(path) as stream:
        stream.write(text.rstrip("\n").encode() + b"\n")
