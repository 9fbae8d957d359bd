/* The PEP 523 hook, and moving a frame's state in and out. All knowledge of frames is here. */
#include "hook.h"
#include <alloca.h>
#define Py_BUILD_CORE
#undef _PyGC_FINALIZED
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe.h>
#include <internal/pycore_stackref.h>
#define BORROW(reference) (PyStackRef_IsNull(reference) ? NULL : PyStackRef_AsPyObjectBorrow(reference))
#define REPLACE(slot, value) PyStackRef_XSETREF(slot, (value) ? PyStackRef_FromPyObjectNew(value) : PyStackRef_NULL)
#else
#include <internal/pycore_frame.h>
#define BORROW(reference) (reference)
#define REPLACE(slot, value) Py_XSETREF(slot, Py_XNewRef(value))
#endif

#if PY_VERSION_HEX >= 0x030D0000
#define CURRENT_FRAME(thread) ((thread)->current_frame)
#define CODE(frame) _PyFrame_GetCode(frame)
/* From pycore_ceval.h, which needs most of the interpreter's other private headers. */
PyAPI_FUNC(void) _PyEval_FrameClearAndPop(PyThreadState *thread, _PyInterpreterFrame *frame);
#else
#define CURRENT_FRAME(thread) ((thread)->cframe->current_frame)
#define CODE(frame) ((frame)->f_code)
#endif

#if PY_VERSION_HEX >= 0x030C0000
#define FUNCTION(frame) BORROW((frame)->f_funcobj)
#else
#define FUNCTION(frame) ((PyObject *)(frame)->f_func)
#endif

static _Thread_local Watch watch;
static _Thread_local Resumption *restoring;
int watching_threads;

static PyObject *evaluate_frame(PyThreadState *thread, _PyInterpreterFrame *frame, int throwing);

/* The hook is installed only while a thread watches: it slows calls and uses up the C stack. */
Watch swap_watch(Watch wanted) {
    Watch previous = watch;
    int change = (wanted.site || wanted.callees) - (previous.site || previous.callees);
    watch = wanted;
    if (!change) return previous;
    watching_threads += change;
    PyInterpreterState *interpreter = PyInterpreterState_Get();
    _PyFrameEvalFunction installed = _PyInterpreterState_GetEvalFrameFunc(interpreter);
    if (installed == evaluate_frame || installed == _PyEval_EvalFrameDefault)
        _PyInterpreterState_SetEvalFrameFunc(
            interpreter, watching_threads ? evaluate_frame : _PyEval_EvalFrameDefault);
    return previous;
}

/* Dispose of a frame that will not run. On 3.11 the caller does. */
static void discard(PyThreadState *thread, _PyInterpreterFrame *frame) {
#if PY_VERSION_HEX >= 0x030D0000
    _PyEval_FrameClearAndPop(thread, frame);
#elif PY_VERSION_HEX >= 0x030C0000
    PyObject *raised = PyErr_GetRaisedException();
    PyErr_SetNone(PyExc_GeneratorExit);
    _PyEval_EvalFrameDefault(thread, frame, 1);
    PyErr_SetRaisedException(raised);
#endif
}

static PyObject *run_compiled(Watch wanted, _PyInterpreterFrame *frame) {
    PyCodeObject *code = CODE(frame);
    if (!(code->co_flags & CO_OPTIMIZED) || code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR))
        return Py_NewRef(missing);
    PyObject *site = wanted.site ? Py_NewRef(wanted.site) : PyObject_CallOneArg(wanted.callees, FUNCTION(frame));
    if (!site) return NULL;
    if (site == Py_None) return Py_DECREF(site), Py_NewRef(missing);
    int count = code->co_argcount + code->co_kwonlyargcount + !!(code->co_flags & CO_VARARGS)
        + !!(code->co_flags & CO_VARKEYWORDS);
    PyObject **activation = alloca((1 + count) * sizeof *activation);
    activation[0] = FUNCTION(frame);
    for (int i = 0; i < count; i++) activation[1 + i] = BORROW(frame->localsplus[i]);
    PyObject *result = drive(enter(site, activation, 1 + count));
    Py_DECREF(site);
    return result;
}

static PyObject *evaluate_frame(PyThreadState *thread, _PyInterpreterFrame *frame, int throwing) {
    if (throwing || !(watch.site || watch.callees)) return _PyEval_EvalFrameDefault(thread, frame, throwing);
    Watch wanted = swap_watch((Watch){0});
    /* Binding arguments can run other frames first, such as a finaliser's. */
    int is_wanted = !wanted.site || FUNCTION(frame) == wanted.callees;
    PyObject *result = is_wanted ? run_compiled(wanted, frame) : Py_NewRef(missing);
    if (result == missing) {
        Py_DECREF(result);
        result = _PyEval_EvalFrameDefault(thread, frame, 0);
    } else {
        discard(thread, frame);
    }
    if (!wanted.site || !is_wanted) swap_watch(wanted);
    return result;
}

/* Let CPython bind the arguments, with its own errors, and take over the frame that it makes. */
PyObject *call_through_hook(PyObject *site, PyObject *function, PyObject *const *args, size_t nargsf, PyObject *keywords) {
    Watch outer = swap_watch((Watch){site, function});
    PyObject *result = PyObject_Vectorcall(function, args, nargsf, keywords);
    swap_watch(outer);
    return result;
}

PyObject *run_resumption(Resumption *resumption) {
    Resumption *outer_resumption = restoring;
    Watch outer = swap_watch((Watch){0});
    restoring = resumption;
    PyObject *result = PyObject_CallNoArgs(resumption->runner);
    restoring = outer_resumption;
    swap_watch(outer);
    return result;
}

static int frame_index(_PyInterpreterFrame *frame, Py_ssize_t local_count, Py_ssize_t i) {
    return i < local_count ? i : CODE(frame)->co_nlocalsplus + i - local_count;
}

/* restore(local_count): a resume function's first call. It has pushed a NULL for each stack item.
 * Moves the state into the frame, then finishes what was pending there and gives its result. */
PyObject *restore_frame(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    Resumption *resumption = restoring;
    if (!resumption || count != 1) return PyErr_Format(PyExc_RuntimeError, "no frame is being resumed");
    restoring = NULL;
    _PyInterpreterFrame *frame = CURRENT_FRAME(PyThreadState_Get());
    Py_ssize_t local_count = PyLong_AsSsize_t(args[0]), size = PyList_GET_SIZE(resumption->state);
    for (Py_ssize_t i = 0; i < size; i++) {
        PyObject *value = PyList_GET_ITEM(resumption->state, i);
        if (value == missing) value = NULL;
        REPLACE(frame->localsplus[frame_index(frame, local_count, i)], value);
    }
    PyList_SetSlice(resumption->state, 0, size, NULL);
    PyObject *pending = resumption->pending;
    resumption->pending = Py_NewRef(Py_None);
    if (PyExceptionInstance_Check(pending)) {
        PyErr_Restore(Py_NewRef(Py_TYPE(pending)), pending, PyException_GetTraceback(pending));
        return NULL;
    }
    if (resumption->callees != Py_None) swap_watch((Watch){NULL, resumption->callees});
    return drive(pending);
}

static int is_shared(PyObject *iterator, void *unused) {
    if (!PyIter_Check(iterator) && !PyTuple_CheckExact(iterator)) return 0;
    if (PyIter_Check(iterator) && Py_REFCNT(iterator) > 1) return 1;
    int wraps = PyTuple_CheckExact(iterator) || Py_IS_TYPE(iterator, &PyZip_Type) || Py_IS_TYPE(iterator, &PyEnum_Type);
    if (!wraps || Py_EnterRecursiveCall("")) return PyErr_Clear(), wraps;
    int shared = Py_TYPE(iterator)->tp_traverse(iterator, is_shared, NULL);
    Py_LeaveRecursiveCall();
    return shared;
}

/* suspend(index, local_count, depth): copy the calling frame's state out. A last item says whether
 * anything else can reach an iterator on the stack; compiled code advances only private ones. */
PyObject *suspend_frame(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 3) return PyErr_Format(PyExc_TypeError, "suspend takes three arguments");
    _PyInterpreterFrame *frame = CURRENT_FRAME(PyThreadState_Get());
    Py_ssize_t local_count = PyLong_AsSsize_t(args[1]), size = local_count + PyLong_AsSsize_t(args[2]);
    PyObject *state = PyTuple_New(size + 1);
    Suspension *suspension = state ? PyObject_New(Suspension, &SuspensionType) : NULL;
    if (!suspension) return Py_XDECREF(state), NULL;
    int shared = 0;
    for (Py_ssize_t i = 0; i < size; i++) {
        PyObject *value = BORROW(frame->localsplus[frame_index(frame, local_count, i)]);
        if (value && i >= local_count && PyIter_Check(value)) shared |= is_shared(value, NULL);
        PyTuple_SET_ITEM(state, i, Py_NewRef(value ? value : missing));
    }
    PyTuple_SET_ITEM(state, size, PyBool_FromLong(shared));
    suspension->index = Py_NewRef(args[0]), suspension->state = state;
    return (PyObject *)suspension;
}

int is_traced(void) { return PyThreadState_Get()->c_tracefunc != NULL; }
