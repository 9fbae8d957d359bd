/* Calls the inner loops of ufuncs. */
#include "runtime.h"
#define NO_IMPORT_UFUNC
#include <errno.h>
#include <fenv.h>
#include <numpy/ufuncobject.h>
#include <stdatomic.h>

enum { REPORTED_FLAGS = FE_DIVBYZERO | FE_OVERFLOW | FE_INVALID };
enum { WORTH_RELEASING = 4096, WORTH_SHARING = 16384 }; /* elements of all the operands */
enum { FEW_RESULTS = 32, SMALL_PRODUCT = 8192 }; /* elements, and multiplications */
enum { TASKS = 16, NANOSECONDS_PER_ELEMENT = 5 };

typedef struct {
    PyUFuncGenericFunction function;
    void *extra;
    int operand_count, size_count;
    char **data;
    Word *axes, rank;        /* each outer axis, the slowest first: its size, then the strides */
    npy_intp *sizes, *steps; /* as the inner loop takes them */
    atomic_int flags;
} Loop;

int has_float_errors(void) { return fetestexcept(REPORTED_FLAGS); }

void clear_float_errors(void) {
    if (has_float_errors()) feclearexcept(REPORTED_FLAGS); /* testing is far cheaper */
}

static void advance(Loop *loop, char **to, char **from, Word *strides, Word distance) {
    for (int k = 0; k < loop->operand_count; k++) to[k] = from[k] + distance * strides[k];
}

static void sweep(Loop *loop, char **data, Word *axis, Word rank, Word start, Word stop) {
    char *moved[loop->operand_count]; /* an inner loop may advance its own pointers */
    Word *inner = axis + 1 + loop->operand_count;
    for (Word i = start; i < stop; i++) {
        advance(loop, moved, data, axis + 1, i);
        if (rank == 1) loop->function(moved, loop->sizes, loop->steps, loop->extra);
        else sweep(loop, moved, inner, rank - 1, 0, *inner);
    }
}

/* One share of the slowest axis. What a transform raises on another thread, which can only be a
 * lack of memory, is lost with that thread's state. */
static Word run_task(Word *argument, Word task, Word tasks) {
    Loop *loop = (Loop *)argument;
    Word size = loop->rank ? loop->axes[0] : loop->sizes[0];
    Word start = size * task / tasks, stop = size * (task + 1) / tasks;
    if (start == stop) return 0;
    clear_float_errors();
    errno = 0;
    if (loop->rank) {
        sweep(loop, loop->data, loop->axes, loop->rank, start, stop);
    } else {
        char *moved[loop->operand_count];
        npy_intp sizes[loop->size_count];
        memcpy(sizes, loop->sizes, sizeof sizes);
        sizes[0] = stop - start;
        advance(loop, moved, loop->data, (Word *)loop->steps, start);
        loop->function(moved, sizes, loop->steps, loop->extra);
    }
    if (has_float_errors()) loop->flags |= LOOP_FLAGGED;
    if (tasks > 1 && errno == ENOMEM) loop->flags |= LOOP_RAISED;
    return 0;
}

static void run_alone(Loop *loop, Word elements) {
    PyThreadState *saved = elements >= WORTH_RELEASING ? release_gil() : NULL;
    run_task((Word *)loop, 0, 1);
    if (saved) PyEval_RestoreThread(saved);
}

/* Another library's loop may warn by itself, from whatever Python frame is the innermost. */
static _Thread_local struct { Loop *loop; Word elements; } waiting;

static PyObject *run_waiting(PyObject *self, PyObject *unused) {
    run_alone(waiting.loop, waiting.elements);
    if (PyErr_Occurred()) PyErr_Clear(), waiting.loop->flags |= LOOP_RAISED;
    Py_RETURN_NONE;
}

static void run_within(PyObject *caller, Loop *loop, Word elements) {
    static PyMethodDef definition = {"run_waiting", run_waiting, METH_NOARGS, NULL};
    static PyObject *function;
    if (!function && !(function = PyCFunction_New(&definition, NULL))) return;
    __auto_type outer = waiting; /* a signal handler may run as that frame starts */
    waiting.loop = loop, waiting.elements = elements;
    PyObject *has_warned = PyObject_CallOneArg(caller, function);
    if (has_warned == Py_True) loop->flags |= LOOP_RAISED;
    Py_XDECREF(has_warned);
    waiting = outer;
}

/* For a small product of floats, a look at the result is quicker than two at the flags. */
static int multiplies_cleanly(Loop *loop, int type) {
    Word count = loop->sizes[1] * loop->sizes[3], finite = 0;
    if (loop->rank || loop->sizes[0] > 1 || count > FEW_RESULTS) return 0;
    if (type != NPY_DOUBLE && type != NPY_FLOAT) return 0;
    char *data[] = {loop->data[0], loop->data[1], loop->data[2]}, *result = data[2];
    loop->function(data, loop->sizes, loop->steps, loop->extra);
    for (Word i = 0; i < count; i++)
        finite += type == NPY_FLOAT ? !!isfinite(((float *)result)[i]) : !!isfinite(((double *)result)[i]);
    return finite == count && (count == 1 || !PyErr_Occurred()); /* it may have had to copy a matrix */
}

/* Whether it is a stack of products that BLAS would each leave to one thread. */
static int is_stack_of_small(Loop *loop) {
    return (double)loop->sizes[1] * loop->sizes[2] * loop->sizes[3] <= SMALL_PRODUCT;
}

/* Run the loop of `ufunc.types[index]`. The words are the operands' data, the `rank` outer axes,
 * the loop's sizes and its steps. Returns what NumPy would have had to tell the user of.
 * With `threads` it may share the loop. `manner` says what else it may do. `caller`, if any, is the
 * `muted_caller` of origins.py. */
Word pijit_loop(Run *run, PyObject *object, Word index, Word rank, Word size_count, Word elements,
                Word threads, Word manner, PyObject *caller) {
    PyUFuncObject *ufunc = (PyUFuncObject *)object;
    Word *axes = run->words + ufunc->nargs;
    npy_intp *sizes = (npy_intp *)axes + rank * (1 + ufunc->nargs);
    Loop loop = {ufunc->functions[index], ufunc->data ? ufunc->data[index] : NULL, ufunc->nargs,
                 size_count, (char **)run->words, axes, rank, sizes, sizes + size_count, 0};
    if (!sizes[0]) return 0;
    if (manner == LOOP_REPLACEABLE) {
        Word size = ufunc->types[3 * index] == NPY_FLOAT ? sizeof(float) : sizeof(double);
        Word status = multiply_matrices(loop.data, axes, rank, sizes + 1, loop.steps + 3, size, threads);
        if (status != LOOP_DECLINED) return status;
    }
    if (manner != LOOP_ANY && elements < WORTH_RELEASING && multiplies_cleanly(&loop, ufunc->types[3 * index]))
        return 0;
    int is_divisible = manner == LOOP_ANY || is_stack_of_small(&loop);
    if (threads && is_divisible && elements >= WORTH_SHARING && (rank ? *axes : *sizes) > 1) {
        /* A gufunc counts as long, so that the GIL is free for one that has to raise. */
        Word nanoseconds = ufunc->core_enabled ? INT_MAX : elements * NANOSECONDS_PER_ELEMENT;
        pijit_launch(run_task, (Word *)&loop, TASKS, nanoseconds);
    } else if (caller) {
        run_within(caller, &loop, elements);
        if (PyErr_Occurred()) return hold_exception(run, 1), LOOP_RAISED; /* a signal handler's */
    } else {
        run_alone(&loop, elements);
    }
    if (PyErr_Occurred() || loop.flags & LOOP_RAISED) return PyErr_Clear(), LOOP_RAISED;
    return loop.flags;
}

/* The addresses of a ufunc's inner loop, by its index in `ufunc.types`, and of the loop's data. */
PyObject *inner_loop(PyObject *module, PyObject *arguments) {
    PyUFuncObject *ufunc;
    int index;
    if (!PyArg_ParseTuple(arguments, "Oi", &ufunc, &index)) return NULL;
    return Py_BuildValue("KK", (unsigned long long)(uintptr_t)ufunc->functions[index],
                         (unsigned long long)(uintptr_t)(ufunc->data ? ufunc->data[index] : NULL));
}
