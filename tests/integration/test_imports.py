"""The import graph has no cycles, and each library is confined to its packages."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "qmaze").rglob("*.py")
}


def find_imports(path):
    """Return the modules that `path` imports: eagerly, lazily, in a function or for typing."""
    imported = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            imported.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            imported.update(name if name in MODULES else node.module for name in names)
    return imported


IMPORTS = {name: find_imports(path) for name, path in MODULES.items()}


def find_importers(package):
    return {
        module
        for module, imported in IMPORTS.items()
        if any(f"{name}.".startswith(f"{package}.") for name in imported)
    }


def test_import_graph_has_no_cycles():
    order = list(TopologicalSorter(IMPORTS).static_order())  # raises CycleError
    assert MODULES.keys() <= set(order)


@pytest.mark.parametrize(
    ("package", "allowed_packages"),
    [
        ("numba", {"jit"}),
        ("llvmlite", {"jit"}),
        ("typer", {"cli"}),
        ("rich", {"terminal", "cli", "api"}),
        ("matplotlib", {"plotting", "api"}),
        ("qmaze.terminal", {"terminal", "cli", "api"}),
        ("qmaze.plotting", {"plotting", "cli", "api", "environment"}),
        ("qmaze.cli", {"cli", "__main__"}),
    ],
)
def test_package_is_imported_only_by_allowed_packages(package, allowed_packages):
    importers = {module.split(".")[1] for module in find_importers(package)}
    assert importers and importers <= allowed_packages


@pytest.mark.parametrize("package", ["solvers", "evaluation", "tasks", "mdp.from_maze"])
def test_agents_import_no_solver_or_true_model(package):
    importers = find_importers(f"qmaze.{package}")
    assert importers and not [module for module in importers if module.startswith("qmaze.agents")]
