/* Dispatch: from a call to the compiled version whose guards hold, and on through its exits.
 * It is in C so that no frame of pijit's stands between the user's frames. */
#include "hook.h"
#include <alloca.h>
#include <structmember.h>

PyObject *missing;

/* A place where compiled code is entered. sites.py subclasses it, and supplies `miss`. */
typedef struct {
    PyObject_HEAD
    PyObject *versions; /* tuple of Version; replaced whole, never changed in place */
    long long work;     /* what its versions have done, as their programs count it */
} Site;

/* The fields of sites.Version, a named tuple. */
enum { TABLE, PROGRAM, INPUT_COUNT, POLLS, DIRECT_RETURN, LEAVE };

static PyObject *pack(PyObject *const *items, Py_ssize_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) PyTuple_SET_ITEM(tuple, i, Py_NewRef(items[i]));
    return tuple;
}

/* Take the exception that has been raised. Signal handlers run in any Python code, so also in
 * pijit's between two of the user's instructions. What they raise belongs in the user's frame,
 * where `except` and `finally` can see it, and Ctrl-C needs none of pijit's traceback. */
static PyObject *take_interruption(void) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyException_SetTraceback(error, traceback && !PyErr_GivenExceptionMatches(type, PyExc_KeyboardInterrupt) ? traceback : Py_None);
    Py_DECREF(type);
    Py_XDECREF(traceback);
    return error;
}

static PyObject *leave(PyObject *version, PyObject *function, PyObject *loaded, PyObject *outcome) {
    PyObject *callable = PyTuple_GET_ITEM(version, LEAVE), *arguments[] = {function, loaded, outcome};
    PyObject *next = PyObject_Vectorcall(callable, arguments, 3, NULL);
    if (next) return next;
    return PyObject_CallFunction(callable, "OOON", function, loaded, outcome, take_interruption());
}

static PyObject *run_version(Site *site, PyObject *version, PyObject *loaded, PyObject *const *activation, Py_ssize_t count) {
    PyObject *program = PyTuple_GET_ITEM(version, PROGRAM), *outcome;
    if (program == Py_None) return Py_NewRef(missing);
    Py_ssize_t input_count = PyLong_AsSsize_t(PyTuple_GET_ITEM(version, INPUT_COUNT));
    PyObject **inputs = &PyTuple_GET_ITEM(loaded, 0);
    if (PyTuple_GET_ITEM(version, POLLS) == Py_True) {
        /* The first input of a graph with loops is what it needs to run its guards again. */
        PyObject **all = alloca((1 + input_count) * sizeof *all);
        if (!(all[0] = Py_BuildValue("NO", pack(activation, count), loaded))) return NULL;
        memcpy(all + 1, inputs, input_count * sizeof *all);
        outcome = PyObject_Vectorcall(program, all, 1 + input_count, NULL);
        Py_DECREF(all[0]);
    } else {
        outcome = PyObject_Vectorcall(program, inputs, input_count, NULL);
    }
    if (!outcome) return NULL;
    site->work += PyLong_AsLongLong(PyTuple_GET_ITEM(outcome, 1));
    PyObject *next;
    if (PyLong_AsLong(PyTuple_GET_ITEM(outcome, 0)) == PyLong_AsLong(PyTuple_GET_ITEM(version, DIRECT_RETURN)))
        next = Py_NewRef(PyTuple_GET_SIZE(outcome) > 2 ? PyTuple_GET_ITEM(outcome, 2) : Py_None);
    else
        next = leave(version, activation[0], loaded, outcome);
    Py_DECREF(outcome);
    /* An exception that came too late for any frame to catch is the call's own. */
    if (next && Py_IS_TYPE(next, &ResumptionType) && ((Resumption *)next)->runner == Py_None) {
        PyObject *error = ((Resumption *)next)->pending;
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_CLEAR(next);
    }
    return next;
}

/* Run the first of these versions whose guards hold, and set *found. Steals the versions. */
static PyObject *try_versions(Site *site, PyObject *versions, PyObject *const *activation, Py_ssize_t count, int *found) {
    PyObject *next = NULL, *loaded;
    for (Py_ssize_t i = 0; versions && !*found && i < PyTuple_GET_SIZE(versions); i++) {
        PyObject *version = PyTuple_GET_ITEM(versions, i);
        if (!(loaded = PyObject_Vectorcall(PyTuple_GET_ITEM(version, TABLE), activation, count, NULL))) break;
        if ((*found = loaded != Py_None)) next = run_version(site, version, loaded, activation, count);
        Py_DECREF(loaded);
    }
    Py_XDECREF(versions);
    return next;
}

static PyObject *find_and_run(Site *site, PyObject *const *activation, Py_ssize_t count, int *found) {
    if (is_traced()) return Py_NewRef(missing);
    PyObject *next = try_versions(site, Py_NewRef(site->versions), activation, count, found);
    if (*found || PyErr_Occurred()) return next;
    PyObject *versions = PyObject_CallMethod((PyObject *)site, "miss", "(N)", pack(activation, count));
    next = try_versions(site, versions, activation, count, found);
    return *found || PyErr_Occurred() ? next : Py_NewRef(missing);
}

/* The activation is the function, then its state. Gives a result, a Resumption or `missing`. */
PyObject *enter(PyObject *site, PyObject *const *activation, Py_ssize_t count) {
    int found = 0;
    return find_and_run((Site *)site, activation, count, &found);
}

static PyObject *reenter(Resumption *from, Suspension *suspension) {
    Py_ssize_t count = 1 + PyTuple_GET_SIZE(suspension->state);
    PyObject **activation = alloca(count * sizeof *activation);
    activation[0] = from->function;
    memcpy(activation + 1, &PyTuple_GET_ITEM(suspension->state, 0), (count - 1) * sizeof *activation);
    int found = 0;
    PyObject *site = PyObject_GetItem(from->sites, suspension->index);
    PyObject *next = site ? find_and_run((Site *)site, activation, count, &found) : NULL;
    int is_state_current = !found || next == missing;
    if (next == missing) Py_SETREF(next, PyObject_CallMethod(site, "interpret", "OO", from->function, suspension->state));
    if (!next && is_state_current)
        next = PyObject_CallMethod(from->sites, "interrupt", "OOON", from->function, suspension->index, suspension->state, take_interruption());
    Py_XDECREF(site);
    return next;
}

/* The trampoline: alternate between CPython and compiled code until there is a result. Steals. */
PyObject *drive(PyObject *next) {
    while (next && Py_IS_TYPE(next, &ResumptionType)) {
        Resumption *resumption = (Resumption *)next;
        next = run_resumption(resumption);
        if (next && Py_IS_TYPE(next, &SuspensionType)) Py_SETREF(next, reenter(resumption, (Suspension *)next));
        Py_DECREF(resumption);
    }
    return next;
}

/* Declares a type whose fields, from `first` to `last`, are all references. */
#define HOLDS_REFERENCES(Type, first, last) \
    static int Type##_traverse(Type *self, visitproc visit, void *arg) { \
        for (PyObject **field = &self->first; field <= &self->last; field++) Py_VISIT(*field); \
        return 0; \
    } \
    static void Type##_dealloc(Type *self) { \
        if (PyObject_IS_GC((PyObject *)self)) PyObject_GC_UnTrack(self); \
        for (PyObject **field = &self->first; field <= &self->last; field++) Py_CLEAR(*field); \
        Py_TYPE(self)->tp_free(self); \
    }
#define TYPE_HEAD(Type, flags) \
    PyVarObject_HEAD_INIT(NULL, 0) .tp_name = "pijit.hook._hook." #Type, .tp_basicsize = sizeof(Type), \
    .tp_flags = Py_TPFLAGS_DEFAULT | (flags), .tp_dealloc = (destructor)Type##_dealloc, \
    .tp_traverse = (traverseproc)Type##_traverse

HOLDS_REFERENCES(Suspension, index, state)
PyTypeObject SuspensionType = {TYPE_HEAD(Suspension, 0)};

static PyObject *resumption_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    if (PyTuple_GET_SIZE(arguments) != 6 || !PyList_CheckExact(PyTuple_GET_ITEM(arguments, 2)))
        return PyErr_Format(PyExc_TypeError, "Resumption takes six arguments, the third a list");
    Resumption *self = (Resumption *)type->tp_alloc(type, 0);
    for (int i = 0; self && i < 6; i++) (&self->function)[i] = Py_NewRef(PyTuple_GET_ITEM(arguments, i));
    return (PyObject *)self;
}

HOLDS_REFERENCES(Resumption, function, callees)
PyTypeObject ResumptionType = {TYPE_HEAD(Resumption, Py_TPFLAGS_HAVE_GC), .tp_new = resumption_new};

static PyObject *site_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    Site *self = (Site *)type->tp_alloc(type, 0);
    if (self) self->versions = PyTuple_New(0);
    return (PyObject *)self;
}

static int site_clear(Site *self) {
    Py_XSETREF(self->versions, PyTuple_New(0));
    return 0;
}

HOLDS_REFERENCES(Site, versions, versions)
static PyTypeObject SiteType = {
    TYPE_HEAD(Site, Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE), .tp_new = site_new, .tp_clear = (inquiry)site_clear,
    .tp_members = (PyMemberDef[]){{"versions", T_OBJECT, offsetof(Site, versions)},
                                  {"work", T_LONGLONG, offsetof(Site, work)}, {NULL}},
};

/* A decorated function. `lookup` gives the site for its code, which a program may replace. */
typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *function, *lookup, *code, *site, *dict;
    PyObject *weak_references;
} Dispatcher;

static PyObject *dispatch_unwatched(Dispatcher *self, PyObject *const *args, size_t nargsf, PyObject *keywords) {
    PyCodeObject *code = (PyCodeObject *)PyFunction_GET_CODE(self->function);
    if ((PyObject *)code != self->code) {
        PyObject *site = PyObject_CallOneArg(self->lookup, self->function);
        if (!site) return NULL;
        Py_XSETREF(self->site, site);
        Py_XSETREF(self->code, Py_NewRef(code));
    }
    if (self->site == Py_None) return PyObject_Vectorcall(self->function, args, nargsf, keywords);
    Py_ssize_t count = PyVectorcall_NARGS(nargsf);
    PyObject *site = Py_NewRef(self->site), *result;
    if (keywords || count != code->co_argcount || code->co_kwonlyargcount || code->co_flags & (CO_VARARGS | CO_VARKEYWORDS)) {
        result = call_through_hook(site, self->function, args, nargsf, keywords);
    } else {
        PyObject **activation = alloca((1 + count) * sizeof *activation);
        activation[0] = self->function;
        for (Py_ssize_t i = 0; i < count; i++) activation[1 + i] = args[i];
        result = drive(enter(site, activation, 1 + count));
        if (result == missing) Py_SETREF(result, PyObject_Vectorcall(self->function, args, nargsf, NULL));
    }
    Py_DECREF(site);
    return result;
}

/* A decorated function has its own options, so a caller's hook must not capture it. */
static PyObject *dispatch(Dispatcher *self, PyObject *const *args, size_t nargsf, PyObject *keywords) {
    if (!watching_threads) return dispatch_unwatched(self, args, nargsf, keywords);
    Watch outer = swap_watch((Watch){0});
    PyObject *result = dispatch_unwatched(self, args, nargsf, keywords);
    swap_watch(outer);
    return result;
}

static PyObject *dispatcher_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    PyObject *function, *lookup;
    if (!PyArg_ParseTuple(arguments, "O!O", &PyFunction_Type, &function, &lookup)) return NULL;
    Dispatcher *self = (Dispatcher *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->vectorcall = (vectorcallfunc)dispatch;
    self->function = Py_NewRef(function), self->lookup = Py_NewRef(lookup);
    return (PyObject *)self;
}

static PyObject *dispatcher_bind(PyObject *self, PyObject *instance, PyObject *type) {
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *dispatcher_repr(Dispatcher *self) { return PyUnicode_FromFormat("<pijit of %R>", self->function); }

/* Like a function, it is pickled and copied by name. */
static PyObject *dispatcher_reduce(PyObject *self, PyObject *unused) { return PyObject_GetAttrString(self, "__qualname__"); }

HOLDS_REFERENCES(Dispatcher, function, dict)

static void dispatcher_free(Dispatcher *self) {
    PyObject_GC_UnTrack(self);
    if (self->weak_references) PyObject_ClearWeakRefs((PyObject *)self);
    Dispatcher_dealloc(self);
}

static PyTypeObject DispatcherType = {
    TYPE_HEAD(Dispatcher, Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR),
    .tp_new = dispatcher_new, .tp_call = PyVectorcall_Call, .tp_descr_get = dispatcher_bind,
    .tp_repr = (reprfunc)dispatcher_repr, .tp_vectorcall_offset = offsetof(Dispatcher, vectorcall),
    .tp_dictoffset = offsetof(Dispatcher, dict), .tp_weaklistoffset = offsetof(Dispatcher, weak_references),
    .tp_methods = (PyMethodDef[]){{"__reduce__", dispatcher_reduce, METH_NOARGS}, {NULL}},
    .tp_members = (PyMemberDef[]){{"_function", T_OBJECT, offsetof(Dispatcher, function), READONLY},
                                  {"_lookup", T_OBJECT, offsetof(Dispatcher, lookup), READONLY}, {NULL}},
    .tp_getset = (PyGetSetDef[]){{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict}, {NULL}},
};

PyMODINIT_FUNC PyInit__hook(void) {
    static PyMethodDef functions[] = {{"restore", (PyCFunction)restore_frame, METH_FASTCALL},
                                      {"suspend", (PyCFunction)suspend_frame, METH_FASTCALL}, {NULL}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_hook", NULL, -1, functions};
    DispatcherType.tp_dealloc = (destructor)dispatcher_free;
    PyObject *module = PyModule_Create(&definition);
    PyTypeObject *types[] = {&SuspensionType, &ResumptionType, &SiteType, &DispatcherType};
    for (size_t i = 0; module && i < Py_ARRAY_LENGTH(types); i++)
        if (PyModule_AddType(module, types[i]) < 0) Py_CLEAR(module);
    missing = PyObject_CallNoArgs((PyObject *)&PyBaseObject_Type);
    if (module && PyModule_AddObjectRef(module, "MISSING", missing) < 0) Py_CLEAR(module);
    return module;
}
