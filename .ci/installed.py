"""The installed distribution has one top-level name, its types and all its modules."""

import importlib.metadata
from pathlib import Path

import amg

ROOT = Path(__file__).resolve().parent.parent
files = {file.as_posix() for file in importlib.metadata.files("boomerang-amg")}
sources = {path.relative_to(ROOT).as_posix() for path in (ROOT / "amg").rglob("*.py")}
sources |= {
    f"amg/{d}/{path.name}" for d in ("coarsen", "interp") for path in (ROOT / d).glob("*.py")
}

assert not Path(amg.__file__).is_relative_to(ROOT), "amg came from the checkout"
assert not (missing := (sources | {"amg/py.typed"}) - files), missing
names = {file.split("/")[0] for file in files if ".dist-info/" not in file}
assert names == {"amg", ".."}, names  # ".." leads to the command
