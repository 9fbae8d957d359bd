/* Room on the C stack. CPython's own calls use none, but those through pijit do, and so does the
 * compiler. A call that finds too little moves to a new stack, so that only Python's limit remains.
 *
 * A greenlet is a slice of its thread's one stack, and cannot be switched to or from on another. So
 * where there may be greenlets the stack is made longer if it can be, and otherwise used sparingly. */
#include "hook.h"
#if defined(__GLIBC__)
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>
#endif

/* In bytes. Only the pages in use take memory. */
enum { TO_RUN = 192 << 10, TO_COMPILE = 2 << 20, NEW_STACK = 16 << 20, GUARD = 64 << 10 };
enum { FRAMES_TO_RESUME = 60, FRAMES_TO_COMPILE = 1000 };

typedef struct { PyObject *(*function)(void *), *result; void *argument; } Call;

/* Calls go straight on above `middle`. The rest is kept for whatever the user's code calls. */
typedef struct { uintptr_t bottom, middle, top; } Stack;
static _Thread_local Stack stack = {.middle = UINTPTR_MAX}; /* until it has been measured */

/* In bytes. On a stack that is not the known one, nothing can be told or done. */
static uintptr_t room(void) {
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    return here > stack.bottom && here < stack.top ? here - stack.bottom : UINTPTR_MAX;
}

int is_cramped(void) { return room() < TO_RUN; }

/* CPython's own limits */

static int *frames_left(void) {
#if PY_VERSION_HEX >= 0x030C0000
    return &PyThreadState_Get()->py_recursion_remaining;
#else
    return &PyThreadState_Get()->recursion_remaining;
#endif
}

static PyObject *call_directly(PyObject *function, PyObject *const *args, size_t nargsf, PyObject *keywords) {
    return ((_PyCFunctionFast)PyCFunction_GET_FUNCTION(function))(PyCFunction_GET_SELF(function), args, PyVectorcall_NARGS(nargsf));
}

/* 3.11 counts the call of a built-in as a frame, so the user's frames below one would have fewer left. */
int stop_counting_calls(PyObject *module, const char *name) {
    PyObject *function = PyObject_GetAttrString(module, name);
    if (!function) return -1;
    ((PyCFunctionObject *)function)->vectorcall = call_directly;
    return Py_DECREF(function), 0;
}

#if PY_VERSION_HEX >= 0x030E0000
/* 3.14 keeps the stack's bounds just past the public part of a thread's state, which grows from one
 * patch release to the next. */
typedef struct { uintptr_t top, soft_limit, hard_limit; } Bounds;
static size_t bounds_offset;

static Bounds *interpreters_bounds(void) { return (Bounds *)((char *)PyThreadState_Get() + bounds_offset); }

int stacks_init(void) {
    for (bounds_offset = sizeof(PyThreadState) - 64; bounds_offset < sizeof(PyThreadState) + 128; bounds_offset += sizeof(void *)) {
        Bounds *found = interpreters_bounds();
        uintptr_t margin = found->soft_limit - found->hard_limit;
        if (found->top > found->soft_limit && margin >= 4096 && margin <= GUARD && !(margin & (margin - 1))) return 0;
    }
    return PyErr_SetString(PyExc_ImportError, "this release lays out its threads' state in an unknown way"), -1;
}
#else
int stacks_init(void) { return 0; }
#endif

#if !defined(__GLIBC__)
static PyObject *call_with_room(Call call, int compiles) { return call.function(call.argument); }
#else

/* 3.12 and 3.13 count calls through C instead, and would count pijit's. */
static inline PyObject *call_uncounted(Call call) {
#if PY_VERSION_HEX >= 0x030C0000 && PY_VERSION_HEX < 0x030E0000
    enum { FRESH = 800 }; /* the least that any release starts with */
    PyThreadState *thread = PyThreadState_Get();
    int granted = Py_MAX(FRESH - thread->c_recursion_remaining, 0);
    thread->c_recursion_remaining += granted;
    PyObject *result = call.function(call.argument);
    thread->c_recursion_remaining -= granted;
    return result;
#else
    return call.function(call.argument);
#endif
}

static int is_full(void) { return room() < Py_MIN((stack.top - stack.bottom) / 4, TO_RUN / 2); }

static Stack stack_at(void *bottom, size_t size) {
    return (Stack){(uintptr_t)bottom, (uintptr_t)bottom + Py_MAX(size / 2, TO_RUN), (uintptr_t)bottom + size};
}

static Stack threads_stack(void) {
    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes)) return (Stack){0};
    pthread_attr_getstack(&attributes, &bottom, &size);
    pthread_attr_destroy(&attributes);
    return stack_at(bottom, size);
}

static void adopt(Stack another) {
    stack = another;
#if PY_VERSION_HEX >= 0x030E0000
    *interpreters_bounds() = (Bounds){stack.top, stack.bottom + 3 * GUARD, stack.bottom + 2 * GUARD};
#endif
}

/* Moving */

static Call *moving;
static char *spare; /* so that a recursion which goes to and fro at a boundary maps nothing */

static void run_moved(void) {
    Call *call = moving;
    call->result = call_uncounted(*call);
}

static Py_NO_INLINE PyObject *call_on_new_stack(Call call) {
    char *memory = spare;
    spare = NULL;
    if (!memory) {
        memory = mmap(NULL, NEW_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
        if (memory == MAP_FAILED) return is_full() ? PyErr_NoMemory() : call_uncounted(call);
        mprotect(memory, GUARD, PROT_NONE);
    }
    ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = memory, .ss_size = NEW_STACK}, there.uc_link = &here;
    makecontext(&there, run_moved, 0);
    Stack left = stack;
#if PY_VERSION_HEX >= 0x030E0000
    Bounds bounds = *interpreters_bounds();
#endif
    adopt(stack_at(memory, NEW_STACK));
    moving = &call;
    swapcontext(&here, &there);
    stack = left;
#if PY_VERSION_HEX >= 0x030E0000
    *interpreters_bounds() = bounds;
#endif
    if (spare) munmap(spare, NEW_STACK);
    spare = memory;
    return call.result;
}

/* Staying */

/* The first thread's stack grows as far as a limit, which a process may raise. */
static int lengthen(void) {
    struct rlimit limit;
    if (syscall(SYS_gettid) != getpid() || getrlimit(RLIMIT_STACK, &limit) || limit.rlim_cur == limit.rlim_max) return 0;
    if (stack.top != threads_stack().top) return 0; /* it has moved before */
    limit.rlim_cur = Py_MIN(Py_MAX(limit.rlim_cur, 2 * (stack.top - stack.bottom)), limit.rlim_max);
    if (setrlimit(RLIMIT_STACK, &limit)) return 0;
    Stack longer = threads_stack();
    if (longer.top != stack.top || longer.bottom >= stack.bottom) return 0;
    return adopt(longer), 1;
}

static PyObject *greenlet_module(void) { return PyDict_GetItemString(PyImport_GetModuleDict(), "greenlet._greenlet"); }

/* Libraries import greenlet that never start one. */
static int has_used_greenlets(PyObject *module) {
    PyObject *raised[3];
    PyErr_Fetch(&raised[0], &raised[1], &raised[2]); /* what is being thrown into a generator */
    PyObject *count = PyObject_CallMethod(module, "get_total_main_greenlets", NULL);
    int has_used = !count || PyObject_IsTrue(count);
    Py_XDECREF(count);
    PyErr_Restore(raised[0], raised[1], raised[2]);
    return has_used;
}

static Py_NO_INLINE PyObject *call_with_room(Call call, int compiles) {
    if (stack.middle == UINTPTR_MAX) stack = threads_stack();
    if (room() >= (compiles ? TO_COMPILE : stack.middle - stack.bottom)) return call_uncounted(call);
    PyObject *greenlet = compiles ? NULL : greenlet_module(); /* the compiler never switches */
    if (!greenlet) return call_on_new_stack(call);
    if (lengthen() || !is_full()) return call_uncounted(call);
    if (!has_used_greenlets(greenlet)) return call_on_new_stack(call);
    return PyErr_Format(PyExc_RecursionError, "maximum recursion depth exceeded: the C stack of this thread is full");
}
#endif

PyObject *call_on_enough_stack(PyObject *(*function)(void *), void *argument) {
#if defined(__GLIBC__)
    if ((uintptr_t)__builtin_frame_address(0) > stack.middle) return call_uncounted((Call){function, NULL, argument});
#endif
    return call_with_room((Call){function, NULL, argument}, 0);
}

/* Near the limit, CPython alone knows which call raises RecursionError. */
int must_run_plainly(void) {
    return *frames_left() < FRAMES_TO_RESUME || is_cramped() || is_observed() || has_other_evaluator();
}

/* For the rest of one of pijit's threads: the program's recursion limit, profiler and debugger are not for it. */
void set_thread_apart(void) {
    *frames_left() += FRAMES_TO_COMPILE;
    PyThreadState_EnterTracing(PyThreadState_Get());
}

typedef struct { PyObject *object; const char *name; PyObject *first, *second; } MethodCall;

static PyObject *call_method(void *argument) {
    MethodCall *call = argument;
    return PyObject_CallMethod(call->object, call->name, call->second ? "(OO)" : "(O)", call->first, call->second);
}

/* Call a method that may compile. Its frames do not count against the user's limit. */
PyObject *call_with_headroom(PyObject *object, const char *method, PyObject *first, PyObject *second) {
    *frames_left() += FRAMES_TO_COMPILE;
    PyObject *result = call_with_room((Call){call_method, NULL, &(MethodCall){object, method, first, second}}, 1);
    *frames_left() -= FRAMES_TO_COMPILE;
    return result;
}
