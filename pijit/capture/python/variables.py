"""Variables that outlive a frame: cells, globals, and the modules that imports name."""

from __future__ import annotations

import builtins
import sys
from types import FunctionType, ModuleType

from ...guards import checks, sources
from .. import heap
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..inlining import globals_of, polyfill_symbol, real_function
from ..models import FUNCTIONS
from ..symbols import (
    CONTENTS,
    MISSING,
    Cell,
    Constant,
    Holder,
    Object,
    Outside,
    Symbol,
    is_none,
    literal,
)


def cell_holder(context: Context, cell: Symbol) -> Holder:
    if isinstance(cell := context.inputs.resolve(cell), Cell):
        return cell
    if not (isinstance(cell, Object) and cell.source):
        raise refuse("a closure's variable", cell)
    return context.outside.storage(cell.source, cell.example)


def load_cell(context: Context, cell: Symbol) -> Symbol:
    return heap.require(context, cell_holder(context, cell), CONTENTS)


def _names(context: Context, kind: type[sources.Globals | sources.Builtins]) -> Outside:
    function = real_function(context.frame.function)
    assert isinstance(function, Object) and function.source
    names = getattr(function.example, "__globals__" if kind is sources.Globals else "__builtins__")
    if type(names) is not dict:
        raise refuse("a global", function)
    return context.outside.storage(kind(function.source), names)


def global_holder(context: Context) -> Outside:
    return _names(context, sources.Globals)


def load_global(context: Context, name: str) -> Symbol:
    if not isinstance(function := real_function(context.frame.function), Object):
        return _polyfills_global(context, name)
    own = global_holder(context)
    if name not in function.example.__builtins__:
        return heap.require(context, own, name)
    found = heap.read(context, own, name)
    return (
        heap.require(context, _names(context, sources.Builtins), name)
        if found is MISSING
        else found
    )


def _polyfills_global(context: Context, name: str) -> Symbol:
    value = globals_of(context.frame.function).get(name, vars(builtins).get(name))
    if type(value) is FunctionType and id(value) not in FUNCTIONS:
        return polyfill_symbol(value)
    return context.inputs.own(value) if type(value) is ModuleType else literal(value)


def imported(context: Context, name: str, level: int, wanted: Symbol) -> Symbol:
    """A module that is imported already, and has the names that are wanted of it: a missing one may
    be a submodule, which this instruction would import. The guards see to it that it stays so."""
    importer = heap.require(context, _names(context, sources.Builtins), "__import__")
    assert importer.source
    if getattr(importer, "example", None) is not _IMPORT or type(_IMPORT) is FunctionType:
        raise Unsupported(Reason.INSTRUCTION, "an import through a hook")
    context.inputs.guard(checks.is_same(importer.source, _IMPORT, "Python's own"))
    if level:
        package = context.inputs.fixed(context.inputs.resolve(load_global(context, "__package__")))
        parents = str(getattr(package, "value", None) or "").split(".")
        name = ".".join([*parents[: max(len(parents) - level + 1, 0)], *[name] * bool(name)])
    module = _module(context, name)
    if is_none(wanted):
        return _module(context, name.partition(".")[0])
    assert module.source
    names = context.outside.storage(sources.Namespace(module.source), vars(module.example))
    for part in context.items(wanted) or ():
        if not isinstance(part, Constant) or heap.read(context, names, part.value) is MISSING:
            raise Unsupported(Reason.INSTRUCTION, f"the first import from {name}")
    return module


_IMPORT = builtins.__import__


def _module(context: Context, name: str) -> Object:
    modules = context.outside.storage(sources.Literal(sys.modules), sys.modules)
    module = context.inputs.resolve(heap.read(context, modules, name))
    found = module.example if isinstance(module, Object) else None
    if not isinstance(found, ModuleType) or getattr(found.__spec__, "_initializing", False):
        raise Unsupported(Reason.INSTRUCTION, f"the first import of {name}")
    assert isinstance(module, Object)
    return module
