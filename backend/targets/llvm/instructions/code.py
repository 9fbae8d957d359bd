"""Writes LLVM's text form: modules, functions, blocks and memory."""

from __future__ import annotations

import contextlib
import functools
import struct
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from ....ir.types import BOOL, INT64, DType, real_dtype
from ....ops.vec import Machine, Vec
from ....records import field, record
from ...native import POINTER as POINTER
from ..functions import Effort

_BYTE: DType = np.dtype(np.uint8)
_ALIGNMENT: DType = np.dtype(np.int32)
_FLOAT_TYPES = {4: "float", 8: "double"}
_RARELY, _USUALLY = ", !prof !0", ", !prof !1"
# Tuned for AMD's own models, LLVM schedules each block twice: a fifth more time, for no gain.
_TRAITS = 'nounwind "tune-cpu"="generic"'
_METADATA = """!0 = !{!"branch_weights", i32 1, i32 100000}
!1 = !{!"branch_weights", i32 100000, i32 1}
!2 = !{!"arrays"}"""


@functools.cache
def llvm_type(dtype: DType, width: int = 1) -> str:
    if dtype.kind == "c":
        part = llvm_type(real_dtype(dtype), width)
        return f"{{{part}, {part}}}"
    if dtype.kind == "f":
        element = _FLOAT_TYPES[dtype.itemsize]
    else:
        element = {"b": "i1", "O": "ptr"}.get(dtype.kind) or f"i{8 * dtype.itemsize}"
    return element if width == 1 else f"<{width} x {element}>"


def type_of(vec: Vec) -> str:
    return llvm_type(vec.dtype, vec.width)


def typed(vec: Vec) -> str:
    return f"{llvm_type(vec.dtype, vec.width)} {vec.text}"


def suffix(vec: Vec) -> str:
    """Its type, as the names of intrinsics spell it."""
    vector = f"v{vec.width}" if vec.width > 1 else ""
    return f"{vector}{'f' if vec.kind == 'f' else 'i'}{8 * vec.dtype.itemsize}"


def literal(number: Any, dtype: DType, width: int) -> str:
    if dtype.kind == "c":
        part, parts = real_dtype(dtype), (complex(number).real, complex(number).imag)
        return (
            "{"
            + ", ".join(f"{llvm_type(part, width)} {literal(p, part, width)}" for p in parts)
            + "}"
        )
    if dtype.kind == "f":
        text = "0x" + struct.pack(">d", dtype.type(number)).hex()
    else:
        text = "null" if dtype.kind == "O" else str(int(number))
    return text if width == 1 else f"splat ({llvm_type(dtype)} {text})"


@record
class Module:
    declarations: dict[str, str] = field(default_factory=dict)
    functions: dict[str, str] = field(default_factory=dict)  # by their text, so equal ones are one
    helpers: dict[Hashable, str] = field(default_factory=dict)  # that need not be written again

    def storage_tag(self, storage: int) -> str:
        """Metadata by which LLVM knows that accesses with different tags never alias."""
        kind, tag = f"!{3 + 2 * storage}", f"!{4 + 2 * storage}"
        lines = f'{kind} = !{{!"storage{storage}", !2}}', f"{tag} = !{{{kind}, {kind}, i64 0}}"
        self.declarations[tag] = "\n".join(lines)
        return f", !tbaa {tag}"

    def table(self, words: Sequence[int]) -> str:
        """The name of a constant array."""
        name, items = f"@table{len(self.declarations)}", ", ".join(f"i64 {w}" for w in words)
        self.declarations[name] = f"{name} = private constant [{len(words)} x i64] [{items}]"
        return name

    def define(
        self, function: Code, name: str | None = None, effort: Effort = Effort.VECTORS
    ) -> str:
        name = name or f"kernel{len(self.functions)}"
        return self.functions.setdefault(function.text(effort), name)

    def text(self) -> str:
        functions = [f"define i64 @{name}{text}" for text, name in self.functions.items()]
        return "\n".join([*functions, *self.declarations.values(), _METADATA, ""])


class Variable:
    """A stack slot that LLVM turns into registers, unless it is too cold to deserve one."""

    def __init__(self, code: Code, dtype: DType, width: int = 1, cold: bool = False) -> None:
        self.code, self.dtype, self.width = code, dtype, width
        self._manner = "volatile " * cold
        self.slot = code.reserve(llvm_type(dtype, width))

    def get(self) -> Vec:
        type = self._manner + llvm_type(self.dtype, self.width)
        return self.code.emit(self.dtype, self.width, f"load {type}, ptr {self.slot.text}")

    def set(self, vec: Vec) -> None:
        self.code.do(f"store {self._manner}{typed(vec)}, ptr {self.slot.text}")


class Code:
    """The body of a function that returns a word."""

    def __init__(self, module: Module, **parameters: DType) -> None:
        self.module, self._machine = module, cast(Machine, self)
        self.parameters = [self.vec(dtype, 1, f"%{name}") for name, dtype in parameters.items()]
        self._prologue: list[str] = []
        self._body: list[str] = []
        self._lines = self._body  # where to write
        self._count = 0
        self._line_of: dict[str, int] = {}  # of the values that `after` may follow
        self.is_hot = False  # what is being written is in a loop that would feel one more store
        self.made_by: dict[tuple[str, DType], tuple[str, Sequence[Vec]]] = {}  # op and operands
        self._access_tag, self._store = "", "store"

    def text(self, effort: Effort) -> str:
        parameters = ", ".join(map(typed, self.parameters))
        header = f'({parameters}) {_TRAITS} "effort"="{effort.name.lower()}" {{'
        return "\n".join([header, *self._prologue, *self._body, "}"])

    def vec(self, dtype: DType, width: int, text: str, known: Any = None) -> Vec:
        return Vec(self._machine, dtype, width, text, known)

    def constant(self, number: Any, dtype: DType = INT64, width: int = 1) -> Vec:
        text = str(number) if type(number) is int and dtype is INT64 and width == 1 else None
        return Vec(self._machine, dtype, width, text or literal(number, dtype, width), number)

    def emit(self, dtype: DType, width: int, instruction: str) -> Vec:
        self._count += 1
        name = f"%v{self._count}"
        if not self.is_hot and self._lines is self._body:
            self._line_of[name] = len(self._lines)
        self._lines.append(f"  {name} = {instruction}")
        return Vec(self._machine, dtype, width, name)

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def call(
        self,
        name: str,
        *operands: Vec,
        result: DType | None = None,
        width: int = 1,
        traits: str = "",
    ) -> Vec:
        returned = "void" if result is None else llvm_type(result, width)
        self.declare(name, returned, *operands, traits=traits)
        instruction = f'call {returned} @"{name}"({", ".join(map(typed, operands))})'
        if result is None:
            self.do(instruction)
            return self.constant(0)
        return self.emit(result, width, instruction)

    def exact(self, function: str, *operands: Vec) -> Vec:
        first = operands[0]
        if function == "negate":
            return self.emit(first.dtype, first.width, f"fneg {typed(first)}")
        name = f"llvm.{function}.{suffix(first)}"
        return self.call(name, *operands, result=first.dtype, width=first.width)

    def call_own(self, name: str, *operands: Vec) -> Vec:
        """Call another function of this module."""
        return self.emit(INT64, 1, f"call i64 @{name}({', '.join(map(typed, operands))})")

    def declare(self, name: str, returned: str, *operands: Vec, traits: str = "") -> None:
        if name not in self.module.declarations:
            signature = f'@"{name}"({", ".join(map(type_of, operands))})'
            self.module.declarations[name] = f"declare {returned} {signature} nounwind {traits}"

    @contextlib.contextmanager
    def at_entry(self) -> Iterator[None]:
        lines, self._lines = self._lines, self._prologue
        yield
        self._lines = lines

    def can_add_after(self, vec: Vec) -> bool:
        return vec.text in self._line_of

    @contextlib.contextmanager
    def after(self, vec: Vec) -> Iterator[None]:
        """Write just after the instruction that computed a value."""
        lines, number = self._lines, self._line_of[vec.text]
        self._lines = [self._body[number]]
        yield
        self._body[number], self._lines = "\n".join(self._lines), lines

    # Control flow

    def label(self) -> str:
        self._count += 1
        return f"b{self._count}"

    def start(self, label: str) -> None:
        self._lines.append(f"{label}:")

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def go_on_at(self, label: str) -> None:
        self.jump(label)
        self.start(label)

    def jump_if(self, condition: Vec, label: str, rarely: bool = False) -> None:
        otherwise = self.label()
        self.do(f"br i1 {condition.text}, label %{label}, label %{otherwise}{_RARELY * rarely}")
        self.start(otherwise)

    def jump_unless(self, condition: Vec, label: str, rarely: bool = False) -> None:
        then = self.label()
        self.do(f"br i1 {condition.text}, label %{then}, label %{label}{_USUALLY * rarely}")
        self.start(then)

    @contextlib.contextmanager
    def when(self, condition: Vec, rarely: bool = False) -> Iterator[None]:
        then, after = self.label(), self.label()
        self.do(f"br i1 {condition.text}, label %{then}, label %{after}{_RARELY * rarely}")
        self.start(then)
        yield
        self.go_on_at(after)

    @contextlib.contextmanager
    def loop(self, start: Vec, stop: Vec, step: int = 1) -> Iterator[Vec]:
        """Run the body for each index of a range."""
        if start.known is not None and stop.known == start.known + step:
            yield start
            return
        index, body, after = Variable(self, INT64), self.label(), self.label()
        index.set(start)
        self.jump_unless(start < stop, after)
        self.go_on_at(body)
        current = index.get()
        yield current
        following = self.emit(INT64, 1, f"add nsw i64 {current.text}, {step}")
        index.set(following)
        self.jump_if(following < stop, body)
        self.go_on_at(after)

    # Memory

    def reserve(self, type: str) -> Vec:
        with self.at_entry():
            return self.emit(POINTER, 1, f"alloca {type}")

    def reserve_bytes(self, count: int) -> Vec:
        return self.reserve(f"[{-(-count // 8)} x i64]")

    def variable(self, initial: Vec) -> Variable:
        variable = Variable(self, initial.dtype, initial.width)
        variable.set(initial)
        return variable

    def offset(self, pointer: Vec, distance: Vec | int, size: int = 1) -> Vec:
        """The address `distance` items of `size` bytes further on."""
        distance = self.constant(distance) if isinstance(distance, int) else distance
        if distance.known == 0:
            return pointer
        return self.emit(
            POINTER, 1, f"getelementptr [{size} x i8], {typed(pointer)}, {typed(distance)}"
        )

    def distance(self, start: Vec, end: Vec) -> Vec:
        """In bytes, between two addresses."""
        low, high = (self.emit(INT64, 1, f"ptrtoint {typed(p)} to i64") for p in (start, end))
        return high - low

    @contextlib.contextmanager
    def accessing(self, storage: int) -> Iterator[None]:
        self._access_tag = self.module.storage_tag(storage)
        yield
        self._access_tag = ""

    @contextlib.contextmanager
    def storing_every_lane(self, puts_back: bool) -> Iterator[None]:
        """LLVM would make a masked store of one that puts some elements back, and on AMD's
        processors that takes several times as long."""
        self._store = "store volatile" if puts_back else "store"
        yield
        self._store = "store"

    def _place(self, pointer: Vec, alignment: int = 1) -> str:
        """An input that is only read may lie at any address."""
        return f"{typed(pointer)}, align {alignment}{self._access_tag}"

    def load(self, pointer: Vec, dtype: DType, width: int = 1) -> Vec:
        """Read consecutive elements, as NumPy lays them out."""
        if dtype == BOOL:
            return self.load(pointer, _BYTE, width).ne(0)
        if dtype.kind != "c":
            type = llvm_type(dtype, width)
            return self.emit(dtype, width, f"load {type}, {self._place(pointer)}")
        part = real_dtype(dtype)
        if width == 1:
            return self.load(pointer, part).with_imag(
                self.load(self.offset(pointer, part.itemsize), part)
            )
        both = self.load(pointer, part, 2 * width)
        real, imag = (self.shuffle(both, both, range(first, 2 * width, 2)) for first in (0, 1))
        return real.with_imag(imag)

    def store(self, pointer: Vec, vec: Vec) -> None:
        if vec.kind == "b":
            self.store(pointer, vec.astype(_BYTE))
        elif vec.kind != "c":
            self.do(f"{self._store} {typed(vec)}, {self._place(pointer, vec.dtype.alignment)}")
        elif vec.width == 1:
            self.store(pointer, vec.real)
            self.store(self.offset(pointer, vec.dtype.itemsize // 2), vec.imag)
        else:
            order = [i // 2 + i % 2 * vec.width for i in range(2 * vec.width)]
            self.store(pointer, self.shuffle(vec.real, vec.imag, order))

    def load_from(self, addresses: list[Vec], dtype: DType, width: int) -> Vec:
        """Read elements that are consecutive from one address, or each at its own."""
        return self.gather([self.load(a, dtype, width // len(addresses)) for a in addresses])

    def load_every(self, pointer: Vec, step: int, dtype: DType, width: int) -> Vec:
        """Read elements at most four apart, from two vectors that cover just their span; or
        neighbours, backwards."""
        if step == -1:
            vector = self.load(self.offset(pointer, 1 - width, dtype.itemsize), dtype, width)
            return self.shuffle(vector, vector, range(width - 1, -1, -1))
        span, half = (width - 1) * step + 1, width if step == 2 else 2 * width
        first, last = (
            self.load(self.offset(pointer, start, dtype.itemsize), dtype, half)
            for start in (0, span - half)
        )
        places = [i if i < half else i + 2 * half - span for i in range(0, span, step)]
        return self.shuffle(first, last, places)

    def load_where(self, pointer: Vec, exists: Vec, others: Vec) -> Vec:
        """Read consecutive numbers. Those that do not exist are not touched."""
        operands = pointer, self.constant(1, _ALIGNMENT), exists, others
        name = f"llvm.masked.load.{suffix(others)}.p0"
        return self.call(name, *operands, result=others.dtype, width=others.width)

    def store_where(self, pointer: Vec, exists: Vec, vec: Vec) -> None:
        alignment = self.constant(1, _ALIGNMENT)
        self.call(f"llvm.masked.store.{suffix(vec)}.p0", vec, pointer, alignment, exists)

    def store_at(self, addresses: list[Vec], vec: Vec) -> None:
        for i, address in enumerate(addresses):
            self.store(address, self.extract(vec, i) if addresses[1:] else vec)

    def prefetch(self, pointer: Vec) -> None:
        for_reading_data = (self.constant(n, np.dtype(np.int32)) for n in (0, 3, 1))
        self.call("llvm.prefetch.p0", pointer, *for_reading_data)

    # Vectors

    def shuffle(self, first: Vec, second: Vec, indices: range | list[int]) -> Vec:
        """Choose elements from two vectors laid end to end."""
        if len(indices) == 1:
            return self.extract(
                (first, second)[indices[0] // first.width], indices[0] % first.width
            )
        mask = f"<{len(indices)} x i32> <{', '.join(f'i32 {i}' for i in indices)}>"
        instruction = f"shufflevector {typed(first)}, {typed(second)}, {mask}"
        return self.emit(first.dtype, len(indices), instruction)

    def extract(self, vec: Vec, index: int) -> Vec:
        if vec.width == 1:
            return vec
        if vec.kind == "c":
            return self.extract(vec.real, index).with_imag(self.extract(vec.imag, index))
        return self.emit(vec.dtype, 1, f"extractelement {typed(vec)}, i32 {index}")

    def gather(self, elements: list[Vec]) -> Vec:
        first, width = elements[0], len(elements)
        if width == 1:
            return first
        if first.kind == "c":
            return self.gather([e.real for e in elements]).with_imag(
                self.gather([e.imag for e in elements])
            )
        vector = self.vec(first.dtype, width, "poison")
        for index, element in enumerate(elements):
            instruction = f"insertelement {typed(vector)}, {typed(element)}, i32 {index}"
            vector = self.emit(first.dtype, width, instruction)
        return vector

    def splat(self, vec: Vec, width: int) -> Vec:
        if vec.width == width:
            return vec
        if vec.known is not None:
            return self.constant(vec.known, vec.dtype, width)
        if vec.kind == "c":
            return self.splat(vec.real, width).with_imag(self.splat(vec.imag, width))
        pair = self.gather([vec, vec])
        return self.shuffle(pair, pair, [0] * width)

    def counting_from(self, first: Vec, width: int) -> Vec:
        if width == 1:
            return first
        steps = ", ".join(f"i64 {step}" for step in range(width))
        return self.splat(first, width) + self.vec(INT64, width, f"<{steps}>")

    def first_lanes(self, count: Vec, width: int) -> Vec:
        """The mask of so many lanes, which are fewer than 64."""
        bits = self.emit(INT64, 1, f"trunc {typed((count.like(1) << count) - 1)} to i{width}")
        return self.emit(BOOL, width, f"bitcast i{width} {bits.text} to <{width} x i1>")

    def bits(self, mask: Vec) -> Vec:
        """A word with a bit for each lane."""
        if mask.width == 1:
            return mask.astype(INT64)
        packed = self.emit(INT64, 1, f"bitcast {typed(mask)} to i{mask.width}")
        return self.emit(INT64, 1, f"zext i{mask.width} {packed.text} to i64")

    def count(self, mask: Vec) -> Vec:
        return self.call("llvm.ctpop.i64", self.bits(mask), result=INT64)

    def any(self, mask: Vec) -> Vec:
        if mask.width == 1:
            return mask
        return self.call(f"llvm.vector.reduce.or.v{mask.width}i1", mask, result=BOOL)
