/* Random draws: the generator's lock, and the distributions that NumPy does not export. */
#include "runtime.h"
#include <math.h>

static struct { PyObject *bit_generator, *lock, *acquire, *release; } names;
static _Thread_local Run *holder; /* of a generator's lock */

int draws_init(void) {
    return (names.bit_generator = PyUnicode_InternFromString("_bit_generator"))
        && (names.lock = PyUnicode_InternFromString("lock"))
        && (names.acquire = PyUnicode_InternFromString("acquire"))
        && (names.release = PyUnicode_InternFromString("release")) ? 0 : -1;
}

/* Take the lock of a generator's bits. It is kept from one draw to the next, until Python code or
 * another thread may run. Returns 0 if a signal handler raised during the wait. */
Word pijit_hold_generator(Run *run, PyObject *generator) {
    if (run->raised) return 0;
    if (run->generator == generator) return 1;
    let_go_of_generator(run);
    PyObject *bits = PyObject_GetAttr(generator, names.bit_generator);
    PyObject *lock = bits ? PyObject_GetAttr(bits, names.lock) : NULL;
    PyObject *acquired = lock ? PyObject_CallMethodNoArgs(lock, names.acquire) : NULL;
    if (acquired) {
        holder = run, run->generator = Py_NewRef(generator), run->lock = Py_NewRef(lock);
        run->is_reentrant = !strcmp(Py_TYPE(lock)->tp_name, "_thread.RLock");
    } else {
        hold_exception(run, 0);
    }
    Py_XDECREF(bits);
    Py_XDECREF(lock);
    Py_XDECREF(acquired);
    return run->generator != NULL;
}

void let_go_of_generator(Run *run) {
    if (!run->generator) return;
    holder = NULL;
    PyObject *released = PyObject_CallMethodNoArgs(run->lock, names.release);
    if (!released) hold_exception(run, 0);
    Py_XDECREF(released);
    Py_CLEAR(run->lock);
    Py_CLEAR(run->generator);
}

/* Let other threads run, and draw. */
PyThreadState *release_gil(void) {
    if (gil_keepers) return NULL;
    if (holder) let_go_of_generator(holder);
    return PyEval_SaveThread();
}

static double uniform(bitgen_t *bits) { return bits->next_double(bits->state); }

/* Marsaglia's polar method. It makes two numbers, and RandomState keeps one for the next draw. */
double pijit_legacy_gauss(LegacyState *state) {
    double x, y, square;
    if (state->has_gauss) {
        x = state->gauss;
        state->has_gauss = 0, state->gauss = 0;
        return x;
    }
    do {
        x = 2 * uniform(&state->bits) - 1;
        y = 2 * uniform(&state->bits) - 1;
        square = x * x + y * y;
    } while (square >= 1 || square == 0);
    double factor = sqrt(-2 * log(square) / square);
    state->has_gauss = 1, state->gauss = factor * x;
    return factor * y;
}

double pijit_legacy_normal(LegacyState *state, double mean, double deviation) {
    return mean + deviation * pijit_legacy_gauss(state);
}

double pijit_legacy_lognormal(LegacyState *state, double mean, double deviation) {
    return exp(pijit_legacy_normal(state, mean, deviation));
}

double pijit_legacy_standard_exponential(bitgen_t *bits) { return -log(1 - uniform(bits)); }

double pijit_legacy_exponential(bitgen_t *bits, double scale) {
    return scale * pijit_legacy_standard_exponential(bits);
}

/* An index, drawn with these probabilities. Unless they are plainly valid it draws nothing and
 * gives -1: NumPy's own tolerance for their sum is a little wider, and it has the last word. */
Word pijit_weighted_index(bitgen_t *bits, char *weights, Word count, Word stride) {
    double total = 0, partial = 0;
    for (Word i = 0; i < count; i++) {
        double weight = *(double *)(weights + i * stride);
        if (!(weight >= 0)) return -1;
        total += weight;
    }
    if (!(fabs(total - 1) + count * 0x1p-52 < 0x1p-26)) return -1;
    double drawn = uniform(bits);
    Word index = 0;
    while ((partial += *(double *)(weights + index * stride)) / total <= drawn) index++;
    return index;
}
