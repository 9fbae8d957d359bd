/* One block of a matrix product, for any width of vector.
 *
 * The including file gives `Vector` and its operations. `load` and `store` take the number of bytes
 * that exist at their place. Inlining makes constants of an element's `size` and a tile's shape. */

#define UNROLLED _Pragma("GCC unroll 8")

enum { VECTOR = sizeof(Vector), STRIP = TILE_VECTORS * VECTOR };

/* Lay the right factor out as strips, each `depth` rows of a tile's width. Zeros fill the last. */
INLINE void pack(int size, Vector *panel, Matrix b, Word depth, Word bytes) {
    if (b.column == size) {
        for (Word k = 0; k < depth; k++, b.data += b.row)
            for (Word at = 0; at < bytes; at += STRIP) {
                Vector *to = panel + TILE_VECTORS * (at / STRIP * depth + k);
                UNROLLED for (int line = 0; line < STRIP; line += LINE)
                    __builtin_prefetch(b.data + at + line + 4 * b.row);
                UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
                    to[v] = load(b.data + at + v * VECTOR, bytes - at - v * VECTOR);
            }
        return;
    }
    for (Word at = 0; at < bytes; at += LINE, b = from(b, 0, LINE / size)) {
        char *to = (char *)panel + at / STRIP * depth * STRIP + at % STRIP;
        for (Word k = 0; k < depth; k++, to += STRIP) {
            char *row = from(b, k, 0).data;
            if (bytes - at >= LINE) {
                _Pragma("GCC unroll 16") for (int j = 0; j < LINE / size; j++)
                    memcpy(to + j * size, row + j * b.column, size);
            } else {
                memset(to, 0, LINE);
                for (int j = 0; j < (bytes - at) / size; j++)
                    memcpy(to + j * size, row + j * b.column, size);
            }
        }
    }
}

/* The strips of `b` are `b.column` apart. */
INLINE void tile(int size, int rows, int vectors, Matrix a, Matrix b, Matrix c, Word depth,
                 Word bytes, int adds) {
    Vector sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int v = 0; v < vectors; v++) sums[i][v] = (Vector){0};
        UNROLLED for (int line = 0; line < vectors * VECTOR; line += LINE)
            __builtin_prefetch(c.data + i * c.row + line + LINE - 1);
    }
    _Pragma("GCC unroll 2") for (; depth; depth--, a.data += a.column, b.data += b.row)
        UNROLLED for (int i = 0; i < rows; i++) {
            Vector factor = broadcast(size, a.data + i * a.row);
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
    Word lines = by_rows ? ceiling(depth * size, LINE) : depth;
    Word each = bytes > 4 * LINE ? ceiling(lines, ceiling(bytes, STRIP)) : 0;
    for (Word line = 0; bytes > 0; bytes -= STRIP, b.data += b.column, c.data += STRIP) {
        for (Word stop = Py_MIN(line + each, lines); line < stop; line++) {
            if (!by_rows) __builtin_prefetch(from(next, rows - 1, line).data, 0, 2);
            else UNROLLED for (int i = 0; i < rows; i++)
                __builtin_prefetch(next.data + i * next.row + line * LINE, 0, 2);
        }
        if (bytes > STRIP - VECTOR) tile(size, rows, TILE_VECTORS, a, b, c, depth, bytes, adds);
        else if (bytes > 2 * VECTOR) tile(size, rows, 3, a, b, c, depth, bytes, adds);
        else if (bytes > VECTOR) tile(size, rows, 2, a, b, c, depth, bytes, adds);
        else tile(size, rows, 1, a, b, c, depth, bytes, adds);
    }
}

/* Without a panel, the right factor is whole vectors and is read where it is. A symmetric block
 * leaves out what is below the diagonal, which meets its first row this many columns in. */
INLINE void block(int size, Product *p, char *panel, Word diagonal) {
    Word bytes = p->columns * size, passes = ceiling(p->depth, p->most_depth);
    char near[MOST_DEPTH * TILE_ROWS * sizeof(double)];
    for (Word pass = 0, first = 0, depth; pass < passes; pass++, first += depth) {
        depth = (p->depth - first) / (passes - pass);
        Matrix strips = {from(p->b, first, 0).data, p->b.row, STRIP};
        if (panel) {
            pack(size, (Vector *)panel, from(p->b, first, 0), depth, bytes);
            strips = (Matrix){panel, STRIP, depth * STRIP};
        }
        for (Word i = 0, rows; i < p->rows; i += rows) {
            Word left = p->rows - i; /* a tile of few rows would wait for its own sums */
            rows = left <= TILE_ROWS ? left : left <= TILE_ROWS + 2 ? 4 : TILE_ROWS;
            Word skipped = p->is_symmetric ? Py_MAX(diagonal + i, 0) * size / STRIP : 0;
            Word rest = bytes - skipped * STRIP;
            if (rest <= 0) break;
            Matrix a = from(p->a, i, first), next = from(a, rows, 0), b = from(strips, 0, skipped);
            Matrix c = from(p->c, i, skipped * STRIP / size);
            if (a.row == size && a.column > 4 * LINE && rest > 2 * LINE && rows == TILE_ROWS) {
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

KERNEL void multiply_block(Product *p, char *panel, Word diagonal) {
    p->size == 4 ? block(4, p, panel, diagonal) : block(8, p, panel, diagonal);
}
