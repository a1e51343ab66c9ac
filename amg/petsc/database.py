"""PETSc's options database, as one preconditioner sees it."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from amg.options import Options, check_choice, nearest

OURS = "pc_amg_"
_ARRAYS = {
    "near_nullspace": "attach the vectors with Mat.setNearNullSpace",
    "dof_func": "give it as amg.petsc.PC(dof_func=...), or set the matrix's block size",
}
_KINDS = {option.name: option.metadata["kind"] for option in fields(Options)}
_TRUTH = {"": True, "1": True, "true": True, "yes": True, "on": True}
_TRUTH |= {"0": False, "false": False, "no": False, "off": False}


def read(prefix: str, family: str) -> dict[str, str]:
    """The text of each `-<prefix><family><name>`. PETSc ignores the case of a name."""
    from petsc4py import PETSc

    start, database = (prefix + family).lower(), PETSc.Options()
    # `getAll` cuts values at a space, and does not mark an option as used.
    keys = (key for key in database.getAll() if key.lower().startswith(start))
    return {key[len(start) :].lower(): database.getString(key, "") or "" for key in keys}


def flag(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise ValueError(f"expected true or false, not {text!r}")
    return _TRUTH[text.lower()]


def number(text: str, kind: type) -> Any:
    try:
        return kind(text)
    except ValueError:
        raise ValueError(f"expected a {'whole ' * (kind is int)}number, not {text!r}") from None


def checked(name: str, value: Any) -> Any:
    return getattr(Options(**{name: value}), name)


def _value(name: str, text: str) -> Any:
    if name in _ARRAYS:
        raise ValueError(f"an array is no option; {_ARRAYS[name]}")
    if name == "reuse":
        return flag(text)
    if name == "device":
        return text.lower()
    if name == "nullspace":
        return check_choice(name, text.lower(), ["constant"])
    if name == "sweeps":
        counts = tuple(number(part, int) for part in text.split(","))
        return checked(name, counts[0] if len(counts) == 1 else counts)
    if name not in _KINDS:
        raise ValueError(f"unknown option; {nearest(name, [*_KINDS, 'device', 'reuse'])}")
    kind = _KINDS[name]
    return checked(name, number(text, kind) if kind in (int, float) else text.lower())


def parsed(texts: Mapping[str, str], prefix: str) -> dict[str, Any]:
    """The values of the `-pc_amg_*` options."""
    values = {}
    for name, text in texts.items():
        try:
            values[name] = _value(name, text)
        except ValueError as error:
            raise ValueError(f"-{prefix}{OURS}{name}: {error}") from None
    return values
