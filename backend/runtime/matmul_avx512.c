/* Blocks of a matrix product, in vectors of 64 bytes. */
#if defined(__x86_64__)
#include "matmul.h"
#include <immintrin.h>

#define KERNEL static __attribute__((target("avx512f,bmi2")))
#define INLINE KERNEL inline __attribute__((always_inline))

typedef __m512 Vector;
enum { TILE_VECTORS = 4 }; /* twenty-four sums, in thirty-two registers */

INLINE Vector broadcast(int size, char *element) {
    return size == 4 ? _mm512_set1_ps(*(float *)element) : (Vector)_mm512_set1_pd(*(double *)element);
}

INLINE Vector multiply_add(int size, Vector x, Vector y, Vector sum) {
    return size == 4 ? _mm512_fmadd_ps(x, y, sum)
                     : (Vector)_mm512_fmadd_pd((__m512d)x, (__m512d)y, (__m512d)sum);
}

INLINE Vector add(int size, Vector x, Vector y) {
    return size == 4 ? _mm512_add_ps(x, y) : (Vector)_mm512_add_pd((__m512d)x, (__m512d)y);
}

INLINE __mmask16 first_bytes(Word count) { return _bzhi_u32(~0u, Py_MAX(count, 0) / 4); }

INLINE Vector load(char *place, Word bytes) {
    return bytes >= 64 ? _mm512_loadu_ps(place) : _mm512_maskz_loadu_ps(first_bytes(bytes), place);
}

INLINE void store(char *place, Word bytes, Vector vector) {
    if (bytes >= 64) _mm512_storeu_ps(place, vector);
    else _mm512_mask_storeu_ps(place, first_bytes(bytes), vector);
}

#include "matmul_block.h"

const Vectors AVX512 = {multiply_block, STRIP, 1 << 19, 250};
#endif
