/* Finds a number or a string among a dict's keys as CPython does, but with no object for a number. */
#define Py_BUILD_CORE
#include "lists.h"
#include <internal/pycore_dict.h>
#include <math.h>

enum { HASH_BITS = 61, PERTURB_SHIFT = 5 };
static const uint64_t MODULUS = ((uint64_t)1 << HASH_BITS) - 1;

/* A number's hash is its value modulo that prime, by which a power of two is a rotation. */
static inline Py_hash_t hash_of(Item key) {
    uint64_t residue = (key.word < 0 ? -(uint64_t)key.word : (uint64_t)key.word) % MODULUS;
    if (key.tag >= FLOAT_TAG) {
        int exponent = key.word >> 52 & 0x7FF, turn = (Py_MAX(exponent, 1) - 1075 + 18 * HASH_BITS) % HASH_BITS;
        uint64_t mantissa = (key.word & (((uint64_t)1 << 52) - 1)) | (uint64_t)(exponent > 0) << 52;
        residue = (mantissa << turn & MODULUS) | mantissa >> (HASH_BITS - turn);
    }
    Py_hash_t hash = key.word < 0 ? -(Py_hash_t)residue : (Py_hash_t)residue;
    return hash == -1 ? -2 : hash;
}

static inline Py_ssize_t index_at(PyDictKeysObject *keys, size_t slot) {
    int bits = keys->dk_log2_size;
    void *indices = keys->dk_indices;
    return bits < 8 ? ((int8_t *)indices)[slot] : bits < 16 ? ((int16_t *)indices)[slot]
         : bits < 32 ? ((int32_t *)indices)[slot] : ((int64_t *)indices)[slot];
}

enum { UNKNOWN = -1 };

static inline int is_same_number(Item key, PyObject *found) {
    Item other = unbox_item(found);
    if (other.tag == REFERENCE || (other.tag >= FLOAT_TAG) != (key.tag >= FLOAT_TAG)) return UNKNOWN;
    return key.tag >= FLOAT_TAG ? other.real == key.real : other.word == key.word;
}

static inline Py_hash_t hash_of_text(PyObject *text) { return ((PyASCIIObject *)text)->hash; }

static inline int is_same_text(PyObject *key, PyObject *found) {
    if (key == found || hash_of_text(key) != hash_of_text(found)) return key == found;
    Py_ssize_t length = PyUnicode_GET_LENGTH(key);
    return length == PyUnicode_GET_LENGTH(found) && PyUnicode_KIND(key) == PyUnicode_KIND(found)
        && !memcmp(PyUnicode_DATA(key), PyUnicode_DATA(found), length * PyUnicode_KIND(key));
}

static inline void *entries_of(PyDictKeysObject *keys) { return keys->dk_indices + ((size_t)1 << keys->dk_log2_index_bytes); }

/* The address of an entry's key. Its value follows. */
static inline PyObject **key_at(PyDictKeysObject *keys, Py_ssize_t index, int is_text) {
    return is_text ? &((PyDictUnicodeEntry *)entries_of(keys))[index].me_key : &((PyDictKeyEntry *)entries_of(keys))[index].me_key;
}

static inline __attribute__((always_inline)) int probe(Run *run, PyDictKeysObject *keys, Item key, int is_text, PyObject ***place) {
    Py_hash_t hash = is_text ? hash_of_text(key.object) : hash_of(key);
    size_t mask = ((size_t)1 << keys->dk_log2_size) - 1, perturb = hash;
    for (size_t slot = hash & mask;; slot = (5 * slot + (perturb >>= PERTURB_SHIFT) + 1) & mask) {
        Py_ssize_t index = index_at(keys, slot);
        if (index == DKIX_EMPTY) return *place = NULL, 1;
        if (index < 0 || (!is_text && ((PyDictKeyEntry *)entries_of(keys))[index].me_hash != hash)) continue;
        PyObject **found = key_at(keys, index, is_text);
        int is_same = is_text ? is_same_text(key.object, *found) : is_same_number(key, *found);
        if (is_same == UNKNOWN) return 0;
        if (!is_same) continue;
        forget_entry(run);
        run->entry = (Entry){key.tag, key.word, index, is_text ? Py_NewRef(key.object) : NULL, Py_NewRef(*found)};
        return *place = found + 1, 1;
    }
}

static __attribute__((noinline)) int search(Run *run, PyDictKeysObject *keys, Item key, PyObject ***place) {
    if (key.tag == REFERENCE)
        return key.object && PyUnicode_CheckExact(key.object) && hash_of_text(key.object) != -1 && probe(run, keys, key, 1, place);
    return key.tag >= INT_TAG && (key.tag < FLOAT_TAG || isfinite(key.real)) && probe(run, keys, key, 0, place);
}

/* Gives the address of the value, or NULL if the key is absent. Returns 0 if CPython is to be asked. */
int find_entry(Run *run, PyObject *dict, Item key, PyObject ***place) {
    PyDictKeysObject *keys = ((PyDictObject *)dict)->ma_keys;
    int is_text = key.tag == REFERENCE;
    if (keys->dk_kind != (is_text ? DICT_KEYS_UNICODE : DICT_KEYS_GENERAL)) return 0;
    Entry *last = &run->entry;
    if (last->word == key.word && last->tag == key.tag && last->found && last->index < keys->dk_nentries) {
        PyObject **found = key_at(keys, last->index, is_text);
        if (*found == last->found) return *place = found + 1, 1;
    }
    return search(run, keys, key, place);
}

/* Whether an extension has asked to be told of its changes. */
int is_watched(PyObject *dict) {
#if PY_VERSION_HEX >= 0x030E0000
    return (((PyDictObject *)dict)->_ma_watcher_tag & DICT_WATCHER_MASK) != 0;
#elif PY_VERSION_HEX >= 0x030C0000
    return (((PyDictObject *)dict)->ma_version_tag & ((1 << DICT_MAX_WATCHERS) - 1)) != 0;
#else
    return 0;
#endif
}
