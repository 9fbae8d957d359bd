/* Makes the writes that a program owes as it leaves. No Python code has run since its guards read
 * the old values, so no thread or signal handler can have come between. snapshots.py plans them. */
#include "hook.h"

enum { TARGET, KEY, IS_ITEM, RECIPE }; /* the fields of a write */

/* Borrowed, or NULL for a place that was not written. A recipe is the index of one of the program's
 * values, the complement of that of a loaded object, (constant,), or (tag, {number: recipe}). */
PyObject *follow_recipe(PyObject *recipe, PyObject *loaded, PyObject *outcome) {
    if (!recipe) return NULL;
    if (PyLong_CheckExact(recipe)) {
        Py_ssize_t index = PyLong_AsSsize_t(recipe);
        return index < 0 ? PyTuple_GET_ITEM(loaded, ~index) : PyTuple_GET_ITEM(outcome, 2 + index);
    }
    if (PyTuple_GET_SIZE(recipe) == 1) return PyTuple_GET_ITEM(recipe, 0);
    PyObject *tag = follow_recipe(PyTuple_GET_ITEM(recipe, 0), loaded, outcome);
    return follow_recipe(PyDict_GetItem(PyTuple_GET_ITEM(recipe, 1), tag), loaded, outcome);
}

/* A new list or tuple, whichever the recipes are in. */
PyObject *follow_recipes(PyObject *recipes, PyObject *loaded, PyObject *outcome) {
    Py_ssize_t count = PySequence_Fast_GET_SIZE(recipes);
    PyObject *made = PyList_CheckExact(recipes) ? PyList_New(count) : PyTuple_New(count);
    for (Py_ssize_t i = 0; made && i < count; i++)
        PySequence_Fast_ITEMS(made)[i] = Py_NewRef(follow_recipe(PySequence_Fast_GET_ITEM(recipes, i), loaded, outcome));
    return made;
}

int write_back(PyObject *writes, PyObject *loaded, PyObject *outcome) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(writes); i++) {
        PyObject **write = &PyTuple_GET_ITEM(PyTuple_GET_ITEM(writes, i), 0);
        PyObject *target = follow_recipe(write[TARGET], loaded, outcome), *value = follow_recipe(write[RECIPE], loaded, outcome);
        if (value && (write[IS_ITEM] == Py_True ? PyObject_SetItem : PyObject_GenericSetAttr)(target, write[KEY], value) < 0)
            return -1;
    }
    return 0;
}
