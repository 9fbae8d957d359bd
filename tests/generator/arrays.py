"""The grammar of programs of array operations that read and write each other's memory.

Vectors have N elements and matrices are 3 by N. Values are small multiples of a power of two, so
sums are exact in any order. Where the contract leaves the sign of a zero open, 0 is added.
"""

PARAMETERS = ("u", "v", "m", "w", "c", "rng", "n", "x")
BODIES = ("<block>", "<block>\n<statement>", "<statement>\n<loop>", "<loop>\n<statement>")
MAIN_KINDS = ("vec", "mat")
LOCALS = {
    "s": "0.0 | x | u[0]",
    "i": "0",
    "y": "u * 2 | v | np.zeros(len(u)) | m[1]",
    "z": "m + 1 | w | np.zeros_like(m)",
    "out": "[]",
}

LEAVES = {
    "num": "s | x | i | 2 | -0.5 | u[i]",
    "vec": "u | v | y",
    "mat": "m | w | z",
    "mask": "(u > 0) | (c % 2 == 0) | (v < x)",
    "ids": "c",
    "small": "1 | 2 | -1 | i | 0",
    "axis": "0 | 1 | -1",
    "vector place": "u | v | y | y | m[i] | z[0] | u[::-1]",
    "matrix place": "m | z | z | w[::-1]",
    "op": "= | = | += | -=",
    "leave": "return <vec>",
}

BASIC = {
    "num": "(<num> + <num>) | <vec>[<small>] | <mat>[i, <small>] | <vec>.sum()",
    "vec": "(<vec> + <vec>) | (<vec> - <num>) | (<vec> * 0.5) | (<vec> * c) | <mat>[<small>]"
    " | np.where(<mask>, <vec>, <num>) | <vec>[::-1]",
    "mat": "(<mat> + <mat>) | (<mat> - <vec>) | (<mat> * 2) | np.abs(<mat>) | <mat>[:, ::-1]",
    "mask": "(<vec> > <num>) | (~<mask>) | (<mask> & <mask>)",
    "statement": "y = <vec>\n\nz = <mat>\n\ns <op> <num>\n\n<vector place>[:] <op> <vec>\n\n"
    "<matrix place>[...] <op> <mat>\n\n<vector place>[1:] <op> <vec>[:-1]\n\nu, y = y, u\n\n"
    "out.append(<vec>)\n\n<vector place>[<small>] <op> <num>",
    "compound": "if <num> > 0:\n    <block>\n\nif <mask>.all():\n    <leave>\n\n<loop>",
    "loop": "for i in range(n):\n    <pass>",
}

FEATURES = {
    "masks": {
        "num": "<vec>[<mask>].sum() | np.count_nonzero(<mask>) | len(<vec>[<mask>])"
        " | np.sum(<vec>, where=<mask>)",
        "vec": "np.select([<mask>, <mask>], [<vec>, <vec>], 0.5) | (<vec> * <mask>)",
        "mask": "(<mat> > <num>).any(axis=0) | np.isfinite(<vec>) | np.isclose(<vec>, <vec>)",
        "statement": "<vector place>[<mask>] <op> <num>\n\n<vector place>[u > 0] <op> <vec>[u > 0]"
        "\n\n<matrix place>[:, <mask>] <op> <num>\n\nz[<mat> > 1] <op> <num>\n\n"
        "out.append(<vec>[<mask>])\n\nout.append(np.nonzero(<mask>))\n\nout.append(<mat>[m > 0])"
        "\n\nout.append(np.flatnonzero(<vec>) + 1)\n\n"
        "np.copyto(<vector place>, <vec>, where=<mask>)",
    },
    "gathers": {
        "vec": "<vec>[<ids>] | <vec>[<ids>] | <mat>[<ids> % 3, <ids>] | np.take(<vec>, <ids>)"
        " | <mat>[i, <ids>] | np.bincount(<ids> % len(u), <vec>, len(u))",
        "mat": "<mat>[:, <ids>] | <mat>[[2, 0, 0]] | <mat>[c[:3] % 3] | <mat>.take(<ids>, axis=1)",
        "ids": "c[<ids>] | np.arange(len(u)) | (<ids> // 2) | (<ids> + i)"
        " | np.argsort(c, stable=True) | <mat>.argmax(axis=0)"
        " | np.searchsorted(np.sort(u), <vec>) // 2",
        "statement": "<vector place>[<ids>] <op> <vec>\n\n<vector place>[<ids>] <op> <num>\n\n"
        "<matrix place>[c % 3, <ids>] <op> <vec>\n\nnp.add.at(<vector place>, <ids>, <vec>)\n\n"
        "c[<ids>] = <ids>\n\n<matrix place>[[0, 2]] <op> <mat>[1:]",
    },
    "reductions": {
        "num": "(<mat>.max() + 0) | <vec>.argmin() | np.argmax(<mat>) | np.ptp(<vec>) + 0"
        " | np.trace(<mat>) | np.sign(<vec>).prod() | np.nansum(<mat>) | np.median(<vec>) + 0",
        "vec": "<mat>.sum(axis=0) | (np.min(<mat>, axis=0) + 0) | np.cumsum(<vec>)"
        " | (np.maximum.accumulate(<vec>) + 0) | np.add.reduce(<mat>) | (np.sort(<vec>) + 0)",
        "mat": "<mat>.cumsum(axis=<axis>) | (<mat> - <mat>.sum(axis=<axis>, keepdims=True))"
        " | (<mat> - <mat>.max(axis=1)[:, None] + 0)",
        "statement": "out.append(<mat>.mean(axis=<axis>))\n\nout.append(np.linalg.norm(<vec>))\n\n"
        "out.append(<mat>.argmin(axis=<axis>))\n\nnp.cumsum(<vec>, out=<vector place>)",
    },
    "shifts": {
        "vec": "np.roll(<vec>, <small>) | np.pad(<vec>, 1)[2:] | np.diff(<vec>, prepend=<num>)"
        " | np.pad(<vec>, (2, 0), mode=<mode>)[:-2] | np.concatenate([<vec>[2:], <vec>[:2]])"
        " | np.gradient(<vec>) | np.append(np.diff(<vec>), <num>) | np.flip(<vec>)",
        "mat": "np.roll(<mat>, <small>, axis=<axis>) | np.roll(<mat>, (1, -2), (0, 1))"
        " | np.roll(<mat>, <small>) | np.pad(<mat>, 1, mode=<mode>)[2:, :-2]"
        " | np.diff(np.pad(<mat>, 1), axis=0)[1:, 1:-1]",
        "mode": "'edge' | 'wrap' | 'reflect' | 'constant' | 'symmetric'",
    },
    "shapes": {
        "vec": "<mat>.ravel()[1 : len(u) + 1] | <mat>.T[:, <small>] | np.repeat(<vec>, 2)[1::2]"
        " | np.tile(<vec>, 2)[1 : len(u) + 1] | <vec>[None].squeeze() | np.asarray(<vec>)"
        " | np.ascontiguousarray(<vec>) | <mat>.flatten()[::3] | np.full_like(<vec>, <num>)",
        "mat": "np.stack([<vec>, <vec>, <vec>]) | np.array([<vec>, u, <vec>]) | np.triu(<mat>)"
        " | np.vstack([<mat>[1:], <vec>]) | np.column_stack([<vec>, v, u]).T | <mat>.T.copy().T"
        " | <mat>.T.reshape(3, -1) | np.broadcast_to(<vec>, m.shape).copy()"
        " | np.hstack([<mat>[:, 1:], <mat>[:, :1]]) | np.moveaxis(<mat>[None], 0, 2)[..., 0]",
        "statement": "u, v, y = <mat>\n\n<matrix place>.T[<small>] <op> <num>\n\n"
        "<matrix place>.reshape(-1)[::2] <op> <num>\n\n<vector place>.fill(<num>)",
    },
    "products": {
        "num": "(<vec> @ c + 0) | (np.dot(c, <vec>) + 0) | (np.einsum('ij,j->', <mat>, c) + 0)",
        "vec": "(c[:3] @ <mat> + 0) | (np.einsum('ij,i->j', <mat>, c[:3]) + 0)",
        "mat": "np.outer(c[:3], <vec>) | (np.sign(<mat>[:, :3]) @ <mat> + 0)"
        " | np.subtract.outer(<vec>[:3], <vec>) | (np.eye(3).dot(<mat>) + 0)",
    },
    "dtypes": {
        "vec": "<vec>.astype(<dtype>) | np.round(<vec>) | (<vec> // 2) | (<vec> % 1.5) | <ids>"
        " | (np.clip(<vec>, -1, <num>) + 0) | (np.maximum(<vec>, <vec>) + 0) | (<vec> + 1j).real"
        " | (<vec>.astype('i2') >> 1) | (1 * <mask>) | np.floor(<vec>)",
        "mat": "<mat>.astype(<dtype>) | np.zeros(m.shape, <dtype>)",
        "dtype": "int | float | np.int8 | 'i4'",
        "statement": "np.add(<vec>, <vec>, out=<vector place>)\n\nout.append(<vec> / <vec>)\n\n"
        "np.negative(<mat>, out=<matrix place>, where=<mask>)\n\nout.append(np.sqrt(<mat>))\n\n"
        "out.append(<vec>.astype('f4') * <num>)",
    },
    "draws": {
        "num": "rng.integers(5) | (rng.random() > 0.5) | np.random.randint(-2, 3)",
        "vec": "np.floor(rng.normal(size=len(u))) | rng.permutation(<vec>)"
        " | np.round(np.random.rand(len(u)) * 4)",
        "ids": "rng.integers(len(u), size=len(u))",
        "mask": "(rng.random(len(u)) < 0.5) | (np.random.randn(len(u)) > 0)",
        "statement": "out.append(rng.uniform(-1, 2, 3))\n\nrng.shuffle(<vector place>)",
    },
}

ARGUMENTS = {
    "N": "5 | 9 | 37",
    "u": "quarters(1, N)",
    "v": "quarters(2, N) | quarters(2, N) | quarters(2, 2 * N)[::2] | u",
    "m": "quarters(3, 3, N) | quarters(3, 3, N) | quarters(3, N, 3).T",
    "w": "quarters(4, 3, N) | quarters(4, 4, N + 1)[1:, 1:]",
    "c": "(quarters(5, N) * 4).astype(int) % 9 - 4",
    "rng": "np.random.default_rng(0)",
    "n": "3 | 2",
    "x": "0.75",
}
CHANGES = (
    "n = 0 | x = 2 | v = u[::-1] | u = m[0] | w = m | m = np.asfortranarray(m) | c[1] = 99"
    " | u = u.astype(int) | c = c.astype('i4') | v[2] = np.nan | w.flags.writeable = False"
    " | u, v, m, w, c = (t[..., :-1].copy() for t in (u, v, m, w, c % 3)) | np.seterr(all='raise')"
)
