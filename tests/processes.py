"""Runs Python in a process of its own, with this checkout's pijit."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def environment_with(**variables):
    """Of pijit's variables, it has only the tests' cache folder and those that are given."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("PIJIT") or name == "PIJIT_CACHE_DIR"
    }
    return kept | {"PYTHONPATH": str(ROOT)} | variables


def run_python(*arguments, cwd=None, **variables):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=environment_with(**variables),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=60,
    )
