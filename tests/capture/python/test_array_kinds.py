"""Memory maps, records, and loops over the columns of pandas."""

import collections
import itertools
import warnings

import numpy as np
import pandas as pd
import pytest

from pijit import explain, pijit, stats
from tests.support import check_calls

NUMBERS = np.linspace(0.5, 3, 24)
PACKED = np.dtype([("n", "i4"), ("x", "f8"), ("flag", "?"), ("at", "f8", 2), ("name", "U3")])
ALIGNED = np.dtype(PACKED.descr, align=True)
_numbers = itertools.count()


def described(value):
    """All that must be the same of a result, but for a float's last bits."""
    if isinstance(value, tuple | list):
        return type(value).__name__, [described(item) for item in value]
    if isinstance(value, BaseException):
        return type(value), str(value)
    if isinstance(value, np.ndarray | np.void):
        flags = [value.flags[name] for name in "CFW"]
        text = np.array2string(np.asarray(value), precision=9)
        return type(value), value.dtype, value.shape, flags, text
    return type(value), f"{value:.12g}" if isinstance(value, float) else repr(value)


def behaviour(function, arguments):
    with warnings.catch_warnings(record=True, action="always") as log:
        try:
            result = function(*arguments)
        except Exception as error:
            result = error
    arrays = [x for x in arguments if isinstance(x, np.ndarray)]
    is_array = isinstance(result, np.ndarray | np.void)
    sharing = [
        (result is x, result.base is x, np.shares_memory(result, x)) for x in arrays * is_array
    ]
    warned = [(str(w.message), w.lineno) for w in log]
    return described(result), described(arrays), sharing, warned


def check(function, make, *, compiles=True, breaks=False):
    """`make` gives new arguments, which are equal each time."""
    for exact in (False, True):
        jitted, before = pijit(function, exact=exact), stats().native_calls
        for _ in range(2):
            assert behaviour(jitted, make()) == behaviour(function, make())
        assert exact or not compiles or stats().native_calls > before
    if compiles and not breaks:
        with warnings.catch_warnings(action="ignore"):
            assert not explain(function, *make()).breaks


@pytest.fixture
def mapped(tmp_path):
    def make(values, mode="r+"):
        np.save(path := tmp_path / f"{next(_numbers)}.npy", values)
        return np.load(path, mmap_mode=mode)

    return make


def by_index(x):
    level = 0.0
    for i in range(len(x)):
        level = 0.9 * level + x[i]
    return level


def by_item(x):
    level = 0.0
    for value in x:
        level = 0.9 * level + value
    return level, value


def by_rows(m):
    total = 0.0
    for i, row in enumerate(m):
        total += row[i] + row[1:].sum() + m[i][0] + len(row)
        row[0] = total
    return total, row, m.shape, m.dtype


def updated(m):
    m[1:] += 1.0
    m[0] = m[1] * 2
    m *= 2
    return m


def past_the_end(m):
    for i in range(30):
        part = m[i : i + 2]
        m[i] = part[0] + 1


# Memory maps


@pytest.mark.parametrize("mode", ["r", "r+", "c"])
@pytest.mark.parametrize("function", [by_index, by_item])
def test_loops_over_a_map(mapped, function, mode):
    check(function, lambda: [mapped(NUMBERS, mode)])


@pytest.mark.parametrize("function", [by_rows, updated])
def test_rows_and_writes(mapped, function):
    check(function, lambda: [mapped(NUMBERS.reshape(4, 6))])
    check(function, lambda: [mapped(NUMBERS.reshape(4, 6), "r")], compiles=False)
    check(function, lambda: [mapped(NUMBERS.reshape(6, 4).T)], compiles=False)


def test_an_error_in_a_loop(mapped):
    check(past_the_end, lambda: [mapped(NUMBERS)], breaks=True)


@pytest.mark.parametrize(
    "text",
    [
        "np.sqrt(m * m + 1) - abs(-m), m > 1, 1 / (m - 0.5), np.where(m > 1, m, 0)",
        "(m * 2).sum(), m.sum(axis=0), np.max(m), m.mean(1), m.std(), m.argmax(), m[0] @ m[1]",
        "m[0] + 1, m[1:], m[:0], m[:, None], m[1][2:], m[1, 2], m[0][m[0] > 0.6], m[1, 2, ...]",
    ],
)
def test_expressions_on_a_map(mapped, text):
    check(eval(f"lambda m: ({text})"), lambda: [mapped(NUMBERS.reshape(4, 6))])
    check(eval(f"lambda m: ({text})"), lambda: [mapped(NUMBERS.reshape(4, 6)).copy()])


@pytest.mark.parametrize(
    "text",
    [
        *("m.copy()", "m.T", "m.astype('f4')", "np.asarray(m)", "m.argmax(0)", "np.dot(m, m[0])"),
        *("np.zeros_like(m[0])", "np.add(m, 1, m)", "m * 1j", "type(m[0])", "m[0] is m[0]"),
        *("isinstance(m[0], np.memmap)", "(m[0],) == (m[0],)", "m[[1, 0]]", "m[9]", "m[True]"),
        *("np.concatenate([m[0], m[1]])", "bool(m[0])", "m[0] == None", "list(m[0])", "m['x']"),
    ],
)
def test_what_is_left_to_numpy(mapped, text):
    function = eval(f"lambda m: (m[0] + 1, {text})")
    check(function, lambda: [mapped(NUMBERS.reshape(4, 6))], compiles=False)


def shifted(source, target):
    for i in range(1, len(source)):
        target[i] = source[i - 1] + 1
    target[1:] += source[:-1] * 2


def test_two_maps_of_one_file_overlap(mapped):
    def twice():
        return [one := mapped(NUMBERS), np.load(one.filename, mmap_mode="r+")]

    def apart():
        return [mapped(NUMBERS), mapped(NUMBERS)]

    check(shifted, apart)
    jitted = pijit(shifted)
    for make in (apart, twice, apart):
        assert behaviour(jitted, make()) == behaviour(shifted, make())


def test_a_loop_that_calls_out_sees_its_map_change_shape(mapped):
    def run(m, disturb):
        total = 0.0
        for i in range(3000):
            total += (m * 2.0 + 1.0)[-1:].sum() + m[:1].sum()
            disturb(i)
        return total

    def make():
        m = mapped(NUMBERS)
        shapes = collections.defaultdict(lambda: (24,), {2500: (4, 6)})
        return [m, eval("lambda i: np.ndarray.resize(m, shapes[i])", {"np": np} | locals())]

    check(run, make, breaks=True)


# Records


def records(dtype, kind=np.ndarray):
    made = np.zeros(24, dtype)
    made["n"], made["x"], made["at"], made["name"] = range(24), NUMBERS, NUMBERS[:, None], "abc"
    return made.view(kind)


def by_field(r):
    level = 0.0
    for i in range(len(r)):
        level = 0.9 * level + r[i]["x"] + r["n"][i] + r[i]["at"][1] + r[i]["flag"]
    for row in r[2:]:
        level += (row["at"] * row["x"]).sum()
    return level, row, row["at"], r[3]["n"]


def by_attribute(r):
    for i in range(len(r)):
        r[i].x = r[i].n + r.x[i]
    return r.x * 2, r.x, r[1:].n


def moved(r):
    for row in r:
        row["x"] += row["at"][0]
        row["n"] = row["x"] * 3
        row["at"] = row["at"] * 2
    r["flag"] = r["x"] > 2
    r["x"][::2] *= 2
    return r["x"]


@pytest.mark.parametrize("kind", [np.ndarray, np.recarray])
@pytest.mark.parametrize("dtype", [PACKED, ALIGNED], ids=["packed", "aligned"])
def test_fields(dtype, kind):
    check(by_field, lambda: [records(dtype, kind)])
    check(lambda r: (r["x"] * r["n"] + 1, r["x"].sum(), r["x"]), lambda: [records(dtype, kind)])
    check(moved, lambda: [records(dtype, kind)], compiles=dtype is ALIGNED)
    is_compiled = dtype is ALIGNED and kind is np.recarray
    check(by_attribute, lambda: [records(dtype, kind)], compiles=is_compiled)


def test_records_in_a_map(mapped):
    check(by_field, lambda: [mapped(records(PACKED), "r")])


@pytest.mark.parametrize(
    "text", ["r[0]['name']", "r[0][1]", "r['y']", "r[0] == r[1]", "r[['x', 'n']]", "len(r[0])"]
)
def test_what_is_left_to_numpy_of_records(text):
    check(eval(f"lambda r: (r['x'] + 1, {text})"), lambda: [records(ALIGNED)], compiles=False)


def test_other_fields_get_another_version():
    jitted = pijit(by_field)
    for dtype in (PACKED, ALIGNED, PACKED.descr[::-1], [("n", "f4"), *PACKED.descr[1:]]):
        assert behaviour(jitted, [records(dtype)]) == behaviour(by_field, [records(dtype)])


# Times

SPECIAL = [0, -1, 59, -(2**63), -(2**63) + 1, 2**63 - 1]


def sessions(times, pause):
    count, longest, last = 0, np.timedelta64(0, "s"), times[0]
    gaps = 0.0
    for i, time in enumerate(times[1:]):
        if np.isnat(time):
            times[i + 1] = last + 2 * pause
        count += time - last > pause
        if time - last > longest:
            longest = time - last
            gaps += longest / np.timedelta64(1, "m")
        last = times[i + 1]
    return count, longest, last, gaps, times[2:]


def stamps(unit="s"):
    times = (np.arange(24) ** 2).astype(f"M8[{unit}]")
    times[5] = "NaT"
    return times


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_loop_over_times(unit, mapped):
    check(sessions, lambda: [stamps(unit), np.timedelta64(20, "s")])
    check(sessions, lambda: [mapped(stamps(unit)), np.timedelta64(20, "s")])


def test_times_in_records():
    def span(r):
        for row in r[1:]:
            row["t"] = row["t"] + (r[0]["t"] - r["t"][0])
        return r[-1]["t"] - r[1]["t"], r["t"]

    check(span, lambda: [np.rec.fromarrays([NUMBERS, stamps()], names="x,t").view(np.ndarray)])


def test_other_units_get_another_version():
    jitted = pijit(sessions)
    for unit, pause in [("s", "s"), ("ms", "s"), ("s", "ms"), ("M", "D"), ("10s", "s"), ("D", "M")]:
        given = [[stamps(unit), np.timedelta64(20, pause)] for _ in range(2)]
        assert behaviour(jitted, given[0]) == behaviour(sessions, given[1])


@pytest.mark.parametrize("symbol", ["+", "-", "/", "<", ">=", "==", "!=", "//", "*"])
@pytest.mark.parametrize(
    "dtypes", ["M8[s] M8[s]", "m8[s] m8[s]", "M8[D] m8[h]", "m8[ms] M8[m]", "m8[s] i8"]
)
def test_operators_on_extreme_times(symbol, dtypes):
    function = eval(f"lambda a, b, pad: (a[0] {symbol} b[0], pad + 1)")
    jitted, before = pijit(function), stats().native_calls
    for pair in itertools.product(SPECIAL, repeat=2):
        given = [np.array([n]).view(t) for n, t in zip(pair, dtypes.split(), strict=True)]
        assert behaviour(jitted, [*given, NUMBERS]) == behaviour(function, [*given, NUMBERS]), pair
    if dtypes == "m8[s] m8[s]" and symbol not in ("//", "*"):
        assert stats().native_calls >= before + len(SPECIAL) ** 2


# pandas


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1", "?", "c16"])
def test_a_loop_over_a_series(dtype):
    check(by_item, lambda: [pd.Series(NUMBERS.astype(dtype))])


@pytest.mark.parametrize("dtype", ["Float64", "category", "O", "f2"])
def test_a_series_of_something_else(dtype):
    jitted = pijit(by_item)
    for series in (pd.Series(NUMBERS), pd.Series(NUMBERS).astype(dtype), pd.Series([], dtype="f8")):
        assert behaviour(jitted, [series]) == behaviour(by_item, [series])


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_series_that_changes_in_a_loop_over_it(is_shared):
    def run(series, other):
        total = 0.0
        for i, (a, b) in enumerate(zip(series, other, strict=True)):
            total += a / b
            if i == 5:
                series.iloc[7:] = 0.0
        return total

    def make():
        series = pd.Series(NUMBERS, copy=True)
        return [series, series[:] if is_shared else series + 1]

    check(run, make, breaks=True)


def by_tuples(table, stop):
    level = 0.0
    for row in table.itertuples():
        index, x, _ = row
        level = 0.9 * level + row.x * row[2] + row.Index + index / x
        if level > stop:
            break
    return level, row, row._fields


@pytest.mark.parametrize("index", [None, range(50, 2, -2), np.arange(24) ** 2])
def test_a_loop_over_rows(index):
    table = pd.DataFrame({"x": NUMBERS, "n": np.arange(24)}, index)
    check(by_tuples, lambda: [table, np.inf], breaks=True)
    check(by_tuples, lambda: [table, 100.0], breaks=True)
    check(by_tuples, lambda: [table.assign(x=2.0 - np.arange(24)), np.inf], breaks=True)


def test_the_class_of_the_rows_takes_no_version():
    table, jitted = pd.DataFrame({"x": NUMBERS, "n": NUMBERS}), pijit(by_tuples)
    jitted(table, np.inf), jitted(table, np.inf)
    before = stats()
    jitted(table, np.inf)
    assert (stats().captures, stats().native_calls > before.native_calls) == (before.captures, True)


def test_rows_with_text_or_a_class_that_has_been_changed():
    table = pd.DataFrame({"x": NUMBERS, "n": np.arange(24), "name": "abc"})
    check(lambda t: sum([row.x for row in t.itertuples()]), lambda: [table], compiles=False)

    def total(cls, x):
        found = 0.0
        for row in map(cls._make, zip(map(x.item, range(24)), strict=True)):
            found += row.x
        return found

    changed = collections.namedtuple("Row", "x")
    changed.x = property(lambda row: 1.0)
    check(total, lambda: [changed, NUMBERS], compiles=False)


def test_an_iterator_that_has_a_name_goes_on_where_the_loop_left_it():
    def run(series):
        items = iter(series)
        for value in items:
            if value > 2:
                break
        return next(items)

    check(run, lambda: [pd.Series(NUMBERS)], compiles=False)


@pytest.mark.parametrize("line", ["table['a'][0] = i", "table['a'].fillna(0, inplace=True)"])
def test_pandas_warns_of_each_chained_assignment(line):
    names = {}
    exec(f"def f(table, x):\n for i in range(300):\n  x = x * 0.5 + 1\n  {line}\n return x", names)
    check_calls(names["f"], [[pd.DataFrame({"a": [1, 2]}), np.ones(9)]])
