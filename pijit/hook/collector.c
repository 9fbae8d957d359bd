/* Postpones the cycle collector while pijit works.
 *
 * Modules and graphs are many objects that stay alive, and would be searched again and again. And a
 * collection runs finalisers on whichever thread sets it off, which must not be pijit's own.
 * The collector's settings are the program's, so it is its count of new objects that is set back. */
#include "hook.h"

enum { RESPITE = 1000000 }; /* in allocations */

/* CPython's `gc_generation`. It heads a ring of objects, whose links lie just before them. */
typedef struct { uintptr_t next, previous; int threshold, count; } Generation;
static Generation *youngest;
static int is_postponed, true_count;

int collector_init(void) {
    PyObject *gc = PyImport_ImportModule("gc");
    if (!gc) return -1;
    PyObject *thresholds = PyObject_CallMethod(gc, "get_threshold", NULL), *newest = thresholds ? PyList_New(0) : NULL;
    if (newest) {
        Generation *found = (Generation *)(((uintptr_t *)newest)[-2] & ~(uintptr_t)3);
        if (found->threshold == PyLong_AsLong(PyTuple_GET_ITEM(thresholds, 0))) youngest = found;
    }
    Py_DECREF(gc);
    Py_XDECREF(thresholds);
    Py_XDECREF(newest);
    return newest ? 0 : -1;
}

/* Gives whether this call has done so. The sampler may do so for all threads, as it is brief. */
int postpone(void) {
    if (!youngest || is_postponed || (has_threads() && !is_own_thread(PyThreadState_Get()))) return 0;
    true_count = youngest->count, youngest->count = -RESPITE;
    return is_postponed = 1;
}

void stop_postponing(void) {
    if (youngest->count < 0) youngest->count = true_count;
    is_postponed = 0;
}

PyObject *postpone_collections(PyObject *module, PyObject *unused) { return PyBool_FromLong(postpone()); }
PyObject *resume_collections(PyObject *module, PyObject *unused) { return stop_postponing(), Py_NewRef(Py_None); }
