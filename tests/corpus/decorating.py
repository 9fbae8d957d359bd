"""Puts a decorator on every function of a package that is already imported."""

import builtins
import importlib
import inspect
import pkgutil
import sys
import types
import weakref
from pathlib import Path

import numpy as np

from pijit.capture.inputs import Inputs
from pijit.decorated import Lookup
from pijit.hook.sites import Site


def _is_test_module(name):
    return any(part.startswith("test") or part == "conftest" for part in name.split("."))


def _is_within(name, package):
    return isinstance(name, str) and f"{name}.".startswith(f"{package}.")


def _function_in(member):
    if type(member) in (staticmethod, classmethod):
        return member.__func__
    return member.fget if type(member) is property else member


def decorate_package(package, decorator, items):
    """Rebinds the names that the package and its tests have for them, and gives their files.

    NumPy's functions lose their `__array_function__` dispatch, whatever the decorator.
    """
    inside = [m for name, m in list(sys.modules.items()) if m and _is_within(name, package)]
    own = [module for module in inside if not _is_test_module(module.__name__)]
    files, made = {vars(module).get("__file__") for module in own}, {}
    originals, classes = [], {item.cls for item in items if item.cls}

    def is_own(function):
        return type(function) is types.FunctionType and (
            function.__code__.co_filename in files or is_own(vars(function).get("__wrapped__"))
        )

    def decorated(target):
        for function in filter(None, [_function_in(target), getattr(target, "fset", None)]):
            if _is_within(function.__module__, "numpy"):
                function.__module__ = __name__  # or pijit would use its model, and not the code
        originals.append(target)  # so that no other object takes its address
        return decorator(target)

    for value in [value for module in own for value in vars(module).values()]:
        if id(value) in made:
            continue
        if is_own(value):
            made[id(value)] = decorated(value)
        elif type(value) is type(np.sum) and is_own(value.__wrapped__):
            made[id(value)] = decorated(value.__wrapped__)
        elif issubclass(type(value), type) and _is_within(value.__module__, package):
            made[id(value)] = value
            classes.add(value)
            for name, member in list(vars(value).items()):
                if name != "__class__" and is_own(_function_in(member)):
                    made[id(member)] = made.get(id(member)) or decorated(member)
                    type.__setattr__(value, name, made[id(member)])
    if _is_within(package, "numpy"):
        copy = made[id(np)] = types.ModuleType("numpy")  # pijit itself needs the real one
        vars(copy).update({name: made.get(id(value), value) for name, value in vars(np).items()})
    tables = [vars(module) for module in {*inside, *(item.module for item in items)}]
    tables += [item.callspec.params for item in items if hasattr(item, "callspec")]
    tables += [dict(vars(cls)) for cls in classes]
    for function in filter(inspect.isfunction, map(_function_in, originals)):
        function.__defaults__ = function.__defaults__ and _replaced(function.__defaults__, made)
        tables.append(function.__kwdefaults__ or {})
    _rebind(tables, made, package)
    return files


def _replaced(values, made):
    return tuple(made.get(id(value), value) for value in values)


def _rebind(tables, made, package):
    """Also in the containers and the package's objects that these hold, since a function that
    is found there may be compared with its name's value, or pickled by that name."""
    seen = {id(vars(builtins)), id(sys.modules)}
    for table in tables:
        for key, value in list(table.items() if type(table) is dict else enumerate(table)):
            if made.get(id(key), key) is not key:
                table[made[id(key)]] = made.get(id(value), value)
            if id(value) in made:
                table[key] = made[id(value)]
            elif type(value) is tuple and any(id(part) in made for part in value):
                table[key] = _replaced(value, made)
            elif id(value) not in seen:
                seen.add(id(value))
                if type(value) in (dict, list):
                    tables.append(value)
                elif _is_within(type(value).__module__, package):
                    tables += [d for d in [getattr(value, "__dict__", None)] if type(d) is dict]


def import_compiler():
    """Once, so that no child has to."""
    for package in ("pijit.capture", "pijit.hook", "pijit.backend.targets.llvm"):
        folders = importlib.import_module(package).__path__
        for found in pkgutil.walk_packages(folders, f"{package}."):
            importlib.import_module(found.name)


def compile_everything(files):
    """pijit would leave these files and the tests alone, as a library's, and would throw away
    most graphs unused, as they are too small to pay."""

    def is_ours(code):
        return code.co_filename in files or Path(code.co_filename).parent.name in ("test", "tests")

    _override("is_library", lambda ask: lambda code: ask(code) and not is_ours(code))
    _override("pays_to_compile", lambda ask: lambda *estimates: True)


def share_sessions():
    """Each decorated function would compile the package's helpers again, which takes long."""
    new_session, sessions = Lookup.new_session, []

    def shared_session(lookup):
        sessions[:] = sessions or [new_session(lookup)]
        return sessions[0]

    Lookup.new_session = shared_session


def watch_for_garbage(report):
    """A capture that is left in a cycle keeps the program's objects until the next collection."""
    start, miss, alive = Inputs.__init__, Site.miss, weakref.WeakSet()

    def watched_start(inputs, *arguments, **keywords):
        start(inputs, *arguments, **keywords)
        alive.add(inputs)

    def watched_miss(site, activation):
        alive.clear()
        versions = miss(site, activation)
        if alive:
            report("the capture at {}:{} is left in a cycle".format(*site.location))
        return versions

    Inputs.__init__, Site.miss = watched_start, watched_miss


def spare_the_compiler():
    """It calls NumPy, whose decorated functions would then be compiled without end."""
    miss, is_busy = Site.miss, False

    def miss_unless_busy(site, activation):
        nonlocal is_busy
        if is_busy:
            return ()
        is_busy = True
        try:
            return miss(site, activation)
        finally:
            is_busy = False

    Site.miss = miss_unless_busy


def _override(name, wrap):
    users = [m for key, m in sys.modules.items() if key.startswith("pijit.") and name in vars(m)]
    assert users, f"pijit has no function {name}"
    for module in users:
        setattr(module, name, wrap(getattr(module, name)))
