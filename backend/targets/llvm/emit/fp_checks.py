"""What a kernel does when it meets infinity or NaN: fail, or note the operands and carry on."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from .... import machine
from ....analysis.fp_errors import (
    PendingFpChecks,
    any_of,
    is_suspect_sum,
    special_part,
    symptoms_of,
)
from ....exits import Cause
from ....nest.ir import Term, noted_for
from ....nest.replay import FpErrorSite, Replay
from ....ops.vec import Vec
from ....records import record
from ..instructions.code import Variable, type_of, typed
from ..instructions.function import Function

NOTE_SIZE = "$note_size"  # replaced once every error site is known
_SYMPTOMS, _STEPS_PER_WORD = 3, 21


def _is_suspect(function: Function, pending: PendingFpChecks) -> Vec | None:
    """True if any lane had an error, and perhaps otherwise."""
    totals = pending.totals()
    return any_of([_has_special(function, total) for total in totals]) if totals else None


def _has_special(function: Function, vec: Vec) -> Vec:
    """Infinity or NaN. A scalar is tested by its exponent, since its loop is short of FP units.
    Vectors are multiplied, since most kernels have more to add, and compared two at a time."""
    if vec.width == 1:
        unsigned = f"u{vec.dtype.itemsize}"
        return vec.view(unsigned) << 1 >= int(vec.dtype.type("inf").view(unsigned)) << 1
    zeros, width = vec * 0, 1 << (vec.width - 1).bit_length()
    if vec.width == width and width * vec.dtype.itemsize <= machine.vector_bytes():
        return function.any(zeros.is_nan())
    ends = range(width // 2), range(vec.width - width // 2, vec.width)
    return function.any(function.is_either_nan(*(function.shuffle(zeros, zeros, e) for e in ends)))


def _symptoms(function: Function, pending: PendingFpChecks) -> list[Vec]:
    """For each step, a word with a bit for each kind of error that some lane shows. Written in
    place, these tests would take longer to compile than all the code that they watch."""
    words, helpers = [], function.module.helpers
    for operands, result in pending.steps():
        vecs = result, *operands
        if (key := (symptoms_of, *map(type_of, vecs))) not in helpers:
            helpers[key] = function.module.define(_symptom_finder(function, vecs))
        words.append(function.call_own(helpers[key], *vecs))
    return words


def _symptom_finder(caller: Function, vecs: Sequence[Vec]) -> Function:
    function = Function(caller.module, caller.is_exact)
    function.parameters = [function.vec(x.dtype, x.width, f"%p{n}") for n, x in enumerate(vecs)]
    result, *operands = function.parameters
    symptoms = enumerate(symptoms_of(operands, result))
    word = any_of([function.any(mask).astype(np.int64) << bit for bit, mask in symptoms])
    function.do(f"ret {typed(word)}")
    return function


def fail_on_error(
    function: Function,
    pending: PendingFpChecks,
    nonfinite_expected: bool,
    target: Callable[[Cause], str],
) -> None:
    suspicion = _is_suspect(function, pending)
    if suspicion is None:
        return
    if not nonfinite_expected:
        function.jump_if(suspicion, target(Cause.FINITE), rarely=True)
    elif pending:
        with function.when(suspicion, rarely=True):
            function.jump_if(function.any(pending.error()), target(Cause.FAILED), rarely=True)


@record
class FpChecker:
    function: Function
    replay: Replay
    nonfinite_expected: bool  # infinity and NaN are common, so tell errors from them before acting
    is_small: bool  # the kernel has few elements, so most of its runs meet no NaN even then
    fails: bool
    failure: Callable[[Cause], str]
    run: Callable[[], Vec]
    number: Callable[[int], Vec]  # an error site's, as an argument, so that equal kernels are one

    def __post_init__(self) -> None:
        self._note: Vec | None = None

    def test(
        self,
        pending: PendingFpChecks,
        terms: Sequence[Term],
        operand: Callable[[Term], Vec],
        given: Sequence[Term],
        specials: Sequence[tuple[Variable, Vec]] = (),
        mend: Callable[[], None] = lambda: None,
    ) -> None:
        """Test the watched terms, which were computed from `given` and from memory. `specials`
        pairs each sum's terms with the variable that adds up their `special_part`s.
        `mend` writes what is needed to carry on after an unexpected one."""
        function = self.function
        if not self.nonfinite_expected and self.fails:
            fail_on_error(function, pending, False, self.failure)
            return
        self._add_specials(specials)
        if not pending:
            return
        if self.nonfinite_expected and not self.is_small:
            with function.when(function.any(pending.suspicion_beyond_nan()), rarely=True):
                self._act_on_errors(pending, terms, operand, given)
        elif (suspicion := _is_suspect(function, pending)) is not None:
            with function.when(suspicion, rarely=True):
                if self.nonfinite_expected:
                    self._act_on_errors(pending, terms, operand, given)
                else:
                    mend()
                    self._note_terms(terms, operand, given)

    def _add_specials(self, specials: Sequence[tuple[Variable, Vec]]) -> None:
        for special, summand in specials:
            part = special_part(summand)
            if part.width != special.width:
                vecs = (self.function.extract(part, lane) for lane in range(part.width))
                part = functools.reduce(operator.add, vecs)
            special.set(special.get() + self.function.splat(part, special.width))

    def _act_on_errors(
        self,
        pending: PendingFpChecks,
        terms: Sequence[Term],
        operand: Callable[[Term], Vec],
        given: Sequence[Term],
    ) -> None:
        function = self.function
        if self.fails and self.is_small:  # a loop may hold dozens of such kernels
            erred = any_of(_symptoms(function, pending)).ne(0)
        else:
            erred = function.any(pending.error())
        if self.fails:
            function.jump_if(erred, self.failure(Cause.FAILED), rarely=True)
        else:
            with function.when(erred, rarely=True), function.when(self._is_new(pending)):
                self._note_terms(terms, operand, given)

    def test_sum(self, total: Vec, special: Vec) -> None:
        is_suspect = is_suspect_sum(total, special, self.nonfinite_expected)
        target = self.failure(Cause.FAILED if self.nonfinite_expected else Cause.FINITE)
        self.function.jump_if(self.function.any(is_suspect), target, rarely=True)

    def _is_new(self, pending: PendingFpChecks) -> Vec:
        """Whether these lanes show an error that this place has not noted yet in this task."""
        function, steps = self.function, _symptoms(self.function, pending)
        fresh = function.constant(0)
        for first in range(0, len(steps), _STEPS_PER_WORD):
            with function.at_entry():
                seen = function.variable(function.constant(0))
            some = enumerate(steps[first : first + _STEPS_PER_WORD])
            bits = any_of([word << _SYMPTOMS * place for place, word in some])
            fresh |= bits & ~seen.get()
            seen.set(seen.get() | bits)
        return fresh.ne(0)

    def _note_terms(
        self, terms: Sequence[Term], operand: Callable[[Term], Vec], given: Sequence[Term]
    ) -> None:
        watched = [term for term in terms if term.node and "errors" in term.node.attrs]
        leaves = noted_for(watched, given)
        self.write(
            FpErrorSite(leaves, watched, operand(watched[0]).width), list(map(operand, leaves))
        )

    def write(self, site: FpErrorSite, vecs: Sequence[Vec]) -> None:
        if self._note is None:
            self._note = reserve_note(self.function)
        self.function.store(self._note, self.number(len(self.replay.error_sites)))
        self.replay.error_sites.append(site)
        write_note(self.function, self.run(), self._note, site, vecs)


def reserve_note(function: Function) -> Vec:
    return function.reserve(f"[{NOTE_SIZE} x i8], align 8")


def write_note(
    function: Function, run: Vec, note: Vec, site: FpErrorSite, vecs: Sequence[Vec]
) -> None:
    """The note already starts with the error site's number."""
    for vec, offset in zip(vecs, site.offsets(), strict=False):
        function.store(function.offset(note, offset), vec)
    size = function.vec(np.dtype(np.int64), 1, NOTE_SIZE)
    function.call("pijit_note", run, note, size, traits="cold")
