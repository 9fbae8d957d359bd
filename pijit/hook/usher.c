/* Gets the background thread its turn at the GIL.
 *
 * CPython forces a switch only after a wait in which the GIL was never let go. A program of many
 * small NumPy calls lets go every few microseconds and takes it back before a waiting thread wakes,
 * so that thread can starve for seconds. The usher then asks the main thread to step aside. */
#include "hook.h"
#include <math.h>
#include <pthread.h>
#include <time.h>

static const double BETWEEN_REQUESTS = 0.002, LONGEST_SLEEP = 0.05;

static pthread_t usher;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static PyThread_type_lock on_duty; /* released to send it away */
static double due = INFINITY;
static int is_dismissed;
static _Atomic int has_asked;

static int step_aside(void *unused) {
    Py_BEGIN_ALLOW_THREADS
    nanosleep(&(struct timespec){.tv_nsec = 30000}, NULL);
    Py_END_ALLOW_THREADS
    has_asked = 0;
    return collect_if_postponed();
}

static void *watch(void *unused) {
    double pause = BETWEEN_REQUESTS;
    while (PyThread_acquire_lock_timed(on_duty, 1e6 * pause, 0) != PY_LOCK_ACQUIRED) {
        pthread_mutex_lock(&mutex);
        double left = due - 1e-9 * now();
        if (left <= 0 && !is_dismissed && !has_asked) {
            has_asked = 1;
            if (Py_AddPendingCall(step_aside, NULL) < 0) has_asked = 0;
        }
        pthread_mutex_unlock(&mutex);
        pause = left <= 0 ? BETWEEN_REQUESTS : fmin(left, LONGEST_SLEEP);
    }
    return NULL;
}

/* The background thread calls these two, around all that it does. */
int start_usher(void) {
    if (!(on_duty = PyThread_allocate_lock())) return 0;
    PyThread_acquire_lock(on_duty, WAIT_LOCK);
    if (!pthread_create(&usher, NULL, watch, NULL)) return 1;
    return PyThread_free_lock(on_duty), 0;
}

void stop_usher(void) {
    PyThread_release_lock(on_duty);
    pthread_join(usher, NULL);
    PyThread_free_lock(on_duty);
}

/* want_turns(seconds): the background thread needs the GIL from then on. None: never again, which
 * must be said before the interpreter ends. */
PyObject *want_turns(PyObject *module, PyObject *seconds) {
    double delay = seconds == Py_None ? INFINITY : PyFloat_AsDouble(seconds);
    if (PyErr_Occurred()) return NULL;
    pthread_mutex_lock(&mutex);
    due = 1e-9 * now() + delay;
    is_dismissed |= seconds == Py_None;
    pthread_mutex_unlock(&mutex);
    Py_RETURN_NONE;
}
