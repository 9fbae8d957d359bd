"""The grammar of loops whose counts a signal handler takes away: see `interrupted` in `world.py`.

CPython runs a handler only at a call or a backward jump, so no step here has one between its read
of a count and its write.
"""

PARAMETERS = ("p", "xs", "d", "c", "queue", "a", "n")
PREAMBLE = "MAX_LINES = 10**7"
CALLED = "functools.partial(interrupted, main)"
BODIES = ("<loop>", "<statement>\n<loop>", "<loop>\n<statement>")
MAIN_KINDS = ("int",)
LOCALS = {"s": "0.0", "i": "0", "k": "0"}
LEAVES = {
    "int": "1 | 1 | 2 | i % 3 | k % 2",
    "count": "p.n | xs[0] | d['u']",
    "work": "a[:] = a * 0.5 + 1 | s = s * 0.5 + a[i % 9] | s = np.sqrt(a + k).max()",
}
BASIC = {
    "int": "(<int> + <int>) | (<int> if s > 1 else 0)",
    "statement": "<count> += <int>\n\n<count> -= <int>\n\nk += <int>",
    "compound": "if <int> > 1:\n    <block>\n\nfor j in range(2):\n    <statement>",
    "loop": "for i in range(n):\n    <pass>\n    <work>\n\n"
    "i = 0\nwhile i < n:\n    <work>\n    i += 1\n    <pass>",
}
FEATURES = {
    "globals": {"count": "COUNT"},
    "arrays": {"count": "c[0]", "statement": "c[2] += <int>\n\na[i % 9] += 1"},
    "queues": {"statement": "queue.append(i)\n\nqueue.append(k)\n\nxs[2] += <int>"},
    "calls": {"statement": "ADD(<int>)\n\nk = opaque(k) if i % 500 == 0 else k"},
    "exceptions": {"compound": "try:\n    <block>\nfinally:\n    <statement>"},
}
ARGUMENTS = {
    "p": "Plain(0, None) | Slotted(0, None)",
    "xs": "[0, 0, 0] | [0] * 100",
    "d": "{'u': 0, 'v': 0}",
    "c": "np.zeros(3, int)",
    "queue": "[]",
    "a": "np.ones(3000)",
    "n": "2500",
}
CHANGES = "n += 1 | a = a[::-1] | xs[2] = 7"
