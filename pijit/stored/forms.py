"""The rows that guards, snapshots and all that they refer to are stored as."""

from __future__ import annotations

import contextlib
import functools
import marshal
import operator
from collections.abc import Callable, Iterable
from types import BuiltinFunctionType, CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from ..backend import rows
from ..backend.ir.origin import Origin
from ..backend.records import fields_of, replace, restored
from ..backend.rows import Row
from ..capture.flow import Flow
from ..directives import DISABLED
from ..guards import checks
from ..guards.checks import Guard
from ..guards.outlines import name_of
from ..guards.sources import Code, Literal, Source, Step
from ..hook import _hook
from . import names
from .names import Identical, Outdated, Unnamed

_BY_IDENTITY = (Code.IS, Code.IS_NOT, Code.HAS_TYPE)
_SINGLETONS = (type(None), type(...), bool, np.bool_)
_CONSTANTS = (frozenset, tuple, str, bytes)
_REDUCED = (slice, range, operator.attrgetter, operator.itemgetter, operator.methodcaller)


class Writer(rows.Writer):
    def __init__(self, home: dict[str, Any]) -> None:
        """`home`: the globals of the function that was entered, which need be no module's."""
        super().__init__(self._row)
        self._home, self._marks = home, dict[int, Identical]()

    def _number(self, item: Any) -> int:
        """An object has one row, whether or not it comes marked."""
        if type(item) is Identical:
            is_container = type(item.value) in (dict, list, set)
            item = self._marks.setdefault(id(item.value), item) if is_container else item.value
        return super()._number(item)

    def _row(self, item: Any) -> Row:
        cls = type(item)
        if cls is Identical:
            return ("home",) if item.value is self._home else names.row_of(item.value)
        if row := _ROWS.get(cls) if type(cls) is type else None:
            return row(item)
        if issubclass(cls, Source):
            return "source", cls, item.parent, item.step, getattr(item, "name", None)
        if issubclass(cls, np.dtype):
            return _dtype_row(item)
        if issubclass(cls, np.generic) and cls is item.dtype.type:
            return "scalar", item.dtype, item.tobytes()
        is_own = names.is_own(name_of(cls)[0])
        if is_own and issubclass(cls, tuple):
            return "named tuple", cls, *item
        if is_own and (fields := tuple(fields_of(cls))):
            item = replace(item, globals=Identical(item.globals)) if cls is Origin else item
            return "record", cls, *(getattr(item, name) for name in fields)
        return names.row_of(item)


def _guard_row(guard: Guard) -> Row:
    if not (guard.outline and guard.step):
        return "guard", guard.source, guard.claim, guard.step, guard.others
    if not guard.outline.version():
        raise Unnamed("a class that has changed")
    return "class guard", guard.source, guard.claim, int(guard.step.code), guard.outline.cls


def _step_row(step: Step) -> Row:
    is_marked = step.code in _BY_IDENTITY and type(step.object) not in _SINGLETONS
    subject = Identical(step.object) if is_marked else step.object
    return "step", int(step.code), int(step.number), subject, tuple(map(int, step.details))


def _literal_row(source: Literal) -> Row:
    _, is_weak, value, _ = source.step
    return "literal", Identical(value() if is_weak else value)


def _code_row(code: CodeType) -> Row:
    """Code that pijit has assembled has its own functions among the constants."""
    with contextlib.suppress(ValueError):
        return "code", marshal.dumps(code), id(code) in DISABLED
    return "assembled code", marshal.dumps(code.replace(co_consts=())), code.co_consts


def _function_row(function: FunctionType) -> Row:
    """A closure or a stand-in of pijit's own is stored by value."""
    code, namespace = function.__code__, function.__globals__
    is_closure = "<" in code.co_qualname and names.is_own(namespace.get("__name__"))
    if not (is_closure or any(constant is _hook.proceed for constant in code.co_consts)):
        return names.row_of(function)
    cells = tuple(cell.cell_contents for cell in function.__closure__ or ())
    defaults = function.__defaults__, function.__kwdefaults__
    return "function", code, Identical(namespace), *defaults, cells


def _function(code: CodeType, namespace: Any, defaults: Any, named: Any, cells: Any) -> Any:
    function = FunctionType(code, namespace, None, defaults, tuple(map(CellType, cells)))
    function.__kwdefaults__ = named
    return function


def _builtin_row(function: BuiltinFunctionType) -> Row:
    """A method of a constant or of a built-in class is bound anew."""
    owner = function.__self__
    if type(owner) in _CONSTANTS or (type(owner) is type and not checks.can_change(owner)):
        return "call", getattr, (owner, function.__name__)
    return names.row_of(function)


def _dtype_row(dtype: np.dtype[Any]) -> Row:
    for text in (dtype.char, dtype.str):
        if np.dtype(text) == dtype and dtype.metadata is None:
            return "dtype", text
    raise Unnamed(str(dtype))


def _call_row(item: Any) -> Row:
    return "call", *item.__reduce__()


_ROWS: dict[type, Callable[[Any], Row]] = {
    dict: rows.dict_row,
    functools.partial: lambda item: ("partial", item.func, item.args, item.keywords),
    np.finfo: lambda item: ("call", np.finfo, (item.dtype,)),
    np.iinfo: lambda item: ("call", np.iinfo, (item.dtype,)),
    BuiltinFunctionType: _builtin_row,
    CodeType: _code_row,
    FunctionType: _function_row,
    Flow: lambda flow: ("flow", flow.code),
    Guard: _guard_row,
    Literal: _literal_row,
    Step: _step_row,
} | dict.fromkeys(_REDUCED, _call_row)


_MAKERS: rows.Makers = {
    "assembled code": lambda data, constants: marshal.loads(data).replace(co_consts=constants),
    "call": lambda function, arguments: function(*arguments),
    "class guard": checks.has_class_version,
    "dtype": np.dtype,
    "function": _function,
    "guard": Guard,
    "literal": Literal,
    "named tuple": lambda cls, *items: cls(*items),
    "partial": lambda function, arguments, named: functools.partial(function, *arguments, **named),
    "record": restored,
    "scalar": lambda dtype, data: np.frombuffer(data, dtype)[0],
    "source": lambda cls, *parts: cls.restored(*parts),
    "step": Step,
}


class Reader(rows.Reader):
    """Raises `Outdated` for what this process cannot find."""

    def __init__(
        self, data: bytes, home: dict[str, Any], flow_of: Callable[[CodeType], Flow]
    ) -> None:
        own: rows.Makers = {"code": self._code, "flow": flow_of, "home": lambda: home}
        super().__init__(data, {**_MAKERS, **names.Finder().makers, **own})
        self._live: dict[object, CodeType] = {}

    def prefer(self, codes: Iterable[CodeType]) -> None:
        """From here on, these and the code within them stand for what equals them."""
        for code in (pending := list(codes)):
            self._live.setdefault(_value_of(code), code)
            pending += [constant for constant in code.co_consts if type(constant) is CodeType]
        self.made[:] = [self._preferred(x) if type(x) is CodeType else x for x in self.made]

    def _preferred(self, code: CodeType) -> CodeType:
        return self._live.get(_value_of(code), code)

    def _code(self, data: bytes, is_disabled: bool) -> CodeType:
        code = marshal.loads(data)
        if is_disabled != (_value_of(code) in map(_value_of, DISABLED.values())):
            raise Outdated(code.co_qualname)
        return self._preferred(code)


def _value_of(code: CodeType) -> object:
    return code.co_filename, code.co_qualname, code
