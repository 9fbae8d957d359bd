"""Runs a script or a module in this process, as `python` itself would have."""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import BuiltinImporter, SourceFileLoader, SourcelessFileLoader
from types import ModuleType, TracebackType


def run_module(name: str, arguments: Sequence[str]) -> None:
    _prepare(["-m", *arguments], os.getcwd())
    _run(lambda: _run_by_name(name, True))


def run_script(path: str, arguments: Sequence[str]) -> None:
    """Like `python`, it also takes a folder or a zip file that has a `__main__.py`."""
    whole_path = os.path.join(os.getcwd(), path)
    if os.path.isdir(path) or path.endswith((".zip", ".pyz")):
        _prepare([path, *arguments], whole_path)
        _run(lambda: _run_by_name("__main__", False))
        return
    main = _prepare([path, *arguments], os.path.dirname(os.path.realpath(path)))
    is_source = not path.endswith(".pyc")
    loader = (SourceFileLoader if is_source else SourcelessFileLoader)("__main__", whole_path)
    vars(main).update(__file__=whole_path, __cached__=None, __loader__=loader)

    def execute() -> None:
        if is_source:  # the loader would write a cache file
            code = compile(loader.get_data(whole_path), whole_path, "exec", dont_inherit=True)
        else:
            code = loader.get_code("__main__")  # type: ignore[assignment]
        exec(code, vars(main))

    _run(execute)


def _run_by_name(name: str, sets_argument: bool) -> None:
    import runpy

    runpy._run_module_as_main(name, sets_argument)  # type: ignore[attr-defined]


def _prepare(arguments: list[str], folder: str) -> ModuleType:
    sys.argv[:] = arguments
    if not sys.flags.safe_path:
        sys.path[0] = folder
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __loader__=BuiltinImporter)
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    return main


def _run(program: Callable[[], None]) -> None:
    """An exception goes on to Python, for its exit status, but is shown without these frames."""
    try:
        program()
    except SystemExit:
        raise
    except BaseException as error:
        traceback, show = error.__traceback__, sys.excepthook
        while traceback and traceback.tb_frame.f_globals is globals():
            traceback = traceback.tb_next

        def show_trimmed(
            kind: type[BaseException], value: BaseException, _: TracebackType | None
        ) -> None:
            sys.excepthook, sys.last_traceback = show, traceback
            show(kind, value.with_traceback(traceback), traceback)

        sys.excepthook = show_trimmed
        raise
