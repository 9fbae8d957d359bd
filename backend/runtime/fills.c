/* Fills arrays with the numbers that NumPy would draw, without a call for each.
 *
 * The states of PCG64 and MT19937 are stepped here; any other bit generator is called as usual.
 * generators.py says which is which, once it has seen these routines agree with NumPy's. */
#include "runtime.h"
#include <math.h>

typedef unsigned __int128 Wide;
typedef struct { Wide state, increment; } Pcg;
typedef struct { uint32_t words[TWISTER_WORDS]; int index; } Mersenne;
typedef double (*Sampler)(bitgen_t *);

enum { LAYERS = 256, MANTISSA_BITS = 52, PAIRS = 128 };

/* A bit generator is recognised by one of its functions. */
static uint64_t (*pcg_function)(void *), (*mersenne_function)(void *);
static Sampler numpy_normal;

/* A normal number begins as one word: a layer of the ziggurat, a sign, and a magnitude. Under the
 * layer's limit it is just the magnitude, scaled. The second half has the negative scales. */
static struct { double scale; uint64_t limit; } layers[2 * LAYERS];

static inline uint64_t next_word(Pcg *pcg) {
    pcg->state = pcg->state * ((Wide)0x2360ed051fc65da4 << 64 | 0x4385df649fccf645) + pcg->increment;
    uint64_t high = pcg->state >> 64, word = high ^ (uint64_t)pcg->state;
    return word >> (high >> 58) | word << (-(high >> 58) & 63);
}

static void fill_unit(bitgen_t *bits, double *out, Word count) {
    if (bits->next_uint64 == pcg_function) {
        Pcg *kept = *(Pcg **)bits->state, pcg = *kept;
        for (Word i = 0; i < count; i++) out[i] = (Word)(next_word(&pcg) >> 11) * 0x1p-53;
        *kept = pcg;
    } else if (bits->next_uint64 == mersenne_function) {
        Mersenne *mersenne = bits->state;
        twister_fill(mersenne->words, &mersenne->index, out, count);
    } else {
        for (Word i = 0; i < count; i++) out[i] = bits->next_double(bits->state);
    }
}

void pijit_fill_uniform(bitgen_t *bits, double *out, Word count, double low, double range) {
    fill_unit(bits, out, count);
    if (low != 0 || range != 1)
        for (Word i = 0; i < count; i++) out[i] = low + range * out[i];
}

/* Stops before the first number that takes more than one word, and gives the count so far. */
static Word fill_easy_normals(Pcg *kept, double *out, Word count, double mean, double deviation) {
    Pcg pcg = *kept;
    Word done = 0;
    for (; done < count; done++) {
        Pcg next = pcg;
        uint64_t word = next_word(&next), layer = word % (2 * LAYERS);
        uint64_t magnitude = word / (2 * LAYERS) % (1ull << MANTISSA_BITS);
        if (magnitude >= layers[layer].limit) break;
        out[done] = mean + deviation * ((Word)magnitude * layers[layer].scale);
        pcg = next;
    }
    *kept = pcg;
    return done;
}

void pijit_fill_normal(bitgen_t *bits, double *out, Word count, double mean, double deviation) {
    for (Word done = 0; done < count;) {
        if (bits->next_uint64 == pcg_function)
            done += fill_easy_normals(*(Pcg **)bits->state, out + done, count - done, mean, deviation);
        if (done < count) out[done++] = mean + deviation * numpy_normal(bits);
    }
}

/* The polar method of `pijit_legacy_gauss`. A pair of uniform numbers gives two results at most,
 * so a round never draws more than is needed. */
void pijit_fill_legacy_normal(LegacyState *state, double *out, Word count, double mean, double deviation) {
    double *end = out + count, drawn[2 * PAIRS], squares[PAIRS];
    if (count && state->has_gauss) *out++ = pijit_legacy_normal(state, mean, deviation);
    while (end - out >= 2) {
        Word pairs = Py_MIN((end - out) / 2, PAIRS), kept = 0;
        fill_unit(&state->bits, drawn, 2 * pairs);
        for (Word i = 0; i < pairs; i++) {
            double x = 2 * drawn[2 * i] - 1, y = 2 * drawn[2 * i + 1] - 1;
            out[2 * kept] = y, out[2 * kept + 1] = x, squares[kept] = x * x + y * y;
            kept += (squares[kept] < 1) & (squares[kept] != 0);
        }
        for (Word i = 0; i < kept; i++) squares[i] = -2 * log(squares[i]) / squares[i];
        for (Word i = 0; i < kept; i++, out += 2) {
            double factor = sqrt(squares[i]);
            out[0] = mean + deviation * (factor * out[0]), out[1] = mean + deviation * (factor * out[1]);
        }
    }
    if (out < end) *out = pijit_legacy_normal(state, mean, deviation);
}

/* NumPy does not export its ziggurat, so that is read off its answers to chosen words. */
typedef struct { uint64_t word; int draws; } Question;

static uint64_t chosen_word(void *question) {
    return ((Question *)question)->draws++ ? 0 : ((Question *)question)->word;
}

static double one_half(void *question) { return ((Question *)question)->draws++, 0.5; }

/* NaN if that one word was not enough. */
static double answer(int layer, uint64_t magnitude) {
    Question question = {magnitude * 2 * LAYERS + layer, 0};
    double drawn = numpy_normal(&(bitgen_t){&question, chosen_word, NULL, one_half, NULL});
    return question.draws == 1 ? drawn : NAN;
}

static void read_layer(int layer) {
    uint64_t limit = 0;
    for (int bit = MANTISSA_BITS - 1; bit >= 0; bit--)
        if (!isnan(answer(layer, limit + (1ull << bit) - 1))) limit += 1ull << bit;
    double scale = answer(layer, 1);
    layers[layer].limit = layers[LAYERS + layer].limit = limit;
    layers[layer].scale = scale, layers[LAYERS + layer].scale = -scale;
}

/* prepare_fills(normal, pcg, mersenne): the addresses of NumPy's `random_standard_normal` and of
 * two `bitgen_t`. One that is 0 is not to be recognised. */
PyObject *prepare_fills(PyObject *module, PyObject *arguments) {
    unsigned long long normal, pcg, mersenne;
    if (!PyArg_ParseTuple(arguments, "KKK", &normal, &pcg, &mersenne)) return NULL;
    numpy_normal = (Sampler)normal;
    for (int layer = 0; pcg && layer < LAYERS; layer++) read_layer(layer);
    pcg_function = pcg ? ((bitgen_t *)pcg)->next_uint64 : NULL;
    mersenne_function = mersenne ? ((bitgen_t *)mersenne)->next_uint64 : NULL;
    Py_RETURN_NONE;
}
