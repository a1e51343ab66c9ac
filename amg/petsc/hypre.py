"""From the options of PETSc's BoomerAMG to ours."""

from collections.abc import Collection, Mapping
from typing import Any

from amg.options import nearest
from amg.petsc.database import checked, flag, number

THEIRS = "pc_hypre_"
_AMG = "boomeramg_"

_NUMBERS = {
    "strong_threshold": ("theta", float),
    "max_row_sum": ("max_row_sum", float),
    "p_max": ("max_elements", int),
    "truncfactor": ("trunc_factor", float),
    "agg_nl": ("aggressive_levels", int),
    "agg_num_paths": ("aggressive_paths", int),
    "max_levels": ("max_levels", int),
    "max_coarse_size": ("max_coarse", int),
    "numfunctions": ("block_size", int),
}
_GAUSS_SEIDEL = ["SOR/Jacobi", "l1-Gauss-Seidel", "symmetric-SOR/Jacobi", "l1scaled-SOR/Jacobi"]
_BOTH_WAYS = {name.lower() for name in _GAUSS_SEIDEL[2:]}
"""One sweep of these goes forward and backward, and so counts as two."""
_CHOICES = {
    "coarsen_type": ("coarsen", {"PMIS": "pmis", "HMIS": "hmis", "Ruge-Stueben": "rs"}),
    "interp_type": (
        "interp",
        {name: name for name in ("classical", "direct", "multipass", "ext", "ext+i")}
        | {f"{name}-mm": name for name in ("ext", "ext+i", "ext+e")},
    ),
    "relax_type_all": (
        "smoother",
        {"Jacobi": "jacobi", "l1scaled-Jacobi": "l1-jacobi", "Chebyshev": "chebyshev"}
        | dict.fromkeys(_GAUSS_SEIDEL, "gauss-seidel"),
    ),
    "cycle_type": ("cycle", {"V": "v", "W": "w"}),
}
_SWEEPS = ("grid_sweeps_all", "grid_sweeps_down", "grid_sweeps_up")
_TARGETS = {name: target for name, (target, _) in (_NUMBERS | _CHOICES).items()}
_TARGETS |= {"no_cf": "smoother", **dict.fromkeys(_SWEEPS, "sweeps")}
_ONE_CYCLE = {"max_iter": 1, "tol": 0}

_NEAREST_VALUE = {
    "falgout": "Ruge-Stueben",
    "modifiedruge-stueben": "Ruge-Stueben",
    "cljp": "PMIS",
    "multipass-wts": "multipass",
    "fcf-jacobi": "Jacobi",
    "cg": "Chebyshev",
    **dict.fromkeys(["ext+i-cc", "standard", "standard-wts", "ff", "ff1", "ad-wts"], "ext+i"),
    **dict.fromkeys(["block", "block-wtd"], "classical"),
    **dict.fromkeys(["sequential-gauss-seidel", "seqboundary-gauss-seidel"], "l1-Gauss-Seidel"),
    **dict.fromkeys(["backward-sor/jacobi", "backward-l1-gauss-seidel"], "l1-Gauss-Seidel"),
}
_NEAREST_OPTION = {
    "-pc_amg_smoother block-jacobi": ("nodal_relaxation",),
    "-pc_amg_method aggregation, with a near-null space": ("nodal_coarsen", "vec_interp"),
    "-pc_amg_method air": ("restriction_type", "strongthresholdr", "filterthresholdr"),
    "relax_type_all": ("relax_", "outer_relax", "smooth_", "ilu_", "eu_"),
}


def _choice(text: str, choices: Mapping[str, str]) -> str:
    for name, ours in choices.items():
        if name.lower() == text.lower():
            return ours
    if (instead := _NEAREST_VALUE.get(text.lower())) in choices:
        raise ValueError(f"{text!r} is not available; the nearest is {instead!r}")
    raise ValueError(f"{text!r} is not available; {nearest(text, map(str.lower, choices))}")


def _value(name: str, text: str) -> Any:
    if name in _NUMBERS:
        target, kind = _NUMBERS[name]
        return checked(target, number(text, kind))
    if name in _CHOICES:
        return _choice(text, _CHOICES[name][1])
    if name in _SWEEPS:
        return number(text, int)
    if name in _ONE_CYCLE:
        if number(text, float) != _ONE_CYCLE[name]:
            raise ValueError(
                f"the preconditioner is one cycle, so the nearest value is {_ONE_CYCLE[name]}; "
                "for more cycles put it under -ksp_type richardson"
            )
        return None
    if name == "print_statistics" and text.isdecimal():
        return int(text) > 0
    if name in ("no_cf", "print_statistics"):
        return flag(text)
    for instead, starts in _NEAREST_OPTION.items():
        if name.startswith(starts):
            raise ValueError(f"not available; the nearest is {instead}")
    known = [*_TARGETS, *_ONE_CYCLE, "print_statistics"]
    raise ValueError(f"not available; {nearest(name, known)}")


def translated(texts: Mapping[str, str], prefix: str, decided: Collection[str]) -> dict[str, Any]:
    """Our options for the `-pc_hypre_*` ones, less those that are `decided` already."""
    values = {}
    for key, text in texts.items():
        try:
            if key == "type":
                _choice(text, {"boomeramg": ""})
            elif not key.startswith(_AMG):
                raise ValueError(f"not available; the nearest are the -{THEIRS}{_AMG} options")
            elif _TARGETS.get(name := key.removeprefix(_AMG)) not in decided:
                values[name] = _value(name, text)
        except ValueError as error:
            raise ValueError(f"-{prefix}{THEIRS}{key}: {error}") from None
    options = {_TARGETS[name]: values[name] for name in (*_NUMBERS, *_CHOICES) if name in values}
    if options.keys() & {"coarsen", "interp"} and not any("aggressive" in x for x in decided):
        options.setdefault("aggressive_levels", 0)  # or the finest level might not use them
    if options.get("aggressive_levels") == 0:
        options.pop("aggressive_paths", None)
    if values.get("no_cf") is False:
        if options.get("smoother", "jacobi") != "jacobi":
            raise ValueError(
                f"-{prefix}{THEIRS}{_AMG}no_cf: C/F relaxation is not available with this "
                "relax_type_all; the nearest is 'Jacobi'"
            )
        options["smoother"] = "cf-jacobi"
    # hypre's default relaxation goes both ways too, but ours is chosen when none is named.
    both_ways = "relax_type_all" in values and texts[f"{_AMG}relax_type_all"].lower() in _BOTH_WAYS
    if values.keys() & _SWEEPS or (both_ways and "sweeps" not in decided):
        counts = (values.get(side, values.get(_SWEEPS[0], 1)) for side in _SWEEPS[1:])
        options["sweeps"] = checked("sweeps", tuple(count * (1 + both_ways) for count in counts))
    return options | ({"print_statistics": True} if values.get("print_statistics") else {})
