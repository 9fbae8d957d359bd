"""What the opcode handlers and the models of Python and NumPy work on."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Hashable, Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..backend.exits import Cause
from ..backend.ir.builder import Builder
from ..backend.ir.graph import Node, Value
from ..backend.ir.types import OBJECT
from ..backend.records import record
from ..guards import checks
from ..guards.float_policy import USUAL_BUFFER, FloatPolicy, current_policy
from ..guards.sources import Argument
from ..hook.snapshots import Snapshot
from .breaks import Break, Reason, Unsupported
from .flow import Flow
from .inputs import Inputs
from .kinds import Kind, is_data, sample
from .lifetimes import Lifetimes
from .outside import Outsiders
from .snapshots import SnapshotWriter
from .state import Contents, Frame, State, site_of
from .symbols import (
    MISSING,
    THREAD,
    UNWRITTEN,
    Constant,
    Dict,
    Errstate,
    Holder,
    Key,
    List,
    Mutable,
    Object,
    Opaque,
    Outside,
    Scalar,
    Set,
    Symbol,
    Tuple,
    Variant,
    boolean,
    type_of,
)

M = TypeVar("M", bound=Mutable)
FUNCTION = Argument(0, "the function")


_LIVE_SEQUENCES = (collections.deque, tuple)  # a short tuple is no `Object`
_ALWAYS_LIVE = (collections.Counter, *_LIVE_SEQUENCES)
_CONTAINERS = (list, dict, set, frozenset, collections.defaultdict, *_ALWAYS_LIVE)
_SHOWN_BY_VALUES = ("divide", "over", "invalid")


@record
class OpenLoop:
    """A native loop that is being traced."""

    mark: int  # objects with a lower serial are older than it
    count: float  # of its iterations; infinite if unknown
    first_node: int
    generator: Symbol | None = None  # that it runs over, which is taken to be short for now


class Progress(NamedTuple):
    """How far a trace has come, and how deep it is in what only the run decides."""

    instructions: int = 0
    recursive_calls: int = 0
    branches: int = 0
    loops: int = 0
    traced_loops: int = 0


@record
class Restart:
    """Where every way out of an atomic call leads."""

    state: State  # before the call
    sees_flags: bool  # NumPy warns of the processor's flags after it, which Python's floats set too


class Context:
    def __init__(
        self, state: State, inputs: Inputs, exact: bool, refuted: frozenset[Cause]
    ) -> None:
        self.state, self.inputs, self.exact, self.refuted = state, inputs, exact, refuted
        self.builder, self.outside = Builder(), Outsiders(inputs)
        self.entry = Value(OBJECT)  # what a run needs to test its guards again
        self.lifetimes = Lifetimes((), ())
        self.before = state  # at the start of the current instruction
        self.restart: Restart | None = None  # of the outermost atomic call under way
        self.consumed: list[Symbol] = []  # from the stack, by the current instruction
        self.had_effect = False  # in the current instruction
        self.made: list[Mutable] = []  # by the current instruction
        self.snapshots: list[Snapshot] = []
        self.breaks: list[tuple[Node, Break]] = []  # that a host operation stands in for
        self.checkpoint_count = 0
        self.open_loops: list[OpenLoop] = []
        self.instruction_count = self.recursive_calls = self.open_branches = 0
        self.traced_loops = 0  # native ones, whether they are kept or not
        self.entered: dict[Flow, Progress] = {}  # at the last call of each from other code
        self.iterated: set[Holder | None] = set()  # the dicts and sets that have had an iterator
        self.flows: dict[int, Flow] = {}  # by the address of the code, which each keeps alive
        self.iterators_are_shared: Symbol = boolean(True)
        self.errors_raise = False
        # Within fewer loops than this, a comparison of NaN is left to CPython. That sets a flag of
        # the processor's, which `np.vectorize` reports once it has called a function.
        self.flagging_depth: float = 0
        # The graph starts within a statement. It holds its inputs to the end, and a callee of a
        # call-out could tell that a temporary among them is still there.
        self.holds_operands = False
        self._outer_policy: FloatPolicy | None = None  # once the graph depends on it
        self._is_decomposing = False

    def flow_of(self, code: CodeType) -> Flow:
        return self.flows.get(id(code)) or self.flows.setdefault(id(code), Flow(code))

    @property
    def frame(self) -> Frame:
        return self.state.frame

    @property
    def loop_depth(self) -> int:
        return len(self.open_loops)

    @property
    def site(self) -> Hashable:
        return site_of(self.state.frames)

    def progress(self) -> Progress:
        counts = self.instruction_count, self.recursive_calls
        return Progress(*counts, self.open_branches, self.loop_depth, self.traced_loops)

    def loops_since(self, holder: Holder) -> list[OpenLoop]:
        """The open native loops that are younger than an object."""
        serial = holder.serial if isinstance(holder, Mutable) else -1
        return [loop for loop in self.open_loops if loop.mark > serial]

    def consider_unrolling(self, problem: Unsupported) -> None:
        """Let a short enclosing loop be unrolled, if that may cure a problem."""

    def before_read(self, storage: Outside, key: Hashable) -> None:
        """Of the heap's entry for an object from outside."""

    def before_listing(self, storage: Outside, count: int) -> None:
        """Of the keys of a dict or a set from outside, which are taken to be this many."""

    def after_write(self, storage: Outside, key: Hashable) -> None:
        """Of the heap's entry for an object from outside."""

    def snapshot_writer(self, builder: Builder, state: State) -> SnapshotWriter:
        return SnapshotWriter(builder, state, None)

    def undecided(self, variant: Symbol) -> Unsupported:
        """What to raise so that the instruction is traced once for each form of a symbol."""
        self.consumed.insert(0, variant)
        return Unsupported(Reason.UNSTABLE)

    def push(self, symbol: Symbol) -> None:
        self.state.frame.stack.append(symbol)

    def pop(self) -> Symbol:
        self.consumed.append(self.inputs.resolve(self.state.frame.stack.pop()))
        return self.consumed[-1]

    def pop_many(self, count: int) -> list[Symbol]:
        return [self.pop() for _ in range(count)][::-1]

    def pop_call(
        self, count: int, keywords: tuple[str, ...] | None
    ) -> tuple[Symbol, list[Symbol], dict[str, Symbol]]:
        """A callee, without the NULL beside it, and its arguments. Without `keywords`, their names
        are on top of the stack."""
        if keywords is None:
            names = self.items(self.pop()) or ()
            keywords = tuple(name.value for name in names if isinstance(name, Constant))
        stack = self.frame.stack
        callee, *operands = [symbol for symbol in stack[-count - 2 :] if symbol is not MISSING]
        del stack[-count - 2 :]
        split = len(operands) - len(keywords)
        return callee, operands[:split], dict(zip(keywords, operands[split:], strict=True))

    def checkpoint(self, state: State) -> None:
        state = self.restart.state if self.restart else state
        writer = self.snapshot_writer(self.builder, state)
        self.snapshots.append(writer.of_state(keeps_dead_arrays=False))
        optional = {"optional": writer.optional_count} if writer.optional_count else {}
        self.builder.effect(
            "checkpoint", writer.operands, number=len(self.snapshots) - 1, **optional
        )
        self.checkpoint_count += 1

    # Floating-point errors

    @property
    def errstate(self) -> dict[str, str]:
        """What the open `errstate` blocks of traced code have set."""
        entered = self.state.held(THREAD, Key.WHOLE)
        if not isinstance(entered, Tuple):
            return {}
        blocks = (block for block in entered.parts if isinstance(block, Errstate))
        return dict(pair for block in blocks for pair in block.settings)

    def outer_policy(self) -> FloatPolicy:
        """Refuses what may have an error if that would run a function of the program's."""
        if self._outer_policy is None:
            self._outer_policy = current_policy()
            self.inputs.guard(checks.runs_under(FUNCTION, self._outer_policy))
        calls = not {"call", "log"}.isdisjoint(self.errstate.values())
        if calls or self._outer_policy is FloatPolicy.CALL:
            raise Unsupported(Reason.ERROR_HANDLER)
        return self._outer_policy

    def has_usual_buffer(self) -> bool:
        self.outer_policy()  # whose guard covers this too
        return np.getbufsize() == USUAL_BUFFER

    def float_policy(self) -> FloatPolicy:
        policy, actions = self.outer_policy(), self.errstate
        if policy is FloatPolicy.UNDERFLOW or actions.pop("under", "ignore") != "ignore":
            raise Unsupported(Reason.UNDERFLOW)
        harmless = {"ignore", "warn"} if policy is FloatPolicy.WARN else {"ignore"}
        if actions and all(actions.get(error) == "ignore" for error in _SHOWN_BY_VALUES):
            policy = FloatPolicy.IGNORE
        elif not harmless.issuperset(actions.values()):
            policy = FloatPolicy.RAISE
        self.errors_raise |= policy is FloatPolicy.RAISE
        return policy

    def errors(self) -> dict[str, str]:
        """The attributes of a NumPy operation that may have a floating-point error."""
        if self.restart and self.state.held(THREAD, Key.WHOLE) is not self.restart.state.held(
            THREAD, Key.WHOLE
        ):
            raise Unsupported(Reason.CALL, "errstate")
        if self.float_policy() is FloatPolicy.IGNORE:
            return {}
        return {"errors": "check" if self._is_decomposing or self.restart else "warn"}

    @contextlib.contextmanager
    def decomposing(self, name: str) -> Iterator[None]:
        """Build a function from simpler operations, whose warnings would have the wrong names.
        So an error fails, and where errors are common the function is left to NumPy. In exact mode
        too, so the operations must be those that NumPy's own function applies."""
        if Cause.FINITE in self.refuted and self.errors():
            raise Unsupported(Reason.ARGUMENTS, name)
        outer, self._is_decomposing = self._is_decomposing, True
        try:
            yield
        finally:
            self._is_decomposing = outer

    # Looking into symbols

    def holder(self, symbol: Symbol) -> Holder | None:
        """Where a list, a dict, a set, a deque or a long tuple keeps its items."""
        if isinstance(symbol, List | Dict | Set):
            return symbol
        if isinstance(symbol, Object) and symbol.source and type(symbol.example) in _CONTAINERS:
            storage = self.outside.storage(symbol.source, symbol.example)
            storage.is_live |= type(symbol.example) in _ALWAYS_LIVE
            return storage
        return None

    def is_live(self, holder: Holder) -> bool:
        """Whether host operations work on the real object, of which the heap then knows nothing."""
        if isinstance(holder, Outside):
            return holder.is_live
        return Key.OBJECT in self.state.heap.get(holder, ())

    def whole(self, holder: Holder) -> Symbol:
        held = self.state.held(holder, Key.WHOLE)
        if isinstance(held, Variant):
            raise self.undecided(held)
        if held is UNWRITTEN and isinstance(holder, Outside):
            return self.outside.initial(holder, Key.WHOLE)
        return held

    def parts(self, symbol: Symbol) -> list[Symbol] | None:
        """The items of a tuple, or of a list whose length is known, with no look at them."""
        if type_of(symbol) is list and (holder := self.holder(symbol)) and not self.is_live(holder):
            symbol = self.whole(holder)
        return list(symbol.parts) if isinstance(symbol, Tuple) else None

    def items(self, symbol: Symbol) -> list[Symbol] | None:
        """The items of a tuple, or of a list whose length is known. None for anything else."""
        parts = self.parts(symbol)
        items = None if parts is None else [self.inputs.resolve(part) for part in parts]
        self.consumed += items or ()
        return items

    def operand(self, symbol: Symbol) -> Symbol:
        """A symbol as a host operation takes it: a live list is its real object."""
        symbol = self.inputs.resolve(symbol)
        holder = self.holder(symbol) if type_of(symbol) in (list, *_LIVE_SEQUENCES) else None
        if holder and self.is_live(holder):
            if not (kind := self.kind_in(holder)) or not is_data(kind):
                raise Unsupported(Reason.MIXED)
            example = [sample(kind)] * 6
            return Opaque(
                self.real(holder), tuple(example) if type_of(symbol) is tuple else example
            )
        return symbol

    def real(self, holder: Holder) -> Value:
        """A live container, as a graph value."""
        if isinstance(holder, Outside):
            return self.inputs.as_object(holder)
        held = self.state.held(holder, Key.OBJECT)
        assert isinstance(held, Opaque)
        return held.value

    def kind_in(self, holder: Holder) -> Kind | None:
        """What the items of a live container are taken to be."""
        if isinstance(holder, Outside):
            self.outside.inspect(holder)
        return self.inputs.history.kinds.get(holder.site)

    def owns_iterators(self) -> bool:
        """Whether nothing else refers to the iterators that were on the stack at the entry."""
        return not self.known(self.inputs.resolve(self.iterators_are_shared), "an iterator", "b")

    def make(self, made: M, contents: Contents) -> M:
        made.site = self.site
        self.made.append(made)
        self.state.fill(made, contents)
        return made

    def new_list(self, items: Sequence[Symbol]) -> List:
        return self.make(List(), {Key.WHOLE: Tuple.of(*items)})

    def known(self, symbol: Symbol, what: str, kinds: str = "iu") -> Any:
        """The value of a number that shapes the graph, such as an axis."""
        if not isinstance(symbol, Scalar) or symbol.dtype.kind not in kinds:
            raise Unsupported(Reason.OPERANDS, what, symbol.describe())
        return self.inputs.constant(symbol, what)


def refuse(operation: str, *operands: Symbol) -> Unsupported:
    return Unsupported(Reason.OPERANDS, operation, " and ".join(x.describe() for x in operands))
