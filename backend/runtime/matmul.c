/* Products of real matrices, on the pool's threads.
 *
 * A unit of work is a block of one result. Its columns of the right factor are copied into a
 * panel that stays in the second-level cache, and a few rows of the left factor at a time sweep
 * that panel with their sums in registers. An element's order of addition depends only on the
 * shapes, so the result is the same however the work is cut. */
#include "matmul.h"

#if defined(__x86_64__)

enum { MOST_ROWS = 768, FEWEST_ROWS = 30 }; /* of a block */
enum { NEAR_BYTES = 1 << 15, MOST_LAYERS = 16 };
enum { STREAMS = 8 }; /* rows that the processor fetches ahead by itself */
enum { WORTH_SHARING = 6000, WORTH_BALANCING = 400000 }; /* nanoseconds */

static Word take_digit(Word *number, Word base) {
    Word digit = *number % base;
    *number /= base;
    return digit;
}

/* Where a part starts, when whole steps are dealt out evenly. */
static Word cut(Word count, Word step, Word part, Word parts) {
    return Py_MIN(count, ceiling(count, step) * part / parts * step);
}

static Word strip_count(Product *p) { return ceiling(p->columns * p->size, p->vectors->strip); }

static void narrow(Product *p, Word left, Word right) {
    p->b = from(p->b, 0, left), p->c = from(p->c, 0, left), p->columns = right - left;
}

/* Where the sums of a layer but the first wait to be added to the result. */
static Matrix layer_of(Product *p, Word layer) {
    Word row = p->columns * p->size;
    return (Matrix){p->layer_sums + (layer - 1) * p->rows * row, row, p->size};
}

static int is_finite(Matrix m, Word size) {
    return size == sizeof(float) ? isfinite(*(float *)m.data) : isfinite(*(double *)m.data);
}

/* BLAS may call an infinite operand invalid, though no NaN results. One in the left factor shows in
 * the first column of the result, and one in the right factor in its first row. */
static int has_special_edge(Product *block, Word top, Word left) {
    int all_finite = 1;
    for (Word j = 0; !top && j < block->columns; j++) all_finite &= is_finite(from(block->c, 0, j), block->size);
    for (Word i = 0; !left && !block->is_symmetric && i < block->rows; i++)
        all_finite &= is_finite(from(block->c, i, 0), block->size);
    return !all_finite;
}

/* Gives whether BLAS might have reported an error that the flags do not show. */
static int multiply_unit(Product p, Word unit, char *panel) {
    Word j = p.column_blocks - 1 - take_digit(&unit, p.column_blocks); /* in a triangle, longest first */
    Word i = take_digit(&unit, p.row_blocks), layer = take_digit(&unit, p.layers);
    for (Word *axis = p.stack + 4 * p.rank; (axis -= 4) >= p.stack;) {
        Word index = take_digit(&unit, axis[0]);
        p.a.data += index * axis[1], p.b.data += index * axis[2], p.c.data += index * axis[3];
    }
    if (layer) p.c = layer_of(&p, layer);
    Word strip = p.vectors->strip / p.size, left = cut(p.columns, strip, j, p.column_blocks);
    Word top = cut(p.rows, TILE_ROWS, i, p.row_blocks), first = cut(p.depth, 1, layer, p.layers);
    p.rows = cut(p.rows, TILE_ROWS, i + 1, p.row_blocks) - top;
    p.depth = cut(p.depth, 1, layer + 1, p.layers) - first;
    p.a = from(p.a, top, first), p.b = from(p.b, first, 0), p.c = from(p.c, top, 0);
    narrow(&p, left, cut(p.columns, strip, j + 1, p.column_blocks));
    Product block = p;
    Word blocks_left = left;
    if (p.reads_in_place) {
        Product strips = p;
        if (p.columns * p.size % LINE) narrow(&strips, 0, p.columns & -strip);
        narrow(&p, strips.columns, p.columns);
        if (strips.columns) p.vectors->multiply(&strips, NULL, top - left);
        left += strips.columns;
    }
    if (p.columns && !(p.is_symmetric && top >= left + p.columns)) p.vectors->multiply(&p, panel, top - left);
    return block.columns && block.rows && has_special_edge(&block, top, blocks_left);
}

static Word multiply_task(Word *argument, Word task, Word tasks) {
    Product *p = (Product *)argument;
    Word strips = p->reads_in_place ? 1 : ceiling(strip_count(p), p->column_blocks);
    char *memory = malloc(strips * Py_MIN(p->depth, p->most_depth) * p->vectors->strip + LINE);
    if (!memory) return LOOP_DECLINED;
    clear_float_errors();
    for (Word unit = p->units * task / tasks; unit < p->units * (task + 1) / tasks; unit++)
        if (multiply_unit(*p, unit, (char *)(((uintptr_t)memory + LINE - 1) & -LINE))) p->erred = 1;
    if (has_float_errors()) p->erred = 1;
    free(memory);
    return 0;
}

static void add_layers(Product *p) {
    clear_float_errors();
    for (Word layer = 1; layer < p->layers; layer++)
        for (Word i = 0; i < p->rows; i++) {
            char *to = from(p->c, i, 0).data, *sums = from(layer_of(p, layer), i, 0).data;
            for (Word j = p->is_symmetric ? i : 0; j < p->columns; j++) {
                if (p->size == 4) ((float *)to)[j] += ((float *)sums)[j];
                else ((double *)to)[j] += ((double *)sums)[j];
            }
        }
    if (has_float_errors()) p->erred = 1;
}

/* Copy what is above the diagonal to below it, a band of rows at a time. */
static Word mirror_task(Word *argument, Word task, Word tasks) {
    enum { BAND = 16 };
    Product *p = (Product *)argument;
    for (Word top = task * BAND; top < p->rows; top += tasks * BAND)
        for (Word j = 0, bottom = Py_MIN(top + BAND, p->rows); j < bottom; j++)
            for (Word i = Py_MAX(top, j + 1); i < bottom; i++) {
                char *to = from(p->c, i, j).data, *above = from(p->c, j, i).data;
                p->size == 4 ? memcpy(to, above, 4) : memcpy(to, above, 8);
            }
    return 0;
}

/* A stack of left factors that share the right one is one tall matrix, if its rows step evenly. */
static void merge_stack_into_rows(Product *p) {
    for (; p->rank; p->rank--) {
        Word *axis = p->stack + 4 * (p->rank - 1);
        if (axis[0] == 1) continue;
        if (axis[2]) return;
        if (p->rows == 1) p->a.row = axis[1], p->c.row = axis[3];
        if (axis[1] != p->rows * p->a.row || axis[3] != p->rows * p->c.row) return;
        p->rows *= axis[0];
    }
}

/* What decides the order of addition, and so must not depend on the threads. */
static void choose_depths(Product *p) {
    Word bytes = p->columns * p->size;
    Word most_rows = p->depth * bytes <= NEAR_BYTES ? FEWEST_ROWS : 3 * TILE_ROWS;
    p->reads_in_place = p->b.column == p->size && p->rows <= most_rows; /* a copy would not pay */
    p->most_depth = p->reads_in_place ? Py_MAX(STREAMS, Py_MIN(MOST_DEPTH, NEAR_BYTES / bytes)) : MOST_DEPTH;
    int is_small = !p->rank && p->rows * bytes <= NEAR_BYTES;
    p->layers = is_small ? Py_MAX(1, Py_MIN(p->depth / (4 * MOST_DEPTH), MOST_LAYERS)) : 1;
}

/* Cut the work into about this many units. Rows are cut first, as kernels cut them. */
static void choose_blocks(Product *p, Word wanted, Word threads) {
    Word strips = strip_count(p), units = p->layers;
    for (Word axis = 0; axis < p->rank; axis++) units *= p->stack[4 * axis];
    Word across = ceiling(strips * p->vectors->strip * p->most_depth, p->vectors->panel);
    Word down = Py_MAX(ceiling(p->rows, MOST_ROWS), ceiling(wanted, units * across));
    if (units < wanted) down = ceiling(down, threads) * threads;
    p->row_blocks = Py_MIN(down, Py_MAX(p->rows / FEWEST_ROWS, 1));
    units *= p->row_blocks;
    p->column_blocks = Py_MAX(across, Py_MIN(strips, (p->reads_in_place ? threads : wanted) / units));
    p->units = units * p->column_blocks;
}

/* The widest that the processor has and that the columns fill more than half of. */
static const Vectors *choose_vectors(Word bytes) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return NULL;
    return bytes > LINE / 2 && __builtin_cpu_supports("avx512f") ? &AVX512 : &AVX2;
}

static int has_vectors(void) { return choose_vectors(0) != NULL; }

static Word launch(Kernel kernel, Product *p, Word tasks, Word nanoseconds, Word threads) {
    return threads ? pijit_launch(kernel, (Word *)p, tasks, nanoseconds) : kernel((Word *)p, 0, 1);
}

/* Stands in for the inner loop of `matmul`, and takes its core sizes and steps. With no threads it
 * leaves the pool and the GIL alone. */
Word multiply_matrices(char **data, Word *stack, Word rank, npy_intp *sizes, npy_intp *steps,
                       Word size, Word threads) {
    Product p = {choose_vectors(sizes[2] * size), {data[0], steps[0], steps[1]},
                 {data[1], steps[2], steps[3]}, {data[2], steps[4], steps[5]},
                 size, sizes[0], sizes[1], sizes[2], stack, rank};
    merge_stack_into_rows(&p);
    double work = (double)(p.rows + TILE_ROWS) * p.depth * (p.columns * size + LINE);
    for (Word axis = 0; axis < p.rank; axis++) work *= stack[4 * axis];
    if (!p.vectors || !work || p.rows < 2 || p.columns < 2) return LOOP_DECLINED;
    p.is_symmetric = !p.rank && p.a.data == p.b.data && p.rows == p.columns
        && p.a.row == p.b.column && p.a.column == p.b.row;
    Word time = (Word)Py_MIN(work / p.vectors->bytes_per_nanosecond, 1e18);
    Word sharers = threads && time >= WORTH_SHARING ? pool_size() : 1;
    int is_balanced = threads && time >= WORTH_BALANCING;
    choose_depths(&p);
    choose_blocks(&p, sharers * (is_balanced ? 4 : 1), sharers);
    if (p.layers > 1 && !(p.layer_sums = malloc(p.layers * p.rows * p.columns * size))) return LOOP_DECLINED;
    Word tasks = Py_MIN(p.units, sharers * (is_balanced ? 32 : 1));
    Word failure = launch(multiply_task, &p, tasks, time, threads);
    if (!failure && p.layers > 1) add_layers(&p);
    free(p.layer_sums);
    if (!failure && p.is_symmetric)
        launch(mirror_task, &p, p.rows < 128 ? 1 : sharers, p.rows * p.rows, threads);
    return failure ? failure : p.erred ? LOOP_FLAGGED : 0;
}

#else

static int has_vectors(void) { return 0; }

Word multiply_matrices(char **data, Word *stack, Word rank, npy_intp *sizes, npy_intp *steps,
                       Word size, Word threads) {
    return LOOP_DECLINED;
}

#endif

/* The words are the data of the three arrays, the core sizes and steps, and then the stack. */
Word pijit_multiply(Word *words, Word rank, Word size) {
    npy_intp *sizes = (npy_intp *)words + 3;
    return multiply_matrices((char **)words, words + 12, rank, sizes, sizes + 3, size, 0);
}

PyObject *multiplies_matrices(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(has_vectors());
}
