/* What the files of the queue share. It calls the device as devices.py describes it, and runs no
 * Python code of its own unless it meets an array of the host's. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL pijit_queue_numpy
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <stddef.h>
#include <structmember.h>

typedef long long Word;

/* The device's work in one call of a program. */
typedef struct {
    PyObject_HEAD
    PyObject *device;
    PyObject *run;       /* a Run, which looks after the host's arrays, or None if there are none */
    PyObject *places;    /* a launch and its host's arrays -> their addresses on the device */
    PyObject *pages;     /* of the log, in order, since it was last read */
    Word page, log_end;  /* addresses: of the next blank page, and past the last */
    Word stream, work;
    Word most_resident;  /* bytes; a larger array gets a mirror, so that it can make room */
    int owes_wait;       /* an input may belong to another stream */
} Queue;

/* A *resident* array is a NumPy array at the device's addresses, whose elements the host must never
 * touch. Its base, or its base's base, is a Block. */
typedef struct {
    PyObject_HEAD
    PyObject *pointer;   /* the device's, to `start`; an input has none until a view needs it */
    PyObject *object;    /* the device's array for all of it, once there is one */
    PyObject *copy;      /* the host's, once there is one */
    char *start;
    Word size;
    Word stream;         /* of an input, and otherwise zero */
} Block;

enum { UNNAMED_STREAM = -1, LEGACY_STREAM = 1 }; /* the array interface writes 1 for stream 0 */

extern PyTypeObject QueueType, BlockType, LauncherType;

int upload(Queue *queue, char *address, const char *host_address, Word size);
int download(Queue *queue, char *host_address, const char *address, Word size);
int zero(Queue *queue, char *address, Word size);
PyObject *reserve(Queue *queue, Word size, char **address);

Block *block_of(PyObject *value);
PyObject *stand_in(PyObject *module, PyObject *object);
PyObject *allocate(Queue *queue, PyObject *const *arguments, Py_ssize_t count);
PyObject *load(Queue *queue, PyObject *const *arguments, Py_ssize_t count);
PyObject *store(Queue *queue, PyObject *const *arguments, Py_ssize_t count);
PyObject *wrap(Queue *queue, PyObject *resident);
PyObject *export(Queue *queue, PyObject *array);
PyObject *retrieve(Queue *queue, PyObject *array);

/* What a kernel's grid follows from, besides its sizes. launches.py writes these words. */
typedef struct {
    Word warp, threads, blocks; /* the device's */
    Word loop_count;
    Word reduced;               /* a bit for each loop, the innermost lowest */
    Word batch, is_in_order;
} Shape;

typedef struct { Word blocks, pieces, threads[3], points, tiles[2]; } Grid;

Grid grid_of(const Shape *shape, const Word *counts);

/* Takes a call's result, which is not needed. Gives -1 if the call failed. */
static inline int status_of(PyObject *result) {
    return result ? Py_DECREF(result), 0 : -1;
}
