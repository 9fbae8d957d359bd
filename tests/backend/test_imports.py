"""The backend's imports run one way. Late and type-only ones count like any other."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parents[2] / "backend"
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}
# A module may import from its own layer and from those above it in this list.
LAYERS = [
    "records cache clock cores errors exits fingerprint rows runtime ir.origin ir.types",
    "targets.llvm.functions targets.llvm.loading.codegen targets.llvm.loading.processor machine",
    "ops cost",
    "ir accesses distributions origins",
    "targets.numpy_support targets.numpy_target targets.signals",  # PIJIT_VERIFY's pass runs them
    "analysis",
    "nest",
    "passes",
    "outline targets.native",
    "targets.llvm",
    "targets.numba",
    "targets.cuda",
    "targets custom",
    "compiler __init__",
]
# The IR's definitions are recursive: an array's sizes are values, and `str` prints a graph.
RECURSIVE = {("ir.types", "ir.graph"), ("ir.graph", "ir.printer")}


def imported_by(module):
    package = FILES[module].relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            parts = [*package[: len(package) + 1 - node.level], *filter(None, [node.module])]
            for alias in node.names:
                name = ".".join([*parts, alias.name])
                name = name if name in FILES else ".".join(parts)
                is_extension = alias.name in ("_codegen", "_queue", "_runtime")
                if name in FILES and not is_extension and (module, name) not in RECURSIVE:
                    yield name


def layer_of(module):
    layers = {name: number for number, names in enumerate(LAYERS) for name in names.split()}
    return layers[max((name for name in layers if f"{module}.".startswith(f"{name}.")), key=len)]


def test_no_module_imports_from_a_later_layer():
    assert not [(a, b) for a in FILES for b in imported_by(a) if layer_of(b) > layer_of(a)]


def test_there_is_no_cycle():
    sorter = graphlib.TopologicalSorter({module: set(imported_by(module)) for module in FILES})
    assert len(list(sorter.static_order())) == len(FILES)
