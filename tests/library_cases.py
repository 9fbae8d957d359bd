"""Calls of NumPy's functions that compile to graph operations, one line for each form.

An array is given by its sizes: a letter for each that is drawn, and a digit for each that is not.
Any other argument is a strategy. `K` and `J` are `k` and `j` as numbers known only at run time.
"""

import dataclasses

from hypothesis import strategies as st


@dataclasses.dataclass
class Case:
    source: str
    arguments: dict
    kinds: str  # of the dtypes for which it is native
    bits: bool
    strided: bool  # it is native for an argument whose strides are not known

    def __repr__(self):
        return self.source


CASES = []


def case(*sources, kinds="biufc", bits=True, strided=True, **arguments):
    CASES.extend(Case(source, arguments, kinds, bits, strided) for source in sources)


def axis(rank):
    return st.integers(-rank, rank - 1)


shift = st.integers(-2, 2)
count = st.integers(2, 4)
real = st.floats(-100, 100).map(lambda x: x if abs(x) > 1e-3 else 0.0)
positive = st.floats(0.1, 3)
modes = st.sampled_from(["constant", "edge", "reflect", "symmetric", "wrap"])
orders = st.sampled_from("CF")

# Views

case("a.transpose(2, 0, 1)", "np.transpose(a, (1, 0, -1))", "np.matrix_transpose(a)", a="nmp")
case("np.linalg.matrix_transpose(a)", "a.mT", "np.flip(a)", "np.flip(a, (0, 2))", a="nmp")
case(
    "np.swapaxes(a, i, j)",
    "a.swapaxes(i, j)",
    "np.moveaxis(a, i, j)",
    a="nmp",
    i=axis(3),
    j=axis(3),
)
case("np.moveaxis(a, (0, 1), (-1, 0))", "np.atleast_3d(a)", a="nmp")
case("np.expand_dims(a, i)", "np.expand_dims(a, (i, 3))", a="nm", i=st.integers(0, 2))
case("np.squeeze(a)", "a.squeeze(1)", "a.squeeze((1, 3))", a="n1m1")
case("np.atleast_1d(a)", "np.atleast_2d(a, a)", "np.atleast_3d(a)", "np.atleast_1d(a[0])", a="n")
case("np.flip(a, i)", "np.fliplr(a)", "np.flipud(a)", "np.atleast_3d(a)", a="nm", i=axis(2))
case("np.rot90(a, k)", "np.rot90(a, k, (2, 0))", a="nmp", k=st.integers(-5, 5))
case("np.array_split(a, k, i)", "np.split(a, [1, k, -1], i)", a="nm", k=count, i=axis(2))
case("np.split(a, 2)", "np.vsplit(a, 3)", "np.hsplit(a, [1])", "np.dsplit(a, 2)", a="6n4")
case("np.hsplit(a, [K])", a="n", k=shift)
case("np.unstack(a, axis=1)", a="n3")
case("np.broadcast_to(a, (k, len(a), 3))", "np.broadcast_to(a, (len(a), K))[1:]", a="n1", k=count)
case("sliding_window_view(a, 2)", "sliding_window_view(a, K - 2 + (K < 3))", a="n", k=count)
case("sliding_window_view(a, (2, 2))", "sliding_window_view(a, 2, axis=i)", a="nm", i=axis(2))
case("sliding_window_view(a, (2, 2))[::2, ::2].max(axis=(2, 3))", a="nm", kinds="iu")

# Reshapes

case("a.reshape(-1)", "a.reshape(-1, a.shape[2])", "a.ravel()", a="nmp", strided=False)
case("np.reshape(a, (len(a), -1), order=o)", "np.ravel(a, o)", a="nmp", o=orders, strided=False)
case("a.flatten()", "a.flatten(o)", a="nmp", o=orders)
case("a.reshape(len(a), 2, -1)", "a.reshape(-1, 1, 6)", a="n6")
case("a.transpose(1, 0, 2).reshape(a.shape[1], -1)", "a.T.ravel()", a="nmp", strided=False)
case("(~a)[:, 1:].reshape(-1)", "(~a)[1:, ::2].ravel()", "(~a)[::-1].ravel()", a="n4", kinds="biu")
case("a.copy()[..., ::2].reshape(-1)", "a.copy()[:, :2].reshape(-1, 2, 2)", a="n34")
case("sliding_window_view(a, (2, 2)).reshape(-1, 4)", a="54", strided=False)

# New arrays

case("np.zeros((k, K), a.dtype, o)", "np.ones(K, a.dtype)", a="n", k=count, o=orders)
case("np.empty((k, 2))[:0]", "np.empty_like(a)[:0]", "np.full((k, len(a)), a)", a="n", k=count)
case("np.zeros_like(a)", "np.ones_like(a, order=o)", "np.full_like(a, 1)", a="nmp", o=orders)
case("np.zeros_like(a.copy(), shape=(2, 3))", "np.ascontiguousarray(a)", a="nm", strided=False)
case(
    "np.asfortranarray(a)", "np.asarray(a, order=o)", "a.copy('A')", a="nm", o=orders, strided=False
)
case("np.copy(a)", "a.copy()", "np.array(a, order=o)", "np.asanyarray(a)", a="nmp", o=orders)
case("a.astype(float)", "a.astype(a.dtype, copy=False)", "np.float64(a)", a="nm", kinds="biuf")
case("np.array([a, b])", "np.array([[a, b], [b, a]], order=o)", a="nm", b="nm", o=orders)
case("np.array([[a[0], x], [k, True]])", "np.asarray((a[1], a[0]))", a="n", x=real, k=count)
case(
    *("np.array(a, ndmin=3)", "np.array(a, copy=None, ndmin=i + 2)", "np.array(a, copy=False)"),
    *("np.array(a, order=None, subok=True)", "np.asanyarray(a, order=None)"),
    *("np.broadcast_arrays(a, a == a)", "np.iterable(a)", "a.flags.writeable"),
    "np.lib.array_utils.normalize_axis_index(-1, a.ndim)",
    "np.broadcast_shapes(a.shape, (2, 1, 1, 1))",
    a="nm",
    i=axis(2),
)
case("np.any(a[0] > 0)", "(a[0] > 0).all()", "np.max(a[0] > 0)", a="n")
case("np.copyto(a, a[::-1], where=a[0] > 0)", a="nm", kinds="iufc")
case("np.putmask(a, a > 0, a[0])", "np.place(a, a > 0, a[:1])", a="n", kinds="iufc")
case("np.average(a, i, returned=True)", a="nm", i=axis(2), kinds="biuf")
case("a.fill(1)", "np.copyto(a, a[::-1])", "np.fill_diagonal(a, 1)", a="nm")

# Joining and repeating

case("np.concatenate([a, b, a])", "np.vstack((a, b))", "np.append(a, b, 0)", a="nm", b="pm")
case("np.concatenate((a, b), axis=-1)", "np.hstack([a, b])", "np.c_[a, b]", a="nm", b="np")
case("np.concatenate([a, b], None)", "np.append(a, b)", "np.append(a, 2)", a="nm", b="p")
case("np.concatenate([a, b], 1, dtype=complex)", a="nmp", b="nqp")
case("np.stack([a, b, a], i)", "np.dstack([a, b])", a="nm", b="nm", i=axis(3))
case("np.vstack([a, b])", "np.column_stack([a.T, b])", "np.c_[b, b]", a="nm", b="m")
case("np.hstack([a, 1, b])", "np.r_[a, 1, b]", "np.r_[0.5, a]", a="n", b="m")
case("np.concatenate([[0], a, [a[0]]])", "np.stack([a[0], a[1]])", a="n")
case(
    "np.tile(a, k)", "np.tile(a, (k, 1, 2))", "np.tile(a, (2, K))", "np.tile(a, 1)", a="nm", k=count
)
case("np.repeat(a, k)", "a.repeat(K, i)", a="nm", k=count, i=axis(2))
case("np.block([[a.copy(), a.copy()], [b.copy(), 0, 1]])", a="n3", b="4")
case(
    "np.insert(a, K, 1, i)",
    "np.insert(a, k, x)",
    a="nm",
    k=shift,
    i=axis(2),
    x=positive,
    strided=False,
)
case(
    "np.delete(a, K, i)", "np.delete(a, k)", a="nm", k=st.integers(-2, 1), i=axis(2), strided=False
)

# Borders

case("np.roll(a, k, i)", "np.roll(a, K, i)", "np.roll(a, k)", a="nm", k=shift, i=axis(2))
case("np.roll(a, 100 * k, 1)", "np.roll(a, (k, J), (2, 0))", a="nmp", k=shift, j=shift)
case("np.roll(np.roll(a, K, 0), j, 1)", "np.roll(np.roll(a, k, 0), j, 0)", a="nm", k=shift, j=shift)
case("(np.roll(a, k, 0), np.roll(a, j, 1), np.roll(a, (-1, 1), (0, 1)))", a="nm", k=shift, j=shift)
case("np.fft.fftshift(a)", "np.fft.ifftshift(a, i)", a="nm", i=axis(2))
case("np.pad(a, 1, mode)", "np.pad(a, ((0, 1), (1, 0)), mode)", a="nm", mode=modes, strided=False)
case("np.pad(a, (K, 1), mode)", a="n", k=st.integers(0, 1), mode=modes)
case("np.pad(a, (3, 2), mode)", a="46", mode=modes, strided=False)
case("np.pad(a, k, constant_values=((1, 2), (3, 4)))", a="nm", k=count, strided=False)
case("np.pad(a, (2, 1), constant_values=np.inf)", a="n", kinds="fc")

# Diagonals

case(
    "np.diagonal(a, k)", "a.diagonal(K, 2, 0)", "np.linalg.diagonal(a, offset=k)", a="nmp", k=shift
)
case("np.diag(a, k)", "np.diag(a, K)", a="n", k=shift)
case("np.diag(a, k)", "np.triu(a, k)", "np.tril(a, K)", a="nm", k=shift)
case("np.triu(a)", a="nmp")
case("np.trace(a)", "a.trace(0, 1, 2)", "np.linalg.trace(a)", a="nmp")
case("np.eye(k)", "np.eye(k, K, j, a.dtype)", "np.identity(K, a.dtype)", a="1", k=count, j=shift)
case("np.tri(k)", "np.tri(k, 3, J, a.dtype)", a="1", k=count, j=shift)

# Ranges and grids

case(
    "np.arange(k)",
    "np.arange(K, j, -2)",
    "np.arange(j, K, dtype=a.dtype)",
    a="1",
    k=count,
    j=st.integers(0, 9),
    kinds="iuf",
)
case(
    "np.arange(x, y, h)",
    "np.arange(x, y, -h, np.float32)",
    "np.arange(h)",
    x=real,
    y=real,
    h=positive,
)
case("np.linspace(x, y, K)", "np.linspace(x, y, endpoint=False)", x=real, y=real, k=count)
case("np.linspace(0, k, 7, retstep=True)", "np.linspace(x, k, 9, dtype=int)", x=real, k=count)
case("np.linspace(np.float32(x), y, 11)", "np.linspace(x, y, dtype=np.float32)", x=real, y=real)
case("np.meshgrid(a, b)", "np.meshgrid(a, b, a, indexing='ij')", "np.meshgrid(a)", a="n", b="m")
case("np.meshgrid(a, b, sparse=True)", a="n", b="mp")
case("np.indices((k, J))", "np.indices((k, j), np.float32, sparse=True)", k=count, j=count)
case("np.mgrid[:k, 1:J]", "np.ogrid[-k:K:2, :j]", k=count, j=count)
case("np.mgrid[x:y:5j, 0:4:h]", "np.ogrid[-1:1:4j, :3]", x=real, y=real, h=positive)

# Differences

case("np.diff(a)", "np.diff(a, k, i)", a="nm", k=st.integers(1, 3), i=axis(2))
case("np.diff(a, prepend=0)", "np.diff(a, append=a[:1])", a="n")
case(
    "np.gradient(a)",
    "np.gradient(a, h, 2)",
    "np.gradient(a, h, axis=i)",
    a="nm",
    h=positive,
    i=axis(2),
    kinds="iuf",
)
case("np.gradient(a, h, edge_order=2)", a="5", h=positive, kinds="iuf")
case("np.trapezoid(a, dx=0.5, axis=0)", "np.trapezoid(a, b)", a="4m", b="m", kinds="if")
reach = st.sampled_from(["full", "same", "valid"])
case(
    "np.convolve(a, b, mode)", "np.correlate(a, b[1:], mode)", a="9", b="4", mode=reach, kinds="iuf"
)
case("np.convolve(a, [0.5, 1])", "np.correlate(a, [1, -2])", a="n", kinds="iuf")

# Products

case("a @ b", "np.dot(a, b)", "a.dot(b)", "np.matmul(b.T, a.T)", a="34", b="42")
case("a @ b", "b @ a.T", "np.inner(a, b)", "np.dot(a[0], b)", a="35", b="5")
case("a @ b", a="31", b="12")
case("a @ b", "np.linalg.matmul(a[0], b)", "a @ b[0, :, 0]", a="n123", b="m32")
case(
    "np.dot(a, b)",
    "np.tensordot(a, b, (-1, 1))",
    "np.tensordot(a, b, ([0, 2], [0, 1]))",
    a="223",
    b="232",
)
case("np.tensordot(a, a)", "np.tensordot(a, a, 0)", "np.vdot(a, a)", "np.vdot(a, a.T)", a="23")
case("np.vecdot(a, b)", "np.linalg.vecdot(b, a)", a="nmp", b="mp")
case("np.linalg.matrix_power(a, k)", a="33", k=count, bits=False)
case(
    "np.dot(a, b, out=(a @ b).copy())",
    "np.matmul(a, a, out=a)",
    "a.dot(a, out=None)",
    a="33",
    b="3",
)
case(
    "np.clip(a, 0, 1, out=a)",
    "a[::-1].clip(1, out=a)",
    "np.outer(a[0], a[1], out=a)",
    a="nn",
    kinds="iuf",
)
case("np.outer(a, b)", a="n", b="mp")
case("np.kron(a.copy(), b.copy())", a="nm", b="pq")
case(
    "np.cross(a, b)",
    "np.cross(a[0], b)",
    "np.cross(a.T, a.T[::-1], axis=0)",
    a="n3",
    b="3",
    kinds="iufc",
)
case(
    "np.einsum('ij,ij->i', a, b)",
    "np.einsum('ij,ij', a, b)",
    "np.einsum('ij,ij->ji', a, b)",
    a="nm",
    b="nm",
)
case(
    "np.einsum('ii', a)",
    "np.einsum('ii->i', a[:, : len(a)])",
    "np.einsum('ji', a)",
    "np.einsum('ij->j', a)",
    a="nn",
)
case("np.einsum('...ij,...j->...i', a, b)", "np.einsum('bij,bj,bk->kb', a, b, b)", a="pnm", b="pm")
case("np.einsum('bij,jk->bki', a, b)", "np.einsum('bij, jk', a, b)", a="n23", b="32")
case("np.einsum('i,j', a, b)", "np.einsum('i,->i', a, b[0])", a="n", b="m")

# Norms and statistics

norms = st.sampled_from([1, float("inf"), -float("inf")])
case("np.linalg.norm(a)", "np.linalg.norm(a, axis=i, keepdims=True)", a="nmp", i=axis(3))
case("np.linalg.norm(a, 'fro', (2, 0))", "np.linalg.norm(a, 0, 1)", a="nmp")
case("np.linalg.norm(a, 1, i)", "np.linalg.norm(a, np.inf, i)", a="nm", i=axis(2), bits=False)
case("np.linalg.norm(a, -1)", "np.linalg.norm(a, 1, keepdims=True)", a="nm", bits=False)
case("np.ptp(a)", "np.ptp(a, i, keepdims=True)", a="nm", i=axis(2), kinds="iuf")
case(
    "np.average(a, i)", "np.average(a, i, (b == b) * 0.5)", a="nm", b="nm", i=axis(2), kinds="biuf"
)
case(
    "np.average(a, 0, b == b, keepdims=True)",
    "np.average(b, weights=b == b)",
    a="nm",
    b="n",
    kinds="biuf",
)

case("np.median(a, axis=0)", "np.median(a[1:], -2)", "np.median(a[:, 0])", a="9n", kinds="iuf")
case("np.median(a, (1, 3))", "np.median(a[0], axis=(2, 0))", a="n2m3", kinds="iuf")

# Elementwise

case(
    "np.real(a)",
    "a.real",
    "a.conj()",
    "a.conjugate()",
    "a[0, 0].item()",
    "a[:1, :1].item()",
    a="nm",
)
case("np.imag(a)", "a.imag", "np.real(a[0, 0])", "np.angle(a)", a="nm", kinds="c", bits=False)
case(
    "np.round(a / 7, k)",
    "np.around(a[0, 0] / 7, k)",
    "(a / 7).round()",
    a="nm",
    k=shift,
    kinds="f",
    strided=False,
)
case("np.isposinf(a)", "np.isneginf(a)", "np.nan_to_num(a[0, 0])", a="nm", kinds="f")
case("np.nan_to_num(a)", "np.nan_to_num(a, nan=x, neginf=0)", a="nmp", x=real, kinds="biuf")
case(
    "np.isclose(a, b)",
    "np.isclose(a, 1, atol=h)",
    "np.isclose(h, b, h, equal_nan=True)",
    a="nm",
    b="m",
    h=positive,
    kinds="iuf",
)
case(
    "np.allclose(a, a + 1e-7)",
    "np.allclose(a, 0, atol=h)",
    "np.isclose(h, 1)",
    a="nm",
    h=positive,
    kinds="iuf",
)
case(
    "np.array_equal(a, a.copy())",
    "np.array_equal(a, a[::-1], True)",
    "np.array_equal(a, a[0])",
    a="nm",
)
case("np.select([a == 0, b == 1], [b, a], 2)", "np.select([a == 0], [1.5])", a="nm", b="m")
case("np.polyval([2, 0, x], a)", "np.polyval(b, a[0, 0])", a="nm", b="3", x=real, kinds="f")
case("np.sinc(a / 3)", a="nm", kinds="iuf", bits=False)

# Constants

case("np.shape(a)", "np.ndim(a) + np.ndim(2) + np.size(a) + np.size(a, 1) + a.nbytes", a="nm")
case("(np.isscalar(a), np.isscalar(a[0]), np.iscomplexobj(a), np.isrealobj(a))", a="n")
case(
    "np.zeros(2, np.result_type(a, b, 1.0))",
    "np.ones(2, np.promote_types(a.dtype, 'f4'))",
    a="n",
    b="n",
)
case("(np.can_cast(a.dtype, float), np.issubdtype(a.dtype, np.floating))", a="n")
case("(np.dtype(float).itemsize, np.isdtype(a.dtype, 'integral'), a.dtype.kind)", a="n")
case("np.finfo(a.dtype).eps", "np.finfo(float).max", a="n", kinds="fc")
case("np.iinfo(a.dtype).min", a="n", kinds="iu")

# Steps that take an array `a` of almost any shape, for chains of them.
STEPS = [
    *("a.T", "a[::-1]", "a[1:]", "a[..., :-1]", "a[..., ::2]", "a[::2]", "a[None]", "a[-1, ...]"),
    *("a[..., None]", "np.moveaxis(a, 0, -1)", "np.flip(a)", "np.squeeze(a)", "a.real"),
    *("a.ravel()", "a.ravel('F')", "a.reshape(-1)", "a.reshape(len(a), -1)", "a.reshape(-1, 2)"),
    *("a.reshape(2, -1, order='F')", "a.reshape(*a.shape[:-1], 2, -1)", "a.flatten()"),
    *("np.ascontiguousarray(a)", "np.asfortranarray(a)", "a.copy('K')", "a.copy('A')", "a + 1"),
    *("np.broadcast_to(a, (2, *a.shape))", "np.broadcast_to(a[..., None], (*a.shape, 2))"),
    *("sliding_window_view(a, 2, 0)", "sliding_window_view(a, 2, -1)", "np.diagonal(a)"),
    *("np.roll(a, 1, 0)", "np.roll(a, -1)", "np.roll(a, 1, -1) + np.roll(a, -1, -1)"),
    *("np.pad(a, 1, 'edge')", "np.concatenate([a, a[::-1]])", "np.stack([a, a], -1)"),
    *("np.tile(a, 2)", "np.repeat(a, 2, 0)", "np.diff(a)", "np.triu(a)", "np.array([a, a])"),
    *("a.max(axis=0)", "a.sum(axis=(0, -1))", "np.einsum('...i,...i', a, a)", "np.median(a, -1)"),
]
