/* Python's containers and instances, as compiled code reads, writes and makes them. */
#include "lists.h"

enum { RECENT_KEYS = 8192 };

/* Whether it is of just this class. An array must be one that can be written. */
static int is_expected(PyObject *value, PyObject *cls) {
    PyArrayObject *array = (PyArrayObject *)value;
    if ((PyObject *)Py_TYPE(value) != cls) return 0;
    return !PyArray_CheckExact(value)
        || (PyArray_ISWRITEABLE(array) && PyArray_FLAGS(array) >= 0 && !PyDataType_METADATA(PyArray_DESCR(array)));
}

/* Integers are slow to make and to compare. A dict finds one that it has by its identity. */
static inline PyObject *key_object(Word key, Word format) {
    static struct { Word value; PyObject *object; } recent[2][RECENT_KEYS];
    int tag = tag_of(format_of(format));
    if (tag != INT_TAG && tag != NUMPY_INT_TAG) {
        Word *cursor = &key;
        return box(format_of(format), &cursor);
    }
    __auto_type entry = &recent[tag - INT_TAG][(uint64_t)key % RECENT_KEYS];
    if (!entry->object || entry->value != key) {
        PyObject *made = box_item((Item){tag, {key}});
        if (!made) return NULL;
        Py_XSETREF(entry->object, made);
        entry->value = key;
    }
    return Py_NewRef(entry->object);
}

/* The routines of accesses.py. A *locator* gives a borrowed reference, or NULL if CPython is to try. */

static PyObject *lent(Run *run, PyObject *value) {
    if (!value) return PyErr_Clear(), NULL;
    if (Py_REFCNT(value) > 1) Py_DECREF(value);
    else Py_XSETREF(run->lent, value);
    return value;
}

PyObject *pijit_item(Run *run, PyObject *sequence, Word index) {
    return lent(run, is_packed(sequence) && unpack(sequence) < 0 ? NULL : PySequence_GetItem(sequence, index));
}

PyObject *pijit_entry(Run *run, PyObject *dict, Word word, Word format) {
    PyObject **place;
    if (find_entry(run, dict, key_item(word, format), &place)) return place ? *place : Py_None;
    PyObject *key = key_object(word, format), *found = key ? PyDict_GetItemWithError(dict, key) : NULL;
    Py_XDECREF(key);
    return found ? found : PyErr_Occurred() ? (PyErr_Clear(), NULL) : Py_None;
}

PyObject *pijit_attribute(Run *run, PyObject *instance, PyObject *name) {
    PyObject **place = own_attribute(instance, name);
    return place ? *place : lent(run, PyObject_GenericGetAttr(instance, name));
}

PyObject *pijit_expected(Run *run, PyObject *value, PyObject *cls) {
    return is_expected(value, cls) ? value : NULL;
}

/* A *query* gives a count or a truth, or -1 if CPython is to try. */

static Word answer(Word found) { return found < 0 ? (PyErr_Clear(), -1) : found; }

Word pijit_length(Run *run, PyObject *container) {
    return is_packed(container) ? Py_SIZE(container) : answer(PyObject_Length(container));
}

Word pijit_contains(Run *run, PyObject *container, Word word, Word format) {
    PyObject **place;
    if (PyDict_Check(container) && find_entry(run, container, key_item(word, format), &place)) return place != NULL;
    PyObject *key = is_packed(container) && unpack(container) < 0 ? NULL : key_object(word, format);
    int found = key ? PySequence_Contains(container, key) : -1;
    Py_XDECREF(key);
    return answer(found);
}

Word pijit_is_equal(Run *run, PyObject *text, PyObject *other) {
    if (!PyUnicode_CheckExact(text) || !PyUnicode_CheckExact(other)) return -1;
    if (text == other || PyUnicode_GET_LENGTH(text) != PyUnicode_GET_LENGTH(other)) return text == other;
    if (PyUnicode_GET_LENGTH(text) == 1) return PyUnicode_READ_CHAR(text, 0) == PyUnicode_READ_CHAR(other, 0);
    return answer(PyObject_RichCompareBool(text, other, Py_EQ));
}

static int is_in_own_dict(PyObject *instance, PyObject *name) {
    if (lacks_attribute(instance, name)) return 0;
    PyObject *names = PyObject_GenericGetDict(instance, NULL);
    int found = names ? PyDict_Contains(names, name) : -1;
    Py_XDECREF(names);
    return found;
}

Word pijit_has_own(Run *run, PyObject *instance, PyObject *name) { return answer(is_in_own_dict(instance, name)); }

/* A *store* takes its value from the words, and returns whether it raised. */

static Word store(Run *run, int (*set)(PyObject *, PyObject *, PyObject *), PyObject *owner, Word word, Word key_format, Word format) {
    if (run->raised) return 1;
    if (run->generator && !run->is_reentrant) let_go_of_generator(run); /* a finaliser may draw */
    Word *cursor = run->words;
    PyObject *value = box(format_of(format), &cursor), *key = value ? key_object(word, key_format) : NULL;
    int status = key ? set(owner, key, value) : -1;
    Py_XDECREF(key);
    Py_XDECREF(value);
    return has_raised(run, status);
}

/* Over something that is there. A number changes nothing of what the collector must track. */
static Word store_number(Run *run, PyObject **place, Word format) {
    if (run->raised) return 1;
    if (overwrite(*place, format_of(format), *run->words)) return 0;
    Word *cursor = run->words;
    PyObject *old = *place, *number = box(format_of(format), &cursor);
    if (!number) return has_raised(run, -1);
    return *place = number, let_go(run, old), 0;
}

Word pijit_set_entry(Run *run, PyObject *dict, Word key, Word key_format, Word format) {
    PyObject **place;
    Item given = key_item(key, key_format);
    if (tag_of(format_of(format)) && !run->raised && find_entry(run, dict, given, &place) && place && !is_watched(dict)) {
        if (given.tag != REFERENCE) return store_number(run, place, format);
        /* Extensions borrow what a name holds for as long as the dict's version stays. */
        if (overwrite(*place, format_of(format), *run->words)) return 0;
        key = (Word)run->entry.found; /* which CPython finds by its identity */
    }
    return store(run, PyDict_SetItem, dict, key, key_format, format);
}

Word pijit_set_index(Run *run, PyObject *sequence, Word index, Word key_format, Word format) {
    if (is_list(sequence)) return pijit_set_item(run, sequence, index, key_format, format);
    return store(run, PyObject_SetItem, sequence, index, key_format, format);
}

Word pijit_set_attribute(Run *run, PyObject *instance, PyObject *name, Word key_format, Word format) {
    PyObject **place = tag_of(format_of(format)) ? own_attribute(instance, name) : NULL;
    return place ? store_number(run, place, format) : store(run, PyObject_GenericSetAttr, instance, (Word)name, key_format, format);
}

Word pijit_add(Run *run, PyObject *set, Word word, Word format) {
    if (run->raised) return 1;
    PyObject *key = key_object(word, format);
    int status = key ? PySet_Add(set, key) : -1;
    Py_XDECREF(key);
    return has_raised(run, status);
}

/* What becomes of a located object */

void pijit_hold(Run *run, Word slot, PyObject *value) { replace_in_slot(run, slot, Py_NewRef(value)); }

/* Leave it in the words. Returns whether it is of this format. */
Word pijit_take(Run *run, PyObject *value, Word format, Word slot) {
    Word *cursor = run->words;
    if (!unbox(format_of(format), value, &cursor, 0)) return 0;
    if (format_of(format).kind == ARRAY) pijit_hold(run, slot, value);
    return 1;
}

/* Of an int, a float, an int64 or a float64, gives the tag and leaves the word. Otherwise zero. */
Word pijit_number(PyObject *number, Word *word) {
    Item item = unbox_item(number);
    return *word = item.word, item.tag;
}

/* Of the values in the words, whose formats follow their count. It is put in the slot. */
PyObject *pijit_new_tuple(Run *run, Word slot, const Word *formats) {
    PyObject *tuple = PyTuple_New(*formats);
    Word *cursor = run->words;
    int has_objects = !*formats;
    for (Word i = 0; tuple && i < *formats; i++) {
        PyObject *item = box(format_of(formats[1 + i]), &cursor);
        has_objects |= format_of(formats[1 + i]).kind == OBJECT;
        if (item) PyTuple_SET_ITEM(tuple, i, item);
        else Py_CLEAR(tuple);
    }
    if (tuple && !has_objects) PyObject_GC_UnTrack(tuple); /* as the collector would, after a search */
    return put_in_slot(run, slot, tuple);
}

/* Of a position and then values of one word each, the object of the one that it names. */
PyObject *pijit_choose(Run *run, Word slot, const Word *formats) {
    Word position = 1 + *run->words, *cursor = run->words + position;
    return put_in_slot(run, slot, box(format_of(formats[1 + position]), &cursor));
}

/* expect(value, class) */
PyObject *expect(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    return count == 2 && is_expected(args[0], args[1]) ? Py_NewRef(args[0]) : reject();
}

/* Of an int, a float, an int64 or a float64: (is a float, is NumPy's, as an int, as a float). */
PyObject *split_number(PyObject *module, PyObject *number) {
    Item item = unbox_item(number);
    if (item.tag == REFERENCE) return reject();
    int is_float = item.tag >= FLOAT_TAG;
    return Py_BuildValue("NNLd", PyBool_FromLong(is_float), PyBool_FromLong(item.tag & 1),
                         (long long)(is_float ? 0 : item.word), is_float ? item.real : 0.0);
}

/* has_own(instance, name): whether it is in the instance's dict. */
PyObject *has_own(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    int found = count == 2 && PyUnicode_Check(args[1]) ? is_in_own_dict(args[0], args[1]) : (reject(), -1);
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
