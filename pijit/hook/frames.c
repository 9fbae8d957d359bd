/* Moves a frame's state in and out of resume functions. */
#include "frames.h"

static _Thread_local Resumption *restoring;

PyObject *run_resumption(Resumption *resumption) {
    Resumption *outer_resumption = restoring;
    Watch outer = swap_watch((Watch){0});
    restoring = resumption;
    PyObject *result = PyObject_CallNoArgs(resumption->runner);
    restoring = outer_resumption;
    swap_watch(outer);
    return result;
}

/* restore(local_count): a resume function's first call. It has pushed a NULL for each stack item.
 * Moves the state into the frame, then finishes what was pending there and gives its result.
 * A generator starts at some later time, so it passes its Resumption as a second argument. */
PyObject *restore_frame(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    Resumption *resumption = count == 1 ? restoring : count == 2 ? (Resumption *)args[1] : NULL;
    if (!resumption || !Py_IS_TYPE(resumption, &ResumptionType)) return PyErr_Format(PyExc_RuntimeError, "no frame is being resumed");
    if (count == 1) restoring = NULL;
    _PyInterpreterFrame *frame = CURRENT_FRAME(PyThreadState_Get());
    Py_ssize_t locals = PyLong_AsSsize_t(args[0]), size = PyList_GET_SIZE(resumption->state);
    for (Py_ssize_t i = 0; i < size; i++) {
        PyObject *value = PyList_GET_ITEM(resumption->state, i);
        if (value == missing) value = NULL;
        REPLACE(frame->localsplus[slot_of(frame, locals, i)], value);
    }
    PyList_SetSlice(resumption->state, 0, size, NULL);
    PyObject *pending = resumption->pending;
    resumption->pending = Py_NewRef(Py_None);
    if (PyExceptionInstance_Check(pending)) {
        PyErr_Restore(Py_NewRef(Py_TYPE(pending)), pending, PyException_GetTraceback(pending));
        return NULL;
    }
    if (resumption->callees != Py_None) swap_watch((Watch){NULL, resumption->callees});
    return drive(pending, NULL);
}

/* `hidden` is an iterator that has one more reference, which nothing will use. */
static int is_shared(PyObject *iterator, void *hidden) {
    if (!PyIter_Check(iterator) && !PyTuple_CheckExact(iterator)) return 0;
    if (PyIter_Check(iterator) && Py_REFCNT(iterator) > 1 + (iterator == hidden)) return 1;
    int wraps = PyTuple_CheckExact(iterator) || Py_IS_TYPE(iterator, &PyZip_Type) || Py_IS_TYPE(iterator, &PyEnum_Type)
        || Py_IS_TYPE(iterator, &PyMap_Type);
    if (!wraps || Py_EnterRecursiveCall("")) return PyErr_Clear(), wraps;
    int shared = Py_TYPE(iterator)->tp_traverse(iterator, is_shared, NULL);
    Py_LeaveRecursiveCall();
    return shared;
}

/* A comprehension that has a frame of its own is passed its iterator in a nameless variable. */
static PyObject *hidden_iterator(_PyInterpreterFrame *frame, Py_ssize_t locals) {
    PyObject *name = locals ? PyTuple_GET_ITEM(CODE(frame)->co_localsplusnames, 0) : NULL;
    return name && !PyUnicode_CompareWithASCIIString(name, ".0") ? BORROW(frame->localsplus[0]) : NULL;
}

/* A last item of the state says whether anything else can reach an iterator on the stack.
 * Compiled code advances only private ones. */
Suspension *copy_state(_PyInterpreterFrame *frame, PyObject *index, Py_ssize_t locals, Py_ssize_t depth) {
    PyObject *state = PyTuple_New(locals + depth + 1);
    Suspension *suspension = state ? PyObject_New(Suspension, &SuspensionType) : NULL;
    if (!suspension) return Py_XDECREF(state), NULL;
    int shared = 0;
    for (Py_ssize_t i = locals + depth - 1; i >= 0; i--) { /* the stack first, before the state adds references */
        PyObject *value = BORROW(frame->localsplus[slot_of(frame, locals, i)]);
        if (value && i >= locals && PyIter_Check(value)) shared |= is_shared(value, hidden_iterator(frame, locals));
        PyTuple_SET_ITEM(state, i, Py_NewRef(value ? value : missing));
    }
    PyTuple_SET_ITEM(state, locals + depth, PyBool_FromLong(shared));
    suspension->index = Py_NewRef(index), suspension->state = state;
    return suspension;
}

/* suspend(index, local_count, depth, may_pass): copy the calling frame's state out. If something
 * refers to the frame, one that may pass gets None. Any other is left with what it holds, but for
 * objects with finalisers. */
PyObject *suspend_frame(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 4) return PyErr_Format(PyExc_TypeError, "suspend takes four arguments");
    _PyInterpreterFrame *frame = CURRENT_FRAME(PyThreadState_Get());
    int is_kept = frame->frame_obj && Py_REFCNT(frame->frame_obj) > 1;
    if (is_kept && args[3] == Py_True) Py_RETURN_NONE;
    Py_ssize_t locals = PyLong_AsSsize_t(args[1]);
    Suspension *suspension = copy_state(frame, args[0], locals, PyLong_AsSsize_t(args[2]));
    for (Py_ssize_t i = 0; suspension && is_kept && i < locals; i++) {
        PyObject *value = BORROW(frame->localsplus[i]), *nothing = NULL;
        if (value && Py_TYPE(value)->tp_finalize) REPLACE(frame->localsplus[i], nothing);
    }
    return (PyObject *)suspension;
}
