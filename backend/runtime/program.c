/* The call shim: enters machine code, and serves its calls back into Python. */
#define IMPORTS_NUMPY
#include "runtime.h"
#include <structmember.h>
#include "thread_limits.h"
#include <alloca.h>

enum { CAUSES = 16, RAISED = 2, SILENT = 10, OUT_OF_MEMORY = -1 }; /* an outcome is exit * CAUSES + cause; see exits.py */
enum { TURN_NANOSECONDS = 1000000 };

typedef struct Program {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    Word (*entry)(Run *run, Word *words, PyObject **slots, PyObject **objects);
    PyObject *inputs; /* bytes: a Format for each input */
    PyObject *exits;  /* tuple of bytes: the formats of each checkpoint's and exit's values */
    PyObject *hosts;  /* tuple of (callable, operand formats, result formats) */
    PyObject *objects; /* tuple of the ufuncs and generators that the code names */
    PyObject *replay; /* called with the notes, to give NumPy's warnings */
    PyObject *code;   /* keeps the machine code loaded */
    Py_ssize_t word_count, slot_count;
    int keeps_gil;
} Program;

#define FORMATS(bytes) ((Format *)PyBytes_AS_STRING(bytes))
#define FORMAT_COUNT(bytes) (PyBytes_GET_SIZE(bytes) / (Py_ssize_t)sizeof(Format))

static unsigned long long native_calls;
_Thread_local int gil_keepers;

/* If the callee is Python code, its frame is pijit's, and the user's own takes its place when the
 * exception is raised again. */
void hold_exception(Run *run, int has_frame) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *rest = traceback;
    if (traceback && has_frame) rest = (PyObject *)((PyTracebackObject *)traceback)->tb_next;
    if (PyErr_GivenExceptionMatches(type, PyExc_KeyboardInterrupt)) rest = NULL; /* it may be deep in a poll */
    PyException_SetTraceback(value, rest ? rest : Py_None);
    Py_XSETREF(run->raised, value);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
}

static int unbox_results(Run *run, PyObject *formats, PyObject *result, Word first_slot, int fresh) {
    Py_ssize_t count = FORMAT_COUNT(formats);
    if (count > 1 && !(PyTuple_Check(result) && PyTuple_GET_SIZE(result) == count)) return 0;
    Word *cursor = run->words;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *value = count > 1 ? PyTuple_GET_ITEM(result, i) : result;
        if (!unbox(FORMATS(formats)[i], value, &cursor, 0)) return 0;
        int kind = FORMATS(formats)[i].kind;
        if (fresh && kind == ARRAY && (Py_REFCNT(value) > 1 || PyArray_BASE((PyArrayObject *)value)))
            return 0;
        if (kind == ARRAY || kind == OBJECT) pijit_keep(run, first_slot++, 1, &value);
    }
    return 1;
}

/* Call a host function on the values in `words`, and leave its results there. Returns 0, 1 for
 * results of another type, or RAISED. An exception from a call that CPython can replay is dropped;
 * the result is then 1, or SILENT for what may stand for a warning (see origins.py).
 * `fresh`: the arrays must be new ones, since the compiler has assumed that they alias nothing. */
static Word pijit_host(Run *run, Word index, Word first_slot, Word replayable, Word fresh) {
    PyObject *host = PyTuple_GET_ITEM(run->program->hosts, index);
    PyObject *callee = PyTuple_GET_ITEM(host, 0), *formats = PyTuple_GET_ITEM(host, 1), *result = NULL;
    int has_frame = PyFunction_Check(callee) || PyMethod_Check(callee);
    /* A direct call is brief, unless it is a call-out, which alone has both effects and results. In
     * the rare case that it leads to a draw, that must not block. */
    int is_brief = !has_frame && (replayable || !FORMAT_COUNT(PyTuple_GET_ITEM(host, 2)));
    if (run->generator && !(is_brief && run->is_reentrant)) let_go_of_generator(run);
    if (run->raised) return RAISED;
    Py_ssize_t count = FORMAT_COUNT(formats), boxed = 0;
    PyObject *operands[count + 1];
    operands[0] = NULL;
    Word *cursor = run->words;
    for (int keeps_packed = takes_packed_lists(callee); boxed < count; boxed++) {
        Format format = FORMATS(formats)[boxed];
        if (keeps_packed && format.kind == OBJECT && *cursor) operands[boxed] = Py_NewRef((PyObject *)*cursor++);
        else if (!(operands[boxed] = box(format, &cursor))) break;
    }
    if (boxed == count) result = PyObject_Vectorcall(callee, operands, count, NULL);
    while (boxed--) Py_DECREF(operands[boxed]);
    if (!result) {
        int may_have_warned = PyErr_ExceptionMatches(PyExc_FloatingPointError);
        if (replayable && PyErr_ExceptionMatches(PyExc_Exception)) return PyErr_Clear(), may_have_warned ? SILENT : 1;
        return hold_exception(run, has_frame), RAISED;
    }
    int expected = unbox_results(run, PyTuple_GET_ITEM(host, 2), result, first_slot, fresh);
    Py_DECREF(result);
    return !expected;
}

/* Release every slot but those in the words, which ascend and end with -1. */
static void pijit_release_others(Run *run) {
    const Word *kept = run->words;
    Py_CLEAR(run->lent);
    for (Word slot = 0; slot < run->program->slot_count; slot++)
        if (slot == *kept) kept++;
        else if (run->slots[slot]) pijit_release(run, slot);
}

Py_ssize_t slots_holding(Run *run, PyObject *object) {
    Py_ssize_t count = run->lent == object;
    for (Word slot = 0; slot < run->program->slot_count; slot++) count += run->slots[slot] == object;
    return count;
}

/* Whether signals and other threads have waited long enough for a turn. */
static Word pijit_is_due(Run *run) {
    static Word last_turn;
    Word time = now();
    if (time - last_turn < TURN_NANOSECONDS || may_fill_batch(run, time)) return 0;
    pijit_wait(run);
    return last_turn = now();
}

/* Build (outcome, work, *values). After an exception, that is the last value. */
static PyObject *report(Run *run, Word outcome) {
    if (outcome == OUT_OF_MEMORY) return PyErr_NoMemory();
    if (outcome < 0 && run->raised) return PyErr_SetObject((PyObject *)Py_TYPE(run->raised), run->raised), NULL;
    if (outcome < 0) return PyErr_Format(PyExc_SystemError, "pijit mistyped a call that has effects");
    PyObject *formats = PyTuple_GET_ITEM(run->program->exits, outcome / CAUSES);
    Py_ssize_t count = FORMAT_COUNT(formats);
    PyObject *result = PyTuple_New(2 + count + (run->raised != NULL));
    if (!result) return NULL;
    if (run->raised) {
        outcome += RAISED - outcome % CAUSES;
        PyTuple_SET_ITEM(result, 2 + count, Py_NewRef(run->raised));
    }
    Word *cursor = run->words + 1;
    for (Py_ssize_t i = 0; i < 2 + count; i++) {
        PyObject *item = i < 2 ? PyLong_FromLongLong(i ? run->words[0] : outcome)
                               : box(FORMATS(formats)[i - 2], &cursor);
        if (!item) return Py_DECREF(result), NULL;
        PyTuple_SET_ITEM(result, i, item);
    }
    return result;
}

static PyObject *program_call(Program *self, PyObject *const *inputs, size_t nargsf, PyObject *keywords) {
    Py_ssize_t count = PyVectorcall_NARGS(nargsf);
    Run run;
    run.program = self, run.raised = run.lent = run.generator = NULL, run.batch = NULL;
    run.replay = self->replay, run.notes = (Notes){0}, run.epoch = 1, run.spare_count = 0, run.entry = (Entry){0};
    Word *cursor = run.words = alloca(self->word_count * sizeof(Word));
    int valid = count == FORMAT_COUNT(self->inputs) && !keywords;
    for (Py_ssize_t i = 0; valid && i < count; i++)
        valid = unbox(FORMATS(self->inputs)[i], inputs[i], &cursor, 1);
    if (!valid) return PyErr_Format(PyExc_TypeError, "the inputs are not those of this graph");
    run.slots = alloca(self->slot_count * sizeof(PyObject *));
    for (Py_ssize_t i = 0; i < self->slot_count; i++) run.slots[i] = NULL;
    native_calls++;
    if (self->keeps_gil) gil_keepers++;
    Word outcome = self->entry(&run, run.words, run.slots, &PyTuple_GET_ITEM(self->objects, 0));
    if (run.batch) pijit_wait(&run), free(run.batch);
    if (self->keeps_gil) gil_keepers--;
    let_go_of_generator(&run);
    PyObject *result = report(&run, outcome);
    for (Py_ssize_t i = 0; i < self->slot_count; i++) Py_XDECREF(run.slots[i]);
    while (run.spare_count--) Py_DECREF(run.spare[run.spare_count]);
    Py_XDECREF(run.raised);
    Py_XDECREF(run.lent);
    forget_entry(&run);
    if (run.notes.data) free(run.notes.data);
    return result;
}

static PyObject *program_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    Program p;
    unsigned long long address;
    if (!PyArg_ParseTuple(arguments, "KOSO!O!O!Onnp", &address, &p.code, &p.inputs, &PyTuple_Type,
                          &p.exits, &PyTuple_Type, &p.hosts, &PyTuple_Type, &p.objects, &p.replay,
                          &p.word_count, &p.slot_count, &p.keeps_gil))
        return NULL;
    Program *self = (Program *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->vectorcall = (vectorcallfunc)program_call, self->entry = (void *)(uintptr_t)address;
    self->code = Py_NewRef(p.code), self->inputs = Py_NewRef(p.inputs), self->exits = Py_NewRef(p.exits);
    self->hosts = Py_NewRef(p.hosts), self->objects = Py_NewRef(p.objects), self->replay = Py_NewRef(p.replay);
    self->word_count = p.word_count, self->slot_count = p.slot_count, self->keeps_gil = p.keeps_gil;
    return (PyObject *)self;
}

static int program_traverse(Program *self, visitproc visit, void *arg) {
    Py_VISIT(self->hosts);
    Py_VISIT(self->objects);
    Py_VISIT(self->replay);
    return 0;
}

static void program_dealloc(Program *self) {
    PyObject_GC_UnTrack(self);
    PyObject *held[] = {self->code, self->inputs, self->exits, self->hosts, self->objects, self->replay};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(held); i++) Py_XDECREF(held[i]);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject ProgramType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "pijit.backend.runtime._runtime.Program",
    .tp_basicsize = sizeof(Program),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Program, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_new = program_new,
    .tp_members = (PyMemberDef[]){{"address", T_ULONGLONG, offsetof(Program, entry)}, /* its code may be replaced by the like */
                                  {"code", T_OBJECT, offsetof(Program, code), READONLY}, {NULL}},
    .tp_traverse = (traverseproc)program_traverse,
    .tp_dealloc = (destructor)program_dealloc,
};

static PyObject *count_native_calls(PyObject *module, PyObject *unused) {
    return PyLong_FromUnsignedLongLong(native_calls);
}

static PyObject *symbols(PyObject *module, PyObject *unused) {
#define SYMBOL(name) {#name, name}
    static const struct { const char *name; void *address; } exported[] = {
        SYMBOL(pijit_allocate), SYMBOL(pijit_release), SYMBOL(pijit_keep), SYMBOL(pijit_launch),
        SYMBOL(pijit_parallel_for), SYMBOL(pijit_is_late), SYMBOL(pijit_multiply),
        SYMBOL(pijit_queue), SYMBOL(pijit_sweep), SYMBOL(pijit_wait),
        SYMBOL(pijit_release_others), SYMBOL(pijit_host), SYMBOL(pijit_is_due), SYMBOL(pijit_note), SYMBOL(pijit_warn),
        SYMBOL(pijit_loop), SYMBOL(pijit_hold_generator), SYMBOL(pijit_weighted_index),
        SYMBOL(pijit_legacy_gauss), SYMBOL(pijit_legacy_normal), SYMBOL(pijit_legacy_lognormal),
        SYMBOL(pijit_legacy_standard_exponential), SYMBOL(pijit_legacy_exponential),
        SYMBOL(pijit_fill_uniform), SYMBOL(pijit_fill_normal), SYMBOL(pijit_fill_legacy_normal),
        SYMBOL(pijit_twister_random), SYMBOL(pijit_twister_getrandbits),
        SYMBOL(pijit_twister_randbelow),
        SYMBOL(pijit_item), SYMBOL(pijit_entry), SYMBOL(pijit_attribute), SYMBOL(pijit_expected),
        SYMBOL(pijit_length), SYMBOL(pijit_contains), SYMBOL(pijit_is_equal), SYMBOL(pijit_has_own),
        SYMBOL(pijit_drops_quietly), SYMBOL(pijit_evicts_quietly),
        SYMBOL(pijit_push_position), SYMBOL(pijit_push_at), SYMBOL(pijit_pop_position), SYMBOL(pijit_pop_at),
        SYMBOL(pijit_set_entry), SYMBOL(pijit_set_index), SYMBOL(pijit_set_attribute), SYMBOL(pijit_add),
        SYMBOL(pijit_hold), SYMBOL(pijit_take), SYMBOL(pijit_number), SYMBOL(pijit_new_tuple),
        SYMBOL(pijit_append), SYMBOL(pijit_set_item), SYMBOL(pijit_delete_item), SYMBOL(pijit_box_item),
        SYMBOL(pijit_new_list), SYMBOL(pijit_slice), SYMBOL(pijit_choose), SYMBOL(pijit_attribute_offset),
    };
    PyObject *table = PyDict_New();
    for (size_t i = 0; table && i < Py_ARRAY_LENGTH(exported); i++) {
        PyObject *address = PyLong_FromVoidPtr(exported[i].address);
        if (!address || PyDict_SetItemString(table, exported[i].name, address) < 0) Py_CLEAR(table);
        Py_XDECREF(address);
    }
    return table;
}

static PyObject *pack(PyObject *module, PyObject *items) { return Py_NewRef(items); }

static PyMethodDef functions[] = {
    {"pack", pack, METH_VARARGS, NULL},
    {"halves_of_bits", halves_of_bits, METH_O, NULL},
    {"expect", (PyCFunction)expect, METH_FASTCALL, NULL},
    {"split_number", split_number, METH_O, NULL},
    {"has_own", (PyCFunction)has_own, METH_FASTCALL, NULL},
    {"drops_quietly", (PyCFunction)drops_quietly, METH_FASTCALL, NULL},
    {"empties_quietly", empties_quietly, METH_O, NULL},
    {"evicts_quietly", (PyCFunction)evicts_quietly, METH_FASTCALL, NULL},
    {"holds", (PyCFunction)holds, METH_FASTCALL, NULL},
    {"put", (PyCFunction)put, METH_FASTCALL, NULL},
    {"choose", (PyCFunction)choose, METH_FASTCALL, NULL},
    {"filled", (PyCFunction)filled, METH_FASTCALL, NULL},
    {"as_array", (PyCFunction)as_array, METH_FASTCALL, NULL},
    {"ranked", (PyCFunction)ranked, METH_FASTCALL, NULL},
    {"list_of", (PyCFunction)list_of, METH_FASTCALL, NULL},
    {"sliced", (PyCFunction)sliced, METH_FASTCALL, NULL},
    {"repeated", (PyCFunction)repeated, METH_FASTCALL, NULL},
    {"concatenated", (PyCFunction)concatenated, METH_FASTCALL, NULL},
    {"extend", (PyCFunction)extend, METH_FASTCALL, NULL},
    {"push_position", (PyCFunction)push_position, METH_FASTCALL, NULL},
    {"push_at", (PyCFunction)push_at, METH_FASTCALL, NULL},
    {"pop_position", (PyCFunction)refill_position, METH_FASTCALL, NULL},
    {"pop_at", (PyCFunction)refill_at, METH_FASTCALL, NULL},
    {"replace_position", (PyCFunction)refill_position, METH_FASTCALL, NULL},
    {"replace_at", (PyCFunction)refill_at, METH_FASTCALL, NULL},
    {"column", (PyCFunction)column, METH_FASTCALL, NULL},
    {"deep_copy", deep_copy, METH_O, NULL},
    {"shortest", shortest, METH_O, NULL},
    {"deque_items", deque_items, METH_O, NULL},
    {"is_exported", is_exported, METH_O, NULL},
    {"native_calls", count_native_calls, METH_NOARGS, NULL},
    {"prepare_fills", prepare_fills, METH_VARARGS, NULL},
    {"symbols", symbols, METH_NOARGS, NULL},
    {"inner_loop", inner_loop, METH_VARARGS, NULL},
    {"multiplies_matrices", multiplies_matrices, METH_NOARGS, NULL},
    {"set_thread_count", set_thread_count, METH_VARARGS, NULL},
    {"follow_limits", follow_limits, METH_VARARGS, NULL},
    {"allowed_threads", allowed_threads, METH_NOARGS, NULL},
    {NULL},
};

PyMODINIT_FUNC PyInit__runtime(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_runtime", NULL, -1, functions};
    import_array();
    threads_init();
    notes_init();
    PyObject *module = arrays_init() < 0 || draws_init() < 0 ? NULL : PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &ProgramType) < 0 || PyModule_AddType(module, &PackedType) < 0)) Py_CLEAR(module);
    PyObject *offsets = Py_BuildValue("{snsnsnsn}", "class version", offsetof(PyTypeObject, tp_version_tag),
                                      "class keys", offsetof(PyHeapTypeObject, ht_cached_keys),
                                      "dict keys", offsetof(PyDictObject, ma_keys), "dict values", offsetof(PyDictObject, ma_values));
    if (module && PyModule_AddObjectRef(module, "OFFSETS", offsets) < 0) Py_CLEAR(module);
    Py_XDECREF(offsets);
    return module;
}
