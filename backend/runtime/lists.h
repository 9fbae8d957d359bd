/* Packed lists: those that compiled code has made, and that Python has not yet seen.
 *
 * One is a real list object under another class. Each item is a word, and a tag that says whether
 * that is a number or a reference. It is unpacked in place, so it keeps its identity. Only a run's
 * slots and other packed lists refer to one, since `box` unpacks whatever goes anywhere else.
 * llvm/accesses.py knows the layout too. */
#include "runtime.h"
#include <numpy/arrayscalars.h>

enum { REFERENCE, BOOL_TAG, INT_TAG = 4, NUMPY_INT_TAG, FLOAT_TAG, NUMPY_FLOAT_TAG };
enum { GREATEST_SHARED_INT = 256 }; /* CPython has one object for each up to here */

/* It owns its reference. A NaN is always one, because containers find it by its identity. */
typedef struct { int tag; union { Word word; double real; PyObject *object; }; } Item;

#define CAPACITY(list) (((PyListObject *)(list))->allocated)
#define WORDS(list) ((Word *)((PyListObject *)(list))->ob_item)
#define TAGS(list) ((unsigned char *)(WORDS(list) + CAPACITY(list)))

static inline int is_list(PyObject *object) { return PyList_CheckExact(object) || is_packed(object); }

static inline int has_references(PyObject *list) { return memchr(TAGS(list), REFERENCE, Py_SIZE(list)) != NULL; }

/* Of either kind of list, or of a tuple. The reference is borrowed. */
static inline Item item_at(PyObject *sequence, Py_ssize_t index) {
    if (is_packed(sequence)) return (Item){TAGS(sequence)[index], {WORDS(sequence)[index]}};
    return (Item){REFERENCE, {.object = PySequence_Fast_ITEMS(sequence)[index]}};
}

/* CPython's layout of a deque, which no header has. */
enum { BLOCK_ITEMS = 64 };
typedef struct Block { struct Block *left; PyObject *items[BLOCK_ITEMS]; struct Block *right; } Block;
typedef struct { PyObject_VAR_HEAD Block *left, *right; Py_ssize_t first, last, state, maxlen; } Deque;

static inline int is_deque(PyObject *object) { return !strcmp(Py_TYPE(object)->tp_name, "collections.deque"); }

static inline Format format_of(Word bytes) { return (Format){bytes, bytes >> 8, bytes >> 16}; }

static inline int tag_of(Format format) {
    if (format.kind == ARRAY || format.kind == OBJECT) return REFERENCE;
    int is_numpy = format.kind == NUMPY_SCALAR;
    return format.dtype == NPY_DOUBLE ? FLOAT_TAG + is_numpy : format.dtype == NPY_INT64 ? INT_TAG + is_numpy
         : format.dtype == NPY_BOOL && !is_numpy ? BOOL_TAG : REFERENCE;
}

/* A key is an object, or a number of 64 bits. */
static inline Item key_item(Word key, Word format) { return (Item){tag_of(format_of(format)), {key}}; }

PyObject *box_item(Item item); /* of a number */
int find_entry(Run *run, PyObject *dict, Item key, PyObject ***place);
int is_watched(PyObject *dict);

/* Of a positive int that has just one. Otherwise NULL. */
static inline digit *only_digit(PyObject *whole) {
#if PY_VERSION_HEX >= 0x030C0000
    return ((PyLongObject *)whole)->long_value.lv_tag == 1 << _PyLong_NON_SIZE_BITS ? ((PyLongObject *)whole)->long_value.ob_digit : NULL;
#else
    return Py_SIZE(whole) == 1 ? ((PyLongObject *)whole)->ob_digit : NULL;
#endif
}

/* An int of 64 bits, a float, an int64 or a float64 by its value. Anything else is borrowed. */
static inline Item unbox_item(PyObject *object) {
    Item item = {PyFloat_CheckExact(object) ? FLOAT_TAG : Py_IS_TYPE(object, &PyDoubleArrType_Type) ? NUMPY_FLOAT_TAG
                 : Py_IS_TYPE(object, &PyInt64ArrType_Type) ? NUMPY_INT_TAG : REFERENCE, {.object = object}};
    if (item.tag) return memcpy(&item.word, object + 1, sizeof item.word), item;
    if (!PyLong_CheckExact(object)) return item;
    if (only_digit(object)) return (Item){INT_TAG, {*only_digit(object)}};
    int overflow;
    Word whole = PyLong_AsLongLongAndOverflow(object, &overflow);
    return overflow ? item : (Item){INT_TAG, {whole}};
}

/* Give a number a new value, if only its container refers to it: nobody can tell it from a new one. */
static inline int overwrite(PyObject *number, Format format, Word word) {
    if (Py_REFCNT(number) != 1) return 0;
    int tag = tag_of(format);
    if (tag == INT_TAG) {
        digit *only = PyLong_CheckExact(number) ? only_digit(number) : NULL;
        return only && word > GREATEST_SHARED_INT && word < PyLong_BASE ? (*only = word, 1) : 0;
    }
    PyTypeObject *cls = tag == FLOAT_TAG ? &PyFloat_Type : tag == NUMPY_FLOAT_TAG ? &PyDoubleArrType_Type
                      : tag == NUMPY_INT_TAG ? &PyInt64ArrType_Type : NULL;
    return Py_IS_TYPE(number, cls) ? (memcpy(number + 1, &word, sizeof word), 1) : 0;
}

/* Drop a reference. A finaliser may draw. */
static inline void let_go(Run *run, PyObject *object) {
    if (run->generator && !run->is_reentrant && Py_REFCNT(object) == 1 && !PyFloat_Check(object) && !PyLong_CheckExact(object))
        let_go_of_generator(run);
    Py_DECREF(object);
}

static inline Word has_raised(Run *run, int status) { return status ? (hold_exception(run, 0), 1) : 0; }

/* It takes over the reference. NULL stands for an exception, which CPython is to meet again. */
static inline PyObject *put_in_slot(Run *run, Word slot, PyObject *made) {
    if (!made) return PyErr_Clear(), NULL;
    return replace_in_slot(run, slot, made), made;
}
