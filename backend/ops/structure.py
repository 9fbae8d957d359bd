"""Views, memory and control flow. Every target handles each of these by name."""

from .table import Kind, define

# base, *starts {axes}: for each axis of the base, the view's axis (None to drop it) and its step
define("view", Kind.VIEW, needs="axes")
define("reshape", Kind.VIEW, 1)  # of a dense array in C order
# base, *steps {axes, read_only}: a view that starts where its base does. Each of its axes moves
# by its step along all of its `axes` of the base: several for a diagonal, none for a broadcast.
define("restride", Kind.VIEW, needs="axes", takes="read_only")
define("part", Kind.VIEW, 1, needs="which")  # the "real" or the "imag" parts of a complex array

# With {allocates}, this or a kernel fails if there is no memory. Without, that ends the program.
define("empty", Kind.OTHER, 0, takes="zeroed stack allocates")
# array, *shifts, each at most its size either way: np.roll. The first pass expands it.
define("roll", Kind.OTHER)
define("load", Kind.OTHER)  # array, *indices, which are in range
define("store", Kind.OTHER)  # array, value, *indices
# destination, source, [mask] {output}: as if the source were copied first. Outside a mask, the
# source equals the destination, which is not touched there: another thread may be writing it.
define("assign", Kind.OTHER, takes="output aligned")
define("disjoint", Kind.OTHER, 2)  # whether two arrays' ranges of addresses are apart
define("release", Kind.OTHER, 1, is_bookkeeping=True)  # the array is not used again
define("wait", Kind.OTHER, 0, is_bookkeeping=True)  # runs the kernels that are queued

# *operands {call, effect, aliases, native}: `call` is Python source over `np` and the operands
# _0, _1, ... With an effect it keeps its place. "read" looks at Python's state; "write", "random"
# and "append" are never replayed.
# With `relaxed`, array work that does not depend on a "read" may pass it.
# With {speculation} it fails where it would warn. With {raises}, an exception is not replayed.
# With `calls_out` it runs any of the user's code, which may write to each array that it is given.
# `aliases`: a result may be a view of an operand or, with "any", of all that Python has seen.
# `native` names a way to make the same call without Python: "direct" (a C function, with no frame),
# "loop" {ufunc, loop, core, quiet, stack}, "draw" {generator, distribution, legacy} or
# "twister" {method}. A direct call may be one that {searches} all that an object refers to, take an
# {element} of an `array.array`, or look {among} a list's items or an instance's attributes.
# The `cuda` target adds "device", for calls of its own runtime.
# With {whole}, threads may not share a loop. With {numpys_own}, nothing stands in for its BLAS.
_OF_HOSTS = """call effect relaxed speculation raises calls_out aliases native allocates pays
    through ufunc loop core quiet stack whole numpys_own norm options generator distribution legacy
    method searches element among function exports kind operations stays"""
define("host", Kind.OTHER, takes=_OF_HOSTS)

# *values: where failures from here on leave. The last are {optional}, and given only if they exist.
define("checkpoint", Kind.OTHER, needs="number", takes="optional", is_bookkeeping=True)
define("check", Kind.OTHER, 1, takes="speculation")  # condition
# activation: now and then, lets signals and threads have a turn
define("poll", Kind.OTHER, 1, is_bookkeeping=True, takes="speculation")
define("observe", Kind.OTHER, needs="function")  # *values: calls it, and never fails
define("exit", Kind.OTHER, needs="number", ends_region=True)  # *values
define("jump", Kind.OTHER, ends_region=True)  # *values

define("if", Kind.REGION, 1)
define("block", Kind.REGION, 0)
# count, *initial (index, *carried): gives the carried values at its end. With {defers_errors},
# floating-point errors in it fail only when it ends. `passes/loops/` has its fast paths.
FAST_PATHS = ("vectorize", "interchange", "tiled_interchange", "parallel")
_OF_LOOPS = f"defers_errors in_blocks allocates stays {' '.join(FAST_PATHS)}"
define("for", Kind.REGION, takes=_OF_LOOPS, is_loop=True)
# *initial (*carried): left only by a jump or an exit
define("while", Kind.REGION, takes="stays", ends_region=True, is_loop=True)
# Array operations that run as one nest of loops. Its stores may overlap its loads if it is
# {in_place}, which is "up" or "down": the direction in which elements are read first.
define("kernel", Kind.REGION, 0, takes="schedule in_place allocates stays")
