"""A case's inputs and NumPy's answer, computed once and kept in files for every worker."""

import pickle
from pathlib import Path
from typing import Any, Literal

import numpy as np

from benchmarks.check import Outcome
from benchmarks.kernel import Arguments, Case


class Reference:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def compute(self, case: Case) -> None:
        inputs = case.inputs()
        arguments = copies(inputs)
        result = case.kernel.function(*arguments)
        changed = {
            index: after
            for index, (before, after) in enumerate(zip(inputs, arguments, strict=True))
            if isinstance(before, np.ndarray) and not np.array_equal(before, after)
        }
        self._save("inputs", inputs)
        self._save("answer", (result, changed))

    def inputs(self) -> Arguments:
        """New arguments, in memory that NumPy allocated."""
        arguments: Arguments = self._load("inputs", None)
        return arguments

    def answer(self) -> tuple[Outcome, dict[int, Any]]:
        """NumPy's outcome, and the original values of the arguments it changed, by position."""
        inputs, (result, changed) = self._load("inputs", "r"), self._load("answer", "r")
        arguments = tuple(changed.get(index, before) for index, before in enumerate(inputs))
        return Outcome(result, arguments), {index: inputs[index] for index in changed}

    def _save(self, name: str, value: object) -> None:
        """Each array has a file of its own, so that it can be mapped."""
        files: list[Path] = []

        class Pickler(pickle.Pickler):
            def persistent_id(_, item: object) -> Path | None:
                if not isinstance(item, np.ndarray):
                    return None
                files.append(self.folder / f"{name}{len(files)}.npy")
                np.save(files[-1], item)
                return files[-1]

        with (self.folder / name).open("wb") as stream:
            Pickler(stream).dump(value)

    def _load(self, name: str, mapping: Literal["r"] | None) -> Any:
        class Unpickler(pickle.Unpickler):
            def persistent_load(_, file: Path) -> Any:
                return np.asarray(np.load(file, mapping))

        with (self.folder / name).open("rb") as stream:
            return Unpickler(stream).load()


def copies(arguments: Arguments) -> Arguments:
    return tuple(a.copy("K") if isinstance(a, np.ndarray) else a for a in arguments)
