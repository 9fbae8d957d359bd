/* Looks at what other threads are running. Frame objects would keep the user's variables alive,
 * and free them on the wrong thread, so none is made. */
#include "frames.h"

enum { MOST_FRAMES = 40, MOST_VISITS = 64, DEEPEST_SEARCH = 3 };

typedef struct { PyObject *wanted; int depth, visits; } Search;
enum { GO_ON, FOUND, TIRED };

static int search_in(PyObject *value, void *argument) {
    Search *search = argument;
    if ((PyObject *)Py_TYPE(value) == search->wanted) return FOUND;
    if (++search->visits > MOST_VISITS) return TIRED;
    int leads_anywhere = PyType_Check(value) || PyModule_Check(value) || PyFunction_Check(value);
    if (leads_anywhere || !PyObject_IS_GC(value) || search->depth == DEEPEST_SEARCH) return GO_ON;
    search->depth++;
    int outcome = Py_TYPE(value)->tp_traverse(value, search_in, search);
    search->depth--;
    return outcome;
}

/* For anything but numbers, and the lists, tuples and instances that hold them. */
static int search_for_others(PyObject *value, void *argument) {
    Search *search = argument;
    if (PyType_Check(value)) return GO_ON;
    int is_float = search->depth ? PyFloat_Check(value) : PyFloat_CheckExact(value);
    if (is_float || PyLong_CheckExact(value) || PyBool_Check(value) || PyComplex_CheckExact(value) || value == Py_None)
        return ++search->visits > MOST_VISITS ? TIRED : GO_ON;
    PyTypeObject *base = Py_TYPE(value);
    while (PyType_HasFeature(base, Py_TPFLAGS_HEAPTYPE) && base->tp_traverse == Py_TYPE(value)->tp_traverse) base = base->tp_base;
    int is_plain = base == &PyList_Type || base == &PyTuple_Type || base == &PyBaseObject_Type;
    if (!is_plain || !PyObject_IS_GC(value) || search->depth == DEEPEST_SEARCH) return FOUND;
    int visits = search->visits;
    search->depth++;
    int outcome = Py_TYPE(value)->tp_traverse(value, search_for_others, search);
    search->depth--;
    return search->visits == visits ? FOUND : outcome;
}

/* The wanted class if an instance of it is near the surface of the value, `...` if it holds
 * only numbers, or else the value's. */
static PyObject *kind_of(PyObject *value, PyObject *wanted) {
    if (search_in(value, &(Search){wanted}) == FOUND) return wanted;
    int holds_numbers = PyObject_IS_GC(value) && !PyType_Check(value) && search_for_others(value, &(Search){NULL}) != FOUND;
    return holds_numbers ? Py_Ellipsis : (PyObject *)Py_TYPE(value);
}

PyObject *classify(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    return count == 2 ? Py_NewRef(kind_of(args[0], args[1])) : PyErr_Format(PyExc_TypeError, "kind_of takes two arguments");
}

static PyObject *kinds_of_variables(_PyInterpreterFrame *frame, PyObject *wanted) {
    PyObject *kinds = PyList_New(0);
    for (int i = 0; kinds && i < CODE(frame)->co_nlocalsplus; i++) {
        PyObject *value = BORROW(frame->localsplus[i]);
        if (value && PyCell_Check(value)) value = PyCell_GET(value);
        if (value && PyList_Append(kinds, kind_of(value, wanted)) < 0) Py_CLEAR(kinds);
    }
    return kinds;
}

static _PyInterpreterFrame *first_complete(_PyInterpreterFrame *frame) {
    while (frame && _PyFrame_IsIncomplete(frame)) frame = frame->previous;
    return frame;
}

static PyObject *stack_from(_PyInterpreterFrame *frame) {
    PyObject *stack = PyList_New(0);
    for (; stack && frame && PyList_GET_SIZE(stack) < MOST_FRAMES; frame = first_complete(frame->previous)) {
        int offset = _PyInterpreterFrame_LASTI(frame) * sizeof(_Py_CODEUNIT);
        PyObject *item = Py_BuildValue("OiO", CODE(frame), offset, frame->f_globals);
        if (!item || PyList_Append(stack, item) < 0) Py_CLEAR(stack);
        Py_XDECREF(item);
    }
    return stack;
}

/* For each other thread that is not in compiled code: its identifier, its frames from the
 * innermost, and the kinds of that one's variables. */
PyObject *sample_stacks(PyObject *module, PyObject *wanted) {
    int collects = PyGC_Disable(); /* a finaliser could let the threads move on */
    PyObject *stacks = PyList_New(0);
    PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
    for (; stacks && thread; thread = PyThreadState_Next(thread)) {
        if (thread == PyThreadState_Get() || thread->thread_id == native_thread) continue;
        _PyInterpreterFrame *frame = first_complete(CURRENT_FRAME(thread));
        if (!frame) continue;
        PyObject *item = Py_BuildValue("kNN", thread->thread_id, stack_from(frame), kinds_of_variables(frame, wanted));
        if (!item || PyList_Append(stacks, item) < 0) Py_CLEAR(stacks);
        Py_XDECREF(item);
    }
    if (collects) PyGC_Enable();
    return stacks;
}
