/* Draws from the Mersenne Twister inside one of Python's own `random.Random`. Needs the GIL. */
#include "runtime.h"

enum { WORDS = 624, MIDDLE = 397 };

struct Twister { int index; uint32_t words[WORDS]; }; /* generators.py checks this layout */

static void twist(uint32_t *words) {
    for (int i = 0; i < WORDS; i++) {
        uint32_t joined = (words[i] & 0x80000000) | (words[i + 1 < WORDS ? i + 1 : 0] & 0x7fffffff);
        int middle = i + MIDDLE < WORDS ? i + MIDDLE : i + MIDDLE - WORDS;
        words[i] = words[middle] ^ joined >> 1 ^ (-(joined & 1) & 0x9908b0df);
    }
}

static inline uint64_t next_word(struct Twister *twister) {
    if (twister->index >= WORDS) twist(twister->words), twister->index = 0;
    uint32_t word = twister->words[twister->index++];
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c5680;
    word ^= word << 15 & 0xefc60000;
    return word ^ word >> 18;
}

double pijit_twister_random(struct Twister *twister) {
    uint64_t high = next_word(twister) >> 5;
    return (double)(Word)(high << 26 | next_word(twister) >> 6) * 0x1p-53;
}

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
