"""Where a value came from. A source says how to load it again, and how to name it to the user."""

from __future__ import annotations

import enum
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, NamedTuple

# As in table.c: the loads, and then the checks.
Code = enum.IntEnum(
    "Code",
    """ARGUMENT LITERAL ATTRIBUTE ITEM NAMESPACE GLOBALS BUILTINS CELL CLASS INHERITED IMAGE RESULT
    HAS_TYPE HAS_TYPE_VERSION IS_CLASS_VERSION IS IS_NOT EQUALS IS_INT64 HAS_LENGTH HAS_KEYS LACKS
    IS_ARRAY IS_ALIGNED IS_DISJOINT IS_ALIAS IS_DISTINCT DIE_UNSEEN FLOAT_POLICY""",
    start=0,
)


class Step(NamedTuple):
    """One row of the C table, but for the register that it reads."""

    code: int
    number: int = 0
    object: Any = None
    details: tuple[int, ...] = ()


class Source:
    """One step from a parent. Two that take the same steps are equal."""

    __slots__ = ("_hash", "_key", "parent", "step")
    _TEXT: ClassVar[str]

    def __init__(self, parent: Source | None, step: Step) -> None:
        self.parent, self.step = parent, step
        detail = id(step.object) if step.code == Code.LITERAL else step.object
        self._key = parent, step.code, step.number, detail
        self._hash = hash(self._key)

    @classmethod
    def restored(cls, parent: Source | None, step: Step, name: str | None) -> Source:
        Source.__init__(source := cls.__new__(cls), parent, step)
        if isinstance(source, _Named) and name is not None:
            source.name = name
        return source

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and self._key == other._key

    def __hash__(self) -> int:
        return self._hash

    def __str__(self) -> str:
        return self._TEXT.format(self.parent, self.step.object)


class _Named(Source):
    def __init__(self, parent: Source | None, step: Step, name: str) -> None:
        super().__init__(parent, step)
        self.name = name

    def __str__(self) -> str:
        return self.name


class Argument(_Named):
    """An item of the activation: the function itself, then the state of its frame."""

    def __init__(self, index: int, name: str) -> None:
        super().__init__(None, Step(Code.ARGUMENT, index), name)


def frame_items(names: Sequence[str], count: int) -> list[Argument]:
    """The sources of a frame's locals and stack, as they follow the function in an activation."""
    return [
        Argument(1 + i, names[i] if i < len(names) else "an iterator or operand")
        for i in range(count)
    ]


class Literal(_Named):
    """An object that the table keeps alive, unless it is a class. One that has died is None."""

    def __init__(self, value: Any) -> None:
        name = getattr(value, "__qualname__", type(value).__name__)
        is_weak = issubclass(type(value), type)
        step = Step(Code.LITERAL, is_weak, weakref.ref(value) if is_weak else value)
        super().__init__(None, step, name)


class Cell(_Named):
    """A cell of the parent function's closure. The function's code must be guarded."""

    def __init__(self, parent: Source, index: int, name: str) -> None:
        super().__init__(parent, Step(Code.CELL, index), name)


class Attribute(Source):
    """Found by the plain lookup, with no `__getattr__`. The parent's class must be guarded."""

    _TEXT = "{}.{}"

    def __init__(self, parent: Source, name: str) -> None:
        super().__init__(parent, Step(Code.ATTRIBUTE, object=name))

    def __str__(self) -> str:
        return str(self.parent) if self.step.object == "cell_contents" else super().__str__()


class Inherited(Source):
    """The entry of the parent class, or of its nearest base that has one, unbound."""

    _TEXT = "{}.{}"

    def __init__(self, parent: Source, name: str) -> None:
        super().__init__(parent, Step(Code.INHERITED, object=name))


class Item(Source):
    """Of a tuple, a list or a dict. The parent's class must be guarded."""

    _TEXT = "{}[{!r}]"

    def __init__(self, parent: Source, key: Hashable) -> None:
        super().__init__(parent, Step(Code.ITEM, object=key))

    def __str__(self) -> str:
        if isinstance(self.parent, Namespace):
            return f"{self.parent.parent}.{self.step.object}"
        if self.parent and isinstance(self.parent.parent, Pickled):
            return "what the loop runs over"
        if isinstance(self.parent, Pickled):
            return "the loop's position"
        is_variable = isinstance(self.parent, Globals | Builtins)
        return str(self.step.object) if is_variable else super().__str__()


class Result(Source):
    """What a built-in method gives when called with no arguments."""

    _TEXT = "{}.{}()"

    def __init__(self, parent: Source, method: str) -> None:
        super().__init__(parent, Step(Code.RESULT, object=method))


class Pickled(Result):
    """A loop's iterator, as its maker, what that was given, and its position."""

    def __init__(self, parent: Source) -> None:
        super().__init__(parent, "__reduce__")


class Image(Source):
    """What a function of pijit's makes of the parent, whose name it goes by."""

    _TEXT = "{}"

    def __init__(self, parent: Source, function: Callable[[Any], Any]) -> None:
        super().__init__(parent, Step(Code.IMAGE, object=function))


class _Part(Source):
    _CODE: ClassVar[int]

    def __init__(self, parent: Source) -> None:
        super().__init__(parent, Step(self._CODE))


class ClassOf(_Part):
    _CODE, _TEXT = Code.CLASS, "type({})"


class Namespace(_Part):
    """The dict of an object's own attributes."""

    _CODE, _TEXT = Code.NAMESPACE, "vars({})"


class Globals(_Part):
    _CODE, _TEXT = Code.GLOBALS, "the module of {}"


class Builtins(_Part):
    _CODE, _TEXT = Code.BUILTINS, "the builtins of {}"
