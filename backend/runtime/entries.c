/* Finds a number among a dict's keys as CPython does, but with no object for it. */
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

/* Gives the address of the value, or NULL if the key is absent. Returns 0 if CPython is to be asked. */
int find_entry(PyObject *dict, Item key, PyObject ***place) {
    PyDictKeysObject *keys = ((PyDictObject *)dict)->ma_keys;
    int is_float = key.tag >= FLOAT_TAG;
    if (key.tag < INT_TAG || keys->dk_kind != DICT_KEYS_GENERAL || (is_float && !isfinite(key.real))) return 0;
    PyDictKeyEntry *entries = (PyDictKeyEntry *)(keys->dk_indices + ((size_t)1 << keys->dk_log2_index_bytes));
    Py_hash_t hash = hash_of(key);
    size_t mask = ((size_t)1 << keys->dk_log2_size) - 1, perturb = hash;
    for (size_t slot = hash & mask;; slot = (5 * slot + (perturb >>= PERTURB_SHIFT) + 1) & mask) {
        Py_ssize_t index = index_at(keys, slot);
        if (index == DKIX_EMPTY) return *place = NULL, 1;
        if (index < 0 || entries[index].me_hash != hash) continue;
        Item other = unbox_item(entries[index].me_key);
        if (other.tag == REFERENCE || (other.tag >= FLOAT_TAG) != is_float) return 0;
        if (is_float ? other.real == key.real : other.word == key.word) return *place = &entries[index].me_value, 1;
    }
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
