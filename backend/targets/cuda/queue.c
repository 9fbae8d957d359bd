/* One call of a program on the device: its stream, its transfers, and how it starts and ends.
 * All work goes to one stream, whose order makes it safe to use memory again at once. */
#define IMPORTS_NUMPY
#include "queue.h"

enum { TO_DEVICE = 1, TO_HOST = 2 };  /* as in CUDA's runtime */
enum { STAGED_BYTES = 1 << 16 };      /* the driver takes so little from pageable memory without waiting */

static int wait_for(Queue *queue, Word stream) {
    return status_of(PyObject_CallMethod(queue->device, "wait", "L", stream));
}

static int copy(Queue *queue, char *to, const char *from, Word size, int kind) {
    return status_of(PyObject_CallMethod(queue->device, "copy", "LLLiL", (Word)to, (Word)from, size, kind, queue->stream));
}

/* The user's own memory may be pinned, and would then be read after the copy has returned. */
int upload(Queue *queue, char *address, const char *host_address, Word size) {
    if (size > STAGED_BYTES) return copy(queue, address, host_address, size, TO_DEVICE) || wait_for(queue, queue->stream);
    PyObject *pageable = PyBytes_FromStringAndSize(host_address, size);
    int failed = !pageable || copy(queue, address, PyBytes_AS_STRING(pageable), size, TO_DEVICE);
    Py_XDECREF(pageable);
    return failed;
}

int download(Queue *queue, char *host_address, const char *address, Word size) {
    return copy(queue, host_address, address, size, TO_HOST) || wait_for(queue, queue->stream);
}

int zero(Queue *queue, char *address, Word size) {
    return status_of(PyObject_CallMethod(queue->device, "fill", "LiLL", (Word)address, 0, size, queue->stream));
}

/* The `ptr` of a pointer or a stream. */
static int number_of(PyObject *handle, Word *number) {
    PyObject *found = handle ? PyObject_GetAttrString(handle, "ptr") : NULL;
    if (found) *number = PyLong_AsLongLong(found);
    return status_of(found);
}

/* A pointer of the device's to new memory. */
PyObject *reserve(Queue *queue, Word size, char **address) {
    PyObject *pointer = PyObject_CallMethod(queue->device, "allocate", "L", size);
    if (!pointer && queue->run != Py_None && PyErr_ExceptionMatches(PyExc_MemoryError)) {
        PyErr_Clear();
        pointer = PyObject_CallMethod(queue->run, "make_room", "L", size);
    }
    Word number = 0;
    if (number_of(pointer, &number)) Py_CLEAR(pointer);
    *address = (char *)number;
    return pointer;
}

/* Follow the work that other streams have been given on these inputs. */
static int take_inputs(Queue *self, PyObject *const *inputs, Py_ssize_t count) {
    PyObject *admit = PyObject_GetAttrString(self->device, "admit");
    int failed = !admit;
    for (Py_ssize_t i = 0; !failed && i < count; i++) {
        Block *block = block_of(inputs[i]);
        if (!block || !PyArray_SIZE((PyArrayObject *)inputs[i])) continue;
        if (admit != Py_None) failed = status_of(PyObject_CallFunction(admit, "LL", (Word)block->start, block->size));
        if (failed || block->stream == (self->stream ? self->stream : LEGACY_STREAM)) continue;
        /* Its owner may free it as soon as the call returns. Most that name no stream use the default. */
        self->owes_wait = 1;
        if (block->stream != UNNAMED_STREAM) failed = wait_for(self, block->stream);
        else if (self->stream) failed = wait_for(self, LEGACY_STREAM);
    }
    Py_XDECREF(admit);
    return failed;
}

static Queue *open_queue(PyObject *device, PyObject *const *inputs, Py_ssize_t count) {
    static _Thread_local int is_attached;
    if (!is_attached && status_of(PyObject_CallMethod(device, "attach_thread", NULL))) return NULL;
    is_attached = 1;
    Queue *self = (Queue *)QueueType.tp_alloc(&QueueType, 0);
    if (!self) return NULL;
    self->device = Py_NewRef(device), self->run = Py_NewRef(Py_None), self->most_resident = LLONG_MAX;
    PyObject *stream = PyObject_CallMethod(device, "current_stream", NULL);
    if (number_of(stream, &self->stream) || !(self->places = PyDict_New()) || !(self->pages = PyList_New(0))
        || take_inputs(self, inputs, count)) Py_CLEAR(self);
    Py_XDECREF(stream);
    return self;
}

/* The arguments: a driver, a flag for each value of each outcome that is the device's own, and the inputs.
 * Gives what the driver does, but with no resident array in it. */
static PyObject *execute(Queue *self, PyObject *const *arguments, Py_ssize_t count) {
    PyObject *inputs[count - 1];
    memcpy(inputs, arguments + 2, (count - 2) * sizeof *inputs);
    inputs[count - 2] = (PyObject *)self;
    PyObject *given = PyObject_Vectorcall(arguments[0], inputs, count - 1, NULL);
    if (!given) return NULL;
    PyObject *exported = PyTuple_GET_ITEM(arguments[1], PyLong_AsLong(PyTuple_GET_ITEM(given, 0)));
    PyObject *result = PyTuple_New(PyTuple_GET_SIZE(given));
    for (Py_ssize_t i = 0; result && i < PyTuple_GET_SIZE(given); i++) {
        PyObject *value = PyTuple_GET_ITEM(given, i);
        Block *block = block_of(value);
        int is_exported = i >= 2 && i - 2 < PyBytes_GET_SIZE(exported) && PyBytes_AS_STRING(exported)[i - 2];
        if (i == 1) value = PyLong_FromLongLong(PyLong_AsLongLong(value) + self->work);
        else if (is_exported || (block && block->stream)) value = export(self, value);
        else value = block ? retrieve(self, value) : Py_NewRef(value);
        if (value) PyTuple_SET_ITEM(result, i, value);
        else Py_CLEAR(result);
    }
    Py_DECREF(given);
    return result;
}

/* Precede the work that other streams will be given on the inputs. */
static PyObject *finish(Queue *self, PyObject *unused) {
    return self->owes_wait && wait_for(self, self->stream) ? NULL : Py_NewRef(Py_None);
}

static PyObject *execute_alone(PyObject *device, PyObject *const *arguments, Py_ssize_t count) {
    Queue *queue = open_queue(device, arguments + 2, count - 2);
    PyObject *result = queue ? execute(queue, arguments, count) : NULL;
    if (result && status_of(finish(queue, NULL))) Py_CLEAR(result);
    Py_XDECREF(queue);
    return result;
}

/* A whole call of a program that needs no Run. The arguments: the device, a flag for each of the rest
 * that is an array of the device's, and those of `execute`. */
static PyObject *call(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    const char *is_foreign = PyBytes_AS_STRING(arguments[1]);
    PyObject *rest[count -= 2], *const *given = arguments + 2;
    Py_ssize_t made = 0;
    memset(rest, 0, sizeof rest);
    while (made < count && (rest[made] = is_foreign[made] ? stand_in(module, given[made]) : Py_NewRef(given[made]))) made++;
    PyObject *result = made == count ? execute_alone(arguments[0], rest, count) : NULL;
    while (made--) Py_DECREF(rest[made]);
    return result;
}

static PyObject *queue_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    PyObject *device, *inputs;
    if (!PyArg_ParseTuple(arguments, "OO!", &device, &PyTuple_Type, &inputs)) return NULL;
    return (PyObject *)open_queue(device, PySequence_Fast_ITEMS(inputs), PyTuple_GET_SIZE(inputs));
}

static void queue_dealloc(Queue *self) {
    Py_XDECREF(self->device), Py_XDECREF(self->run), Py_XDECREF(self->places), Py_XDECREF(self->pages);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *transfer(Queue *self, PyObject *arguments, int (*move)(Queue *, char *, const char *, Word)) {
    Word to, from, size;
    if (!PyArg_ParseTuple(arguments, "LLL", &to, &from, &size) || move(self, (char *)to, (char *)from, size)) return NULL;
    Py_RETURN_NONE;
}

static PyObject *queue_upload(Queue *self, PyObject *arguments) { return transfer(self, arguments, upload); }
static PyObject *queue_download(Queue *self, PyObject *arguments) { return transfer(self, arguments, download); }

static PyObject *queue_zero(Queue *self, PyObject *arguments) {
    Word address, size;
    if (!PyArg_ParseTuple(arguments, "LL", &address, &size) || zero(self, (char *)address, size)) return NULL;
    Py_RETURN_NONE;
}

#define MEMBER(name, type) {#name, type, offsetof(Queue, name)}
PyTypeObject QueueType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "pijit.backend.targets.cuda._queue.Queue",
    .tp_basicsize = sizeof(Queue),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = queue_new,
    .tp_dealloc = (destructor)queue_dealloc,
    .tp_members = (PyMemberDef[]){
        MEMBER(device, T_OBJECT), MEMBER(run, T_OBJECT), MEMBER(places, T_OBJECT), MEMBER(pages, T_OBJECT),
        MEMBER(page, T_LONGLONG), MEMBER(log_end, T_LONGLONG), MEMBER(work, T_LONGLONG),
        MEMBER(most_resident, T_LONGLONG), {NULL}},
    .tp_methods = (PyMethodDef[]){
        {"allocate", (PyCFunction)allocate, METH_FASTCALL}, {"export", (PyCFunction)export, METH_O},
        {"load", (PyCFunction)load, METH_FASTCALL}, {"store", (PyCFunction)store, METH_FASTCALL},
        {"upload", (PyCFunction)queue_upload, METH_VARARGS}, {"download", (PyCFunction)queue_download, METH_VARARGS},
        {"zero", (PyCFunction)queue_zero, METH_VARARGS}, {"wrap", (PyCFunction)wrap, METH_O},
        {"execute", (PyCFunction)execute, METH_FASTCALL}, {"finish", (PyCFunction)finish, METH_NOARGS}, {NULL}},
};

static PyObject *is_resident(PyObject *module, PyObject *value) { return PyBool_FromLong(block_of(value) != NULL); }

PyMODINIT_FUNC PyInit__queue(void) {
    static PyMethodDef functions[] = {
        {"call", (PyCFunction)call, METH_FASTCALL}, {"stand_in", stand_in, METH_O},
        {"is_resident", is_resident, METH_O}, {NULL}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_queue", NULL, -1, functions};
    import_array();
    PyObject *module = PyType_Ready(&BlockType) < 0 ? NULL : PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &QueueType) < 0 || PyModule_AddType(module, &LauncherType) < 0))
        Py_CLEAR(module);
    return module;
}
