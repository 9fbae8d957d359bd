/* Draws from a Mersenne Twister: NumPy's MT19937, or with the GIL one of Python's `random.Random`. */
#include "runtime.h"

enum { WORDS = TWISTER_WORDS, MIDDLE = 397 };

struct Twister { int index; uint32_t words[WORDS]; }; /* generators.py checks this layout */

static inline uint32_t twisted(uint32_t word, uint32_t next, uint32_t middle) {
    uint32_t joined = (word & 0x80000000) | (next & 0x7fffffff);
    return middle ^ joined >> 1 ^ (-(joined & 1) & 0x9908b0df);
}

static void twist(uint32_t *words) {
    int i = 0;
    for (; i < WORDS - MIDDLE; i++) words[i] = twisted(words[i], words[i + 1], words[i + MIDDLE]);
    for (; i < WORDS - 1; i++) words[i] = twisted(words[i], words[i + 1], words[i + MIDDLE - WORDS]);
    words[i] = twisted(words[i], words[0], words[MIDDLE - 1]);
}

static inline uint32_t tempered(uint32_t word) {
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c5680;
    word ^= word << 15 & 0xefc60000;
    return word ^ word >> 18;
}

static inline uint32_t take(uint32_t *words, int *index) {
    if (*index >= WORDS) twist(words), *index = 0;
    return tempered(words[(*index)++]);
}

static inline double fraction(uint32_t high, uint32_t low) {
    return (int32_t)(high >> 5) * 0x1p-27 + (int32_t)(low >> 6) * 0x1p-53;
}

static inline double take_fraction(uint32_t *words, int *index) {
    uint32_t high = take(words, index);
    return fraction(high, take(words, index));
}

void twister_fill(uint32_t *words, int *index, double *out, Word count) {
    for (double *end = out + count; out < end;) {
        *out++ = take_fraction(words, index);
        Word ready = Py_MIN(end - out, (WORDS - *index) / 2);
        uint32_t *pairs = words + *index;
        for (Word i = 0; i < ready; i++) out[i] = fraction(tempered(pairs[2 * i]), tempered(pairs[2 * i + 1]));
        out += ready, *index += 2 * ready;
    }
}

static inline uint64_t next_word(struct Twister *twister) { return take(twister->words, &twister->index); }

double pijit_twister_random(struct Twister *twister) { return take_fraction(twister->words, &twister->index); }

/* The count is from 1 to 63. */
Word pijit_twister_getrandbits(struct Twister *twister, Word count) {
    uint64_t low = next_word(twister);
    return count <= 32 ? low >> (32 - count) : low | next_word(twister) >> (64 - count) << 32;
}

/* The limit is positive. */
Word pijit_twister_randbelow(struct Twister *twister, Word limit) {
    for (Word count = 64 - __builtin_clzll(limit);;) {
        Word drawn = pijit_twister_getrandbits(twister, count);
        if (drawn < limit) return drawn;
    }
}
