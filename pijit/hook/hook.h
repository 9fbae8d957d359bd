/* What the hook's files share. Only those that include frames.h know CPython's internals. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include "../backend/runtime/program_threads.h"

/* A place where compiled code is entered. sites.py subclasses it, and supplies `miss`. */
typedef struct {
    PyObject_HEAD
    PyObject *versions;        /* tuple of Version; replaced whole, never changed in place */
    Py_ssize_t favourite;      /* the position of the version whose program ran last */
    long long work;            /* what its versions have done, as their programs count it */
    long long patience;        /* plain runs until `warm_up` is called; none if it is zero */
    char is_resting;           /* whether its code runs plainly for now, so as to be timed */
    char drops_arguments;      /* of a call: whether the function may rebind a parameter */
    char is_timed;             /* whether the rest are kept. Times are in nanoseconds. */
    long long program_time;    /* in its versions' programs */
    long long plain_runs, plain_time; /* from here to the next site */
    long long review_after;    /* that much more time in calls, `review` is called; while it is zero none is timed */
    long long calls, call_time, calls_under_way, last_event; /* time counts once, however many are under way */
} Site;

/* Where a frame carries on. Calling one runs the frame to its end. */
typedef struct {
    PyObject_HEAD
    PyObject *function; /* the user's function */
    PyObject *runner;   /* a resume function for it */
    PyObject *state;    /* list: the frame's locals, then its stack */
    PyObject *pending;  /* an inlined callee's Resumption, an exception to raise, or None */
    PyObject *sites;    /* maps an instruction's index to the Site that compiles from there */
    PyObject *callees;  /* maps a called function to its Site, None or False (stop); None to leave callees alone */
} Resumption;

/* A frame that stopped at an instruction, so that compiled code can take over. */
typedef struct { PyObject_HEAD PyObject *index, *state; } Suspension;

/* Declares a type whose fields, from `first` to `last`, are all references. */
#define HOLDS_REFERENCES(Type, first, last) \
    static int Type##_traverse(Type *self, visitproc visit, void *arg) { \
        for (PyObject **field = &self->first; field <= &self->last; field++) Py_VISIT(*field); \
        return 0; \
    } \
    static void Type##_dealloc(Type *self) { \
        if (PyObject_IS_GC((PyObject *)self)) PyObject_GC_UnTrack(self); \
        if (Py_TYPE(self)->tp_weaklistoffset) PyObject_ClearWeakRefs((PyObject *)self); \
        for (PyObject **field = &self->first; field <= &self->last; field++) Py_CLEAR(*field); \
        Py_TYPE(self)->tp_free(self); \
    }
#define TYPE_HEAD(Type, flags) \
    PyVarObject_HEAD_INIT(NULL, 0) .tp_name = "pijit.hook._hook." #Type, .tp_basicsize = sizeof(Type), \
    .tp_flags = Py_TPFLAGS_DEFAULT | (flags), .tp_dealloc = (destructor)Type##_dealloc, \
    .tp_traverse = (traverseproc)Type##_traverse

/* dispatch.c. `enter` gives `missing` when the frame is to run plainly. */
extern PyTypeObject SiteType, ResumptionType, SuspensionType;
extern PyObject *missing;           /* stands for an unbound local, and for NULL on the stack */
extern unsigned long native_thread; /* the thread that last entered a program, until one ends */
long long now(void);
int begin_call(Site *site);
PyObject *end_call(Site *site, PyObject *result);
PyObject *take_exception(void);
PyObject *enter(PyObject *site, PyObject *const *activation, Py_ssize_t count);
PyObject *reenter(PyObject *function, PyObject *sites, Suspension *suspension, Site **interpreted);
PyObject *new_resumption(PyObject *const *fields);
PyObject *drive(PyObject *next, PyObject *hand_backs);

/* routes.c */
PyObject *follow_route(PyObject *route, PyObject *loaded, PyObject *outcome);

/* writes.c */
PyObject *follow_recipe(PyObject *recipe, PyObject *loaded, PyObject *outcome);
PyObject *follow_recipes(PyObject *recipes, PyObject *loaded, PyObject *outcome);
int write_back(PyObject *writes, PyObject *loaded, PyObject *outcome);

/* polls.c */
extern PyTypeObject PollType;
enum { LOADED, RECHECK, FIRST_POLL }; /* the items of a run's entry, a list that dispatch.c makes */
int is_entry_current(PyObject *entry);
int polls_init(void);
PyObject *may_switch_threads(PyObject *module, PyObject *unused);
PyObject *may_be_interrupted(PyObject *module, PyObject *unused);

/* callouts.c */
PyObject *call_out(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *proceed(PyObject *module, PyObject *const *unused, Py_ssize_t count);

/* decorated.c */
extern PyTypeObject DispatcherType;
extern _Thread_local int decorated_calls; /* in progress; their options rule all that they call */

/* arguments.c */
typedef struct { PyObject *callee, *const *args; size_t nargsf; PyObject *keywords; } DecoratedCall;
void take_arguments(const DecoratedCall *call);

/* intercept.c. What this thread wants from the next Python frame: with a site, `callees` is the
 * one function to give it. Without, it is called with each function and names a site. */
typedef struct { PyObject *site, *callees; const DecoratedCall *call; } Watch;
extern int watching_threads;
extern long long tolls; /* the nanoseconds that traps have cost other code, since they were last collected */
PyObject *collect_tolls(PyObject *module, PyObject *unused);
Watch swap_watch(Watch wanted);
PyObject *call_through_hook(PyObject *site, PyObject *function, const DecoratedCall *call);
PyObject *catch_calls(PyObject *module, PyObject *traps);
int has_other_evaluator(void);
void forget_other_threads(void);

/* frames.c */
PyObject *run_resumption(Resumption *resumption);
PyObject *restore_frame(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *suspend_frame(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* sample.c */
PyObject *sample_stacks(PyObject *module, PyObject *unused);
PyObject *names_arrays(PyObject *module, PyObject *arguments);

/* collector.c */
int collector_init(void);
PyObject *postpone_collections(PyObject *module, PyObject *unused);
PyObject *resume_collections(PyObject *module, PyObject *unused);
int postpone(void);
void stop_postponing(void);

/* gil.c */
void gil_init(void);
int knows_gil(void);
void take_gil_at_once(PyThreadState *thread);
void forget_gil_waiters(void);

/* helper.c */
int helper_letters(void);
PyObject *start_helper(PyObject *module, PyObject *function);
PyObject *send_to_program(PyObject *module, PyObject *data);
PyObject *look_at_helper(PyObject *module, PyObject *unused);
PyObject *end_helper(PyObject *module, PyObject *unused);

/* background.c */
PyObject *start_sampler(PyObject *module, PyObject *tick);
PyObject *stop_sampler(PyObject *module, PyObject *unused);
PyObject *is_taken(PyObject *module, PyObject *lock);
PyObject *is_main_thread(PyObject *module, PyObject *unused);
PyObject *call_soon(PyObject *module, PyObject *function);

/* borrow.c */
PyObject *catch_loops(PyObject *module, PyObject *traps);
int is_observed(void);

/* stacks.c */
PyObject *call_on_enough_stack(PyObject *(*function)(void *), void *argument);
PyObject *call_with_headroom(PyObject *object, const char *method, PyObject *first, PyObject *second);
void set_thread_apart(void);
int must_run_plainly(void);
int is_cramped(void);
int stacks_init(void);
int stop_counting_calls(PyObject *module, const char *name);
