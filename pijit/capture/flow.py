"""Control flow in bytecode: stack depths, liveness, loops, and the nesting of regions."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Hashable, Iterable
from types import CodeType
from typing import Any, Generic, NamedTuple, TypeVar

from .decode import Decoded, Instruction

T = TypeVar("T", bound=Hashable)
_FRAME_GETTERS = {"_getframe", "currentframe", "exc_info"}
_INTROSPECTION = {"locals", "vars", "dir", "eval", "exec", "breakpoint", *_FRAME_GETTERS}


class Analysis(Generic[T]):
    """The dominators and natural loops of a reducible graph."""

    def __init__(self, entry: T, successors: Callable[[T], Iterable[T]]) -> None:
        self.order = _reverse_postorder(entry, successors)
        self.rank = {node: rank for rank, node in enumerate(self.order)}
        self.forward: dict[T, list[T]] = {node: [] for node in self.order}  # predecessors
        backward: dict[T, list[T]] = {node: [] for node in self.order}
        for node in self.order:
            for following in successors(node):
                is_forward = self.rank[following] > self.rank[node]
                (self.forward if is_forward else backward)[following].append(node)
        self.dominator: dict[T, T] = {}
        for node in self.order[1:]:
            self.dominator[node] = functools.reduce(self._common_dominator, self.forward[node])
        self.loops: dict[T, set[T]] = {}  # by header, outer loops first
        for header in (node for node in self.order if backward[node]):
            body, pending = {header}, list(backward[header])
            while pending:
                if (node := pending.pop()) not in body:
                    body.add(node)
                    pending += self.forward[node] + backward[node]
            self.loops[header] = body
        self.is_reducible = all(h == entry or entry not in body for h, body in self.loops.items())

    def dominates(self, one: T, other: T) -> bool:
        return self._common_dominator(one, other) == one

    def _common_dominator(self, one: T, other: T) -> T:
        while one != other:
            if self.rank[one] > self.rank[other]:
                one = self.dominator[one]
            else:
                other = self.dominator[other]
        return one


def _reverse_postorder(entry: T, successors: Callable[[T], Iterable[T]]) -> list[T]:
    finished, seen, stack = [], {entry}, [(entry, list(successors(entry)))]
    while stack:
        _, remaining = stack[-1]
        if not remaining:
            finished.append(stack.pop()[0])
        elif (following := remaining.pop()) not in seen:
            seen.add(following)
            stack.append((following, list(successors(following))))
    return finished[::-1]


class Flow(Decoded):
    """Exception handlers are never compiled, so only liveness looks at them."""

    def __init__(self, code: CodeType) -> None:
        super().__init__(code)
        self._successors = [
            (index + 1,) * each.falls_through + (() if each.target is None else (each.target,))
            for index, each in enumerate(self.instructions)
        ]
        analysis = self._analysis = Analysis(0, self.successors)
        self.loops, self.is_reducible = analysis.loops, analysis.is_reducible
        self.depths = {0: 0}
        for index in analysis.order:
            instruction = self.instructions[index]
            for following in self.successors(index):
                jumps = following == instruction.target
                self.depths.setdefault(
                    following, self.depths[index] + instruction.stack_effect(jumps)
                )
        self._structures: dict[int, Structure] = {}
        self.forgotten: set[int] = set()  # the locals that a trace has let go of, being dead
        self.calling_loops: set[int] = set()  # the headers of those whose breaks are call-outs
        self.brief_loops: set[int] = set()  # these join those if no iteration is without a break
        self.results: dict[int, Any] = {}  # the kind of what each instruction has given at a break
        self.refused_calls: set[Hashable] = set()  # of libraries' code, as `libraries.py` has them
        self.is_too_recursive = self.stands_alone = False  # not inlined in itself; nor anywhere
        self._kept = 0  # a bit for each of those that other code may see all the same

    @property
    def is_generator(self) -> bool:
        return bool(self.code.co_flags & inspect.CO_GENERATOR)

    def successors(self, index: int) -> tuple[int, ...]:
        return self._successors[index]

    def loops_around(self, index: int) -> list[int]:
        """The headers of the loops that an instruction is in, the outermost first."""
        return [header for header, body in self.loops.items() if index in body]

    def headers_shared_from(self, index: int) -> set[int]:
        """The loops that code from an instruction leaves to their own sites, so that they are not
        compiled once more for each of their breaks. What every iteration passes goes on through
        them, since it would otherwise take two exits each time."""
        around = [header for header in self.loops_around(index) if header != index]
        if index in self.loops or not around:
            return set(around)
        ends = (i for i in self.loops[around[-1]] if around[-1] in self.successors(i))
        is_always_passed = all(self._analysis.dominates(index, end) for end in ends)
        return set() if is_always_passed else set(self.loops)

    def assigned_in(self, header: int) -> set[int]:
        steps = (step for index in self.loops[header] for step in self.instructions[index].steps)
        return {slot for name, slot in steps if name == "STORE_FAST"}

    @property
    def argument_count(self) -> int:
        code = self.code
        starred = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        return code.co_argcount + code.co_kwonlyargcount + starred.bit_count()

    @functools.cached_property
    def rebound(self) -> set[int]:
        """The locals that it may assign or delete."""
        steps = (step for instruction in self.instructions for step in instruction.steps)
        assigned = {slot for name, slot in steps if name in ("STORE_FAST", "DELETE_FAST")}
        return assigned.union(self.initial_cells)

    def variable_of(self, index: int) -> int | None:
        """The local that takes what an instruction gives whole, such as each item of a loop."""
        following = self.instructions[index + 1]
        return following.steps[0][1] if following.starts_with("STORE_FAST") else None

    def appended_in(self, header: int) -> set[int]:
        """The locals whose `append` a loop asks for."""
        steps = [
            step for index in sorted(self.loops[header]) for step in self.instructions[index].steps
        ]
        pairs = itertools.pairwise(steps)
        return {
            slot
            for (name, slot), then in pairs
            if name == "LOAD_FAST" and then[0] == "LOAD_ATTR" and then[1] == "append"
        }

    @functools.cached_property
    def assigned_keys(self) -> set[object]:
        """The names of the attributes and globals that it assigns, and of what it may assign."""
        steps = [step for instruction in self.instructions for step in instruction.steps]
        names = {name for name, _ in steps}
        keys = {key for name, key in steps if name in ("STORE_ATTR", "STORE_GLOBAL")}
        if "SET_ITEM" in names:
            keys |= {key for name, key in steps if name == "LOAD_CONST" and type(key) is str}
        return keys | {"cell_contents"} if "STORE_DEREF" in names else keys

    @functools.cached_property
    def may_keep_its_frame(self) -> bool:
        """Whether it asks for its own frame, or names an exception, whose traceback has it."""
        steps = [step[0] for instruction in self.instructions for step in instruction.steps]
        matches = (i for i, name in enumerate(steps) if name == "CHECK_EXC_MATCH")
        names_exception = any("STORE_FAST" in steps[i + 1 : i + 3] for i in matches)
        return names_exception or not _FRAME_GETTERS.isdisjoint(self.code.co_names)

    @functools.cached_property
    def rejoins(self) -> tuple[int, ...]:
        """Where exception handlers come back to code that can also be reached without them."""
        handled = [i for i in range(len(self.instructions)) if i not in self.depths]
        return tuple({i for index in handled for i in self.successors(index) if i in self.depths})

    @functools.cached_property
    def yields_unguarded(self) -> bool:
        """Whether nothing has to run if its generator is dropped before it has finished."""
        return not any(self._is_guarded(i) for i in self.instructions if i.starts_with("YIELD"))

    def _is_guarded(self, instruction: Instruction) -> bool:
        """Whether a handler of the user's covers it."""
        handler = instruction.handler and self.instructions[instruction.handler.target]
        if handler and handler.starts_with("CLEANUP_THROW"):
            return self._is_guarded(handler)
        return bool(handler and not handler.starts_with("STOPITERATION_ERROR"))

    def leads_to_raise(self, index: int) -> bool:
        while len(following := self.successors(index)) == 1 and following[0] > index:
            index = following[0]
        return self.instructions[index].raises

    def end_of_statement(self, index: int) -> int:
        """The next instruction that has only loops' and `with` blocks' items on its stack."""
        start = index
        while len(following := self.successors(index)) == 1 and following[0] > index:
            steps, index = self.instructions[index].steps, following[0]
            if steps and steps[-1][0] in ("POP_TOP", "STORE_FAST", "STORE_GLOBAL"):
                break
        return max(index, start + 1)

    def discards_result(self, index: int) -> bool:
        """Whether nothing looks at what an instruction pushes."""
        match self.instructions[index + 1].steps:
            case [("STORE_FAST", slot)]:
                return not self._liveness[index + 2] >> slot & 1
        return self.instructions[index + 1].starts_with("POP_TOP")

    @property
    def looks_at_its_locals(self) -> bool:
        return not _INTROSPECTION.isdisjoint(self.code.co_names)

    def is_live(self, slot: int, index: int) -> bool:
        """Whether the code from an instruction on, or what it calls, may read a local's value."""
        return bool((self._liveness[index] | self._kept) >> slot & 1)

    def is_read(self, slot: int, index: int) -> bool:
        """Likewise, but by that code itself."""
        return bool(self._liveness[index] >> slot & 1)

    def is_needed(self, slot: int, index: int) -> bool:
        """Whether there is a sign that it is read: by this code, or by name in a string of its."""
        texts = (text for text in self.code.co_consts if type(text) is str)
        return self.is_read(slot, index) or (
            self.is_live(slot, index) and any(self.local_names[slot] in text for text in texts)
        )

    def keep(self, slots: Iterable[int]) -> bool:
        """Take these locals to be live everywhere. Gives whether that is news."""
        before = self._kept
        self._kept |= sum(1 << slot for slot in slots)
        return self._kept != before

    @functools.cached_property
    def _liveness(self) -> list[int]:
        if self.looks_at_its_locals:
            return [-1] * len(self.instructions)
        always = sum(1 << slot for slot in self.initial_cells) | -1 << len(self.local_names)
        always |= "__class__" in self.code.co_freevars  # super() reads the first argument
        live, changed = [always] * len(self.instructions), True
        while changed:
            changed = False
            for index, instruction in reversed(list(enumerate(self.instructions))):
                mask = 0
                for following in self.successors(index):
                    mask |= live[following]
                for name, slot in reversed(instruction.steps):
                    if "FAST" in name or "DEREF" in name or name == "MAKE_CELL":
                        mask = mask & ~(1 << slot) if name == "STORE_FAST" else mask | 1 << slot
                mask |= always | (live[instruction.handler.target] if instruction.handler else 0)
                changed, live[index] = changed or mask != live[index], mask
        return live

    def structure(self, entry: int) -> Structure:
        if entry not in self._structures:
            self._structures[entry] = Structure(self, entry)
        return self._structures[entry]


class Point(NamedTuple):
    """An instruction, and how many of the loops around the entry are in their first iteration.

    Entering in the middle of a loop copies the rest of that one, which keeps the graph reducible.
    """

    at: int
    unfinished: int


class Structure:
    """Where each point's code goes when the flow from one entry is written as nested regions.

    A point with one way in follows its predecessor directly. Any other, and any that leaves a
    loop, is reached by jumping out of a block that opens at its dominator or around that loop.
    """

    def __init__(self, flow: Flow, entry: int) -> None:
        self.flow = flow
        self._entered = [header for header in flow.loops_around(entry) if header != entry]
        self._plain_points = [Point(index, 0) for index in range(len(flow.instructions))]
        self.entry = Point(entry, len(self._entered))
        analysis = Analysis(self.entry, self._successors)
        self.headers = set(analysis.loops)
        self.after_branch: dict[Point, list[Point]] = {}
        self.after_loop: dict[Point, list[Point]] = {}
        for point in analysis.order[1:]:
            dominator = analysis.dominator[point]
            left = [
                h for h, body in analysis.loops.items() if dominator in body and point not in body
            ]
            if left:
                self.after_loop.setdefault(left[0], []).append(point)
            elif len(analysis.forward[point]) > 1:
                self.after_branch.setdefault(dominator, []).append(point)

    def _successors(self, point: Point) -> list[Point]:
        """A yield leaves the frame, so a loop that yields in every iteration is no loop here."""
        if self.flow.instructions[point.at].starts_with("YIELD"):
            return []
        return [self.step(point, index) for index in self.flow.successors(point.at)]

    def step(self, point: Point, index: int) -> Point:
        """The point reached by going from one point to an instruction."""
        if not point.unfinished:
            return self._plain_points[index]
        entered = self._entered[: point.unfinished]
        return Point(index, sum(index != h and index in self.flow.loops[h] for h in entered))
