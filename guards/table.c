/* The guard table: a list of steps that load values into registers and test them.
 *
 * Calling a table with (function, *state) gives a tuple of the registers that compiled code needs,
 * or None if a step fails. No step runs the user's code. table.py writes the steps. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <alloca.h>
#include <numpy/arrayobject.h>
#include <stddef.h>
#include "lifetimes.h"

enum {
    ARGUMENT, LITERAL, ATTRIBUTE, ITEM, NAMESPACE, GLOBALS, BUILTINS, CELL, CLASS, INHERITED, IMAGE, RESULT, /* loads */
    HAS_TYPE, HAS_TYPE_VERSION, IS_CLASS_VERSION, IS, IS_NOT, EQUALS, IS_INT64, HAS_LENGTH, HAS_KEYS, LACKS,
    IS_ARRAY, IS_ALIGNED, IS_DISJOINT, IS_ALIAS, IS_DISTINCT, DIE_UNSEEN, FLOAT_POLICY,
};

typedef struct { int64_t code, subject, number, detail_count; } Header;
typedef struct { Header h; const int64_t *details; PyObject *object; Py_ssize_t place; } Step;
enum { UNSEEN = -1, NOWHERE = -2 };

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *program, *objects; /* own what the steps point at */
    Step *steps;
    const int64_t *outputs;
    Py_ssize_t step_count, output_count, size_count;
} Table;

/* The floating-point policy is asked of Python only when errstate or the filters have changed. */
static struct { PyObject *variable, *warnings, *key, *classify, *errstate, *filters; long known; } policy;

static long float_policy(void) {
    PyObject *errstate, *filters = PyDict_GetItem(policy.warnings, policy.key);
    if (!filters || !PyList_CheckExact(filters)) return -1;
    if (PyContextVar_Get(policy.variable, Py_None, &errstate) < 0) return -1;
    Py_ssize_t count = PyList_GET_SIZE(filters);
    int same = errstate == policy.errstate && count == PyTuple_GET_SIZE(policy.filters);
    for (Py_ssize_t i = 0; same && i < count; i++)
        same = PyList_GET_ITEM(filters, i) == PyTuple_GET_ITEM(policy.filters, i);
    if (same) return Py_DECREF(errstate), policy.known;
    PyObject *copy = PyList_AsTuple(filters), *answer = copy ? PyObject_CallNoArgs(policy.classify) : NULL;
    if (!answer) return Py_DECREF(errstate), Py_XDECREF(copy), -1;
    long known = policy.known = PyLong_AsLong(answer);
    Py_XSETREF(policy.errstate, errstate);
    Py_XSETREF(policy.filters, copy);
    Py_DECREF(answer);
    return known;
}

/* Steals. A subclass of dict could run the user's code. */
static PyObject *plain_dict(PyObject *dict) {
    if (dict && !PyDict_CheckExact(dict)) Py_CLEAR(dict);
    return dict;
}

/* Borrowed. Instances of a class mostly keep an attribute at the place where it was first seen,
 * and looking there is quicker than hashing. */
static PyObject *dict_item(Step *step, PyObject *dict) {
    PyObject *key, *value;
    Py_ssize_t place = step->place;
    if (place >= 0 && PyDict_Next(dict, &place, &key, &value) && key == step->object) return value;
    if (step->place == UNSEEN) {
        step->place = NOWHERE;
        for (place = 0; place < 256 && PyDict_Next(dict, &place, &key, &value);)
            if (key == step->object) step->place = place - 1;
    }
    return PyDict_GetItemWithError(dict, step->object);
}

static PyObject *load(Step *step, PyObject *from) {
    PyObject *value;
    switch (step->h.code) {
    case ITEM:
        if (PyDict_Check(from)) return Py_XNewRef(dict_item(step, from));
        return PyObject_GetItem(from, step->object);
    case ATTRIBUTE: return PyObject_GenericGetAttr(from, step->object);
    case NAMESPACE: return plain_dict(PyObject_GenericGetDict(from, NULL));
    case GLOBALS: return plain_dict(Py_NewRef(PyFunction_GET_GLOBALS(from)));
    case BUILTINS: return plain_dict(Py_NewRef(((PyFunctionObject *)from)->func_builtins));
    case CLASS: return Py_NewRef(Py_TYPE(from));
    case INHERITED: return Py_XNewRef(_PyType_Lookup((PyTypeObject *)from, step->object));
    case IMAGE: return PyObject_CallOneArg(step->object, from);
    case CELL:
        value = PyFunction_GET_CLOSURE(from);
        return Py_XNewRef(value ? PyTuple_GET_ITEM(value, step->h.number) : NULL);
    default: return PyObject_CallMethodNoArgs(from, step->object);
    }
}

static int has_shape(PyArrayObject *array, const int64_t *shape) {
    for (int k = 0; k < PyArray_NDIM(array); k++)
        if (PyArray_DIM(array, k) != shape[k]) return 0;
    return 1;
}

/* The details: dtype, writeable (plus 2 if its moving axes keep elements apart), dense (2 if in C order, with
 * sizes that are fixed and not zero), unit, the number of ordered axes, those axes from the slowest, then the sizes. A size of -1-k is the k-th varying
 * size, which is at least two. */
static int is_array(const Step *step, PyObject *value, npy_intp *sizes) {
    PyArrayObject *array = (PyArrayObject *)value;
    const int64_t *d = step->details, *order = d + 5, *shape = order + d[4];
    if (!PyArray_CheckExact(value) || PyArray_TYPE(array) != d[0] || PyArray_NDIM(array) != step->h.number
        || !PyArray_ISNOTSWAPPED(array)
        || PyArray_ISWRITEABLE(array) != (d[1] & 1)
        || PyArray_FLAGS(array) < 0 /* NumPy's private flag for "warn on write" */
        || PyDataType_METADATA(PyArray_DESCR(array))) return 0;
    npy_intp *dims = PyArray_DIMS(array), *strides = PyArray_STRIDES(array);
    if (d[2] == 2) return PyArray_IS_C_CONTIGUOUS(array) && has_shape(array, shape);
    int moving = 0;
    for (int k = 0; k < step->h.number; k++) {
        if (shape[k] < 0 && !sizes[-1 - shape[k]] && dims[k] >= 2) sizes[-1 - shape[k]] = dims[k];
        if (shape[k] < 0 ? dims[k] < 2 || dims[k] != sizes[-1 - shape[k]] : dims[k] != shape[k]) return 0;
        moving += dims[k] != 1 && strides[k] != 0;
    }
    if (moving != d[4]) return 0;
    npy_intp dense_stride = PyArray_ITEMSIZE(array), previous = 1, span = dense_stride;
    for (int k = d[4]; k--;) {
        npy_intp stride = strides[order[k]];
        if (d[2] || (d[3] && k == d[4] - 1) ? stride != dense_stride : labs(stride) < previous) return 0;
        dense_stride *= dims[order[k]], previous = labs(stride);
        if (d[1] & 2 && previous < span && PyArray_SIZE(array)) return 0; /* elements might share memory */
        span += (dims[order[k]] - 1) * previous;
    }
    return 1;
}

static void extent(PyArrayObject *array, char **low, char **high) {
    *low = PyArray_BYTES(array), *high = *low + PyArray_ITEMSIZE(array);
    for (int k = 0; k < PyArray_NDIM(array); k++) {
        if (!PyArray_DIM(array, k)) { *low = *high = NULL; return; }
        npy_intp span = (PyArray_DIM(array, k) - 1) * PyArray_STRIDE(array, k);
        *(span < 0 ? low : high) += span;
    }
}

static int is_disjoint(const Step *step, PyObject *value, PyObject **registers) {
    char *low, *high, *other_low, *other_high;
    extent((PyArrayObject *)value, &low, &high);
    for (int64_t i = 0; i < step->h.detail_count; i++) {
        extent((PyArrayObject *)registers[step->details[i]], &other_low, &other_high);
        if (low < other_high && other_low < high) return 0;
    }
    return 1;
}

/* A version names one class in one state, and keeps nothing alive. Zero means none. */
static unsigned long class_version(PyTypeObject *type) {
#if PY_VERSION_HEX < 0x030D0000
    if (!PyType_HasFeature(type, Py_TPFLAGS_VALID_VERSION_TAG)) return 0;
#endif
    return type->tp_version_tag;
}

static int equals(PyObject *value, PyObject *wanted) {
    if (value == wanted) return 1;
    if (Py_TYPE(value) != Py_TYPE(wanted)) return 0;
    if (PyFloat_Check(value)) /* by bits, so that -0.0 is not 0.0 */
        return !memcmp(&((PyFloatObject *)value)->ob_fval, &((PyFloatObject *)wanted)->ob_fval, 8);
    if (PyCode_Check(value)) { /* their own comparison leaves out where they are from */
        PyCodeObject *one = (PyCodeObject *)value, *other = (PyCodeObject *)wanted;
        if (!equals(one->co_filename, other->co_filename) || !equals(one->co_qualname, other->co_qualname)) return 0;
    }
    if (!PyTuple_CheckExact(value)) return PyObject_RichCompareBool(value, wanted, Py_EQ) > 0;
    int same = PyTuple_GET_SIZE(value) == PyTuple_GET_SIZE(wanted);
    for (Py_ssize_t i = 0; same && i < PyTuple_GET_SIZE(value); i++)
        same = equals(PyTuple_GET_ITEM(value, i), PyTuple_GET_ITEM(wanted, i));
    return same;
}

static int has_keys(PyObject *container, PyObject *wanted) {
    if (PyObject_Length(container) != PyTuple_GET_SIZE(wanted)) return 0;
    PyObject *keys = PySequence_Tuple(container);
    int same = keys && equals(keys, wanted);
    Py_XDECREF(keys);
    return same;
}

static int lacks(PyObject *value, PyObject *key) {
    if (PyDict_Check(value)) return !PyDict_Contains(value, key);
    PyObject *found = PyObject_GenericGetAttr(value, key);
    if (found) return Py_DECREF(found), 0;
    return PyErr_Clear(), 1;
}

static int is_among(const Step *step, PyObject *value, PyObject **registers) {
    for (int64_t i = 0; i < step->h.detail_count; i++)
        if (registers[step->details[i]] == value) return 1;
    return 0;
}

static int holds(const Step *step, PyObject *value, PyObject **registers, npy_intp *sizes) {
    int overflow;
    switch (step->h.code) {
    case IS_ARRAY: return is_array(step, value, sizes);
    case IS_ALIGNED: return PyArray_ISALIGNED((PyArrayObject *)value);
    case IS: return value == step->object;
    case IS_NOT: return value != step->object;
    case HAS_TYPE: return (PyObject *)Py_TYPE(value) == step->object;
    case HAS_TYPE_VERSION: return class_version(Py_TYPE(value)) == (uint64_t)step->h.number;
    case IS_CLASS_VERSION:
        return PyType_Check(value) && class_version((PyTypeObject *)value) == (uint64_t)step->h.number;
    case EQUALS: return equals(value, step->object);
    case IS_INT64:
        return PyLong_CheckExact(value) && (PyLong_AsLongLongAndOverflow(value, &overflow), !overflow);
    case HAS_LENGTH: return PyObject_Length(value) == step->h.number;
    case HAS_KEYS: return has_keys(value, step->object);
    case LACKS: return lacks(value, step->object);
    case IS_ALIAS: return is_among(step, value, registers);
    case IS_DISTINCT: return !is_among(step, value, registers);
    case IS_DISJOINT: return is_disjoint(step, value, registers);
    default: return float_policy() == step->h.number;
    }
}

/* Run the steps, and return the index of the first that fails. Step i loads register i.
 * `are_copies`: the arguments are in a tuple, and so have one reference more than in their frame. */
static Py_ssize_t run(Table *self, PyObject *const *arguments, Py_ssize_t count, int are_copies, PyObject **registers) {
    npy_intp *sizes = alloca(self->size_count * sizeof *sizes);
    for (Py_ssize_t i = 0; i < self->size_count; i++) sizes[i] = 0;
    Py_ssize_t i = 0;
    for (Step *step = self->steps; i < self->step_count; i++, step++) {
        registers[i] = NULL;
        if (step->h.code == ARGUMENT) {
            if (step->h.number >= count) break;
            registers[i] = Py_NewRef(arguments[step->h.number]);
        } else if (step->h.code == LITERAL) {
            registers[i] = step->h.number ? PyObject_CallNoArgs(step->object) : Py_NewRef(step->object); /* a weak one */
            if (!registers[i]) break;
        } else if (step->h.code <= RESULT) {
            if (!(registers[i] = load(step, registers[step->h.subject]))) break;
        } else if (step->h.code == DIE_UNSEEN) {
            if (may_run_code(&(Holders){registers, arguments, i, are_copies ? count : 0}, step->details, step->object)) break;
        } else if (!holds(step, registers[step->h.subject], registers, sizes)) break;
    }
    return i;
}

static PyObject *evaluate(Table *self, PyObject *const *arguments, Py_ssize_t count, int diagnose) {
    PyObject **registers = alloca(self->step_count * sizeof *registers), *result = NULL;
    Py_ssize_t passed = run(self, arguments, count, diagnose, registers);
    if (passed < self->step_count) {
        /* Only the policy is found by Python code, and what is raised there is a signal handler's. */
        if (!PyErr_Occurred() || (self->steps[passed].h.code != FLOAT_POLICY && PyErr_ExceptionMatches(PyExc_Exception))) {
            PyErr_Clear();
            result = diagnose ? PyLong_FromSsize_t(passed) : Py_NewRef(Py_None);
        }
    } else if (diagnose) {
        result = Py_NewRef(Py_None);
    } else if ((result = PyTuple_New(self->output_count))) {
        for (Py_ssize_t i = 0; i < self->output_count; i++)
            PyTuple_SET_ITEM(result, i, Py_NewRef(registers[self->outputs[i]]));
    }
    while (passed--) Py_XDECREF(registers[passed]);
    return result;
}

static PyObject *table_call(Table *self, PyObject *const *arguments, size_t nargsf, PyObject *keywords) {
    return evaluate(self, arguments, PyVectorcall_NARGS(nargsf), 0);
}

static PyObject *first_failure(Table *self, PyObject *const *arguments, Py_ssize_t count) {
    return evaluate(self, arguments, count, 1);
}

static PyObject *swap_number(Table *self, PyObject *arguments) {
    Py_ssize_t index;
    long long number;
    if (!PyArg_ParseTuple(arguments, "nL", &index, &number)) return NULL;
    if (index < 0 || index >= self->step_count) return PyErr_Format(PyExc_IndexError, "there is no step %zd", index);
    long long old = self->steps[index].h.number;
    self->steps[index].h.number = number;
    return PyLong_FromLongLong(old);
}

/* The program is int64s: each step's header and details, then the registers to output. */
static PyObject *table_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    PyObject *program, *objects;
    Py_ssize_t size_count;
    if (!PyArg_ParseTuple(arguments, "SO!n", &program, &PyTuple_Type, &objects, &size_count)) return NULL;
    Table *self = (Table *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->vectorcall = (vectorcallfunc)table_call, self->size_count = size_count;
    self->program = Py_NewRef(program), self->objects = Py_NewRef(objects);
    self->step_count = PyTuple_GET_SIZE(objects);
    if (!(self->steps = PyMem_New(Step, self->step_count))) return Py_DECREF(self), PyErr_NoMemory();
    const int64_t *start = (const int64_t *)PyBytes_AS_STRING(program), *cursor = start;
    for (Py_ssize_t i = 0; i < self->step_count; i++) {
        self->steps[i] = (Step){*(const Header *)cursor, cursor + 4, PyTuple_GET_ITEM(objects, i), UNSEEN};
        cursor += 4 + self->steps[i].h.detail_count;
    }
    self->outputs = cursor, self->output_count = PyBytes_GET_SIZE(program) / 8 - (cursor - start);
    return (PyObject *)self;
}

static int table_traverse(Table *self, visitproc visit, void *arg) {
    Py_VISIT(self->objects);
    return 0;
}

static void table_dealloc(Table *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->program);
    Py_XDECREF(self->objects);
    PyMem_Free(self->steps);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject TableType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "pijit.guards._table.Table",
    .tp_basicsize = sizeof(Table),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Table, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_new = table_new,
    .tp_traverse = (traverseproc)table_traverse,
    .tp_dealloc = (destructor)table_dealloc,
    .tp_methods = (PyMethodDef[]){{"first_failure", (PyCFunction)first_failure, METH_FASTCALL},
                                  {"swap_number", (PyCFunction)swap_number, METH_VARARGS}, {NULL}},
};

static PyObject *watch_float_policy(PyObject *module, PyObject *arguments) {
    if (!PyArg_ParseTuple(arguments, "O!O!O", &PyContextVar_Type, &policy.variable, &PyDict_Type,
                          &policy.warnings, &policy.classify)) return NULL;
    Py_INCREF(arguments); /* kept for the life of the process */
    Py_RETURN_NONE;
}

static PyObject *version_of(PyObject *module, PyObject *type) {
    if (!PyType_Check(type)) return PyErr_Format(PyExc_TypeError, "%R is not a class", type);
    _PyType_Lookup((PyTypeObject *)type, policy.key); /* any lookup assigns a version */
    return PyLong_FromUnsignedLong(class_version((PyTypeObject *)type));
}

static PyObject *namespace_of(PyObject *module, PyObject *object) { return PyObject_GenericGetDict(object, NULL); }

PyMODINIT_FUNC PyInit__table(void) {
    static PyMethodDef functions[] = {
        {"watch_float_policy", watch_float_policy, METH_VARARGS}, {"version_of", version_of, METH_O},
        {"namespace_of", namespace_of, METH_O}, {"dies_unseen", (PyCFunction)dies_unseen, METH_FASTCALL}, {NULL}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_table", NULL, -1, functions};
    import_array();
    PyObject *module = (policy.key = PyUnicode_InternFromString("filters")) ? PyModule_Create(&definition) : NULL;
    if (module && PyModule_AddType(module, &TableType) < 0) Py_CLEAR(module);
    return module;
}
