"""The tests of a `match` statement."""

from __future__ import annotations

from .. import heap
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..lookup import ABSENT, find
from ..symbols import MISSING, NONE, Constant, Symbol, Tuple, boolean, type_of
from . import attributes, classes, constants, dicts

SEQUENCE, MAPPING, _MATCHES_ITSELF = 1 << 5, 1 << 6, 1 << 22  # CPython's flags for types


def is_kind(context: Context, subject: Symbol, flag: int) -> Symbol:
    return boolean(bool(classes.class_of(context, subject).value.__flags__ & flag))


def values_of(context: Context, subject: Symbol, keys: Symbol) -> Symbol:
    """A tuple of the values, or None if a key is missing."""
    names, holder = constants.key_of(context, keys), context.holder(subject)
    if type_of(subject) not in dicts.DICTS or not holder or len(set(names)) < len(names):
        raise refuse("a mapping pattern", subject)
    values = [heap.read(context, holder, name) for name in names]
    return NONE if MISSING in values else Tuple.of(*values)


def parts_of(
    context: Context, subject: Symbol, cls: Symbol, count: int, keywords: Symbol
) -> Symbol:
    """A tuple of the attributes, or None if the subject is of another class or lacks one."""
    if not isinstance(cls, Constant):
        raise refuse("a class pattern", cls)
    if not classes.is_instance(context, subject, cls):
        return NONE
    positional = find(cls.value, "__match_args__")
    is_whole = positional is ABSENT and count == 1 and bool(cls.value.__flags__ & _MATCHES_ITSELF)
    listed = positional[:count] if type(positional) is tuple else ()
    names = [*listed, *constants.value_of(context, keywords, "a pattern")]
    if (
        len(listed) + is_whole != count
        or len(set(names)) < len(names)
        or not all(type(n) is str for n in names)
    ):
        raise Unsupported(Reason.RAISES, "a class pattern does not fit its class")
    values = [subject] * is_whole
    for name in names:
        if (found := attributes.find(context, subject, name, is_optional=True)) is None:
            return NONE
        if not isinstance(found, Symbol):
            raise refuse("a class pattern", subject)
        values.append(found)
    return Tuple.of(*values)
