/* Postpones the cycle collector while pijit works in a program of one thread.
 *
 * Modules and graphs are many objects that stay alive, and would be searched again and again. And a
 * collection runs finalisers on whichever thread sets it off, which must not be pijit's own.
 * The collector's settings are the program's, so it is its count of new objects that is set back. */
#include "hook.h"

enum { BY_PROGRAM = 1, BY_BACKGROUND = 2 };
enum { RESPITE = 1000000 }; /* in allocations */

/* CPython's `gc_generation`. It heads a ring of objects, whose links lie just before them. */
typedef struct { uintptr_t next, previous; int threshold, count; } Generation;
static Generation *youngest;
static int postponers, true_count;
static PyObject *gc;

int collector_init(void) {
    if (!(gc = PyImport_ImportModule("gc"))) return -1;
    PyObject *thresholds = PyObject_CallMethod(gc, "get_threshold", NULL), *newest = thresholds ? PyList_New(0) : NULL;
    if (newest) {
        Generation *found = (Generation *)(((uintptr_t *)newest)[-2] & ~(uintptr_t)3);
        if (found->threshold == PyLong_AsLong(PyTuple_GET_ITEM(thresholds, 0))) youngest = found;
    }
    Py_XDECREF(thresholds);
    Py_XDECREF(newest);
    return newest ? 0 : -1;
}

static int asker(void) { return is_background(PyThreadState_Get()) ? BY_BACKGROUND : BY_PROGRAM; }

/* Gives whether this call has done so. */
PyObject *postpone_collections(PyObject *module, PyObject *unused) {
    if (!youngest || postponers & asker() || has_threads()) Py_RETURN_FALSE;
    if (!postponers) true_count = youngest->count, youngest->count = -RESPITE;
    postponers |= asker();
    Py_RETURN_TRUE;
}

PyObject *resume_collections(PyObject *module, PyObject *unused) {
    if (postponers == asker() && youngest->count < 0) youngest->count = true_count;
    postponers &= ~asker();
    Py_RETURN_NONE;
}

/* The main thread calls this every few milliseconds that it runs beside the background thread, so
 * that its garbage does not pile up. */
int collect_if_postponed(void) {
    if (postponers != BY_BACKGROUND || !PyGC_IsEnabled() || !youngest->threshold) return 0;
    Generation *middle = youngest + 1;
    youngest->count = true_count = 0;
    PyObject *collected = PyObject_CallMethod(gc, "collect", "i", middle->count > middle->threshold);
    if (postponers) youngest->count = -RESPITE;
    Py_XDECREF(collected);
    return collected ? 0 : -1;
}
