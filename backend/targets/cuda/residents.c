/* Resident arrays: how they are made, read and written by element, and handed to Python. */
#include "queue.h"

static _Alignas(16) char nowhere[1]; /* compiled code takes a null address for no array at all */

static PyArrayObject *root_of(PyObject *array) {
    PyObject *base = PyArray_BASE((PyArrayObject *)array);
    return (PyArrayObject *)(base && PyArray_CheckExact(base) ? base : array);
}

Block *block_of(PyObject *value) {
    PyObject *base = PyArray_CheckExact(value) ? PyArray_BASE(root_of(value)) : NULL;
    return base && Py_IS_TYPE(base, &BlockType) ? (Block *)base : NULL;
}

/* Steals the dtype, and the base, if there is one. Without data it allocates on the host. */
static PyObject *new_array(PyArray_Descr *dtype, int ndim, const npy_intp *shape, const npy_intp *strides,
                           char *data, int flags, PyObject *base) {
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, shape, strides, data, flags, NULL);
    if (!array) Py_XDECREF(base);
    else if (base && PyArray_SetBaseObject((PyArrayObject *)array, base) < 0) Py_CLEAR(array);
    return array;
}

static PyObject *like(PyArrayObject *model, char *data, int flags, PyObject *base) {
    return new_array((PyArray_Descr *)Py_NewRef(PyArray_DESCR(model)), PyArray_NDIM(model),
                     PyArray_DIMS(model), PyArray_STRIDES(model), data, flags, base);
}

static void cover(Block *block, PyArrayObject *array) {
    block->start = PyArray_BYTES(array), block->size = PyArray_ITEMSIZE(array);
    for (int k = 0; k < PyArray_NDIM(array); k++) {
        Word reach = (PyArray_DIM(array, k) - 1) * PyArray_STRIDE(array, k);
        block->start += Py_MIN(reach, 0), block->size += llabs(reach);
    }
}

static PyObject *item(PyObject *interface, const char *key) {
    PyObject *value = PyDict_GetItemString(interface, key);
    return value ? value : Py_None;
}

static PyObject *described_by(PyObject *interface, PyObject *object) {
    npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS];
    PyObject *data = item(interface, "data"), *stream = item(interface, "stream"), *steps = item(interface, "strides");
    PyArray_Descr *dtype;
    Word address;
    int is_read_only, ndim = PyArray_IntpFromSequence(item(interface, "shape"), shape, NPY_MAXDIMS);
    if (ndim < 0 || ndim > NPY_MAXDIMS || item(interface, "mask") != Py_None
        || (steps != Py_None && PyArray_IntpFromSequence(steps, strides, NPY_MAXDIMS) != ndim)
        || !PyArg_ParseTuple(data, "Lp", &address, &is_read_only)
        || !PyUnicode_Check(item(interface, "typestr"))
        || !PyArray_DescrConverter(item(interface, "typestr"), &dtype)) return NULL;
    Block *block = (Block *)BlockType.tp_alloc(&BlockType, 0);
    /* NumPy would read the elements of an array of objects. */
    if (!block || !PyDataType_ISNUMBER(dtype)) return Py_XDECREF(block), Py_DECREF(dtype), NULL;
    block->object = Py_NewRef(object);
    block->stream = stream == Py_None ? UNNAMED_STREAM : PyLong_AsLongLong(stream);
    PyObject *array = new_array(dtype, ndim, shape, steps == Py_None ? NULL : strides,
                                address ? (char *)address : nowhere, is_read_only ? 0 : NPY_ARRAY_WRITEABLE,
                                (PyObject *)block);
    if (array) cover(block, (PyArrayObject *)array);
    return array;
}

/* A resident array for an object with the CUDA array interface, or None if it cannot have one, as
 * for a tensor that is on the CPU or that records gradients. A stand-in stands for itself. */
PyObject *stand_in(PyObject *module, PyObject *object) {
    if (block_of(object)) return Py_NewRef(object);
    PyObject *interface = PyObject_GetAttrString(object, "__cuda_array_interface__");
    PyObject *array = interface && PyDict_Check(interface) ? described_by(interface, object) : NULL;
    Py_XDECREF(interface);
    if (!PyErr_Occurred()) return array ? array : Py_NewRef(Py_None);
    Py_XDECREF(array);
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return NULL;
    PyErr_Clear();
    Py_RETURN_NONE;
}

/* The arguments: the dtype's number, whether it is zeroed, the sizes, and the axes from the slowest. */
PyObject *allocate(Queue *queue, PyObject *const *arguments, Py_ssize_t count) {
    npy_intp numbers[count], strides[NPY_MAXDIMS], ndim = (count - 2) / 2, *shape = numbers + 2;
    for (Py_ssize_t i = 0; i < count; i++) numbers[i] = PyNumber_AsSsize_t(arguments[i], NULL);
    PyArray_Descr *dtype = PyArray_DescrFromType(numbers[0]);
    npy_intp size = PyDataType_ELSIZE(dtype), *order = shape + ndim, is_zeroed = numbers[1];
    for (int k = ndim; k--;) {
        strides[order[k]] = size;
        if (__builtin_mul_overflow(size, shape[order[k]], &size)) return Py_DECREF(dtype), PyErr_NoMemory();
    }
    if (size > queue->most_resident) {
        PyObject *array = new_array(dtype, ndim, shape, strides, NULL, 0, NULL);
        if (array && status_of(PyObject_CallMethod(queue->run, "created", "On", array, is_zeroed))) Py_CLEAR(array);
        return array;
    }
    Block *block = (Block *)BlockType.tp_alloc(&BlockType, 0);
    if (!block || !(block->pointer = reserve(queue, Py_MAX(size, 1), &block->start))
        || (is_zeroed && size && zero(queue, block->start, size))) return Py_XDECREF(block), Py_DECREF(dtype), NULL;
    block->size = size;
    return new_array(dtype, ndim, shape, strides, block->start, NPY_ARRAY_WRITEABLE, (PyObject *)block);
}

static char *element_of(PyArrayObject *array, PyObject *const *indices) {
    char *address = PyArray_BYTES(array);
    for (int k = 0; k < PyArray_NDIM(array); k++)
        address += PyNumber_AsSsize_t(indices[k], NULL) * PyArray_STRIDE(array, k);
    return address;
}

/* The arguments: an array of either side's, and its indices. */
PyObject *load(Queue *queue, PyObject *const *arguments, Py_ssize_t count) {
    PyArrayObject *array = (PyArrayObject *)arguments[0];
    char *address = element_of(array, arguments + 1);
    Word value[2], size = PyArray_ITEMSIZE(array);
    if (block_of(arguments[0])) {
        if (download(queue, (char *)value, address, size)) return NULL;
    } else {
        if (status_of(PyObject_CallMethod(queue->run, "loading", "LL", (Word)address, size))) return NULL;
        memcpy(value, address, size);
    }
    return PyArray_Scalar(value, PyArray_DESCR(array), NULL);
}

/* The arguments: an array of either side's, a value, and its indices. */
PyObject *store(Queue *queue, PyObject *const *arguments, Py_ssize_t count) {
    PyArrayObject *array = (PyArrayObject *)arguments[0];
    char *address = element_of(array, arguments + 2);
    Word value[2], size = PyArray_ITEMSIZE(array);
    if (PyArray_Pack(PyArray_DESCR(array), value, arguments[1]) < 0) return NULL;
    if (block_of(arguments[0])) return upload(queue, address, (char *)value, size) ? NULL : Py_NewRef(Py_None);
    memcpy(address, value, size);
    return PyObject_CallMethod(queue->run, "stored", "LL", (Word)address, size);
}

/* A new array of the device's over a resident one. */
PyObject *wrap(Queue *queue, PyObject *resident) {
    PyArrayObject *array = (PyArrayObject *)resident;
    PyObject *device = queue->device, *pointer;
    Block *block = block_of(resident);
    int ndim = PyArray_NDIM(array);
    if (!PyArray_SIZE(array))
        return PyObject_CallMethod(device, "array", "NO", PyArray_IntTupleFromIntp(ndim, PyArray_DIMS(array)),
                                   PyArray_DESCR(array));
    if (!block->pointer) {
        PyObject *memory = PyObject_CallMethod(device, "borrow", "LLO", (Word)block->start, block->size, block->object);
        if (!(block->pointer = PyObject_CallMethod(device, "pointer", "Ni", memory, 0))) return NULL;
    }
    Word offset = PyArray_BYTES(array) - block->start;
    pointer = offset ? PyObject_CallMethod(block->pointer, "__add__", "L", offset) : Py_NewRef(block->pointer);
    return PyObject_CallMethod(device, "array", "NONN", PyArray_IntTupleFromIntp(ndim, PyArray_DIMS(array)),
                               PyArray_DESCR(array), pointer, PyArray_IntTupleFromIntp(ndim, PyArray_STRIDES(array)));
}

/* The array as an object of the device's, which for an input is the one that was given. */
PyObject *export(Queue *queue, PyObject *array) {
    Block *block = block_of(array);
    if (array == Py_None) Py_RETURN_NONE;
    if (!block) return PyObject_CallMethod(queue->run, "export", "(O)", array);
    if ((PyObject *)root_of(array) != array) return wrap(queue, array);
    if (!block->object) block->object = wrap(queue, array);
    return Py_XNewRef(block->object);
}

/* A resident array that the program has made, as an array of the host's. It must not change again. */
PyObject *retrieve(Queue *queue, PyObject *array) {
    Block *block = block_of(array);
    PyArrayObject *view = (PyArrayObject *)array, *root = root_of(array);
    if (!block->copy) {
        PyObject *copy = block->size ? like(root, NULL, 0, NULL) : PyArray_NewLikeArray(root, NPY_KEEPORDER, NULL, 0);
        if (!(block->copy = copy)) return NULL;
        if (block->size && download(queue, PyArray_BYTES((PyArrayObject *)copy), block->start, block->size)) return NULL;
    }
    if (view == root) return Py_NewRef(block->copy);
    char *data = PyArray_BYTES((PyArrayObject *)block->copy) + (PyArray_BYTES(view) - block->start);
    return like(view, data, PyArray_FLAGS(view) & NPY_ARRAY_WRITEABLE, Py_NewRef(block->copy));
}

static void block_dealloc(Block *self) {
    Py_XDECREF(self->pointer), Py_XDECREF(self->object), Py_XDECREF(self->copy);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject BlockType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "pijit.backend.targets.cuda._queue.Block",
    .tp_basicsize = sizeof(Block),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)block_dealloc,
};
