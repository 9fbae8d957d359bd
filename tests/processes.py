"""Runs Python in a process of its own, with this checkout's pijit."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run_python(*arguments, cwd=None, **variables):
    """Of pijit's variables, it has only the tests' cache folder and those that are given."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("PIJIT") or name == "PIJIT_CACHE_DIR"
    }
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=environment | {"PYTHONPATH": str(ROOT)} | variables,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=60,
    )
