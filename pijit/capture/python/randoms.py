"""The standard library's `random`. Compiled code draws the bits from the generator itself, and the
methods that make numbers of them are inlined from the library's own code."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from types import BuiltinMethodType, FunctionType, MethodDescriptorType

from ...backend.ir.graph import ZERO, Value
from ...backend.ir.types import FLOAT64, INT64, DType, ScalarType
from ...backend.runtime.generators import twister_offset
from ...guards import checks
from ...guards.sources import Literal
from ..breaks import Reason, Unsupported
from ..context import Context
from ..inlining import Result
from ..numpy import host
from ..symbols import Compound, Constant, Object, Scalar, Symbol
from . import instances


def call(
    context: Context, callee: Symbol, positional: Sequence[Symbol], keywords: dict[str, Symbol]
) -> Result | None:
    """None unless the callee is a method of `random.Random` that is understood."""
    name = _name_of(callee)
    if name not in _MODELS:
        return None
    arguments = [context.inputs.resolve(argument) for argument in positional]
    if isinstance(callee, Object) and callee.source:
        context.inputs.guard(checks.is_same(callee.source, callee.example, name))
        if owner := getattr(callee.example, "__self__", None):
            arguments.insert(0, Object(owner, source=Literal(owner)))
    generator, *numbers = arguments or [callee]
    model, counts = _MODELS[name]
    is_generator = isinstance(generator, Object) and _is_generator(generator.example)
    if not (is_generator and len(numbers) in counts) or keywords:
        raise Unsupported(Reason.ARGUMENTS, name)
    return model(context, generator, *(_whole(name, number) for number in numbers))


def _is_generator(value: object) -> bool:
    module = sys.modules.get("_random")
    return module is not None and issubclass(type(value), module.Random)


def _name_of(callee: Symbol) -> str:
    """Its name, if it is one of the library's own methods."""
    value = callee.example if isinstance(callee, Object) else getattr(callee, "value", None)
    if type(value) is BuiltinMethodType:
        return value.__name__ * _is_generator(value.__self__)
    if type(value) is MethodDescriptorType and isinstance(callee, Constant):
        return value.__name__ * (value.__objclass__.__module__ == "_random")
    if type(value) is FunctionType and isinstance(callee, Object):
        owner, _, name = value.__code__.co_qualname.partition(".")
        is_own = value.__globals__ is getattr(sys.modules.get("random"), "__dict__", None)
        return name * (is_own and owner == "Random")
    return ""


def _whole(name: str, number: Symbol) -> Value:
    if not (isinstance(number, Scalar) and number.dtype == INT64):
        raise Unsupported(Reason.OPERANDS, name, number.describe())
    return number.value


def _require_own(context: Context, generator: Symbol, attribute: str, name: str = "") -> None:
    """A subclass or an instance may have replaced a method that the modelled one calls."""
    method = instances.load(context, generator, attribute)
    function = context.inputs.resolve(method.parts[0]) if isinstance(method, Compound) else None
    if not function or _name_of(function) != (name or attribute):
        raise Unsupported(Reason.CALL, attribute)


def _draw(
    context: Context, generator: Symbol, method: str, dtype: DType, *arguments: Value
) -> Scalar:
    if not twister_offset():
        raise Unsupported(Reason.CALL, method)
    result = Value(ScalarType(dtype, python=True))
    owner = "_0.__class__" if method == "_randbelow" else "Twister"  # never a subclass's own
    text = f"{owner}.{method}(_0{', int(_1)' * len(arguments)})"
    operands = [context.inputs.as_object(generator), *arguments]
    host.emit(context, text, operands, [result], "random", native="twister", method=method)
    return host.as_scalar(context, result)


def _random(context: Context, generator: Symbol) -> Scalar:
    return _draw(context, generator, "random", FLOAT64)


def _bits(context: Context, generator: Symbol, count: Value) -> Scalar:
    if count.low > 63 or count.high < 1:
        raise Unsupported(Reason.ARGUMENTS, "getrandbits")
    context.builder.check_within(count, 1, 63)
    drawn = _draw(context, generator, "getrandbits", INT64, count)
    drawn.value.low, drawn.value.high = 0, 2 ** min(count.high, 63) - 1
    return drawn


def _below(context: Context, generator: Symbol, limit: Value) -> Scalar:
    _require_own(context, generator, "getrandbits")
    context.builder.check(context.builder.test("greater", limit, 0))
    drawn = _draw(context, generator, "_randbelow", INT64, limit)
    drawn.value.low, drawn.value.high = 0, limit.high - 1
    return drawn


def _randrange(context: Context, generator: Symbol, *bounds: Value) -> Scalar:
    start, stop = (ZERO, *bounds)[-2:]
    _require_own(context, generator, "_randbelow", "_randbelow_with_getrandbits")
    width = context.builder.scalar("checked_subtract", stop, start)
    return Scalar(context.builder.add(start, _below(context, generator, width).value))


def _randint(context: Context, generator: Symbol, low: Value, high: Value) -> Scalar:
    _require_own(context, generator, "randrange")
    return _randrange(context, generator, low, context.builder.scalar("checked_add", high, 1))


# Each with the numbers of integers that it takes.
_MODELS: dict[str, tuple[Callable[..., Scalar], tuple[int, ...]]] = {
    "random": (_random, (0,)),
    "getrandbits": (_bits, (1,)),
    "_randbelow_with_getrandbits": (_below, (1,)),
    "randrange": (_randrange, (1, 2)),
    "randint": (_randint, (2,)),
}
