"""Writes to objects from outside, where other threads or signal handlers may run meanwhile.

Compiled code keeps such writes in hand until it exits. That is right if nothing else can run from
its guards to its exit. A graph that cannot promise so, by keeping the GIL or by a guard that the
program has no other thread or handler, *publishes*: it makes each write at once, and checks at each
read that the object still holds what the heap says. Only a *quiet* loop, in which nothing else can
run, does the checks before it starts and the writes when it ends.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from ..backend.ir.graph import Node, Region, Value
from ..backend.ir.sizes import most_elements
from ..backend.ir.types import BOOL, ScalarType
from ..backend.records import field, record
from ..guards import checks
from ..guards.sources import Image, Item, Literal, Source
from ..hook import _hook
from .breaks import Retrace, Unsupported
from .context import FUNCTION
from .equivalents import ABSENT
from .numpy.host import as_scalar
from .python import live
from .regions import Label
from .snapshots import Entry
from .state import State, site_of
from .symbols import (
    MISSING,
    UNWRITTEN,
    Constant,
    Key,
    Opaque,
    Outside,
    Scalar,
    Symbol,
    forms_of,
    integer,
    map_forms,
)

if TYPE_CHECKING:
    from .tracer import Tracer

_BRIEF = 4096  # elements; work on no more than these is done without releasing the GIL
_DATA = (bool, int, float, complex, str, type(None), np.generic, np.ndarray)
_SHOWS_WARNINGS = Item(Literal(vars(warnings)), "showwarning")
_STANDARD_SHOW = vars(warnings)["_showwarning_orig"]


@record
class Plan:
    """What the earlier traces of one capture have found."""

    is_native: bool  # otherwise the whole program is Python code, and nothing in it is quiet
    publishes: bool = False
    written: set[tuple[Source, Hashable]] = field(default_factory=set)
    loud_loops: set[Hashable] = field(default_factory=set)


class _Loud(Exception):
    """Others may run in a loop that was taken to be quiet."""


class Publisher:
    def __init__(self, tracer: Tracer, plan: Plan) -> None:
        self.tracer, self.plan = tracer, plan
        self.may_have_waited = False  # on the way to the present instruction
        self._unpublished: dict[Entry, None] = {}  # by the present instruction
        self._used_in: dict[Hashable, dict[Entry, None]] = {}  # by each quiet loop
        # Of the outermost open quiet loop: its entries, the labels around it, and the state before.
        self._deferred: dict[Entry, None] | None = None
        self._around: Collection[Label] = ()
        self._start = tracer.state

    @property
    def owed(self) -> Collection[Entry] | None:
        """The entries that an exit has to write. None stands for all."""
        return (self._deferred or ()) if self.plan.publishes else None

    def decide(self, nodes: Collection[Node]) -> bool:
        """Guard the finished graph, or have it traced again. Gives whether it must keep the GIL."""
        tracer, plan = self.tracer, self.plan
        entries = tracer.outside.written_entries()
        written = {(storage.source, key) for storage, key in entries}
        if plan.publishes and written <= plan.written:
            return any(self._used_in.values())
        runs_python = not plan.is_native or any(map(self._runs_python, nodes))
        must_publish = any("calls_out" in node.attrs or self._prints_array(node) for node in nodes)
        if entries and any(map(_may_warn, nodes)):
            must_publish |= _shows_warnings_itself()
            if not must_publish:
                tracer.inputs.guard(checks.is_same(_SHOWS_WARNINGS, _STANDARD_SHOW, "Python's own"))
        if not plan.publishes and not (entries and (runs_python or any(map(_is_long, nodes)))):
            return bool(entries)
        test = _hook.may_be_interrupted if runs_python else _hook.may_switch_threads
        if not (plan.publishes or must_publish or test(None)):
            tracer.inputs.guard(checks.runs_alone(Image(FUNCTION, test), runs_python))
            return False
        plan.publishes, plan.written = True, plan.written | written
        for storage, key in entries:
            if key is Key.WHOLE:
                tracer.outside.make_live(storage)
        raise Retrace

    def _is_print(self, node: Node) -> bool:
        return any(node is printing for printing, _ in self.tracer.breaks)

    def _prints_array(self, node: Node) -> bool:
        """NumPy's print options may name a function of the program's."""
        return self._is_print(node) and any(arg.is_array for arg in node.args)

    def _runs_python(self, node: Node) -> bool:
        if _shows_warnings_itself() and _may_warn(node):
            return True
        is_foreign_loop = node.attrs.get("ufunc") == "_0"  # it is given a frame to warn from
        return node.name == "host" and (
            is_foreign_loop or "native" not in node.attrs or self._is_print(node)
        )

    # Instructions

    def before_read(self, storage: Outside, key: Hashable) -> None:
        """A loop reads what the graph never writes again when it polls."""
        if not self.plan.publishes:
            return
        is_written = (storage.source, key) in self.plan.written
        if self._deferred is not None:
            self._deferred.update({(storage, key): None} if is_written else {})
        elif self.tracer.open_loops:
            self._check([(storage, key)] if is_written else [])
        elif self.may_have_waited and (
            is_written or issubclass(type(self.tracer.outside.present(storage, key)), _DATA)
        ):
            self._check([(storage, key)])

    def before_listing(self, storage: Outside, count: int) -> None:
        """Of a dict that is taken to have this many keys."""
        if self.plan.publishes and self.may_have_waited and self._deferred is None:
            self._require(storage, "len", [], count)

    def after_write(self, storage: Outside, key: Hashable) -> None:
        if self.plan.publishes:
            (self._unpublished if self._deferred is None else self._deferred)[storage, key] = None

    def after_instruction(self, nodes: list[Node]) -> None:
        """It has appended these nodes."""
        entries, self._unpublished = self._unpublished, {}
        for node in Region(nodes=nodes).walk() if self.plan.publishes else ():
            is_loud = self._runs_python(node) or _is_long(node)
            if is_loud and self._deferred is not None:
                raise _Loud
            self.may_have_waited |= is_loud or node.is_array_operation
        self._publish(entries)

    def forget_instruction(self) -> None:
        self._unpublished = {}

    def _known(self, storage: Outside, key: Hashable) -> Symbol:
        """What the heap says that an object holds."""

        def resolved(form: Symbol) -> Symbol:
            form = self.tracer.outside.initial(storage, key) if form is UNWRITTEN else form
            return ABSENT if form is MISSING else form

        return map_forms(self.tracer.state.held(storage, key), resolved)

    def _operands(self, storage: Outside, key: Hashable) -> list[Symbol]:
        value = Opaque(live.boxed_by_form(self.tracer, self._known(storage, key)))
        return [Constant(key), value, ABSENT]

    def _check(self, entries: Iterable[Entry]) -> None:
        """No array work may come between reading a number and writing it back, since CPython lets
        nobody in there. Where another thread counts too, the failure repeats none of that work."""
        tracer = self.tracer
        for storage, key in entries:
            is_number = (storage.source, key) in self.plan.written and any(
                isinstance(tracer.inputs.classified(form), Scalar)
                for form in forms_of(self._known(storage, key))
            )
            if is_number:
                tracer.checkpoint(tracer.before)
            self._require(storage, "runtime.holds", self._operands(storage, key), True, is_number)

    def _require(
        self,
        storage: Outside,
        function: str,
        operands: list[Symbol],
        wanted: int,
        waits: bool = False,
    ) -> None:
        """Fail unless a function of the object gives this. `waits`: for earlier array work."""
        tracer, builder = self.tracer, self.tracer.builder
        expected = integer(wanted).value if function == "len" else None
        found = Value(ScalarType(expected.dtype if expected else BOOL, python=True))
        values = [tracer.inputs.as_object(storage), *(live.boxed(tracer, s) for s in operands)]
        live.call(tracer, function, values, [found], "read", relaxed=not waits)
        result = as_scalar(tracer, found).value
        builder.check(builder.test("equal", result, expected) if expected else result)

    def _publish(self, entries: Iterable[Entry]) -> None:
        tracer = self.tracer
        for storage, key in entries:
            target = Opaque(tracer.inputs.as_object(storage))
            live.perform(tracer, "runtime.put", target, *self._operands(storage, key))

    # Loops

    def loop(self, state: State, trace: Callable[[State], State | None]) -> State | None:
        """Trace a native loop, as a quiet one if it can be. Gives the state after it."""
        tracer, plan, site = self.tracer, self.plan, site_of(state.frames)
        could_be_quiet = plan.publishes and plan.is_native and self._deferred is None
        while could_be_quiet and site not in plan.loud_loops:
            undo, entries = tracer.attempt(), self._used_in.setdefault(site, {})
            count = len(entries)
            with tracer.running(state):
                self._check(entries if self.may_have_waited or tracer.open_loops else ())
            self._deferred, self._around, self._start = entries, tracer.open_labels[:], tracer.state
            try:
                after = trace(tracer.state)
                after = after and self._end_loop(after)
                if len(entries) == count:
                    self.may_have_waited = True
                    return after
            except _Loud:
                plan.loud_loops.add(site)
                entries.clear()
            finally:
                self._deferred, self._around = None, ()
            undo()
        return trace(state)

    def before_jump(self, label: Label, state: State) -> State | None:
        """The state to arrive in. None if the graph has ended instead."""
        return self._end_loop(state) if label in self._around else state

    def _end_loop(self, state: State) -> State | None:
        tracer, entries = self.tracer, self._deferred
        if not entries:
            return state
        try:
            with tracer.running(state):
                self._publish(e for e in entries if state.held(*e) is not self._start.held(*e))
        except Unsupported as problem:
            tracer.leave(state, problem)
            return None
        self._deferred = None
        tracer.checkpoint(tracer.state)
        self._deferred = entries
        return tracer.state


def _may_warn(node: Node) -> bool:
    """From compiled code. A scalar fails instead."""
    if node.name == "host":
        return node.attrs.get("native") in (None, "loop")
    return node.is_array_operation and node.attrs.get("errors") == "warn"


def _shows_warnings_itself() -> bool:
    """Whether the program has a function for that, which may look at anything."""
    return warnings.showwarning is not _STANDARD_SHOW


def _is_long(node: Node) -> bool:
    """Whether it may release the GIL."""
    works = node.is_array_operation or node.attrs.get("native") in ("loop", "draw")
    return (works or node.name == "roll") and any(
        most_elements(value.shape) > _BRIEF for value in node.args + node.results
    )
