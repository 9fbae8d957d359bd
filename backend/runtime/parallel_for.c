/* Shares the iterations of a user's loop among threads, a chunk at a time.
 *
 * Each task first copies what its iterations may write. If one fails, it and all later tasks are
 * undone, and the ordinary loop goes on from there. Chunks are timed, which decides their size and
 * whether threads pay; the results are the same either way. */
#include "runtime.h"
#include "program_threads.h"
#include <alloca.h>
#include <stdatomic.h>

enum {
    TRIAL_NANOSECONDS = 1000,       /* one thread runs until it has timed this much */
    WORTH_SHARING = 8000,
    WORTH_BALANCING = 100000,
    CHUNK_NANOSECONDS = 2000000,    /* for each thread, between turns for signals */
    LATEST_NANOSECONDS = 30000000,  /* a chunk that takes longer fails */
    GROWTH = 64,                    /* of one chunk over the last, whose iterations may be shorter */
    COPY_BYTES = 1 << 19,
    COPIED_PER_NANOSECOND = 8,      /* bytes; with more, copying would take what threads gain */
    MOST_TASKS = 128,
};

/* Iteration i owns |step| indices of an axis, from start + step * i up, in each of some runs. If
 * undoing an iteration could undo another's write, `shared` is the array that the slab is part of. */
typedef struct { char *data; Word start, step, size, stride, runs, gap; PyObject *shared; } Slab;

/* What a task leaves: its work, and each carried value with whether an iteration has set it. */
typedef struct { Word is_set, words[2]; } Carried;
typedef struct { Word work; Carried carried[]; } Record;
typedef Word (*Worker)(Word *arguments, Word first, Word stop, Record *record, Word deadline);

/* What a run has learnt of one loop. It starts as zeros. */
struct Pace {
    Word rest;     /* iterations to leave to the ordinary loop */
    Word patience; /* the last such number, which doubles */
    Word iterations, nanoseconds; /* of the last chunk, over all its tasks */
};

typedef struct {
    Worker worker;
    Word *arguments, first, iterations, deadline, slab_count, iteration_bytes, record_size;
    Slab *slabs;
    char *copies, *records;
    atomic_long first_failed;
    Word times[MOST_TASKS]; /* zero for a task that has not run */
} Chunk;

static Word first_iteration(Chunk *chunk, Word task, Word tasks) {
    return chunk->first + chunk->iterations * task / tasks;
}

static void copy_slabs(Chunk *chunk, Word first, Word stop, int restores) {
    char *copy = chunk->copies + (first - chunk->first) * chunk->iteration_bytes;
    for (Slab *slab = chunk->slabs; slab < chunk->slabs + chunk->slab_count; slab++) {
        Word low = slab->start + slab->step * (slab->step > 0 ? first : stop - 1);
        Word high = Py_MIN(low + Py_ABS(slab->step) * (stop - first), slab->size);
        low = Py_MAX(low, 0);
        for (Word run = 0; low < high && run < slab->runs; run++) {
            char *own = slab->data + run * slab->gap + low * slab->stride;
            size_t size = (high - low) * slab->stride;
            restores ? memcpy(own, copy, size) : memcpy(copy, own, size);
            copy += size;
        }
    }
}

static Word run_task(Word *job, Word task, Word tasks) {
    Chunk *chunk = (Chunk *)job;
    if (task > chunk->first_failed) return 0;
    Word began = now(), first = first_iteration(chunk, task, tasks), stop = first_iteration(chunk, task + 1, tasks);
    copy_slabs(chunk, first, stop, 0);
    Record *record = (Record *)(chunk->records + task * chunk->record_size);
    if (chunk->worker(chunk->arguments, first, stop, record, chunk->deadline)) {
        long least = chunk->first_failed;
        while (task < least && !atomic_compare_exchange_weak(&chunk->first_failed, &least, task)) {}
    }
    chunk->times[task] = now() - began + 1;
    return 0;
}

/* How many iterations the next chunk should take, and in how many tasks. None if threads do not pay. */
static Word plan(Pace *pace, Word left, Word iteration_bytes, Word threads, Word *tasks) {
    Word most = Py_MIN(left, COPY_BYTES / iteration_bytes);
    *tasks = 1;
    if (most < 2 * threads && !pace->iterations) return 0;
    if (pace->nanoseconds < TRIAL_NANOSECONDS) return Py_MIN(most, 8 * pace->iterations + 1);
    double each = (double)pace->nanoseconds / pace->iterations;
    if (each * most < WORTH_SHARING || each * COPIED_PER_NANOSECOND < iteration_bytes) return 0;
    Word iterations = Py_MAX(Py_MIN(GROWTH * pace->iterations, CHUNK_NANOSECONDS / each * threads), threads);
    if (2 * iterations > most) iterations = most;
    *tasks = Py_MIN(Py_MIN(iterations, MOST_TASKS), threads * (each * iterations < WORTH_BALANCING ? 2 : 8));
    return iterations;
}

/* Whether another thread of Python's, or another process, could be writing to an array. */
static int may_have_other_writers(PyObject *array) {
    while (PyArray_Check(array) && PyArray_BASE((PyArrayObject *)array)) array = PyArray_BASE((PyArrayObject *)array);
    return !PyArray_Check(array) || !PyArray_CHKFLAGS((PyArrayObject *)array, NPY_ARRAY_OWNDATA) || has_threads();
}

static void leave_to_one_thread(Pace *pace) {
    pace->rest = pace->patience = Py_MIN(2 * pace->patience + 16, (Word)1 << 40);
    pace->iterations = pace->nanoseconds = 0;
}

/* Run some iterations from `first` on, and give their number. The words hold the slabs and then the
 * worker's arguments. The result is the record of all those iterations together. */
Word pijit_parallel_for(Run *run, Pace *pace, void *worker, Word first, Word left, Word threads,
                        Word slab_count, Word carried_count, void *result) {
    Chunk chunk;
    chunk.slabs = (Slab *)run->words, chunk.slab_count = slab_count, chunk.iteration_bytes = 1;
    for (Slab *slab = chunk.slabs; slab < chunk.slabs + slab_count; slab++) {
        if (slab->shared && may_have_other_writers(slab->shared)) return leave_to_one_thread(pace), 0;
        chunk.iteration_bytes += Py_ABS(slab->step) * Py_MIN(slab->stride * slab->runs, COPY_BYTES);
    }
    Word tasks, allowed = pool_size();
    chunk.iterations = allowed > 1 ? plan(pace, left, chunk.iteration_bytes, Py_MIN(threads, allowed), &tasks) : 0;
    if (!chunk.iterations || !(chunk.copies = malloc(chunk.iterations * chunk.iteration_bytes)))
        return leave_to_one_thread(pace), 0;
    chunk.worker = worker, chunk.arguments = (Word *)(chunk.slabs + slab_count), chunk.first = first;
    chunk.record_size = sizeof(Record) + carried_count * sizeof(Carried);
    chunk.records = alloca(tasks * chunk.record_size);
    chunk.first_failed = tasks;
    chunk.deadline = now() + LATEST_NANOSECONDS;
    memset(chunk.times, 0, tasks * sizeof(Word));
    Word expected = pace->iterations ? (double)pace->nanoseconds / pace->iterations * chunk.iterations : 0;
    pijit_launch(run_task, (Word *)&chunk, tasks, expected);

    /* Notes do not say which iteration owes a warning. */
    Word kept = run->notes.size ? 0 : chunk.first_failed;
    run->notes.size = pace->nanoseconds = 0, pace->iterations = chunk.iterations;
    Record *total = memset(result, 0, chunk.record_size);
    for (Word task = 0; task < kept; task++) {
        Record *record = (Record *)(chunk.records + task * chunk.record_size);
        total->work += record->work, pace->nanoseconds += chunk.times[task];
        for (Word i = 0; i < carried_count; i++)
            if (record->carried[i].is_set) total->carried[i] = record->carried[i];
    }
    for (Word task = kept; task < tasks; task++)
        if (chunk.times[task])
            copy_slabs(&chunk, first_iteration(&chunk, task, tasks), first_iteration(&chunk, task + 1, tasks), 1);
    free(chunk.copies);
    if (kept < tasks) leave_to_one_thread(pace);
    else if (tasks > 1) pace->patience /= 2;
    return first_iteration(&chunk, kept, tasks) - first;
}

Word pijit_is_late(Word deadline) { return now() > deadline; }
