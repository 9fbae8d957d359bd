"""Writes programs whose arguments come from chains of NumPy's calls.

Those leave strides, flags, bases, dtypes and subclasses that no one would think of writing down.
"""

import contextlib
import warnings

import numpy as np

from tests.generator.writer import define

# They write files, leave memory unset, or take an array's values for sizes.
_UNFIT = ("save", "empty_like", "pad", "tile", "resize", "histogramdd", "ix_", "meshgrid", "repeat")
FUNCTIONS = sorted(
    f"{module.__name__.replace('numpy', 'np', 1)}.{name}"
    for module in (np, np.linalg, np.fft)
    for name, value in vars(module).items()
    if type(value) is type(np.sum) and not name.startswith(_UNFIT)
)
OPERANDS = "y | y | y, 1 | y, -1 | y, y | y, 0, 1 | y, axis=0 | y, (2, -1) | [y, y] | y, [1, 0]"
SEEDS = (
    "np.arange(48.0).reshape(6, 8, 1) | np.arange(36.0).reshape(6, 6) / 4 | np.arange(40) - 9"
    " | np.arange(120, dtype='f4').reshape(2, 3, 4, 5) | np.arange(600.0).reshape(20, 1, 30)"
)
VIEWS = (
    "y.T | y[::-1] | y[1:, 1:] | y[..., ::2] | y[:1] | y[:0] | y[None] | y[..., 0] | y[:, None]"
    " | y.squeeze() | y[..., :1].squeeze() | y.diagonal() | y.swapaxes(0, -1) | y.mT | y.real"
    " | (y + 2j).imag | y.view('i4') | y.view('u1') | y.astype('>f8') | y.astype('f2') | y > 5"
    " | np.asfortranarray(y) | np.broadcast_to(y, (3, *y.shape)) | np.meshgrid(y, y, copy=False)[1]"
    " | np.broadcast_arrays(y[..., :1], y)[0] | np.lib.stride_tricks.sliding_window_view(y, 2, -1)"
    " | np.lib.stride_tricks.as_strided(y, y.shape, (0, *y.strides[1:])) | np.array(y, ndmin=4)"
    " | np.frombuffer(y.tobytes(), y.dtype) | np.frombuffer(bytearray(b' ' + y.tobytes()), y.dtype,"
    " offset=1) | np.rec.fromarrays([y > 0, y]).view(np.ndarray)['f1'] | np.asarray(memoryview(y))"
    " | np.from_dlpack(y) | np.asmatrix(y) | y.view(np.recarray) | np.einsum('ii->i', y)"
    " | np.nditer(y, order='F').itviews[0] | y.reshape(-1, 1, order='F') | np.array(y.flat[1])"
)
# None depends on an order of addition, or on the sign of a zero.
VALUES = (
    "a * 2 + 1 | a - a[::-1] | a.T + 1 | a > 3 | np.where(a > 3, a, 1) | a.copy() | a.ravel()"
    " | a.reshape(-1) | a.reshape(len(a), -1) | a[0] | a[-1] * 2 | a[..., 1:] + 1 | a.squeeze() + 1"
    " | (a > 3).sum(axis=0) | abs(a).max(axis=-1) | a.argmax() | np.cumsum(a > 3) | a[a > 3]"
    " | a.astype('c16') | np.ascontiguousarray(a) | np.zeros_like(a) | np.roll(a, 1, 0) | a[[0, 0]]"
    " | np.concatenate([a, a]) | a + b | a.flatten('F') | (a.shape, a.size, a.flags.c_contiguous)"
    " | [row * 2 for row in a[:3]] | np.outer(b > 3, [1, 2]) | np.diff(a) | np.asarray(a) is a"
)
WRITES = (
    "a += 1 | a[...] = 2 | a[0] = a[-1] | a[a > 3] = 0 | a[1:] = a[:-1] | np.negative(a, out=a)"
    " | a.T[0] *= 2 | a[...] = b | for i in range(len(a)): a[i] += 1 | a.reshape(-1)[::2] = 1"
)
MOST_ELEMENTS = 1000  # so that a further step, such as an outer product, is still quick


class Writer:
    def __init__(self, random):
        self.random = random

    def choose(self, options):
        return self.random.choice(options.split(" | "))

    def step(self):
        if self.random.random() < 0.55:
            return self.choose(VIEWS)
        call = f"{self.random.choice(FUNCTIONS)}({self.choose(OPERANDS)})"
        return call + self.choose(" |  |  | [0] | [-1]")

    def chain(self):
        """Lines that leave an array in `y`. A step is tried until it gives one."""
        lines, length = [f"y = {self.choose(SEEDS)}"], self.random.choice([2, 3, 3, 4, 5])
        while len(lines) < length:
            names, longer = {"np": np}, [*lines, f"y = {self.step()}"]
            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                exec("\n".join(longer), names)
                if isinstance(y := names["y"], np.ndarray) and y.size <= MOST_ELEMENTS:
                    lines = longer
        return lines

    def program(self):
        body = [f"r.append({self.choose(VALUES)})" for _ in range(self.random.choice([1, 2, 3]))]
        if self.random.random() < 0.4:
            body.insert(self.random.randrange(len(body) + 1), self.choose(WRITES))
        main = define("main(a, b)", "\n".join(["r = [b * 2]", *body, "return r"]))
        calls = []
        for _ in range(3):
            calls += [*self.chain(), f"call(main, y, {self.choose('y | y.copy() | y.T.T')})"]
        decorator = self.choose("@jit | @jit(dynamic=True)")
        return "\n".join([decorator, main, define("scenario(call)", "\n".join(calls))]) + "\n"
