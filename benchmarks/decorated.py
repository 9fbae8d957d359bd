"""Run a script with ``@pijit`` on some of its functions, and record where the time went.

Usage: ``python -m benchmarks.decorated RESULT.json SCRIPT [FUNCTION...]``. With no function, the
script runs plainly under the same clock.
"""

import ast
import importlib
import json
import logging
import sys
import time
from collections.abc import Collection
from pathlib import Path
from types import ModuleType
from typing import Any

DECORATOR = "__pijit__"


class Listener(logging.Handler):
    """Collects what ``PIJIT_LOG=breaks,timing`` reports."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds = 0.0
        self.breaks: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        item: Any
        for item in record.args or ():
            if hasattr(item, "reason"):
                self.breaks[f"{Path(item.filename).name}:{item.lineno}: {item.reason}"] = None
            elif getattr(item, "stage", None) == "total":
                self.seconds += item.seconds


def decorate(tree: ast.Module, names: Collection[str]) -> None:
    """Add the decorator to the functions and methods of these names. No line moves."""
    functions = [n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef) and n.name in names]
    if missing := set(names) - {function.name for function in functions}:
        raise LookupError(f"the script defines no function {', '.join(sorted(missing))}")
    for function in functions:
        function.decorator_list.append(ast.copy_location(ast.Name(DECORATOR, ast.Load()), function))


def run(script: Path, names: Collection[str]) -> dict[str, Any]:
    tree, module, listener = ast.parse(script.read_bytes()), ModuleType("__main__"), Listener()
    decorate(tree, names)
    sys.path.insert(0, str(script.parent))
    start = time.perf_counter()
    pijit = importlib.import_module("pijit").pijit if names else None
    loading = time.perf_counter() - start
    # The script's own imports take as long either way, so they stay off the clock.
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    exec(compile(ast.Module(list(imports), []), script, "exec"), {})
    if pijit:
        start = time.perf_counter()
        pijit(lambda: None)()  # loads the tracer
        loading += time.perf_counter() - start
        logging.getLogger("pijit").addHandler(listener)
    vars(module)[DECORATOR], sys.modules["__main__"] = pijit, module
    code, start = compile(tree, script, "exec"), time.perf_counter()
    exec(code, vars(module))
    return {
        "run_seconds": time.perf_counter() - start - listener.seconds,
        "compile_seconds": loading + listener.seconds,
        "breaks": list(listener.breaks),
    }


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(run(Path(sys.argv[2]), sys.argv[3:])))
