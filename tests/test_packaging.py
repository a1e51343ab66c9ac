"""`.ci/run` installs the wheel; this keeps the list that it is built from complete."""

import tomllib

from support import ROOT


def test_every_package_is_listed_for_the_build():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {"amg.coarsen", "amg.interp"}
    found |= {".".join(p.parent.relative_to(ROOT).parts) for p in (ROOT / "amg").rglob("*.py")}
    assert set(listed) == found
