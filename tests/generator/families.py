"""Families of programs on arrays of 1e4 to 1e7 elements, one for each way of compiling them.

Operations are those that give NumPy's bits, and sums add small whole numbers. In each function
`r` is the source of chance. A program takes its arrays, a count of iterations `T`, and the
iteration `stop` in which it may leave.
"""

from dataclasses import dataclass

import numpy as np

FLOATS = ["f8"] * 5 + ["f4"] * 2
INTEGERS = ["i8", "i8", "i4", "i2", "u1", "u4"]


@dataclass
class Array:
    shape: str  # an expression of the sizes n, m and k
    dtype: str
    values: str = "real"  # real, whole, or an expression for the bound of indices
    may_overlap: bool = False  # the first argument


@dataclass
class Program:
    lines: list[str]
    arrays: dict[str, Array]
    sizes: dict[str, int]
    iterations: int = 1
    specials: bool = True  # whether its data may hold NaN, infinity and huge numbers


def indent(lines):
    return ["    " + line for line in lines]


def near(r, size):
    """A size close to this one, and often beside a power of two."""
    if r.random() < 0.35:
        return max(2 ** round(np.log2(size)) + r.choice([-1, 0, 0, 1]), 1)
    return max(int(size * r.uniform(0.7, 1.4)), 1)


def shape_of(r, rank, total, least=12):
    sizes = []
    for left in range(rank, 1, -1):
        even = total ** (1 / left)
        sizes.append(max(near(r, even * r.choice([1, 1, 1, 0.25, 4, 0.06])), least))
        total /= sizes[-1]
    sizes.append(max(near(r, max(total, 1)), least))
    r.shuffle(sizes)
    return dict(zip("nmk", sizes, strict=False))


def expression(r, leaf, depth, real=True, scalars=("0.5", "0.25", "-0.75", "t")):
    """Arithmetic whose bits pijit promises. It always holds an array."""
    if depth <= 0:
        return leaf()
    a, b = (expression(r, leaf, depth - r.choice([1, 1, 2]), real, scalars) for _ in "ab")
    s = r.choice(scalars if real else ("2", "3", "1"))
    forms = [f"({a} + {b})", f"({a} - {b})", f"({a} * {b})", f"({a} * {s})", f"({s} - {a})"] * 2
    forms += [f"np.maximum({a}, {b})", f"np.minimum({a}, {b})", f"abs({a})"]
    forms += [f"np.where({leaf()} > {s}, {a}, {b})"]
    if real:
        forms += [f"0.5 * ({a} + {b})"] * 3 + [f"np.sqrt(abs({a}))", f"({a} / (1 + abs({b})))"]
        forms += [f"({a} / 3.0)", f"np.clip({a}, -1.0, 1.0)", r.choice([f"({a} / {b})", a])]
    else:
        forms += [f"({a} ^ {b})", f"({a} >> 1)", f"({a} // 3)", f"({a} % 7)"]
    return r.choice(forms)


def way_out(r, index):
    """Lines that leave a loop in the middle, in some calls."""
    action = r.choice(["break", "continue", f"raise ValueError({index})", f"return {index}"])
    return r.choice([[f"if {index} == stop:", f"    {action}"], [f"q = 7 // ({index} - stop)"]])


def maybe_guarded(r, lines):
    """Has floating-point errors raise, in some programs."""
    if r.random() < 0.12:
        return ["with np.errstate(over='raise', invalid='raise', divide='raise'):", *indent(lines)]
    return lines


def same_arrays(r, names, shape, real):
    dtype = r.choice(FLOATS if real else INTEGERS)
    mixed = r.random() < 0.15 and real
    return {
        name: Array(shape, r.choice(FLOATS) if mixed else dtype, may_overlap=name != names[0])
        for name in names
    }


def stencil(r):
    """Batches, windows, rolls, shifts and masks."""
    rank, real = r.choice([1, 2, 2, 2, 3]), r.random() < 0.85
    sizes = shape_of(r, rank, r.choice([2e4, 6e4, 2e5, 5e5]))
    whole, body, margin = ["a", "b", "c"], [], r.choice([1, 1, 2, 3])
    inner = []

    def window(centred=False):
        moves = [0 if centred or r.random() < 0.4 else r.randint(-margin, margin) for _ in sizes]
        return ", ".join(f"{margin + d}:{d - margin or ''}" for d in moves)

    def part():
        return r.choice(inner) if inner and r.random() < 0.4 else f"{r.choice(whole)}[{window()}]"

    def rolled():
        shift = r.choice([1, -1, 1, -1, 2, -3, 8, 9, "t", "-t"])
        roll = f"np.roll({r.choice(whole)}, {shift}, {r.choice([*range(rank), -1])})"
        return r.choice([roll, roll, f"np.roll({roll}, {r.randint(-2, 2)}, 0)", r.choice(whole)])

    def value(leaf):
        return expression(r, leaf, r.randint(1, 3), real)

    def edge(axis, index):
        return ", ".join(str(index) if i == axis else ":" for i in range(rank))

    for number in range(r.randint(2, 7)):
        x, y, axis = r.choice(whole), r.choice(whole), r.randrange(rank)
        operator, kind = r.choice(["=", "=", "=", "+=", "-="]), r.random()
        if kind < 0.36:
            body.append(f"{x}[{window(r.random() < 0.8)}] {operator} {value(part)}")
        elif kind < 0.46:
            body.append(f"d{number} = {value(part)}")
            inner.append(f"d{number}")
        elif kind < 0.54:
            body.append(f"w{number} = {value(lambda: r.choice(whole))}")
            whole.append(f"w{number}")
        elif kind < 0.64:
            rows = [0, -1, 1, -2, 5, "t % 9", "-1 - t % 9"]
            source = r.choice([f"{y}[{edge(axis, r.choice(rows))}]"] * 2 + ["1"])
            body.append(f"{x}[{edge(axis, r.choice(rows))}] {operator} {source}")
        elif kind < 0.72:
            body.append(f"{x}{r.choice(['', '[...]'])} {operator} {value(rolled)}")
        elif kind < 0.77:
            body.append(f"{x}, {y} = {y}, {x}")
        elif kind < 0.81:
            body += [f"mask = {y} > {r.choice(whole)}"]
            body += [f"{x}[mask] {operator} {value(lambda: r.choice(whole) + '[mask]')}"]
        elif kind < 0.85:
            point = ", ".join(r.choice(["3", "-4", "t % 11", f"len({x}) // 2 % 12"]) for _ in sizes)
            body.append(r.choice([f"s = s + float({x}[{point}])", f"{x}[{point}] += 1"]))
        elif kind < 0.88:
            body.append(r.choice([f"s = max(s, float(abs({x}).max()))", f"kept.append({x})"]))
        elif kind < 0.92:
            pairs = [
                ("::2", "::2"),
                ("1:-1:2", "2::2"),
                ("::-1", ":"),
                ("3:", ":-3"),
                (":-5", "5:"),
            ]
            to, source = r.choice([*pairs, (":6", "-6:"), ("-6:", "1:7")])
            body.append(f"{x}[{edge(axis, to)}] {operator} {y}[{edge(axis, source)}]")
        elif kind < 0.96:
            body.append(f"w{number} = {r.choice([f'{x}.copy()', f'np.zeros_like({x})'])}")
            body.append(f"w{number}[{window(True)}] = {value(part)}")
            body.append(f"{x} = w{number}")
        else:
            body += way_out(r, "t")
    loop = r.choice(
        [["for t in range(T):"]] * 5 + [["while t < T:", "    t += 1"], ["for t in range(1):"]]
    )
    lines = ["s, t, kept = 0.0, 0, []", *maybe_guarded(r, loop + indent(body))]
    lines.append("return a, b, c, s, kept[:3]")
    arrays = same_arrays(r, "abc", ", ".join(sizes) + ",", real)
    return Program(lines, arrays, sizes, r.choice([2, 3, 9, 20, 40]))


def sweep(r):
    """Recurrences over columns."""
    rank, real = r.choice([2, 2, 3]), r.random() < 0.85
    sizes = shape_of(r, rank, r.choice([7e4, 2e5, 6e5]), 20)
    axis = r.choice([rank - 1] * 3 + [rank - 2])
    rows = [
        r.choice([[":"], [":"], ["1:-1"], ["1:-1", "1:-1", "2:"], ["::-1", ":"]]) for _ in sizes
    ]

    def column(name, offsets):
        offset = r.choice(offsets)
        index = r.choice([f"t + {offset}"] * 12 + ["0", "-1 - t"])
        return (
            f"{name}[{', '.join(index if i == axis else r.choice(rows[i]) for i in range(rank))}]"
        )

    def leaf():
        return column(r.choice("aabc"), [-1, -1, 0, 0, 1, -2, 2, -3])

    scalars = ("0.5", "0.25", "v[t]", "v[t - 1]", "t")
    body = [
        f"{column(r.choice('aab'), [0, 0, 0, 1, -1, 2])} {r.choice(['=', '=', '+=', '-='])} "
        + expression(r, leaf, r.randint(1, 2), real, scalars)
        for _ in range(r.choice([1, 1, 2, 3]))
    ]
    if r.random() < 0.2:
        body.insert(r.randrange(len(body) + 1), "q = 7 // (t - stop)")
    end = f"a.shape[{axis}]"
    span = r.choice(
        [f"3, {end} - 3"] * 3 + [f"{end} - 4, 2, -1"] * 2 + [f"{end}", f"{end} - 3, -9, -1"]
    )
    lines = maybe_guarded(r, [f"for t in range({span}):", *indent(body)])
    arrays = same_arrays(r, "abc", ", ".join(sizes), real)
    arrays["v"] = Array(f"{'nmk'[axis]} - {r.choice([0, 0, 0, 9])},", arrays["a"].dtype)
    return Program(lines, arrays, sizes, sizes["nmk"[axis]])


def repeat(r):
    """One pointwise kernel, many times over."""
    rank, real = r.choice([1, 1, 2]), r.random() < 0.8
    sizes = shape_of(r, rank, r.choice([3e3, 1e4, 4e4]))
    body, scalars = [], ("0.5", "0.25", "v[t]", "t", "s")
    for _ in range(r.randint(1, 4)):
        x, y = r.choice("ab"), r.choice("abc")

        def value(tail=""):
            return expression(r, lambda: r.choice("aabc") + tail, r.randint(1, 2), real, scalars)

        mask = f"mask = abs({y}) {r.choice('<<>')} {r.choice(['2', '1', 'c', 't', 'v[t]'])}"
        body += r.choice(
            [
                [f"{x} = {value()}"],
                [f"{x}{r.choice(['[...] =', ' +=', ' -=', ' *='])} {value()}"],
                [
                    mask,
                    f"{x}[mask] = {value('[mask]')}",
                    r.choice(["z[mask] = t", "z += mask", "z[mask] += 1"]),
                ],
                [mask, f"{x} = np.where(mask, {value()}, {x})", "z += mask"],
                [f"a, b = {r.choice(['b', value()])}, {value()}"],
                ["s = s * 0.5 + 0.125"],
            ]
        )
    if r.random() < 0.2:
        body.append("q = 7 // (t - stop)")
    lines = ["s = 0.5", *maybe_guarded(r, ["for t in range(T):", *indent(body)]), "return a, b, s"]
    iterations, shape = r.choice([9, 40, 257, 300, 520]), ", ".join(sizes) + ","
    arrays = same_arrays(r, "abc", shape, real)
    arrays |= {
        "z": Array(shape, "i8"),
        "v": Array(f"{iterations - r.choice([0, 0, 0, 3])},", arrays["a"].dtype),
    }
    return Program(lines, arrays, sizes, iterations)


def rows(r):
    """A loop over rows, whose iterations threads may share."""
    sizes = {"n": near(r, r.choice([100, 400, 1500])), "m": near(r, r.choice([30, 100, 300]))}

    def row():
        return r.choice(["t"] * 12 + ["t - 1", "-1 - t", "t // 2", "0", "p[t]", "t + 1"])

    def leaf():
        return f"{r.choice('bbcca')}[{row()}]"

    def cell():
        return f"{r.choice('bbcca')}[{row()}, {r.choice(['j', 'j', 'j - 1', '0', 'm - 1 - j'])}]"

    target, body = r.choice(["a", "a", "out"]), []
    for _ in range(r.choice([1, 1, 2, 3])):
        vector = expression(r, leaf, r.randint(2, 3))
        scalar = (
            f"{cell()} * {cell()} + {r.choice(['x * 0.5', cell(), f'abs(x) / (2 + {cell()})'])}"
        )
        body += r.choice(
            [
                [f"{target}[{row()}] {r.choice(['=', '+='])} {vector}"],
                [f"v[{row()}] {r.choice(['=', '+='])} abs({vector}).max()"],
                [
                    f"d = {vector}",
                    f"{target}[t] = d - d.min()",
                    r.choice(["last = t", "v[t] = d[2]"]),
                ],
                [
                    "x = 0.0",
                    "for j in range(m):",
                    f"    x = {scalar}",
                    f"    {target}[{row()}, j] = x",
                ],
                [
                    "x = 0.0",
                    f"for j in range({r.choice(['m', 't % m', 'p[t] % m'])}):",
                    f"    x = {scalar}",
                    "    if x > 1.2:",
                    f"        {r.choice(['last = t', 'break', 'x = -x'])}",
                    "v[t] += x",
                ],
                [f"v[t] = ({vector} > 0).sum()", "if v[t] > m // 2:", "    last = t"],
                [f"{target}[t] = np.cumsum({vector})"],
            ]
        )
    if r.random() < 0.3:
        position = r.choice([0, len(body)])
        body[position:position] = way_out(r, "t")
    span = r.choice(
        ["n", "n", "1, n - 1", "n - 2, -1, -1", "0, n - 1, 2", "-3, n - 1", "-n, n - 1"]
    )
    lines = ["n, m = a.shape", "last, out = -1, np.zeros((n, m))"]
    loop = [f"for t in range({span}):", *indent(body)]
    if r.random() < 0.3:
        loop = ["for again in range(3):", *indent([*loop, "a, b = b, a"])]
    lines += [*maybe_guarded(r, loop), "return last, t, out"]
    arrays = same_arrays(r, "abc", "n, m", True)
    arrays |= {"v": Array("n,", "f8"), "p": Array("n,", "i8", "n")}
    return Program(lines, arrays, sizes, sizes["n"])


def scalars(r):
    """A long loop of scalars, whose iterations may lie in the lanes of vectors."""
    sizes, real = {"n": near(r, r.choice([1e4, 7e4]))}, r.random() < 0.6

    def index():
        return r.choice(["t"] * 10 + ["t - 1", "t + 1", "-1 - t", "t // 2", "p[t]", "t - 9", "3"])

    def cell():
        return f"{r.choice('abcbc')}[{index()}]"

    def value():
        return r.choice(
            [
                f"{cell()} + {cell()}",
                f"{cell()} * {cell()} - {cell()}",
                f"max({cell()}, {cell()})",
                f"{cell()} {'/' if real else '//'} {cell()}",
                f"abs({cell()}) % 3",
                f"{cell()} if {cell()} > 0 else {cell()}",
            ]
        )

    body = []
    for _ in range(r.randint(1, 3)):
        step = r.choice(
            [
                f"{r.choice('aab')}[{index()}] {r.choice(['=', '+='])} {value()}",
                f"a[t] = {value()}",
                f"total += {r.choice(['1', 't', 't * t * t * t', 'int(p[t])', f'int({cell()})'])}",
                f"best = max(best, int(p[t]) {r.choice('+-^')} t)",
            ]
        )
        body += r.choice([[step], [f"if {cell()} > {cell()}:", "    " + step]])
    if r.random() < 0.25:
        body += way_out(r, "t")
    span = r.choice(
        ["len(a)", "1, len(a) - 1", "len(a) - 2, -1, -1", "0, len(a) - 1, 3", "-9, len(a) - 1"]
    )
    lines = ["total = best = 0", *maybe_guarded(r, [f"for t in range({span}):", *indent(body)])]
    arrays = same_arrays(r, "abc", "n,", real) | {"p": Array("n,", "i8", "n")}
    return Program([*lines, "return total, best, t"], arrays, sizes, sizes["n"])


def products(r):
    """Products of whole numbers, which no order of addition changes."""
    n, m, k = (
        near(r, r.choice(s)) for s in ([3, 40, 300, 2000, 5000], [5, 20, 64, 200], [2, 17, 64, 200])
    )
    if r.random() < 0.15:
        n, m = min(m, 40), max(n, 2100)
    pool = {"a": "nm", "b": "mk", "c": "nm", "s": "mm", "x": "m", "y": "n", "z": "k"}
    dtype = r.choice([*FLOATS, "i8"])
    arrays = {name: Array(", ".join(axes) + ",", dtype, "whole") for name, axes in pool.items()}
    arrays["c"].may_overlap, body = True, []

    def pick(axes):
        return r.choice([name for name, own in pool.items() if own == axes])

    for number in range(r.randint(1, 5)):
        a, c, x, y, s = pick("nm"), pick("nm"), pick("m"), pick("n"), pick("mm")
        axes, value = r.choice(
            [
                ("n", f"{a} @ {x}"),
                ("n", f"{a} @ {x} - {y}"),
                ("m", f"{y} @ {a}"),
                ("m", f"{a}.T @ {y}"),
                ("m", f"{a}.T @ np.clip({a} @ {x} - {y}, -3, 3)"),
                ("nk", f"{a} @ b + z"),
                ("nm", f"{a} @ {s}"),
                ("nm", f"np.maximum({a} @ {s} + {x}, 0)"),
                ("nm", f"({a} @ {s}.T)[::-1]"),
                ("mm", f"{a}.T @ {a}"),
                ("mm", f"{a}.T @ {c}"),
                ("mm", f"{a}[1:].T @ {a}[:-1]"),
                ("nm", f"np.clip({a} @ b, -2, 2) @ b.T"),
                ("nm", f"{a} - {a}.max(axis=1, keepdims=True)"),
                ("nm", f"{a} - {a}.sum(axis=0)"),
                ("nm", f"{a} + np.outer({y}, {x})"),
                ("n", f"np.einsum('ij,ij->i', {a}, {c})"),
                ("m", f"np.dot({s}, {x})"),
                ("nm", f"{a} * ({a} @ {x})[:, None]"),
                ("nm", f"({a}[:, None, :] @ {s})[:, 0]"),
                ("nm", f"({a} @ {s})[:, ::-1] + {c}"),
            ]
        )
        value = r.choice([f"np.clip({value}, -3, 3)", f"np.minimum(abs({value}), 2)"])
        if axes in pool.values() and r.random() < 0.4:
            body.append(f"{pick(axes)}{r.choice(['[...] =', ' =', ' -='])} {value}")
        else:
            body.append(f"r{number} = {value}")
            pool[f"r{number}"] = axes
        if r.random() < 0.12:
            body.append(
                r.choice(
                    [f"np.matmul({a}, {s}, out={c})", f"{c} @= {s}", f"{c} += np.outer({y}, {x})"]
                )
            )
            body += [f"e{number} = {c} @ {x}", f"np.clip({c}, -3, 3, out={c})"]
            pool[f"e{number}"] = "e"
    results = ", ".join(name for name in list(pool)[7:-1] if r.random() < 0.3)
    lines = r.choice([body, body, ["for t in range(T):", *indent(body)]])
    lines = [*maybe_guarded(r, lines), f"return {list(pool)[-1]}, {results}"]
    return Program(lines, arrays, {"n": n, "m": m, "k": k}, 2, specials=False)


def reductions(r):
    """Broadcasts and reductions along any axes, short and long."""
    rank = r.choice([1, 2, 2, 3, 3])
    sizes = shape_of(r, rank, r.choice([2e4, 1e5, 4e5, 1.5e6]), 2)
    if rank > 1 and r.random() < 0.5:
        short, long = r.sample(list(sizes), 2)
        few = r.choice([1, 2, 3, 4, 5, 7, 8, 12, 15, 16, 17])
        sizes[short], sizes[long] = few, max(sizes[long] * sizes[short] // few, 2)
    dtype = r.choice(["f8", "f8", "f8", "f4", "i8", "i4", "u1", "i2", "c16"])
    shape, names, body = ", ".join(sizes) + ",", ["a", "b", "c"], []
    arrays = {name: Array(shape, dtype, "whole", name != "a") for name in "ab"}
    arrays["c"] = Array(
        ", ".join(r.choice([s, "1"]) for s in sizes) + ",", r.choice([dtype, "f8"]), "whole"
    )
    for number in range(r.randint(1, 4)):
        axes = tuple(r.sample(range(rank), r.randint(1, rank)))
        # Sums of earlier results would pass 2**24, where float32 starts to round.
        x, y, axis = r.choice(names[:3] if dtype == "f4" else names), r.choice("ab"), axes[0]
        value = r.choice(
            [f"({x} + {y})", f"({x} * {y})", f"({x} - {y}[::-1])", y, f"np.where({x} == 1, {y}, 2)"]
        )
        body.append(
            f"r{number} = "
            + r.choice(
                [
                    f"{value}.{r.choice(['sum', 'sum', 'max', 'min', 'any', 'all'])}"
                    f"(axis={axes}, keepdims=True)",
                    f"{value}.{r.choice(['argmax', 'argmin'])}(axis={axis}, keepdims=True)",
                    f"np.{r.choice(['nansum', 'nanmax', 'count_nonzero'])}"
                    f"({value}, axis={axis}, keepdims=True)",
                    f"np.{r.choice(['cumsum', 'maximum.accumulate', 'flip', 'sort'])}"
                    f"({value}, axis={axis})",
                    f"np.diff({value}, axis={axis}).sum(axis={axis}, keepdims=True)",
                    f"{y} - {value}.max(axis={axis}, keepdims=True)",
                    f"{y} + {value}[{y} == 2].sum()",
                ]
            )
        )
        names.append(f"r{number}")
        if r.random() < 0.2:
            body.append(f"{y}[...] = r{number} != 0")
    lines = [
        *body,
        f"return {', '.join(n for n in names[3:-1] if r.random() < 0.6) or 0}, {names[-1]}",
    ]
    return Program(lines, arrays, sizes)


def tables(r):
    """Gathers, scatters, tallies and compaction."""
    sizes = {
        "n": near(r, r.choice([2**14, 2**17, 4e5])),
        "m": near(r, r.choice([3, 100, 4096, 6e4])),
    }
    dtype, body = r.choice(["f8", "f8", "f4", "i8", "i4"]), []

    def index():
        return r.choice(
            ["p", "p", "p", "p[::-1]", "(p * 3) % len(h)", "p - 1", "p + (stop > 0)", "p // 2"]
        )

    for number in range(r.randint(1, 3)):
        value, mask = (
            r.choice(["a", "a * b", "a + 1", f"h[{index()}]"]),
            r.choice(["a > b", "a == 3", "p < 2"]),
        )
        body.append(
            r.choice(
                [
                    f"r.append(np.bincount({index()}, minlength=len(h)))",
                    f"r.append(np.bincount({index()}, {value}))",
                    f"np.add.at(h, {index()}, {r.choice([value, '1'])})",
                    f"np.maximum.at(h, {index()}, {value})",
                    f"h[{index()}] {r.choice(['=', '+='])} {value}",
                    f"a[:] = h[{index()}] - b",
                    f"r.append(np.histogram({value}, bins={r.choice([7, 64, 1000])},"
                    " range=(-2.5, 3))[0])",
                    f"r.append(({value})[{mask}])",
                    f"r.append(np.nonzero({mask})[0])",
                    f"r.append(np.unique({value}))",
                    f"r.append(np.searchsorted(np.sort(h), {value}))",
                    f"a[{mask}] = h[p[{mask}]]",
                    f"r.append(np.bincount(p[{mask}]))",
                    f"r.append(np.take(h, p + 2, mode='{r.choice(['wrap', 'clip'])}'))",
                    f"a[{number + 1}:] += a[:-{number + 1}]",
                    "p[:] = p[p % len(p)]",
                    "np.add.at(p, p % len(p), 0 * p)",
                    f"r.append(np.convolve(np.clip({value}, -9, 9), h[:9] % 5,"
                    f" '{r.choice(['same', 'valid', 'full'])}'))",
                ]
            )
        )
    arrays = {name: Array("n,", dtype, "whole", name != "a") for name in "ab"}
    arrays |= {
        "h": Array("m,", dtype, "whole"),
        "p": Array("n,", r.choice(["i8", "i8", "i4"]), "m"),
    }
    lines = r.choice([body, body, ["for t in range(T):", *indent(body)]])
    return Program(["r = []", *lines, "return r"], arrays, sizes, 2)


def taps(r):
    """Filters that are written out, invariant work, and tiny arrays that a loop replaces."""
    sizes, width = shape_of(r, 2, r.choice([2e4, 1e5])), r.choice([2, 3, 5])
    value = expression(
        r,
        lambda: r.choice(["a[t:n + t, j:m + j]"] * 3 + ["b[:n, :m]", "fixed"]),
        2,
        True,
        ("w[t, j]", "0.5"),
    )
    body = [
        "fixed = np.sqrt(abs(b[:n, :m])) / 3",
        r.choice([f"out += {value}", f"out = out + {value}", f"out = np.maximum(out, {value})"]),
    ]
    body += r.sample(
        [
            "x = np.minimum(x * w[t] + 1, 9)",
            "x, y = y - x, x * 0.5",
            "y = x",
            "x = x[::-1] * 0.5",
            "kept.append(x)",
            "b[t, j] = 2.0",
            "q = 7 // (t - stop)",
            "x = x + y",
            "y[0] += 1",
            "out -= b[:n, :m].max()",
            "x = (w * x).max(axis=0)",
        ],
        r.choice([0, 0, 1, 2, 3]),
    )
    start = r.choice(["np.zeros((n, m))", "b[:n, :m].copy()", "c[:n, :m]"])
    lines = [
        f"n, m = a.shape[0] - {width}, a.shape[1] - {width}",
        f"out, x, y, kept = {start}, w[0], w[1] + 1, []",
    ]
    loops = [
        f"for t in range({r.choice([width, 'len(w)', 'min(T, len(w))'])}):",
        f"    for j in range({width}):",
    ]
    lines += [*maybe_guarded(r, loops + indent(indent(body))), "return out, x, y, kept"]
    arrays = same_arrays(r, "abc", "n, m", True) | {"w": Array(f"{width}, {width}", "f8")}
    return Program(lines, arrays, sizes, width)


def huge(r):
    """Results of 32 MB and more, which are stored past the cache."""
    rank, real = r.choice([1, 2]), r.random() < 0.8
    arrays = same_arrays(r, "ab", "n," if rank == 1 else "n, m", real)
    total = min(2**25 // np.dtype(arrays["a"].dtype).itemsize, 2**23) + 70_000
    m = near(r, 1500) if rank == 2 else 1

    def cut():
        return r.choice(["3:", ":-3", "1:-2"])

    def leaf():
        return f"{r.choice('aab')}[..., {cut()}]"

    def value():
        return expression(r, leaf, r.randint(0, 2), real, ("0.5", "3"))

    steps = [
        f"b[..., {cut()}] = {value()}",
        f"d = {value()} + 1",
        "d = np.roll(a, 1, -1) + a",
        "b[...] = 1",
    ]
    return Program(
        ["d = 0", *r.sample(steps, 2), "return d"], arrays, {"n": total // m + 9, "m": m}
    )
