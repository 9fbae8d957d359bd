"""Resume functions: the user's own code, started in its middle and stopped where it is to be
compiled again.

A resume function has the original's name, file, lines, variables and exception table. It is made
of just the instructions that can run before a stop, unless the code may keep its own frame. It then
passes its stops for as long as anything refers to that frame, since the next would be another.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np
from bytecode import Bytecode, CompilerFlags
from bytecode.instr import Instr, Label, TryBegin, TryEnd

from ..backend.records import record
from ..capture.decode import AGAIN, ARRIVE, Handler, Step, call_steps, encode
from ..capture.flow import Flow
from ..capture.python.polyfills import is_polyfill
from ..guards.checks import dies_unseen
from . import _hook

_DISCARD = ".discard"  # a local that takes stack items, since POP_TOP cannot take a NULL
_EXTRA_STACK = 8
_UNINTERRUPTED = 2  # this RESUME runs no signal handler, which would find the frame still empty


def resume_code(
    flow: Flow,
    index: int,
    depth: int,
    stops: Collection[int],
    is_pending: bool,
    rest: tuple[Step, ...] | None = None,
) -> CodeType:
    """Code that takes a state with `depth` stack items and goes on from an instruction.

    `is_pending`: `restore` finishes the call that the instruction has made, or raises from it.
    `rest`: the steps that remain of it, once it has made a call.
    """
    original = flow.code
    stops = () if flow.is_generator or is_polyfill(original) else stops
    code = _like(original, _Assembler(flow, stops).items(index, depth, is_pending, rest))
    code.argnames = [*flow.local_names, _DISCARD]
    code.cellvars, code.freevars = list(original.co_cellvars), list(original.co_freevars)
    if flow.is_generator:  # it is given its inbox as the last argument
        code.argcount, code.kwonlyargcount = len(code.argnames), 0
        code.flags &= ~(CompilerFlags.VARARGS | CompilerFlags.VARKEYWORDS)
    stack_size = max(original.co_stacksize, depth) + _EXTRA_STACK
    return code.to_code(stacksize=stack_size, compute_exception_stack_depths=False)


class Callout(NamedTuple):
    """`callouts.c` reads the fields by position."""

    stand_ins: tuple[FunctionType, ...]
    form_counts: bytes  # of each of their variables
    keywords: tuple[str, ...] | None
    positional_count: int
    array_type: type = np.ndarray
    dies_unseen: Callable[..., bool] = dies_unseen


def stand_in(flow: Flow, index: int, names: dict[str, Any]) -> FunctionType:
    """A function whose frame looks like one that is at an instruction, to what it calls."""
    instrs = encode([*call_steps(_hook.proceed), ("RETURN_VALUE", None)])
    start = _located([Instr("RESUME", _UNINTERRUPTED)], flow.prologue[-1])
    code = _like(flow.code, start + _located(instrs, flow.instructions[index].raw[-1]))
    code.argnames = [*flow.local_names, *flow.code.co_freevars]
    code.flags &= ~CompilerFlags.GENERATOR
    return runner_of(code.to_code(), names)


def _like(original: CodeType, items: Iterable[Any]) -> Bytecode:
    code = Bytecode(list(items))
    code.name, code.qualname = original.co_name, original.co_qualname
    code.filename, code.first_lineno = original.co_filename, original.co_firstlineno
    code.argcount, code.kwonlyargcount = original.co_argcount, original.co_kwonlyargcount
    code.posonlyargcount, code.flags = original.co_posonlyargcount, CompilerFlags(original.co_flags)
    return code


def runner_of(code: CodeType, names: dict[str, Any], closure: Any = None) -> FunctionType:
    """A function of this code that is called with no arguments."""
    count = code.co_argcount
    runner = FunctionType(code, names, None, (None,) * count, closure)
    if code.co_kwonlyargcount:
        runner.__kwdefaults__ = dict.fromkeys(code.co_varnames[count:])
    return runner


@record
class Restarter:
    """Makes generators that go on from the middle of their code, at their first `next`."""

    flow: Flow
    index: int
    depth: int
    rest: tuple[Step, ...] | None = None
    is_pending: bool = False

    @functools.cached_property
    def code(self) -> CodeType:
        return resume_code(self.flow, self.index, self.depth, (), self.is_pending, self.rest)

    def waiting(self, function: FunctionType, inbox: list[_hook.Resumption]) -> Any:
        start = FunctionType(self.code, function.__globals__, None, None, function.__closure__)
        start.__name__, start.__qualname__ = function.__name__, function.__qualname__
        return start(*[None] * len(self.flow.local_names), inbox)

    def fresh(self, function: FunctionType, state: list[object]) -> Any:
        return self.waiting(function, [_hook.Resumption(function, None, state, None, None, None)])

    def suspended(self, function: FunctionType, state: list[object]) -> Any:
        """It is started at its yield, with a value to yield on its stack."""
        next(generator := self.fresh(function, state))
        return generator

    def finished(self, function: FunctionType) -> Any:
        (generator := self.waiting(function, [])).close()
        return generator


class _Assembler:
    def __init__(self, flow: Flow, stops: Collection[int]) -> None:
        self.flow, self.stops = flow, stops
        self.labels: dict[tuple[str, int], Label] = {}
        # A generator's frame is in every traceback, unless it takes itself out.
        self.way_out = Label() if flow.is_generator and is_polyfill(flow.code) else None

    def label(self, kind: str, index: int) -> Label:
        return self.labels.setdefault((kind, index), Label())

    def items(
        self, index: int, depth: int, is_pending: bool, rest: tuple[Step, ...] | None
    ) -> Iterator[Any]:
        flow, current = self.flow, self.flow.instructions[index]
        yield from (instr.copy() for instr in flow.prologue[:-1])
        # Until a frame has passed a RESUME, CPython leaves it out of tracebacks and stacks.
        if flow.is_generator or not is_polyfill(flow.code):
            yield from _located([Instr("RESUME", _UNINTERRUPTED)], flow.prologue[-1])
        yield from _located([Instr("PUSH_NULL") for _ in range(depth)], current.raw[-1])
        inbox = call_steps(list.pop, [("LOAD_FAST", _DISCARD), ("DELETE_FAST", _DISCARD)])
        arguments = [[("LOAD_CONST", len(flow.local_names))], *[inbox] * flow.is_generator]
        steps = call_steps(_hook.restore, *arguments) + [("POP_TOP", None)] * (not is_pending)
        steps += [step for step in rest or () if step not in (AGAIN, ARRIVE)]
        yield from self.covered(_located(encode(steps), current.raw[-1]), current.handler)
        handlers = [current.handler.target] if current.handler else []
        if rest is None and is_pending:  # only an exception is pending where no call was made
            yield Instr("RETURN_VALUE")
            yield from self.body(handlers, None)
        elif rest is None or AGAIN in rest:
            yield Instr("JUMP_FORWARD", self.label("run", index))
            yield from self.body(handlers, index)
        else:
            following = index + (ARRIVE not in rest)
            yield Instr("JUMP_FORWARD", self.label("arrive", following))
            yield from self.body([*handlers, following], None)
        if self.way_out:
            error = [("LOAD_FAST", _DISCARD), ("DELETE_FAST", _DISCARD)]
            steps = [("STORE_FAST", _DISCARD), *call_steps(_without_last_frame, error)]
            yield self.way_out
            yield from _located([*encode(steps), Instr("RERAISE", 0)], current.raw[-1])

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
            if index in run and (index - 1 not in run or index in self.stops):
                # From 3.13 what a generator raises goes to the handler of the instruction before.
                before = _located([Instr("NOP")], instruction.raw[-1])
                yield from self.covered(before, instruction.handler)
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
                visit(index, runs=index not in self.stops or self.flow.may_keep_its_frame)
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
        may_pass = self.flow.may_keep_its_frame
        numbers = index, len(self.flow.local_names), depth, may_pass
        call = encode(call_steps(_hook.suspend, *([("LOAD_CONST", n)] for n in numbers)))
        ending = []
        for _ in range(depth):
            ending += [Instr("SWAP", 2), Instr("STORE_FAST", _DISCARD)]
        ending.append(Instr("RETURN_VALUE"))
        passing: list[Any] = []
        if may_pass:
            passing = [Label(), *_located([Instr("POP_TOP")], instruction.raw[-1])]
            ending[:0] = encode([("COPY", 1), ("SKIP_IF_NONE", passing[0])])
        _located(call + ending, instruction.raw[-1])
        return self.covered(call, instruction.handler) + ending + passing

    def covered(self, instrs: list[Instr], handler: Handler | None) -> list[Any]:
        if handler:
            target = self.label("arrive", handler.target)
            begin = TryBegin(target, handler.push_lasti, handler.depth)
        elif self.way_out:
            begin = TryBegin(self.way_out, False, 0)
        else:
            return instrs
        return [begin, *instrs, TryEnd(begin)]


def _without_last_frame(error: BaseException) -> BaseException:
    """That is the last one that it has reached."""
    return error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)


def _located(instrs: list[Instr], model: Instr) -> list[Instr]:
    for instr in instrs:
        instr.location = model.location
    return instrs
