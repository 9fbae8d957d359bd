"""Code that would be slower compiled runs plainly."""

import collections
import dataclasses
import heapq

import numpy as np
import pytest

from pijit import pijit, stats
from pijit.hook.sessions import Session


@dataclasses.dataclass(order=True)
class Item:
    value: float
    children: list = dataclasses.field(default_factory=list, compare=False)


NUMBERS = [float(7 * i % 500) for i in range(500)]
ITEMS = [Item(number) for number in NUMBERS]
TREE = Item(1.0, [Item(2.0, ITEMS[:100]), Item(3.0, ITEMS[100:])])


def walk(root):
    total, stack = 0.0, [root]
    while stack:
        node = stack.pop()
        total += node.value
        for child in node.children:
            stack.append(child)
    return total


def iterated(items):
    total = 0.0
    for item in items:
        root = item.value + 1
        for _ in range(20):
            root = (root + item.value / root) / 2
        total += root
    return total


def count(keys):
    counts = {}
    for key in keys:
        counts[key] = counts.get(key, 0) + 1
    return counts


def count_cells(points):
    counts = {}
    for i, j in (points * 0.1).astype(int):
        counts[i, j] = counts.get((i, j), 0) + 1
    return counts


def count_some_cells(points):
    counts = {}
    for i, j in np.sqrt(points * points.sum()).astype(int)[:300]:
        counts[i, j] = counts.get((i, j), 0) + 1
    return counts


@pytest.mark.parametrize(
    ("function", "argument", "pays"),
    [
        (lambda items: sorted(items, key=lambda item: item.value), ITEMS, True),
        (lambda numbers: [(number, 1) for number in numbers], NUMBERS, False),
        (walk, TREE, False),
        (lambda numbers: [number * number + 1 for number in numbers], NUMBERS, True),
        (iterated, ITEMS, True),
        (count, np.array(NUMBERS, int), True),
        (count, np.array(NUMBERS, np.int32), False),
        (count_cells, np.reshape(NUMBERS, (-1, 2)), True),
        (count_some_cells, np.reshape(NUMBERS * 400, (-1, 2)), True),
    ],
)
def test_a_loop_over_objects_is_compiled_if_it_computes_more_than_it_fetches(
    function, argument, pays
):
    before = stats().native_calls
    assert pijit(function)(argument) == function(argument)
    assert (stats().native_calls > before) == pays


def test_small_callees_at_a_break_are_watched_only_for_a_while(monkeypatch):
    def drain(items):
        heap = []
        for item in items:
            heapq.heappush(heap, item)
        return [heapq.heappop(heap) for _ in items]

    seen, callee_entry = [], Session.callee_entry
    monkeypatch.setattr(Session, "callee_entry", lambda *a: seen.append(1) or callee_entry(*a))
    compiled = pijit(drain)
    for _ in range(10):
        count = len(seen)
        assert compiled(ITEMS) == sorted(ITEMS)
    assert count > 2000 and len(seen) - count < 10


def test_callees_that_pay_stay_watched():
    def key(x):
        return (x * x).sum()

    rows, before = list(np.ones((5000, 3000), np.int8)), stats().native_calls
    assert pijit(lambda: collections.deque(map(key, rows), 1))()[0] == 3000
    assert stats().native_calls - before >= len(rows)
