/* Takes a graph break the way that exits.py last took it, with no Python code but the snapshot's. */
#include "hook.h"

enum { USES_LEFT, REBUILD, FRAMES };                       /* the items of a route, a list */
enum { CODE, DEFAULTS, KEYWORD_DEFAULTS, SITES, CALLEES }; /* of each of its frames, the innermost first */

static PyObject *runner_of(PyObject *const *frame, PyObject *function) {
    PyFunctionObject *runner = (PyFunctionObject *)PyFunction_New(frame[CODE], PyFunction_GET_GLOBALS(function));
    if (!runner) return NULL;
    runner->func_closure = Py_XNewRef(PyFunction_GET_CLOSURE(function));
    runner->func_defaults = Py_NewRef(frame[DEFAULTS]);
    runner->func_kwdefaults = frame[KEYWORD_DEFAULTS] == Py_None ? NULL : Py_NewRef(frame[KEYWORD_DEFAULTS]);
    return (PyObject *)runner;
}

/* Gives the outermost frame's Resumption. NULL with no exception: the route is used up. */
PyObject *follow_route(PyObject *route, PyObject *loaded, PyObject *outcome) {
    long uses = PyLong_AsLong(PyList_GET_ITEM(route, USES_LEFT));
    if (!uses) return NULL;
    PyList_SetItem(route, USES_LEFT, PyLong_FromLong(uses - 1)); /* a small one, which exists */
    PyObject *frames = Py_NewRef(PyList_GET_ITEM(route, FRAMES)), *arguments[] = {loaded, outcome};
    PyObject *rebuilt = PyObject_Vectorcall(PyList_GET_ITEM(route, REBUILD), arguments, 2, NULL);
    PyObject *pending = rebuilt ? Py_NewRef(Py_None) : NULL;
    for (Py_ssize_t i = 0, count = PyTuple_GET_SIZE(frames); pending && i < count; i++) {
        PyObject **frame = &PyTuple_GET_ITEM(PyTuple_GET_ITEM(frames, i), 0), *row = PyTuple_GET_ITEM(rebuilt, count - 1 - i);
        PyObject *runner = runner_of(frame, PyTuple_GET_ITEM(row, 0));
        PyObject *fields[] = {PyTuple_GET_ITEM(row, 0), runner, PyTuple_GET_ITEM(row, 1), pending, frame[SITES], frame[CALLEES]};
        Py_SETREF(pending, runner ? new_resumption(fields) : NULL);
        Py_XDECREF(runner);
    }
    Py_XDECREF(rebuilt);
    Py_DECREF(frames);
    return pending;
}
