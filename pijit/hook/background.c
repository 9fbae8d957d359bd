/* The one background thread. Python's own would take the program's signals, could not be joined
 * for certain before a fork, and would run on inside LLVM while `exit` destroys LLVM's statics. */
#include "hook.h"
#include <pthread.h>
#include <signal.h>

PyAPI_FUNC(int) _PyOS_IsMainThread(void); /* from 3.13, only a private header has it */

enum { STACK_SIZE = 16 << 20, HALT = SIGURG };

static pthread_t thread;
static PyThreadState *own_state;
static int is_running;
static PyThread_type_lock has_state; /* its starter waits, or the interpreter might be gone by then */

static void *run(void *function) {
    PyThreadState *state = own_state = PyThreadState_New(PyInterpreterState_Main());
    PyThread_release_lock(has_state);
    if (!state) return NULL;
    int has_usher = start_usher();
    PyEval_RestoreThread(state);
    PyObject *result = PyObject_CallNoArgs(function);
    if (!result) PyErr_WriteUnraisable(function);
    Py_XDECREF(result);
    Py_DECREF(function);
    PyThreadState_Clear(state);
    own_state = NULL;
    PyThreadState_DeleteCurrent();
    if (has_usher) stop_usher();
    return NULL;
}

/* Not for ever: it may hold a lock of malloc's that the exit needs. */
static void doze(int number) { nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL); }

static void halt(void) {
    if (!is_running) return;
    signal(HALT, doze);
    pthread_kill(thread, HALT);
}

static void forget(void) { is_running = 0, own_state = NULL; }

PyObject *start_background(PyObject *module, PyObject *function) {
    if (!has_state) {
        if (!(has_state = PyThread_allocate_lock())) return PyErr_NoMemory();
        Py_AtExit(halt);
        pthread_atfork(NULL, NULL, forget);
    }
    PyThread_acquire_lock(has_state, WAIT_LOCK);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (const int *number = (int[]){HALT, SIGSEGV, SIGBUS, 0}; *number; number++) sigdelset(&blocked, *number);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    is_running = !pthread_create(&thread, &attributes, run, Py_NewRef(function));
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    if (is_running) PyThread_acquire_lock(has_state, WAIT_LOCK);
    else Py_DECREF(function);
    PyThread_release_lock(has_state);
    return PyBool_FromLong(is_running);
}

PyObject *join_background(PyObject *module, PyObject *unused) {
    if (is_running) {
        is_running = 0;
        Py_BEGIN_ALLOW_THREADS
        pthread_join(thread, NULL);
        Py_END_ALLOW_THREADS
    }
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

/* Whether this is the thread that runs signal handlers. */
PyObject *is_main_thread(PyObject *module, PyObject *unused) { return PyBool_FromLong(_PyOS_IsMainThread()); }

int is_background(PyThreadState *state) { return state == own_state; }

/* Whether the program has more than one of its own. */
int has_threads(void) {
    int count = 0;
    for (PyThreadState *each = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); each; each = PyThreadState_Next(each))
        count += !is_background(each);
    return count > 1;
}
