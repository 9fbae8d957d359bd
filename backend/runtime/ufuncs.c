/* Calls the inner loops of ufuncs. */
#include "runtime.h"
#define NO_IMPORT_UFUNC
#include <fenv.h>
#include <numpy/ufuncobject.h>

enum { REPORTED_FLAGS = FE_DIVBYZERO | FE_OVERFLOW | FE_INVALID };
enum { LOOP_FLAGGED = 1, LOOP_RAISED = 2 }; /* see inner_loops.py */

typedef struct {
    PyUFuncGenericFunction function;
    void *extra;
    int operand_count;
    npy_intp *sizes, *steps; /* as the inner loop takes them */
} Loop;

/* Each outer axis is its size, then every operand's stride. The slowest comes first. */
static void sweep(Loop *loop, char **data, Word *axis, Word rank) {
    if (!rank) return loop->function(data, loop->sizes, loop->steps, loop->extra);
    char *moved[loop->operand_count]; /* an inner loop may advance its own pointers */
    for (Word i = 0; i < axis[0]; i++) {
        for (int k = 0; k < loop->operand_count; k++) moved[k] = data[k] + i * axis[1 + k];
        sweep(loop, moved, axis + 1 + loop->operand_count, rank - 1);
    }
}

/* Run the loop of `ufunc.types[index]`. The words are the operands' data, the `rank` outer axes,
 * the loop's sizes and its steps. Returns what NumPy would have had to tell the user of. */
Word pijit_loop(Run *run, PyObject *object, Word index, Word rank, Word size_count, Word is_long) {
    PyUFuncObject *ufunc = (PyUFuncObject *)object;
    Word *axes = run->words + ufunc->nargs;
    npy_intp *sizes = (npy_intp *)axes + rank * (1 + ufunc->nargs);
    Loop loop = {ufunc->functions[index], ufunc->data ? ufunc->data[index] : NULL, ufunc->nargs,
                 sizes, sizes + size_count};
    if (!sizes[0]) return 0;
    if (fetestexcept(REPORTED_FLAGS)) feclearexcept(REPORTED_FLAGS); /* testing is far cheaper */
    PyThreadState *saved = is_long ? PyEval_SaveThread() : NULL;
    sweep(&loop, (char **)run->words, axes, rank);
    int flags = fetestexcept(REPORTED_FLAGS);
    if (saved) PyEval_RestoreThread(saved);
    if (PyErr_Occurred()) return PyErr_Clear(), LOOP_RAISED;
    return flags ? LOOP_FLAGGED : 0;
}

/* The addresses of a ufunc's inner loop, by its index in `ufunc.types`, and of the loop's data. */
PyObject *inner_loop(PyObject *module, PyObject *arguments) {
    PyUFuncObject *ufunc;
    int index;
    if (!PyArg_ParseTuple(arguments, "Oi", &ufunc, &index)) return NULL;
    return Py_BuildValue("KK", (unsigned long long)(uintptr_t)ufunc->functions[index],
                         (unsigned long long)(uintptr_t)(ufunc->data ? ufunc->data[index] : NULL));
}
