"""What CPython does in C around calls of the user's code, written as Python to be traced.

An exit inside one of these resumes it for real, in a frame that tracebacks leave out. A *finisher*
takes the result of an inlined call as its last argument.
"""

# ruff: noqa: SIM110, SIM401 (the shorter forms are what these stand for)
from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from types import CodeType
from typing import Any

from ...directives import DISABLED


def is_polyfill(code: CodeType) -> bool:
    return code.co_filename == is_polyfill.__code__.co_filename


def _leave_to_cpython() -> None:
    """A break in a polyfill has the call traced again without it."""
    id(None)


# Finishers


def initialised(instance: Any, result: Any) -> Any:
    if result is not None:
        raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
    return instance


def as_bool(result: Any) -> Any:
    if type(result) is not bool:
        raise TypeError(f"__bool__ should return bool, returned {type(result).__name__}")
    return result


def as_length(result: Any) -> Any:
    length = range(result).stop
    if length < 0:
        raise ValueError("__len__() should return >= 0")
    return length


def as_iterator(result: Any) -> Any:
    if not hasattr(result, "__next__"):
        raise TypeError(f"iter() returned non-iterator of type '{type(result).__name__}'")
    return result


def instead(kept: Any, result: Any) -> Any:
    return kept


def truth(result: Any) -> bool:
    return bool(result)


def negated(result: Any) -> Any:
    """How `!=` follows from `==`."""
    return result if result is NotImplemented else not result


def cached(instance: Any, name: str, result: Any) -> Any:
    object.__setattr__(instance, name, result)
    return result


def settled(symbol: str, left: Any, right: Any, others: Any, result: Any) -> Any:
    """The rest of a binary operator, once its first method has answered."""
    if result is not NotImplemented:
        return result
    for method, first, second, is_negated in others:
        result = method(first, second)
        if result is not NotImplemented:
            return not result if is_negated else result
    if symbol in ("==", "!="):
        return (left is right) == (symbol == "==")
    names = f"'{type(left).__name__}' and '{type(right).__name__}'"
    if symbol in ("<", "<=", ">", ">="):
        raise TypeError(f"'{symbol}' not supported between instances of {names}")
    raise TypeError(
        f"unsupported operand type(s) for {symbol}{' or pow()' * (symbol == '**')}: {names}"
    )


def attribute(owner: Any, name: str) -> Any:
    """CPython says in an AttributeError what was asked of whom, unless that is there already."""
    try:
        return getattr(owner, name)
    except AttributeError as error:
        if error.name is None and error.obj is None:
            error.name, error.obj = name, owner
        raise


# Consumers of iterables


def listed(iterable: Iterable[Any], is_measured: bool) -> list[Any]:
    items: list[Any] = []
    extend(items, iterable, is_measured)
    return items


def extend(items: Any, iterable: Any, is_measured: bool) -> None:
    if is_measured:
        iterable, sized = iter(iterable), iterable
        try:  # noqa: SIM105 (a `with` would be a break)
            len(sized)
        except TypeError:
            pass
    for item in iterable:
        items.append(item)


def converted(convert: Callable[[Any], Any], iterable: Iterable[Any], is_measured: bool) -> Any:
    return convert(listed(iterable, is_measured))


def gathered(convert: Callable[..., Any], iterator: Iterator[Any], dtype: Any) -> Any:
    return convert(listed(iterator, False), dtype)


def leading(iterable: Iterable[Any], count: int) -> list[Any]:
    """Unpacking asks for one item more than it wants, and no further."""
    items: list[Any] = []
    for item in iterable:
        if len(items) == count:
            raise ValueError(f"too many values to unpack (expected {count})")
        items.append(item)
    return items


def first(iterator: Iterator[Any], *default: Any) -> Any:
    for item in iterator:
        return item
    if not default:
        raise StopIteration
    return default[0]


def any_true(iterable: Iterable[Any]) -> bool:
    for item in iterable:
        if item:
            return True
    return False


def all_true(iterable: Iterable[Any]) -> bool:
    for item in iterable:
        if not item:
            return False
    return True


def holds(iterable: Iterable[Any], wanted: Any, by_value: bool) -> bool:
    for item in iterable:
        if (not by_value and item is wanted) or item == wanted:
            return True
    return False


def occurrences(items: Any, wanted: Any, by_value: bool) -> int:
    count = 0
    for item in items:
        if (not by_value and item is wanted) or item == wanted:
            count += 1
    return count


def position(items: Any, wanted: Any, by_value: bool) -> int:
    for index, item in enumerate(items):
        if (not by_value and item is wanted) or item == wanted:
            return index
    raise ValueError(_complaint(items[:0].index, wanted))


def remove(items: Any, wanted: Any, by_value: bool) -> None:
    for index, item in enumerate(items):
        if (not by_value and item is wanted) or item == wanted:
            del items[index]
            return
    raise ValueError(_complaint(items[:0].remove, wanted))


def _added(iterable: Iterable[Any], total: Any) -> Any:
    for item in iterable:
        total = total + item
    return total


def _added_with_compensation(iterable: Iterable[Any], total: Any) -> Any:
    """CPython adds machine integers, then floats, and then objects, and it never goes back."""
    lost, is_unboxed = 0.0, type(total) is float or _is_word(total)
    if _COMPENSATES_MORE and type(total) is complex:
        _leave_to_cpython()
    for item in iterable:
        kind = type(item)
        if not is_unboxed:
            total = total + item
        elif _COMPENSATES_MORE and kind is complex:
            _leave_to_cpython()
            total, lost, is_unboxed = _compensated(total, lost) + item, 0.0, False
        elif type(total) is not float:
            total = total + item
            is_unboxed = type(total) is float or (_is_word(item) and _is_word(total))
        elif kind is float or (_COMPENSATES_MORE and isinstance(item, int)):
            term = float(item)
            large, small = (total, term) if abs(total) >= abs(term) else (term, total)
            total += term
            lost += (large - total) + small
        elif isinstance(item, int) and _is_word(int(item)):
            total += item
        else:
            total, lost, is_unboxed = _compensated(total, lost) + item, 0.0, False
    return _compensated(total, lost)


def _is_word(number: Any) -> bool:
    return type(number) is bool or (type(number) is int and -(2**63) <= number <= 2**63 - 1)


def _compensated(total: Any, lost: float) -> Any:
    return total + lost if type(total) is float and lost and math.isfinite(lost) else total


# From 3.12 `sum` adds floats with compensation, and from 3.14 integers and complex numbers too.
summed = _added_with_compensation if sum([1e100, 1.0, -1e100]) else _added
_COMPENSATES_MORE = bool(sum([1e100, 1, -1e100]))


def ranked(items: list[Any], keys: Any, backwards: bool) -> list[Any]:
    """It has a model, which gives a new list. A failure here leaves this one half sorted."""
    items.sort(key=functools.partial(next, iter(keys[:])), reverse=backwards)
    return items


def ordered(iterable: Iterable[Any], key: Any, backwards: bool) -> list[Any]:
    return _ordered(list(iterable), key, backwards)


def _ordered(items: list[Any], key: Any, backwards: bool) -> list[Any]:
    if key is None:
        return ranked(items, items, backwards)
    keys = []
    for item in items:
        keys.append(key(item))
    return ranked(items, keys, backwards)


def sort(items: list[Any], key: Any, backwards: bool) -> None:
    """The list is empty meanwhile, to whatever looks."""
    held = items[:]
    items.clear()
    try:
        held = _ordered(held, key, backwards)
    finally:
        added = len(items)
        items[:] = held
    if added:
        raise ValueError("list modified during sort")


def extreme(wants_least: bool, iterable: Iterable[Any], key: Any, *default: Any) -> Any:
    iterator = iter(iterable)
    for best in iterator:
        best_score = best if key is None else key(best)
        for item in iterator:
            score = item if key is None else key(item)
            if score < best_score if wants_least else score > best_score:
                best, best_score = item, score
        return best
    if not default:
        raise ValueError(_complaint((max, min)[int(wants_least)], ()))
    return default[0]


def _complaint(function: Callable[[Any], Any], argument: Any) -> Any:
    """CPython's own message, which differs from one version to the next."""
    try:
        function(argument)
    except ValueError as error:
        return error.args[0]


DISABLED[id(_complaint.__code__)] = _complaint.__code__


def reduced(function: Callable[[Any, Any], Any], iterable: Iterable[Any], *initial: Any) -> Any:
    iterator = iter(iterable)
    for total in initial or iterator:
        for item in iterator:
            total = function(total, item)
        return total
    raise TypeError("reduce() of empty iterable with no initial value")


def updated(mapping: Any, pairs: Iterable[Any]) -> Any:
    for key, value in pairs:
        mapping[key] = value
    return mapping


def gather(members: Any, iterable: Iterable[Any]) -> None:
    for item in iterable:
        members.add(item)


def set_of(iterable: Iterable[Any]) -> set[Any]:
    members: set[Any] = set()
    members.update(iterable)
    return members


def joined(separator: str, iterable: Iterable[str]) -> str:
    return separator.join(listed(iterable, False))


def common_divisor(one: int, other: int) -> int:
    while other:
        one, other = other, one % other
    return abs(one)


def modular_power(base: int, exponent: int, modulus: int) -> int:
    result, base = 1 % modulus, base % modulus
    while exponent:
        result = result * base % modulus if exponent & 1 else result
        base, exponent = base * base % modulus, exponent >> 1
    return result


def real(number: Any) -> float:
    """What `math` takes it for. It has a model."""
    return math.ldexp(number, 0)


def distance(one: Any, other: Any) -> float:
    if len(one) == 2 and len(other) == 2:
        return math.hypot(real(one[0]) - real(other[0]), real(one[1]) - real(other[1]))
    return distance_in_space(one, other)


def distance_in_space(one: Any, other: Any) -> float:
    """It has a model."""
    return math.dist(one, other)


# Lists


def picked(items: Any, index: Any) -> Any:
    """Each position is traced apart, so the items may be of any kinds."""
    place = index + len(items) if index < 0 else index
    for position, item in enumerate(items):
        if position == place:
            return item
    raise IndexError(f"{'list' if type(items) is list else 'tuple'} index out of range")


def assign_slice(items: list[Any], span: slice, iterable: Iterable[Any]) -> None:
    items[span] = list(iterable)


def are_equal(items: Any, others: Any) -> bool:
    """Of two lists of numbers. Compiled code fails at a NaN, so only CPython gets to `count`."""
    if len(items) != len(others):
        return False
    for index in range(len(items)):
        item, other = items[index], others[index]
        if item != other and (item == item or not [item].count(other)):
            return False
    return True


def are_unequal(items: Any, others: Any) -> bool:
    return not are_equal(items, others)


def bisected(is_left: bool, items: Any, wanted: Any, low: int, high: int | None) -> int:
    high = len(items) if high is None or high == -1 else high
    while low < high:
        middle = (low + high) // 2
        if items[middle] < wanted if is_left else not wanted < items[middle]:
            low = middle + 1
        else:
            high = middle
    return low


def pushed_and_popped(heap: list[Any], item: Any, replace: Callable[..., Any]) -> Any:
    return replace(heap, item) if heap and heap[0] < item else item


# Dicts


def get(mapping: Any, key: Any, default: Any) -> Any:
    return mapping[key] if key in mapping else default


def set_default(mapping: Any, key: Any, default: Any) -> Any:
    if key in mapping:
        return mapping[key]
    mapping[key] = default
    return default


def popped(mapping: Any, key: Any, *default: Any) -> Any:
    if key not in mapping:
        if default:
            return default[0]
        raise KeyError(key)
    value = mapping[key]
    del mapping[key]
    return value


def defaulted(mapping: Any, key: Any, factory: Callable[[], Any]) -> Any:
    value = mapping[key] = factory()
    return value


def looked_up(mapping: Any, key: Any, factory: Callable[[], Any]) -> Any:
    return dict.__getitem__(mapping, key) if key in mapping else defaulted(mapping, key, factory)


def count_of(counter: Any, key: Any) -> Any:
    return dict.__getitem__(counter, key) if key in counter else 0


def tallied(counter: Any, iterable: Iterable[Any]) -> Any:
    for item in iterable:
        counter[item] += 1
    return counter


def commonest(counter: Any, most: int | None) -> list[Any]:
    pairs, counts = [], []
    for pair in counter.items():
        pairs.append(pair)
        counts.append(pair[1])
    pairs = ranked(pairs, counts, True)
    return pairs if most is None else pairs[: max(most, 0)]


def total_count(counter: Any) -> Any:
    return sum(counter.values())


def replaced(instance: Any, names: tuple[str, ...], changes: dict[str, Any]) -> Any:
    for name in names:
        if name not in changes:
            changes[name] = getattr(instance, name)
    return type(instance)(**changes)


# Iterators. Between items, those in REAL_ITERATORS have no state but their arguments.


def mapped(function: Callable[..., Any], iterator: Iterator[Any]) -> Iterator[Any]:
    for item in iterator:
        try:
            result = function(item)
        except StopIteration:
            return
        yield result


def mapped_together(function: Callable[..., Any], iterators: Any) -> Iterator[Any]:
    for items in zipped(iterators):
        try:
            result = function(*items)
        except StopIteration:
            return
        yield result


def filtered(test: Any, iterator: Iterator[Any]) -> Iterator[Any]:
    for item in iterator:
        try:
            is_kept = bool(item if test is None else test(item))
        except StopIteration:
            return
        if is_kept:
            yield item


def enumerated(iterator: Iterator[Any], following: int) -> Iterator[Any]:
    for item in iterator:
        following += 1
        yield following - 1, item


def zipped(iterators: Any) -> Iterator[Any]:
    while True:
        row = []
        for iterator in iterators:
            for item in iterator:
                row.append(item)
                break
            else:
                return
        yield tuple(row)


def product(pools: Any) -> Iterator[Any]:
    for item in pools[0]:
        if pools[1:]:
            for rest in product(pools[1:]):
                yield item, *rest
        else:
            yield (item,)


def combinations(pool: Any, places: Any, start: int) -> Iterator[Any]:
    """`places` is a tuple, whose length no loop can make unknown."""
    for index in range(start, len(pool)):
        if places[1:]:
            for rest in combinations(pool, places[1:], index + 1):
                yield pool[index], *rest
        else:
            yield (pool[index],)


def pairwise(iterator: Iterator[Any]) -> Iterator[Any]:
    for previous in iterator:
        for item in iterator:
            pair, previous = (previous, item), item
            yield pair
        return


def chain(head: Iterable[Any], *others: Iterable[Any]) -> Iterator[Any]:
    for item in head:  # noqa: UP028 (which would pass on a `close`)
        yield item
    if others:
        yield from chain(*others)


def count(following: Any, step: Any) -> Iterator[Any]:
    while True:
        yield following
        following += step


def repeat(item: Any, times: int) -> Iterator[Any]:
    for _ in range(times):
        yield item


def accumulate(iterator: Iterator[Any]) -> Iterator[Any]:
    for total in iterator:
        yield total
        for item in iterator:
            total = total + item
            yield total
        return


def islice(iterator: Iterator[Any], left: int) -> Iterator[Any]:
    if left:
        for item in iterator:
            yield item
            if not (left := left - 1):
                return


REAL_ITERATORS: dict[Any, Callable[..., Any]] = {
    mapped: map,
    mapped_together: lambda function, iterators: map(function, *iterators),
    filtered: filter,
    enumerated: enumerate,
    zipped: lambda iterators: zip(*iterators, strict=False),
}
