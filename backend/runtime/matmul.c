/* Products of real matrices, on the pool's threads.
 *
 * A unit of work is a block of one result. Its columns of the right factor are copied into a
 * panel that stays in the second-level cache, and a few rows of the left factor at a time sweep
 * that panel with their sums in registers. An element's order of addition depends only on the
 * shapes, so the result is the same however the work is cut. */
#include "runtime.h"

#if defined(__x86_64__)
#include <immintrin.h>
#include <stdatomic.h>

#define KERNEL static __attribute__((target("avx2,fma")))
#define INLINE KERNEL inline __attribute__((always_inline)) /* `size` and counts become constants */
#define UNROLLED _Pragma("GCC unroll 8")

enum { VECTOR = 32, STRIP = 2 * VECTOR, TILE_ROWS = 6 }; /* twelve sums fill the registers */
enum { MOST_DEPTH = 256, MOST_ROWS = 768, FEWEST_ROWS = 30 }; /* of a block */
enum { PANEL_BYTES = 1 << 18, NEAR_BYTES = 1 << 15, MOST_LAYERS = 16 };
enum { STREAMS = 8 }; /* rows that the processor fetches ahead by itself */
enum { BYTES_PER_NANOSECOND = 150, WORTH_SHARING = 6000, WORTH_BALANCING = 400000 };

typedef struct { char *data; Word row, column; } Matrix; /* strides, in bytes */

typedef struct {
    Matrix a, b, c;
    Word size, rows, depth, columns;
    Word *stack, rank; /* each axis, the slowest first: its size, then the three strides */
    Word most_depth;    /* that one panel has */
    Word layers;        /* parts of the depth that are added up apart, so that threads share it */
    Word row_blocks, column_blocks, units;
    int is_symmetric, reads_in_place;
    char *layer_sums;
    atomic_int erred;
} Product;

static Word ceiling(Word count, Word step) { return (count + step - 1) / step; }

static Word take_digit(Word *number, Word base) {
    Word digit = *number % base;
    *number /= base;
    return digit;
}

/* Where a part starts, when whole steps are dealt out evenly. */
static Word cut(Word count, Word step, Word part, Word parts) {
    return Py_MIN(count, ceiling(count, step) * part / parts * step);
}

static inline Matrix from(Matrix m, Word row, Word column) {
    return (Matrix){m.data + row * m.row + column * m.column, m.row, m.column};
}

INLINE __m256 broadcast(int size, char *element) {
    return size == 4 ? _mm256_broadcast_ss((float *)element)
                     : (__m256)_mm256_broadcast_sd((double *)element);
}

INLINE __m256 multiply_add(int size, __m256 x, __m256 y, __m256 sum) {
    return size == 4 ? _mm256_fmadd_ps(x, y, sum)
                     : (__m256)_mm256_fmadd_pd((__m256d)x, (__m256d)y, (__m256d)sum);
}

INLINE __m256 add(int size, __m256 x, __m256 y) {
    return size == 4 ? _mm256_add_ps(x, y) : (__m256)_mm256_add_pd((__m256d)x, (__m256d)y);
}

INLINE __m256i first_bytes(Word count) {
    __m256i offsets = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count), offsets);
}

/* A vector, of which only so many bytes may exist. */
INLINE __m256 load(char *place, Word bytes) {
    return bytes >= VECTOR ? _mm256_loadu_ps((float *)place)
                           : _mm256_maskload_ps((float *)place, first_bytes(bytes));
}

INLINE void store(char *place, Word bytes, __m256 vector) {
    if (bytes >= VECTOR) _mm256_storeu_ps((float *)place, vector);
    else _mm256_maskstore_ps((float *)place, first_bytes(bytes), vector);
}

/* Lay the right factor out as strips, each `depth` rows of two vectors. Zeros fill the last. */
INLINE void pack(int size, __m256 *panel, Matrix b, Word depth, Word bytes) {
    if (b.column == size) {
        for (Word k = 0; k < depth; k++, b.data += b.row)
            for (Word at = 0; at < bytes; at += STRIP) {
                __m256 *to = panel + 2 * (at / STRIP * depth + k);
                __builtin_prefetch(b.data + at + 4 * b.row);
                to[0] = load(b.data + at, bytes - at);
                to[1] = load(b.data + at + VECTOR, bytes - at - VECTOR);
            }
        return;
    }
    for (Word at = 0; at < bytes; at += STRIP, b = from(b, 0, STRIP / size))
        for (Word k = 0; k < depth; k++, panel += 2) {
            char *row = from(b, k, 0).data;
            if (bytes - at >= STRIP) {
                _Pragma("GCC unroll 16") for (int j = 0; j < STRIP / size; j++)
                    memcpy((char *)panel + j * size, row + j * b.column, size);
            } else {
                panel[0] = panel[1] = _mm256_setzero_ps();
                for (int j = 0; j < (bytes - at) / size; j++)
                    memcpy((char *)panel + j * size, row + j * b.column, size);
            }
        }
}

/* The strips of `b` are `b.column` apart. */
INLINE void tile(int size, int rows, int vectors, Matrix a, Matrix b, Matrix c, Word depth,
                 Word bytes, int adds) {
    __m256 sums[TILE_ROWS][2];
    UNROLLED for (int i = 0; i < rows; i++) {
        sums[i][0] = sums[i][1] = _mm256_setzero_ps();
        __builtin_prefetch(c.data + i * c.row + STRIP - 1);
    }
    _Pragma("GCC unroll 2") for (; depth; depth--, a.data += a.column, b.data += b.row)
        UNROLLED for (int i = 0; i < rows; i++) {
            __m256 factor = broadcast(size, a.data + i * a.row);
            UNROLLED for (int v = 0; v < vectors; v++)
                sums[i][v] = multiply_add(size, factor, load(b.data + v * VECTOR, VECTOR), sums[i][v]);
        }
    UNROLLED for (int i = 0; i < rows; i++)
        UNROLLED for (int v = 0; v < vectors; v++) {
            char *place = c.data + i * c.row + v * VECTOR;
            Word rest = v + 1 < vectors ? VECTOR : bytes - v * VECTOR;
            store(place, rest, adds ? add(size, load(place, rest), sums[i][v]) : sums[i][v]);
        }
}

/* These rows times every strip. Meanwhile the next rows are fetched, a part for each strip. */
INLINE void sweep(int size, int rows, Matrix a, Matrix next, Matrix b, Matrix c, Word depth,
                  Word bytes, int adds) {
    int by_rows = next.column == size;
    Word lines = by_rows ? ceiling(depth * size, STRIP) : depth;
    Word each = bytes > 4 * STRIP ? ceiling(lines, bytes / STRIP) : 0;
    for (Word line = 0; bytes > 0; bytes -= STRIP, b.data += b.column, c.data += STRIP) {
        for (Word stop = Py_MIN(line + each, lines); line < stop; line++) {
            if (!by_rows) __builtin_prefetch(from(next, rows - 1, line).data, 0, 2);
            else UNROLLED for (int i = 0; i < rows; i++)
                __builtin_prefetch(next.data + i * next.row + line * STRIP, 0, 2);
        }
        if (bytes > VECTOR) tile(size, rows, 2, a, b, c, depth, bytes, adds);
        else tile(size, rows, 1, a, b, c, depth, bytes, adds);
    }
}

/* Without a panel, the right factor is whole strips and is read where it is. A symmetric block
 * leaves out what is below the diagonal, which meets its first row this many columns in. */
INLINE void block(int size, Product *p, __m256 *panel, Word diagonal) {
    Word bytes = p->columns * size, passes = ceiling(p->depth, p->most_depth);
    char near[MOST_DEPTH * STRIP];
    for (Word pass = 0, first = 0, depth; pass < passes; pass++, first += depth) {
        depth = (p->depth - first) / (passes - pass);
        Matrix strips = {from(p->b, first, 0).data, p->b.row, STRIP};
        if (panel) {
            pack(size, panel, from(p->b, first, 0), depth, bytes);
            strips = (Matrix){(char *)panel, STRIP, depth * STRIP};
        }
        for (Word i = 0, rows; i < p->rows; i += rows) {
            Word left = p->rows - i; /* a tile of few rows would wait for its own sums */
            rows = left <= TILE_ROWS ? left : left <= TILE_ROWS + 2 ? 4 : TILE_ROWS;
            Word skipped = p->is_symmetric ? Py_MAX(diagonal + i, 0) * size / STRIP : 0;
            Word rest = bytes - skipped * STRIP;
            if (rest <= 0) break;
            Matrix a = from(p->a, i, first), next = from(a, rows, 0), b = from(strips, 0, skipped);
            Matrix c = from(p->c, i, skipped * STRIP / size);
            if (a.row == size && a.column > 4 * STRIP && rest > 2 * STRIP && rows == TILE_ROWS) {
                Matrix copy = {near, size, TILE_ROWS * size}; /* columns far apart evict each other */
                for (Word k = 0; k < depth; k++)
                    memcpy(from(copy, 0, k).data, from(a, 0, k).data, TILE_ROWS * size);
                a = copy;
            }
            switch (rows) {
#define CASE(n) case n: sweep(size, n, a, next, b, c, depth, rest, pass > 0); break
                CASE(1); CASE(2); CASE(3); CASE(4); CASE(5); CASE(TILE_ROWS);
            }
        }
    }
}

KERNEL void multiply_block(Product *p, __m256 *panel, Word diagonal) {
    p->size == 4 ? block(4, p, panel, diagonal) : block(8, p, panel, diagonal);
}

static void narrow(Product *p, Word left, Word right) {
    p->b = from(p->b, 0, left), p->c = from(p->c, 0, left), p->columns = right - left;
}

/* Where the sums of a layer but the first wait to be added to the result. */
static Matrix layer_of(Product *p, Word layer) {
    Word row = p->columns * p->size;
    return (Matrix){p->layer_sums + (layer - 1) * p->rows * row, row, p->size};
}

static void multiply_unit(Product p, Word unit, __m256 *panel) {
    Word j = p.column_blocks - 1 - take_digit(&unit, p.column_blocks); /* in a triangle, longest first */
    Word i = take_digit(&unit, p.row_blocks), layer = take_digit(&unit, p.layers);
    for (Word *axis = p.stack + 4 * p.rank; (axis -= 4) >= p.stack;) {
        Word index = take_digit(&unit, axis[0]);
        p.a.data += index * axis[1], p.b.data += index * axis[2], p.c.data += index * axis[3];
    }
    if (layer) p.c = layer_of(&p, layer);
    Word strip = STRIP / p.size, left = cut(p.columns, strip, j, p.column_blocks);
    Word top = cut(p.rows, TILE_ROWS, i, p.row_blocks), first = cut(p.depth, 1, layer, p.layers);
    p.rows = cut(p.rows, TILE_ROWS, i + 1, p.row_blocks) - top;
    p.depth = cut(p.depth, 1, layer + 1, p.layers) - first;
    p.a = from(p.a, top, first), p.b = from(p.b, first, 0), p.c = from(p.c, top, 0);
    narrow(&p, left, cut(p.columns, strip, j + 1, p.column_blocks));
    if (p.reads_in_place) {
        Product strips = p;
        narrow(&strips, 0, p.columns & -strip);
        narrow(&p, strips.columns, p.columns);
        if (strips.columns) multiply_block(&strips, NULL, top - left);
        left += strips.columns;
    }
    if (p.columns && !(p.is_symmetric && top >= left + p.columns)) multiply_block(&p, panel, top - left);
}

static Word multiply_task(Word *argument, Word task, Word tasks) {
    Product *p = (Product *)argument;
    Word strips = p->reads_in_place ? 1 : ceiling(ceiling(p->columns * p->size, STRIP), p->column_blocks);
    char *memory = malloc((strips * Py_MIN(p->depth, p->most_depth) + 1) * STRIP);
    if (!memory) return LOOP_DECLINED;
    clear_float_errors();
    for (Word unit = p->units * task / tasks; unit < p->units * (task + 1) / tasks; unit++)
        multiply_unit(*p, unit, (__m256 *)(((uintptr_t)memory + STRIP - 1) & -STRIP));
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
    Word strips = ceiling(p->columns * p->size, STRIP), units = p->layers;
    for (Word axis = 0; axis < p->rank; axis++) units *= p->stack[4 * axis];
    Word across = ceiling(strips * STRIP * p->most_depth, PANEL_BYTES);
    Word down = Py_MAX(ceiling(p->rows, MOST_ROWS), ceiling(wanted, units * across));
    if (units < wanted) down = ceiling(down, threads) * threads;
    p->row_blocks = Py_MIN(down, Py_MAX(p->rows / FEWEST_ROWS, 1));
    units *= p->row_blocks;
    p->column_blocks = Py_MAX(across, Py_MIN(strips, (p->reads_in_place ? threads : wanted) / units));
    p->units = units * p->column_blocks;
}

/* With wider vectors BLAS is faster. */
static int suits_processor(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")
        && !__builtin_cpu_supports("avx512f");
}

/* Stands in for the inner loop of `matmul`, and takes its core sizes and steps. */
Word multiply_matrices(char **data, Word *stack, Word rank, npy_intp *sizes, npy_intp *steps,
                       Word size, Word threads) {
    Product p = {{data[0], steps[0], steps[1]}, {data[1], steps[2], steps[3]},
                 {data[2], steps[4], steps[5]}, size, sizes[0], sizes[1], sizes[2], stack, rank};
    merge_stack_into_rows(&p);
    double work = (double)(p.rows + TILE_ROWS) * p.depth * (p.columns * size + STRIP);
    for (Word axis = 0; axis < p.rank; axis++) work *= stack[4 * axis];
    if (!suits_processor() || !work || p.rows < 2 || p.columns < 2) return LOOP_DECLINED;
    p.is_symmetric = !p.rank && p.a.data == p.b.data && p.rows == p.columns
        && p.a.row == p.b.column && p.a.column == p.b.row;
    Word time = (Word)Py_MIN(work / BYTES_PER_NANOSECOND, 1e18);
    if (time < WORTH_SHARING) threads = 1;
    choose_depths(&p);
    choose_blocks(&p, threads * (time < WORTH_BALANCING ? 1 : 4), threads);
    if (p.layers > 1 && !(p.layer_sums = malloc(p.layers * p.rows * p.columns * size))) return LOOP_DECLINED;
    Word tasks = Py_MIN(p.units, threads * (time < WORTH_BALANCING ? 1 : 32));
    Word failure = pijit_launch(multiply_task, (Word *)&p, tasks, time);
    if (!failure && p.layers > 1) add_layers(&p);
    free(p.layer_sums);
    if (!failure && p.is_symmetric)
        pijit_launch(mirror_task, (Word *)&p, p.rows < 128 ? 1 : threads, p.rows * p.rows);
    return failure ? failure : p.erred ? LOOP_FLAGGED : 0;
}

#else

Word multiply_matrices(char **data, Word *stack, Word rank, npy_intp *sizes, npy_intp *steps,
                       Word size, Word threads) {
    return LOOP_DECLINED;
}

#endif
