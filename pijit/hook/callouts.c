/* Calls any Python callable from the middle of a program, below a stand-in for each of the user's
 * frames. capture/callouts.py says what is passed. */
#include "frames.h"
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <alloca.h>
#include <numpy/ndarraytypes.h>

enum { STAND_INS, FORM_COUNTS, KEYWORDS, ARGUMENT_COUNT, ARRAY_TYPE, DIES_UNSEEN }; /* the fields of resume.Callout */
enum { IS_CURRENT = 1, IS_EXHAUSTED = 2 };                             /* the bits of a status */

typedef struct { PyObject *const *plan, *const *values; const char *form_counts; Py_ssize_t depth; } Callout;

static _Thread_local Callout *starting; /* whose next stand-in is about to ask for its locals */

static PyObject *descend(Callout *callout) {
    PyObject *stand_ins = callout->plan[STAND_INS], *keywords = callout->plan[KEYWORDS];
    if (callout->depth == PyTuple_GET_SIZE(stand_ins)) {
        Py_ssize_t count = PyLong_AsSsize_t(callout->plan[ARGUMENT_COUNT]);
        return PyObject_Vectorcall(callout->values[0], callout->values + 1, count, keywords == Py_None ? NULL : keywords);
    }
    starting = callout;
    return PyObject_CallNoArgs(PyTuple_GET_ITEM(stand_ins, callout->depth++));
}

/* One of several forms is passed as its position, and then all of them. */
static PyObject *next_variable(Callout *callout) {
    int count = *callout->form_counts++;
    PyObject *const *first = callout->values;
    callout->values += count + (count > 1);
    return count > 1 ? first[1 + PyLong_AsSsize_t(*first)] : *first;
}

/* All that a stand-in does is to call this. */
PyObject *proceed(PyObject *module, PyObject *const *unused, Py_ssize_t count) {
    Callout *callout = starting;
    if (!callout) return PyErr_Format(PyExc_RuntimeError, "no call is under way");
    starting = NULL;
    _PyInterpreterFrame *frame = CURRENT_FRAME(PyThreadState_Get());
    for (int i = 0; i < CODE(frame)->co_nlocalsplus; i++) {
        PyObject *value = next_variable(callout);
        if (value == missing) value = NULL;
        REPLACE(frame->localsplus[i], value);
    }
    return descend(callout);
}

/* The frames that are resumed to raise the exception take the place of their stand-ins. */
static void drop_stand_ins(PyObject *stand_ins) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    for (Py_ssize_t i = 0; traceback && i < PyTuple_GET_SIZE(stand_ins); i++) {
        PyTracebackObject *entry = (PyTracebackObject *)traceback;
        if ((PyObject *)CODE(entry->tb_frame->f_frame) == PyFunction_GET_CODE(PyTuple_GET_ITEM(stand_ins, i)))
            Py_SETREF(traceback, Py_XNewRef(entry->tb_next));
    }
    if (error && PyExceptionInstance_Check(error)) PyException_SetTraceback(error, traceback ? traceback : Py_None);
    PyErr_Restore(type, error, traceback);
}

static PyObject *callback_of(PyArrayObject *array) {
    PyWeakReference *reference = (PyWeakReference *)((PyArrayObject_fields *)array)->weakreflist;
    while (reference && !reference->wr_callback) reference = reference->wr_next;
    return (PyObject *)reference;
}

/* It changes if an array's shape, type, flags, or memory do, or if it gains a finaliser. */
static uint64_t fingerprint(PyObject *const *values, Py_ssize_t count, PyObject *array_type) {
    uint64_t mixed = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        if ((PyObject *)Py_TYPE(values[i]) != array_type) continue;
        PyArrayObject *array = (PyArrayObject *)values[i];
        mixed = mixed * 1000003 + ((uintptr_t)PyArray_DATA(array) ^ (uintptr_t)PyArray_DESCR(array) << 7 ^ PyArray_FLAGS(array));
        mixed = mixed * 1000003 + (uintptr_t)callback_of(array);
        for (int axis = 0; axis < PyArray_NDIM(array); axis++)
            mixed = (mixed * 1000003 + PyArray_DIM(array, axis)) * 1000003 + PyArray_STRIDE(array, axis);
    }
    return mixed;
}

/* The program keeps a result until its next call-out, and what it does meanwhile must not depend on
 * that: on a finaliser, or on a buffer being free. What else holds the result may soon let it go. */
static int may_linger(PyObject *result, PyObject *const *plan) {
    if (result == Py_None || PyFloat_Check(result) || PyLong_Check(result)) return 1;
    PyObject *memory = result;
    while (memory && PyObject_TypeCheck(memory, (PyTypeObject *)plan[ARRAY_TYPE])) memory = PyArray_BASE((PyArrayObject *)memory);
    if (memory && PyMemoryView_Check(memory)) return 0;
    if (Py_REFCNT(result) > 1) return !Py_TYPE(result)->tp_finalize;
    PyObject *holder = PyTuple_Pack(1, result), *answer = holder ? PyObject_CallOneArg(plan[DIES_UNSEEN], holder) : NULL;
    Py_XDECREF(holder);
    Py_XDECREF(answer);
    return answer ? answer == Py_True : -1;
}

/* call_out(plan, entry, *locals, callee, *arguments, *arrays) gives (result, status). */
PyObject *call_out(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    PyObject *const *plan = &PyTuple_GET_ITEM(args[0], 0);
    Callout callout = {plan, args + 2, PyBytes_AS_STRING(plan[FORM_COUNTS]), 0};
    uint64_t arrays = fingerprint(args + 2, count - 2, plan[ARRAY_TYPE]);
#if PY_VERSION_HEX < 0x030C0000 /* it has counted the `operator.call` that leads here as a frame */
    PyThreadState_Get()->recursion_remaining++;
    PyObject *result = descend(&callout);
    PyThreadState_Get()->recursion_remaining--;
#else
    PyObject *result = descend(&callout);
#endif
    if (!result) return drop_stand_ins(plan[STAND_INS]), NULL;
    int is_current = arrays == fingerprint(args + 2, count - 2, plan[ARRAY_TYPE]) && !is_observed();
    if (is_current) is_current = may_linger(result, plan);
    if (is_current > 0) is_current = is_entry_current(args[1]);
    PyObject *status = is_current < 0 ? NULL : PyLong_FromLong(is_current * IS_CURRENT | (result == missing) * IS_EXHAUSTED);
    PyObject *both = status ? PyTuple_Pack(2, result, status) : NULL;
    Py_DECREF(result);
    Py_XDECREF(status);
    return both;
}
