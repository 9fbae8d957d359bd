/* Lists and tuples of numbers, taken whole. Each function raises for what it does not cover. */
#include "lists.h"

static int is_row(PyObject *row) { return is_list(row) || PyTuple_CheckExact(row); }

/* An array that is being filled from nested lists and tuples. */
typedef struct { PyArrayObject *array; PyObject **classes; char *next; int has_dtype; } Filling;

/* Whether it is Python's or NumPy's number of this dtype. If so, it is left in the words. */
static int read_number(PyObject *number, int dtype, Word *words) {
    Word *cursor = words;
    return unbox((Format){PYTHON_SCALAR, dtype}, number, &cursor, 0) || unbox((Format){NUMPY_SCALAR, dtype}, number, &words, 0);
}

/* Bools, ints and floats widen in that order. Any other number has to be of the array's dtype. */
static int fill_element(Filling *filling, Item item) {
    int dtype = PyArray_TYPE(filling->array);
    if (item.tag == REFERENCE) {
        PyObject *number = item.object;
        if ((item = unbox_item(number)).tag == REFERENCE) {
            union { Word words[2]; npy_bool truth; } found;
            if (read_number(number, dtype, found.words)) {
                memcpy(filling->next, &found, PyArray_ITEMSIZE(filling->array));
                filling->next += PyArray_ITEMSIZE(filling->array);
                return filling->has_dtype = 1;
            }
            if (!read_number(number, NPY_BOOL, found.words)) return 0;
            item = (Item){BOOL_TAG, {found.truth}};
        }
    }
    int own = item.tag >= FLOAT_TAG ? NPY_DOUBLE : item.tag >= INT_TAG ? NPY_INT64 : NPY_BOOL;
    if (own == dtype) filling->has_dtype = 1;
    else if (dtype == NPY_DOUBLE) item.real = item.word;
    else if (dtype != NPY_INT64 || own != NPY_BOOL) return 0;
    if (dtype == NPY_BOOL) return *filling->next++ = item.word, 1;
    *(Word *)filling->next = item.word;
    filling->next += sizeof(Word);
    return 1;
}

static int fill_row(Filling *filling, PyObject *row, int axis) {
    PyTypeObject *cls = is_packed(row) ? &PyList_Type : Py_TYPE(row);
    Py_ssize_t size = PyArray_DIM(filling->array, axis);
    if ((PyObject *)cls != filling->classes[axis] || Py_SIZE(row) != size) return 0;
    int is_last = axis + 1 == PyArray_NDIM(filling->array), dtype = PyArray_TYPE(filling->array);
    if (is_last && size && is_packed(row) && (dtype == NPY_DOUBLE || dtype == NPY_INT64)) {
        unsigned char others = 0, wanted = dtype == NPY_DOUBLE ? NUMPY_FLOAT_TAG : NUMPY_INT_TAG, *tags = TAGS(row);
        for (Py_ssize_t i = 0; i < size; i++) others |= (tags[i] | 1) ^ wanted;
        if (!others) {
            filling->next = (char *)memcpy(filling->next, WORDS(row), size * sizeof(Word)) + size * sizeof(Word);
            return filling->has_dtype = 1;
        }
    }
    for (Py_ssize_t i = 0; i < size; i++) {
        Item item = item_at(row, i);
        if (!(is_last ? fill_element(filling, item) : item.tag == REFERENCE && fill_row(filling, item.object, axis + 1))) return 0;
    }
    return 1;
}

/* as_array(rows, classes, dtype, is_asked_for): what `np.array` gives, if the rows along each axis
 * are lists or tuples as `classes` says, and the dtype is asked for or is the one that NumPy finds. */
PyObject *as_array(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 4 || !PyTuple_Check(args[1]) || !PyArray_DescrCheck(args[2])) return reject();
    Py_ssize_t rank = PyTuple_GET_SIZE(args[1]);
    int dtype = ((PyArray_Descr *)args[2])->type_num;
    if (rank < 1 || rank > NPY_MAXDIMS || dtype > NPY_CDOUBLE || dtype == NPY_LONGDOUBLE) return reject();
    npy_intp shape[NPY_MAXDIMS];
    PyObject *row = args[0];
    for (int axis = 0; axis < rank; axis++) {
        if (!row || !is_row(row)) return reject();
        Item first = (shape[axis] = Py_SIZE(row)) ? item_at(row, 0) : (Item){REFERENCE};
        row = first.tag == REFERENCE ? first.object : Py_None;
    }
    PyArrayObject *array = (PyArrayObject *)PyArray_SimpleNew(rank, shape, dtype);
    if (!array) return NULL;
    int has_dtype = args[3] == Py_True || (!row && dtype == NPY_DOUBLE);
    Filling filling = {array, &PyTuple_GET_ITEM(args[1], 0), PyArray_DATA(array), has_dtype};
    if (fill_row(&filling, args[0], 0) && filling.has_dtype) return (PyObject *)array;
    Py_DECREF(array);
    return reject();
}

typedef struct { Word key; Py_ssize_t position; } Ranked;

enum { FEW = 12 }; /* entries, which are sorted by insertion and on the stack */

/* Stable. `spare` has room for half of them. */
static void merge_sort(Ranked *entries, Ranked *spare, Py_ssize_t count) {
    if (count <= FEW) {
        for (Py_ssize_t i = 1, place; i < count; i++) {
            Ranked entry = entries[i];
            for (place = i; place && entry.key < entries[place - 1].key; place--) entries[place] = entries[place - 1];
            entries[place] = entry;
        }
        return;
    }
    Py_ssize_t half = count / 2, left = 0, right = half;
    merge_sort(entries, spare, half);
    merge_sort(entries + half, spare, count - half);
    if (entries[half - 1].key <= entries[half].key) return;
    memcpy(spare, entries, half * sizeof *entries);
    for (Ranked *next = entries; left < half; next++)
        *next = right < count && entries[right].key < spare[left].key ? entries[right++] : spare[left++];
}

/* A word that is ordered as the number is among those of its dtype. A NaN has none. */
static int read_rank(PyObject *number, int dtype, Word *rank) {
    Item found = unbox_item(number);
    if (dtype == NPY_DOUBLE ? found.tag < FLOAT_TAG || found.real != found.real : (found.tag | 1) != NUMPY_INT_TAG) return 0;
    *rank = dtype == NPY_DOUBLE && found.word < 0 ? -(found.word & INT64_MAX) : found.word;
    return 1;
}

/* Of a tuple of this width, or of a bare key if that is zero. NULL for any other key. */
static PyObject *column_of(PyObject *key, Py_ssize_t width, Py_ssize_t column) {
    return !width ? key : PyTuple_CheckExact(key) && Py_SIZE(key) == width ? PyTuple_GET_ITEM(key, column) : NULL;
}

/* By each column in turn, from the last. Returns 0 unless each is all floats or all integers. */
static int sort_positions(Ranked *entries, PyObject **keys, Py_ssize_t size, int backwards) {
    Py_ssize_t width = PyTuple_CheckExact(*keys) ? Py_SIZE(*keys) : 0;
    for (Py_ssize_t i = 0; i < size; i++) entries[i].position = i;
    for (Py_ssize_t column = Py_MAX(width, 1); column--;) {
        int dtype = PyFloat_Check(column_of(*keys, width, column)) ? NPY_DOUBLE : NPY_INT64;
        for (Ranked *entry = entries; entry < entries + size; entry++) {
            PyObject *number = column_of(keys[entry->position], width, column);
            if (!number || !read_rank(number, dtype, &entry->key)) return 0;
            if (backwards) entry->key = ~entry->key;
        }
        merge_sort(entries, entries + size, size);
    }
    return 1;
}

/* ranked(items, keys, backwards): what `sorted` gives, for keys that are numbers or tuples of them. */
PyObject *ranked(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 3 || !is_row(args[0]) || !is_row(args[1])) return reject();
    Py_ssize_t size = Py_SIZE(args[0]);
    PyObject *result = PyList_New(size); /* first, since a collection may change the lists */
    Ranked few[FEW], *entries = !result ? NULL : size <= FEW ? few : PyMem_New(Ranked, size + size / 2);
    if (!entries) return Py_XDECREF(result), PyErr_NoMemory();
    int is_sorted = Py_SIZE(args[0]) == size && Py_SIZE(args[1]) == size
        && (!size || sort_positions(entries, PySequence_Fast_ITEMS(args[1]), size, args[2] == Py_True));
    for (Py_ssize_t i = 0; is_sorted && i < size; i++)
        PyList_SET_ITEM(result, i, Py_NewRef(PySequence_Fast_ITEMS(args[0])[entries[i].position]));
    if (entries != few) PyMem_Free(entries);
    return is_sorted ? result : (Py_DECREF(result), reject());
}

/* shortest(rows): the least length, of a tuple of lists and tuples. */
PyObject *shortest(PyObject *module, PyObject *rows) {
    if (!PyTuple_CheckExact(rows)) return reject();
    Py_ssize_t least = Py_SIZE(rows) ? PY_SSIZE_T_MAX : 0;
    for (Py_ssize_t i = 0; i < Py_SIZE(rows); i++) {
        if (!is_row(PyTuple_GET_ITEM(rows, i))) return reject();
        least = Py_MIN(least, Py_SIZE(PyTuple_GET_ITEM(rows, i)));
    }
    return PyLong_FromSsize_t(least);
}

/* column(rows, index): a tuple of the items of those rows at this index. */
PyObject *column(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 2 || !PyTuple_CheckExact(args[0]) || !PyLong_CheckExact(args[1])) return reject();
    size_t index = PyLong_AsSize_t(args[1]);
    PyObject *items = PyErr_Occurred() ? NULL : PyTuple_New(Py_SIZE(args[0]));
    for (Py_ssize_t i = 0; items && i < Py_SIZE(items); i++) {
        PyObject *row = PyTuple_GET_ITEM(args[0], i);
        if (!is_row(row) || index >= (size_t)Py_SIZE(row)) return Py_DECREF(items), reject();
        PyTuple_SET_ITEM(items, i, Py_NewRef(PySequence_Fast_ITEMS(row)[index]));
    }
    return items;
}

/* deque_items(deque): a list of them. */
PyObject *deque_items(PyObject *module, PyObject *deque) {
    PyObject *list = is_deque(deque) ? PyList_New(Py_SIZE(deque)) : reject();
    if (!list) return NULL;
    if (Py_SIZE(list) != Py_SIZE(deque)) return Py_DECREF(list), reject(); /* a collection has changed it */
    Block *block = ((Deque *)deque)->left;
    for (Py_ssize_t i = 0, place = ((Deque *)deque)->first; i < Py_SIZE(list); i++, place++) {
        if (place == BLOCK_ITEMS) block = block->right, place = 0;
        PyList_SET_ITEM(list, i, Py_NewRef(block->items[place]));
    }
    return list;
}

/* is_exported(array): whether an `array.array` has lent its memory, as it does to `np.frombuffer`. */
PyObject *is_exported(PyObject *module, PyObject *array) {
    struct { PyObject_VAR_HEAD char *items; Py_ssize_t capacity; void *descriptor, *weak; Py_ssize_t exports; } *fields = (void *)array;
    if (strcmp(Py_TYPE(array)->tp_name, "array.array") || Py_TYPE(array)->tp_basicsize != sizeof *fields) return reject();
    return PyBool_FromLong(fields->exports);
}
