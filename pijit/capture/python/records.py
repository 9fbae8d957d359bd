"""Changed copies of dataclasses, named tuples and plain instances."""

from __future__ import annotations

import copyreg
import dataclasses

from .. import heap
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..inlining import Result, polyfill
from ..lookup import find
from ..models import methods, models
from ..symbols import (
    Dict,
    Instance,
    Object,
    Symbol,
    Tuple,
    literal,
)
from . import polyfills
from .classes import class_of
from .instances import is_data_descriptor, namespace_of

_COPY_HOOKS = """__copy__ __del__ __getattr__ __getnewargs__ __getnewargs_ex__ __getstate__ __new__
__reduce__ __reduce_ex__ __setstate__ __slots__""".split()  # noqa: SIM905


@models(dataclasses.replace)
def _replace(context: Context, instance: Symbol, /, **changes: Symbol) -> Result:
    cls = class_of(context, instance).value
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    if (
        not fields
        or len(fields) != len(cls.__dataclass_fields__)
        or not all(f.init for f in fields)
    ):
        raise refuse("replace", instance)
    names = literal(tuple(field.name for field in fields))
    return polyfill(
        context, polyfills.replaced, instance, names, context.make(Dict(), dict(changes.items()))
    )


@methods("_replace", tuple)
def _replace_fields(context: Context, row: Tuple, /, **changes: Symbol) -> Symbol:
    names = getattr(row.build, "_fields", ())
    if not changes.keys() <= set(names):
        raise Unsupported(Reason.RAISES, "there is no such field")
    return row.with_parts(tuple(changes.get(n, p) for n, p in zip(names, row.parts, strict=True)))


@methods("_asdict", tuple)
def _fields_as_dict(context: Context, row: Tuple, /) -> Symbol:
    return context.make(
        Dict(), dict(zip(getattr(row.build, "_fields", ()), row.parts, strict=True))
    )


def copy(context: Context, original: Symbol) -> Symbol:
    """As `copy.copy` makes it, of an instance whose class has no say in that."""
    cls = class_of(context, original)
    has_say = any(find(cls.value, name) is not find(object, name) for name in _COPY_HOOKS)
    namespace = (
        None
        if has_say or not isinstance(original, Instance | Object)
        else namespace_of(context, original)
    )
    if not namespace or cls.value in copyreg.dispatch_table:
        raise refuse("copy", original)
    keys = heap.keys(context, namespace)
    if any(is_data_descriptor(find(cls.value, key)) for key in keys):
        raise refuse("copy", original)
    return context.make(Instance(cls), {key: heap.read(context, namespace, key) for key in keys})
