/* Whether dropping some references would end an object whose death runs code: a finaliser, which
 * files and generators have too, or the callback of a weak reference. It is a trial deletion, as in
 * the cycle collector: nothing is changed. What is too large to search is taken to run code.
 * table.c includes this. */

enum { MOST_REFERENCES = 4096, MOST_SHARED = 64, MOST_DYING = 256 };

/* References that are pijit's own, and keep nothing alive that CPython would let go. */
typedef struct {
    PyObject *const *registers, *const *copies;
    Py_ssize_t register_count, copy_count;
} Holders;

typedef struct {
    const Holders *holders;
    struct { PyObject *object; Py_ssize_t left; } shared[MOST_SHARED];
    PyObject *dying[MOST_DYING]; /* whose own references are yet to be dropped */
    int reference_count, shared_count, dying_count;
} Trial;

static Py_ssize_t occurrences(PyObject *object, PyObject *const *among, Py_ssize_t count) {
    Py_ssize_t found = 0;
    while (count--) found += among[count] == object;
    return found;
}

static int has_callbacks(PyObject *object) {
    Py_ssize_t offset = Py_TYPE(object)->tp_weaklistoffset;
    PyWeakReference *reference = offset ? *(PyWeakReference **)((char *)object + offset) : NULL;
    while (reference && !reference->wr_callback) reference = reference->wr_next;
    return reference != NULL;
}

static int holds_objects(PyObject *array) { return PyArray_DESCR((PyArrayObject *)array)->type_num == NPY_OBJECT; }

/* It refers to nothing, or only the collector can end it. */
static int is_inert(PyObject *object) {
    if (Py_IS_TYPE(object, &PyArray_Type)) return !PyArray_BASE((PyArrayObject *)object) && !has_callbacks(object) && !holds_objects(object);
    return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyUnicode_CheckExact(object) || object == Py_None
        || PyType_Check(object);
}

/* These give 1 if code may run. */

static int end(PyObject *object, Trial *trial) {
    if (Py_TYPE(object)->tp_finalize || Py_TYPE(object)->tp_del || has_callbacks(object) || trial->dying_count == MOST_DYING) return 1;
    trial->dying[trial->dying_count++] = object;
    return 0;
}

static int drop(PyObject *object, void *argument) {
    Trial *trial = argument;
    if (++trial->reference_count > MOST_REFERENCES) return 1;
    if (is_inert(object)) return 0;
    if (Py_REFCNT(object) == 1) return end(object, trial);
    if (Py_REFCNT(object) > MOST_REFERENCES) return 0;
    int i = 0;
    while (i < trial->shared_count && trial->shared[i].object != object) i++;
    if (i == MOST_SHARED) return 1;
    if (i == trial->shared_count) {
        const Holders *holders = trial->holders;
        trial->shared[trial->shared_count++].object = object;
        trial->shared[i].left = Py_REFCNT(object) - occurrences(object, holders->registers, holders->register_count)
            - occurrences(object, holders->copies, holders->copy_count);
    }
    return --trial->shared[i].left == 0 && end(object, trial);
}

static int finish(Trial *trial) {
    while (trial->dying_count) {
        PyObject *object = trial->dying[--trial->dying_count];
        if (PyObject_TypeCheck(object, &PyArray_Type)) {
            PyObject *base = PyArray_BASE((PyArrayObject *)object);
            if (base ? drop(base, trial) : holds_objects(object)) return 1;
        }
        if (PyObject_IS_GC(object) && Py_TYPE(object)->tp_traverse(object, drop, trial)) return 1;
    }
    return 0;
}

/* Borrowed, or NULL. The owner has been seen to be a plain container, a cell or to have this slot. */
static PyObject *held_under(PyObject *owner, PyObject *key) {
    if (PyDict_Check(owner)) return PyDict_GetItem(owner, key);
    PyObject *found = PyUnicode_Check(key) ? PyObject_GenericGetAttr(owner, key) : PyObject_GetItem(owner, key);
    if (!found) PyErr_Clear();
    Py_XDECREF(found);
    return found;
}

static void start(Trial *trial, const Holders *holders) {
    trial->holders = holders, trial->reference_count = trial->shared_count = trial->dying_count = 0;
}

/* Each key is () to drop the object in an owner's register, or (key,) for what that holds there. */
static int may_run_code(const Holders *holders, const int64_t *owners, PyObject *keys) {
    Trial trial;
    start(&trial, holders);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(keys); i++) {
        PyObject *key = PyTuple_GET_ITEM(keys, i), *object = holders->registers[owners[i]];
        if (PyTuple_GET_SIZE(key)) object = held_under(object, PyTuple_GET_ITEM(key, 0));
        if (object && drop(object, &trial)) return 1;
    }
    return finish(&trial);
}

/* A running program holds references of its own, so each item is taken to have no other. */
static int end_item(PyObject *item, void *trial) { return !is_inert(item) && (end(item, trial) || finish(trial)); }

/* dies_unseen(owner, *key): of what an instance or a container holds under a key, or of all that a
 * container holds. */
static PyObject *dies_unseen(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 1 && count != 2) return PyErr_Format(PyExc_TypeError, "dies_unseen takes an object and perhaps a key");
    Trial trial;
    start(&trial, &(Holders){0});
    PyObject *item = count == 2 ? held_under(args[0], args[1]) : NULL;
    return PyBool_FromLong(count == 2 ? !item || !end_item(item, &trial) : !Py_TYPE(args[0])->tp_traverse(args[0], end_item, &trial));
}
