"""Runs a program, and writes down all that it did and all the state that it can reach."""

import contextlib
import enum
import functools
import gc
import inspect
import io
import sys
import traceback
import types
import warnings
import zlib
from array import ArrayType
from pathlib import Path

import numpy as np

from pijit.backend.ir.layouts import is_writeable

FILENAME = "<generated>"
WORLD = Path(__file__).with_name("world.py")
MOST_ELEMENTS = 300  # that are written out; of more, a checksum is
_WORLD_CODE = compile(WORLD.read_text("utf-8"), str(WORLD), "exec")
_ATOMS = (type(None), int, float, complex, str, range, np.generic, enum.Enum)


class Endless(BaseException):
    """The plain run went on for too long, so the program is of no use."""


class Notes(dict):
    """Text by the path to what it describes. Objects are numbered as they are first met,
    and kept, so equal notes mean equal identities, also from one call to the next."""

    def __init__(self):
        super().__init__()
        self.numbers, self.memories = {}, {}

    def elements(self, value):
        array = np.asarray(value)
        with np.errstate(all="ignore"):
            if array.dtype.kind in "fc" and not sys.modules["world"].SIGNED_ZEROS:
                array = array + 0
            if array.size <= MOST_ELEMENTS or array.dtype.hasobject:
                return repr(array.tolist())
            if array.dtype.kind in "fc":  # NaN has many forms
                array = np.where(array == array, array, np.nan)
        return f"{array.flat[:3].tolist()} and so on, {zlib.crc32(array.tobytes()):x}"

    def describe(self, path, value, visited):
        text, parts = type(value).__qualname__, ()
        if isinstance(value, float | np.inexact):
            text += f" {self.elements(value)}"
        elif isinstance(value, _ATOMS):
            text = repr(value)
        elif isinstance(value, np.ndarray):
            text += f" #{_number(self.numbers, value)} {self.array(value)}"
        elif not isinstance(value, types.BuiltinFunctionType):
            text += f" #{_number(self.numbers, value)}"
            parts = () if id(value) in visited else _parts(value)
            visited.add(id(value))
        self[path] = text
        for step, part in parts:
            self.describe(path + step, part, visited)

    def array(self, array):
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        offset = array.ctypes.data - owner.ctypes.data
        steps = [step for step, size in zip(array.strides, array.shape, strict=True) if size > 1]
        place = f"memory {_number(self.memories, owner)}" + f"+{offset} by {steps}" * (
            array.size > 0
        )
        access = "" if is_writeable(array) else "read-only "
        return f"{access}{array.dtype}{array.shape} {self.elements(array)} in {place}"


def _number(numbers, value):
    return numbers.setdefault(id(value), (len(numbers), value))[0]


def _parts(value):
    """What a value refers to, each with the step that leads there."""
    if isinstance(value, list | tuple | set | ArrayType):
        return [(f"[{index}]", item) for index, item in enumerate(value)]
    if isinstance(value, dict):
        return [(".keys()", repr(list(value))), *((f"[{k!r}]", v) for k, v in value.items())]
    names, found = [], {}
    if isinstance(value, types.FunctionType):
        names = ["__qualname__", "__defaults__", "__closure__"]
    elif isinstance(value, types.CellType):
        with contextlib.suppress(ValueError):
            found = {"cell_contents": value.cell_contents}
    elif isinstance(value, types.MethodType):
        names = ["__self__", "__name__"]
    elif isinstance(value, types.GeneratorType):
        found = {"state": inspect.getgeneratorstate(value)}
    elif isinstance(value, np.random.Generator):
        found = {"state": repr(value.bit_generator.state)}
    elif isinstance(value, functools.partial):
        names = ["func", "args", "keywords"]
    elif isinstance(value, BaseException):
        names = ["args", "__cause__", "__context__", "__suppress_context__"]
    elif isinstance(value, type):
        found = {name: item for name, item in vars(value).items() if isinstance(item, _ATOMS)}
    elif type(value).__module__ == "world":
        names = getattr(type(value), "__slots__", ())
        found = dict(getattr(value, "__dict__", {}))
        found["keys"] = repr(list(found))
    elif type(value).__name__.endswith("iterator"):
        found = {"left": value.__length_hint__()}
    found |= {name: getattr(value, name, "unset") for name in names}
    return [(f".{name}", item) for name, item in found.items()]


def _note_traceback(notes, prefix, error):
    stack = list(traceback.walk_tb(error.__traceback__))[1:]
    notes[f"{prefix}traceback"] = str([(frame.f_code.co_name, line) for frame, line in stack])
    for depth, (frame, _) in enumerate(stack):
        for name, value in frame.f_locals.items() if frame.f_code.co_filename == FILENAME else ():
            if isinstance(value, (*_ATOMS, np.ndarray)):
                notes[f"{prefix}local {name} of frame {depth}"] = notes.elements(value)


def _forget_frames(error):
    """Frames keep suspended generators alive, and with them the effects of their closing."""
    while error is not None and error.__traceback__:
        error.__traceback__, error = None, error.__context__


@contextlib.contextmanager
def bounded():
    """Raises `Endless` in plain code that runs too many lines."""
    count, most = 0, sys.modules["world"].MAX_LINES

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        # A generator that is being closed would swallow the exception, and end the tracing.
        if count > most and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            raise Endless
        return trace if frame.f_code.co_filename in (FILENAME, str(WORLD)) else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(earlier)


def observe(source, jit, around_call=contextlib.nullcontext):
    """The notes of one run, in a world of its own."""
    world = sys.modules["world"] = types.ModuleType("world")  # dataclasses look it up there
    notes, numbers = Notes(), iter(range(1, 100))

    def call(function, *arguments):
        prefix = f"call {next(numbers)}: "
        try:
            with around_call():
                result = function(*arguments)
        except Exception as error:
            _note_traceback(notes, prefix, error)
            _forget_frames(result := error)
        notes[f"{prefix}output"] = output.getvalue()
        notes[f"{prefix}warnings"] = str([(w.filename, w.lineno, str(w.message)) for w in log])
        notes[f"{prefix}errstate"] = str(np.geterr())
        notes[f"{prefix}random"] = str(np.random.get_state()[2:])
        log.clear()
        names = {k: v for k, v in vars(world).items() if k[0].isupper()}
        visited = set()
        for name, value in {"result": result, "arguments": arguments, **names}.items():
            notes.describe(prefix + name, value, visited)

    with (
        warnings.catch_warnings(record=True, action="always") as log,
        contextlib.redirect_stdout(io.StringIO()) as output,
        np.errstate(),
        contextlib.ExitStack() as stack,
    ):
        gc.disable()  # a collection would close generators at a time of its own choosing
        stack.callback(gc.enable)
        np.random.seed(0)
        exec(_WORLD_CODE, vars(world))
        world.jit = jit
        exec(compile(source, FILENAME, "exec"), vars(world))
        world.scenario(call)
    return notes


def differences(want, got):
    """Those of the first call that has any. A local that no later code reads may be unbound."""
    paths = [p for p in want | got if " local " not in p or (p in want and p in got)]
    found = [path for path in paths if want.get(path) != got.get(path)]
    first = min((path.split(":")[0] for path in found), default="")
    return [f"{p}: {want.get(p)} became {got.get(p)}" for p in found if p.startswith(first)]
