/* Shares the passes of a user's loop among threads, a round at a time.
 *
 * Each task first copies what its passes may write. If one fails, it and all later tasks are undone,
 * and the ordinary loop goes on from there. Rounds are timed, which decides their size and whether
 * threads pay; the results are the same either way. */
#include "runtime.h"
#include "program_threads.h"
#include <alloca.h>
#include <stdatomic.h>

enum {
    TRIAL_NANOSECONDS = 1000,       /* one thread runs until it has timed this much */
    WORTH_SHARING = 8000,
    WORTH_BALANCING = 100000,
    ROUND_NANOSECONDS = 2000000,    /* for each thread, between turns for signals */
    LATEST_NANOSECONDS = 30000000,  /* a round that takes longer fails */
    GROWTH = 64,                    /* of one round over the last, whose passes may be shorter */
    COPY_BYTES = 1 << 19,
    COPIED_PER_NANOSECOND = 8,      /* bytes; with more, copying would take what threads gain */
    MOST_TASKS = 128,
};

/* Pass p owns |step| indices of an axis, from start + step * p up, in each of some runs. If
 * undoing a pass could undo another's write, `shared` is the array that the slab is part of. */
typedef struct { char *data; Word start, step, size, stride, runs, gap; PyObject *shared; } Slab;

/* What a task leaves: its work, and each carried value with whether a pass has set it. */
typedef struct { Word is_set, words[2]; } Carried;
typedef struct { Word work; Carried carried[]; } Record;
typedef Word (*Worker)(Word *arguments, Word first, Word stop, Record *record, Word deadline);

/* What a run has learnt of one loop. It starts as zeros. */
struct Pace {
    Word rest;     /* passes to leave to the ordinary loop */
    Word patience; /* the last such number, which doubles */
    Word passes, nanoseconds; /* of the last round, over all its tasks */
};

typedef struct {
    Worker worker;
    Word *arguments, first, passes, deadline, slab_count, pass_bytes, record_size;
    Slab *slabs;
    char *copies, *records;
    atomic_long first_failed;
    Word times[MOST_TASKS]; /* zero for a task that has not run */
} Round;

static Word first_pass(Round *round, Word task, Word tasks) {
    return round->first + round->passes * task / tasks;
}

static void copy_slabs(Round *round, Word first, Word stop, int restores) {
    char *copy = round->copies + (first - round->first) * round->pass_bytes;
    for (Slab *slab = round->slabs; slab < round->slabs + round->slab_count; slab++) {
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
    Round *round = (Round *)job;
    if (task > round->first_failed) return 0;
    Word began = now(), first = first_pass(round, task, tasks), stop = first_pass(round, task + 1, tasks);
    copy_slabs(round, first, stop, 0);
    Record *record = (Record *)(round->records + task * round->record_size);
    if (round->worker(round->arguments, first, stop, record, round->deadline)) {
        long least = round->first_failed;
        while (task < least && !atomic_compare_exchange_weak(&round->first_failed, &least, task)) {}
    }
    round->times[task] = now() - began + 1;
    return 0;
}

/* How many passes the next round should take, and in how many tasks. None if threads do not pay. */
static Word plan(Pace *pace, Word left, Word pass_bytes, Word threads, Word *tasks) {
    Word most = Py_MIN(left, COPY_BYTES / pass_bytes);
    *tasks = 1;
    if (most < 2 * threads && !pace->passes) return 0;
    if (pace->nanoseconds < TRIAL_NANOSECONDS) return Py_MIN(most, 8 * pace->passes + 1);
    double each = (double)pace->nanoseconds / pace->passes;
    if (each * most < WORTH_SHARING || each * COPIED_PER_NANOSECOND < pass_bytes) return 0;
    Word passes = Py_MAX(Py_MIN(GROWTH * pace->passes, ROUND_NANOSECONDS / each * threads), threads);
    if (2 * passes > most) passes = most;
    *tasks = Py_MIN(Py_MIN(passes, MOST_TASKS), threads * (each * passes < WORTH_BALANCING ? 2 : 8));
    return passes;
}

/* Whether another thread of Python's, or another process, could be writing to an array. */
static int may_have_other_writers(PyObject *array) {
    while (PyArray_Check(array) && PyArray_BASE((PyArrayObject *)array)) array = PyArray_BASE((PyArrayObject *)array);
    return !PyArray_Check(array) || !PyArray_CHKFLAGS((PyArrayObject *)array, NPY_ARRAY_OWNDATA) || has_threads();
}

static void leave_to_one_thread(Pace *pace) {
    pace->rest = pace->patience = Py_MIN(2 * pace->patience + 16, (Word)1 << 40);
    pace->passes = pace->nanoseconds = 0;
}

/* Run some passes from `first` on, and give their number. The words hold the slabs and then the
 * worker's arguments. The result is the record of all those passes together. */
Word pijit_share_passes(Run *run, Pace *pace, void *worker, Word first, Word left, Word threads,
                        Word slab_count, Word carried_count, void *result) {
    Round round;
    round.slabs = (Slab *)run->words, round.slab_count = slab_count, round.pass_bytes = 1;
    for (Slab *slab = round.slabs; slab < round.slabs + slab_count; slab++) {
        if (slab->shared && may_have_other_writers(slab->shared)) return leave_to_one_thread(pace), 0;
        round.pass_bytes += Py_ABS(slab->step) * Py_MIN(slab->stride * slab->runs, COPY_BYTES);
    }
    Word tasks, allowed = pool_size();
    round.passes = allowed > 1 ? plan(pace, left, round.pass_bytes, Py_MIN(threads, allowed), &tasks) : 0;
    if (!round.passes || !(round.copies = malloc(round.passes * round.pass_bytes)))
        return leave_to_one_thread(pace), 0;
    round.worker = worker, round.arguments = (Word *)(round.slabs + slab_count), round.first = first;
    round.record_size = sizeof(Record) + carried_count * sizeof(Carried);
    round.records = alloca(tasks * round.record_size);
    round.first_failed = tasks;
    round.deadline = now() + LATEST_NANOSECONDS;
    memset(round.times, 0, tasks * sizeof(Word));
    Word expected = pace->passes ? (double)pace->nanoseconds / pace->passes * round.passes : 0;
    pijit_launch(run_task, (Word *)&round, tasks, expected);

    /* Notes do not say which pass owes a warning. */
    Word kept = run->notes.size ? 0 : round.first_failed;
    run->notes.size = pace->nanoseconds = 0, pace->passes = round.passes;
    Record *total = memset(result, 0, round.record_size);
    for (Word task = 0; task < kept; task++) {
        Record *record = (Record *)(round.records + task * round.record_size);
        total->work += record->work, pace->nanoseconds += round.times[task];
        for (Word i = 0; i < carried_count; i++)
            if (record->carried[i].is_set) total->carried[i] = record->carried[i];
    }
    for (Word task = kept; task < tasks; task++)
        if (round.times[task])
            copy_slabs(&round, first_pass(&round, task, tasks), first_pass(&round, task + 1, tasks), 1);
    free(round.copies);
    if (kept < tasks) leave_to_one_thread(pace);
    else if (tasks > 1) pace->patience /= 2;
    return first_pass(&round, kept, tasks) - first;
}

Word pijit_is_late(Word deadline) { return now() > deadline; }
