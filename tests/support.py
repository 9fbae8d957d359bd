"""Runs a function plainly and under pijit, and demands the same behaviour of both."""

import copy
import dataclasses
import itertools
import os
import traceback
import warnings

import numpy as np

from pijit import explain, pijit, stats
from tests.compare import differences

NATIVE = os.environ.get("PIJIT_BACKEND") or "llvm"  # the target whose machine code is tested
BACKENDS = (NATIVE, "numpy")
LAYOUTS = ("C", "F", "strided", "reversed", "broadcast")


def laid_out(values, layout):
    """An array like `values` in one of the LAYOUTS. A broadcast one repeats its first row."""
    if layout == "strided":
        memory = np.zeros((*values.shape, 2), values.dtype)
        memory[..., 0] = values
        return memory[..., 0]
    if layout == "reversed":
        return np.flip(np.flip(values).copy())
    if layout == "broadcast":
        return np.broadcast_to(values[:1].copy(), values.shape)
    return values.copy(order=layout)


def _owner(array):
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _address(array):
    return array.__array_interface__["data"][0]


def copies(arguments):
    """Deep copies. Arrays keep their strides, their flags and what they share with each other."""
    memo, memories = {}, {}
    for array in arguments:
        if type(array) is not np.ndarray or array.dtype.hasobject or not array.size:
            continue
        owner = _owner(array)
        if not owner.flags.forc:
            continue
        memory = memories.setdefault(id(owner), owner.copy(order="A"))
        twin = memory
        if array is not owner:
            offset = _address(array) - _address(owner)
            twin = np.ndarray(array.shape, array.dtype, memory.ravel("K"), offset, array.strides)
        memo[id(array)] = twin
    for array in arguments:
        if id(array) in memo:
            memo[id(array)].flags.writeable = array.flags.writeable
    return copy.deepcopy(list(arguments), memo)


@dataclasses.dataclass
class Outcome:
    result: object  # or the exception
    arguments: list
    warnings: list  # of (category, text, file, line), in order
    raised_at: int | None = None

    def aliasing(self):
        """The pairs of returned and given arrays that overlap, and whether the two are one."""
        results = self.result if isinstance(self.result, tuple | list) else [self.result]
        arrays = [x for x in [*results, *self.arguments] if isinstance(x, np.ndarray)]
        pairs = itertools.combinations(enumerate(arrays), 2)
        return {(i, j, a is b) for (i, a), (j, b) in pairs if a is b or np.may_share_memory(a, b)}


def outcome(function, arguments, action="always"):
    """Call a function on copies of the arguments, under one action for all warnings."""
    seen = Outcome(None, copies(arguments), [])
    np.random.seed(0)
    with warnings.catch_warnings(record=True) as log:
        warnings.simplefilter(action)
        try:
            seen.result = function(*seen.arguments)
        except Exception as error:
            seen.result = error
            filename = getattr(function, "__wrapped__", function).__code__.co_filename
            frames = traceback.extract_tb(error.__traceback__)
            seen.raised_at = next((f.lineno for f in frames[::-1] if f.filename == filename), None)
    seen.warnings = [(w.category.__name__, str(w.message), w.filename, w.lineno) for w in log]
    return seen


def mismatches(want, got, bits=True):
    """Every difference between two outcomes. Without `bits`, floats may differ by a few ULP."""
    found = differences(want.result, got.result, bits)
    plain = [
        (a, b)
        for a, b in zip(want.arguments, got.arguments, strict=True)
        if isinstance(a, np.ndarray | list | dict)
    ]
    found += [f"an argument: {text}" for a, b in plain for text in differences(a, b, bits)]
    if want.warnings != got.warnings:
        found.append(f"[warnings] {want.warnings} became {got.warnings}")
    if want.raised_at != got.raised_at:
        found.append(f"[line] raised at {want.raised_at} became {got.raised_at}")
    if not found and want.aliasing() != got.aliasing():
        found.append(f"[aliasing] these pairs differ: {want.aliasing() ^ got.aliasing()}")
    return found


def check_calls(function, calls, *, bits=True, native=True, action="always", **options):
    """Make each call plainly and through one jitted function, and compare the results or
    exceptions, the arguments afterwards, the warnings and the aliasing. With `native`, every
    call must enter machine code, unless the backend is numpy. Gives the jitted function."""
    jitted = pijit(function, **options)
    for number, arguments in enumerate(calls):
        want = outcome(function, arguments, action)
        before = stats().native_calls
        got = outcome(jitted, arguments, action)
        if isinstance(got.result, Exception) and type(got.result) is not type(want.result):
            raise got.result
        found = mismatches(want, got, bits)
        assert not found, f"call {number}:\n" + "\n".join(found)
        if native and options.get("backend") != "numpy":
            assert stats().native_calls > before, f"call {number} did not run machine code"
    return jitted


def check(function, *arguments, **options):
    """`check_calls` for one set of arguments, twice: a first call may compile a second version."""
    return check_calls(function, [arguments, arguments], **options)


def report_of(function, *arguments, **options):
    with warnings.catch_warnings(action="ignore"):
        return explain(pijit(function, **options), *copies(arguments))


def check_compiled(function, *arguments, kernels=None, host_ops=0, bits=True, **options):
    """`check`, for a function that has no graph break, and this many kernels and host operations.
    None stands for any number."""
    report = report_of(function, *arguments, **options)
    assert not report.breaks, report
    assert host_ops in (None, len(report.host_ops)), report
    if options.get("backend") != "numpy":
        assert len(report.kernels) == kernels if kernels is not None else report.kernels, report
    check(function, *arguments, bits=bits, **options)
    return report
