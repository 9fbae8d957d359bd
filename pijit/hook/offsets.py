"""Code as a running frame knows it: by byte offsets. Nothing here needs the tracer's imports."""

from __future__ import annotations

import dis
from types import CodeType
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ..capture.flow import Flow

_ARITHMETIC = ("-", "*", "/", "//", "**", "@", "^", "<<", ">>")
_ENDINGS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD")


class Span(NamedTuple):
    """A stretch of code: a whole function, or a loop."""

    start: int
    end: int
    line: int
    names: tuple[str, ...]  # the globals that it reads
    has_arithmetic: bool  # that cannot be on text
    # Of a loop: where an iteration starts. One on one line shows only at its backward jump.
    turns: tuple[int, ...] = ()


def spans_of(code: CodeType) -> tuple[Span, list[Span]]:
    """The whole code, and its loops, outer ones first. Loops in handlers are left out."""
    instructions = _outside_handlers(code)
    by_offset = {each.offset: each for each in instructions}
    back_jumps: dict[int, list[dis.Instruction]] = {}
    for each in instructions:
        if "BACKWARD" in each.opname and each.argval in by_offset:
            back_jumps.setdefault(each.argval, []).append(each)
    reads = [each for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    sums = [each.offset for each in instructions if _is_arithmetic(each)]

    def span(start: int, end: int, line: int, turns: tuple[int, ...] = ()) -> Span:
        names = {each.argval for each in reads if start <= each.offset <= end}
        return Span(start, end, line, tuple(names), any(start <= at <= end for at in sums), turns)

    loops = []
    for header, jumps in sorted(back_jumps.items()):
        first = _line_of(by_offset[header])
        turns = [j.offset for j in jumps if j.opname == "JUMP_BACKWARD" and _line_of(j) == first]
        line = min(filter(None, [first, *map(_line_of, jumps)]), default=code.co_firstlineno)
        loops.append(span(header, jumps[-1].offset, line, (header, *turns)))
    return span(0, len(code.co_code), code.co_firstlineno), loops


def _is_arithmetic(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_OP" and instruction.argrepr.rstrip("=") in _ARITHMETIC


def _line_of(instruction: dis.Instruction) -> int | None:
    return instruction.positions.lineno if instruction.positions else None


def products_in(code: CodeType) -> set[int]:
    """The instructions that seem to multiply matrices: `@`, and the first call after a `dot`."""
    offsets, is_named = set(), False
    for each in dis.get_instructions(code):
        if each.argrepr in ("@", "@=") or (is_named and "CALL" in each.opname):
            offsets.add(each.offset)
        is_named &= not each.opname.startswith("CALL")
        is_named |= each.opcode in dis.hasname and each.argval in ("dot", "matmul")
    return offsets


def _outside_handlers(code: CodeType) -> list[dis.Instruction]:
    reached, targets, falls_through = [], set(), True
    for each in dis.get_instructions(code):
        if falls_through or each.offset in targets:
            reached.append(each)
            if each.opcode in dis.hasjrel:
                targets.add(each.argval)
            falls_through = not (each.opname in _ENDINGS or each.opname.startswith("JUMP_BACK"))
    return reached


def offsets_of(flow: Flow) -> list[int]:
    """Where each of the decoder's instructions starts."""
    starts, is_extended = [], False
    for each in dis.get_instructions(flow.code):
        if not is_extended:
            starts.append(each.offset)
        is_extended = each.opname == "EXTENDED_ARG"
    offsets, position = [], len(flow.prologue)
    for instruction in flow.instructions:
        position += len(instruction.landing)
        offsets.append(starts[position])
        position += len(instruction.raw)
    assert position == len(starts)
    return offsets


def ending_of(code: CodeType) -> CodeType:
    """Code for the same frame that only returns, or raises again. `borrow.c` knows its offsets."""
    names = ["RESUME", "RETURN_VALUE", "RERAISE"]
    names += ["NOP"] * (len(code.co_code) // 2 - len(names))  # as long as its table of lines
    instructions = b"".join(bytes([dis.opmap[name], 0]) for name in names)
    return code.replace(co_code=instructions, co_exceptiontable=b"")
