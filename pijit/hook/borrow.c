/* Borrows a loop from a frame that is already running it, and gives the frame back afterwards.
 *
 * A trace function is the one place where CPython has saved a running frame's stack, and lets its
 * next instruction be changed, as a debugger's `jump` does. It is set only in short windows. */
#include "frames.h"

enum { TRAP_CODE, TRAP_OFFSET, TRAP_SITE };
enum { INDEX, SITES, HAND_BACKS, OFFSETS, ENDING }; /* the fields of replacement.Loan, a named tuple */
enum { RETURNS = 2, RAISES = 4 };          /* offsets in its ending */


/* In traced lines: how long tracing waits for a loan, a few milliseconds, and what a refusal costs. */
enum { PATIENCE = 100000, REFUSAL = 4000 };
enum { LINE_TOLL = 40 }; /* the nanoseconds that tracing adds to a line */

static PyObject *loop_traps; /* tuple of (code, offset, Site) */
static long lines_left;

static int on_event(PyObject *unused, PyFrameObject *frame, int event, PyObject *argument);

static int is_monitored(void) {
#if PY_VERSION_HEX >= 0x030C0000
    static PyObject *get_tool;
    static const long observers[] = {0, 1, 3, 4}; /* all but the profiler and the optimiser */
    if (!get_tool) get_tool = PyObject_GetAttrString(PySys_GetObject("monitoring"), "get_tool");
    for (size_t i = 0; i < Py_ARRAY_LENGTH(observers); i++) {
        PyObject *name = PyCFunction_GET_FUNCTION(get_tool)(NULL, PyLong_FromLong(observers[i])); /* immortal */
        Py_DECREF(name);
        if (name != Py_None) return 1;
    }
#endif
    return 0;
}

/* Whether a debugger or a coverage tool is at work. */
int is_observed(void) {
    Py_tracefunc function = PyThreadState_Get()->c_tracefunc;
    return (function && function != on_event) || is_monitored();
}

/* In all the program's threads, unless a debugger or a coverage tool is at work in one. */
static void trace_for(long lines) {
    Py_tracefunc wanted = (lines_left = lines) > 0 && !is_monitored() ? on_event : NULL;
    PyThreadState *own = PyThreadState_Get(), *first = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
    int is_shared = 0, must_change = 0;
    for (PyThreadState *each = first; each; each = PyThreadState_Next(each)) {
        is_shared |= each->c_tracefunc && each->c_tracefunc != on_event;
        must_change |= !is_own_thread(each) && each->c_tracefunc != wanted;
    }
    if (must_change && !is_shared) {
#if PY_VERSION_HEX >= 0x030C0000
        PyEval_SetTraceAllThreads(wanted, NULL);
#else
        /* `_PyEval_SetTrace` would run audit hooks, during which a thread could end. */
        for (PyThreadState *each = first; each; each = PyThreadState_Next(each))
            if (!is_own_thread(each)) PyThreadState_EnterTracing(each), each->c_tracefunc = wanted, PyThreadState_LeaveTracing(each);
#endif
    }
    if (own->c_tracefunc == on_event && (is_shared || is_own_thread(own))) PyEval_SetTrace(NULL, NULL);
}

PyObject *catch_loops(PyObject *module, PyObject *traps) {
    if (!PyTuple_CheckExact(traps)) return PyErr_Format(PyExc_TypeError, "the traps must be a tuple");
    Py_XSETREF(loop_traps, Py_NewRef(traps));
    trace_for(PyTuple_GET_SIZE(traps) ? PATIENCE : 0);
    Py_RETURN_NONE;
}

static void empty(_PyInterpreterFrame *frame) {
    Py_ssize_t locals = local_count(frame), size = locals + STACK_TOP(frame) - CODE(frame)->co_nlocalsplus;
    for (Py_ssize_t i = 0; i < size; i++) REPLACE(frame->localsplus[slot_of(frame, locals, i)], NULL);
    SET_STACK_TOP(frame, CODE(frame)->co_nlocalsplus);
}

static void jump(_PyInterpreterFrame *frame, Py_ssize_t offset) {
    INSTRUCTION(frame) = _PyCode_CODE(CODE(frame)) + offset / sizeof(_Py_CODEUNIT);
}

static void refill(_PyInterpreterFrame *frame, Suspension *suspension) {
    Py_ssize_t locals = local_count(frame), size = PyTuple_GET_SIZE(suspension->state) - 1;
    for (Py_ssize_t i = 0; i < size; i++) {
        PyObject *value = PyTuple_GET_ITEM(suspension->state, i);
        if (value == missing) value = NULL;
        frame->localsplus[slot_of(frame, locals, i)] = REFERENCE(value);
    }
    SET_STACK_TOP(frame, slot_of(frame, locals, size));
}

static void hand_back(_PyInterpreterFrame *frame, Suspension *suspension, PyObject *offsets) {
    refill(frame, suspension);
    jump(frame, PyLong_AsSsize_t(PyTuple_GET_ITEM(offsets, PyLong_AsSsize_t(suspension->index))));
}

/* A resume function has finished the frame's work, its handlers and its traceback included. So the
 * frame is given code that only returns, or raises again, what is on its stack. */
static void end(_PyInterpreterFrame *frame, PyObject *ending, PyObject *value, Py_ssize_t offset) {
    frame->localsplus[CODE(frame)->co_nlocalsplus] = REFERENCE(value);
    SET_STACK_TOP(frame, CODE(frame)->co_nlocalsplus + 1);
    SET_CODE(frame, ending);
    jump(frame, offset);
}

/* The frame is hidden meanwhile, since resume functions stand in for it. Steals the suspension. */
static void borrow(PyThreadState *thread, _PyInterpreterFrame *frame, Suspension *suspension, PyObject *loan) {
    Py_SETREF(suspension->index, Py_NewRef(PyTuple_GET_ITEM(loan, INDEX)));
    trace_for(0);
    CURRENT_FRAME(thread) = frame->previous;
    PyThreadState_LeaveTracing(thread);
    Site *interpreted;
    PyObject *next = reenter(FUNCTION(frame), PyTuple_GET_ITEM(loan, SITES), suspension, &interpreted);
    Py_DECREF(suspension);
    Py_XDECREF(interpreted);
    next = drive(next, PyTuple_GET_ITEM(loan, HAND_BACKS));
    PyThreadState_EnterTracing(thread);
    CURRENT_FRAME(thread) = frame;
    if (!next) end(frame, PyTuple_GET_ITEM(loan, ENDING), next = take_exception(), RAISES);
    else if (!Py_IS_TYPE(next, &SuspensionType)) end(frame, PyTuple_GET_ITEM(loan, ENDING), next, RETURNS);
    else hand_back(frame, (Suspension *)next, PyTuple_GET_ITEM(loan, OFFSETS));
    Py_DECREF(next);
    if (PyTuple_GET_SIZE(loop_traps)) trace_for(PATIENCE); /* the loop may soon start again */
}

/* The site looks at the state, and gives a Loan if it has code for it, or None. The frame is empty
 * meanwhile, so that guards count the references that they will find when the loop is entered. */
static int offer(PyThreadState *thread, _PyInterpreterFrame *frame, PyObject *site) {
    Suspension *suspension = copy_state(frame, Py_None, local_count(frame), STACK_TOP(frame) - CODE(frame)->co_nlocalsplus);
    if (!suspension) return -1;
    empty(frame);
    PyObject *loan = call_with_headroom(site, "arrive", FUNCTION(frame), suspension->state);
    if (loan && loan != Py_None) borrow(thread, frame, suspension, loan);
    else {
        refill(frame, suspension);
        Py_DECREF(suspension);
        trace_for(lines_left - REFUSAL);
    }
    Py_XDECREF(loan);
    return loan ? 0 : -1;
}

static int on_event(PyObject *unused, PyFrameObject *object, int event, PyObject *argument) {
    if (event != PyTrace_LINE) return 0;
    _PyInterpreterFrame *frame = object->f_frame;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(loop_traps); i++) {
        PyObject **trap = &PyTuple_GET_ITEM(PyTuple_GET_ITEM(loop_traps, i), 0);
        if (trap[TRAP_CODE] != (PyObject *)CODE(frame) || PyLong_AsLong(trap[TRAP_OFFSET]) != PyFrame_GetLasti(object)) continue;
        int has_own_namespace = !(CODE(frame)->co_flags & CO_OPTIMIZED) && frame->f_locals != frame->f_globals;
        if (has_own_namespace || decorated_calls || must_run_plainly()) break;
        PyObject *site = Py_NewRef(trap[TRAP_SITE]);
        int status = offer(PyThreadState_Get(), frame, site);
        return Py_DECREF(site), status;
    }
    tolls += LINE_TOLL;
    if (--lines_left <= 0) trace_for(0);
    return 0;
}
