/* The two things that pijit does to the GIL which CPython has no function for. */
#define Py_BUILD_CORE_MODULE
#include "hook.h"
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>

static struct _gil_runtime_state *gil; /* NULL if this release keeps it elsewhere than the headers said */

#if PY_VERSION_HEX >= 0x030D0000
#define READ(field) (field)
enum { DROP_REQUEST = 1 }; /* a bit of a thread's eval breaker */
#else
#define READ(field) _Py_atomic_load_relaxed(&(field))
#endif

void gil_init(void) {
    PyInterpreterState *interpreter = PyInterpreterState_Get();
    if (interpreter->ceval.recursion_limit != Py_GetRecursionLimit()) return;
#if PY_VERSION_HEX >= 0x030C0000
    struct _gil_runtime_state *found = interpreter->ceval.gil;
#else
    struct _gil_runtime_state *found = &_PyRuntime.ceval.gil;
#endif
    if (found && READ(found->locked) == 1 && (PyThreadState *)READ(found->last_holder) == PyThreadState_Get()) gil = found;
}

int knows_gil(void) { return gil != NULL; }

static void set_drop_request(int value) {
#if PY_VERSION_HEX >= 0x030D0000
    if (value) __atomic_fetch_or(&gil->last_holder->eval_breaker, DROP_REQUEST, __ATOMIC_SEQ_CST);
    else __atomic_fetch_and(&gil->last_holder->eval_breaker, ~(uintptr_t)DROP_REQUEST, __ATOMIC_SEQ_CST);
#else
    struct _ceval_state *state = &PyInterpreterState_Main()->ceval;
    _Py_atomic_store_relaxed(&state->gil_drop_request, value);
    if (value) _Py_atomic_store_relaxed(&state->eval_breaker, 1);
#endif
}

/* Takes the GIL at the holder's next instruction. A thread that waits its turn gets it only where
 * the holder lets go, which is a poor sample of its time, or never if it lets go often and briefly. */
void take_gil_at_once(PyThreadState *thread) {
    if (gil) {
        pthread_mutex_lock(&gil->mutex);
        if (READ(gil->locked)) set_drop_request(1);
        pthread_mutex_unlock(&gil->mutex);
    }
    PyEval_RestoreThread(thread);
}

/* In a copy of the process, by the holder: the threads that were waiting for it are not there. */
void forget_gil_waiters(void) {
    pthread_mutex_init(&gil->mutex, NULL), pthread_mutex_init(&gil->switch_mutex, NULL);
    pthread_cond_init(&gil->cond, NULL), pthread_cond_init(&gil->switch_cond, NULL);
    set_drop_request(0);
}
