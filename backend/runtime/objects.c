/* Python's containers and instances, as compiled code reads, writes and makes them. */
#include "runtime.h"
#include <numpy/arrayscalars.h>

/* As in accesses.py. The key of the last four is an integer, and NUMPY_KEY is added for NumPy's. */
enum { LENGTH, INDEX, ATTRIBUTE, EXPECT, SET_INDEX, SET_ATTRIBUTE, APPEND, CONTAINS, GET, SET_ENTRY, ADD };
enum { NUMPY_KEY = 16, RECENT_KEYS = 8192 };

/* The value, if it is of just this class. An array must be one that can be written. */
static PyObject *expected(PyObject *value, PyObject *cls) {
    PyArrayObject *array = (PyArrayObject *)value;
    if ((PyObject *)Py_TYPE(value) != cls) return reject();
    if (PyArray_CheckExact(value)
        && (!PyArray_ISWRITEABLE(array) || PyArray_FLAGS(array) < 0 || PyDataType_METADATA(PyArray_DESCR(array))))
        return reject();
    return Py_NewRef(value);
}

static PyObject **list_place(PyObject *list, Word index) {
    if (!PyList_CheckExact(list)) return NULL;
    index += index < 0 ? PyList_GET_SIZE(list) : 0;
    return 0 <= index && index < PyList_GET_SIZE(list) ? &PyList_GET_ITEM(list, index) : NULL;
}

static PyObject *at_index(PyObject *container, Word index) {
    PyObject **place = list_place(container, index), *key;
    if (place) return Py_NewRef(*place);
    PyObject *item = (key = PyLong_FromLongLong(index)) ? PyObject_GetItem(container, key) : NULL;
    Py_XDECREF(key);
    return item;
}

static int set_index(PyObject *container, Word index, PyObject *value) {
    PyObject **place = list_place(container, index), *key;
    if (place) {
        Py_SETREF(*place, Py_NewRef(value));
        return 0;
    }
    int status = (key = PyLong_FromLongLong(index)) ? PyObject_SetItem(container, key, value) : -1;
    Py_XDECREF(key);
    return status;
}

static Format format_of(Word packed) { return (Format){packed, packed >> 8, packed >> 16}; }

/* NumPy's integers are slow to make and to compare. A dict finds one that it has by its identity. */
static PyObject *key_object(Word access, Word key) {
    static PyObject *recent[RECENT_KEYS];
    if (!(access & NUMPY_KEY)) return PyLong_FromLongLong(key);
    PyObject **place = &recent[(uint64_t)key % RECENT_KEYS];
    if (!*place || PyArrayScalar_VAL(*place, Int64) != key) {
        PyObject *made = PyArrayScalar_New(Int64);
        if (!made) return NULL;
        PyArrayScalar_VAL(made, Int64) = key;
        Py_XSETREF(*place, made);
    }
    return Py_NewRef(*place);
}

static PyObject *look_up(Word access, PyObject *owner, Word number) {
    PyObject *key = key_object(access, number), *found;
    if (!key) return NULL;
    if ((access & ~NUMPY_KEY) == CONTAINS) {
        int is_there = PySequence_Contains(owner, key);
        found = is_there < 0 ? NULL : Py_NewRef(is_there ? Py_True : Py_False);
    } else if (!(found = Py_XNewRef(PyDict_GetItemWithError(owner, key))) && !PyErr_Occurred()) {
        found = Py_NewRef(Py_None);
    }
    Py_DECREF(key);
    return found;
}

static int enter(Word access, PyObject *owner, Word number, PyObject *value) {
    PyObject *key = key_object(access, number);
    int status = !key ? -1 : value ? PyDict_SetItem(owner, key, value) : PySet_Add(owner, key);
    Py_XDECREF(key);
    return status;
}

/* The class of a format's numbers, if they hold just one word after their header. */
static PyTypeObject *word_class(Format format) {
    if (format.dtype == NPY_DOUBLE) return format.kind == PYTHON_SCALAR ? &PyFloat_Type
                                         : format.kind == NUMPY_SCALAR ? &PyDoubleArrType_Type : NULL;
    return format.dtype == NPY_INT64 && format.kind == NUMPY_SCALAR ? &PyInt64ArrType_Type : NULL;
}

static __attribute__((noinline)) Word fetch_any(Run *run, Word access, PyObject *owner, Word key, Word packed, Word slot) {
    if (access == LENGTH) {
        *run->words = PyObject_Length(owner);
        return *run->words < 0 ? (PyErr_Clear(), 1) : 0;
    }
    PyObject *value = access == INDEX ? at_index(owner, key) : access >= CONTAINS ? look_up(access, owner, key)
        : access == ATTRIBUTE ? PyObject_GenericGetAttr(owner, (PyObject *)key) : expected(owner, (PyObject *)key);
    if (!value) return PyErr_Clear(), 1;
    Format format = format_of(packed);
    Word *cursor = run->words;
    int is_typed = unbox(format, value, &cursor, 0);
    if (is_typed && (format.kind == ARRAY || format.kind == OBJECT)) pijit_keep(run, slot, 1, &value);
    Py_DECREF(value);
    return !is_typed;
}

/* Leave a result of this format in the words. Returns 0, or 1 if CPython is to try instead. */
Word pijit_fetch(Run *run, Word access, PyObject *owner, Word key, Word packed, Word slot) {
    PyObject **place = access == INDEX ? list_place(owner, key) : NULL;
    Word *cursor = run->words;
    if (place && format_of(packed).kind == PYTHON_SCALAR) return !unbox(format_of(packed), *place, &cursor, 0);
    return fetch_any(run, access, owner, key, packed, slot);
}

static __attribute__((noinline)) Word put_any(Run *run, Word access, PyObject *owner, Word key, Word packed) {
    if (run->generator && !run->is_reentrant) let_go_of_generator(run); /* a finaliser may draw */
    Word *cursor = run->words;
    int has_value = (access & ~NUMPY_KEY) != ADD;
    PyObject *value = has_value ? box(format_of(packed), &cursor) : NULL;
    int status = has_value && !value ? -1
        : access >= SET_ENTRY ? enter(access, owner, key, value)
        : access == APPEND ? PyList_Append(owner, value)
        : access == SET_INDEX ? set_index(owner, key, value) : PyObject_GenericSetAttr(owner, (PyObject *)key, value);
    Py_XDECREF(value);
    if (status < 0) hold_exception(run, 0);
    return status < 0;
}

/* Store the value of this format that is in the words. Returns whether that raised. A number that
 * only its list refers to is given the new value, since nobody can tell it from a new one. */
Word pijit_put(Run *run, Word access, PyObject *owner, Word key, Word packed) {
    if (run->raised) return 1;
    PyObject **place = access == SET_INDEX ? list_place(owner, key) : NULL;
    if (place && Py_REFCNT(*place) == 1 && Py_TYPE(*place) == word_class(format_of(packed)))
        return memcpy(*place + 1, run->words, sizeof(Word)), 0;
    return put_any(run, access, owner, key, packed);
}

/* expect(value, class) */
PyObject *expect(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    return count == 2 ? expected(args[0], args[1]) : reject();
}

/* Of an int, a float, an int64 or a float64: (is a float, is NumPy's, as an int, as a float). */
PyObject *split_number(PyObject *module, PyObject *number) {
    int is_numpy = Py_IS_TYPE(number, &PyDoubleArrType_Type) || Py_IS_TYPE(number, &PyInt64ArrType_Type);
    int is_float = PyFloat_Check(number);
    if (!is_numpy && !PyFloat_CheckExact(number) && !PyLong_CheckExact(number)) return reject();
    PyObject *whole = is_float ? PyLong_FromLong(0) : PyNumber_Index(number), *parts = NULL;
    PyObject *real = PyFloat_FromDouble(is_float ? PyFloat_AS_DOUBLE(number) : 0);
    if (whole && real) parts = PyTuple_Pack(4, is_float ? Py_True : Py_False, is_numpy ? Py_True : Py_False, whole, real);
    Py_XDECREF(whole);
    Py_XDECREF(real);
    return parts;
}

/* has_own(instance, name): whether it is in the instance's dict. */
PyObject *has_own(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    PyObject *names = count == 2 ? PyObject_GenericGetDict(args[0], NULL) : reject();
    int found = names ? PyDict_Contains(names, args[1]) : -1;
    Py_XDECREF(names);
    return found < 0 ? NULL : PyBool_FromLong(found);
}

/* Whether one is the other, or a number or a string with the same class and bits. */
static int is_alike(PyObject *one, PyObject *other) {
    if (one == other || Py_TYPE(one) != Py_TYPE(other)) return one == other;
    if (PyLong_CheckExact(one) || PyUnicode_CheckExact(one)) return PyObject_RichCompareBool(one, other, Py_EQ) > 0;
    size_t size = PyFloat_CheckExact(one) ? sizeof(double) : PyComplex_CheckExact(one) ? sizeof(Py_complex) : 0;
    if (size) return !memcmp(one + 1, other + 1, size);
    if (!PyArray_CheckAnyScalarExact(one) || !PyArray_IsScalar(one, Number)) return 0;
    npy_clongdouble bits[2];
    memset(bits, 0, sizeof bits);
    PyArray_ScalarAsCtype(one, bits), PyArray_ScalarAsCtype(other, bits + 1);
    return !memcmp(bits, bits + 1, sizeof *bits);
}

/* These two take a dict and a key, or anything else and the name of a slot; then a value, and the
 * object that stands for none. */
enum { TARGET, KEY, VALUE, NO_VALUE, ENTRY_OPERANDS };

PyObject *holds(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != ENTRY_OPERANDS) return reject();
    PyObject *found = PyDict_Check(args[TARGET]) ? Py_XNewRef(PyDict_GetItem(args[TARGET], args[KEY]))
                                                 : PyObject_GenericGetAttr(args[TARGET], args[KEY]);
    if (!found) PyErr_Clear();
    int is_current = is_alike(found ? found : args[NO_VALUE], args[VALUE]);
    Py_XDECREF(found);
    return PyBool_FromLong(is_current);
}

PyObject *put(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != ENTRY_OPERANDS) return reject();
    PyObject *target = args[TARGET], *value = args[VALUE] == args[NO_VALUE] ? NULL : args[VALUE];
    int status = !PyDict_Check(target) ? PyObject_GenericSetAttr(target, args[KEY], value)
        : value ? PyDict_SetItem(target, args[KEY], value) : PyDict_DelItem(target, args[KEY]);
    if (status < 0 && value) return NULL;
    PyErr_Clear(); /* there was nothing to delete */
    Py_RETURN_NONE;
}

/* choose(tag, *objects) */
PyObject *choose(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    Py_ssize_t tag = count ? PyNumber_AsSsize_t(args[0], NULL) : -1;
    return 0 <= tag && tag < count - 1 ? Py_NewRef(args[1 + tag]) : reject();
}

/* filled(target, keys, *values): a new dict with these entries, or instance with these attributes. */
PyObject *filled(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count < 2 || !PyTuple_Check(args[1]) || PyTuple_GET_SIZE(args[1]) != count - 2) return reject();
    for (Py_ssize_t i = 2; i < count; i++)
        if ((PyDict_Check(args[0]) ? PyDict_SetItem : PyObject_GenericSetAttr)(args[0], PyTuple_GET_ITEM(args[1], i - 2), args[i]) < 0)
            return NULL;
    return Py_NewRef(args[0]);
}
