/* The sampler's thread. Python's own would take the program's signals, could not be joined for
 * certain before a fork, and would have to wait its turn at the GIL. */
#include "hook.h"
#include <pthread.h>
#include <signal.h>

PyAPI_FUNC(int) _PyOS_IsMainThread(void); /* from 3.13, only a private header has it */

enum { STACK_SIZE = 4 << 20 };
enum { GLANCE = 4000 }; /* microseconds between looks for the helper's messages */

static pthread_t thread;
static PyThread_type_lock on_duty; /* released to send it away; NULL while there is no thread */

/* For so many seconds, or until the helper has sent something. Gives whether it is still on duty. */
static int doze(PyThread_type_lock duty, double seconds, int letters) {
    for (long long left = 1e6 * seconds; left > 0; left -= GLANCE) {
        if (PyThread_acquire_lock_timed(duty, Py_MIN(left, GLANCE), 0) == PY_LOCK_ACQUIRED) return 0;
        if (helper_letters() != letters) break;
        if (letters < 0) return PyThread_acquire_lock_timed(duty, Py_MAX(left - GLANCE, 0), 0) != PY_LOCK_ACQUIRED;
    }
    return 1;
}

static void *run(void *tick) {
    PyThread_type_lock duty = on_duty;
    PyThreadState *state = new_own_thread();
    if (!state) return NULL;
    take_gil_at_once(state), set_thread_apart(), PyEval_SaveThread();
    int letters = -1;
    for (double pause = 0.004; doze(duty, pause, letters);) {
        take_gil_at_once(state);
        letters = helper_letters();
        int has_postponed = postpone();
        PyObject *seconds = PyObject_CallNoArgs(tick);
        pause = seconds ? PyFloat_AsDouble(seconds) : 1e6;
        if (!seconds) PyErr_WriteUnraisable(tick);
        Py_XDECREF(seconds);
        if (has_postponed) stop_postponing();
        PyEval_SaveThread();
    }
    PyEval_RestoreThread(state);
    Py_DECREF(tick);
    PyThreadState_Clear(state);
    PyThreadState_DeleteCurrent();
    return NULL;
}

static int is_stopping; /* another thread may ask meanwhile */

static void forget(void) { on_duty = NULL, is_stopping = 0; }

/* Unless it runs already. It calls a function, which gives the seconds until the next call. It must
 * be stopped before the interpreter ends. */
PyObject *start_sampler(PyObject *module, PyObject *tick) {
    static int has_registered;
    if (!has_registered++) pthread_atfork(NULL, NULL, forget);
    if (on_duty) Py_RETURN_NONE;
    if (!(on_duty = PyThread_allocate_lock())) return PyErr_NoMemory();
    PyThread_acquire_lock(on_duty, WAIT_LOCK);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    sigset_t blocked, previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV), sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    if (pthread_create(&thread, &attributes, run, Py_NewRef(tick))) {
        PyThread_free_lock(on_duty);
        on_duty = NULL;
        Py_DECREF(tick);
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    Py_RETURN_NONE;
}

PyObject *stop_sampler(PyObject *module, PyObject *unused) {
    if (!on_duty || is_stopping || is_own_thread(PyThreadState_Get())) Py_RETURN_NONE;
    is_stopping = 1;
    PyThread_release_lock(on_duty);
    Py_BEGIN_ALLOW_THREADS
    pthread_join(thread, NULL);
    Py_END_ALLOW_THREADS
    PyThread_free_lock(on_duty);
    on_duty = NULL, is_stopping = 0;
    Py_RETURN_NONE;
}

static int call_once(void *function) {
    PyObject *result = PyObject_CallNoArgs(function);
    Py_DECREF(function);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

/* Has the main thread call a function when it next runs Python code. */
PyObject *call_soon(PyObject *module, PyObject *function) {
    if (Py_AddPendingCall(call_once, Py_NewRef(function)) < 0 && call_once(function) < 0) return NULL;
    Py_RETURN_NONE;
}

/* Whether another thread holds a lock. Python code could be interrupted before it had let go. */
PyObject *is_taken(PyObject *module, PyObject *lock) {
    PyObject *result = PyObject_CallMethod(lock, "acquire", "O", Py_False);
    int was_free = result == Py_True;
    if (was_free) Py_SETREF(result, PyObject_CallMethod(lock, "release", NULL));
    return result ? (Py_DECREF(result), PyBool_FromLong(!was_free)) : NULL;
}

/* Whether this is the thread that runs signal handlers. */
PyObject *is_main_thread(PyObject *module, PyObject *unused) { return PyBool_FromLong(_PyOS_IsMainThread()); }
