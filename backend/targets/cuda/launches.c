/* A launcher is called with the queue, the arrays that its kernel reads, those that it writes, the
 * count of each loop, and the scalars. It lays out the kernel's arguments and launches it. */
#include "queue.h"

enum { FAILED = 1 };                  /* as in exits.py */
enum { MOST_PLACES = 4096, ARRAY_WORK = 600 };
enum { DATA, STRIDE, SCALAR, EXTENT, MULTIPLIER, SHIFT, PAGE, PARTIALS, STAGE, PIECES }; /* as in arguments.py */

/* The detail is whether data is a table, or the unit of a stride, or the dtype of a scalar. */
typedef struct { Word kind, operand, number, detail; } Parameter;

typedef struct {
    Shape shape;
    Word function, array_count, read_count, operand_count, parameter_count;
    Word phase_count, has_last_stage, page_size, can_fail, operations;
    Parameter parameters[];
} Plan;

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *plan;   /* bytes */
    PyObject *kernel; /* keeps the function loaded */
    PyObject *page;   /* its layout */
} Launcher;

static const Plan *plan_of(Launcher *self) { return (const Plan *)PyBytes_AS_STRING(self->plan); }

/* For 0 <= n < 2^63, n / divisor is the high word of 2 n * multiplier, shifted right. */
static Word shift_for(Word divisor) { return divisor > 1 ? 64 - __builtin_clzll(divisor - 1) : 0; }
static Word multiplier_for(Word divisor) {
    return ((unsigned __int128)1 << (63 + shift_for(divisor))) / (divisor ? divisor : 1) + 1;
}

/* What the run has once made ready for a launch stays so until the host touches a mirror. */
static PyObject *places_of(Launcher *self, Queue *queue, PyObject *const *arrays, PyObject *key) {
    PyObject *places = Py_XNewRef(PyDict_GetItem(queue->places, key));
    if (places) return places;
    PyObject *hosts = PyList_New(0);
    Word read_count = 0;
    for (Word i = 0; hosts && i < plan_of(self)->array_count; i++) {
        if (block_of(arrays[i])) continue;
        read_count += i < plan_of(self)->read_count;
        if (PyList_Append(hosts, arrays[i]) < 0) Py_CLEAR(hosts);
    }
    places = PyObject_CallMethod(queue->run, "place", "NL", hosts, read_count);
    if (PyDict_GET_SIZE(queue->places) >= MOST_PLACES) PyDict_Clear(queue->places);
    if (places && PyDict_SetItem(queue->places, key, places) < 0) Py_CLEAR(places);
    return places;
}

/* Find the address on the device of each array's first element. */
static int locate(Launcher *self, Queue *queue, PyObject *const *arrays, Word *addresses) {
    Word count = plan_of(self)->array_count, length = 0;
    for (Word i = 0; i < count; i++) {
        addresses[i] = (Word)PyArray_DATA((PyArrayObject *)arrays[i]);
        if (!block_of(arrays[i])) length += 2 + 2 * PyArray_NDIM((PyArrayObject *)arrays[i]);
    }
    if (!length) return 0;
    Word words[1 + length], *cursor = words;
    *cursor++ = (Word)self;
    for (Word i = 0; i < count; i++) {
        PyArrayObject *array = (PyArrayObject *)arrays[i];
        if (block_of(arrays[i])) continue;
        *cursor++ = i, *cursor++ = addresses[i];
        for (int k = 0; k < PyArray_NDIM(array); k++)
            *cursor++ = PyArray_DIM(array, k), *cursor++ = PyArray_STRIDE(array, k);
    }
    PyObject *key = PyBytes_FromStringAndSize((char *)words, sizeof words);
    PyObject *places = key ? places_of(self, queue, arrays, key) : NULL;
    for (Word i = 0, found = 0; places && i < count; i++)
        if (!block_of(arrays[i])) addresses[i] = PyLong_AsLongLong(PyList_GET_ITEM(places, found++));
    Py_XDECREF(key);
    return status_of(places);
}

static int open_page(Launcher *self, Queue *queue, Word *address) {
    Word size = plan_of(self)->page_size;
    if (queue->page + size > queue->log_end && status_of(PyObject_CallMethod(queue->run, "renew_log", NULL)))
        return -1;
    *address = queue->page, queue->page += size;
    return PyList_Append(queue->pages, self->page);
}

/* Numba passes a complex number as two parameters. Gives how many this one is, or -1. */
static int pack_scalar(PyObject *value, int dtype_number, Word *words, void **pointers) {
    PyArray_Descr *dtype = PyArray_DescrFromType(dtype_number);
    int status = PyArray_Pack(dtype, words, value);
    pointers[1] = (char *)words + PyDataType_ELSIZE(dtype) / 2;
    Py_DECREF(dtype);
    return status < 0 ? -1 : 1 + PyTypeNum_ISCOMPLEX(dtype_number);
}

static int launch_stages(Launcher *self, Queue *queue, PyObject *const *operands, const Grid *grid,
                         const Word *extents, char *partials) {
    const Plan *plan = plan_of(self);
    Word addresses[plan->array_count + 1], words[plan->parameter_count][2], page = 0, stage;
    void *pointers[2 * plan->parameter_count], **pointer = pointers;
    /* Allocating may move arrays off the device, so this launch's own are placed last. */
    if ((plan->page_size && open_page(self, queue, &page)) || locate(self, queue, operands, addresses)) return -1;
    for (Word i = 0; i < plan->parameter_count; i++) {
        Parameter p = plan->parameters[i];
        Word *word = *pointer = words[i];
        int taken = 1;
        switch (p.kind) {
        case DATA: *word = addresses[p.operand]; break;
        case STRIDE: *word = PyArray_STRIDE((PyArrayObject *)operands[p.operand], p.number) / p.detail; break;
        case SCALAR: taken = pack_scalar(operands[p.operand], p.detail, word, pointer); break;
        case EXTENT: *word = extents[p.number]; break;
        case MULTIPLIER: *word = multiplier_for(extents[p.number]); break;
        case SHIFT: *word = shift_for(extents[p.number]); break;
        case PAGE: *word = page; break;
        case PARTIALS: *word = (Word)partials + p.number * grid->points * grid->pieces * sizeof words[i]; break;
        case STAGE: *pointer = &stage; break;
        case PIECES: *word = grid->pieces; break;
        }
        if (taken < 0) return -1;
        pointer += taken;
    }
    Word last = grid->pieces > 1 ? plan->phase_count - 1 + plan->has_last_stage : 0;
    for (stage = 0; stage <= last; stage++) {
        Word pieces = stage < plan->phase_count ? grid->pieces : 1;
        if (status_of(PyObject_CallMethod(queue->device, "launch", "LLLiLLLiLLi", plan->function, grid->blocks,
                                          pieces, 1, grid->threads[0], grid->threads[1], grid->threads[2], 0,
                                          queue->stream, (Word)pointers, 0))) return -1;
    }
    return 0;
}

/* A kernel that can fail gives the cause, as a NumPy integer. */
static PyObject *outcome(const Plan *plan, int64_t cause) {
    if (!plan->can_fail) Py_RETURN_NONE;
    PyArray_Descr *dtype = PyArray_DescrFromType(NPY_INT64);
    PyObject *scalar = PyArray_Scalar(&cause, dtype, NULL);
    Py_DECREF(dtype);
    return scalar;
}

static PyObject *launcher_call(Launcher *self, PyObject *const *arguments, size_t nargsf, PyObject *keywords) {
    const Plan *plan = plan_of(self);
    if (PyVectorcall_NARGS(nargsf) != 1 + plan->operand_count || !Py_IS_TYPE(arguments[0], &QueueType))
        return PyErr_Format(PyExc_TypeError, "the operands are not those of this kernel");
    Queue *queue = (Queue *)arguments[0];
    PyObject *const *operands = arguments + 1;
    Word loop_count = plan->shape.loop_count, extents[loop_count + 2], elements = 1, partial_count = 0;
    for (Word loop = 0; loop < loop_count; loop++)
        elements *= extents[loop] = PyNumber_AsSsize_t(operands[plan->array_count + loop], NULL);
    for (const Parameter *p = plan->parameters; p < plan->parameters + plan->parameter_count; p++) {
        partial_count += p->kind == PARTIALS;
        /* In an empty table not even the clamped indices are safe. */
        if (p->kind == DATA && p->detail && plan->can_fail && elements
            && !PyArray_SIZE((PyArrayObject *)operands[p->operand])) return outcome(plan, FAILED);
    }
    Grid grid = grid_of(&plan->shape, extents);
    if (!grid.blocks) return outcome(plan, 0);
    memcpy(extents + loop_count, grid.tiles, sizeof grid.tiles);
    queue->work += (ARRAY_WORK + elements / 2) * plan->operations;

    char *address = NULL;
    PyObject *partials = NULL;
    Word size = grid.pieces > 1 ? partial_count * grid.points * grid.pieces * 2 * sizeof(Word) : 0;
    if (size && !(partials = reserve(queue, size, &address))) return NULL;
    int status = launch_stages(self, queue, operands, &grid, extents, address);
    Py_XDECREF(partials);
    if (status) return NULL;
    return plan->can_fail ? PyObject_CallMethod(queue->run, "outcome", NULL) : Py_NewRef(Py_None);
}

static PyObject *launcher_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    PyObject *plan, *kernel, *page;
    if (!PyArg_ParseTuple(arguments, "SOO", &plan, &kernel, &page)) return NULL;
    Launcher *self = (Launcher *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->vectorcall = (vectorcallfunc)launcher_call;
    self->plan = Py_NewRef(plan), self->kernel = Py_NewRef(kernel), self->page = Py_NewRef(page);
    return (PyObject *)self;
}

static int launcher_traverse(Launcher *self, visitproc visit, void *arg) {
    Py_VISIT(self->kernel);
    Py_VISIT(self->page);
    return 0;
}

static void launcher_dealloc(Launcher *self) {
    PyObject_GC_UnTrack(self);
    Py_DECREF(self->plan), Py_DECREF(self->kernel), Py_DECREF(self->page);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject LauncherType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "pijit.backend.targets.cuda._queue.Launcher",
    .tp_basicsize = sizeof(Launcher),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Launcher, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_new = launcher_new,
    .tp_traverse = (traverseproc)launcher_traverse,
    .tp_dealloc = (destructor)launcher_dealloc,
};
