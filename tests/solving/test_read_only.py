"""An install, a home and a working folder of which none can be written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import amg

# Root ignores permissions, unless it has given up its capabilities.
IS_ROOT = os.geteuid() == 0
UNPRIVILEGED = ["setpriv", "--inh-caps=-all", "--bounding-set=-all"] if IS_ROOT else []

SCRIPT = """
import os, sys

locked, device = sys.argv[1:]
for folder in ("site/amg", "home", "."):
    try:
        open(os.path.join(locked, folder, "proof"), "x")
    except PermissionError:
        continue
    sys.exit(f"{folder} can be written")

def note(event, args):
    if event == "os.mkdir" or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)):
        if str(args[0]).startswith(os.path.join(locked, "site")):
            print("tried to write", args[0])

sys.addaudithook(note)
import amg

assert amg.__file__.startswith(locked)
print(*amg.solve([[2, -1], [-1, 2]], [0, 3], device=device).x.round(6))
"""


def test_a_read_only_install_solves_and_leaves_nothing_behind(device, tmp_path):
    if IS_ROOT and subprocess.run(" ".join([*UNPRIVILEGED, "true"]), shell=True).returncode:
        pytest.skip("root needs setpriv, and the right to use it")
    locked, scratch = tmp_path / "locked", tmp_path / "scratch"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(amg.__file__).parent, locked / "site" / "amg", ignore=ignore)
    (locked / "home").mkdir()
    scratch.mkdir()
    before = {locked, *locked.rglob("*")}
    for path in before:
        path.chmod(0o555)
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment |= {"HOME": locked / "home", "TMPDIR": scratch, "CUPY_CACHE_DIR": tmp_path}
    environment["PYTHONPATH"] = os.pathsep.join([str(locked / "site"), *sys.path])
    command = [*UNPRIVILEGED, sys.executable, "-B", "-c", SCRIPT, locked, device]
    done = subprocess.run(command, cwd=locked, env=environment, capture_output=True, text=True)
    for path in before:
        path.chmod(0o755)
    assert (done.returncode, done.stdout) == (0, "1.0 2.0\n"), done.stderr
    assert {locked, *locked.rglob("*")} == before
    assert not list(scratch.iterdir())
