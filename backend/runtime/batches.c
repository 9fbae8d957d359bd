/* Batches: consecutive elementwise kernels wait here, and then run together, band by band.
 *
 * A kernel is cut into *slices* along one axis. Its slice r runs at time r + lag, and its lag is
 * the least that keeps it behind all that it depends on. A *band* is a stretch of time short enough
 * for its data to stay in the cache from the first kernel to the last.
 *
 * Threads take *tiles*. In the tile from a to b a kernel runs its slices from a + lead to b - lag,
 * which need nothing from another tile. The *gaps* that this leaves are filled afterwards. So each
 * slice runs once, in place, after all that it would have followed had the kernels run in turn. */
#include "runtime.h"

enum {
    MOST_JOBS = 128,
    MOST_WORDS = 4096,
    MOST_ARRAYS = 32,
    MOST_HELD = 16,
    MOST_TILES = 256,
    MANY_SLICES = 192,
    MOST_SWEEPS = 32,             /* a long batch takes at most so many times its longest kernel */
    LONG_BATCH = 4000000,         /* nanoseconds, as are the next four */
    WORTH_QUEUEING = 600,
    WORTH_SHARING = 6000,
    WORTH_BALANCING = 200000,
    PATIENCE = 1000000,           /* of signals and other threads with a batch that is not full */
    BAND_BYTES = 16 << 10,        /* what one kernel touches in a band */
    WINDOW_BYTES = 4 << 20,       /* what lies between the first kernel's band and the last one's */
    SLIDE = 4,                    /* a window moves so many times its length before it is put back */
};
static const Word FAR = (Word)1 << 60;

/* What llvm/emit/kernels.py says of a kernel. Its slices are `unit` iterations of a loop each. */
typedef struct { Word word_count, access_count, count, unit, nanoseconds, band_bytes; } Summary;

/* Slice r of a kernel touches the slices from r + first to r + last of an array, which has `size`
 * of them. With a stride of 0 it may touch any part. `word` is the argument that points into it. */
typedef struct { Word word, data, bytes, stride, size, first, last, use; } Access;
enum { READ, WRITE, DEFINE }; /* the last writes all of a new array */

/* Slice i of an array is last touched at time i + done, and gaps touch it only if i < edge + reach. */
typedef struct { Word done, reach; } Touches;

typedef struct {
    Word data, bytes, stride, size;
    Touches all, writes;
    Word birth; /* slice i is defined at time i + birth, or FAR if it is from before the batch */
} Array;

typedef struct { short word, array; } Pointer;

typedef struct {
    Kernel kernel;
    Word count, unit, nanoseconds, lag, lead, epoch;
    Word *arguments;
    Pointer *pointers;
    int word_count, pointer_count;
} Job;

typedef struct { Word from, to, time; } Part; /* a tile or a gap, and how far it has got */

struct Batch {
    Run *run;
    int job_count, word_count, pointer_count, array_count, held_count, has_run;
    Word nanoseconds, longest_time, band, width, slice_bytes, first_asked;
    Job *longest; /* the first of those with most slices */
    int in_gaps, transient_count;
    int transients[MOST_ARRAYS];
    PyObject *held[MOST_HELD]; /* released arrays that a job may still use */
    Array arrays[MOST_ARRAYS];
    Job jobs[MOST_JOBS];
    Word words[MOST_WORDS];
    Pointer pointers[MOST_WORDS];
    Part parts[MOST_TILES + 1];
};
typedef struct Batch Batch;

static void empty(Batch *batch) {
    batch->job_count = batch->word_count = batch->pointer_count = batch->array_count = 0;
    batch->nanoseconds = batch->longest_time = batch->width = batch->slice_bytes = 0;
    batch->first_asked = 0, batch->band = FAR, batch->longest = NULL;
}

int has_jobs(Run *run) { return run->batch && run->batch->job_count; }

/* Transient arrays */

static Array *array_of(Batch *batch, PyObject *owner) {
    for (Array *array = batch->arrays; array < batch->arrays + batch->array_count; array++)
        if (array->data == (Word)PyArray_DATA((PyArrayObject *)owner)) return array;
    return NULL;
}

/* One that is born and dies within the batch. A tile needs only a sliding window of its slices. */
static Array *as_transient(Batch *batch, PyObject *owner) {
    Array *array = is_unseen(owner) ? array_of(batch, owner) : NULL;
    return array && array->birth != FAR && array->stride * array->size == array->bytes ? array : NULL;
}

/* Move the slices that are alive at this time, so that each lies `wanted` before its own place. */
static void move_window(Array *array, Word time, Word *shift, Word wanted) {
    Word first = time - array->all.done, count = Py_MIN(time - array->birth, array->size) - first;
    char *place = (char *)array->data + first * array->stride;
    if (count > 0 && wanted != *shift)
        memmove(place - wanted * array->stride, place - *shift * array->stride, count * array->stride);
    *shift = wanted;
}

/* Keep each window in the tile's own first slices of its array, past those that the gap needs. */
static void slide_windows(Batch *batch, Part *tile, Word *shifts) {
    for (int i = 0; i < batch->transient_count; i++) {
        Array *array = &batch->arrays[batch->transients[i]];
        Word home = Py_MAX(tile->from + array->all.reach, 0), *shift = &shifts[batch->transients[i]];
        Word wanted = tile->time - array->all.done - home;
        if (wanted - *shift > SLIDE * (array->all.done - array->birth))
            move_window(array, tile->time, shift, wanted);
    }
}

/* Running */

static void run_job(Batch *batch, Job *job, Word start, Word stop, Word *shifts) {
    Word *arguments = job->arguments, moved[job->word_count + 1];
    for (int i = 0; shifts && i < job->pointer_count; i++) {
        Pointer pointer = job->pointers[i];
        if (!shifts[pointer.array]) continue;
        if (arguments != moved) arguments = memcpy(moved, arguments, job->word_count * sizeof(Word));
        Word distance = shifts[pointer.array] * batch->arrays[pointer.array].stride;
        moved[pointer.word] = job->arguments[pointer.word] - distance;
    }
    noting_epoch = job->epoch;
    job->kernel(arguments, start * job->unit, stop * job->unit);
}

/* Run a tile or a gap to its end, or until the notes need condensing. */
static Word run_part(Word *argument, Word number, Word parts) {
    Batch *batch = (Batch *)argument;
    Part part = batch->parts[number];
    Word shifts[MOST_ARRAYS] = {0}, end = -FAR, first = FAR;
    Word starts[MOST_JOBS], stops[MOST_JOBS]; /* in time */
    for (int i = 0; i < batch->job_count; i++) {
        Job *job = &batch->jobs[i];
        Word width = job->lag + job->lead;
        starts[i] = Py_MAX(part.from + (batch->in_gaps ? 0 : width), job->lag);
        stops[i] = Py_MIN(part.to + (batch->in_gaps ? width : 0), job->lag + job->count);
        if (starts[i] < stops[i]) first = Py_MIN(first, starts[i]), end = Py_MAX(end, stops[i]);
    }
    int slides = batch->transient_count && !batch->in_gaps;
    for (part.time = Py_MAX(part.time, first); part.time < end && !has_many_notes(batch->run);) {
        if (slides) slide_windows(batch, &part, shifts);
        Word next = Py_MIN(part.time + batch->band, end);
        for (int i = 0; i < batch->job_count; i++) {
            Job *job = &batch->jobs[i];
            Word start = Py_MAX(part.time, starts[i]), stop = Py_MIN(next, stops[i]);
            if (start < stop) run_job(batch, job, start - job->lag, stop - job->lag, slides ? shifts : NULL);
        }
        part.time = next;
    }
    for (int i = 0; slides && i < batch->array_count; i++)
        if (shifts[i]) move_window(&batch->arrays[i], part.time, &shifts[i], 0);
    batch->parts[number].time = part.time;
    noting_epoch = 0;
    return part.time < end;
}

static void run_parts(Batch *batch, Word count, Word nanoseconds) {
    for (int is_paused = 1; is_paused; condense_notes(batch->run)) {
        if (nanoseconds >= WORTH_SHARING) {
            is_paused = pijit_launch(run_part, (Word *)batch, count, nanoseconds);
        } else {
            is_paused = 0;
            for (Word i = 0; i < count; i++) is_paused |= run_part((Word *)batch, i, count);
        }
    }
}

static Word tile_count(Batch *batch) {
    Word count = batch->longest->count, threads = pool_size();
    if (threads == 1 || batch->nanoseconds < WORTH_SHARING) return 1;
    /* More tiles make up for a slow core, but gaps start with a cold cache. */
    Word each = Py_MIN(batch->nanoseconds / (WORTH_BALANCING * threads), MOST_TILES / threads);
    each = Py_MIN(each, count / (threads * Py_MAX(16 * batch->width, batch->band)));
    return Py_MIN(threads * Py_MIN(Py_MAX(each, 1), 8), count / Py_MAX(batch->width, 1));
}

static void run_tiles(Batch *batch, Word tiles) {
    Job *longest = batch->longest;
    Word low = -longest->lead, high = longest->count + longest->lag, edges[MOST_TILES + 1];
    /* Where slices are elements, tiles share no cache line. */
    Word mask = (high - low) / tiles >= 2 * batch->width + 128 ? -16 : -1;
    for (Word i = 0; i < tiles; i++) edges[i] = low + ((high - low) * i / tiles & mask);
    edges[tiles] = high;
    for (Word i = 0; i < tiles; i++) batch->parts[i] = (Part){edges[i], edges[i + 1], -FAR};
    batch->in_gaps = 0;
    run_parts(batch, tiles, batch->nanoseconds);

    double nanoseconds = 0;
    for (Job *job = batch->jobs; job < batch->jobs + batch->job_count; job++)
        nanoseconds += (double)job->nanoseconds * tiles * (job->lag + job->lead) / job->count;
    for (Word i = 0; i <= tiles; i++)
        batch->parts[i] = (Part){i ? edges[i] : -FAR, i < tiles ? edges[i] : FAR, -FAR};
    batch->in_gaps = 1;
    run_parts(batch, tiles + 1, (Word)nanoseconds);
}

void run_batch(Run *run) {
    Batch *batch = run->batch;
    if (!has_jobs(run)) return;
    batch->transient_count = 0;
    for (int i = 0; i < batch->held_count; i++) {
        Array *array = as_transient(batch, batch->held[i]);
        if (array) batch->transients[batch->transient_count++] = array - batch->arrays;
    }
    if (batch->job_count == 1) batch->band = Py_MAX(batch->band, batch->longest->count / 64);
    Word tiles = tile_count(batch);
    if (tiles > 1) {
        run_tiles(batch, tiles);
    } else {
        batch->parts[0] = (Part){-FAR, FAR, -FAR}, batch->in_gaps = 0;
        run_parts(batch, 1, batch->nanoseconds);
    }
    empty(batch);
    batch->has_run = 1;
    while (batch->held_count) drop(run, batch->held[--batch->held_count]);
}

/* Queueing */

static int overlap(Array *array, Access *access) {
    return array->data < access->data + access->bytes && access->data < array->data + array->bytes;
}

static int are_sliced_alike(Array *array, Access *access) {
    return array->data == access->data && array->bytes == access->bytes
        && array->stride == access->stride && array->size == access->size;
}

/* Find the job's lag, its lead and the arrays that are known. Fails if it cannot be sliced like
 * something that it depends on. */
static int place(Batch *batch, Job *job, Access *accesses) {
    Word lag = -FAR, lead = -FAR;
    for (int i = 0; i < job->pointer_count; i++) {
        Access *access = &accesses[i];
        job->pointers[i] = (Pointer){access->word, -1};
        for (Array *array = batch->arrays; array < batch->arrays + batch->array_count; array++) {
            if (!overlap(array, access)) continue;
            Touches *before = access->use == READ ? &array->writes : &array->all;
            int is_alike = are_sliced_alike(array, access);
            if (is_alike) job->pointers[i].array = array - batch->arrays;
            if (before->done == -FAR) continue;
            if (!is_alike || !access->stride) return 0;
            lag = Py_MAX(lag, before->done + access->last);
            lead = Py_MAX(lead, before->reach - access->first);
        }
    }
    /* An independent job keeps time with the slices that it writes, which are listed last. */
    Access *written = &accesses[job->pointer_count - 1];
    job->lag = lag == -FAR ? written->first : lag;
    job->lead = lag == -FAR ? -written->first : lead;
    return 1;
}

/* How full the batch would be with these limits. It has room up to 1. */
static double fullness(Batch *batch, Word width, Word count, Word nanoseconds) {
    double time = batch->nanoseconds + nanoseconds;
    double most_time = Py_MAX(LONG_BATCH, MOST_SWEEPS * Py_MAX(batch->longest_time, nanoseconds));
    double gaps = 2.0 * width * pool_size() / Py_MAX(count, batch->longest->count);
    double window = 0.5 * width * batch->slice_bytes / WINDOW_BYTES;
    return Py_MAX(Py_MAX(gaps, window), time / most_time);
}

static int has_room(Batch *batch, Summary *summary) {
    return batch->job_count < MOST_JOBS && batch->word_count + summary->word_count <= MOST_WORDS
        && batch->pointer_count + summary->access_count <= MOST_WORDS
        && batch->array_count + summary->access_count <= MOST_ARRAYS;
}

static void touch(Touches *touches, Job *job, Access *access) {
    touches->done = Py_MAX(touches->done, job->lag - access->first);
    touches->reach = Py_MAX(touches->reach, job->lead + access->last);
}

static int find_or_add_array(Batch *batch, Job *job, Access *access) {
    for (int i = 0; i < batch->array_count; i++)
        if (are_sliced_alike(&batch->arrays[i], access)) return i;
    Word birth = access->use == DEFINE ? job->lag : FAR;
    Touches never = {-FAR, -FAR};
    batch->arrays[batch->array_count] =
        (Array){access->data, access->bytes, access->stride, access->size, never, never, birth};
    if (access->stride) batch->slice_bytes += access->bytes / access->size;
    return batch->array_count++;
}

static void add(Batch *batch, Job *job, Access *accesses, Word band_bytes) {
    for (int i = 0; i < job->pointer_count; i++) {
        Pointer *pointer = &job->pointers[i];
        if (pointer->array < 0) pointer->array = find_or_add_array(batch, job, &accesses[i]);
        touch(&batch->arrays[pointer->array].all, job, &accesses[i]);
        if (accesses[i].use != READ) touch(&batch->arrays[pointer->array].writes, job, &accesses[i]);
    }
    if (!batch->longest || job->count > batch->longest->count) batch->longest = job;
    if (job->count > 1 && band_bytes > BAND_BYTES / batch->band) {
        Word band = Py_MAX(BAND_BYTES / band_bytes, 1);
        batch->band = band & (band >= 128 ? -64 : band >= 16 ? -8 : -1);
    }
    batch->width = Py_MAX(batch->width, job->lag + job->lead);
    batch->nanoseconds += job->nanoseconds;
    batch->longest_time = Py_MAX(batch->longest_time, job->nanoseconds);
    batch->job_count++, batch->word_count += job->word_count;
    batch->pointer_count += job->pointer_count;
}

static Job *next_job(Batch *batch, Kernel kernel, Word *words, Summary *summary) {
    Job *job = &batch->jobs[batch->job_count];
    *job = (Job){kernel, summary->count, summary->unit, summary->nanoseconds, 0, 0, batch->run->epoch,
                 batch->words + batch->word_count, batch->pointers + batch->pointer_count,
                 summary->word_count, summary->access_count};
    memcpy(job->arguments, words, summary->word_count * sizeof(Word));
    return job;
}

/* Tiles are cut to suit the longest job, so the others must keep time with it. */
static int keeps_time(Batch *batch, Job *job) {
    int is_longest = job->count > batch->longest->count;
    Job *longer = is_longest ? job : batch->longest, *shorter = is_longest ? batch->longest : job;
    Word slack = Py_MAX(batch->width, job->lag + job->lead) + longer->count / 8;
    Word its_time = is_longest ? batch->nanoseconds : job->nanoseconds;
    int is_brief = its_time < WORTH_SHARING || its_time < longer->nanoseconds / 4;
    return shorter->lag + slack >= longer->lag
        && shorter->lag + shorter->count <= longer->lag + longer->count + slack
        && (is_brief || shorter->count + 2 * slack >= longer->count);
}

/* An entry of a table is twice a number, or one more than twice the position of a word. */
static const Word *decode(const Word *table, Word *words, void *decoded, size_t size) {
    for (size_t i = 0; i < size / sizeof(Word); i++, table++)
        ((Word *)decoded)[i] = *table & 1 ? words[*table >> 1] : *table >> 1;
    return table;
}

static int join(Batch *batch, Kernel kernel, Word *words, Summary *summary, const Word *table) {
    if (!has_room(batch, summary)) return 0;
    Access accesses[summary->access_count];
    decode(table, words, accesses, sizeof accesses);
    Job *job = next_job(batch, kernel, words, summary);
    if (!place(batch, job, accesses)) return 0;
    Word width = job->lag + job->lead;
    if (batch->job_count && !keeps_time(batch, job)) return 0;
    if (batch->job_count && (width > batch->width || batch->nanoseconds > LONG_BATCH)
        && fullness(batch, width, job->count, job->nanoseconds) > 1) return 0;
    add(batch, job, accesses, summary->band_bytes);
    return 1;
}

/* Whether threads would get even shares of its slices, or that hardly matters. */
static int is_divisible(Batch *batch, Summary *summary) {
    return summary->count >= 4 * pool_size() || summary->nanoseconds <= WORTH_SHARING * summary->count
        || summary->nanoseconds <= batch->longest_time / 4;
}

/* A brief kernel pays for its queueing only if many will follow before its gaps grow too wide. */
static int is_worth_a_batch(Summary *summary) {
    return summary->nanoseconds >= (summary->count >= MANY_SLICES ? WORTH_QUEUEING : WORTH_SHARING);
}

/* Whether the run has a batch, or there is memory for one. */
static int has_batch(Run *run) {
    if (!run->batch && (run->batch = malloc(sizeof(Batch)))) {
        run->batch->run = run, run->batch->held_count = run->batch->has_run = 0;
        empty(run->batch);
    }
    return run->batch != NULL;
}

/* Have a kernel run by the next pijit_wait. It takes its words and a range of iterations. The table
 * holds a Summary and its Accesses. */
void pijit_queue(Run *run, Word *words, Kernel kernel, const Word *table) {
    Summary summary;
    table = decode(table, words, &summary, sizeof summary);
    if (!summary.count || !summary.unit) return;
    if (has_jobs(run) && is_divisible(run->batch, &summary) && join(run->batch, kernel, words, &summary, table))
        return;
    run_batch(run);
    if (!is_worth_a_batch(&summary) || !has_batch(run)) {
        kernel(words, 0, summary.count * summary.unit);
    } else if (is_divisible(run->batch, &summary)) {
        join(run->batch, kernel, words, &summary, table);
    } else { /* it runs alone, and each of its iterations is a slice */
        summary.count *= summary.unit, summary.unit = 1, summary.access_count = 0;
        add(run->batch, next_job(run->batch, kernel, words, &summary), NULL, 1);
        run_batch(run);
    }
}

/* Whether signals and other threads can wait a little longer, for the batch to fill. */
int may_fill_batch(Run *run, Word time) {
    Batch *batch = run->batch;
    if (!batch) return 0;
    if (!batch->first_asked && batch->job_count) batch->first_asked = time;
    if (batch->job_count && !batch->has_run && time - batch->first_asked < PATIENCE
        && fullness(batch, batch->width, 0, 0) < 0.75) return 1;
    run_batch(run);
    return batch->has_run = 0;
}

/* Memory */

/* Take over a released reference until the batch has run, if its jobs may need that. */
int hold_for_batch(Run *run, PyObject *owner) {
    Batch *batch = run->batch;
    if (!PyArray_CheckExact(owner) && Py_REFCNT(owner) > 1) return 0;
    for (int i = 0; i < batch->held_count; i++)
        if (batch->held[i] == owner) return Py_DECREF(owner), 1;
    if (!PyArray_CheckExact(owner) || batch->held_count == MOST_HELD) return run_batch(run), 0;
    batch->held[batch->held_count++] = owner;
    return 1;
}

/* A dead array of this very layout, whose next use the batch can put in order. If there is none,
 * the batch runs, unless what it holds adds little to the peak of memory. */
PyArrayObject *reuse_from_batch(Run *run, PyArray_Descr *dtype, int ndim, Word *layout, int zeroed) {
    Batch *batch = run->batch;
    int excess = 0;
    for (int i = batch->held_count; i--;) {
        PyArrayObject *array = (PyArrayObject *)batch->held[i];
        if (!is_unseen(batch->held[i])) continue;
        if (!zeroed && has_layout(array, dtype, ndim, layout)) {
            batch->held[i] = batch->held[--batch->held_count];
            return array;
        }
        if (PyArray_NBYTES(array) >= LARGE_BYTES) excess += as_transient(batch, batch->held[i]) ? 1 : 3;
    }
    if (excess > 2) run_batch(run);
    return NULL;
}
