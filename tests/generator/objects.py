"""The grammar of programs over objects, containers, closures, generators and exceptions.

Nothing multiplies two variables or joins two whole lists, so no value outgrows memory.
"""

PARAMETERS = ("p", "q", "xs", "ys", "d", "a", "crowd", "rows", "n", "x")
# Only a loop or an array operation is worth compiling.
BODIES = (
    "<loop>",
    "<loop>",
    "<statement>\n<loop>",
    "<loop>\n<statement>",
    "<block>\nb = a + <num>\n<block>",
)
MAIN_KINDS = ("num",)  # which nest more deeply
# The other variables, with the values that they may start from.
LOCALS = {
    "s": "0.0 | 0 | a[0] | x",
    "t": "x | 1.0",
    "k": "n | 0",
    "i": "0",
    "j": "1",
    "b": "a * 2 | a | p.v | a[::-1]",
    "r": "Plain(x, a) | p | Record(x, a) | Slotted(1.0, a)",
    "row": "rows[0]",
    "z": "Vec(x, 1.0) | Vec(0, 0)",
    "pt": "Point(x) | Frozen(x, n)",
    "zs": "[x, 1.0] | [0.0] * 3 | xs | [n]",
    "e": "{'u': x, 'v': 0} | dict(d) | d",
    "seen": "set() | {1, n}",
    "text": "''",
    "best": "None",
    "it": "iter(xs) | ramp(9, LOG) | (y + 1 for y in a) | iter(range(9))",
    "g": "p.push | q | ADD | counter(x) | abs | (lambda y: y + x)",
}

# What every kind of phrase may end in.
LEAVES = {
    "num": "s | t | x | s | t | i | k | 0.5 | -1.5 | 2 | a[i]",
    "int": "k | k | n | i | j | 1 | 3",
    "index": "0 | 0 | -1 | -1 | i % 2 | i % 2 | 1 | i",
    "test": "i % 2 | i == 1 | s > 1 | x > 0 | k < 3 | i",
    "body": "p | p | q",
    "class": "Plain | Heavy | Slotted | Record | Plain | Watched",
    "list": "xs | xs | ys",
    "dict": "d",
    "key": "'u' | 'u' | 'v' | 'v' | 'uv'[i % 2]",
    "new key": "'w' | 'u' | i | (i, 1) | k % 3",
    "array": "a | a | b",
    "vec": "z",
    "items": "range(n) | range(n) | range(3) | (x, t) | a[:3]",
    "op": "= | += | -= | +=",
    "error": "OopsError | ValueError | (IndexError, KeyError) | Exception | ArithmeticError",
    "leave": "return <num>",
    "statement": "s <op> <num>",
}

BASIC = {
    "num": "(<num> + <num>) | (<num> - <num>) | (<num> * 0.5) | (<num> if <test> else <num>)"
    " | <int> | max(<num>, <num>) | <array>[<index>] | <array>.sum()",
    "int": "(<int> + <int>) | (<int> % 3)",
    "test": "<num> < <num> | <int> == <int> | (not <test>) | (<test> and <test>)",
    "array": "(<array> + <num>) | (<array> - <array>)",
    "statement": "s <op> <num>\n\nt <op> <num>\n\nk <op> <int>\n\n<array>[<index>] <op> <num>\n\n"
    "b = <array>\n\n<array>[:] <op> <array>",
    "compound": """
        if <test>:
            <block>

        if <test>:
            <block>
        else:
            <block>

        if <test>:
            <leave>

        <loop>
    """,
    "loop": """
        for i in range(n):
            <pass>

        for i in range(n):
            <pass>

        for t in <items>:
            <pass>

        for i, t in zip(range(4), <items>):
            <pass>
        else:
            <statement>

        j = 0
        while j < n:
            i, j = j, j + 1
            <pass>
    """,
}

# For each feature, the forms that it adds.
FEATURES = {
    "attributes": {
        "num": "<body>.x | <body>.x | <body>.n | <body>.scale | <body>.level | <body>.v[<index>]"
        " | getattr(<body>, 'spare', <num>) | type(<body>).scale",
        "test": "<body> is <body> | hasattr(<body>, 'spare') | isinstance(<body>, <class>)",
        "body": "<body>.other | r | (p if <test> else q) | (p, q)[i % 2]",
        "list": "<body>.items",
        "array": "<body>.v",
        "statement": "<body>.x <op> <num>\n\n<body>.x <op> <num>\n\n<body>.n <op> <int>\n\n"
        "<body>.level <op> <num>\n\n<body>.v <op> <array>\n\n<body>.other = <body>\n\n"
        "p, q = q, p\n\nr = <body>\n\n<body>.x, <body>.x = <num>, <num>\n\n<body>.spare = <num>\n\n"
        "setattr(<body>, 'x', <num>)\n\n<class>.scale = <num>\n\n<body>.items = <list>",
        "compound": """
            for r in (p, q):
                <pass>

            if 'spare' in getattr(p, '__dict__', ()):
                del p.spare
        """,
    },
    "methods": {
        "num": "<body>.push(<num>) | <body>.push(<num>, weight=0.5) | <body>(<num>) | <body>()"
        " | <body>[<index>] | <body>.half(<num>) | Body.push(<body>, <num>) | <body>.x",
        "int": "len(<body>)",
        "test": "<body> | <num> in <body>",
        "body": "<class>(<num>, <array>) | <body>.like(<num>) | r",
        "items": "<body>",
        "statement": "<body>.push(<num>)\n\n<body>[<index>] <op> <num>\n\ns, k = <body>\n\n"
        "r = <body>\n\n<body>.other = <class>(<num>, <array>)",
    },
    "values": {
        "num": "<vec>.x | abs(<vec>) | pt.x | pt.y | Point(<num>, <num>)[<index>]",
        "int": "Mode.FAST.value | Mode(i % 2 + 1).value",
        "test": "<vec> < <vec> | <vec> >= <vec> | <vec> != <vec> | pt == Frozen(x, n)"
        " | (Mode.SLOW if <test> else Mode.FAST) is Mode.FAST",
        "vec": "Vec(<num>, <num>) | (<vec> + <vec>) | (<vec> * 0.5) | (-<vec>) | (2 + <vec>)"
        " | sum([<vec>, z])",
        "items": "Point(<num>)",
        "statement": "z <op> <vec>\n\nz <op> <vec>\n\nz.x <op> <num>\n\nbest = z\n\n"
        "pt = Point(<num>, y=<num>)\n\npt = Frozen(<num>)\n\ns, t = Point(<num>)._replace(y=<num>)"
        "\n\npt = dataclasses.replace(Frozen(<num>), y=<num>)\n\np.other.x = pt.x",
        "compound": """
            match <subject>:
                case Point(0, t) | Frozen(x=t, y=0.25):
                    <block>
                case [t, *_] if <test>:
                    <statement>
                case {'u': t}:
                    <statement>
                case 1 | None:
                    <statement>
        """,
        "subject": "pt | <list> | <dict> | <int> | best | (<num>, k)",
    },
    "lists": {
        "num": "<list>[<index>] | <list>[-1] | sum(<list>) | max(<list>) | min(<items>, default=0)",
        "int": "len(<list>) | <list>.count(1)",
        "test": "<list> | <list> is <list> | <list> == <list> | <num> in <list>",
        "list": "zs | zs | [<num>, <num>] | <list>[:2] | [y + <num> for y in <items>][:3]"
        " | [*<list>[-2:], <num>] | sorted(<list>) | <list>.copy() | list(<items>)",
        "items": "<list> | <list> | reversed(<list>) | <list>[1:] | tuple(<list>)",
        "statement": "<list>.append(<num>)\n\n<list>.append(<num>)\n\n<list>.append(<num>)\n\n"
        "<list>[<index>] <op> <num>\n\n<list>[<index>] <op> <num>\n\nzs = <list>\n\nxs, ys = ys, xs"
        "\n\nxs += <list>[:2]\n\n<list>.extend((<num>, 1))\n\n<list>.insert(<index>, <num>)\n\n"
        "<list>.reverse()\n\n<list>.sort()\n\n<list>[:1] = [<num>, 2]\n\ns, *zs = <list>",
        "compound": """
            if len(xs) > 1:
                s = xs.pop(<index>)

            if len(ys) > 2:
                del ys[<index>]
        """,
    },
    "crowds": {
        "num": "<body>.x | r.x | r.level | r.push(<num>) | r.v[<index>] | <row>[<index>] | r.n"
        " | max(crowd, key=lambda y: y.x).x | sum(y.x for y in crowd) | sum(<row>)",
        "int": "len(crowd) | len(<row>) | crowd.index(r) | sum(y is p for y in crowd)",
        "test": "r is <body> | <body> in crowd | r.x > p.x | <row> is xs | isinstance(r, Heavy)",
        "body": "r | r | crowd[i] | crowd[k % 7] | crowd[-1] | r.other",
        "list": "r.items",
        "array": "r.v | <body>.v",
        "row": "row | rows[i] | rows[k % 7] | rows[-1]",
        "items": "<row> | [y.x for y in crowd]",
        "statement": "r.x <op> <num>\n\n<body>.x <op> <num>\n\nr.n <op> <int>\n\nr.v <op> <array>"
        "\n\n<row>[<index>] <op> <num>\n\nr.other = <body>\n\ncrowd[i] = <body>\n\nbest = r\n\n"
        "crowd[i], crowd[-1] = crowd[-1], crowd[i]\n\nrows[i] = <row>\n\nr.items.append(<num>)\n\n"
        "crowd.sort(key=lambda y: y.x)\n\nrows[i] = <array>\n\nr.level = <num>",
        "loop": """
            for r in crowd:
                <pass>

            for r in <crowd>:
                <pass>

            for i, r, row in zip(range(4), crowd, rows):
                <pass>

            for row in rows:
                <pass>

            for text in ['u', 'v'] * 35:
                d[text] <op> <num>
        """,
        "compound": """
            if len(crowd) < 11:
                crowd.append(<class>(<num>, <array>))

            if len(crowd) > 8:
                r = crowd.pop(<index>)

            for r in crowd:
                <pass>
        """,
        "crowd": "crowd[1:] | reversed(crowd) | [y for y in crowd if y.x > <num>]"
        " | [<class>(<num>, <array>) for _ in range(9)] | [*crowd, p]",
    },
    "histories": {
        "num": "d['past'][-1][<index>] | LOG[-1] | np.array(LOG).max()",
        "test": "len(LOG) > 3",
        "statement": "LOG.append(<num>)\n\nd['past'].append(<array>)\n\nd['past'].append(a.copy())"
        "\n\nd['past'].append((<num>, i))\n\nd['past'].append([<num>, <num>])\n\n"
        "d['past'].append(<body>)\n\nbest = <array>\n\nbest = <num>, <list>",
    },
    "dicts": {
        "num": "<dict>[<key>] | <dict>[<key>] | <dict>.get(<new key>, <num>)"
        " | <dict>.setdefault(<new key>, <num>) | <dict>.pop('w', <num>)",
        "int": "len(<dict>)",
        "test": "<new key> in <dict> | <dict> is <dict>",
        "dict": "e | e | TABLE | {'u': <num>, 'v': <num>} | {**<dict>, 'u': <num>}"
        " | {key: <num> for key in 'vu'} | <dict>.copy()",
        "items": "TABLE.values() | [TABLE[key] for key in TABLE]",
        "statement": "<dict>[<key>] <op> <num>\n\n<dict>[<key>] <op> <num>\n\ne = <dict>\n\n"
        "<dict>[<new key>] = <num>\n\n<dict>.update(v=<num>)\n\n<dict>['u'] = <dict>.pop('u')",
        "compound": """
            for key, t in TABLE.items():
                <pass>

            if 'w' in d:
                del d['w']
        """,
    },
    "sets": {
        "int": "len(seen) | len({<int>, <int>}) | len({y > 1 for y in <items>})",
        "test": "<int> in seen | <int> in {1, 3} | seen | seen <= {0, 1, 2}",
        "items": "sorted(seen) | seen",
        "statement": "seen.add(<int>)\n\nseen.discard(<int>)\n\nseen |= {<int>}\n\n"
        "seen = seen & {1, <int>}\n\nd['seen'].add(<int>)\n\nseen = d['seen']",
    },
    "globals": {
        "num": "LEVEL | LEVEL | TABLE['u'] | ADD(<num>) | SHARED.x",
        "int": "COUNT",
        "body": "SHARED",
        "list": "LOG",
        "array": "FIELD",
        "statement": "LEVEL <op> <num>\n\nCOUNT += 1\n\nFIELD <op> <array>\n\nSHARED = <body>\n\n"
        "LOG = [<num>]\n\nglobals()['LEVEL'] = <num>",
    },
    "calls": {
        "num": "g(<num>) | g(<num>) | mix(<num>) | mix(<num>, <num>, <num>, scale=-1)"
        " | mix(*<list>[:3]) | mix(<num>, **{'u': <num>}) | mix(second=<num>, first=<num>)"
        " | descend(<index>, <num>) | (lambda y, w=<num>: y - w)(<num>) | (t := <num>)"
        " | max(<items>, key=g, default=0)",
        "items": "map(g, <items>) | filter(None, <items>)",
        "statement": "g = <function>\n\ng(<num>)\n\nimport math as best",
        "function": "<body>.push | <body> | counter(<num>) | functools.partial(mix, <num>, scale=3)"
        " | (lambda y: y + <num>) | Body.half",
    },
    "closure": {"num": "f(<num>) | f(<num>)", "statement": "f(<num>)\n\ng = f"},
    "helper": {
        "num": "helper(<arguments>)"
        " | <body>.helper(<body>, xs, <list>, d, <array>, crowd, rows, 2, <num>)",
        "statement": "helper(<arguments>)",
        "arguments": "<body>, <body>, <list>, <list>, <dict>, <array>, crowd, rows, n, <num>",
    },
    "generator": {"items": "stream(<body>, q, <list>, ys, d, a, crowd, rows, n, <num>)"},
    "iterators": {
        "num": "next(it, <num>) | sum(<items>) | sum(y * 2 for y in <items> if <test>)",
        "test": "any(y > <num> for y in <items>) | all(<items>)",
        "items": "ramp(n, <list>) | it | (y + <num> for y in <items>) | ramp(2, LOG)",
        "statement": "it = iter(<items>)\n\ns, t = ramp(2, LOG)\n\n<list>.extend(ramp(2, LOG))",
        "compound": """
            for j, t in enumerate(<items>):
                <pass>
        """,
    },
    "exceptions": {
        "num": "checked(<num>) | (<num> / (i - 1)) | <list>[i + 1] | <array>[2 * i] | d[i]",
        "leave": "raise OopsError(<num>) | raise ValueError(i) | raise KeyError from None",
        "statement": "assert <test> or i < 2, <num>",
        "compound": """
            try:
                <block>
            except <error>:
                <block>

            try:
                <block>
                if <test>:
                    raise OopsError(<num>)
            except OopsError as error:
                s += error.x
                <statement>
            else:
                <statement>

            try:
                <block>
            finally:
                <statement>

            try:
                <block>
                checked(<num>)
            except <error> as error:
                <statement>
                <rethrow>
        """,
        "rethrow": "raise | raise ValueError(k) from error | best = error | return <num>",
    },
    "with": {
        "num": "(a[0] / (i - 1)) | checked(<num>)",
        "array": "(<array> / (i - 1))",
        "compound": """
            with <manager>:
                <block>

            with Scope(<list>, <test>) as t:
                <block>

            with <manager>, <manager>:
                <block>
        """,
        "manager": "np.errstate(all='ignore') | np.errstate(divide='raise') | Scope(LOG, True)"
        " | np.errstate(invalid='ignore') | raised(<body>) | contextlib.suppress(<error>)",
    },
    "breaks": {
        "num": "opaque(<num>) | meddle(<body>, <list>)",
        "body": "opaque(<body>)",
        "list": "opaque(<list>)",
        "dict": "opaque(<dict>)",
        "vec": "opaque(<vec>)",
        "statement": "print(i, <num>)\n\ngraph_break()\n\ntext = f'{<int>}:{<num>:.2f}' + text[:3]",
        "compound": """
            if <test>:
                print(<list>, p.x, LEVEL)

            if i == 1:
                meddle(<body>, <list>)
        """,
    },
}

# How the arguments start, and what the caller may change between calls.
ARGUMENTS = {
    "a": "np.array([1.0, -0.5, 0.25, 3.0]) | FIELD",
    "p": "<class>(1.5, a + 1) | Plain(0.5, a + 1) | Plain(2, a) | SHARED",
    "q": "<class>(-1.0, a * 2) | Plain(0.25, a * 2) | p",
    "xs": "[1.0, 2.5] | [0.5, 1.5, -2.0] | [1, 2.0] | p.items | [0.25] * 70",
    "ys": "[3.0, 0.5] | [2, 1, 0] | xs",
    "d": "{'u': 0.5, 'v': 1.5, 'past': [a], 'seen': {2}}",
    "crowd": "[Plain(y / 2, a + y) for y in range(8)] | [<class>(y / 4, a) for y in range(7)] + [p]"
    " | [p, q] * 4 | [kind(0.5, a * 2) for kind in (Plain, Heavy, Slotted, Record) * 2]",
    "rows": "[a + y for y in range(8)] | [a, p.v] * 4 | [[y, 0.5] for y in range(7)] + [xs]"
    " | list(np.ones((8, 4))) | [[0.5, 1.5]] * 8",
    "n": "3 | 3 | 4 | 2",
    "x": "1.5 | -0.5",
}
CHANGES = (
    "n = 2 | n = 0 | x = 2 | x = np.float64(0.75) | q = p | p, q = q, p | ys = xs | xs = [4.0, 1]"
    " | p = <class>(2.5, a) | q = <class>(1, p.v) | p.x = 3 | p.v = a | p.other = q | q.items = xs"
    " | p.n = 2**63 - 1 | a = a.astype('f4') | a = a[::-1] | xs.append(np.float64(2)) | xs.clear()"
    " | d = dict(reversed(d.items())) | d['w'] = 2.0 | d['u'] = 1 | TABLE = d.fromkeys('vu', 0.5)"
    " | LEVEL = 2 | LOG = xs | SHARED = p | FIELD = a | ADD = counter(0.5) | Body.scale = 0.5"
    " | Plain.scale = -1 | Plain.spare = 4.0 | Plain.push = lambda self, y, weight=0: y"
    " | Body.level = 7.0 | Plain.x = property(lambda self: 0.5, lambda self, y: LOG.append(y))"
    " | getattr(p, '__dict__', {}).update(push=abs, scale=5) | Plain.__bool__ = lambda self: True"
    " | mix.__defaults__ = (4,) | mix.__kwdefaults__['scale'] = 3 | max = min | checked = opaque"
    " | checked.__code__ = (lambda y: -y).__code__ | Vec.__iadd__ = Vec.__isub__"
    " | crowd[3] = p | crowd[5].x = 1 | crowd[2].v = a[::-1] | crowd.append(Heavy(1.0, a))"
    " | crowd[4] = None | rows[2] = xs | rows[6] = np.arange(4) | crowd[1].other = q"
    " | p = Plain(1.0, a); p.__class__ = Heavy | np.seterr(all='raise')"
)
