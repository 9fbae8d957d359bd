/* Looks at what other threads are running. Frame objects would keep the user's variables alive,
 * and free them on the wrong thread, so none is made. */
#include "frames.h"
#include <pthread.h>

enum { MOST_FRAMES = 40, MOST_VISITS = 64, DEEPEST_SEARCH = 3 };

typedef struct { int depth, visits; } Search;
enum { GO_ON, FOUND, TIRED };

static int search_in(PyObject *value, void *argument) {
    Search *search = argument;
    if (!strncmp(Py_TYPE(value)->tp_name, "numpy.", 6)) return FOUND;
    if (++search->visits > MOST_VISITS) return TIRED;
    int leads_anywhere = PyType_Check(value) || PyModule_Check(value) || PyFunction_Check(value);
    if (leads_anywhere || !PyObject_IS_GC(value) || search->depth == DEEPEST_SEARCH) return GO_ON;
    search->depth++;
    int outcome = Py_TYPE(value)->tp_traverse(value, search_in, search);
    search->depth--;
    return outcome;
}

/* Text that is data, and not a name or a tag written in the program. */
static int is_text(PyObject *value) {
    return PyBytes_CheckExact(value) || (PyUnicode_CheckExact(value) && !PyUnicode_CHECK_INTERNED(value));
}

/* Whether an object of NumPy's is near the surface of a value. */
static int holds_array(PyObject *value) { return search_in(value, &(Search){0}) == FOUND; }

static int is_numpy(PyObject *value) {
    const char *name = PyModule_CheckExact(value) ? PyModule_GetName(value) : "";
    if (!name) return PyErr_Clear(), 0;
    return !strncmp(name, "numpy", 5) && (!name[5] || name[5] == '.');
}

/* Whether one of some globals is NumPy or holds an array. Python code would have a reference to it when
 * the program next ran, which would fail `ndarray.resize` and put off a finaliser. */
PyObject *names_arrays(PyObject *module, PyObject *arguments) {
    PyObject *namespace, *names;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyDict_Type, &namespace, &PyTuple_Type, &names)) return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); i++) {
        PyObject *value = PyDict_GetItem(namespace, PyTuple_GET_ITEM(names, i));
        if (value && (is_numpy(value) || holds_array(value))) Py_RETURN_TRUE;
    }
    Py_RETURN_FALSE;
}

static int has_variable(_PyInterpreterFrame *frame, int (*test)(PyObject *)) {
    for (int i = 0; frame && i < CODE(frame)->co_nlocalsplus; i++) {
        PyObject *value = BORROW(frame->localsplus[i]);
        if (value && PyCell_Check(value)) value = PyCell_GET(value);
        if (value && test(value)) return 1;
    }
    return 0;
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

/* Where a thread has no clock of its own, that of the whole process stands for it. */
static double processor_seconds(PyThreadState *thread) {
    clockid_t clock = CLOCK_PROCESS_CPUTIME_ID;
#if defined(__linux__)
    clock = ~(clockid_t)thread->native_thread_id << 3 | 6; /* as `pthread_getcpuclockid`, but safe for one that has died */
#endif
    struct timespec used = {0};
    clock_gettime(clock, &used);
    return used.tv_sec + 1e-9 * used.tv_nsec;
}

/* For each of the program's threads: its identifier, its processor time, its frames from the innermost
 * (none if it is in compiled code), whether that one's variables hold arrays, and whether its or its
 * caller's are text. */
PyObject *sample_stacks(PyObject *module, PyObject *unused) {
    int collects = PyGC_Disable(); /* a finaliser could let the threads move on */
    PyObject *stacks = PyList_New(0);
    PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
    for (; stacks && thread; thread = PyThreadState_Next(thread)) {
        if (thread == PyThreadState_Get() || is_own_thread(thread)) continue;
        _PyInterpreterFrame *frame = thread->thread_id == native_thread ? NULL : first_complete(CURRENT_FRAME(thread));
        int has_text = has_variable(frame, is_text) || (frame && has_variable(first_complete(frame->previous), is_text));
        PyObject *item = Py_BuildValue("kdNii", thread->thread_id, processor_seconds(thread), stack_from(frame),
                                       has_variable(frame, holds_array), has_text);
        if (!item || PyList_Append(stacks, item) < 0) Py_CLEAR(stacks);
        Py_XDECREF(item);
    }
    if (collects) PyGC_Enable();
    return stacks;
}
