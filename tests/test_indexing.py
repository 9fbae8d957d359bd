"""Index arrays, masks, scans and the functions that search and count."""

from tests.array_programs import operands, program, programs
from tests.support import LAYOUTS, check, check_calls, check_compiled

NATIVE = """
    r = i[:, 0] % 4; a[r], a[r - 4] + 1, a[:, r], a[r, r], a[r[:, None], r], a[r, 1], a[1, r],
        a[r, 1:], a[::2, r], a[..., r], a[None, r], a[r, None]
    v[i % 5], v[(i % 5).astype(np.uint8)] * 2, v[(i % 5).astype(np.uint64)], a[i % 4], a[:, i % 5],
        a[i % 4, i.T.T % 5], a[i[:0, 0]], a[:, :0][i[0] % 4]
    t = a[:, None] * b; r = i[0] % 4; t[r, :, r], t[:, r, r], t[0, :, r], t[:, 0, r], t[r, ..., 0],
        t[:, r, ..., r], t[:, r], t[r, None, r], t.T[:, r], t[:, r[:, None], r]
    a[[0, 2]], a[[0, k], [1, -1]], a[:, [1]], v[[[0, 1], [2, k]]], a[(0, 1), :], a[[1], [1]],
        v[:3][[True, False, True]]
    m = a > 0; a[m], i[m] + 1, m[m], a[a > 100], b[:, v > 0], b[a[:, 0] > 0], a[0, v > 0],
        a[:1, :1][m[:1, :1]]
    t = a[:, None] * b; t[a > 0, 0][:, None] if len(a) == len(v) else t[:, a > 0], t[..., v > 0],
        t[1, a > 0], t[a[:, 0] > 0, :, 1], a[(v > 0)[:4].nonzero()[0], 1]
    t = a.copy(); r = i[:, 0] % 4; t[r, r] = a[:, 1]; t[r[:2]] = b[:2]; t[:, r] = f[:, :1];
        t[r, 1:3] = s; t[[1, 1, -1], 0] = v[:3]; t
    t = v.copy(); t[i[0] % 5] += a[0]; t[i[1] % 5] -= 1; u = a.copy(); u[i[0] % 4, i[1] % 5] *= 2;
        t, u
    t = v.copy(); t[i[0] % 5] = t; u = abs(i[0]) % 5; u[u] = u[::-1]; w = b.copy();
        w[:] = w[i[:, 0] % 4]; t, u, w
    t = a.copy(); t[t > 0] = 0; t[b > 0] = s; t[:, v > 0] = k; t[b[:, 0] > 0] = v;
        t[1:][a[1:] > 5] = -1; u = i.copy(); u[u < 0] = s; u[:3, v > 0] = b[:3, :1]; t, u
    t = a.copy(); m = b > 0; t[m] = b[m] * 2 + a[m]; t[~m] += 1; t[t > 3] *= t[t > 3];
        t[:, v > 0] = b[:, v > 0][::-1]; t[m] = a[m][::-1]; t
    t = a.copy(); m = b > 0; t[m] = np.sqrt(b[m]); t[b != 0] /= b[b != 0]; u = i.copy();
        u[i != 0] = 100 // i[i != 0]; t, u
    m = a > -5; a[m].sum(), a[m].mean(), b[m].max(), i[m].min(), (a[m] * b[m]).sum(), len(a[m]),
        (a[m] > 8).any(), (b[m] > -9).all(), i[m].sum(), a[m].argmax(), a[m].cumsum(), i[m].prod()
    t = a.copy(); m = t > 0; u = t[m]; t += 1; m[0] = True; w = u * 2; u += 1; u.sum(), w,
        t[m].sum(), u
    np.nonzero(a), (v > 0).nonzero(), np.where(a > b), np.flatnonzero(i), np.argwhere(a > 0),
        np.argwhere(v), a[np.nonzero(b > 0)] * 2
    r = i[0] % 4; np.take(a, r), a.take(r, 1), np.take(a, i % 4, axis=0), v.take([0, -1]),
        v.take(i, mode="clip"), a.take(i[0], 0, mode="wrap"), np.take_along_axis(a, i.copy() % 5, 1)
    t = np.zeros(len(v)); np.add.at(t, i[0] % 3, v); np.add.at(t, [0, 0], s);
        np.maximum.at(t, i[1] % 5, 4.0); u = i.copy(); np.subtract.at(u, (i[0] % 4, i[1] % 5), 1);
        w = a.copy(); np.add.at(w, i[:, 0] % 4, b); np.multiply.at(w, w > 0, 2.0); t, u, w
    n = abs(i[0]); np.bincount(n), np.bincount(n, v), np.bincount(n, minlength=k * 9),
        np.bincount(v > 0), np.bincount(i[1].astype(np.uint8), minlength=256),
        np.bincount(n.astype(int), weights=i[1])
    t = abs(v[:5]).cumsum(); np.searchsorted(t, a), t.searchsorted(i, side="right"),
        t.searchsorted(s), np.searchsorted([1, 2, 2, 5], v), t.searchsorted(v * np.nan),
        np.digitize(a, t), np.digitize(v, t, True)
    t = abs(v[:5]).cumsum(); np.interp(a * 2.1, t, a[0, :5]), np.interp(s, t, i[0, :5]),
        np.interp(v, [0, 3], [1, np.inf], -1, s), np.interp(i, t, t * t),
        np.interp(v * np.nan, t, t)
    a.cumsum(0), np.cumsum(a, 1) + b, np.cumsum(i), i.cumsum(1, dtype=np.int16), (a > 0).cumsum(0),
        (a[:4, :5] * 0.3).cumprod(1), np.cumsum(v * -0.0), a[:1].cumsum(0),
        (f * 0.1).cumsum(-1).max(1)
    t = a[:, None] * b * 0.1; t.cumsum(1), t.cumsum(0).sum(0), np.maximum.accumulate(a),
        np.minimum.accumulate(i, 1), np.add.accumulate(v),
        a.cumsum(1) / abs(a).sum(1, keepdims=True)
    t = 1 + a * 0.01; t.prod(), t.prod(0), np.prod(t, 1, keepdims=True), i.prod(), i.prod(0),
        (a > 0).prod(1)
    a.argmax(), a.argmin(0), np.argmax(i, 1), (a > 0).argmax(1, keepdims=True), v[v.argmin()],
        np.where(a > 7, np.nan, a).argmin(1), np.argmax(a[:, None] * b, 1)
    np.count_nonzero(a), np.count_nonzero(a > 0, axis=0), np.count_nonzero(i, 1, keepdims=True)
    t = np.where(a > 7, np.nan, a); np.nansum(t), np.nansum(t, 0), np.nanmean(t, 1), np.nanmean(t),
        np.nanmax(t), np.nanmin(t, 0), np.nanargmax(t, 1), np.nancumsum(t, 1), np.nanprod(t[:4], 0),
        np.nanmax(i), np.nanmean(i), np.nansum(i)
    np.add.reduce(a), np.maximum.reduce(a, 1), np.logical_and.reduce(a, None),
        np.bitwise_xor.reduce(i), np.fmax.reduce(f, (0, 1)), np.bitwise_and.reduce(i, 1),
        np.add.reduce(i, 1, np.int16, None, True)
    np.add.outer(v, a[:, 0]), np.multiply.outer(a, v), np.less.outer(v, i)
    t = np.empty(len(v)); u = np.empty(a.shape); a.sum(0, out=t); np.cumsum(a, 0, out=u); t, u,
        np.max(b, 0, out=u[0])
    t = a.copy(); np.divide(a, b, out=t, where=b != 0); np.sqrt(t, t, where=t > 0); u = i.copy();
        np.floor_divide(9, u, out=u, where=u != 0); np.add(t, 1, out=t, where=v > 0);
        np.negative(t, out=t, where=k > 2); np.power(t, 2, out=t, where=a > 0); t, u
    np.add(i, i, dtype=float), np.multiply(a, s, dtype=np.float32), np.sqrt(abs(i), dtype="f8"),
        np.add(i, 1, dtype=np.int64), np.less(a, b, dtype=bool), np.add(a, b, dtype=None)
    t = a[:2, None, :3, None] * b[:2, None, :4]; t.sum((0, 3)), t.max((1, 3)), a[:1].sum(0),
        a[:1, :1].max(), (a[:, :1] * -0.0).sum(1, keepdims=True)
    z = a + 1j * b; z.sum(), z.sum(0), z[z.real > 0], z[i[:, 0] % 4], z < z[::-1], z >= 1, z**3,
        np.nansum(z, 1), np.count_nonzero(z)
"""


@programs(NATIVE)
def test_native_program(text):
    check_compiled(program(text), *operands(), host_ops=text.count(".real"))
    check(program(text), *operands(), backend="numpy")


@programs(NATIVE)
def test_native_program_in_another_layout(text):
    check(program(text), *operands(layout=LAYOUTS[1 + len(text) % 4]))


@programs(NATIVE)
def test_native_program_as_sizes_vary(text):
    calls = [operands(*shape) for shape in [(4, 5), (33, 41), (9, 9), (30, 700)]]
    check_calls(program(text), calls, dynamic=True)
