/* The buffer pool, and values on their way between Python objects and words. Needs the GIL. */
#include "runtime.h"
#include <numpy/arrayscalars.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum {
    ALIGNMENT = 64,
    SMALL_BYTES = 1024,         /* below this, NumPy's own cache of blocks is the fastest */
    PAGE_BYTES = 4096,
    HUGE_PAGE_BYTES = 1 << 22,
    POOL_BYTES = 1 << 28,
    POOL_BUFFERS = 16,
    PARTS_OF_A_LIMIT = 64,      /* of which the pool may take one */
    NUMPY_TRACE_DOMAIN = 389047,
};

typedef struct { void *block; size_t capacity; } Header;
#define HEADER(data) ((Header *)(data) - 1)

static void *pooled[POOL_BUFFERS]; /* oldest first */
static int pooled_count;
static size_t pooled_bytes;
static PyObject *handler_capsule;
static PyArray_Descr *dtypes[NPY_CDOUBLE + 1];

static void *unpool(int index) {
    void *data = pooled[index];
    memmove(pooled + index, pooled + index + 1, (--pooled_count - index) * sizeof *pooled);
    pooled_bytes -= HEADER(data)->capacity;
    return data;
}

static size_t evict_oldest(void) {
    Header header = *HEADER(unpool(0));
    free(header.block);
    return header.capacity;
}

/* Gives whether the pool had anything. */
static int drain(void) {
    PyGILState_STATE state = PyGILState_Ensure();
    int had_any = pooled_count;
    while (pooled_count) evict_oldest();
    PyGILState_Release(state);
    return had_any;
}

/* NumPy's own allocator stays as it is, but drains the pool and tries again before it gives up. */
static PyDataMemAllocator numpys;

static void *retry_malloc(void *context, size_t size) {
    void *data = numpys.malloc(context, size);
    return data || !drain() ? data : numpys.malloc(context, size);
}

static void *retry_calloc(void *context, size_t count, size_t size) {
    void *data = numpys.calloc(context, count, size);
    return data || !drain() ? data : numpys.calloc(context, count, size);
}

static void *retry_realloc(void *context, void *old, size_t size) {
    void *data = numpys.realloc(context, old, size);
    return data || !size || !drain() ? data : numpys.realloc(context, old, size);
}

static void back_numpy(void) {
    PyDataMem_Handler *handler = PyCapsule_GetPointer(PyDataMem_DefaultHandler, "mem_handler");
    numpys = handler->allocator;
    handler->allocator = (PyDataMemAllocator){numpys.ctx, retry_malloc, retry_calloc, retry_realloc, numpys.free};
}

/* Under a limit, what the pool keeps is also denied to allocators that cannot drain it. */
static size_t most_pooled_bytes(void) {
    struct rlimit space, data;
    getrlimit(RLIMIT_AS, &space), getrlimit(RLIMIT_DATA, &data);
    return Py_MIN(Py_MIN(space.rlim_cur, data.rlim_cur) / PARTS_OF_A_LIMIT, POOL_BYTES);
}

static int fits(void *data, size_t size) {
    return HEADER(data)->capacity >= size && HEADER(data)->capacity <= size + size / 2;
}

/* Huge blocks all start alike within a huge page. A load waits for a recent store whose address has
 * the same low bits, so a result that starts just past its operands would take twice as long. */
static size_t next_stagger(void) {
    static unsigned count;
    return (1 + count++ % 8) * 3 * PAGE_BYTES;
}

static void *obtain(size_t size, int zeroed) {
    if (size >= LARGE_BYTES) {
        /* Fresh pages come zeroed and cost nothing until touched, so huge zeros skip the pool. */
        for (int i = zeroed && size >= 8 * HUGE_PAGE_BYTES ? 0 : pooled_count; i--;)
            if (fits(pooled[i], size)) return zeroed ? memset(unpool(i), 0, size) : unpool(i);
        /* Giving back as much as is taken keeps the pool from raising the peak. */
        for (size_t freed = 0; pooled_count && freed < size;) freed += evict_oldest();
    }
    size_t alignment = size < HUGE_PAGE_BYTES ? ALIGNMENT : PAGE_BYTES;
    size_t lead = sizeof(Header) + (size < HUGE_PAGE_BYTES ? 0 : next_stagger());
    size_t total = lead + alignment + size;
    char *block = zeroed ? calloc(1, total) : malloc(total);
    if (!block) return drain() ? obtain(size, zeroed) : NULL;
    void *data = (void *)(((uintptr_t)block + lead + alignment - 1) & -alignment);
    *HEADER(data) = (Header){block, size};
#ifdef MADV_HUGEPAGE
    if (size >= HUGE_PAGE_BYTES) madvise((void *)((uintptr_t)block & -4096), total, MADV_HUGEPAGE);
#endif
    return data;
}

static void pool_free(void *context, void *data, size_t size) {
    if (!data) return;
    size_t capacity = HEADER(data)->capacity;
    size_t most = capacity < HUGE_PAGE_BYTES ? POOL_BYTES : most_pooled_bytes();
    if (capacity < LARGE_BYTES || capacity > most) return free(HEADER(data)->block);
    while (pooled_count == POOL_BUFFERS || pooled_bytes + capacity > most) evict_oldest();
    if (!numpys.malloc) back_numpy();
    pooled[pooled_count++] = data;
    pooled_bytes += capacity;
}

static void *pool_malloc(void *context, size_t size) { return obtain(size, 0); }
static void *pool_calloc(void *context, size_t count, size_t size) { return obtain(count * size, 1); }

static void *pool_realloc(void *context, void *old, size_t size) {
    void *data = obtain(size, 0);
    if (data && old) {
        memcpy(data, old, Py_MIN(size, HEADER(old)->capacity));
        pool_free(context, old, 0);
    }
    return data;
}

static PyDataMem_Handler handler = {
    "pijit", 1, {NULL, pool_malloc, pool_calloc, pool_realloc, pool_free}};

static PyArrayObject *new_array(int dtype, int ndim, Word *sizes, Word *strides, void *data, int flags) {
    return (PyArrayObject *)PyArray_NewFromDescr(
        &PyArray_Type, (PyArray_Descr *)Py_NewRef(dtypes[dtype]), ndim, (npy_intp *)sizes,
        (npy_intp *)strides, data, flags, NULL);
}

static PyArrayObject *new_pooled_array(int dtype, int ndim, Word *layout, size_t size, int zeroed) {
    void *data = obtain(size, zeroed);
    if (!data) return NULL;
    PyArrayObject *array = new_array(dtype, ndim, layout, layout + ndim, data, NPY_ARRAY_WRITEABLE);
    if (!array) return pool_free(NULL, data, 0), NULL;
    ((PyArrayObject_fields *)array)->mem_handler = Py_NewRef(handler_capsule);
    PyArray_ENABLEFLAGS(array, NPY_ARRAY_OWNDATA);
    PyTraceMalloc_Track(NUMPY_TRACE_DOMAIN, (uintptr_t)data, size);
    return array;
}

/* The strides need not follow the sizes in memory: after `squeeze` they do not. */
int has_layout(PyArrayObject *array, PyArray_Descr *dtype, int ndim, Word *layout) {
    if (PyArray_DESCR(array) != dtype || PyArray_NDIM(array) != ndim) return 0;
    for (int k = 0; k < ndim; k++)
        if (PyArray_DIM(array, k) != layout[k] || PyArray_STRIDE(array, k) != layout[ndim + k]) return 0;
    return 1;
}

/* A dead temporary that can take this layout, reshaped to it. */
static PyArrayObject *take_spare(Run *run, int dtype, int ndim, Word *layout, size_t size) {
    for (int i = run->spare_count; i--;) {
        PyArrayObject *array = run->spare[i];
        if (PyArray_DESCR(array) != dtypes[dtype] || PyArray_NDIM(array) != ndim) continue;
        if (!has_layout(array, dtypes[dtype], ndim, layout)) {
            if (PyArray_HANDLER(array) != handler_capsule || !fits(PyArray_DATA(array), size)) continue;
            memcpy(PyArray_DIMS(array), layout, ndim * sizeof *layout);
            memcpy(PyArray_STRIDES(array), layout + ndim, ndim * sizeof *layout);
            PyArray_UpdateFlags(array, NPY_ARRAY_UPDATE_ALL);
        }
        run->spare[i] = run->spare[--run->spare_count];
        return array;
    }
    return NULL;
}

/* Put a new array in a slot and return its data, or NULL. The layout is sizes, then strides. */
void *pijit_allocate(Run *run, Word slot, Word dtype, Word ndim, Word *layout, Word zeroed) {
    pijit_release(run, slot);
    Word size = PyDataType_ELSIZE(dtypes[dtype]);
    for (int k = 0; k < ndim; k++)
        if (__builtin_mul_overflow(size, layout[k], &size)) return NULL;
    PyArrayObject *array = NULL;
    if (run->batch && has_jobs(run)) array = reuse_from_batch(run, dtypes[dtype], ndim, layout, zeroed);
    if (!array) array = take_spare(run, dtype, ndim, layout, size);
    if (!array && size >= SMALL_BYTES) {
        array = new_pooled_array(dtype, ndim, layout, size, zeroed);
        zeroed = 0;
    } else if (!array) {
        array = new_array(dtype, ndim, layout, size ? layout + ndim : NULL, NULL, 0);
    }
    if (!array) return PyErr_Clear(), NULL;
    if (zeroed) memset(PyArray_DATA(array), 0, size);
    run->slots[slot] = (PyObject *)array;
    return PyArray_DATA(array);
}

/* Whether it is an array with its own data that nothing else refers to, and so can be used again. */
int is_unseen(PyObject *owner) {
    PyArrayObject *array = (PyArrayObject *)owner;
    return Py_REFCNT(owner) == 1 && PyArray_CheckExact(owner) && !((PyArrayObject_fields *)array)->weakreflist
        && PyArray_CHKFLAGS(array, NPY_ARRAY_OWNDATA | NPY_ARRAY_BEHAVED) && !PyArray_BASE(array);
}

void drop(Run *run, PyObject *owner) {
    if (!owner || (run->batch && has_jobs(run) && hold_for_batch(run, owner))) return;
    PyArrayObject *array = (PyArrayObject *)owner;
    if (!is_unseen(owner) || (PyArray_NDIM(array) == 1 ? PyArray_DIM(array, 0) * PyArray_ITEMSIZE(array)
                                                       : PyArray_NBYTES(array)) >= LARGE_BYTES) {
        if (Py_REFCNT(owner) == 1) let_go_of_generator(run); /* a finaliser may draw */
        Py_DECREF(owner);
    } else if (run->spare_count < SPARE_ARRAYS) {
        run->spare[run->spare_count++] = array;
    } else {
        Py_SETREF(run->spare[(uintptr_t)owner / 16 % SPARE_ARRAYS], array);
    }
}

void pijit_release(Run *run, Word slot) {
    PyObject *owner = run->slots[slot];
    run->slots[slot] = NULL;
    drop(run, owner);
}

/* Move owners into consecutive slots. Two of them may be changing places. */
void pijit_keep(Run *run, Word first_slot, Word count, PyObject **owners) {
    for (Word i = 0; i < count; i++) Py_XINCREF(owners[i]);
    for (Word i = 0; i < count; i++) replace_in_slot(run, first_slot + i, owners[i]);
}

static PyObject *box_array(Format format, Word *words) {
    PyArrayObject *owner = (PyArrayObject *)words[OWNER];
    if (owner && words[WHOLE] > 0) return Py_NewRef(owner);
    if (!words[DATA]) Py_RETURN_NONE; /* the placeholder for a value that does not exist */
    int flags = owner && !words[WHOLE] ? PyArray_FLAGS(owner) & NPY_ARRAY_WRITEABLE : 0;
    PyArrayObject *view = new_array(format.dtype, format.ndim, words + SIZES,
                                    words + SIZES + format.ndim, (void *)words[DATA], flags);
    if (view && !owner) Py_SETREF(view, (PyArrayObject *)PyArray_NewCopy(view, NPY_KEEPORDER));
    else if (view && PyArray_SetBaseObject(view, Py_NewRef(owner)) < 0) Py_CLEAR(view);
    return (PyObject *)view;
}

static int word_count(Format format) {
    if (format.kind == ARRAY) return SIZES + 2 * format.ndim;
    return format.kind != OBJECT && format.dtype == NPY_CDOUBLE ? 2 : 1;
}

/* NumPy's general way takes twice as long for the commonest two. */
static PyObject *box_number(int dtype, Word *words) {
    if (dtype != NPY_DOUBLE && dtype != NPY_INT64) return PyArray_Scalar(words, dtypes[dtype], NULL);
    PyObject *number = dtypes[dtype]->typeobj->tp_alloc(dtypes[dtype]->typeobj, 0);
    if (number) memcpy(number + 1, words, sizeof *words);
    return number;
}

/* The float16 of these bits. If they own their memory it takes that over, and they become its view. */
PyObject *halves_of_bits(PyObject *module, PyObject *bits) {
    PyObject *halves = PyObject_CallMethod(bits, "view", "N", PyArray_DescrFromType(NPY_HALF));
    if (!halves || !PyArray_CheckExact(bits) || !PyArray_CHKFLAGS((PyArrayObject *)bits, NPY_ARRAY_OWNDATA)) return halves;
    PyArrayObject_fields *old = (PyArrayObject_fields *)bits, *new = (PyArrayObject_fields *)halves;
    if (old->base) return halves;
    old->flags &= ~NPY_ARRAY_OWNDATA, new->flags |= NPY_ARRAY_OWNDATA;
    Py_XSETREF(new->mem_handler, old->mem_handler);
    old->mem_handler = NULL, old->base = Py_NewRef(halves);
    Py_CLEAR(new->base);
    return halves;
}

PyObject *box(Format format, Word **cursor) {
    Word *words = *cursor;
    *cursor += word_count(format);
    double parts[2];
    switch (format.kind) {
    case ARRAY: return box_array(format, words);
    case NUMPY_SCALAR: return box_number(format.dtype, words);
    case OBJECT: {
        PyObject *object = *words ? (PyObject *)*words : Py_None;
        return is_packed(object) && unpack(object) < 0 ? NULL : Py_NewRef(object);
    }
    }
    memcpy(parts, words, word_count(format) * sizeof *words);
    switch (format.dtype) {
    case NPY_BOOL: return PyBool_FromLong(*(char *)words);
    case NPY_DOUBLE: return PyFloat_FromDouble(parts[0]);
    case NPY_CDOUBLE: return PyComplex_FromDoubles(parts[0], parts[1]);
    default: return PyLong_FromLongLong(*words);
    }
}

/* Lay a value out in words, borrowing it. Returns 0 if it is not of this format. The guards have
 * seen to an input's alignment. */
int unbox(Format format, PyObject *value, Word **cursor, int is_input) {
    Word *words = *cursor;
    *cursor += word_count(format);
    if (format.kind == OBJECT) return *words = (Word)value, 1;
    if (format.kind == ARRAY) {
        PyArrayObject *array = (PyArrayObject *)value;
        if (!PyArray_CheckExact(value) || PyArray_TYPE(array) != format.dtype
            || PyArray_NDIM(array) != format.ndim || !(is_input || PyArray_ISBEHAVED_RO(array))) return 0;
        words[OWNER] = (Word)value, words[WHOLE] = 1, words[DATA] = (Word)PyArray_DATA(array);
        for (int k = 0; k < format.ndim; k++)
            words[SIZES + k] = PyArray_DIM(array, k), words[SIZES + format.ndim + k] = PyArray_STRIDE(array, k);
        return 1;
    }
    if (format.kind == NUMPY_SCALAR) {
        if (Py_TYPE(value) != dtypes[format.dtype]->typeobj) return 0;
        return PyArray_ScalarAsCtype(value, words), 1;
    }
    int overflow = 0;
    if (format.dtype == NPY_BOOL && PyBool_Check(value)) *words = value == Py_True;
    else if (format.dtype == NPY_INT64 && PyLong_CheckExact(value))
        *words = PyLong_AsLongLongAndOverflow(value, &overflow);
    else if (format.dtype == NPY_DOUBLE && PyFloat_CheckExact(value))
        memcpy(words, &((PyFloatObject *)value)->ob_fval, sizeof(double));
    else if (format.dtype == NPY_CDOUBLE && PyComplex_CheckExact(value))
        memcpy(words, &((PyComplexObject *)value)->cval, 2 * sizeof(double));
    else return 0;
    return !overflow;
}

int arrays_init(void) {
    for (int dtype = 0; dtype <= NPY_CDOUBLE; dtype++) dtypes[dtype] = PyArray_DescrFromType(dtype);
    handler_capsule = PyCapsule_New(&handler, "mem_handler", NULL);
    return handler_capsule ? 0 : -1;
}
