"""What code does when it meets infinity or NaN: fail, or note the operands for NumPy to warn."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from ...analysis.fp_errors import PendingFpChecks, any_of, is_suspect_sum
from ...exits import Cause
from ...ir.types import INT64
from ...nest.ir import Term, noted_for
from ...nest.replay import FpErrorSite, Replay
from ...ops.vec import Vec
from .code import Function
from .elements import ElementContext, Elements

NOTE_SIZE = "NOTE_SIZE"  # a constant of the module, set once every error site is known
_SYMPTOMS_PER_WORD = 63


class NestContext(ElementContext, Protocol):
    """Where a nest is written."""

    function: Function

    @property
    def run(self) -> Vec: ...


def _suspicion(pending: PendingFpChecks) -> Vec:
    return any_of([~total.is_finite() for total in pending.totals()])


class FpChecker:
    def __init__(
        self, place: NestContext, replay: Replay, nonfinite_expected: bool, fails: bool
    ) -> None:
        self.place, self.function, self.replay = place, place.function, replay
        self.nonfinite_expected = (
            nonfinite_expected  # infinity and NaN are common, so tell errors from them
        )
        self.fails = fails
        self._start = self.function.mark()

    def signs(self, pending: PendingFpChecks) -> list[Vec]:
        """What calls for `act` unless it is zero. The signs of elements combine by `|`."""
        if not pending:
            return []
        if self.fails or not self.nonfinite_expected:
            return [pending.error() if self.nonfinite_expected else _suspicion(pending)]
        symptoms, words = list(pending.symptoms()), []
        for first in range(0, len(symptoms), _SYMPTOMS_PER_WORD):
            some = enumerate(symptoms[first : first + _SYMPTOMS_PER_WORD])
            words.append(functools.reduce(operator.or_, (s.astype(INT64) << n for n, s in some)))
        return words

    def _is_news(self, signs: Sequence[Vec]) -> Vec:
        """A kind of error needs only one note, from each place in each task."""
        if self.fails or not self.nonfinite_expected:
            return any_of(signs)
        function, fresh = self.function, []
        for word in signs:
            with function.at(self._start):
                seen = function.variable(function.constant(0), "seen")
            fresh.append(word & ~seen.get())
            seen.set(seen.get() | word)
        return any_of(fresh).ne(0)

    def _fail(self) -> None:
        self.function.do(
            self.place.failure(Cause.FAILED if self.nonfinite_expected else Cause.FINITE)
        )

    def test(self, pending: PendingFpChecks, note: Callable[[], None] = lambda: None) -> None:
        """Act at once on the errors of one element."""
        if pending:
            with self.function.when(_suspicion(pending)):
                self.act(self.signs(pending) if self.nonfinite_expected else [], note)

    def act(self, signs: Sequence[Vec], note: Callable[[], None]) -> None:
        """Fail or note, if there are no signs to go by or they show something new."""
        with self.function.when(self._is_news(signs)) if signs else contextlib.nullcontext():
            self._fail() if self.fails else note()

    def note(self, terms: Sequence[Term], given: Collection[Term], elements: Elements) -> None:
        """Note what these terms of an element are computed from: memory, and what was given."""
        watched = [term for term in terms if term.is_checked]
        leaves = noted_for(watched, given)
        elements.compute(leaves, PendingFpChecks())
        self._write(FpErrorSite(leaves, watched, 1), [elements.vecs[leaf] for leaf in leaves])

    def needs_special(self, term: Term) -> bool:
        return term.is_checked and self.nonfinite_expected

    def test_sum(self, total: Vec, special: Vec) -> None:
        """`special` is the sum of the terms' `special_part`s."""
        with self.function.when(is_suspect_sum(total, special, self.nonfinite_expected)):
            self._fail()

    def _write(self, site: FpErrorSite, vecs: Sequence[Vec]) -> None:
        function = self.function
        note, size = function.reserve_bytes(NOTE_SIZE), function.vec(INT64, 1, NOTE_SIZE)
        function.store_words(note, [function.constant(len(self.replay.error_sites)), *vecs])
        function.call("pijit_note", self.place.run, note, size)
        self.replay.error_sites.append(site)
