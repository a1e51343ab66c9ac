"""PyAMG's setup keywords as our options, or refused by name."""

from typing import Any

from amg.options import NAMES, Options, nearest

_SMOOTHERS = {
    "gauss_seidel": "gauss-seidel",
    "jacobi": "jacobi",
    "block_jacobi": "block-jacobi",
    "chebyshev": "chebyshev",
}
_SHARED: dict[str, dict[Any, dict[str, Any]]] = {
    # All of these solve the last level exactly, as we do.
    "coarse_solver": {name: {} for name in ("pinv", "pinv2", "splu", "lu", "cholesky")},
    "keep": {True: {}, False: {}},
}
CHOICES: dict[str, dict[str, dict[Any, dict[str, Any]]]] = {
    "classical": _SHARED
    | {
        "strength": {"classical": {}},
        "CF": {"RS": {"coarsen": "rs"}, "PMIS": {"coarsen": "pmis"}},
        "interpolation": {name: {"interp": name} for name in ("classical", "direct")},
    },
    "aggregation": _SHARED
    | {
        "strength": {"symmetric": {}},
        "symmetry": {name: {} for name in ("hermitian", "symmetric", "nonsymmetric")},
        "smooth": {"jacobi": {}},
        "aggregate": {},
        "improve_candidates": {None: {}},
        "diagonal_dominance": {False: {}},
        "BH": {None: {}},
    },
}
"""For each method and keyword, the values that can be honoured and the options that do it."""
_AS_WE_DO: dict[tuple[str, Any], dict[str, Any]] = {
    ("strength", "classical"): {"norm": "min"},
    ("CF", "RS"): {"second_pass": False},
    ("presmoother", "gauss_seidel"): {"sweep": "forward"},
    ("postsmoother", "gauss_seidel"): {"sweep": "backward"},
    ("presmoother", "chebyshev"): {"iterations": 1},
    ("postsmoother", "chebyshev"): {"iterations": 1},
}


def refusal(keyword: str, value: Any, advice: str) -> ValueError:
    shown = "<array>" if hasattr(value, "shape") else f"{value!r:.80}"
    return ValueError(f"PyAMG's {keyword}={shown} is not supported; {advice}")


def translated(method: str, keywords: dict[str, Any]) -> Options:
    ours = {name: value for name, value in keywords.items() if name in NAMES and value is not None}
    origins = dict(zip(ours, ours, strict=True))

    def add(origin: str, options: dict[str, Any]) -> None:
        for name, value in options.items():
            if name in ours and not (isinstance(value, str) and ours[name] == value):
                raise ValueError(f"{origin} and {origins[name]} both set {name}; give one of them")
            ours[name], origins[name] = value, origin

    add("the constructor", {"method": method})
    add("presmoother or postsmoother", _smoothing(keywords))
    known = (*CHOICES[method], "presmoother", "postsmoother", *NAMES)
    for keyword, value in keywords.items():
        if keyword == "B" and method == "aggregation":
            add("B", {} if value is None else {"near_nullspace": value})
        elif keyword in CHOICES[method]:
            add(keyword, _choice(keyword, value, CHOICES[method][keyword]))
        elif keyword not in known:
            raise TypeError(f"unknown option {keyword!r}; {nearest(keyword, known)}")
    if "interpolation" in keywords or "CF" in keywords:
        ours.setdefault("aggressive_levels", 0)  # or other formulas would act on the first levels
    # PyAMG's own GMRES never restarts, and so stalls at the rounding of a float32 cycle.
    ours.setdefault("precision", "double")
    return Options(**ours)


def _split(keyword: str, value: Any, names: Any) -> tuple[Any, dict[str, Any]]:
    """The name and arguments in PyAMG's "name" or ("name", {...}), less those that we do anyway."""
    name, arguments = value if isinstance(value, tuple) and len(value) == 2 else (value, {})
    if not isinstance(name, str | bool | None) or name not in names:
        others = f" or give {' or '.join(map(repr, names))}" * bool(names)
        raise refusal(keyword, value, f"leave it out{others}")
    fixed = _AS_WE_DO.get((keyword, name), {})
    for key in fixed.keys() & arguments.keys():
        if arguments[key] != fixed[key]:
            raise refusal(keyword, value, f"leave {key} out or give {fixed[key]!r}")
    return name, {key: item for key, item in arguments.items() if key not in fixed}


def _choice(keyword: str, value: Any, choices: dict[Any, dict[str, Any]]) -> dict[str, Any]:
    name, arguments = _split(keyword, value, choices)
    if others := arguments.keys() - ({"theta"} if keyword == "strength" else set()):
        raise refusal(keyword, value, f"leave out {', '.join(sorted(others))}")
    return choices[name] | arguments


def _smoothing(keywords: dict[str, Any]) -> dict[str, Any]:
    sides = [side for side in ("presmoother", "postsmoother") if side in keywords]
    if not sides:
        return {}
    names, sweeps = set(), []
    for side in sides:
        name, arguments = _split(side, keywords[side], (*_SMOOTHERS, None))
        key, usual = ("degree", 3) if name == "chebyshev" else ("iterations", 1)
        sweeps.append(arguments.pop(key, usual) if name else 0)
        if arguments:
            raise refusal(side, keywords[side], f"leave out {', '.join(sorted(arguments))}")
        names |= {_SMOOTHERS[name]} if name else set()
    if len(sides) == 1 or len(names) > 1:
        advice = "one smoother serves both sides, so give presmoother and postsmoother alike"
        raise refusal(sides[-1], keywords[sides[-1]], advice)
    return {"sweeps": tuple(sweeps), "smoother": names.pop() if names else None}
