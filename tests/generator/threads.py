"""The grammar of programs whose threads share containers, and each use their own key `k` in them.

So every order of the threads gives the same state. Kernels on `big` let go of the GIL.
"""

PARAMETERS = ("k", "p", "xs", "ys", "d", "crowd", "grid", "image", "labels", "big", "n")
CALLED = "functools.partial(together, main)"
BODIES = ("<loop>", "<statement>\n<pause>\n<loop>", "<block>\n<pause>\n<block>")
MAIN_KINDS = ("num",)
LOCALS = {"s": "0.0 | xs[k]", "i": "0", "name": "'uvw'[k]"}
LEAVES = {
    "num": "s | i | k | 1 | 0.5 | <place>",
    "place": "xs[k] | xs[k]",
    "op": "= | += | += | -=",
    "pause": "s += np.sqrt(big * big + k).max() // 1 | s -= (big > k).sum() % 3 | time.sleep(0)"
    " | s += len(np.sort(big)) % 2 | graph_break()",
    "leave": "return <num>",
}
BASIC = {
    "num": "(<num> + <num>) | (<num> - <num>) | (<num> % 3) | <place>",
    "statement": "<place> <op> <num>\n\n<place> <op> <num>\n\ns <op> <num>\n\n<pause>",
    "compound": "if <num> > 1:\n    <block>\n\nif <num> > 40:\n    <leave>",
    "loop": "for i in range(n):\n    <pass>\n    <pause>\n\nfor i in range(n):\n    <pass>",
}
FEATURES = {
    "lists": {
        "place": "ys[k] | ys[-1 - k] | xs[k + 3]",
        "statement": "xs[k], xs[k + 3] = xs[k + 3], xs[k]\n\nxs[k : k + 1] = [<num>]",
    },
    "dicts": {
        "place": "d[name] | d[k] | d['rows'][k][0]",
        "statement": "d['rows'][k].append(<num>)\n\nd.update({name: <num>})\n\n"
        "d.setdefault(k, 0)\n\nd['seen'].add(k)\n\nd['all'].append(0)",
    },
    "attributes": {
        "num": "getattr(p, name)",
        "place": "crowd[k].x | crowd[k].items[0] | vars(p)[name]",
        "statement": "setattr(p, name, <num>)\n\ncrowd[k].push(<num>)\n\n"
        "crowd[k] = Plain(<num>, None)",
    },
    "arrays": {
        "num": "grid[:, k].max()",
        "place": "grid[0, k] | grid[i, k] | image[k]",
        "statement": "grid[:, k] <op> <num>\n\ngrid[1:, k] = grid[:-1, k]\n\n"
        "image[k::3] <op> <num>\n\nimage[labels == k] <op> <num>\n\n"
        "np.add(big, <num>, out=image, where=labels == k)\n\n"
        "np.copyto(image, <num>, where=labels == k)",
    },
}
ARGUMENTS = {
    "k": "range(3) | range(2)",
    "p": "Plain(0.0, 0.0); p.u = p.w = 0.0",
    "xs": "[0.0] * 6 | [0] * 6 | [0.0] * 100",
    "ys": "[1.0] * 6 | [1, 2.0] * 50",
    "d": "dict.fromkeys([*'uvw', 0, 1, 2], 0.0); d.update(rows=[[0], [1], [2]], seen={0}, all=[])",
    "crowd": "[Plain(y, None) for y in range(3)] | [Slotted(0.5, None) for y in range(9)]",
    "grid": "np.zeros((50, 3)) | np.zeros((20_000, 3))",
    "big": "np.ones(150_000)",
    "image": "np.zeros(len(big))",
    "labels": "np.arange(len(big)) % 3",
    "n": "8 | 20",
}
CHANGES = "n = 5 | n += 1 | xs[0] = 2 | d['u'] = 1 | k = k[::-1]"
