/* The object that `@pijit` gives. It is in C so that it adds no frame, and little time, to a call. */
#include "hook.h"
#include <alloca.h>
#include <structmember.h>

_Thread_local int decorated_calls;

/* `lookup.entry_of` gives the site for the function's code, which a program may replace. */
typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *function, *lookup, *code, *site, *dict;
    PyObject *weak_references;
} Dispatcher;

/* Whether anything that is worth freeing early has no reference but the caller's. */
static int has_temporaries(const DecoratedCall *call) {
    for (Py_ssize_t i = 0; i < PyVectorcall_NARGS(call->nargsf); i++)
        if (Py_REFCNT(call->args[i]) == 1 && !PyFloat_Check(call->args[i]) && !PyLong_Check(call->args[i])) return 1;
    return 0;
}

static PyObject *run(void *argument) {
    DecoratedCall *call = argument;
    Dispatcher *self = (Dispatcher *)call->callee;
    PyCodeObject *code = (PyCodeObject *)PyFunction_GET_CODE(self->function);
    if ((PyObject *)code != self->code && !must_run_plainly()) {
        PyObject *site = call_with_headroom(self->lookup, "entry_of", self->function, NULL);
        if (!site) return NULL;
        Py_XSETREF(self->site, site);
        Py_XSETREF(self->code, Py_NewRef(code));
    }
    if ((PyObject *)code != self->code || self->site == Py_None)
        return PyObject_Vectorcall(self->function, call->args, call->nargsf, call->keywords);
    Py_ssize_t count = PyVectorcall_NARGS(call->nargsf);
    PyObject *site = Py_NewRef(self->site), *result;
    int is_timed = begin_call((Site *)site);
    if (call->keywords || count != code->co_argcount || code->co_kwonlyargcount || code->co_flags & (CO_VARARGS | CO_VARKEYWORDS)) {
        result = call_through_hook(site, self->function, call);
    } else {
        PyObject **activation = alloca((1 + count) * sizeof *activation);
        activation[0] = self->function;
        for (Py_ssize_t i = 0; i < count; i++) activation[1 + i] = call->args[i];
        result = enter(site, activation, 1 + count);
        if (result && Py_IS_TYPE(result, &ResumptionType)) take_arguments(call), result = drive(result, NULL);
        else if (result == missing && ((Site *)site)->drops_arguments && has_temporaries(call))
            Py_SETREF(result, call_through_hook(Py_None, self->function, call));
        else if (result == missing) Py_SETREF(result, PyObject_Vectorcall(self->function, call->args, call->nargsf, NULL));
    }
    if (is_timed) result = end_call((Site *)site, result);
    Py_DECREF(site);
    return result;
}

/* A decorated function has its own options, so a caller's hook must not capture it. */
static PyObject *dispatch(Dispatcher *self, PyObject *const *args, size_t nargsf, PyObject *keywords) {
    int may_be_watching = watching_threads;
    Watch outer = may_be_watching ? swap_watch((Watch){0}) : (Watch){0};
    decorated_calls++;
    PyObject *result = call_on_enough_stack(run, &(DecoratedCall){(PyObject *)self, args, nargsf, keywords});
    decorated_calls--;
    if (may_be_watching) swap_watch(outer);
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

static PyObject *dispatcher_repr(Dispatcher *self) { return PyObject_Repr(self->function); }

/* Like a function, it is its own copy. */
static PyObject *dispatcher_copy(PyObject *self, PyObject *unused) { return Py_NewRef(self); }

/* `type` makes class methods and a static method of these, but only if they are real functions. */
static PyObject *set_name(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    if (count != 2 || !PyType_Check(args[0]) || !PyUnicode_Check(args[1])) return PyErr_Format(PyExc_TypeError, "a class and a name are expected");
    int is_static = !PyUnicode_CompareWithASCIIString(args[1], "__new__");
    if (!is_static && PyUnicode_CompareWithASCIIString(args[1], "__init_subclass__") &&
        PyUnicode_CompareWithASCIIString(args[1], "__class_getitem__"))
        Py_RETURN_NONE;
    PyObject *method = (is_static ? PyStaticMethod_New : PyClassMethod_New)(self);
    int failed = !method || PyType_Type.tp_setattro(args[0], args[1], method) < 0;
    Py_XDECREF(method);
    return failed ? NULL : Py_NewRef(Py_None);
}

/* It passes for a function with `isinstance`, and so with `inspect` and with libraries that read a
 * function's code. A real one will not do: 3.11 runs its code whatever its vectorcall is.
 * Only a pickler's hook is told the truth, or it would copy the code and leave the compiler out. */
static PyObject *get_class(Dispatcher *self, void *unused) {
    PyFrameObject *asker = PyEval_GetFrame();
    PyCodeObject *code = asker ? PyFrame_GetCode(asker) : NULL;
    int is_pickler = code && !PyUnicode_CompareWithASCIIString(code->co_name, "reducer_override");
    Py_XDECREF(code);
    return Py_NewRef(is_pickler ? &DispatcherType : &PyFunction_Type);
}

static PyObject *get_option(Dispatcher *self, void *name) { return PyObject_GetAttrString(self->lookup, name); }
static PyObject *get_part(Dispatcher *self, void *name) { return PyObject_GetAttrString(self->function, name); }
static int set_part(Dispatcher *self, PyObject *value, void *name) { return PyObject_SetAttrString(self->function, name, value); }
#define PART(name) {name, (getter)get_part, (setter)set_part, NULL, name}
#define OPTION(name) {"_" name, (getter)get_option, NULL, NULL, name}

HOLDS_REFERENCES(Dispatcher, function, dict)
PyTypeObject DispatcherType = {
    TYPE_HEAD(Dispatcher, Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR),
    .tp_new = dispatcher_new, .tp_call = PyVectorcall_Call, .tp_descr_get = dispatcher_bind,
    .tp_repr = (reprfunc)dispatcher_repr, .tp_vectorcall_offset = offsetof(Dispatcher, vectorcall),
    .tp_dictoffset = offsetof(Dispatcher, dict), .tp_weaklistoffset = offsetof(Dispatcher, weak_references),
    .tp_methods = (PyMethodDef[]){{"__copy__", dispatcher_copy, METH_NOARGS}, {"__deepcopy__", dispatcher_copy, METH_O},
                                  {"__set_name__", (PyCFunction)set_name, METH_FASTCALL}, {NULL}},
    .tp_members = (PyMemberDef[]){{"_function", T_OBJECT, offsetof(Dispatcher, function), READONLY},
                                  {"_lookup", T_OBJECT, offsetof(Dispatcher, lookup), READONLY}, {NULL}},
    .tp_getset = (PyGetSetDef[]){{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict}, {"__class__", (getter)get_class},
                                 PART("__code__"), PART("__defaults__"), PART("__kwdefaults__"),
                                 PART("__globals__"), PART("__closure__"), PART("__builtins__"), PART("__annotations__"),
#if PY_VERSION_HEX >= 0x030C0000
                                 PART("__type_params__"),
#endif
#if PY_VERSION_HEX >= 0x030E0000
                                 PART("__annotate__"),
#endif
                                 OPTION("exact"), OPTION("on_gpu"), {NULL}},
};
