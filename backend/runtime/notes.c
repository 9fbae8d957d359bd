/* Notes: the operands that kernels find suspect, on their way to NumPy's warnings (replay.py).
 *
 * Each is kept after the number of its *epoch*, which ends at a pijit_warn. An operation warns once
 * an epoch, and the last epoch's notes are dropped if a failure has CPython run it again. */
#include "runtime.h"

enum { MANY_BYTES = 1 << 21 };

_Thread_local Word noting_epoch;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void append(Notes *notes, Word epoch, const char *record) {
    size_t needed = notes->size + sizeof epoch + notes->record_size;
    char *grown = needed > notes->capacity ? realloc(notes->data, 2 * needed) : NULL;
    if (grown) notes->data = grown, notes->capacity = 2 * needed;
    if (needed > notes->capacity) return;
    memcpy(notes->data + notes->size, &epoch, sizeof epoch);
    memcpy(notes->data + notes->size + sizeof epoch, record, notes->record_size);
    __atomic_store_n(&notes->size, needed, __ATOMIC_RELAXED);
}

/* Any thread may call this, without the GIL. */
void pijit_note(Run *run, const char *record, Word size) {
    pthread_mutex_lock(&mutex);
    run->notes.record_size = size;
    append(&run->notes, noting_epoch ? noting_epoch : run->epoch, record);
    pthread_mutex_unlock(&mutex);
}

/* The earliest epoch after this one that has notes, or 0. */
static Word next_epoch(Notes *notes, Word after, size_t *count) {
    Word found = 0;
    for (size_t at = 0; at < notes->size; at += sizeof(Word) + notes->record_size) {
        Word epoch = *(Word *)(notes->data + at);
        if (epoch > after && (!found || epoch < found)) found = epoch, *count = 0;
        *count += epoch == found;
    }
    return found;
}

/* Remove an epoch's notes, and give what a method of the replay makes of them. */
static PyObject *hand_over(Run *run, Word epoch, size_t count, const char *method) {
    Notes *notes = &run->notes;
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, count * notes->record_size), *result = NULL;
    size_t step = sizeof(Word) + notes->record_size, kept = 0, taken = 0;
    for (char *note = notes->data; note < notes->data + notes->size; note += step) {
        if (*(Word *)note != epoch) memmove(notes->data + kept++ * step, note, step);
        else if (bytes)
            memcpy(PyBytes_AS_STRING(bytes) + taken++ * notes->record_size, note + sizeof(Word), notes->record_size);
    }
    notes->size = kept * step, notes->condensed_size = Py_MIN(notes->condensed_size, notes->size);
    let_go_of_generator(run);
    if (bytes) result = PyObject_CallMethod(run->replay, method, "O", bytes);
    if (!result) hold_exception(run, 1);
    Py_XDECREF(bytes);
    return result;
}

int has_many_notes(Run *run) {
    return __atomic_load_n(&run->notes.size, __ATOMIC_RELAXED) > run->notes.condensed_size + MANY_BYTES;
}

/* A batch may span many epochs, so data full of NaN would fill the memory with notes. */
void condense_notes(Run *run) {
    if (!has_many_notes(run)) return;
    size_t count = 0;
    for (Word epoch = 0; (epoch = next_epoch(&run->notes, epoch, &count));) {
        PyObject *kept = hand_over(run, epoch, count, "condensed");
        for (Py_ssize_t at = 0; kept && at < PyBytes_GET_SIZE(kept); at += run->notes.record_size)
            append(&run->notes, epoch, PyBytes_AS_STRING(kept) + at);
        Py_XDECREF(kept);
    }
    run->notes.condensed_size = run->notes.size;
}

/* Run the batch, and give the warnings of the epochs that have ended. */
void pijit_wait(Run *run) {
    run_batch(run);
    size_t count = 0;
    for (Word epoch; (epoch = next_epoch(&run->notes, 0, &count)) && epoch < run->epoch;)
        Py_XDECREF(hand_over(run, epoch, count, "__call__"));
}

void pijit_warn(Run *run) {
    run->epoch++;
    if (run->notes.size) pijit_wait(run);
}

static void unlock(void) { pthread_mutex_init(&mutex, NULL); }

void notes_init(void) { pthread_atfork(NULL, NULL, unlock); }
