"""The decorators that declare pijit's own classes."""

import pytest

from pijit.backend.records import field, frozen, record, replace


@record
class Base:
    tag: str = field(default="none", kw_only=True)


@record
class Box(Base):
    size: int
    items: list = field(default_factory=list)

    def __post_init__(self):
        self.area = self.size**2


@frozen
class Point:
    x: int
    y: int = 0
    note: str = field(default="", compare=False)


@frozen
class Twin:
    x: int
    y: int = 0


def test_fields_are_inherited_and_take_their_defaults():
    box, other = Box(3), Box(4, [1], tag="b")
    assert (box.size, box.items, box.tag, box.area) == (3, [], "none", 9)
    assert repr(other) == "Box(tag='b', size=4, items=[1])"
    assert Box(3).items is not box.items
    assert Box.__match_args__ == ("size", "items")


def test_wrong_arguments_are_refused():
    with pytest.raises(TypeError, match=r"Box.__init__\(\) missing .* 'size'"):
        Box()
    with pytest.raises(TypeError, match="positional"):
        Box(1, [], "tag")
    with pytest.raises(TypeError, match="depth"):
        replace(Box(1), depth=2)


def test_only_frozen_records_are_equal_by_their_fields():
    assert Box(1) != Box(1)
    assert {Point(1, 2, "a"), Point(1, 2, "b"), Point(2, 1)} == {Point(1, 2), Point(2, 1)}
    assert Point(1, 2) != Twin(1, 2)
    assert Point(1, 2) != (1, 2)


def test_a_changed_copy_is_made_like_any_other():
    box = Box(2, [1], tag="t")
    copy = replace(box, size=5)
    assert (copy.area, copy.tag, box.size) == (25, "t", 2)
    assert copy.items is box.items
