"""The one place that knows how CPython versions differ in their bytecode.

Each real instruction becomes a few *steps*, which mean the same in every version. The stack that
they work on is the real one, NULLs included, so a frame can be rebuilt at any instruction.
"""

from __future__ import annotations

import builtins
import dis
import sys
from collections.abc import Callable, Iterable, Iterator
from types import CodeType
from typing import Any, NamedTuple

from bytecode import ConcreteBytecode
from bytecode.instr import CellVar, FreeVar, Instr, Label, TryBegin, TryEnd

from ..backend.records import field, record

Step = tuple[str, Any]
AGAIN: Step = ("AGAIN", None)  # run the instruction anew, on what a call has made of its operand
ARRIVE: Step = ("ARRIVE", None)  # the instruction has not begun, so compiled code may take over
_VERSION = sys.version_info[:2]
_PREFIXES = ("KW_NAMES", "PRECALL")  # parts of the CALL that follows
_ENDINGS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_BINARY_SYMBOLS = [symbol for _, symbol in dis._nb_ops]  # type: ignore[attr-defined]
_COMPARISONS = {"LT": "<", "LE": "<=", "EQ": "==", "NE": "!=", "GT": ">", "GE": ">="}
_MOVES = {"LOAD_FAST", "STORE_FAST", "LOAD_CONST", "POP_TOP", "PUSH_NULL", "SWAP", "COPY", "JUMP"}
_IGNORED = ("NOP", "RESUME", "NOT_TAKEN")
_RENAMED = {
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "LOAD_CLOSURE": "LOAD_FAST",
    "LOAD_SMALL_INT": "LOAD_CONST",
    "POP_ITER": "POP_TOP",
    "BINARY_SUBSCR": "GET_ITEM",
    "STORE_SUBSCR": "SET_ITEM",
    **dict.fromkeys(["JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"], "JUMP"),
    "DELETE_SUBSCR": "DELETE_ITEM",
    "YIELD_VALUE": "YIELD",
    "GET_YIELD_FROM_ITER": "GET_ITER",
    # Only code whose locals are its globals is traced.
    **{f"{verb}_NAME": f"{verb}_GLOBAL" for verb in ("LOAD", "STORE", "DELETE")},
}
_UNARY = {"UNARY_NEGATIVE": "-", "UNARY_POSITIVE": "+", "UNARY_INVERT": "~"}
_CONVERSIONS = (None, str, repr, ascii)
_ERRORS = {"assertion_error": AssertionError, "not_implemented_error": NotImplementedError}
_FUNCTION_PARTS = {1: "defaults", 2: "keyword defaults", 4: "annotations", 8: "closure"}


class Handler(NamedTuple):
    target: int
    depth: int
    push_lasti: bool


@record
class Instruction:
    raw: list[Instr]
    line: int
    steps: tuple[Step, ...] = ()
    target: int | None = None
    handler: Handler | None = None
    landing: list[Instr] = field(default_factory=list)  # where FOR_ITER really jumps, from 3.12
    only_moves: bool = False  # between the stack and the locals
    first_step: str = ""

    @property
    def falls_through(self) -> bool:
        return self.raw[-1].name not in _ENDINGS and self.steps[-1:] != (("JUMP", None),)

    @property
    def raises(self) -> bool:
        return self.raw[-1].name == "RAISE_VARARGS"

    @property
    def asks_for_item(self) -> bool:
        return self.first_step in ("FOR_ITER", "SEND")

    def starts_with(self, step: str) -> bool:
        return self.first_step == step

    def stack_effect(self, jumps: bool) -> int:
        if self.starts_with("FOR_ITER"):
            return -1 if jumps else 1
        return sum(instr.stack_effect(jumps) for instr in self.raw)


class Decoded:
    """A function's instructions. Its slots are its locals, then its cells, then its free cells."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        cells = [name for name in code.co_cellvars if name not in code.co_varnames]
        self.local_names = [*code.co_varnames, *cells]
        self._slots = {name: index for index, name in enumerate(self.local_names)}
        self.bytecode = ConcreteBytecode.from_code(code).to_bytecode(
            conserve_exception_block_stackdepth=True
        )
        items = list(self.bytecode)
        start = 1 + next(i for i, x in enumerate(items) if getattr(x, "name", "") == "RESUME")
        self.prologue = [item for item in items[:start] if isinstance(item, Instr)]
        self.initial_cells = [self.slot(i.arg) for i in self.prologue if i.name == "MAKE_CELL"]
        opened = [item for item in items[:start] if isinstance(item, TryBegin | TryEnd)]
        self.instructions = self._group(opened + items[start:])
        for instruction in self.instructions:
            instruction.steps = tuple(self._steps(instruction.raw))
            names = [name for name, _ in instruction.steps]
            instruction.only_moves = _MOVES.issuperset(names)
            instruction.first_step = names[0] if names else ""

    def slot(self, variable: Any) -> int:
        if isinstance(variable, FreeVar):
            return len(self.local_names) + self.code.co_freevars.index(variable.name)
        return self._slots[variable.name if isinstance(variable, CellVar) else variable]

    def _group(self, items: list[Any]) -> list[Instruction]:
        instructions: list[Instruction] = []
        labels: dict[Any, int] = {}
        covered: list[tuple[Instruction, TryBegin]] = []
        raw: list[Instr] = []
        landing: list[Instr] = []
        block, line = None, self.code.co_firstlineno
        for item in items:
            if isinstance(item, Label):
                labels[item] = len(instructions)
            elif isinstance(item, TryBegin | TryEnd):
                block = item if isinstance(item, TryBegin) else None
            elif item.name == "END_FOR" or (_VERSION >= (3, 13) and len(landing) == 1):
                landing.append(item)
            elif item.name in _PREFIXES:
                raw.append(item)
            else:
                line = item.lineno if isinstance(item.lineno, int) else line
                instructions.append(Instruction([*raw, item], line, landing=landing))
                covered += [(instructions[-1], block)] if block else []
                raw, landing = [], []
        for instruction in instructions:
            if isinstance(label := instruction.raw[-1].arg, Label):
                instruction.target = labels[label]
        for instruction, begin in covered:
            assert isinstance(begin.stack_depth, int)
            instruction.handler = Handler(labels[begin.target], begin.stack_depth, begin.push_lasti)
        return instructions

    def _steps(self, raw: list[Instr]) -> Iterator[Step]:
        name = _RENAMED.get(raw[-1].name, raw[-1].name)
        arg: Any = raw[-1].arg
        if name in _IGNORED:
            return
        if name.count("FAST") == 2:  # two instructions in one
            first, second = (
                part.rstrip("_") for part in name.replace("_BORROW", "").split("FAST")[:2]
            )
            yield f"{first}_FAST", self.slot(arg[0])
            yield f"{second.lstrip('_')}_FAST", self.slot(arg[1])
        elif "FAST" in name or name.endswith("_DEREF") or name == "MAKE_CELL":
            yield name, self.slot(arg)
        elif name == "CALL":
            keywords: Any = raw[0].arg if raw[0].name == "KW_NAMES" else ()
            yield (
                "CALL",
                (arg, self.code.co_consts[keywords] if isinstance(keywords, int) else keywords),
            )
        elif "JUMP_" in name:
            yield from _conditional_jump(name)
        elif name in _UNARY:
            yield "UNARY", _UNARY[name]
        elif name in _TRANSLATIONS:
            yield from _TRANSLATIONS[name](arg)
        else:
            yield name, None if isinstance(arg, Label) else arg


def _conditional_jump(name: str) -> Iterator[Step]:
    if name.endswith("NONE"):
        yield from [("LOAD_CONST", None), ("IS_OP", "NOT" in name)]
    yield "JUMP_IF", ("FALSE" not in name, name.endswith("OR_POP"))


def with_null(load: Step) -> list[Step]:
    """A callable and its NULL, in this version's order."""
    return [load, ("PUSH_NULL", None)] + ([("SWAP", 2)] if _VERSION < (3, 13) else [])


def _flagged(name: str) -> Callable[[Any], list[Step]]:
    def translate(arg: Any) -> list[Step]:
        is_called, text = arg if isinstance(arg, tuple) else (False, arg)
        return with_null((name, text)) if is_called else [(name, text)]

    return translate


def _binary(arg: int) -> list[Step]:
    symbol = _BINARY_SYMBOLS[arg]
    return [("GET_ITEM", None) if symbol == "[]" else ("BINARY", symbol)]


def _compare(arg: Any) -> list[Step]:
    relation, _, to_bool = arg.name.partition("_")
    return [("BINARY", _COMPARISONS[relation])] + ([("TO_BOOL", None)] if to_bool else [])


def _intrinsic(arg: Any) -> list[Step]:
    name = arg.name.removeprefix("INTRINSIC_")
    return [("UNARY", _UNARY[name]) if name in _UNARY else (name, None)]


def _make_function(flags: Any) -> list[Step]:
    parts = [
        part for bit, part in _FUNCTION_PARTS.items() if isinstance(flags, int) and flags & bit
    ]
    return [("MAKE_FUNCTION", None)] + [("SET_FUNCTION_PART", part) for part in reversed(parts)]


def _format(flags: int) -> list[Step]:
    has_spec = [] if flags & 4 else [("LOAD_CONST", "")]
    conversion = (
        [("SWAP", 2), ("CONVERT", _CONVERSIONS[flags & 3]), ("SWAP", 2)] if flags & 3 else []
    )
    return [*has_spec, *conversion, ("FORMAT", None)]


def _load_super(arg: tuple[bool, bool, str]) -> list[Step]:
    is_called, _, name = arg
    return [("MAKE_SUPER", None), *_flagged("LOAD_ATTR")((is_called, name))]


def _common_constant(arg: Any) -> list[Step]:
    name = arg.name.removeprefix("BUILTIN_").lower()
    return [("LOAD_CONST", vars(builtins).get(name) or _ERRORS[name])]


_TRANSLATIONS: dict[str, Callable[[Any], list[Step]]] = {
    "LOAD_GLOBAL": _flagged("LOAD_GLOBAL"),
    "LOAD_ATTR": _flagged("LOAD_ATTR"),
    "LOAD_METHOD": lambda name: with_null(("LOAD_ATTR", name)),
    "BINARY_OP": _binary,
    "COMPARE_OP": _compare,
    "BINARY_SLICE": lambda _: [("BUILD_SLICE", 2), ("GET_ITEM", None)],
    "STORE_SLICE": lambda _: [("BUILD_SLICE", 2), ("SET_ITEM", None)],
    "RETURN_CONST": lambda value: [("LOAD_CONST", value), ("RETURN_VALUE", None)],
    "CALL_KW": lambda count: [("CALL", (count, None))],  # the keywords are on the stack
    "CALL_FUNCTION_EX": lambda flags: [("CALL_SPREAD", _VERSION >= (3, 14) or bool(flags))],
    "CALL_INTRINSIC_1": _intrinsic,
    "FORMAT_VALUE": _format,
    "FORMAT_SIMPLE": lambda _: _format(0),
    "FORMAT_WITH_SPEC": lambda _: _format(4),
    "CONVERT_VALUE": lambda kind: [("CONVERT", _CONVERSIONS[kind])],
    "LOAD_SUPER_ATTR": _load_super,
    "LOAD_SPECIAL": lambda kind: with_null(("LOAD_SPECIAL", f"__{kind.name.lower()}__")),
    "BEFORE_WITH": lambda _: [
        ("COPY", 1),
        ("LOAD_SPECIAL", "__exit__"),
        ("SWAP", 2),
        *with_null(("LOAD_SPECIAL", "__enter__")),
        ("CALL", (0, ())),
    ],
    "SEND": lambda _: [("SEND", _VERSION >= (3, 12))],  # whether the iterator stays at its end
    "END_SEND": lambda _: [("SWAP", 2), ("POP_TOP", None)],
    "LOAD_ASSERTION_ERROR": lambda _: [("LOAD_CONST", AssertionError)],
    "LOAD_COMMON_CONSTANT": _common_constant,
    "UNPACK_EX": lambda counts: [("UNPACK_STARRED", (counts & 255, counts >> 8))],
    "MAKE_FUNCTION": _make_function,
    "SET_FUNCTION_ATTRIBUTE": lambda bit: [
        ("SET_FUNCTION_PART", _FUNCTION_PARTS.get(bit, "annotations"))
    ],
}


def call_steps(function: object, *arguments: list[Step]) -> list[Step]:
    """Steps that call a constant function on what these steps load."""
    loads = [step for argument in arguments for step in argument]
    return [*with_null(("LOAD_CONST", function)), *loads, ("CALL", (len(arguments), ()))]


def encode(steps: Iterable[Step]) -> list[Instr]:
    """Instructions for the few steps that resume functions need besides the user's own code."""
    instrs = []
    for name, argument in steps:
        if name == "CALL":
            instrs += [
                Instr(call, argument[0]) for call in ["PRECALL"] * (_VERSION < (3, 12)) + [name]
            ]
        elif name == "SKIP_IF_NONE":
            instrs.append(Instr(f"POP_JUMP{'_FORWARD' * (_VERSION < (3, 12))}_IF_NONE", argument))
        else:
            instrs.append(Instr(name, argument) if argument is not None else Instr(name))
    return instrs
