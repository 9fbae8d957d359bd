/* Gives other threads and signal handlers their turn in a native loop. It is in C because any
 * Python code may give them one, also at a moment when they must not have it. */
#include "hook.h"
#include <signal.h>
#include <structmember.h>

enum { SWITCH_NANOSECONDS = 4000000 }; /* about as long as CPython lets a thread keep the GIL */
enum { MOST_UNCOLLECTED = 100000 };    /* containers that a loop may make while the collector waits */

static PyObject *get_signal, *default_handler, *get_count;

int polls_init(void) {
    PyObject *module = PyImport_ImportModule("_signal");
    get_signal = module ? PyObject_GetAttrString(module, "getsignal") : NULL;
    default_handler = get_signal ? PyObject_GetAttrString(module, "default_int_handler") : NULL;
    Py_XDECREF(module);
    if (!default_handler || !(module = PyImport_ImportModule("gc"))) return -1;
    get_count = PyObject_GetAttrString(module, "get_count");
    Py_DECREF(module);
    return get_count ? 0 : -1;
}

static int is_collection_overdue(void) {
    PyObject *counts = PyObject_CallNoArgs(get_count);
    if (!counts) return PyErr_Clear(), 1;
    int is_overdue = PyLong_AsLong(PyTuple_GET_ITEM(counts, 0)) > MOST_UNCOLLECTED;
    return Py_DECREF(counts), is_overdue;
}

static int has_handlers(void) {
    int found = 0;
    for (long number = 1; !found && number < NSIG; number++) {
        PyObject *boxed = PyLong_FromLong(number), *handler = PyCFunction_GET_FUNCTION(get_signal)(PyCFunction_GET_SELF(get_signal), boxed);
        if (!handler) PyErr_Clear();
        found = handler && !PyLong_CheckExact(handler) && handler != default_handler && PyCallable_Check(handler);
        Py_DECREF(boxed);
        Py_XDECREF(handler);
    }
    return found;
}

/* For guards, which pass something. */
PyObject *may_switch_threads(PyObject *module, PyObject *unused) { return PyBool_FromLong(has_threads()); }
PyObject *may_be_interrupted(PyObject *module, PyObject *unused) { return PyBool_FromLong(has_threads() || has_handlers()); }

/* exits.py subclasses it, and supplies `give_turn`. */
typedef struct {
    PyObject_HEAD
    char owes_writes; /* at some exit */
    char is_yielding; /* whether the exit under way is for the others' turn */
} Poll;

static int is_same_view(PyObject *one, PyObject *other) {
    Py_buffer a, b;
    if (PyObject_GetBuffer(one, &a, PyBUF_STRIDED_RO) < 0) return PyErr_Clear(), 0;
    if (PyObject_GetBuffer(other, &b, PyBUF_STRIDED_RO) < 0) return PyErr_Clear(), PyBuffer_Release(&a), 0;
    int same = a.buf == b.buf && a.ndim == b.ndim && a.itemsize == b.itemsize;
    for (int k = 0; same && k < a.ndim; k++) same = a.shape[k] == b.shape[k] && a.strides[k] == b.strides[k];
    PyBuffer_Release(&a), PyBuffer_Release(&b);
    return same;
}

/* A number, a method or a view that the guards derive is a new object each time. Nothing but their
 * result refers to such a view. */
static int is_unchanged(PyObject *before, PyObject *now) {
    if (before == now) return 1;
    if (Py_REFCNT(now) == 1 && Py_TYPE(before) == Py_TYPE(now) && PyObject_CheckBuffer(now)) return is_same_view(before, now);
    int is_derived = PyLong_CheckExact(now) || PyRange_Check(now) || PyMethod_Check(now);
    return is_derived && Py_TYPE(before) == Py_TYPE(now) && PyObject_RichCompareBool(before, now, Py_EQ) > 0;
}

/* Whether the guards that a run has passed still hold, and load the same. -1 after an exception. */
int is_entry_current(PyObject *entry) {
    PyObject *before = PyList_GET_ITEM(entry, LOADED);
    PyObject *loaded = PyObject_Vectorcall(PyList_GET_ITEM(entry, RECHECK), &PyTuple_GET_ITEM(before, 0), PyTuple_GET_SIZE(before), NULL);
    if (!loaded) return -1;
    int is_current = loaded != Py_None;
    for (Py_ssize_t i = 0; is_current && i < PyTuple_GET_SIZE(loaded); i++)
        is_current = is_unchanged(PyTuple_GET_ITEM(before, i), PyTuple_GET_ITEM(loaded, i));
    Py_DECREF(loaded);
    return is_current;
}

/* Takes the entry of a run, and gives whether its loop may go on. One that owes writes leaves for the
 * others' turn, and so makes its writes first and reads everything again afterwards. Any other
 * stays if nothing that it has read has changed. */
static PyObject *poll_call(Poll *self, PyObject *arguments, PyObject *keywords) {
    PyObject *entry;
    if (!PyArg_ParseTuple(arguments, "O!", &PyList_Type, &entry)) return NULL;
    if (self->owes_writes && (has_threads() || has_handlers() || is_collection_overdue())) {
        PyObject **first_poll = &PyList_GET_ITEM(entry, FIRST_POLL), *time;
        if (*first_poll != Py_None)
            return PyBool_FromLong(!(self->is_yielding = now() - PyLong_AsLongLong(*first_poll) >= SWITCH_NANOSECONDS));
        if (!(time = PyLong_FromLongLong(now()))) return NULL;
        Py_SETREF(*first_poll, time);
        Py_RETURN_TRUE;
    }
    PyObject *may_go_on = PyObject_CallMethod((PyObject *)self, "give_turn", NULL);
    if (may_go_on != Py_True) return may_go_on;
    Py_DECREF(may_go_on);
    int is_current = is_entry_current(entry);
    return is_current < 0 ? NULL : PyBool_FromLong(is_current);
}

PyTypeObject PollType = {
    PyVarObject_HEAD_INIT(NULL, 0) .tp_name = "pijit.hook._hook.Poll", .tp_basicsize = sizeof(Poll),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, .tp_new = PyType_GenericNew, .tp_call = (ternaryfunc)poll_call,
    .tp_members = (PyMemberDef[]){{"owes_writes", T_BOOL, offsetof(Poll, owes_writes)},
                                  {"is_yielding", T_BOOL, offsetof(Poll, is_yielding)}, {NULL}},
};
