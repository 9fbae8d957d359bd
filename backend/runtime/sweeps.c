/* Takes a sweep over columns through many iterations, a tile of rows at a time.
 *
 * A block of the tile's columns is copied to a stage, where each is contiguous. The kernel runs
 * there once for each iteration, and what it has written is copied back. */
#include "runtime.h"
#include <stdatomic.h>

enum {
    TILE_ROWS = 32,     /* llvm/loops/tiled.py knows the first three */
    ROWS_AT_ONCE = 16,  /* the kernel takes a multiple of this, and a sweep has at least so many */
    BLOCK = 128,         /* iterations */
    GROUP = 8,          /* rows that are copied together */
    WORTH_SHARING = 6000,
};

/* Columns are counted from the first that a block touches. Its ends are given for its first iteration,
 * and those that `move` lie one further on for each later iteration. */
typedef struct { Word start, stop, moves; } Columns;

typedef struct {
    char *data;
    Word outer_stride, row_stride, pass_stride, itemsize;
    Word place, pitch; /* on the stage, in bytes: of its first column, and from one to the next */
    Columns read, written;
} Strip;

typedef struct { Word strip_count, word_count, stage_bytes, outer_count, row_count; Strip strips[]; } Plan;

typedef struct {
    Run *run;
    Kernel kernel;
    Plan *plan;
    Word *words, iterations, tiles_in_row;
    char *stages;
    atomic_long next;
} Chunk;

/* Copy some columns of a group of rows, and meanwhile ask for what lies `next` further on. */
static inline __attribute__((always_inline)) void
copy_group(const Strip *strip, char *data, Word across, Word next, char *stage, Word columns, int back, size_t size) {
    Word along = strip->pass_stride, pitch = strip->pitch;
    for (size_t column = 0; column < (size_t)columns; column++, data += along, stage += pitch) {
        __builtin_prefetch(data + next + column % GROUP * across, 0, 2);
#pragma GCC unroll 8
        for (int i = 0; i < GROUP; i++)
            back ? memcpy(data + i * across, stage + i * size, size) : memcpy(stage + i * size, data + i * across, size);
    }
}

/* A last group that is not whole overlaps the one before it. The last row fills the spare lanes. */
static inline __attribute__((always_inline)) void
copy_rows(const Strip *strip, char *data, char *stage, Word rows, Word columns, int back, size_t size) {
    Word across = strip->row_stride;
    for (Word start = 0; start < rows; start += GROUP) {
        Word first = Py_MIN(start, rows - GROUP);
        Word next = start + GROUP < rows ? GROUP * across : BLOCK * strip->pass_stride - first * across;
        copy_group(strip, data + first * across, across, next, stage + first * size, columns, back, size);
    }
    for (Word spare = rows; !back && spare < rows + (-rows & (ROWS_AT_ONCE - 1)); spare += GROUP)
        copy_group(strip, data + (rows - 1) * across, 0, 0, stage + spare * size, columns, 0, size);
}

static inline __attribute__((always_inline)) void
copy(const Strip *strip, char *data, char *stage, Word rows, Word iterations, int back) {
    Columns ends = back ? strip->written : strip->read;
    Word columns = ends.stop + ends.moves * (iterations - 1) - ends.start, size = strip->itemsize;
    data += ends.start * strip->pass_stride, stage += strip->place + ends.start * strip->pitch;
    if (strip->row_stride == size && (back || rows % ROWS_AT_ONCE == 0)) {
        for (; columns-- > 0; data += strip->pass_stride, stage += strip->pitch)
            back ? memcpy(data, stage, rows * size) : memcpy(stage, data, rows * size);
    } else if (size == 8) copy_rows(strip, data, stage, rows, columns, back, 8);
    else if (size == 4) copy_rows(strip, data, stage, rows, columns, back, 4);
    else if (size == 16) copy_rows(strip, data, stage, rows, columns, back, 16);
    else if (size == 2) copy_rows(strip, data, stage, rows, columns, back, 2);
    else copy_rows(strip, data, stage, rows, columns, back, 1);
}

/* The first row of a tile. The last tile takes the rows that fill no vector, so none is tiny. */
static Word edge(Chunk *chunk, Word tile) {
    Word rows = chunk->plan->row_count;
    return tile == chunk->tiles_in_row ? rows : rows / ROWS_AT_ONCE * tile / chunk->tiles_in_row * ROWS_AT_ONCE;
}

static void run_tile(Chunk *chunk, Word tile, char *stage, Word *words) {
    Plan *plan = chunk->plan;
    Word outer = tile / chunk->tiles_in_row, first_row = edge(chunk, tile % chunk->tiles_in_row);
    Word rows = edge(chunk, tile % chunk->tiles_in_row + 1) - first_row;
    char *corners[plan->strip_count];
    for (Word first = 0; first < chunk->iterations; first += BLOCK) {
        Word iterations = Py_MIN(BLOCK, chunk->iterations - first);
        for (Word i = 0; i < plan->strip_count; i++) {
            Strip *strip = &plan->strips[i];
            corners[i] = strip->data + outer * strip->outer_stride + first_row * strip->row_stride
                + first * strip->pass_stride;
            copy(strip, corners[i], stage, rows, iterations, 0);
        }
        for (Word iteration = first; iteration < first + iterations; iteration++) {
            noting_epoch = chunk->run->epoch + iteration;
            chunk->kernel(words, iteration, rows);
        }
        for (Word i = 0; i < plan->strip_count; i++) copy(&plan->strips[i], corners[i], stage, rows, iterations, 1);
    }
    noting_epoch = 0;
}

/* Take tiles until none is left, or until the notes need condensing. */
static Word run_tiles(Word *argument, Word task, Word tasks) {
    Chunk *chunk = (Chunk *)argument;
    Plan *plan = chunk->plan;
    Word words[plan->word_count], count = plan->outer_count * chunk->tiles_in_row;
    char *stage = chunk->stages + task * plan->stage_bytes;
    memcpy(words, chunk->words, sizeof words);
    words[0] = (Word)stage;
    while (!has_many_notes(chunk->run)) {
        Word tile = chunk->next++;
        if (tile >= count) return 0;
        run_tile(chunk, tile, stage, words);
    }
    return 1;
}

/* The kernel takes its words, of which the first is set to the stage, then an iteration and a number of
 * rows. Each iteration has an epoch, and the last is left open. Each thread needs one of the stages. */
void pijit_sweep(Run *run, Kernel kernel, Word *words, void *described, Word iterations, Word nanoseconds,
                 char *stages, Word stage_count) {
    Plan *plan = described;
    if (!plan->outer_count) return;
    Word threads = nanoseconds < WORTH_SHARING ? 1 : Py_MIN(pool_size(), stage_count);
    Word vectors = plan->row_count / ROWS_AT_ONCE, fewest = (vectors - 1) / (TILE_ROWS / ROWS_AT_ONCE) + 1;
    Chunk chunk = {run, kernel, plan, words, iterations, Py_MAX(fewest, Py_MIN(threads / plan->outer_count, vectors))};
    threads = Py_MIN(threads, plan->outer_count * chunk.tiles_in_row);
    chunk.stages = stages;
    while (pijit_launch(run_tiles, (Word *)&chunk, threads, nanoseconds)) condense_notes(run);
    run->epoch += iterations - 1;
}
