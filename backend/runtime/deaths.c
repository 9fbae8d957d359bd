/* Whether what a store is about to drop can die with no code being run. Capture has seen only a
 * sample of a container, so each drop asks. The answer is quick for data, and is no when in doubt. */
#include "lists.h"

enum { DEEPEST = 5, LONG = 32 }; /* objects within objects; items that are searched without more ado */

typedef struct { Run *run; int depth; } Search;

static inline int is_atom(PyObject *object) { return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyUnicode_CheckExact(object); }

static int is_long(PyObject *object) {
    return PyDict_CheckExact(object) ? PyDict_GET_SIZE(object) > LONG : (is_list(object) || PyTuple_CheckExact(object)) && Py_SIZE(object) > LONG;
}

static int may_run_code(PyObject *object, void *argument) {
    PyTypeObject *cls = Py_TYPE(object);
    if (is_atom(object) || PyType_Check(object)) return 0;
    Search *outer = argument, search = {outer->run, outer->depth + 1};
    if (search.run && is_long(object) && Py_REFCNT(object) > 1 + slots_holding(search.run, object)) return 0;
    PyObject *weak = cls->tp_weaklistoffset ? *(PyObject **)((char *)object + cls->tp_weaklistoffset) : NULL;
    if (search.depth > DEEPEST || cls->tp_finalize || cls->tp_del || weak) return 1;
    if (is_packed(object)) {
        for (Py_ssize_t i = has_references(object) ? Py_SIZE(object) : 0; i--;)
            if (TAGS(object)[i] == REFERENCE && may_run_code((PyObject *)WORDS(object)[i], &search)) return 1;
        return 0;
    }
    if (PyObject_IS_GC(object) && cls->tp_traverse(object, may_run_code, &search)) return 1;
    if (!PyArray_Check(object)) return 0;
    PyArrayObject *array = (PyArrayObject *)object;
    return PyArray_BASE(array) ? may_run_code(PyArray_BASE(array), &search) : PyDataType_REFCHK(PyArray_DESCR(array));
}

static inline int is_quiet(Run *run, PyObject *object) { return !object || is_atom(object) || !may_run_code(object, &(Search){run}); }

static int is_quiet_in_list(Run *run, PyObject *list, Word index) {
    index += index < 0 ? Py_SIZE(list) : 0;
    if (index < 0 || index >= Py_SIZE(list)) return 1;
    Item item = item_at(list, index);
    return item.tag != REFERENCE || is_quiet(run, item.object);
}

/* Where there is nothing, nothing is dropped. */
static int is_quiet_under(Run *run, PyObject *owner, PyObject *key) {
    if (PyDict_Check(owner)) return is_quiet(run, PyDict_GetItem(owner, key));
    PyObject **own = PyUnicode_Check(key) ? own_attribute(owner, key) : NULL;
    if (own) return is_quiet(run, *own);
    PyObject *found = PyUnicode_Check(key) ? PyObject_GenericGetAttr(owner, key) : PyObject_GetItem(owner, key);
    if (!found) return PyErr_Clear(), 1;
    int answer = is_quiet(NULL, found); /* this reference is no sign that it lives on */
    return Py_DECREF(found), answer;
}

Word pijit_drops_quietly(Run *run, PyObject *owner, Word word, Word format) {
    Item given = key_item(word, format);
    PyObject **place;
    if (is_list(owner) && given.tag == INT_TAG) return is_quiet_in_list(run, owner, word);
    if (PyDict_Check(owner) && find_entry(run, owner, given, &place)) return !place || is_quiet(run, *place);
    Word *cursor = &word;
    PyObject *key = is_packed(owner) && unpack(owner) < 0 ? NULL : box(format_of(format), &cursor);
    if (!key) return PyErr_Clear(), 0;
    int answer = is_quiet_under(run, owner, key);
    return Py_DECREF(key), answer;
}

/* drops_quietly(owner, key): of an attribute, an item or a slice. */
PyObject *drops_quietly(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    return count == 2 ? PyBool_FromLong(is_quiet_under(NULL, args[0], args[1])) : reject();
}

/* empties_quietly(container) */
PyObject *empties_quietly(PyObject *module, PyObject *container) { return PyBool_FromLong(is_quiet(NULL, container)); }

/* A deque that is full drops the item at this end, when it gains one at the other. */
Word pijit_evicts_quietly(Run *run, PyObject *deque, Word end) {
    Deque *fields = (Deque *)deque;
    if (!Py_SIZE(deque) || Py_SIZE(deque) != fields->maxlen) return 1;
    return is_quiet(run, end ? fields->right->items[fields->last] : fields->left->items[fields->first]);
}

/* evicts_quietly(deque, end) */
PyObject *evicts_quietly(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 2 || !is_deque(args[0])) return reject();
    return PyBool_FromLong(pijit_evicts_quietly(NULL, args[0], PyLong_AsLong(args[1])));
}
