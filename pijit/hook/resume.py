"""Resume functions: the user's own code, started in its middle and stopped where it is to be
compiled again.

A resume function has the original's name, file, lines, variables and exception table. It is made
of just the instructions that can run before a stop.
"""

from __future__ import annotations

import inspect
from collections.abc import Collection, Iterator
from types import CodeType
from typing import Any

from bytecode import Bytecode
from bytecode.instr import Instr, Label, TryBegin, TryEnd

from ..capture.decode import Handler, call_instructions
from ..capture.flow import Flow
from . import _hook

_DISCARD = ".discard"  # a local that takes stack items, since POP_TOP cannot take a NULL
_EXTRA_STACK = 6
_UNINTERRUPTED = 2  # this RESUME runs no signal handler, which would find the frame still empty


def resume_code(
    flow: Flow, index: int, depth: int, stops: Collection[int], is_pending: bool
) -> CodeType:
    """Code that takes a state with `depth` stack items and goes on from an instruction.

    `is_pending`: that instruction is under way. `restore` finishes it, or raises from it.
    """
    code, original = Bytecode(), flow.code
    code.extend(_Assembler(flow, stops).items(index, depth, is_pending))
    code.name, code.qualname = original.co_name, original.co_qualname
    code.filename, code.first_lineno = original.co_filename, original.co_firstlineno
    code.argnames = [*flow.local_names, _DISCARD]
    code.cellvars, code.freevars = list(original.co_cellvars), list(original.co_freevars)
    code.argcount = min(original.co_argcount, 1)  # super() wants there to be a first argument
    code.flags = original.co_flags & ~(inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)  # type: ignore[assignment]
    stack_size = original.co_stacksize + _EXTRA_STACK
    return code.to_code(stacksize=stack_size, compute_exception_stack_depths=False)


class _Assembler:
    def __init__(self, flow: Flow, stops: Collection[int]) -> None:
        self.flow, self.stops = flow, stops
        self.labels: dict[tuple[str, int], Label] = {}

    def label(self, kind: str, index: int) -> Label:
        return self.labels.setdefault((kind, index), Label())

    def items(self, index: int, depth: int, is_pending: bool) -> Iterator[Any]:
        flow, current = self.flow, self.flow.instructions[index]
        start = index + 1 if is_pending else index
        entry = [Instr("PUSH_NULL") for _ in range(depth)]
        yield from (instr.copy() for instr in flow.prologue[:-1])
        yield from _located([Instr("RESUME", _UNINTERRUPTED)], flow.prologue[-1])
        yield from _located(entry, current.raw[-1])
        restore = _located(call_instructions(_hook.restore, len(flow.local_names)), current.raw[-1])
        yield from self.covered(restore, current.handler)
        # Only an inlined call comes back with a result. An exception never does.
        returns = is_pending and any(map(current.starts_with, ("CALL", "CALL_SPREAD")))
        handlers = [current.handler.target] if current.handler else []
        if is_pending and not returns:
            yield Instr("RETURN_VALUE")
            yield from self.body(handlers, None)
        elif returns:
            yield Instr("JUMP_FORWARD", self.label("arrive", start))
            yield from self.body([*handlers, start], None)
        else:
            yield from [Instr("POP_TOP"), Instr("JUMP_FORWARD", self.label("run", start))]
            yield from self.body(handlers, start)

    def body(self, arrivals: list[int], start: int | None) -> Iterator[Any]:
        """The instructions in their own order, so that every jump keeps its direction."""
        flow, (arrived, run) = self.flow, self.reachable(arrivals, start)
        for index in sorted(arrived | run):
            instruction = flow.instructions[index]
            if ("land", index) in self.labels:
                yield from [
                    self.label("land", index),
                    *(instr.copy() for instr in instruction.landing),
                ]
            yield self.label("arrive", index)
            if index in self.stops and index in arrived:
                yield from self.stop(index)
            if index in run:
                yield self.label("run", index)
                yield from self.covered(self.retargeted(index), instruction.handler)

    def reachable(self, arrivals: list[int], start: int | None) -> tuple[set[int], set[int]]:
        """The instructions that control arrives at, and those that run. A stop is only arrived
        at, and the start runs even if it is a stop."""
        arrived: set[int] = set()
        run: set[int] = set()
        pending = list(arrivals)

        def visit(index: int, runs: bool) -> None:
            if handler := self.flow.instructions[index].handler:
                pending.append(handler.target)
            if runs:
                run.add(index)
                pending.extend(self.flow.successors(index))

        if start is not None:
            visit(start, runs=True)
        while pending:
            if (index := pending.pop()) not in arrived:
                arrived.add(index)
                visit(index, runs=index not in self.stops)
        return arrived, run

    def retargeted(self, index: int) -> list[Instr]:
        instruction = self.flow.instructions[index]
        instrs = [instr.copy() for instr in instruction.raw]
        if (target := instruction.target) is not None:
            lands = instruction.starts_with("FOR_ITER") and self.flow.instructions[target].landing
            instrs[-1].arg = self.label("land" if lands else "arrive", target)
        return instrs

    def stop(self, index: int) -> list[Any]:
        """A signal handler may raise as the call returns, so the user's handler covers it."""
        depth, instruction = self.flow.depths[index], self.flow.instructions[index]
        call = call_instructions(_hook.suspend, index, len(self.flow.local_names), depth)
        ending = []
        for _ in range(depth):
            ending += [Instr("SWAP", 2), Instr("STORE_FAST", _DISCARD)]
        ending.append(Instr("RETURN_VALUE"))
        _located(call + ending, instruction.raw[-1])
        return self.covered(call, instruction.handler) + ending

    def covered(self, instrs: list[Instr], handler: Handler | None) -> list[Any]:
        if not handler:
            return instrs
        begin = TryBegin(self.label("arrive", handler.target), handler.push_lasti, handler.depth)
        return [begin, *instrs, TryEnd(begin)]


def _located(instrs: list[Instr], model: Instr) -> list[Instr]:
    for instr in instrs:
        instr.location = model.location
    return instrs
