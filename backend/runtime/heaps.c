/* What `heapq` does to a list, in two steps. The first only compares: it finds where an item will
 * come to rest, and raises if a comparison might run the user's code. The second only moves. */
#include "lists.h"

enum { UNKNOWN = -1, OTHER, LESS, EQUAL };
enum { DEEPEST = 4 }; /* tuples within tuples */

static int is_real(PyObject *number) {
    return PyLong_CheckExact(number) || PyBool_Check(number) || PyFloat_CheckExact(number)
        || (PyArray_CheckAnyScalarExact(number) && (PyArray_IsScalar(number, Integer) || PyArray_IsScalar(number, Floating)));
}

static __attribute__((noinline)) int compare_in_cpython(PyObject *a, PyObject *b) {
    if (!(is_real(a) && is_real(b)) && !(PyUnicode_CheckExact(a) && PyUnicode_CheckExact(b))) return UNKNOWN;
    int is_less = PyObject_RichCompareBool(a, b, Py_LT), is_equal = is_less ? 0 : PyObject_RichCompareBool(a, b, Py_EQ);
    return is_less < 0 || is_equal < 0 ? UNKNOWN : is_less ? LESS : is_equal ? EQUAL : OTHER;
}

/* With no branch on the outcome, which could not be foreseen. */
static inline __attribute__((always_inline)) int compare_numbers(PyObject *a, PyObject *b) {
    Item x = unbox_item(a), y = unbox_item(b);
    if (x.tag >= FLOAT_TAG && y.tag >= FLOAT_TAG) return LESS * (x.real < y.real) + EQUAL * (x.real == y.real);
    if ((x.tag | 1) == NUMPY_INT_TAG && (y.tag | 1) == NUMPY_INT_TAG) return LESS * (x.word < y.word) + EQUAL * (x.word == y.word);
    return compare_in_cpython(a, b);
}

static int compare_tuples(PyObject *a, PyObject *b, int depth) {
    for (Py_ssize_t i = 0; i < Py_SIZE(a) && i < Py_SIZE(b); i++) {
        PyObject *x = PyTuple_GET_ITEM(a, i), *y = PyTuple_GET_ITEM(b, i);
        int are_tuples = PyTuple_CheckExact(x) && PyTuple_CheckExact(y) && depth < DEEPEST;
        int order = x == y ? EQUAL : are_tuples ? compare_tuples(x, y, depth + 1) : compare_numbers(x, y);
        if (order != EQUAL) return order;
    }
    return Py_SIZE(a) < Py_SIZE(b) ? LESS : Py_SIZE(a) == Py_SIZE(b) ? EQUAL : OTHER;
}

static inline __attribute__((always_inline)) int compare(PyObject *a, PyObject *b) {
    return PyTuple_CheckExact(a) && PyTuple_CheckExact(b) ? compare_tuples(a, b, 1) : compare_numbers(a, b);
}

static Py_ssize_t parent(Py_ssize_t position) { return (position - 1) / 2; }

static Word rise(PyObject *heap, PyObject *item) {
    Py_ssize_t position = Py_SIZE(heap);
    for (int order; position; position = parent(position)) {
        if ((order = compare(item, PyList_GET_ITEM(heap, parent(position)))) == UNKNOWN) return UNKNOWN;
        if (order != LESS) break;
    }
    return position;
}

static int insert(PyObject *heap, Py_ssize_t last, PyObject *item) {
    Py_ssize_t position = Py_SIZE(heap);
    if (PyList_Append(heap, item) < 0) return -1;
    PyObject **items = PySequence_Fast_ITEMS(heap);
    for (; position > Py_MAX(last, 0); position = parent(position)) items[position] = items[parent(position)];
    items[position] = item;
    return 0;
}

/* For what takes the place of the root, which is the last item unless one is given. As in `heapq`,
 * it sinks to a leaf and then rises. */
static Word sink(PyObject *heap, PyObject *given) {
    if (!Py_SIZE(heap)) return UNKNOWN;
    Py_ssize_t size = Py_SIZE(heap) - !given, position = 0;
    PyObject **items = PySequence_Fast_ITEMS(heap), *item = given ? given : items[size];
    for (Py_ssize_t child; (child = 2 * position + 1) < size;) {
        int order = child + 1 < size ? compare(items[child], items[child + 1]) : LESS;
        if (order == UNKNOWN) return UNKNOWN;
        position = child + (order != LESS);
    }
    for (int order; position; position = parent(position)) {
        if ((order = compare(item, items[position])) == UNKNOWN) return UNKNOWN;
        if (order != LESS) break;
    }
    return position;
}

/* Gives the old root. */
static PyObject *refill(PyObject *heap, Py_ssize_t position, PyObject *given) {
    Py_ssize_t size = Py_SIZE(heap) - !given;
    if (size < 0 || position < 0 || position >= Py_MAX(size, !given)) return reject();
    PyObject **items = PySequence_Fast_ITEMS(heap), *carried = given ? Py_NewRef(given) : items[size];
    Py_SET_SIZE(heap, size);
    for (int is_root = !size; !is_root; position = parent(position)) {
        PyObject *displaced = items[position];
        items[position] = carried, carried = displaced, is_root = !position;
    }
    return carried;
}

/* What machine code calls. The first step of each pair unpacks the list. */

static Word unless_raised(Word position) { return position < 0 ? (PyErr_Clear(), UNKNOWN) : position; }

Word pijit_push_position(Run *run, PyObject *heap, Word word, Word format) {
    Word *cursor = &word;
    PyObject *item = is_packed(heap) && unpack(heap) < 0 ? NULL : box(format_of(format), &cursor);
    Word position = item ? rise(heap, item) : UNKNOWN;
    Py_XDECREF(item);
    return unless_raised(position);
}

Word pijit_push_at(Run *run, PyObject *heap, Word position, Word key_format, Word format) {
    if (run->raised) return 1;
    Word *cursor = run->words;
    PyObject *item = box(format_of(format), &cursor);
    int status = item ? insert(heap, position, item) : -1;
    Py_XDECREF(item);
    return has_raised(run, status);
}

Word pijit_pop_position(Run *run, PyObject *heap) { return unless_raised(is_packed(heap) && unpack(heap) < 0 ? UNKNOWN : sink(heap, NULL)); }

Word pijit_pop_at(Run *run, PyObject *heap, Word position) {
    PyObject *root = run->raised ? NULL : refill(heap, position, NULL);
    return root ? (let_go(run, root), 0) : run->raised || has_raised(run, -1);
}

/* What Python can call too: `push_position(heap, item)` and `push_at(heap, position, item)`. The pairs
 * for `replace` are alike, and those for `pop` take no item. */

static PyObject *as_position(Word position) { return position < 0 ? reject() : PyLong_FromSsize_t(position); }

PyObject *push_position(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    return as_position(count == 2 && PyList_CheckExact(args[0]) ? rise(args[0], args[1]) : UNKNOWN);
}

PyObject *push_at(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 3 || !PyList_CheckExact(args[0]) || !PyLong_CheckExact(args[1])) return reject();
    Py_ssize_t position = PyLong_AsSsize_t(args[1]);
    return PyErr_Occurred() || insert(args[0], position, args[2]) < 0 ? NULL : Py_NewRef(Py_None);
}

PyObject *refill_position(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if ((count != 1 && count != 2) || !PyList_CheckExact(args[0])) return reject();
    return as_position(sink(args[0], count == 2 ? args[1] : NULL));
}

PyObject *refill_at(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if ((count != 2 && count != 3) || !PyList_CheckExact(args[0]) || !PyLong_CheckExact(args[1])) return reject();
    PyObject *root = refill(args[0], PyLong_AsSsize_t(args[1]), count == 3 ? args[2] : NULL);
    return root ? (Py_DECREF(root), Py_NewRef(Py_None)) : NULL;
}
