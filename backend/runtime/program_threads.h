/* Tells the program's threads from pijit's own, which never touch the program's data. */
#pragma once

#define OWN_THREAD ((unsigned long)-1) /* for a native id */

static inline int is_own_thread(PyThreadState *state) { return state->native_thread_id == OWN_THREAD; }

static inline PyThreadState *new_own_thread(void) {
    PyThreadState *state = PyThreadState_New(PyInterpreterState_Main());
    if (state) state->native_thread_id = OWN_THREAD;
    return state;
}

/* Whether the program has more than one. */
static inline int has_threads(void) {
    int count = 0;
    for (PyThreadState *each = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); each; each = PyThreadState_Next(each))
        count += !is_own_thread(each);
    return count > 1;
}
