"""SciPy's compiled routines, which are host operations. The tracing of its code ends there.

None of them calls Python, keeps an argument, or reports a floating-point error to NumPy.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...backend.ir.aliases import is_fresh
from ...backend.ir.graph import Value, new_array, new_size
from ...backend.ir.layouts import dense_type
from ...backend.ir.types import ScalarType
from .. import libraries
from ..context import Context
from ..symbols import NONE, Array, Constant, Scalar, Symbol, Tuple, is_none
from . import host
from .arguments import NO, flag, require
from .operands import as_array
from .scipy_names import Output, Routine, routine_of

Arguments = dict[str, Symbol]


def call(
    context: Context, callee: Constant, positional: Sequence[Symbol], keywords: Arguments
) -> Symbol | None:
    if not (routine := routine_of(callee.value)):
        return None
    given = dict(zip(routine.parameters, positional, strict=False)) | keywords
    is_bound = {*routine.parameters[: routine.least]} <= given.keys() <= {*routine.parameters}
    require(is_bound and len(given) == len(positional) + len(keywords), routine.name)
    require(all(_is_plain(context, x) for x in given.values()), routine.name)
    require(not context.inputs.on_device, routine.name)
    given = {name: _leaving_operands(context, routine, given, name) for name in given}
    template, operands = (
        host.template_of("{}", len(positional), keywords),
        [callee, *given.values()],
    )
    if routine.destination:
        require(as_array(given[routine.destination], routine.name).writeable, routine.name)
        host.perform(context, template, *operands)
        return NONE
    if routine.outputs:
        results = [_result(routine, output, given) for output in routine.outputs]
        made = host.run_typed(context, template, operands, results)
        return Tuple.of(*made) if made[1:] else made[0]
    if not routine.lists_errors:
        return host.run(context, template, *operands, is_quiet=True)
    # With an error the result is not an array, so the call fails, and SciPy's own code reports it.
    checked = f"None if (found := {template})[1] else found[0]"
    return Tuple.of(host.run(context, checked, *operands, is_quiet=True), context.new_list([]))


def _is_plain(context: Context, argument: Symbol) -> bool:
    if (items := context.items(argument)) is not None:
        return all(isinstance(item, Scalar) for item in items)
    return isinstance(argument, Array | Scalar) or is_none(argument)


def _leaving_operands(context: Context, routine: Routine, given: Arguments, name: str) -> Symbol:
    """An argument, unless it lets an operand be overwritten. SciPy allows that of its own
    temporaries, which it never reads again, and so they may as well be left alone."""
    argument = given[name]
    if name == "out" and not is_none(argument):
        require(argument is given.get("a") and _is_librarys(context, argument), routine.name)
        return NONE
    if name.startswith("overwrite_") and flag(context, argument):
        require(
            _is_librarys(context, given.get(name.removeprefix("overwrite_"), NONE)), routine.name
        )
        return NO
    return argument


def _is_librarys(context: Context, array: Symbol) -> bool:
    """Whether the present call of library code has made it."""
    depths = libraries.on_trial(context.state.frames)
    has_no_callback = depths and depths == list(range(depths[0], len(context.state.frames)))
    if not (isinstance(array, Array) and has_no_callback):
        return False
    return is_fresh(array.value) and array.value.serial > context.inputs.history.trial.start


def _result(routine: Routine, output: Output, given: Arguments) -> Value:
    if not output.rank:
        return Value(ScalarType(output.dtype, python=True))
    if output.like not in given:
        size = new_size()
        return new_array(dense_type(output.dtype, [size]), [size])
    shape = as_array(given[output.like], routine.name).shape
    require(1 <= len(shape) <= output.rank, routine.name)
    return Value(dense_type(output.dtype, shape, range(len(shape))[::-1]))
