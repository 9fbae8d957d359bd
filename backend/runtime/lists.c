/* Lists, packed or not, as compiled code makes, changes and copies them. */
#include "lists.h"

enum { LEAST_CAPACITY = 4, GREATEST_HEIGHT = 4 };

/* These follow the tags. A packed list holds only lower ones, so there is no cycle to collect, and
 * no deep recursion. Its height is fixed once it is a row of another. */
#define HEIGHT(list) (TAGS(list)[CAPACITY(list)])
#define IS_ROW(list) (TAGS(list)[CAPACITY(list) + 1])
#define BYTES(capacity) ((capacity) * (sizeof(Word) + 1) + 2)

static void packed_dealloc(PyObject *list) {
    for (Py_ssize_t i = has_references(list) ? Py_SIZE(list) : 0; i--;)
        if (TAGS(list)[i] == REFERENCE) Py_DECREF((PyObject *)WORDS(list)[i]);
    Py_SET_SIZE(list, 0);
    Py_SET_TYPE(list, &PyList_Type);
    PyList_Type.tp_dealloc(list);
}

PyTypeObject PackedType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "pijit.backend.runtime._runtime.Packed",
    .tp_basicsize = sizeof(PyListObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = packed_dealloc,
};

static void *resized(void *words, Py_ssize_t capacity) {
    words = capacity < PY_SSIZE_T_MAX / 16 ? PyMem_Realloc(words, BYTES(capacity)) : NULL;
    return words ? words : PyErr_NoMemory();
}

static PyObject *new_packed(Py_ssize_t capacity) {
    PyListObject *list = (PyListObject *)PyList_New(0);
    if (!list) return NULL;
    if (!(list->ob_item = resized(NULL, capacity = Py_MAX(capacity, LEAST_CAPACITY)))) return Py_DECREF(list), NULL;
    PyObject_GC_UnTrack(list);
    Py_SET_TYPE(list, &PackedType);
    list->allocated = capacity;
    HEIGHT(list) = IS_ROW(list) = 0;
    return (PyObject *)list;
}

static int make_room(PyObject *list, Py_ssize_t more) {
    Py_ssize_t old = CAPACITY(list), capacity = Py_MAX(2 * old, Py_SIZE(list) + more);
    if (Py_SIZE(list) + more <= old) return 0;
    Word *words = resized(WORDS(list), capacity);
    if (!words) return -1;
    ((PyListObject *)list)->ob_item = (PyObject **)words, CAPACITY(list) = capacity;
    unsigned char *tags = (unsigned char *)(words + old);
    HEIGHT(list) = tags[old], IS_ROW(list) = tags[old + 1];
    memcpy(TAGS(list), tags, Py_SIZE(list));
    return 0;
}

PyObject *box_item(Item item) {
    if (item.tag == FLOAT_TAG) return PyFloat_FromDouble(item.real);
    if (item.tag == INT_TAG) return PyLong_FromLongLong(item.word);
    if (item.tag == BOOL_TAG) return Py_NewRef(item.word ? Py_True : Py_False);
    Word *cursor = &item.word;
    return box((Format){NUMPY_SCALAR, item.tag == NUMPY_INT_TAG ? NPY_INT64 : NPY_DOUBLE}, &cursor);
}

/* Equal neighbours share an object, as those of `[0.0] * n` do. Without the memory it stays packed. */
int unpack(PyObject *list) {
    Item last = {REFERENCE};
    PyObject *number = NULL;
    for (Py_ssize_t i = 0; i < Py_SIZE(list); i++) {
        Item item = item_at(list, i);
        if (item.tag == REFERENCE) {
            if (is_packed(item.object) && unpack(item.object) < 0) return -1;
            continue;
        }
        if (!(number = item.tag == last.tag && item.word == last.word ? Py_NewRef(number) : box_item(item))) return -1;
        last = item, WORDS(list)[i] = (Word)number, TAGS(list)[i] = REFERENCE;
    }
    Py_ssize_t capacity = Py_MIN(CAPACITY(list), Py_SIZE(list) + Py_SIZE(list) / 8 + LEAST_CAPACITY);
    void *trimmed = capacity < CAPACITY(list) ? PyMem_Realloc(WORDS(list), capacity * sizeof(Word)) : NULL;
    if (trimmed) ((PyListObject *)list)->ob_item = trimmed, CAPACITY(list) = capacity;
    Py_SET_TYPE(list, &PyList_Type);
    PyObject_GC_Track(list);
    return 0;
}

static int may_hold(PyObject *list, PyObject *row) {
    if (!is_packed(list)) return 0;
    if (HEIGHT(row) >= HEIGHT(list)) {
        if (row == list || IS_ROW(list) || HEIGHT(row) == GREATEST_HEIGHT) return 0;
        HEIGHT(list) = HEIGHT(row) + 1;
    }
    return IS_ROW(row) = 1;
}

/* Turn a borrowed item into one that the list can own. That may unpack the list itself. */
static inline int admit(PyObject *list, Item *item) {
    if (item->tag == REFERENCE) {
        if (is_packed(item->object) && !may_hold(list, item->object) && unpack(item->object) < 0) return -1;
        Py_INCREF(item->object);
    } else if (!is_packed(list) || (item->tag >= FLOAT_TAG && item->real != item->real)) {
        *item = (Item){REFERENCE, {.object = box_item(*item)}};
    }
    return item->tag == REFERENCE && !item->object ? -1 : 0;
}

/* Likewise for the next value in the words. */
static inline int admit_value(PyObject *list, Format format, Word **cursor, Item *item) {
    *item = (Item){tag_of(format), {**cursor}};
    if (item->tag == REFERENCE && !(format.kind == OBJECT && item->object))
        return (item->object = box(format, cursor)) ? 0 : -1;
    if (item->tag == BOOL_TAG) item->word = *(char *)*cursor;
    ++*cursor;
    return admit(list, item);
}

/* It takes over the item's reference. */
static inline int push(PyObject *list, Item item) {
    Py_ssize_t size = Py_SIZE(list);
    if (size >= CAPACITY(list)) { /* which is -1 while the list is being sorted */
        int status = is_packed(list) ? make_room(list, 1) : PyList_Append(list, item.object);
        if (status < 0 || !is_packed(list)) return Py_XDECREF(item.tag == REFERENCE ? item.object : NULL), status;
    }
    if (is_packed(list)) TAGS(list)[size] = item.tag;
    WORDS(list)[size] = item.word;
    Py_SET_SIZE(list, size + 1);
    return 0;
}

/* What machine code calls. A store takes its value from the words, and returns whether it raised. */

Word pijit_append(Run *run, PyObject *list, Word unused, Word key_format, Word format) {
    Item item;
    Word *cursor = run->words;
    return run->raised || has_raised(run, admit_value(list, format_of(format), &cursor, &item) || push(list, item));
}

static int is_within(PyObject *list, Word *index) {
    *index += *index < 0 ? Py_SIZE(list) : 0;
    if (0 <= *index && *index < Py_SIZE(list)) return 1;
    return PyErr_SetString(PyExc_IndexError, "list assignment index out of range"), 0;
}

static void replace(Run *run, PyObject *list, Word index, Item item) {
    Item old = item_at(list, index);
    if (is_packed(list)) TAGS(list)[index] = item.tag;
    WORDS(list)[index] = item.word;
    if (old.tag == REFERENCE) let_go(run, old.object);
}

Word pijit_set_item(Run *run, PyObject *list, Word index, Word key_format, Word format) {
    Item item;
    Word *cursor = run->words;
    if (run->raised || has_raised(run, !is_within(list, &index))) return 1;
    if (!is_packed(list) && overwrite(PyList_GET_ITEM(list, index), format_of(format), *cursor)) return 0;
    if (has_raised(run, admit_value(list, format_of(format), &cursor, &item))) return 1;
    return replace(run, list, index, item), 0;
}

Word pijit_delete_item(Run *run, PyObject *list, Word index) {
    if (run->raised || has_raised(run, !is_within(list, &index))) return 1;
    Item old = item_at(list, index);
    Py_ssize_t size = Py_SIZE(list) - 1;
    if (!is_packed(list) && size < CAPACITY(list) / 2 && size > 64) { /* CPython gives the room back */
        let_go_of_generator(run);
        return has_raised(run, PySequence_DelItem(list, index));
    }
    if (index < size) memmove(WORDS(list) + index, WORDS(list) + index + 1, (size - index) * sizeof(Word));
    if (index < size && is_packed(list)) memmove(TAGS(list) + index, TAGS(list) + index + 1, size - index);
    Py_SET_SIZE(list, size);
    if (old.tag == REFERENCE) let_go(run, old.object);
    return 0;
}

/* Give a packed number an object, which is borrowed. NULL without the memory. */
PyObject *pijit_box_item(PyObject *list, Word index) {
    PyObject *number = box_item(item_at(list, index));
    if (!number) return PyErr_Clear(), NULL;
    WORDS(list)[index] = (Word)number, TAGS(list)[index] = REFERENCE;
    return number;
}

/* Of the values in the words, whose formats follow their count. It is put in the slot. */
PyObject *pijit_new_list(Run *run, Word slot, const Word *formats) {
    PyObject *list = new_packed(*formats);
    Word *cursor = run->words;
    Item item;
    for (Word i = 1; list && i <= *formats; i++)
        if (admit_value(list, format_of(formats[i]), &cursor, &item) || push(list, item)) Py_CLEAR(list);
    return put_in_slot(run, slot, list);
}

/* What Python can call too. A result is packed only if an operand is. */

/* Append some items of a list or a tuple, which may be the list itself. */
static int push_some(PyObject *list, PyObject *source, Py_ssize_t start, Py_ssize_t step, Py_ssize_t count) {
    if (is_packed(list) && make_room(list, count) < 0) return -1;
    if (is_packed(list) && is_packed(source) && step == 1 && count && !memchr(TAGS(source) + start, REFERENCE, count)) {
        memcpy(WORDS(list) + Py_SIZE(list), WORDS(source) + start, count * sizeof(Word));
        memcpy(TAGS(list) + Py_SIZE(list), TAGS(source) + start, count);
        return Py_SET_SIZE(list, Py_SIZE(list) + count), 0;
    }
    if (is_packed(list) && !is_packed(source)) {
        PyObject **items = PySequence_Fast_ITEMS(source);
        for (Py_ssize_t i = 0; i < count; i++) WORDS(list)[Py_SIZE(list) + i] = (Word)Py_NewRef(items[start + i * step]);
        memset(TAGS(list) + Py_SIZE(list), REFERENCE, count);
        return Py_SET_SIZE(list, Py_SIZE(list) + count), 0;
    }
    for (; count--; start += step) {
        Item item = item_at(source, start);
        if (admit(list, &item) || push(list, item)) return -1;
    }
    return 0;
}

static int push_all(PyObject *list, PyObject *source) { return push_some(list, source, 0, 1, Py_SIZE(source)); }

/* list_of(*items) */
PyObject *list_of(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    PyObject *list = PyList_New(count);
    for (Py_ssize_t i = 0; list && i < count; i++) PyList_SET_ITEM(list, i, Py_NewRef(args[i]));
    return list;
}

/* sliced(sequence, start, stop, step) */
PyObject *sliced(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    PyObject *span = count == 4 ? PySlice_New(args[1], args[2], args[3]) : reject();
    PyObject *part = span ? PyObject_GetItem(args[0], span) : NULL;
    Py_XDECREF(span);
    return part;
}

/* The same for machine code. The words are the sequence and three bounds, each an integer or None.
 * A copy of a whole list is packed, since it is likely to be written to. */
PyObject *pijit_slice(Run *run, Word slot, const Word *formats) {
    PyObject *whole = (PyObject *)*run->words, *part = NULL;
#define IS_NONE(i) (format_of(formats[1 + i]).kind == OBJECT)
#define BOUND(i, otherwise) (IS_NONE(i) ? (otherwise) : run->words[i])
    Py_ssize_t step = Py_MAX(BOUND(3, 1), -PY_SSIZE_T_MAX), start = BOUND(1, step < 0 ? PY_SSIZE_T_MAX : 0);
    Py_ssize_t stop = BOUND(2, step < 0 ? PY_SSIZE_T_MIN : PY_SSIZE_T_MAX);
    int is_copy = PyList_CheckExact(whole) && IS_NONE(1) && IS_NONE(2) && IS_NONE(3);
    if (step && (is_packed(whole) || is_copy)) {
        /* It is measured again, since a collection may change it. */
        part = new_packed(PySlice_AdjustIndices(Py_SIZE(whole), &(Py_ssize_t){start}, &(Py_ssize_t){stop}, step));
        Py_ssize_t count = PySlice_AdjustIndices(Py_SIZE(whole), &start, &stop, step);
        if (part && push_some(part, whole, start, step, count) < 0) Py_CLEAR(part);
    } else if (step == 1 && PyList_CheckExact(whole)) {
        PySlice_AdjustIndices(Py_SIZE(whole), &start, &stop, step);
        part = PyList_GetSlice(whole, start, stop);
    } else if (step == 1 && PyUnicode_CheckExact(whole)) {
        PySlice_AdjustIndices(PyUnicode_GET_LENGTH(whole), &start, &stop, step);
        part = PyUnicode_Substring(whole, start, stop);
    } else if (step) {
        PyObject *span = PyObject_CallFunction((PyObject *)&PySlice_Type, "nnn", start, stop, step);
        part = span ? PyObject_GetItem(whole, span) : NULL;
        Py_XDECREF(span);
    }
    return put_in_slot(run, slot, part);
}

/* repeated(sequence, times) */
PyObject *repeated(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    Py_ssize_t times = count == 2 ? PyNumber_AsSsize_t(args[1], PyExc_OverflowError) : (reject(), -1), size;
    if (times == -1 && PyErr_Occurred()) return NULL;
    if (!is_packed(args[0])) return PySequence_Repeat(args[0], times);
    if (__builtin_mul_overflow(Py_SIZE(args[0]), Py_MAX(times, 0), &size)) return PyErr_NoMemory();
    PyObject *list = new_packed(size);
    if (list && size && push_all(list, args[0]) < 0) Py_CLEAR(list);
    while (list && Py_SIZE(list) < size)
        if (push_some(list, list, 0, 1, Py_MIN(Py_SIZE(list), size - Py_SIZE(list))) < 0) Py_CLEAR(list);
    return list;
}

/* concatenated(list, list) */
PyObject *concatenated(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 2 || !is_list(args[0]) || !is_list(args[1])) return reject();
    if (!is_packed(args[0]) && !is_packed(args[1])) return PySequence_Concat(args[0], args[1]);
    PyObject *list = new_packed(Py_SIZE(args[0]) + Py_SIZE(args[1]));
    if (list && (push_all(list, args[0]) || push_all(list, args[1]))) Py_CLEAR(list);
    return list;
}

/* extend(list, list) */
PyObject *extend(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 2 || !is_list(args[0]) || !is_list(args[1])) return reject();
    return push_all(args[0], args[1]) < 0 ? NULL : Py_NewRef(Py_None);
}

/* Whether `deepcopy` gives it back as it is, or as an equal number. */
static int is_atomic(PyObject *item, int is_in_tuple) {
    if (item == Py_None || PyBool_Check(item) || PyLong_CheckExact(item) || PyFloat_CheckExact(item) || PyUnicode_CheckExact(item)) return 1;
    if (is_in_tuple) return 0;
    Item number = unbox_item(item);
    if (number.tag != REFERENCE) return number.tag < FLOAT_TAG || number.real == number.real;
    for (Py_ssize_t i = 0; PyTuple_CheckExact(item) && i < Py_SIZE(item); i++)
        if (!is_atomic(PyTuple_GET_ITEM(item, i), 1)) return 0;
    return PyTuple_CheckExact(item);
}

/* `copies` has each row's copy under the row's address. */
static PyObject *copy_rows(PyObject *source, PyObject *copies, int depth) {
    PyObject *key = depth <= GREATEST_HEIGHT ? PyLong_FromVoidPtr(source) : reject(), *list = key ? PyDict_GetItem(copies, key) : NULL;
    if (!key || list) return Py_XDECREF(key), Py_XNewRef(list);
    list = is_packed(source) ? new_packed(Py_SIZE(source)) : PyList_New(0);
    int status = !list ? -1 : is_packed(source) && !has_references(source) ? push_all(list, source) : 0;
    while (!status && Py_SIZE(list) < Py_SIZE(source)) {
        Item item = item_at(source, Py_SIZE(list));
        PyObject *row = NULL;
        if (item.tag == REFERENCE && !is_atomic(item.object, 0))
            item.object = row = is_list(item.object) ? copy_rows(item.object, copies, depth + 1) : reject();
        status = (item.tag == REFERENCE && !item.object) || admit(list, &item) || push(list, item);
        Py_XDECREF(row);
    }
    if (status || PyDict_SetItem(copies, key, list) < 0) Py_CLEAR(list);
    Py_DECREF(key);
    return list;
}

/* deep_copy(list): of lists within lists, down to numbers, strings and tuples of those. No collection
 * may run meanwhile, since it could change them, or find a packed list among the copies. */
PyObject *deep_copy(PyObject *module, PyObject *source) {
    int was_collecting = PyGC_Disable();
    PyObject *copies = is_list(source) ? PyDict_New() : reject(), *list = copies ? copy_rows(source, copies, 0) : NULL;
    Py_XDECREF(copies);
    if (was_collecting) PyGC_Enable();
    return list;
}

int takes_packed_lists(PyObject *callee) {
    void *function = PyCFunction_CheckExact(callee) ? (void *)PyCFunction_GET_FUNCTION(callee) : NULL;
    return function == repeated || function == concatenated || function == extend || function == deep_copy
        || function == as_array;
}
