/* What the runtime's files share. Compiled code sees only arrays of 64-bit words. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL pijit_runtime_numpy
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <numpy/random/bitgen.h>
#include <stddef.h>
#include <pthread.h>
#include <stdint.h>

typedef int64_t Word;

/* An array is these words, then its sizes, then its strides. WHOLE is 1 for the owner itself,
 * 0 for a view of it, and -1 for a read-only view. An array on the stack has no owner. */
enum { OWNER, WHOLE, DATA, SIZES };

/* How one value is laid out in words; abi.py writes these. */
typedef struct { unsigned char kind, dtype, ndim, padding; } Format; /* a copy of three bytes stalls its next load */
enum { ARRAY, NUMPY_SCALAR, PYTHON_SCALAR, OBJECT };

enum { SPARE_ARRAYS = 8 };
enum { LARGE_BYTES = 1 << 16 }; /* from here on malloc returns pages to the system, so we pool */

typedef struct { char *data; size_t size, capacity, record_size, condensed_size; } Notes;

/* A key of a dict's, the entry at which it was found, and the equal key there. It owns the objects. */
typedef struct { int tag; Word word; Py_ssize_t index; PyObject *text, *found; } Entry;

/* One run of a compiled program. */
typedef struct {
    struct Program *program;
    Word *words;                        /* operands and results on their way in and out */
    PyObject **slots;                   /* every reference that the run owns */
    PyObject *raised;                   /* an exception on its way to the caller */
    PyObject *lent;                     /* the last fetched object that had no other owner */
    Entry entry;                        /* the last one, since a key is mostly tested, read and written */
    PyObject *generator, *lock;         /* the last one drawn from, and its lock, which is held */
    int is_reentrant;                   /* that lock, as it is in recent NumPy */
    PyObject *replay;                   /* the program's, which gives the warnings */
    Notes notes;                        /* operands that may have to be warned about */
    Word epoch;                         /* counts the calls of pijit_warn, from 1 */
    struct Batch *batch;                /* kernels that have yet to run */
    PyArrayObject *spare[SPARE_ARRAYS]; /* dead temporaries, to be used again */
    int spare_count;
} Run;

typedef Word (*Kernel)(Word *arguments, Word task, Word tasks);

/* The part of a RandomState that its draws use; generators.py finds it in the object. */
typedef struct { bitgen_t bits, *self; int has_gauss; double gauss; } LegacyState;

void hold_exception(Run *run, int has_frame);

extern _Thread_local Word noting_epoch; /* of the job that this thread runs for a batch, or 0 */
void notes_init(void);
void pijit_note(Run *run, const char *record, Word size);
int has_many_notes(Run *run);
void condense_notes(Run *run);
void pijit_warn(Run *run);
void pijit_wait(Run *run);

void pijit_queue(Run *run, Word *words, Kernel kernel, const Word *table);
int has_jobs(Run *run);
void run_batch(Run *run);
int may_fill_batch(Run *run, Word time);
int hold_for_batch(Run *run, PyObject *owner);
PyArrayObject *reuse_from_batch(Run *run, PyArray_Descr *dtype, int ndim, Word *layout, int zeroed);

void pijit_sweep(Run *run, Kernel kernel, Word *words, void *plan, Word iterations, Word nanoseconds,
                 char *stages, Word stage_count);

int arrays_init(void);
int is_unseen(PyObject *owner);
int has_layout(PyArrayObject *array, PyArray_Descr *dtype, int ndim, Word *layout);
void drop(Run *run, PyObject *owner);
PyObject *halves_of_bits(PyObject *module, PyObject *bits);
PyObject *box(Format format, Word **cursor);
int unbox(Format format, PyObject *value, Word **cursor, int is_input);
void *pijit_allocate(Run *run, Word slot, Word dtype, Word ndim, Word *layout, Word zeroed);
void pijit_release(Run *run, Word slot);
void pijit_keep(Run *run, Word first_slot, Word count, PyObject **owners);

/* It takes over the reference. */
static inline void replace_in_slot(Run *run, Word slot, PyObject *owner) {
    PyObject *old = run->slots[slot];
    run->slots[slot] = owner;
    if (old && Py_REFCNT(old) > 1 && !run->batch) Py_DECREF(old);
    else drop(run, old);
}

static inline void forget_entry(Run *run) {
    Py_CLEAR(run->entry.text);
    Py_CLEAR(run->entry.found);
}

static inline PyObject *reject(void) { return PyErr_SetNone(PyExc_TypeError), NULL; }
PyObject **own_attribute(PyObject *instance, PyObject *name);
Word pijit_attribute_offset(PyObject *instance, PyObject *name);
int lacks_attribute(PyObject *instance, PyObject *name);
PyObject *pijit_item(Run *run, PyObject *sequence, Word index);
PyObject *pijit_entry(Run *run, PyObject *dict, Word key, Word format);
PyObject *pijit_attribute(Run *run, PyObject *instance, PyObject *name);
PyObject *pijit_expected(Run *run, PyObject *value, PyObject *cls);
Word pijit_length(Run *run, PyObject *container);
Word pijit_contains(Run *run, PyObject *container, Word key, Word format);
Word pijit_is_equal(Run *run, PyObject *text, PyObject *other);
Word pijit_has_own(Run *run, PyObject *instance, PyObject *name);
Word pijit_set_entry(Run *run, PyObject *dict, Word key, Word key_format, Word format);
Word pijit_set_index(Run *run, PyObject *sequence, Word index, Word key_format, Word format);
Word pijit_set_attribute(Run *run, PyObject *instance, PyObject *name, Word key_format, Word format);
Word pijit_add(Run *run, PyObject *set, Word key, Word format);
void pijit_hold(Run *run, Word slot, PyObject *value);
Word pijit_take(Run *run, PyObject *value, Word format, Word slot);
Word pijit_number(PyObject *number, Word *word);
PyObject *pijit_choose(Run *run, Word slot, const Word *formats);
PyObject *pijit_new_tuple(Run *run, Word slot, const Word *formats);
PyObject *expect(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *split_number(PyObject *module, PyObject *number);
PyObject *has_own(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *holds(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *put(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *choose(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *filled(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *as_array(PyObject *module, PyObject *const *args, Py_ssize_t count);
Word pijit_push_position(Run *run, PyObject *heap, Word item, Word format);
Word pijit_push_at(Run *run, PyObject *heap, Word position, Word key_format, Word format);
Word pijit_pop_position(Run *run, PyObject *heap);
Word pijit_pop_at(Run *run, PyObject *heap, Word position);
PyObject *push_position(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *push_at(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *refill_position(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *refill_at(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *column(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *shortest(PyObject *module, PyObject *rows);
PyObject *deque_items(PyObject *module, PyObject *deque);
PyObject *is_exported(PyObject *module, PyObject *array);
PyObject *ranked(PyObject *module, PyObject *const *args, Py_ssize_t count);

Py_ssize_t slots_holding(Run *run, PyObject *object);
Word pijit_drops_quietly(Run *run, PyObject *owner, Word key, Word format);
Word pijit_evicts_quietly(Run *run, PyObject *deque, Word end);
PyObject *drops_quietly(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *empties_quietly(PyObject *module, PyObject *container);
PyObject *evicts_quietly(PyObject *module, PyObject *const *args, Py_ssize_t count);

extern PyTypeObject PackedType; /* see lists.h */
static inline int is_packed(PyObject *object) { return Py_IS_TYPE(object, &PackedType); }
int unpack(PyObject *list);
int takes_packed_lists(PyObject *callee);
Word pijit_append(Run *run, PyObject *list, Word unused, Word key_format, Word format);
Word pijit_set_item(Run *run, PyObject *list, Word index, Word key_format, Word format);
Word pijit_delete_item(Run *run, PyObject *list, Word index);
PyObject *pijit_box_item(PyObject *list, Word index);
PyObject *pijit_new_list(Run *run, Word slot, const Word *formats);
PyObject *pijit_slice(Run *run, Word slot, const Word *formats);
PyObject *deep_copy(PyObject *module, PyObject *source);
PyObject *list_of(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *sliced(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *repeated(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *concatenated(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *extend(PyObject *module, PyObject *const *args, Py_ssize_t count);

enum { LOOP_FLAGGED = 1, LOOP_RAISED = 2, LOOP_DECLINED = 3 }; /* see inner_loops.py */
enum { LOOP_ANY, LOOP_PRODUCT, LOOP_REPLACEABLE };               /* the last two are of `matmul` */
Word pijit_loop(Run *run, PyObject *ufunc, Word index, Word rank, Word size_count, Word elements,
                Word threads, Word manner, PyObject *caller);
void clear_float_errors(void);
int has_float_errors(void);
Word multiply_matrices(char **data, Word *stack, Word rank, npy_intp *sizes, npy_intp *steps,
                       Word size, Word threads);
Word pijit_multiply(Word *words, Word rank, Word size);
PyObject *multiplies_matrices(PyObject *module, PyObject *unused);
PyObject *inner_loop(PyObject *module, PyObject *arguments);

typedef struct Pace Pace;
Word pijit_parallel_for(Run *run, Pace *pace, void *worker, Word first, Word left, Word threads,
                        Word slab_count, Word carried_count, void *result);
Word pijit_is_late(Word deadline);

int draws_init(void);
Word pijit_hold_generator(Run *run, PyObject *generator);
void let_go_of_generator(Run *run);
extern _Thread_local int gil_keepers; /* runs under way in this thread that must keep the GIL */
PyThreadState *release_gil(void);      /* NULL if it is kept */
double pijit_legacy_gauss(LegacyState *state);
double pijit_legacy_normal(LegacyState *state, double mean, double deviation);
double pijit_legacy_lognormal(LegacyState *state, double mean, double deviation);
double pijit_legacy_standard_exponential(bitgen_t *bits);
double pijit_legacy_exponential(bitgen_t *bits, double scale);
Word pijit_weighted_index(bitgen_t *bits, char *weights, Word count, Word stride);

PyObject *prepare_fills(PyObject *module, PyObject *arguments);
void pijit_fill_uniform(bitgen_t *bits, double *out, Word count, double low, double range);
void pijit_fill_normal(bitgen_t *bits, double *out, Word count, double mean, double deviation);
void pijit_fill_legacy_normal(LegacyState *state, double *out, Word count, double mean, double deviation);

enum { TWISTER_WORDS = 624 };
struct Twister;
void twister_fill(uint32_t *words, int *index, double *out, Word count);
double pijit_twister_random(struct Twister *twister);
Word pijit_twister_getrandbits(struct Twister *twister, Word count);
Word pijit_twister_randbelow(struct Twister *twister, Word limit);

Word now(void); /* in nanoseconds */
void threads_init(void);
int pool_size(void);
PyObject *set_thread_count(PyObject *module, PyObject *count);
Word pijit_launch(Kernel kernel, Word *arguments, Word tasks, Word nanoseconds);
