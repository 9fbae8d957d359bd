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

/* push_position(heap, item) */
PyObject *push_position(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 2 || !PyList_CheckExact(args[0])) return reject();
    Py_ssize_t position = Py_SIZE(args[0]);
    for (int order; position; position = parent(position)) {
        if ((order = compare(args[1], PyList_GET_ITEM(args[0], parent(position)))) == UNKNOWN) return reject();
        if (order != LESS) break;
    }
    return PyLong_FromSsize_t(position);
}

/* push_at(heap, position, item) */
PyObject *push_at(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 3 || !PyList_CheckExact(args[0]) || !PyLong_CheckExact(args[1])) return reject();
    Py_ssize_t position = Py_SIZE(args[0]), last = PyLong_AsSsize_t(args[1]);
    if (PyErr_Occurred() || PyList_Append(args[0], args[2]) < 0) return NULL;
    PyObject **items = PySequence_Fast_ITEMS(args[0]);
    for (; position > Py_MAX(last, 0); position = parent(position)) items[position] = items[parent(position)];
    items[position] = args[2];
    Py_RETURN_NONE;
}

/* refill_position(heap, *item): for what takes the place of the root, which is the last item unless
 * one is given. As in `heapq`, it sinks to a leaf and then rises. */
PyObject *refill_position(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if ((count != 1 && count != 2) || !PyList_CheckExact(args[0]) || !Py_SIZE(args[0])) return reject();
    Py_ssize_t size = Py_SIZE(args[0]) - (count == 1), position = 0;
    PyObject **items = PySequence_Fast_ITEMS(args[0]), *item = count == 1 ? items[size] : args[1];
    for (Py_ssize_t child; (child = 2 * position + 1) < size;) {
        int order = child + 1 < size ? compare(items[child], items[child + 1]) : LESS;
        if (order == UNKNOWN) return reject();
        position = child + (order != LESS);
    }
    for (int order; position; position = parent(position)) {
        if ((order = compare(item, items[position])) == UNKNOWN) return reject();
        if (order != LESS) break;
    }
    return PyLong_FromSsize_t(position);
}

/* refill_at(heap, position, *item) */
PyObject *refill_at(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if ((count != 2 && count != 3) || !PyList_CheckExact(args[0]) || !PyLong_CheckExact(args[1])) return reject();
    Py_ssize_t position = PyLong_AsSsize_t(args[1]), size = Py_SIZE(args[0]) - (count == 2);
    if (size < 0 || position < 0 || position >= Py_MAX(size, count == 2)) return reject();
    PyObject **items = PySequence_Fast_ITEMS(args[0]), *carried = count == 2 ? items[size] : Py_NewRef(args[2]);
    Py_SET_SIZE(args[0], size);
    for (int is_root = !size; !is_root; position = parent(position)) {
        PyObject *displaced = items[position];
        items[position] = carried, carried = displaced, is_root = !position;
    }
    Py_DECREF(carried);
    Py_RETURN_NONE;
}
