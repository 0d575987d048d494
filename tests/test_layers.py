"""The import rules of CONTRIBUTING.md."""

import ast
from pathlib import Path

import geojax

SOURCE = Path(geojax.__file__).parent
PACKAGE_RANKS = {"_core": 0, "_numerics": 1, "geometry": 2, "learning": 3, "morphometrics": 4}
PACKAGE_RANKS |= dict.fromkeys(["io", "datasets", "plot", "sklearn"], 5)
LEARNING_RANKS = {"_calibration": -1, "_common": 0, "_resampling": 1, "_location": 2}


def list_imports():
    """Yield each module and a name that it imports, as lists of components below geojax."""
    for path in SOURCE.rglob("*.py"):
        importer = list(path.relative_to(SOURCE).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield importer, (prefix + alias.name).split(".")


IMPORTS = list(list_imports())
INTERNAL = [(a, b[1:]) for a, b in IMPORTS if b[0] == "geojax" and len(a) > 1]


def test_packages_import_only_lower_layers():
    assert not [(a, b) for a, b in INTERNAL if PACKAGE_RANKS[b[0]] > PACKAGE_RANKS[a[0]]]


def test_geometry_is_private_except_for_its_internal_module():
    outside = [(a, b) for a, b in INTERNAL if b[0] == "geometry" != a[0] and len(b) > 1]
    assert not [(a, b) for a, b in outside if b[1].startswith("_") and b[1] != "_internal"]


def test_learning_imports_only_lower_layers():
    inside = [(a, b) for a, b in INTERNAL if a[0] == b[0] == "learning"]
    ranks = [(a, b, *(LEARNING_RANKS.get(x[1], 3) for x in (a, b))) for a, b in inside]
    assert not [(a, b) for a, b, importer, imported in ranks if imported > importer]


def test_jax_extend_is_imported_once():
    users = [a for a, b in IMPORTS if b[:2] == ["jax", "extend"]]
    assert users == [["_core", "backend", "namespace"]]
