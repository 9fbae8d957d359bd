/* Dispatch: from a call to the compiled version whose guards hold, and on through its exits.
 * It is in C so that no frame of pijit's stands between the user's frames. */
#include "hook.h"
#include <alloca.h>
#include <structmember.h>

PyObject *missing;
unsigned long native_thread;

/* The fields of versions.Version, a named tuple. */
enum { TABLE, PROGRAM, INPUT_COUNT, RECHECKS, PLANS, ROUTES, LEAVE, HOLDS_COLLECTOR };
enum { WRITES, RESULT, ITEMS }; /* of snapshots.Plan */
enum { CAUSES = 16 };           /* as in exits.py */

long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void add_call_time(Site *site) {
    long long time = now(), passed = site->calls_under_way ? time - site->last_event : 0;
    site->last_event = time, site->call_time += passed;
    if (site->review_after) site->review_after = Py_MAX(site->review_after - passed, 1);
}

/* Gives whether the call is timed, and so needs `end_call`. */
int begin_call(Site *site) {
    if (!site->review_after) return 0;
    add_call_time(site), site->calls_under_way++;
    return 1;
}

/* Steals the call's result, and gives it back. */
PyObject *end_call(Site *site, PyObject *result) {
    add_call_time(site), site->calls_under_way--, site->calls++;
    if (!result || site->review_after != 1 || must_run_plainly()) return result;
    site->review_after = 0;
    PyObject *done = PyObject_CallMethod((PyObject *)site, "review", NULL);
    if (!done) Py_CLEAR(result);
    Py_XDECREF(done);
    return result;
}

static PyObject *pack(PyObject *const *items, Py_ssize_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) PyTuple_SET_ITEM(tuple, i, Py_NewRef(items[i]));
    return tuple;
}

PyObject *take_exception(void) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyException_SetTraceback(error, traceback ? traceback : Py_None);
    Py_DECREF(type);
    Py_XDECREF(traceback);
    return error;
}

/* Signal handlers run in any Python code, so also in pijit's between two of the user's
 * instructions. What they raise belongs in the user's frame, where `except` and `finally` can see
 * it, and Ctrl-C needs none of pijit's traceback. */
static PyObject *take_interruption(void) {
    PyObject *error = take_exception();
    if (PyErr_GivenExceptionMatches(error, PyExc_KeyboardInterrupt)) PyException_SetTraceback(error, Py_None);
    return error;
}

static PyObject *leave(PyObject *version, PyObject *function, PyObject *loaded, PyObject *outcome) {
    PyObject *callable = PyTuple_GET_ITEM(version, LEAVE), *arguments[] = {function, loaded, outcome};
    PyObject *route = Py_XNewRef(PyDict_GetItem(PyTuple_GET_ITEM(version, ROUTES), PyTuple_GET_ITEM(outcome, 0)));
    PyObject *next = route ? follow_route(route, loaded, outcome) : NULL;
    Py_XDECREF(route);
    if (!next && !PyErr_Occurred()) next = PyObject_Vectorcall(callable, arguments, 3, NULL);
    if (next) return next;
    return PyObject_CallFunction(callable, "OOON", function, loaded, outcome, take_interruption());
}

static PyObject *run_program(PyObject *version, PyObject *loaded) {
    PyObject *program = PyTuple_GET_ITEM(version, PROGRAM), **inputs = &PyTuple_GET_ITEM(loaded, 0);
    Py_ssize_t input_count = PyLong_AsSsize_t(PyTuple_GET_ITEM(version, INPUT_COUNT));
    if (PyTuple_GET_ITEM(version, RECHECKS) == Py_None) return PyObject_Vectorcall(program, inputs, input_count, NULL);
    /* The first input of a graph that polls or calls out is what it needs to run its guards again. */
    PyObject **all = alloca((1 + input_count) * sizeof *all);
    if (!(all[0] = PyList_New(3))) return NULL;
    PyList_SET_ITEM(all[0], LOADED, Py_NewRef(loaded));
    PyList_SET_ITEM(all[0], RECHECK, Py_NewRef(PyTuple_GET_ITEM(version, RECHECKS)));
    PyList_SET_ITEM(all[0], FIRST_POLL, Py_NewRef(Py_None));
    memcpy(all + 1, inputs, input_count * sizeof *all);
    PyObject *outcome = PyObject_Vectorcall(program, all, 1 + input_count, NULL);
    Py_DECREF(all[0]);
    return outcome;
}

static PyObject *run_plainly(Site *site) {
    if (site->patience && !--site->patience) {
        PyObject *done = PyObject_CallMethod((PyObject *)site, "warm_up", NULL);
        if (!done) return NULL;
        Py_DECREF(done);
    }
    return Py_NewRef(missing);
}

static void release(int *holds_collector) {
    if (*holds_collector) PyGC_Enable();
    *holds_collector = 0;
}

/* A program that is Python code can be interrupted before it has begun. Then it counts as not found. */
static PyObject *run_version(Site *site, PyObject *version, PyObject *loaded, PyObject *const *activation, int *holds_collector, int *found) {
    if (PyTuple_GET_ITEM(version, PROGRAM) == Py_None) return run_plainly(site);
    long long start = site->is_timed ? now() : 0;
    native_thread = PyThreadState_Get()->thread_id;
    PyObject *outcome = run_program(version, loaded);
    native_thread = 0;
    if (start) site->program_time += now() - start;
    if (!(*found = outcome != NULL)) return NULL;
    site->work += PyLong_AsLongLong(PyTuple_GET_ITEM(outcome, 1));
    long way_out = PyLong_AsLong(PyTuple_GET_ITEM(outcome, 0));
    PyObject **plan = &PyTuple_GET_ITEM(PyTuple_GET_ITEM(PyTuple_GET_ITEM(version, PLANS), way_out / CAUSES), 0);
    int has_failed = write_back(plan[WRITES], loaded, outcome) < 0;
    release(holds_collector);
    PyObject *next = has_failed ? NULL
        : plan[RESULT] != Py_None && way_out % CAUSES == 0 ? Py_NewRef(follow_recipe(plan[RESULT], loaded, outcome))
        : plan[ITEMS] != Py_None && way_out % CAUSES == 0 ? follow_recipes(plan[ITEMS], loaded, outcome)
        : leave(version, activation[0], loaded, outcome);
    Py_DECREF(outcome);
    /* An exception that came too late for any frame to catch is the call's own. */
    if (next && Py_IS_TYPE(next, &ResumptionType) && ((Resumption *)next)->runner == Py_None) {
        PyObject *error = ((Resumption *)next)->pending;
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_CLEAR(next);
    }
    return next;
}

static int has_program(PyObject *versions, Py_ssize_t position) {
    return position < PyTuple_GET_SIZE(versions) && PyTuple_GET_ITEM(PyTuple_GET_ITEM(versions, position), PROGRAM) != Py_None;
}

/* Run a version whose guards hold, and set *found. Steals the versions. The favourite is tried first,
 * and the rest in order. A plain one is never the favourite, since its guards admit too much. */
static PyObject *try_versions(Site *site, PyObject *versions, PyObject *const *activation, Py_ssize_t count, int *found) {
    PyObject *next = NULL, *loaded;
    Py_ssize_t favourite = versions && has_program(versions, site->favourite) ? site->favourite : 0;
    for (Py_ssize_t i = 0; versions && !*found && i < PyTuple_GET_SIZE(versions); i++) {
        Py_ssize_t position = i ? i - (i <= favourite) : favourite;
        PyObject *version = PyTuple_GET_ITEM(versions, position);
        int holds_collector = PyTuple_GET_ITEM(version, HOLDS_COLLECTOR) == Py_True && PyGC_Disable();
        loaded = PyObject_Vectorcall(PyTuple_GET_ITEM(version, TABLE), activation, count, NULL);
        if ((*found = loaded && loaded != Py_None)) {
            site->favourite = position;
            next = run_version(site, version, loaded, activation, &holds_collector, found);
        }
        release(&holds_collector);
        Py_XDECREF(loaded);
        if (!next && PyErr_Occurred()) break;
    }
    Py_XDECREF(versions);
    return next;
}

static PyObject *find_and_run(Site *site, PyObject *const *activation, Py_ssize_t count, int *found) {
    if (site->is_resting || must_run_plainly()) return Py_NewRef(missing);
    PyObject *next = try_versions(site, Py_NewRef(site->versions), activation, count, found);
    if (*found || PyErr_Occurred()) return next;
    PyObject *packed = pack(activation, count);
    PyObject *versions = packed ? call_with_headroom((PyObject *)site, "miss", packed, NULL) : NULL;
    Py_XDECREF(packed);
    next = try_versions(site, versions, activation, count, found);
    return *found || PyErr_Occurred() ? next : Py_NewRef(missing);
}

/* The activation is the function, then its state. Gives a result, a Resumption or `missing`. */
PyObject *enter(PyObject *site, PyObject *const *activation, Py_ssize_t count) {
    int found = 0;
    return find_and_run((Site *)site, activation, count, &found);
}

/* Go on from a suspension. If CPython has to, *interpreted is a reference to the site. */
PyObject *reenter(PyObject *function, PyObject *sites, Suspension *suspension, Site **interpreted) {
    Py_ssize_t count = 1 + PyTuple_GET_SIZE(suspension->state);
    PyObject **activation = alloca(count * sizeof *activation);
    activation[0] = function;
    memcpy(activation + 1, &PyTuple_GET_ITEM(suspension->state, 0), (count - 1) * sizeof *activation);
    int found = 0;
    PyObject *site = PyObject_GetItem(sites, suspension->index);
    PyObject *next = site ? find_and_run((Site *)site, activation, count, &found) : NULL;
    int is_state_current = !found || next == missing;
    *interpreted = next == missing ? (Site *)Py_NewRef(site) : NULL;
    if (*interpreted)
        Py_SETREF(next, PyObject_CallMethod(site, "interpret", "OOO", function, suspension->state, is_observed() ? Py_True : Py_False));
    if (!next && is_state_current)
        next = PyObject_CallMethod(sites, "interrupt", "OOON", function, suspension->index, suspension->state, take_interruption());
    Py_XDECREF(site);
    return next;
}

/* Before 3.14 a frame drops its locals from the first on, and a tuple always from the last. */
static void let_go(Suspension *suspension) {
    PyObject *state = suspension->state;
    for (Py_ssize_t i = 0; PY_VERSION_HEX < 0x030E0000 && Py_REFCNT(state) == 1 && i < PyTuple_GET_SIZE(state); i++)
        Py_SETREF(PyTuple_GET_ITEM(state, i), Py_NewRef(Py_None));
    Py_DECREF(suspension);
}

/* The trampoline: alternate between CPython and compiled code until there is a result, or a
 * suspension at an instruction that is in the set `hand_backs`. Steals `next`. */
PyObject *drive(PyObject *next, PyObject *hand_backs) {
    Site *interpreted = NULL;
    while (next && Py_IS_TYPE(next, &ResumptionType)) {
        Resumption *resumption = (Resumption *)next;
        long long start = interpreted && interpreted->is_timed ? now() : 0;
        next = run_resumption(resumption);
        if (start) interpreted->plain_runs++, interpreted->plain_time += now() - start;
        Py_CLEAR(interpreted);
        Suspension *suspension = next && Py_IS_TYPE(next, &SuspensionType) ? (Suspension *)next : NULL;
        if (suspension && !(hand_backs && PySet_Contains(hand_backs, suspension->index))) {
            next = reenter(resumption->function, resumption->sites, suspension, &interpreted);
            let_go(suspension);
        }
        Py_DECREF(resumption);
    }
    Py_XDECREF(interpreted);
    return next;
}

HOLDS_REFERENCES(Suspension, index, state)
PyTypeObject SuspensionType = {TYPE_HEAD(Suspension, 0)};

PyObject *new_resumption(PyObject *const *fields) {
    Resumption *self = (Resumption *)PyType_GenericAlloc(&ResumptionType, 0);
    for (int i = 0; self && i < 6; i++) (&self->function)[i] = Py_NewRef(fields[i]);
    return (PyObject *)self;
}

static PyObject *resumption_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    if (PyTuple_GET_SIZE(arguments) != 6 || !PyList_CheckExact(PyTuple_GET_ITEM(arguments, 2)))
        return PyErr_Format(PyExc_TypeError, "Resumption takes six arguments, the third a list");
    return new_resumption(&PyTuple_GET_ITEM(arguments, 0));
}

HOLDS_REFERENCES(Resumption, function, callees)
PyTypeObject ResumptionType = {
    TYPE_HEAD(Resumption, Py_TPFLAGS_HAVE_GC), .tp_new = resumption_new,
    .tp_members = (PyMemberDef[]){{"runner", T_OBJECT, offsetof(Resumption, runner), READONLY},
                                  {"sites", T_OBJECT, offsetof(Resumption, sites), READONLY},
                                  {"callees", T_OBJECT, offsetof(Resumption, callees), READONLY}, {NULL}},
};

static PyObject *site_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    Site *self = (Site *)type->tp_alloc(type, 0);
    if (self) self->versions = PyTuple_New(0);
    return (PyObject *)self;
}

static int site_clear(Site *self) {
    Py_XSETREF(self->versions, PyTuple_New(0));
    return 0;
}

#define COUNTER(name) {#name, T_LONGLONG, offsetof(Site, name)}
HOLDS_REFERENCES(Site, versions, versions)
PyTypeObject SiteType = {
    TYPE_HEAD(Site, Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE), .tp_new = site_new, .tp_clear = (inquiry)site_clear,
    .tp_members = (PyMemberDef[]){{"versions", T_OBJECT, offsetof(Site, versions)},
                                  {"is_resting", T_BOOL, offsetof(Site, is_resting)},
                                  {"drops_arguments", T_BOOL, offsetof(Site, drops_arguments)},
                                  {"is_timed", T_BOOL, offsetof(Site, is_timed)}, COUNTER(work), COUNTER(patience),
                                  COUNTER(program_time), COUNTER(calls), COUNTER(call_time), COUNTER(favourite),
                                  COUNTER(plain_runs), COUNTER(plain_time), COUNTER(review_after), {NULL}},
};
