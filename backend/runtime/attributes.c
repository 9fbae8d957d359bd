/* Where an instance keeps an attribute, by CPython's own layouts. */
#define Py_BUILD_CORE
#include <Python.h>
#include <internal/pycore_dict.h>
#include <internal/pycore_object.h>
#include <structmember.h>

enum { PLACES = 512 };

/* What is known of a name in one version of a class. The instances of a class share their keys. */
typedef struct {
    PyObject *name;
    unsigned int version;
    enum { ELSEWHERE, IN_SLOT, IN_VALUES, NOT_A_KEY } manner;
    Py_ssize_t position; /* a slot's offset; the index of a value; or how many keys there were */
} Place;

static PyDictKeysObject *keys_of(PyTypeObject *cls) { return ((PyHeapTypeObject *)cls)->ht_cached_keys; }

/* NULL unless they go with the keys of its class. */
static inline PyDictValues *values_of(PyObject *instance) {
#if PY_VERSION_HEX >= 0x030D0000
    if (Py_TYPE(instance)->tp_flags & Py_TPFLAGS_INLINE_VALUES && _PyObject_InlineValues(instance)->valid)
        return _PyObject_InlineValues(instance);
    return NULL;
#else
#if PY_VERSION_HEX >= 0x030C0000
    PyDictOrValues either = *_PyObject_DictOrValuesPointer(instance);
    if (_PyDictOrValues_IsValues(either)) return _PyDictOrValues_GetValues(either);
    PyDictObject *dict = (PyDictObject *)_PyDictOrValues_GetDict(either);
#else
    if (*_PyObject_ValuesPointer(instance)) return *_PyObject_ValuesPointer(instance);
    PyDictObject *dict = (PyDictObject *)*_PyObject_ManagedDictPointer(instance);
#endif
    return dict && dict->ma_keys == keys_of(Py_TYPE(instance)) ? dict->ma_values : NULL;
#endif
}

static __attribute__((noinline)) void learn(Place *place, PyTypeObject *cls, PyObject *name) {
    PyObject *found = _PyType_Lookup(cls, name); /* which gives the class a version */
    Py_XSETREF(place->name, Py_NewRef(name));
    place->version = cls->tp_version_tag, place->manner = ELSEWHERE;
    if (!place->version || !(cls->tp_flags & Py_TPFLAGS_HEAPTYPE)) return;
    if (found && Py_IS_TYPE(found, &PyMemberDescr_Type)) {
        PyMemberDef *member = ((PyMemberDescrObject *)found)->d_member;
        if (member->type == T_OBJECT_EX && !member->flags && PyType_IsSubtype(cls, PyDescr_TYPE(found)))
            place->manner = IN_SLOT, place->position = member->offset;
        return;
    }
    int may_describe = found && (Py_TYPE(found)->tp_descr_set || !(Py_TYPE(found)->tp_flags & Py_TPFLAGS_IMMUTABLETYPE));
    if (may_describe || !(cls->tp_flags & Py_TPFLAGS_MANAGED_DICT) || !keys_of(cls)) return;
    PyDictKeysObject *keys = keys_of(cls);
    PyDictUnicodeEntry *entries = (PyDictUnicodeEntry *)(keys->dk_indices + ((size_t)1 << keys->dk_log2_index_bytes));
    place->manner = NOT_A_KEY;
    for (place->position = 0; place->position < keys->dk_nentries; place->position++)
        if (!PyUnicode_Compare(entries[place->position].me_key, name)) {
            place->manner = IN_VALUES;
            return;
        }
}

static inline Place *place_of(PyObject *instance, PyObject *name) {
    static Place places[PLACES];
    PyTypeObject *cls = Py_TYPE(instance);
    Place *place = &places[((uintptr_t)name / 16 * 0x9E3779B1u >> 16 ^ cls->tp_version_tag) % PLACES];
    if (place->name != name || place->version != cls->tp_version_tag || !place->version
        || (place->manner == NOT_A_KEY && place->position != keys_of(cls)->dk_nentries))
        learn(place, cls, name);
    return place;
}

/* The address of the instance's own attribute, which is there; or NULL, if CPython is to be asked. */
PyObject **own_attribute(PyObject *instance, PyObject *name) {
    Place *place = place_of(instance, name);
    PyDictValues *values = place->manner == IN_VALUES ? values_of(instance) : NULL;
    PyObject **found = values ? &values->values[place->position]
                     : place->manner == IN_SLOT ? (PyObject **)((char *)instance + place->position) : NULL;
    return found && *found ? found : NULL;
}

/* For machine code, which keeps this for as long as the class's version stays: how far the attribute
 * lies from where llvm/attributes.py starts, or -1. That file's way to the values is checked here. */
int64_t pijit_attribute_offset(PyObject *instance, PyObject *name) {
    Place *place = place_of(instance, name);
    if (place->manner != IN_VALUES) return -1;
    int64_t offset = offsetof(PyDictValues, values) + place->position * sizeof(PyObject *);
#if PY_VERSION_HEX >= 0x030D0000
    if (!(Py_TYPE(instance)->tp_flags & Py_TPFLAGS_INLINE_VALUES)) return -1;
    return (char *)&_PyObject_InlineValues(instance)->valid == (char *)(instance + 1) + 3 ? (int64_t)sizeof *instance + offset : -1;
#elif PY_VERSION_HEX >= 0x030C0000
    return (PyObject **)_PyObject_DictOrValuesPointer(instance) == (PyObject **)instance - 3 ? offset : -1;
#else
    return (PyObject **)_PyObject_ValuesPointer(instance) == (PyObject **)instance - 4 ? offset : -1;
#endif
}

/* Whether the name is surely not in the instance's dict. */
int lacks_attribute(PyObject *instance, PyObject *name) {
    return place_of(instance, name)->manner == NOT_A_KEY && values_of(instance);
}
