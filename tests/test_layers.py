"""Imports run one way."""

import ast
import graphlib
import importlib.util
import subprocess
import sys

from support import ROOT

LAYERS = [
    {"warp"},
    {"sparse"},
    {"coarsen", "interp", "smooth", "krylov"},
    None,  # the hierarchy: every module that is not named
    {"api", ""},
    {"cli", "petsc"},
    {"__main__"},
]
COMPILERS = ("numba", "llvmlite", "cupyx.jit")


def sources():
    for folder in ("amg", "coarsen", "interp"):
        for path in (ROOT / folder).rglob("*.py"):
            parts = [p for p in path.relative_to(ROOT).with_suffix("").parts if p != "__init__"]
            name = ".".join(parts if folder == "amg" else ["amg", *parts])
            yield name, name if path.stem == "__init__" else name.rpartition(".")[0], path


def imported(node, package):
    """The dotted names that a tree imports when it runs."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported(child, package)


IMPORTS = {
    name: set(imported(ast.parse(path.read_text()), package)) for name, package, path in sources()
}


def ours(names):
    for name in names:
        while name and name not in IMPORTS:
            name = name.rpartition(".")[0]
        if name:
            yield name


def layer(module):
    top = [*module.split("."), ""][1]
    return next((k for k, names in enumerate(LAYERS) if names and top in names), LAYERS.index(None))


def test_no_module_imports_from_a_layer_above_it():
    pairs = [(module, other) for module, names in IMPORTS.items() for other in ours(names)]
    assert ("amg.coarsen.pmis", "amg.warp") in pairs
    assert not [(module, other) for module, other in pairs if layer(other) > layer(module)]


def test_imports_at_the_top_of_modules_form_no_circle():
    graph = {}
    for module, package, path in sources():
        top = [node for node in ast.parse(path.read_text()).body if not hasattr(node, "body")]
        graph[module] = set(ours(imported(ast.Module(top, []), package))) - {module}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_only_the_kernel_layer_knows_the_compilers():
    users = {m for m, names in IMPORTS.items() if any(n.startswith(COMPILERS) for n in names)}
    assert users and all(module.startswith("amg.warp.") for module in users)


def test_import_loads_no_optional_library():
    optional = {"cupy", "mpi4py", "petsc4py", "matplotlib", "pyamg", "greenlet"}
    script = "import amg, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert "amg" in loaded and not optional & set(loaded)
