"""Classes that are declared by their fields, as dataclasses are.

`dataclasses` compiles up to six methods for each class as it is imported, which for pijit's own
classes took longer than compiling a user's function. Here only `__init__` is compiled, and only
for a class that gets an instance.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")
_REQUIRED: Any = object()


class _Field:
    def __init__(
        self,
        *,
        default: Any = _REQUIRED,
        default_factory: Callable[[], Any] | None = None,
        kw_only: bool = False,
        compare: bool = True,  # if not, it is also left out of the `repr`
    ) -> None:
        self.default, self.factory = default, default_factory
        self.kw_only, self.compare = kw_only, compare


def field(**options: Any) -> Any:
    return _Field(**options)


def fields_of(cls: type) -> dict[str, _Field]:
    return getattr(cls, "_record_fields", {})


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """Its instances may change, and each equals only itself."""
    fields = dict(fields_of(cls))
    for name in cls.__annotations__:
        given = vars(cls).get(name, _REQUIRED)
        fields[name] = given if isinstance(given, _Field) else _Field(default=given)
        if isinstance(given, _Field):
            delattr(cls, name)

    def first_init(self: T, /, *args: Any, **kwargs: Any) -> None:
        _extend(cls, __init__=_compile_init(cls))
        cls.__init__(self, *args, **kwargs)

    positional = tuple(name for name, each in fields.items() if not each.kw_only)
    return _extend(
        cls, _record_fields=fields, __match_args__=positional, __init__=first_init, __repr__=_repr
    )


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    """Its instances are equal when their fields are. The type checker sees that none changes."""
    compared = (name for name, each in fields_of(record(cls)).items() if each.compare)
    key = operator.attrgetter("__class__", *compared)

    def equals(self: T, other: object) -> Any:
        if self is other:
            return True
        return key(self) == key(other) if type(self) is type(other) else NotImplemented

    return _extend(cls, __eq__=equals, __hash__=lambda self: hash(key(self)))


def replace(instance: T, /, **changes: Any) -> T:
    kept = {name: getattr(instance, name) for name in fields_of(type(instance))}
    return type(instance)(**kept | changes)


def restored(cls: type[T], *values: Any) -> T:
    """An instance with all these fields. Its `__init__` is neither run nor compiled."""
    instance = object.__new__(cls)
    instance.__dict__.update(zip(fields_of(cls), values, strict=True))
    return instance


def _extend(cls: type[T], **members: Any) -> type[T]:
    for name, member in members.items():
        setattr(cls, name, member)
    return cls


def _repr(self: object) -> str:
    shown = (name for name, each in fields_of(type(self)).items() if each.compare)
    return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in shown)})"


def _compile_init(cls: type) -> Callable[..., None]:
    positional, body = ["self"], []
    keywords: list[str] = []
    names: dict[str, Any] = {}
    for name, each in fields_of(cls).items():
        names[f"_{name}"] = each.factory or each.default
        is_required = names[f"_{name}"] is _REQUIRED
        (keywords if each.kw_only else positional).append(
            name if is_required else f"{name}=_{name}"
        )
        made = f"_{name}() if {name} is _{name} else " if each.factory else ""
        body.append(f"self.{name} = {made}{name}")
    body.append("self.__post_init__()" if hasattr(cls, "__post_init__") else "pass")
    parameters = ", ".join(positional + ["*"] * bool(keywords) + keywords)
    exec(compile(f"def __init__({parameters}): {'; '.join(body)}", "<pijit>", "exec"), names)
    init: Callable[..., None] = names["__init__"]
    init.__qualname__ = f"{cls.__qualname__}.__init__"
    return init
