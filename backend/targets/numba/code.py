"""A module of C callbacks, whose functions reach memory and the runtime."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir.graph import Value
from ...ir.types import INT64, DType
from ...ops.vec import Vec
from ..native import POINTER
from .source import Source, listed, type_name

_HEADER = """\
# Names that are not defined here are in pijit.backend.targets.numba.compiling.
import numba
"""
_LONGEST_TUPLE = 24  # Python builds a longer one item by item, which Numba is slow to follow


def tupled(items: Sequence[str]) -> str:
    if len(items) > _LONGEST_TUPLE:
        starts = range(0, len(items), _LONGEST_TUPLE)
        return tupled([tupled(items[start : start + _LONGEST_TUPLE]) for start in starts])
    return f"({''.join(f'{item}, ' for item in items)})"


class Module:
    def __init__(self) -> None:
        self.constants: dict[str, object] = {}
        self.can_be_compiled = True
        self._functions: dict[str, str] = {}  # by their text, so equal ones are one

    def define(self, function: Function, name: str | None = None) -> str:
        self.can_be_compiled &= function.can_be_compiled()
        signature = f"i64({', '.join('i64' for _ in function.parameters)})"
        decorator = f'@numba.cfunc({signature}, error_model="numpy", _nrt=False)'
        text = function.text(f"{decorator}\ndef $name({listed(function.parameters)}):")
        return self._functions.setdefault(text, name or f"kernel{len(self._functions)}")

    def text(self) -> str:
        constants = "".join(f"{name} = {value}\n" for name, value in self.constants.items())
        parts = [_HEADER + "\n" * bool(constants) + constants]
        for text, name in self._functions.items():
            parts.append(text.replace("$name", name))
            if name.startswith("kernel"):
                parts.append(f"{name.upper()} = {name}.address\n")
        return "\n\n".join(parts)


class Function(Source):
    """The body of a function that takes words and returns one."""

    def __init__(self, module: Module, exact: bool, **parameters: DType) -> None:
        super().__init__(exact)
        self.module = module
        self.parameters = [self.vec(dtype, 1, name) for name, dtype in parameters.items()]

    def call(self, name: str, *operands: Vec, result: DType | None = None) -> Vec:
        """Call a C function."""
        returned = "void" if result is None else type_name(result)
        signature = f"{returned}({', '.join(type_name(operand.dtype) for operand in operands)})"
        self.module.constants[name] = f'external("{name}", {signature})'
        if result is None:
            self.do(f"{name}({listed(operands)})")
            return self.constant(0)
        value = self.name("data" if result == POINTER else "v")
        self.do(f"{value} = {name}({listed(operands)})")
        return self.vec(result, 1, value)

    def reserve_bytes(self, count: int | str) -> Vec:
        with self.at_entry():
            return self.emit(POINTER, f"reserve({count})", "memory")

    def offset(self, pointer: Vec, distance: Vec | int, size: int = 1) -> Vec:
        """The address `distance` items of `size` bytes further on."""
        distance = self.constant(distance) if isinstance(distance, int) else distance
        with self.wrapping(False):
            address = self.vec(INT64, 1, pointer.text) + distance * size
        return self.vec(POINTER, 1, address.text)

    def load(self, pointer: Vec, dtype: DType, stem: str = "v") -> Vec:
        return self.emit(dtype, f"load({type_name(dtype)}, {pointer.text})", stem)

    def store(self, pointer: Vec, vec: Vec) -> None:
        self.do(f"store({pointer.text}, {vec.text})")

    def store_words(self, pointer: Vec, vecs: Sequence[Vec]) -> None:
        if vecs:
            self.do(f"store({pointer.text}, {tupled([lane.text for lane in vecs])})")

    def strided(self, dtype: DType, data: Vec, strides: Sequence[Vec], stem: str = "a") -> str:
        """The name of an array."""
        return self.define(f"strided({type_name(dtype)}, {listed([data, *strides])})", stem)

    def array(self, array: Value, data: Vec, strides: Sequence[Vec]) -> str:
        layout, strides = array.array.layout, list(strides)
        if layout.unit and layout.order:
            strides[layout.order[-1]] = self.constant(array.dtype.itemsize)
        return self.strided(array.dtype, data, strides or [self.constant(0)])

    def vector(self, dtype: DType, data: Vec, stem: str) -> str:
        return self.strided(dtype, data, [self.constant(dtype.itemsize)], stem)


def element(name: str, indices: Sequence[Vec]) -> str:
    """An array without axes is given one."""
    return f"{name}[{listed(indices) or 0}]"
