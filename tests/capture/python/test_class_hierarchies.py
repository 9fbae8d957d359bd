"""Live containers and attributes that hold objects of several classes, or None."""

import copy

import numpy as np
import pytest

from pijit import pijit, stats
from tests.support import check_compiled, report_of


class Point:
    def __init__(self, x):
        self.x = x


class Shape:
    def __init__(self, centre):
        self.centre, self.hits = Point(centre), 0

    def gap(self, x):
        return abs(x - self.centre.x) - self.reach()

    def __eq__(self, other):
        return type(self) is type(other) and self.hits == other.hits


class Disc(Shape):
    radius = 0.25

    def reach(self):
        return self.radius


class Bar(Shape):
    def __init__(self, centre):
        super().__init__(centre)
        self.length = centre / 50

    def reach(self):
        return self.length / 2


class Dot(Shape):
    def reach(self):
        return 0


def scene(count, classes=(Disc, Bar, Dot)):
    return [classes[i % len(classes)](float(i)) for i in range(count)]


def nearest(shapes, xs):
    total = 0.0
    for x in xs:
        best, least = None, np.inf
        for shape in shapes:
            if (gap := shape.gap(x)) < least:
                best, least = shape, gap
        best.hits += 1
        total += least * best.reach()
    return total


XS = np.linspace(0, 100, 50)


@pytest.mark.parametrize("count", [40, 100])
def test_one_loop_serves_a_list_of_several_classes(count):
    report = report_of(nearest, scene(count), XS)
    assert not report.breaks and sum(1 for _ in report.graphs[0].walk()) < 400
    plain, shapes, before = scene(count), scene(count), stats().native_calls
    assert pijit(nearest)(shapes, XS) == nearest(plain, XS)
    assert shapes == plain and stats().native_calls == before + 1


def test_a_class_that_was_not_seen_is_left_to_python():
    class Wide(Disc):
        radius = 3.0

    (jitted := pijit(nearest))(scene(100), XS)
    shapes = scene(100)
    shapes[41] = Wide(41.0)
    assert nearest(plain := copy.deepcopy(shapes), XS) == jitted(shapes, XS) and shapes == plain


class Node:
    def __init__(self, low, high, depth):
        self.cut = self.left = self.right = self.value = None
        if depth:
            self.cut = (low + high) / 2
            self.left, self.right = Node(low, self.cut, depth - 1), Node(self.cut, high, depth - 1)
        else:
            self.value = low if low % 2 else int(low)


def test_a_loop_descends_trees_whose_leaves_hold_none():
    def predict(xs):
        total = 0.0
        for x in xs:
            for node in forest:
                while node.value is None:
                    node = node.left if x < node.cut else node.right
                total = total + node.value * xs[:2]
        return total

    forest = [Node(0.0, 128.0, 3 + i % 5) for i in range(70)]
    check_compiled(predict, XS)
    jitted, before = pijit(predict), stats().native_calls
    assert jitted(XS).any() and stats().native_calls == before + 1


@pytest.mark.parametrize("held", [1.5, 3, np.ones(3), (1, 2.0), "text"])
def test_none_beside_data(held):
    def count(items, xs):
        total = 0.0
        for i, item in enumerate(items):
            if item is not None:
                total, kept = total + xs[i % 50], item
        return total, kept

    check_compiled(count, [held, None, held] * 40, XS)


def test_a_missing_key_is_not_a_none():
    def total(table, keys):
        found = 0.0
        for key in keys:
            found += table[key] or 0.5
        return found

    table = {i: None if i % 3 else float(i) for i in range(100)}
    check_compiled(total, table, np.arange(100))
    with pytest.raises(KeyError):
        pijit(total)(table, np.arange(101))


def test_none_beside_lists_that_the_graph_makes():
    def buckets(keys):
        table = [None] * 100
        for key in keys:
            if table[key % 100] is None:
                table[key % 100] = []
            table[key % 100].append((XS * key)[3])
        return table

    check_compiled(buckets, np.arange(0, 900, 6))


CHANGES = [
    "other.hits += 1",
    "if x > 50: other.hits = 7",
    "setattr(other, 'hi' + 'ts', 3)",
    "for _ in range(int(x) % 3): other.hits += shape.hits % 2 + 1",
    "other.centre = Point(x)",
    "other.centre.x += 1.0",
]


@pytest.mark.parametrize("change", CHANGES)
def test_an_attribute_is_fetched_again_after_a_change(change):
    names = {"Point": Point}
    exec(
        f"""def visit(shapes, xs):
        total = xs[:2] * 0
        for i, x in enumerate(xs):
            shape, other = shapes[i], shapes[i - i % 2]
            before = shape.hits + shape.centre.x
            {change}
            total += before * 3 + shape.hits + shape.centre.x
        return total""",
        names,
    )
    check_compiled(names["visit"], scene(100), XS)


def test_an_attribute_that_cannot_have_changed_is_fetched_once():
    def squares(points):
        total = 0.0
        for point in points:
            total += point.x * point.x + (point.x if total > 9 else 1.0)
        return total

    (graph,) = report_of(squares, [Point(i / 2) for i in range(100)]).graphs
    assert str(graph).count("__getattribute__") == 1


def test_a_tree_that_the_loop_itself_starts_to_grow():
    class Twig:
        def __init__(self, size):
            self.size, self.children = size, []

    def grow(xs):
        root, total = Twig(1.0), xs[:2] * 0
        for x in xs:
            twig = root
            while len(twig.children) > 1:
                twig = min(twig.children, key=lambda child: abs(child.size - x))
            twig.children.append(Twig(x))
            total += twig.size
        return total

    check_compiled(grow, XS)
