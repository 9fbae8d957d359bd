"""Features that are added to the grammar of `objects.py`, each for a kind of program of its own."""


def _identity(starts, things):
    return {
        "LOCALS": {
            "one": starts,
            "two": " | ".join(f"{start} | (one := {start})" for start in starts.split(" | ")),
            "kept": "[a]",
        },
        "simple thing": f"one | two | {starts}",
        "thing": f"one | two | (<thing> if <test> else <thing>) | (<thing>, 0)[0] | {things}",
        "test": "<thing> is <thing> | one is two | one is not <thing> | id(one) == id(two)"
        " | any(y is one for y in kept) | a[i] > x | a[i] < s",
        "num": "(one is two) | (<thing> is <thing>)",
        "statement": "one = <thing>\n\ntwo = <thing>\n\ntwo = one\n\none = two = <thing>\n\n"
        "one, two = two, one\n\nkept.append(<thing>)\n\nLOG.append(one is two)\n\n"
        "d['past'] = [<thing>]\n\none = opaque(<thing>)",
        "compound": """
            one = two = <thing>
            if <test>:
                one = <thing>
            k += one is two

            if a[i] > s:
                one = <thing>
            else:
                one = two
        """,
    }


# Objects that compiled code may never make. Paths merge only those of one form, so most programs
# keep to one.
IDENTITY = [
    _identity(
        "a[::-1] | a[:] | a * 2",
        "<array>.T | <array>.reshape(-1) | <array>[...] | <array> | np.asarray(one) | one.real"
        " | two.astype(float, copy=False) | np.ascontiguousarray(one) | one.squeeze() | one[::-1]"
        " | np.atleast_1d(two) | np.add(<array>, 1, out=one) | two / 2 | one.copy()",
    ),
    _identity("(x, n) | (a[0], 1)", "(<num>, k) | (s, i) | tuple(one) | two[:] | min(one, two)"),
    _identity("Point(x) | Point(a[1])", "Point(<num>) | one._replace(y=s)"),
    _identity("[x] | xs", "[<num>] | one[:] | list(two) | ys"),
    _identity("p.push | q.push", "<body>.push | Plain(<num>, a).push"),
    _identity("slice(n, None) | range(n)", "slice(k, None) | range(k)"),
    _identity("a[1:] | (x, n) | None", "{'u': <num>} | <body> | (lambda: 0) | a[:2].base | b"),
]

# Objects whose death is noted in DEATHS, and reads of that log.
LIFETIMES = {
    "LOCALS": {
        "one": "Mortal(-1) | None | d.pop('gift', None)",
        "two": "[Mortal(-2)] | None | started(ramp(2, DEATHS)) | mourned(a * 2, -4)",
        "kept": "[] | d['past']",
    },
    "simple mortal": "one | two | Mortal(i) | None",
    "mortal": "Mortal(<int>) | mourned(Plain(x, a), k) | mourned(<array> + 1, i) | [<mortal>]"
    " | (<mortal>, s) | {'u': <mortal>} | Plain(x, <mortal>) | started(ramp(2, DEATHS))"
    " | mourned(a + 1, k)[1:] | (lambda y=<mortal>: 0) | (<mortal> if <test> else None)"
    " | d.pop('gift', None) | d.get('gift')",
    "int": "len(DEATHS)",
    "num": "len(DEATHS) | Mortal(k).x | mourned(<array> * 2, i)[0] | len([<mortal>])",
    "test": "len(DEATHS) % 2 | <mortal> is None",
    "items": "ramp(n, DEATHS)",
    "statement": "one = <mortal>\n\ntwo = <mortal>\n\none = None\n\ntwo = one\n\n<mortal>\n\n"
    "one, two = two, None\n\n<body>.other = <mortal>\n\nd['gift'] = <mortal>\n\n"
    "kept.append(<mortal>)\n\nkept.clear()\n\nkept = [<mortal>]\n\nkept[:] = kept[-1:]\n\n"
    "DEATHS.append(<num>)\n\nDEATHS.append(<num>)\n\ndel one\none = 0",
    "change": "d['gift'] = Mortal(50) | d['gift'] = [mourned(a + 1, 51)] | p.other = Mortal(52)"
    " | d['past'].append(Mortal(53))",
}

# An array of SIZE by SIZE elements fits in no address space once SIZE is large. Each is kept, since
# one that is fused away cannot fail.
ALLOCATIONS = {
    "LOCALS": {
        "wide": "np.broadcast_to(a[0], (SIZE,)) | np.broadcast_to(x, (SIZE,))",
        "kept": "d['past']",
    },
    "simple size": "SIZE | SIZE | (SIZE if i == 1 else 2)",
    "simple square": "np.zeros((<size>,) * 2) | np.ones((SIZE, SIZE), bool)"
    " | wide[:, None] * wide | wide[:, None] + wide - s | np.full((SIZE, SIZE), t)"
    " | np.add.outer(wide, wide) | np.broadcast_to(wide, (SIZE, SIZE)).copy()"
    " | np.sort(wide[:, None] > wide) | wide[:, None] @ wide[None] + 0 | np.eye(SIZE)"
    " | np.arange(<size> ** 2) | np.cumsum(np.broadcast_to(wide, (SIZE, SIZE)), axis=0)",
    "error": "MemoryError | MemoryError",
    "statement": "kept.append(<square>)\n\nb = a * 2\nkept.append(<square>)\na[0] += 1",
    "compound": """
        try:
            <block>
            kept.append(<square>)
            <statement>
        except MemoryError:
            <block>

        try:
            <statement>
            kept.append(<square>)
        finally:
            <statement>
    """,
    "change": "SIZE = 2**24 | SIZE = 2**24 | SIZE = 3 | SIZE = 20",
}

# Loops long enough to stay native around their breaks, whose callees meddle with what they read.
CALLOUTS = {
    "num": "opaque(<num>) | tamper(j, <body>, <list>, <array>) | again(<array>, <num>) | LEVEL"
    " | <body>.x | TABLE['u'] | <list>[-1]",
    "body": "opaque(<body>)",
    "statement": "tamper(j, <body>, <list>, <array>)\n\n<body>.x <op> <num>\n\nLEVEL <op> <num>",
    "change": "MAX_LINES = 10**5",
    "BODIES": [
        f"for j in range(330):\n    i = j % 3\n    a[i] = a[i] * 0.5 + 1\n    {body}"
        for body in (
            "<statement>\n    t = tamper(j, <body>, <list>, <array>)\n    <statement>",
            "s = again(<array>, <num>)\n    <statement>",
            "try:\n        tamper(j, p, xs, a)\n    except OopsError:\n        <statement>\n"
            "    <statement>",
        )
    ],
}

# Long lists and tuples of numbers, which NumPy is given, and which are sorted and written in place.
SEQUENCES = {
    "BODIES": ("<loop>\nb = a + <num>\n<statement>", "<statement>\n<loop>\nb = a * 2"),
    "LOCALS": {
        "long": "[y / 4 for y in range(70)] | [x] * 66 | list(range(-9, 60)) | xs + [1.5] * 65"
        " | np.arange(80.0).tolist() | list(np.arange(70) % 5) | [y > 3 for y in range(70)]",
        "grid": "[[x, y] for y in range(70)] | [(y, 0.5) for y in range(70)] | [xs] * 70 | rows"
        " | np.ones((9, 3)).tolist()",
        "counts": "{} | {1: 2} | {np.int64(0): 1.5}",
    },
    "simple seq": "long | long | xs | ys",
    "seq": "long[i:] | [<num>, <num>] | (<num>, k, True) | grid[<index>] | range(k % 4)"
    " | [y for y in <seq> if y > <num>] | <array>.tolist() | sorted(<seq>, reverse=True)"
    " | sorted(<seq>, key=lambda y: -y) | sorted(<seq>, key=lambda y: (y % 2, y))",
    "num": "np.max(<seq>) | np.sum(<seq>) | np.argmin(<seq>) | np.random.choice(<seq>)"
    " | (<seq> - a[i])[<index>] | np.array(grid)[<index>, -1] | long[<index>] | long[k % 60]"
    " | grid[i][<index>] | counts.get(<whole>, <num>) | np.array(<seq>, float)[-1]",
    "whole": "i | k | np.int64(i) | np.argmax(<array>)",
    "test": "<whole> in counts | np.any(<seq>) | <num> in long",
    "array": "(<array> * [<num>, 1, 2, x]) | np.array(long[:4]) | np.maximum(<array>, long[-4:])",
    "items": "long[:3] | long[-2:]",
    "statement": "long[<index>] <op> <num>\n\nlong[<index>] <op> <num>\n\nlong.append(<num>)\n\n"
    "grid[i][<index>] <op> <num>\n\ngrid.append([<num>, <num>])\n\nxs.append(long[<index>])\n\n"
    "grid[i] = grid[-1]\n\ndel long[i:2]\n\nbest = np.asarray(<seq>)\n\nbest = np.array(grid)\n\n"
    "a[:2] = <num>, <num>\n\na[:] = long[:4]\n\ncounts[<whole>] = <num>\n\nbest = <seq>\n\n"
    "long[i], long[-1] = long[-1], long[i]",
    "change": "pass | pass | xs.append(np.nan) | xs.append(2**63) | ys.append(np.float32(2))",
}

# Lists that the function makes and so packs, tables of them, and the other live containers.
CONTAINERS = {
    "BODIES": ("<loop>", "<loop>\n<statement>", "<statement>\n<loop>", "<loop>\n<loop>"),
    "LOCALS": {
        "old": "[0] * 70 | [x] * (n + 65) | [y * 0.5 for y in range(70)] | list(range(250, 320))"
        " | [y > 3 for y in range(70)] | [a[y % 3] for y in range(66)] | [1, 2.0, a[0]] * 30",
        "new": "[0.0] * 70 | [y - 9 for y in range(80)] | [x, 1] | xs | [2**40] * 66",
        "table": "[[0] * 70 for _ in range(18)] | [[x] * 70] * 70"
        " | [[y, x, 1] for y in range(20)] | [[y + w for y in range(17)] for w in range(17)]",
        "heap": "[] | [(x, 0)] | [(0.5, y) for y in range(70)]",
        "tally": "collections.Counter() | collections.Counter('abca') | collections.Counter(xs)",
        "typed": "typed_arrays.array('d', [x]) * 9 | typed_arrays.array('b', range(9))"
        " | typed_arrays.array('f', xs)",
        "word": "'abcab' * 20 | 'ba\\u20ac' * 30",
        "counts": "{} | {1: 2, 0.5: 300} | collections.defaultdict(int)",
    },
    "simple made": "old | old | new | new | table[i] | table[-1]",
    "made": "<made>[:] | <made>[i:] | <made>[::-1] | <made>[k % 5 : -1 : 2]"
    " | (<made>[:40] + old[:30])"
    " | (<made>[:3] * (n + 22)) | [y + <num> for y in <made>] | list(<made>) | sorted(<made>)"
    " | [y - w for y, w in zip(<made>, <made>)] | (<made> if <test> else <made>) | opaque(<made>)"
    " | [y for y in <made> if y > <num>] | list(list(zip(*table))[<index>]) | <list>"
    " | copy.deepcopy(<made>) | copy.deepcopy(table)[i] | list(itertools.accumulate(<made>))",
    "simple item": "s | t | k | 300 + i | i > 0 | a[i] | 1e308 * 10 * 0 | 2**62 + i | np.int64(i)",
    "item": "<num> | <int> | <made>[<index>] | np.float32(x)",
    "simple hashed": "i | k | i / 2 | np.int64(i) | a[i] | -1 - i | word[i] | word[k % 9 :][:2]",
    "num": "<made>[<index>] | <made>[<index>] | <made>[k % 75] | table[i][k % 3] | sum(<made>)"
    " | max(<made>) | <made>.pop() | np.array(<made>)[<index>] | np.array(table)[-1, <index>]"
    " | tuple(<made>)[<index>] | typed[<index>] | sum(typed) | heapq.heappop(heap)[0]"
    " | heapq.heappushpop(heap, (<num>, i))[0] | heapq.heapreplace(heap, (<num>, k))[1]"
    " | counts.get(<hashed>, 0) | (abs, ADD, lambda y: -y)[k % 3](<num>)",
    "int": "len(<made>) | tally[<hashed>] | <made>.count(<item>) | word.count(word[i])"
    " | ord(word[<index>]) | len(tally.most_common(i)) | bisect.bisect(<made>, <num>)",
    "test": "<made> is <made> | <item> in <made> | <made>[:2] == <made>[:2] | <made> != <made>"
    " | <hashed> in counts"
    " | word[i] == word[k % 9] | word[i:3] in 'cab'",
    "items": "<made>[:4] | <made>[-3:] | typed",
    "statement": "<made>[<index>] <op> <item>\n\n<made>[k % 75] = <item>\n\n"
    "<made>.append(<item>)\n\n"
    "new.append(<item>)\n\nold = <made>\n\nnew = <made>\n\nold, new = new, old\n\n"
    "table[<index>] = <made>\n\ntable.append(<made>)\n\ntable = table[::-1]\n\n"
    "del <made>[<index>]\n\n"
    "new.extend(<made>[:3])\n\nold += [<item>, <item>]\n\nold[i:3] = reversed(<made>[:4])\n\n"
    "LOG.append(<made>)\n\n<body>.items = <made>\n\nbest = [table, (<made>, k)]\n\n"
    "best = [best, new] * 40\n\nheapq.heappush(heap, (<num>, <int>))\n\ntally[<hashed>] += 1\n\n"
    "tally.update(<made>[:3])\n\nbest = tally.most_common()\n\ntyped[<index>] <op> <item>\n\n"
    "typed.append(<int>)\n\ncounts[<hashed>] = counts.get(<hashed>, 250) + 3\n\n"
    "best, text = zip(*heap)\n\nbest = np.array(table)\n\ntable[0].append(table)\n\n"
    "graph_break()\n\n"
    "table = copy.deepcopy(table)\n\nbest = dict(counts)",
    "compound": """
        for best in zip(*table[:3]):
            <statement>
            break

        for text in word[:70:9]:
            <pass>
    """,
}
