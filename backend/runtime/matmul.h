/* What the plan of a matrix product shares with the code for each width of vector. */
#include "runtime.h"
#include <stdatomic.h>

enum { TILE_ROWS = 6, MOST_DEPTH = 256, LINE = 64 }; /* a line of the cache, in bytes */

typedef struct { char *data; Word row, column; } Matrix; /* strides, in bytes */

typedef struct Product Product;

typedef struct {
    void (*multiply)(Product *block, char *panel, Word diagonal);
    Word strip, panel;          /* in bytes: a tile's width, and what stays in the second cache */
    Word bytes_per_nanosecond;  /* of one factor, each multiplied and added once */
} Vectors;

extern const Vectors AVX2, AVX512;

struct Product {
    const Vectors *vectors;
    Matrix a, b, c;
    Word size, rows, depth, columns;
    Word *stack, rank; /* each axis, the slowest first: its size, then the three strides */
    Word most_depth;    /* that one panel has */
    Word layers;        /* parts of the depth that are added up apart, so that threads share it */
    Word row_blocks, column_blocks, units;
    int is_symmetric, reads_in_place;
    char *layer_sums;
    atomic_int erred;
};

static inline Word ceiling(Word count, Word step) { return (count + step - 1) / step; }

static inline Matrix from(Matrix m, Word row, Word column) {
    return (Matrix){m.data + row * m.row + column * m.column, m.row, m.column};
}
