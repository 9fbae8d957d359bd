"""Writes random programs of loops over numbers and arrays."""

PARAMETERS = "a, b, m, c, n, x"  # two vectors, a matrix, a vector of integers, an int and a float
INTEGERS = ("0", "1", "2", "3", "-1", "-2", "5", "7")
HUGE_INTEGERS = ("2**31", "2**53 + 1", "2**62", "2**63 - 1", "-(2**63)", "10**15")
FLOATS = ("0.5", "1.0", "-1.5", "2.0", "0.25", "3.0", "0.0", "-0.0")
PREAMBLE = (
    "pair, cells, best, total = (0, x), [0.0, x], None, 0",
    "def add(y):",
    "    nonlocal total",
    "    total += y",
    "    return total",
)
# The calls differ in values, then in sizes and overlap, so that later ones compile again.
SCENARIO = """
def arguments(size, start):
    memory = np.arange(2.0 * size) * 0.75 - 3
    m = np.arange(WIDTH * WIDTH).reshape(WIDTH, WIDTH) / 4 - 1
    return memory[:size], memory[start : start + size], m, np.array([3, -1, 2, 0, 7, 1])

def scenario(call):
    call(main, *arguments(2 * WIDTH, 2 * WIDTH), 3, 1.5)
    call(main, *arguments(2 * WIDTH, 2 * WIDTH), 4, -0.5)
    call(main, *arguments(2 * WIDTH - 1, 2), 2, 1e200)
"""


class Writer:
    """Every loop that it writes ends, and no integer's length grows faster than linearly."""

    def __init__(self, random):
        self.random = random
        self.helpers = []
        self.indices = []  # the loop variables in scope
        self.serial = self.loop_depth = 0

    def pick(self, *options):
        """One of the options, called if it is a function. The simplest come first."""
        option = options[self.random.randrange(len(options))]
        return option() if callable(option) else option

    def rarely(self, one_in):
        return self.random.randrange(one_in) == one_in - 1

    def fresh(self, stem):
        self.serial += 1
        return f"{stem}{self.serial}"

    # Expressions

    def small(self):
        return self.pick("1", "2", "3", "0", *self.indices * 3)

    def index(self):
        if self.rarely(12):
            return self.pick("k", "n", lambda: f"{self.small()} * 3", "c[2]")
        return self.pick(
            self.small,
            self.small,
            lambda: f"{self.small()} - 1",
            lambda: f"-{self.small()}",
            lambda: f"({self.integer(1)}) % 4",
        )

    def integer(self, depth=2):
        if self.rarely(40):
            return f"({self.pick(*HUGE_INTEGERS)})"
        if not depth or self.rarely(4):
            return self.pick("k", "j", "n", self.small, lambda: self.pick(*INTEGERS))

        def part():
            return self.integer(depth - 1)

        def divisor():
            return part() if self.rarely(6) else self.pick("2", "3", "-3", "7")

        return self.pick(
            lambda: f"({part()} {self.pick('+', '-', '+', '&', '|', '^')} {part()})",
            lambda: f"({part()} * {self.pick(self.small, '-3', '1000003', '2**20')})",
            lambda: f"({part()} {self.pick('//', '%')} {divisor()})",
            lambda: f"({part()} {self.pick('<<', '>>')} {self.pick('1', '3', '31')})",
            lambda: f"c[{self.index()}]",
            lambda: f"{self.pick('abs', '-', '~', 'int')}({part()})",
            lambda: f"{self.pick('min', 'max')}({part()}, {part()})",
            lambda: f"({part()} if {self.condition(depth - 1)} else {part()})",
            lambda: f"({part()} {self.pick('or', 'and')} {part()})",
            lambda: f"{self.pick('int', 'round', 'math.floor')}({self.number(depth - 1)})",
            lambda: f"c[{self.span()}].sum()",
            lambda: f"len(a[{self.span()}])",
            lambda: f"(3, -1, 4, 1)[{self.index()}]",
        )

    def number(self, depth=2):
        if not depth or self.rarely(4):
            return self.pick("s", "t", "x", "s", lambda: self.pick(*FLOATS), self.small)

        def part():
            return self.number(depth - 1)

        def divisor():
            return part() if self.rarely(4) else self.pick("2", "0.5", "-3.0")

        return self.pick(
            lambda: f"({part()} {self.pick('+', '-', '*')} {part()})",
            lambda: f"({part()} {self.pick('+', '-')} {part()})",
            lambda: f"({part()} {self.pick('/', '/', '//', '%')} {divisor()})",
            lambda: f"{self.pick('a', 'b')}[{self.index()}]",
            lambda: f"m[{self.index()}, {self.index()}]",
            lambda: self.integer(depth - 1),
            lambda: f"{self.pick('abs', '-', 'float', 'math.sin')}({part()})",
            lambda: f"{self.pick('math.sqrt', 'np.sqrt')}({self.pick('abs', 'abs', '')}({part()}))",
            lambda: f"{self.pick('min', 'max')}({part()}, {part()}{self.pick('', ', 0', ', x')})",
            lambda: f"({part()} if {self.condition(depth - 1)} else {part()})",
            lambda: f"{self.vector(1)}.{self.pick('max', 'min')}()",
            lambda: self.call() if self.helpers else "x",
            lambda: self.unusual_number(depth - 1),
        )

    def unusual_number(self, depth):
        inner = self.number(depth)
        return self.pick(
            f"pair[{self.pick('0', '1', '-1', self.small)}]",
            f"cells[{self.small()} % 2]",
            f"({inner} if best is None else best)",
            f"add({inner})",
            f"opaque({inner})",
            f"np.float32({inner})",
            f"({self.condition(0)})",
            f"(complex({inner}, 1) * (0.5 - 2j)).imag",
            f"[a[q] + 1 for q in range(2)][{self.small()} % 2]",
        )

    def condition(self, depth=1):
        def comparison():
            operand = self.number if self.rarely(2) else self.integer
            return f"{operand(depth)} {self.pick('<', '>', '==', '!=', '<=')} {operand(0)}"

        return self.pick(
            comparison,
            comparison,
            lambda: f"{self.small()} % 2",
            lambda: f"({comparison()} {self.pick('and', 'or', 'and not')} {comparison()})",
            lambda: f"0 < {self.number(0)} <= {self.integer(0)}",
        )

    def call(self):
        arrays = self.pick("a, b", "b, a", "a, a", "a[::-1], b")
        return f"{self.pick(*self.helpers)}({arrays}, m, c, {self.small()}, {self.number(0)})"

    def span(self):
        return self.pick(
            lambda: f":{self.index()}",
            lambda: f"{self.index()}:",
            lambda: f"{self.index()}:{self.small()} + 2",
            lambda: f"{self.index()}::{self.pick('2', '-1', '-2')}",
        )

    def window(self):
        """A view of WIDTH elements, as a rule."""
        name, start = self.pick("a", "b"), self.small()
        return self.pick(
            f"{name}[:WIDTH]",
            f"{name}[1:WIDTH + 1]",
            f"{name}[-WIDTH:]",
            f"{name}[::2]",
            f"{name}[WIDTH:0:-1]",
            f"{name}[{start}:{start} + WIDTH]",
            f"m[{start} % 4]",
            f"m[:, {start} % 4]",
            "w",
        )

    def vector(self, depth=2):
        if not depth or self.rarely(3):
            return self.window()
        return self.pick(
            lambda: f"({self.vector(depth - 1)} {self.pick('+', '-', '*')} {self.window()})",
            lambda: f"({self.vector(depth - 1)} {self.pick('+', '*', '/')} {self.number(0)})",
            lambda: f"np.where({self.window()} > {self.number(0)}, {self.window()}, 0.5)",
            lambda: f"{self.pick('np.abs', 'np.sort', 'np.copy')}({self.vector(depth - 1)})",
        )

    # Statements

    def simple(self):
        def operator():
            return self.pick("=", "+=", "-=", "=")

        if self.rarely(14):
            return self.pick(
                lambda: f"print({self.small()}, {self.number(0)})",
                lambda: f"s = opaque({self.number(1)})",
                lambda: f"print(f'{{{self.integer(0)}}}')",
                lambda: f"assert {self.condition()} or n",
                "t = late",
            )
        return self.pick(
            lambda: f"{self.pick('s', 't')} {operator()} {self.number()}",
            lambda: f"{self.pick('s', 't', 'late')} = {self.number()}",
            lambda: f"{self.pick('k', 'j')} {operator()} {self.integer()}",
            lambda: f"{self.pick('a', 'b')}[{self.index()}] {operator()} {self.number()}",
            lambda: f"m[{self.index()}, {self.index()}] {operator()} {self.number(1)}",
            lambda: f"c[{self.index()}] {operator()} {self.integer(1)}",
            self.vector_assignment,
            lambda: f"w = {self.vector()}",
            lambda: f"{self.pick('a', 'b')}[{self.span()}] {operator()} {self.number(1)}",
            lambda: self.pick(
                lambda: f"pair = {self.number(1)}, pair[0]",
                lambda: f"cells[{self.small()} % 2] {operator()} {self.number(1)}",
                lambda: f"best = {self.pick('None', lambda: self.number(1))}",
                lambda: self.pick("s, t = pair", "cells = [t, s]", "cells = cells[::-1]"),
            ),
            lambda: self.pick("a, b = b, a", "s, t = t, s", "k, j = j, k + 1", "a = b * 0.5"),
        )

    def vector_assignment(self):
        source = self.vector()
        target = self.window()
        return f"{target} {self.pick('=', '+=', '-=', '=')} {source}"

    def header(self):
        """A `for` statement, and the small integer that it binds, if any."""
        i, end = self.fresh("i"), self.pick("4", "n", "3", "len(c) - 2", self.small)
        return self.pick(
            (f"for {i} in range({end}):", i),
            (f"for {i} in range(1, {end} + 1):", i),
            (f"for {i} in range({end}, -1, {self.pick('-1', '-2')}):", i),
            (f"for {i} in reversed(range({end})):", i),
            (f"for t in {self.window()}[:5]:", None),
            (f"for w in {self.pick('m[:4]', 'm.T[:4]', 'reversed(m[:4])')}:", None),
            (f"for {i}, t in enumerate({self.window()}[:5]):", i),
            (f"for {i}, j, t in zip(range({end}), c, reversed(a)):", i),
            (f"for {i} in (0, 2):", i),
            (f"for {i}, t in enumerate({self.pick('pair', 'cells')}):", i),
        )

    def loop(self, depth):
        if self.rarely(4):
            i = self.fresh("i")
            test = self.pick("", lambda: f" and {self.condition()}")
            lines = [f"{i} = 0", f"while {i} < 4{test}:", f"    {i} += 1"]
            if self.rarely(3):
                lines[1:] = ["while True:", lines[2], f"    if {i} > 3: break"]
        else:
            header, i = self.header()
            lines = [header]
        outer, self.indices = self.indices, self.indices + [i] * bool(i)
        self.loop_depth += 1
        lines += self.block(depth - 1)
        self.loop_depth -= 1
        self.indices = outer
        return lines + (["else:", *self.block(0)] if self.rarely(5) else [])

    def branch(self, depth):
        lines = [f"if {self.condition()}:", *self.block(depth - 1)]
        if self.rarely(2):
            leaving = ["continue", "break"] * 2 if self.loop_depth else []
            lines.append("    " + self.pick(*leaving, lambda: f"return {self.number(1)}"))
        return lines + (["else:", *self.block(depth - 1)] if self.rarely(3) else [])

    def attempt(self, depth):
        handler = self.pick("except (IndexError, ArithmeticError):", "finally:")
        return ["try:", *self.block(depth - 1), handler, *self.block(0)]

    def block(self, depth):
        lines = []
        for _ in range(self.pick(1, 2, 2, 3)):
            if depth <= 0 or not self.rarely(2):
                lines.append(self.simple())
            elif self.rarely(10):
                lines += self.attempt(depth)
            else:
                lines += self.branch(depth) if not self.rarely(2) else self.loop(depth)
        return [f"    {line}" for line in lines]

    def function(self, name, depth, result):
        start = f"s, t, k, j, w = {self.pick('0', '0.0', 'a[0]')}, x, n, 1, m[0]"
        body = [start, *PREAMBLE, *self.loop(depth), self.simple(), f"return {result}"]
        return "\n    ".join([f"def {name}({PARAMETERS}):", *body]) + "\n"

    def program(self):
        text = f"WIDTH = {self.pick(4, 37)}\n"  # tiny arrays are compiled in another way
        if self.rarely(3):
            text += self.function("helper", 2, "s")
            self.helpers += ["helper"]
        main = self.function("main", 3, "s, t, k, j, a, b, w, pair, cells, best, total")
        return f"{text}@jit\n{main}{SCENARIO}"
