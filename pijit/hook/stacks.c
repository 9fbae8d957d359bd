/* Deep recursion. CPython's own calls use no C stack, but those through pijit do. So when they
 * have used a little of one stack they move to a new one, and only Python's limit remains. */
#include "frames.h"
#if defined(__GLIBC__)
#include <sys/mman.h>
#include <ucontext.h>
#endif
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_tstate.h>
#endif

/* Most of a stack is left for whatever the user's code calls. Only pages in use take memory. */
enum { SHARE = 64 << 10, STACK_SIZE = 8 << 20, GUARD = 64 << 10 };
enum { FRAMES_TO_RESUME = 60, FRAMES_TO_COMPILE = 1000 };

static int *frames_left(void) {
#if PY_VERSION_HEX >= 0x030C0000
    return &PyThreadState_Get()->py_recursion_remaining;
#else
    return &PyThreadState_Get()->recursion_remaining;
#endif
}

/* Near the limit, CPython alone knows which call raises RecursionError. */
int must_run_plainly(void) { return *frames_left() < FRAMES_TO_RESUME || is_observed(); }

/* Call a method that may compile. Its frames do not count against the user's limit. */
PyObject *call_with_headroom(PyObject *object, const char *method, PyObject *first, PyObject *second) {
    *frames_left() += FRAMES_TO_COMPILE;
    PyObject *result = PyObject_CallMethod(object, method, second ? "(OO)" : "(O)", first, second);
    *frames_left() -= FRAMES_TO_COMPILE;
    return result;
}

#if !defined(__GLIBC__)
PyObject *call_on_enough_stack(PyObject *(*function)(void *), void *argument) { return function(argument); }
#else

typedef struct { PyObject *(*function)(void *), *result; void *argument; } Call;
static _Thread_local char *outermost; /* where pijit first used this stack */
static Call *moving;
static char *spare; /* so that a recursion which goes to and fro at a boundary maps nothing */

static void run_moved(void) {
    Call *call = moving;
    outermost = NULL;
    call->result = call_on_enough_stack(call->function, call->argument);
}

/* From 3.12, CPython has a limit of its own for the C stack, which has to follow. */
static void switch_stacks(ucontext_t *here, ucontext_t *there) {
#if PY_VERSION_HEX >= 0x030E0000
    _PyThreadStateImpl *thread = (_PyThreadStateImpl *)PyThreadState_Get();
    uintptr_t top = thread->c_stack_top, soft = thread->c_stack_soft_limit, hard = thread->c_stack_hard_limit;
    uintptr_t bottom = (uintptr_t)there->uc_stack.ss_sp;
    thread->c_stack_top = bottom + STACK_SIZE;
    thread->c_stack_soft_limit = bottom + 4 * GUARD, thread->c_stack_hard_limit = bottom + 2 * GUARD;
    swapcontext(here, there);
    thread->c_stack_top = top, thread->c_stack_soft_limit = soft, thread->c_stack_hard_limit = hard;
#elif PY_VERSION_HEX >= 0x030C0000
    enum { FRESH = 1500 }; /* the least that any release starts with */
    PyThreadState *thread = PyThreadState_Get();
    int remaining = thread->c_recursion_remaining;
    thread->c_recursion_remaining = Py_MAX(remaining, FRESH);
    swapcontext(here, there);
    thread->c_recursion_remaining = remaining;
#else
    swapcontext(here, there);
#endif
}

static Py_NO_INLINE PyObject *call_on_new_stack(Call call) {
    char *stack = spare, *left = outermost;
    spare = NULL;
    if (!stack) {
        stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
        if (stack == MAP_FAILED) return call.function(call.argument); /* this one may yet be enough */
        mprotect(stack, GUARD, PROT_NONE);
    }
    ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE}, there.uc_link = &here;
    makecontext(&there, run_moved, 0);
    moving = &call;
    switch_stacks(&here, &there);
    outermost = left;
    if (spare) munmap(spare, STACK_SIZE);
    spare = stack;
    return call.result;
}

PyObject *call_on_enough_stack(PyObject *(*function)(void *), void *argument) {
    char *here = __builtin_frame_address(0);
    if (outermost)
        return outermost - here < SHARE ? function(argument) : call_on_new_stack((Call){function, NULL, argument});
    outermost = here;
    PyObject *result = function(argument);
    outermost = NULL;
    return result;
}
#endif
