/* Blocks of a matrix product, in vectors of 32 bytes. */
#if defined(__x86_64__)
#include "matmul.h"
#include <immintrin.h>

#define KERNEL static __attribute__((target("avx2,fma")))
#define INLINE KERNEL inline __attribute__((always_inline))

typedef __m256 Vector;
enum { TILE_VECTORS = 2 }; /* twelve sums, in sixteen registers */

INLINE Vector broadcast(int size, char *element) {
    return size == 4 ? _mm256_broadcast_ss((float *)element)
                     : (Vector)_mm256_broadcast_sd((double *)element);
}

INLINE Vector multiply_add(int size, Vector x, Vector y, Vector sum) {
    return size == 4 ? _mm256_fmadd_ps(x, y, sum)
                     : (Vector)_mm256_fmadd_pd((__m256d)x, (__m256d)y, (__m256d)sum);
}

INLINE Vector add(int size, Vector x, Vector y) {
    return size == 4 ? _mm256_add_ps(x, y) : (Vector)_mm256_add_pd((__m256d)x, (__m256d)y);
}

INLINE __m256i first_bytes(Word count) {
    __m256i offsets = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count), offsets);
}

INLINE Vector load(char *place, Word bytes) {
    return bytes >= 32 ? _mm256_loadu_ps((float *)place)
                           : _mm256_maskload_ps((float *)place, first_bytes(bytes));
}

INLINE void store(char *place, Word bytes, Vector vector) {
    if (bytes >= 32) _mm256_storeu_ps((float *)place, vector);
    else _mm256_maskstore_ps((float *)place, first_bytes(bytes), vector);
}

#include "matmul_block.h"

const Vectors AVX2 = {multiply_block, STRIP, 1 << 18, 150};
#endif
