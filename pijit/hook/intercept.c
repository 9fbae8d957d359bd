/* The PEP 523 hook, which takes over calls. It is installed only while something wants it, since
 * it makes every call slower. */
#include "frames.h"
#include <alloca.h>

#if PY_VERSION_HEX >= 0x030D0000
/* From pycore_ceval.h, which needs most of the interpreter's other private headers. */
PyAPI_FUNC(void) _PyEval_FrameClearAndPop(PyThreadState *thread, _PyInterpreterFrame *frame);
#endif

/* In nanoseconds. Traps stay set while the work of their sites pays for the frames that pass by. */
enum { FRAME_TOLL = 60, MISS_TOLL = 2000, FIRST_CREDIT = 200000, MOST_CREDIT = 5000000 };

static _Thread_local Watch watch;
static _Thread_local uint64_t watched_context; /* the thread's count of switches when that was set */
int watching_threads;
static PyObject *call_traps; /* tuple of (code, Site), for all threads */
static long long credit;
long long tolls;

static PyObject *evaluate_frame(PyThreadState *thread, _PyInterpreterFrame *frame, int throwing);

/* Such as that of `torch.compile`, which would take pijit's own frames for the program's. */
int has_other_evaluator(void) {
    _PyFrameEvalFunction installed = _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get());
    return installed != _PyEval_EvalFrameDefault && installed != evaluate_frame;
}

static void install_if_wanted(void) {
    PyInterpreterState *interpreter = PyInterpreterState_Get();
    _PyFrameEvalFunction wanted = watching_threads || credit > 0 ? evaluate_frame : _PyEval_EvalFrameDefault;
    if (_PyInterpreterState_GetEvalFrameFunc(interpreter) != wanted && !has_other_evaluator())
        _PyInterpreterState_SetEvalFrameFunc(interpreter, wanted);
}

static int is_watching(Watch state) { return state.site || state.callees; }

/* A watch lapses when its thread changes context, as it does at each switch of greenlets. So no
 * greenlet's calls are taken for another's, and none puts back a watch that another has ended. */
Watch swap_watch(Watch wanted) {
    uint64_t context = PyThreadState_Get()->context_ver;
    Watch previous = watch, standing = watched_context == context ? watch : (Watch){0};
    watch = wanted, watched_context = context;
    if (is_watching(wanted) != is_watching(previous)) {
        watching_threads += is_watching(wanted) - is_watching(previous);
        install_if_wanted();
    }
    return standing;
}

PyObject *collect_tolls(PyObject *module, PyObject *unused) {
    PyObject *seconds = PyFloat_FromDouble(1e-9 * tolls);
    return tolls = 0, seconds;
}

/* After a fork. */
void forget_other_threads(void) { watching_threads = is_watching(watch); }

PyObject *catch_calls(PyObject *module, PyObject *traps) {
    if (!PyTuple_CheckExact(traps)) return PyErr_Format(PyExc_TypeError, "the traps must be a tuple");
    credit = PyTuple_GET_SIZE(traps) ? Py_MAX(credit, FIRST_CREDIT) : 0;
    Py_XSETREF(call_traps, Py_NewRef(traps));
    install_if_wanted();
    Py_RETURN_NONE;
}

/* Dispose of a frame that will not run. On 3.11 the caller does. */
static void discard(PyThreadState *thread, _PyInterpreterFrame *frame) {
#if PY_VERSION_HEX >= 0x030D0000
    _PyEval_FrameClearAndPop(thread, frame);
#elif PY_VERSION_HEX >= 0x030C0000
    PyObject *raised = PyErr_GetRaisedException();
    PyErr_SetNone(PyExc_GeneratorExit);
    PyThreadState_EnterTracing(thread); /* so that no profiler hears of it */
    _PyEval_EvalFrameDefault(thread, frame, 1);
    PyThreadState_LeaveTracing(thread);
    PyErr_SetRaisedException(raised);
#endif
}

/* Run a frame that has not started: from a site, if there is one and it has code for this call. */
static PyObject *run_from(PyObject *site, PyThreadState *thread, _PyInterpreterFrame *frame, int *was_compiled) {
    PyCodeObject *code = CODE(frame);
    int count = code->co_argcount + code->co_kwonlyargcount + !!(code->co_flags & CO_VARARGS)
        + !!(code->co_flags & CO_VARKEYWORDS);
    PyObject **activation = alloca((1 + count) * sizeof *activation);
    activation[0] = FUNCTION(frame);
    for (int i = 0; i < count; i++) activation[1 + i] = BORROW(frame->localsplus[i]);
    PyObject *result = site == Py_None ? Py_NewRef(missing) : site ? enter(site, activation, 1 + count) : NULL;
    if (result && Py_IS_TYPE(result, &ResumptionType)) { /* which has the arguments now */
        for (int i = 0; i < count; i++) REPLACE(frame->localsplus[i], Py_None);
        result = drive(result, NULL);
    }
    if ((*was_compiled = result != missing)) return discard(thread, frame), result;
    Py_DECREF(result);
    return _PyEval_EvalFrameDefault(thread, frame, 0);
}

static PyObject *run_watched(PyThreadState *thread, _PyInterpreterFrame *frame) {
    Watch wanted = swap_watch((Watch){0});
    if (!is_watching(wanted)) return _PyEval_EvalFrameDefault(thread, frame, 0);
    int flags = CODE(frame)->co_flags, was_compiled;
    int is_plain_call = flags & CO_OPTIMIZED && !(flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR));
    /* Binding arguments can run other frames first, such as a finaliser's. */
    int is_wanted = !wanted.site || FUNCTION(frame) == wanted.callees;
    PyObject *site = !is_wanted || !is_plain_call ? Py_NewRef(Py_None)
        : wanted.site ? Py_NewRef(wanted.site) : PyObject_CallOneArg(wanted.callees, FUNCTION(frame));
    if (wanted.call && is_wanted) take_arguments(wanted.call);
    if (site == Py_False) { /* the watcher has seen enough */
        Py_SETREF(site, Py_NewRef(Py_None));
        wanted = (Watch){0};
    } else if (site == Py_True) { /* it looks through this frame */
        Py_SETREF(site, Py_NewRef(Py_None));
        swap_watch(wanted);
    }
    PyObject *result = run_from(site, thread, frame, &was_compiled);
    Py_XDECREF(site);
    if (!wanted.site || !is_wanted) swap_watch(wanted);
    return result;
}

static PyObject *run_trapped(Site *site, PyThreadState *thread, _PyInterpreterFrame *frame) {
    long long work = site->work;
    int was_compiled, is_timed = begin_call(site), is_resting = site->is_resting;
    PyObject *result = run_from(Py_NewRef(site), thread, frame, &was_compiled);
    if (is_timed) result = end_call(site, result);
    if (PyTuple_GET_SIZE(call_traps)) /* a rest is timed, so it must not lapse */
        credit = is_resting ? MOST_CREDIT : Py_MIN(credit + (was_compiled ? site->work - work : -MISS_TOLL), MOST_CREDIT);
    install_if_wanted();
    Py_DECREF(site);
    return result;
}

typedef struct { PyThreadState *thread; _PyInterpreterFrame *frame; int throwing; } Evaluation;

static PyObject *evaluate(void *argument) {
    Evaluation *call = argument;
    if (is_cramped() || has_other_evaluator()) { /* the hook withdraws */
        credit = 0, swap_watch((Watch){0}), install_if_wanted();
    }
    if (!call->throwing && is_watching(watch)) return run_watched(call->thread, call->frame);
    if (!call->throwing && credit > 0) {
        for (Py_ssize_t i = 0; !decorated_calls && i < PyTuple_GET_SIZE(call_traps); i++) {
            PyObject *trap = PyTuple_GET_ITEM(call_traps, i);
            if (PyTuple_GET_ITEM(trap, 0) == (PyObject *)CODE(call->frame))
                return run_trapped((Site *)PyTuple_GET_ITEM(trap, 1), call->thread, call->frame);
        }
        tolls += FRAME_TOLL;
        if ((credit -= FRAME_TOLL) <= 0) install_if_wanted();
    }
    return _PyEval_EvalFrameDefault(call->thread, call->frame, call->throwing);
}

static PyObject *evaluate_frame(PyThreadState *thread, _PyInterpreterFrame *frame, int throwing) {
    return call_on_enough_stack(evaluate, &(Evaluation){thread, frame, throwing});
}

/* Let CPython bind the arguments, with its own errors, and take over the frame that it makes. */
PyObject *call_through_hook(PyObject *site, PyObject *function, const DecoratedCall *call) {
    Watch outer = swap_watch((Watch){site, function, call});
    PyObject *result = PyObject_Vectorcall(function, call->args, call->nargsf, call->keywords);
    swap_watch(outer);
    return result;
}
